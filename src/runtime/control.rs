//! Signals, and the configuration in force.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::Parts;
use super::copies::Others;
use crate::api::Access;
use crate::config::Config;
use crate::history::{self, History, Location};
use crate::nomad::Client;
use crate::store::HaSettings;
use crate::telemetry::ServiceStats;
use crate::telemetry::traces::Traces;

pub enum Order {
    /// [`Control::parts`] has changed.
    Reloaded,
    /// [`Control::rejection`] has.
    Rejected,
    Stop,
}

pub struct Control<'a> {
    pub parts: watch::Sender<Parts>,
    /// Why the last reload was rejected.
    pub rejection: Option<String>,
    pub others: watch::Sender<Others>,
    is_empty: bool,
    pub client: watch::Sender<Client>,
    pub access: watch::Sender<Access>,
    pub stats: Arc<ServiceStats>,
    pub traces: Traces,
    pub history: History,
    /// Where this process serves the page, for want of `api.url`.
    own_url: Option<String>,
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
            parts: watch::Sender::new(parts),
            rejection: None,
            others: watch::Sender::default(),
            is_empty: config.is_empty(),
            client,
            access,
            stats: Arc::default(),
            traces: Traces::default(),
            history: History::new(config.history(true)?)?,
            own_url: None,
            first: config,
            reload,
            interrupt,
            terminate,
            hangup,
        })
    }

    pub fn ha(&self) -> Option<HaSettings> {
        self.first.ha()
    }

    pub fn set_own_url(&mut self, url: String) {
        self.parts.send_modify(|parts| _ = parts.settings.page_url.get_or_insert(url.clone()));
        self.own_url = Some(url);
    }

    /// Loses nothing if it is dropped.
    pub async fn next_order(&mut self) -> Order {
        tokio::select! {
            _ = self.hangup.recv() => {}
            _ = self.interrupt.recv() => return Order::Stop,
            _ = self.terminate.recv() => return Order::Stop,
        }
        self.rejection = self.reload().err().map(|error| format!("{error:#}"));
        self.stats.reloads.record(self.rejection.is_none());
        let Some(error) = &self.rejection else { return Order::Reloaded };
        error!("cannot reload, so the old configuration stays in force: {error}");
        Order::Rejected
    }

    pub async fn until_stop(&mut self) {
        while let Order::Reloaded | Order::Rejected = self.next_order().await {}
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
        ensure!(
            self.is_empty || !new.is_empty(),
            "the file is empty, as it may be while it is written"
        );
        let (old, next) = (self.history.settings(), new.history(true)?);
        let url = |it: &history::Settings| match &it.location {
            Location::Postgres(url) => Some(url.expose_secret().to_owned()),
            _ => None,
        };
        if (url(old), old.retention) != (url(&next), next.retention) {
            warn!("changes to [history] wait for a restart");
        }
        let mut parts = Parts::new(&new)?;
        parts.settings.page_url = parts.settings.page_url.or(self.own_url.clone());
        new.warnings().for_each(|warning| warn!("{warning}"));
        self.client.send_replace(parts.client.clone());
        self.access.send_replace(parts.access.clone());
        self.parts.send_replace(parts);
        self.is_empty = new.is_empty();
        info!("configuration reloaded");
        Ok(())
    }
}
