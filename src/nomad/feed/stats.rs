//! The feed's own health, written by its tasks and read by scrapes.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use strum::EnumCount;
use tracing::warn;

use super::timing::{ListingObserver, Stopwatch};
use crate::model::{Observation, Time, Topic};
use crate::nomad::wire::Frame;

#[derive(Debug, Default)]
pub struct FeedStats {
    counts: Mutex<FeedCounts>,
    observer: Option<ListingObserver>,
}

#[derive(Clone, Debug, Default)]
pub struct FeedCounts {
    pub events: [u64; Topic::COUNT],
    pub malformed: u64,
    pub reconnects: u64,
    pub gaps: u64,
    pub relists: u64,
    /// The index of the last frame, or 0.
    pub index: u64,
    pub last_frame_at: Option<Time>,
    pub last_relist: Option<(Time, Duration)>,
}

impl FeedStats {
    pub fn observed_by(observer: Option<ListingObserver>) -> Self {
        Self { observer, ..Self::default() }
    }

    pub(super) fn time_listing(&self) -> Stopwatch {
        Stopwatch::new(self.observer.clone())
    }

    pub fn counts(&self) -> FeedCounts {
        self.lock().clone()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, FeedCounts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn index(&self) -> u64 {
        self.lock().index
    }

    pub(super) fn count_frame(&self, frame: &Frame) {
        self.count_malformed(&frame.malformed);
        let mut counts = self.lock();
        counts.last_frame_at = Some(SystemTime::now().into());
        counts.index = frame.index.unwrap_or(counts.index);
        for observation in &frame.observations {
            let topic = if let Observation::Changed { object, .. } = observation {
                object.topic()
            } else {
                Topic::Job
            };
            counts.events[topic as usize] += 1;
        }
    }

    /// Logs the 1st, 2nd, 4th, 8th and so on, because one odd object comes again and again.
    pub(super) fn count_malformed(&self, causes: &[impl Display]) {
        for cause in causes {
            let total = {
                let mut counts = self.lock();
                counts.malformed += 1;
                counts.malformed
            };
            if total.is_power_of_two() {
                warn!(total, "skipped something from Nomad that could not be read: {cause}");
            }
        }
    }

    pub(super) fn count_relist(&self, took: Duration) {
        let mut counts = self.lock();
        counts.relists += 1;
        counts.last_relist = Some((SystemTime::now().into(), took));
    }
}
