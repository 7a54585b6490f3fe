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
use tokio::sync::Notify;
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

/// Lets a burst share a transaction. It doubles while the burst goes on, since each commit writes
/// whole pages of every index.
const GATHERING: Duration = Duration::from_millis(50);
const LONGEST_GATHERING: Duration = Duration::from_millis(1600);
const RETRY: Duration = Duration::from_secs(2);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const PRUNE_RETRY: Duration = Duration::from_mins(1);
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
    is_awaited: Notify,
}

impl History {
    /// It connects when it is first used.
    pub fn new(settings: Settings) -> Result<Self> {
        let database = Database::new(&settings.location)?;
        Ok(Self(Arc::new(Shared {
            settings,
            database,
            queue: Queue::default(),
            is_awaited: Notify::new(),
        })))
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
        self.0.is_awaited.notify_one();
        _ = timeout(patience, self.0.queue.until_empty()).await;
    }

    async fn reader(&self) -> Result<&sqlx::AnyPool> {
        self.catch_up(CATCHING_UP).await;
        self.0.database.pool().await
    }

    /// Writes what is queued until it is dropped. `report` is told why it cannot, and `None` once
    /// it can again.
    pub async fn keep_writing(&self, now: fn() -> Time, report: impl Fn(Option<String>)) {
        let (queue, mut prune_at, mut unpruned) = (&self.0.queue, Instant::now(), 0);
        let (mut prune_error, mut told, mut gathering) = (None, None, GATHERING);
        loop {
            gathering =
                if queue.len() > 0 { LONGEST_GATHERING.min(gathering * 2) } else { GATHERING };
            _ = tokio::time::timeout_at(prune_at, queue.until_filled()).await;
            let batch = queue.take();
            let write_error = match self.attempt("write to", self.write(&batch, now())).await {
                Ok(bytes) => {
                    if let dropped @ 1.. = queue.finish() {
                        warn!(
                            "the history lacks {}, for which its queue had no room",
                            counted(dropped, "record")
                        );
                    }
                    unpruned += bytes;
                    None
                }
                Err(why) => {
                    queue.put_back(batch);
                    Some(why)
                }
            };
            let has_grown = prune_error.is_none() && unpruned > self.0.settings.max_size / 20;
            let may_prune = write_error.is_none() || self.0.database.can_only_reuse_pages();
            if may_prune && (Instant::now() >= prune_at || has_grown) {
                let pruned = self.attempt("delete old records from", self.prune(now())).await;
                let rest = match pruned {
                    Ok(true) => PRUNE_INTERVAL,
                    Ok(false) => Duration::ZERO,
                    Err(_) => PRUNE_RETRY,
                };
                (prune_at, unpruned, prune_error) = (Instant::now() + rest, 0, pruned.err());
            }
            let trouble = write_error.clone().or(prune_error.clone());
            match (&told, &trouble) {
                (None, Some(why)) => warn!("{why}; notifications go on, and it is tried again"),
                (Some(_), None) => info!("the history can be written again"),
                _ => {}
            }
            if std::mem::replace(&mut told, trouble.clone()) != trouble {
                report(trouble);
            }
            if write_error.is_some() {
                sleep(RETRY).await;
            } else if !queue.is_long() {
                _ = timeout(gathering, self.0.is_awaited.notified()).await;
            }
        }
    }

    async fn attempt<T>(
        &self,
        to: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T, String> {
        let result = timeout(WRITE_TIMEOUT, work).await;
        let result = result.unwrap_or_else(|_| Err(anyhow::anyhow!("it did not answer in time")));
        result.map_err(|error| format!("cannot {to} {}: {}", self.0.database, describe(&error)))
    }

    pub fn unwritten(&self) -> usize {
        self.0.queue.len()
    }

    /// For one that no longer leads, and so no longer knows which incidents are open.
    pub fn step_down(&self) {
        self.0.queue.forget_open();
    }
}

/// The driver's errors repeat their causes.
pub fn describe(error: &anyhow::Error) -> String {
    redact(&error.to_string())
}
