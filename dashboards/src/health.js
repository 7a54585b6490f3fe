// Whether the watchdog itself leads, sees and is heard.

import * as frame from "./frame.js";
import { bars, lines, stat, table, timeline } from "./panels.js";
import { metric, shards } from "./promql.js";
import * as shared from "./shared.js";

/**
 * @param {string} name A gauge of the leader.
 * @param {string[]} labels
 */
function perShard(name, ...labels) {
  return `max by (${["shard", ...labels].join(", ")}) (${shards.withShard(metric(name))})`;
}

const LEADERS = perShard("leader", "instance");
const FAILING = perShard("receiver_failing", "receiver");

const now = [
  shared.sight(shards),
  stat({
    title: "Leaders",
    description:
      "Each shard should have exactly one. With two, notifications repeat and counts double.",
    width: 4,
    queries: { "{{shard}}": `sum by (shard) (${LEADERS})` },
    steps: ["red", [1, "green"], [2, "red"]],
    empty: "0",
  }),
  stat({
    title: "Standbys",
    description: "Copies that could take over. Without `ha` there are none.",
    width: 4,
    queries: { "{{shard}}": `sum by (shard) (1 - ${LEADERS})` },
  }),
  stat({
    title: "Failing receivers",
    description:
      "Receivers whose last message did not get through. `/api/v1/receivers` gives the error.",
    width: 4,
    queries: { Failing: shards.count(FAILING) },
    steps: ["green", [1, "red"]],
    empty: "Unknown",
  }),
  stat({
    title: "Remediation",
    description: "The mode, or `halted` while the kill switch is on.",
    width: 4,
    queries: {
      "{{shard}}: {{mode}}": `label_replace(${perShard("remediation_halted")} == 1, "mode", "halted", "", "") or on (shard) ${perShard("remediation_mode", "mode")} == 1`,
    },
    colors: { off: "text", dry_run: "blue", enforce: "green", halted: "orange" },
    empty: "Unknown",
  }),
  stat({
    title: "Silences",
    description: "Silences in force. `nomad-watchdog silence list` shows them.",
    width: 4,
    queries: { Silences: `sum(${perShard("silences")})` },
    steps: ["text", [1, "blue"]],
    empty: "Unknown",
  }),
  timeline({
    title: "Who leads",
    description:
      "A gap is time without a leader. After a crash it lasts about twice the lock's TTL.",
    width: 16,
    queries: { "{{shard}} {{instance}}": `${LEADERS} == 1` },
    color: "green",
    empty: "Nobody",
  }),
  table({
    title: "Versions",
    description: "The copies that Prometheus can reach, by version.",
    width: 8,
    queries: {
      Copies: `sum by (shard, version) (${perShard("build_info", "instance", "version")})`,
    },
    labels: { shard: "Shard", version: "Version" },
    sortBy: { label: "shard" },
  }).height(6),
];

const feed = [
  timeline({
    title: "Blindness",
    description:
      "When and why the leader's view was not current. Meanwhile nothing opens, resolves or is mended.",
    width: 24,
    queries: { "{{shard}} {{reason}}": `${perShard("feed_blind", "reason")} == 1` },
    color: "red",
    empty: "Never",
  }).height(4),
  lines({
    title: "Events",
    description: "Events read from Nomad's stream, by topic.",
    width: 12,
    queries: { "{{topic}}": shards.rate("topic", metric("feed_events_total")) },
    unit: "suffix:/s",
  }),
  bars({
    title: "Listings and stream trouble",
    description:
      "The cluster is listed at intervals, after an outage, and after a gap in which events may have been missed. What is malformed is skipped.",
    width: 12,
    queries: {
      listings: shards.perStep("", metric("feed_relists_total")),
      reconnects: shards.perStep("", metric("feed_reconnects_total")),
      gaps: shards.perStep("", metric("feed_gaps_total")),
      malformed: shards.perStep("", metric("feed_malformed_total")),
    },
    colors: { listings: "blue", reconnects: "yellow", gaps: "orange", malformed: "red" },
  }),
  lines({
    title: "Age of the last frame",
    description:
      "Nomad sends a heartbeat every 30 s, so this stays below that plus the time between scrapes.",
    width: 8,
    queries: { "{{shard}}": `time() - ${perShard("feed_last_frame_timestamp_seconds")}` },
    unit: "s",
  }),
  lines({
    title: "Age of the last listing",
    description: "A sawtooth that should not rise much above `nomad.relist_interval`.",
    width: 8,
    queries: { "{{shard}}": `time() - ${perShard("feed_last_relist_timestamp_seconds")}` },
    unit: "s",
  }),
  lines({
    title: "Time to list the cluster",
    description: "How long the last complete listing took. A new leader is blind for this long.",
    width: 8,
    queries: { "{{shard}}": perShard("feed_last_relist_duration_seconds") },
    unit: "s",
  }),
  timeline({
    title: "Rules not judged in full",
    description:
      "When a rule lacked a permission, Consul or the polling of checks. The status page and `nomad-watchdog doctor` say which.",
    width: 12,
    queries: { "{{shard}} {{rule}}": perShard("unjudged", "rule") },
    empty: "None",
  }).height(8),
  lines({
    title: "Requests for check results",
    description:
      "Polls of Nomad's own health checks. While a shard stays at `checks.requests_per_second`, failures take longer to notice.",
    width: 12,
    queries: { Requests: shards.rate("", metric("check_requests_total")) },
    unit: "suffix:/s",
  }),
];

const notifications = [
  timeline({
    title: "Receivers that fail",
    description: "From a message that did not get through until one that did.",
    width: 24,
    queries: { "{{shard}} {{receiver}}": `${FAILING} == 1` },
    color: "red",
    empty: "None",
  }).height(4),
  bars({
    title: "Messages",
    description:
      "Messages that a receiver accepted, that it refused, or that failed and will be retried.",
    width: 12,
    queries: {
      "{{receiver}} {{outcome}}": shards.perStep(
        "receiver, outcome",
        metric("notifications_total"),
      ),
    },
    colors: { delivered: "green", retried: "orange", refused: "red" },
  }),
  lines({
    title: "Owed",
    description:
      "Incidents with news that a receiver has yet to get. It should return to zero within `group_wait`.",
    width: 12,
    queries: {
      "{{receiver}}": `sum by (receiver) (${perShard("notifications_owed", "receiver")})`,
    },
    empty: "No receivers",
  }),
];

const upkeep = [
  bars({
    title: "Saves, pings and reloads",
    description:
      "Saves of the ledger, pings of the heartbeat URL and reloads of the configuration. The log explains each failure.",
    width: 8,
    queries: {
      "save {{outcome}}": shards.perStep("outcome", metric("ledger_saves_total")),
      "ping {{outcome}}": shards.perStep("outcome", metric("heartbeats_total")),
      "reload {{outcome}}": shards.perStep("outcome", metric("config_reloads_total")),
    },
    colors: {
      "save success": "green",
      "ping success": "blue",
      "reload success": "purple",
      failure: "red",
    },
  }),
  bars({
    title: "Audit trail",
    description: "Decisions about remediation, by action and outcome.",
    width: 8,
    queries: {
      "{{action}} {{outcome}}": shards.perStep(
        "action, outcome",
        metric("remediation_decisions_total"),
      ),
    },
    colors: shared.DECISION_OUTCOMES,
  }),
  bars({
    title: "Dropped over a limit",
    description:
      "Change events that found a receiver's queue full, and series that scrapes left out over `metrics.max_series`, which leaves the other dashboards incomplete.",
    width: 8,
    queries: {
      series: shards.perStep("", metric("series_dropped_total")),
      "change events for {{receiver}}": shards.perStep(
        "receiver",
        metric("change_events_dropped_total"),
      ),
    },
  }),
];

export default frame.dashboard({
  name: "health",
  description: "Whether nomad-watchdog has a leader, sees Nomad and reaches its receivers.",
  variables: [frame.allOrSome(frame.shardVariable())],
  annotations: [frame.remediationAnnotation(shards)],
  rows: { Now: now, "The view of Nomad": feed, Notifications: notifications, Upkeep: upkeep },
});
