//! List-then-watch. Lists are the truth, and the stream makes it prompt.
//!
//! Nomad signals no gaps and deletes most things silently, so the feed subscribes, lists, and
//! lists again after any doubt and on a slow period. It never gives up.

mod link;
mod lister;
mod marks;
mod outage;
mod probe;
mod restore;
mod scope;
mod stats;
mod stream;
mod timing;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::link::Link;
use self::lister::Lister;
use self::outage::OutageLog;
use self::probe::Probe;
use self::scope::Scope;
pub use self::stats::{FeedCounts, FeedStats};
use self::stream::Stream;
pub use self::timing::{ListingObserver, ListingTimes};
pub(super) use self::{scope::list_request, stream::try_stream};
use super::{Client, Error};
use crate::model::{Blindness, JobName, Name, Observation, Sight, Topic};

/// How many requests may be under way at once.
const CONCURRENCY: usize = 4;
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_secs(1);
/// After this many listings in a row that were ahead of a silent stream, the stream is dead.
const LAGS_TOLERATED: u32 = 3;
/// How long it may take to find that a fault was only the loss of a namespace.
const LONGEST_DIAGNOSIS: Duration = Duration::from_secs(5);
/// After this many streams for new namespaces, all are opened afresh, as one if Nomad allows.
const STREAMS_ADDED: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeedSettings {
    /// Empty for all that the token may read.
    pub namespaces: Vec<Name>,
    /// Empty for all. The others are listed, but neither fetched nor passed on.
    pub jobs: Vec<JobName>,
    pub relist_interval: Duration,
    pub page_size: u32,
}

pub struct Feed {
    link: Link,
    lister: Lister,
    outage: OutageLog,
    /// Every namespace that it has watched, of those that the settings name.
    proven: BTreeSet<Name>,
}

/// What the streams and the listings of one subscription share.
struct Subscription {
    gap: Arc<Notify>,
    streams: mpsc::UnboundedSender<Stream>,
    added: usize,
    /// What the token may read, which can be more than is watched yet.
    permitted: watch::Receiver<Scope>,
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
        let link = Link::new(client, settings, engine, stats);
        let (outage, proven) = Default::default();
        Self { lister: Lister::new(link.clone()), link, outage, proven }
    }

    /// Lists the cluster once, without a stream. Returns what it had to leave out, and why.
    pub async fn list_once(mut self) -> Result<Vec<String>, Error> {
        let scope = Scope::discover(&self.link, &self.proven).await?;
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
            let Err(error) = self.watch().await;
            self.outage.failed(&error);
            self.link.tell_blind(error.blindness(), &error).await;
            if started.elapsed() > STABLE {
                delays = backoff();
            }
            sleep(delays.next().unwrap_or(STABLE).max(error.retry_after())).await;
        }
    }

    /// Watches until it cannot see. Namespaces come and go without ending that.
    async fn watch(&mut self) -> Result<Infallible, Error> {
        self.link.marks.forget();
        let mut scope = Scope::discover(&self.link, &self.proven).await?;
        loop {
            let rested = Instant::now() + SHORTEST_REST;
            let ended = self.follow(&mut scope).await;
            let chosen = self.link.settings.namespaces.iter();
            self.proven.extend(chosen.filter(|it| scope.namespaces.contains(*it)).cloned());
            scope = match ended {
                Ok(next) => next,
                // The loss of a namespace can first show as a refused list, or a stream that ends.
                Err(error @ (Error::Forbidden(_) | Error::Stream(_))) => {
                    let found = Scope::discover(&self.link, &self.proven);
                    let found = timeout(LONGEST_DIAGNOSIS, found).await.ok().and_then(Result::ok);
                    found.filter(|found| found.has_lost_any_of(&scope)).ok_or(error)?
                }
                Err(error) => return Err(error),
            }
            .within(&scope)
            .ok_or_else(|| Error::Forbidden("no namespace that was watched is left".into()))?;
            self.link.tell(vec![Observation::Watching(scope.namespaces.clone())]).await;
            sleep_until(rested).await;
        }
    }

    /// Subscribes, and follows `scope` as it grows. Returns what to subscribe to instead.
    async fn follow(&mut self, scope: &mut Scope) -> Result<Scope, Error> {
        let (link, first) = (self.link.clone(), Arc::new(scope.clone()));
        let opened = stream::subscribe_to(&link, &first).await?;
        let target = opened.first().map(Stream::target);
        let (streams, to_follow) = mpsc::unbounded_channel();
        opened.into_iter().for_each(|stream| _ = streams.send(stream));
        let (found, permitted) = watch::channel(scope.clone());
        let gap = Arc::new(Notify::new());
        let subscription = Subscription { gap: gap.clone(), streams, added: 0, permitted };
        tokio::select! {
            error = stream::follow_all(to_follow, gap) => Err(error),
            error = restore::until_noticed(&link, &first, target.as_ref()) => Err(error),
            narrowed = first.until_narrowed(&link, &found) => narrowed,
            result = self.keep_in_step(scope, subscription) => result.map(|()| scope.clone()),
        }
    }

    /// Lists now and whenever it is called for. Returns `Ok` when there are too many streams.
    async fn keep_in_step(
        &mut self,
        scope: &mut Scope,
        mut subscription: Subscription,
    ) -> Result<(), Error> {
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
            let mut probe = Probe::new(listed_to);
            let mut period = std::pin::pin!(sleep(period));

            lags = loop {
                tokio::select! {
                    () = &mut period => break 0,
                    () = subscription.gap.notified() => {
                        self.link.tell_blind(Blindness::Stale, "events may have been missed").await;
                        break lags;
                    }
                    result = probe.until_out_of_step(&self.link, scope) => {
                        result?;
                        break if self.link.stats.index() == streamed_to { lags + 1 } else { 0 };
                    }
                    permitted = scope.until_outgrown(&mut subscription.permitted) => {
                        self.widen(scope, &permitted, &mut subscription).await;
                        if subscription.added >= STREAMS_ADDED {
                            return Ok(());
                        }
                    }
                }
            };
            if lags == LAGS_TOLERATED {
                return Err(restore::dead_stream());
            }
            sleep_until(rested).await;
        }
    }

    /// Takes in the namespaces that `scope` lacks. One that fails is tried again later, and costs
    /// the others nothing.
    async fn widen(&mut self, scope: &mut Scope, permitted: &Scope, to: &mut Subscription) {
        scope.take_note_of(permitted);
        let new: Vec<Name> = permitted.namespaces.difference(&scope.namespaces).cloned().collect();
        for namespace in new {
            match self.join(scope, &namespace).await {
                Ok(stream) => {
                    _ = to.streams.send(stream);
                    to.added += 1;
                }
                Err(error) => scope.omit(&namespace, error.to_string()),
            }
        }
        self.outage.saw(self.link.client.address(), scope);
    }

    /// The engine judges after every batch, so it gets the whole namespace in one, along with what
    /// has happened there since the first page.
    async fn join(&mut self, scope: &mut Scope, namespace: &Name) -> Result<Stream, Error> {
        let part = Arc::new(scope.only(namespace));
        let mut stream = stream::subscribe_to_new(&self.link, &part, namespace).await?;
        let mut events = Vec::new();
        let listed = tokio::select! {
            listed = self.lister.list_apart(&part) => listed?,
            error = stream.gather(&mut events) => return Err(error),
        };
        let watched = scope.namespaces.iter().chain([namespace]).cloned().collect();
        let batch = [Observation::Watching(watched)].into_iter().chain(listed).chain(events);
        self.link.tell(batch.collect()).await;
        scope.include(namespace);
        Ok(stream)
    }
}
