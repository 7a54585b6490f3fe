// What surrounds the panels: variables, annotations and links.

import * as sdk from "@grafana/grafana-foundation-sdk/dashboard";

import { DATASOURCE } from "./panels.js";
import { IN_NAMESPACE, chosen, cluster, metric } from "./promql.js";

const TITLES = { fleet: "Fleet", job: "Job", health: "Watchdog health" };

/** @typedef {keyof typeof TITLES} Name */

/**
 * The address of a dashboard, on the same data source.
 * @param {Name} name
 * @param {string[]} parameters
 */
function address(name, ...parameters) {
  return `/d/nomad-watchdog-${name}?${["${datasource:queryparam}", ...parameters].join("&")}`;
}

const SAME_CLUSTER = "${cluster:queryparam}";
const SAME_TIME = "${__url_time_range}";

/**
 * Sets a variable from a cell of the table's row.
 * @param {string} variable
 * @param {string} label
 */
const fromRow = (variable, label) => `var-${variable}=\${__data.fields.${label}:percentencode}`;

export const TO_JOB = {
  title: "This job in depth",
  url: address(
    "job",
    SAME_CLUSTER,
    fromRow("namespace", "namespace"),
    fromRow("job", "job_id"),
    SAME_TIME,
  ),
};
export const TO_CLUSTER = {
  title: "This cluster's fleet",
  url: address("fleet", fromRow("cluster", "cluster"), SAME_TIME),
};

/**
 * @param {string} name
 * @param {string} label
 * @param {string} query
 */
function variable(name, label, query) {
  return new sdk.QueryVariableBuilder(name)
    .label(label)
    .datasource(DATASOURCE)
    .query(query)
    .refresh(sdk.VariableRefresh.OnTimeRangeChanged)
    .sort(sdk.VariableSort.AlphabeticalCaseInsensitiveAsc);
}

/**
 * The values of a label among the cluster's jobs. `label_values()` cannot join with `cluster_info`.
 * @param {string} name
 * @param {string} heading
 * @param {string} label
 * @param {string[]} matchers
 */
function amongJobs(name, heading, label, ...matchers) {
  const values = cluster.peak(
    "$__range",
    label,
    metric("allocations", 'state="running"', ...matchers),
  );
  return variable(name, heading, `query_result(${values})`).regex(`/${label}="(.*)"}/`);
}

export const namespaceVariable = () => amongJobs("namespace", "Namespace", "namespace");
export const jobVariable = () => amongJobs("job", "Job", "job_id", IN_NAMESPACE);
export const shardVariable = () =>
  variable(
    "shard",
    "Shard",
    `label_values(${metric("cluster_info", chosen("cluster", "cluster"))}, shard)`,
  );

/** @param {sdk.QueryVariableBuilder} builder */
export function allOrSome(builder) {
  return builder
    .multi(true)
    .includeAll(true)
    .allValue(".*")
    .current({ text: ["All"], value: ["$__all"] });
}

/**
 * A mark at the time that each series holds, which is the same under every leader.
 * @param {string} name
 * @param {string} color
 * @param {string} text
 * @param {string} seconds
 */
function annotation(name, color, text, seconds) {
  return new sdk.AnnotationQueryBuilder()
    .name(name)
    .datasource(DATASOURCE)
    .iconColor(color)
    .expr(`1000 * (${seconds}) >= $__from`)
    .step("1m")
    .useValueForTime(true)
    .textFormat(text)
    .tagKeys("namespace,job_id,node");
}

/** @param {string} jobs Matchers. */
export function deploymentAnnotations(jobs) {
  /** @param {string} name */
  const time = (name) => cluster.gauge("namespace, job_id", metric(name, jobs));
  return [
    annotation(
      "Deployments",
      "blue",
      "Deployment began",
      time("deployment_start_timestamp_seconds"),
    ),
    annotation(
      "Failed deployments",
      "red",
      "Deployment failed",
      time("deployment_last_failure_timestamp_seconds"),
    ),
  ];
}

/**
 * @param {import("./promql.js").Copies} copies
 * @param {string[]} matchers
 */
export function remediationAnnotation(copies, ...matchers) {
  const decisions = metric(
    "remediation_last_decision_timestamp_seconds",
    ...matchers,
    'outcome=~"attempted|dry_run"',
  );
  const times = copies.peak("$__interval", "namespace, job_id, node, action, outcome", decisions);
  return annotation("Remediations", "purple", "Remediation: {{action}}, {{outcome}}", times);
}

/**
 * @param {{
 *   name: Name,
 *   description: string,
 *   variables: sdk.QueryVariableBuilder[],
 *   annotations: sdk.AnnotationQueryBuilder[],
 *   rows: Record<string, import("./panels.js").Builder[]>,
 * }} parts
 */
export function dashboard({ name, description, variables, annotations, rows }) {
  const others = /** @type {Name[]} */ (Object.keys(TITLES)).filter((other) => other !== name);
  const builder = new sdk.DashboardBuilder(`Nomad watchdog: ${TITLES[name]}`)
    .uid(`nomad-watchdog-${name}`)
    .description(description)
    .tags(["nomad", "nomad-watchdog"])
    .tooltip(sdk.DashboardCursorSync.Crosshair)
    .time({ from: "now-6h", to: "now" })
    .refresh("1m")
    .variables([
      new sdk.DatasourceVariableBuilder("datasource")
        .label("Data source")
        .type("prometheus")
        .current({ text: "default", value: "default" }),
      variable("cluster", "Cluster", `label_values(${metric("cluster_info")}, cluster)`),
      ...variables,
    ])
    .annotations(annotations)
    .links(
      others.map((other) =>
        new sdk.DashboardLinkBuilder(TITLES[other])
          .icon("dashboard")
          .url(address(other, SAME_CLUSTER))
          .keepTime(true),
      ),
    );
  let id = 0;
  for (const [title, panels] of Object.entries(rows)) {
    builder.withRow(new sdk.RowBuilder(title).id(++id));
    for (const panel of panels) builder.withPanel(panel.id(++id));
  }
  const built = builder.build();
  // The SDK's default tucks these away in a menu.
  for (const control of [...(built.links ?? []), ...(built.annotations?.list ?? [])]) {
    delete control.placement;
  }
  return built;
}
