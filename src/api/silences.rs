//! `/api/v1/silences`.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Problem, State};
use crate::engine::{Command, Matchers, Silence, View};
use crate::model::{FindingId, Name, Time, WrittenDuration};

const LONGEST_COMMENT: usize = 1000;
const FINDINGS_NAMED: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Silences {
    pub silences: Vec<Silence>,
}

#[derive(Serialize, Deserialize)]
pub struct AddedSilence {
    #[serde(flatten)]
    pub silence: Silence,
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
            summary: finding.summary.at(view.now()),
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
    duration: Option<WrittenDuration>,
    ends_at: Option<Time>,
    comment: String,
    created_by: Option<String>,
}

impl NewSilence {
    fn starting_at(self, now: Time) -> Result<Silence, String> {
        let ends_at = match (self.duration, self.ends_at) {
            (Some(duration), None) => now + duration.0,
            (None, Some(ends_at)) => ends_at,
            _ => return Err("give either duration or ends_at".into()),
        };
        let mistakes = [
            (ends_at <= now, "the silence would have ended already"),
            (
                self.matchers == Matchers::default(),
                "give at least one matcher; a rule of * silences everything",
            ),
            (self.comment.trim().is_empty(), "give a comment that says why"),
            (self.comment.len() > LONGEST_COMMENT, "the comment is longer than 1,000 bytes"),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(mistake.into());
        }
        if let Some(mistake) = self.matchers.mistake() {
            return Err(mistake);
        }
        let Self { matchers, comment, created_by, .. } = self;
        Ok(Silence {
            id: format!("{:012x}", fastrand::u64(..1 << 48)).into(),
            matchers,
            comment,
            created_by,
            starts_at: now,
            ends_at,
        })
    }
}

pub async fn list(state: State) -> Result<Json<Silences>, Problem> {
    Ok(Json(Silences { silences: state.engine.read(|view| view.silences().to_vec()).await? }))
}

pub async fn add(
    state: State,
    body: Result<Json<NewSilence>, JsonRejection>,
) -> Result<(StatusCode, Json<AddedSilence>), Problem> {
    let Json(new) = body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let silence = new.starting_at(crate::nomad::now());
    let silence = silence.map_err(|mistake| Problem(StatusCode::BAD_REQUEST, mistake))?;
    let matchers = silence.matchers.clone();
    let matches = state.engine.read(move |view| Matching::of(&matchers, view)).await?;
    state.engine.command(Command::AddSilence(silence.clone().into())).await?;
    info!(id = &*silence.id, until = %silence.ends_at, comment = silence.comment, "silence added");
    Ok((StatusCode::CREATED, Json(AddedSilence { silence, matches })))
}

pub async fn expire(state: State, Path(id): Path<Name>) -> Result<Json<Option<Silence>>, Problem> {
    let wanted = id.clone();
    let silence = state
        .engine
        .read(move |view| view.silences().iter().find(|it| it.id == wanted).cloned())
        .await?;
    state.engine.command(Command::EndSilence(id.clone())).await?;
    info!(id = &*id, "silence expired early");
    Ok(Json(silence))
}
