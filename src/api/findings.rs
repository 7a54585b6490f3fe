//! `/api/v1/findings`.

use axum::Json;
use serde::Serialize;

use super::{Problem, State};
use crate::model::{Finding, Sight};

#[derive(Serialize)]
pub struct Findings {
    findings: Vec<Finding>,
    /// Set while the findings may be out of date, so that an empty list is not read as all well.
    blind: Option<Blind>,
}

#[derive(Serialize)]
struct Blind {
    reason: &'static str,
    detail: String,
}

pub async fn list(state: State) -> Result<Json<Findings>, Problem> {
    let (findings, sight) =
        state.engine.with(|engine| (engine.findings(), engine.sight().clone())).await?;
    let blind = match sight {
        Sight::Clear => None,
        Sight::Blind { reason, detail } => Some(Blind { reason: reason.into(), detail }),
    };
    Ok(Json(Findings { findings, blind }))
}
