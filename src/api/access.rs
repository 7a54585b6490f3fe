//! Who may call what.

use std::net::IpAddr;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use secrecy::{ExposeSecret, SecretString};

use super::{Problem, State};

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub token: Option<SecretString>,
    pub protects_reads: bool,
}

pub async fn guard(state: State, request: Request, next: Next) -> Result<Response, Problem> {
    let access = state.access.borrow().clone();
    let headers = request.headers();
    let is_change = !request.method().is_safe();
    let forbidden = |why: &str| Err(Problem(StatusCode::FORBIDDEN, why.into()));
    if is_change && is_from_another_origin(headers) {
        return forbidden("a page from another origin may not change anything");
    }
    match &access.token {
        Some(token) if (is_change || access.protects_reads) && !bears(headers, token) => {
            Err(Problem(
                StatusCode::UNAUTHORIZED,
                "this needs the API token as `Authorization: Bearer …`".into(),
            ))
        }
        None if is_change && !state.is_on_loopback => forbidden(
            "the watchdog listens beyond loopback, so changes need a token: set api.token or NOMAD_WATCHDOG_API_TOKEN",
        ),
        // A page can point its own name at 127.0.0.1, and is then of the same origin.
        None if is_change && !names_loopback(headers) => {
            forbidden("without an API token, changes must be addressed to localhost")
        }
        _ => Ok(next.run(request).await),
    }
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn bears(headers: &HeaderMap, token: &SecretString) -> bool {
    text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' ')).is_some_and(
        |(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && verify_slices_are_equal(
                    given.trim().as_bytes(),
                    token.expose_secret().as_bytes(),
                )
                .is_ok()
        },
    )
}

fn is_from_another_origin(headers: &HeaderMap) -> bool {
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, header::HOST))
    };
    text(headers, "Sec-Fetch-Site").is_some_and(|site| !matches!(site, "same-origin" | "none"))
        || text(headers, header::ORIGIN).is_some_and(|origin| !is_own(origin))
}

fn names_loopback(headers: &HeaderMap) -> bool {
    text(headers, header::HOST).and_then(|host| host.parse::<Authority>().ok()).is_some_and(
        |authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        },
    )
}
