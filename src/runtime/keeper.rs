//! Saves the ledger off the engine's thread, and says when an effect may go ahead.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::{error, info};

use super::storage::Store;
use crate::engine::Engine;
use crate::store::Fenced;
use crate::telemetry::ServiceStats;

/// Also with nothing new, so that the time up to which restarts are accounted for keeps up.
const CHECKPOINT: Duration = Duration::from_secs(30);
/// Changes that nothing waits for are batched: for this long, or ten times as long as a save takes.
const REST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Routine,
    /// Saved at once while saving is cheap. To lose it would only repeat a notification.
    Acknowledgement,
    Awaited,
}

pub struct Keeper {
    store: Store,
    stats: Arc<ServiceStats>,
    /// With the revision that it holds, and when it began.
    saving: Option<(u64, Instant, JoinHandle<Result<()>>)>,
    /// The last revision that was saved, or could not be.
    settled: u64,
    settled_at: Instant,
    took: Duration,
    /// The last revision that was saved.
    saved: u64,
    pub is_fenced: bool,
}

impl Keeper {
    pub fn new(store: Store, stats: Arc<ServiceStats>) -> Self {
        Self {
            store,
            stats,
            saving: None,
            settled: 0,
            settled_at: Instant::now(),
            took: Duration::ZERO,
            saved: 0,
            is_fenced: false,
        }
    }

    pub fn keeps_ledger(&self) -> bool {
        !matches!(self.store, Store::Nowhere)
    }

    /// A full disk counts too: an alert matters more than the record of it.
    pub fn has_settled(&self, revision: u64) -> bool {
        !self.keeps_ledger() || self.settled >= revision
    }

    pub fn has_saved(&self, revision: u64) -> bool {
        self.keeps_ledger() && self.saved >= revision
    }

    pub fn save_if_due(&mut self, engine: &Engine, urgency: Urgency) {
        let (rested, rest) = (self.settled_at.elapsed(), self.took * 10);
        let is_due = match urgency {
            Urgency::Routine => rested > rest.max(REST) && engine.revision() > self.saved,
            Urgency::Acknowledgement => rest < REST && engine.revision() > self.settled,
            Urgency::Awaited => engine.revision() > self.settled,
        };
        if (is_due || rested > CHECKPOINT)
            && self.saving.is_none()
            && self.keeps_ledger()
            && !self.is_fenced
        {
            self.saving = Some((
                engine.revision(),
                Instant::now(),
                tokio::spawn(self.store.clone().save(engine.ledger())),
            ));
        }
    }

    /// Returns when a save has ended, which is never if none is under way.
    pub async fn saved(&mut self) {
        let Some((revision, began, saving)) = &mut self.saving else {
            return std::future::pending().await;
        };
        let result = saving.await.unwrap_or_else(|panic| Err(panic.into()));
        if result.is_ok() {
            (self.saved, self.took) = (*revision, began.elapsed());
        }
        (self.settled, self.settled_at, self.saving) = (*revision, Instant::now(), None);
        self.is_fenced = result.as_ref().is_err_and(|error| error.is::<Fenced>());
        match (self.stats.ledger_saves.record(result.is_ok()), result) {
            (true, Ok(())) => info!("the ledger can be saved again"),
            (true, Err(error)) if !self.is_fenced => {
                error!("{error:#}; the last one saved is intact, and notifications go on")
            }
            _ => {}
        }
    }
}
