//! `/api/v1/incidents`, `/api/v1/timeline`, `/api/v1/runs` and `/api/v1/report`.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Problem, State};
use crate::history::{self, Edge, Filter, Page, ReportFormat, Subject, parse_time, write_report};
use crate::model::text::listed;
use crate::model::{Name, PastEvent, PastIncident, Severity, Time};
use crate::nomad::now;

const USUALLY_LISTED: usize = 50;
const MOST_LISTED: usize = 1000;
const USUAL_PERIOD: Duration = Duration::from_hours(7 * 24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IncidentsQuery {
    job: Option<String>,
    namespace: Option<String>,
    node: Option<String>,
    cluster: Option<Name>,
    state: Option<IncidentState>,
    severity: Option<Severity>,
    since: Option<String>,
    until: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum IncidentState {
    Open,
    Ended,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimelineQuery {
    job: Option<String>,
    namespace: Option<String>,
    node: Option<String>,
    cluster: Option<Name>,
    since: Option<String>,
    until: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    cluster: Option<Name>,
    since: Option<String>,
    until: Option<String>,
    #[serde(default)]
    format: ReportFormat,
}

#[derive(Serialize, Deserialize)]
pub struct Incidents {
    pub incidents: Vec<PastIncident>,
    pub next: Option<String>,
}

#[derive(Serialize)]
pub struct Entries {
    entries: Vec<PastEvent>,
    next: Option<String>,
}

#[derive(Serialize)]
pub struct Runs {
    runs: Vec<PastEvent>,
    next: Option<String>,
}

pub fn unavailable(error: anyhow::Error) -> Problem {
    Problem(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("the history cannot be read: {}", history::describe(&error)),
    )
}

fn mistake(why: impl Into<String>) -> Problem {
    Problem(StatusCode::BAD_REQUEST, why.into())
}

fn period(
    since: Option<String>,
    until: Option<String>,
) -> Result<(Option<Time>, Option<Time>), Problem> {
    let read = |name, text: Option<String>, edge| {
        let time = text.map(|it| parse_time(&it, edge, now(), &TimeZone::UTC)).transpose();
        time.map_err(|why| mistake(format!("{name}: {why}")))
    };
    match (read("since", since, Edge::Since)?, read("until", until, Edge::Until)?) {
        (Some(since), Some(until)) if until <= since => Err(mistake("until is not after since")),
        period => Ok(period),
    }
}

fn filter(
    cluster: Option<Name>,
    (since, until): (Option<Time>, Option<Time>),
    limit: Option<usize>,
    cursor: Option<String>,
) -> Result<Filter, Problem> {
    let limit = Some(limit.unwrap_or(USUALLY_LISTED)).filter(|it| (1..=MOST_LISTED).contains(it));
    let after = |text: String| {
        text.split_once('_').and_then(|(at, id)| Some((at.parse().ok()?, id.into())))
    };
    Ok(Filter {
        cluster,
        since,
        until,
        limit: limit.ok_or_else(|| mistake(format!("limit: expected 1 to {MOST_LISTED}")))?,
        after: cursor
            .map(|it| {
                after(it).ok_or_else(|| mistake("cursor: expected the `next` of an earlier answer"))
            })
            .transpose()?,
    })
}

fn cursor<T>(page: &Page<T>) -> Option<String> {
    page.next.as_ref().map(|(at, id)| format!("{at}_{id}"))
}

pub async fn incidents(
    state: State,
    query: Result<Query<IncidentsQuery>, QueryRejection>,
) -> Result<Json<Incidents>, Problem> {
    let (Query(query), history) = (query?, &state.history);
    let filter =
        filter(query.cluster, period(query.since, query.until)?, query.limit, query.cursor)?;
    let (mut about, namespace) = (Vec::new(), query.namespace.as_deref());
    if let Some(job) = &query.job {
        about.push(history.jobs_named(namespace, job).await.map_err(unavailable)?);
    }
    if let Some(node) = &query.node {
        about.push(history.nodes_named(node).await.map_err(unavailable)?);
    }
    let is_open = query.state.map(|it| it == IncidentState::Open);
    let namespace = namespace.filter(|_| query.job.is_none());
    let page = history
        .incidents(&about, namespace, is_open, query.severity, &filter)
        .await
        .map_err(unavailable)?;
    Ok(Json(Incidents { next: cursor(&page), incidents: page.items }))
}

pub async fn incident(state: State, Path(id): Path<String>) -> Result<Json<PastIncident>, Problem> {
    let found = state.history.incident(&id).await.map_err(unavailable)?;
    let why = "no incident has that ID; it may be older than the history";
    found.map(Json).ok_or(Problem(StatusCode::NOT_FOUND, why.into()))
}

pub async fn timeline(
    state: State,
    query: Result<Query<TimelineQuery>, QueryRejection>,
) -> Result<Json<Entries>, Problem> {
    let page = events(&state, query?.0, false).await?;
    Ok(Json(Entries { next: cursor(&page), entries: page.items }))
}

pub async fn runs(
    state: State,
    query: Result<Query<TimelineQuery>, QueryRejection>,
) -> Result<Json<Runs>, Problem> {
    let page = events(&state, query?.0, true).await?;
    Ok(Json(Runs { next: cursor(&page), runs: page.items }))
}

async fn events(
    state: &State,
    query: TimelineQuery,
    only_runs: bool,
) -> Result<Page<PastEvent>, Problem> {
    let filter = filter(None, period(query.since, query.until)?, query.limit, query.cursor)?;
    let found = match (&query.job, &query.node) {
        (Some(job), None) => state.history.jobs_named(query.namespace.as_deref(), job).await,
        (None, Some(node)) => state.history.nodes_named(node).await,
        _ => return Err(mistake("give either job or node")),
    };
    match only(found.map_err(unavailable)?, query.cluster.as_ref().unwrap_or(&state.cluster))? {
        Some(subject) => {
            state.history.timeline(&subject, only_runs, &filter).await.map_err(unavailable)
        }
        None => Ok(Page { items: Vec::new(), next: None }),
    }
}

/// The one in `cluster`. Of several, it is the one in `default`, as Nomad would take it.
pub fn only(mut found: Vec<Subject>, cluster: &Name) -> Result<Option<Subject>, Problem> {
    found.retain(|it| it.cluster == *cluster);
    match (found.iter().find(|it| &*it.namespace == "default"), &found[..]) {
        (Some(subject), _) | (None, [subject]) => Ok(Some(subject.clone())),
        (None, []) => Ok(None),
        (None, [first, ..]) => {
            let namespaces = listed(found.iter().map(|it| &it.namespace), 5);
            Err(Problem(
                StatusCode::CONFLICT,
                format!("there is a job {} in each of {namespaces}; give a namespace", first.name),
            ))
        }
    }
}

pub async fn report(
    state: State,
    query: Result<Query<ReportQuery>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let Query(ReportQuery { cluster, since, until, format }) = query?;
    let (since, until) = period(since, until)?;
    let until = until.unwrap_or(now()).max(since.unwrap_or_default());
    let report = state
        .history
        .report(cluster.as_deref(), since.unwrap_or(until - USUAL_PERIOD), until)
        .await;
    let text = report.and_then(|it| write_report(&it, format)).map_err(unavailable)?;
    let kind = match format {
        ReportFormat::Json => "application/json",
        ReportFormat::Csv => "text/csv; charset=utf-8",
        ReportFormat::Text | ReportFormat::Markdown => "text/plain; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], text))
}
