//! `/api/v1/jobs` and `/api/v1/job`. A job is named in the query, since an ID such as `..` would
//! not survive in a path.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::findings::Blind;
use super::{Problem, State};
use crate::engine::{Explanation, JobSummary, View};
use crate::model::JobKey;
use crate::model::text::listed;

const USUALLY_LISTED: usize = 100;
const MOST_LISTED: usize = 1000;
const NAMES_SUGGESTED: usize = 5;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    search: String,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Jobs {
    jobs: Vec<JobSummary>,
    total: usize,
}

#[derive(Deserialize)]
pub struct Wanted {
    namespace: Option<String>,
    job: String,
}

#[derive(Serialize, Deserialize)]
pub struct JobAccount {
    #[serde(flatten)]
    pub explanation: Explanation,
    pub blind: Option<Blind>,
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

pub async fn list(
    state: State,
    query: Result<Query<Search>, QueryRejection>,
) -> Result<Json<Jobs>, Problem> {
    let Query(Search { search, limit }) = query?;
    let search = search.trim().to_lowercase();
    let mut jobs = state.engine.read(|view| view.job_summaries()).await?;
    jobs.retain(|it| format!("{}/{}", it.namespace, it.job).to_lowercase().contains(&search));
    jobs.sort_by_key(|it| Reverse((it.findings > 0, it.last_event_at)));
    let total = jobs.len();
    jobs.truncate(limit.unwrap_or(USUALLY_LISTED).min(MOST_LISTED));
    Ok(Json(Jobs { jobs, total }))
}

pub async fn explain(
    state: State,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<Json<JobAccount>, Problem> {
    let Query(wanted) = query?;
    let explain = move |view: View<'_>| {
        let explanation = view.explain(wanted.find(view)?);
        Ok(Json(JobAccount { explanation, blind: Blind::of(view) }))
    };
    state.engine.read(explain).await?
}

impl Wanted {
    /// With no namespace: the job in `default`, as Nomad would take it; else the only one with that
    /// ID; else `namespace/job`, as findings write it. A child stands for its parent.
    fn find<'a>(&self, view: View<'a>) -> Result<&'a JobKey, Problem> {
        let id = JobKey::new("", &self.job).family().id;
        let is_in = |key: &&JobKey| self.namespace.as_ref().is_none_or(|it| **it == *key.namespace);
        let named: Vec<_> = view.job_keys().filter(|key| key.id == id).filter(is_in).collect();
        let qualified = || {
            let wanted = Some(id.split_once('/')?);
            view.job_keys().find(|key| wanted == Some((&key.namespace, &key.id)))
        };
        match (named.iter().find(|key| &*key.namespace == "default"), &named[..]) {
            (Some(key), _) | (None, [key]) => Ok(key),
            (None, []) => qualified().ok_or_else(|| self.not_found(view)),
            (None, several) => {
                let namespaces = listed(several.iter().map(|key| &key.namespace), NAMES_SUGGESTED);
                let why = format!("there is a job {id} in each of {namespaces}; give a namespace");
                Err(Problem(StatusCode::CONFLICT, why))
            }
        }
    }

    fn not_found(&self, view: View<'_>) -> Problem {
        if !view.has_seen() {
            let why = "the first listing of the cluster is not in yet";
            return Problem(StatusCode::SERVICE_UNAVAILABLE, why.into());
        }
        let place = self.namespace.as_ref().map(|it| format!(" in namespace {it}"));
        let similar = view.job_keys().filter(|key| key.id.contains(&self.job));
        let similar = similar.map(|key| format!("{}/{}", key.namespace, key.id));
        let hint = match listed(similar, NAMES_SUGGESTED) {
            names if names.is_empty() => "it may be purged, or not among those watched".into(),
            names => format!("did you mean {names}?"),
        };
        let why = format!("no job {} is known{}; {hint}", self.job, place.unwrap_or_default());
        Problem(StatusCode::NOT_FOUND, why)
    }
}
