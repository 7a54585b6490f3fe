//! A cluster whose truth is known, and an engine that watches it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use strum::VariantArray;

pub use super::harness::Harness;
use crate::engine::{
    CauseKind, DeliveryOutcome, EvidencePolicy, Levels, Maintenance, Matchers, Override, Policy,
    ReplacementKind, RequestId, Response, Route, Settings, Thresholds, Tuning,
};
pub use crate::engine::{Command, Input, Rule, Start};
use crate::model::*;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);
pub const PARKED: [TaskEventKind; 2] = [
    TaskEventKind::Exited(Exit { code: 1, signal: 0, out_of_memory: false, error: None }),
    TaskEventKind::Restarting { delay: Some(DAY) },
];
pub const RESTARTING: TaskEventKind = TaskEventKind::Restarting { delay: None };
/// Beside the main task, `app`.
pub const EVERY_LIFECYCLE: [(&str, Lifecycle); 4] = [
    ("proxy", Lifecycle::Sidecar),
    ("migrate", Lifecycle::Prestart),
    ("warm", Lifecycle::Poststart),
    ("cleanup", Lifecycle::Poststop),
];
pub const NOTHING: [&str; 0] = [];

pub type Deed = fn(&mut World);

pub struct World {
    pub harness: Harness,
    pub now: Time,
    /// Every transition so far.
    pub said: Vec<Finding>,
    /// What each receiver has accepted. They accept at once, unless a test takes over.
    pub sent: Vec<(Name, Notification)>,
    pub delivers: bool,
    /// While set, the events of each write go to `missed` instead of the engine.
    pub is_stream_cut: bool,
    pub missed: Vec<Vec<Observation>>,
    pub index: u64,
    /// What clients answer about checks. Any other allocation passes, once it has run.
    pub checks: BTreeMap<Id, CheckResult>,
    /// Nodes whose client answers only with a timeout.
    pub silent: BTreeSet<Id>,
    timeouts: Vec<(Time, RequestId, CheckTarget)>,
    /// When each allocation was asked about.
    pub asked: Vec<(Time, Id)>,
    /// Each with the index of its last write.
    pub jobs: BTreeMap<Name, (u64, JobReport)>,
    pub nodes: BTreeMap<Id, (u64, NodeReport)>,
    pub allocations: BTreeMap<Id, (u64, AllocationReport)>,
    pub deployments: BTreeMap<Name, (u64, DeploymentReport)>,
    /// The jobs that have had an allocation.
    pub placed: BTreeSet<JobKey>,
}

pub fn settings() -> Settings {
    Settings {
        cluster: "test".into(),
        shard: None,
        namespaces: Vec::new(),
        owns_nodes: true,
        ui_url: "http://nomad".into(),
        page_url: None,
        evidence: EvidencePolicy::default(),
        tuning: Tuning::default(),
        remediation: Policy::default(),
        routes: Vec::new(),
        maintenance: Vec::new(),
        check_requests_per_second: 20,
        max_series: usize::MAX,
    }
}

/// From TOML, as the configuration file has it.
pub fn tuned(toml: &str) -> Settings {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct File {
        thresholds: Thresholds,
        rules: Levels,
        overrides: Vec<Override>,
        remediation: Policy,
        evidence: EvidencePolicy,
    }
    let File { thresholds, rules, overrides, remediation, evidence } =
        toml::from_str(toml).unwrap();
    Settings {
        tuning: Tuning { thresholds, rules, overrides, ignores_job_meta: false },
        remediation,
        evidence,
        ..settings()
    }
}

/// For the jobs that match `job`.
pub fn maintenance(cron: &str, zone: &str, duration: Duration, job: &str) -> Maintenance {
    let zone = jiff::tz::TimeZone::get(zone).unwrap();
    Maintenance {
        key: cron.into(),
        windows: Windows::new(cron, zone, duration).unwrap(),
        matchers: Matchers { job: Some(job.into()), ..Matchers::default() },
        comment: "patching".into(),
    }
}

pub fn route(name: &str) -> Route {
    Route::new(name.into())
}

pub fn key(job: &str) -> JobKey {
    JobKey::new("default", job)
}

pub fn fingerprints(field: &str, hash: u64) -> Fingerprints {
    Fingerprints::new(vec![(field.into(), hash)])
}

pub fn exit(code: i64) -> TaskEventKind {
    TaskEventKind::Exited(Exit { code, ..Exit::default() })
}

impl World {
    /// One node, `node-a`, already listed.
    pub fn new() -> Self {
        Self::with(settings())
    }

    pub fn with(settings: Settings) -> Self {
        let now = Time::default() + HOUR * 500_000;
        let mut world = Self {
            harness: Harness::new(settings, Start::default(), now),
            now,
            said: Vec::new(),
            sent: Vec::new(),
            delivers: true,
            is_stream_cut: false,
            missed: Vec::new(),
            index: 0,
            checks: BTreeMap::new(),
            silent: BTreeSet::new(),
            timeouts: Vec::new(),
            asked: Vec::new(),
            jobs: BTreeMap::new(),
            nodes: BTreeMap::new(),
            allocations: BTreeMap::new(),
            deployments: BTreeMap::new(),
            placed: BTreeSet::new(),
        };
        world.add_node("node-a");
        world.list();
        world.wait(HOUR);
        world
    }

    pub fn routed(routes: impl Into<Vec<Route>>) -> Self {
        Self::with(Settings { routes: routes.into(), ..settings() })
    }

    /// `kind label` of each notification since the last call.
    pub fn take_sent(&mut self) -> Vec<String> {
        self.sent.drain(..).map(|(_, it)| format!("{:?} {}", it.kind, it.finding.label())).collect()
    }

    pub fn tell(&mut self, observations: Vec<Observation>) {
        self.harness.handle(self.now, Input::Observations(observations));
        self.answer_checks();
        self.said.extend(self.harness.take_transitions());
        while let Some((receiver, message)) =
            self.delivers.then(|| self.harness.poll_delivery()).flatten()
        {
            if let Message::Incidents { notifications, .. } = message {
                self.sent.extend(notifications.into_iter().map(|it| (receiver.clone(), it)));
            }
            self.harness.handle_delivery(
                self.now,
                &receiver,
                DeliveryOutcome::Delivered { reference: None },
            );
        }
    }

    fn answer_checks(&mut self) {
        let answer = |world: &mut Self, id, target: CheckTarget, result| {
            let answer = Observation::Checked { target: target.clone(), result };
            world
                .harness
                .handle(world.now, Input::Done(id, Response::Checks(target, answer.into())));
        };
        let now = self.now;
        for (_, id, target) in Vec::from_iter(self.timeouts.extract_if(.., |(at, ..)| *at <= now)) {
            answer(self, id, target, CheckResult::Unanswered);
        }
        while let Some((id, target)) = self.harness.checks.pop_front() {
            self.asked.push((now, target.allocation.clone()));
            let node = self.allocations.get(&target.allocation).map(|(_, it)| &it.node);
            if node.is_some_and(|it| self.silent.contains(it)) {
                self.timeouts.push((now + SECOND * 5, id, target));
            } else {
                let is_new = self
                    .allocations
                    .get(&target.allocation)
                    .is_some_and(|(_, it)| it.created_at + SECOND > now);
                let result = self
                    .checks
                    .get(&target.allocation)
                    .cloned()
                    .or(is_new.then_some(CheckResult::Pending));
                answer(
                    self,
                    id,
                    target,
                    result.unwrap_or(CheckResult::Passing { checked_at: now }),
                );
            }
        }
    }

    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(deadline) = self
            .timeouts
            .iter()
            .map(|(at, ..)| *at)
            .chain(self.harness.engine.next_deadline())
            .min()
            .filter(|&at| self.now < at && at < end)
        {
            self.now = deadline;
            self.tell(Vec::new());
        }
        self.now = end;
        self.tell(Vec::new());
    }

    pub fn listing(&self) -> Vec<Observation> {
        fn each<K, T: Clone>(
            objects: &BTreeMap<K, (u64, T)>,
            wrap: fn(T) -> Object,
        ) -> impl Iterator<Item = Observation> {
            objects.values().map(move |(index, report)| Observation::Listed {
                index: *index,
                object: wrap(report.clone()),
            })
        }
        let jobs = self.jobs.values().map(|(index, job)| {
            let is_unplaced = job.kind == JobKind::SystemBatch && !self.placed.contains(&job.key);
            let submitted_at = job.spec.as_ref().and_then(|it| it.submitted_at);
            let job =
                JobReport { unplaced_since: submitted_at.filter(|_| is_unplaced), ..job.clone() };
            Observation::Listed { index: *index, object: Object::Job(job) }
        });
        each(&self.nodes, Object::Node)
            .chain(jobs)
            .chain(each(&self.allocations, |report| {
                Object::Allocation(AllocationReport { deployment: None, ..report })
            }))
            .chain(each(&self.deployments, Object::Deployment))
            .collect()
    }

    pub fn list(&mut self) {
        self.tell(vec![Observation::ListingStarted]);
        self.tell(self.listing());
        self.finish_listing(self.index);
    }

    /// For pages that were read at `index`.
    pub fn finish_listing(&mut self, index: u64) {
        let mut indexes = ListIndexes::default();
        Topic::VARIANTS.iter().for_each(|&topic| indexes[topic] = index);
        self.is_stream_cut = false;
        self.tell(vec![Observation::ListingFinished(indexes), Observation::Sight(Sight::Clear)]);
    }

    /// A new process with no memory, which lists the cluster.
    pub fn cold_start(&mut self) {
        self.harness = Harness::new(self.settings(), Start::default(), self.now);
        self.said.clear();
        self.list();
    }

    /// The single look that `check` takes.
    pub fn check(&mut self) {
        let start = Start { is_by_hand: true, ..Start::default() };
        self.harness = Harness::new(self.settings(), start, self.now);
        self.list();
    }

    /// A new process that has the ledger, as it is stored, and has not yet listed the cluster.
    pub fn resume_from(&mut self, ledger: &str) {
        let start = Start {
            ledger: serde_json::from_str::<Changes>(ledger).unwrap().into(),
            ..Start::default()
        };
        self.harness = Harness::new(self.settings(), start, self.now);
        self.is_stream_cut = true;
    }

    /// The next process carries on from a ledger that has everything.
    pub fn hand_over(&mut self) {
        let ledger = self.ledger();
        self.resume_from(&ledger);
    }

    pub fn ledger(&mut self) -> String {
        serde_json::to_string(&self.harness.ledger()).unwrap()
    }

    pub fn settings(&self) -> Settings {
        self.harness.engine.settings.clone()
    }

    pub fn go_blind(&mut self) {
        self.is_stream_cut = true;
        self.tell(vec![Observation::Sight(Sight::Blind {
            reason: Blindness::Unreachable,
            detail: "refused".into(),
        })]);
    }

    /// One Raft write.
    pub fn write(&mut self, objects: Vec<Object>) {
        self.index += 1;
        self.now = self.now + Duration::from_millis(1);
        let index = self.index;
        let mut events = Vec::new();
        for mut object in objects {
            match &mut object {
                Object::Job(job) => _ = self.jobs.insert(job.key.id.clone(), (index, job.clone())),
                Object::Node(node) => _ = self.nodes.insert(node.id.clone(), (index, node.clone())),
                Object::Deployment(deployment) => {
                    deployment.modified_at = deployment.modified_at.and(Some(self.now));
                    self.deployments.insert(deployment.job.id.clone(), (index, deployment.clone()));
                }
                Object::Allocation(allocation) => {
                    allocation.modified_at = self.now;
                    self.allocations.insert(allocation.id.clone(), (index, allocation.clone()));
                    allocation.job_version = None;
                    self.placed.insert(allocation.job.clone());
                }
                Object::Evaluation(_) => {}
            }
            events.push(Observation::Changed { index, object });
        }
        self.publish(events);
    }

    pub fn publish(&mut self, events: Vec<Observation>) {
        if self.is_stream_cut { self.missed.push(events) } else { self.tell(events) }
    }

    /// `rule/reason/trigger` of each open finding, sorted.
    pub fn firing(&self) -> Vec<String> {
        let mut labels: Vec<String> =
            self.harness.view().findings().iter().map(Finding::label).collect();
        labels.sort();
        labels
    }

    /// Silent until a second before `threshold`, and `label` alone a second after it.
    #[track_caller]
    pub fn assert_fires_after(&mut self, threshold: Duration, label: &str) -> Finding {
        self.wait(threshold - SECOND);
        assert_eq!(self.firing(), NOTHING);
        self.wait(SECOND * 2);
        assert_eq!(self.firing(), [label]);
        self.the_finding()
    }

    #[track_caller]
    pub fn finding(&self, rule: Rule) -> Finding {
        let found = self.harness.view().findings().into_iter().find(|finding| finding.rule == rule);
        found.unwrap_or_else(|| panic!("no {rule} in {:?}", self.firing()))
    }

    /// The labels of the findings that lead an incident.
    pub fn incidents(&self) -> Vec<String> {
        let incidents =
            self.harness.engine.detector.incidents.values().filter(|it| !it.is_silenced());
        let mut leads = Vec::from_iter(incidents.map(|incident| incident.lead()));
        leads.sort_by_key(|lead| &lead.id);
        leads.into_iter().map(|lead| lead.label()).collect()
    }

    #[track_caller]
    pub fn the_finding(&self) -> Finding {
        assert_eq!(self.harness.view().findings().len(), 1, "{:?}", self.firing());
        self.harness.view().findings().remove(0)
    }

    pub fn restarts(&self, job: &str, cause: CauseKind) -> u64 {
        self.harness.view().snapshot().families[&key(job)].groups["web"].restarts["app"].by_cause
            [cause as usize]
    }

    pub fn replacements(&self, job: &str, cause: ReplacementKind) -> u64 {
        self.harness.view().snapshot().families[&key(job)].groups["web"].replacements.by_cause
            [cause as usize]
    }
}
