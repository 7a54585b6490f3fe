//! Ties Consul's critical checks to the allocations that they are of.

use std::collections::{BTreeMap, BTreeSet};

use super::health::{Checks, Failing};
use super::{Allocation, Cluster, Job};
use crate::model::{CheckTarget, ChecksSpec, ConsulReport, FailedCheck, Id, JobKey, Source, Time};

/// Consul's last answer, by allocation.
#[derive(Debug, Default)]
pub struct Consul {
    critical: BTreeMap<Id, Vec<FailedCheck>>,
    passing: BTreeSet<Id>,
    pub is_partial: bool,
}

impl Consul {
    /// Returns whether that has changed anything.
    fn apply_to(&self, job: &mut Job, passing_before: &BTreeSet<Id>, now: Time) -> bool {
        let Some(spec) = job.definition.as_ref().and_then(|it| it.spec.clone()) else {
            return false;
        };
        let mut has_changed = false;
        for group in &spec.groups {
            let checks = group.checks.as_deref().filter(|it| it.in_consul);
            let Some((checks, group)) = checks.zip(job.groups.get_mut(&group.name)) else {
                continue;
            };
            has_changed |= (group.running())
                .any(|(id, _)| passing_before.contains(id) != self.passing.contains(id));
            let is_concerned = |(id, it): &(&Id, &Allocation)| {
                it.state.is_live()
                    && (it.failing_check().is_some() || self.critical.contains_key(id))
            };
            for id in
                Vec::from_iter(group.allocations().filter(is_concerned).map(|(id, _)| id.clone()))
            {
                let follow =
                    |it: &mut Checks| it.follow_consul(self.critical.get(&id), checks, now);
                has_changed |= group.change_checks(&id, follow) == Some(true);
            }
        }
        has_changed
    }
}

impl Cluster {
    pub(super) fn apply_consul(&mut self, report: ConsulReport, now: Time) {
        self.set_unread(Source::Consul, None, now);
        let ConsulReport { critical, passing, is_partial } = report;
        let mut consul = Consul { passing, is_partial, ..Consul::default() };
        for it in critical {
            consul.critical.entry(it.allocation).or_default().push(it.check);
        }
        let before = self.consul.take().unwrap_or_else(|| {
            self.mark_checked(|_| true);
            Consul::default()
        });
        for (key, job) in &mut self.jobs {
            if consul.apply_to(job, &before.passing, now) {
                self.news.checked.insert(key.clone());
            }
        }
        self.consul = Some(consul);
    }

    pub fn is_missing_in_consul(&self, allocation: &Id) -> bool {
        self.consul.as_ref().is_some_and(|it| !it.passing.contains(allocation))
    }

    /// For a spec that Consul's answer may have come before.
    pub(super) fn look_up_job_in_consul(&mut self, key: &JobKey, now: Time) {
        if let Some((consul, job)) = self.consul.as_ref().zip(self.jobs.get_mut(key)) {
            consul.apply_to(job, &consul.passing, now);
        }
    }

    /// For an allocation that Consul's answer may have come before.
    pub(super) fn look_up_consul(&mut self, target: &CheckTarget, spec: &ChecksSpec, now: Time) {
        let critical = self.consul.as_ref().and_then(|it| it.critical.get(&target.allocation));
        let group =
            self.jobs.get_mut(&target.job).and_then(|job| job.groups.get_mut(&target.group));
        if let Some(group) = group.filter(|_| critical.is_some()) {
            group.change_checks(&target.allocation, |it| it.follow_consul(critical, spec, now));
        }
    }
}

impl Checks {
    /// Returns whether that has changed anything.
    fn follow_consul(
        &mut self,
        critical: Option<&Vec<FailedCheck>>,
        spec: &ChecksSpec,
        now: Time,
    ) -> bool {
        let check = critical.into_iter().flatten().find(|it| !spec.ignores(it));
        let before = self.in_consul.take();
        self.in_consul = check.map(|it| Failing::after(before.as_deref(), it.clone(), now));
        before.as_ref().map(|it| &it.check) != check
    }
}
