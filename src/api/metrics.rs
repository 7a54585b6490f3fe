//! `/metrics`.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::stream;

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
    let snapshot = state.engine.with(|engine| engine.snapshot()).await.ok();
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
    let pieces = tokio::task::spawn_blocking(move || {
        metrics::render(&snapshot, Some((&feed, &state.stats)), last_scrape)
    })
    .await;
    let pieces =
        pieces.map_err(|error| Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    // Without a length, the server would take it for an event stream.
    let length = pieces.iter().map(String::len).sum::<usize>() + cluster_info.len();
    let length = Some([(header::CONTENT_LENGTH, length)]);
    let pieces = pieces.into_iter().chain([cluster_info]).map(Ok::<_, Infallible>);
    Ok((content_type, length, Body::from_stream(stream::iter(pieces))))
}
