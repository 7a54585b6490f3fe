//! A real Nomad cluster of its own for each test.

mod acl;
mod agent;
mod api;
mod builder;
mod job;
mod node;
mod scenarios;
mod tls;

use std::{path::PathBuf, time::Duration};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::{acl::READ_EVERYTHING, job::Job};
use self::{agent::Agent, api::Api, builder::ClusterBuilder, tls::Certificates};
use super::{WatchdogCommand, process::isolated, run, turn::Turn, wait::poll, wait_for};

/// The version for tests that do not depend on one.
pub const LATEST: &str = "1.11.3";

pub struct Cluster {
    /// Talks to the first server, as a manager.
    pub api: Api,
    pub clients: Vec<Agent>,
    pub servers: Vec<Agent>,
    pub certificates: Option<Certificates>,
    binary: PathBuf,
    // Last, so that they outlast the agents.
    directory: TempDir,
    _turn: Turn,
}

impl Cluster {
    pub fn start(version: &'static str) -> Self {
        Self::builder(version).start()
    }

    pub fn builder(version: &'static str) -> ClusterBuilder {
        ClusterBuilder::new(version)
    }

    pub fn url(&self) -> &str {
        &self.api.url
    }

    /// A watchdog that knows the cluster's address and has no credentials yet.
    pub fn watchdog(&self) -> WatchdogCommand {
        WatchdogCommand::new(self.url())
    }

    /// A path that is removed with the cluster.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Runs the Nomad CLI as a manager.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) {
        let mut command = isolated(&self.binary);
        command.args(arguments).env("NOMAD_ADDR", self.url());
        if let Some(token) = &self.api.token {
            command.env("NOMAD_TOKEN", token);
        }
        if let Some(certificates) = &self.certificates {
            command
                .env("NOMAD_CACERT", &certificates.ca)
                .env("NOMAD_CLIENT_CERT", &certificates.cli_cert)
                .env("NOMAD_CLIENT_KEY", &certificates.cli_key);
        }
        run(&mut command).expect_code(0);
    }

    pub fn create_namespace(&self, name: &str) {
        self.api.put("/v1/namespace", &json!({"Name": name}));
    }

    /// The ID of the node that the given client registered.
    pub fn node_id(&self, client: usize) -> String {
        let nodes = self.api.list("/v1/nodes");
        let node = nodes.iter().find(|node| node["Name"] == self.clients[client].name());
        node.expect("no such node")["ID"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for_leader(&self) {
        // Unlike /v1/status/leader, a consistent read shows that the leader is ready for work.
        wait_for("a leader", || self.api.try_get("/v1/namespaces"), Result::is_ok).unwrap();
    }

    #[track_caller]
    pub fn wait_for_clients(&self) {
        let is_ready = |node: &&Value| {
            node["Status"] == "ready" && node["Drivers"]["raw_exec"]["Healthy"] == true
        };
        wait_for(
            "every client to be ready",
            || self.api.try_get("/v1/nodes").unwrap_or_default(),
            |nodes| {
                let ready = nodes.as_array().map(|all| all.iter().filter(is_ready).count());
                ready == Some(self.clients.len())
            },
        );
    }

    /// The position of the server that leads, once one does.
    #[track_caller]
    pub fn leader(&self) -> usize {
        let leader = || {
            let raft = self.api.try_get("/v1/operator/raft/configuration").ok()?;
            let leader = raft["Servers"].as_array()?.iter().find(|it| it["Leader"] == true)?;
            let name = leader["Node"].as_str()?;
            self.servers.iter().position(|server| name.starts_with(server.name()))
        };
        wait_for("a leader", leader, Option::is_some).unwrap()
    }

    /// Waits until autopilot finds every server healthy and gives each a vote.
    #[track_caller]
    pub fn wait_for_servers(&self) {
        let is_whole = |health: &Value| {
            let servers = health["Servers"].as_array().into_iter().flatten();
            let voters = servers.filter(|it| it["Healthy"] == true && it["Voter"] == true);
            voters.count() == self.servers.len()
                && health["FailureTolerance"] == (self.servers.len() - 1) / 2
        };
        let health = || self.api.try_get("/v1/operator/autopilot/health").unwrap_or_default();
        wait_for("every server to be healthy", health, is_whole);
    }

    /// Lets Nomad remove what killing its tasks would leave, such as their cgroups.
    fn stop_jobs(&self) -> anyhow::Result<()> {
        let jobs = self.api.try_get("/v1/jobs?namespace=*")?;
        for job in jobs.as_array().into_iter().flatten() {
            let text = |field: &str| job[field].as_str().unwrap_or_default();
            let path = format!("/v1/job/{}?namespace={}", text("ID"), text("Namespace"));
            self.api.request(Method::DELETE, &path).send()?;
        }
        let is_live = |allocation: &Value| {
            matches!(allocation["ClientStatus"].as_str(), Some("pending" | "running"))
        };
        let _ = poll(
            Duration::from_secs(10),
            || self.api.try_get("/v1/allocations?namespace=*").unwrap_or_default(),
            |allocations| !allocations.as_array().into_iter().flatten().any(is_live),
        );
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.servers.iter().all(Agent::is_running) && self.clients.iter().any(Agent::is_running)
        {
            let _ = self.stop_jobs();
        }
    }
}
