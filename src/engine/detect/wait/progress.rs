//! What is shown while there is no verdict.

use std::collections::BTreeSet;

use super::{Answer, Reading, Reason, Waiter};
use crate::engine::detect::{ways_out, wording};
use crate::engine::state::{Allocation, AllocationPhase, AllocationState, Trouble, Wait};
use crate::model::{Evidence, GroupSpec, GroupStanding, Id, JobKind, Name};

const ALLOCATIONS_SHOWN: usize = 3;

impl Waiter {
    pub(super) fn groups(&self, reading: &Reading<'_>) -> Vec<GroupStanding> {
        let standing = |spec: &GroupSpec| {
            let own = reading.allocations().filter(|(name, ..)| **name == spec.name);
            let is_complete =
                |it: &Allocation| it.state.phase() == AllocationPhase::Complete && !it.was_migrated;
            let deployment = reading.deployment().filter(|_| !self.is_deployed);
            let ((done, total), state) = match deployment.and_then(|it| it.group(&spec.name)) {
                Some(it) if it.awaits_promotion() => {
                    ((reading.job.good_canaries(it), it.desired_canaries), "canaries healthy")
                }
                Some(it) => ((it.healthy, it.desired), "healthy"),
                None if reading.job.kind().is_some_and(JobKind::is_batch) => {
                    let total = if reading.runs_per_node() {
                        own.clone().count() as u32
                    } else {
                        spec.count
                    };
                    ((own.filter(|(.., it)| is_complete(it)).count() as u32, total), "complete")
                }
                None if reading.runs_per_node() => {
                    let all = reading
                        .job
                        .groups
                        .get(&spec.name)
                        .into_iter()
                        .flat_map(|it| it.allocations());
                    let nodes = BTreeSet::from_iter(
                        all.filter(|(_, it)| is_wanted(it)).map(|(_, it)| &it.node),
                    );
                    ((reading.running(spec).0, nodes.len() as u32), "running")
                }
                None => (reading.running(spec), "running"),
            };
            GroupStanding { group: spec.name.clone(), done: done.min(total), total, state }
        };
        // The groups of any other version are not known.
        let spec = reading.job.spec().filter(|it| it.version == reading.version);
        spec.into_iter().flat_map(|it| &it.groups).map(standing).collect()
    }

    pub(super) fn news(&mut self, reading: &Reading<'_>) -> Vec<String> {
        let mut news = Vec::new();
        for (_, id, allocation) in reading.troubled() {
            // A check's output can change with each answer.
            let about = match allocation
                .failing_check()
                .filter(|_| allocation.state == AllocationState::Running)
            {
                Some(failing) => format!("{id} {}", failing.check.name),
                None => format!("{id} {:?}", allocation.trouble()),
            };
            if self.told.insert(about) {
                news.push(wording::allocation(reading.judge, id, allocation));
            }
        }
        // Nothing else shows these.
        let untroubled = BTreeSet::from_iter(
            reading.allocations().filter(|(.., it)| it.trouble().is_none()).map(|(_, id, _)| id),
        );
        let restarts = self
            .failures
            .iter()
            .filter(|it| !it.is_final && untroubled.contains(&it.place.allocation));
        news.extend(restarts.map(|it| {
            let (id, cause) = (it.place.allocation.short(), wording::cause(&it.cause));
            format!("task {} in allocation {id} restarted {cause}", it.task)
        }));
        if let more @ 2.. = news.len().saturating_sub(ALLOCATIONS_SHOWN) {
            news.truncate(ALLOCATIONS_SHOWN);
            news.push(format!("{more} more allocations are held up or have failed"));
        }
        news
    }
}

impl<'a> Reading<'a> {
    fn troubled(&self) -> impl Iterator<Item = (&'a Name, &'a Id, &'a Allocation)> {
        self.allocations().filter(|(.., it)| {
            let has_trouble = match it.trouble() {
                Some(Trouble::Waiting { wait: Wait::Unknown, .. }) => false,
                trouble => trouble.is_some() || it.failing_check().is_some(),
            };
            has_trouble && is_wanted(it)
        })
    }

    /// No verdict yet, with the allocations that hold it up.
    pub(super) fn under_way(&self, what: String) -> Answer {
        let (reason, mut draft) = self.say(Reason::Timeout, what);
        let is_deploying = self.deployment().is_some_and(|it| it.state.is_active());
        let slow = self.allocations().filter(|(.., it)| match it.state {
            AllocationState::Running if self.job.kind().is_some_and(JobKind::is_batch) => true,
            AllocationState::Running => is_deploying && it.healthy != Some(true),
            state => state.phase() == AllocationPhase::Pending,
        });
        let mut shown = Vec::from_iter(self.troubled().take(ALLOCATIONS_SHOWN));
        if shown.is_empty() {
            shown.extend(slow.take(ALLOCATIONS_SHOWN));
        }
        let is_batch = self.job.kind().is_some_and(JobKind::is_batch);
        draft.evidence.extend(shown.iter().map(|(_, id, it)| match it.state {
            AllocationState::Running if is_batch => {
                let what = format!("started on {}", self.judge.node_name(&it.node));
                Evidence::event(it.started_at(), id, what)
            }
            _ => wording::evidence(self.judge, id, it),
        }));
        if let Some(&(group, id, allocation)) = shown.first() {
            draft.steps.extend(ways_out::inspect(self.judge, self.key, group, (id, allocation)));
        }
        (reason, draft)
    }
}

fn is_wanted(allocation: &Allocation) -> bool {
    allocation.state.is_live()
        || matches!(allocation.state, AllocationState::Failed { wanted: true, .. })
}
