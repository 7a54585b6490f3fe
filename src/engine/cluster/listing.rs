//! What a listing proves: that whatever it did not show, and is no newer than it, is gone.

use std::collections::BTreeSet;

use super::Cluster;
use super::sighting::Stamp;
use crate::model::{Id, JobKey, ListIndexes, Object, Topic};

/// The objects that only events have told of during the listing under way. An event may be late or
/// repeated, so it does not show that its object still exists.
pub(super) type Unlisted = BTreeSet<ObjectKey>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ObjectKey {
    Job(JobKey),
    Other(Id),
}

impl Cluster {
    pub(super) fn start_listing(&mut self) {
        self.listing += 1;
        self.unlisted = Some(Unlisted::new());
    }

    /// Call before the object is applied. Returns whether a page of the listing under way had
    /// shown it already.
    pub(super) fn note_sighting(&mut self, object: &Object, is_event: bool) -> bool {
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
        let was_listed =
            stored.is_some_and(|it| it.listing == self.listing) && !unlisted.contains(&key);
        if !is_event {
            unlisted.remove(&key);
        } else if !was_listed {
            unlisted.insert(key);
        }
        was_listed
    }

    pub(super) fn finish_listing(&mut self, indexes: ListIndexes) {
        let (listing, unlisted) = (self.listing, self.unlisted.take().unwrap_or_default());
        (self.listed_to, self.has_listed) = (indexes, true);
        let exists = |topic: Topic, key: ObjectKey, stamp: Stamp| {
            stamp.listing == listing && (stamp.index > indexes[topic] || !unlisted.contains(&key))
        };
        let other_exists =
            |topic, id: &Id, stamp| exists(topic, ObjectKey::Other(id.clone()), stamp);

        let gone = self.nodes.extract_if(.., |id, node| !other_exists(Topic::Node, id, node.stamp));
        self.news.nodes.extend(gone.map(|(id, _)| id));
        self.deleted_jobs.retain(|_, deletion| deletion.listing == listing);
        self.forgotten_to.take_if(|stamp| stamp.listing != listing);
        for (key, job) in &mut self.jobs {
            job.definition.take_if(|it| !exists(Topic::Job, ObjectKey::Job(key.clone()), it.stamp));
            job.deployments.retain(|it| other_exists(Topic::Deployment, &it.id, it.stamp));
            job.groups.retain(|_, group| {
                group.retain(|id, it| other_exists(Topic::Allocation, id, it.stamp));
                group.unplaced.take_if(|_| job.definition.is_none());
                !group.is_empty()
            });
        }
        for key in self.jobs.keys().cloned().collect::<Vec<_>>() {
            self.remove_if_empty(&key);
            self.news.jobs.insert(key);
        }
    }
}
