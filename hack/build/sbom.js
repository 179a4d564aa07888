import { Contrib, Enums, Models, Serialize, Spec } from "@cyclonedx/cyclonedx-library";
import { PackageURL } from "packageurl-js";
import parseSpdx from "spdx-expression-parse";

const licenses = new Contrib.License.Factories.LicenseFactory(parseSpdx);

/** @type {(bundled: import("./bundled-packages.js").BundledPackage) => Models.Component} */
function library({ id, name, version, license, integrity }) {
  const [group, shortName] = name.startsWith("@") ? name.split("/") : [undefined, name];
  const purl = new PackageURL("npm", group, shortName, version).toString();
  const component = new Models.Component(Enums.ComponentType.Library, shortName, { bomRef: id, group, version, purl });
  component.hashes.set(...Contrib.FromNodePackageJson.Utils.parsePackageIntegrity(integrity));
  if (license) component.licenses.add(licenses.makeFromString(license));
  return component;
}

/**
 * CycloneDX JSON. It has no time, serial number or download address, so every build of a commit gives the same bytes.
 * @param {{ name: string, version: string, description?: string }} manifest the project's package.json
 * @param {import("./bundled-packages.js").Contents} contents
 * @returns {string}
 */
export function sbom({ name, version, description }, { packages, direct }) {
  // No purl: one would say that the package of this name on npm is ours.
  const properties = { bomRef: `${name}@${version}`, version, description };
  const program = new Models.Component(Enums.ComponentType.Application, name, properties);
  const libraries = new Map(packages.map((one) => [one.id, library(one)]));
  for (const id of direct) program.dependencies.add(libraries.get(id).bomRef);
  for (const one of packages) {
    for (const id of one.imports) libraries.get(one.id).dependencies.add(libraries.get(id).bomRef);
  }

  const bom = new Models.Bom({ components: new Models.ComponentRepository(libraries.values()) });
  bom.metadata.component = program;
  const serializer = new Serialize.JsonSerializer(new Serialize.JSON.Normalize.Factory(Spec.Spec1dot6));
  return `${serializer.serialize(bom, { sortLists: true, space: 2 })}\n`;
}
