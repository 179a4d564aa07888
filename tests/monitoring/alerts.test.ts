import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { file } from "../cli/command-line.ts";
import { render, run, testWith } from "./programs.ts";

const RULES = resolve("charts/stallwatch/files/alerts.yaml");
const { rules } = load(readFileSync(RULES, "utf8")).groups[0];

const of =
  (component) =>
  (metric, labels = "", pod = "a") =>
    `${metric === "up" ? "" : "stallwatch_"}${metric}{job="stallwatch-${component}",pod="${pod}",${labels}}`;
const [watchdog, webhook] = [of("watchdog"), of("webhook")];
const [LEADER, STANDBY] = [watchdog("leader"), watchdog("leader", "", "b")];
const BLOCKED = watchdog("blocked_total", 'namespace="team"');
const UNHEALED = watchdog("heals_blocked_total", 'namespace="team",cure="move"');
const MOVED_OFF = watchdog("moved_off_steps", 'node="m1"');
const waited = (willEnd, pod = "a") =>
  watchdog("oldest_wait_seconds", `namespace="team",cause="NoCapacity",will_end="${willEnd}"`, pod);
const EXPIRY = webhook("certificate_expiry_timestamp_seconds");
const healthy = {
  [LEADER]: "1x800",
  [STANDBY]: "0x800",
  [webhook("up")]: "1x800",
  [webhook("policy_valid")]: "1x800",
  [EXPIRY]: `${30 * 86_400}x800`,
  [watchdog("watch_age_seconds", 'watch="pods"')]: "45x800",
  [watchdog("held_steps", 'reason="outage"')]: "0x800",
  [watchdog("unstamped_pods_total")]: "3x800",
};

/** In promtool's notation, one sample a minute. Then the minute to look, and the only alert that fires. */
const situations = [
  ["all is well", {}, 780],
  ["the leader changes", { [LEADER]: "1x10 stale", [STANDBY]: "0x12 1x60" }, 22],
  ["only a standby is left", { [LEADER]: "1x10 stale" }, 22, "WatchdogDown"],
  ["no watchdog is left", { [LEADER]: "1x10 stale", [STANDBY]: "0x10 stale" }, 22, "WatchdogDown"],
  ["a watch is silent for 9 minutes", { [watchdog("watch_age_seconds", 'watch="pods"')]: "0+60x20" }, 9],
  ["a watch is silent for 12", { [watchdog("watch_age_seconds", 'watch="pods"')]: "0+60x20" }, 12, "WatchdogStale"],
  ["confirming takes hours", { [watchdog("oldest_enforcement_seconds", 'state="confirming"')]: "0+60x200" }, 200],
  [
    "failing takes 17 minutes",
    { [watchdog("oldest_enforcement_seconds", 'state="failing"')]: "0+60x20" },
    17,
    "EnforcementStuck",
  ],
  ["an outage lasts", { [watchdog("held_steps", 'reason="outage"')]: "0 25x20" }, 7, "BreakerOpen"],
  ["steps are shed for a moment", { [watchdog("shedding", 'namespace="team"')]: "1x2 stale" }, 8],
  ["steps stay shed", { [watchdog("shedding", 'namespace="team"')]: "1x20" }, 7, "StepsShed"],
  ["a wait with no end has lasted 2 hours", { [waited(false)]: "0+60x200" }, 120],
  ["it goes on", { [waited(false)]: "0+60x200" }, 127, "LongWait"],
  ["it has cleared", { [waited(false)]: "0+60x130 stale" }, 132],
  [
    "another leader reports it",
    { [waited(false)]: "0+60x130 stale", [waited(false, "b")]: "_x131 7860+60x9" },
    132,
    "LongWait",
  ],
  ["a long wait has a deadline", { [waited(true)]: "0+60x600" }, 600],
  ["a pause lasts 2 hours", { [watchdog("held_steps", 'reason="paused"')]: "2x800" }, 120],
  ["a pause lasts 13", { [watchdog("held_steps", 'reason="paused"')]: "2x800" }, 780, "LeftPaused"],
  ["a first step is blocked", { [BLOCKED]: "_x60 1x200" }, 65, "StepsNotFailed"],
  ["a step was blocked long ago", { [BLOCKED]: "_x60 1x200" }, 100],
  ["a step was blocked long ago, and a scrape failed", { [BLOCKED]: "1x60 stale _ _ 1x200" }, 92],
  ["another step is blocked", { [BLOCKED]: "1x60 2x60" }, 65, "StepsNotFailed"],
  ["a first cure is blocked", { [UNHEALED]: "_x60 1x200" }, 65, "HealsBlocked"],
  ["a cure was blocked long ago", { [UNHEALED]: "_x60 1x200" }, 100],
  ["another cure is blocked", { [UNHEALED]: "1x60 2x60" }, 65, "HealsBlocked"],
  ["three steps are moved off a node", { [MOVED_OFF]: "_x10 3x60 stale" }, 12, "StepsMovedOffNode"],
  ["that was over an hour ago", { [MOVED_OFF]: "_x10 3x60 stale" }, 73],
  ["one webhook of two is down", { [webhook("up", "", "b")]: "0x60" }, 60],
  ["the last webhook is down", { [webhook("up")]: "1 0x60" }, 17, "WebhookDown"],
  ["a few pods are unstamped once", { [watchdog("unstamped_pods_total")]: "0x5 9x60" }, 40],
  ["pods keep coming unstamped", { [watchdog("unstamped_pods_total")]: "0+1x60" }, 40, "PodsUnstamped"],
  ["the certificate has 6 days left", { [EXPIRY]: `${6 * 86_400}x70` }, 65, "CertificateExpiring"],
  ["the policy is bad", { [webhook("policy_valid")]: "1 0x60" }, 12, "PolicyInvalid"],
];

/** The others are about stallwatch itself, and have its namespace. */
const ABOUT_A_TEAM = ["StepsNotFailed", "HealsBlocked", "StepsShed", "LongWait"];

testWith("promtool", "each alert fires when it should, with its namespace, and no other does", () => {
  run("promtool", "check", "rules", RULES);
  const tests = situations.map(([name, series, minute, alert]) => ({
    name,
    interval: "1m",
    input_series: Object.entries({ ...healthy, ...series }).map(([series, values]) => ({ series, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname, namespace) (ALERTS{alertstate="firing"})',
        eval_time: `${minute}m`,
        exp_samples: alert
          ? [
              {
                labels: `{alertname="Stallwatch${alert}",namespace="${ABOUT_A_TEAM.includes(alert) ? "team" : "stallwatch"}"}`,
                value: 1,
              },
            ]
          : [],
      },
    ],
  }));
  expect(run("promtool", "test", "rules", file({ rule_files: [RULES], tests }))).toContain("SUCCESS");
});

test.each(rules.map((rule) => [rule.alert, rule]))("%s has a situation above and a runbook", (alert, rule) => {
  expect(situations.map((situation) => `Stallwatch${situation[3]}`)).toContain(alert);
  expect(rule.annotations.runbook).toBe(`docs/operating.md#${alert.toLowerCase()}`);
  expect(rule.annotations.runbook_url).toBe(rule.annotations.runbook);
  expect(readFileSync("docs/operating.md", "utf8").toLowerCase()).toContain(
    `### ${alert}\n\n${rule.labels.severity}.`.toLowerCase(),
  );
});

testWith("helm", "the chart scrapes both Services, and its alerts name their jobs", () => {
  const monitoring = {
    serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
    prometheusRule: { enabled: true, without: ["StallwatchLeftPaused"] },
    dashboard: { enabled: true },
  };
  const objects = render("guard", "-f", file({ monitoring }));
  const [services, [monitor], [rule]] = ["Service", "ServiceMonitor", "PrometheusRule"].map((kind) =>
    objects.filter((object) => object.kind === kind),
  );
  expect(monitor).toMatchObject({
    metadata: { labels: { release: "prometheus" } },
    spec: { endpoints: [{ port: "metrics", honorLabels: true }] },
  });
  for (const { metadata, spec } of services) {
    expect(metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
    expect(spec.ports.map(({ name }) => name)).toContain("metrics");
  }
  const rendered = rule.spec.groups[0].rules;
  const jobs = rendered.flatMap(({ expr }) =>
    [...expr.matchAll(/job=~?"(.*?)"/g)].flatMap(([, names]) => names.split("|")),
  );
  expect(new Set(jobs)).toEqual(new Set(services.map(({ metadata }) => metadata.name)));
  expect(rendered.map(({ annotations }) => annotations)).toEqual(
    rules.filter(({ alert }) => alert !== "StallwatchLeftPaused").map(({ annotations }) => annotations),
  );
  const { data } = objects.find(({ metadata }) => metadata.labels.grafana_dashboard === "1");
  expect(JSON.parse(data["stallwatch.json"])).toEqual(
    JSON.parse(readFileSync("charts/stallwatch/files/dashboard.json", "utf8")),
  );
});

function renderedRules(settings: object) {
  const values = file({ monitoring: { prometheusRule: { enabled: true, ...settings } } });
  return render("stallwatch", "-n", "007", "-f", values).find(({ kind }) => kind === "PrometheusRule").spec;
}

testWith("helm", "the chart puts in its own namespace and the runbook's address", () => {
  const rendered = renderedRules({ runbookUrl: "https://wiki.example.com/ops?page=1" }).groups[0].rules;
  expect(rendered.map(({ labels, annotations }) => [labels.namespace, annotations.runbook_url])).toEqual(
    rules.map(({ alert }) => [
      ABOUT_A_TEAM.includes(alert.replace("Stallwatch", "")) ? undefined : "007",
      `https://wiki.example.com/ops?page=1#${alert.toLowerCase()}`,
    ]),
  );
});

testWith("helm", "longWait sets the threshold, and its default is the file's", () => {
  const exprOf = (all) => all.find(({ alert }) => alert === "StallwatchLongWait").expr;
  const rendered = [undefined, null, "45m", "30d1h"].map((longWait) =>
    exprOf(renderedRules({ longWait }).groups[0].rules),
  );
  expect(rendered).toEqual([7200, 7200, 2700, 2_595_600].map((seconds) => exprOf(rules).replace("7200", seconds)));
});

testWith("helm", "a length with no unit, and an address that cannot take a section, are refused", () => {
  for (const settings of [{ longWait: 90 }, { longWait: "0m" }, { runbookUrl: "wiki" }, { runbookUrl: "https://a/#b" }])
    expect(() => renderedRules(settings)).toThrow(Object.keys(settings)[0]);
});

testWith("promtool", "a long wait's alert says where, why and how long", () => {
  const alert = {
    exp_labels: { severity: "warning", job: "stallwatch-watchdog", namespace: "team", cause: "NoCapacity" },
    exp_annotations: {
      summary: "A workflow in team has waited 2h 10m 0s (NoCapacity), and stallwatch will not end that.",
      runbook: "docs/operating.md#stallwatchlongwait",
      runbook_url: "docs/operating.md#stallwatchlongwait",
    },
  };
  const scene = {
    interval: "1m",
    input_series: [{ series: waited(false), values: "0+60x200" }],
    alert_rule_test: [{ eval_time: "130m", alertname: "StallwatchLongWait", exp_alerts: [alert] }],
  };
  expect(run("promtool", "test", "rules", file({ rule_files: [RULES], tests: [scene] }))).toContain("SUCCESS");
});

testWith("helm", "leaving out an alert that does not exist is refused", () => {
  const monitoring = { prometheusRule: { enabled: true, without: ["Paused"] } };
  expect(() => render("guard", "-f", file({ monitoring }))).toThrow("there is no alert Paused");
});
