//! Sends a request, and tells a passing failure from a final one.

use std::time::{Duration, SystemTime};

use reqwest::{RequestBuilder, Response, StatusCode};

use crate::model::text::root_cause;

#[derive(Debug)]
pub struct Failure {
    /// Never holds the URL or the answer's body, which can echo a secret.
    pub cause: String,
    pub status: Option<StatusCode>,
    pub is_final: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn passing(cause: String) -> Self {
        Self { cause, status: None, is_final: false, retry_after: None }
    }

    pub fn refusal(cause: String) -> Self {
        Self { is_final: true, ..Self::passing(cause) }
    }

    /// For an answer that is not the one hoped for.
    pub fn of(response: &Response, final_statuses: &[u16]) -> Self {
        let status = response.status();
        Self {
            cause: format!("it answered {status}"),
            status: Some(status),
            is_final: final_statuses.contains(&status.as_u16()),
            retry_after: retry_after(response),
        }
    }
}

/// Any failure is retried unless its status is among `final_statuses`: a 404 from a proxy in the
/// middle of a deploy must not cost a page.
pub async fn send(request: RequestBuilder, final_statuses: &[u16]) -> Result<Response, Failure> {
    let response = request.send().await.map_err(|error| Failure::passing(root_cause(&error)))?;
    match response.status().is_success() {
        true => Ok(response),
        false => Err(Failure::of(&response, final_statuses)),
    }
}

/// How long the answer asks to be left alone.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let header = |name| Some(response.headers().get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    header("Retry-After")?.parse().map(Duration::from_secs).ok().or_else(|| {
        // A date is by the sender's clock.
        let now = date("Date").unwrap_or_else(SystemTime::now);
        Some(date("Retry-After")?.duration_since(now).unwrap_or_default())
    })
}
