//! Which namespaces the token may read.
//!
//! From 1.11.2 Nomad refuses a stream by staying silent, so what is allowed is found out here,
//! from lists, whose refusals can be traced to one capability.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::{CONCURRENCY, Link, SHORTEST_REST};
use crate::model::{Name, Object, Topic};
use crate::nomad::client::Request;
use crate::nomad::{Error, wire};

/// Widening a policy wakes no blocking query, so this is also how soon that is noticed.
const NAMESPACE_WAIT: Duration = Duration::from_secs(30);
/// Long enough for Nomad to say that it has no leader, which takes it 5 s.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const ANY_JOBS: &str =
    "list-jobs and read-job in some namespace (an unknown or expired token has neither)";

#[derive(Debug)]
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
    pub async fn discover(link: &Link) -> Result<Self, Error> {
        let (visible, index) = visible_namespaces(link, 0).await?;
        let chosen = &link.settings.namespaces;
        let candidates: Vec<Name> =
            if chosen.is_empty() { visible.iter().cloned().collect() } else { chosen.clone() };
        let mut scope =
            Self { namespaces: BTreeSet::new(), refused: BTreeMap::new(), visible, index };
        for batch in candidates.chunks(CONCURRENCY) {
            let results =
                join_all(batch.iter().map(|namespace| check_access(link, namespace))).await;
            for (namespace, result) in batch.iter().zip(results) {
                let refusal = match result {
                    Ok(()) if scope.visible.contains(namespace) => {
                        scope.namespaces.insert(namespace.clone());
                        continue;
                    }
                    Ok(()) => "it does not exist".into(),
                    Err(Error::Forbidden(why)) if chosen.is_empty() => why,
                    Err(error) => return Err(error),
                };
                scope.refused.insert(namespace.clone(), refusal);
            }
        }
        if scope.namespaces.is_empty() {
            return Err(scope
                .omissions()
                .next()
                .map_or_else(|| link.client.lacks(ANY_JOBS), Error::Forbidden));
        }
        first_of(link, Topic::Node, "").await?;
        Ok(scope)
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

    /// The index of the last write to any allocation, from a read that needs a leader.
    pub async fn probe(&self, link: &Link) -> Result<u64, Error> {
        first_of(
            link,
            Topic::Allocation,
            self.namespaces.first().map_or("*", |namespace| namespace),
        )
        .await
    }

    /// From 1.9.6 a stream never picks up a namespace that is created later.
    pub async fn until_changed(&self, link: &Link) -> Result<(), Error> {
        let mut index = self.index;
        loop {
            let rested = Instant::now() + SHORTEST_REST;
            let visible;
            (visible, index) = visible_namespaces(link, index).await?;
            if visible != self.visible {
                return Ok(());
            }
            for namespace in self.refused.keys().filter(|namespace| visible.contains(*namespace)) {
                if check_access(link, namespace).await.is_ok() {
                    return Ok(());
                }
            }
            sleep_until(rested).await;
        }
    }
}

/// Blocks while the namespaces are as they were at index `after`.
async fn visible_namespaces(link: &Link, after: u64) -> Result<(BTreeSet<Name>, u64), Error> {
    let mut request = Request::new(&["namespaces"], ANY_JOBS).within(PROBE_TIMEOUT);
    if after > 0 {
        let wait = format!("{}s", NAMESPACE_WAIT.as_secs());
        request =
            request.with("index", after).with("wait", wait).within(NAMESPACE_WAIT + PROBE_TIMEOUT);
    }
    let answer = link.client.get(&request).await?;
    let names = wire::decode_namespaces(&answer.body).map_err(|cause| request.unreadable(cause))?;
    Ok((names.into_iter().map(Name::from).collect(), answer.index))
}

async fn check_access(link: &Link, namespace: &str) -> Result<(), Error> {
    match (
        first_of(link, Topic::Deployment, namespace).await,
        first_of(link, Topic::Job, namespace).await,
    ) {
        (Err(Error::Forbidden(first)), Err(Error::Forbidden(second))) if first != second => {
            Err(link.client.lacks(&format!("list-jobs and read-job in namespace {namespace}")))
        }
        (first, second) => first.and(second).map(drop),
    }
}

/// Asks for one item, and returns the list's index.
async fn first_of(link: &Link, topic: Topic, namespace: &str) -> Result<u64, Error> {
    let request = list_request(topic, namespace).with("per_page", 1).within(PROBE_TIMEOUT);
    Ok(link.client.get(&request).await?.index)
}
