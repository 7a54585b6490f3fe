//! `/api/v1/jobs` and `/api/v1/job`. A job is named in the query, since an ID such as `..` would
//! not survive in a path.

use std::cmp::Reverse;
use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::findings::Blind;
use super::history::only;
use super::{Problem, State};
use crate::engine::{Explanation, JobSummary, View, condense};
use crate::history::{Filter, Subject};
use crate::model::text::listed;
use crate::model::{EntryKind, JobKey, PastEvent, Time, TimelineEntry};

const USUALLY_LISTED: usize = 100;
const MOST_LISTED: usize = 1000;
const NAMES_SUGGESTED: usize = 5;
const EVENTS_READ: usize = 1000;
const HISTORY_PATIENCE: Duration = Duration::from_secs(2);
const PRECISION: Duration = Duration::from_millis(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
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

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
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
    let account = |view: View<'_>, key: &JobKey| JobAccount {
        explanation: view.explain(key),
        blind: Blind::of(view),
    };
    let current = wanted.clone();
    let mut account =
        match state.engine.read(move |view| Ok(account(view, current.find(view)?))).await? {
            Err(unknown @ Problem(StatusCode::NOT_FOUND, _)) => {
                let found = timeout(
                    HISTORY_PATIENCE,
                    state.history.jobs_named(wanted.namespace.as_deref(), &wanted.job),
                )
                .await;
                let found =
                    only(found.ok().and_then(Result::ok).unwrap_or_default(), &state.cluster)?;
                let key = found
                    .map(|it| JobKey { namespace: it.namespace, id: it.name })
                    .ok_or(unknown)?;
                state.engine.read(move |view| account(view, &key)).await?
            }
            account => account?,
        };
    add_the_past(&state, &mut account.explanation).await;
    Ok(Json(account))
}

/// Adds what happened before this process, or before a purge. Without a history there is still the rest.
async fn add_the_past(state: &State, explanation: &mut Explanation) {
    let Explanation { namespace, job, timeline, watched_since, timeline_dropped, .. } = explanation;
    if *timeline_dropped > 0 {
        return;
    }
    let subject =
        Subject { cluster: state.cluster.clone(), namespace: namespace.clone(), name: job.clone() };
    let until = timeline.first().map(|first| first.at.max(*watched_since));
    // Times are stored to the millisecond.
    let is_shown = |past: &TimelineEntry| {
        let is_same = |it: &TimelineEntry| {
            it.kind == past.kind
                && it.at <= past.at + PRECISION
                && past.at <= it.last_at + PRECISION
        };
        timeline
            .iter()
            .any(|it| is_same(it) && (it.summary == past.summary || it.kind == EntryKind::Version))
    };
    let events = past_events(state, &subject, until).await.unwrap_or_default();
    let past = condense(events.into_iter().map(|it| it.entry).filter(|it| !is_shown(it)));
    timeline.splice(..0, past);
    timeline.sort_by_key(|it| it.at);
}

/// The latest, oldest first.
pub(super) async fn past_events(
    state: &State,
    subject: &Subject,
    until: Option<Time>,
) -> anyhow::Result<Vec<PastEvent>> {
    let filter = Filter { until, limit: EVENTS_READ, ..Filter::default() };
    let page = timeout(HISTORY_PATIENCE, state.history.timeline(subject, false, &filter)).await??;
    Ok(page.items.into_iter().rev().collect())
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
            names if names.is_empty() => "it may be long gone, or not among those watched".into(),
            names => format!("did you mean {names}?"),
        };
        let why = format!("no job {} is known{}; {hint}", self.job, place.unwrap_or_default());
        Problem(StatusCode::NOT_FOUND, why)
    }
}
