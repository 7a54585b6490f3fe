//! Where the ledger is kept.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::now;
use crate::config::Config;
use crate::engine::{Engine, Ledger, Settings};
use crate::store::{OpenError, StateDirectory, VariableStore};

#[derive(Clone)]
pub enum Store {
    Nowhere,
    Directory(Arc<StateDirectory>),
    Variables(Arc<Mutex<VariableStore>>),
}

impl Store {
    /// Opens the state directory, and returns the engine that carries on from it.
    pub fn open_directory(config: &Config, settings: Settings) -> Result<(Self, Engine)> {
        let path = config.state_dir();
        let directory = match path.as_deref().map(StateDirectory::open) {
            Some(Err(error @ OpenError::Unwritable(..))) if config.chosen_state_dir().is_none() => {
                warn!("{error}");
                None
            }
            opened => opened.transpose()?,
        };
        let Some((directory, path)) = directory.zip(path) else {
            warn!(
                "keeping no ledger, so a restart repeats alerts and forgets silences; set --state-dir"
            );
            return Ok((Self::Nowhere, Engine::live(settings, now())));
        };
        let ledger = StateDirectory::read(&path, &settings.cluster)?;
        let engine = Engine::resuming(settings, ledger, now());
        directory.save(&engine.ledger())?;
        info!(directory = %path.display(), open_findings = engine.open_findings().count(), "keeping the ledger");
        Ok((Self::Directory(directory.into()), engine))
    }

    pub async fn save(self, ledger: Ledger) -> Result<()> {
        match self {
            Self::Nowhere => Ok(()),
            Self::Directory(directory) => spawn_blocking(move || directory.save(&ledger)).await?,
            Self::Variables(store) => store.lock().await.save(ledger).await,
        }
    }
}
