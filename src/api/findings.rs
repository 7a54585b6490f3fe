//! `/api/v1/findings`.

use axum::Json;
use serde::{Deserialize, Serialize};

use super::{Problem, State};
use crate::engine::View;
use crate::model::{Finding, Sight};

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub findings: Vec<Finding>,
    pub blind: Option<Blind>,
}

/// Set while an answer may be out of date, so that an empty list is not read as all well.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Blind {
    reason: String,
    pub detail: String,
}

impl Findings {
    pub(super) fn of(view: View<'_>) -> Self {
        Self { findings: view.findings(), blind: Blind::of(view) }
    }
}

impl Blind {
    pub(super) fn of(view: View<'_>) -> Option<Self> {
        let Sight::Blind { reason, detail } = view.sight() else { return None };
        Some(Self { reason: <&str>::from(reason).into(), detail: detail.clone() })
    }
}

pub async fn list(state: State) -> Result<Json<Findings>, Problem> {
    state.engine.read(|view| Json(Findings::of(view))).await
}
