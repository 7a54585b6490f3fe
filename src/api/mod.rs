//! The HTTP routes.

mod access;
mod acknowledgements;
mod author;
mod copies;
mod engine_handle;
mod events;
mod findings;
mod forward;
mod health;
mod history;
mod jobs;
mod metrics;
mod nodes;
mod openapi;
mod page;
mod receivers;
mod remediation;
mod role;
mod server;
mod silences;
mod status;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router, middleware};
use tokio::net::TcpListener;
use tokio::sync::watch;

pub use self::access::{Access, Reads};
pub use self::acknowledgements::Acknowledged;
pub use self::copies::{Copies, CopyStatus, Standing, group_of};
pub use self::engine_handle::{Call, EngineHandle};
pub use self::events::{Events, KEEP_ALIVE};
pub use self::findings::{Blind, Findings};
pub use self::history::Incidents;
pub use self::jobs::JobAccount;
pub use self::nodes::NodeAccount;
pub use self::remediation::RemediationStatus;
pub use self::role::Role;
pub use self::silences::{AddedSilence, Matching, Silences};
use crate::history::History;
use crate::model::Name;
use crate::nomad::FeedStats;
use crate::telemetry::ServiceStats;

/// What the routes draw on.
pub struct Sources {
    pub engine: EngineHandle,
    pub events: Arc<Events>,
    pub copies: Arc<Copies>,
    pub history: History,
    pub feed: Arc<FeedStats>,
    pub stats: Arc<ServiceStats>,
    pub access: watch::Receiver<Access>,
    pub cluster: Name,
    pub shard: Name,
}

struct Shared {
    engine: EngineHandle,
    events: Arc<Events>,
    copies: Arc<Copies>,
    history: History,
    feed: Arc<FeedStats>,
    stats: Arc<ServiceStats>,
    access: watch::Receiver<Access>,
    is_on_loopback: bool,
    forwarder: forward::Forwarder,
    scrapers: metrics::Scrapers,
    cluster: Name,
    shard: Name,
}

type State = axum::extract::State<Arc<Shared>>;

/// Answers `{"error": "…"}`.
#[derive(Debug)]
pub struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}

/// To ignore a filter would give an answer that looks like the one asked for.
async fn refuse_query(request: Request, next: Next) -> Result<Response, Problem> {
    if request.uri().query().is_some_and(|query| !query.is_empty()) {
        let why = "this route takes no query parameters; /api/v1/incidents can be filtered";
        return Err(Problem(StatusCode::BAD_REQUEST, why.into()));
    }
    Ok(next.run(request).await)
}

/// Serves until dropped.
pub async fn serve(
    listener: TcpListener,
    Sources { engine, events, copies, history, feed, stats, access, cluster, shard }: Sources,
) -> std::io::Result<()> {
    let is_on_loopback = listener.local_addr()?.ip().is_loopback();
    let shared = Arc::new(Shared {
        engine,
        events,
        copies,
        history,
        feed,
        stats,
        access,
        is_on_loopback,
        forwarder: forward::Forwarder::default(),
        scrapers: metrics::Scrapers::default(),
        cluster,
        shard,
    });
    tokio::spawn(events::keep_fresh(shared.clone()));
    let routes = Router::new()
        .route("/api/v1/events", get(events::subscribe))
        .route("/api/v1/findings", get(findings::list))
        .route("/api/v1/incidents/{id}", get(history::incident))
        .route(
            "/api/v1/incidents/{id}/ack",
            post(acknowledgements::add).delete(acknowledgements::withdraw),
        )
        .route("/api/v1/receivers", get(receivers::list))
        .route("/api/v1/remediation", get(remediation::status))
        .route("/api/v1/remediation/halt", post(remediation::halt).delete(remediation::resume))
        .route("/api/v1/silences", get(silences::list).post(silences::add))
        .route("/api/v1/silences/{id}", delete(silences::expire))
        .route("/api/v1/status", get(status::show))
        .route_layer(middleware::from_fn(refuse_query))
        .route("/api/v1/incidents", get(history::incidents))
        .route("/api/v1/job", get(jobs::explain))
        .route("/api/v1/jobs", get(jobs::list))
        .route("/api/v1/node", get(nodes::explain))
        .route("/api/v1/report", get(history::report))
        .route("/api/v1/runs", get(history::runs))
        .route("/api/v1/timeline", get(history::timeline))
        .route_layer(middleware::from_fn_with_state(shared.clone(), events::hasten))
        .route_layer(middleware::from_fn_with_state(shared.clone(), forward::to_leader))
        .route("/metrics", get(metrics::scrape))
        .route_layer(middleware::from_fn_with_state(shared.clone(), access::guard))
        // Health checks carry no token, and the page and the description hold no data.
        .route("/", get(page::front))
        .merge(page::assets())
        .route("/api/v1/openapi.yaml", get(openapi::describe))
        .route("/api/v1/copies", get(copies::show).post(copies::check_in))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .with_state(shared.clone());
    server::serve(listener, routes, || shared.access.borrow().tls.clone()).await;
    Ok(())
}
