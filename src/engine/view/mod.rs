//! What can be read of the engine.

mod answers;
mod coverage;
mod explanation;
mod highlights;
mod overview;
mod snapshot;

pub use self::coverage::{ChecksSummary, RunsSummary, ServersSummary};
pub use self::explanation::{ExplainedFinding, Explanation, JobSummary, NodeExplanation};
pub use self::overview::Overview;
pub use self::snapshot::{DeploymentSnapshot, Snapshot};
use super::detect::rules::watchdog_impaired::IMPAIRED;
use super::dispatch::NotificationStatus;
use super::remedy::Situation;
use super::{Engine, Halt, Held, Mode, ReceiverStatus, Standing, Waiter, logs};
use crate::model::text::listed;
use crate::model::{
    Action, Attachment, Decision, Finding, FindingData, Impairment, ImpairmentKind, JobKey,
    JobSpec, LogTail, Scheduling, Sight, Source, TaskLog, Time, TrailEntry, Unread,
};

#[derive(Clone, Copy)]
pub struct View<'a> {
    engine: &'a Engine,
}

impl<'a> View<'a> {
    pub(super) fn of(engine: &'a Engine) -> Self {
        Self { engine }
    }

    pub fn now(self) -> Time {
        self.engine.now
    }

    pub fn sight(self) -> &'a Sight {
        self.engine.cluster.visibility.sight()
    }

    /// Whether trouble in the cluster would be noticed, and somebody told.
    pub fn can_alert(self) -> bool {
        let Engine { settings, dispatcher, now, .. } = self.engine;
        let patience = settings.tuning.thresholds.get(IMPAIRED);
        *self.sight() == Sight::Clear
            && dispatcher.unheard_since().is_none_or(|since| *now < since + patience)
    }

    /// Whether it has ever had a whole view of the cluster.
    pub fn has_seen(self) -> bool {
        self.engine.cluster.visibility.has_seen
    }

    /// Open findings, worst first.
    pub fn findings(self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = self.finding_data().map(|it| it.at(self.now())).collect();
        findings.sort_by_key(Finding::urgency);
        findings
    }

    /// In no useful order, and not yet put into words.
    pub fn finding_data(self) -> impl Iterator<Item = &'a FindingData> {
        self.engine.detector.findings.iter().map(|open| &*open.finding)
    }

    /// Why it did or did not reach each receiver.
    pub(super) fn statuses(self, finding: &FindingData) -> Vec<NotificationStatus> {
        let lead =
            finding.folded_into.as_ref().and_then(|id| self.engine.detector.findings.get(id));
        let incident =
            finding.incident_id.as_ref().and_then(|id| self.engine.detector.incidents.get(id));
        self.engine.dispatcher.statuses(
            finding,
            lead.map(|open| &*open.finding),
            incident.map(AsRef::as_ref),
            self.now(),
        )
    }

    pub fn spec_of(self, job: &JobKey) -> Option<&'a JobSpec> {
        self.engine.cluster.job(job)?.spec()
    }

    /// Call right after the job has been read.
    pub fn standing(self, waiter: &mut Waiter, scheduling: Scheduling) -> Option<Standing> {
        waiter.judge(&self.engine.detector, &self.engine.cluster, scheduling, self.now())
    }

    /// The end of the run that failed if the log still shows that, and else of the log.
    pub fn attachment(self, log: &TaskLog, tail: LogTail) -> Option<Attachment> {
        let Engine { settings, cluster, now, .. } = self.engine;
        let of =
            |log| logs::attachment(log, tail.clone(), settings.evidence.log_lines, cluster, *now);
        let latest = TaskLog { is_of_failure: false, ..log.clone() };
        of(log).or_else(|| of(&latest))
    }

    pub fn receivers(self) -> Vec<ReceiverStatus> {
        self.engine.dispatcher.receivers()
    }

    pub fn impairments(self) -> impl Iterator<Item = Impairment> {
        let Engine { settings, cluster, impairments, dispatcher, .. } = self.engine;
        let is_wanted = |name| settings.namespaces.is_empty() || settings.namespaces.contains(name);
        let lost = cluster.lost_namespaces.iter().filter(|(name, _)| is_wanted(*name));
        let lost = lost.clone().map(|(_, at)| *at).min().map(|since| Impairment {
            kind: ImpairmentKind::NamespaceLost,
            receiver: None,
            since,
            detail: format!(
                "it has lost access to namespace {}",
                listed(lost.map(|(name, _)| name), 10)
            ),
        });
        let consul = match cluster.unread(Source::Consul) {
            Some((Unread::Failed(why) | Unread::Forbidden(why), since)) => Some(Impairment {
                kind: ImpairmentKind::ConsulUnreachable,
                receiver: None,
                since: *since,
                detail: why.to_string(),
            }),
            _ => None,
        };
        impairments.values().cloned().chain(lost).chain(consul).chain(dispatcher.impairments())
    }

    pub fn remediation_mode(self) -> Mode {
        self.engine.remediation.policy.mode
    }

    pub fn halt(self) -> Option<&'a Halt> {
        self.engine.remediation.memory.halt.as_ref()
    }

    /// Oldest first, with halts and resumes.
    pub fn audit_trail(self) -> impl Iterator<Item = &'a TrailEntry> {
        self.engine.trail.entries()
    }

    /// Only its decisions.
    pub fn trail(self) -> impl Iterator<Item = &'a Decision> {
        self.engine.trail.decisions()
    }

    /// What remediation would do about each finding, with the action where nothing forbids it.
    pub fn proposals(self) -> Vec<(Decision, Option<Action>)> {
        let Engine { cluster, detector, dispatcher, remediation, now, .. } = self.engine;
        remediation.proposals(Situation {
            cluster,
            detector,
            silences: &dispatcher.silences,
            now: *now,
        })
    }

    /// Whether a message is on its way to a receiver.
    pub fn is_delivering(self) -> bool {
        self.engine.requests.values().any(Option::is_some)
            || self.engine.saves.held().any(|held| matches!(held, Held::Delivery(_)))
    }

    pub fn is_saving(self) -> bool {
        !self.engine.saves.is_idle()
    }

    pub fn has_requests(self) -> bool {
        !self.engine.requests.is_empty()
    }
}
