//! The background tasks that a reload can replace: the feed, the other sources, the heartbeat and
//! the checks of the watchdog itself.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{self_checks, sources};
use crate::api::EngineHandle;
use crate::consul::Consul;
use crate::engine::Input;
use crate::model::Observation;
use crate::nomad::{Client, Feed, FeedSettings, FeedStats};
use crate::notify::Heartbeat;
use crate::telemetry::ServiceStats;

const WHILE_UNABLE: Duration = Duration::from_secs(1);

/// None of them ends by itself. If one does, the process exits for Nomad to restart it.
#[derive(Default)]
pub struct Tasks {
    set: JoinSet<()>,
    feed: Option<(Client, FeedSettings, AbortHandle)>,
    heartbeat: Option<AbortHandle>,
    self_checks: Option<AbortHandle>,
    sources: Option<AbortHandle>,
}

impl Tasks {
    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.set.spawn(task)
    }

    /// A feed whose settings are the same keeps its stream, and costs Nomad no new listing.
    pub fn feed(
        &mut self,
        client: Client,
        settings: FeedSettings,
        engine: &mpsc::Sender<Vec<Observation>>,
        stats: &Arc<FeedStats>,
    ) {
        if self.feed.as_ref().is_some_and(|(old, old_settings, _)| {
            old.is_same_as(&client) && *old_settings == settings
        }) {
            return;
        }
        self.stop_feed();
        let feed = Feed::new(client.clone(), settings.clone(), engine.clone(), stats.clone());
        self.feed = Some((client, settings, self.spawn(feed.run())));
    }

    pub fn stop_feed(&mut self) {
        self.feed.take().iter().for_each(|(.., task)| task.abort());
    }

    pub fn sources(
        &mut self,
        client: Client,
        consul: Option<Consul>,
        engine: &mpsc::Sender<Vec<Observation>>,
    ) {
        self.sources.take().iter().for_each(AbortHandle::abort);
        self.sources = Some(self.spawn(sources::watch(client, consul, engine.clone())));
    }

    pub fn self_checks(&mut self, client: Client, engine: mpsc::UnboundedSender<Input>) {
        self.self_checks.take().iter().for_each(AbortHandle::abort);
        self.self_checks = Some(self.spawn(self_checks::run(client, engine)));
    }

    pub fn heartbeat(
        &mut self,
        heartbeat: Option<Heartbeat>,
        engine: &EngineHandle,
        stats: &Arc<ServiceStats>,
    ) {
        self.heartbeat.take().iter().for_each(AbortHandle::abort);
        self.heartbeat =
            heartbeat.map(|heartbeat| self.spawn(beat(heartbeat, engine.clone(), stats.clone())));
    }

    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            match self.set.join_next().await {
                Some(Err(error)) if error.is_cancelled() => {}
                ended => return anyhow::anyhow!("an internal task ended: {ended:?}"),
            }
        }
    }
}

/// Asks the engine each time, so that an engine that hangs stops the pings as well.
async fn beat(heartbeat: Heartbeat, engine: EngineHandle, stats: Arc<ServiceStats>) {
    let until_able = async || {
        while !engine.read(|view| view.can_alert()).await.unwrap_or_default() {
            sleep(WHILE_UNABLE).await;
        }
    };
    loop {
        if timeout(heartbeat.interval, until_able()).await.is_err() {
            warn!("the heartbeat is held back: the watchdog is blind, or its alerts reach nobody");
            until_able().await;
            info!("the heartbeat is no longer held back");
        }
        let result = heartbeat.ping().await;
        match (stats.heartbeats.record(result.is_ok()), result) {
            (true, Ok(())) => info!("the heartbeat URL answers again"),
            (true, Err(cause)) => warn!("cannot ping the heartbeat URL: {cause}"),
            (false, _) => {}
        }
        sleep(heartbeat.interval).await;
    }
}
