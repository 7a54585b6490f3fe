//! `/api/v1/remediation`: the audit trail and the kill switch.

use axum::Json;
use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::author::Author;
use super::{Problem, State};
use crate::engine::{Command, Halt, Mode, View};
use crate::model::TrailEntry;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RemediationStatus {
    pub mode: Mode,
    pub halt: Option<Halt>,
    /// Oldest first.
    pub trail: Vec<TrailEntry>,
}

impl RemediationStatus {
    pub(super) fn of(view: View<'_>) -> Self {
        Self {
            mode: view.remediation_mode(),
            halt: view.halt().cloned(),
            trail: view.audit_trail().cloned().collect(),
        }
    }
}

pub async fn status(state: State) -> Result<Json<RemediationStatus>, Problem> {
    state.engine.read(|view| Json(RemediationStatus::of(view))).await
}

/// A kill switch does not argue about its body.
pub async fn halt(state: State, body: Bytes) -> Result<Json<RemediationStatus>, Problem> {
    let Author { by, comment } = Author::of(&body);
    warn!(by, comment, "remediation is halted");
    let halt = Halt { at: crate::nomad::now(), by, comment };
    state.engine.command(Command::Halt(halt)).await?;
    status(state).await
}

pub async fn resume(state: State, body: Bytes) -> Result<Json<RemediationStatus>, Problem> {
    let Author { by, comment } = Author::of(&body);
    warn!(by, comment, "remediation is no longer halted");
    state.engine.command(Command::Resume { by, comment }).await?;
    status(state).await
}
