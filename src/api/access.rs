//! Who may call what.

use std::net::IpAddr;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;
use tokio_rustls::rustls::ServerConfig;

use super::{Problem, State};
use crate::http::Tls;

#[derive(Clone)]
pub struct Access {
    pub token: Option<SecretString>,
    pub read_token: Option<SecretString>,
    pub reads: Reads,
    /// The host in `listen`, if that is a name.
    pub listen_name: Option<String>,
    /// The listener's other names.
    pub hosts: Vec<String>,
    pub tls: Option<Arc<ServerConfig>>,
    /// For the other copies' listeners.
    pub trust: Tls,
}

/// Which reads need a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    Open,
    OpenOnLoopback,
    Protected,
    ProtectedWithMetrics,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Metrics,
    Read,
    Change,
}

/// What a request says of who sends it, and where it came in.
#[derive(Clone)]
struct Caller {
    bearer: Option<SecretString>,
    /// Without the port. Every browser sends one.
    host: Option<String>,
    is_on_loopback: bool,
}

enum Refusal {
    NoToken,
    ReadsOnly,
    Forbidden(&'static str),
}

/// Given to each request that was let in.
#[derive(Clone)]
pub struct Admission {
    caller: Caller,
    /// The token that it bore, if that was a right one.
    pub token: Option<SecretString>,
    access: watch::Receiver<Access>,
}

pub async fn guard(state: State, mut request: Request, next: Next) -> Response {
    let want = match request.method().is_safe() {
        true if request.uri().path() == "/metrics" => Want::Metrics,
        true => Want::Read,
        false => Want::Change,
    };
    if want == Want::Change && is_from_another_origin(request.headers()) {
        let why = "a page from another origin may not change anything";
        return Refusal::Forbidden(why).into_response();
    }
    let caller = Caller::of(request.headers(), state.is_on_loopback);
    let mut updates = state.access.clone();
    let access = updates.borrow_and_update().clone();
    if let Err(refusal) = access.admit(&caller, want) {
        return refusal.into_response();
    }
    let token = access.tokens().find(|token| caller.bears(token)).cloned();
    request.extensions_mut().insert(Admission { caller, token, access: updates });
    next.run(request).await
}

impl Access {
    /// The one that may do most comes first.
    pub fn tokens(&self) -> impl Iterator<Item = &SecretString> {
        self.token.iter().chain(&self.read_token)
    }

    pub fn has_tokens_alike(&self) -> bool {
        self.token.as_ref().zip(self.read_token.as_ref()).is_some_and(|(a, b)| are_alike(a, b))
    }

    pub(super) fn admits_change(&self, headers: &HeaderMap, is_on_loopback: bool) -> bool {
        !is_from_another_origin(headers)
            && self.admit(&Caller::of(headers, is_on_loopback), Want::Change).is_ok()
    }

    fn admit(&self, caller: &Caller, want: Want) -> Result<(), Refusal> {
        let has_token = self.tokens().next().is_some();
        let bears_token = self.tokens().any(|token| caller.bears(token));
        if want == Want::Change {
            return match &self.token {
                Some(token) if caller.bears(token) => Ok(()),
                Some(_) if bears_token => Err(Refusal::ReadsOnly),
                Some(_) => Err(Refusal::NoToken),
                None if has_token => Err(Refusal::Forbidden(NO_TOKEN_FOR_CHANGES)),
                None if !caller.is_on_loopback => Err(Refusal::Forbidden(NO_TOKEN_FOR_CHANGES)),
                None if !self.is_local(caller) => Err(Refusal::Forbidden(
                    "without an API token, changes must be addressed to localhost",
                )),
                None => Ok(()),
            };
        }
        // A page can point its own name at this address, and is then of the same origin.
        let is_foreign = !self.is_addressed_by(caller);
        let needs_token = match (self.reads, want) {
            (Reads::ProtectedWithMetrics, _) => true,
            (Reads::Open, _) | (_, Want::Metrics) => false,
            (Reads::Protected, _) => true,
            (Reads::OpenOnLoopback, _) => !caller.is_on_loopback || (is_foreign && has_token),
        };
        // Prometheus names its target as it likes, and all the network may scrape this one anyway.
        let takes_any_host = has_token || (want == Want::Metrics && !caller.is_on_loopback);
        match needs_token {
            true if !has_token => Err(Refusal::Forbidden(NO_TOKEN_FOR_READS)),
            true if !bears_token => Err(Refusal::NoToken),
            false if is_foreign && !takes_any_host => Err(Refusal::Forbidden(FOREIGN_HOST)),
            _ => Ok(()),
        }
    }

    fn is_local(&self, caller: &Caller) -> bool {
        caller.host.as_deref().is_some_and(|host| {
            host == "localhost"
                || self.listen_name.as_deref() == Some(host)
                || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        })
    }

    /// Only a name can be made to point elsewhere, so any IP address will do.
    fn is_addressed_by(&self, caller: &Caller) -> bool {
        caller.host.as_deref().is_none_or(|host| {
            self.is_local(caller)
                || host.parse::<IpAddr>().is_ok()
                || self.hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
        })
    }
}

const NO_TOKEN_FOR_CHANGES: &str = "here changes need a token, and none is set for them: set api.token or NOMAD_WATCHDOG_API_TOKEN";
const NO_TOKEN_FOR_READS: &str = "here reads need a token, and none is set: set api.read_token or \
    NOMAD_WATCHDOG_READ_TOKEN, or api.token, or let anyone read with api.protect_reads = false";
const FOREIGN_HOST: &str = "without a token, the watchdog answers only to its own names: use its \
    IP address, add this name to api.hosts, or set api.read_token";

impl Admission {
    /// Returns once a reload has taken its token away, or would no longer let it read.
    pub async fn revoked(&mut self) {
        while self.access.changed().await.is_ok() {
            let access = self.access.borrow_and_update();
            let has_lost_token =
                self.token.is_some() && !access.tokens().any(|token| self.caller.bears(token));
            if has_lost_token || access.admit(&self.caller, Want::Read).is_err() {
                return;
            }
        }
    }
}

impl Caller {
    fn of(headers: &HeaderMap, is_on_loopback: bool) -> Self {
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim().into());
        let host = text(headers, header::HOST).map(|host| {
            let name = |it: Authority| it.host().trim_matches(['[', ']']).to_ascii_lowercase();
            host.parse().map(name).unwrap_or_default()
        });
        Self { bearer, host, is_on_loopback }
    }

    fn bears(&self, token: &SecretString) -> bool {
        self.bearer.as_ref().is_some_and(|given| are_alike(given, token))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::NoToken => {
                let why = "this needs the API token as `Authorization: Bearer …`";
                Problem(StatusCode::UNAUTHORIZED, why.into()).into_response()
            }
            Self::ReadsOnly => {
                let why = "that token only reads; a change needs api.token";
                let challenge =
                    [(header::WWW_AUTHENTICATE, r#"Bearer error="insufficient_scope""#)];
                (challenge, Problem(StatusCode::FORBIDDEN, why.into())).into_response()
            }
            Self::Forbidden(why) => Problem(StatusCode::FORBIDDEN, why.into()).into_response(),
        }
    }
}

fn are_alike(a: &SecretString, b: &SecretString) -> bool {
    verify_slices_are_equal(a.expose_secret().as_bytes(), b.expose_secret().as_bytes()).is_ok()
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_from_another_origin(headers: &HeaderMap) -> bool {
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, header::HOST))
    };
    text(headers, "Sec-Fetch-Site").is_some_and(|site| !matches!(site, "same-origin" | "none"))
        || text(headers, header::ORIGIN).is_some_and(|origin| !is_own(origin))
}
