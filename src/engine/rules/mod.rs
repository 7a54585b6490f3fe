//! The rules. Each looks at one subject and says what is firing; the rest is clear, unless the
//! rule says that it cannot tell.

mod advice;
mod deployment_failed;
mod deployment_stalled;
mod unexpected_replacement;
mod unexpected_restart;
mod wording;

use std::time::Duration;

use super::cluster::Cluster;
use super::{Engine, Settings, Subject, Thresholds};
use crate::model::{
    Elapsed, Finding, FindingId, FindingState, Id, JobKey, Name, Rule, Severity, Time, Trigger,
};

/// How often the durations in an open finding's text are brought up to date.
const REFRESH: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub struct Verdicts {
    pub firing: Vec<Finding>,
    /// Rules whose findings stay as they are.
    pub unknown: Vec<Rule>,
    /// When the verdicts could change with no further event.
    pub recheck_at: Option<Time>,
}

pub fn judge(engine: &Engine, subject: &Subject) -> Verdicts {
    let Engine { cluster, episodes, settings, now, .. } = engine;
    let open = engine.findings.of(subject);
    let mut judge = Judge {
        cluster,
        settings,
        thresholds: settings.thresholds,
        open,
        now: *now,
        verdicts: Verdicts::default(),
    };
    let Subject::Job(key) = subject;
    if let Some(job) = cluster.job(key) {
        deployment_stalled::judge(&mut judge, key, job);
        deployment_failed::judge(&mut judge, key, job);
    }
    if let Some(episodes) = episodes.of(key) {
        unexpected_restart::judge(&mut judge, key, episodes);
        unexpected_replacement::judge(&mut judge, key, episodes);
    }
    judge.verdicts
}

/// What a rule may consult, and where it leaves its verdicts.
struct Judge<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    thresholds: Thresholds,
    /// The subject's findings so far.
    open: &'a [Finding],
    now: Time,
    verdicts: Verdicts,
}

/// A finding, less what follows from its rule and subject.
#[derive(Default)]
struct Draft {
    reason: &'static str,
    trigger: Option<Trigger>,
    /// A warning if not given.
    severity: Option<Severity>,
    group: Option<Name>,
    task: Option<Name>,
    node: Option<Name>,
    summary: String,
    started_at: Time,
    evidence: Vec<String>,
    next_steps: Vec<String>,
    /// Below the UI's address.
    path: String,
}

impl Judge<'_> {
    /// Whether `deadline` has passed. If not, the subject is judged again when it does.
    fn is_past(&mut self, deadline: Time) -> bool {
        if deadline > self.now {
            self.recheck_at(deadline);
        }
        deadline <= self.now
    }

    fn recheck_at(&mut self, deadline: Time) {
        self.verdicts.recheck_at = self.verdicts.recheck_at.into_iter().chain([deadline]).min();
    }

    fn since(&self, time: Time) -> Elapsed {
        Elapsed(self.now.since(time))
    }

    fn node_name(&self, id: &Id) -> Name {
        self.cluster.node(id).map_or_else(|| id.short().into(), |node| node.name.clone())
    }

    /// The name of the node, if all are the same one.
    fn only_node<'n>(&self, mut nodes: impl Iterator<Item = &'n Id>) -> Option<Name> {
        let first = nodes.next()?;
        nodes.all(|node| node == first).then(|| self.node_name(first))
    }

    /// `within` tells this finding from the job's others of the same rule.
    fn fire(&mut self, rule: Rule, job: &JobKey, within: &[&str], draft: Draft) {
        let cluster = &self.settings.cluster;
        let subject = [&*job.namespace, &*job.id].into_iter().chain(within.iter().copied());
        self.verdicts.firing.push(Finding {
            id: FindingId::new(cluster, rule, subject),
            state: FindingState::Firing,
            rule,
            reason: draft.reason.into(),
            trigger: draft.trigger,
            severity: draft.severity.unwrap_or(Severity::Warning),
            cluster: cluster.clone(),
            namespace: Some(job.namespace.clone()),
            job: Some(job.id.clone()),
            group: draft.group,
            task: draft.task,
            node: draft.node,
            summary: draft.summary,
            started_at: draft.started_at,
            resolved_at: None,
            evidence: draft.evidence,
            next_steps: draft.next_steps,
            url: format!("{}/ui/{}", self.settings.ui_url, draft.path),
        });
        self.recheck_at(self.now + REFRESH);
    }
}
