//! Tests a connection step by step, and says how to mend each fault.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::client::{Answer, Request};
use super::feed::{list_request, try_stream};
use super::retry::Patience;
use super::{Client, Error, FeedSettings, read_servers, wire};
use crate::model::text::listed;
use crate::model::{Elapsed, Observation, Topic, Unread};

const TIMEOUT: Duration = Duration::from_secs(15);
const OLDEST: [u32; 2] = [1, 4];
const NEWEST: [u32; 2] = [2, 0];
/// The `Date` header has whole seconds.
const SKEW_TOLERATED: Duration = Duration::from_secs(5);
const WHOLE_POLICY: &str = concat!(
    "set NOMAD_TOKEN to a token that `nomad acl token self` accepts, with the policy ",
    r#"namespace "*" { capabilities = ["list-jobs", "read-job"] } node { policy = "read" } operator { policy = "read" }"#
);

#[derive(Debug, Serialize)]
pub struct Checkup {
    pub check: String,
    pub status: Status,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

impl Checkup {
    pub fn ok(check: &str, detail: impl ToString) -> Self {
        Self { check: check.into(), status: Status::Ok, detail: detail.to_string(), remedy: None }
    }

    pub fn warning(check: &str, detail: impl ToString, remedy: &str) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.into()), ..Self::ok(check, detail) }
    }

    pub fn failed(check: &str, detail: impl ToString, remedy: &str) -> Self {
        Self { status: Status::Failed, ..Self::warning(check, detail, remedy) }
    }
}

pub async fn examine(client: &Client, settings: &FeedSettings) -> Vec<Checkup> {
    let request = Request::new(&["status", "leader"], "access to the API");
    let answer = match read(client, request).await {
        Ok(answer) => answer,
        Err(error) => {
            let remedy = match error {
                Error::NoLeader => {
                    "bring a majority of the servers back; `nomad operator raft list-peers -stale` shows them"
                }
                Error::Forbidden(_) => "check the token, and any login that a proxy wants",
                _ => {
                    "check NOMAD_ADDR and the TLS variables; `nomad server members` should work with the same ones"
                }
            };
            return vec![Checkup::failed("connection", error, remedy)];
        }
    };
    let mut checkups = vec![
        Checkup::ok("connection", format!("Nomad answers at {}", client.address())),
        clock(answer.date),
    ];
    checkups.push(version(client).await);

    let namespaces = match (settings.namespaces.as_slice(), visible_namespaces(client).await) {
        ([], visible) if !visible.is_empty() => visible,
        ([], _) => vec!["default".into()],
        (chosen, _) => chosen.iter().map(ToString::to_string).collect(),
    };
    let (list_jobs, _) = capability(client, "list-jobs", Topic::Job, &namespaces).await;
    let (read_job, readable) = capability(client, "read-job", Topic::Deployment, &namespaces).await;
    let nodes = read(client, list_request(Topic::Node, "").with("per_page", 1)).await;
    // Nomad answers an unknown token as it does one with an empty policy.
    if let Err(error @ Error::Forbidden(_)) = &nodes
        && [&list_jobs, &read_job].iter().all(|checkup| checkup.status == Status::Failed)
    {
        let detail = format!("Nomad refuses jobs, deployments and nodes alike ({error})");
        checkups.retain(|checkup| checkup.check != "version");
        checkups.push(Checkup::failed("token", detail, WHOLE_POLICY));
        return checkups;
    }
    checkups.extend([list_jobs, read_job]);
    checkups.push(match &nodes {
        Ok(_) => Checkup::ok("node read", "granted"),
        Err(error) => Checkup::failed(
            "node read",
            error,
            r#"add node { policy = "read" } to the token's policy"#,
        ),
    });
    checkups.push(match read_servers(client).await {
        Observation::Unread { why: Unread::Forbidden(why) | Unread::Failed(why), .. } => {
            Checkup::warning(
                "operator read",
                format!("the servers' health is not judged: {why}"),
                r#"add operator { policy = "read" } to the token's policy"#,
            )
        }
        _ => Checkup::ok("operator read", "granted"),
    });
    if let Some(namespace) = readable.filter(|_| nodes.is_ok()) {
        checkups.push(match try_stream(client, namespace).await {
            Ok(()) => Checkup::ok("event stream", "subscribed"),
            Err(error) => Checkup::failed(
                "event stream",
                error,
                "`check` works without it, but `run` does not",
            ),
        });
    }
    checkups
}

async fn read(client: &Client, request: Request) -> Result<Answer, Error> {
    client.get_retrying(&request.within(TIMEOUT), Patience::Brief).await
}

fn clock(date: Option<SystemTime>) -> Checkup {
    let remedy = "run NTP on this machine and on Nomad's";
    let Some(date) = date else {
        return Checkup::warning("clock", "Nomad's answer has no date", remedy);
    };
    let (skew, side) = SystemTime::now()
        .duration_since(date)
        .map_or_else(|it| (it.duration(), "behind"), |it| (it, "ahead of"));
    if skew <= SKEW_TOLERATED {
        Checkup::ok("clock", format!("within {} of Nomad's", Elapsed(SKEW_TOLERATED)))
    } else {
        Checkup::failed("clock", format!("this machine is {} {side} Nomad", Elapsed(skew)), remedy)
    }
}

async fn version(client: &Client) -> Checkup {
    // Unlike the agent's own description, this needs no more than node read.
    let answer = read(client, Request::new(&["agent", "members"], "read access to nodes")).await;
    let versions = answer
        .ok()
        .and_then(|answer| wire::decode_server_versions(&answer.body).ok())
        .unwrap_or_default();
    let release = |version: &String| {
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or_default());
        [numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default()]
    };
    let detail = format!("the servers run {}", listed(&versions, 5));
    if versions.is_empty() {
        Checkup::warning(
            "version",
            "Nomad would not say",
            "grant node read, which the watchdog needs anyway",
        )
    } else if versions.iter().any(|version| release(version) < OLDEST) {
        Checkup::failed("version", detail, "upgrade Nomad to 1.4 or later")
    } else if versions.iter().any(|version| release(version) > NEWEST) {
        Checkup::warning(
            "version",
            detail,
            "this release knows Nomad up to 2.0; look for a newer one",
        )
    } else {
        Checkup::ok("version", detail)
    }
}

async fn visible_namespaces(client: &Client) -> Vec<String> {
    let answer = read(client, Request::new(&["namespaces"], "any namespace")).await;
    answer.ok().and_then(|answer| wire::decode_namespaces(&answer.body).ok()).unwrap_or_default()
}

/// Also returns a namespace in which the capability is granted.
async fn capability<'a>(
    client: &Client,
    name: &str,
    topic: Topic,
    namespaces: &'a [String],
) -> (Checkup, Option<&'a String>) {
    let (mut granted, mut refusals) = (Vec::new(), Vec::new());
    for namespace in namespaces {
        match read(client, list_request(topic, namespace).with("per_page", 1)).await {
            Ok(_) => granted.push(namespace),
            Err(error) => refusals.push(error.to_string()),
        }
    }
    let remedy = format!(
        r#"add "{name}" to the namespace's capabilities; a rule for one namespace replaces the rule for "*""#
    );
    let checkup = match (granted.is_empty(), refusals.is_empty()) {
        (_, true) => Checkup::ok(name, format!("granted in {}", listed(&granted, 5))),
        (false, false) => Checkup::warning(name, listed(refusals, 3), &remedy),
        (true, false) => Checkup::failed(name, listed(refusals, 3), &remedy),
    };
    (checkup, granted.first().copied())
}
