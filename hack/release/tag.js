import { FAILSAFE_SCHEMA, load } from "js-yaml";
import { run } from "./run.js";

export const CHART = "charts/stallwatch";

/** @typedef {{ commit: string, version: string, time: number }} Tag `time` is the commit's, in seconds. */

/** @type {(tag: string) => Tag} Throws unless the tag exists, and every version in its tree is the one that it names. */
export function readTag(tag) {
  if (!run("git", ["tag", "--list"]).split("\n").includes(tag) || tag === "")
    throw new Error(`this repository has no tag "${tag}"; make it with git tag, or get it with git fetch --tags`);
  // The version is also the image's tag, which cannot hold a "+".
  const version = tag.match(/^v(\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?)$/)?.[1];
  if (!version) throw new Error(`the tag ${tag} must be v and a version, such as v1.2.3 or v1.2.3-rc.1`);

  const commit = run("git", ["rev-parse", `refs/tags/${tag}^{commit}`]).trim();
  const contentsOf = (path) => run("git", ["show", `${commit}:${path}`]);
  const chart = load(contentsOf(`${CHART}/Chart.yaml`), { schema: FAILSAFE_SCHEMA });
  const others = Object.entries({
    "package.json's version": JSON.parse(contentsOf("package.json")).version,
    "Chart.yaml's version": chart.version,
    "Chart.yaml's appVersion": chart.appVersion,
  }).filter(([, stated]) => stated !== version);
  if (others.length > 0) {
    const disagreements = others.map(([where, stated]) => `${where} is ${stated ?? "missing"}`);
    throw new Error(`the tag ${tag} names ${version}, but in its tree ${disagreements.join(" and ")}`);
  }
  return { commit, version, time: Number(run("git", ["log", "-1", "--no-show-signature", "--format=%ct", commit])) };
}
