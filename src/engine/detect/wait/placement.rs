//! When a lack of room ends a wait.

use super::{Answer, Reading, Reason};
use crate::engine::detect::advice::{look, mend};
use crate::engine::detect::{ways_out, wording};
use crate::engine::state::{AllocationPhase, Unplaced};
use crate::model::{Elapsed, Evidence, Goal, JobKind, Name, Time};

impl<'a> Reading<'a> {
    /// A job that runs on every node is not meant for those that its constraints rule out.
    pub(super) fn unplaced(&self) -> impl Iterator<Item = (&'a Name, &'a Unplaced)> {
        let groups = self.job.groups.keys();
        let all = groups.filter_map(|name| Some((name, self.job.placement_failure(name)?)));
        let counts_all = !self.runs_per_node() || self.is_nowhere();
        all.filter(move |(_, Unplaced { failure, .. })| {
            counts_all || !failure.exhausted.is_empty() || !failure.quotas.is_empty()
        })
    }

    pub(super) fn has_room(&self) -> bool {
        self.unplaced().all(|(_, it)| it.failure.exhausted.is_empty())
    }

    /// For a job that runs on every node.
    fn is_nowhere(&self) -> bool {
        // For these, one that has ended has still had its place.
        let counts_all = self.job.kind().is_some_and(JobKind::is_batch)
            || self.deployment().is_some_and(|it| it.state.is_active());
        let mut groups = self.job.spec().into_iter().flat_map(|it| &it.groups);
        groups.any(|it| it.count > 0)
            && !self.allocations().any(|(.., it)| counts_all || it.state.is_live())
    }

    /// A failure once the scheduler has found no place for long enough, and until then a wait.
    pub(super) fn lack_of_place(&self, goal: &Goal) -> Option<Answer> {
        let Self { judge, key, job, version, .. } = *self;
        let unplaced = self.unplaced().min_by_key(|(_, it)| it.since);
        let (what, since) = match unplaced {
            Some((group, it)) => {
                let why = wording::placement_failure(&it.failure);
                (
                    format!("there is no place for group {group} of version {version}: {why}"),
                    it.since,
                )
            }
            // Their schedulers do not try again by themselves.
            None if self.runs_per_node() && self.scheduling.has_given_up => {
                let what = format!("the scheduler gave up on placing version {version}");
                let (reason, mut draft) = self.say(Reason::Unplaced, what);
                draft.steps.push(mend("job eval", key, &[&key.id], "has the scheduler try again"));
                return Some((reason, draft));
            }
            None if self.runs_per_node() && self.is_nowhere() && !self.scheduling.has_pending => {
                let what = format!(
                    "version {version} runs on no node: none that is ready and eligible \
                     fits its datacenters, pool and constraints"
                );
                (what, job.spec()?.submitted_at.unwrap_or_default())
            }
            None => return None,
        };
        let since = self.last_made_room().fold(since, Time::max);
        // Nomad does not come back to a sysbatch run that no node fitted.
        let is_final = job.kind() == Some(JobKind::SystemBatch)
            && !self.scheduling.has_pending
            && job.definition.as_ref().is_some_and(|it| it.dead);
        let has_failed =
            is_final || (!self.may_make_room() && since + goal.placement_timeout <= judge.now);
        let (reason, mut draft) =
            self.say(if has_failed { Reason::Unplaced } else { Reason::Timeout }, what);
        draft.steps.extend(unplaced.map(|(_, it)| look("eval status", key, &[&it.evaluation])));
        if has_failed && !is_final {
            draft.evidence.push(Evidence::note(format!(
                "that has been so for {}; on a cluster that scales out, raise --placement-timeout",
                Elapsed(judge.now.since(since))
            )));
            let has_none = !self.allocations().any(|(.., it)| it.state.is_live());
            draft.steps.extend(ways_out::revert(key, job).filter(|_| has_none));
        }
        Some((reason, draft))
    }

    /// The job's own allocations free what they hold as they end.
    fn may_make_room(&self) -> bool {
        let is_batch = self.job.kind() == Some(JobKind::Batch);
        let mut groups = self.job.groups.values();
        groups.any(|it| it.count(AllocationPhase::Stopping) > 0 || (is_batch && it.live() > 0))
    }

    fn last_made_room(&self) -> impl Iterator<Item = Time> {
        let placed = self.allocations().map(|(.., it)| it.created_at);
        let all = self.job.groups.values().flat_map(|it| it.allocations());
        placed.chain(all.filter_map(|(_, it)| it.state.ended_at()))
    }
}
