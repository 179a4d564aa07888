import type { Json } from "../../core/json/fields.ts";

interface Panel {
  title: string;
  description: string;
  /** A stat is one number for now; the others are drawn over time. */
  kind: "stat" | "lines" | "bars";
  unit?: string;
  /** PromQL, by legend. */
  queries: Record<string, string>;
}

const IN_NAMESPACE = 'namespace=~"$namespace"';

/** A series begins at its first count, which increase() never sees. Failures are rare enough for that to matter. */
function newCounts(by: string, series: string): string {
  const first = `${series} unless last_over_time(${series}[1h] offset $__interval)`;
  return `sum by (${by}) ((${first}) or clamp_min(${series} - ${series} offset $__interval, 0))`;
}

const quantile = (part: number, by: string, name: string): string =>
  `histogram_quantile(${part}, sum by (${by}) (rate(${name}_bucket[$__rate_interval])))`;

const panels: Panel[] = [
  {
    title: "Watchdogs at work",
    description: "It should be 1.",
    kind: "stat",
    queries: { leaders: "sum(stallwatch_leader) or vector(0)" },
  },
  {
    title: "Stalled steps",
    description: "`stallwatch status -A` lists them.",
    kind: "stat",
    queries: { steps: `sum(stallwatch_stalled_steps{${IN_NAMESPACE}}) or 0 * sum(stallwatch_leader)` },
  },
  {
    title: "Held in an outage",
    description: "Steps that the breaker holds past their deadlines.",
    kind: "stat",
    queries: { steps: 'sum(stallwatch_held_steps{reason="outage"})' },
  },
  {
    title: "Certificate expires in",
    description: "The webhook's own is renewed with 30 days left.",
    kind: "stat",
    unit: "s",
    queries: { left: "min(stallwatch_certificate_expiry_timestamp_seconds) - time()" },
  },
  {
    title: "Stalled steps by cause",
    description: "Steps with a countdown.",
    kind: "lines",
    queries: { "{{cause}}": `sum by (cause) (stallwatch_stalled_steps{${IN_NAMESPACE}})` },
  },
  {
    title: "Oldest wait by cause",
    description: "Where will_end is false, stallwatch is not going to end the wait.",
    kind: "lines",
    unit: "s",
    queries: {
      "{{cause}}, will_end={{will_end}}": `max by (cause, will_end) (stallwatch_oldest_wait_seconds{${IN_NAMESPACE}})`,
    },
  },
  {
    title: "Steps failed",
    description: "And those that would have been, in observe mode.",
    kind: "bars",
    queries: {
      "{{cause}}": newCounts("cause", `stallwatch_failures_total{${IN_NAMESPACE}}`),
      "{{cause}} (observed)": newCounts("cause", `stallwatch_would_fail_total{${IN_NAMESPACE}}`),
    },
  },
  {
    title: "Steps healed",
    description: "And those that would have been, in observe mode. `stallwatch history` says what became of each.",
    kind: "bars",
    queries: {
      "{{cause}}": newCounts("cause", `stallwatch_heals_total{${IN_NAMESPACE}}`),
      "{{cause}} (observed)": newCounts("cause", `stallwatch_would_heal_total{${IN_NAMESPACE}}`),
    },
  },
  {
    title: "How stalls ended",
    description: "Vanished means that the step went some other way.",
    kind: "bars",
    queries: { "{{end}}": newCounts("end", `stallwatch_stalls_ended_total{${IN_NAMESPACE}}`) },
  },
  {
    title: "Time to recover, 90th percentile",
    description: "Of the stalls that cleared by themselves. Set deadlines with `stallwatch tune`, not from this.",
    kind: "lines",
    unit: "s",
    queries: { "{{cause}}": quantile(0.9, "cause, le", "stallwatch_recovery_seconds") },
  },
  {
    title: "Holds and enforcements in flight",
    description: "Confirming lasts for as long as Argo takes to act, which is harmless.",
    kind: "lines",
    queries: {
      "held: {{reason}}": "sum by (reason) (stallwatch_held_steps)",
      "{{state}}": "sum by (state) (stallwatch_enforcements)",
    },
  },
  {
    title: "Lateness and watch age",
    description: "How long after falling due a step was failed, and how old the watchdog's view is.",
    kind: "lines",
    unit: "s",
    queries: {
      "lateness, 99th percentile": quantile(0.99, "le", "stallwatch_lateness_seconds"),
      "watch: {{watch}}": "max by (watch) (stallwatch_watch_age_seconds)",
    },
  },
  {
    title: "Admission time, 99th percentile",
    description: "After 3 seconds the API server admits the object unchanged.",
    kind: "lines",
    unit: "s",
    queries: { "{{route}}": quantile(0.99, "route, le", "stallwatch_admission_seconds") },
  },
  {
    title: "Admissions, unstamped pods and API errors",
    description: "404 and 409 are part of normal work.",
    kind: "lines",
    unit: "ops",
    queries: {
      "{{result}}": "sum by (result) (rate(stallwatch_admissions_total[$__rate_interval]))",
      unstamped: "sum(rate(stallwatch_unstamped_pods_total[$__rate_interval]))",
      "API {{code}}": "sum by (code) (rate(stallwatch_api_errors_total[$__rate_interval]))",
    },
  },
];

const datasource = { type: "prometheus", uid: "${datasource}" };
/** Grafana's grid is 24 wide. The stats come first, and share the top row. */
const [STAT, GRAPH] = [
  { w: 6, h: 4 },
  { w: 12, h: 8 },
];

/** The Grafana dashboard that the chart ships. */
export function dashboard(): Json {
  const namespaces = "label_values(stallwatch_stalls_ended_total, namespace)";
  return {
    uid: "stallwatch",
    title: "stallwatch",
    tags: ["argo-workflows"],
    schemaVersion: 39,
    graphTooltip: 1,
    refresh: "1m",
    time: { from: "now-24h", to: "now" },
    templating: {
      list: [
        { name: "datasource", label: "Data source", type: "datasource", query: "prometheus" },
        {
          name: "namespace",
          label: "Namespace",
          type: "query",
          datasource,
          query: namespaces,
          refresh: 2,
          multi: true,
          includeAll: true,
          allValue: ".*",
          current: { text: "All", value: "$__all" },
        },
      ],
    },
    panels: panels.map(panelJson),
  };
}

function panelJson({ title, description, kind, unit = "short", queries }: Panel, index: number): Json {
  const place = index - panels.filter((panel) => panel.kind === "stat").length;
  const isStat = kind === "stat";
  const bars = { drawStyle: "bars", fillOpacity: 80, stacking: { mode: "normal" } };
  return {
    id: index + 1,
    title,
    description,
    type: isStat ? "stat" : "timeseries",
    datasource,
    gridPos: isStat
      ? { ...STAT, x: index * STAT.w, y: 0 }
      : { ...GRAPH, x: (place % 2) * GRAPH.w, y: STAT.h + Math.floor(place / 2) * GRAPH.h },
    interval: "1m",
    fieldConfig: { defaults: { unit, min: 0, ...(kind === "bars" && { custom: bars }) }, overrides: [] },
    options: isStat ? { colorMode: "none", graphMode: "none" } : {},
    targets: Object.entries(queries).map(([legendFormat, expr], at) => ({
      refId: "ABC"[at],
      expr,
      legendFormat,
      instant: isStat,
    })),
  };
}
