//! Lets a request use the engine, which has one owner, without a lock.

use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};

use super::Problem;
use crate::engine::Engine;

/// Run by the engine's owner between two batches, so it must be quick.
pub struct Errand {
    pub run: Box<dyn FnOnce(&mut Engine) + Send>,
    /// To be told whether the ledger has taken what the errand changed.
    pub saved: Option<oneshot::Sender<bool>>,
}

#[derive(Clone)]
pub struct EngineHandle(pub mpsc::Sender<Errand>);

impl EngineHandle {
    pub async fn with<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        self.send(errand, None).await
    }

    /// For a change that must not be confirmed and then lost to a crash.
    pub async fn durably<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let (saved, is_saved) = oneshot::channel();
        let answer = self.send(errand, Some(saved)).await?;
        let unsaved =
            "it is in force, but the ledger could not be saved, so a restart would undo it";
        match is_saved.await.map_err(|_| shutting_down())? {
            true => Ok(answer),
            false => Err(Problem(StatusCode::INSUFFICIENT_STORAGE, unsaved.into())),
        }
    }

    async fn send<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Engine) -> T + Send + 'static,
        saved: Option<oneshot::Sender<bool>>,
    ) -> Result<T, Problem> {
        let (answer, answered) = oneshot::channel();
        let run = Box::new(|engine: &mut Engine| drop(answer.send(errand(engine))));
        self.0.send(Errand { run, saved }).await.map_err(|_| shutting_down())?;
        answered.await.map_err(|_| shutting_down())
    }
}

fn shutting_down() -> Problem {
    Problem(StatusCode::SERVICE_UNAVAILABLE, "the watchdog is shutting down".into())
}
