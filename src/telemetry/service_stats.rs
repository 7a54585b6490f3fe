//! How the service's own chores have gone.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Debug, Default)]
pub struct ServiceStats {
    pub ledger_saves: Outcomes,
    pub reloads: Outcomes,
    pub heartbeats: Outcomes,
    dropped_series: AtomicU64,
}

impl ServiceStats {
    /// Adds one scrape's, and returns the total. Warns of the first.
    pub(super) fn count_dropped_series(&self, dropped: u64) -> u64 {
        let before = self.dropped_series.fetch_add(dropped, Relaxed);
        if before == 0 && dropped > 0 {
            tracing::warn!("left {dropped} series out of a scrape; raise metrics.max_series");
        }
        before + dropped
    }
}

#[derive(Debug, Default)]
pub struct Outcomes {
    succeeded: AtomicU64,
    failed: AtomicU64,
    is_failing: AtomicBool,
}

impl Outcomes {
    /// Returns whether it went otherwise than last time, which is when it is worth a log line.
    pub fn record(&self, has_succeeded: bool) -> bool {
        if has_succeeded { &self.succeeded } else { &self.failed }.fetch_add(1, Relaxed);
        self.is_failing.swap(!has_succeeded, Relaxed) == has_succeeded
    }

    pub fn counts(&self) -> [(&'static str, f64); 2] {
        [
            ("success", self.succeeded.load(Relaxed) as f64),
            ("failure", self.failed.load(Relaxed) as f64),
        ]
    }
}
