//! Counters of restarts and replacements, kept for as long as a job or any child of it exists.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::EnumCount;

use super::cause::CauseKind;
use super::replacement::ReplacementKind;
use super::{Cluster, Place};
use crate::model::{JobSpec, Name, Time};

/// A job together with its periodic or dispatched children.
#[derive(Clone, Debug, Default)]
pub struct Family {
    pub(super) members: u32,
    /// The newest periodic child ever seen.
    pub last_launch: Option<Time>,
    /// Shared with snapshots, and copied only if it changes while one is being encoded.
    pub groups: Arc<BTreeMap<Name, Box<GroupTally>>>,
}

#[derive(Clone, Debug)]
pub struct GroupTally {
    pub replacements: Counters<{ ReplacementKind::COUNT }>,
    /// Boxed, like the tally itself: a map has room for eleven values, and most hold one.
    pub restarts: BTreeMap<Name, Box<Counters<{ CauseKind::COUNT }>>>,
}

#[derive(Clone, Debug)]
pub struct Counters<const CAUSES: usize> {
    pub since: Time,
    pub by_cause: [u64; CAUSES],
}

impl<const CAUSES: usize> Counters<CAUSES> {
    pub fn new(since: Time) -> Self {
        Self { since, by_cause: [0; CAUSES] }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Counted {
    Restart(Name, CauseKind),
    Replacement(usize),
}

impl Cluster {
    /// What comes while it is blind waits, since the next process would count it again.
    pub(super) fn count(&mut self, place: &Place, what: Counted, count: u32, now: Time) {
        *self.uncounted.entry((place.job.family(), place.group.clone(), what)).or_default() +=
            u64::from(count);
        if self.visibility.is_clear() {
            self.count_the_rest(now);
        }
    }

    pub(super) fn count_the_rest(&mut self, now: Time) {
        for ((job, group, what), count) in std::mem::take(&mut self.uncounted) {
            let Some(tally) = self.families.get_mut(&job).map(|it| it.group(&group, now)) else {
                continue;
            };
            match what {
                Counted::Restart(task, cause) => {
                    tally.task(&task, now).by_cause[cause as usize] += count
                }
                Counted::Replacement(cause) => tally.replacements.by_cause[cause] += count,
            }
        }
    }
}

impl Family {
    pub(super) fn group(&mut self, name: &Name, now: Time) -> &mut GroupTally {
        let new = || GroupTally { replacements: Counters::new(now), restarts: BTreeMap::new() };
        Arc::make_mut(&mut self.groups).entry(name.clone()).or_insert_with(|| new().into())
    }

    /// Starts every counter at zero, so that Prometheus sees the first restart as an increase.
    pub(super) fn start(&mut self, spec: &JobSpec, now: Time) {
        for group in &spec.groups {
            let tally = self.group(&group.name, now);
            for task in &group.tasks {
                tally.task(&task.name, now);
            }
        }
    }

    pub(super) fn turn_back(&mut self, now: Time) {
        for group in Arc::make_mut(&mut self.groups).values_mut() {
            let restarts = group.restarts.values_mut().map(|counters| &mut counters.since);
            restarts.chain([&mut group.replacements.since]).for_each(|at| *at = now.min(*at));
        }
    }

    /// Ends the counters of groups and tasks that the job no longer has.
    pub(super) fn end_all_but(&mut self, spec: &JobSpec) {
        Arc::make_mut(&mut self.groups).retain(|name, tally| {
            let Some(group) = spec.group(name) else { return false };
            tally.restarts.retain(|name, _| group.tasks.iter().any(|task| task.name == *name));
            true
        });
    }
}

impl GroupTally {
    pub(super) fn task(&mut self, name: &Name, now: Time) -> &mut Counters<{ CauseKind::COUNT }> {
        self.restarts.entry(name.clone()).or_insert_with(|| Counters::new(now).into())
    }
}
