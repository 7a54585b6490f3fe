//! Wires the feed, the engine, the receivers and the routes together, and takes them apart again.

mod driver;

use std::net::SocketAddr;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::info;

use self::driver::Driver;
use crate::api::{self, EngineHandle};
use crate::config::Config;
use crate::engine::{Engine, Settings};
use crate::model::{Finding, Time};
use crate::nomad::{Client, Feed};
use crate::notify::Worker;

/// Frames and pages that may wait for the engine before the feed has to.
const BATCHES_QUEUED: usize = 64;
const ERRANDS_QUEUED: usize = 16;

pub fn now() -> Time {
    SystemTime::now().into()
}

/// Runs until SIGINT or SIGTERM. `announce` gets each transition and must not block.
pub async fn run(config: &Config, listen: SocketAddr, announce: impl FnMut(Finding)) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let client = Client::new(config.connection()?)?;
    let (routes, receivers): (Vec<_>, Vec<_>) = config.receivers()?.into_iter().unzip();
    let settings = Settings { routes, ..config.engine() };
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");

    // None of these tasks ends by itself. If one does, the process exits for Nomad to restart it.
    let mut tasks = JoinSet::new();
    let (outcome_sender, outcomes) = mpsc::unbounded_channel();
    let mut workers = Vec::new();
    for (position, receiver) in receivers.into_iter().enumerate() {
        let worker = Worker::new(receiver, settings.cluster.clone())?;
        let (sender, messages) = mpsc::channel(1);
        let outcomes = outcome_sender.clone();
        tasks.spawn(worker.run(messages, move |outcome| _ = outcomes.send((position, outcome))));
        workers.push(sender);
    }
    let (batch_sender, batches) = mpsc::channel(BATCHES_QUEUED);
    let (errand_sender, errands) = mpsc::channel(ERRANDS_QUEUED);
    let feed = Feed::new(client, config.feed(), batch_sender);
    let routes = api::serve(listener, EngineHandle(errand_sender), feed.stats());
    tasks.spawn(async { drop(routes.await) });
    let feed = tasks.spawn(feed.run());

    let mut driver = Driver {
        engine: Engine::live(settings, now()),
        batches,
        errands,
        outcomes,
        workers,
        announce,
    };
    tokio::select! {
        () = driver.run() => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        Some(ended) = tasks.join_next() => return Err(anyhow!("an internal task ended: {ended:?}")),
    }
    info!("shutting down");
    feed.abort();
    driver.finish().await;
    Ok(())
}

/// Lists the cluster once. Returns the engine that judged it, and what had to be left out.
pub async fn audit(config: &Config) -> Result<(Engine, Vec<String>)> {
    let (sender, mut batches) = mpsc::channel(BATCHES_QUEUED);
    let feed = Feed::new(Client::new(config.connection()?)?, config.feed(), sender);
    let mut engine = Engine::live(config.engine(), now());
    let (omissions, ()) = tokio::join!(feed.list_once(), async {
        while let Some(batch) = batches.recv().await {
            engine.handle_observations(now(), batch);
        }
    });
    Ok((engine, omissions?))
}
