// esbuild plugins that keep unused code out of the process. Every process pays for what the bundle loads at start-up.

/**
 * `KubeConfig` imports the library's HTTP stack, YAML parser and generated API clients, which take 11 MiB. The program
 * never calls them (see cli/kubeconfig/context.ts), so they become empty modules.
 * @type {import("esbuild").Plugin}
 */
export const omitClientTransport = {
  name: "omit-client-transport",
  setup(build) {
    const filter = /^(undici|hpagent|js-yaml|socks|socks-proxy-agent|openid-client|rfc4648|\.\/gen\/index\.js)$/;
    build.onResolve({ filter }, ({ importer }) =>
      /@kubernetes[\\/]client-node[\\/]dist/.test(importer) ? { path: "empty", namespace: "omitted" } : undefined,
    );
    build.onLoad({ filter: /./, namespace: "omitted" }, () => ({ contents: "module.exports = {};" }));
  },
};

/**
 * An `import` of node:http reads every export, and the `WebSocket` getter loads Node's copy of undici, which takes
 * 2 to 3 MiB. `require` leaves the getters unread.
 * @type {import("esbuild").Plugin}
 */
export const requireHttp = {
  name: "require-http",
  setup(build) {
    build.onResolve({ filter: /^(node:)?http$/ }, ({ kind }) =>
      kind === "import-statement" ? { path: "http", namespace: "required" } : undefined,
    );
    build.onLoad({ filter: /./, namespace: "required" }, () => ({
      contents: 'module.exports = require("node:http");',
    }));
  },
};
