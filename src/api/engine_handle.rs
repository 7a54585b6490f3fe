//! Lets a request use the engine, which has one owner, without a lock.

use axum::http::StatusCode;
use tokio::sync::{oneshot, watch};

use super::{Problem, Role};
use crate::engine::{Command, Rejection, View};

/// Carried out by the engine's owner between two batches.
pub enum Call {
    /// It must be quick.
    Read(Box<dyn FnOnce(View<'_>) + Send>),
    Command(Command, oneshot::Sender<Result<(), Rejection>>),
}

#[derive(Clone)]
pub struct EngineHandle(pub watch::Receiver<Role>);

impl EngineHandle {
    pub fn role(&self) -> Role {
        self.0.borrow().clone()
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(View<'_>) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        self.call(|answer| Call::Read(Box::new(|view| drop(answer.send(read(view)))))).await
    }

    /// Returns once the change is saved, so that none is confirmed and then lost to a crash.
    pub async fn command(&self, command: Command) -> Result<(), Problem> {
        Ok(self.call(|reply| Call::Command(command, reply)).await??)
    }

    async fn call<T>(&self, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> Result<T, Problem> {
        let Role::Leader(calls) = self.role() else { return Err(not_leading()) };
        let (answer, answered) = oneshot::channel();
        calls.send(call(answer)).await.map_err(|_| not_leading())?;
        answered.await.map_err(|_| not_leading())
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        let (status, why) = match rejection {
            Rejection::NotLeading => return not_leading(),
            Rejection::TooManySilences => {
                (StatusCode::BAD_REQUEST, "there are 1,000 silences already; expire some")
            }
            Rejection::NoSuchSilence => {
                (StatusCode::NOT_FOUND, "no silence has that ID; it may have expired")
            }
            Rejection::NoSuchIncident => (
                StatusCode::NOT_FOUND,
                "no open incident or finding has that ID; it may have ended",
            ),
            Rejection::Unsaved => (
                StatusCode::INSUFFICIENT_STORAGE,
                "it is in force, but the ledger could not be saved, so a restart would undo it",
            ),
        };
        Self(status, why.into())
    }
}

fn not_leading() -> Problem {
    let why = "this watchdog is shutting down, or may no longer be the leader";
    Problem(StatusCode::SERVICE_UNAVAILABLE, why.into())
}
