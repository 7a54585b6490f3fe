//! Whether an action helped. Nomad's answer does not settle that; only the finding's end does.

use super::{Attempt, Progress, Remediation, Situation};
use crate::engine::detect::Rule;
use crate::engine::state::Cluster;
use crate::model::{ActionKind, ActionObject, Decision, Outcome, Write};

impl Remediation {
    pub(super) fn judge_attempts(&mut self, situation: Situation<'_>) {
        for position in 0..self.memory.attempts.len() {
            let attempt = &self.memory.attempts[position];
            if attempt.progress != Progress::Watching || self.phase.concerns(&attempt.action) {
                continue;
            }
            let is_open = situation.finding(&attempt.decision.finding).is_some_and(|finding| {
                // A job that is short has not been helped by being differently short.
                finding.rule == Rule::JobDegraded || finding.reason == attempt.reason
            });
            let write = &attempt.action.write;
            let (progress, outcome, summary) = if !is_open {
                (
                    Progress::Helped,
                    Outcome::Helped,
                    format!("asked Nomad to {write}, and the problem went away"),
                )
            } else if situation.now >= attempt.judge_by
                || attempt.has_bad_successor(situation.cluster)
            {
                let next = if attempt.action.kind == ActionKind::ReplaceCanary {
                    ""
                } else {
                    "; a person has to take over"
                };
                (
                    Progress::Failed,
                    Outcome::Failed,
                    format!("asked Nomad to {write}, but that did not help{next}"),
                )
            } else {
                continue;
            };
            let (decision, is_dry) = (attempt.decision.clone(), attempt.is_dry);
            self.memory.attempts[position].progress = progress;
            self.memory.is_unsaved = true;
            if !is_dry {
                self.decide(Decision { at: situation.now, outcome, summary, ..decision });
            }
        }
    }
}

impl Attempt {
    /// The canary that took a stopped one's place has failed as well, so there is no need to wait.
    fn has_bad_successor(&self, cluster: &Cluster) -> bool {
        let (ActionObject::Job(key), Write::StopAllocations(stopped)) =
            (&self.action.object, &self.action.write)
        else {
            return false;
        };
        let Some(job) = cluster.job(key) else { return false };
        let canaries: Vec<_> = job
            .latest_deployment()
            .iter()
            .flat_map(|it| &it.groups)
            .flat_map(|group| job.canaries(group))
            .collect();
        let stopped_at = canaries
            .iter()
            .filter(|(id, _)| stopped.contains(id))
            .map(|(_, it)| it.create_index)
            .max();
        canaries.iter().any(|(_, it)| {
            it.healthy == Some(false) && stopped_at.is_some_and(|index| it.create_index > index)
        })
    }
}
