//! Decides everything and touches nothing: no I/O, no clock, no async.
//!
//! Observations and time go into the [`Engine`]; findings and deliveries come out. The service,
//! `check`, `replay` and the tests all drive this one type, so they cannot disagree.

mod cluster;
mod episodes;
mod findings;
mod routing;
mod rules;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod timers;

use std::collections::{BTreeSet, VecDeque};

use cluster::Cluster;
pub use cluster::{AllocationPhase, CauseKind, Counters, DeploymentPhase, ReplacementKind};
use episodes::Episodes;
use findings::OpenFindings;
use routing::Router;
pub use routing::{Delivery, DeliveryOutcome};
pub use settings::{Route, Settings, Thresholds};
pub use snapshot::{DeploymentSnapshot, Snapshot};
use timers::Timers;

use crate::model::{Blindness, Finding, JobKey, Observation, Sight, Time};

/// Call any `handle_*` method, then drain the `poll_*` methods, and call [`Self::handle_time`]
/// again no later than [`Self::next_deadline`].
#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    now: Time,
    sight: Sight,
    has_seen: bool,
    cluster: Cluster,
    episodes: Episodes,
    /// Subjects to judge again. They pile up while the engine is blind.
    dirty: BTreeSet<Subject>,
    rechecks: Timers<Subject>,
    findings: OpenFindings,
    transitions: VecDeque<Finding>,
    router: Router,
}

/// What the rules are run on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Job(JobKey),
}

impl Engine {
    /// An engine for a live cluster. It is blind until told otherwise, and takes restarts from
    /// before `now` as history.
    pub fn live(settings: Settings, now: Time) -> Self {
        let sight = Sight::Blind {
            reason: Blindness::Stale,
            detail: "the first listing is not in yet".into(),
        };
        Self::new(settings, now, sight, Cluster::new(Some(now)))
    }

    /// An engine for a capture, which is taken to be complete.
    pub fn replaying(settings: Settings) -> Self {
        Self::new(settings, Time::default(), Sight::Clear, Cluster::new(None))
    }

    fn new(settings: Settings, now: Time, sight: Sight, cluster: Cluster) -> Self {
        Self {
            router: Router::new(&settings.routes),
            settings,
            now,
            has_seen: sight == Sight::Clear,
            sight,
            cluster,
            episodes: Episodes::default(),
            dirty: BTreeSet::new(),
            rechecks: Timers::default(),
            findings: OpenFindings::default(),
            transitions: VecDeque::new(),
        }
    }

    /// Takes one frame or list page, whole.
    pub fn handle_observations(&mut self, now: Time, observations: Vec<Observation>) {
        for observation in &observations {
            if let Observation::Sight(sight) = observation {
                self.sight = sight.clone();
                self.has_seen |= *sight == Sight::Clear;
            }
        }
        self.cluster.apply(now, observations);
        self.handle_time(now);
    }

    pub fn handle_time(&mut self, now: Time) {
        self.now = now;
        self.cluster.expire(now);
        let news = self.cluster.take_news();
        let eventful = self.episodes.record(news.restarts, news.replacements, now);
        self.dirty.extend(news.jobs.into_iter().chain(eventful).map(Subject::Job));
        while let Some(subject) = self.rechecks.pop_due(now) {
            self.dirty.insert(subject);
        }
        // While blind every rule's answer is unknown, which neither opens nor resolves.
        if self.sight == Sight::Clear {
            while let Some(subject) = self.dirty.pop_first() {
                self.judge(&subject);
            }
        }
    }

    pub fn handle_delivery(&mut self, now: Time, receiver: usize, outcome: DeliveryOutcome) {
        self.router.conclude(receiver, outcome, now);
        self.handle_time(now);
    }

    /// Makes everything that is owed due at once.
    pub fn handle_shutdown(&mut self, now: Time) {
        self.router.flush(now);
        self.handle_time(now);
    }

    fn judge(&mut self, subject: &Subject) {
        let Subject::Job(key) = subject;
        self.cluster.settle(key, self.now);
        let exists = self.cluster.families().contains_key(key);
        self.episodes.expire(key, exists, self.now, self.settings.thresholds.event_quiet);

        let verdicts = rules::judge(self, subject);
        self.rechecks.set(subject, verdicts.recheck_at);
        for finding in self.findings.update(subject, verdicts, self.now) {
            self.router.route(&finding, self.now);
            self.transitions.push_back(finding);
        }
    }

    /// The next finding that opened, changed its reason, trigger or severity, or resolved.
    pub fn poll_transition(&mut self) -> Option<Finding> {
        self.transitions.pop_front()
    }

    /// The next message to send. Its receiver gets no other until [`Self::handle_delivery`].
    pub fn poll_delivery(&mut self) -> Option<Delivery> {
        self.router.poll(self.now)
    }

    pub fn is_delivering(&self) -> bool {
        self.router.is_delivering()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        [self.rechecks.next(), self.cluster.next_expiry(), self.router.next_deadline()]
            .into_iter()
            .flatten()
            .min()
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

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(self)
    }
}
