import type { Credentials, CredentialSource } from "../../kube/credentials.ts";
import { CLOUD_PROVIDERS, cloudCredentials } from "./cloud-provider.ts";
import type { Context } from "./context.ts";
import { type PluginHost, runPlugin } from "./exec-plugin.ts";
import { buildUserError } from "./static-credentials.ts";

/** How long the contents of token and certificate files are cached. They rotate far less often. */
const FILE_CACHE_TTL_MS = 10_000;

/** Selects credentials in kubectl's order: those from `readStatic` come before an exec plugin or an auth-provider. */
export function createCredentialSource(
  context: Context,
  readStatic: () => Promise<Credentials>,
  host: PluginHost,
): CredentialSource {
  const { user } = context;
  const { exec, "auth-provider": provider } = user.fields;
  const hasAuthorization = Boolean(user.token || user.tokenFile || user.username);
  if (exec && provider) throw buildUserError(user, "has both exec and auth-provider; remove one");

  const addToStatic = (fetchDynamic: () => Promise<Credentials>): CredentialSource => ({
    isRenewable: true,
    fetch: async () => ({ ...(await readStatic()), ...(await fetchDynamic()) }),
  });
  if (exec && !hasAuthorization && !user.certFile && !user.certData)
    return addToStatic(() => runPlugin(exec, context, host));
  if (provider && !hasAuthorization) {
    const { name, config } = provider;
    if (CLOUD_PROVIDERS.has(name)) return addToStatic(() => cloudCredentials(name, config, host.env));
    if (name !== "oidc")
      throw buildUserError(user, `has the auth-provider "${name}", which kubectl lacks too; use an exec plugin`);
    return addToStatic(async () => (await import("./oidc.ts")).oidcCredentials(config, user, host.env));
  }
  return {
    isRenewable: Boolean(user.tokenFile || user.certFile),
    fetch: async () => ({ ...(await readStatic()), life: FILE_CACHE_TTL_MS }),
  };
}
