//! `/api/v1/incidents/{id}/ack`.

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::author::{Author, check_comment, check_name};
use super::{Problem, State};
use crate::engine::{Command, Rejection};
use crate::model::{Acknowledgement, Finding, Name};

const INCIDENTS_SHOWN: usize = 10;
const MERGES_FOLLOWED: usize = 8;

/// One incident, unless the ID was a digest's.
#[derive(Serialize, Deserialize)]
pub struct Acknowledged {
    pub incidents: Vec<Finding>,
    pub incidents_total: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewAcknowledgement {
    by: String,
    comment: Option<String>,
}

pub async fn add(
    state: State,
    Path(id): Path<String>,
    body: Result<Json<NewAcknowledgement>, JsonRejection>,
) -> Result<Json<Acknowledged>, Problem> {
    let Json(new) = body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let by = check_name("by", Some(new.by))?;
    let by = by.ok_or(Problem(StatusCode::BAD_REQUEST, "by: give your name".into()))?;
    let comment = check_comment(new.comment)?;
    let incidents = find(&state, id).await?;
    let acknowledgement = Acknowledgement { by, at: crate::nomad::now(), comment };
    state.engine.command(Command::Acknowledge(incidents.clone(), acknowledgement)).await?;
    show(&state, incidents).await
}

pub async fn withdraw(
    state: State,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Json<Acknowledged>, Problem> {
    let (Author { by, comment }, incidents) = (Author::of(&body), find(&state, id).await?);
    state.engine.command(Command::Withdraw { incidents: incidents.clone(), by, comment }).await?;
    show(&state, incidents).await
}

/// A link in an earlier message can name an incident that another has since taken in.
async fn find(state: &State, mut id: String) -> Result<BTreeSet<Name>, Problem> {
    for _ in 0..MERGES_FOLLOWED {
        let wanted = id.clone();
        let open = state.engine.read(move |view| view.incidents_named(&wanted)).await?;
        if !open.is_empty() {
            return Ok(open);
        }
        let Ok(Some(past)) = state.history.incident(&id.trim().to_lowercase()).await else { break };
        match (past.merged_into, past.ended_at) {
            (Some(other), _) => id = other.to_string(),
            (None, Some(at)) => {
                return Err(Problem(StatusCode::NOT_FOUND, format!("that incident ended at {at}")));
            }
            (None, None) => break,
        }
    }
    Err(Rejection::NoSuchIncident.into())
}

async fn show(state: &State, ids: BTreeSet<Name>) -> Result<Json<Acknowledged>, Problem> {
    state
        .engine
        .read(move |view| {
            let incidents = ids.iter().filter_map(|id| view.incident(id)).take(INCIDENTS_SHOWN);
            Json(Acknowledged { incidents: incidents.collect(), incidents_total: ids.len() })
        })
        .await
}
