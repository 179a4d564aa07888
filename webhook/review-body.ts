import { type Json, parseJson, record } from "../core/json/fields.ts";

/** How the API server begins those two fields. Neither can occur inside a JSON string, where quotes are escaped. */
const [SPEC, STATUS] = [',"spec":{', ',"status":{'];

/**
 * Parses the review of a new pod without the pod's spec. A stamp does not depend on it, and parsing it would add a quarter to
 * the cost of the request, which is enough to miss the target for throughput.
 *
 * Where to cut is a guess, which the result must prove. Any other layout, and any other review, is parsed whole. So is
 * that of a pod which `needsSpec`. Undefined means that the body is not JSON.
 */
export function parsePodReview(body: string, needsSpec: (request: Json) => boolean = () => false): unknown {
  const [start, end] = [body.indexOf(SPEC), body.lastIndexOf(STATUS)];
  if (start >= 0 && end > start) {
    const review = parseJson(`${body.slice(0, start)},"spec":null${body.slice(end)}`);
    const request = record(record(review).request);
    const { object, oldObject } = request;
    const { metadata, spec } = record(object);
    // With an old object, the status that was found may have been that one's.
    if (metadata !== undefined && spec === null && oldObject === null && !needsSpec(request)) return review;
  }
  return parseJson(body);
}
