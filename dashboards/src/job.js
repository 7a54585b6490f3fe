// One job in depth: its findings, deployments, canaries, runs and restarts.

import * as frame from "./frame.js";
import { lines, stat, table, timeline } from "./panels.js";
import { IN_JOB, cluster, metric } from "./promql.js";
import * as shared from "./shared.js";

const { DESIRED, RUNNING, STATUS, UNTIL_DEADLINE } = shared;
const PROGRESS_COLORS = { desired: "text", placed: "blue", healthy: "green", unhealthy: "red" };
const BY_STATE = "{{task_group}} {{state}}";

/** @param {string} name */
const byState = (name) => cluster.gauge("task_group, state", metric(name, IN_JOB));

/** @param {string} states A matcher. */
const checked = (states) =>
  `sum by (task_group) (${cluster.gauge("task_group, state", metric("allocation_checks", IN_JOB, states))})`;

const now = [
  shared.sight(cluster),
  stat({
    title: "Latest deployment",
    description: "The status of the job's latest deployment. Batch jobs have none.",
    width: 4,
    queries: { "{{status}}": STATUS },
    colors: shared.DEPLOYMENT_STATUSES,
    empty: "None",
  }),
  stat({
    title: "Since it last moved",
    description:
      "Time since that deployment changed status, placed an allocation, saw one turn healthy or was promoted.",
    width: 4,
    queries: { Idle: shared.SINCE_PROGRESS },
    unit: "s",
    empty: "No deployment",
  }),
  stat({
    title: "Running",
    description:
      "Running allocations as a share of the service's count. Canaries take it above 100%.",
    width: 4,
    queries: { Running: `sum(${RUNNING}) / (sum(${DESIRED}) > 0)` },
    unit: "percentunit",
    steps: ["red", [0.5, "orange"], [1, "green"]],
    empty: "No count",
  }),
  stat({
    title: "Unasked restarts",
    description: "Restarts in the time range, without those by operators.",
    width: 4,
    queries: {
      Restarts: cluster.total("", metric("task_restarts_total", IN_JOB, 'cause!="operator"')),
    },
    steps: ["text", [1, "orange"]],
  }),
  stat({
    title: "Mistaken meta keys",
    description:
      "Keys of the job's `watchdog_*` meta that are ignored. The watchdog's log says why.",
    width: 4,
    queries: { Keys: cluster.count(cluster.gauge("", metric("job_meta_mistakes", IN_JOB))) },
    steps: ["text", [1, "orange"]],
    empty: "Unknown",
  }),
  timeline({
    title: "Findings",
    description:
      "When each kind of finding was open, also if it was silenced or folded into another's incident.",
    width: 24,
    queries: {
      "{{rule}}/{{reason}} {{severity}}": cluster.gauge(
        "rule, reason, severity",
        metric("findings", IN_JOB),
      ),
    },
    colors: shared.SEVERITIES,
    empty: "None",
  }),
];

const deployments = [
  timeline({
    title: "Deployment status",
    description: "The status of whichever deployment was the latest.",
    width: 24,
    queries: { "{{status}}": STATUS },
    colors: shared.DEPLOYMENT_STATUSES,
    empty: "No deployment",
  }),
  lines({
    title: "Rollout",
    description:
      "Nomad's own counts for each group while a deployment is active. It ends when healthy meets desired.",
    width: 8,
    queries: { [BY_STATE]: byState("deployment_allocations") },
    colors: PROGRESS_COLORS,
    empty: "No active deployment",
  }),
  lines({
    title: "Canaries",
    description:
      "Healthy counts only canaries that still run. If it stays below desired, the deployment cannot be promoted. Promoted is 1 once it is.",
    width: 8,
    queries: {
      [BY_STATE]: byState("deployment_canaries"),
      "{{task_group}} promoted": cluster.gauge("task_group", metric("deployment_promoted", IN_JOB)),
    },
    colors: { ...PROGRESS_COLORS, promoted: "purple" },
    empty: "No canaries",
  }),
  lines({
    title: "Time to the progress deadline",
    description:
      "It jumps back up whenever the group makes progress. Nomad should fail the deployment at zero, so a line that goes on below is a stall.",
    width: 8,
    queries: { "{{task_group}}": UNTIL_DEADLINE },
    unit: "s",
    empty: "No deadline",
  }),
];

const checks = [
  stat({
    title: "Passing checks",
    description:
      "The share of running allocations that pass their health checks in the worst group, among those with a result. At 0% that group is down, though it runs.",
    width: 4,
    queries: {
      Passing: `min(${checked('state="passing"')} / (${checked('state!="unknown"')} > 0))`,
    },
    unit: "percentunit",
    steps: ["red", [0.001, "orange"], [1, "green"]],
    empty: "No results",
  }).height(8),
  lines({
    title: "Allocations by health",
    description:
      "Running allocations of the groups that declare health checks. Unknown ones have no result, as when their client does not answer.",
    width: 20,
    queries: { [BY_STATE]: byState("allocation_checks") },
    colors: shared.CHECK_STATES,
    empty: "No checks",
  }),
];

const runs = [
  stat({
    title: "Since the last success",
    description: "Time since a run of this batch job, or of a child of it, last succeeded.",
    width: 8,
    queries: { Age: shared.SINCE_SUCCESS },
    unit: "s",
    empty: "None known",
  }),
  stat({
    title: "Failed runs",
    description: "Runs in the time range that failed, timed out or were interrupted.",
    width: 8,
    queries: { Runs: cluster.total("", shared.BAD_RUNS) },
    steps: ["text", [1, "red"]],
    empty: "No runs",
  }),
  stat({
    title: "To the next launch",
    description: "Time until a periodic job is next due.",
    width: 8,
    queries: { Launch: shared.UNTIL_LAUNCH },
    unit: "s",
    steps: shared.DEADLINE_STEPS,
    empty: "None due",
  }),
  shared.runsByOutcome(12),
  lines({
    title: "Duration of the last run",
    description: "From its first placement to its end, whatever the outcome.",
    width: 12,
    queries: { Duration: shared.LAST_DURATION },
    unit: "s",
    empty: "No runs",
  }),
];

const restarts = [
  shared.restartsByCause(16),
  table({
    title: "Restarts by task",
    description:
      "Restarts in the time range. Periodic and dispatched children count under their parent.",
    width: 8,
    queries: { Restarts: `${cluster.total("task_group, task, cause", shared.RESTARTS)} > 0` },
    labels: { task_group: "Group", task: "Task", cause: "Cause" },
    sortBy: { column: "Restarts" },
  }),
];

const allocations = [
  lines({
    title: "Allocations by state",
    description:
      "Ended allocations count for an hour, and a service's failed one until it is replaced.",
    width: 8,
    queries: {
      [BY_STATE]: `${byState("allocations")} > 0 or ${cluster.gauge("task_group, state", metric("allocations", IN_JOB, 'state="running"'))}`,
      "{{task_group}} desired": DESIRED,
    },
    colors: {
      desired: "text",
      running: "green",
      pending: "yellow",
      "stopping|complete": "blue",
      disconnected: "orange",
      "failed|lost": "red",
    },
  }),
  shared.replacementsByCause(8),
  shared.remediations(8, IN_JOB, {}),
];

export default frame.dashboard({
  name: "job",
  description:
    "One Nomad job: its findings, deployments, canaries, health checks, runs, restarts and allocations.",
  variables: [frame.namespaceVariable(), frame.jobVariable()],
  annotations: [
    ...frame.deploymentAnnotations(IN_JOB),
    frame.remediationAnnotation(cluster, IN_JOB),
  ],
  rows: {
    Now: now,
    Deployments: deployments,
    "Health checks": checks,
    "Batch runs": runs,
    Restarts: restarts,
    Allocations: allocations,
  },
});
