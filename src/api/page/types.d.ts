// The API's objects, as far as the page reads them. Times are RFC 3339.

export type Severity = "critical" | "warning" | "info";

export interface Place {
  namespace: string | null;
  job: string | null;
  node?: string | null;
}

export interface Decision extends Place {
  at: string;
  finding: string | null;
  action: string;
  outcome: string;
  summary: string;
}

export interface Step {
  kind: "look" | "mend";
  command: string;
  effect: string | null;
}

export interface Attachment {
  kind: "log" | "check";
  title: string;
  text: string;
}

export interface Acknowledgement {
  by: string;
  at: string | null;
  comment: string | null;
}

export interface Acknowledged {
  acknowledged_by?: string | null;
  acknowledged_at?: string | null;
  acknowledged_comment?: string | null;
}

export interface Finding extends Place, Acknowledged {
  id: string;
  state: "firing" | "resolved";
  resolution: Resolution | null;
  rule: string;
  reason: string;
  trigger: string | null;
  severity: Severity;
  group: string | null;
  task: string | null;
  summary: string;
  started_at: string;
  resolved_at: string | null;
  allocations: string[];
  deployment: string | null;
  incident_id: string | null;
  attachments?: Attachment[];
  evidence: string[];
  steps: Step[];
  url: string;
  folded_into: string | null;
  silenced_by: string | null;
  remediation: Decision | null;
}

export interface RolloutGroup {
  name: string;
  desired: number;
  placed: number;
  healthy: number;
  unhealthy: number;
  desired_canaries: number;
  healthy_canaries: number;
  promoted: boolean;
  progress_deadline_at: string | null;
}

export interface Rollout extends Place {
  id: string;
  job_version: number;
  status: string;
  started_at: string;
  moved_at: string;
  url: string;
  groups: RolloutGroup[];
}

export interface Silence {
  id: string;
  matchers: Record<string, string | string[]>;
  comment: string;
  created_by: string | null;
  state: "active" | "pending";
  starts_at: string;
  ends_at: string | null;
  until_resolved: boolean;
  maintenance: boolean;
  findings_total: number;
  incident?: { id: string; summary: string } | null;
}

export interface AddedSilence extends Silence {
  matches: { findings_total: number; jobs_total: number | null };
}

export interface Receiver {
  name: string;
  owed: number;
  delivered: number;
  refused: number;
  retried: number;
  changes_dropped: number;
  is_failing: boolean;
  last_delivered_at: string | null;
  last_error: string | null;
  last_error_at: string | null;
}

export interface Remediation {
  mode: "off" | "dry_run" | "enforce";
  halt: { at: string; by: string | null; comment: string | null } | null;
  trail: Decision[];
}

export interface Status {
  version: string;
  cluster: string;
  now: string;
  blind: { reason: string; detail: string } | null;
  impairments: string[];
  standbys?: string[];
  unjudged: { rule: string; detail: string }[];
  servers: { healthy: number; unhealthy: number; failure_tolerance: number } | null;
  feed: {
    index: number;
    events: number;
    reconnects: number;
    gaps: number;
    relists: number;
    malformed: number;
    last_frame_at: string | null;
    last_relist_at: string | null;
  };
  counts: { jobs: number; allocations: number; nodes: number };
  rollouts: Rollout[];
  rollouts_total: number;
  silences: Silence[];
  receivers: Receiver[];
  remediation: Remediation;
}

export interface Jobs {
  jobs: { namespace: string; job: string; findings: number; last_event_at: string | null }[];
  total: number;
}

/** The optional fields are those of an event from the history. */
export interface TimelineEntry {
  namespace?: string | null;
  job?: string | null;
  node?: string | null;
  child?: string | null;
  duration_seconds?: number | null;
  incident_id?: string | null;
  at: string;
  last_at: string;
  count: number;
  kind: string;
  cause: string | null;
  summary: string;
}

export interface Notification {
  receiver: string | null;
  outcome: string;
  summary: string;
}

export interface Runs {
  outcomes: Record<"succeeded" | "failed" | "timed_out" | "interrupted" | "stopped", number>;
  last_success_at: string | null;
  last_duration_seconds: number | null;
  next_launch_at: string | null;
}

export interface GroupChecks {
  group: string;
  passing: number;
  failing: number;
  unknown: number;
}

export interface Job {
  namespace: string;
  job: string;
  url: string;
  kind: string | null;
  version: number | null;
  exists: boolean;
  logs: string | null;
  stopped: boolean;
  watched_since: string;
  timeline: TimelineEntry[];
  timeline_dropped: number;
  restarts: Record<string, number>;
  runs: Runs | null;
  checks: GroupChecks[];
  findings: { finding: Finding; notifications: Notification[] }[];
  pending: { rule: string; summary: string; fires_at: string | null }[];
}

export type Resolution = "recovered" | "gone" | "expired" | "unwatched";

export interface Node {
  node: string;
  id: string | null;
  url: string | null;
  status: string | null;
  eligible: boolean | null;
  draining: boolean | null;
  pool: string | null;
  allocations: number;
  findings: Job["findings"];
  timeline: TimelineEntry[];
}

export interface PastFinding extends Place {
  id: string;
  rule: string;
  reason: string;
  severity: Severity;
  summary: string;
  started_at: string;
}

export interface PastIncident {
  id: string;
  cluster: string;
  shard: string | null;
  started_at: string;
  ended_at: string | null;
  resolution: Resolution | null;
  merged_into: string | null;
  severity: Severity;
  finding: Finding;
  members: PastFinding[];
  members_total: number;
  jobs: { namespace: string; id: string }[];
  nodes: string[];
  acknowledgements?: Acknowledgement[];
}

export interface Figures {
  incidents: number;
  critical_incidents: number;
  open_incidents: number;
  crashes: number;
  restarts: number;
  deployments: number;
  failed_deployments: number;
  deployment_failure_rate: number | null;
  mean_deployment_seconds: number | null;
  runs: number;
  failed_runs: number;
  mean_run_seconds: number | null;
}

export interface JobFigures extends Figures {
  cluster: string;
  namespace: string;
  job: string;
}

export interface Report {
  since: string;
  until: string;
  clusters: string[];
  total: Figures;
  time_to_recover: {
    incidents: number;
    median_seconds: number;
    p90_seconds: number;
    longest_seconds: number;
  } | null;
  causes: { rule: string; reason: string; incidents: number }[];
  jobs: JobFigures[];
  flakiest: JobFigures[];
  days: (Figures & { starts_at: string })[];
}
