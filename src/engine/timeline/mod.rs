//! What has happened to each job, for people to read. No rule depends on it, and the ledger does
//! not hold it.

mod rollouts;
mod wording;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use self::rollouts::Seen;
use super::dispatch::{DeliveryOutcome, FateKind};
use super::rules::{self, Conditions};
use super::state::{Cluster, News};
use super::{Engine, Subject};
use crate::model::{
    Decision, EntryKind, Finding, JobKey, Message, Name, NotificationKind, Rule, Time,
    TimelineEntry,
};

/// Shared out among the jobs, within the two bounds below.
const ENTRIES_KEPT: usize = 200_000;
const FEWEST_PER_JOB: usize = 16;
const MOST_PER_JOB: usize = 200;
/// Like events further apart than this are told apart.
const RUN_GAP: Duration = Duration::from_mins(10);
/// Every rollout leaves a group short for a moment.
const SHORTEST_NEAR_MISS: Duration = Duration::from_secs(15);

/// By job, with children under their parent. A timeline ends with its job.
#[derive(Debug, Default)]
pub struct Timelines {
    pub since: Time,
    by_job: BTreeMap<JobKey, Timeline>,
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// Oldest first.
    pub entries: VecDeque<TimelineEntry>,
    pub dropped: u64,
    seen: Seen,
}

impl Timeline {
    fn add(&mut self, entry: TimelineEntry, limit: usize) {
        if let Some(run) = self.run_of(&entry) {
            run.count += entry.count;
            run.last_at = run.last_at.max(entry.at);
            return;
        }
        while self.entries.len() >= limit {
            self.entries.pop_front();
            self.dropped += 1;
        }
        let position = self.entries.partition_point(|other| other.at <= entry.at);
        self.entries.insert(position, entry);
    }

    /// A change to the job ends a run, since what follows may be its doing.
    fn run_of(&mut self, entry: &TimelineEntry) -> Option<&mut TimelineEntry> {
        let repeats = matches!(entry.kind, EntryKind::Restart | EntryKind::Replacement)
            || entry.cause.as_deref() == Some(FateKind::Failing.into());
        let is_change = |kind| matches!(kind, EntryKind::Version | EntryKind::Scale);
        let since_change =
            self.entries.iter_mut().rev().take_while(|other| repeats && !is_change(other.kind));
        since_change
            .filter(|other| other.at <= entry.at + RUN_GAP && entry.at <= other.last_at + RUN_GAP)
            .find(|other| other.summary == entry.summary)
    }
}

impl Timelines {
    pub fn of(&self, family: &JobKey) -> Option<&Timeline> {
        self.by_job.get(family)
    }

    fn limit(&self) -> usize {
        (ENTRIES_KEPT / self.by_job.len().max(1)).clamp(FEWEST_PER_JOB, MOST_PER_JOB)
    }

    fn add(&mut self, job: &JobKey, entry: TimelineEntry, cluster: &Cluster) {
        let (family, limit) = (job.family(), self.limit());
        if cluster.families().contains_key(&family) {
            self.by_job.entry(family).or_default().add(entry, limit);
        }
    }

    fn add_about(
        &mut self,
        (namespace, id): (&Option<Name>, &Option<Name>),
        entry: TimelineEntry,
        cluster: &Cluster,
    ) {
        if let Some((namespace, id)) = namespace.clone().zip(id.clone()) {
            self.add(&JobKey { namespace, id }, entry, cluster);
        }
    }

    fn add_about_finding(&mut self, finding: &Finding, entry: TimelineEntry, cluster: &Cluster) {
        let entry =
            TimelineEntry { group: finding.group.clone(), task: finding.task.clone(), ..entry };
        self.add_about((&finding.namespace, &finding.job), entry, cluster);
    }

    /// Notes how the job's versions and deployments differ from when it was last looked at.
    pub fn follow(&mut self, key: &JobKey, cluster: &Cluster, now: Time) {
        if key.is_child() {
            return;
        }
        let Some(job) = cluster.job(key) else {
            if !cluster.families().contains_key(key) {
                self.by_job.remove(key);
            }
            return;
        };
        let limit = self.limit();
        let timeline = match self.by_job.get_mut(key) {
            Some(timeline) => timeline,
            None => self.by_job.entry(key.clone()).or_default(),
        };
        for entry in timeline.seen.catch_up(job, now) {
            timeline.add(entry, limit);
        }
    }

    pub fn note_news(&mut self, news: &News, cluster: &Cluster) {
        for restart in &news.restarts {
            self.add(&restart.place.job, wording::restart(restart), cluster);
        }
        for replacement in &news.replacements {
            self.add(&replacement.place.job, wording::replacement(replacement), cluster);
        }
    }

    pub fn note_delivery(
        &mut self,
        (receiver, message): (&str, &Message),
        outcome: &DeliveryOutcome,
        cluster: &Cluster,
        now: Time,
    ) {
        let Message::Incidents { notifications, .. } = message else { return };
        for sent in notifications.iter().filter(|it| it.kind != NotificationKind::Reminder) {
            let entry = wording::delivery(receiver, sent, outcome, now);
            self.add_about_finding(&sent.finding, entry, cluster);
        }
    }

    pub fn note_decision(&mut self, decision: &Decision, cluster: &Cluster) {
        let entry =
            TimelineEntry::new(decision.at, EntryKind::Remediation, decision.summary.clone());
        let job = (&decision.namespace, &decision.job);
        self.add_about(job, entry.because(decision.outcome), cluster);
    }
}

impl Engine {
    /// Before the receivers' threads follow, as they then forget why an ended finding was not sent.
    pub(super) fn note_transitions(&mut self, transitions: &[Finding]) {
        let Self { timelines, cluster, router, findings, now, .. } = self;
        for finding in transitions.iter().filter(|finding| finding.job.is_some()) {
            timelines.add_about_finding(finding, wording::transition(finding, *now), cluster);
            if finding.is_firing() {
                continue;
            }
            let fates = router.fates(finding, findings, cluster, *now);
            for entry in fates.iter().filter_map(|fate| wording::withheld(finding, fate, *now)) {
                timelines.add_about_finding(finding, entry, cluster);
            }
        }
    }

    /// `conditions` are those that hold now, and are not yet stored.
    pub(super) fn note_near_misses(&mut self, subject: &Subject, conditions: &Conditions) {
        let Some((key, before)) = subject.job().zip(self.conditions.get(subject)) else { return };
        for (group, since) in rules::ended_shortages(before, conditions) {
            let was_found = self.findings.of(subject).any(|finding| {
                finding.rule == Rule::JobDegraded && finding.group.as_deref() == Some(group)
            });
            if !was_found && since + SHORTEST_NEAR_MISS <= self.now {
                let target = self.cluster.target(Some(key), None);
                let threshold = self.settings.tuning.thresholds(target).job_degraded;
                let entry = wording::near_miss(group, since, threshold, self.now);
                self.timelines.add(key, entry, &self.cluster);
            }
        }
    }
}
