//! Up to where restarts and replacements are accounted for, so that the next process reports
//! those that it missed and no others.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allocation::Allocation;
use super::task::Task;
use super::{CLOCK_SKEW, Cluster};
use crate::model::{Id, Name, Time};

/// A stream can be dead for most of this before anyone knows, and clocks differ. What happened
/// within it is therefore looked at again, and told apart by [`Accounts::recent`].
const OVERLAP: Duration = Duration::from_mins(2);

/// Stored in the ledger as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accounts {
    /// Everything before this has been reported, or was history when the watch began.
    pub to: Time,
    /// What has been reported since.
    recent: BTreeMap<Id, Reported>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Reported {
    at: Time,
    departed: bool,
    /// Each task's restart counter, and its last restart.
    tasks: BTreeMap<Name, (u32, Time)>,
}

impl Accounts {
    pub fn starting_at(to: Time) -> Self {
        Self { to, recent: BTreeMap::new() }
    }

    pub(super) fn record(&mut self, id: &Id, allocation: &Allocation, now: Time) {
        // The ledger keeps milliseconds, and rounding down would make the restart news again.
        let tasks = allocation.tasks.iter().map(|task| {
            (task.name.clone(), (task.restarts(), task.restarted_at + Duration::from_millis(1)))
        });
        self.recent.insert(
            id.clone(),
            Reported { at: now, departed: allocation.departed, tasks: tasks.collect() },
        );
    }

    /// Moves an allocation that is seen for the first time past what was already reported of it.
    pub(super) fn apply_to(&self, id: &Id, allocation: &mut Allocation) {
        let Some(reported) = self.recent.get(id) else { return };
        allocation.departed |= reported.departed;
        for (name, &(restarts, at)) in &reported.tasks {
            allocation.tasks.retain(|task| task.name != *name);
            allocation.tasks.push(Task::counted_to(name.clone(), restarts, at));
        }
    }
}

impl Cluster {
    pub fn accounts(&self) -> Option<&Accounts> {
        self.accounts.as_ref()
    }

    /// Call while the view is current.
    pub fn account_to(&mut self, now: Time) {
        let Some(accounts) =
            self.accounts.as_mut().filter(|accounts| accounts.to + OVERLAP + CLOCK_SKEW < now)
        else {
            return;
        };
        accounts.to = now - OVERLAP;
        accounts.recent.retain(|_, reported| reported.at + OVERLAP >= accounts.to);
    }
}
