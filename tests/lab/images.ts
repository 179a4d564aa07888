export const BUSYBOX = "lab.test/busybox:1";
/** Repositories: missing, private, forbidden, limited, broken and slow. */
export const BAD_REGISTRY = "127.0.0.1:5000";
