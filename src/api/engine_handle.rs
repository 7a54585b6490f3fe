//! Lets a request use the engine, which has one owner, without a lock.

use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};

use super::Problem;
use crate::engine::Engine;

/// Run by the engine's owner between two batches, so it must be quick.
pub struct Errand {
    pub run: Box<dyn FnOnce(&mut Engine) + Send>,
    /// To be told once the ledger holds what the errand changed, or cannot be made to.
    pub saved: Option<oneshot::Sender<()>>,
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
        is_saved.await.map(|()| answer).map_err(|_| shutting_down())
    }

    async fn send<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Engine) -> T + Send + 'static,
        saved: Option<oneshot::Sender<()>>,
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
