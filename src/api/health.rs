//! `/healthz` and `/readyz`.

use axum::http::StatusCode;

use super::{Problem, Role, State};

/// Does not depend on Nomad: restarting the watchdog would not bring Nomad back.
pub async fn alive(state: State) -> &'static str {
    // Only the wait matters. An engine that hangs fails the check, and having none does not.
    _ = state.engine.read(|_| ()).await;
    "ok\n"
}

pub async fn ready(state: State) -> Result<(StatusCode, &'static str), Problem> {
    Ok(match state.engine.role() {
        Role::Standby { .. } => (StatusCode::OK, "standing by\n"),
        Role::Leader(_) if state.engine.read(|view| view.has_seen()).await? => {
            (StatusCode::OK, "ready\n")
        }
        Role::Undecided => (StatusCode::SERVICE_UNAVAILABLE, "it cannot tell who leads\n"),
        Role::Leader(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, "the first listing of the cluster is not in yet\n")
        }
    })
}
