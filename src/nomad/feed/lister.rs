//! Reads the whole cluster, a page at a time.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures_util::future::{join_all, try_join_all};
use tokio::time::Instant;
use tracing::debug;

use super::scope::{Scope, list_request};
use super::timing::Stopwatch;
use super::{CONCURRENCY, Link};
use crate::model::{Id, JobKey, JobName, ListIndexes, Object, Observation, Topic};
use crate::nomad::client::Request;
use crate::nomad::retry::Patience;
use crate::nomad::{Error, wire};

/// Deployments come last, since they are judged by their allocations.
const ORDER: [Topic; 5] =
    [Topic::Node, Topic::Job, Topic::Evaluation, Topic::Allocation, Topic::Deployment];

const LONGEST_ID: usize = 16_000;
const BUFFER_KEPT: usize = 16 << 20;

pub struct Lister {
    link: Link,
    /// The revision of each whole object that the engine has, even from a listing that failed.
    sent: HashMap<Whole, u64>,
    /// Those that were fetched, and are not known to have reached the engine.
    unsent: HashMap<Whole, (u64, Object)>,
    /// Every page is read into this. Buffers that came and went would leave megabytes behind in
    /// the heap of each thread that had held one.
    buffer: Vec<u8>,
}

/// One listing under way.
struct Listing<'a> {
    link: &'a Link,
    scope: &'a Scope,
    sent: &'a mut HashMap<Whole, u64>,
    unsent: &'a mut HashMap<Whole, (u64, Object)>,
    /// The whole objects that this listing has shown.
    shown: HashSet<Whole>,
    /// The pages so far, if they are to reach the engine together.
    held: Option<Vec<Observation>>,
    /// The jobs, other than children, with a placement failure or a wait among the evaluations just read.
    unplaced: BTreeSet<JobKey>,
    buffer: &'a mut Vec<u8>,
    stopwatch: Stopwatch,
}

enum Pages {
    /// With the index of the first page.
    Complete(u64),
    Looping,
}

impl Lister {
    pub fn new(link: Link) -> Self {
        Self { link, sent: HashMap::new(), unsent: HashMap::new(), buffer: Vec::new() }
    }

    pub async fn list(&mut self, scope: &Scope) -> Result<ListIndexes, Error> {
        let started = Instant::now();
        // A snapshot restore can bring back a revision that was sent before a later one.
        for key in std::mem::take(&mut *self.link.streamed_jobs()) {
            self.sent.remove(&Whole::Job(key));
        }
        let watching = Observation::Watching(scope.namespaces.clone());
        self.link.tell(vec![watching, Observation::ListingStarted]).await;
        let mut listing = self.begin(scope, self.link.stats.time_listing(), None);
        let indexes = listing.read_all().await.inspect_err(|it| listing.stopwatch.fail(it))?;
        let Listing { stopwatch, shown, .. } = listing;
        stopwatch.finish();
        self.sent.retain(|whole, _| shown.contains(whole));
        self.unsent.clear();
        self.link.stats.count_relist(started.elapsed());
        self.link.marks.note_listing_finished();
        self.link.tell(vec![Observation::ListingFinished(indexes)]).await;
        Ok(indexes)
    }

    /// Returns what is in the namespaces of `scope`, of which the engine knows nothing yet.
    pub async fn list_apart(&mut self, scope: &Scope) -> Result<Vec<Observation>, Error> {
        let mut listing = self.begin(scope, Stopwatch::new(None), Some(Vec::new()));
        for topic in ORDER.into_iter().filter(|&topic| topic != Topic::Node) {
            listing.read_topic(topic, false).await?;
        }
        Ok(listing.held.unwrap_or_default())
    }

    fn begin<'a>(
        &'a mut self,
        scope: &'a Scope,
        stopwatch: Stopwatch,
        held: Option<Vec<Observation>>,
    ) -> Listing<'a> {
        let Self { link, sent, unsent, buffer } = self;
        let (shown, unplaced) = Default::default();
        Listing { link, scope, sent, unsent, shown, held, unplaced, buffer, stopwatch }
    }
}

impl Listing<'_> {
    async fn read_all(&mut self) -> Result<ListIndexes, Error> {
        let is_everything = self.link.settings.namespaces.is_empty();
        let mut indexes = ListIndexes::default();
        for topic in ORDER {
            // Page tokens for jobs sort wrongly across namespaces such as `a` and `a-b`.
            let is_one_list = topic == Topic::Node || (topic != Topic::Job && is_everything);
            indexes[topic] = self.read_topic(topic, is_one_list).await?;
        }
        if is_everything {
            self.scope.check_still_readable(self.link).await?;
        }
        Ok(indexes)
    }

    async fn read_topic(&mut self, topic: Topic, is_one_list: bool) -> Result<u64, Error> {
        let namespaces = match is_one_list {
            true => vec!["*"],
            false => self.scope.namespaces.iter().map(|name| &**name).collect(),
        };
        let mut lowest = u64::MAX;
        self.stopwatch.begin(topic);
        for namespace in namespaces {
            lowest = lowest.min(self.read_list(topic, namespace).await?);
        }
        self.read_latest_evaluations().await?;
        Ok(lowest)
    }

    async fn pass_on(&mut self, objects: Vec<(u64, Object)>) {
        let wholes: Vec<Whole> = objects.iter().filter_map(|it| Some(Whole::of(it)?.0)).collect();
        let listed =
            objects.into_iter().map(|(index, object)| Observation::Listed { index, object });
        if let Some(held) = &mut self.held {
            held.extend(listed);
        } else {
            self.link.tell_page(listed.collect()).await;
            let fetched = wholes.iter().filter_map(|whole| self.unsent.remove(whole));
            self.sent.extend(fetched.filter_map(|fetched| Whole::of(&fetched)));
        }
        self.shown.extend(wholes);
    }

    async fn read_list(&mut self, topic: Topic, namespace: &str) -> Result<u64, Error> {
        let mut request =
            list_request(topic, namespace).with("per_page", self.link.settings.page_size);
        if topic == Topic::Evaluation {
            request =
                request.with("filter", r#"FailedTGAllocs is not empty or Status == "pending""#);
        }
        if let Pages::Complete(index) = self.read_pages(topic, &request).await? {
            return Ok(index);
        }
        // Before 1.10.1 Nomad compares the index in a page token as text, so "1000" sends it back
        // to "12". With a prefix it pages by ID instead, which is sound.
        debug!(?topic, "Nomad's pages repeat; listing by ID prefix");
        let mut first_index = u64::MAX;
        for prefix in 0..=u8::MAX {
            match self
                .read_pages(topic, &request.clone().with("prefix", format!("{prefix:02x}")))
                .await?
            {
                Pages::Complete(index) => first_index = first_index.min(index),
                Pages::Looping => return Err(request.unreadable("its pages repeat without end")),
            }
        }
        Ok(first_index)
    }

    async fn read_pages(&mut self, topic: Topic, first_page: &Request) -> Result<Pages, Error> {
        let mut request = first_page.clone();
        let mut first_index = None;
        let mut tokens = HashSet::new();
        loop {
            let (asked_at, spare) = (Instant::now(), std::mem::take(self.buffer));
            let answer = self.link.get_into(&request, Patience::Long, spare).await?;
            self.link.marks.note_list(topic, answer.index, asked_at.into_std());
            let index = *first_index.get_or_insert(answer.index.unwrap_or_default());
            let mut page = wire::decode_page(topic, &answer.body)
                .map_err(|cause| request.unreadable(cause))?;
            *self.buffer =
                Some(answer.body).filter(|it| it.len() <= BUFFER_KEPT).unwrap_or_default();
            self.link.stats.count_malformed(&page.malformed);
            let jobs = &self.link.settings.jobs;
            page.objects.retain(|(_, object)| {
                self.scope.includes(object)
                    && object.job().is_none_or(|job| JobName::select(jobs, job))
            });
            self.stopwatch.count_page(page.objects.len());
            self.fill_in(&mut page.objects).await?;
            if topic == Topic::Evaluation {
                let jobs = page.objects.iter().filter_map(|(_, object)| object.job());
                self.unplaced.extend(jobs.filter(|job| !job.is_child()).cloned());
            }
            self.pass_on(page.objects).await;

            match answer.next_token {
                None => return Ok(Pages::Complete(index)),
                Some(token) if tokens.insert(token.clone()) => {
                    request = first_page.clone().with("next_token", token)
                }
                // A job's ID is no UUID, so prefixes would silently miss most of them.
                Some(_) if topic == Topic::Job => {
                    return Err(request.unreadable("its pages repeat without end"));
                }
                Some(_) => return Ok(Pages::Looping),
            }
        }
    }

    /// A later evaluation outdates a placement failure or a wait, and the list has only those.
    async fn read_latest_evaluations(&mut self) -> Result<(), Error> {
        let jobs = std::mem::take(&mut self.unplaced);
        let jobs: Vec<_> = jobs.iter().filter(|job| job.id.len() <= LONGEST_ID).collect();
        for batch in jobs.chunks(CONCURRENCY) {
            let latest = try_join_all(batch.iter().map(|job| latest_evaluation(self.link, job)));
            let listed = latest.await?.into_iter().flatten().collect();
            self.pass_on(listed).await;
        }
        Ok(())
    }

    /// Replaces listed jobs and nodes with whole ones, unless the engine has those already.
    async fn fill_in(&mut self, objects: &mut [(u64, Object)]) -> Result<(), Error> {
        let mut wanted = Vec::new();
        for entry in objects {
            let Some((whole, revision)) = Whole::of(entry) else { continue };
            if self.held.is_none() && self.sent.get(&whole) == Some(&revision) {
                self.unsent.remove(&whole);
                continue;
            }
            self.sent.remove(&whole);
            if let Some(fetched) = self.unsent.get(&whole).filter(|(index, _)| *index == entry.0) {
                *entry = fetched.clone();
            } else {
                self.unsent.remove(&whole);
                wanted.push((whole, entry));
            }
        }
        for batch in wanted.chunks_mut(CONCURRENCY) {
            let results = join_all(batch.iter().map(|(whole, _)| whole.fetch(self.link))).await;
            let mut outcome = Ok(());
            for ((whole, entry), result) in batch.iter_mut().zip(results) {
                match result {
                    Ok(Some(mut fetched)) => {
                        if let (Object::Job(whole), Object::Job(listed)) =
                            (&mut fetched.1, &entry.1)
                            && whole.spec_index == listed.spec_index
                        {
                            whole.unplaced_since = listed.unplaced_since;
                        }
                        self.unsent.insert(whole.clone(), fetched.clone());
                        **entry = fetched;
                    }
                    result => outcome = outcome.and(result.map(drop)),
                }
            }
            outcome?;
        }
        Ok(())
    }
}

async fn latest_evaluation(link: &Link, job: &JobKey) -> Result<Option<(u64, Object)>, Error> {
    let needs = format!("read-job in namespace {}", job.namespace);
    let request =
        Request::new(&["job", &job.id, "evaluations"], needs).with("namespace", &job.namespace);
    let answer = match link.get(&request, Patience::Long).await {
        // They would fail every listing.
        Err(Error::Unreadable { .. } | Error::Refused { status: ..429, .. }) => return Ok(None),
        answer => answer?,
    };
    let page = wire::decode_page(Topic::Evaluation, &answer.body);
    let page = page.inspect_err(|cause| link.stats.count_malformed(&[cause])).unwrap_or_default();
    let is_complete = |object: &Object| matches!(object, Object::Evaluation(it) if it.is_complete);
    Ok(page.objects.into_iter().filter(|(_, it)| is_complete(it)).max_by_key(|(index, _)| *index))
}

/// An object of which lists tell too little.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Whole {
    Job(JobKey),
    Node(Id),
}

impl Whole {
    /// With the index that moves whenever the missing parts change.
    fn of((modify_index, object): &(u64, Object)) -> Option<(Self, u64)> {
        match object {
            // Children are many, short-lived and never updated.
            Object::Job(job) if job.key.is_child() => None,
            // It would fit in no URL.
            Object::Job(job) if job.key.id.len() > LONGEST_ID => None,
            Object::Job(job) => Some((Self::Job(job.key.clone()), job.spec_index)),
            Object::Node(node) => Some((Self::Node(node.id.clone()), *modify_index)),
            _ => None,
        }
    }

    /// `None` if it has gone since it was listed, is too large, or has an ID that Nomad routes elsewhere.
    async fn fetch(&self, link: &Link) -> Result<Option<(u64, Object)>, Error> {
        let (topic, request) = match self {
            Self::Job(JobKey { namespace, id }) => {
                let needs = format!("read-job in namespace {namespace}");
                (Topic::Job, Request::new(&["job", id], needs).with("namespace", namespace))
            }
            Self::Node(id) => {
                (Topic::Node, Request::new(&["node", &id.to_string()], "read access to nodes"))
            }
        };
        match link
            .get(&request, Patience::Long)
            .await
            .map(|answer| wire::decode_object(topic, &answer.body))
        {
            Ok(Ok(fetched)) if Self::of(&fetched).is_some_and(|(whole, _)| whole == *self) => {
                return Ok(Some(fetched));
            }
            Ok(Err(cause)) => link.stats.count_malformed(&[cause]),
            // It would fail every listing, and its entry in the list is better than nothing.
            Err(error @ Error::Unreadable { .. }) => link.stats.count_malformed(&[error]),
            Ok(Ok(_)) | Err(Error::Refused { status: ..429, .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}
