//! One action's way from proposal to result.

use std::time::Duration;

use super::{Attempt, Mode, Progress};
use crate::engine::{Engine, Subject};
use crate::model::{
    Action, ActionKind, ActionObject, ChangeEvent, Decision, Finding, Name, Observation, Outcome,
    Time, WriteResult,
};

/// A look is no longer fresh after this long, as when the ledger was slow to save.
const FRESH_FOR: Duration = Duration::from_secs(3);
const REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub enum Step {
    #[default]
    Idle,
    /// `is_taken`: the caller has been told what to do next.
    Looking {
        action: Action,
        decision: Decision,
        is_taken: bool,
    },
    Intended {
        action: Action,
        decision: Decision,
        is_taken: bool,
    },
    Writing {
        action: Action,
        decision: Decision,
    },
}

impl Step {
    pub fn concerns(&self, other: &Action) -> bool {
        matches!(self, Self::Intended { action, .. } | Self::Writing { action, .. } if action == other)
    }
}

impl Engine {
    pub(super) fn begin(&mut self, action: Action, decision: Decision) {
        let remediation = &mut self.remediation;
        if !matches!(remediation.step, Step::Idle) {
            return;
        }
        let may_begin = match &mut remediation.confirmed {
            // Each is tried once, so a rest would only skip the others.
            Some(confirmed) => confirmed.extract_if(.., |it| *it == action).count() > 0,
            None => remediation.rest_until <= self.now,
        };
        if may_begin {
            remediation.step = Step::Looking { action, decision, is_taken: false };
        }
    }

    pub fn poll_look(&mut self) -> Option<ActionObject> {
        let Step::Looking { action, is_taken: is_taken @ false, .. } = &mut self.remediation.step
        else {
            return None;
        };
        *is_taken = true;
        Some(action.object.clone())
    }

    pub fn handle_look(&mut self, now: Time, seen: Result<Vec<Observation>, String>) {
        self.set_time(now);
        let Step::Looking { action, decision, .. } = &self.remediation.step else { return };
        let (action, decision) = (action.clone(), decision.clone());
        let checked = seen.map_err(|cause| format!("it could not be looked at: {cause}")).and_then(
            |observations| {
                // A big job's allocations are otherwise scanned only after a delay.
                if let ActionObject::Job(key) = &action.object {
                    self.dirty.insert(Subject::Allocations(key.clone()));
                }
                self.handle_observations(now, observations);
                self.still_stands(&action, &decision)
            },
        );
        match checked {
            Ok(reason) => self.intend(action, decision, reason),
            Err(why) => self.abandon(&action, decision, &why),
        }
        self.go_on();
    }

    /// Returns the finding's reason if this very action is still proposed for it, and allowed.
    fn still_stands(&self, action: &Action, decision: &Decision) -> Result<Name, String> {
        let changed = || "the trouble has ended or changed".to_owned();
        let (subject, finding) = self
            .remediable()
            .find(|(_, finding)| finding.id == decision.finding)
            .ok_or_else(changed)?;
        let proposal = self
            .propose(subject, finding)
            .filter(|proposal| proposal.action == *action)
            .ok_or_else(changed)?;
        proposal.refusal.map_or(Ok(finding.reason.clone()), Err)
    }

    fn intend(&mut self, action: Action, decision: Decision, reason: Name) {
        let is_dry = self.remediation.policy.mode == Mode::DryRun;
        let (outcome, summary) = match is_dry {
            true => (Outcome::DryRun, format!("would {} (dry run)", action.write)),
            false => (Outcome::Attempted, format!("asked Nomad to {}", action.write)),
        };
        let decision = Decision { at: self.now, outcome, summary: summary.clone(), ..decision };
        let (at, judge_by) = (self.now, self.now + self.patience(&action));
        let attempt = Attempt {
            action: action.clone(),
            decision: decision.clone(),
            reason,
            at,
            judge_by,
            is_dry,
            progress: Progress::Watching,
        };
        self.remediation.memory.attempts.push(attempt);
        self.record(decision.clone(), outcome, summary);
        self.remediation.step =
            if is_dry { Step::Idle } else { Step::Intended { action, decision, is_taken: false } };
    }

    /// A new canary gets as long as the job itself gives one.
    fn patience(&self, action: &Action) -> Duration {
        let patience = self.remediation.policy.patience.0;
        let ActionObject::Job(key) = &action.object else { return patience };
        let deployment = self.cluster.job(key).and_then(|job| job.latest_deployment());
        let groups = deployment
            .filter(|_| action.kind == ActionKind::ReplaceCanary)
            .into_iter()
            .flat_map(|it| &it.groups);
        let grace =
            self.settings.tuning.thresholds(self.cluster.target(Some(key), None)).deployment_grace;
        groups.map(|group| group.progress_deadline.saturating_add(grace)).max().unwrap_or(patience)
    }

    pub fn poll_intent(&mut self) -> bool {
        let Step::Intended { is_taken, .. } = &mut self.remediation.step else { return false };
        !std::mem::replace(is_taken, true)
    }

    /// The last word before the request. `is_recorded`: the ledger with the intent in it is saved.
    pub fn release_action(&mut self, now: Time, is_recorded: bool) -> Option<Action> {
        self.handle_time(now);
        let Step::Intended { action, decision, .. } = &self.remediation.step else { return None };
        let (action, decision) = (action.clone(), decision.clone());
        // The guards must not count the attempt against itself.
        let attempt = self.take_attempt(&action)?;
        let checked = if !is_recorded {
            Err("the ledger could not be saved".into())
        } else if now > decision.at + FRESH_FOR {
            Err("too long has passed since it was looked at".into())
        } else if self.remediation.policy.mode != Mode::Enforce {
            Err("remediation.mode has changed".into())
        } else {
            self.still_stands(&action, &decision)
        };
        if let Err(why) = checked {
            self.abandon(&action, decision, &why);
            self.go_on();
            return None;
        }
        self.remediation.memory.attempts.push(attempt);
        self.announce_change(&decision);
        self.remediation.step = Step::Writing { action: action.clone(), decision };
        Some(action)
    }

    fn announce_change(&mut self, decision: &Decision) {
        let Some(finding) = self.findings.get(&decision.finding) else { return };
        let Finding { namespace, job, node, url, .. } = finding.clone();
        let subject = job.as_deref().or(node.as_deref()).unwrap_or_default();
        let summary = format!("{subject}: nomad-watchdog {}", decision.summary);
        let change = ChangeEvent { at: self.now, namespace, job, summary, url };
        self.router.announce(&change, &self.cluster);
    }

    pub fn handle_write(&mut self, now: Time, result: WriteResult) {
        self.set_time(now);
        let Step::Writing { action, decision } = std::mem::take(&mut self.remediation.step) else {
            return;
        };
        let write = &action.write;
        match result {
            WriteResult::Accepted => {}
            WriteResult::Unclear(cause) => {
                let summary = format!(
                    "cannot tell whether Nomad took the request to {write} ({cause}); it is watched, not sent again"
                );
                // It was counted as an attempt already.
                self.put_on_record(Decision { at: now, summary, ..decision });
            }
            WriteResult::Refused(cause) => {
                let attempt = self
                    .take_attempt(&action)
                    .map(|attempt| Attempt { progress: Progress::Refused, ..attempt });
                self.remediation.memory.attempts.extend(attempt);
                self.record(
                    decision,
                    Outcome::Failed,
                    format!("Nomad refused to {write} ({cause}); a person has to take over"),
                );
            }
            WriteResult::NotSent(cause) => {
                self.take_attempt(&action);
                self.abandon(&action, decision, &cause);
            }
        }
        self.go_on();
    }

    fn take_attempt(&mut self, action: &Action) -> Option<Attempt> {
        let attempts = &mut self.remediation.memory.attempts;
        attempts
            .iter()
            .rposition(|attempt| attempt.action == *action)
            .map(|position| attempts.remove(position))
    }

    fn abandon(&mut self, action: &Action, decision: Decision, why: &str) {
        self.remediation.step = Step::Idle;
        // If nothing has changed it would be proposed again at once, and fail the same way.
        if self.still_stands(action, &decision).is_ok() {
            self.remediation.rest_until = self.now + REST;
        }
        self.record(decision, Outcome::Abandoned, format!("did not {}: {why}", action.write));
    }

    fn go_on(&mut self) {
        self.remediation.due_at = Some(self.now);
        self.handle_time(self.now);
    }
}
