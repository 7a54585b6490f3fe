//! The time that the engine is told is a wall clock's, which can be set back.

use super::Engine;
use super::episodes::failure_memory;
use super::state::CLOCK_SKEW;
use crate::model::{JobKey, Time};

impl Engine {
    pub(super) fn set_time(&mut self, now: Time) {
        if now + CLOCK_SKEW < std::mem::replace(&mut self.now, now) {
            self.turn_back();
            self.judge_everything_again();
        }
    }

    /// Takes what is dated later than now as having just happened. Else a finding would stay open,
    /// and a reminder unsent, for as long as the clock was ahead. Remediation keeps its dates, which
    /// can only make it wait longer.
    pub(super) fn turn_back(&mut self) {
        let now = self.now;
        self.blind_since = self.blind_since.map(|since| since.min(now));
        self.last_seen_at = self.last_seen_at.min(now);
        self.remediation.due_at = Some(now);
        self.cluster.turn_back(now);
        self.episodes.turn_back(now);
        self.router.turn_back(now);
        self.findings.end_inherited_by(|subject| {
            let family = subject.job().map(JobKey::family);
            let target = self.cluster.target(family.as_ref(), None);
            now + failure_memory(&self.settings.tuning.thresholds(target))
        });
    }
}
