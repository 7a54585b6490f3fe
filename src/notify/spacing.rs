//! Keeps a receiver's requests as far apart as its service demands.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

pub struct Spacing {
    gap: Duration,
    next_at: Mutex<Instant>,
}

impl Spacing {
    pub fn new(gap: Duration) -> Self {
        Self { gap, next_at: Instant::now().into() }
    }

    /// The gap counts from the end of the last request, since it is not known when that arrived.
    pub async fn run<T>(&self, request: impl Future<Output = T>) -> T {
        let mut next_at = self.next_at.lock().await;
        sleep_until(*next_at).await;
        let outcome = request.await;
        *next_at = Instant::now() + self.gap;
        outcome
    }

    /// For when the service asks for a longer pause.
    pub async fn pause(&self, pause: Duration) {
        let mut next_at = self.next_at.lock().await;
        *next_at = (Instant::now() + pause).max(*next_at);
    }
}
