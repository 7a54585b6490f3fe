//! Reads the whole cluster, a page at a time.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures_util::future::try_join_all;
use tokio::time::Instant;
use tracing::debug;

use super::scope::{Scope, list_request};
use super::timing::Stopwatch;
use super::{CONCURRENCY, Link};
use crate::model::{Id, JobKey, ListIndexes, Object, Observation, Topic};
use crate::nomad::client::Request;
use crate::nomad::{Error, wire};

/// Deployments come last, since they are judged by their allocations.
const ORDER: [Topic; 5] =
    [Topic::Node, Topic::Job, Topic::Evaluation, Topic::Allocation, Topic::Deployment];

const LONGEST_ID: usize = 16_000;
const BUFFER_KEPT: usize = 16 << 20;

pub struct Lister {
    link: Link,
    /// The revision of each whole object that the engine had after the last complete listing.
    sent: HashMap<Whole, u64>,
    /// Every page is read into this. Buffers that came and went would leave megabytes behind in
    /// the heap of each thread that had held one.
    buffer: Vec<u8>,
}

/// One listing under way.
struct Listing<'a> {
    link: &'a Link,
    scope: &'a Scope,
    sent_before: &'a HashMap<Whole, u64>,
    sent_now: HashMap<Whole, u64>,
    /// The jobs, other than children, with a placement failure among the evaluations just read.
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
        Self { link, sent: HashMap::new(), buffer: Vec::new() }
    }

    pub async fn list(&mut self, scope: &Scope) -> Result<ListIndexes, Error> {
        let started = Instant::now();
        // A snapshot restore can bring back a revision that was sent before a later one.
        for key in std::mem::take(&mut *self.link.streamed_jobs.lock().await) {
            self.sent.remove(&Whole::Job(key));
        }
        self.link.tell(vec![Observation::ListingStarted]).await;
        let mut listing = Listing {
            link: &self.link,
            scope,
            sent_before: &self.sent,
            sent_now: HashMap::new(),
            unplaced: BTreeSet::new(),
            buffer: &mut self.buffer,
            stopwatch: self.link.stats.time_listing(),
        };
        let mut indexes = ListIndexes::default();
        for topic in ORDER {
            // Page tokens for jobs sort wrongly across namespaces such as `a` and `a-b`.
            let is_one_list = topic == Topic::Node
                || (topic != Topic::Job && self.link.settings.namespaces.is_empty());
            let namespaces = if is_one_list {
                vec!["*"]
            } else {
                scope.namespaces.iter().map(|name| &**name).collect()
            };
            indexes[topic] = u64::MAX;
            listing.stopwatch.begin(topic);
            for namespace in namespaces {
                let read = listing.read_list(topic, namespace).await;
                let index = read.inspect_err(|error| listing.stopwatch.fail(error))?;
                indexes[topic] = indexes[topic].min(index);
            }
            let read = listing.read_latest_evaluations().await;
            read.inspect_err(|error| listing.stopwatch.fail(error))?;
        }
        listing.stopwatch.finish();
        self.sent = listing.sent_now;
        self.link.stats.count_relist(started.elapsed());
        self.link.tell(vec![Observation::ListingFinished(indexes)]).await;
        Ok(indexes)
    }
}

impl Listing<'_> {
    async fn read_list(&mut self, topic: Topic, namespace: &str) -> Result<u64, Error> {
        let mut request =
            list_request(topic, namespace).with("per_page", self.link.settings.page_size);
        if topic == Topic::Evaluation {
            request = request.with("filter", "FailedTGAllocs is not empty");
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
            let answer = self.link.client.get_into(&request, std::mem::take(self.buffer)).await?;
            let index = *first_index.get_or_insert(answer.index);
            let mut page = wire::decode_page(topic, &answer.body)
                .map_err(|cause| request.unreadable(cause))?;
            *self.buffer =
                Some(answer.body).filter(|it| it.len() <= BUFFER_KEPT).unwrap_or_default();
            self.link.stats.count_malformed(&page.malformed);
            page.objects.retain(|(_, object)| self.scope.includes(object));
            self.stopwatch.count_page(page.objects.len());
            self.fill_in(&mut page.objects).await?;
            if topic == Topic::Evaluation {
                let jobs = page.objects.iter().filter_map(|(_, object)| object.job());
                self.unplaced.extend(jobs.filter(|job| !job.is_child()).cloned());
            }
            let listed = page
                .objects
                .into_iter()
                .map(|(index, object)| Observation::Listed { index, object });
            self.link.tell_page(listed.collect()).await;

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

    /// A later evaluation outdates a placement failure, and the list has only those that failed.
    async fn read_latest_evaluations(&mut self) -> Result<(), Error> {
        let jobs = std::mem::take(&mut self.unplaced);
        let jobs: Vec<_> = jobs.iter().filter(|job| job.id.len() <= LONGEST_ID).collect();
        for batch in jobs.chunks(CONCURRENCY) {
            let latest = try_join_all(batch.iter().map(|job| latest_evaluation(self.link, job)));
            let listed = latest.await?.into_iter().flatten();
            let listed = listed.map(|(index, object)| Observation::Listed { index, object });
            self.link.tell_page(listed.collect()).await;
        }
        Ok(())
    }

    /// Replaces listed jobs and nodes with whole ones, unless the engine has those already.
    async fn fill_in(&mut self, objects: &mut [(u64, Object)]) -> Result<(), Error> {
        let mut wanted = Vec::new();
        for entry in objects {
            let Some((whole, revision)) = Whole::of(entry) else { continue };
            if self.sent_before.get(&whole) == Some(&revision) {
                self.sent_now.insert(whole, revision);
            } else {
                wanted.push((whole, entry));
            }
        }
        for batch in wanted.chunks_mut(CONCURRENCY) {
            let fetched =
                try_join_all(batch.iter().map(|(whole, _)| whole.fetch(self.link))).await?;
            for ((_, entry), fetched) in batch.iter_mut().zip(fetched) {
                if let Some(fetched) = fetched {
                    self.sent_now.extend(Whole::of(&fetched));
                    **entry = fetched;
                }
            }
        }
        Ok(())
    }
}

async fn latest_evaluation(link: &Link, job: &JobKey) -> Result<Option<(u64, Object)>, Error> {
    let needs = format!("read-job in namespace {}", job.namespace);
    let request =
        Request::new(&["job", &job.id, "evaluations"], needs).with("namespace", &job.namespace);
    let answer = match link.client.get(&request).await {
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
#[derive(PartialEq, Eq, Hash)]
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
        match link.client.get(&request).await.map(|answer| wire::decode_object(topic, &answer.body))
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
