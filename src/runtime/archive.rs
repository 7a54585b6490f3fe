//! Carries one term's records to the database and, under `ha` without PostgreSQL, to the variables.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::now;
use crate::engine::Input;
use crate::history::{self, History, Mirror};
use crate::model::text::counted;
use crate::model::{ImpairmentKind, Record};

const RETRY: Duration = Duration::from_secs(2);
/// Within what is left of Nomad's default `kill_timeout`.
const LAST_WRITES: Duration = Duration::from_millis(400);
const BATCHES_QUEUED: usize = 4096;

pub struct Archive {
    history: History,
    mirror: Option<mpsc::Sender<Vec<Record>>>,
    writing: JoinSet<()>,
    mirroring: JoinSet<()>,
}

impl Archive {
    pub fn start(
        history: History,
        mirror: Option<Mirror>,
        engine: mpsc::UnboundedSender<Input>,
    ) -> Self {
        let (sender, records) = mpsc::channel(BATCHES_QUEUED);
        let (mut writing, mut mirroring) = (JoinSet::new(), JoinSet::new());
        let archive = (history.clone(), mirror.is_some().then_some(sender));
        let (troubles, inputs) = (Arc::new(Mutex::new([None, None])), engine.clone());
        let report = move |part: usize, why: Option<String>| {
            let mut troubles = troubles.lock().unwrap_or_else(PoisonError::into_inner);
            if std::mem::replace(&mut troubles[part], why.clone()) != why {
                let first = troubles.iter().flatten().next().cloned();
                _ = inputs.send(Input::Impairment(ImpairmentKind::HistoryUnsaved, first));
            }
        };
        let (is_loaded, loaded) = tokio::sync::oneshot::channel::<()>();
        let (own, report_mirror) = (history.clone(), report.clone());
        mirroring.spawn(async move {
            let Some(mut mirror) = mirror else { return };
            let (mut is_loaded, failed) = (Some(is_loaded), |error| {
                format!("cannot copy it from Nomad's variables: {}", history::describe(&error))
            });
            let pieces = loop {
                match mirror.load().await {
                    Ok(pieces) => break pieces,
                    Err(error) => report_mirror(1, Some(failed(error))),
                }
                is_loaded.take();
                sleep(RETRY * 5).await;
            };
            report_mirror(1, None);
            // The variables are kept up even if this copy's database is broken.
            let import = async {
                for piece in pieces {
                    while own.import(&piece, now()).await.is_err() {
                        is_loaded.take();
                        sleep(RETRY).await;
                    }
                }
                is_loaded.take();
                std::future::pending().await
            };
            tokio::select! {
                () = mirror.keep(records, |why| report_mirror(1, why)) => {}
                () = import => {}
            }
        });
        writing.spawn(async move {
            // What the last leader left open must be there, to be ended if the ledger lacks it.
            _ = loaded.await;
            let remember = async {
                loop {
                    match history.precedents().await {
                        Ok(all) => return drop(engine.send(Input::Precedents(all))),
                        Err(_) => sleep(RETRY * 5).await,
                    }
                }
            };
            tokio::join!(history.keep_writing(now, |why| report(0, why)), remember);
        });
        Self { history: archive.0, mirror: archive.1, writing, mirroring }
    }

    pub fn add(&self, records: Vec<Record>) {
        self.mirror.iter().for_each(|mirror| _ = mirror.try_send(records.clone()));
        self.history.add(records);
    }

    /// One that is no longer the leader leaves the variables to the next.
    pub async fn finish(self, is_leading: bool) {
        let Self { history, mirror, writing, mut mirroring } = self;
        drop(mirror);
        let mirrored = async {
            if is_leading {
                _ = timeout(LAST_WRITES, mirroring.join_next()).await
            }
        };
        tokio::join!(history.catch_up(LAST_WRITES), mirrored);
        if let count @ 1.. = history.unwritten() {
            warn!(
                "the history has yet to take {}, which are lost if this process ends",
                counted(count, "record")
            );
        }
        // What a failing database is still owed is written once it is back.
        history.step_down();
        tokio::spawn(async move {
            history.catch_up(Duration::MAX).await;
            drop(writing);
        });
    }
}
