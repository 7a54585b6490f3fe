//! `/api/v1/silences`.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::author::{check_comment, check_name};
use super::{Problem, State};
use crate::engine::{Command, Matchers, Rejection, Silence, SilenceState, SilenceStatus, View};
use crate::model::{ExactDuration, FindingId, Name, Time};

const FINDINGS_NAMED: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Silences {
    pub silences: Vec<SilenceStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct AddedSilence {
    #[serde(flatten)]
    pub status: SilenceStatus,
    pub matches: Matching,
}

/// What a silence matches as it begins, so that a slip in a name shows at once.
#[derive(Serialize, Deserialize)]
pub struct Matching {
    /// The worst of them.
    pub findings: Vec<MatchedFinding>,
    pub findings_total: usize,
    /// `None` if it names no job or namespace, or the jobs are not yet known.
    pub jobs_total: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct MatchedFinding {
    pub id: FindingId,
    pub label: String,
    pub summary: String,
}

impl Matching {
    fn of(matchers: &Matchers, view: View<'_>) -> Self {
        let selection = matchers.selection();
        let mut matched: Vec<_> = view.finding_data().filter(|it| selection.matches(it)).collect();
        matched.sort_by_key(|finding| finding.urgency());
        let named = matched.iter().take(FINDINGS_NAMED).map(|finding| MatchedFinding {
            id: finding.id.clone(),
            label: finding.label(),
            summary: finding.summary_at(view.now()),
        });
        let names_jobs = matchers.job.is_some() || matchers.namespace.is_some();
        Self {
            findings: named.collect(),
            findings_total: matched.len(),
            jobs_total: (names_jobs && view.has_seen()).then(|| {
                view.job_keys().filter(|job| selection.allows_job(job, view.spec_of(job))).count()
            }),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSilence {
    matchers: Matchers,
    starts_at: Option<Time>,
    duration: Option<ExactDuration>,
    ends_at: Option<Time>,
    #[serde(default)]
    until_resolved: bool,
    comment: String,
    created_by: Option<String>,
}

impl NewSilence {
    fn made_at(self, now: Time) -> Result<Silence, Problem> {
        let Self { matchers, starts_at, until_resolved, .. } = self;
        let mistake = |why: &str| Problem(StatusCode::BAD_REQUEST, why.into());
        let starts_at = starts_at.unwrap_or(now);
        let ends_at = match (self.duration, self.ends_at) {
            (Some(_), Some(_)) => return Err(mistake("give either duration or ends_at")),
            (Some(duration), None) => Some(starts_at + duration.0),
            (None, ends_at) => ends_at,
        };
        let comment = check_comment(Some(self.comment))?;
        let is_on_one_incident = matchers.exact_id().is_some()
            && matchers == Matchers { id: matchers.id.clone(), ..Matchers::default() };
        let mistakes = [
            (ends_at.is_none() && !until_resolved, "give a duration, ends_at or until_resolved"),
            (
                self.duration.is_some_and(|it| (starts_at + it.0).since(starts_at) < it.0),
                "the silence would end after the year 2262, which is too late",
            ),
            (ends_at.is_some_and(|at| at <= now), "the silence would have ended already"),
            (ends_at.is_some_and(|at| at <= starts_at), "the silence would end before it starts"),
            (
                matchers == Matchers::default(),
                "give at least one matcher; a rule of * silences everything",
            ),
            (
                until_resolved && !is_on_one_incident,
                "to last until its incident ends, a silence needs that one's whole id, and no other matcher",
            ),
            (comment.is_none(), "give a comment that says why"),
        ];
        if let Some((_, why)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(mistake(why));
        }
        if let Some(why) = matchers.mistake() {
            return Err(mistake(&why));
        }
        Ok(Silence {
            id: format!("{:012x}", fastrand::u64(..1 << 48)).into(),
            matchers,
            comment: comment.unwrap_or_default(),
            created_by: check_name("created_by", self.created_by)?,
            starts_at: starts_at.max(now),
            ends_at,
            until_resolved,
            incident: None,
        })
    }
}

/// An incident's ID looks like a finding's, and as a pattern would match nothing.
fn with_incident(mut silence: Silence, view: View<'_>) -> Silence {
    if let Some(id) = silence.matchers.exact_id()
        && let Some((finding, incident)) = view.to_silence(&id)
    {
        if finding.as_str() != id {
            silence.matchers.id = Some(finding.as_str().into());
        }
        silence.incident = Some(incident);
    }
    silence
}

pub async fn list(state: State) -> Result<Json<Silences>, Problem> {
    Ok(Json(Silences { silences: state.engine.read(|view| view.silences()).await? }))
}

pub async fn add(
    state: State,
    body: Result<Json<NewSilence>, JsonRejection>,
) -> Result<(StatusCode, Json<AddedSilence>), Problem> {
    let Json(new) = body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let silence = new.made_at(crate::nomad::now())?;
    let complete = move |view: View<'_>| {
        let silence = with_incident(silence, view);
        (Matching::of(&silence.matchers, view), silence)
    };
    let (matches, silence) = state.engine.read(complete).await?;
    state.engine.command(Command::AddSilence(silence.clone().into())).await?;
    let (id, until) = (silence.id.clone(), silence.end());
    info!(id = &*id, from = %silence.starts_at, until, comment = silence.comment, "silence added");
    // It can be over as soon as it is saved.
    let status = state.engine.read(move |view| view.silence(&id)).await.ok().flatten();
    let status = status.unwrap_or(SilenceStatus {
        silence,
        state: SilenceState::Active,
        maintenance: false,
        findings_total: matches.findings_total,
    });
    Ok((StatusCode::CREATED, Json(AddedSilence { status, matches })))
}

pub async fn expire(state: State, Path(id): Path<Name>) -> Result<Json<SilenceStatus>, Problem> {
    let id = Name::from(id.trim().to_lowercase());
    let wanted = id.clone();
    let status = state.engine.read(move |view| view.silence(&wanted)).await?;
    state.engine.command(Command::EndSilence(id.clone())).await?;
    info!(id = &*id, "silence expired early");
    Ok(Json(status.ok_or(Rejection::NoSuchSilence)?))
}
