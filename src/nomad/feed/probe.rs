//! Heartbeats go on without a leader and after a token expires, so only a list can vouch for the
//! stream.

use tokio::time::{Instant, sleep_until};

use super::scope::Scope;
use super::{Link, PROBE_INTERVAL};
use crate::model::Topic;
use crate::nomad::Error;

/// From one listing to the next.
pub struct Probe {
    listed_to: u64,
    previous: u64,
    due: Instant,
}

impl Probe {
    pub fn new(listed_to: u64) -> Self {
        Self { listed_to, previous: listed_to, due: Instant::now() + PROBE_INTERVAL }
    }

    /// Returns `Ok` when the index of the allocations stays ahead of the stream. Dropping it loses
    /// nothing.
    pub async fn until_out_of_step(&mut self, link: &Link, scope: &Scope) -> Result<(), Error> {
        loop {
            sleep_until(self.due).await;
            let current = scope.probe(link, Topic::Allocation).await?.unwrap_or(self.previous);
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
