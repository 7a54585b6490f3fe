//! An HTTP proxy in front of Nomad that notes every request, and answers some of them itself.
//! An event stream that ends stays open and silent, as Nomad 1.11 only sometimes leaves it.

use std::{
    future::pending,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Method, StatusCode, Uri, header::HOST},
    response::{IntoResponse, Response},
};
use futures_util::stream::try_unfold;
use jiff::{SignedDuration, Timestamp};

use super::HttpServer;

pub struct Gateway {
    server: HttpServer,
    passed: Arc<Mutex<Vec<String>>>,
    clock_lead: Arc<Mutex<SignedDuration>>,
}

impl Gateway {
    /// `intercept` gets each path with its query, and returns `None` to pass the request on.
    pub fn before(
        nomad: &str,
        intercept: impl FnMut(&str) -> Option<Response> + Send + 'static,
    ) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let (nomad, intercept) = (nomad.to_owned(), Arc::new(Mutex::new(intercept)));
        let passed = Arc::<Mutex<Vec<String>>>::default();
        let noted = Arc::clone(&passed);
        let clock_lead = Arc::<Mutex<SignedDuration>>::default();
        let lead = Arc::clone(&clock_lead);
        let serve = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
            if let Some(answer) = intercept.lock().unwrap()(&uri.to_string()) {
                return answer;
            }
            noted.lock().unwrap().push(uri.to_string());
            headers.remove(HOST);
            let request = client.request(method, format!("{nomad}{uri}"));
            let Ok(answer) = request.headers(headers).body(body).send().await else {
                return StatusCode::BAD_GATEWAY.into_response();
            };
            let (status, mut headers) = (answer.status(), answer.headers().clone());
            let date = (Timestamp::now() + *lead.lock().unwrap()).strftime("%a, %d %b %Y %T GMT");
            headers.insert("Date", date.to_string().parse().unwrap());
            let is_stream = status.is_success() && uri.path() == "/v1/event/stream";
            let chunks = try_unfold(answer, move |mut answer| async move {
                match answer.chunk().await {
                    Ok(None) | Err(_) if is_stream => pending().await,
                    chunk => chunk.map(|chunk| chunk.map(|chunk| (chunk, answer))),
                }
            });
            (status, headers, Body::from_stream(chunks)).into_response()
        };
        Self { server: HttpServer::start(Router::new().fallback(serve)), passed, clock_lead }
    }

    /// For its `Date` header.
    pub fn with_clock_ahead(self, lead: SignedDuration) -> Self {
        *self.clock_lead.lock().unwrap() = lead;
        self
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// How many of the requests that were passed on have `text` in their path and query.
    pub fn passed(&self, text: &str) -> usize {
        self.passed.lock().unwrap().iter().filter(|uri| uri.contains(text)).count()
    }
}
