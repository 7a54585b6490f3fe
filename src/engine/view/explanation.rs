//! All that there is to say about one job: what happened, what was found, and who was told.
//! The JSON forms are a public interface.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{ChecksSummary, RunsSummary, View};
use crate::engine::detect::tuning::{Level, Target};
use crate::engine::detect::{Judgement, Pending, Rule, Subject, job_page, node_page};
use crate::engine::dispatch::NotificationStatus;
use crate::engine::state::{CauseKind, Job};
use crate::model::text::listed;
use crate::model::{Finding, FindingData, Id, JobKey, Name, NodeStatus, Time, TimelineEntry};

/// A parameterized job can have any number of children.
const CHILDREN_JUDGED: usize = 50;
const PENDING_SHOWN: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub namespace: Name,
    pub job: Name,
    pub url: String,
    pub kind: Option<Name>,
    pub version: Option<u64>,
    pub stopped: bool,
    /// Nomad still has it, or a child of it.
    #[serde(default)]
    pub exists: bool,
    /// Why no log is attached to its findings.
    pub logs: Option<String>,
    /// When this process began to watch.
    pub watched_since: Time,
    pub timeline: Vec<TimelineEntry>,
    pub timeline_dropped: u64,
    pub restarts: BTreeMap<Name, u64>,
    pub runs: Option<RunsSummary>,
    #[serde(default)]
    pub checks: Vec<ChecksSummary>,
    pub findings: Vec<ExplainedFinding>,
    pub pending: Vec<Pending>,
}

#[derive(Serialize, Deserialize)]
pub struct ExplainedFinding {
    pub finding: Finding,
    pub notifications: Vec<NotificationStatus>,
}

/// Its fields other than the name are `None` for a node that Nomad no longer has.
#[derive(Serialize, Deserialize)]
pub struct NodeExplanation {
    pub node: Name,
    pub id: Option<Id>,
    pub url: Option<String>,
    pub status: Option<NodeStatus>,
    pub eligible: Option<bool>,
    pub draining: Option<bool>,
    pub pool: Option<Name>,
    /// Those that have not ended.
    pub allocations: usize,
    pub findings: Vec<ExplainedFinding>,
    pub timeline: Vec<TimelineEntry>,
}

#[derive(Serialize)]
pub struct JobSummary {
    pub namespace: Name,
    pub job: Name,
    pub findings: u32,
    pub last_event_at: Option<Time>,
}

impl<'a> View<'a> {
    /// Every job but children, in no useful order.
    pub fn job_summaries(self) -> Vec<JobSummary> {
        let mut findings = BTreeMap::<_, u32>::new();
        for finding in self.finding_data() {
            *findings.entry((finding.namespace.as_ref(), finding.job.as_ref())).or_default() += 1;
        }
        let summary = |key: &JobKey| JobSummary {
            namespace: key.namespace.clone(),
            job: key.id.clone(),
            findings: findings.get(&(Some(&key.namespace), Some(&key.id))).copied().unwrap_or(0),
            last_event_at: self
                .engine
                .timelines
                .of(key)
                .and_then(|timeline| Some(timeline.entries.back()?.last_at)),
        };
        self.job_keys().map(summary).collect()
    }

    /// Of every job but children.
    pub fn job_keys(self) -> impl Iterator<Item = &'a JobKey> {
        let families = self.engine.cluster.families();
        // A failed run's finding outlasts what Nomad collects.
        let collected = self.engine.detector.runs.jobs().filter(|it| !families.contains_key(it));
        families.keys().chain(collected)
    }

    pub fn explain(self, key: &JobKey) -> Explanation {
        let (job, timeline) = (self.engine.cluster.job(key), self.engine.timelines.of(key));
        Explanation {
            namespace: key.namespace.clone(),
            job: key.id.clone(),
            url: format!("{}/ui/{}", self.engine.settings.ui_url, job_page(key, "")),
            kind: job.and_then(Job::kind).map(|kind| <&str>::from(kind).into()),
            version: job.and_then(Job::version),
            stopped: job.is_some_and(Job::is_stopped),
            exists: self.engine.cluster.families().contains_key(key),
            logs: match self.engine.settings.evidence.allows(key) {
                true => self
                    .engine
                    .logs
                    .refusal
                    .as_ref()
                    .map(|why| format!("no log can be attached: {why}")),
                false => Some(format!(
                    "no log is attached to its findings; for that, add \"{}/{}\" to evidence.logs and apply deploy/logs.policy.hcl",
                    key.namespace, key.id
                )),
            },
            watched_since: self.engine.timelines.since,
            timeline: timeline.map(|it| it.entries.clone().into()).unwrap_or_default(),
            timeline_dropped: timeline.map_or(0, |it| it.dropped),
            restarts: self.restarts_by_cause(key),
            runs: self.runs(key),
            checks: job
                .map(|job| self.checks(job, &self.engine.cluster.silent_nodes()))
                .unwrap_or_default(),
            findings: self.explain_findings(key),
            pending: self.pending(key),
        }
    }

    /// By its name, or by the start of its ID. The timeline is left to the history.
    pub fn explain_node(self, wanted: &str) -> NodeExplanation {
        let nodes = || self.engine.cluster.nodes().values().map(|node| &node.report);
        // A machine that was set up again leaves a namesake behind.
        let named = nodes().filter(|it| &*it.name == wanted).max_by_key(|it| it.create_index);
        let node = named.or_else(|| {
            nodes().find(|it| wanted.len() >= 8 && it.id.to_string().starts_with(wanted))
        });
        let name = node.map_or(wanted.into(), |it| it.name.clone());
        let groups = self.engine.cluster.jobs().flat_map(|(_, job)| job.groups.values());
        NodeExplanation {
            id: node.map(|it| it.id.clone()),
            url: node.map(|it| format!("{}/ui/{}", self.engine.settings.ui_url, node_page(&it.id))),
            status: node.map(|it| it.status),
            eligible: node.map(|it| it.eligible),
            draining: node.map(|it| it.draining),
            pool: node.map(|it| it.pool.clone()),
            allocations: node
                .map_or(0, |node| groups.map(|it| it.remaining_on(&node.id).len()).sum()),
            findings: self.explain_each(|finding| finding.node.as_ref() == Some(&name)),
            timeline: Vec::new(),
            node: name,
        }
    }

    fn restarts_by_cause(self, key: &JobKey) -> BTreeMap<Name, u64> {
        let groups =
            self.engine.cluster.families().get(key).into_iter().flat_map(|it| it.groups.values());
        let tasks = groups.flat_map(|group| group.restarts.values());
        let total = |&cause: &CauseKind| {
            let count: u64 = tasks.clone().map(|task| task.by_cause[cause as usize]).sum();
            (count > 0).then(|| (<&str>::from(cause).into(), count))
        };
        CauseKind::VARIANTS.iter().filter_map(total).collect()
    }

    fn explain_findings(self, key: &JobKey) -> Vec<ExplainedFinding> {
        self.explain_each(|it| {
            it.job.as_ref() == Some(&key.id) && it.namespace.as_ref() == Some(&key.namespace)
        })
    }

    fn explain_each(self, is_its: impl Fn(&&FindingData) -> bool) -> Vec<ExplainedFinding> {
        let mut findings: Vec<&FindingData> = self.finding_data().filter(is_its).collect();
        findings.sort_by_key(|finding| finding.urgency());
        let explain = |finding: &FindingData| ExplainedFinding {
            notifications: self.statuses(finding),
            finding: finding.at(self.now()),
        };
        findings.into_iter().map(explain).collect()
    }

    fn pending(self, key: &JobKey) -> Vec<Pending> {
        let is_unfinished = |job: &Job| job.definition.as_ref().is_none_or(|it| !it.dead);
        let children = self.engine.cluster.children(key).filter(|(_, job)| is_unfinished(job));
        let keys = [key].into_iter().chain(children.map(|(key, _)| key).take(CHILDREN_JUDGED));
        let subjects = keys.flat_map(Subject::of_job);
        let mut pending: Vec<Pending> = subjects
            .flat_map(|subject| {
                self.engine.detector.pending(&self.engine.cluster, &subject, self.now())
            })
            .collect();
        pending.sort_by_key(|it| (it.fires_at.is_none(), it.fires_at));
        pending.truncate(PENDING_SHOWN);
        pending.extend(Rule::all().filter_map(|rule| self.turned_off(key, rule)));
        pending
    }

    fn turned_off(self, key: &JobKey, rule: Rule) -> Option<Pending> {
        if matches!(
            rule.definition().judgement,
            Judgement::Node(_)
                | Judgement::Servers(_)
                | Judgement::Watchdog(_)
                | Judgement::Storms(_)
        ) {
            return None;
        }
        let level = |reason| {
            self.engine.settings.tuning.level(
                Target::new(&self.engine.cluster, Some(key), None),
                rule,
                reason,
            )
        };
        let off: Vec<_> = rule.reasons().iter().filter(|it| level(it) == Level::Off).collect();
        let summary = match off.len() {
            0 => return None,
            count if count == rule.reasons().len() => "the rule is off for this job".into(),
            count => format!("the rule is off for this job for {}", listed(off, count)),
        };
        Some(Pending { rule: rule.name().into(), summary, fires_at: None })
    }
}
