// The baseline for start-up: bare Node, paging the lists that the watchdog reads, parsing them and keeping nothing.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import https from "node:https";
import { argoLabels } from "../../../core/argo/names.ts";
import { readAll } from "../../../sandbox/transport.ts";
import { offer } from "../worker.ts";

interface Kubeconfig {
  clusters: [{ cluster: { server: string; "certificate-authority-data": string } }];
  users: [{ user: { token: string } }];
}

const lists = {
  pods: `labelSelector=${encodeURIComponent(`${argoLabels.workflow},${argoLabels.completed}!=true`)}`,
  events: `fieldSelector=${encodeURIComponent("involvedObject.kind=Pod")}`,
};

const pager = {
  /** Proves that the process has started. */
  nothing(): void {},

  /** Returns how many items there were. */
  async page(kubeconfig: string, kind: keyof typeof lists): Promise<number> {
    const { clusters, users } = JSON.parse(readFileSync(kubeconfig, "utf8")) as Kubeconfig;
    const { server, "certificate-authority-data": ca } = clusters[0].cluster;
    const options = { ca: atob(ca), headers: { authorization: `Bearer ${users[0].user.token}` } };
    let items = 0;
    for (let next: string | undefined = ""; next !== undefined;) {
      const url = `${server}/api/v1/${kind}?${lists[kind]}&limit=500&continue=${encodeURIComponent(next)}`;
      const [response] = (await once(https.get(url, options), "response")) as [IncomingMessage];
      const page = JSON.parse(await readAll(response.setEncoding("utf8"))) as {
        items: unknown[];
        metadata: { continue?: string };
      };
      items += page.items.length;
      next = page.metadata.continue;
    }
    return items;
  },
};

export type Pager = typeof pager;
offer(pager);
