//! Reads an object afresh, and makes the few writes that remediation can ask for.

use std::time::Duration;

use serde_json::{Value, json};

use super::client::Request;
use super::{Client, Error, wire};
use crate::model::{Action, ActionObject, Observation, Topic, Write, WriteResult};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Nomad answers 500 both to refuse and when it lost track of the request. These mean the latter.
const DOUBTS: [&str; 6] = ["leader", "timeout", "timed out", "deadline", "eof", "connection"];

/// Consistent reads, with the deployments last since they are judged by the rest.
pub async fn look(client: &Client, object: &ActionObject) -> Result<Vec<Observation>, Error> {
    let reads = match object {
        ActionObject::Node(id) => {
            vec![(Topic::Node, Request::new(&["node", &id.to_string()], "read access to nodes"))]
        }
        ActionObject::Job(job) => {
            let below = |list: &[&str]| {
                Request::new(&[&["job", &*job.id], list].concat(), "read-job")
                    .with("namespace", &job.namespace)
            };
            vec![
                (Topic::Job, below(&[])),
                (Topic::Allocation, below(&["allocations"])),
                (Topic::Deployment, below(&["deployments"])),
            ]
        }
    };
    let mut objects = Vec::new();
    for (topic, request) in reads {
        let request = request.within(TIMEOUT);
        let body = client.get(&request).await?.body;
        let read = match topic {
            Topic::Job | Topic::Node => {
                wire::decode_object(topic, &body).map(|object| vec![object])
            }
            // A decision must not rest on part of a list.
            _ => wire::decode_page(topic, &body)
                .and_then(|mut page| page.malformed.pop().map_or(Ok(page.objects), Err)),
        };
        objects.extend(read.map_err(|cause| request.unreadable(cause))?);
    }
    Ok(objects.into_iter().map(|(index, object)| Observation::Listed { index, object }).collect())
}

/// Sends each request once, whatever happens.
pub async fn perform(client: &Client, action: &Action) -> WriteResult {
    for (position, (request, body)) in requests(action).into_iter().enumerate() {
        let Err(error) = client.post(&request.within(TIMEOUT), &body).await else { continue };
        let cause = error.to_string();
        return match error {
            Error::Unreachable { was_sent: false, .. } if position == 0 => {
                WriteResult::NotSent(cause)
            }
            Error::Forbidden(_) | Error::Refused { status: ..500, .. } => {
                WriteResult::Refused(cause)
            }
            Error::Refused { status: 500, text, .. }
                if !DOUBTS.iter().any(|it| text.to_lowercase().contains(it)) =>
            {
                WriteResult::Refused(cause)
            }
            _ => WriteResult::Unclear(cause),
        };
    }
    WriteResult::Accepted
}

fn requests(action: &Action) -> Vec<(Request, Value)> {
    let job = match &action.object {
        ActionObject::Job(job) => job,
        ActionObject::Node(id) => {
            let request = Request::new(
                &["node", &id.to_string(), "eligibility"],
                r#"node { policy = "write" }"#,
            );
            return vec![(request, json!({ "NodeID": id, "Eligibility": "eligible" }))];
        }
    };
    let request = |path: &[&str], needs: &str| {
        Request::new(path, format!("{needs} in namespace {}", job.namespace))
            .with("namespace", &job.namespace)
    };
    match &action.write {
        Write::StopAllocations(ids) => ids
            .iter()
            .map(|id| {
                (request(&["allocation", &id.to_string(), "stop"], "alloc-lifecycle"), json!({}))
            })
            .collect(),
        Write::Fail(id) => vec![(
            request(&["deployment", "fail", &id.to_string()], "fail-deployment or submit-job"),
            json!({}),
        )],
        Write::Promote(id) => {
            let request = request(
                &["deployment", "promote", &id.to_string()],
                "promote-deployment or submit-job",
            );
            vec![(request, json!({ "DeploymentID": id, "All": true }))]
        }
        Write::Scale { group, count, spec_index } => {
            let body = json!({
                "Count": count,
                "Target": { "Group": group },
                "Message": "nomad-watchdog: replace allocations that a failed deployment left dead",
                "EnforceIndex": true,
                "JobModifyIndex": spec_index,
            });
            vec![(request(&["job", &job.id, "scale"], "scale-job"), body)]
        }
        Write::MakeEligible => Vec::new(),
    }
}
