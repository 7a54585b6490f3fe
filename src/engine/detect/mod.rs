//! Judges what has changed by the rules, and folds the findings into incidents.

mod acknowledgements;
mod advice;
mod background;
mod definition;
mod episodes;
mod findings;
mod folding;
mod incident;
mod interruption;
mod judge;
mod judging;
mod kills;
mod links;
mod recoveries;
mod resolution;
pub mod rules;
mod runs;
mod subject;
pub mod tuning;
mod wait;
mod ways_out;
pub mod wording;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::acknowledgements::Acknowledgements;
pub use self::acknowledgements::{AcknowledgementChange, LASTING};
pub use self::advice::{job_page, node_page};
use self::definition::reasons;
pub use self::definition::{Definition, Judgement};
use self::episodes::{Episodes, failure_memory};
pub use self::findings::{Findings, Open};
pub use self::folding::Silenced;
pub use self::incident::{Ending, Incident, IncidentChange};
pub use self::judge::Pending;
use self::judge::{Conditions, Draft, Judge, only_node};
pub use self::judging::{Judged, NearMiss};
use self::links::capacity_tags;
use self::recoveries::Recoveries;
pub use self::rules::Rule;
pub use self::runs::Runs;
pub use self::subject::Subject;
use self::tuning::{Target, Thresholds, Tuning};
pub use self::wait::{Standing, Waiter};
use super::state::{Cluster, Timers};
use crate::model::text::redact;
use crate::model::{
    Attachment, Changes, Cover, Decision, FindingData, FindingId, Id, Impairment, JobKey, Meta,
    Name, Reader, RoutingLabels, Table, Time, content_name,
};

#[derive(Default)]
pub struct Settings {
    pub cluster: Name,
    pub shard: Option<Name>,
    pub owns_nodes: bool,
    pub ui_url: String,
    pub page_url: Option<String>,
    pub tuning: Tuning,
    /// The names by which a job can pick receivers.
    pub receivers: Vec<Name>,
    /// The keys of job meta by which receivers select.
    pub meta_keys: BTreeSet<Name>,
    /// Those that findings show.
    pub shown_meta: Vec<Name>,
}

#[derive(Default)]
pub struct Detector {
    pub settings: Settings,
    pub findings: Findings,
    /// By ID.
    pub incidents: BTreeMap<Name, Arc<Incident>>,
    pub acknowledgements: Acknowledgements,
    /// Incidents that have lost a finding since the last fold.
    shrunken: BTreeSet<Name>,
    episodes: Episodes,
    kills: kills::Kills,
    pub runs: Runs,
    pub precedents: background::Precedents,
    recoveries: Recoveries,
    pub is_single_look: bool,
    pub polling_lag: Duration,
    /// As allocations give them, for a token that may not read nodes.
    pub node_names: BTreeMap<Id, Name>,
    impairments: Vec<Impairment>,
    /// Those whose last message was delivered.
    working_receivers: Vec<Name>,
    cover: Cover,
    began_at: Time,
    conditions: BTreeMap<Subject, Conditions>,
    unsaved_conditions: BTreeSet<Subject>,
    /// Subjects to judge again. They pile up while the cluster is out of sight.
    pub(super) dirty: BTreeSet<Subject>,
    pub(super) rechecks: Timers<Subject>,
    /// What is being judged may have begun while nobody was looking.
    was_blind: bool,
}

impl Detector {
    pub fn restore(ledger: &mut Reader<'_>, now: Time) -> Self {
        let conditions =
            ledger.all(Table::Conditions).into_iter().map(|(_, record)| record).collect();
        let (findings, recoveries) = (Findings::restore(ledger), Recoveries::restore(ledger));
        Self {
            findings,
            recoveries,
            runs: Runs::restore(ledger),
            acknowledgements: Acknowledgements::restore(ledger),
            conditions,
            began_at: now,
            ..Self::default()
        }
    }

    pub fn set_cover(&mut self, cover: Cover) {
        self.cover = cover;
        self.dirty.insert(Subject::Watchdog);
    }

    pub fn set_impairments(&mut self, impairments: Vec<Impairment>, working: Vec<Name>) {
        self.working_receivers = working;
        if self.impairments != impairments {
            self.impairments = impairments;
            self.dirty.insert(Subject::Watchdog);
        }
    }

    /// Conditions come and go with every rollout, and wait for a save that has another cause.
    pub fn is_unsaved(&self) -> bool {
        !self.findings.unsaved.is_empty()
            || self.recoveries.is_unsaved
            || self.runs.is_unsaved
            || !self.acknowledgements.unsaved.is_empty()
    }

    pub fn save(&mut self, mut changes: Option<&mut Changes>) {
        self.recoveries.save(changes.as_deref_mut());
        self.runs.save(changes.as_deref_mut());
        self.acknowledgements.save(changes.as_deref_mut());
        let subjects = std::mem::take(&mut self.unsaved_conditions);
        let Some(changes) = changes else { return self.findings.unsaved.clear() };
        self.findings.save(changes);
        for subject in subjects {
            // As a `Value` its keys are sorted, so that the name does not hang on their order.
            let name = content_name(&serde_json::json!(subject));
            changes.set(Table::Conditions, &name, self.conditions.get_key_value(&subject));
        }
    }

    pub fn judge_everything_again(&mut self, cluster: &Cluster) {
        let jobs =
            cluster.jobs().map(|(key, _)| key).chain(self.episodes.iter().map(|(key, _)| key));
        self.dirty.extend(
            jobs.chain(self.recoveries.jobs()).chain(self.runs.jobs()).flat_map(Subject::of_job),
        );
        self.dirty.extend(cluster.nodes().keys().cloned().map(Subject::Node));
        self.dirty.extend(self.findings.iter().map(|open| open.subject.clone()));
        self.dirty.extend(self.conditions.keys().cloned());
        self.dirty.extend([Subject::Watchdog, Subject::Servers, Subject::Storms]);
        self.episodes.forget_verdicts();
        self.findings.fold_again(|_| true);
    }

    /// Without the delay for which a large job's changes gather.
    pub fn judge_at_once(&mut self, job: &JobKey) {
        self.dirty.insert(Subject::Allocations(job.clone()));
    }

    /// For those that a silence has begun or ceased to match.
    pub fn fold_again(&mut self, is_concerned: impl Fn(&FindingData) -> bool) {
        self.findings.fold_again(is_concerned);
    }

    /// It takes the place of the finding's last log.
    pub fn attach(&mut self, id: &FindingId, log: Attachment) {
        self.findings.change(id, |open| {
            let all = &mut Arc::make_mut(&mut open.finding).attachments.0;
            all.retain(|it| it.kind != log.kind);
            all.push(log);
        });
    }

    pub fn note_decision(&mut self, decision: &Decision) {
        let note =
            |open: &mut Open| Arc::make_mut(&mut open.finding).remediation = Some(decision.clone());
        self.findings.change(&decision.finding, note);
    }

    pub fn turn_back(&mut self, cluster: &Cluster, now: Time) {
        self.episodes.turn_back(now);
        self.runs.turn_back(now);
        self.began_at = self.began_at.min(now);
        let settings = &self.settings;
        self.findings
            .end_inherited_by(|it| now + failure_memory(&settings.thresholds(cluster, it.job())));
        self.judge_everything_again(cluster);
    }

    /// What has held for a moment has not held for longer by that.
    pub fn leap(&mut self, by: Duration, now: Time) {
        let times = self.conditions.values_mut().flat_map(|it| it.values_mut());
        times.chain([&mut self.began_at]).for_each(|since| *since = now.min(*since + by));
    }

    #[cfg(test)]
    pub fn failures_of(&self, job: &JobKey) -> usize {
        let tasks = self.episodes.of(job).into_iter().flat_map(|it| it.failures.values());
        tasks.flat_map(BTreeMap::values).map(Vec::len).sum()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.rechecks.next().into_iter().chain(self.findings.next_deadline()).min()
    }
}

impl Settings {
    pub fn thresholds(&self, cluster: &Cluster, job: Option<&JobKey>) -> Thresholds {
        self.tuning.thresholds(Target::new(cluster, job.map(JobKey::family).as_ref(), None))
    }

    /// What a finding shows of its job's meta. `None` for a job whose spec is not known.
    pub fn meta(&self, cluster: &Cluster, family: Option<&JobKey>) -> Option<Meta> {
        if family.is_none() || self.shown_meta.is_empty() {
            return Some(Meta::new());
        }
        let all = &Target::new(cluster, family, None).spec?.meta;
        let shown = self.shown_meta.iter().filter_map(|key| {
            // With its key, by which a secret can be told.
            let pair = redact(&format!("{key}: {}", all.get(key).filter(|it| !it.is_empty())?));
            let value = pair.strip_prefix(&format!("{key}: ")).unwrap_or(&pair);
            Some((key.clone(), value.into()))
        });
        Some(shown.collect())
    }

    /// `None` for a job whose spec is not known.
    pub fn labels(&self, cluster: &Cluster, family: Option<&JobKey>) -> Option<RoutingLabels> {
        if family.is_none() {
            return Some(RoutingLabels::default());
        }
        let target = Target::new(cluster, family, None);
        let meta = target.spec?.meta.iter().filter(|(key, _)| self.meta_keys.contains(*key));
        // A job that names no receiver that exists is routed as if it had named none.
        let mut receivers = target.meta().map(|meta| meta.receivers).unwrap_or_default();
        receivers.retain(|name| self.receivers.contains(name));
        Some(RoutingLabels {
            receivers,
            meta: meta.map(|(key, it)| (key.clone(), it.clone())).collect(),
            about_receiver: None,
        })
    }
}
