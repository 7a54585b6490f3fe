//! `/api/v1/remediation`: the audit trail and the kill switch.

use axum::Json;
use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{Problem, State};
use crate::engine::{Engine, Halt, Mode};
use crate::model::Decision;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RemediationStatus {
    pub mode: Mode,
    pub halt: Option<Halt>,
    /// Oldest first.
    pub trail: Vec<Decision>,
}

#[derive(Default, Deserialize)]
struct Reason {
    by: Option<String>,
    comment: Option<String>,
}

impl RemediationStatus {
    pub(super) fn of(engine: &Engine) -> Self {
        let (mode, memory) = engine.remediation();
        Self { mode, halt: memory.halt.clone(), trail: memory.trail.clone().into() }
    }
}

pub async fn status(state: State) -> Result<Json<RemediationStatus>, Problem> {
    state.engine.with(|engine| Json(RemediationStatus::of(engine))).await
}

/// A kill switch does not argue about its body.
pub async fn halt(state: State, body: Bytes) -> Result<Json<RemediationStatus>, Problem> {
    let Reason { by, comment } = serde_json::from_slice(&body).unwrap_or_default();
    warn!(by, comment, "remediation is halted");
    let halt = |engine: &mut Engine| {
        engine.set_halt(Some(Halt { at: engine.now(), by, comment }));
        Json(RemediationStatus::of(engine))
    };
    state.engine.durably(halt).await
}

pub async fn resume(state: State) -> Result<Json<RemediationStatus>, Problem> {
    warn!("remediation is no longer halted");
    let resume = |engine: &mut Engine| {
        engine.set_halt(None);
        Json(RemediationStatus::of(engine))
    };
    state.engine.durably(resume).await
}
