//! `/api/v1/status`: all that the status page shows beside the findings.

use std::time::Duration;

use axum::Json;
use serde::Serialize;

use super::findings::Blind;
use super::remediation::RemediationStatus;
use super::{Problem, Shared, State};
use crate::engine::{Overview, ReceiverStatus, SilenceStatus, View};
use crate::model::Time;
use crate::nomad::FeedCounts;

const FEED_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Serialize)]
pub struct Status {
    version: &'static str,
    now: Time,
    blind: Option<Blind>,
    /// At once, where a finding waits for its threshold.
    impairments: Vec<&'static str>,
    feed: Feed,
    /// Where else the page is served, for a tab that loses this copy.
    standbys: Vec<String>,
    #[serde(flatten)]
    overview: Overview,
    silences: Vec<SilenceStatus>,
    receivers: Vec<ReceiverStatus>,
    remediation: RemediationStatus,
}

#[derive(Clone, PartialEq, Serialize)]
struct Feed {
    index: u64,
    events: u64,
    reconnects: u64,
    gaps: u64,
    relists: u64,
    malformed: u64,
    last_frame_at: Option<Time>,
    last_relist_at: Option<Time>,
}

impl Status {
    /// Gathers what the engine does not know, for a call that reads the rest.
    pub(super) fn reader(shared: &Shared) -> impl FnOnce(View<'_>) -> Self + use<> {
        let (feed, standbys) = (shared.feed.counts(), shared.copies.first());
        move |view| Self::new(view, feed, standbys)
    }

    fn new(view: View<'_>, feed: FeedCounts, standbys: Vec<String>) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            now: view.now(),
            blind: Blind::of(view),
            impairments: view.impairments().map(|it| it.kind.into()).collect(),
            feed: Feed {
                index: feed.index,
                events: feed.events.iter().sum(),
                reconnects: feed.reconnects,
                gaps: feed.gaps,
                relists: feed.relists,
                malformed: feed.malformed,
                last_frame_at: feed.last_frame_at,
                last_relist_at: feed.last_relist.map(|(at, _)| at),
            },
            standbys,
            overview: view.overview(),
            silences: view.silences(),
            receivers: view.receivers(),
            remediation: RemediationStatus::of(view),
        }
    }

    /// The feed's counts move all the time, and are not worth the whole status each second.
    pub fn is_news_after(&self, earlier: &Self) -> bool {
        let feed = if self.now < earlier.now + FEED_INTERVAL { &self.feed } else { &earlier.feed };
        *self != Self { now: self.now, feed: feed.clone(), ..earlier.clone() }
    }
}

pub async fn show(state: State) -> Result<Json<Status>, Problem> {
    state.engine.read(Status::reader(&state)).await.map(Json)
}
