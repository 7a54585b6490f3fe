//! The log of what has happened, in SQLite or PostgreSQL. Timelines, runs and reports are read from it.

mod database;
mod keys;
mod period;
mod queries;
mod queue;
mod report;
mod report_text;
mod retention;
mod sql;
#[cfg(test)]
mod tests;
mod variables;
mod writes;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use secrecy::SecretString;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use self::database::Database;
pub use self::database::check_url;
pub use self::period::{Edge, parse_time};
pub use self::queries::{Filter, Page, Subject};
use self::queue::Queue;
pub use self::report_text::{ReportFormat, write_report};
pub use self::variables::Mirror;
use crate::model::text::{counted, redact};
use crate::model::{Name, Record, Time};

/// Lets a burst share a transaction.
const GATHERING: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(2);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const PRUNE_INTERVAL: Duration = Duration::from_mins(10);
/// How long a read waits for what is queued.
const CATCHING_UP: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: Name,
    pub shard: Option<Name>,
    pub location: Location,
    pub retention: Duration,
    /// In bytes, of this cluster's records.
    pub max_size: u64,
}

#[derive(Clone, Debug)]
pub enum Location {
    File(PathBuf),
    /// For want of a directory.
    Memory,
    Postgres(SecretString),
}

#[derive(Clone)]
pub struct History(Arc<Shared>);

struct Shared {
    settings: Settings,
    database: Database,
    queue: Queue,
}

impl History {
    /// It connects when it is first used.
    pub fn new(settings: Settings) -> Result<Self> {
        let database = Database::new(&settings.location)?;
        Ok(Self(Arc::new(Shared { settings, database, queue: Queue::default() })))
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Never waits. Past the queue's bounds, the oldest are dropped.
    pub fn add(&self, records: Vec<Record>) {
        self.0.queue.add(records);
    }

    /// Says where it is, once it has shown that it can be used.
    pub async fn check(&self) -> Result<String> {
        self.0.database.pool().await?;
        Ok(self.0.database.to_string())
    }

    /// Returns when all that is queued is written, or after `patience`.
    pub async fn catch_up(&self, patience: Duration) {
        _ = timeout(patience, self.0.queue.until_empty()).await;
    }

    async fn reader(&self) -> Result<&sqlx::AnyPool> {
        self.catch_up(CATCHING_UP).await;
        self.0.database.pool().await
    }

    /// Writes what is queued until it is dropped. `report` is told why it cannot, and `None` once
    /// it can again.
    pub async fn keep_writing(&self, now: fn() -> Time, report: impl Fn(Option<String>)) {
        let (queue, mut prune_at, mut is_failing) = (&self.0.queue, Instant::now(), false);
        let mut unpruned = 0;
        loop {
            _ = tokio::time::timeout_at(prune_at, queue.until_filled()).await;
            let batch = queue.take();
            let work = async {
                unpruned += self.write(&batch, now()).await?;
                if Instant::now() >= prune_at || unpruned > self.0.settings.max_size / 20 {
                    let is_done = self.prune(now()).await?;
                    (prune_at, unpruned) =
                        (Instant::now() + if is_done { PRUNE_INTERVAL } else { Duration::ZERO }, 0);
                }
                anyhow::Ok(())
            };
            let result = timeout(WRITE_TIMEOUT, work)
                .await
                .unwrap_or_else(|_| Err(anyhow::anyhow!("it did not answer in time")));
            let Err(error) = result else {
                if let dropped @ 1.. = queue.finish() {
                    warn!(
                        "the history lacks {}, for which its queue had no room",
                        counted(dropped, "record")
                    );
                }
                if std::mem::take(&mut is_failing) {
                    info!("the history can be written again");
                    report(None);
                }
                if !queue.is_long() {
                    sleep(GATHERING).await;
                }
                continue;
            };
            queue.put_back(batch);
            let why = format!("cannot write to {}: {}", self.0.database, describe(&error));
            if !std::mem::replace(&mut is_failing, true) {
                warn!("{why}; notifications go on, and it is tried again");
            }
            report(Some(why));
            sleep(RETRY).await;
        }
    }
}

/// The driver's errors repeat their causes.
pub fn describe(error: &anyhow::Error) -> String {
    redact(&error.to_string())
}
