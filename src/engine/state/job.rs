//! One job: its definition, deployments and groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::allocation::{Allocation, AllocationPhase, AllocationState};
use super::deployment::{Deployment, DeploymentState};
use super::group::{Group, Unplaced};
use super::progress::Seen;
use super::run::Run;
use super::sighting::{Sighting, Stamp};
use super::spec_change::{self, SpecChange};
use crate::model::{
    AllocationReport, DeploymentReport, EvaluationReport, EvaluationTrigger, GroupProgress,
    GroupSpec, Id, JobKind, JobReport, JobSpec, Name, Time,
};

/// Enough to hold a run of rollbacks with scaling in between.
const DEPLOYMENTS_KEPT: usize = 16;
/// By Nomad, unless `job_tracked_versions` is changed.
const VERSIONS_KEPT: u64 = 6;

#[derive(Debug, Default)]
pub struct Job {
    /// Missing while only its allocations or deployments have been seen.
    pub definition: Option<Definition>,
    /// Oldest first.
    pub deployments: Vec<Deployment>,
    pub groups: BTreeMap<Name, Group>,
    /// Only batch jobs have one.
    pub run: Option<Box<Run>>,
    /// Children have none.
    pub(super) seen: Option<Box<Seen>>,
    pub(super) last_scaling: Option<Id>,
    /// Whether a drain or an operator last asked for a migration.
    pub(super) last_migration: Option<EvaluationTrigger>,
    /// The index of the last evaluation that the scheduler has finished.
    pub(super) evaluated: Option<Stamp>,
    /// For a child of which nothing runs any more: the index of the last write to it.
    pub(super) finished_in: Option<u64>,
}

#[derive(Debug)]
pub struct Definition {
    pub kind: JobKind,
    pub stopped: bool,
    pub dead: bool,
    /// The stream showed its creation, and so every allocation that it has.
    pub is_seen_from_birth: bool,
    pub create_index: u64,
    pub spec_index: u64,
    /// Not fetched for finished jobs and children.
    pub spec: Option<Arc<JobSpec>>,
    /// How this version differs from the last one seen.
    pub change: Option<Arc<SpecChange>>,
    /// The last two changes to more than a count, the later first, and when each was seen.
    pub releases: Vec<(Time, Arc<SpecChange>)>,
    /// The last version that was seen to change more than a count.
    changed_in: Option<u64>,
    /// For each group, the version since which it is known to run the same thing.
    unchanged_since: BTreeMap<Name, u64>,
    /// When a sysbatch job was last submitted, if it is known never to have had an allocation.
    pub(super) unplaced_since: Option<Time>,
    pub(super) stamp: Stamp,
}

impl Definition {
    fn adopt(&mut self, spec: Option<Arc<JobSpec>>, now: Time) {
        let old = std::mem::replace(&mut self.spec, spec);
        let known = std::mem::take(&mut self.unchanged_since);
        self.change = None;
        let Some(new) = &self.spec else { return };
        let old = old.filter(|old| old.version < new.version);
        self.change = old.as_ref().map(|old| Arc::new(SpecChange::between(old, new)));
        if self.change.as_ref().is_some_and(|change| !change.fields.is_empty()) {
            self.changed_in = Some(new.version);
            // A rollback keeps the time of the version that it copies.
            let own_time = new
                .submitted_at
                .filter(|at| Some(*at) > old.as_ref().and_then(|it| it.submitted_at));
            self.releases.truncate(1);
            self.releases.splice(..0, self.change.clone().map(|it| (own_time.unwrap_or(now), it)));
        }
        // A version that was missed could have held anything.
        let previous = old.filter(|old| old.version + 1 == new.version);
        for group in &new.groups {
            let same =
                previous.as_ref().is_some_and(|old| spec_change::runs_the_same(old, new, group));
            let since = known.get(&group.name).filter(|_| same);
            self.unchanged_since.insert(group.name.clone(), since.copied().unwrap_or(new.version));
        }
    }
}

impl Job {
    pub fn spec(&self) -> Option<&JobSpec> {
        self.definition.as_ref()?.spec.as_deref()
    }

    pub fn version(&self) -> Option<u64> {
        self.spec().map(|spec| spec.version)
    }

    pub fn kind(&self) -> Option<JobKind> {
        self.definition.as_ref().map(|definition| definition.kind)
    }

    pub fn is_stopped(&self) -> bool {
        self.definition.as_ref().is_some_and(|definition| definition.stopped)
    }

    pub fn latest_deployment(&self) -> Option<&Deployment> {
        self.deployments.last()
    }

    /// Counted from the allocations, since Nomad's own counter includes those updated in place.
    pub fn good_canaries(&self, progress: &GroupProgress) -> u32 {
        self.canaries(progress).filter(|(_, canary)| canary.is_healthy_and_running()).count() as u32
    }

    pub fn canaries<'a>(
        &'a self,
        progress: &'a GroupProgress,
    ) -> impl Iterator<Item = (&'a Id, &'a Allocation)> {
        progress
            .canaries
            .iter()
            .filter_map(|id| Some((id, self.groups.get(&progress.name)?.allocation(id)?)))
    }

    /// Why the scheduler cannot place the group. A later evaluation that does not say so again
    /// outdates that, and ends Nomad's wait for room, whether or not it placed anything.
    pub fn placement_failure(&self, group: &str) -> Option<&Unplaced> {
        let unplaced = self.groups.get(group)?.unplaced.as_deref()?;
        // Failing a deployment makes an evaluation, which Nomad may have collected since.
        let failed =
            self.failed_deployment().map(|it| it.stamp).filter(|_| self.evaluated.is_none());
        let latest = self.evaluated.or(failed.filter(|_| self.kind() == Some(JobKind::Service)));
        latest.is_none_or(|it| it.index <= unplaced.index).then_some(unplaced)
    }

    /// That of the current version. Nomad places nothing more for it.
    pub fn failed_deployment(&self) -> Option<&Deployment> {
        self.latest_deployment().filter(|deployment| {
            matches!(deployment.state, DeploymentState::Failed { .. })
                && self.version().is_none_or(|version| version == deployment.job_version)
        })
    }

    /// An earlier version that worked, and that a revert would not find to be the current one.
    pub fn last_good_version(&self) -> Option<u64> {
        let current = self.version()?;
        let deployed = self.latest_deployment().filter(|it| it.job_version == current);
        let allocations = self.groups.values().flat_map(Group::allocations).map(|(_, it)| it);
        let mut older =
            allocations.clone().filter(|it| it.job_version.is_some_and(|it| it < current));
        let has_failed = |it: &Allocation| it.state.phase() == AllocationPhase::Failed;
        // A system job's deployment also succeeds with no node to run on.
        let succeeded = self.deployments.iter().rfind(|it| {
            it.state == DeploymentState::Successful && it.groups.iter().any(|it| it.healthy > 0)
        });
        let served =
            allocations.filter(|it| it.has_served && it.healthy != Some(false) && !has_failed(it));
        // The current version's deployment, if it has one, is its judge.
        let served =
            served.filter_map(|it| it.job_version).filter(|&it| it < current || deployed.is_none());
        let good = succeeded.map(|it| it.job_version).or(served.max())?;

        let groups = || self.spec().into_iter().flat_map(|spec| &spec.groups);
        let differs = self.definition.as_ref()?.changed_in > Some(good)
            || deployed.is_some_and(|it| it.groups.iter().any(|it| it.desired_canaries > 0))
            || older.any(|it| !has_failed(it) && !it.was_lost);
        let is_same = groups().all(|group| self.is_unchanged_since(&group.name, good));
        (good < current && current - good < VERSIONS_KEPT && differs && !is_same).then_some(good)
    }

    /// Whether deploying the current spec again could replace allocations of an older one that
    /// still run. Only canaries keep it from them.
    pub fn exposes_older(&self) -> bool {
        let deployment = self.latest_deployment();
        self.groups.iter().any(|(name, group)| {
            let is_older = |version: Option<u64>| {
                version != self.version()
                    && !version.is_some_and(|version| self.is_unchanged_since(name, version))
            };
            group.allocations().any(|(_, it)| it.state.is_live() && is_older(it.job_version))
                && !deployment
                    .and_then(|it| it.group(name))
                    .is_some_and(GroupProgress::awaits_promotion)
        })
    }

    /// Whether the group has fewer allocations, running or not, than the job asks for.
    pub fn lacks_allocations(&self, name: &str) -> bool {
        let asked = self.spec().and_then(|spec| spec.group(name)).map_or(0, |spec| spec.count);
        let held = |group: &Group| group.live() + group.count(AllocationPhase::Disconnected);
        self.groups.get(name).map_or(0, held) < asked
    }

    /// A system job whose next evaluation would stop an old allocation and place none instead.
    pub fn is_hurt_by_evaluation(&self) -> bool {
        let mut allocations = self.groups.values().flat_map(Group::allocations);
        self.kind() == Some(JobKind::System)
            && self.is_unplaced()
            && allocations.any(|(_, it)| it.state.is_live() && it.job_version != self.version())
    }

    /// Errs toward yes, since guards rest on it.
    pub fn is_unplaced(&self) -> bool {
        let mut rollouts = self.latest_deployment().into_iter().flat_map(|it| &it.groups);
        self.groups.values().any(|group| group.unplaced.is_some())
            || rollouts.any(|group| group.placed == 0 && !group.is_done())
    }

    /// Whether it lay failed, with no replacement to come, when the current version was submitted.
    pub(super) fn had_given_up_on(&self, allocation: &Allocation) -> bool {
        matches!(allocation.state, AllocationState::Failed { wanted: true, .. })
            && !allocation.has_follow_up
            && self.definition.as_ref().is_some_and(|it| allocation.stamp.index < it.spec_index)
    }

    /// Call with a new spec. Most change no lifecycle, and then no allocation is looked at.
    pub(super) fn learn_lifecycles(&mut self, old: Option<&JobSpec>, now: Time) {
        fn lifecycles(spec: Option<&GroupSpec>) -> impl Iterator<Item = impl Eq> {
            spec.into_iter().flat_map(|it| &it.tasks).map(|task| (&task.name, task.lifecycle))
        }
        let new = self.definition.as_ref().and_then(|definition| definition.spec.as_deref());
        for (name, group) in &mut self.groups {
            let [old, new] = [old, new].map(|spec| spec?.group(name));
            if !lifecycles(old).eq(lifecycles(new)) {
                group.change_each(|allocation| allocation.reconsider(new, now));
            }
        }
    }

    /// Whether the group is known to run now what it ran at `version`.
    pub(super) fn is_unchanged_since(&self, group: &str, version: u64) -> bool {
        let since =
            self.definition.as_ref().and_then(|definition| definition.unchanged_since.get(group));
        since.is_some_and(|&since| since <= version)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.definition.is_none() && self.deployments.is_empty() && self.groups.is_empty()
    }

    /// Returns whether the spec is new.
    pub(super) fn define(&mut self, report: JobReport, sighting: &Sighting) -> bool {
        let is_restored =
            self.definition.as_ref().is_some_and(|it| it.spec_index > report.spec_index);
        // Versions start again at 0 after a purge, so nothing carries over.
        if self.definition.take_if(|old| old.create_index != report.create_index).is_some()
            || is_restored
        {
            self.run = None;
        }
        // It was of a version that the restore has undone.
        self.evaluated.take_if(|it| is_restored && it.listing < sighting.stamp.listing);
        if !report.stopped
            && self.definition.as_ref().is_some_and(|it| it.spec_index < report.spec_index)
        {
            self.run.iter_mut().for_each(|run| run.begin_again(report.spec_index));
        }
        self.deployments.retain(|deployment| deployment.create_index >= report.create_index);
        let is_born = self.definition.is_none() && sighting.witnessed(report.create_index);
        let definition = self.definition.get_or_insert_with(|| Definition {
            kind: report.kind,
            stopped: report.stopped,
            dead: report.dead,
            is_seen_from_birth: is_born,
            create_index: report.create_index,
            spec_index: report.spec_index,
            spec: None,
            change: None,
            releases: Vec::new(),
            changed_in: None,
            unchanged_since: BTreeMap::new(),
            unplaced_since: None,
            stamp: sighting.stamp,
        });
        let is_new = definition.spec_index != report.spec_index || definition.spec.is_none();
        definition.stopped = report.stopped;
        definition.dead = report.dead;
        definition.spec_index = report.spec_index;
        definition.stamp = sighting.stamp;
        if !sighting.is_live() {
            definition.unplaced_since = report.unplaced_since;
        } else if is_born || definition.unplaced_since.is_some() {
            definition.unplaced_since = report.spec.as_ref().and_then(|it| it.submitted_at);
        }
        if is_new {
            definition.adopt(report.spec, sighting.now);
            for group in self.groups.values_mut() {
                group
                    .unplaced
                    .take_if(|unplaced| is_restored || unplaced.index < report.spec_index);
            }
        }
        is_new
    }

    pub(super) fn apply_deployment(&mut self, report: DeploymentReport, sighting: &Sighting) {
        let known = self.deployments.iter_mut().rfind(|deployment| deployment.id == report.id);
        if !sighting.supersedes(known.as_ref().map(|deployment| deployment.stamp)) {
            return;
        }
        if let Some(deployment) = known {
            return deployment.update(report, sighting);
        }
        // Before 1.7.3 a purged job's deployments outlive it.
        if self.definition.as_ref().is_some_and(|job| report.create_index < job.create_index) {
            return;
        }
        let position =
            self.deployments.partition_point(|other| other.create_index <= report.create_index);
        self.deployments.reserve_exact(1);
        self.deployments.insert(position, Deployment::new(report, sighting));
        if self.deployments.len() > DEPLOYMENTS_KEPT {
            self.deployments.remove(0);
        }
    }

    pub(super) fn apply_evaluation(&mut self, report: EvaluationReport, sighting: &Sighting) {
        if !sighting.supersedes(None) {
            return;
        }
        match report.trigger {
            EvaluationTrigger::Scaling if sighting.is_live() => {
                self.last_scaling = Some(report.id.clone())
            }
            EvaluationTrigger::AllocationStop | EvaluationTrigger::NodeDrain
                if sighting.is_live() =>
            {
                self.last_migration = Some(report.trigger);
            }
            _ => {}
        }
        if self.definition.as_ref().is_some_and(|job| report.create_index < job.spec_index) {
            return;
        }
        // Before 1.7.5 this is all that the stream tells of a purge.
        if let Some(job) =
            self.definition.as_mut().filter(|_| report.trigger == EvaluationTrigger::Deregistration)
        {
            job.stopped = true;
        }
        let index = sighting.stamp.index;
        for (name, failure) in report.failures {
            let is_outdated = sighting.is_live() && self.placement_failure(&name).is_none();
            let group = self.groups.entry(name).or_default();
            group.unplaced.take_if(|old| is_outdated && old.index < index);
            let since = group
                .unplaced
                .as_ref()
                .map_or(report.created_at, |old| old.since.min(report.created_at));
            match &mut group.unplaced {
                Some(newer) if newer.index > index => newer.since = since,
                older => {
                    *older = Some(Box::new(Unplaced {
                        failure,
                        evaluation: report.id.clone(),
                        since,
                        index,
                        listing: sighting.stamp.listing,
                    }))
                }
            }
        }
        if report.is_complete && self.evaluated.is_none_or(|it| it.index <= index) {
            self.evaluated = Some(sighting.stamp);
        }
    }

    /// The version of an allocation in an event, which does not state it.
    pub(super) fn infer_version(
        &self,
        report: &AllocationReport,
        just_planned: bool,
    ) -> Option<u64> {
        if let Some(id) = &report.deployment {
            let deployment = self.deployments.iter().rfind(|deployment| deployment.id == *id);
            return deployment.map(|deployment| deployment.job_version);
        }
        // Beside canaries that were never promoted, Nomad places the older version.
        let may_be_older = self.latest_deployment().is_some_and(|deployment| {
            deployment.state != DeploymentState::Successful
                && deployment.group(&report.group).is_some_and(GroupProgress::awaits_promotion)
        });
        self.version().filter(|_| just_planned && !may_be_older)
    }

    pub(super) fn date_deployments(&mut self, now: Time) {
        self.date_latest_deployment(now);
        let mut next_started_at = None;
        for deployment in self.deployments.iter_mut().rev() {
            deployment.date_failure(next_started_at);
            next_started_at = deployment.started_at;
        }
    }

    /// By its allocations and placement failures.
    fn date_latest_deployment(&mut self, now: Time) {
        let Some(deployment) =
            self.deployments.last_mut().filter(|deployment| !deployment.is_dated())
        else {
            return;
        };
        let (create_index, version) = (deployment.create_index, deployment.job_version);
        let allocations =
            self.groups.values().flat_map(Group::allocations).map(|(_, allocation)| allocation);
        let placed =
            allocations.clone().filter(move |allocation| allocation.create_index >= create_index);
        let judged = allocations.filter(move |allocation| {
            allocation.job_version == Some(version) && allocation.healthy.is_some()
        });
        let unplaced = self.groups.values().filter_map(|group| group.unplaced.as_ref());
        let effects = placed
            .map(|allocation| allocation.created_at)
            .chain(judged.map(|allocation| allocation.progressed_at))
            .chain(unplaced.map(|unplaced| unplaced.since));
        deployment.date(effects, now);
    }
}
