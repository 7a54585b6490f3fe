//! What remediation must not forget. Both kinds of record are stored in the ledger as they are.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{
    Action, Changes, Decision, FindingId, Name, Reader, SavedTable, Table, Time, content_name,
};

const ATTEMPTS_KEPT_FOR: Duration = Duration::from_hours(24 * 7);

#[derive(Debug, Default)]
pub struct Memory {
    pub halt: Option<Halt>,
    pub attempts: Vec<Attempt>,
    saved: SavedTable,
    pub is_unsaved: bool,
}

/// The kill switch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Halt {
    pub at: Time,
    pub by: Option<String>,
    pub comment: Option<String>,
}

/// Recorded before the request is made, so one that a crash leaves in doubt is never sent again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub action: Action,
    pub decision: Decision,
    /// The finding's reason at the time.
    pub reason: Name,
    pub at: Time,
    pub judge_by: Time,
    pub is_dry: bool,
    pub progress: Progress,
    /// Nobody is told of it until it is known whether it was sent.
    #[serde(default)]
    pub is_unanswered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Watching,
    Helped,
    Failed,
    /// Nomad turned it down.
    Refused,
}

impl Memory {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut memory = Self::default();
        memory.take_over_attempts(ledger);
        // A kill switch that cannot be read is still set.
        memory.halt =
            ledger.one(Table::Halt).or(ledger.has_skipped(Table::Halt).then(Halt::default));
        memory
    }

    /// From the ledger to which they are saved from now on.
    pub fn take_over_attempts(&mut self, ledger: &mut Reader<'_>) {
        let attempts = self.saved.restore(Table::Attempt, ledger);
        self.learn_of(attempts);
    }

    pub fn save(&mut self, changes: Option<&mut Changes>) {
        let (true, Some(changes)) = (std::mem::take(&mut self.is_unsaved), changes) else { return };
        changes.set(Table::Halt, "", self.halt.as_ref());
        let attempts = self.attempts.iter().map(|it| (content_name(&(&it.action, it.is_dry)), it));
        self.saved.save(Table::Attempt, attempts, changes);
    }

    pub fn learn_of(&mut self, attempts: impl IntoIterator<Item = Attempt>) {
        for attempt in attempts {
            let is_same =
                |known: &Attempt| known.action == attempt.action && known.is_dry == attempt.is_dry;
            if !self.attempts.iter().any(is_same) {
                self.attempts.push(attempt);
                self.is_unsaved = true;
            }
        }
    }

    pub fn forget_old_attempts(
        &mut self,
        is_open: impl Fn(&FindingId) -> bool,
        cooldown: Duration,
        now: Time,
    ) {
        let (kept_for, before) = (ATTEMPTS_KEPT_FOR.max(cooldown), self.attempts.len());
        self.attempts
            .retain(|attempt| attempt.at + kept_for > now || is_open(&attempt.decision.finding));
        self.is_unsaved |= self.attempts.len() < before;
    }
}
