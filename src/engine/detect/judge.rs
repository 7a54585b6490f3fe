//! What a rule may consult, and how it gives its verdicts.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::background::release_before;
use super::episodes::Episodes;
use super::links::{Links, Tag};
use super::tuning::{Level, Target, Thresholds};
use super::{Detector, Judgement, Open, Rule, Subject};
use crate::engine::state::{Cluster, Group, Job};
use crate::model::{
    Attachment, Cover, Evidence, FindingData, FindingId, Id, Impairment, JobKey, JobKind, Name,
    Resolution, RoutingLabels, Sentence, Severity, Step, Steps, Time, Trigger, Unsaved,
};

/// How often an open finding is judged again. Its advice can depend on other jobs and nodes.
pub const REFRESH: Duration = Duration::from_mins(1);

/// Since when each of a subject's conditions has held, for those that Nomad does not date.
pub type Conditions = BTreeMap<String, Time>;

#[derive(Debug, Default)]
pub struct Verdicts {
    pub firing: Vec<Open>,
    /// Rules whose findings stay as they are.
    pub unknown: Vec<Rule>,
    /// Single findings that stay as they are, each with since when its trouble seems to be over.
    pub kept: BTreeMap<FindingId, Option<Time>>,
    /// How findings end, where their rule knows best. Of two for one finding, the later holds.
    pub endings: Vec<(FindingId, Resolution)>,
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
    pub rule: Name,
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
    pub deployment: Option<Id>,
    pub receiver: Option<Name>,
    pub summary: Sentence,
    pub started_at: Time,
    pub evidence: Vec<Evidence>,
    pub attachments: Vec<Attachment>,
    pub steps: Vec<Step>,
    /// Below the UI's address.
    pub path: String,
    pub links: Links,
}

pub struct Judge<'a> {
    pub cluster: &'a Cluster,
    pub episodes: &'a Episodes,
    pub thresholds: Thresholds,
    pub now: Time,
    pub verdicts: Verdicts,
    /// The one that is being applied.
    rule: Rule,
    detector: &'a Detector,
    subject: &'a Subject,
    /// The subject's job, or that job's parent.
    family: Option<&'a JobKey>,
}

impl<'a> Judge<'a> {
    pub(super) fn apply_rules(
        detector: &Detector,
        cluster: &Cluster,
        subject: &Subject,
        now: Time,
        verdicts: Verdicts,
    ) -> Verdicts {
        let family = subject.job().map(JobKey::family);
        let mut judge = Judge::new(detector, cluster, subject, family.as_ref(), now);
        judge.verdicts = verdicts;
        judge.apply_each();
        judge.verdicts
    }

    pub(super) fn new(
        detector: &'a Detector,
        cluster: &'a Cluster,
        subject: &'a Subject,
        family: Option<&'a JobKey>,
        now: Time,
    ) -> Self {
        let thresholds =
            detector.settings.tuning.thresholds(Target::new(cluster, family, subject.node()));
        let (episodes, rule, verdicts) =
            (&detector.episodes, Rule::WatchdogBlind, Verdicts::default());
        Self { cluster, episodes, thresholds, now, verdicts, rule, detector, subject, family }
    }

    fn apply_each(&mut self) {
        let (cluster, subject) = (self.cluster, self.subject);
        let job = subject.job().and_then(|key| cluster.job(key));
        for rule in Rule::all() {
            self.rule = rule;
            match (rule.definition().judgement, subject, job) {
                (Judgement::Watchdog(judge), Subject::Watchdog, _)
                | (Judgement::Servers(judge), Subject::Servers, _)
                | (Judgement::Storms(judge), Subject::Storms, _) => judge(self),
                (Judgement::Job(judge), Subject::Job(key), Some(job)) => judge(self, key, job),
                (Judgement::Allocations(judge), Subject::Allocations(key), Some(job)) => {
                    judge(self, key, job)
                }
                (Judgement::Runs(judge), Subject::Job(key), _) if !key.is_child() => {
                    let runs = self.detector.runs.of(key);
                    // A purge leaves the children behind, and a capture may never show their parent.
                    let has_children =
                        || job.is_none() && cluster.unfinished_runs(key).next().is_some();
                    if runs.is_some()
                        || job.and_then(Job::kind).is_some_and(JobKind::is_batch)
                        || has_children()
                    {
                        judge(self, key, runs)
                    }
                }
                (Judgement::Episodes(judge), Subject::Job(key), _) => {
                    let Some(episodes) = self.episodes.of(key) else { continue };
                    let version = job.and_then(Job::version);
                    let standing = episodes.verdicts_hold_until(version, self.now);
                    if let Some(until) = standing.filter(|_| self.verdicts.pending.is_none()) {
                        self.cannot_tell();
                        self.recheck_at(until);
                    } else {
                        judge(self, key, episodes);
                        self.verdicts.episodes_judged_under = Some(version);
                    }
                }
                (Judgement::Node(judge), Subject::Node(id), _)
                    if self.detector.settings.owns_nodes =>
                {
                    cluster.nodes().get(id).into_iter().for_each(|node| judge(self, node))
                }
                _ => {}
            }
        }
    }

    pub fn impairments(&self) -> &'a [Impairment] {
        &self.detector.impairments
    }

    pub fn cover(&self) -> Cover {
        self.detector.cover
    }

    pub fn owns_nodes(&self) -> bool {
        self.detector.settings.owns_nodes
    }

    /// There will be no later look, so what nothing dates cannot be waited out.
    pub fn is_single_look(&self) -> bool {
        self.detector.is_single_look
    }

    /// How much older than its first sight the failure of a polled check can be.
    pub fn polling_lag(&self) -> Duration {
        self.detector.polling_lag
    }

    pub fn last_success(&self, job: &JobKey) -> Option<Time> {
        self.detector.runs.of(job)?.last_success
    }

    /// Says why that finding ends, if it does.
    pub fn ends_as(&mut self, within: &[&str], resolution: Resolution) {
        self.verdicts
            .endings
            .extend(self.open_within(within).map(|it| (it.id.clone(), resolution)));
    }

    /// Leaves that finding open as it is. Its spans of time stop at `well_since`. The first call holds.
    pub fn keep(&mut self, within: &[&str], well_since: Option<Time>) {
        if let Some(open) = self.open_within(within) {
            self.verdicts.kept.entry(open.id.clone()).or_insert(well_since);
        }
    }

    pub fn keeps(&self, within: &[&str]) -> bool {
        self.open_within(within).is_some_and(|open| self.verdicts.kept.contains_key(&open.id))
    }

    /// When this process began to watch.
    pub fn began_at(&self) -> Time {
        self.detector.began_at
    }

    /// The rule's finding so far that [`Self::fire`] would replace.
    pub fn open_within(&self, within: &[&str]) -> Option<&'a FindingData> {
        self.open_of_within(self.rule, within)
    }

    pub fn open_of_within(&self, rule: Rule, within: &[&str]) -> Option<&'a FindingData> {
        self.detector.findings.of(self.subject).next()?;
        Some(&self.detector.findings.get(&self.finding_id(rule, within))?.finding)
    }

    fn shard(&self) -> Option<&'a str> {
        self.subject.shard(&self.detector.settings)
    }

    fn finding_id(&self, rule: Rule, within: &[&str]) -> FindingId {
        self.subject.finding_id(&self.detector.settings, rule, within)
    }

    /// Leaves the rule's findings about this subject as they are.
    pub fn cannot_tell(&mut self) {
        self.verdicts.unknown.push(self.rule);
    }

    /// Whether `deadline` has passed. If not, the subject is judged again when it does.
    pub fn is_past(&mut self, deadline: Time) -> bool {
        if deadline > self.now {
            self.recheck_at(deadline);
        }
        deadline <= self.now
    }

    /// Like [`Self::is_past`], for a threshold that the rule fires at. `so_far` says what is waited out.
    pub fn is_due(&mut self, deadline: Time, so_far: impl FnOnce() -> String) -> bool {
        let is_past = self.is_past(deadline);
        if !is_past {
            self.hold_back(Some(deadline), so_far);
        }
        is_past
    }

    pub fn hold_back(&mut self, fires_at: Option<Time>, why: impl FnOnce() -> String) {
        const MOST_PENDING: usize = 100;
        let is_on = || self.rule.reasons().iter().any(|reason| self.allows(*reason));
        if self.verdicts.pending.as_ref().is_some_and(|all| all.len() < MOST_PENDING) && is_on() {
            self.verdicts.pending.get_or_insert_default().push(Pending {
                rule: self.rule.name().into(),
                summary: why(),
                fires_at,
            });
        }
    }

    pub fn recheck_at(&mut self, deadline: Time) {
        self.verdicts.recheck_at = self.verdicts.recheck_at.into_iter().chain([deadline]).min();
    }

    /// Where a threshold counts from what only a node dates, it counts from no sooner than this,
    /// since the node's clock may be slow. A single look cannot wait, and what is open need not.
    pub fn down_by(&self, name: &str, group: &Group) -> Option<Time> {
        Some(group.down_by).filter(|at| {
            *at > Time::default() && !self.is_single_look() && self.open_within(&[name]).is_none()
        })
    }

    /// Notes that `condition` holds, and returns since when. If it began unobserved, `estimate`
    /// gives the latest that it can have begun.
    pub fn held_since(
        &mut self,
        condition: String,
        estimate: impl FnOnce() -> Option<Time>,
    ) -> Time {
        let known = self
            .detector
            .conditions
            .get(self.subject)
            .and_then(|conditions| conditions.get(&condition));
        let estimate = || self.detector.was_blind.then(estimate).flatten();
        let since = known.copied().or_else(estimate).map_or(self.now, |since| since.min(self.now));
        self.verdicts.conditions.insert(condition, since);
        since
    }

    /// The rule's findings about this subject so far.
    pub fn open(&self) -> impl Iterator<Item = &'a FindingData> + use<'a> {
        self.open_of(self.rule)
    }

    pub fn open_of(&self, rule: Rule) -> impl Iterator<Item = &'a FindingData> + use<'a> {
        self.findings_of(self.subject, rule)
    }

    pub fn findings_of(
        &self,
        subject: &Subject,
        rule: Rule,
    ) -> impl Iterator<Item = &'a FindingData> + use<'a> {
        self.detector
            .findings
            .of(subject)
            .filter(move |open| open.rule == rule)
            .map(|open| &*open.finding)
    }

    /// Whether `condition` held when the subject was last judged.
    pub fn has_held(&self, condition: &str) -> bool {
        self.detector.conditions.get(self.subject).is_some_and(|all| all.contains_key(condition))
    }

    /// The same for any condition whose name begins so.
    pub fn has_held_any(&self, prefix: &str) -> bool {
        let from = (Bound::Included(prefix), Bound::Unbounded);
        let all = self.detector.conditions.get(self.subject);
        all.and_then(|all| all.range::<str, _>(from).next())
            .is_some_and(|(it, _)| it.starts_with(prefix))
    }

    /// Notes that `condition` still holds, if it did.
    pub fn keep_held(&mut self, condition: String) {
        let conditions = self.detector.conditions.get(self.subject);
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

    pub fn node_name(&self, id: &Id) -> Name {
        let name = self.cluster.node(id).map(|node| &node.name);
        name.or(self.detector.node_names.get(id)).map_or_else(|| id.short().into(), Name::clone)
    }

    pub fn thresholds_on(&self, node: &Id) -> Thresholds {
        self.detector.settings.tuning.thresholds(Target::new(self.cluster, self.family, Some(node)))
    }

    pub fn level(&self, family: Option<&JobKey>, node: Option<&Id>, reason: &str) -> Level {
        self.detector.settings.tuning.level(
            Target::new(self.cluster, family, node),
            self.rule,
            reason,
        )
    }

    pub fn is_on(&self, reason: impl Into<&'static str>, node: &Id) -> bool {
        self.level(self.family, Some(node), reason.into()) != Level::Off
    }

    /// For a rule with a lesser reason to fall back on.
    pub fn allows(&self, reason: impl Into<&'static str>) -> bool {
        self.level(self.family, self.subject.node(), reason.into()) != Level::Off
    }

    /// `within` tells this finding from the subject's others of the same rule.
    pub fn fire(&mut self, within: &[&str], mut draft: Draft) {
        let rule = self.rule;
        debug_assert!(
            rule.reasons().contains(&draft.reason),
            "{rule} has no reason {}",
            draft.reason
        );
        let settings = &self.detector.settings;
        let level = self.level(self.family, draft.node.as_ref(), draft.reason);
        let Some(severity) = level.severity(draft.severity.unwrap_or(Severity::Warning)) else {
            return;
        };
        // Where no node finding ties a mass loss together, its casualties do.
        draft.links.is_outage |= !settings.owns_nodes
            && matches!(rule, Rule::JobDegraded | Rule::UnexpectedReplacement)
            && draft.links.seeks.iter().any(|tag| matches!(tag, Tag::Node(_)));
        let (id, shard) = (self.finding_id(rule, within), self.shard());
        let mut allocations: Vec<Id> =
            draft.evidence.iter().filter_map(Evidence::allocation).cloned().collect();
        allocations.sort();
        allocations.dedup();
        let mut summary =
            shard.map(|shard| Sentence::from(format!("shard {shard}: "))).unwrap_or_default();
        summary += draft.summary;
        let is_of_kills = self.family.is_some() || rule == Rule::RestartStorm;
        let held_until = (is_of_kills && severity < Severity::Critical)
            .then(|| self.detector.kills.held_until(self.family))
            .flatten()
            .filter(|at| *at > self.now)
            .map(|at| at.min(draft.started_at + REFRESH));
        let mut finding = FindingData {
            held_until,
            trigger: draft.trigger,
            severity,
            namespace: self.family.map(|job| job.namespace.clone()),
            job: self.family.map(|job| job.id.clone()),
            group: draft.group,
            task: draft.task,
            node: draft.node.map(|id| self.node_name(&id)),
            allocations,
            deployment: draft.deployment,
            summary,
            evidence: draft.evidence,
            attachments: Unsaved(draft.attachments),
            steps: Steps(draft.steps),
            labels: settings
                .labels(self.cluster, self.family)
                .map(|labels| RoutingLabels { about_receiver: draft.receiver, ..labels }),
            meta: settings.meta(self.cluster, self.family).unwrap_or_default(),
            url: format!("{}/ui/{}", settings.ui_url, draft.path),
            ..FindingData::new(
                id,
                rule.name(),
                draft.reason,
                settings.cluster.clone(),
                draft.started_at,
            )
        };
        let job = self.family.and_then(|key| self.cluster.job(key));
        // A trigger has said what changed.
        let release =
            job.filter(|_| finding.trigger.is_none()).and_then(|it| release_before(it, &finding));
        let precedent = self.detector.precedents.of(&finding);
        finding.evidence.extend(release.into_iter().chain(precedent));
        let mut open = Open::new(rule, self.subject.clone(), finding, draft.links);
        open.thresholds = Some(rule.fingerprint(&self.thresholds));
        self.verdicts.firing.push(open);
        self.recheck_at(self.now + REFRESH);
    }
}

/// The node, if all are the same one.
pub fn only_node<'a>(mut nodes: impl Iterator<Item = &'a Id>) -> Option<Id> {
    let first = nodes.next()?;
    nodes.all(|node| node == first).then(|| first.clone())
}
