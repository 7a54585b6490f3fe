//! Describing a cluster and bringing it up.

use serde_json::json;

use super::{Cluster, agent::Agent, api::Api, tls::Certificates};
use crate::support::{
    Consul, Docker, Vault, http, nomad_binary, ports::Ports, scratch_dir, turn::Turn, wait_for,
};

/// One server and one client, each its own agent, unless told otherwise.
#[must_use]
pub struct ClusterBuilder {
    version: &'static str,
    servers: usize,
    client_configs: Vec<String>,
    server_config: String,
    vault_config: String,
    consul_config: String,
    docker_config: Option<String>,
    server_agent_config: String,
    acls: bool,
    tls: bool,
    client_umask: Option<&'static str>,
}

impl ClusterBuilder {
    pub(super) fn new(version: &'static str) -> Self {
        Self {
            version,
            servers: 1,
            client_configs: vec![String::new()],
            server_config: String::new(),
            vault_config: String::new(),
            consul_config: String::new(),
            docker_config: None,
            server_agent_config: String::new(),
            acls: false,
            tls: false,
            client_umask: None,
        }
    }

    pub fn servers(mut self, count: usize) -> Self {
        self.servers = count;
        self
    }

    pub fn without_clients(mut self) -> Self {
        self.client_configs.clear();
        self
    }

    pub fn extra_client(mut self, meta: &[(&str, &str)]) -> Self {
        let pairs: Vec<_> =
            meta.iter().map(|(key, value)| format!("{key:?} = {value:?}")).collect();
        self.client_configs.push(format!("client {{ meta {{ {} }} }}", pairs.join(", ")));
        self
    }

    /// Replaces the clients by one for each of these values of the meta key `rack`.
    pub fn racks(self, racks: &[&str]) -> Self {
        racks.iter().fold(self.without_clients(), |all, rack| all.extra_client(&[("rack", rack)]))
    }

    /// A silent client is down after some ten seconds. Any less, and a busy machine loses nodes.
    pub fn short_heartbeats(self) -> Self {
        self.server_setting("min_heartbeat_ttl = \"2s\"\nheartbeat_grace = \"8s\"")
    }

    pub fn vault(mut self, vault: &Vault) -> Self {
        self.vault_config = vault.agent_config();
        self
    }

    pub fn consul(mut self, consul: &Consul) -> Self {
        self.consul_config = consul.agent_config();
        self
    }

    /// Gives every client the `docker` driver, on this one engine.
    pub fn docker(mut self, docker: &Docker) -> Self {
        self.docker_config = Some(docker.agent_config());
        self
    }

    /// Adds HCL to each server's `server` block.
    pub fn server_setting(mut self, hcl: &str) -> Self {
        self.server_config = format!("{}{hcl}\n", self.server_config);
        self
    }

    /// Lifts the limit of 100 connections per address, since here all share one.
    #[allow(dead_code, reason = "only the benchmark needs it")]
    pub fn unlimited_connections(mut self) -> Self {
        self.server_agent_config = "limits { http_max_conns_per_client = 0 }".to_owned();
        self
    }

    pub fn acls(mut self) -> Self {
        self.acls = true;
        self
    }

    pub fn client_umask(mut self, octal: &'static str) -> Self {
        self.client_umask = Some(octal);
        self
    }

    /// Mutual TLS on every port. `nomad tls` exists from Nomad 1.5.
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self
    }

    /// Returns once there is a leader and every client is ready.
    pub fn start(self) -> Cluster {
        let mut cluster = self.configure();
        cluster.servers.iter_mut().for_each(Agent::start);
        cluster.wait_for_leader();
        if self.acls {
            let token = cluster.api.put("/v1/acl/bootstrap", &json!({}));
            cluster.api.token = token["SecretID"].as_str().map(str::to_owned);
        }
        wait_for_signing_key(&cluster.api);
        cluster.clients.iter_mut().for_each(|client| client.umask = self.client_umask);
        cluster.clients.iter_mut().for_each(Agent::start);
        cluster.wait_for_clients();
        if self.docker_config.is_some() {
            for client in 0..cluster.clients.len() {
                cluster.wait_for_node(client, "ready for Docker", |node| {
                    node["Drivers"]["docker"]["Healthy"] == true
                });
            }
        }
        cluster
    }

    fn configure(&self) -> Cluster {
        let binary = nomad_binary(self.version);
        let _turn = Turn::take();
        let directory = scratch_dir();
        let certificates = self.tls.then(|| Certificates::create(&binary, directory.path()));
        let docker_config = self.docker_config.as_deref().unwrap_or_default();
        let agent = |role: &str, number: usize, ports, role_config: &str, extra: &str| {
            let acl = format!("acl {{ enabled = {} }}", self.acls);
            let tls = certificates.as_ref().map(|all| all.agent_config(role)).unwrap_or_default();
            let name = format!("{role}-{number}");
            Agent::new(
                &binary,
                directory.path(),
                &name,
                ports,
                &[
                    role_config,
                    extra,
                    &acl,
                    &tls,
                    &self.vault_config,
                    &self.consul_config,
                    docker_config,
                ],
            )
        };

        let server_ports: Vec<_> = (0..self.servers).map(|_| Ports::reserve()).collect();
        let server_role = self.server_role(&server_ports);
        let client_role = client_role(&server_ports);
        let servers: Vec<_> = (0..)
            .zip(server_ports)
            .map(|(number, ports)| {
                agent("server", number, ports, &server_role, &self.server_agent_config)
            })
            .collect();
        let clients = (0..)
            .zip(&self.client_configs)
            .map(|(number, extra)| agent("client", number, Ports::reserve(), &client_role, extra))
            .map(Agent::with_task_ports)
            .collect();

        let (scheme, client) = match &certificates {
            Some(certificates) => ("https", certificates.present_with(http::client())),
            None => ("http", http::client()),
        };
        let api = Api {
            url: format!("{scheme}://{}", servers[0].http_address()),
            // A pooled connection would not survive a restart of the server.
            client: client.pool_max_idle_per_host(0).build().unwrap(),
            token: None,
        };
        Cluster { api, clients, servers, certificates, binary, directory, _turn }
    }

    fn server_role(&self, servers: &[Ports]) -> String {
        let peers = addresses(servers, |ports| ports.serf);
        format!(
            r#"server {{
                 enabled          = true
                 bootstrap_expect = {count}
                 server_join {{ retry_join = {peers:?}, retry_interval = "1s" }}
                 {extra}
               }}"#,
            count = servers.len(),
            extra = self.server_config,
        )
    }
}

fn client_role(servers: &[Ports]) -> String {
    let servers = addresses(servers, |ports| ports.rpc);
    format!("client {{ enabled = true, servers = {servers:?} }}")
}

fn addresses(servers: &[Ports], port: fn(&Ports) -> u16) -> Vec<String> {
    servers.iter().map(|ports| format!("127.0.0.1:{}", port(ports))).collect()
}

/// A 1.11 client that arrives before the servers have a key waits 25 s to try again.
fn wait_for_signing_key(api: &Api) {
    wait_for(
        "a signing key",
        || api.try_get("/v1/operator/keyring/keys"),
        |keys| keys.as_ref().is_ok_and(|keys| keys[0].is_object()),
    )
    .unwrap();
}
