//! What every fake receiver shares: it keeps each call, and fails when a test says so.

use std::{
    collections::VecDeque,
    future::pending,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, HeaderName, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::Value;

use super::{HttpServer, wait_for};

pub struct Endpoint {
    server: HttpServer,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
    /// The body as it came, for one that is not text.
    pub bytes: Bytes,
    pub at: Instant,
    /// Whether a scripted fault kept it from the fake.
    pub met_fault: bool,
}

#[derive(Clone, Debug)]
pub struct Reply {
    /// `None` never answers.
    status: Option<StatusCode>,
    headers: HeaderMap,
    body: String,
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    passing_faults: VecDeque<Reply>,
    lasting_fault: Option<Reply>,
}

impl Call {
    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        let status = Some(StatusCode::from_u16(status).unwrap());
        Self { status, headers: HeaderMap::new(), body: body.to_string() }
    }

    pub fn never() -> Self {
        Self { status: None, ..Self::new(200, "") }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
        self
    }

    async fn send(self) -> Response {
        match self.status {
            Some(status) => (status, self.headers, self.body).into_response(),
            None => pending().await,
        }
    }
}

impl Endpoint {
    pub fn accepting() -> Self {
        Self::start(|_| Reply::new(200, ""))
    }

    pub fn start(answer: impl Fn(&Call) -> Reply + Clone + Send + Sync + 'static) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let serve = move |method, uri, headers, bytes: Bytes| {
            let mut state = shared.lock().unwrap();
            let fault = state.passing_faults.pop_front().or_else(|| state.lasting_fault.clone());
            let (at, met_fault) = (Instant::now(), fault.is_some());
            let body = String::from_utf8_lossy(&bytes).into_owned();
            let call = Call { method, uri, headers, body, bytes, at, met_fault };
            let reply = fault.unwrap_or_else(|| answer(&call));
            state.calls.push(call);
            reply.send()
        };
        Self { server: HttpServer::start(Router::new().fallback(serve)), state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Answers one call so, after any faults that are waiting already.
    pub fn fail_once(&self, reply: Reply) {
        self.state().passing_faults.push_back(reply);
    }

    pub fn fail_until_mended(&self, reply: Reply) {
        self.state().lasting_fault = Some(reply);
    }

    pub fn mend(&self) {
        self.state().lasting_fault = None;
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.clone()
    }

    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) -> Vec<Call> {
        wait_for(&format!("{count} calls"), || self.calls(), |calls| calls.len() >= count)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}
