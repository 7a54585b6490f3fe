//! One action's way from proposal to result.

use std::time::Duration;

use super::{Attempt, Mode, Output, Progress, Remediation, Situation};
use crate::engine::detect::rules::deployment_stalled::DEPLOYMENT_GRACE;
use crate::model::{
    Action, ActionKind, ActionObject, Decision, JobKey, Name, Outcome, Time, WriteResult,
};

/// A look is no longer fresh after this long, as when the ledger was slow to save.
const FRESH_FOR: Duration = Duration::from_secs(3);
const REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub enum Phase {
    #[default]
    Idle,
    Looking(Action, Decision),
    Saving(Action, Decision),
    Writing(Action, Decision),
}

impl Phase {
    pub fn concerns(&self, other: &Action) -> bool {
        matches!(self, Self::Saving(action, _) | Self::Writing(action, _) if action == other)
    }
}

impl Remediation {
    pub(super) fn begin(&mut self, action: Action, decision: Decision, now: Time) {
        if !matches!(self.phase, Phase::Idle) {
            return;
        }
        let may_begin = match &mut self.confirmed {
            // Each is tried once, so a rest would only skip the others.
            Some(confirmed) => confirmed.extract_if(.., |it| *it == action).count() > 0,
            None => self.rest_until <= now,
        };
        if may_begin {
            self.outputs.push(Output::Look(action.object.clone()));
            self.phase = Phase::Looking(action, decision);
        }
    }

    /// The job that a look has been asked for.
    pub fn looks_at(&self) -> Option<&JobKey> {
        match &self.phase {
            Phase::Looking(Action { object: ActionObject::Job(job), .. }, _) => Some(job),
            _ => None,
        }
    }

    /// Call once what was seen has been judged.
    pub fn looked(&mut self, seen: Result<(), String>, situation: Situation<'_>) {
        let Phase::Looking(action, decision) = self.end_phase(situation.now) else { return };
        let seen = seen.map_err(|cause| format!("its current state could not be read: {cause}"));
        match seen.and_then(|()| self.still_stands(&action, &decision, situation)) {
            Ok(reason) => self.intend(action, decision, reason, situation),
            Err(why) => self.abandon(&action, decision, &why, situation),
        }
    }

    fn end_phase(&mut self, now: Time) -> Phase {
        self.due_at = Some(now);
        std::mem::take(&mut self.phase)
    }

    /// Returns the finding's reason if this very action is still proposed for it, and allowed.
    fn still_stands(
        &self,
        action: &Action,
        decision: &Decision,
        situation: Situation<'_>,
    ) -> Result<Name, String> {
        let open = situation.detector.findings.get(&decision.finding);
        let proposal = open.and_then(|open| self.propose(open, situation));
        match open.zip(proposal.filter(|proposal| proposal.action == *action)) {
            Some((open, proposal)) => proposal.refusal.map_or(Ok(open.finding.reason.clone()), Err),
            None => Err("the problem has gone away or changed".into()),
        }
    }

    fn intend(
        &mut self,
        action: Action,
        decision: Decision,
        reason: Name,
        situation: Situation<'_>,
    ) {
        let (at, is_dry) = (situation.now, self.policy.mode == Mode::DryRun);
        let (outcome, summary) = match is_dry {
            true => (Outcome::DryRun, format!("would {} (dry run)", action.write)),
            false => (Outcome::Attempted, format!("asked Nomad to {}", action.write)),
        };
        let decision = Decision { at, outcome, summary, ..decision };
        self.memory.learn_of([Attempt {
            action: action.clone(),
            decision: decision.clone(),
            reason,
            at,
            judge_by: at + self.patience(&action, situation),
            is_dry,
            progress: Progress::Watching,
            is_unanswered: !is_dry,
        }]);
        if is_dry {
            self.decide(decision);
        } else {
            self.outputs.push(Output::Save);
            self.phase = Phase::Saving(action, decision);
        }
    }

    /// A new canary gets as long as the job itself gives one.
    fn patience(
        &self,
        action: &Action,
        Situation { cluster, detector, .. }: Situation<'_>,
    ) -> Duration {
        let patience = self.policy.patience.0;
        let ActionObject::Job(key) = &action.object else { return patience };
        let deployment = cluster.job(key).and_then(|job| job.latest_deployment());
        let groups = deployment
            .filter(|_| action.kind == ActionKind::ReplaceCanary)
            .into_iter()
            .flat_map(|it| &it.groups);
        let grace = detector.settings.thresholds(cluster, Some(key)).get(DEPLOYMENT_GRACE);
        groups.map(|group| group.progress_deadline.saturating_add(grace)).max().unwrap_or(patience)
    }

    /// The last word before the request. Unlike a page, an action never goes ahead unrecorded.
    pub fn saved(&mut self, is_saved: bool, situation: Situation<'_>) {
        let Phase::Saving(action, decision) = self.end_phase(situation.now) else { return };
        // The guards must not count the attempt against itself.
        let attempt = self.take_attempt(&action);
        let checked = if !is_saved {
            Err("the ledger could not be saved".into())
        } else if situation.now > decision.at + FRESH_FOR {
            Err("saving the ledger took so long that things may have changed".into())
        } else if self.policy.mode != Mode::Enforce {
            Err("remediation.mode has changed".into())
        } else {
            self.still_stands(&action, &decision, situation)
        };
        if let Err(why) = checked {
            return self.abandon(&action, decision, &why, situation);
        }
        self.memory.learn_of(attempt);
        self.outputs.push(Output::Write(action.clone()));
        self.phase = Phase::Writing(action, decision);
    }

    pub fn written(&mut self, result: WriteResult, situation: Situation<'_>) {
        let Phase::Writing(action, decision) = self.end_phase(situation.now) else { return };
        let (write, at) = (&action.write, situation.now);
        let attempt = self.take_attempt(&action).map(|it| Attempt { is_unanswered: false, ..it });
        match result {
            WriteResult::Accepted => {
                self.memory.learn_of(attempt);
                self.decide(decision);
            }
            WriteResult::Unclear(cause) => {
                self.memory.learn_of(attempt);
                self.decide(Decision { at, summary: unclear(&action, &cause), ..decision });
            }
            WriteResult::Refused(cause) => {
                self.memory
                    .learn_of(attempt.map(|it| Attempt { progress: Progress::Refused, ..it }));
                self.decide(decision.clone());
                let summary =
                    format!("Nomad refused to {write} ({cause}); a person has to take over");
                self.decide(Decision { at, outcome: Outcome::Failed, summary, ..decision });
            }
            WriteResult::NotSent(cause) => self.abandon(&action, decision, &cause, situation),
        }
    }

    /// For those that an earlier process recorded, and then may or may not have sent.
    pub(super) fn report_unanswered(&mut self, now: Time) {
        let is_orphan = |it: &&mut Attempt| it.is_unanswered && !self.phase.concerns(&it.action);
        let orphans = self.memory.attempts.iter_mut().filter(is_orphan).map(|attempt| {
            attempt.is_unanswered = false;
            let summary = unclear(&attempt.action, "the watchdog stopped meanwhile");
            Decision { at: now, summary, ..attempt.decision.clone() }
        });
        for decision in Vec::from_iter(orphans) {
            self.memory.is_unsaved = true;
            self.decide(decision);
        }
    }

    fn take_attempt(&mut self, action: &Action) -> Option<Attempt> {
        let position =
            self.memory.attempts.iter().position(|it| it.action == *action && !it.is_dry)?;
        self.memory.is_unsaved = true;
        Some(self.memory.attempts.remove(position))
    }

    fn abandon(
        &mut self,
        action: &Action,
        decision: Decision,
        why: &str,
        situation: Situation<'_>,
    ) {
        // If nothing has changed it would be proposed again at once, and fail the same way.
        if self.still_stands(action, &decision, situation).is_ok() {
            self.rest_until = situation.now + REST;
        }
        let summary = format!("did not {}: {why}", action.write);
        self.decide(Decision {
            at: situation.now,
            outcome: Outcome::Abandoned,
            summary,
            ..decision
        });
    }
}

fn unclear(Action { write, .. }: &Action, cause: &str) -> String {
    format!(
        "cannot tell whether Nomad took the request to {write} ({cause}); it will not be sent again"
    )
}
