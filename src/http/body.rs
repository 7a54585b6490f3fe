//! Reads an answer's body, but never without a limit.

use reqwest::Response;
use serde::de::DeserializeOwned;

use super::Failure;
use crate::model::text::root_cause;

const LONGEST_JSON: usize = 256 << 10;

/// Stops at the first chunk that takes the body past `limit`.
pub async fn read_up_to(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    read_into(Vec::new(), response, limit).await
}

/// As [`read_up_to`], into the memory of `body`.
pub async fn read_into(
    mut body: Vec<u8>,
    response: &mut Response,
    limit: usize,
) -> reqwest::Result<Vec<u8>> {
    body.clear();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub async fn read_json<T: DeserializeOwned>(mut response: Response) -> Result<T, Failure> {
    let body = read_up_to(&mut response, LONGEST_JSON).await;
    let body = body.map_err(|error| Failure::passing(root_cause(&error)))?;
    serde_json::from_slice(&body)
        .map_err(|_| Failure::passing("its answer was not the JSON expected".into()))
}
