//! One spell of watching, notifying and mending. Without `ha` it lasts as long as the process.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tracing::{info, warn};

use super::control::{Control, Order};
use super::driver::Driver;
use super::keeper::Keeper;
use super::storage::Store;
use super::tasks::Tasks;
use crate::api::{EngineHandle, Role};
use crate::engine::Engine;
use crate::model::Finding;
use crate::nomad::FeedStats;
use crate::store::Lease;

/// Nomad drops a reader that is about 100 writes behind, so the feed must read on while the engine
/// is busy. This is two seconds of 5,000 events a second.
pub const FRAMES_QUEUED: usize = 4096;
const ERRANDS_QUEUED: usize = 16;

pub struct Term {
    pub engine: Engine,
    pub store: Store,
    pub lease: Option<Lease>,
}

#[derive(PartialEq, Eq)]
pub enum End {
    Stopped,
    Deposed,
}

impl Term {
    pub async fn serve(
        self,
        control: &mut Control<'_>,
        role: &watch::Sender<Role>,
        feed_stats: &Arc<FeedStats>,
        announce: impl FnMut(Finding),
    ) -> Result<End> {
        let (batch_sender, batches) = mpsc::channel(FRAMES_QUEUED);
        let (errand_sender, errands) = mpsc::channel(ERRANDS_QUEUED);
        let keeper = Keeper::new(self.store, control.stats.clone());
        let mut driver = Driver::new(
            self.engine,
            keeper,
            self.lease,
            control.parts.client.clone(),
            batches,
            errands,
            announce,
        );
        driver.trace_to(control.traces.clone());
        role.send_replace(Role::Leader(errand_sender));

        let mut tasks = Tasks::default();
        let end = loop {
            let parts = control.parts.clone();
            driver.configure(parts.settings, parts.workers, parts.client.clone(), parts.fixes);
            tasks.feed(parts.client, parts.feed, &batch_sender, feed_stats);
            tasks.heartbeat(parts.heartbeat, &EngineHandle(role.subscribe()), &control.stats);
            tokio::select! {
                () = driver.run() => break End::Deposed,
                order = control.next_order() => if let Order::Stop = order { break End::Stopped },
                failure = tasks.failure() => return Err(failure),
            }
        };
        match end {
            End::Stopped => info!("shutting down"),
            End::Deposed => warn!("no longer the leader"),
        }
        drop(tasks);
        driver.finish().await;
        role.send_replace(Role::Undecided);
        Ok(end)
    }
}
