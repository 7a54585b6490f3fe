// Colors, queries and panels that more than one dashboard has.

import { bars, stat, table } from "./panels.js";
import { TO_JOB } from "./frame.js";
import { IN_JOB, cluster, metric } from "./promql.js";

export const SEVERITIES = { critical: "red", warning: "orange", info: "blue" };
export const DEPLOYMENT_STATUSES = {
  running: "blue",
  paused: "yellow",
  blocked: "orange",
  successful: "green",
  failed: "red",
  cancelled: "text",
};
export const DECISION_OUTCOMES = {
  attempted: "purple",
  dry_run: "blue",
  helped: "green",
  failed: "red",
  refused: "yellow",
  abandoned: "text",
};

export const CHECK_STATES = { passing: "green", failing: "red", unknown: "text" };

/** @type {import("./panels.js").Steps} */
export const DEADLINE_STEPS = ["red", [0, "text"]];

export const JOB = "namespace, job_id";
export const GROUP = `${JOB}, task_group`;
export const FINDING = `rule, reason, severity, ${JOB}`;

export const RESTARTS = metric("task_restarts_total", IN_JOB);
export const STATUS = `${cluster.gauge(`${JOB}, status`, metric("deployment_status", IN_JOB))} == 1`;
export const DESIRED = cluster.gauge(GROUP, metric("allocations_desired", IN_JOB));
export const RUNNING = cluster.gauge(GROUP, metric("allocations", IN_JOB, 'state="running"'));
export const SINCE_PROGRESS = `time() - ${cluster.gauge(JOB, metric("deployment_last_progress_timestamp_seconds", IN_JOB))}`;
export const UNTIL_DEADLINE = `${cluster.gauge(GROUP, metric("deployment_progress_deadline_timestamp_seconds", IN_JOB))} - time()`;
export const CHECKS = cluster.gauge(`${GROUP}, state`, metric("allocation_checks", IN_JOB));
export const RUNS = metric("batch_runs_total", IN_JOB);
export const BAD_RUNS = metric(
  "batch_runs_total",
  IN_JOB,
  'outcome=~"failed|timed_out|interrupted"',
);
export const SINCE_SUCCESS = `time() - ${cluster.gauge(JOB, metric("batch_last_success_timestamp_seconds", IN_JOB))}`;
export const LAST_DURATION = cluster.gauge(JOB, metric("batch_last_duration_seconds", IN_JOB));
export const UNTIL_LAUNCH = `${cluster.gauge(JOB, metric("batch_next_launch_timestamp_seconds", IN_JOB))} - time()`;

/** @param {import("./promql.js").Copies} copies */
export function sight(copies) {
  const leaders = `max by (shard) (${copies.withShard(metric("leader"))})`;
  const seeing = `max by (shard) (${copies.withShard(metric("feed_up"))})`;
  const known = `group by (shard) (last_over_time(${copies.info}[1h]))`;
  return stat({
    title: "Watchdog",
    description:
      "Whether every shard seen in the last hour has a leader with a current view of Nomad. If not, the other panels are incomplete or out of date.",
    width: 4,
    queries: { State: `min(${leaders} + ${seeing} or 0 * ${known}) or vector(0)` },
    words: { 0: ["No leader", "red"], 1: ["Blind", "red"], 2: ["Watching", "green"] },
  });
}

/** @param {number} width */
export function runsByOutcome(width) {
  return bars({
    title: "Runs by outcome",
    description:
      "Batch runs that ended. Children count under their parent, and a sysbatch run once for each node. `stopped` is no failure.",
    width,
    queries: { "{{outcome}}": cluster.perStep("outcome", RUNS) },
    colors: {
      succeeded: "green",
      failed: "red",
      timed_out: "dark-purple",
      interrupted: "orange",
      stopped: "blue",
    },
  });
}

/** @param {number} width */
export function restartsByCause(width) {
  return bars({
    title: "Restarts by cause",
    description:
      "Tasks that restarted within their allocation. Only `operator` was asked for; `template`, `vault` and `identity` follow from a change mode.",
    width,
    queries: { "{{cause}}": cluster.perStep("cause", RESTARTS) },
    colors: {
      crash: "red",
      oom: "dark-purple",
      health_check: "orange",
      start_failure: "dark-orange",
      template: "blue",
      vault: "yellow",
      identity: "light-purple",
      operator: "green",
    },
  });
}

/** @param {number} width */
export function replacementsByCause(width) {
  return bars({
    title: "Replacements by cause",
    description:
      "Allocations that were replaced, lost or evicted. `job_update`, `drain` and `operator` are ordinary work.",
    width,
    queries: {
      "{{cause}}": cluster.perStep("cause", metric("allocation_replacements_total", IN_JOB)),
    },
    colors: {
      failed: "red",
      node_lost: "dark-purple",
      preempted: "orange",
      no_spec_change: "yellow",
      job_update: "blue",
      drain: "super-light-blue",
      operator: "green",
    },
  });
}

/**
 * @param {number} width
 * @param {string} matchers
 * @param {Record<string, string>} labels Those that say what each was about.
 */
export function remediations(width, matchers, labels) {
  const times = metric("remediation_last_decision_timestamp_seconds", matchers);
  const columns = { ...labels, action: "Action", outcome: "Outcome" };
  return table({
    title: "Remediation decisions",
    description:
      "The latest decision of each kind in the time range. `nomad-watchdog remediation status` gives the reasons.",
    width,
    queries: {
      When: `1000 * ${cluster.peak("$__range", Object.keys(columns).join(", "), times)} >= $__from`,
    },
    labels: columns,
    columns: { When: { unit: "dateTimeFromNow" } },
    sortBy: { column: "When" },
    colors: { outcome: DECISION_OUTCOMES },
    links: { job_id: TO_JOB },
  });
}
