//! Reads one job whole, with nothing but `read-job` in its namespace.
//!
//! A blocking query would return at each write to any job, so the caller asks again instead.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::client::Request;
use super::retry::Patience;
use super::{Client, Error, wire};
use crate::model::{Id, JobKey, ListIndexes, Name, Observation, Scheduling, Sight, Topic};

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct JobReading {
    /// A complete listing.
    pub observations: Vec<Observation>,
    pub scheduling: Scheduling,
    pub node_names: BTreeMap<Id, Name>,
}

/// The fields of a listed object that a watch of a cluster has no use for.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listed {
    #[serde(rename = "ID")]
    id: String,
    namespace: String,
    status: String,
    triggered_by: String,
    create_index: u64,
    #[serde(rename = "NodeID")]
    node_id: String,
    node_name: String,
}

fn listed(request: &Request, body: &[u8]) -> Result<Vec<Listed>, Error> {
    serde_json::from_slice(body).map_err(|_| request.unreadable("it is no list of objects"))
}

/// `None` if there is no such job.
pub async fn read_job(client: &Client, job: &JobKey) -> Result<Option<JobReading>, Error> {
    let request = |below: &[&str]| {
        let needs = format!("read-job in namespace {}", job.namespace);
        let request = Request::new(&[&["job", &*job.id], below].concat(), needs);
        request.with("namespace", &job.namespace).within(TIMEOUT)
    };
    let whole = request(&[]);
    let body = match client.get_retrying(&whole, Patience::Brief).await {
        // A proxy can answer 404 while Nomad is away.
        Err(Error::Refused { status: 404, text, .. }) if text.contains("job not found") => {
            return Ok(None);
        }
        answer => answer?.body,
    };
    let object = wire::decode_object(Topic::Job, &body).map_err(|cause| whole.unreadable(cause))?;
    let (mut objects, mut indexes) = (vec![object], ListIndexes::default());
    let (mut scheduling, mut node_names) = Default::default();
    // In this order, the lists after a finished evaluation hold all that it made.
    for (topic, list) in [
        (Topic::Evaluation, "evaluations"),
        (Topic::Allocation, "allocations"),
        (Topic::Deployment, "deployments"),
    ] {
        let request = request(&[list]);
        let answer = client.get_retrying(&request, Patience::Brief).await?;
        let page = wire::decode_page(topic, &answer.body);
        // A verdict must not rest on part of a list.
        let page = page.and_then(|mut page| page.malformed.pop().map_or(Ok(page.objects), Err));
        objects.extend(page.map_err(|cause| request.unreadable(cause))?);
        indexes[topic] = answer.index.unwrap_or_default();
        if topic == Topic::Evaluation {
            scheduling = scheduling_of(&listed(&request, &answer.body)?);
        } else if topic == Topic::Allocation {
            let named = listed(&request, &answer.body)?.into_iter();
            let named = named.filter(|it| !it.node_name.is_empty());
            node_names = named.map(|it| (it.node_id.into(), it.node_name.into())).collect();
        }
    }
    let listed = objects.into_iter().map(|(index, object)| Observation::Listed { index, object });
    let end = [Observation::ListingFinished(indexes), Observation::Sight(Sight::Clear)];
    let observations = [Observation::ListingStarted].into_iter().chain(listed).chain(end).collect();
    Ok(Some(JobReading { observations, scheduling, node_names }))
}

fn scheduling_of(evaluations: &[Listed]) -> Scheduling {
    let submissions = evaluations.iter().filter(|it| it.triggered_by == "job-register");
    let latest = evaluations.iter().max_by_key(|it| it.create_index);
    Scheduling {
        has_evaluations: !evaluations.is_empty(),
        has_pending: evaluations.iter().any(|it| it.status == "pending"),
        has_given_up: latest.is_some_and(|it| it.status == "failed"),
        submitted_in: submissions.map(|it| it.create_index).max(),
    }
}

/// The jobs with this ID, in all namespaces that the token may list.
pub async fn jobs_named(client: &Client, id: &str) -> Result<Vec<JobKey>, Error> {
    let request = Request::new(&["jobs"], "list-jobs").with("namespace", "*").with("prefix", id);
    let request = request.with("filter", format!("ID == {}", Value::from(id))).within(TIMEOUT);
    let jobs = match client.get_retrying(&request, Patience::Brief).await {
        Err(Error::Forbidden(_) | Error::Refused { status: 400, .. }) => Vec::new(),
        answer => listed(&request, &answer?.body)?,
    };
    Ok(jobs.iter().filter(|it| it.id == id).map(|it| JobKey::new(&it.namespace, id)).collect())
}
