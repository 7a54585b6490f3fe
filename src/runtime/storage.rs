//! Where the ledger is kept, and the task that saves it off the engine's thread.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tracing::{error, info, warn};

use super::Parts;
use crate::config::Config;
use crate::engine::{Input, RequestId, Response};
use crate::model::{Changes, Ledger};
use crate::store::{
    Fenced, OpenError, StateDirectory, VariableStore, WRITE_INTERVAL, find_elsewhere,
};
use crate::telemetry::ServiceStats;

/// Lets a burst of notifications share their writes to the disk.
const FILE_INTERVAL: Duration = Duration::from_millis(20);
/// Between the deletions of unused variables.
const DELETE_INTERVAL: Duration = Duration::from_millis(1100);
const RETRY_DELETING: Duration = Duration::from_mins(10);

pub enum Store {
    Directory(Arc<Mutex<StateDirectory>>),
    Variables(Box<VariableStore>),
}

/// The task that owns a store. It ends when this is dropped.
pub struct Saver {
    saves: mpsc::UnboundedSender<(RequestId, Changes)>,
    flags: Arc<Flags>,
}

#[derive(Default)]
struct Flags {
    is_urgent: AtomicBool,
    is_fenced: AtomicBool,
}

impl From<StateDirectory> for Store {
    fn from(directory: StateDirectory) -> Self {
        Self::Directory(Arc::new(directory.into()))
    }
}

impl Store {
    /// `None` if there is no directory that it can use, and it has no receiver to let down by that.
    pub async fn open_directory(config: &Config, parts: &Parts) -> Result<Option<(Self, Ledger)>> {
        let (path, is_default) = (config.state_dir(), config.chosen_state_dir().is_none());
        let is_free = |path: &Path| StateDirectory::open(path, config.cluster()).is_ok();
        if let Some(path) = path.as_deref().filter(|_| is_default)
            && let Some(old) = find_elsewhere(
                path,
                &config.cluster(),
                &parts.feed.namespaces,
                &parts.client,
                is_free,
            )
            .await?
        {
            // Of what it has, only fixes by hand matter.
            _ = fs::rename(path.join("fixes"), old.join("fixes"));
            _ = fs::remove_dir_all(path);
            fs::rename(&old, path)
                .with_context(|| format!("cannot move the ledger from {}", old.display()))?;
            info!("carrying on from the ledger that this cluster had under another address");
        }
        let why = match path.as_deref().map(|path| StateDirectory::open(path, config.cluster())) {
            Some(Err(error @ OpenError::Unwritable(..))) if is_default => error.to_string(),
            Some(directory) => return Self::load(directory?, &path.unwrap_or_default()).map(Some),
            None => "there is no state directory".into(),
        };
        ensure!(
            parts.workers.is_empty(),
            "{why}, so a restart would leave alerts open; set --state-dir"
        );
        warn!("{why}; keeping no ledger, so a restart forgets silences; set --state-dir");
        Ok(None)
    }

    fn load(mut directory: StateDirectory, path: &Path) -> Result<(Self, Ledger)> {
        let ledger = directory.load()?;
        directory.save(&Changes::default())?;
        info!(directory = %path.display(), "keeping the ledger");
        Ok((directory.into(), ledger))
    }

    pub fn save_interval(&self) -> Duration {
        match self {
            Self::Directory(_) => FILE_INTERVAL,
            Self::Variables(_) => WRITE_INTERVAL,
        }
    }

    /// Each save's result goes to `results`.
    pub fn spawn(
        mut self,
        results: mpsc::UnboundedSender<Input>,
        stats: Arc<ServiceStats>,
    ) -> Saver {
        let ((saves, mut asked), flags) = (mpsc::unbounded_channel(), Arc::<Flags>::default());
        let saver = Saver { saves, flags: flags.clone() };
        tokio::spawn(async move {
            let mut delete_at = Instant::now() + DELETE_INTERVAL;
            loop {
                let (id, changes) = match timeout_at(delete_at, asked.recv()).await {
                    Ok(Some(save)) => save,
                    Ok(None) => return,
                    Err(_) => {
                        delete_at = self.delete_unused().await;
                        continue;
                    }
                };
                let result = self.save(changes, &flags).await;
                let is_fenced = result.as_ref().is_err_and(|error| error.is::<Fenced>());
                flags.is_fenced.fetch_or(is_fenced, Ordering::Relaxed);
                match (stats.ledger_saves.record(result.is_ok()), &result) {
                    (true, Ok(())) => info!("the ledger can be saved again"),
                    (true, Err(error)) if !is_fenced => {
                        error!("{error:#}; the last one saved is intact, and notifications go on")
                    }
                    _ => {}
                }
                _ = results.send(Input::Done(
                    id,
                    Response::Save(result.map_err(|error| format!("{error:#}"))),
                ));
            }
        });
        saver
    }

    async fn save(&mut self, changes: Changes, flags: &Flags) -> Result<()> {
        match self {
            Self::Directory(directory) => {
                // To block in place would move the feed to another thread, and its heap, each time.
                let directory = directory.clone();
                let save =
                    move || directory.lock().unwrap_or_else(PoisonError::into_inner).save(&changes);
                spawn_blocking(save).await?
            }
            Self::Variables(_) if flags.is_fenced.load(Ordering::Relaxed) => Err(Fenced.into()),
            Self::Variables(store) => {
                store.save(changes, || flags.is_urgent.load(Ordering::Relaxed)).await
            }
        }
    }

    /// Returns when to do so again.
    async fn delete_unused(&mut self) -> Instant {
        if let Self::Variables(store) = self
            && store.has_unused()
            && let Err(error) = store.delete_unused().await
            && store.has_unused()
        {
            warn!("cannot delete a variable that the ledger no longer needs: {error:#}");
            return Instant::now() + RETRY_DELETING;
        }
        Instant::now() + DELETE_INTERVAL
    }
}

impl Saver {
    pub fn save(&self, id: RequestId, changes: Changes, is_urgent: bool) {
        self.flags.is_urgent.store(is_urgent, Ordering::Relaxed);
        _ = self.saves.send((id, changes));
    }

    /// For the save that is under way.
    pub fn hurry(&self) {
        self.flags.is_urgent.store(true, Ordering::Relaxed);
    }

    pub fn is_fenced(&self) -> bool {
        self.flags.is_fenced.load(Ordering::Relaxed)
    }
}
