//! What remediation must not forget. All of it is stored in the ledger as it is.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Action, Decision, FindingId, Name, Time};

const TRAIL_KEPT: usize = 500;
const ATTEMPTS_KEPT_FOR: Duration = Duration::from_hours(24 * 7);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub halt: Option<Halt>,
    pub attempts: Vec<Attempt>,
    /// Oldest first.
    pub trail: VecDeque<Decision>,
}

/// The kill switch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    pub fn add_to_trail(&mut self, decision: Decision) {
        if self.trail.len() >= TRAIL_KEPT {
            self.trail.pop_front();
        }
        self.trail.push_back(decision);
    }

    pub fn learn_of(&mut self, attempts: impl IntoIterator<Item = Attempt>) {
        for attempt in attempts {
            let is_same =
                |known: &Attempt| known.action == attempt.action && known.is_dry == attempt.is_dry;
            if !self.attempts.iter().any(is_same) {
                self.attempts.push(attempt);
            }
        }
    }

    pub fn forget_old_attempts(
        &mut self,
        is_open: impl Fn(&FindingId) -> bool,
        cooldown: Duration,
        now: Time,
    ) {
        let kept_for = ATTEMPTS_KEPT_FOR.max(cooldown);
        self.attempts
            .retain(|attempt| attempt.at + kept_for > now || is_open(&attempt.decision.finding));
    }
}
