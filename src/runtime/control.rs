//! Signals, and the configuration in force.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::Parts;
use crate::api::Access;
use crate::config::Config;
use crate::nomad::Client;
use crate::telemetry::ServiceStats;
use crate::telemetry::traces::Traces;

pub enum Order {
    /// [`Control::parts`] has changed.
    Reloaded,
    Stop,
}

pub struct Control<'a> {
    pub parts: Parts,
    pub client: watch::Sender<Client>,
    pub access: watch::Sender<Access>,
    pub stats: Arc<ServiceStats>,
    pub traces: Traces,
    first: &'a Config,
    reload: &'a dyn Fn() -> Result<Config>,
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl<'a> Control<'a> {
    pub fn new(config: &'a Config, reload: &'a dyn Fn() -> Result<Config>) -> Result<Self> {
        let (interrupt, terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (hangup, parts) = (signal(SignalKind::hangup())?, Parts::new(config)?);
        config.warnings().for_each(|warning| warn!("{warning}"));
        let (client, access) =
            (watch::Sender::new(parts.client.clone()), watch::Sender::new(parts.access.clone()));
        Ok(Self {
            parts,
            client,
            access,
            stats: Arc::default(),
            traces: Traces::default(),
            first: config,
            reload,
            interrupt,
            terminate,
            hangup,
        })
    }

    /// Loses nothing if it is dropped.
    pub async fn next_order(&mut self) -> Order {
        loop {
            tokio::select! {
                _ = self.hangup.recv() => {}
                _ = self.interrupt.recv() => return Order::Stop,
                _ = self.terminate.recv() => return Order::Stop,
            }
            let result = self.reload();
            self.stats.reloads.record(result.is_ok());
            match result {
                Ok(()) => return Order::Reloaded,
                Err(error) => {
                    error!("cannot reload, so the old configuration stays in force: {error:#}")
                }
            }
        }
    }

    pub async fn until_stop(&mut self) {
        while let Order::Reloaded = self.next_order().await {}
    }

    fn reload(&mut self) -> Result<()> {
        let new = (self.reload)()?;
        ensure!(
            new.scheme() == self.first.scheme(),
            "TLS can be turned on or off only with a restart"
        );
        let fixed = |config: &Config| {
            (
                config.cluster(),
                config.listen(),
                config.chosen_state_dir().map(PathBuf::from),
                config.ha(),
            )
        };
        ensure!(
            fixed(&new) == fixed(self.first),
            "cluster, listen, state_dir and ha can change only with a restart"
        );
        self.parts = Parts::new(&new)?;
        new.warnings().for_each(|warning| warn!("{warning}"));
        self.client.send_replace(self.parts.client.clone());
        self.access.send_replace(self.parts.access.clone());
        info!("configuration reloaded");
        Ok(())
    }
}
