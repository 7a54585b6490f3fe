//! What a rule may consult, and how it gives its verdicts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::findings::{Links, Open, Tag};
use crate::engine::state::Cluster;
use crate::engine::tuning::{Level, Target, Thresholds};
use crate::engine::{Engine, Subject};
use crate::model::{
    Elapsed, Finding, FindingId, Id, JobKey, Name, Rule, Severity, Step, Steps, Time, Trigger,
};

/// How often the durations in an open finding's text are brought up to date.
pub const REFRESH: Duration = Duration::from_mins(1);

/// Since when each of a subject's conditions has held, for those that Nomad does not date.
pub type Conditions = BTreeMap<String, Time>;

#[derive(Debug, Default)]
pub struct Verdicts {
    pub firing: Vec<Open>,
    /// Rules whose findings stay as they are.
    pub unknown: Vec<Rule>,
    /// Single findings that stay as they are.
    pub kept: Vec<FindingId>,
    pub conditions: Conditions,
    /// When the verdicts could change with no further event.
    pub recheck_at: Option<Time>,
    /// The job's version, if its episodes were judged afresh.
    pub episodes_judged_under: Option<Option<u64>>,
    /// `None` unless someone has asked, so that judging spends nothing on their wording.
    pub pending: Option<Vec<Pending>>,
}

/// Why a rule says nothing so far. The JSON form is a public interface.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pending {
    pub rule: Rule,
    pub summary: String,
    /// When it will fire if nothing changes.
    pub fires_at: Option<Time>,
}

/// A finding, less what follows from its rule and subject.
#[derive(Default)]
pub struct Draft {
    pub reason: &'static str,
    pub trigger: Option<Trigger>,
    /// A warning if not given. Tuning has the last word.
    pub severity: Option<Severity>,
    pub group: Option<Name>,
    pub task: Option<Name>,
    pub node: Option<Id>,
    pub summary: String,
    pub started_at: Time,
    pub evidence: Vec<String>,
    pub steps: Vec<Step>,
    /// Below the UI's address.
    pub path: String,
    pub links: Links,
}

pub struct Judge<'a> {
    pub cluster: &'a Cluster,
    pub thresholds: Thresholds,
    pub now: Time,
    pub verdicts: Verdicts,
    engine: &'a Engine,
    subject: &'a Subject,
    /// The subject's job, or that job's parent.
    family: Option<&'a JobKey>,
}

impl<'a> Judge<'a> {
    pub fn new(
        engine: &'a Engine,
        subject: &'a Subject,
        family: Option<&'a JobKey>,
        verdicts: Verdicts,
    ) -> Self {
        let node = if let Subject::Node(id) = subject { Some(id) } else { None };
        let thresholds = engine.settings.tuning.thresholds(engine.cluster.target(family, node));
        Self {
            cluster: &engine.cluster,
            thresholds,
            now: engine.now,
            verdicts,
            engine,
            subject,
            family,
        }
    }

    /// Whether `deadline` has passed. If not, the subject is judged again when it does.
    pub fn is_past(&mut self, deadline: Time) -> bool {
        if deadline > self.now {
            self.recheck_at(deadline);
        }
        deadline <= self.now
    }

    /// Like [`Self::is_past`], for a threshold that `rule` fires at. `so_far` says what is waited out.
    pub fn is_due(&mut self, rule: Rule, deadline: Time, so_far: impl FnOnce() -> String) -> bool {
        let is_past = self.is_past(deadline);
        if !is_past {
            self.hold_back(rule, Some(deadline), so_far);
        }
        is_past
    }

    pub fn hold_back(&mut self, rule: Rule, fires_at: Option<Time>, why: impl FnOnce() -> String) {
        const MOST_PENDING: usize = 100;
        let is_on = || rule.reasons().iter().any(|reason| self.allows(rule, reason));
        if self.verdicts.pending.as_ref().is_some_and(|all| all.len() < MOST_PENDING) && is_on() {
            self.verdicts.pending.get_or_insert_default().push(Pending {
                rule,
                summary: why(),
                fires_at,
            });
        }
    }

    pub fn recheck_at(&mut self, deadline: Time) {
        self.verdicts.recheck_at = self.verdicts.recheck_at.into_iter().chain([deadline]).min();
    }

    /// Notes that `condition` holds, and returns since when. If it began unobserved, `estimate`
    /// gives the latest that it can have begun.
    pub fn held_since(
        &mut self,
        condition: String,
        estimate: impl FnOnce() -> Option<Time>,
    ) -> Time {
        let known = self
            .engine
            .conditions
            .get(self.subject)
            .and_then(|conditions| conditions.get(&condition));
        let estimate = || self.engine.was_blind.then(estimate).flatten();
        let since = known.copied().or_else(estimate).map_or(self.now, |since| since.min(self.now));
        self.verdicts.conditions.insert(condition, since);
        since
    }

    /// The subject's findings of this rule so far.
    pub fn open(&self, rule: Rule) -> impl Iterator<Item = &'a Finding> + use<'a> {
        self.engine.findings.of(self.subject).filter(move |finding| finding.rule == rule)
    }

    /// Notes that `condition` still holds, if it did.
    pub fn keep_held(&mut self, condition: String) {
        let conditions = self.engine.conditions.get(self.subject);
        if let Some(&since) = conditions.and_then(|conditions| conditions.get(&condition)) {
            self.verdicts.conditions.insert(condition, since);
        }
    }

    /// Whether `condition` has begun, now or earlier. It lasts for as long as a rule keeps asking.
    pub fn has_begun(&mut self, condition: String, begins: bool) -> bool {
        match begins {
            true => _ = self.held_since(condition.clone(), || None),
            false => self.keep_held(condition.clone()),
        }
        self.verdicts.conditions.contains_key(&condition)
    }

    pub fn since(&self, time: Time) -> Elapsed {
        Elapsed(self.now.since(time))
    }

    pub fn node_name(&self, id: &Id) -> Name {
        self.cluster.node(id).map_or_else(|| id.short().into(), |node| node.name.clone())
    }

    fn target(&self, node: Option<&Id>) -> Target<'a> {
        self.cluster.target(self.family, node)
    }

    pub fn thresholds_on(&self, node: &Id) -> Thresholds {
        self.engine.settings.tuning.thresholds(self.target(Some(node)))
    }

    pub fn is_on(&self, rule: Rule, reason: &str, node: &Id) -> bool {
        self.engine.settings.tuning.level(self.target(Some(node)), rule, reason) != Level::Off
    }

    /// For a rule with a lesser reason to fall back on.
    pub fn allows(&self, rule: Rule, reason: &str) -> bool {
        let node = if let Subject::Node(id) = self.subject { Some(id) } else { None };
        self.engine.settings.tuning.level(self.target(node), rule, reason) != Level::Off
    }

    /// `within` tells this finding from the subject's others of the same rule.
    pub fn fire(&mut self, rule: Rule, within: &[&str], mut draft: Draft) {
        debug_assert!(
            rule.reasons().contains(&draft.reason),
            "{rule} has no reason {}",
            draft.reason
        );
        let settings = &self.engine.settings;
        let level = settings.tuning.level(self.target(draft.node.as_ref()), rule, draft.reason);
        let Some(severity) = level.severity(draft.severity.unwrap_or(Severity::Warning)) else {
            return;
        };
        // Where no node finding ties a mass loss together, its casualties do.
        draft.links.is_outage |= !settings.owns_nodes
            && matches!(rule, Rule::JobDegraded | Rule::UnexpectedReplacement)
            && draft.links.seeks.iter().any(|tag| matches!(tag, Tag::Node(_)));
        let node_id =
            if let Subject::Node(id) = self.subject { Some(id.to_string()) } else { None };
        let shard = settings
            .shard
            .as_deref()
            .filter(|_| matches!(self.subject, Subject::Watchdog | Subject::Storms));
        let job = self.subject.job().into_iter().flat_map(|job| [&*job.namespace, &*job.id]);
        let id = FindingId::new(
            &settings.cluster,
            rule,
            job.chain(node_id.as_deref()).chain(shard).chain(within.iter().copied()),
        );
        let finding = Finding {
            trigger: draft.trigger,
            severity,
            namespace: self.family.map(|job| job.namespace.clone()),
            job: self.family.map(|job| job.id.clone()),
            group: draft.group,
            task: draft.task,
            node: draft.node.map(|id| self.node_name(&id)),
            summary: shard.map(|shard| format!("shard {shard}: ")).unwrap_or_default()
                + &draft.summary,
            evidence: draft.evidence,
            steps: Steps(draft.steps),
            url: format!("{}/ui/{}", settings.ui_url, draft.path),
            ..Finding::new(id, rule, draft.reason, settings.cluster.clone(), draft.started_at)
        };
        self.verdicts.firing.push(Open::new(finding, draft.links));
        self.recheck_at(self.now + REFRESH);
    }
}
