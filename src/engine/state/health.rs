//! What health checks say of allocations. Nomad's servers know none of it.

use std::time::Duration;

use super::{Allocation, AllocationState, Cluster, Group, Job, Node};
use crate::model::{
    CheckResult, CheckTarget, ChecksSpec, FailedCheck, GroupSpec, Id, JobKind, Name, Source, Time,
    Unread,
};

/// Nomad registers a service with Consul a moment after its task has started.
pub const REGISTRATION: Duration = Duration::from_secs(10);
/// A first pass that was not watched for says little about how long the start took.
const WATCHED_CLOSELY: Duration = Duration::from_secs(15);
/// Checks must pass for this long before they are believed.
pub const RECOVERY: Duration = Duration::from_secs(10);
/// One request that goes unanswered may be that allocation's trouble alone.
const SILENT_AFTER: u8 = 2;
/// A refusal is that client's alone while others have answered within this.
const OTHERS_ANSWER: Duration = Duration::from_secs(30);

/// Only allocations with checks have one.
#[derive(Debug, Default)]
pub struct Checks {
    /// Nomad's own. `None` until its client has answered, and again after a restart.
    polled: Option<Polled>,
    answered_at: Time,
    passed_at: Time,
    is_unanswered: bool,
    pub(super) in_consul: Option<Box<Failing>>,
    /// Its checks have passed since its tasks last started.
    has_passed: bool,
    /// Its client may have results from before its tasks last started.
    has_restarted: bool,
}

#[derive(Debug)]
enum Polled {
    Passing { since: Time },
    Failing(Box<Failing>),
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
    /// Its client does not answer, or Consul does not list it.
    Unanswered,
}

/// What a group's checks last said, counted as they change.
#[derive(Debug, Default)]
pub(super) struct Answers {
    pub since: Time,
    /// Of the running allocations whose clients have answered since then.
    passing: u32,
    failing: u32,
    /// No answer is later.
    latest: Time,
    /// Those with an [`Allocation::failing_check`], however old.
    with_failure: u32,
}

impl From<Time> for Answers {
    fn from(since: Time) -> Self {
        Self { since, ..Self::default() }
    }
}

impl Answers {
    /// `step` is 1 to add the allocation, and -1 to take it out.
    pub fn count(&mut self, allocation: &Allocation, step: i32) {
        let Some(checks) = allocation.checks.as_deref() else { return };
        let count = |total: &mut u32| *total = total.wrapping_add_signed(step);
        self.latest = self.latest.max(checks.answered_at);
        if allocation.failing_check().is_some() {
            count(&mut self.with_failure);
        }
        let is_current = allocation.state == AllocationState::Running
            && !checks.is_unanswered
            && checks.answered_at >= self.since;
        match checks.polled {
            Some(Polled::Passing { .. }) if is_current => count(&mut self.passing),
            Some(Polled::Failing(_)) if is_current => count(&mut self.failing),
            _ => {}
        }
    }
}

impl Node {
    pub fn is_silent(&self) -> bool {
        self.unanswered >= SILENT_AFTER
    }
}

impl Failing {
    pub(super) fn after(earlier: Option<&Self>, check: FailedCheck, now: Time) -> Box<Self> {
        Box::new(Self { check, since: earlier.map_or(now, |it| it.since.min(now)) })
    }
}

impl Checks {
    /// A failure stands until a check has passed.
    pub(super) fn restart(&mut self) {
        (self.has_passed, self.has_restarted) = (false, true);
        self.polled.take_if(|it| matches!(it, Polled::Passing { .. }));
    }

    /// Returns how long the start took, if this is its first pass and that was watched for.
    fn take(
        &mut self,
        result: CheckResult,
        started_at: Time,
        is_in_sequence: bool,
        now: Time,
    ) -> Option<Duration> {
        let mut took = None;
        match result {
            // Nomad keeps a result through a restart, and dates it to the second.
            CheckResult::Passing { checked_at }
                if checked_at + Duration::from_secs(1) < started_at =>
            {
                self.polled.get_or_insert(Polled::Pending);
            }
            CheckResult::Passing { checked_at } => {
                // One from the very second of a restart may be from before it.
                let is_after_start = checked_at >= started_at || !self.has_restarted;
                let was_watched =
                    !self.has_passed && is_after_start && self.answered_at + WATCHED_CLOSELY > now;
                took = was_watched.then(|| now.since(started_at));
                let since = match self.polled {
                    Some(Polled::Passing { since }) if is_in_sequence => since,
                    _ => now,
                };
                (self.polled, self.has_passed, self.passed_at) =
                    (Some(Polled::Passing { since }), self.has_passed || is_after_start, now);
            }
            CheckResult::Failing(check) => {
                self.polled =
                    Some(Polled::Failing(Failing::after(self.polled_failure(), check, now)));
            }
            CheckResult::Pending => self.polled = Some(Polled::Pending),
            CheckResult::Unanswered | CheckResult::Refused(_) => {
                self.is_unanswered = true;
                return None;
            }
        }
        (self.answered_at, self.is_unanswered) = (now, false);
        took
    }

    fn polled_failure(&self) -> Option<&Failing> {
        if let Some(Polled::Failing(failing)) = &self.polled { Some(failing) } else { None }
    }
}

impl Allocation {
    /// As last seen, which for one that has stopped is why it never turned healthy.
    pub fn failing_check(&self) -> Option<&Failing> {
        let checks = self.checks.as_deref()?;
        checks.polled_failure().or(checks.in_consul.as_deref())
    }

    pub fn has_passed_since_start(&self) -> bool {
        self.checks.as_ref().is_some_and(|it| it.has_passed)
    }

    /// When its client last said that Nomad's checks pass.
    pub fn last_passed_at(&self) -> Option<Time> {
        self.checks.as_ref().map(|it| it.passed_at)
    }

    /// Whether two of its client's answers, [`RECOVERY`] apart, were passes with none other between.
    pub fn passes_steadily(&self) -> bool {
        self.checks.as_ref().is_some_and(|it| {
            matches!(it.polled, Some(Polled::Passing { since }) if since + RECOVERY <= it.passed_at)
        })
    }

    pub fn started_at(&self) -> Time {
        self.task_started_at().unwrap_or(self.created_at)
    }
}

impl Job {
    /// The groups that have checks and are meant to serve.
    pub fn checked_groups(&self) -> impl Iterator<Item = (&Name, &ChecksSpec, &Group)> {
        self.spec().into_iter().flat_map(|spec| &spec.groups).filter_map(|it| self.if_checked(it))
    }

    pub fn checked_group(&self, name: &str) -> Option<(&Name, &ChecksSpec, &Group)> {
        self.if_checked(self.spec()?.group(name)?)
    }

    fn if_checked<'a>(
        &'a self,
        spec: &'a GroupSpec,
    ) -> Option<(&'a Name, &'a ChecksSpec, &'a Group)> {
        let serves = matches!(self.kind(), Some(JobKind::Service | JobKind::System));
        let checks =
            spec.checks.as_deref().filter(|_| serves && !self.is_stopped() && spec.count > 0)?;
        Some((&spec.name, checks, self.groups.get(&spec.name)?))
    }
}

impl Group {
    /// Whether any allocation has an [`Allocation::failing_check`].
    pub fn has_failing_check(&self) -> bool {
        self.answers().with_failure > 0
    }

    pub fn running(&self) -> impl Iterator<Item = (&Id, &Allocation)> + Clone {
        self.allocations().filter(|(_, it)| it.state == AllocationState::Running)
    }
}

impl Cluster {
    pub fn silent_nodes(&self) -> Vec<&Id> {
        self.nodes.iter().filter(|(_, node)| node.is_silent()).map(|(id, _)| id).collect()
    }

    /// How many of the group's running allocations pass, and how many fail. A scrape asks this of
    /// every group, so they are gone through only where the counts cannot tell.
    pub fn count_health(
        &self,
        spec: &ChecksSpec,
        group: &Group,
        silent_nodes: &[&Id],
        now: Time,
    ) -> (u32, u32) {
        let one_by_one = || {
            group.running().fold((0, 0), |(passing, failing), it| {
                match self.health(spec, it, now) {
                    Health::Passing => (passing + 1, failing),
                    Health::Failing(_) => (passing, failing + 1),
                    Health::Unknown | Health::Unanswered => (passing, failing),
                }
            })
        };
        let (answers, from) = (group.answers(), self.visibility.checks_from);
        let counts = if spec.in_consul || !spec.in_nomad {
            return one_by_one();
        } else if self.unread(Source::NomadChecks).is_some() || answers.latest < from {
            (0, 0)
        } else if answers.since != from || silent_nodes.iter().any(|node| group.may_be_on(node)) {
            return one_by_one();
        } else {
            (answers.passing, answers.failing)
        };
        debug_assert_eq!(counts, one_by_one());
        counts
    }

    pub fn health<'a>(
        &self,
        spec: &ChecksSpec,
        (id, allocation): (&Id, &'a Allocation),
        now: Time,
    ) -> Health<'a> {
        let checks = allocation.checks.as_deref();
        let polled = spec.in_nomad.then(|| match checks.and_then(|it| it.polled.as_ref()) {
            _ if self.unread(Source::NomadChecks).is_some() => Health::Unknown,
            _ if checks.is_some_and(|it| it.is_unanswered)
                || self.nodes.get(&allocation.node).is_some_and(Node::is_silent) =>
            {
                Health::Unanswered
            }
            _ if checks.is_some_and(|it| it.answered_at < self.visibility.checks_from) => {
                Health::Unknown
            }
            Some(Polled::Passing { .. }) => Health::Passing,
            Some(Polled::Failing(failing)) => Health::Failing(failing),
            Some(Polled::Pending) | None => Health::Unknown,
        });
        let in_consul = spec.in_consul.then(|| match checks.and_then(|it| it.in_consul.as_ref()) {
            _ if self.consul.is_none() => Health::Unknown,
            Some(failing) => Health::Failing(failing),
            None if allocation.started_at() + REGISTRATION > now => Health::Unknown,
            None if self.is_missing_in_consul(id) => Health::Unanswered,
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
            (Some(Health::Unanswered), _) | (_, Some(Health::Unanswered)) => Health::Unanswered,
            _ => Health::Passing,
        }
    }

    /// Whether a result would tell nothing new, so that a capture can do without it.
    pub fn is_known(&self, target: &CheckTarget, result: &CheckResult) -> bool {
        let group = self.jobs.get(&target.job).and_then(|job| job.groups.get(&target.group));
        let Some((group, allocation)) =
            group.and_then(|it| Some((it, it.allocation(&target.allocation)?)))
        else {
            return true;
        };
        let Some(checks) = allocation.checks.as_deref() else { return false };
        let unanswered = self.nodes.get(&allocation.node).map_or(0, |node| node.unanswered);
        let is_unread = self.unread(Source::NomadChecks).is_some();
        match (result, &checks.polled) {
            (CheckResult::Refused(_), _) => is_unread,
            (CheckResult::Unanswered, _) => checks.is_unanswered && unanswered >= SILENT_AFTER,
            _ if is_unread
                || checks.is_unanswered
                || unanswered > 0
                || checks.answered_at < self.visibility.checks_from =>
            {
                false
            }
            (CheckResult::Passing { .. }, _) => {
                allocation.passes_steadily() && checks.passed_at > group.last_began_failing_at
            }
            (CheckResult::Pending, Some(Polled::Pending)) => true,
            (CheckResult::Failing(check), Some(Polled::Failing(known))) => *check == known.check,
            _ => false,
        }
    }

    pub(super) fn apply_check(&mut self, target: CheckTarget, result: CheckResult, now: Time) {
        let is_known = self.is_known(&target, &result);
        match &result {
            CheckResult::Refused(why) if self.checks_answered_at + OTHERS_ANSWER < now => {
                let why = Unread::Forbidden(why.clone());
                return self.set_unread(Source::NomadChecks, Some(why), now);
            }
            CheckResult::Refused(_) | CheckResult::Unanswered => {}
            _ => {
                self.checks_answered_at = now;
                self.set_unread(Source::NomadChecks, None, now);
            }
        }
        let Some(job) = self.jobs.get_mut(&target.job) else { return };
        let spec = job.spec().and_then(|it| it.group(&target.group)?.checks.as_ref());
        let deadline = spec.map(|it| it.healthy_deadline);
        let Some(group) = job.groups.get_mut(&target.group) else { return };
        let Some(allocation) = group.allocation(&target.allocation) else { return };
        let (started_at, node) = (allocation.started_at(), allocation.node.clone());
        let from = self.visibility.checks_from;
        group.count_answers_from(from);
        let taken = group.change_checks(&target.allocation, |checks| {
            let was_failing = checks.polled_failure().is_some();
            let took = checks.take(result, started_at, checks.answered_at >= from, now);
            (took, checks.is_unanswered, !was_failing && checks.polled_failure().is_some())
        });
        let Some((took, is_unanswered, began_failing)) = taken else { return };
        if began_failing {
            group.last_began_failing_at = now;
        }
        // A longer wait was an outage, and no start.
        if let Some(took) = took.filter(|it| Some(*it) <= deadline) {
            self.starts.note(&target.job, &target.group, took);
        }
        if let Some(known) = self.nodes.get_mut(&node) {
            let was_silent = known.is_silent();
            known.unanswered = if is_unanswered { known.unanswered.saturating_add(1) } else { 0 };
            if known.is_silent() != was_silent {
                self.mark_checked(|group| !group.remaining_on(&node).is_empty());
            }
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
}

impl Checks {
    pub(super) fn turn_back(&mut self, now: Time) {
        (self.answered_at, self.passed_at) = (self.answered_at.min(now), self.passed_at.min(now));
        match &mut self.polled {
            Some(Polled::Passing { since }) => *since = now.min(*since),
            Some(Polled::Failing(failing)) => failing.since = now.min(failing.since),
            Some(Polled::Pending) | None => {}
        }
        self.in_consul.iter_mut().for_each(|it| it.since = it.since.min(now));
    }
}
