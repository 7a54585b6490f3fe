//! `/api/v1/copies`: how the copies of a watchdog know of each other without Nomad.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use super::{Problem, Role, State};
use crate::http::{self, Advertisement, SecretUrl};
use crate::model::{Sight, content_name};

const MOST_COPIES: usize = 10_000;
/// Those with the lowest addresses, which are the first to speak for all.
const COPIES_NAMED: usize = 32;

/// Those that have checked in with this one, and when.
#[derive(Default)]
pub struct Copies(Mutex<BTreeMap<String, Instant>>);

#[derive(Debug, Serialize, Deserialize)]
pub struct CopyStatus {
    /// The same for all copies of one cluster and shard.
    pub group: String,
    pub standing: Standing,
    /// Only for one that checks in.
    pub copies: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    CutOff,
    StandsBy,
    /// It leads, or did, and is blind.
    Leads,
    Sees,
}

pub fn group_of(cluster: &str, shard: &str) -> String {
    content_name(&(cluster, shard))
}

impl Copies {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn first(&self) -> Vec<String> {
        self.lock().keys().take(COPIES_NAMED).cloned().collect()
    }

    /// Returns whether there were any.
    pub fn forget_silent(&self, patience: Duration) -> bool {
        self.lock().extract_if(.., |_, at| at.elapsed() > patience).count() > 0
    }
}

impl super::EngineHandle {
    pub async fn standing(&self) -> Standing {
        match self.role() {
            Role::Undecided => Standing::CutOff,
            Role::Standby { .. } => Standing::StandsBy,
            Role::Leader(_) => match self.read(|view| *view.sight() == Sight::Clear).await {
                Ok(true) => Standing::Sees,
                _ => Standing::Leads,
            },
        }
    }
}

pub async fn show(state: State) -> Json<CopyStatus> {
    let (group, standing) = (group_of(&state.cluster, &state.shard), state.engine.standing().await);
    Json(CopyStatus { group, standing, copies: Vec::new() })
}

/// A copy that is believed can keep this one from saying that it is blind.
pub async fn check_in(
    state: State,
    headers: HeaderMap,
    body: Result<Json<Advertisement>, JsonRejection>,
) -> Result<Json<CopyStatus>, Problem> {
    let Json(copy) =
        body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let url =
        copy.url.parse::<SecretUrl>().map_err(|it| Problem(StatusCode::BAD_REQUEST, it.into()))?;
    let access = state.access.borrow().clone();
    let is_proved = match &access.token {
        Some(token) => copy.is_proved_by(token),
        None => {
            access.admits_change(&headers, state.is_on_loopback) && http::is_loopback(&url.expose())
        }
    };
    if !is_proved {
        let why = "a copy must prove its address with the API token, unless both are on loopback";
        return Err(Problem(StatusCode::FORBIDDEN, why.into()));
    }
    if state.copies.lock().len() < MOST_COPIES || state.copies.lock().contains_key(&copy.url) {
        state.copies.lock().insert(copy.url, Instant::now());
    }
    let Json(status) = show(state.clone()).await;
    Ok(Json(CopyStatus { copies: state.copies.first(), ..status }))
}
