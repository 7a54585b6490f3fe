//! Decides everything and touches nothing: no I/O, no clock, no async.
//!
//! Observations and time go into the [`Engine`]; findings and deliveries come out. The service,
//! `check`, `replay` and the tests all drive this one type, so they cannot disagree.

mod clock;
mod dispatch;
mod episodes;
mod explanation;
mod findings;
mod highlights;
mod judging;
mod ledger;
mod overview;
mod remedy;
mod rules;
mod settings;
mod sight;
mod snapshot;
mod state;
mod subject;
#[cfg(test)]
mod tests;
mod timeline;
mod timers;
mod traces;
mod tuning;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use self::dispatch::Router;
pub use self::dispatch::{
    Delivery, DeliveryOutcome, FateKind, Picking, ReceiverStatus, Route, Selectors,
};
use self::episodes::Episodes;
pub use self::explanation::{ExplainedFinding, Explanation, JobSummary};
use self::findings::OpenFindings;
pub use self::findings::{Matchers, Silence};
pub use self::ledger::Ledger;
pub use self::overview::Overview;
use self::remedy::Remediation;
pub use self::remedy::{Halt, Mode, Policy};
use self::rules::Conditions;
pub use self::settings::Settings;
pub use self::snapshot::{DeploymentSnapshot, Snapshot};
use self::state::{Accounts, Cluster};
pub use self::state::{AllocationPhase, CauseKind, Counters, DeploymentPhase, ReplacementKind};
use self::subject::Subject;
use self::timeline::Timelines;
use self::timers::Timers;
use self::traces::Tracer;
pub use self::tuning::selector::Patterns;
pub use self::tuning::{JobMeta, Levels, Override, RulePattern, ThresholdChanges, Tuning};
use crate::model::{Blindness, Finding, Observation, Sight, Time};

/// Call any `handle_*` method, then drain the `poll_*` methods, and call [`Self::handle_time`]
/// again no later than [`Self::next_deadline`].
pub struct Engine {
    settings: Settings,
    now: Time,
    /// The feed's, unless the lease is in doubt.
    sight: Sight,
    feed_sight: Sight,
    /// Set while another process may have become the leader.
    doubt: Option<Sight>,
    blind_since: Option<Time>,
    last_seen_at: Time,
    has_seen: bool,
    /// What is being judged may have begun while nobody was looking.
    was_blind: bool,
    cluster: Cluster,
    episodes: Episodes,
    timelines: Timelines,
    conditions: BTreeMap<Subject, Conditions>,
    /// Subjects to judge again. They pile up while the engine is blind.
    dirty: BTreeSet<Subject>,
    rechecks: Timers<Subject>,
    findings: OpenFindings,
    router: Router,
    remediation: Remediation,
    tracer: Tracer,
    transitions: VecDeque<Finding>,
    notices: VecDeque<String>,
    revision: u64,
}

impl Engine {
    /// An engine for a live cluster. It is blind until told otherwise, and takes restarts from
    /// before `now` as history.
    pub fn live(settings: Settings, now: Time) -> Self {
        Self::watching(settings, Accounts::starting_at(now), now)
    }

    fn watching(settings: Settings, accounts: Accounts, now: Time) -> Self {
        let mut engine = Self {
            cluster: Cluster::new(Some(accounts)),
            has_seen: false,
            now,
            ..Self::replaying(settings)
        };
        engine.timelines.since = now;
        engine.set_sight(Sight::Blind {
            reason: Blindness::Stale,
            detail: "the first listing is not in yet".into(),
        });
        engine
    }

    /// An engine for a raw event stream, which is taken to be complete.
    pub fn replaying(settings: Settings) -> Self {
        let mut router = Router::default();
        router.configure(&settings.routes, settings.tuning.global().flap_quiet, Time::default());
        Self {
            remediation: Remediation::new(settings.remediation.clone()),
            settings,
            now: Time::default(),
            sight: Sight::Clear,
            feed_sight: Sight::Clear,
            doubt: None,
            blind_since: None,
            last_seen_at: Time::default(),
            has_seen: true,
            was_blind: false,
            cluster: Cluster::new(None),
            episodes: Episodes::default(),
            timelines: Timelines::default(),
            conditions: BTreeMap::new(),
            dirty: BTreeSet::new(),
            rechecks: Timers::default(),
            findings: OpenFindings::default(),
            router,
            tracer: Tracer::default(),
            transitions: VecDeque::new(),
            notices: VecDeque::new(),
            revision: 0,
        }
    }

    /// Takes one frame or list page, whole.
    pub fn handle_observations(&mut self, now: Time, observations: Vec<Observation>) {
        self.take_in(now, observations);
        self.handle_time(now);
    }

    /// Like [`Self::handle_observations`], but leaves the judging to the next call of a handler.
    pub fn take_in(&mut self, now: Time, observations: Vec<Observation>) {
        self.set_time(now);
        for observation in &observations {
            if let Observation::Sight(sight) = observation {
                self.set_sight(sight.clone());
            }
        }
        self.cluster.apply(now, observations);
    }

    pub fn handle_time(&mut self, now: Time) {
        self.set_time(now);
        self.cluster.expire(now);
        self.take_news();
        while let Some(subject) = self.rechecks.pop_due(now) {
            self.dirty.insert(subject);
        }
        let mut transitions = Vec::new();
        // While blind every other rule's answer is unknown, which neither opens nor resolves.
        while let Some(subject) = self
            .dirty
            .first()
            .filter(|&it| self.sight == Sight::Clear || *it == Subject::Watchdog)
            .cloned()
        {
            self.dirty.remove(&subject);
            transitions.extend(self.judge(&subject));
        }
        if self.sight == Sight::Clear {
            (self.was_blind, self.last_seen_at) = (false, now);
            self.cluster.account_to(now);
        }

        self.note_transitions(&transitions);
        self.findings.end_silences(|silence| silence.ends_at <= now);
        self.consider_remedies(!transitions.is_empty());
        self.follow_deployments();
        if self.findings.fold(self.settings.tuning.global().node_loss_window) {
            self.router.follow(&self.findings, &self.cluster, now);
            self.revision += 1;
        }
        // Only now is it known which of them are folded or silenced.
        let as_folded = |finding: Finding| {
            self.findings
                .get(&finding.id)
                .filter(|_| finding.is_firing())
                .cloned()
                .unwrap_or(finding)
        };
        self.transitions.extend(transitions.into_iter().map(as_folded));
    }

    pub fn handle_delivery(&mut self, now: Time, receiver: &str, outcome: DeliveryOutcome) {
        if let Some(message) = self.router.message_with(receiver) {
            self.timelines.note_delivery((receiver, message), &outcome, &self.cluster, now);
        }
        self.revision += u64::from(self.router.conclude(receiver, outcome, now));
        self.handle_time(now);
    }

    /// Keeps all state, and judges everything again. The cluster's name must not change.
    pub fn handle_settings(&mut self, now: Time, settings: Settings) {
        self.router.configure(&settings.routes, settings.tuning.global().flap_quiet, now);
        (self.remediation.policy, self.remediation.due_at) =
            (settings.remediation.clone(), Some(now));
        self.settings = settings;
        self.judge_everything_again();
        self.handle_time(now);
    }

    pub fn add_silence(&mut self, silence: Silence) {
        self.findings.add_silence(silence);
        self.handle_time(self.now);
    }

    pub fn end_silence(&mut self, id: &str) -> Option<Silence> {
        let ended = self.findings.end_silences(|silence| &*silence.id == id).pop();
        self.handle_time(self.now);
        ended
    }

    /// The next finding that opened, changed its reason, trigger or severity, or resolved.
    pub fn poll_transition(&mut self) -> Option<Finding> {
        self.transitions.pop_front()
    }

    /// The next thing for the log that is no finding, such as a mistake in a job's meta.
    pub fn poll_notice(&mut self) -> Option<String> {
        self.notices.pop_front()
    }

    /// The next message to send. Its receiver gets no other until
    /// [`Self::handle_delivery`].
    pub fn poll_delivery(&mut self) -> Option<Delivery> {
        let delivery = self.router.poll(&self.findings, &self.settings.ui_url, self.now)?;
        self.revision += u64::from(delivery.needs_ledger);
        Some(delivery)
    }

    pub fn is_delivering(&self) -> bool {
        self.router.is_delivering()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let silences = self.findings.silences().iter().map(|silence| silence.ends_at);
        [
            self.rechecks.next(),
            self.cluster.next_expiry(),
            self.router.next_deadline(),
            self.remediation.due_at,
        ]
        .into_iter()
        .flatten()
        .chain(silences)
        .min()
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn sight(&self) -> &Sight {
        &self.sight
    }

    /// Whether it has ever had a whole view of the cluster.
    pub fn has_seen(&self) -> bool {
        self.has_seen
    }

    /// Open findings, worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = self.findings.iter().cloned().collect();
        findings.sort_by_key(Finding::urgency);
        findings
    }

    /// In no useful order, and without a copy.
    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter()
    }

    pub fn silences(&self) -> &[Silence] {
        self.findings.silences()
    }

    pub fn receivers(&self) -> Vec<ReceiverStatus> {
        self.router.statuses()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(self)
    }
}
