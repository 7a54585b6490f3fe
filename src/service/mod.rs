//! Wires the feed, the engine, the receivers and the routes together, and takes them apart again.

mod audit;
mod driver;
mod keeper;
mod parts;
mod tasks;

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tracing::{error, info};

pub use self::audit::Audit;
use self::driver::Driver;
use self::keeper::Keeper;
pub use self::parts::Parts;
use self::tasks::Tasks;
use crate::api::{self, EngineHandle, Sources};
use crate::config::Config;
use crate::model::{Finding, Time};
use crate::nomad::FeedStats;
use crate::telemetry::ServiceStats;

/// Frames and pages that may wait for the engine before the feed has to.
const BATCHES_QUEUED: usize = 64;
const ERRANDS_QUEUED: usize = 16;

pub fn now() -> Time {
    SystemTime::now().into()
}

/// Runs until SIGINT or SIGTERM, and calls `reload` on SIGHUP. `announce` gets each transition and
/// must not block.
pub async fn run(
    config: Config,
    reload: impl Fn() -> Result<Config>,
    announce: impl FnMut(Finding),
) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let (stats, feed_stats) = (Arc::<ServiceStats>::default(), Arc::<FeedStats>::default());
    let parts = Parts::new(&config)?;
    let (keeper, engine) = Keeper::open(&config, parts.settings.clone(), stats.clone())?;
    let listener = TcpListener::bind(config.listen())
        .await
        .with_context(|| format!("cannot listen on {}", config.listen()))?;
    info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");

    let (batch_sender, batches) = mpsc::channel(BATCHES_QUEUED);
    let (errand_sender, errands) = mpsc::channel(ERRANDS_QUEUED);
    let handle = EngineHandle(errand_sender);
    let access = watch::Sender::new(parts.access.clone());
    let sources = Sources {
        engine: handle.clone(),
        feed: feed_stats.clone(),
        stats: stats.clone(),
        access: access.subscribe(),
    };
    let mut tasks = Tasks::default();
    tasks.spawn(async { _ = api::serve(listener, sources).await });
    let mut driver = Driver::new(engine, keeper, parts.client.clone(), batches, errands, announce);

    let mut new_parts = Some(parts);
    loop {
        if let Some(parts) = new_parts.take() {
            driver.configure(parts.settings, parts.workers, parts.client.clone());
            tasks.feed(parts.client, parts.feed, &batch_sender, &feed_stats);
            tasks.heartbeat(parts.heartbeat, &handle, &stats);
            access.send_replace(parts.access);
        }
        tokio::select! {
            () = driver.run() => {}
            _ = hangup.recv() => new_parts = reloaded(&config, reload(), &stats),
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            failure = tasks.failure() => return Err(failure),
        }
    }
    info!("shutting down");
    tasks.stop_feed();
    driver.finish().await;
    Ok(())
}

fn reloaded(first: &Config, new: Result<Config>, stats: &ServiceStats) -> Option<Parts> {
    let parts = new.and_then(|new| {
        let is_same = (new.cluster(), new.listen(), new.chosen_state_dir())
            == (first.cluster(), first.listen(), first.chosen_state_dir());
        ensure!(is_same, "cluster, listen and state_dir can change only with a restart");
        Parts::new(&new)
    });
    stats.reloads.record(parts.is_ok());
    match &parts {
        Ok(_) => info!("configuration reloaded"),
        Err(error) => error!("cannot reload, so the old configuration stays in force: {error:#}"),
    }
    parts.ok()
}
