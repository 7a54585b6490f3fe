// A cluster at a glance: what is wrong now, then where to look.

import * as frame from "./frame.js";
import { lines, stat, table } from "./panels.js";
import { IN_JOB, IN_JOB_OR_NONE, cluster, metric } from "./promql.js";
import * as shared from "./shared.js";

const { DESIRED, FINDING, GROUP, JOB, RUNNING } = shared;
const JOB_LABELS = { namespace: "Namespace", job_id: "Job" };
const JOB_LINK = { job_id: frame.TO_JOB };

/** @param {string[]} matchers */
function incidents(...matchers) {
  return cluster.gauge(
    `${FINDING}, task_group, node`,
    metric("incidents", IN_JOB_OR_NONE, ...matchers),
  );
}

/** @param {string} state */
function deployed(state) {
  const counts = metric("deployment_allocations", IN_JOB, `state="${state}"`);
  return `sum by (${JOB}) (${cluster.gauge(GROUP, counts)})`;
}

const ACTIVE = `${cluster.gauge(`${JOB}, status`, metric("deployment_status", IN_JOB, 'status=~"running|paused|blocked"'))} == 1`;
const MISSING = `${DESIRED} - ${RUNNING} > 0`;

const UNJUDGED = cluster.gauge("rule", metric("unjudged"));

/** @param {string} state */
const checked = (state) =>
  cluster.gauge(GROUP, metric("allocation_checks", IN_JOB, `state="${state}"`));
const NOT_PASSING = `(${cluster.gauge(GROUP, metric("allocation_checks", IN_JOB, 'state!="passing"'))} > 0)`;

/** @param {string} series */
const whileActive = (series) => `${series} and on (${JOB}) ${ACTIVE}`;

/**
 * @param {string} title
 * @param {string} description
 * @param {string} series
 * @param {string} color For any count but zero.
 */
function counter(title, description, series, color) {
  const queries = { [title]: cluster.count(series) };
  return stat({
    title,
    description,
    width: 4,
    queries,
    steps: ["text", [1, color]],
    empty: "Unknown",
  });
}

/** @param {string} severity */
function incidentsEverywhere(severity) {
  const info = metric("cluster_info");
  const clusters = `group by (job, instance, cluster) (${info})`;
  const open = `${metric("incidents", `severity="${severity}"`)} * on (job, instance) group_left (cluster) ${clusters}`;
  const once = `max by (cluster, ${FINDING}, task_group, node) (${open})`;
  return `sum by (cluster) (${once}) or 0 * group by (cluster) (${clusters} and on (job, instance) ${metric("feed_up")})`;
}

const now = [
  shared.sight(cluster),
  counter(
    "Critical incidents",
    "Causes of critical trouble. Findings with one cause count once, and silenced ones not at all.",
    incidents('severity="critical"'),
    "red",
  ),
  counter(
    "Warnings",
    "Incidents whose worst finding is a warning.",
    incidents('severity="warning"'),
    "orange",
  ),
  counter(
    "Active deployments",
    "Deployments that are running, paused or blocked. Each blocks scaling.",
    ACTIVE,
    "blue",
  ),
  counter(
    "Missing allocations",
    "How many more would run if every service had its count.",
    MISSING,
    "orange",
  ),
  counter(
    "Nodes down",
    "Nodes that are down or disconnected. Those that were scaled in count until Nomad collects them.",
    cluster.gauge("node_pool, status", metric("nodes", 'status=~"down|disconnected"')),
    "orange",
  ),
  stat({
    title: "Rules not judged in full",
    description:
      "Rules that lack a permission, Consul or the polling of checks, so that their silence proves nothing. The watchdog's status page and `nomad-watchdog doctor` say why.",
    width: 24,
    queries: {
      "{{rule}}": UNJUDGED,
      None: `absent(${UNJUDGED}) and on () ${cluster.gauge("", metric("feed_up"))} == 1`,
    },
    colors: { "[a-z_]+": "blue" },
    empty: "Unknown",
  }).height(3),
  table({
    title: "Open incidents",
    description:
      "Critical incidents, then warnings, each named by its leading finding. Those about nodes or the whole cluster show whichever jobs are chosen. The watchdog's status page has the evidence and the next steps.",
    width: 16,
    queries: { "": incidents('severity!="info"') },
    labels: {
      severity: "Severity",
      rule: "Rule",
      reason: "Reason",
      ...JOB_LABELS,
      task_group: "Group",
      node: "Node",
    },
    sortBy: { label: "severity" },
    colors: { severity: shared.SEVERITIES },
    links: JOB_LINK,
  }),
  lines({
    title: "Findings by rule",
    description:
      "Every open finding, also those that are silenced or folded into another's incident.",
    width: 8,
    queries: {
      "{{rule}}": `sum by (rule) (${cluster.gauge(FINDING, metric("findings", IN_JOB_OR_NONE))})`,
    },
    empty: "None",
  }),
];

const deployments = [
  table({
    title: "Rollouts",
    description:
      "Active deployments, the longest idle first. One that is past its deadline and still running is one that Nomad will not end.",
    width: 16,
    queries: {
      "": ACTIVE,
      Healthy: `${deployed("healthy")} / (${deployed("desired")} > 0)`,
      Age: whileActive(
        `time() - ${cluster.gauge(JOB, metric("deployment_start_timestamp_seconds", IN_JOB))}`,
      ),
      Idle: whileActive(shared.SINCE_PROGRESS),
      "To deadline": `min by (${JOB}) (${shared.UNTIL_DEADLINE})`,
    },
    labels: { ...JOB_LABELS, status: "Status" },
    columns: {
      Healthy: { unit: "percentunit", steps: ["blue", [1, "green"]], isBar: true },
      Age: { unit: "s" },
      Idle: { unit: "s", steps: ["text", [600, "orange"]] },
      "To deadline": { unit: "s", steps: shared.DEADLINE_STEPS },
    },
    sortBy: { column: "Idle" },
    colors: { status: shared.DEPLOYMENT_STATUSES },
    links: JOB_LINK,
  }),
  table({
    title: "Groups below their count",
    description:
      "Service groups that run fewer allocations than they ask for. That is normal for a moment in a rollout.",
    width: 8,
    queries: { Missing: MISSING, Desired: `${DESIRED} and ${MISSING}` },
    labels: { ...JOB_LABELS, task_group: "Group" },
    columns: { Missing: { steps: ["orange"] } },
    sortBy: { column: "Missing" },
    links: JOB_LINK,
  }),
];

const checks = [
  table({
    title: "Groups not passing their checks",
    description:
      "Running allocations of each group in which any fails a health check or has no result. With none passing and none unknown, the service is down. Failing is normal while a task starts.",
    width: 16,
    queries: {
      Failing: `${checked("failing")} and ${NOT_PASSING}`,
      Unknown: `${checked("unknown")} and ${NOT_PASSING}`,
      Passing: `${checked("passing")} and ${NOT_PASSING}`,
    },
    labels: { ...JOB_LABELS, task_group: "Group" },
    columns: {
      Failing: { steps: ["text", [1, "orange"]] },
      Passing: { steps: ["red", [1, "text"]] },
    },
    sortBy: { column: "Failing" },
    links: JOB_LINK,
  }),
  lines({
    title: "Allocations by health",
    description: "Running allocations of the groups that declare health checks.",
    width: 8,
    queries: { "{{state}}": `sum by (state) (${shared.CHECKS})` },
    colors: shared.CHECK_STATES,
    empty: "No checks",
  }),
];

const batch = [
  table({
    title: "Batch jobs",
    description:
      "Runs that ended in the time range, the jobs with the most failures first. Failed includes those that timed out or were interrupted.",
    width: 16,
    queries: {
      Failed: cluster.total(JOB, shared.BAD_RUNS),
      Succeeded: cluster.total(JOB, metric("batch_runs_total", IN_JOB, 'outcome="succeeded"')),
      "Since success": shared.SINCE_SUCCESS,
      "Last run took": shared.LAST_DURATION,
      "To next launch": shared.UNTIL_LAUNCH,
    },
    labels: JOB_LABELS,
    columns: {
      Failed: { steps: ["text", [1, "red"]] },
      "Since success": { unit: "s" },
      "Last run took": { unit: "s" },
      "To next launch": { unit: "s", steps: shared.DEADLINE_STEPS },
    },
    sortBy: { column: "Failed" },
    links: JOB_LINK,
  }),
  shared.runsByOutcome(8),
];

const restarts = [
  shared.restartsByCause(8),
  shared.replacementsByCause(8),
  table({
    title: "Jobs that restart most",
    description: "The 20 most frequent pairs of job and cause in the time range.",
    width: 8,
    queries: { Restarts: `topk(20, ${cluster.total(`${JOB}, cause`, shared.RESTARTS)} > 0)` },
    labels: { ...JOB_LABELS, cause: "Cause" },
    sortBy: { column: "Restarts" },
    links: JOB_LINK,
  }),
  table({
    title: "Failed hooks",
    description:
      "Open findings about a change script, or a poststart or poststop task, also those that are silenced or folded.",
    width: 24,
    queries: {
      Findings: `sum by (${JOB}, reason) (${cluster.gauge(FINDING, metric("findings", IN_JOB, 'rule="hook_failed"'))})`,
    },
    labels: { ...JOB_LABELS, reason: "Hook" },
    sortBy: { column: "Findings" },
    links: JOB_LINK,
  }).height(6),
];

const nodes = [
  lines({
    title: "Nodes by status",
    description: "Client nodes in all pools.",
    width: 8,
    queries: {
      "{{status}}": `sum by (status) (${cluster.gauge("node_pool, status", metric("nodes"))})`,
    },
    colors: { ready: "green", initializing: "blue", disconnected: "orange", down: "red" },
  }),
  lines({
    title: "Nodes out of service",
    description:
      "Nodes that are up but take no new work, by pool. One that drains is also ineligible.",
    width: 8,
    queries: {
      "{{node_pool}} ineligible": cluster.gauge("node_pool", metric("nodes_ineligible")),
      "{{node_pool}} draining": cluster.gauge("node_pool", metric("nodes_draining")),
    },
  }),
  lines({
    title: "Findings about nodes",
    description:
      "By reason. A node with an unhealthy driver, or on which tasks fail to start, still counts as ready.",
    width: 8,
    queries: {
      "{{reason}}": `sum by (reason) (${cluster.gauge("reason, severity", metric("findings", 'rule="node_stuck"'))})`,
    },
    empty: "None",
  }),
];

const servers = [
  lines({
    title: "Servers by health",
    description: "Nomad's own view of its servers. The watchdog needs `operator:read` for it.",
    width: 8,
    queries: { "{{state}}": cluster.gauge("state", metric("servers")) },
    colors: { healthy: "green", unhealthy: "red" },
    empty: "Unknown",
  }),
  lines({
    title: "Failure tolerance",
    description:
      "How many more servers can fail before the cluster loses quorum. With one server it is always 0.",
    width: 8,
    queries: { Servers: cluster.gauge("", metric("servers_failure_tolerance")) },
    empty: "Unknown",
  }),
  lines({
    title: "Jobs awaiting evaluation",
    description:
      "Jobs that wait for a scheduler, whichever are chosen above. It should return to zero within moments.",
    width: 8,
    queries: {
      Jobs: `sum(max by (shard) (${cluster.withShard(metric("jobs_awaiting_evaluation"))}))`,
    },
    empty: "Unknown",
  }),
];

const elsewhere = [
  shared.remediations(16, IN_JOB_OR_NONE, { ...JOB_LABELS, node: "Node" }),
  table({
    title: "All clusters",
    description:
      "Open incidents in every cluster of this data source that has a leader, whatever is chosen above.",
    width: 8,
    queries: {
      Critical: incidentsEverywhere("critical"),
      Warnings: incidentsEverywhere("warning"),
    },
    labels: { cluster: "Cluster" },
    columns: {
      Critical: { steps: ["text", [1, "red"]] },
      Warnings: { steps: ["text", [1, "orange"]] },
    },
    sortBy: { column: "Critical" },
    links: { cluster: frame.TO_CLUSTER },
  }),
];

export default frame.dashboard({
  name: "fleet",
  description:
    "Incidents, rollouts, health checks, batch work, restarts, nodes and servers across a Nomad cluster.",
  variables: [frame.namespaceVariable(), frame.jobVariable()].map(frame.allOrSome),
  annotations: [
    ...frame.deploymentAnnotations(IN_JOB),
    frame.remediationAnnotation(cluster, IN_JOB_OR_NONE),
  ],
  rows: {
    Now: now,
    Deployments: deployments,
    "Health checks": checks,
    "Batch work": batch,
    "Restarts, replacements and hooks": restarts,
    Nodes: nodes,
    Servers: servers,
    "Remediation and other clusters": elsewhere,
  },
});
