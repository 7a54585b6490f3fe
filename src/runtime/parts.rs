//! Everything that a configuration turns into, built whole before any of it is put to use.

use anyhow::Result;

use super::peer::Peer;
use crate::api::Access;
use crate::config::Config;
use crate::consul::Consul;
use crate::engine::{Route, Settings};
use crate::nomad::{Client, FeedSettings};
use crate::notify::{Heartbeat, Worker};

#[derive(Clone)]
pub struct Parts {
    pub settings: Settings,
    pub workers: Vec<(Route, Worker)>,
    pub client: Client,
    pub consul: Option<Consul>,
    pub feed: FeedSettings,
    pub access: Access,
    pub heartbeat: Option<Heartbeat>,
    pub fixes: Peer,
}

impl Parts {
    pub fn new(config: &Config) -> Result<Self> {
        let (mut settings, mut workers) = (config.engine(), Vec::new());
        for (route, receiver) in config.receivers()? {
            workers.push((route.clone(), Worker::new(route.key.clone(), receiver)?));
            settings.routes.push(route);
        }
        let client = Client::new(config.connection()?)?;
        Ok(Self {
            fixes: Peer::fixes(config),
            settings,
            workers,
            client,
            consul: config.consul()?,
            feed: config.feed(),
            access: config.access()?,
            heartbeat: config.heartbeat()?,
        })
    }
}
