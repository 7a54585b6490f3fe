//! Where `check --fix` records what it did.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Config;
use crate::engine::Ledger;
use crate::model::Name;
use crate::store::StateDirectory;

/// A running watchdog holds the state directory itself, so fixes by hand are recorded below it.
#[derive(Clone, Default)]
pub struct Fixes {
    pub path: Option<PathBuf>,
    cluster: Name,
}

impl Fixes {
    pub fn of(config: &Config) -> Self {
        Self { path: config.state_dir().map(|path| path.join("fixes")), cluster: config.cluster() }
    }

    pub fn read(&self) -> Result<Option<Ledger>> {
        self.path.as_ref().map_or(Ok(None), |path| StateDirectory::read(path, &self.cluster))
    }
}
