//! Forgetting by age and by purge. Nomad deletes most objects without an event.

use std::time::Duration;

use super::allocation::{Allocation, AllocationState};
use super::sighting::{Sighting, Source, Stamp};
use super::{Cluster, Job};
use crate::model::{AllocationReport, ClientStatus, Desire, JobKey, JobKind, Time, Topic};

/// How long what has ended is remembered, so that a late or repeated event is not news.
const RETENTION: Duration = Duration::from_hours(1);
/// Expiry scans a job's allocations, so it takes them in batches.
const EXPIRY_INTERVAL: Duration = Duration::from_mins(1);

/// When to forget an allocation. One that failed and was never replaced stays as evidence.
pub(super) fn expiry(allocation: &Allocation, kind: Option<JobKind>) -> Option<Time> {
    let is_batch = kind.is_some_and(JobKind::is_batch);
    match allocation.state {
        AllocationState::Failed { wanted: true, .. } if !is_batch => None,
        state => Some(state.ended_at()? + RETENTION),
    }
}

/// Whether a listed allocation would have been forgotten by now.
pub(super) fn is_long_gone(report: &AllocationReport, now: Time) -> bool {
    let is_evidence = report.status == ClientStatus::Failed
        && report.desire == Desire::Run
        && report.next.is_none();
    report.status.has_ended() && !is_evidence && report.modified_at + RETENTION <= now
}

impl Cluster {
    /// A purge takes the job's deployments and allocations along, and tells of neither.
    pub(super) fn delete_job(&mut self, key: &JobKey, index: u64, was_collected: bool, now: Time) {
        let definition = self.jobs.get(key).and_then(|job| job.definition.as_ref());
        if definition.is_some_and(|it| it.stamp.index <= index) {
            self.drop_run(key, !was_collected);
        }
        let is_worth_keeping = self.is_deletion_worth_keeping(key);
        // What is newer belongs to a job that has been registered since.
        if let Some(job) = self.jobs.get_mut(key) {
            job.definition.take_if(|definition| definition.stamp.index <= index);
            job.deployments.retain(|deployment| deployment.stamp.index > index);
            job.groups.retain(|_, group| {
                group.retain(|_, allocation| allocation.stamp.index > index);
                group.unplaced.take_if(|unplaced| unplaced.index <= index);
                !group.is_empty()
            });
            self.news.jobs.insert(key.clone());
            self.news.redefined.insert(key.clone());
            self.remove_if_empty(key);
        }
        if is_worth_keeping && self.deleted_jobs.get(key).is_none_or(|known| known.index < index) {
            self.deleted_jobs.insert(key.clone(), Stamp { index, listing: self.listing });
            if !self.jobs.contains_key(key) {
                self.expiries.set(key, None);
            }
            self.expiries.no_later_than(key, now + RETENTION);
        }
    }

    pub(super) fn was_deleted_after(&self, key: &JobKey, sighting: &Sighting) -> bool {
        self.deleted_jobs.get(key).is_some_and(|deletion| {
            let is_later_listing =
                sighting.source == Source::List && sighting.stamp.listing > deletion.listing;
            sighting.stamp.index <= deletion.index && !is_later_listing
        })
    }

    /// An event at or below this index about an unknown object is about one that is gone.
    pub(super) fn known_to(&self, topic: Topic) -> u64 {
        let forgotten_to = self.forgotten_to.filter(|_| topic == Topic::Allocation);
        self.listed_to[topic].max(forgotten_to.map_or(0, |stamp| stamp.index))
    }

    pub fn next_expiry(&self) -> Option<Time> {
        let settled = self.runs.settling.next().filter(|_| self.visibility.is_clear());
        self.expiries.next().into_iter().chain(settled).min()
    }

    pub(super) fn expire(&mut self, now: Time) {
        while let Some(key) = self.expiries.pop_due(now) {
            let mut forget = |Stamp { index, .. }| {
                let index = self.forgotten_to.map_or(index, |known| known.index.max(index));
                self.forgotten_to = Some(Stamp { index, listing: self.listing });
            };
            self.deleted_jobs.remove(&key).into_iter().for_each(&mut forget);
            let Some(job) = self.jobs.get_mut(&key) else { continue };
            let (kind, mut next) = (job.kind(), None);
            job.groups.retain(|_, group| {
                group.retain(|_, allocation| {
                    let Some(expiry) = expiry(allocation, kind) else { return true };
                    match expiry > now {
                        true => next = next.into_iter().chain([expiry]).min(),
                        false => forget(allocation.stamp),
                    }
                    expiry > now
                });
                !group.is_empty()
            });
            self.expiries.set(&key, next.map(|next| next.max(now + EXPIRY_INTERVAL)));
            self.remove_if_empty(&key);
            self.news.jobs.insert(key);
        }
    }

    pub(super) fn remove_if_empty(&mut self, key: &JobKey) {
        if self.jobs.get(key).is_some_and(Job::is_empty) {
            self.remove_job(key);
        }
    }

    pub(super) fn remove_job(&mut self, key: &JobKey) {
        self.drop_run(key, false);
        let Some(job) = self.jobs.remove(key) else { return };
        self.news.servers_changed |= self.queue.waiting.remove(key).is_some();
        if !self.deleted_jobs.contains_key(key) {
            self.expiries.set(key, None);
        }
        self.system_jobs.remove(key);
        let root = key.family();
        if let Some(family) = self.families.get_mut(&root) {
            family.members -= 1;
            if family.members == 0 {
                self.families.remove(&root);
            }
        }
        self.disown(&root, key, &job);
        self.news.jobs.extend([key.clone(), root]);
    }
}
