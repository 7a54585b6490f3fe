//! How long each group's allocations have lately taken from their start to being healthy.
//!
//! It is saved, since Nomad's own record of it is overwritten by an update in place.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Changes, JobKey, Name, Reader, Table, content_name};

#[derive(Debug, Default)]
pub struct Starts {
    /// In seconds.
    by_job: BTreeMap<JobKey, Vec<(Name, u64)>>,
    unsaved: BTreeSet<JobKey>,
}

impl Starts {
    pub(super) fn restore(ledger: &mut Reader<'_>) -> Self {
        let by_job = ledger.all(Table::Starts).into_iter().map(|(_, record)| record).collect();
        Self { by_job, unsaved: BTreeSet::new() }
    }

    pub(super) fn save(&mut self, changes: Option<&mut Changes>) {
        let unsaved = std::mem::take(&mut self.unsaved);
        let Some(changes) = changes else { return };
        for key in unsaved {
            changes.set(Table::Starts, &content_name(&key), self.by_job.get_key_value(&key));
        }
    }

    pub fn usual(&self, job: &JobKey, group: &str) -> Option<Duration> {
        let (_, seconds) = self.by_job.get(job)?.iter().find(|(name, _)| **name == *group)?;
        Some(Duration::from_secs(*seconds))
    }

    /// One quick start does not make a slow one unusual.
    pub(super) fn note(&mut self, job: &JobKey, group: &Name, took: Duration) {
        let before = self.usual(job, group);
        let usual = took.max(before.unwrap_or_default() * 3 / 4);
        let seconds = usual.as_secs() + u64::from(usual.subsec_millis() >= 500);
        if before != Some(Duration::from_secs(seconds)) {
            let groups = self.by_job.entry(job.clone()).or_default();
            groups.retain(|(name, _)| name != group);
            groups.reserve_exact(1);
            groups.push((group.clone(), seconds));
            self.unsaved.insert(job.clone());
        }
    }

    pub(super) fn remove(&mut self, job: &JobKey) {
        self.unsaved.extend(self.by_job.remove_entry(job).map(|(key, _)| key));
    }

    pub(super) fn retain(&mut self, exists: impl Fn(&JobKey) -> bool) {
        let gone = self.by_job.extract_if(.., |key, _| !exists(key));
        self.unsaved.extend(gone.map(|(key, _)| key));
    }
}
