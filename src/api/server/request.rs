//! Holds each request to its limits, and gives every refusal the API's form.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tower_http::limit::RequestBodyLimitLayer;

use super::REQUEST_TIMEOUT;
use crate::api::Problem;

const LARGEST_BODY: usize = 8 << 10;
/// Each can hold a copy of the engine's numbers or findings.
const READS_AT_ONCE: usize = 4;

/// Held while a read is worked on.
#[derive(Clone)]
pub struct ReadPermit(Arc<Mutex<Option<OwnedSemaphorePermit>>>);

impl ReadPermit {
    /// For a read that another process will work on.
    pub fn release(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// A request passes the last layer first.
pub fn with_limits(routes: Router) -> Router {
    routes
        .layer(from_fn_with_state(Arc::new(Semaphore::new(READS_AT_ONCE)), limit_reads))
        .layer(from_fn(read_body))
        .layer(RequestBodyLimitLayer::new(LARGEST_BODY))
        .layer(map_response(in_error_form))
}

/// tower-http's timeout for a body starts again with every byte.
async fn read_body(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let refusal = match timeout(REQUEST_TIMEOUT, Bytes::from_request(Request::new(body), &())).await
    {
        Ok(Ok(body)) => return next.run(Request::from_parts(head, body.into())).await,
        Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            return error.into_response();
        }
        Ok(Err(_)) => Problem(
            StatusCode::BAD_REQUEST,
            "the request's body is cut off or wrongly chunked".into(),
        ),
        Err(_) => Problem(
            StatusCode::REQUEST_TIMEOUT,
            format!("the request's body took more than {REQUEST_TIMEOUT:?}"),
        ),
    };
    ([(header::CONNECTION, "close")], refusal).into_response()
}

/// tower's limit would free a permit when the client leaves, though the work goes on.
async fn limit_reads(
    State(reads): State<Arc<Semaphore>>,
    mut request: Request,
    next: Next,
) -> Response {
    // Health checks and the kill switch wait for no one.
    let is_limited =
        request.method().is_safe() && !matches!(request.uri().path(), "/healthz" | "/readyz");
    let permit = if is_limited { reads.acquire_owned().await.ok() } else { None };
    let permit = ReadPermit(Arc::new(Mutex::new(permit)));
    request.extensions_mut().insert(permit.clone());
    match tokio::spawn(async move { (next.run(request).await, permit) }).await {
        Ok((response, _)) => response,
        Err(error) => Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// The router, its extractors and tower-http refuse in plain text, or with no body at all.
async fn in_error_form(response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes)
        == Some(b"application/json");
    if is_json || !status.is_client_error() {
        return response;
    }
    let text = to_bytes(response.into_body(), LARGEST_BODY).await.unwrap_or_default();
    let why = match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            let why = format!("the request's body is larger than {} KiB", LARGEST_BODY >> 10);
            return ([(header::CONNECTION, "close")], Problem(status, why)).into_response();
        }
        _ if !text.is_empty() => &String::from_utf8_lossy(&text),
        StatusCode::NOT_FOUND => "there is no such route",
        StatusCode::METHOD_NOT_ALLOWED => "this route does not take that method; see `Allow`",
        _ => status.canonical_reason().unwrap_or_default(),
    };
    Problem(status, why.into()).into_response()
}
