//! The state machine of one run: a batch job, or a child of one, from its submission to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::attempt::{Attempt, End, RunOutcome, ended_at};
use super::sighting::Sighting;
use super::{Change, Cluster, Job, Place, Timers, Unplaced};
use crate::model::{AllocationReport, Desire, Id, JobKey, JobKind, Name, Time};

/// Nomad writes a failure and the evaluation that may retry it one after the other.
const SETTLING: Duration = Duration::from_secs(2);

/// For a sysbatch job a node, then a group and a slot.
type Part = (Option<Id>, Name, u32);

/// It is kept apart from the allocations, which are forgotten sooner than a run's end matters.
#[derive(Debug, Default)]
pub struct Run {
    /// The latest of each part.
    attempts: BTreeMap<Part, Attempt>,
    /// Allocations created up to this index belong to runs that have ended.
    ended_to: u64,
    /// Those whose end was certain while other parts went on: by node, or `None` for all.
    reported: BTreeSet<Option<Id>>,
    /// The nodes of a sysbatch job on which a part has just succeeded.
    just_succeeded: BTreeSet<Id>,
    has_failed_part: bool,
}

#[derive(Debug, Default)]
pub(super) struct Runs {
    /// To be looked at when the view is next whole.
    changed: BTreeSet<JobKey>,
    pub settling: Timers<JobKey>,
    /// By parent.
    unfinished: BTreeMap<JobKey, BTreeSet<JobKey>>,
}

#[derive(Clone, Debug)]
pub struct RunEnd {
    /// Of the allocation that decided it.
    pub place: Place,
    /// A sysbatch job has a run on each node.
    pub is_per_node: bool,
    pub end: End,
    pub began_at: Time,
    pub at: Time,
}

/// A sysbatch run that no node fitted. Nomad calls it dead at once, and does not try again.
#[derive(Clone, Debug)]
pub struct UnplacedRun {
    pub job: JobKey,
    pub end: End,
    pub at: Time,
}

impl RunEnd {
    pub fn node(&self) -> Option<Id> {
        self.is_per_node.then(|| self.place.node.clone())
    }
}

impl Run {
    /// When it was first placed, while any part of it is under way.
    pub fn under_way_since(&self) -> Option<(Time, &Name, &Attempt)> {
        let going = self.attempts.iter().filter(|((node, ..), it)| {
            // A failure may yet be retried.
            let is_open = |(_, end): &(Time, End)| end.outcome().is_failure();
            it.end.as_ref().is_none_or(|end| is_open(end) && !self.reported.contains(node))
        });
        going.map(|((_, group, _), it)| (it.began_at, group, it)).min_by_key(|(at, ..)| *at)
    }

    /// A new version runs everything again. After a gap in the stream, its own allocations can be
    /// known before it is.
    pub(super) fn begin_again(&mut self, spec_index: u64) {
        let ended =
            self.attempts.extract_if(.., |_, it| it.end.is_some() && it.create_index < spec_index);
        self.ended_to = ended.map(|(_, it)| it.create_index).fold(self.ended_to, u64::max);
        let kept =
            self.attempts.iter().filter_map(|((node, ..), it)| Some((node, &it.end.as_ref()?.1)));
        self.has_failed_part = kept.clone().any(|(_, end)| end.outcome().is_failure());
        let nodes = BTreeSet::from_iter(kept.map(|(node, _)| node));
        self.reported.retain(|node| nodes.contains(node));
        self.just_succeeded.retain(|node| nodes.contains(&Some(node.clone())));
    }

    fn end_of(key: &JobKey, ((node, group, _), attempt): (&Part, &Attempt)) -> Option<RunEnd> {
        let (at, end) = attempt.end.clone()?;
        let (job, group, allocation) = (key.clone(), group.clone(), attempt.allocation.clone());
        let place = Place { job, group, allocation, node: attempt.node.clone() };
        Some(RunEnd { place, is_per_node: node.is_some(), end, began_at: attempt.began_at, at })
    }

    /// One for each node of a sysbatch job, else one for all.
    fn finish(&mut self, key: &JobKey, is_stopped: bool) -> Vec<RunEnd> {
        let attempts = std::mem::take(&mut self.attempts);
        self.ended_to = attempts.values().map(|it| it.create_index).fold(self.ended_to, u64::max);
        (self.has_failed_part, self.just_succeeded) = Default::default();
        let reported = std::mem::take(&mut self.reported);
        let unreported = attempts.iter().filter(|((node, ..), _)| !reported.contains(node));
        Self::join(key, unreported, is_stopped)
    }

    /// The nodes of a sysbatch job that are done do not wait for the others.
    fn finish_nodes(&mut self, key: &JobKey) -> Vec<RunEnd> {
        let mut ends = Vec::new();
        for node in std::mem::take(&mut self.just_succeeded).into_iter().map(Some) {
            let parts = self.attempts.range((node.clone(), Name::default(), 0)..);
            let parts = parts.take_while(|((it, ..), _)| *it == node);
            if parts.clone().all(|(_, it)| matches!(it.end, Some((_, End::Succeeded))))
                && self.reported.insert(node.clone())
            {
                ends.extend(Self::join(key, parts, false));
            }
        }
        ends
    }

    fn join<'a>(
        key: &JobKey,
        parts: impl Iterator<Item = (&'a Part, &'a Attempt)>,
        is_stopped: bool,
    ) -> Vec<RunEnd> {
        let mut ends = BTreeMap::<Option<Id>, RunEnd>::new();
        for mut part in parts.filter_map(|it| Self::end_of(key, it)) {
            if is_stopped && part.end != End::Succeeded {
                part.end = End::Stopped;
            }
            let whole = ends.entry(part.node()).or_insert(part.clone());
            let (began_at, at) = (whole.began_at.min(part.began_at), whole.at.max(part.at));
            if part.end.outcome() > whole.end.outcome() {
                *whole = part;
            }
            (whole.began_at, whole.at) = (began_at, at);
        }
        ends.into_values().collect()
    }
}

impl Cluster {
    pub(super) fn follow_run(&mut self, report: &AllocationReport, sighting: &Sighting) {
        let Some(job) = self.jobs.get(&report.job) else { return };
        let Some(definition) = job.definition.as_ref().filter(|it| it.kind.is_batch()) else {
            return;
        };
        let is_of_earlier_version = report.status.has_ended()
            && report.job_version.zip(job.version()).is_some_and(|(own, current)| own < current);
        let spec = self.spec_for(&report.job).and_then(|spec| spec.group(&report.group));
        let end = End::of(report, spec, self.node(&report.node));
        let node = (definition.kind == JobKind::SystemBatch).then(|| report.node.clone());
        let (born_in, part) = (definition.create_index, (node, report.group.clone(), report.slot));
        let Some(job) = self.jobs.get_mut(&report.job) else { return };
        if let Some(definition) = job.definition.as_mut().filter(|_| report.create_index > born_in)
        {
            definition.unplaced_since = None;
        }
        let run = job.run.get_or_insert_default();
        let known = run.attempts.get(&part);
        let is_known = known.is_some_and(|it| it.allocation == report.id);
        if !is_known
            && (report.create_index <= run.ended_to
                || report.create_index < born_in
                || known.is_some_and(|it| it.create_index > report.create_index)
                || (is_of_earlier_version && !sighting.is_live()))
        {
            return;
        }
        // Nomad rewrites ended allocations, and a lost one's node can come back and stop it.
        let first_end = known.filter(|_| is_known && end.is_some()).and_then(|it| it.end.clone());
        let ended_at = match is_known && sighting.is_live() {
            true => report.modified_at,
            false => ended_at(report),
        };
        let attempt = Attempt {
            allocation: report.id.clone(),
            node: report.node.clone(),
            create_index: report.create_index,
            began_at: known.map_or(report.created_at, |it| it.began_at.min(report.created_at)),
            end: first_end.or(end.map(|it| (ended_at, it))),
            is_followed: report.has_follow_up || report.next.is_some(),
        };
        let was_failed =
            known.and_then(|it| it.end.as_ref()).is_some_and(|(_, it)| it.outcome().is_failure());
        if !is_known && (was_failed || part.0.is_some()) {
            run.reported.remove(&part.0);
        }
        let has_succeeded = matches!(attempt.end, Some((_, End::Succeeded)));
        run.just_succeeded.extend(part.0.clone().filter(|_| has_succeeded));
        run.has_failed_part |=
            attempt.end.as_ref().is_some_and(|(_, it)| it.outcome().is_failure());
        // A lower count leaves it out of the run.
        if report.desire == Desire::NotNeeded
            && !job.definition.as_ref().is_some_and(|it| it.stopped)
            && part.0.is_none()
        {
            run.attempts.remove(&part);
        } else {
            run.attempts.insert(part, attempt);
        }
    }

    /// Call after each write to a job or to anything of it.
    pub(super) fn note_run(&mut self, key: &JobKey) {
        if let Some(is_unfinished) = self.is_unfinished(key) {
            self.runs.changed.insert(key.clone());
            self.set_unfinished(key, is_unfinished);
        }
    }

    /// `None` unless it is a batch job. A dead one is unfinished until its failure has settled.
    fn is_unfinished(&self, key: &JobKey) -> Option<bool> {
        let job = self.jobs.get(key)?;
        let definition = job.definition.as_ref().filter(|it| it.kind.is_batch())?;
        let is_settling = job.run.as_ref().is_some_and(|it| it.has_failed_part);
        Some(!definition.stopped && (!definition.dead || is_settling))
    }

    fn set_unfinished(&mut self, key: &JobKey, is_unfinished: bool) {
        let family = key.family();
        if is_unfinished {
            self.runs.unfinished.entry(family.clone()).or_default().insert(key.clone());
        } else if let Some(runs) = self.runs.unfinished.get_mut(&family) {
            runs.remove(key);
            if runs.is_empty() {
                self.runs.unfinished.remove(&family);
            }
        }
        self.news.runs.insert(family);
    }

    /// The job itself if it is not dead, and then its children, the oldest first.
    pub fn unfinished_runs<'a>(
        &'a self,
        family: &JobKey,
    ) -> impl Iterator<Item = (&'a JobKey, &'a Job)> + use<'a> {
        let keys = self.runs.unfinished.get(family).into_iter().flatten();
        keys.filter_map(|key| self.jobs.get_key_value(key))
    }

    /// Call before a job or its definition goes, which can be sooner than its end has settled.
    pub(super) fn drop_run(&mut self, key: &JobKey, is_purged: bool) {
        let Some(job) =
            self.jobs.get_mut(key).filter(|job| job.kind().is_none_or(JobKind::is_batch))
        else {
            return;
        };
        let is_over = job.definition.as_ref().is_some_and(|it| it.dead);
        let is_stopped = job.is_stopped();
        if let Some(mut run) = job.run.take().filter(|_| is_over) {
            self.news.changes.extend(run.finish(key, is_stopped).into_iter().map(Change::Run));
        }
        if is_purged && !key.is_child() {
            self.news.purged.push(key.clone());
        }
        self.runs.changed.remove(key);
        self.runs.settling.set(key, None);
        self.set_unfinished(key, false);
    }

    /// Call while the view is whole. Returns the runs that have ended, the earliest first.
    pub(super) fn end_runs(&mut self, now: Time) -> Vec<Change> {
        let mut changed = std::mem::take(&mut self.runs.changed);
        changed.extend(std::iter::from_fn(|| self.runs.settling.pop_due(now)));
        let mut ends = Vec::new();
        for key in &changed {
            if self.is_settling(key, now) {
                continue;
            }
            let mut own = self.end_run(key);
            let run = self.jobs.get_mut(key).and_then(|job| job.run.as_deref_mut());
            own.extend(run.into_iter().flat_map(|run| run.finish_nodes(key)));
            if self.is_unfinished(key) == Some(false)
                && self.runs.unfinished.get(&key.family()).is_some_and(|it| it.contains(key))
            {
                self.set_unfinished(key, false);
            }
            let unplaced = self.end_unplaced_run(key).map(|it| (it.at, Change::Unplaced(it)));
            let own = own.into_iter().map(|it| (it.at, Change::Run(it))).chain(unplaced);
            ends.extend(own.filter(|(at, _)| !self.is_of_purged_parent(key, *at)));
        }
        ends.sort_by_key(|(at, _)| *at);
        ends.into_iter().map(|(_, it)| it).collect()
    }

    fn end_unplaced_run(&mut self, key: &JobKey) -> Option<UnplacedRun> {
        let job = self.jobs.get(key)?;
        let definition = job.definition.as_ref().filter(|it| it.dead && !it.stopped)?;
        // A job that has had evaluations before is written as dead until its new one is in.
        let spec_index = Some(definition.spec_index).filter(|it| *it < definition.stamp.index)?;
        let is_untouched = |run: &Run| run.attempts.is_empty() && run.ended_to < spec_index;
        (definition.kind == JobKind::SystemBatch && job.run.as_deref().is_none_or(is_untouched))
            .then_some(())?;
        // One group may be meant for nodes that this cluster does not have, but hardly all.
        let spec = self.spec_for(key)?;
        let groups = spec.groups.iter().filter(|it| it.count > 0);
        let failures = Vec::from_iter(groups.map(|it| job.placement_failure(&it.name)));
        let first = *failures.first()?;
        // Before 1.10.2, the nodes that are left make a failure though it has run on the others.
        let rules_out_all = |it: &Unplaced| {
            let ruled_out = it.failure.constraints.iter().map(|(_, count)| *count as usize).sum();
            (1..=ruled_out).contains(&self.nodes_for(spec).count())
        };
        let of_all = first.filter(|_| failures.iter().all(|it| it.is_some_and(rules_out_all)));
        let at = definition.unplaced_since.or(of_all.map(|it| it.since))?;
        let end = End::Unplaced(first.map(|it| it.failure.clone()));
        self.jobs.get_mut(key)?.run.get_or_insert_default().ended_to = spec_index;
        Some(UnplacedRun { job: key.clone(), end, at })
    }

    /// A purge leaves the children behind, and they are none of a new job of that name.
    fn is_of_purged_parent(&self, child: &JobKey, ended_at: Time) -> bool {
        let created_in = |key| Some(self.jobs.get(key)?.definition.as_ref()?.create_index);
        let parent = child.family();
        created_in(child).is_some_and(|own| Some(own) < created_in(&parent))
            && self.spec_for(&parent).is_some_and(|it| it.submitted_at > Some(ended_at))
    }

    /// If so, it is looked at again when that is over.
    fn is_settling(&mut self, key: &JobKey, now: Time) -> bool {
        let Some(job) = self.jobs.get(key) else { return false };
        let is_dead = job.definition.as_ref().is_some_and(|it| it.dead);
        let run = job.run.as_deref().filter(|it| is_dead || it.has_failed_part);
        let ends =
            run.into_iter().flat_map(|it| it.attempts.values()).filter_map(|it| it.end.as_ref());
        let unwell_at = ends.filter(|(_, it)| *it != End::Succeeded).map(|(at, _)| *at).max();
        let until =
            unwell_at.map(|at| at + SETTLING).filter(|at| now < *at && *at <= now + SETTLING * 2);
        self.runs.settling.set(key, until);
        until.is_some()
    }

    fn end_run(&mut self, key: &JobKey) -> Vec<RunEnd> {
        let Some(job) = self.jobs.get(key) else { return Vec::new() };
        let Some((run, definition)) = job.run.as_deref().zip(job.definition.as_ref()) else {
            return Vec::new();
        };
        let (is_dead, is_stopped) = (definition.dead, definition.stopped);
        let is_awaited = self.queue.waiting.contains_key(key);
        if !is_dead && (!run.has_failed_part || is_stopped || is_awaited) {
            return Vec::new();
        }
        let is_over = is_dead && run.attempts.values().all(|it| it.end.is_some());
        // Other parts can go on for hours after Nomad has given up on one.
        let given_up = run.attempts.iter().filter(|((node, group, _), it)| {
            !it.is_followed
                && !run.reported.contains(node)
                && it.end.as_ref().is_some_and(|(_, end)| match node {
                    // A node's own part is never moved to another.
                    Some(_) => end.outcome().is_failure(),
                    None => end.outcome() > RunOutcome::Interrupted,
                })
                && job.placement_failure(group).is_none()
        });
        let given_up = Vec::from_iter(
            given_up.filter(|_| !is_over && !is_stopped).filter_map(|it| Run::end_of(key, it)),
        );
        let Some(run) = self.jobs.get_mut(key).and_then(|job| job.run.as_deref_mut()) else {
            return Vec::new();
        };
        if is_over {
            return run.finish(key, is_stopped);
        }
        given_up.into_iter().filter(|it| run.reported.insert(it.node())).collect()
    }
}
