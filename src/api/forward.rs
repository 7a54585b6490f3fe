//! A standby passes the requests that it has let in on to the leader.
//!
//! It lends no token of its own, so the leader judges each request again as the caller's.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use reqwest::{Client, Url};
use secrecy::ExposeSecret;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::access::Admission;
use super::server::ReadPermit;
use super::{Access, KEEP_ALIVE, Problem, Role, Shared, State};
use crate::http::{self, Advertisement, SecretUrl};
use crate::model::text::root_cause;

/// On a request that a standby has passed on. No other passes it on again.
const FORWARDED: &str = "nomad-watchdog-forwarded";
const EVENTS: &str = "/api/v1/events";

/// Room for all the event streams that a leader takes, and for other reads beside them.
const READS_AT_ONCE: usize = 128;
/// Counted apart, so that readers cannot keep the kill switch out.
const CHANGES_AT_ONCE: usize = 32;
const LARGEST_ANSWER: usize = 256 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = KEEP_ALIVE.saturating_mul(2);
/// For the whole of an answer other than the event stream.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// Well before the leader closes an idle connection, which a request could cross.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

const PASSED_BACK: [HeaderName; 7] = [
    header::ALLOW,
    header::CACHE_CONTROL,
    header::CONTENT_DISPOSITION,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::WWW_AUTHENTICATE,
    HeaderName::from_static("x-accel-buffering"),
];
/// Whatever answers at the leader's address must not become a page of this origin.
const INERT: [(HeaderName, &str); 2] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

const TOKENS_DIFFER: &str = "this is a standby, and the leader's address was not advertised with \
    its token; give every copy the same tokens, or wait until all have reloaded";

pub struct Forwarder {
    reads: Arc<Semaphore>,
    changes: Arc<Semaphore>,
    link: Mutex<Option<Link>>,
}

/// A client for one leader, kept until a reload.
struct Link {
    advertised: String,
    base: Url,
    client: Client,
    access: watch::Receiver<Access>,
}

impl Default for Forwarder {
    fn default() -> Self {
        Self {
            reads: Semaphore::new(READS_AT_ONCE).into(),
            changes: Semaphore::new(CHANGES_AT_ONCE).into(),
            link: Mutex::default(),
        }
    }
}

impl Forwarder {
    fn link_to(
        &self,
        advertised: &str,
        access: &watch::Receiver<Access>,
    ) -> anyhow::Result<(Client, Url)> {
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        link.take_if(|it| it.advertised != advertised || it.access.has_changed().unwrap_or(true));
        if let Some(link) = &*link {
            return Ok((link.client.clone(), link.base.clone()));
        }
        let mut access = access.clone();
        let Access { trust, tls, .. } = access.borrow_and_update().clone();
        let mut base = advertised.parse::<SecretUrl>().map_err(anyhow::Error::msg)?.expose();
        anyhow::ensure!(
            tls.is_none() || base.scheme() == "https",
            "the request came over TLS, and would go on without"
        );
        // A proxy is for the receivers, and must not see the token.
        let client = http::builder(&mut base, &trust)?
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(LONGEST_SILENCE)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(4)
            .no_gzip()
            .build()?;
        let advertised = advertised.into();
        *link = Some(Link { advertised, base: base.clone(), client: client.clone(), access });
        Ok((client, base))
    }
}

/// Where requests go: `None` if this copy leads.
pub fn leader(shared: &Shared) -> Result<Option<Advertisement>, Problem> {
    let leader = match shared.engine.role() {
        Role::Leader(_) => return Ok(None),
        Role::Standby { leader: Some(leader) } => leader,
        _ => return Err(unavailable("no watchdog is known to lead just now")),
    };
    // The read token does not vouch for a leader: its holder could then say that all is well.
    match shared.access.borrow().tokens().next() {
        Some(token) if !leader.is_proved_by(token) => Err(unavailable(TOKENS_DIFFER)),
        _ => Ok(Some(leader)),
    }
}

/// It must come after [`super::access::guard`].
pub async fn to_leader(state: State, request: Request, next: Next) -> Result<Response, Problem> {
    let Some(leader) = leader(&state)? else { return Ok(next.run(request).await) };
    if request.headers().contains_key(FORWARDED) {
        return Err(unavailable("the leader's address leads to another standby just now"));
    }
    let Some(admission) = request.extensions().get::<Admission>().cloned() else {
        return Err(Problem(StatusCode::FORBIDDEN, "this request was not let in".into()));
    };
    let is_read = request.method().is_safe();
    let room = if is_read { &state.forwarder.reads } else { &state.forwarder.changes };
    let permit = room.clone().try_acquire_owned();
    let permit = permit.map_err(|_| unavailable("too many requests are waiting for the leader"))?;
    // Else a leader that hangs would hold up this copy's page and metrics.
    if let Some(permit) = request.extensions().get::<ReadPermit>() {
        permit.release();
    }

    let is_stream = request.uri().path() == EVENTS;
    let onward = onward(&state, &leader, &admission, request).await?;
    let onward = if is_stream { onward } else { onward.timeout(ANSWER_TIMEOUT) };
    let mut term = Term { url: leader.url, role: state.engine.0.clone() };
    let doubt = if is_read { "" } else { "; it may have made the change" };
    let answer = tokio::select! {
        biased;
        answer = onward.send() => answer.map_err(|error| unanswered(&term.url, &error, doubt))?,
        () = term.over() => {
            return Err(unavailable(format!("the leader changed before it answered{doubt}")));
        }
    };
    let status = answer.status();
    if status.is_redirection() {
        return Err(unavailable("the leader's address redirects, and redirects are not followed"));
    }
    // No token that the caller could give would get past this copy.
    if status == StatusCode::UNAUTHORIZED && state.access.borrow().tokens().next().is_none() {
        return Err(unavailable(TOKENS_DIFFER));
    }

    let passed = PASSED_BACK.into_iter().filter_map(|name| {
        let value = answer.headers().get(&name)?.clone();
        Some((name, value))
    });
    let headers: header::HeaderMap = passed.collect();
    let rest = Rest { answer, is_stream, room: LARGEST_ANSWER, term, admission, _permit: permit };
    let chunks = stream::try_unfold(rest, async |mut rest| {
        io::Result::Ok(rest.next().await?.map(|chunk| (chunk, rest)))
    });
    Ok((status, headers, INERT, Body::from_stream(chunks)).into_response())
}

/// Of the caller's headers, only the type of the body and a right token go on.
async fn onward(
    shared: &Shared,
    leader: &Advertisement,
    admission: &Admission,
    request: Request,
) -> Result<reqwest::RequestBuilder, Problem> {
    let (client, base) =
        shared.forwarder.link_to(&leader.url, &shared.access).map_err(|error| {
            unavailable(format!("this standby cannot use the leader's address: {error:#}"))
        })?;
    let url = address_under(base, request.uri())
        .ok_or_else(|| Problem(StatusCode::NOT_FOUND, "there is no such route".into()))?;
    let mut onward = client
        .request(request.method().clone(), url)
        .header(FORWARDED, HeaderValue::from_static("1"));
    if let Some(token) = &admission.token {
        if !leader.is_proved_by(token) {
            return Err(unavailable(TOKENS_DIFFER));
        }
        onward = onward.bearer_auth(token.expose_secret());
    }
    if let Some(kind) = request.headers().get(header::CONTENT_TYPE) {
        onward = onward.header(header::CONTENT_TYPE, kind);
    }
    let body = Bytes::from_request(request, &()).await;
    Ok(onward.body(body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?))
}

/// `None` if a URL would read the path as another, which could lie outside what was advertised.
fn address_under(mut base: Url, asked: &Uri) -> Option<Url> {
    let path = format!("{}{}", base.path().trim_end_matches('/'), asked.path());
    base.set_path(&path);
    base.set_query(asked.query());
    (base.path() == path).then_some(base)
}

fn unavailable(why: impl Into<String>) -> Problem {
    Problem(StatusCode::SERVICE_UNAVAILABLE, why.into())
}

fn unanswered(url: &str, error: &reqwest::Error, doubt: &str) -> Problem {
    let origin = Url::parse(url).map(|it| it.origin().ascii_serialization()).unwrap_or_default();
    let cause = root_cause(error);
    let hint = match error.is_connect() {
        true if cause.contains("certificate") => {
            "; does this standby need api.tls_ca or api.tls_server_name?"
        }
        true => "; if it is gone, another copy will take over",
        false => doubt,
    };
    unavailable(format!("the leader at {origin} does not answer: {cause}{hint}"))
}

/// The time for which this copy takes one address for the leader's.
struct Term {
    url: String,
    role: watch::Receiver<Role>,
}

impl Term {
    async fn over(&mut self) {
        let goes_on =
            |role: &Role| matches!(role, Role::Standby { leader: Some(it) } if it.url == self.url);
        _ = self.role.wait_for(|role| !goes_on(role)).await;
    }
}

/// What is still to come of the leader's answer. It is read only as fast as the caller takes it.
struct Rest {
    answer: reqwest::Response,
    is_stream: bool,
    room: usize,
    term: Term,
    admission: Admission,
    _permit: OwnedSemaphorePermit,
}

impl Rest {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        if self.is_stream {
            // However it ends, the client is to connect again.
            return Ok(tokio::select! {
                biased;
                () = self.term.over() => None,
                () = self.admission.revoked() => None,
                chunk = self.answer.chunk() => chunk.ok().flatten(),
            });
        }
        let chunk = self.answer.chunk().await.map_err(|it| io::Error::other(it.without_url()))?;
        let room = self.room.checked_sub(chunk.as_ref().map_or(0, Bytes::len));
        self.room = room.ok_or_else(|| io::Error::other("the leader's answer is too large"))?;
        Ok(chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_stays_under_the_advertised_address() {
        let under = |asked: &str| {
            let base = "http://proxy/watchdog/".parse().unwrap();
            address_under(base, &asked.parse().unwrap()).map(String::from)
        };
        assert_eq!(
            under("/api/v1/job?job=a%2Fb").as_deref(),
            Some("http://proxy/watchdog/api/v1/job?job=a%2Fb")
        );
        for id in ["..", "%2e%2E", r"..\..\..\..\other"] {
            assert_eq!(under(&format!("/api/v1/silences/{id}")), None, "{id}");
        }
    }
}
