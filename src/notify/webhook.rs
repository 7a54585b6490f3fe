//! The generic webhook. Its body is a public interface.

use reqwest::{RequestBuilder, Url};
use serde_json::json;

use crate::model::Finding;

const BODY_VERSION: u32 = 1;

pub fn request(
    http: &reqwest::Client,
    url: &Url,
    cluster: &str,
    findings: &[Finding],
) -> RequestBuilder {
    let body = json!({ "version": BODY_VERSION, "cluster": cluster, "findings": findings });
    http.post(url.clone()).header("Content-Type", "application/json").body(body.to_string())
}
