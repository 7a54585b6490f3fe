//! `/api/v1/receivers`.

use axum::Json;
use serde_json::{Value, json};

use super::{Problem, State};

pub async fn list(state: State) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({ "receivers": state.engine.read(|view| view.receivers()).await? })))
}
