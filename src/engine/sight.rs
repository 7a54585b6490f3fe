//! Whether the engine may trust what it knows, and whether it may speak.

use std::time::Duration;

use super::{Engine, Subject};
use crate::model::{Sight, Time};

/// After so long out of sight, Nomad may have collected the evidence that a condition ended.
const CONDITIONS_SURVIVE: Duration = Duration::from_hours(1);

impl Engine {
    pub(super) fn set_sight(&mut self, feed_sight: Sight) {
        self.feed_sight = feed_sight;
        self.update_sight();
    }

    /// While the lease is in doubt the engine is blind, and says nothing but that.
    pub fn handle_doubt(&mut self, now: Time, why: Option<Sight>) {
        if self.doubt == why {
            return;
        }
        self.set_time(now);
        self.doubt = why;
        self.router.speak_only_of_blindness(self.doubt.is_some());
        self.update_sight();
        self.handle_time(now);
    }

    /// Another process leads. It ends an alert about being blind only if that is in the ledger, so
    /// any other is taken back here.
    pub fn handle_deposition(&mut self, now: Time, is_blindness_saved: bool) {
        if !is_blindness_saved {
            self.blind_since = None;
            self.dirty.insert(Subject::Watchdog);
        }
        // A last save can undo a snapshot restore, and is refused if it comes too late.
        self.revision += 1;
        self.handle_time(now);
    }

    fn update_sight(&mut self) {
        let sight = self.doubt.as_ref().unwrap_or(&self.feed_sight).clone();
        if sight == self.sight {
            return;
        }
        if sight == Sight::Clear {
            if self.last_seen_at + CONDITIONS_SURVIVE < self.now {
                self.conditions.clear();
            }
            (self.blind_since, self.has_seen) = (None, true);
            // Routes that select by job meta could not be followed without the jobs.
            self.findings.fold_again();
        } else {
            self.blind_since.get_or_insert(self.now);
            self.was_blind = true;
        }
        self.sight = sight;
        self.dirty.insert(Subject::Watchdog);
    }
}
