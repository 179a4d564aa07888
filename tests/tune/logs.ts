let serial = 0;

/** A "stall ended" line. Each is of a workflow of its own, unless it says otherwise. */
export function line(seconds: number, end = "recovered", fields = {}) {
  const name = `job-${++serial}`;
  const time = new Date(Date.UTC(2026, 0, 1, 0, 0, serial)).toISOString();
  const step = { namespace: "team", workflow: name, pod: name, cause: "ImagePullFailed" };
  return JSON.stringify({ level: "info", time, version: 1, ...step, seconds, end, ...fields, msg: "stall ended" });
}

export const many = (count: number, seconds: number, end = "recovered", fields = {}) =>
  Array.from({ length: count }, () => line(seconds, end, fields));
