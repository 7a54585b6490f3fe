//! Whether the engine may trust what it knows, and whether it may speak.

use std::time::Duration;

use super::{Engine, Subject};
use crate::model::{Sight, Time};

/// After so long out of sight, Nomad may have collected the evidence that a condition ended.
const CONDITIONS_SURVIVE: Duration = Duration::from_hours(1);

/// Another process may have become the leader.
pub struct Doubt {
    why: Sight,
    /// The ledger then knows of that finding, and the next leader will end it.
    was_already_blind: bool,
}

impl Engine {
    pub(super) fn set_sight(&mut self, feed_sight: Sight) {
        self.feed_sight = feed_sight;
        self.update_sight();
    }

    /// While the lease is in doubt the engine is blind, and says nothing but that.
    pub fn handle_doubt(&mut self, now: Time, why: Option<Sight>) {
        if self.doubt.as_ref().map(|doubt| &doubt.why) == why.as_ref() {
            return;
        }
        self.now = now;
        let is_blind = self.findings.of(&Subject::Watchdog).next().is_some();
        let was_already_blind = self.doubt.take().map_or(is_blind, |doubt| doubt.was_already_blind);
        self.doubt = why.map(|why| Doubt { why, was_already_blind });
        self.router.speak_only_of_blindness(self.doubt.is_some());
        self.update_sight();
        self.handle_time(now);
    }

    /// Another process leads. Takes back an alert about being blind that it cannot know of.
    pub fn handle_deposition(&mut self, now: Time) {
        if self.doubt.as_ref().is_some_and(|doubt| !doubt.was_already_blind) {
            self.blind_since = None;
            self.dirty.insert(Subject::Watchdog);
        }
        // A last save can undo a snapshot restore, and is refused if it comes too late.
        self.revision += 1;
        self.handle_time(now);
    }

    fn update_sight(&mut self) {
        let sight = self.doubt.as_ref().map_or(&self.feed_sight, |doubt| &doubt.why).clone();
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
