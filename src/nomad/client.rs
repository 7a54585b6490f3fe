//! The one way to Nomad. The transport is chosen once, so no request can take another route.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::retry::{Patience, retry};
use super::{Address, Connection, Error, clock};
use crate::http::{self, read_into, read_up_to};
use crate::model::text::{redact, root_cause, url_segment};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);
/// The most that one answer or one frame may hold. A single job can make a frame of 20 MB.
pub(super) const SIZE_LIMIT: usize = 256 << 20;
const REFUSAL_LIMIT: usize = 4096;

#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    base: Arc<Url>,
    login: Option<SecretString>,
    connection: Arc<Connection>,
    fingerprint: u64,
}

/// A request to `/v1/…`.
#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    /// What the token must be allowed, for the message if it is not.
    needs: String,
    timeout: Option<Duration>,
    size_limit: Option<usize>,
    /// A status of failure that still comes with the answer.
    answering_status: Option<u16>,
}

pub(super) struct Answer {
    pub body: Vec<u8>,
    /// Zero for a table that was never written to. A proxy can drop the header.
    pub index: Option<u64>,
    pub next_token: Option<String>,
    pub date: Option<SystemTime>,
}

impl Request {
    pub fn new(path: &[&str], needs: impl Into<String>) -> Self {
        Self {
            path: path.iter().map(|&segment| segment.into()).collect(),
            needs: needs.into(),
            ..Self::default()
        }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub fn up_to(self, bytes: usize) -> Self {
        Self { size_limit: Some(bytes), ..self }
    }

    pub fn answered_also_by(self, status: u16) -> Self {
        Self { answering_status: Some(status), ..self }
    }

    fn path(&self) -> String {
        format!("/v1/{}", self.path.join("/"))
    }

    pub fn unreadable(&self, cause: impl ToString) -> Error {
        Error::Unreadable { path: self.path(), cause: cause.to_string() }
    }
}

impl Client {
    pub fn new(connection: Connection) -> anyhow::Result<Self> {
        let (mut base, login) = match &connection.address {
            Address::Socket(_) => ("http://localhost".parse()?, None),
            Address::Http { url, login } => (url.clone(), login.clone()),
        };
        let mut builder =
            http::builder(&mut base, &connection.tls)?.connect_timeout(CONNECT_TIMEOUT);
        if let Address::Socket(path) = &connection.address {
            builder = builder.unix_socket(path.clone());
        }
        let http = builder.build().context("cannot set up TLS for Nomad")?;
        let login = connection.http_auth.clone().or(login);
        Ok(Self {
            http,
            base: base.into(),
            login,
            fingerprint: connection.fingerprint(),
            connection: connection.into(),
        })
    }

    /// Whether both were made from the same settings, secrets and certificates.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }

    pub(super) fn region(&self) -> Option<&str> {
        self.connection.region.as_deref()
    }

    pub(super) fn has_token(&self) -> bool {
        self.connection.token.is_some()
    }

    pub fn address(&self) -> &Address {
        &self.connection.address
    }

    pub(super) async fn get(&self, request: &Request) -> Result<Answer, Error> {
        self.get_into(request, Vec::new()).await
    }

    pub(super) async fn get_retrying(
        &self,
        request: &Request,
        patience: Patience,
    ) -> Result<Answer, Error> {
        retry(patience, || self.get(request)).await
    }

    /// The answer's body takes over the memory of `spare`.
    pub(super) async fn get_into(
        &self,
        request: &Request,
        spare: Vec<u8>,
    ) -> Result<Answer, Error> {
        self.exchange(self.build(Method::GET, request).await?, request, spare).await
    }

    pub(super) async fn post(&self, request: &Request, body: &Value) -> Result<(), Error> {
        self.write(Method::POST, request, body).await.map(drop)
    }

    pub(super) async fn write(
        &self,
        method: Method,
        request: &Request,
        body: &Value,
    ) -> Result<Answer, Error> {
        self.exchange(self.build(method, request).await?.json(body), request, Vec::new()).await
    }

    async fn exchange(
        &self,
        builder: RequestBuilder,
        request: &Request,
        spare: Vec<u8>,
    ) -> Result<Answer, Error> {
        let builder = builder.timeout(request.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let sent = Instant::now();
        let mut response = self.send(builder, request).await?;
        let index =
            header(response.headers(), "X-Nomad-Index").and_then(|index| index.parse().ok());
        let next_token = header(response.headers(), "X-Nomad-NextToken");
        let date = header(response.headers(), "Date")
            .and_then(|date| httpdate::parse_http_date(&date).ok());
        date.into_iter().for_each(|date| clock::note_date(date.into(), sent));
        let limit = request.size_limit.unwrap_or(SIZE_LIMIT);
        let body = read_into(spare, &mut response, limit)
            .await
            .map_err(|error| self.unreachable(&error))?;
        if body.len() > limit {
            let is_page = request.query.iter().any(|(name, _)| *name == "per_page");
            let advice = if is_page { "; lower page_size" } else { "" };
            return Err(
                request.unreadable(format!("the answer is over {} MiB{advice}", limit >> 20))
            );
        }
        Ok(Answer { body, index, next_token, date })
    }

    /// Starts a response that has no end, and so no timeout.
    pub(super) async fn stream(&self, request: &Request) -> Result<Response, Error> {
        // Compression would only hold frames back.
        self.send(
            self.build(Method::GET, request).await?.header("Accept-Encoding", "identity"),
            request,
        )
        .await
    }

    async fn build(&self, method: Method, request: &Request) -> Result<RequestBuilder, Error> {
        let mut url = Url::clone(&self.base);
        // `Url`'s own encoding drops tabs and newlines, which a job's ID may hold.
        let segments: Vec<String> =
            request.path.iter().map(|segment| url_segment(segment).to_string()).collect();
        url.set_path(&format!(
            "{}/v1/{}",
            self.base.path().trim_end_matches('/'),
            segments.join("/")
        ));
        let mut builder = self.http.request(method, url).query(&request.query);
        if let Some(region) = &self.connection.region {
            builder = builder.query(&[("region", region)]);
        }
        if let Some(token) = &self.connection.token {
            builder = builder.header("X-Nomad-Token", token.header().await?);
        }
        if let Some(login) = self.login.as_ref().map(ExposeSecret::expose_secret) {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            builder = builder.basic_auth(user, Some(password));
        }
        Ok(builder)
    }

    async fn send(&self, builder: RequestBuilder, request: &Request) -> Result<Response, Error> {
        let mut response = builder.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() || request.answering_status == Some(status.as_u16()) {
            return Ok(response);
        }
        if let Some(error) = from_proxy(&response, request) {
            return Err(error);
        }
        let retry_after = http::retry_after(&response);
        let text = read_up_to(&mut response, REFUSAL_LIMIT).await.unwrap_or_default();
        let whole = refusal(&text);
        let (text, lowercase) = (redact(&whole), whole.to_lowercase());
        let says = |phrase| lowercase.contains(phrase);
        // Before 1.9.6 a refused stream answers 500.
        let is_denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            || says("permission denied");
        Err(if says("token not found") || says("token expired") {
            Error::Forbidden(format!("Nomad does not accept the token: {text}"))
        } else if is_denied {
            self.lacks(&request.needs)
        } else if says("no cluster leader") {
            Error::NoLeader
        } else {
            Error::Refused { path: request.path(), status: status.as_u16(), text, retry_after }
        })
    }

    pub(super) fn lacks(&self, needs: &str) -> Error {
        Error::Forbidden(match self.connection.token {
            Some(_) => format!("the token lacks {needs}"),
            None => format!("no token is set; set NOMAD_TOKEN to one with {needs}"),
        })
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let mut cause =
            if error.is_timeout() { "it did not answer in time".into() } else { root_cause(error) };
        // Under TLS 1.3 a refused client certificate can look like any broken connection.
        let broke_after_handshake =
            self.base.scheme() == "https" && !error.is_connect() && !error.is_timeout();
        if cause.contains("UnknownIssuer") {
            cause += "; name Nomad's CA with NOMAD_CACERT";
        } else if broke_after_handshake
            || cause.contains("CertificateRequired")
            || cause.contains("BadCertificate")
        {
            cause += "; Nomad may want a client certificate that it trusts (NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY)";
        }
        Error::Unreachable {
            address: self.address().to_string(),
            cause,
            was_sent: !error.is_connect(),
        }
    }
}

/// The message in the body of a refusal, not yet redacted.
fn refusal(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    // Nomad's messages are plain text. A conflict answers with the variable, items and all.
    if text.trim_start().starts_with('{') {
        return String::new();
    }
    // Half of a login would not be recognised as one.
    let is_cut = body.len() >= REFUSAL_LIMIT;
    text.trim_end_matches(|c: char| is_cut && !c.is_whitespace()).into()
}

/// Explains the answers that usually come from something in front of Nomad.
fn from_proxy(response: &Response, request: &Request) -> Option<Error> {
    let (status, headers) = (response.status(), response.headers());
    if status.is_redirection() {
        // Only the origin, since the rest can hold a session.
        let target = response.url().join(&header(headers, "Location")?).ok()?.origin();
        let text = format!(
            "it redirects to {}, and redirects are not followed; set NOMAD_ADDR to where Nomad's API answers",
            target.ascii_serialization()
        );
        let (path, status) = (request.path(), status.as_u16());
        return Some(Error::Refused { path, status, text, retry_after: None });
    }
    let wants_login = status == StatusCode::UNAUTHORIZED
        && header(headers, "WWW-Authenticate")?.to_lowercase().starts_with("basic");
    let advice =
        "a proxy in front of Nomad wants a valid login; set NOMAD_HTTP_AUTH to USER:PASSWORD";
    wants_login.then(|| Error::Forbidden(advice.into()))
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    // A page token can hold a job's ID, which need not be ASCII.
    let value = String::from_utf8_lossy(headers.get(name)?.as_bytes());
    (!value.is_empty()).then(|| value.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_shows_neither_json_nor_half_a_word() {
        assert_eq!(refusal(b"ACL token not found"), "ACL token not found");
        assert_eq!(refusal(br#"{"Items":{"note":"permission denied"}}"#), "");
        let cut = format!("{:>REFUSAL_LIMIT$}", "bad login me:hunt");
        assert_eq!(refusal(cut.as_bytes()).trim(), "bad login");
    }
}
