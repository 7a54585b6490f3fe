//! Reads the health of the servers, which sends no event.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::client::Request;
use super::{Client, Error};
use crate::model::{Observation, ServersReport, Source, UnhealthyServer, Unread};

const INTERVAL: Duration = Duration::from_secs(5);
/// Each refusal is a line in Nomad's log.
const WHILE_FORBIDDEN: Duration = Duration::from_mins(1);
const TIMEOUT: Duration = Duration::from_secs(8);
const SIZE_LIMIT: usize = 4 << 20;
const NEEDS: &str = "operator:read";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Health {
    failure_tolerance: i64,
    servers: Vec<Server>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Server {
    name: String,
    healthy: bool,
    serf_status: String,
    stable_since: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Members {
    members: Vec<Member>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Member {
    name: String,
    status: String,
    tags: BTreeMap<String, String>,
}

/// Runs until dropped, and tells of each change.
pub async fn watch_servers(client: Client, engine: mpsc::Sender<Vec<Observation>>) {
    let mut told = None;
    loop {
        let state = read(&client).await;
        let rest =
            if matches!(state, Err(Unread::Forbidden(_))) { WHILE_FORBIDDEN } else { INTERVAL };
        if told.replace(state.clone()).as_ref() != Some(&state) {
            _ = engine.send(vec![observation(state)]).await;
        }
        sleep(rest).await;
    }
}

pub async fn read_servers(client: &Client) -> Observation {
    observation(read(client).await)
}

fn observation(state: Result<ServersReport, Unread>) -> Observation {
    state.map_or_else(
        |why| Observation::Unread { source: Source::Servers, why },
        Observation::Servers,
    )
}

async fn read(client: &Client) -> Result<ServersReport, Unread> {
    let request = |path| Request::new(path, NEEDS).within(TIMEOUT).up_to(SIZE_LIMIT);
    let health = request(&["operator", "autopilot", "health"]).answered_also_by(429);
    let health: Health = get(client, health).await.map_err(|error| match error {
        Error::Forbidden(why) => Unread::Forbidden(why.into()),
        error => Unread::Failed(error.to_string().into()),
    })?;
    let members = get(client, request(&["agent", "members"])).await;
    let members: Members = members.map_err(|error| Unread::Failed(error.to_string().into()))?;
    let scheduler = get(client, request(&["operator", "scheduler", "configuration"])).await;
    let is_paused = |it: serde_json::Value| it["SchedulerConfig"]["PauseEvalBroker"] == true;
    let is_broker_paused = scheduler.is_ok_and(is_paused);
    Ok(ServersReport { is_broker_paused, ..report(&health, &members.members) })
}

async fn get<T: DeserializeOwned>(client: &Client, request: Request) -> Result<T, Error> {
    serde_json::from_slice(&client.get(&request).await?.body)
        .map_err(|_| request.unreadable("it is not the JSON expected"))
}

fn report(Health { failure_tolerance, servers }: &Health, members: &[Member]) -> ServersReport {
    let mut unhealthy =
        Vec::from_iter(servers.iter().filter(|it| !it.healthy).map(|it| UnhealthyServer {
            name: it.name.as_str().into(),
            is_alive: it.serf_status == "alive",
            unhealthy_at: it.stable_since.parse().ok(),
        }));
    // Autopilot soon removes a dead server, and then calls the rest healthy. A retired one looks
    // the same, so only as many count as the cluster lacks of its `bootstrap_expect`.
    let is_peer = |member: &&Member| servers.iter().any(|server| server.name == member.name);
    let peers = || members.iter().filter(is_peer);
    let expected = peers().filter_map(|it| it.tags.get("expect")?.parse::<usize>().ok()).min();
    let region = peers().find_map(|it| it.tags.get("region"));
    let removed = members
        .iter()
        .filter(|it| !is_peer(it) && it.status != "alive" && it.tags.get("region") == region);
    let mut removed = Vec::from_iter(removed.map(|it| UnhealthyServer {
        name: it.name.as_str().into(),
        is_alive: false,
        unhealthy_at: None,
    }));
    removed.sort_by(|a, b| a.name.cmp(&b.name));
    removed.truncate(expected.unwrap_or_default().saturating_sub(servers.len()));
    unhealthy.extend(removed);
    unhealthy.sort_by(|a, b| a.name.cmp(&b.name));
    ServersReport {
        healthy: servers.iter().filter(|it| it.healthy).count() as u32,
        unhealthy,
        failure_tolerance: (*failure_tolerance).clamp(0, u32::MAX.into()) as u32,
        is_broker_paused: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(expect: &str, peers: &[&str], others: &[(&str, &str)]) -> Vec<String> {
        let server =
            |name: &&str| Server { name: (*name).into(), healthy: true, ..Server::default() };
        let member = |name: &str, status: &str, region: &str| Member {
            name: name.into(),
            status: status.into(),
            tags: [("expect".into(), expect.into()), ("region".into(), region.into())].into(),
        };
        let members = peers.iter().map(|it| member(it, "alive", "east"));
        let members = members.chain(others.iter().map(|(it, region)| member(it, "left", region)));
        let health = Health { failure_tolerance: 0, servers: peers.iter().map(server).collect() };
        let report = report(&health, &Vec::from_iter(members));
        report.unhealthy.iter().map(|it| it.name.to_string()).collect()
    }

    #[test]
    fn a_removed_server_is_missed_unless_it_was_replaced_or_is_of_another_region() {
        assert_eq!(missing("3", &["a", "b"], &[("c", "east")]), ["c"]);
        assert!(missing("3", &["a", "b", "d"], &[("c", "east")]).is_empty());
        assert!(missing("3", &["a", "b"], &[("c", "west")]).is_empty());
    }
}
