// Values that reach the chart by other ways than -f: from a parent chart, and from an earlier release.
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "@jest/globals";
import { RELEASES } from "../released/release.ts";
import { CHART, helm, objectsOf, podsOf, render, withHelm } from "./helm.ts";

const top = mkdtempSync(join(tmpdir(), "charts-"));
afterAll(() => rmSync(top, { recursive: true }));

const renderFolder = (folder, ...args) =>
  objectsOf(helm("template", "stallwatch", folder, "-n", "guard", "--kube-version=1.34.0", ...args));

function asDependency(values: object, alias?: string) {
  const parent = mkdtempSync(join(top, "parent-"));
  const dependency = { name: "stallwatch", version: "*", alias, condition: `${alias ?? "stallwatch"}.enabled` };
  cpSync(CHART, join(parent, "charts/stallwatch"), { recursive: true });
  const chart = { apiVersion: "v2", name: "parent", version: "1.0.0", dependencies: [dependency] };
  writeFileSync(join(parent, "Chart.yaml"), JSON.stringify(chart));
  writeFileSync(join(parent, "values.yaml"), JSON.stringify(values));
  return renderFolder(parent);
}

withHelm("rendered (skipped without helm on the PATH or among the lab's tools)", () => {
  test("a parent chart switches it on and off, and may have globals", () => {
    expect(asDependency({ global: { team: "a" }, stallwatch: { enabled: true } })).toEqual(render());
    expect(asDependency({ stallwatch: { enabled: false } })).toEqual([]);
  });

  test("a parent chart leaves the user to the platform, under an alias too", () => {
    const pods = podsOf(asDependency({ guard: { enabled: true, pods: { runAsUser: false } } }, "guard"));
    expect(pods).toHaveLength(3);
    expect(JSON.stringify(pods)).not.toMatch(/runAsUser|runAsGroup/);
  });

  test("null leaves the user to the platform, as it did in 0.1.0", () => {
    expect(render("--set", "pods.runAsUser=null")).toEqual(render("--set", "pods.runAsUser=false"));
  });

  // `helm upgrade --reuse-values` puts the old chart's values in place of the new chart's.
  test.each(RELEASES)(
    "the values of $version give the defaults, whether they are passed or reused",
    ({ version, getPath }) => {
      const valuesPath = getPath("values.yaml");
      const reusing = join(top, `reusing-${version}`);
      cpSync(CHART, reusing, { recursive: true });
      cpSync(valuesPath, join(reusing, "values.yaml"));
      const options = ["serviceMonitor", "prometheusRule", "dashboard"].map(
        (one) => `--set=monitoring.${one}.enabled=true`,
      );
      const same = [...options, "--set=image.repository=stallwatch"];
      expect(render("-f", valuesPath, ...same)).toEqual(render(...same));
      expect(renderFolder(reusing, ...same)).toEqual(render(...same));
    },
  );
});
