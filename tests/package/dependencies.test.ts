// What audit tools are told, against what the bundle holds. Every list here is read from the bundle's inputs.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Spec, Validation } from "@cyclonedx/cyclonedx-library";
import { describe, expect, test } from "@jest/globals";
import { bundle } from "../../hack/build/bundle.js";

const read = (file: string) => readFileSync(file, "utf8");
const manifest = JSON.parse(read("package.json"));
const locked = JSON.parse(read("package-lock.json")).packages;
const { metafile } = await bundle();

const distinct = (items: string[]) => [...new Set(items)].sort();
const isOurs = (file: string) => !file.includes("node_modules/");
const placeOf = (file: string) => file.match(/node_modules\/(.*node_modules\/)?(@[^/]+\/)?[^/]+/)[0];
const nameOf = (place: string) => place.split("node_modules/").at(-1);
const idOf = (place: string) => `${nameOf(place)}@${locked[place].version}`;

/** Keys of the lockfile. */
const places = distinct(
  Object.values(metafile.outputs)
    .flatMap(({ inputs }) => Object.entries(inputs))
    .filter(([file, { bytesInOutput }]) => !isOurs(file) && bytesInOutput > 0)
    .map(([file]) => placeOf(file)),
);
const imported = distinct(
  Object.entries(metafile.inputs)
    .flatMap(([file, { imports }]) => (isOurs(file) ? imports : []))
    .filter(({ path }) => !isOurs(path))
    .map(({ path }) => placeOf(path)),
);

describe("package.json and its lockfile", () => {
  test("`dependencies` is what the bundled source imports, no more and no less", () => {
    expect(Object.keys(manifest.dependencies).sort()).toEqual(distinct(imported.map(nameOf)));
  });

  test("`npm audit --omit=dev` omits no bundled package", () => {
    expect(places.length).toBeGreaterThan(imported.length);
    expect(places.filter((place) => locked[place].dev || locked[place].devOptional)).toEqual([]);
  });

  test("the lockfile is of this package.json", () => {
    const { version, dependencies, devDependencies } = manifest;
    expect([locked[""].version, locked[""].dependencies, locked[""].devDependencies]).toEqual([
      version,
      dependencies,
      devDependencies,
    ]);
  });

  test("the lockfile names no registry", () => {
    expect(Object.keys(locked).filter((place) => "resolved" in locked[place])).toEqual([]);
  });
});

describe("memory at start-up", () => {
  test("the bundle has the client library without its HTTP stack", () => {
    const names = places.map(nameOf);
    expect(names).toContain("@kubernetes/client-node");
    expect(names.filter((name) => /undici|agent/.test(name))).toEqual([]);
  });

  test("the program does not load Node's own undici", () => {
    const probe = 'data:text/javascript,process.on("exit", () => console.log(process.moduleLoadList.join()))';
    const loaded = execFileSync(process.execPath, ["--import", probe, "dist/stallwatch.js", "--version"]).toString();
    expect(loaded).toContain("NativeModule https");
    expect(loaded).not.toContain("undici");
  });
});

describe("the SBOM", () => {
  const text = read("dist/sbom.cdx.json");
  const { components, dependencies, metadata } = JSON.parse(text);

  test("is valid CycloneDX 1.6", async () => {
    const validator = new Validation.JsonStrictValidator(Spec.Version.v1dot6);
    expect(await validator.validate(text)).toBeNull();
    expect(await validator.validate(text.replace('"library"', '"shelf"'))).not.toBeNull();
  });

  test("lists each bundled package once, and nothing else", () => {
    expect(components.map((one) => one["bom-ref"]).sort()).toEqual(distinct(places.map(idOf)));
  });

  test("gives each one's purl, with the lockfile's version, licence and hash", () => {
    for (const place of places) {
      const { version, license, integrity } = locked[place];
      const found = components.find((one) => one["bom-ref"] === idOf(place));
      const content = Buffer.from(integrity.replace("sha512-", ""), "base64").toString("hex");
      expect(found).toMatchObject({
        version,
        purl: `pkg:npm/${nameOf(place).replace("@", "%40")}@${version}`,
        hashes: [{ alg: "SHA-512", content }],
      });
      const [stated] = found.licenses;
      if (license) expect(stated.expression ?? stated.license.id ?? stated.license.name).toBe(license);
    }
  });

  test("has the program depend on what its source imports, and through them on the rest", () => {
    const importsOf = (id: string) => dependencies.find(({ ref }) => ref === id).dependsOn ?? [];
    const reached = new Set<string>(importsOf(metadata.component["bom-ref"]));
    expect([...reached].sort()).toEqual(imported.map(idOf).sort());
    for (const id of reached) for (const next of importsOf(id)) reached.add(next);
    expect(reached.size).toBe(components.length);
  });

  test("holds no address but its schema's", () => {
    expect(text.match(/\w+:\/\/[^/]+/g)).toEqual(["http://cyclonedx.org"]);
  });
});

test("the notices have a section for each bundled package, with all of its licence file", () => {
  const [, ...parts] = read("dist/THIRD-PARTY-NOTICES.txt").split(/^={80}\n(\S+?)(?:: .*)?\n={80}$/m);
  expect(parts.filter((_, index) => index % 2 === 0)).toEqual(distinct(places.map(idOf)));
  for (const place of places) {
    const file = readdirSync(place).find((name) => /^licen[cs]e/i.test(name));
    const wanted = file ? read(join(place, file)).replaceAll("\r", "").trim() : "The standard text of the licence";
    expect(parts[parts.indexOf(idOf(place)) + 1]).toContain(wanted);
  }
});

test("a build in another folder and locale writes the same SBOM and notices", () => {
  const folder = mkdtempSync(join(tmpdir(), "build-"));
  try {
    const source = Object.keys(metafile.inputs).filter((file) => isOurs(file) && existsSync(file));
    for (const path of [...source, "package-lock.json", "hack/build.js", "hack/build", "sandbox/recordings"])
      cpSync(path, join(folder, path), { recursive: true });
    symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
    execFileSync(process.execPath, ["hack/build.js"], { cwd: folder, env: { ...process.env, LC_ALL: "cs_CZ.UTF-8" } });
    for (const file of ["dist/sbom.cdx.json", "dist/THIRD-PARTY-NOTICES.txt"])
      expect(read(join(folder, file))).toBe(read(file));
  } finally {
    rmSync(folder, { recursive: true });
  }
});
