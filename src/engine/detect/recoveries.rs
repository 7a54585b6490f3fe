//! Ends findings about events before their time, when what they are about is over: a group that was
//! down has served since, or was stopped, or its driver is back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::episodes::failure_memory;
use super::resolution::{is_whole, wants};
use super::tuning::EVENT_QUIET;
use super::{Detector, Open, Subject};
use crate::engine::state::{Cluster, Failure, Job};
use crate::model::{
    Changes, Id, JobKey, Name, Reader, Resolution, SavedTable, Table, Time, content_name,
};

/// A group must serve for this part of `event_quiet` without a failure.
const PROOF: u32 = 5;
const NEXT_STEP: Duration = Duration::from_secs(1);

/// They are saved, since a listing would bring the failures back.
#[derive(Debug, Default)]
pub struct Recoveries {
    by_job: BTreeMap<JobKey, BTreeMap<Name, Recovery>>,
    saved: SavedTable,
    pub is_unsaved: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Recovery {
    at: Time,
    /// `None` while the group has yet to prove itself.
    resolution: Option<Resolution>,
}

impl Recoveries {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut saved = SavedTable::default();
        let by_job = saved.restore(Table::Recovery, ledger).into_iter().collect();
        Self { by_job, saved, is_unsaved: false }
    }

    pub fn save(&mut self, changes: Option<&mut Changes>) {
        if let (true, Some(changes)) = (std::mem::take(&mut self.is_unsaved), changes) {
            let records = self.by_job.iter().map(|it| (content_name(it.0), it));
            self.saved.save(Table::Recovery, records, changes);
        }
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.by_job.keys()
    }

    pub fn of(&self, job: &JobKey, group: &Name, last_event_at: Time) -> Option<Resolution> {
        self.by_job.get(job)?.get(group).filter(|it| it.at >= last_event_at)?.resolution
    }

    fn set(&mut self, job: &JobKey, group: &Name, at: Time, resolution: Option<Resolution>) {
        self.by_job
            .entry(job.clone())
            .or_default()
            .insert(group.clone(), Recovery { at, resolution });
        self.is_unsaved = true;
    }
}

impl Detector {
    /// For a group that was reported down, and runs again.
    pub(super) fn begin_recovery(&mut self, job: &JobKey, group: &Name, now: Time) {
        if self.groups_with_events(job).contains(group) {
            self.recoveries.set(job, group, now, None);
            self.dirty.insert(Subject::Job(job.clone()));
        }
    }

    /// The groups that have failed on a broken node, and whose trouble is all part of its incident.
    pub(super) fn casualties_of(&self, node: &Open) -> BTreeSet<(JobKey, Name)> {
        let incident = &node.finding.incident_id;
        let is_broken = |id: &Id| {
            self.findings
                .of(&Subject::Node(id.clone()))
                .any(|it| it.finding.incident_id == *incident)
        };
        let mut casualties = BTreeSet::new();
        for (job, episodes) in self.episodes.iter() {
            let mut by_group = BTreeMap::<&Name, Vec<&Failure>>::new();
            for ((group, _), copies) in &episodes.failures {
                by_group.entry(group).or_default().extend(copies.values().flatten());
            }
            let has_other_trouble = |group: &Name| {
                self.findings.of(&Subject::Job(job.clone())).any(|Open { finding, .. }| {
                    finding.group.as_ref() == Some(group)
                        && finding.incident_id.is_some()
                        && finding.incident_id != *incident
                })
            };
            by_group.retain(|group, failures| {
                failures.retain(|it| Some(it.at) >= node.links.explains_from);
                failures.iter().any(|it| Some(&it.place.node) == node.subject.node())
                    && failures.iter().all(|it| is_broken(&it.place.node))
                    && !has_other_trouble(group)
            });
            casualties.extend(by_group.into_keys().map(|group| (job.clone(), group.clone())));
        }
        casualties
    }

    /// For a group whose driver is back. Its failures would add up with those of the next outage.
    pub(super) fn excuse(&mut self, job: &JobKey, group: &Name, now: Time) {
        self.recoveries.set(job, group, now, Some(Resolution::Expired));
        // Not in this step, or the incident would end as they do, and not as recovered.
        self.rechecks.no_later_than(&Subject::Job(job.clone()), now + NEXT_STEP);
    }

    fn groups_with_events(&self, key: &JobKey) -> Vec<Name> {
        let open = self.findings.of(&Subject::Job(key.clone())).filter(|it| it.ends_at().is_some());
        let episodes = self.episodes.of(key).into_iter().flat_map(|it| it.groups());
        open.filter_map(|it| it.finding.group.as_ref()).chain(episodes).cloned().collect()
    }

    /// Forgets the job's events that are over. Returns when to do so again.
    pub(super) fn forget_recovered(
        &mut self,
        key: &JobKey,
        cluster: &Cluster,
        now: Time,
    ) -> Option<Time> {
        let job = cluster.job(key).filter(|job| job.definition.is_some());
        // A stopped parent's children run on.
        let has_children = || {
            cluster.children(key).any(|(_, it)| it.definition.as_ref().is_some_and(|it| !it.dead))
        };
        let is_unwanted =
            |group: &Name| job.is_some_and(|job| !wants(job, group)) && !has_children();
        for group in self.groups_with_events(key).iter().filter(|group| is_unwanted(group)) {
            self.recoveries.set(key, group, now, Some(Resolution::Gone));
        }
        let mut groups = self.recoveries.by_job.remove(key)?;
        let thresholds = self.settings.thresholds(cluster, Some(key));
        let (proof, memory) = (thresholds.get(EVENT_QUIET) / PROOF, failure_memory(&thresholds));
        let before = content_name(&groups);
        groups.retain(|group, Recovery { at, resolution }| {
            *at = now.min(*at);
            let has_relapsed = self.episodes.has_failed_since(key, group, *at);
            if resolution.is_none() && !has_relapsed && *at + proof <= now {
                *resolution = job
                    .is_some_and(|job: &Job| is_whole(job, group))
                    .then_some(Resolution::Recovered);
            }
            match resolution {
                Some(it) if self.episodes.forget(key, group, *at, *it == Resolution::Gone) => {
                    _ = self.dirty.insert(Subject::Storms)
                }
                None => return !has_relapsed && *at + proof > now,
                _ => {}
            }
            *at + memory > now
        });
        self.recoveries.is_unsaved |= content_name(&groups) != before;
        let next =
            groups.values().map(|it| it.at + it.resolution.map_or(proof, |_| memory)).min()?;
        self.recoveries.by_job.insert(key.clone(), groups);
        Some(next)
    }
}
