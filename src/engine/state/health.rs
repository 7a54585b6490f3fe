//! What health checks say of allocations. Nomad's servers know none of it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Allocation, AllocationState, Cluster, Group, Job};
use crate::model::{
    CheckResult, CheckTarget, ChecksSpec, CriticalCheck, FailedCheck, Id, JobKind, Name, Source,
    Time,
};

/// Nomad registers a service with Consul a moment after its task has started.
pub const REGISTRATION: Duration = Duration::from_secs(10);
/// A first pass that was not watched for says little about how long the start took.
const WATCHED_CLOSELY: Duration = Duration::from_secs(15);

/// Only allocations with checks have one.
#[derive(Debug, Default)]
pub struct Checks {
    /// Nomad's own. `None` until its client has answered, and again after a restart.
    polled: Option<Polled>,
    answered_at: Time,
    passed_at: Time,
    in_consul: Option<Failing>,
    /// Its checks have passed since its tasks last started.
    has_passed: bool,
}

#[derive(Debug)]
enum Polled {
    Passing,
    Failing(Failing),
    Pending,
}

#[derive(Clone, Debug)]
pub struct Failing {
    pub check: FailedCheck,
    /// When that was first seen.
    pub since: Time,
}

#[derive(Clone, Copy, Debug)]
pub enum Health<'a> {
    Passing,
    Failing(&'a Failing),
    Unknown,
}

impl Failing {
    fn after(earlier: Option<&Self>, check: FailedCheck, now: Time) -> Self {
        Self { check, since: earlier.map_or(now, |it| it.since.min(now)) }
    }
}

impl Checks {
    /// A failure stands until a check has passed.
    pub(super) fn restart(&mut self) {
        self.has_passed = false;
        self.polled.take_if(|it| matches!(it, Polled::Passing));
    }

    fn polled_failure(&self) -> Option<&Failing> {
        if let Some(Polled::Failing(failing)) = &self.polled { Some(failing) } else { None }
    }
}

impl Allocation {
    /// As last seen, which for one that has stopped is why it never turned healthy.
    pub fn failing_check(&self) -> Option<&Failing> {
        let checks = self.checks.as_deref()?;
        checks.polled_failure().or(checks.in_consul.as_ref())
    }

    pub fn has_passed_since_start(&self) -> bool {
        self.checks.as_ref().is_some_and(|it| it.has_passed)
    }

    /// When its client last said that Nomad's checks pass.
    pub fn last_passed_at(&self) -> Option<Time> {
        self.checks.as_ref().map(|it| it.passed_at)
    }

    pub fn started_at(&self) -> Time {
        self.task_started_at.unwrap_or(self.created_at)
    }
}

impl Job {
    /// The groups that have checks and are meant to serve.
    pub fn checked_groups(&self) -> impl Iterator<Item = (&Name, &ChecksSpec, &Group)> {
        let serves = matches!(self.kind(), Some(JobKind::Service | JobKind::System));
        let specs = self.spec().filter(|_| serves && !self.is_stopped());
        specs.into_iter().flat_map(|spec| &spec.groups).filter_map(|spec| {
            let checks = spec.checks.as_deref().filter(|_| spec.count > 0)?;
            Some((&spec.name, checks, self.groups.get(&spec.name)?))
        })
    }
}

impl Group {
    pub fn running(&self) -> impl Iterator<Item = (&Id, &Allocation)> + Clone {
        self.allocations().filter(|(_, it)| it.state == AllocationState::Running)
    }

    /// One quick start does not make a slow one unusual.
    pub(super) fn note_start(&mut self, took: Duration) {
        self.usual_start = Some(self.usual_start.map_or(took, |usual| took.max(usual * 3 / 4)));
    }
}

impl Cluster {
    pub fn health<'a>(
        &self,
        spec: &ChecksSpec,
        allocation: &'a Allocation,
        now: Time,
    ) -> Health<'a> {
        let checks = allocation.checks.as_deref();
        let is_heard = self.nodes.get(&allocation.node).is_none_or(|node| !node.is_silent);
        let polled = spec.in_nomad.then(|| {
            let is_read = is_heard && self.unread(Source::NomadChecks).is_none();
            match checks.and_then(|it| it.polled.as_ref()).filter(|_| is_read) {
                Some(Polled::Passing) => Health::Passing,
                Some(Polled::Failing(failing)) => Health::Failing(failing),
                Some(Polled::Pending) | None => Health::Unknown,
            }
        });
        let in_consul = spec.in_consul.then(|| match checks.and_then(|it| it.in_consul.as_ref()) {
            _ if self.critical.is_none() => Health::Unknown,
            Some(failing) => Health::Failing(failing),
            None if allocation.started_at() + REGISTRATION > now => Health::Unknown,
            None => Health::Passing,
        });
        match (polled, in_consul) {
            (Some(failing @ Health::Failing(_)), _) | (_, Some(failing @ Health::Failing(_))) => {
                failing
            }
            // A source that is turned off must not keep the other from ever passing.
            (Some(Health::Passing), _) if self.is_off(Source::Consul) => Health::Passing,
            (_, Some(Health::Passing)) if self.is_off(Source::NomadChecks) => Health::Passing,
            (Some(Health::Unknown), _) | (_, Some(Health::Unknown)) => Health::Unknown,
            _ => Health::Passing,
        }
    }

    /// Whether a result would tell nothing new, so that a capture can do without it.
    pub fn is_known(&self, target: &CheckTarget, result: &CheckResult) -> bool {
        let group = self.jobs.get(&target.job).and_then(|job| job.groups.get(&target.group));
        let Some(allocation) = group.and_then(|it| it.allocation(&target.allocation)) else {
            return true;
        };
        let is_silent = self.nodes.get(&allocation.node).is_some_and(|node| node.is_silent);
        let polled = allocation.checks.as_ref().and_then(|it| it.polled.as_ref());
        self.unread(Source::NomadChecks).is_none()
            && match (result, polled) {
                (CheckResult::Unanswered, _) => is_silent,
                _ if is_silent => false,
                (CheckResult::Passing { .. }, Some(Polled::Passing))
                | (CheckResult::Pending, Some(Polled::Pending)) => true,
                (CheckResult::Failing(check), Some(Polled::Failing(known))) => {
                    *check == known.check
                }
                _ => false,
            }
    }

    pub(super) fn apply_check(&mut self, target: CheckTarget, result: CheckResult, now: Time) {
        let is_known = self.is_known(&target, &result);
        self.set_unread(Source::NomadChecks, None, now);
        let Some(job) = self.jobs.get_mut(&target.job) else { return };
        let Some(group) = job.groups.get_mut(&target.group) else { return };
        let Some(allocation) = group.allocation(&target.allocation) else { return };
        let (started_at, node) = (allocation.started_at(), allocation.node.clone());
        let Some(checks) = group.checks_mut(&target.allocation) else { return };
        let is_silent = result == CheckResult::Unanswered;
        let mut took = None;
        match result {
            // Nomad keeps a result through a restart, and dates it to the second.
            CheckResult::Passing { checked_at }
                if checked_at + Duration::from_secs(1) < started_at =>
            {
                checks.polled.get_or_insert(Polled::Pending);
            }
            CheckResult::Passing { .. } => {
                let was_watched = !checks.has_passed && checks.answered_at + WATCHED_CLOSELY > now;
                took = was_watched.then(|| now.since(started_at));
                (checks.polled, checks.has_passed, checks.passed_at) =
                    (Some(Polled::Passing), true, now);
            }
            CheckResult::Failing(check) => {
                checks.polled =
                    Some(Polled::Failing(Failing::after(checks.polled_failure(), check, now)));
            }
            CheckResult::Pending => checks.polled = Some(Polled::Pending),
            CheckResult::Unanswered => {}
        }
        if !is_silent {
            checks.answered_at = now;
        }
        let deadline = job
            .spec()
            .and_then(|it| it.group(&target.group)?.checks.as_ref())
            .map(|it| it.healthy_deadline);
        // A longer wait was an outage, and no start.
        if let Some((took, group)) =
            took.filter(|it| Some(*it) <= deadline).zip(job.groups.get_mut(&target.group))
        {
            group.note_start(took);
        }
        if let Some(known) = self.nodes.get_mut(&node)
            && std::mem::replace(&mut known.is_silent, is_silent) != is_silent
        {
            self.mark_checked(|group| !group.remaining_on(&node).is_empty());
        }
        if !is_known {
            self.news.checked.insert(target.job);
        }
    }

    pub(super) fn mark_checked(&mut self, is_concerned: impl Fn(&Group) -> bool) {
        let jobs = self.jobs.iter();
        let concerned =
            jobs.filter(|(_, job)| job.checked_groups().any(|(.., it)| is_concerned(it)));
        self.news.checked.extend(concerned.map(|(key, _)| key.clone()));
    }

    pub(super) fn apply_consul(&mut self, checks: Vec<CriticalCheck>, now: Time) {
        self.set_unread(Source::Consul, None, now);
        let mut critical = BTreeMap::<Id, Vec<FailedCheck>>::new();
        checks.into_iter().for_each(|it| critical.entry(it.allocation).or_default().push(it.check));
        if self.critical.replace(critical).is_none() {
            self.mark_checked(|_| true);
        }
        let Self { jobs, critical: Some(critical), news, .. } = self else { return };
        for (key, job) in jobs {
            let Some(spec) = job.definition.as_ref().and_then(|it| it.spec.clone()) else {
                continue;
            };
            for group in &spec.groups {
                let checks = group.checks.as_deref().filter(|it| it.in_consul);
                let Some((checks, group)) = checks.zip(job.groups.get_mut(&group.name)) else {
                    continue;
                };
                let is_concerned = |(id, it): &(&Id, &Allocation)| {
                    it.state.is_live()
                        && (it.failing_check().is_some() || critical.contains_key(id))
                };
                for id in Vec::from_iter(
                    group.allocations().filter(is_concerned).map(|(id, _)| id.clone()),
                ) {
                    if group
                        .checks_mut(&id)
                        .is_some_and(|it| it.follow_consul(critical.get(&id), checks, now))
                    {
                        news.checked.insert(key.clone());
                    }
                }
            }
        }
    }

    /// For an allocation that Consul's answer may have come before.
    pub(super) fn look_up_consul(&mut self, target: &CheckTarget, spec: &ChecksSpec, now: Time) {
        let Some(critical) = self.critical.as_ref().and_then(|it| it.get(&target.allocation))
        else {
            return;
        };
        let group =
            self.jobs.get_mut(&target.job).and_then(|job| job.groups.get_mut(&target.group));
        if let Some(checks) = group.and_then(|it| it.checks_mut(&target.allocation)) {
            checks.follow_consul(Some(critical), spec, now);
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
        let check = critical.into_iter().flatten().find(|it| !spec.ignored.contains(&it.name));
        let before = self.in_consul.take();
        self.in_consul = check.map(|it| Failing::after(before.as_ref(), it.clone(), now));
        before.as_ref().map(|it| &it.check) != check
    }

    pub(super) fn turn_back(&mut self, now: Time) {
        (self.answered_at, self.passed_at) = (self.answered_at.min(now), self.passed_at.min(now));
        let polled = if let Some(Polled::Failing(it)) = &mut self.polled { Some(it) } else { None };
        polled.into_iter().chain(&mut self.in_consul).for_each(|it| it.since = it.since.min(now));
    }
}
