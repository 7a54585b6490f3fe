//! What this process is at the moment, and how a standby points to the leader.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;

use super::{Call, Problem, State};

#[derive(Clone)]
pub enum Role {
    /// It has not yet learned who leads, or cannot reach the lock.
    Undecided,
    Standby {
        leader: Option<String>,
    },
    Leader(mpsc::Sender<Call>),
}

/// 307 keeps the method and the body.
pub async fn send_to_leader(state: State, request: Request, next: Next) -> Response {
    let leader = match state.engine.role() {
        Role::Leader(_) => return next.run(request).await,
        Role::Standby { leader: Some(leader) } => leader,
        _ => {
            return Problem(
                StatusCode::SERVICE_UNAVAILABLE,
                "no watchdog is known to lead just now".into(),
            )
            .into_response();
        }
    };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let location = format!("{}{path}", leader.trim_end_matches('/'));
    let problem = Problem(
        StatusCode::TEMPORARY_REDIRECT,
        format!("this is a standby; the leader is at {leader}"),
    );
    ([(header::LOCATION, location)], problem).into_response()
}
