//! What a listing proves: that whatever it did not show, and is no newer than it, is gone.

use std::collections::{BTreeMap, BTreeSet};

use super::leftovers::Leftovers;
use super::sighting::{Sighting, Stamp};
use super::{Allocation, Cluster, Group, Job};
use crate::model::{Id, JobKey, ListIndexes, Object, Topic};

/// The objects that only events have told of during the listing under way. An event may be late or
/// repeated, so it does not show that its object still exists.
#[derive(Debug, Default)]
pub(super) struct Unlisted {
    /// For an allocation, with its job and the lowest index of those events.
    keys: BTreeMap<ObjectKey, Option<(JobKey, u64)>>,
    /// No object stored at a lower index is among them, which saves looking for millions.
    lowest_index: Option<u64>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ObjectKey {
    Job(JobKey),
    Other(Id),
}

impl Cluster {
    pub(super) fn start_listing(&mut self) {
        self.listing += 1;
        self.leftovers = Leftovers::default();
        self.unlisted = Some(Unlisted::default());
    }

    /// Nearly all of a relist is allocations that are as they were. Returns whether this is one,
    /// in which case no rule need look at its job.
    pub(super) fn confirm_unchanged(&mut self, object: &Object, sighting: &Sighting) -> bool {
        let Object::Allocation(report) = object else { return false };
        // Without an index, nothing shows that it is unchanged.
        if sighting.is_live() || !self.has_listed || sighting.stamp.index == 0 {
            return false;
        }
        let Some(job) = self.jobs.get_mut(&report.job) else { return false };
        // Without its job, one that has ended is a leftover.
        let is_listed = job.definition.as_ref().is_some_and(|it| it.stamp.listing == self.listing);
        let takes_ended = is_listed && job.kind().is_some_and(|it| !it.is_batch());
        let group = job.groups.get_mut(&report.group);
        if !group.is_some_and(|group| group.confirm(report, sighting.stamp, takes_ended)) {
            return false;
        }
        if let Some(unlisted) = &mut self.unlisted {
            unlisted.keys.remove(&ObjectKey::Other(report.id.clone()));
        }
        self.watch_node(&report.node);
        true
    }

    /// Call before the object is applied. Returns whether a page of the listing under way had
    /// shown it already.
    pub(super) fn note_sighting(&mut self, object: &Object, sighting: &Sighting) -> bool {
        let Some(unlisted) = &mut self.unlisted else { return false };
        let job = object.job().and_then(|key| self.jobs.get(key));
        let (key, stored) = match object {
            Object::Allocation(it) => {
                let stored = job.and_then(|job| job.groups.get(&it.group)?.allocation(&it.id));
                (ObjectKey::Other(it.id.clone()), stored.map(|it| it.stamp))
            }
            Object::Deployment(it) => {
                let stored = job.and_then(|job| job.deployments.iter().rfind(|d| d.id == it.id));
                (ObjectKey::Other(it.id.clone()), stored.map(|it| it.stamp))
            }
            Object::Job(it) => {
                let stored = job.and_then(|job| job.definition.as_ref());
                (ObjectKey::Job(it.key.clone()), stored.map(|it| it.stamp))
            }
            Object::Node(it) => {
                (ObjectKey::Other(it.id.clone()), self.nodes.get(&it.id).map(|it| it.stamp))
            }
            Object::Evaluation(_) => return false,
        };
        let was_listed = stored.is_some_and(|it| it.listing == self.listing)
            && !unlisted.keys.contains_key(&key);
        if !sighting.is_live() {
            unlisted.keys.remove(&key);
        } else if !was_listed {
            let index = sighting.stamp.index;
            let owner = unlisted.keys.entry(key).or_default();
            if let Object::Allocation(it) = object {
                let (_, lowest) = owner.get_or_insert_with(|| (it.job.clone(), index));
                *lowest = index.min(*lowest);
            }
            unlisted.lowest_index = Some(unlisted.lowest_index.map_or(index, |it| it.min(index)));
        }
        was_listed
    }

    pub(super) fn finish_listing(&mut self, indexes: ListIndexes) {
        let (listing, mut unlisted) = (self.listing, self.unlisted.take().unwrap_or_default());
        for id in self.leftovers.keep_newer_than(indexes[Topic::Job]) {
            unlisted.keys.remove(&ObjectKey::Other(id.clone()));
        }
        let is_first = !std::mem::replace(&mut self.has_listed, true);
        self.listed_to = indexes;
        let exists = |topic: Topic, key: &dyn Fn() -> ObjectKey, stamp: Stamp| {
            let doubtful = unlisted.lowest_index.unwrap_or(u64::MAX)..=indexes[topic];
            stamp.listing == listing
                && !(doubtful.contains(&stamp.index) && unlisted.keys.contains_key(&key()))
        };
        let other_exists =
            |topic, id: &Id, stamp| exists(topic, &|| ObjectKey::Other(id.clone()), stamp);

        let nodes_before = self.nodes.len();
        let gone = self.nodes.extract_if(.., |id, node| !other_exists(Topic::Node, id, node.stamp));
        self.news.nodes.extend(gone.map(|(id, _)| id));
        self.deleted_jobs.retain(|_, deletion| deletion.listing == listing);
        self.forgotten_to.take_if(|stamp| stamp.listing != listing);
        let newest = Stamp { index: indexes[Topic::Job].max(indexes[Topic::Allocation]), listing };
        self.finished_children
            .values_mut()
            .for_each(|children| children.forgotten_to.lower_to(newest));

        self.drop_unlisted_from_queue();
        let is_gone = |key: &JobKey, job: &Job| {
            job.definition.as_ref().is_some_and(|it| {
                it.kind.is_batch() && !exists(Topic::Job, &|| ObjectKey::Job(key.clone()), it.stamp)
            })
        };
        let gone = self.jobs.iter().filter(|(key, job)| is_gone(key, job));
        for key in Vec::from_iter(gone.map(|(key, _)| key.clone())) {
            self.drop_run(&key, false);
        }

        // The others were judged when their page came, and have not changed since.
        let concerns_all = is_first || self.nodes.len() < nodes_before;
        let owners = unlisted.keys.values().flatten();
        let doubted = owners.filter(|(_, index)| *index <= indexes[Topic::Allocation]);
        let doubted = BTreeSet::from_iter(doubted.map(|(job, _)| job));
        let mut changed = Vec::new();
        for (key, job) in &mut self.jobs {
            let size = |job: &Job| {
                let size = |group: &Group| group.len() + usize::from(group.unplaced.is_some());
                job.deployments.len() + job.groups.values().map(size).sum::<usize>()
            };
            let size_before = size(job);
            job.definition
                .take_if(|it| !exists(Topic::Job, &|| ObjectKey::Job(key.clone()), it.stamp));
            job.deployments.retain(|it| other_exists(Topic::Deployment, &it.id, it.stamp));
            let is_undone =
                |index, stored_in| stored_in != listing && index > indexes[Topic::Evaluation];
            let was_restored =
                job.evaluated.take_if(|it| is_undone(it.index, it.listing)).is_some();
            job.groups.retain(|_, group| {
                let exists =
                    |id: &Id, it: &Allocation| other_exists(Topic::Allocation, id, it.stamp);
                // To go through millions would hold up the engine for a quarter of a second.
                if !group.is_all_from(listing) || doubted.contains(key) {
                    group.retain(exists);
                }
                debug_assert!(group.allocations().all(|(id, it)| exists(id, it)));
                // A placement failure outlives its evaluation, but not a snapshot restore.
                group
                    .unplaced
                    .take_if(|it| job.definition.is_none() || is_undone(it.index, it.listing));
                group.forgotten_to.lower_to(newest);
                !group.is_empty()
            });
            if concerns_all || was_restored || job.definition.is_none() || size(job) < size_before {
                changed.push(key.clone());
            }
        }
        for key in changed {
            self.remove_if_empty(&key);
            self.news.redefined.insert(key.clone());
            self.news.jobs.extend([key.family(), key]);
        }
    }
}
