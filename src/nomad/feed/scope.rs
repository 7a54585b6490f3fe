//! Which namespaces the token may read.
//!
//! From 1.11.2 Nomad refuses a stream by staying silent, so what is allowed is found out here,
//! from lists, whose refusals can be traced to one capability.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{CONCURRENCY, Link, SHORTEST_REST};
use crate::model::{Name, Object, Topic};
use crate::nomad::client::Request;
use crate::nomad::retry::Patience;
use crate::nomad::{Error, wire};

/// A change of policy wakes no blocking query, so it is looked for this often.
const NAMESPACE_WAIT: Duration = Duration::from_secs(10);
/// Each refused namespace is tried again within this many waits.
const ROUNDS_FOR_REFUSED: usize = 3;
/// Long enough for Nomad to say that it has no leader, which takes it 5 s.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const ANY_JOBS: &str =
    "list-jobs and read-job in some namespace (an unknown or expired token has neither)";

#[derive(Clone, Debug)]
pub struct Scope {
    /// Never empty.
    pub namespaces: BTreeSet<Name>,
    /// Namespaces in which the token may do something, but not enough, with what it lacks.
    refused: BTreeMap<Name, String>,
    /// Everything that `/v1/namespaces` showed, and at which index.
    visible: BTreeSet<Name>,
    index: u64,
}

/// The list of `topic`, with the capability that it needs.
pub fn list_request(topic: Topic, namespace: &str) -> Request {
    let (list, capability) = match topic {
        Topic::Node => {
            return Request::new(&["nodes"], r#"read access to nodes: node { policy = "read" }"#);
        }
        Topic::Job => ("jobs", "list-jobs"),
        Topic::Allocation => ("allocations", "read-job"),
        Topic::Deployment => ("deployments", "read-job"),
        Topic::Evaluation => ("evaluations", "read-job"),
    };
    Request::new(&[list], format!("{capability} in namespace {namespace}"))
        .with("namespace", namespace)
}

impl Scope {
    /// A namespace that the settings name must be readable, unless it is among the `proven`: to
    /// lose one later must not cost the others.
    pub async fn discover(link: &Link, proven: &BTreeSet<Name>) -> Result<Self, Error> {
        let (visible, index) = visible_namespaces(link, 0).await?;
        let mut scope =
            Self { namespaces: BTreeSet::new(), refused: BTreeMap::new(), visible, index };
        let is_required = |it: &Name| link.settings.namespaces.contains(it) && !proven.contains(it);
        scope.examine(link, scope.candidates(link), is_required).await?;
        scope.confirm(link).await?;
        Ok(scope)
    }

    fn candidates(&self, link: &Link) -> BTreeSet<Name> {
        match &link.settings.namespaces[..] {
            [] => self.visible.clone(),
            chosen => chosen.iter().cloned().collect(),
        }
    }

    /// Includes or omits each of `namespaces`, by what the token may do there now.
    async fn examine(
        &mut self,
        link: &Link,
        namespaces: BTreeSet<Name>,
        is_required: impl Fn(&Name) -> bool,
    ) -> Result<(), Error> {
        for batch in Vec::from_iter(namespaces).chunks(CONCURRENCY) {
            let results =
                join_all(batch.iter().map(|namespace| check_access(link, namespace))).await;
            for (namespace, result) in batch.iter().zip(results) {
                match result {
                    Ok(()) if self.visible.contains(namespace) => self.include(namespace),
                    Ok(()) => self.omit(namespace, "it does not exist".into()),
                    Err(Error::Forbidden(why)) if !is_required(namespace) => {
                        self.omit(namespace, why)
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Comes last, so that a token that is revoked halfway does not pass for a narrower one.
    async fn confirm(&self, link: &Link) -> Result<(), Error> {
        if self.namespaces.is_empty() {
            return Err(self
                .omissions()
                .next()
                .map_or_else(|| link.client.lacks(ANY_JOBS), Error::Forbidden));
        }
        first_of(link, Topic::Node, "", Patience::Long).await.map(drop)
    }

    pub fn include(&mut self, namespace: &Name) {
        self.refused.remove(namespace);
        self.namespaces.insert(namespace.clone());
    }

    pub fn omit(&mut self, namespace: &Name, why: String) {
        self.namespaces.remove(namespace);
        self.refused.insert(namespace.clone(), why);
    }

    /// Takes over all but the namespaces to watch.
    pub fn take_note_of(&mut self, later: &Self) {
        *self = Self { namespaces: std::mem::take(&mut self.namespaces), ..later.clone() };
    }

    pub fn only(&self, namespace: &Name) -> Self {
        Self { namespaces: [namespace.clone()].into(), ..self.clone() }
    }

    /// Without the namespaces that `other` lacks, if that leaves any.
    pub fn within(mut self, other: &Self) -> Option<Self> {
        self.namespaces.retain(|namespace| other.namespaces.contains(namespace));
        Some(self).filter(|it| !it.namespaces.is_empty())
    }

    pub fn has_lost_any_of(&self, earlier: &Self) -> bool {
        !self.namespaces.is_superset(&earlier.namespaces)
    }

    /// Whether `namespace=*` would cover nothing else that is known of.
    pub fn is_everything_visible(&self) -> bool {
        self.namespaces == self.visible
    }

    /// Before 1.9.6 a stream for `*` also carries namespaces that the token may not read.
    pub fn includes(&self, object: &Object) -> bool {
        object.job().is_none_or(|job| self.namespaces.contains(&job.namespace))
    }

    pub fn omissions(&self) -> impl Iterator<Item = String> {
        self.refused
            .iter()
            .map(|(namespace, why)| format!("not watching namespace {namespace}: {why}"))
    }

    /// The index of the last write to any object of `topic`, from a read that needs a leader.
    pub async fn probe(&self, link: &Link, topic: Topic) -> Result<Option<u64>, Error> {
        let namespace = self.namespaces.first().map_or("*", |namespace| namespace);
        first_of(link, topic, namespace, Patience::Brief).await
    }

    /// A list of `*` silently leaves out what the token may no longer read, as if it were gone.
    pub async fn check_still_readable(&self, link: &Link) -> Result<(), Error> {
        for batch in Vec::from_iter(&self.namespaces).chunks(CONCURRENCY) {
            let reads =
                batch.iter().map(|it| first_of(link, Topic::Deployment, it, Patience::Long));
            try_join_all(reads).await?;
        }
        Ok(())
    }

    /// Keeps `permitted` current, and returns it once a namespace has gone from it.
    pub async fn until_narrowed(
        &self,
        link: &Link,
        permitted: &watch::Sender<Self>,
    ) -> Result<Self, Error> {
        let (mut known, mut round) = (self.clone(), 0);
        // The first round is for namespaces that are permitted, and were not subscribed to.
        let mut after = if self.is_complete(link) { self.index } else { 0 };
        loop {
            let rested = Instant::now() + SHORTEST_REST;
            let mut next = known.clone();
            (next.visible, next.index) = visible_namespaces(link, after).await?;
            if (1..known.index).contains(&next.index) {
                return Err(Error::Restored);
            }
            let candidates = next.candidates(link);
            next.namespaces.retain(|namespace| candidates.contains(namespace));
            next.refused.retain(|namespace, _| candidates.contains(namespace));

            let is_new = |it: &&Name| {
                known.visible.contains(*it) != next.visible.contains(*it) || !known.has_verdict(it)
            };
            let watched = in_turn(next.namespaces.iter(), round, usize::MAX);
            let refused = in_turn(next.refused.keys(), round, ROUNDS_FOR_REFUSED);
            let due = candidates.iter().filter(is_new).chain(watched).chain(refused);
            next.examine(link, due.cloned().collect(), |_| false).await?;
            if next.has_lost_any_of(&known) {
                // One change of policy can take many, and not all were due.
                next.examine(link, next.namespaces.clone(), |_| false).await?;
                return next.confirm(link).await.map(|()| next);
            }
            permitted.send_replace(next.clone());
            (after, known, round) = (next.index, next, round + 1);
            sleep_until(rested).await;
        }
    }

    /// Waits for the next round that finds this out of date.
    pub async fn until_outgrown(&self, permitted: &mut watch::Receiver<Self>) -> Self {
        while permitted.changed().await.is_ok() {
            let found = permitted.borrow_and_update();
            if (&found.namespaces, &found.refused) != (&self.namespaces, &self.refused) {
                return found.clone();
            }
        }
        std::future::pending().await
    }

    fn has_verdict(&self, namespace: &Name) -> bool {
        self.namespaces.contains(namespace) || self.refused.contains_key(namespace)
    }

    fn is_complete(&self, link: &Link) -> bool {
        self.candidates(link).iter().all(|namespace| self.has_verdict(namespace))
    }
}

/// A few of `all` for each round, or as many as it takes to come to each within `most_rounds`.
fn in_turn<T>(
    all: impl ExactSizeIterator<Item = T>,
    round: usize,
    most_rounds: usize,
) -> impl Iterator<Item = T> {
    let rounds = all.len().div_ceil(CONCURRENCY).clamp(1, most_rounds);
    all.skip(round % rounds).step_by(rounds)
}

/// Blocks while the namespaces are as they were at index `after`.
async fn visible_namespaces(link: &Link, after: u64) -> Result<(BTreeSet<Name>, u64), Error> {
    let mut request = Request::new(&["namespaces"], ANY_JOBS).within(PROBE_TIMEOUT);
    if after > 0 {
        let wait = format!("{}s", NAMESPACE_WAIT.as_secs());
        request =
            request.with("index", after).with("wait", wait).within(NAMESPACE_WAIT + PROBE_TIMEOUT);
    }
    let patience = if after > 0 { Patience::Long } else { Patience::Brief };
    let answer = link.client.get_retrying(&request, patience).await?;
    let names = wire::decode_namespaces(&answer.body).map_err(|cause| request.unreadable(cause))?;
    Ok((names.into_iter().map(Name::from).collect(), answer.index.unwrap_or_default()))
}

async fn check_access(link: &Link, namespace: &str) -> Result<(), Error> {
    match (
        first_of(link, Topic::Deployment, namespace, Patience::Long).await,
        first_of(link, Topic::Job, namespace, Patience::Long).await,
    ) {
        (Err(Error::Forbidden(first)), Err(Error::Forbidden(second))) if first != second => {
            Err(link.client.lacks(&format!("list-jobs and read-job in namespace {namespace}")))
        }
        (first, second) => first.and(second).map(drop),
    }
}

/// Asks for one item, and returns the list's index.
async fn first_of(
    link: &Link,
    topic: Topic,
    namespace: &str,
    patience: Patience,
) -> Result<Option<u64>, Error> {
    let request = list_request(topic, namespace).with("per_page", 1).within(PROBE_TIMEOUT);
    let asked_at = Instant::now();
    let index = link.get(&request, patience).await?.index;
    link.marks.note_list(topic, index, asked_at.into_std());
    Ok(index)
}
