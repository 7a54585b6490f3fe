//! An HTTP proxy in front of Nomad that notes every write, and can hold traffic back.

use std::{
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header::HOST},
    response::{IntoResponse, Response},
};
use futures_util::stream::try_unfold;
use tokio::sync::watch;

use super::{HttpServer, wait_for};

pub struct Tap {
    server: HttpServer,
    shared: Arc<Shared>,
}

#[derive(Clone, Copy, Default)]
pub struct Held {
    pub events: bool,
    /// Requests for this path reach Nomad only when let go.
    pub path: Option<&'static str>,
    /// They are neither passed on nor answered, so their sender cannot tell what became of them.
    pub writes: bool,
}

struct Shared {
    nomad: String,
    client: reqwest::Client,
    held: watch::Sender<Held>,
    writes: Mutex<Vec<String>>,
    holds_a_request: AtomicBool,
}

impl Tap {
    pub fn before(nomad: &str) -> Self {
        let shared = Arc::new(Shared {
            nomad: nomad.to_owned(),
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            held: watch::Sender::default(),
            writes: Mutex::default(),
            holds_a_request: AtomicBool::new(false),
        });
        let routes = Router::new().fallback(forward).with_state(Arc::clone(&shared));
        Self { server: HttpServer::start(routes), shared }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn hold(&self, held: Held) {
        self.shared.held.send_replace(held);
    }

    #[track_caller]
    pub fn wait_to_hold(&self) {
        let holds = || self.shared.holds_a_request.load(Ordering::SeqCst);
        wait_for("a request for the held path", holds, |&holds| holds);
    }

    /// The path of each write without its IDs, such as `deployment/fail`.
    pub fn writes(&self) -> Vec<String> {
        self.shared.writes.lock().unwrap().clone()
    }
}

async fn forward(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    let is_write = method != Method::GET;
    if is_write {
        let is_id = |segment: &str| segment.matches('-').count() == 4;
        let words: Vec<_> = uri.path().split('/').skip(2).filter(|it| !is_id(it)).collect();
        shared.writes.lock().unwrap().push(words.join("/"));
    }
    let mut held = shared.held.subscribe();
    let is_held = |held: &Held| held.path == Some(uri.path());
    shared.holds_a_request.fetch_or(is_held(&held.borrow()), Ordering::SeqCst);
    _ = held.wait_for(|held| !is_held(held)).await;
    if is_write && held.borrow().writes {
        return pending().await;
    }

    headers.remove(HOST);
    let request = shared.client.request(method, format!("{}{uri}", shared.nomad));
    let Ok(answer) = request.headers(headers).body(body).send().await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let (status, headers) = (answer.status(), answer.headers().clone());
    let is_stream = uri.path() == "/v1/event/stream";
    let chunks = try_unfold((answer, held), move |(mut answer, mut held)| async move {
        let chunk = answer.chunk().await?;
        _ = held.wait_for(|held| !(is_stream && held.events)).await;
        reqwest::Result::Ok(chunk.map(|chunk| (chunk, (answer, held))))
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}
