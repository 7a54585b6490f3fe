//! `/healthz` and `/readyz`.

use axum::http::StatusCode;

use super::{Problem, State};

/// Does not depend on Nomad: restarting the watchdog would not bring Nomad back.
pub async fn alive(state: State) -> Result<&'static str, Problem> {
    state.engine.with(|_| "ok\n").await
}

pub async fn ready(state: State) -> Result<(StatusCode, &'static str), Problem> {
    Ok(match state.engine.with(|engine| engine.has_seen()).await? {
        true => (StatusCode::OK, "ready\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "the first listing of the cluster is not in yet\n")
        }
    })
}
