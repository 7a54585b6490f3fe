//! Which action to take, and whether the guards allow it.
//!
//! One action at a time goes through these phases, and each decides afresh: a look at the object's
//! present state, a save of the attempt to the ledger, and the write.

mod guards;
mod memory;
mod outcome;
mod phases;
mod plan;
mod policy;

use std::collections::BTreeMap;
use std::time::Duration;

use self::memory::{Attempt, Progress};
pub use self::memory::{Halt, Memory};
use self::phases::Phase;
use self::plan::Mendable;
pub use self::policy::{JobPattern, Mode, Policy};
use super::detect::{Detector, Open, Subject};
use super::dispatch::Silences;
use super::state::Cluster;
use crate::model::{
    Action, ActionKind, ActionObject, Decision, FindingData, FindingId, Outcome, Time,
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
    /// What the engine has yet to take.
    pub outputs: Vec<Output>,
    phase: Phase,
    /// No action begins before this, after one that could not go ahead.
    rest_until: Time,
    /// If set, no other action is taken.
    confirmed: Option<Vec<Action>>,
}

/// What the earlier stages know.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub cluster: &'a Cluster,
    pub detector: &'a Detector,
    pub silences: &'a Silences,
    pub now: Time,
}

pub enum Output {
    Decided(Decision),
    /// Answered by [`Remediation::looked`].
    Look(ActionObject),
    /// Answered by [`Remediation::saved`].
    Save,
    /// Answered by [`Remediation::written`].
    Write(Action),
}

impl Remediation {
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

impl<'a> Situation<'a> {
    fn remediable(self) -> impl Iterator<Item = &'a Open> {
        self.detector.findings.iter().filter(|open| Mendable::of(open).is_some())
    }

    fn finding(self, id: &FindingId) -> Option<&'a FindingData> {
        Some(&self.detector.findings.get(id)?.finding)
    }
}

impl Remediation {
    fn propose(&self, open: &Open, situation: Situation<'_>) -> Option<Proposal> {
        let (finding, object) = (
            &*open.finding,
            match &open.subject {
                Subject::Node(id) => ActionObject::Node(id.clone()),
                subject => ActionObject::Job(subject.job()?.clone()),
            },
        );
        let plan::Plan { action, harm } =
            self.plan(Mendable::of(open)?, &object, finding, situation.cluster)?;
        let refusal = harm.map(Into::into).or_else(|| self.forbids(&action, finding, situation));
        let (outcome, summary) = match &refusal {
            Some(why) => (Outcome::Refused, format!("will not {}: {why}", action.write)),
            None => (Outcome::Planned, format!("would {}", action.write)),
        };
        let decision = Decision {
            at: situation.now,
            finding: finding.id.clone(),
            namespace: finding.namespace.clone(),
            job: finding.job.clone(),
            node: finding.node.clone(),
            action: action.kind,
            outcome,
            summary,
        };
        Some(Proposal { action, decision, refusal })
    }

    /// For the findings about which nothing is being watched, the most urgent first.
    fn propose_all(&self, situation: Situation<'_>) -> Vec<Proposal> {
        let mut open: Vec<_> =
            situation.remediable().filter(|it| !self.is_watching(&it.finding.id)).collect();
        // One that keeps being abandoned must not take every turn.
        open.sort_by_cached_key(|Open { finding, .. }| {
            let abandoned =
                finding.remediation.as_ref().filter(|it| it.outcome == Outcome::Abandoned);
            (abandoned.map(|it| it.at), finding.urgency())
        });
        open.into_iter().filter_map(|open| self.propose(open, situation)).collect()
    }

    /// What it would do about each finding, with the action itself where nothing forbids it.
    pub fn proposals(&self, situation: Situation<'_>) -> Vec<(Decision, Option<Action>)> {
        let proposals = self.propose_all(situation).into_iter();
        let proposals =
            proposals.map(|it| (it.decision, it.refusal.is_none().then_some(it.action)));
        let watched = self.attempts().filter(|attempt| attempt.progress == Progress::Watching);
        proposals.chain(watched.map(|attempt| (attempt.decision.clone(), None))).collect()
    }

    /// Records each new refusal, and starts on the most urgent action that is allowed.
    pub fn consider(&mut self, situation: Situation<'_>, has_news: bool) {
        let now = situation.now;
        let is_due = self.due_at.take_if(|at| *at <= now).is_some();
        if self.policy.mode == Mode::Off || !(has_news || is_due) {
            return;
        }
        let is_watching = self.attempts().any(|attempt| attempt.progress == Progress::Watching);
        self.due_at =
            (is_watching || situation.remediable().next().is_some()).then_some(now + RECONSIDER);
        if !situation.cluster.visibility.is_clear() {
            return;
        }
        self.report_unanswered(now);
        self.judge_attempts(situation);
        self.forget_old_attempts(situation);
        // Proposals rest on the last decision about each finding, which must be in place first.
        if !self.outputs.is_empty() {
            self.due_at = Some(now);
            return;
        }
        for Proposal { action, decision, refusal } in self.propose_all(situation) {
            let last = situation.finding(&decision.finding).and_then(|it| it.remediation.as_ref());
            // That it was tried says no more than how it went, which is on record.
            let is_told = last.is_some_and(|last| {
                last.summary == decision.summary
                    || (last.outcome.is_news() && last.action == action.kind)
            });
            if refusal.is_none() {
                self.begin(action, decision, now);
            } else if !is_told {
                self.decide(decision);
            }
        }
    }

    /// Another process's ledger still has those that this one has judged and forgotten.
    pub fn learn_of(&mut self, attempts: Vec<Attempt>, situation: Situation<'_>) {
        self.memory.learn_of(attempts.into_iter().map(|it| Attempt { is_unanswered: false, ..it }));
        self.forget_old_attempts(situation);
    }

    fn forget_old_attempts(&mut self, situation: Situation<'_>) {
        let is_open = |id: &FindingId| situation.finding(id).is_some();
        self.memory.forget_old_attempts(is_open, self.policy.cooldown.0, situation.now);
    }

    fn decide(&mut self, decision: Decision) {
        *self.counts.entry((decision.action, decision.outcome)).or_default() += 1;
        self.outputs.push(Output::Decided(decision));
    }

    /// From now on, takes no action but these, and tries each once.
    pub fn confirm_only(&mut self, actions: Vec<Action>, now: Time) {
        (self.confirmed, self.phase, self.due_at) = (Some(actions), Phase::Idle, Some(now));
    }

    pub fn is_by_hand(&self) -> bool {
        self.confirmed.is_some()
    }
}
