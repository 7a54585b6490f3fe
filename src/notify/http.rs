//! What all receivers share: the client, and telling a passing failure from a final one.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, redirect};

use crate::model::text::root_cause;
use crate::nomad::{is_loopback, with_default_roots};

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_ANSWER: usize = 256 << 10;

/// For Slack the URL is the credential, so none is ever printed.
#[derive(Clone)]
pub struct SecretUrl(Url);

impl FromStr for SecretUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected an http:// or https:// URL")
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

impl SecretUrl {
    pub fn expose(&self) -> Url {
        self.0.clone()
    }

    /// With `added` in place of the path's `removed` ending, which it need not have.
    pub fn with_ending(&self, removed: &str, added: &str) -> Url {
        let mut url = self.expose();
        let path = self.0.path().trim_end_matches('/');
        url.set_path(&format!("{}{added}", path.strip_suffix(removed).unwrap_or(path)));
        url
    }
}

/// It honours the proxy variables, except for loopback, and follows no redirect.
pub fn client_for(url: &SecretUrl) -> anyhow::Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("nomad-watchdog/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT)
        .redirect(redirect::Policy::none());
    let builder = match (is_loopback(&url.0), url.0.scheme()) {
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => with_default_roots(builder.no_proxy()),
        (false, _) => with_default_roots(builder),
    };
    builder.build().context("cannot set up an HTTP client")
}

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
}

/// Any failure is retried unless its status is among `final_statuses`: a 404 from a proxy in the
/// middle of a deploy must not cost a page.
pub async fn send(request: RequestBuilder, final_statuses: &[u16]) -> Result<Response, Failure> {
    let response = request.send().await.map_err(|error| Failure::passing(root_cause(&error)))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get("Retry-After").and_then(|value| {
        let value = value.to_str().ok()?.trim();
        let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
        value
            .parse()
            .map(Duration::from_secs)
            .ok()
            .or(httpdate::parse_http_date(value).ok().map(until))
    });
    let is_final = final_statuses.contains(&status.as_u16());
    Err(Failure {
        cause: format!("it answered {status}"),
        status: Some(status),
        is_final,
        retry_after,
    })
}

pub async fn read_json<T: serde::de::DeserializeOwned>(
    mut response: Response,
) -> Result<T, Failure> {
    let body = crate::nomad::read_up_to(&mut response, LONGEST_ANSWER).await;
    let body = body.map_err(|error| Failure::passing(root_cause(&error)))?;
    serde_json::from_slice(&body)
        .map_err(|_| Failure::passing("its answer was not the JSON expected".into()))
}
