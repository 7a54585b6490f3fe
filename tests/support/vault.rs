//! A real Vault, in memory, that issues certificates to the tasks of one Nomad cluster.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Cluster, Process, binary::vault_binary, http, ports::Ports, process::isolated, scratch_dir,
};

const VERSION: &str = "1.21.4";
const ROOT_TOKEN: &str = "throwaway";

pub struct Vault {
    _process: Process,
    ports: Ports,
    _directory: TempDir,
}

impl Vault {
    pub fn start() -> Self {
        let (ports, directory) = (Ports::reserve(), scratch_dir());
        let mut command = isolated(vault_binary(VERSION));
        // Its cluster port is the next one up, which is reserved too.
        command
            .args(["server", "-dev", "-dev-no-store-token"])
            .arg(format!("-dev-listen-address=127.0.0.1:{}", ports.http))
            .arg(format!("-dev-root-token-id={ROOT_TOKEN}"))
            .env("HOME", directory.path());
        let mut process = Process::spawn(&mut command, directory.path());
        process.wait_to_print("Root Token:");
        Self { _process: process, ports, _directory: directory }
    }

    /// Points an agent here, and only then lets it look for Vault.
    pub(super) fn agent_config(&self) -> String {
        format!(
            r#"
            vault {{
              enabled = true
              address = "{}"
              default_identity {{ aud = ["vault.io"], ttl = "1h" }}
            }}
            client {{
              options = {{
                "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul"
              }}
            }}
            "#,
            self.url()
        )
    }

    /// Lets the cluster's tasks log in with their identity and read `pki/issue/app`.
    ///
    /// Role `lasting` gives tokens that outlive a test; those of `brief` cannot be renewed for long.
    pub fn serve(&self, nomad: &Cluster) {
        self.write("sys/mounts/pki", &json!({"type": "pki"}));
        let root = json!({"common_name": "root.test", "key_type": "ec", "ttl": "48h"});
        self.write("pki/root/generate/internal", &root);
        let role = json!({"allow_any_name": true, "key_type": "ec", "ttl": "24h"});
        self.write("pki/roles/app", &role);
        let policy = r#"path "pki/issue/app" { capabilities = ["update"] }"#;
        self.write("sys/policies/acl/app", &json!({"policy": policy}));

        self.write("sys/auth/jwt-nomad", &json!({"type": "jwt"}));
        let keys = format!("{}/.well-known/jwks.json", nomad.url());
        self.write("auth/jwt-nomad/config", &json!({"jwks_url": keys}));
        for (name, lifetime) in [("lasting", "1h"), ("brief", "10s")] {
            let role = json!({
                "role_type": "jwt",
                "bound_audiences": ["vault.io"],
                "user_claim": "nomad_job_id",
                "token_policies": ["app"],
                "token_period": lifetime,
                "token_explicit_max_ttl": lifetime,
            });
            self.write(&format!("auth/jwt-nomad/role/{name}"), &role);
        }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports.http)
    }

    #[track_caller]
    fn write(&self, path: &str, body: &Value) {
        let request = http::client().build().unwrap().post(format!("{}/v1/{path}", self.url()));
        let response = request.header("X-Vault-Token", ROOT_TOKEN).json(body).send().unwrap();
        assert!(response.status().is_success(), "{path}: {:?}", response.text());
    }
}
