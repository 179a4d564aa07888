import type { Pod } from "../../../sandbox/objects.ts";
import { type Blanks, isPod, templatesOf } from "./template.ts";

/** Gives a function that makes a recording's pod as it is before the API server has stored it. */
export function newPods(recording: string): (blanks: Blanks) => Pod {
  const template = templatesOf(recording, {}).find(isPod)!;
  return (blanks) => {
    const pod = JSON.parse(template.fill(blanks)) as Pod;
    const metadata = { ...pod.metadata, uid: undefined, resourceVersion: undefined, creationTimestamp: undefined };
    return { ...pod, metadata };
  };
}
