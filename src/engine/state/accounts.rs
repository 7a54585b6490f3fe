//! Up to where restarts and replacements are accounted for, so that the next process reports
//! those that it missed and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allocation::Allocation;
use super::task::Task;
use super::{CLOCK_SKEW, Cluster};
use crate::model::{
    AllocationReport, Changes, ClientStatus, Desire, Id, JobKey, Ledger, Name, Reader, Table, Time,
};

/// A stream can be dead for most of this before anyone knows, and clocks differ. What happened
/// within it is therefore looked at again, and told apart by [`Accounts::recent`].
const OVERLAP: Duration = Duration::from_mins(2);
/// Added to times that the ledger holds, since rounding down would make a restart news again.
const LEDGER_PRECISION: Duration = Duration::from_millis(1);
/// With this many allocations on the books, planned departures are left out.
const ROOM_FOR_PLANNED: usize = 1_000;

#[derive(Debug)]
pub struct Accounts {
    /// Everything before this has been reported, or was history when the watch began.
    pub to: Time,
    /// The latest change to an allocation, by Nomad's clock.
    seen_to: Option<Time>,
    /// What has been reported since `to`.
    recent: BTreeMap<Id, Reported>,
    /// What has come since the view was last current. No rule has judged it, so it is not saved.
    unjudged: BTreeMap<Id, (JobKey, Reported)>,
    unsaved: BTreeSet<Id>,
    /// The listing after which the cluster's identity was last saved.
    identified_in: u32,
}

#[derive(Serialize, Deserialize)]
struct AccountsRecord {
    to: Time,
    seen_to: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Reported {
    at: Time,
    departed: bool,
    /// Each task's restart counter, and its last restart.
    tasks: BTreeMap<Name, (u32, Time)>,
}

/// How far the process that wrote `ledger` had got.
pub fn accounted_to(ledger: &Ledger) -> Option<Time> {
    ledger.reader().one(Table::Accounts).map(|record: AccountsRecord| record.to)
}

/// About when that process last saw the cluster.
pub fn seen_to(ledger: &Ledger) -> Option<Time> {
    Some(accounted_to(ledger)? + OVERLAP + CLOCK_SKEW)
}

impl Accounts {
    pub(super) fn restore(ledger: &mut Reader<'_>, now: Time) -> Self {
        let AccountsRecord { to, seen_to } =
            ledger.one(Table::Accounts).unwrap_or(AccountsRecord { to: now, seen_to: None });
        let recent = ledger.all(Table::Reported).into_iter().map(|(id, it)| (id.into(), it));
        Self {
            to,
            seen_to,
            recent: recent.collect(),
            unjudged: BTreeMap::new(),
            unsaved: BTreeSet::new(),
            identified_in: 0,
        }
    }

    /// Call while the view is current.
    pub(super) fn catch_up(&mut self, exists: impl Fn(&JobKey) -> bool, now: Time) {
        // Nothing was made of a job that has gone meanwhile, and a snapshot can bring it back.
        let judged =
            std::mem::take(&mut self.unjudged).into_iter().filter(|(_, (job, _))| exists(job));
        for (id, (_, reported)) in judged {
            self.unsaved.insert(id.clone());
            self.recent.insert(id, reported);
        }
        if self.to + OVERLAP + CLOCK_SKEW < now {
            self.to = now - OVERLAP;
            let old = self.recent.extract_if(.., |_, reported| reported.at + OVERLAP < self.to);
            self.unsaved.extend(old.map(|(id, _)| id));
        }
    }

    pub(super) fn note_change(&mut self, at: Time) {
        self.seen_to = self.seen_to.max(Some(at + LEDGER_PRECISION));
    }

    /// Never to before what has been seen, since the clock may now be the wrong one.
    pub(super) fn turn_back(&mut self, now: Time) {
        let latest = self.seen_to.map_or(now, |seen_to| seen_to.max(now));
        self.to = self.to.min(latest);
        self.unjudged.values_mut().for_each(|(_, reported)| reported.at = reported.at.min(latest));
        for (id, reported) in self.recent.iter_mut().filter(|(_, it)| it.at > latest) {
            reported.at = latest;
            self.unsaved.insert(id.clone());
        }
    }

    /// Every notification waits for the ledger, which large rollouts must not swell. A planned
    /// departure is no finding, so all that the next process can do is count it once more.
    pub(super) fn takes_departure(&self, report: &AllocationReport) -> bool {
        !matches!(report.desire, Desire::Update | Desire::Migrate | Desire::NotNeeded)
            || !matches!(
                report.status,
                ClientStatus::Pending | ClientStatus::Running | ClientStatus::Complete
            )
            || self.recent.len() + self.unjudged.len() < ROOM_FOR_PLANNED
    }

    pub(super) fn record(&mut self, report: &AllocationReport, allocation: &Allocation, now: Time) {
        let tasks = allocation.tasks.iter().map(|task| {
            (task.name.clone(), (task.restarts(), task.restarted_at + LEDGER_PRECISION))
        });
        // With a clock that is behind Nomad's, `to` takes that much longer to pass the restart.
        let at = now.max(report.modified_at + LEDGER_PRECISION);
        self.unjudged.insert(
            report.id.clone(),
            (
                report.job.family(),
                Reported { at, departed: allocation.departed, tasks: tasks.collect() },
            ),
        );
    }

    /// Moves an allocation that is seen for the first time past what was already reported of it.
    pub(super) fn apply_to(&self, id: &Id, allocation: &mut Allocation) {
        let Some(reported) = self.unjudged.get(id).map(|(_, it)| it).or(self.recent.get(id)) else {
            return;
        };
        allocation.departed |= reported.departed;
        for (name, &(restarts, at)) in &reported.tasks {
            allocation.tasks.retain(|task| task.name != *name);
            allocation.tasks.push(Task::counted_to(name.clone(), restarts, at));
        }
    }
}

impl Cluster {
    pub fn is_unsaved(&self) -> bool {
        self.accounts.as_ref().is_some_and(|accounts| !accounts.unsaved.is_empty())
    }

    pub fn save(&mut self, mut changes: Option<&mut Changes>) {
        self.starts.save(changes.as_deref_mut());
        let is_new = self.visibility.is_clear()
            && self.accounts.as_ref().is_some_and(|it| it.identified_in != self.listing);
        let identity = is_new.then(|| self.identity());
        let Some(Accounts { to, seen_to, recent, unsaved, identified_in, .. }) = &mut self.accounts
        else {
            return;
        };
        let unsaved = std::mem::take(unsaved);
        let Some(changes) = changes else { return };
        if identity.is_some() {
            *identified_in = self.listing;
            changes.set(Table::Identity, "", identity);
        }
        changes.set(Table::Accounts, "", Some(AccountsRecord { to: *to, seen_to: *seen_to }));
        unsaved.iter().for_each(|id| changes.set(Table::Reported, &id.to_string(), recent.get(id)));
    }
}
