//! `/api/v1/node`.

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::findings::Blind;
use super::history::unavailable;
use super::jobs::past_events;
use super::{Problem, State};
use crate::engine::{NodeExplanation, View, condense};
use crate::history::Subject;
use crate::model::{EntryKind, PastEvent, TimelineEntry};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    node: String,
}

#[derive(Serialize, Deserialize)]
pub struct NodeAccount {
    #[serde(flatten)]
    pub explanation: NodeExplanation,
    pub blind: Option<Blind>,
}

pub async fn explain(
    state: State,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<Json<NodeAccount>, Problem> {
    let Query(Wanted { node }) = query?;
    let read = move |view: View<'_>| (view.explain_node(&node), Blind::of(view));
    let (mut explanation, blind) = state.engine.read(read).await?;
    let subject = Subject {
        cluster: state.cluster.clone(),
        namespace: "".into(),
        name: explanation.node.clone(),
    };
    let is_shown = |it: &PastEvent| it.entry.kind != EntryKind::Notification || it.job.is_none();
    match (past_events(&state, &subject, None).await, &explanation.id) {
        (Ok(events), None) if events.is_empty() => {
            return Err(Problem(
                StatusCode::NOT_FOUND,
                format!("no node {} is known", subject.name),
            ));
        }
        (Ok(events), _) => {
            explanation.timeline = condense(events.into_iter().filter(is_shown).map(naming_its_job))
        }
        (Err(error), None) => return Err(unavailable(error)),
        (Err(_), Some(_)) => {}
    }
    Ok(Json(NodeAccount { explanation, blind }))
}

fn naming_its_job(PastEvent { namespace, job, entry, .. }: PastEvent) -> TimelineEntry {
    match namespace.zip(job).filter(|(_, job)| !entry.summary.contains(&**job)) {
        Some((namespace, job)) => TimelineEntry {
            summary: format!("{namespace}/{job}: {}", entry.summary).into(),
            ..entry
        },
        None => entry,
    }
}
