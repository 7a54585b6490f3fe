//! The service and `check --fix` keep to each other's limits, by reading each other's ledgers.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tokio::task::block_in_place;

use crate::config::Config;
use crate::engine::{Input, Mode, accounted_to};
use crate::model::{Ledger, Name};
use crate::nomad::{self, Client};
use crate::store::{HaSettings, StateDirectory, VariableStore, find_elsewhere};

#[derive(Clone)]
pub struct Peer {
    cluster: Name,
    directory: Option<PathBuf>,
    /// Those that are watched, if the directory is a default one.
    namespaces: Option<Vec<Name>>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Fixes,
    /// With `ha`, its ledger must be in variables. Otherwise it may be, since the shipped jobs
    /// enable `ha` themselves.
    Service {
        variables: Option<HaSettings>,
        is_ha: bool,
    },
}

/// A running watchdog holds the state directory itself, so fixes by hand are recorded below it.
pub fn fixes_directory(config: &Config) -> Option<PathBuf> {
    config.state_dir().map(|path| path.join("fixes"))
}

impl Peer {
    pub fn fixes(config: &Config) -> Self {
        Self {
            cluster: config.cluster(),
            directory: fixes_directory(config),
            namespaces: None,
            kind: Kind::Fixes,
        }
    }

    pub fn service(config: &Config) -> Self {
        let is_enforcing = config.engine().remediation.mode == Mode::Enforce;
        let variables = config.ha().or_else(|| is_enforcing.then(|| config.ha_if_enabled()));
        let kind = Kind::Service { variables, is_ha: config.ha().is_some() };
        let namespaces = config.chosen_state_dir().is_none().then(|| config.feed().namespaces);
        Self { cluster: config.cluster(), directory: config.state_dir(), namespaces, kind }
    }

    pub async fn read(&self, client: &Client) -> Result<Input> {
        let mut directory = self.directory.clone();
        if let Some((own, namespaces)) = self.directory.as_ref().zip(self.namespaces.as_ref()) {
            directory = find_elsewhere(own, &self.cluster, namespaces, client, |_| true)
                .await?
                .or(directory);
        }
        let in_file = || {
            let read =
                |path: &PathBuf| block_in_place(|| StateDirectory::read(path, &self.cluster));
            directory.as_ref().map_or(Ok(None), read)
        };
        let ledger: Option<Ledger> = match &self.kind {
            Kind::Fixes => return Ok(Input::FixesLedger(in_file()?.unwrap_or_default())),
            Kind::Service { variables: None, .. } => in_file()?,
            Kind::Service { variables: Some(ha), is_ha: true } => {
                let ledger = VariableStore::read(ha, client).await?;
                ensure!(
                    ledger.is_some(),
                    "there is no ledger under {} in namespace {}, so silences and the kill switch are \
                     unknown; set ha.namespace and ha.path to those of the running watchdog",
                    ha.path,
                    ha.namespace
                );
                ledger
            }
            Kind::Service { variables: Some(ha), is_ha: false } => {
                let in_variables = match VariableStore::read(ha, client).await {
                    Err(error) if error.is::<nomad::Error>() => None,
                    read => read?,
                };
                // Either may be the one in use, so the guards of both hold.
                let mut both = Vec::from_iter(in_file()?.into_iter().chain(in_variables));
                both.sort_by_key(accounted_to);
                both.into_iter().reduce(|mut earlier, later| {
                    earlier.apply(&later.into());
                    earlier
                })
            }
        };
        Ok(Input::ServiceLedger(ledger.unwrap_or_default()))
    }
}
