//! `/api/v1/silences`.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Problem, State};
use crate::engine::{Command, Matchers, Rule, Silence};
use crate::model::{Name, Time, WrittenDuration};

const LONGEST_COMMENT: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Silences {
    pub silences: Vec<Silence>,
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
    fn starting_at(self, now: Time) -> Result<Silence, &'static str> {
        let ends_at = match (self.duration, self.ends_at) {
            (Some(duration), None) => now + duration.0,
            (None, Some(ends_at)) => ends_at,
            _ => return Err("give either duration or ends_at"),
        };
        let names_no_rule = self
            .matchers
            .rule
            .as_ref()
            .is_some_and(|rule| !Rule::all().any(|known| rule.matches(known.into())));
        let mistakes = [
            (ends_at <= now, "the silence would have ended already"),
            (
                self.matchers == Matchers::default(),
                "give at least one matcher; a rule of * silences everything",
            ),
            (names_no_rule, "no rule has that name"),
            (self.comment.trim().is_empty(), "give a comment that says why"),
            (self.comment.len() > LONGEST_COMMENT, "the comment is longer than 1,000 bytes"),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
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
) -> Result<(StatusCode, Json<Silence>), Problem> {
    let Json(new) = body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let silence = new.starting_at(crate::nomad::now());
    let silence = silence.map_err(|mistake| Problem(StatusCode::BAD_REQUEST, mistake.into()))?;
    state.engine.command(Command::AddSilence(silence.clone().into())).await?;
    info!(id = &*silence.id, until = %silence.ends_at, comment = silence.comment, "silence added");
    Ok((StatusCode::CREATED, Json(silence)))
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
