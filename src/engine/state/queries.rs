//! What the other stages read of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::{Cluster, Family, Job, Node};
use crate::model::{Id, JobKey, JobSpec, Name, NodeReport};

impl Cluster {
    pub fn watches(&self, namespace: &Name) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.contains(namespace))
    }

    pub fn job(&self, key: &JobKey) -> Option<&Job> {
        self.jobs.get(key)
    }

    /// Listings fetch no child's spec, which is its parent's unless that has changed since.
    pub fn spec_for(&self, key: &JobKey) -> Option<&Arc<JobSpec>> {
        let own = |key: &JobKey| self.job(key)?.definition.as_ref()?.spec.as_ref();
        own(key).or_else(|| own(&key.family()))
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&JobKey, &Job)> {
        self.jobs.iter()
    }

    pub fn families(&self) -> &BTreeMap<JobKey, Family> {
        &self.families
    }

    pub fn node(&self, id: &Id) -> Option<&NodeReport> {
        self.nodes.get(id).map(|node| &node.report)
    }

    pub fn nodes(&self) -> &BTreeMap<Id, Node> {
        &self.nodes
    }

    /// Those in the job's pool and datacenters that take work.
    pub fn nodes_for(&self, spec: &JobSpec) -> impl Iterator<Item = &NodeReport> {
        let JobSpec { pool, datacenters, .. } = spec;
        let is_in_datacenters = |datacenter: &Name| {
            datacenters.is_empty()
                || datacenters.iter().any(|it| WildMatch::new(it).matches(datacenter))
        };
        self.nodes.values().map(|node| &node.report).filter(move |node| {
            node.takes_work()
                && (&**pool == "all" || node.pool == *pool)
                && node.datacenter.as_ref().is_none_or(is_in_datacenters)
        })
    }

    pub fn children<'a>(
        &'a self,
        parent: &'a JobKey,
    ) -> impl Iterator<Item = (&'a JobKey, &'a Job)> {
        let bound = |suffix| JobKey::new(&parent.namespace, &format!("{}{suffix}", parent.id));
        // '0' is the character after '/'.
        self.jobs.range(bound('/')..bound('0')).filter(|(key, _)| key.is_child_of(parent))
    }

    pub fn periodic_children(
        &self,
        parent: &JobKey,
    ) -> impl DoubleEndedIterator<Item = (&JobKey, &Job)> {
        let bound =
            |suffix| JobKey::new(&parent.namespace, &format!("{}/periodic{suffix}", parent.id));
        // '.' is the character after '-'.
        self.jobs.range(bound('-')..bound('.'))
    }

    /// Whether all of the job's allocations are known. A capture shows only those that change.
    pub fn knows_all_of(&self, job: &Job) -> bool {
        self.listing > 0
            || job.definition.as_ref().is_some_and(|definition| definition.is_seen_from_birth)
    }
}
