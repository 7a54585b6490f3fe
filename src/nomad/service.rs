//! The Nomad service that the copies of a watchdog register.

use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Request;
use super::retry::Patience;
use super::{Client, Error, admin};
use crate::http::TIMEOUT;
use crate::model::JobKey;

/// As in the shipped jobs.
pub const SERVICE: &str = "nomad-watchdog";

#[derive(Clone)]
pub struct OwnJob {
    pub namespace: String,
    pub id: String,
}

/// Any job can register any service. Nomad vouches only for the job and the allocation.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Registration {
    pub namespace: String,
    #[serde(rename = "JobID")]
    pub job: String,
    #[serde(rename = "AllocID", default)]
    pub allocation: String,
    address: String,
    pub port: u16,
}

impl Registration {
    /// `HOST:PORT`.
    pub fn authority(&self) -> String {
        match self.socket() {
            Some(socket) => socket.to_string(),
            None => format!("{}:{}", self.address, self.port),
        }
    }

    /// A registration can outlast its allocation, whose port Nomad then gives to another job.
    pub async fn is_running(&self, client: &Client) -> Result<bool, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Allocation {
            client_status: String,
        }
        let request = Request::new(&["allocation", &self.allocation], "read-job");
        match read::<Allocation>(client, request.with("namespace", &self.namespace)).await {
            Err(Error::Refused { status: 404, .. }) => Ok(false),
            // It keeps its ports while a task starts, and while its client is out of touch.
            read => Ok(matches!(&*read?.client_status, "pending" | "running" | "unknown")),
        }
    }

    fn socket(&self) -> Option<SocketAddr> {
        Some((self.address.parse::<IpAddr>().ok()?, self.port).into())
    }
}

/// A workload may read the services of its own namespace with no policy.
pub async fn copies_of(client: &Client, job: &OwnJob) -> Result<Vec<SocketAddr>, Error> {
    let request = request_in(&job.namespace);
    let all: Vec<Registration> = decode(&request, &client.get(&request).await?.body)?;
    Ok(all.iter().filter(|it| it.job == job.id).filter_map(Registration::socket).collect())
}

/// Where copies may still run that Nomad cannot stop, as under an agent that is down. Their
/// registrations go with their node, so this reads the allocations.
pub async fn copies_left_behind(
    client: &Client,
    job: &OwnJob,
    most: usize,
) -> Result<Vec<SocketAddr>, Error> {
    let mut all = client.allocations(&JobKey::new(&job.namespace, &job.id)).await?;
    let version = all.iter().map(|it| it.job_version).max();
    all.retain(|it| match &*it.client_status {
        "lost" | "unknown" => true,
        "running" => it.desired_status != "run" || Some(it.job_version) < version,
        _ => false,
    });
    // Most that merely wait their turn in an upgrade are in touch already.
    let awaits_turn =
        |it: &admin::Allocation| it.client_status == "running" && it.desired_status == "run";
    all.sort_by_key(|it| (awaits_turn(it), Reverse(it.create_index)));
    let mut addresses = Vec::new();
    for id in all.iter().take(most).map(|it| it.id.to_string()) {
        let request =
            Request::new(&["allocation", &id], "read-job").with("namespace", &job.namespace);
        let whole: Value = read(client, request).await.unwrap_or_default();
        let port = &whole["AllocatedResources"]["Shared"]["Ports"][0];
        let host = port["HostIP"].as_str().and_then(|it| it.parse::<IpAddr>().ok());
        let number = port["Value"].as_u64().and_then(|it| u16::try_from(it).ok());
        addresses.extend(host.zip(number).map(SocketAddr::from));
    }
    Ok(addresses)
}

/// Those in one namespace, or else in all that the token may read.
pub async fn registrations(
    client: &Client,
    namespace: Option<&str>,
) -> Result<Vec<Registration>, Error> {
    let namespaces = match namespace {
        Some(namespace) => vec![namespace.to_owned()],
        None => namespaces_with_service(client).await?,
    };
    let mut all = Vec::new();
    for namespace in namespaces {
        all.extend(read::<Vec<Registration>>(client, request_in(&namespace)).await?);
    }
    Ok(all)
}

async fn namespaces_with_service(client: &Client) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listed {
        namespace: String,
        services: Vec<Service>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Service {
        service_name: String,
    }
    let request = Request::new(&["services"], "read-job in the watchdog's namespace");
    let all: Vec<Listed> = read(client, request.with("namespace", "*")).await?;
    let has_it = |listed: &Listed| listed.services.iter().any(|it| it.service_name == SERVICE);
    Ok(all.into_iter().filter(has_it).map(|it| it.namespace).collect())
}

fn request_in(namespace: &str) -> Request {
    Request::new(&["service", SERVICE], format!("read-job in namespace {namespace}"))
        .with("namespace", namespace)
}

/// Any server may answer, since the watchdog is wanted most when Nomad has no leader.
async fn read<T: DeserializeOwned>(client: &Client, request: Request) -> Result<T, Error> {
    let request = request.with("stale", "true").within(TIMEOUT);
    decode(&request, &client.get_retrying(&request, Patience::Brief).await?.body)
}

fn decode<T: DeserializeOwned>(request: &Request, body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|_| request.unreadable("it is not the JSON expected"))
}
