//! Lets a request use the engine, which has one owner, without a lock.

use axum::http::StatusCode;
use tokio::sync::{oneshot, watch};

use super::{Problem, Role};
use crate::engine::Engine;

/// Run by the engine's owner between two batches, so it must be quick.
pub struct Errand {
    pub run: Box<dyn FnOnce(&mut Engine) + Send>,
    /// To be told whether the ledger has taken what the errand changed.
    pub saved: Option<oneshot::Sender<bool>>,
}

#[derive(Clone)]
pub struct EngineHandle(pub watch::Receiver<Role>);

impl EngineHandle {
    pub fn role(&self) -> Role {
        self.0.borrow().clone()
    }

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
        match is_saved.await.map_err(|_| not_leading())? {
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
        let Role::Leader(errands) = self.role() else { return Err(not_leading()) };
        errands.send(Errand { run, saved }).await.map_err(|_| not_leading())?;
        answered.await.map_err(|_| not_leading())
    }
}

fn not_leading() -> Problem {
    let why = "this watchdog is shutting down, or may no longer be the leader";
    Problem(StatusCode::SERVICE_UNAVAILABLE, why.into())
}
