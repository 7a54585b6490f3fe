//! Marks the subjects that changes concern, and judges them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::findings::GATHERING;
use super::judge::{REFRESH, Verdicts};
use super::links::Tag;
use super::rules::batch_failed;
use super::rules::job_degraded::{self, JOB_DEGRADED};
use super::rules::node_stuck;
use super::runs::EndedRun;
use super::tuning::{EVENT_QUIET, Target};
use super::{Conditions, Detector, Judge, Open, Pending, Rule, Subject, subject};
use crate::engine::state::{Change, Cluster, News, Replacement};
use crate::model::{FindingData, FindingId, JobKey, Name, Resolution, Time};

/// Every rollout leaves a group short for a moment.
const SHORTEST_NEAR_MISS: Duration = Duration::from_secs(15);

/// A job's unfinished runs are scanned no more often for their own changes.
const RUNS_GATHER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Judged {
    /// Each subject that was judged, with its findings that opened, changed or resolved.
    pub subjects: Vec<(Subject, Vec<Arc<FindingData>>)>,
    /// Why each finding that resolved or became less severe did.
    pub endings: BTreeMap<FindingId, Resolution>,
    pub near_misses: Vec<NearMiss>,
    pub meta_mistakes: Vec<String>,
}

/// A group was short of its count, and whole again before that made a finding.
#[derive(Clone, Debug)]
pub struct NearMiss {
    pub job: JobKey,
    pub group: Name,
    pub since: Time,
    pub threshold: Duration,
}

impl Detector {
    pub fn judge(&mut self, cluster: &Cluster, news: &News, now: Time) -> Judged {
        let mut judged = Judged::default();
        self.mark(cluster, news, now);
        for key in &news.new_meta {
            let meta = Target::new(cluster, Some(key), None).meta();
            let mistakes = meta.iter().flat_map(|meta| meta.mistakes(&self.settings.receivers));
            judged
                .meta_mistakes
                .extend(mistakes.map(|it| format!("job {}/{}: {it}", key.namespace, key.id)));
        }
        while let Some(subject) = self.rechecks.pop_due(now) {
            self.dirty.insert(subject);
        }
        // While blind every other rule's answer is unknown, which neither opens nor resolves.
        let is_clear = cluster.visibility.is_clear();
        while self.dirty.first().is_some_and(|it| is_clear || *it == Subject::Watchdog)
            && let Some(subject) = self.dirty.pop_first()
        {
            self.judge_subject(cluster, subject, now, &mut judged);
        }
        self.was_blind &= !is_clear;
        judged
    }

    /// What the rules have noticed and do not report, as it has not reached a threshold.
    pub fn pending(&self, cluster: &Cluster, subject: &Subject, now: Time) -> Vec<Pending> {
        let asking = Verdicts { pending: Some(Vec::new()), ..Verdicts::default() };
        Judge::apply_rules(self, cluster, subject, now, asking).pending.unwrap_or_default()
    }

    fn mark(&mut self, cluster: &Cluster, news: &News, now: Time) {
        self.was_blind |= news.was_blind;
        if news.was_long_blind {
            self.unsaved_conditions.extend(std::mem::take(&mut self.conditions).into_keys());
        }
        self.dirty.extend(news.sight_changed.then_some(Subject::Watchdog));
        self.dirty.extend(news.servers_changed.then_some(Subject::Servers));
        for change in &news.changes {
            let job = match change {
                Change::Run(run) => Some(self.add_run(cluster, run.into(), now)),
                Change::Unplaced(run) => Some(self.add_run(cluster, run.into(), now)),
                Change::Restart(restart) => {
                    // A job that is part of a storm already only prolongs it.
                    let tag = Tag::Storm(restart.place.job.family(), restart.cause.kind().into());
                    match self.findings.explains_among_many(&Subject::Storms, &tag) {
                        true => self.rechecks.no_later_than(&Subject::Storms, now + GATHERING),
                        false => _ = self.dirty.insert(Subject::Storms),
                    }
                    self.episodes.add_restart(restart, now)
                }
                Change::Replacement(it) if !self.ends_a_shortage(cluster, it, now) => {
                    self.episodes.add_replacement(it, now)
                }
                _ => None,
            };
            self.dirty.extend(job.map(Subject::Job));
        }
        for failure in &news.failures {
            self.episodes.add_failure(failure, cluster, now);
            if !self.was_blind
                && let Some(other) =
                    self.kills.add(cluster, (&failure.place, &failure.task, &failure.cause), now)
            {
                self.episodes.forget_verdicts_of(&other);
                self.dirty.insert(Subject::Job(other));
            }
            self.dirty.insert(Subject::Job(failure.place.job.family()));
        }
        for key in &news.purged {
            self.runs.remove(key);
        }
        for hook in &news.hooks {
            let quiet = self.settings.thresholds(cluster, Some(&hook.place.job)).get(EVENT_QUIET);
            self.dirty.extend(self.episodes.add_hook(hook, quiet, now).map(Subject::Job));
        }
        for key in &news.runs {
            let subject = Subject::Job(key.clone());
            match self.was_blind {
                true => _ = self.dirty.insert(subject),
                false => self.rechecks.no_later_than(&subject, now + RUNS_GATHER),
            }
        }
        for key in &news.checked {
            self.mark_allocations(cluster, key, now);
            // A deployment's finding names the check that holds it up.
            let subject = Subject::Job(key.clone());
            if self.episodes.note_unready(cluster, key, now)
                || self.findings.of(&subject).next().is_some()
            {
                self.dirty.insert(subject);
            }
        }
        // A client can answer for a restart that it has yet to tell the servers of.
        for key in BTreeSet::from_iter(news.started.iter().map(|it| &it.job)) {
            self.episodes.note_unready(cluster, key, now);
        }
        self.dirty.extend(news.nodes.iter().cloned().map(Subject::Node));
        // A driver that has stopped can be what is behind a storm.
        let mut nodes = news.nodes.iter().filter_map(|id| cluster.nodes().get(id));
        if nodes.any(|it| it.lost_drivers().next().is_some()) {
            self.dirty.insert(Subject::Storms);
        }
        for key in &news.jobs {
            if key.is_child() && cluster.job(key).is_none() && self.drop_subjects(key) {
                continue;
            }
            self.mark_allocations(cluster, key, now);
            self.dirty.insert(Subject::Job(key.clone()));
        }
    }

    /// Returns the job that it counts for.
    fn add_run(&mut self, cluster: &Cluster, run: EndedRun, now: Time) -> JobKey {
        let family = run.job.family();
        let parent = cluster.job(&family).and_then(|it| it.definition.as_ref());
        let parent_index = parent.filter(|_| run.job.is_child()).map(|it| it.create_index);
        self.runs.add(EndedRun { parent_index, ..run }, self.began_at, now);
        self.episodes.forget_verdicts_of(&family);
        family
    }

    fn mark_allocations(&mut self, cluster: &Cluster, key: &JobKey, now: Time) {
        let subject = Subject::Allocations(key.clone());
        match subject::scan_delay(cluster, key).filter(|_| !self.was_blind && !self.is_single_look)
        {
            Some(delay) => self.rechecks.no_later_than(&subject, now + delay),
            None => _ = self.dirty.insert(subject),
        }
    }

    fn ends_a_shortage(&self, cluster: &Cluster, replacement: &Replacement, now: Time) -> bool {
        let place = &replacement.place;
        let thresholds = || self.settings.thresholds(cluster, Some(&place.job));
        self.has_shortage(&Subject::Allocations(place.job.clone()), &place.group)
            && job_degraded::ends_a_shortage(replacement, cluster, &thresholds(), now)
    }

    fn has_shortage(&self, subject: &Subject, group: &str) -> bool {
        let id = subject.finding_id(&self.settings, Rule::JobDegraded, &[group]);
        self.findings.get(&id).is_some()
    }

    /// Returns whether nothing about a child that is gone was left to judge. Else children would
    /// pile up for as long as the cluster is out of sight.
    fn drop_subjects(&mut self, key: &JobKey) -> bool {
        let subjects = Subject::of_job(key);
        let is_settled = subjects.iter().all(|subject| {
            self.findings.of(subject).next().is_none() && !self.conditions.contains_key(subject)
        });
        for subject in subjects.iter().filter(|_| is_settled) {
            self.dirty.remove(subject);
            self.rechecks.set(subject, None);
        }
        is_settled
    }

    fn judge_subject(
        &mut self,
        cluster: &Cluster,
        subject: Subject,
        now: Time,
        judged: &mut Judged,
    ) {
        let (mut recovery_at, mut runs_ended) = (None, None);
        if let Subject::Job(key) = &subject {
            recovery_at = self.forget_recovered(key, cluster, now);
            let thresholds = || self.settings.thresholds(cluster, Some(key));
            if self.runs.of(key).is_some() {
                let next;
                (runs_ended, next) =
                    batch_failed::settle(&mut self.runs, key, cluster, &thresholds(), now);
                recovery_at = recovery_at.into_iter().chain(next).min();
                runs_ended.inspect(|_| self.episodes.forget_verdicts_of(key));
            }
            if self.episodes.expire(key, cluster.families().contains_key(key), now, thresholds) {
                self.dirty.insert(Subject::Storms);
            }
        }
        let Verdicts {
            firing,
            unknown,
            kept,
            endings: told,
            conditions,
            recheck_at,
            episodes_judged_under,
            ..
        } = Judge::apply_rules(self, cluster, &subject, now, Verdicts::default());
        judged.near_misses.extend(self.near_misses(cluster, &subject, &conditions, now));
        self.set_conditions(&subject, conditions);

        let told = BTreeMap::from_iter(told);
        let fired = BTreeMap::from_iter(firing.iter().map(|it| (&it.finding.id, &*it.finding)));
        let (mut endings, mut recovered, mut excused) = (BTreeMap::new(), Vec::new(), Vec::new());
        for open in self.findings.of(&subject) {
            let next = fired.get(&open.finding.id).copied();
            let is_kept = unknown.contains(&open.rule) || kept.contains_key(&open.finding.id);
            if next.map_or(is_kept, |next| next.severity >= open.finding.severity) {
                continue;
            }
            // A run's restarts end with the failure that they were part of.
            let is_of_run = open.rule == Rule::BatchFailed || open.ends_at().is_some();
            let of_run = runs_ended.filter(|_| is_of_run);
            let told = told.get(&open.finding.id).copied();
            let resolution = self.resolution(open, next, of_run.or(told), cluster, now);
            if next.is_none() && resolution == Resolution::Expired && open.has_time_left(now) {
                continue;
            }
            endings.insert(open.finding.id.clone(), resolution);
            if resolution == Resolution::Recovered && job_degraded::is_down(&open.finding) {
                recovered.extend(open.finding.job_key().zip(open.finding.group.clone()));
            }
            if resolution == Resolution::Recovered && node_stuck::is_of_driver(&open.finding) {
                excused.extend(self.casualties_of(open));
            }
        }
        recovered.iter().for_each(|(job, group)| self.begin_recovery(job, group, now));
        excused.iter().for_each(|(job, group)| self.excuse(job, group, now));
        kept.iter().for_each(|(id, well_since)| self.findings.set_well_since(id, *well_since, now));
        let transitions = self.findings.update(&subject, firing, &endings, now);
        judged.endings.extend(endings);
        if transitions.iter().any(|it| it.rule == Rule::JobDegraded && it.is_firing())
            && subject.job().is_some_and(|key| self.awaits_scheduler_unexplained(cluster, key))
        {
            self.dirty.insert(Subject::Servers);
        }
        transitions.iter().for_each(|finding| self.precedents.note_end(finding));
        let resolved = transitions.iter().filter(|finding| !finding.is_firing());
        self.shrunken.extend(resolved.filter_map(|finding| finding.incident_id.clone()));
        self.label(cluster, &subject);

        let recheck_at = recheck_at
            .into_iter()
            .chain(self.findings.inherited_until(&subject))
            .chain(recovery_at)
            .min();
        self.rechecks.set(&subject, recheck_at);
        // Rules consult the open findings, so a transition can change the next verdict.
        if let Some((key, version)) = subject.job().zip(episodes_judged_under)
            && transitions.is_empty()
        {
            let until = recheck_at.into_iter().fold(now + REFRESH, Time::min);
            self.episodes.note_judged(key, version, until);
        }
        judged.subjects.push((subject, transitions));
    }

    /// To judge the scheduler takes a pass over its whole queue, which each job in it must not cost.
    fn awaits_scheduler_unexplained(&self, cluster: &Cluster, key: &JobKey) -> bool {
        let tag = Tag::Hindered(key.family());
        let mut stalls = self.findings.of(&Subject::Servers);
        cluster.queue.waiting.contains_key(key) && !stalls.any(|it| it.links.offers.contains(&tag))
    }

    /// Brings the labels and meta up to date on findings that stay open without being fired again.
    fn label(&mut self, cluster: &Cluster, subject: &Subject) {
        let relabelled = |open: &Open| {
            let labels = self.settings.labels(cluster, open.finding.job_key().as_ref());
            let labels = Some(labels.or(open.finding.labels.clone()).unwrap_or_default());
            let meta = self.settings.meta(cluster, open.finding.job_key().as_ref());
            let meta = meta.unwrap_or_else(|| open.finding.meta.clone());
            (labels != open.finding.labels || meta != open.finding.meta)
                .then(|| (open.finding.id.clone(), labels, meta))
        };
        let open = self.findings.of(subject).filter(|open| open.rule != Rule::WatchdogImpaired);
        for (id, labels, meta) in Vec::from_iter(open.filter_map(relabelled)) {
            self.findings.change(&id, |open| {
                let finding = Arc::make_mut(&mut open.finding);
                (finding.labels, finding.meta) = (labels, meta);
            });
        }
    }

    fn set_conditions(&mut self, subject: &Subject, conditions: Conditions) {
        let conditions = Some(conditions).filter(|it| !it.is_empty());
        if self.conditions.get(subject) != conditions.as_ref() {
            self.unsaved_conditions.insert(subject.clone());
            match conditions {
                Some(conditions) => self.conditions.insert(subject.clone(), conditions),
                None => self.conditions.remove(subject),
            };
        }
    }

    /// `conditions` are those that hold now, and are not yet stored.
    fn near_misses(
        &self,
        cluster: &Cluster,
        subject: &Subject,
        conditions: &Conditions,
        now: Time,
    ) -> Vec<NearMiss> {
        let Some((job, before)) = subject.job().zip(self.conditions.get(subject)) else {
            return Vec::new();
        };
        let missed = job_degraded::ended_shortages(before, conditions).filter(|&(group, since)| {
            since + SHORTEST_NEAR_MISS <= now && !self.has_shortage(subject, group)
        });
        let near_miss = |(group, since): (&str, Time)| {
            let threshold = self.settings.thresholds(cluster, Some(job)).get(JOB_DEGRADED);
            NearMiss { job: job.clone(), group: group.into(), since, threshold }
        };
        missed.map(near_miss).collect()
    }
}
