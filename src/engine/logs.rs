//! Which logs to read for findings, within bounds, and which notifications wait for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::detect::{Findings, Incident, IncidentChange};
use super::remedy::JobPattern;
use super::state::Cluster;
use crate::model::{
    Attachment, AttachmentKind, FindingData, FindingId, JobKey, LogTail, Name, TaskLog, Time,
};

/// With the save that follows, a notification is then on its way within 2 s.
const LONGEST_HOLD: Duration = Duration::from_millis(1800);
const MOST_UNDER_WAY: usize = 4;
const MOST_QUEUED: usize = 32;
const MOST_PER_MINUTE: usize = 60;
const MOST_PER_INCIDENT: u32 = 3;
/// After so long, the end of a log is that of the task's next start.
const NEXT_START_TAKES_OVER: Duration = Duration::from_secs(5);
const LONGEST_TEXT: usize = 6_000;
const MINUTE: Duration = Duration::from_mins(1);

/// The `[evidence]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EvidencePolicy {
    logs: Vec<JobPattern>,
    pub log_lines: usize,
    /// The keys whose values findings show.
    pub job_meta: Vec<Name>,
}

impl Default for EvidencePolicy {
    fn default() -> Self {
        Self { logs: Vec::new(), log_lines: 20, job_meta: Vec::new() }
    }
}

impl EvidencePolicy {
    pub fn is_on(&self) -> bool {
        !self.logs.is_empty()
    }

    /// Patterns of the namespaces whose logs it can read.
    pub fn namespaces(&self) -> impl Iterator<Item = String> {
        self.logs.iter().flat_map(JobPattern::namespaces)
    }

    pub fn without_jobs(self) -> Self {
        Self { logs: Vec::new(), ..self }
    }

    pub fn allows(&self, job: &JobKey) -> bool {
        self.logs.iter().any(|pattern| pattern.matches(&job.family()))
    }
}

#[derive(Default)]
pub struct Logs {
    pub policy: EvidencePolicy,
    /// By open incident.
    reads: BTreeMap<Name, Reads>,
    queued: VecDeque<(FindingId, TaskLog)>,
    under_way: Vec<(FindingId, TaskLog)>,
    begun_at: VecDeque<Time>,
    /// New incidents whose logs are being read, each with until when.
    held: BTreeMap<Name, Time>,
    /// Why the last read was refused.
    pub refusal: Option<String>,
}

#[derive(Default)]
struct Reads {
    count: u32,
    /// With how often the task had been restarted.
    last: Vec<(TaskLog, u32)>,
}

fn log_of(finding: &FindingData) -> Option<&TaskLog> {
    finding.steps.0.iter().find_map(|step| step.log.as_deref())
}

fn next_start(cluster: &Cluster, log: &TaskLog) -> Option<(u32, Option<Time>)> {
    let allocation = cluster.job(&log.job)?.groups.get(&log.group)?.allocation(&log.allocation)?;
    allocation.next_start_of(&log.task)
}

impl Logs {
    /// Queues what these incidents need, and marks those whose first notification is to wait for it.
    pub fn follow(&mut self, changes: &mut [IncidentChange], cluster: &Cluster, now: Time) {
        if !self.policy.is_on() && self.reads.is_empty() {
            return;
        }
        for IncidentChange { before, incident } in changes {
            let id = &incident.occurrence.id;
            if incident.end.is_some() {
                self.reads.remove(id);
                self.held.remove(id);
            } else if self.queue(incident, cluster) && before.is_none() {
                self.held.insert(id.clone(), now + LONGEST_HOLD);
            }
            if let Some(&until) = self.held.get(id) {
                for finding in Arc::make_mut(incident).findings.iter_mut().map(Arc::make_mut) {
                    finding.held_until = finding.held_until.max(Some(until));
                }
            }
        }
    }

    /// Returns whether it has queued anything.
    fn queue(&mut self, incident: &Incident, cluster: &Cluster) -> bool {
        let wanted = incident.findings.iter().filter_map(|it| Some((&it.id, log_of(it)?)));
        let mut has_queued = false;
        for (id, log) in wanted.filter(|(_, log)| self.policy.allows(&log.job)) {
            let reads = self.reads.entry(incident.occurrence.id.clone()).or_default();
            if reads.count >= MOST_PER_INCIDENT || self.queued.len() >= MOST_QUEUED {
                break;
            }
            let read = (log.clone(), next_start(cluster, log).map_or(0, |(restarts, _)| restarts));
            if !reads.last.contains(&read) {
                reads.count += 1;
                reads.last.push(read);
                self.queued.push_back((id.clone(), log.clone()));
                has_queued = true;
            }
        }
        has_queued
    }

    pub fn poll(&mut self, findings: &Findings, now: Time) -> Option<TaskLog> {
        while self.begun_at.pop_front_if(|at| *at + MINUTE <= now || *at > now).is_some() {}
        if self.begun_at.len() >= MOST_PER_MINUTE {
            self.queued.clear();
        }
        self.queued.retain(|(id, _)| findings.get(id).is_some());
        let (id, log) = self.queued.pop_front_if(|_| self.under_way.len() < MOST_UNDER_WAY)?;
        self.begun_at.push_back(now);
        self.under_way.push((id, log.clone()));
        Some(log)
    }

    /// Returns what to attach to which finding.
    pub fn conclude(
        &mut self,
        log: &TaskLog,
        tail: LogTail,
        cluster: &Cluster,
        now: Time,
    ) -> Option<(FindingId, Attachment)> {
        let position = self.under_way.iter().position(|(_, it)| it == log)?;
        let (finding, _) = self.under_way.remove(position);
        let attachment = attachment(log, tail, self.policy.log_lines, cluster, now)?;
        self.policy.allows(&log.job).then_some((finding, attachment))
    }

    /// The incidents whose wait is over.
    pub fn release(&mut self, findings: &Findings, now: Time) -> Vec<Name> {
        let awaited = self.queued.iter().chain(&self.under_way);
        let awaited = Vec::from_iter(
            awaited.filter_map(|(id, _)| findings.get(id)?.finding.incident_id.as_ref()),
        );
        let is_over = |id: &Name, until: &mut Time| {
            *until <= now || *until > now + LONGEST_HOLD || !awaited.contains(&id)
        };
        self.held.extract_if(.., is_over).map(|(id, _)| id).collect()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.held.values().min().copied()
    }
}

/// `None` if the log is empty, or holds nothing of the run that it was read for.
pub fn attachment(
    log: &TaskLog,
    mut tail: LogTail,
    lines: usize,
    cluster: &Cluster,
    now: Time,
) -> Option<Attachment> {
    let mut title = format!(
        "{} of task {} in allocation {} at {now}",
        if tail.is_stdout { "stdout" } else { "stderr" },
        log.task,
        log.allocation.short()
    );
    // A restart appends to the same file, and nothing marks where.
    if let Some((restarts, Some(at))) = next_start(cluster, log).filter(|_| log.is_of_failure)
        && at <= now + Duration::from_secs(1)
    {
        match start_of_run(&tail, restarts) {
            Some(next) => {
                tail.lines.truncate(next);
                title += ", up to its next start";
            }
            None if at + NEXT_START_TAKES_OVER < now => return None,
            None => title += ", perhaps with the first lines of its next start",
        }
    }
    let (mut kept, mut size) = (0, 0);
    for line in tail.lines.iter().rev().take(lines) {
        size += line.len() + 1;
        kept += usize::from(size <= LONGEST_TEXT);
    }
    let text = tail.lines[tail.lines.len() - kept..].join("\n");
    let (allocation, task) = (log.allocation.clone(), Some(log.task.clone()));
    let attachment = Attachment {
        kind: AttachmentKind::Log,
        allocation,
        task,
        title: title.into(),
        text: text.into(),
    };
    (kept > 0).then_some(attachment)
}

/// Where the run after that many restarts begins, if each run begins with the same line but for its
/// times. A single digit is more likely to count the tries within one run.
fn start_of_run(tail: &LogTail, restarts: u32) -> Option<usize> {
    let shape = |line: &String| {
        let parts = line.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        parts.filter(|it| it.len() == 1 || !it[0].is_ascii_digit()).collect::<Vec<_>>().concat()
    };
    let first = shape(tail.lines.first().filter(|_| tail.is_whole)?);
    let starts = Vec::from_iter(
        tail.lines.iter().enumerate().filter(|(_, it)| shape(it) == first).map(|(at, _)| at),
    );
    match starts.len().checked_sub(restarts as usize)? {
        1 if restarts > 0 && starts.windows(2).all(|it| it[1] - it[0] > 1) => {
            starts.last().copied()
        }
        _ => None,
    }
}
