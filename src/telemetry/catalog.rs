//! Every metric, declared once. Names and labels are a public interface: add, never rename.

use prometheus::proto::MetricType;

pub const PREFIX: &str = "nomad_watchdog_";

/// `N` is the number of labels, so that a sample with too few or too many does not compile.
pub struct Metric<const N: usize> {
    pub name: &'static str,
    pub help: &'static str,
    pub labels: [&'static str; N],
}

impl<const N: usize> Metric<N> {
    pub fn kind(&self) -> MetricType {
        if self.name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE }
    }
}

const fn metric<const N: usize>(
    name: &'static str,
    labels: [&'static str; N],
    help: &'static str,
) -> Metric<N> {
    Metric { name, help, labels }
}

// `job_id`, because Prometheus attaches a `job` label of its own.
const JOB: [&str; 2] = ["namespace", "job_id"];
const GROUP: [&str; 3] = ["namespace", "job_id", "task_group"];
const GROUP_AND_STATE: [&str; 4] = ["namespace", "job_id", "task_group", "state"];

pub const BUILD_INFO: Metric<1> =
    metric("build_info", ["version"], "Always 1; the label holds the version.");
pub const LEADER: Metric<0> =
    metric("leader", [], "1 if this process is the one that watches and notifies.");
pub const CLUSTER_INFO: Metric<2> = metric(
    "cluster_info",
    ["cluster", "shard"],
    "Always 1; the labels say what this process watches or stands by for.",
);
pub const SERIES_DROPPED: Metric<0> = metric(
    "series_dropped_total",
    [],
    "Series left out of scrapes because the cluster has more than metrics.max_series.",
);
pub const FINDINGS: Metric<5> =
    metric("findings", ["rule", "reason", "severity", "namespace", "job_id"], "Open findings.");
pub const INCIDENTS: Metric<7> = metric(
    "incidents",
    ["rule", "reason", "severity", "namespace", "job_id", "task_group", "node"],
    "Open incidents that no silence covers: one for each cause, however many findings it has.",
);

pub const META_MISTAKES: Metric<2> = metric(
    "job_meta_mistakes",
    JOB,
    "Keys of a job's watchdog_* meta that are ignored as mistaken.",
);

pub const DEPLOYMENT_STATUS: Metric<3> = metric(
    "deployment_status",
    ["namespace", "job_id", "status"],
    "1 for the status of the job's latest deployment, 0 for the others.",
);
pub const DEPLOYMENT_START: Metric<2> =
    metric("deployment_start_timestamp_seconds", JOB, "When the job's latest deployment began.");
pub const DEPLOYMENT_PROGRESS: Metric<2> = metric(
    "deployment_last_progress_timestamp_seconds",
    JOB,
    "When the job's latest deployment last changed status, placed an allocation, saw one turn healthy or was promoted.",
);
pub const DEPLOYMENT_FAILURE: Metric<2> = metric(
    "deployment_last_failure_timestamp_seconds",
    JOB,
    "When a deployment of the job last failed, also if a rollback has followed.",
);
pub const DEPLOYMENT_DEADLINE: Metric<3> = metric(
    "deployment_progress_deadline_timestamp_seconds",
    GROUP,
    "When an unfinished group of an active deployment must next make progress.",
);
pub const DEPLOYMENT_ALLOCATIONS: Metric<4> = metric(
    "deployment_allocations",
    GROUP_AND_STATE,
    "Nomad's counters for an active deployment: desired, placed, healthy and unhealthy.",
);
pub const DEPLOYMENT_CANARIES: Metric<4> = metric(
    "deployment_canaries",
    GROUP_AND_STATE,
    "Canaries of an active deployment: desired, placed, and those that are healthy and still run.",
);
pub const DEPLOYMENT_PROMOTED: Metric<3> = metric(
    "deployment_promoted",
    GROUP,
    "1 once the canaries of an active deployment are promoted.",
);

pub const ALLOCATIONS: Metric<4> = metric("allocations", GROUP_AND_STATE, "Allocations by state.");
pub const ALLOCATIONS_DESIRED: Metric<3> = metric(
    "allocations_desired",
    GROUP,
    "The count of a service job's group; 0 while the job is stopped.",
);
pub const TASK_RESTARTS: Metric<5> = metric(
    "task_restarts_total",
    ["namespace", "job_id", "task_group", "task", "cause"],
    "Restarts of a task within its allocation, those by operators included.",
);
pub const REPLACEMENTS: Metric<4> = metric(
    "allocation_replacements_total",
    ["namespace", "job_id", "task_group", "cause"],
    "Allocations that were replaced, lost or evicted.",
);

pub const ALLOCATION_CHECKS: Metric<4> = metric(
    "allocation_checks",
    GROUP_AND_STATE,
    "Running allocations of a group with health checks: passing, failing or unknown.",
);
pub const CHECK_REQUESTS: Metric<0> =
    metric("check_requests_total", [], "Requests for the results of Nomad's own checks.");
pub const UNJUDGED: Metric<1> =
    metric("unjudged", ["rule"], "1 for a rule that lacks something that it needs to read.");

pub const BATCH_RUNS: Metric<3> = metric(
    "batch_runs_total",
    ["namespace", "job_id", "outcome"],
    "Runs of a batch job and its children that have ended.",
);
pub const BATCH_LAST_SUCCESS: Metric<2> =
    metric("batch_last_success_timestamp_seconds", JOB, "When a run last succeeded.");
pub const BATCH_LAST_DURATION: Metric<2> = metric(
    "batch_last_duration_seconds",
    JOB,
    "How long the last run took, from its first placement.",
);
pub const BATCH_NEXT_LAUNCH: Metric<2> =
    metric("batch_next_launch_timestamp_seconds", JOB, "When a periodic job is next due.");

pub const SERVERS: Metric<1> =
    metric("servers", ["state"], "Nomad's servers: healthy or unhealthy.");
pub const FAILURE_TOLERANCE: Metric<0> = metric(
    "servers_failure_tolerance",
    [],
    "How many more servers can fail without a loss of quorum.",
);
pub const AWAITING_EVALUATION: Metric<0> =
    metric("jobs_awaiting_evaluation", [], "Jobs with an evaluation that waits for a scheduler.");

pub const NODES: Metric<2> = metric("nodes", ["node_pool", "status"], "Client nodes by status.");
pub const NODES_INELIGIBLE: Metric<1> =
    metric("nodes_ineligible", ["node_pool"], "Nodes that are not down and take no new work.");
pub const NODES_DRAINING: Metric<1> =
    metric("nodes_draining", ["node_pool"], "Nodes being drained.");

pub const FEED_UP: Metric<0> =
    metric("feed_up", [], "1 while the watchdog's view of Nomad is current.");
pub const FEED_BLIND: Metric<1> =
    metric("feed_blind", ["reason"], "1 for the reason why the view is not current.");
pub const FEED_EVENTS: Metric<1> =
    metric("feed_events_total", ["topic"], "Events read from the stream.");
pub const FEED_MALFORMED: Metric<0> =
    metric("feed_malformed_total", [], "Events, frames and listed objects that could not be read.");
pub const FEED_RECONNECTS: Metric<0> =
    metric("feed_reconnects_total", [], "Attempts to resume a stream that ended.");
pub const FEED_GAPS: Metric<0> =
    metric("feed_gaps_total", [], "Times that a stream may have missed events.");
pub const FEED_RELISTS: Metric<0> =
    metric("feed_relists_total", [], "Complete listings of the cluster.");
pub const FEED_INDEX: Metric<0> = metric("feed_index", [], "The Raft index of the last frame.");
pub const FEED_LAST_FRAME: Metric<0> =
    metric("feed_last_frame_timestamp_seconds", [], "When the last frame or heartbeat arrived.");
pub const FEED_LAST_RELIST: Metric<0> =
    metric("feed_last_relist_timestamp_seconds", [], "When the last listing finished.");
pub const FEED_RELIST_DURATION: Metric<0> =
    metric("feed_last_relist_duration_seconds", [], "How long the last listing took.");

pub const NOTIFICATIONS: Metric<2> = metric(
    "notifications_total",
    ["receiver", "outcome"],
    "Messages that a receiver accepted (delivered), that it refused, or that failed and will be retried.",
);
pub const NOTIFICATIONS_OWED: Metric<1> = metric(
    "notifications_owed",
    ["receiver"],
    "Findings that a receiver has yet to be told about.",
);
pub const RECEIVER_FAILING: Metric<1> = metric(
    "receiver_failing",
    ["receiver"],
    "1 if the last message to a receiver did not get through.",
);
pub const CHANGES_DROPPED: Metric<1> = metric(
    "change_events_dropped_total",
    ["receiver"],
    "Change events that were dropped because too many were waiting.",
);
pub const SILENCES: Metric<0> = metric("silences", [], "Silences in force.");

pub const LEDGER_SAVES: Metric<1> =
    metric("ledger_saves_total", ["outcome"], "Attempts to save the ledger.");
pub const RELOADS: Metric<1> =
    metric("config_reloads_total", ["outcome"], "Attempts to reload the configuration.");
pub const HEARTBEATS: Metric<1> =
    metric("heartbeats_total", ["outcome"], "Pings of the heartbeat URL.");

pub const REMEDIATION_MODE: Metric<1> =
    metric("remediation_mode", ["mode"], "1 for the mode that remediation is in.");
pub const REMEDIATION_HALTED: Metric<0> =
    metric("remediation_halted", [], "1 while the kill switch is on.");
pub const REMEDIATION_DECISIONS: Metric<2> =
    metric("remediation_decisions_total", ["action", "outcome"], "Entries in the audit trail.");
pub const REMEDIATION_LAST: Metric<5> = metric(
    "remediation_last_decision_timestamp_seconds",
    ["namespace", "job_id", "node", "action", "outcome"],
    "When the audit trail last gained such an entry, if that was within the hour.",
);
