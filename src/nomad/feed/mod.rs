//! List-then-watch. Lists are the truth, and the stream makes it prompt.
//!
//! Nomad signals no gaps and deletes most things silently, so the feed subscribes, lists, and
//! lists again after any doubt and on a slow period. It never gives up.

mod lister;
mod outage;
mod scope;
mod stats;
mod stream;
mod timing;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::lister::Lister;
use self::outage::OutageLog;
use self::scope::Scope;
pub use self::stats::{FeedCounts, FeedStats};
pub use self::timing::{ListingObserver, ListingTimes};
pub(super) use self::{scope::list_request, stream::try_stream};
use super::{Client, Error};
use crate::model::{Blindness, JobKey, Name, Observation, Sight, Topic};

/// How many requests may be under way at once.
const CONCURRENCY: usize = 4;
const QUEUED_BEFORE_PAGE: usize = 32;
const LONGEST_YIELD: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_secs(1);
/// After this many listings in a row that were ahead of a silent stream, the stream is dead.
const LAGS_TOLERATED: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeedSettings {
    /// Empty for all that the token may read.
    pub namespaces: Vec<Name>,
    pub relist_interval: Duration,
    pub page_size: u32,
}

pub struct Feed {
    link: Link,
    lister: Lister,
    outage: OutageLog,
}

/// What every part of the feed needs.
#[derive(Clone)]
struct Link {
    client: Client,
    settings: Arc<FeedSettings>,
    stats: Arc<FeedStats>,
    /// The jobs that a stream has delivered since the last listing began.
    streamed_jobs: Arc<Mutex<HashSet<JobKey>>>,
    engine: mpsc::Sender<Vec<Observation>>,
}

impl Link {
    async fn tell(&self, observations: Vec<Observation>) {
        // The engine stops listening only at shutdown, which ends the feed too.
        let _ = self.engine.send(observations).await;
    }

    /// A page can wait and the stream cannot, so pages leave the queue to frames.
    async fn tell_page(&self, observations: Vec<Observation>) {
        let queued = || self.engine.max_capacity() - self.engine.capacity();
        // Not for ever: a listing must end even if frames keep the engine busy.
        let deadline = Instant::now() + LONGEST_YIELD;
        while queued() > QUEUED_BEFORE_PAGE && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        self.tell(observations).await;
    }

    async fn tell_blind(&self, reason: Blindness, detail: impl ToString) {
        self.tell(vec![Observation::Sight(Sight::Blind { reason, detail: detail.to_string() })])
            .await;
    }
}

/// Jittered delays that start short, since the event buffer may last only seconds.
fn backoff() -> impl Iterator<Item = Duration> {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
    delays.with_max_delay(Duration::from_secs(5)).without_max_times().with_jitter().build()
}

/// A connection that lasted this long starts the backoff afresh.
const STABLE: Duration = Duration::from_secs(30);

impl Feed {
    /// Each message to `engine` is one frame or one list page.
    pub fn new(
        client: Client,
        settings: FeedSettings,
        engine: mpsc::Sender<Vec<Observation>>,
        stats: Arc<FeedStats>,
    ) -> Self {
        let link = Link {
            client,
            settings: settings.into(),
            stats,
            streamed_jobs: Arc::default(),
            engine,
        };
        Self { lister: Lister::new(link.clone()), link, outage: OutageLog::default() }
    }

    /// Lists the cluster once, without a stream. Returns what it had to leave out, and why.
    pub async fn list_once(mut self) -> Result<Vec<String>, Error> {
        let scope = Scope::discover(&self.link).await?;
        self.lister.list(&scope).await?;
        self.link.tell(vec![Observation::Sight(Sight::Clear)]).await;
        Ok(scope.omissions().collect())
    }

    /// Runs until dropped.
    pub async fn run(mut self) {
        self.link.tell_blind(Blindness::Stale, "the first listing is not in yet").await;
        let mut delays = backoff();
        loop {
            let started = Instant::now();
            match self.watch().await {
                Ok(()) => {
                    self.link.tell_blind(Blindness::Stale, "the namespaces changed").await;
                    sleep_until(started + SHORTEST_REST).await;
                }
                Err(error) => {
                    self.outage.failed(&error);
                    self.link.tell_blind(error.blindness(), &error).await;
                    if started.elapsed() > STABLE {
                        delays = backoff();
                    }
                    sleep(delays.next().unwrap_or(STABLE)).await;
                }
            }
        }
    }

    /// Follows one set of namespaces. Returns `Ok` when that set has changed.
    async fn watch(&mut self) -> Result<(), Error> {
        let link = self.link.clone();
        let scope = Arc::new(Scope::discover(&link).await?);
        let gap = Arc::new(Notify::new());
        let mut streams = JoinSet::new();
        for stream in stream::subscribe_to(&link, &scope).await? {
            streams.spawn(stream.follow(gap.clone()));
        }
        tokio::select! {
            Some(ended) = streams.join_next() => {
                Err(ended.unwrap_or_else(|error| Error::Stream(format!("the stream's reader failed: {error}"))))
            }
            result = scope.until_changed(&link) => result,
            result = self.keep_in_step(&scope, &gap) => result,
        }
    }

    /// Lists now and whenever it is called for. Returns only with an error.
    async fn keep_in_step(&mut self, scope: &Scope, gap: &Notify) -> Result<(), Error> {
        let mut lags = 0;
        loop {
            let started = Instant::now();
            let listed_to = self.lister.list(scope).await?[Topic::Allocation];
            self.link.tell(vec![Observation::Sight(Sight::Clear)]).await;
            self.outage.saw(self.link.client.address(), scope);
            // Resting as long as the listing took keeps a struggling Nomad from being listed nonstop.
            let rested = Instant::now() + started.elapsed().max(SHORTEST_REST);
            let streamed_to = self.link.stats.index();
            let period = self.link.settings.relist_interval.mul_f64(0.9 + fastrand::f64() / 5.0);

            tokio::select! {
                () = sleep(period) => lags = 0,
                () = gap.notified() => self.link.tell_blind(Blindness::Stale, "events may have been missed").await,
                result = self.until_out_of_step(scope, listed_to) => {
                    result?;
                    lags = if self.link.stats.index() == streamed_to { lags + 1 } else { 0 };
                }
            }
            if lags == LAGS_TOLERATED {
                return Err(Error::Stream(
                    "the event stream is open but no longer delivers Nomad's changes".into(),
                ));
            }
            sleep_until(rested).await;
        }
    }

    /// Heartbeats go on without a leader and after a token expires, so only a list can vouch for
    /// the stream. Returns when a list's index falls, or stays ahead of the stream.
    async fn until_out_of_step(&self, scope: &Scope, listed_to: u64) -> Result<(), Error> {
        let mut previous = listed_to;
        loop {
            sleep(PROBE_INTERVAL).await;
            let current = scope.probe(&self.link).await?;
            if current < previous || previous > listed_to.max(self.link.stats.index()) {
                return Ok(());
            }
            previous = current;
        }
    }
}
