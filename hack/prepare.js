// npm runs this before it packs, and when it installs from git.
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

// For `npm install -g GIT_URL`, npm prepares a temporary clone with a second install that inherits -g. That installs no
// dependencies, and leaves a link to the clone where the package is about to be unpacked, so it is lost with the clone.
// So the link is removed here.
//
// That is safe only if npm is not unpacking our `dependencies` to the same place meanwhile. It waits with them if the
// package has `bundleDependencies`, which is why package.json lists one. Any small one would do.
const { npm_config_global, npm_config_global_prefix, npm_package_name, _PACOTE_NO_PREPARE_ } = process.env;
if (npm_config_global === "true" && _PACOTE_NO_PREPARE_) {
  const root = join(npm_config_global_prefix, process.platform === "win32" ? "" : "lib", "node_modules");
  const target = join(root, npm_package_name);
  if (existsSync(target) && realpathSync(target) === realpathSync(".")) {
    unlinkSync(target);
    mkdirSync(target);
  }
  delete process.env.npm_config_global;
}

if (!existsSync("node_modules/esbuild")) await import("./setup.js");
await import("./build.js");
