//! Observations in, changes out: the cluster as the engine knows it, merged from events and lists.

mod accounts;
mod allocation;
mod attempt;
mod bag;
mod cause;
mod consul;
mod deployment;
mod failure;
mod group;
mod health;
mod hook;
mod identity;
mod job;
mod leftovers;
mod lifecycle;
mod listing;
mod node;
mod overflow;
mod placement;
mod progress;
mod queries;
mod queue;
mod replacement;
mod restart;
mod retention;
mod run;
mod sighting;
mod sources;
mod spec_change;
mod starts;
mod tally;
mod task;
mod timers;
mod visibility;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use accounts::Accounts;
pub use accounts::{accounted_to, seen_to};
pub use allocation::{Allocation, AllocationPhase, AllocationState, Trouble};
pub use attempt::{End, RunOutcome};
pub use cause::{Cause, CauseKind};
pub use deployment::{Deployment, DeploymentPhase, DeploymentState};
pub use failure::Failure;
pub use group::{Group, Unplaced};
pub use health::{Failing, Health, RECOVERY, REGISTRATION};
pub use hook::{Hook, HookFailure};
pub use identity::Identity;
pub use job::{Definition, Job};
pub use node::{Node, NodeChange, NodeChangeKind};
pub use progress::{DeploymentEvent, DeploymentEventKind, NewVersion};
pub use replacement::{Replacement, ReplacementCause, ReplacementKind};
pub use restart::Restart;
pub use run::{RunEnd, UnplacedRun};
use sighting::{Sighting, Source, Stamp};
pub use spec_change::SpecChange;
pub use tally::{Counters, Family};
pub use task::{BRIEF_RUN, Wait};

use crate::model::{
    self, AllocationReport, Blindness, CheckTarget, EvaluationTrigger, Id, JobKey, JobKind,
    JobReport, ListIndexes, Name, Object, Observation, Reader, ServersReport, Sight, Time, Topic,
    Unread,
};
pub use timers::Timers;

/// Servers and clients keep their own clocks.
pub const CLOCK_SKEW: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Cluster {
    pub visibility: visibility::Visibility,
    jobs: BTreeMap<JobKey, Job>,
    families: BTreeMap<JobKey, Family>,
    nodes: BTreeMap<Id, Node>,
    /// `None` unless they can be read.
    pub servers: Option<ServersReport>,
    pub queue: queue::Queue,
    runs: run::Runs,
    /// `None` unless it can be read.
    pub consul: Option<consul::Consul>,
    /// When any client last answered about its checks.
    checks_answered_at: Time,
    pub starts: starts::Starts,
    unread: BTreeMap<model::Source, (Unread, Time)>,
    /// Those that are watched, if the feed has said.
    namespaces: Option<BTreeSet<Name>>,
    /// Those that went out of sight with jobs still alive, and when.
    pub lost_namespaces: BTreeMap<Name, Time>,
    /// They are judged again whenever a node changes.
    system_jobs: BTreeSet<JobKey>,
    /// Keeps a list page that was read before a purge from bringing the job back.
    deleted_jobs: BTreeMap<JobKey, Stamp>,
    expiries: Timers<JobKey>,
    /// By parent.
    finished_children: BTreeMap<JobKey, overflow::FinishedChildren>,
    /// These two are empty between batches.
    overfull_parents: BTreeSet<JobKey>,
    overfull_groups: BTreeSet<(JobKey, Name)>,
    /// How many listings have begun.
    listing: u32,
    /// Only while one is under way.
    unlisted: Option<listing::Unlisted>,
    leftovers: leftovers::Leftovers,
    has_listed: bool,
    listed_to: ListIndexes,
    /// The newest of the allocations and purges that have expired.
    forgotten_to: Option<Stamp>,
    /// A capture has none.
    accounts: Option<Accounts>,
    /// By job and group.
    uncounted: BTreeMap<(JobKey, Name, tally::Counted), u64>,
    /// Jobs that have changed since the last whole view.
    unsettled: BTreeSet<JobKey>,
    news: News,
}

/// Where something happened.
#[derive(Clone, Debug)]
pub struct Place {
    pub job: JobKey,
    pub group: Name,
    pub allocation: Id,
    pub node: Id,
}

impl Place {
    fn of(report: &AllocationReport) -> Self {
        Self {
            job: report.job.clone(),
            group: report.group.clone(),
            allocation: report.id.clone(),
            node: report.node.clone(),
        }
    }
}

/// What a batch of observations amounted to.
#[derive(Debug, Default)]
pub struct News {
    pub jobs: BTreeSet<JobKey>,
    /// Those of them in which any group can have changed. Children may be left out.
    pub redefined: BTreeSet<JobKey>,
    /// Groups with checks of which an allocation has changed.
    pub checked_groups: BTreeSet<(JobKey, Name)>,
    pub nodes: BTreeSet<Id>,
    /// Jobs whose meta has changed.
    pub new_meta: Vec<JobKey>,
    pub changes: Vec<Change>,
    /// Also those from before the watch began, which are no change.
    pub failures: Vec<Failure>,
    /// New or not.
    pub hooks: Vec<HookFailure>,
    /// Jobs of which only the health checks have changed.
    pub checked: BTreeSet<JobKey>,
    /// Allocations with Nomad's own checks that have just started or restarted.
    pub started: Vec<CheckTarget>,
    /// Batch jobs of which a run has changed.
    pub runs: BTreeSet<JobKey>,
    /// Batch jobs that a person has purged.
    pub purged: Vec<JobKey>,
    /// Or the queue of evaluations.
    pub servers_changed: bool,
    pub sight_changed: bool,
    pub was_blind: bool,
    pub was_long_blind: bool,
    /// What was known of Nomad's checks no longer counts.
    pub checks_outdated: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    Version(NewVersion),
    Deployment(DeploymentEvent),
    Restart(Restart),
    Replacement(Replacement),
    /// One that Nomad did not restart the task for.
    Failure(Failure),
    Run(RunEnd),
    Unplaced(UnplacedRun),
    Node(NodeChange),
    /// Nothing is left of the job, nor of any child.
    Gone(JobKey),
}

impl Cluster {
    /// A live cluster, which is out of sight until it has been listed. The default is for a raw
    /// stream, which is taken to be complete.
    pub fn live(ledger: &mut Reader<'_>, now: Time) -> Self {
        let accounts = Accounts::restore(ledger, now);
        let mut cluster = Self { starts: starts::Starts::restore(ledger), ..Self::default() };
        (cluster.visibility.last_seen_at, cluster.visibility.has_seen) = (accounts.to, false);
        cluster.accounts = Some(accounts);
        let detail = "the first listing is not in yet".into();
        cluster.set_sight(Sight::Blind { reason: Blindness::Stale, detail }, now);
        cluster
    }

    /// Applies one frame or list page.
    pub fn apply(&mut self, now: Time, mut observations: Vec<Observation>) {
        // Within one write Nomad sends objects in any order, and allocations refer to the rest.
        let is_event = |observation: &Observation| position_in_write(observation).is_some();
        for events in observations.chunk_by_mut(|a, b| is_event(a) && is_event(b)) {
            events.sort_by_key(position_in_write);
        }
        let mut plan = placement::Plan::default();
        for observation in observations {
            let (index, source, object) = match observation {
                Observation::Changed { index, object } => {
                    (index, Source::Stream { listed_to: self.known_to(object.topic()) }, object)
                }
                Observation::Listed { index, object } => {
                    self.visibility.last_page_at = Some(now);
                    (index, Source::List, object)
                }
                Observation::JobDeleted { index, job, was_collected } => {
                    self.delete_job(&job, index, was_collected, now);
                    continue;
                }
                Observation::Checked { target, result } => {
                    self.apply_check(target, result, now);
                    continue;
                }
                Observation::Consul(report) => {
                    self.apply_consul(report, now);
                    continue;
                }
                Observation::Servers(report) => {
                    self.apply_servers(report, now);
                    continue;
                }
                Observation::Unread { source, why } => {
                    self.set_unread(source, Some(why), now);
                    continue;
                }
                Observation::ListingStarted => {
                    self.start_listing();
                    continue;
                }
                Observation::ListingFinished(indexes) => {
                    self.finish_listing(indexes);
                    continue;
                }
                Observation::Watching(namespaces) => {
                    self.watch(namespaces, now);
                    continue;
                }
                Observation::Sight(sight) => {
                    self.set_sight(sight, now);
                    continue;
                }
            };
            let horizon = self.accounts.as_ref().map(|accounts| accounts.to);
            let stamp = Stamp { index, listing: self.listing };
            self.apply_object(object, &Sighting { stamp, source, now, horizon }, &mut plan);
        }
        self.conclude(plan, now);
        self.forget_overflow();
    }

    fn apply_object(&mut self, object: Object, sighting: &Sighting, plan: &mut placement::Plan) {
        if self.confirm_unchanged(&object, sighting) {
            return;
        }
        let job = object.job().cloned();
        if job.as_ref().is_some_and(|job| self.was_deleted_after(job, sighting))
            || self.is_of_forgotten_child(&object, sighting)
        {
            return;
        }
        if self.is_leftover(&object, sighting) {
            return self.leftovers.set_aside(object, sighting);
        }
        let is_job = object.topic() == Topic::Job;
        let may_stop_job = matches!(&object, Object::Evaluation(it) if it.trigger == EvaluationTrigger::Deregistration);
        let was_listed = self.note_sighting(&object, sighting);
        match object {
            Object::Allocation(report) => self.apply_allocation(report, sighting, was_listed, plan),
            Object::Deployment(report) => {
                self.job_mut(&report.job.clone()).apply_deployment(report, sighting)
            }
            Object::Evaluation(report) => {
                self.follow_queue(&report, sighting);
                let Some(job) = self.jobs.get_mut(&report.job) else { return };
                job.apply_evaluation(report, sighting);
            }
            Object::Job(report) => self.apply_job(report, sighting),
            Object::Node(report) => self.apply_node(report, sighting),
        }
        if let Some(job) = job {
            self.remove_if_empty(&job);
            self.note_child(&job, sighting.stamp.index);
            self.note_run(&job);
            if is_job {
                self.reclaim_leftovers(&job, sighting.now, plan);
            }
            if (is_job || may_stop_job) && !job.is_child() {
                self.news.redefined.insert(job.clone());
            }
            self.news.jobs.insert(job);
        }
    }

    fn apply_job(&mut self, report: JobReport, sighting: &Sighting) {
        let (key, spec, kind) = (report.key.clone(), report.spec.clone(), report.kind);
        let job = self.job_mut(&key);
        let stored = job.definition.as_ref().map(|definition| definition.stamp);
        let old_spec = job.definition.as_ref().and_then(|definition| definition.spec.clone());
        if !sighting.supersedes(stored) {
            return;
        }
        let is_new_spec = job.define(report, sighting);
        if is_new_spec {
            job.learn_lifecycles(old_spec.as_deref(), sighting.now);
        }
        if is_new_spec
            && job.spec().is_some_and(|new| !new.meta.is_empty())
            && old_spec.as_ref().map(|old| &old.meta) != job.spec().map(|new| &new.meta)
        {
            self.news.new_meta.push(key.clone());
        }
        if is_new_spec {
            self.look_up_job_in_consul(&key, sighting.now);
        }
        if kind == JobKind::System {
            self.system_jobs.insert(key.clone());
        }

        let root = key.family();
        let Some(family) = self.families.get_mut(&root) else { return };
        if let Some(spec) = spec.filter(|_| is_new_spec) {
            if !key.is_child() {
                family.end_all_but(&spec);
            }
            family.start(&spec, sighting.now);
        }
        if let Some(launched_at) = key.launched_at() {
            family.last_launch = family.last_launch.max(Some(launched_at));
            self.news.jobs.insert(root);
        }
    }

    fn job_mut(&mut self, key: &JobKey) -> &mut Job {
        self.jobs.entry(key.clone()).or_insert_with(|| {
            self.families.entry(key.family()).or_default().members += 1;
            Job::default()
        })
    }

    pub fn take_news(&mut self, now: Time) -> News {
        self.expire(now);
        let mut news = std::mem::take(&mut self.news);
        self.unsettled.extend(news.jobs.iter().filter(|key| !key.is_child()).cloned());
        if self.visibility.is_clear() {
            // First, since what else has happened may be a new version's doing.
            news.changes.splice(..0, self.settle(now));
            news.changes.extend(self.end_runs(now));
            self.visibility.last_seen_at = now;
            self.count_the_rest(now);
            let exists = |job: &JobKey| self.families.contains_key(job);
            self.accounts.iter_mut().for_each(|accounts| accounts.catch_up(exists, now));
            if news.sight_changed {
                self.starts.retain(exists);
            }
        }
        news
    }

    /// Completes what can be worked out only once each job's whole state is in.
    fn settle(&mut self, now: Time) -> Vec<Change> {
        let mut changes = Vec::new();
        for key in std::mem::take(&mut self.unsettled) {
            if let Some(job) = self.jobs.get_mut(&key) {
                job.date_deployments(now);
                let mut seen = job.seen.take().unwrap_or_default();
                seen.catch_up(&key, job, now, &mut changes);
                job.seen = Some(seen);
            } else if !self.families.contains_key(&key) {
                self.starts.remove(&key);
                changes.push(Change::Gone(key));
            }
        }
        changes
    }

    /// Only the times that come from the engine's clock: Nomad's stay as they are.
    pub fn turn_back(&mut self, now: Time) {
        let visibility = &mut self.visibility;
        visibility.blind_since = visibility.blind_since.map(|since| since.min(now));
        visibility.clear_since = visibility.clear_since.min(now);
        visibility.last_seen_at = visibility.last_seen_at.min(now);
        visibility.checks_from = visibility.checks_from.min(now);
        self.checks_answered_at = self.checks_answered_at.min(now);
        self.accounts.iter_mut().for_each(|accounts| accounts.turn_back(now));
        self.families.values_mut().for_each(|family| family.turn_back(now));
        self.queue.turn_back(now);
        self.jobs
            .values_mut()
            .flat_map(|job| job.groups.values_mut())
            .for_each(|it| it.turn_back(now));
        let deployments = self.jobs.values_mut().flat_map(|job| &mut job.deployments);
        deployments.for_each(|deployment| deployment.turn_back(now));
    }

    fn watch(&mut self, namespaces: BTreeSet<Name>, now: Time) {
        if self.namespaces.as_ref() != Some(&namespaces) {
            // What a new one brings may have begun long ago.
            self.news.was_blind |=
                self.namespaces.as_ref().is_some_and(|old| !namespaces.is_subset(old));
            // Nomad deletes no namespace with a live job.
            let is_alive =
                |job: &Job| job.definition.as_ref().is_some_and(|it| !it.dead && !it.stopped);
            for (key, _) in self.jobs.iter().filter(|(_, job)| is_alive(job)) {
                self.lost_namespaces.entry(key.namespace.clone()).or_insert(now);
            }
            self.lost_namespaces.retain(|name, _| !namespaces.contains(name));
        }
        self.namespaces = Some(namespaces);
    }
}

fn position_in_write(observation: &Observation) -> Option<(u64, u8)> {
    match observation {
        Observation::JobDeleted { index, .. } => Some((*index, 0)),
        Observation::Changed { index, object } => Some(match object.topic() {
            Topic::Job | Topic::Node => (*index, 1),
            Topic::Deployment | Topic::Evaluation => (*index, 2),
            Topic::Allocation => (*index, 3),
        }),
        _ => None,
    }
}
