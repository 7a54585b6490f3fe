//! Who makes a change, and why.

use axum::http::StatusCode;
use serde::Deserialize;

use super::Problem;
use crate::model::text::truncate;

const LONGEST_NAME: usize = 200;
const LONGEST_COMMENT: usize = 1000;

#[derive(Default, Deserialize)]
pub struct Author {
    pub by: Option<String>,
    pub comment: Option<String>,
}

impl Author {
    /// For a change that must not fail over its body, such as a halt.
    pub fn of(body: &[u8]) -> Self {
        let Self { by, comment } = serde_json::from_slice(body).unwrap_or_default();
        Self {
            by: given(by).map(|it| truncate(&it, LONGEST_NAME).into()),
            comment: given(comment).map(|it| truncate(&it, LONGEST_COMMENT).into()),
        }
    }
}

pub fn check_name(field: &str, name: Option<String>) -> Result<Option<String>, Problem> {
    within(given(name), LONGEST_NAME, format!("{field}: the name is longer than 200 bytes"))
}

pub fn check_comment(comment: Option<String>) -> Result<Option<String>, Problem> {
    within(given(comment), LONGEST_COMMENT, "the comment is longer than 1,000 bytes".into())
}

/// A form sends a field that is left empty as empty text.
fn given(text: Option<String>) -> Option<String> {
    text.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

fn within(text: Option<String>, limit: usize, why: String) -> Result<Option<String>, Problem> {
    match text {
        Some(text) if text.len() > limit => Err(Problem(StatusCode::BAD_REQUEST, why)),
        text => Ok(text),
    }
}
