//! The HTTP routes.

mod engine_handle;
mod findings;
mod health;
mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

pub use self::engine_handle::{EngineHandle, Errand};
use crate::nomad::FeedStats;

struct Shared {
    engine: EngineHandle,
    feed: Arc<FeedStats>,
    scrapers: metrics::Scrapers,
}

type State = axum::extract::State<Arc<Shared>>;

/// Serves until dropped.
pub async fn serve(
    listener: TcpListener,
    engine: EngineHandle,
    feed: Arc<FeedStats>,
) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/api/v1/findings", get(findings::list))
        .with_state(Arc::new(Shared { engine, feed, scrapers: metrics::Scrapers::default() }));
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
}
