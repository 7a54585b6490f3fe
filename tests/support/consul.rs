//! A real Consul with ACLs, whose HTTPS port demands a client certificate.

use std::{fs, path::PathBuf};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Process, WatchdogCommand, binary::consul_binary, http, ports::Ports, process::isolated, run,
    scratch_dir, wait_for,
};

/// The newest on conda-forge.
const VERSION: &str = "1.7.3";
const MASTER_TOKEN: &str = "throwaway";

pub struct Consul {
    process: Option<Process>,
    /// Nomad and the tests use its plain HTTP port.
    ports: Ports,
    tls_ports: Ports,
    directory: TempDir,
}

impl Consul {
    /// From 1.7, Nomad finds this Consul too old.
    pub const NOMAD: &str = "1.5.6";

    pub fn start() -> Self {
        let (ports, tls_ports, directory) = (Ports::reserve(), Ports::reserve(), scratch_dir());
        let mut consul = Self { process: None, ports, tls_ports, directory };
        for arguments in ["ca create", "cert create -server", "cert create -cli"] {
            let mut command = isolated(consul_binary(VERSION));
            run(command.current_dir(&consul.directory).arg("tls").args(arguments.split(' ')))
                .expect_code(0);
        }
        let Ports { http, rpc, serf, .. } = consul.ports;
        let config = json!({
            "server": true,
            "bootstrap_expect": 1,
            "node_name": "consul",
            "data_dir": consul.path("data"),
            "disable_update_check": true,
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "ports": {
                "http": http, "https": consul.tls_ports.http, "server": rpc, "serf_lan": serf,
                "serf_wan": -1, "dns": -1,
            },
            "performance": {"raft_multiplier": 1},
            // Else a check's new output is held back for minutes while its status stays the same.
            "check_update_interval": "0s",
            "acl": {
                "enabled": true,
                "default_policy": "deny",
                "tokens": {"master": MASTER_TOKEN, "agent": MASTER_TOKEN},
            },
            "ca_file": consul.path("consul-agent-ca.pem"),
            "cert_file": consul.path("dc1-server-consul-0.pem"),
            "key_file": consul.path("dc1-server-consul-0-key.pem"),
            "verify_incoming_https": true,
        });
        fs::write(consul.path("consul.json"), config.to_string()).unwrap();
        consul.start_again();
        consul
    }

    /// Ends it as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    #[track_caller]
    pub fn start_again(&mut self) {
        let mut command = isolated(consul_binary(VERSION));
        command.args(["agent", "-config-file"]).arg(self.path("consul.json"));
        self.process = Some(Process::spawn(&mut command, self.directory.path()));
        wait_for(
            "Consul to list itself",
            || self.ask(Method::GET, "health/service/consul", None),
            |copies| copies.as_ref().is_ok_and(|copies| copies[0].is_object()),
        )
        .unwrap();
    }

    /// Creates a policy and a token of this name, and returns the token's secret.
    #[track_caller]
    pub fn create_token(&self, name: &str, rules: &str) -> String {
        let put = |path, body| {
            let ask = || self.ask(Method::PUT, path, Some(&body));
            // It begins in a legacy mode, which has no policies.
            wait_for("Consul's ACLs", ask, Result::is_ok).unwrap()
        };
        put("acl/policy", json!({"Name": name, "Rules": rules}));
        let token = put("acl/token", json!({"Policies": [{"Name": name}]}));
        token["SecretID"].as_str().unwrap().to_owned()
    }

    /// Points the watchdog at the HTTPS port through the variables of Consul's CLI, with no token.
    pub fn reached_by(&self, command: WatchdogCommand) -> WatchdogCommand {
        command
            .env("CONSUL_HTTP_ADDR", format!("127.0.0.1:{}", self.tls_ports.http))
            .env("CONSUL_HTTP_SSL", "true")
            .env("CONSUL_CACERT", self.path("consul-agent-ca.pem"))
            .env("CONSUL_CLIENT_CERT", self.path("dc1-cli-consul-0.pem"))
            .env("CONSUL_CLIENT_KEY", self.path("dc1-cli-consul-0-key.pem"))
    }

    /// Points an agent here, and only then lets it look for Consul.
    pub(super) fn agent_config(&self) -> String {
        format!(
            r#"
            consul {{
              address = "127.0.0.1:{}"
              token   = "{MASTER_TOKEN}"
            }}
            client {{
              options = {{
                "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,vault"
              }}
            }}
            "#,
            self.ports.http
        )
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn ask(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let url = format!("http://127.0.0.1:{}/v1/{path}", self.ports.http);
        let mut request = http::client().build()?.request(method, url);
        if let Some(body) = body {
            request = request.json(body);
        }
        Ok(request.header("X-Consul-Token", MASTER_TOKEN).send()?.error_for_status()?.json()?)
    }
}
