//! Lets a request use the engine, which has one owner, without a lock.

use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};

use crate::engine::Engine;

/// Run by the engine's owner between two batches, so it must be quick.
pub type Errand = Box<dyn FnOnce(&mut Engine) + Send>;

#[derive(Clone)]
pub struct EngineHandle(pub mpsc::Sender<Errand>);

impl EngineHandle {
    /// Fails only during shutdown.
    pub async fn with<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, StatusCode> {
        let (answer, answered) = oneshot::channel();
        let errand: Errand = Box::new(|engine| drop(answer.send(errand(engine))));
        self.0.send(errand).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        answered.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
    }
}
