//! Forgetting by count. Finished work is kept for an hour, and a child for as long as Nomad lists
//! it, which on a busy cluster would be millions.

use std::collections::BTreeSet;

use super::sighting::{Sighting, Stamp};
use super::{AllocationPhase, Cluster, Group, Job};
use crate::model::{AllocationReport, ClientStatus, JobKey, Name, Object};

/// For each periodic or parameterized job.
const CHILDREN_KEPT: usize = 1_000;
/// For each group, unless it asks for more or runs more. Twice as many gather before any go.
const COMPLETE_KEPT: usize = 250;
/// Beyond this, the deletion of a finished child is not remembered: at worst, a page that was read
/// before it brings the child back until the next listing.
const DELETIONS_KEPT: usize = 4_000;

/// The newest of the things that were forgotten, so that neither a listing nor a repeated event
/// brings them back as news.
#[derive(Debug, Default)]
pub struct Watermark(Option<Stamp>);

impl Watermark {
    fn raise(&mut self, index: u64, listing: u32) {
        self.0 = Some(Stamp { index: self.0.map_or(index, |it| it.index.max(index)), listing });
    }

    fn covers(&self, sighting: &Sighting) -> bool {
        self.0.is_some_and(|it| sighting.stamp.index <= it.index)
    }

    /// Indexes start again in a cluster that was rebuilt.
    pub(super) fn lower_to(&mut self, listed_to: Stamp) {
        if let Some(mark) = self.0.as_mut().filter(|it| it.listing != listed_to.listing) {
            mark.index = mark.index.min(listed_to.index);
        }
    }
}

/// Of one parent.
#[derive(Debug, Default)]
pub struct FinishedChildren {
    /// By [`Job::finished_in`].
    finished: BTreeSet<(u64, Name)>,
    pub(super) forgotten_to: Watermark,
}

impl Job {
    fn is_finished(&self) -> bool {
        self.definition.as_ref().is_none_or(|definition| definition.dead)
            && self.groups.values().all(|group| group.not_ended() == 0)
    }
}

impl Cluster {
    /// A listed child that still runs is always taken, and then its ended allocations are too.
    pub(super) fn is_of_forgotten_child(&self, object: &Object, sighting: &Sighting) -> bool {
        let may_be_old = sighting.is_live() || matches!(object, Object::Job(job) if job.dead);
        object.job().is_some_and(|key| {
            may_be_old
                && key.is_child()
                && !self.jobs.contains_key(key)
                && self
                    .finished_children
                    .get(&key.family())
                    .is_some_and(|it| it.forgotten_to.covers(sighting))
        })
    }

    /// Call after each write to a job or to anything of it.
    pub(super) fn note_child(&mut self, key: &JobKey, index: u64) {
        let Some(job) = key.is_child().then(|| self.jobs.get_mut(key)).flatten() else { return };
        let before = job.finished_in;
        job.finished_in = job.is_finished().then(|| before.map_or(index, |it| it.max(index)));
        if job.finished_in == before {
            return;
        }
        let children = self.finished_children.entry(key.family()).or_default();
        before.iter().for_each(|&index| _ = children.finished.remove(&(index, key.id.clone())));
        children.finished.extend(job.finished_in.map(|index| (index, key.id.clone())));
        if children.finished.len() > CHILDREN_KEPT {
            self.overfull_parents.insert(key.family());
        }
    }

    /// Call once a job has been removed, with its family's `root`.
    pub(super) fn disown(&mut self, root: &JobKey, key: &JobKey, job: &Job) {
        if !self.families.contains_key(root) {
            self.finished_children.remove(root);
        } else if let Some((children, index)) =
            self.finished_children.get_mut(root).zip(job.finished_in)
        {
            children.finished.remove(&(index, key.id.clone()));
        }
    }

    pub(super) fn is_deletion_worth_keeping(&self, key: &JobKey) -> bool {
        self.deleted_jobs.len() < DELETIONS_KEPT
            || !key.is_child()
            || self.jobs.get(key).is_some_and(|job| !job.is_finished())
    }

    /// Call at the end of a batch, since its restarts and replacements are read from what is stored.
    pub(super) fn forget_overflow(&mut self) {
        while let Some(root) = self.overfull_parents.pop_first() {
            while let Some(children) =
                self.finished_children.get_mut(&root).filter(|it| it.finished.len() > CHILDREN_KEPT)
                && let Some((index, id)) = children.finished.pop_first()
            {
                children.forgotten_to.raise(index, self.listing);
                self.remove_job(&JobKey { namespace: root.namespace.clone(), id });
            }
        }
        while let Some((key, name)) = self.overfull_groups.pop_first() {
            let Some(job) = self.jobs.get_mut(&key) else { continue };
            let Some(kept) = job.surplus_beyond(&name) else { continue };
            let Some(group) = job.groups.get_mut(&name) else { continue };
            group.forget_complete_beyond(kept, self.listing);
        }
    }
}

impl Job {
    /// How many complete allocations the group keeps, if it is time to forget the rest.
    pub(super) fn surplus_beyond(&self, name: &str) -> Option<usize> {
        let group = self.groups.get(name)?;
        let asked = self.spec().and_then(|spec| spec.group(name)).map_or(0, |spec| spec.count);
        let kept = COMPLETE_KEPT.max(asked.max(group.not_ended()) as usize);
        (group.count(AllocationPhase::Complete) as usize > 2 * kept).then_some(kept)
    }
}

impl Group {
    /// For an allocation that is not stored.
    pub(super) fn has_forgotten(&self, report: &AllocationReport, sighting: &Sighting) -> bool {
        (sighting.is_live() || report.status == ClientStatus::Complete)
            && self.forgotten_to.covers(sighting)
    }

    fn forget_complete_beyond(&mut self, kept: usize, listing: u32) {
        let complete =
            self.allocations().filter(|(_, it)| it.state.phase() == AllocationPhase::Complete);
        let mut indexes: Vec<u64> = complete.map(|(_, it)| it.stamp.index).collect();
        let (_, &mut newest_gone, _) = indexes.select_nth_unstable_by(kept, |a, b| b.cmp(a));
        self.retain(|_, it| {
            it.state.phase() != AllocationPhase::Complete || it.stamp.index > newest_gone
        });
        self.forgotten_to.raise(newest_gone, listing);
    }
}
