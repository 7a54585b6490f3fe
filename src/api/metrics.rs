//! `/metrics`.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::stream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::{Problem, State};
use crate::model::Time;
use crate::telemetry::metrics;

const SCRAPERS_KEPT: usize = 64;
/// Sent by Prometheus and its relatives. Anyone else always gets the plain counts.
const SCRAPER_HEADER: &str = "X-Prometheus-Scrape-Timeout-Seconds";

/// When each Prometheus last scraped.
#[derive(Default)]
pub struct Scrapers(Mutex<HashMap<IpAddr, Time>>);

impl Scrapers {
    fn replace(&self, scraper: IpAddr, now: Time) -> Option<Time> {
        let mut scrapes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if scrapes.len() > SCRAPERS_KEPT {
            scrapes.clear();
        }
        scrapes.insert(scraper, now)
    }
}

pub async fn scrape(
    state: State,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let snapshot = state.engine.read(|view| view.snapshot()).await.ok();
    let is_prometheus = headers.contains_key(SCRAPER_HEADER);
    if is_prometheus && snapshot.is_none() {
        // Should this standby come to lead, all its counters are new to that Prometheus.
        state.scrapers.replace(peer.ip(), SystemTime::now().into());
    }
    let cluster_info = metrics::render_cluster_info(&state.cluster, &state.shard);
    let Some(snapshot) = snapshot.filter(|snapshot| snapshot.is_leading) else {
        return Ok((content_type, None, Body::from(metrics::render_standby() + &cluster_info)));
    };
    let last_scrape =
        is_prometheus.then(|| state.scrapers.replace(peer.ip(), snapshot.taken_at)).flatten();
    let feed = state.feed.counts();
    let render = move || metrics::render(&snapshot, Some((&feed, &state.stats)), last_scrape);
    let failure = || Problem(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics".into());
    let pieces = on_encoder(render).await.ok_or_else(failure)?;
    // Without a length, the server would take it for an event stream.
    let length = pieces.iter().map(String::len).sum::<usize>() + cluster_info.len();
    let length = Some([(header::CONTENT_LENGTH, length)]);
    let pieces = pieces.into_iter().chain([cluster_info]).map(Ok::<_, Infallible>);
    Ok((content_type, length, Body::from_stream(stream::iter(pieces))))
}

/// All scrapes are encoded on one thread: each thread's heap would stay as large as a scrape, and
/// several at once would take every core.
async fn on_encoder(render: impl FnOnce() -> Vec<String> + Send + 'static) -> Option<Vec<String>> {
    static ENCODER: LazyLock<Option<Runtime>> = LazyLock::new(|| {
        let mut pool = Builder::new_current_thread();
        pool.max_blocking_threads(1).thread_keep_alive(Duration::from_hours(24)).build().ok()
    });
    let (answer, answered) = oneshot::channel();
    // A client may have given up by its turn.
    ENCODER.as_ref()?.spawn_blocking(|| (!answer.is_closed()).then(|| answer.send(render())));
    answered.await.ok()
}
