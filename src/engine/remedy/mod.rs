//! Which action to take, and whether the guards allow it.
//!
//! One action at a time goes through these steps, and each one decides afresh:
//!
//! 1. [`Engine::poll_look`] asks for the object's present state, which [`Engine::handle_look`] takes.
//! 2. [`Engine::poll_intent`] says that the attempt is in the ledger, which must now be saved.
//! 3. [`Engine::release_action`] hands over the write, and [`Engine::handle_write`] takes its result.

mod guards;
mod memory;
mod outcome;
mod plan;
mod policy;
mod steps;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use self::memory::{Attempt, Progress};
pub use self::memory::{Halt, Memory};
pub use self::policy::{Mode, Policy};
use self::steps::Step;
use super::{Engine, Subject};
use crate::model::{
    Action, ActionKind, ActionObject, Decision, Finding, FindingId, Outcome, Sight, Time,
};

/// Guards depend on time and on the whole cluster, so they are tried again at this interval.
const RECONSIDER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Remediation {
    pub policy: Policy,
    pub memory: Memory,
    pub counts: BTreeMap<(ActionKind, Outcome), u64>,
    pub due_at: Option<Time>,
    /// The end of a storm that another process has seen.
    pub storm_until: Time,
    step: Step,
    /// No action begins before this, after one that could not go ahead.
    rest_until: Time,
    /// If set, no other action is taken.
    confirmed: Option<Vec<Action>>,
    decisions: VecDeque<Decision>,
}

impl Remediation {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// A dry run keeps to limits of its own, and uses up none of the real ones.
    fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.memory
            .attempts
            .iter()
            .filter(|attempt| !attempt.is_dry || self.policy.mode == Mode::DryRun)
    }

    fn would_try(&self, action: &Action) -> bool {
        let is_repeat = |attempt: &Attempt| {
            (attempt.action.kind, &attempt.action.case) == (action.kind, &action.case)
        };
        self.policy.actions.contains(&action.kind) && !self.attempts().any(is_repeat)
    }

    fn is_watching(&self, finding: &FindingId) -> bool {
        self.attempts().any(|attempt| {
            attempt.progress == Progress::Watching && attempt.decision.finding == *finding
        })
    }
}

/// An action for a finding, and why not, if it may not be taken.
struct Proposal {
    action: Action,
    decision: Decision,
    refusal: Option<String>,
}

impl Engine {
    fn remediable(&self) -> impl Iterator<Item = (&Subject, &Finding)> {
        self.findings.with_subjects().filter(|(_, finding)| plan::has_remedy(finding))
    }

    fn propose(&self, subject: &Subject, finding: &Finding) -> Option<Proposal> {
        let object = match subject {
            Subject::Node(id) => ActionObject::Node(id.clone()),
            subject => ActionObject::Job(subject.job()?.clone()),
        };
        let plan::Plan { action, harm } = self.remediation.plan(&object, finding, &self.cluster)?;
        let refusal = harm.map(Into::into).or_else(|| self.forbids(&action, finding));
        let (outcome, summary) = match &refusal {
            Some(why) => (Outcome::Refused, format!("will not {}: {why}", action.write)),
            None => (Outcome::Planned, format!("would {}", action.write)),
        };
        let Finding { namespace, job, node, .. } = finding.clone();
        let decision = Decision {
            at: self.now,
            finding: finding.id.clone(),
            namespace,
            job,
            node,
            action: action.kind,
            outcome,
            summary,
        };
        Some(Proposal { action, decision, refusal })
    }

    /// What it would do about each finding, with the action itself where nothing forbids it.
    pub fn proposals(&self) -> Vec<(Decision, Option<Action>)> {
        let waiting = |finding: &Finding| self.remediation.is_watching(&finding.id);
        let proposals = self
            .remediable()
            .filter(|(_, finding)| !waiting(finding))
            .filter_map(|(it, finding)| self.propose(it, finding));
        let watched =
            self.remediation.attempts().filter(|attempt| attempt.progress == Progress::Watching);
        let proposals =
            proposals.map(|it| (it.decision, it.refusal.is_none().then_some(it.action)));
        proposals.chain(watched.map(|attempt| (attempt.decision.clone(), None))).collect()
    }

    /// Records each new refusal, and starts on the most urgent action that is allowed.
    pub(super) fn consider_remedies(&mut self, has_news: bool) {
        let is_due = self.remediation.due_at.take_if(|at| *at <= self.now).is_some();
        if self.remediation.policy.mode == Mode::Off || !(has_news || is_due) {
            return;
        }
        let is_watching =
            self.remediation.attempts().any(|attempt| attempt.progress == Progress::Watching);
        self.remediation.due_at =
            (is_watching || self.remediable().next().is_some()).then_some(self.now + RECONSIDER);
        if self.sight != Sight::Clear {
            return;
        }
        self.judge_attempts();
        self.forget_old_attempts();

        let mut findings: Vec<_> = self
            .remediable()
            .filter(|(_, finding)| !self.remediation.is_watching(&finding.id))
            .collect();
        // One that keeps being abandoned must not take every turn.
        findings.sort_by_key(|(_, finding)| {
            let abandoned =
                finding.remediation.as_ref().filter(|it| it.outcome == Outcome::Abandoned);
            (abandoned.map(|it| it.at), finding.urgency())
        });
        let proposals: Vec<Proposal> = findings
            .into_iter()
            .filter_map(|(subject, finding)| self.propose(subject, finding))
            .collect();
        for Proposal { action, decision, refusal } in proposals {
            let last = self
                .findings
                .get(&decision.finding)
                .and_then(|finding| finding.remediation.as_ref());
            // That it was tried says no more than how it went, which is on record.
            let is_told = last.is_some_and(|last| {
                last.summary == decision.summary
                    || (last.outcome.is_news() && last.action == action.kind)
            });
            if refusal.is_none() {
                self.begin(action, decision);
            } else if !is_told {
                let summary = decision.summary.clone();
                self.record(decision, Outcome::Refused, summary);
            }
        }
    }

    pub(super) fn forget_old_attempts(&mut self) {
        let Remediation { memory, policy, .. } = &mut self.remediation;
        memory.forget_old_attempts(
            |id| self.findings.get(id).is_some(),
            policy.cooldown.0,
            self.now,
        );
    }

    fn record(&mut self, about: Decision, outcome: Outcome, summary: String) {
        let decision = Decision { at: self.now, outcome, summary, ..about };
        *self.remediation.counts.entry((decision.action, outcome)).or_default() += 1;
        self.put_on_record(decision);
    }

    fn put_on_record(&mut self, decision: Decision) {
        self.findings.set_remediation(&decision);
        self.tracer.note_decision(&decision);
        self.timelines.note_decision(&decision, &self.cluster);
        self.remediation.memory.add_to_trail(decision.clone());
        self.remediation.decisions.push_back(decision);
        self.revision += 1;
    }

    /// The next decision, for the log.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.remediation.decisions.pop_front()
    }

    pub fn remediation(&self) -> (Mode, &Memory) {
        (self.remediation.policy.mode, &self.remediation.memory)
    }

    /// Sets or clears the kill switch. It also stops an action that is decided and not yet sent.
    pub fn set_halt(&mut self, halt: Option<Halt>) {
        self.remediation.memory.halt = halt;
        self.revision += 1;
    }

    /// From now on, takes no action but these, and tries each once.
    pub fn confirm_only(&mut self, actions: Vec<Action>) {
        self.remediation.confirmed = Some(actions);
        self.remediation.step = Step::Idle;
        self.remediation.due_at = Some(self.now);
    }
}
