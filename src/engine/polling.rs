//! Chooses which allocation to ask about Nomad's own checks next, within a budget of requests.
//!
//! Each group has a turn, for which its allocations take turns. What is suspect goes before that,
//! and what is left of the budget goes to the groups with several allocations.

use std::collections::BTreeMap;
use std::time::Duration;

use super::state::{Allocation, AllocationState, Cluster, Group, News, RECOVERY, Timers};
use crate::model::{CheckResult, CheckTarget, Id, JobKey, Name, Observation, Time};

/// Between a group's turns, if the budget allows.
const ROUND: Duration = Duration::from_secs(10);
/// In which each of a group's allocations is asked, if the budget allows.
const SIBLINGS: Duration = Duration::from_secs(20);
/// In place of both, for the one job that someone waits for.
const CLOSE_ROUND: Duration = Duration::from_secs(2);
const AFTER_START: Duration = Duration::from_secs(1);
const WHILE_SUSPECT: Duration = Duration::from_secs(3);
/// After this long, a failure or a start has its turn like any other.
const SUSPECT_FOR: Duration = Duration::from_mins(2);
/// While turns are overdue, suspects get one request in this many.
const SUSPECTS_SHARE: u32 = 5;
const WIDE: u32 = 100;
/// Well below Nomad's limit of 100 connections from one address.
const MOST_UNDER_WAY: usize = 32;
const MOST_PER_NODE: usize = 4;
/// A client that takes this long not to answer is left alone for [`REST`].
const SLOW: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_secs(20);
/// A round may take this long before failures are taken to be older than their first sight.
const PROMPT: Duration = Duration::from_secs(20);

type GroupKey = (JobKey, Name);

#[derive(Default)]
pub struct Poller {
    /// Requests a second.
    pub rate: u32,
    /// It asks each allocation once, and stops.
    pub is_single_look: bool,
    /// In a replay the results come by themselves.
    pub is_idle: bool,
    pub is_close: bool,
    pub requests: u64,
    /// With the allocation that was asked last.
    groups: BTreeMap<GroupKey, Option<Id>>,
    turns: Timers<GroupKey>,
    siblings: Timers<GroupKey>,
    suspects: Timers<(GroupKey, Id)>,
    turns_since_suspect: u32,
    /// With the node, and since when.
    under_way: BTreeMap<Id, (Id, Time)>,
    resting: BTreeMap<Id, Time>,
    next_at: Time,
}

fn group<'a>(cluster: &'a Cluster, (job, name): &GroupKey) -> Option<&'a Group> {
    cluster.job(job)?.groups.get(name)
}

impl Poller {
    pub fn follow(&mut self, cluster: &Cluster, news: &News, now: Time) {
        for key in news.redefined.iter().filter(|key| !key.is_child()) {
            let known = self.groups.range((key.clone(), Name::default())..).map(|(it, _)| it);
            let known = known.take_while(|(job, _)| job == key).cloned();
            let checked = cluster.job(key).into_iter().flat_map(|job| job.checked_groups());
            let checked = checked.map(|(name, ..)| (key.clone(), name.clone()));
            for key in Vec::from_iter(known.chain(checked)) {
                self.follow_group(cluster, &key, now);
            }
        }
        news.checked_groups.iter().for_each(|key| self.follow_group(cluster, key, now));
        if news.checks_outdated && !self.is_idle {
            for key in self.groups.keys() {
                let running = group(cluster, key).into_iter().flat_map(Group::running);
                for (id, _) in running.filter(|(_, it)| it.failing_check().is_some()) {
                    self.suspects.no_later_than(&(key.clone(), id.clone()), now);
                }
            }
        }
        for CheckTarget { job, group, allocation } in
            news.started.iter().filter(|_| self.rate > 0 && !self.is_idle)
        {
            self.suspects.no_later_than(
                &((job.clone(), group.clone()), allocation.clone()),
                now + AFTER_START,
            );
        }
    }

    fn follow_group(&mut self, cluster: &Cluster, key: &GroupKey, now: Time) {
        let checked = cluster.job(&key.0).and_then(|job| job.checked_group(&key.1));
        if !checked.is_some_and(|(_, spec, group)| spec.in_nomad && group.live() > 0) {
            self.groups.remove(key);
            self.turns.set(key, None);
            self.siblings.set(key, None);
        } else if !self.groups.contains_key(key) {
            self.turns.set(key, Some(now));
            self.groups.insert(key.clone(), None);
        }
    }

    /// How much longer than [`PROMPT`] it takes to give each group its turn.
    pub fn lag(&self) -> Duration {
        (Duration::from_secs(self.groups.len() as u64) / self.rate.max(1)).saturating_sub(PROMPT)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let due = [self.turns.next(), self.siblings.next(), self.suspects.next()];
        let due = due.into_iter().flatten().min().filter(|_| self.may_ask())?;
        Some(due.max(self.next_at))
    }

    /// Whether a single look has more to ask or to hear.
    pub fn is_busy(&self) -> bool {
        self.next_deadline().is_some() || !self.under_way.is_empty()
    }

    fn may_ask(&self) -> bool {
        self.rate > 0 && !self.is_idle && self.under_way.len() < MOST_UNDER_WAY
    }

    pub fn poll(&mut self, cluster: &Cluster, now: Time) -> Option<CheckTarget> {
        while self.may_ask() && self.next_at <= now {
            let has_turn = self.turns.next().is_some_and(|at| at <= now);
            let is_for_suspect = !has_turn || self.turns_since_suspect + 1 >= SUSPECTS_SHARE;
            let (key, id) = if let Some((key, id)) =
                is_for_suspect.then(|| self.suspects.pop_due(now)).flatten()
            {
                self.turns_since_suspect = 0;
                let Some(id) = self.suspect(cluster, &key, id, now) else { continue };
                (key, id)
            } else {
                let key = self.turns.pop_due(now).or_else(|| self.siblings.pop_due(now))?;
                let Some(id) = self.take_turn(cluster, &key, has_turn, now) else { continue };
                self.turns_since_suspect =
                    self.turns_since_suspect.saturating_add(1).min(SUSPECTS_SHARE);
                (key, id)
            };
            let node = group(cluster, &key)?.allocation(&id)?.node.clone();
            self.under_way.insert(id.clone(), (node, now));
            // A timer that fires late costs no request, and a quiet spell saves up none.
            let step = Duration::from_secs(1) / self.rate;
            self.next_at = self.next_at.max(now - step / 2) + step;
            self.requests += 1;
            return Some(CheckTarget { job: key.0, group: key.1, allocation: id });
        }
        None
    }

    fn is_free(&self, cluster: &Cluster, id: &Id, allocation: &Allocation, now: Time) -> bool {
        let node = cluster.nodes().get(&allocation.node);
        let most = if node.is_some_and(|it| it.unanswered > 0) { 1 } else { MOST_PER_NODE };
        !self.under_way.contains_key(id)
            && node.is_none_or(|it| !it.report.is_out_of_touch())
            && self.resting.get(&allocation.node).is_none_or(|until| *until <= now)
            && self.under_way.values().filter(|(node, _)| *node == allocation.node).count() < most
    }

    fn suspect(&mut self, cluster: &Cluster, key: &GroupKey, id: Id, now: Time) -> Option<Id> {
        let allocation =
            group(cluster, key).filter(|_| self.groups.contains_key(key))?.allocation(&id)?;
        (allocation.state == AllocationState::Running).then_some(())?;
        if self.is_free(cluster, &id, allocation, now) {
            return Some(id);
        }
        self.suspects.set(&(key.clone(), id), Some(now + WHILE_SUSPECT));
        None
    }

    fn take_turn(
        &mut self,
        cluster: &Cluster,
        key: &GroupKey,
        is_own_turn: bool,
        now: Time,
    ) -> Option<Id> {
        let (group, last) = group(cluster, key).zip(self.groups.get(key))?;
        let start = last.clone().unwrap_or(Id::Uuid(uuid::Uuid::max()));
        let mut running = group
            .allocations_after(&start)
            .filter(|(id, it)| {
                it.state == AllocationState::Running
                    && !(self.is_single_look && last.as_ref().is_some_and(|last| *id <= last))
            })
            .peekable();
        let is_any_left = running.peek().is_some();
        let next =
            running.find(|(id, it)| self.is_free(cluster, id, it, now)).map(|(id, _)| id.clone());
        drop(running);
        let (turn, sibling) = match &next {
            None if self.is_single_look && !is_any_left => (None, None),
            None => (Some(now + WHILE_SUSPECT), None),
            Some(_) if self.is_single_look => (None, Some(now)),
            Some(_) if self.is_close => {
                (Some(now + CLOSE_ROUND), Some(now + CLOSE_ROUND / group.live().max(1)))
            }
            Some(_) => (Some(now + ROUND), Some(now + SIBLINGS / group.live().max(1))),
        };
        // A sibling's answer does as well as the group's own turn.
        if is_own_turn || next.is_some() {
            self.turns.set(key, turn);
        }
        self.siblings.set(key, sibling.or(turn.filter(|_| self.is_single_look && !is_own_turn)));
        if next.is_some() {
            self.groups.insert(key.clone(), next.clone());
        }
        next
    }

    /// Call before the answer is applied.
    pub fn conclude(
        &mut self,
        cluster: &Cluster,
        target: &CheckTarget,
        answer: &Observation,
        now: Time,
    ) {
        let Some((node, asked_at)) = self.under_way.remove(&target.allocation) else { return };
        let Observation::Checked { result, .. } = answer else { return };
        self.resting.retain(|_, until| *until > now);
        if *result == CheckResult::Unanswered && asked_at + SLOW <= now {
            self.resting.insert(node, now + REST);
        }
        let key = (target.job.clone(), target.group.clone());
        let Some(group) = group(cluster, &key) else { return };
        let Some(allocation) = group.allocation(&target.allocation) else { return };
        let is_failing = matches!(result, CheckResult::Failing(_));
        let failing_since = allocation.failing_check().map(|it| it.since);
        // A wide group is gone through once, and not for each of its failures.
        let were_called = group.live() > WIDE && group.last_began_failing_at + WHILE_SUSPECT > now;
        if is_failing && failing_since.is_none() && !were_called {
            let is_doubtful = |it: &Allocation| {
                it.failing_check().is_none()
                    && it.last_passed_at().is_none_or(|at| at + WHILE_SUSPECT < now)
            };
            for (id, _) in
                group.running().filter(|(id, it)| **id != target.allocation && is_doubtful(it))
            {
                // Before those that are only being asked again.
                self.suspects.no_later_than(&(key.clone(), id.clone()), Time::default());
            }
        }
        let is_starting =
            !allocation.has_passed_since_start() && allocation.started_at() + SUSPECT_FOR > now;
        let is_suspect = match result {
            CheckResult::Failing(_) => {
                failing_since.is_none_or(|at| at + SUSPECT_FOR > now) || is_starting
            }
            CheckResult::Passing { checked_at } => {
                is_starting && *checked_at < allocation.started_at()
            }
            CheckResult::Pending => is_starting,
            CheckResult::Unanswered | CheckResult::Refused(_) => false,
        };
        let is_first_pass = matches!(result, CheckResult::Passing { .. })
            && (failing_since.is_some() || is_starting);
        let suspect = (key, target.allocation.clone());
        match (is_suspect, is_first_pass) {
            _ if self.is_single_look => {}
            (true, _) => self.suspects.no_later_than(&suspect, now + WHILE_SUSPECT),
            (false, true) => self.suspects.set(&suspect, Some(now + RECOVERY)),
            (false, false) => {}
        }
    }

    pub fn turn_back(&mut self, now: Time) {
        (self.next_at, self.suspects, self.siblings, self.resting) = Default::default();
        self.groups.keys().for_each(|key| self.turns.set(key, Some(now)));
    }
}
