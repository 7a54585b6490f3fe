//! What this process is at the moment, and how a standby points to the leader.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;

use super::access::Admission;
use super::{Call, Problem, State};
use crate::http::{Advertisement, PROOF_HEADER};

#[derive(Clone)]
pub enum Role {
    /// It has not yet learned who leads, or cannot reach the lock.
    Undecided,
    Standby {
        leader: Option<Advertisement>,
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
    // A page there would ask for the token. The read token does not vouch for that: its holder
    // could then have the other one typed in.
    if state.access.borrow().tokens().next().is_some_and(|it| leader.proof_for(it).is_none()) {
        let why = "this is a standby, and the leader's address was not advertised with its token; \
            give every copy the same tokens, or wait until all have reloaded";
        return Problem(StatusCode::SERVICE_UNAVAILABLE, why.into()).into_response();
    }
    // Others get no proof, against which they could try guesses at the token.
    let token = request.extensions().get::<Admission>().and_then(|it| it.token.as_ref());
    let proof = token.and_then(|it| leader.proof_for(it)).map(|proof| [(PROOF_HEADER, proof)]);
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let location = format!("{}{path}", leader.url.trim_end_matches('/'));
    let problem = Problem(
        StatusCode::TEMPORARY_REDIRECT,
        format!("this is a standby; the leader is at {}", leader.url),
    );
    ([(header::LOCATION, location)], proof, problem).into_response()
}
