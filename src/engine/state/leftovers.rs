//! What a listing shows of a job that it does not show. Before 1.7.3 that is mostly what a purge
//! left behind. But the job may be newer than the list of jobs, with its event still on the way.

use std::collections::BTreeMap;

use super::Cluster;
use super::placement::Plan;
use super::sighting::{Sighting, Source};
use crate::model::{DeploymentStatus, Id, JobKey, Object, Time};

/// The newest are kept, since only those can be of a new job.
const MOST_KEPT: usize = 10_000;

/// Of the last listing, by their creation.
#[derive(Debug, Default)]
pub(super) struct Leftovers(BTreeMap<(u64, Id), (Object, Sighting)>);

impl Leftovers {
    pub fn set_aside(&mut self, object: Object, sighting: &Sighting) {
        let key = match &object {
            Object::Allocation(it) => (it.create_index, it.id.clone()),
            Object::Deployment(it) => (it.create_index, it.id.clone()),
            _ => return,
        };
        self.0.insert(key, (object, *sighting));
        if self.0.len() > MOST_KEPT {
            self.0.pop_first();
        }
    }

    /// Drops those whose job would have been in a list of jobs at `index`, and returns the rest.
    pub fn keep_newer_than(&mut self, index: u64) -> impl Iterator<Item = &Id> {
        self.0.retain(|(created, _), _| *created > index);
        self.0.keys().map(|(_, id)| id)
    }
}

impl Cluster {
    /// Jobs are listed first, so one that was there when the listing began is known by now.
    pub(super) fn is_leftover(&self, object: &Object, sighting: &Sighting) -> bool {
        let has_ended = match object {
            Object::Allocation(allocation) => allocation.status.has_ended(),
            Object::Deployment(deployment) => deployment.status != DeploymentStatus::Running,
            _ => false,
        };
        let definition = || self.jobs.get(object.job()?)?.definition.as_ref();
        has_ended
            && sighting.source == Source::List
            && definition().is_none_or(|job| job.stamp.listing != self.listing)
    }

    /// Call when a job has been told of. What was news when it was listed is news still.
    pub(super) fn reclaim_leftovers(&mut self, key: &JobKey, now: Time, plan: &mut Plan) {
        let Some(job) = self.jobs.get(key).and_then(|job| job.definition.as_ref()) else { return };
        let is_own = |(created, _): &(u64, Id), (object, _): &mut (Object, Sighting)| {
            *created >= job.create_index && object.job() == Some(key)
        };
        // Else each dispatch would go through all that its collected siblings left.
        let from = (job.create_index.saturating_sub(1), Id::Uuid(uuid::Uuid::nil()));
        let own: Vec<_> = self.leftovers.0.extract_if(from.., is_own).collect();
        for (_, (object, sighting)) in own {
            self.apply_object(object, &Sighting { now, ..sighting }, plan);
        }
    }
}
