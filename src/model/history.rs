//! What the history holds. The JSON forms are stored, and are a public interface: add fields with
//! defaults, and rename none.

use serde::{Deserialize, Serialize};

use super::{
    Acknowledgement, AttachmentKind, Finding, FindingId, JobKey, Name, Resolution, RuleName,
    Severity, Time, TimelineEntry,
};

/// Of an incident's findings, the worst are kept.
pub const MEMBERS_KEPT: usize = 50;
const ACKNOWLEDGEMENTS_KEPT: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Event(Box<PastEvent>),
    /// Its state now, to be merged with what is stored.
    Incident(Box<PastIncident>),
    /// Any other incident of this cluster and shard that is stored as open is no longer watched.
    OnlyOpen {
        ids: Vec<Name>,
        at: Time,
    },
}

/// An entry in the timeline of a job, of a node, or of both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastEvent {
    /// A hash of what it is, the same for every process that sees it.
    pub id: Name,
    pub cluster: Name,
    pub namespace: Option<Name>,
    /// A child appears as its parent.
    pub job: Option<Name>,
    pub node: Option<Name>,
    #[serde(flatten)]
    pub entry: TimelineEntry,
    /// For a run of a periodic or parameterized job.
    pub child: Option<Name>,
    /// For the end of a run or of a deployment.
    pub duration_seconds: Option<f64>,
    pub incident_id: Option<Name>,
}

/// One occurrence of an incident, open or ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastIncident {
    pub id: Name,
    pub cluster: Name,
    pub shard: Option<Name>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    /// `None` while it is open, and if it was merged.
    pub resolution: Option<Resolution>,
    /// The incident that took its findings in.
    pub merged_into: Option<Name>,
    /// The worst that it has been.
    pub severity: Severity,
    /// As it read at its worst, which is how receivers were told of it.
    pub finding: Finding,
    /// Every finding that has been part of it, the leading one included.
    #[serde(default)]
    pub members: Vec<PastFinding>,
    /// The most that it had at once. Past 50, `members` is incomplete.
    pub members_total: usize,
    /// All that its findings were about.
    #[serde(default)]
    pub jobs: Vec<JobKey>,
    #[serde(default)]
    pub nodes: Vec<Name>,
    /// The latest that it has had, oldest first. `finding` has the one in force, or that it ended with.
    #[serde(default)]
    pub acknowledgements: Vec<Acknowledgement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastFinding {
    pub id: FindingId,
    pub rule: RuleName,
    pub reason: Name,
    pub severity: Severity,
    pub namespace: Option<Name>,
    pub job: Option<Name>,
    pub summary: String,
    pub started_at: Time,
}

impl PastIncident {
    /// Takes in a later state. One that is repeated, or comes late, undoes no end.
    pub fn absorb(&mut self, mut later: Self) {
        let is_current = self.ended_at.is_none() || later.ended_at.is_some();
        let is_worst = later.severity >= self.severity && is_current;
        let in_force = if is_current { &later.finding } else { &self.finding }.acknowledgement();
        // The lesser findings that outlast its cause do not take that cause's place.
        let has_cause = later.members.iter().any(|it| it.id == self.finding.id)
            || later.severity > self.severity;
        if is_worst && has_cause {
            std::mem::swap(&mut self.finding, &mut later.finding);
        }
        self.finding.set_acknowledgement(in_force.as_ref());
        // What is stored is rounded to the millisecond.
        let identity = |it: &Acknowledgement| (it.at.unix_nanos() / 1_000_000, it.by.clone());
        let all = &mut self.acknowledgements;
        all.append(&mut later.acknowledgements);
        all.sort_by_key(identity);
        all.dedup_by_key(|it| identity(it));
        all.drain(..all.len().saturating_sub(ACKNOWLEDGEMENTS_KEPT));
        let has_log = |it: &Finding| it.attachments.iter().any(|it| it.kind == AttachmentKind::Log);
        if !has_log(&self.finding)
            && (has_log(&later.finding) || self.finding.attachments.is_empty())
        {
            self.finding.attachments = later.finding.attachments;
        }
        if later.ended_at.is_some() && self.resolution.is_none_or(|it| it == Resolution::Unwatched)
        {
            (self.ended_at, self.resolution, self.merged_into) =
                (later.ended_at, later.resolution, later.merged_into);
        }
        self.started_at = self.started_at.min(later.started_at);
        self.severity = self.severity.max(later.severity);
        for member in later.members {
            match self.members.iter().position(|it| it.id == member.id) {
                Some(at) if member.severity >= self.members[at].severity => {
                    self.members[at] = member
                }
                None if self.members.len() < MEMBERS_KEPT => self.members.push(member),
                _ => {}
            }
        }
        self.members_total = self.members_total.max(later.members_total).max(self.members.len());
        unite(&mut self.jobs, later.jobs);
        unite(&mut self.nodes, later.nodes);
    }
}

fn unite<T: Ord>(all: &mut Vec<T>, more: Vec<T>) {
    all.extend(more);
    all.sort();
    all.dedup();
}

/// How a job's last finding of some rule and reason ended.
#[derive(Clone, Debug)]
pub struct Precedent {
    pub job: JobKey,
    pub rule: RuleName,
    pub reason: Name,
    pub started_at: Time,
    pub ended_at: Time,
    pub resolution: Resolution,
}
