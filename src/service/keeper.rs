//! Saves the ledger off the engine's thread, and says when an effect may go ahead.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::Instant;
use tracing::{error, info, warn};

use super::now;
use crate::config::Config;
use crate::coordination::{OpenError, StateDirectory};
use crate::engine::{Engine, Settings};
use crate::telemetry::ServiceStats;

/// Also with nothing new, so that the time up to which restarts are accounted for keeps up.
const CHECKPOINT: Duration = Duration::from_secs(30);
/// Keeps a busy cluster from costing a write per event. Anything that waits is saved at once.
const REST: Duration = Duration::from_millis(250);

pub struct Keeper {
    directory: Option<Arc<StateDirectory>>,
    stats: Arc<ServiceStats>,
    /// With the revision that it holds.
    saving: Option<(u64, JoinHandle<Result<()>>)>,
    /// The last revision that was saved, or could not be.
    settled: u64,
    settled_at: Instant,
    /// The last revision that was saved.
    saved: u64,
}

impl Keeper {
    /// Opens the ledger, and returns the engine that carries on from it.
    pub fn open(
        config: &Config,
        settings: Settings,
        stats: Arc<ServiceStats>,
    ) -> Result<(Self, Engine)> {
        let path = config.state_dir();
        let directory = match path.as_deref().map(StateDirectory::open) {
            Some(Err(error @ OpenError::Unwritable(..))) if config.chosen_state_dir().is_none() => {
                warn!("{error}");
                None
            }
            opened => opened.transpose()?,
        };
        let engine = match directory.as_ref().zip(path) {
            Some((directory, path)) => {
                let engine = match StateDirectory::read(&path, &settings.cluster)? {
                    Some(ledger) => Engine::resuming(settings, ledger, now()),
                    None => Engine::live(settings, now()),
                };
                directory.save(&engine.ledger())?;
                info!(directory = %path.display(), open_findings = engine.findings().len(), "keeping the ledger");
                engine
            }
            None => {
                warn!(
                    "keeping no ledger, so a restart repeats alerts and forgets silences; set --state-dir"
                );
                Engine::live(settings, now())
            }
        };
        let keeper = Self {
            directory: directory.map(Arc::new),
            stats,
            saving: None,
            settled: engine.revision(),
            saved: engine.revision(),
            settled_at: Instant::now(),
        };
        Ok((keeper, engine))
    }

    /// A full disk counts too: an alert matters more than the record of it.
    pub fn has_settled(&self, revision: u64) -> bool {
        self.directory.is_none() || self.settled >= revision
    }

    pub fn keeps_ledger(&self) -> bool {
        self.directory.is_some()
    }

    pub fn has_saved(&self, revision: u64) -> bool {
        self.directory.is_some() && self.saved >= revision
    }

    pub fn save_if_due(&mut self, engine: &Engine, is_awaited: bool) {
        let Some(directory) = self.directory.clone().filter(|_| self.saving.is_none()) else {
            return;
        };
        let rested = self.settled_at.elapsed();
        if rested > CHECKPOINT
            || (engine.revision() > self.settled && (is_awaited || rested > REST))
        {
            let ledger = engine.ledger();
            self.saving =
                Some((engine.revision(), spawn_blocking(move || directory.save(&ledger))));
        }
    }

    /// Returns when a save has ended, which is never if none is under way.
    pub async fn saved(&mut self) {
        let Some((revision, saving)) = &mut self.saving else {
            return std::future::pending().await;
        };
        let result = saving.await.unwrap_or_else(|panic| Err(panic.into()));
        if result.is_ok() {
            self.saved = *revision;
        }
        (self.settled, self.settled_at, self.saving) = (*revision, Instant::now(), None);
        match (self.stats.ledger_saves.record(result.is_ok()), result) {
            (true, Ok(())) => info!("the ledger can be saved again"),
            (true, Err(error)) => {
                error!("{error:#}; the last one saved is intact, and notifications go on")
            }
            (false, _) => {}
        }
    }
}
