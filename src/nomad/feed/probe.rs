//! Heartbeats go on without a leader and after a token expires, so only a list can vouch for the
//! stream.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::scope::Scope;
use super::{Link, PROBE_INTERVAL};
use crate::model::Topic;
use crate::nomad::Error;

const QUOTA_PERIOD: Duration = Duration::from_secs(90);

/// From one listing to the next.
pub struct Probe {
    listed_to: u64,
    previous: u64,
    due: Instant,
    answered_at: Instant,
}

impl Probe {
    pub fn new(listed_to: u64) -> Self {
        Self {
            listed_to,
            previous: listed_to,
            due: Instant::now() + PROBE_INTERVAL,
            answered_at: Instant::now(),
        }
    }

    /// Returns `Ok` when the index of the allocations stays ahead of the stream. Dropping it loses
    /// nothing.
    pub async fn until_out_of_step(&mut self, link: &Link, scope: &Scope) -> Result<(), Error> {
        loop {
            sleep_until(self.due).await;
            let current = match scope.probe(link, Topic::Allocation).await {
                // Being told to slow down is no outage, and to list again would only add to the load.
                Err(error @ Error::Refused { status: 429, .. })
                    if self.answered_at.elapsed() < QUOTA_PERIOD =>
                {
                    self.due =
                        Instant::now() + error.retry_after().clamp(PROBE_INTERVAL, QUOTA_PERIOD);
                    continue;
                }
                answer => answer?.unwrap_or(self.previous),
            };
            self.answered_at = Instant::now();
            if current < self.previous {
                return Err(Error::Restored);
            }
            if self.previous > self.listed_to.max(link.stats.index()) {
                return Ok(());
            }
            (self.previous, self.due) = (current, Instant::now() + PROBE_INTERVAL);
        }
    }
}
