//! Reads a request's body within limits, and gives every refusal the API's form.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, HttpBody, to_bytes};
use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::REQUEST_TIMEOUT;
use crate::api::Problem;

const LARGEST_BODY: usize = 8 << 10;
/// Each can hold a copy of the engine's numbers or findings.
const READS_AT_ONCE: usize = 4;

pub struct Responder {
    routes: TowerToHyperService<Router>,
    reads: Arc<Semaphore>,
}

impl Responder {
    pub fn new(routes: Router) -> Self {
        Self {
            routes: TowerToHyperService::new(routes),
            reads: Semaphore::new(READS_AT_ONCE).into(),
        }
    }

    pub async fn respond(&self, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let too_slow = |_| {
            let why = format!("the request's body took more than {REQUEST_TIMEOUT:?}");
            Problem(StatusCode::REQUEST_TIMEOUT, why)
        };
        let body = match timeout(REQUEST_TIMEOUT, read(body)).await.map_err(too_slow).flatten() {
            Ok(body) => body,
            Err(problem) => return ([(header::CONNECTION, "close")], problem).into_response(),
        };
        // Health checks and the kill switch wait for no one.
        let takes_turns =
            head.method.is_safe() && !matches!(head.uri.path(), "/healthz" | "/readyz");
        let turn = if takes_turns { self.reads.clone().acquire_owned().await.ok() } else { None };
        let answer = self.routes.call(Request::from_parts(head, Body::from(body)));
        // A task of its own keeps the turn for as long as the work lasts, even if the client leaves.
        match tokio::spawn(async move { (answer.await, turn) }).await {
            Ok((Ok(response), _)) => in_error_form(response).await,
            Err(error) => {
                Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
            }
        }
    }
}

async fn read(body: Incoming) -> Result<Vec<u8>, Problem> {
    let too_large = || {
        let why = format!("the request's body is larger than {} KiB", LARGEST_BODY >> 10);
        Problem(StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut whole) = (Body::new(body).into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let unreadable = |_| "the request's body is cut off or wrongly chunked".into();
        let chunk =
            chunk.map_err(unreadable).map_err(|why| Problem(StatusCode::BAD_REQUEST, why))?;
        if whole.len() + chunk.len() > LARGEST_BODY {
            return Err(too_large());
        }
        whole.extend(chunk);
    }
    Ok(whole)
}

/// The router and its extractors refuse in plain text, or with no body at all.
async fn in_error_form(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes)
        == Some(b"application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (head, body) = response.into_parts();
    let text = to_bytes(body, LARGEST_BODY).await.unwrap_or_default();
    let why = match head.status {
        _ if !text.is_empty() => &String::from_utf8_lossy(&text),
        StatusCode::NOT_FOUND => "there is no such route",
        StatusCode::METHOD_NOT_ALLOWED => "this route does not take that method; see `Allow`",
        status => status.canonical_reason().unwrap_or_default(),
    };
    let allow = head.headers.get(header::ALLOW).map(|methods| [(header::ALLOW, methods.clone())]);
    (allow, Problem(head.status, why.into())).into_response()
}
