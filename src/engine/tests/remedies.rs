//! Takes remediation through its steps against a [`World`].

use super::world::*;
use crate::model::*;

impl World {
    /// Enforcing for every job in the default namespace, with `extra` keys of `[remediation]`.
    pub fn enforcing(extra: &str) -> Self {
        Self::with(tuned(&format!(
            "[remediation]\nmode = 'enforce'\njobs = ['default/*']\n{extra}"
        )))
    }

    /// Answers a request to look with the truth. Returns whether an intent followed.
    pub fn look(&mut self) -> bool {
        if self.harness.wants_look().is_some() {
            self.harness.handle_look(self.now, Ok(self.listing()));
        }
        self.harness.has_intent()
    }

    /// Lets time pass, and returns the actions taken. Nomad accepts them, to no effect.
    pub fn actions_within(&mut self, duration: std::time::Duration) -> Vec<ActionKind> {
        let (end, mut taken) = (self.now + duration, Vec::new());
        while self.now < end {
            self.wait(SECOND * 10);
            while let Some(action) =
                self.look().then(|| self.harness.release_action(self.now, true)).flatten()
            {
                self.harness.handle_write(self.now, WriteResult::Accepted);
                taken.push(action.kind);
            }
        }
        taken
    }

    pub fn trail(&self) -> Vec<(ActionKind, Outcome)> {
        self.harness.view().trail().map(|decision| (decision.action, decision.outcome)).collect()
    }

    /// Nothing is done within a quarter of an hour, for a reason that mentions `why`.
    #[track_caller]
    pub fn assert_refuses(&mut self, why: &str) {
        assert_eq!(self.actions_within(MINUTE * 15), []);
        let trail = Vec::from_iter(self.harness.view().trail());
        assert_eq!(
            trail.iter().filter(|decision| decision.summary.contains(why)).count(),
            1,
            "{trail:#?}"
        );
    }

    pub fn fail_deployment(&mut self, job: &str) {
        let failure =
            DeploymentFailure { cause: FailureCause::Requested, rollback: Rollback::NotAskedFor };
        self.deployment(job, |it| it.status = DeploymentStatus::Failed(failure));
    }
}
