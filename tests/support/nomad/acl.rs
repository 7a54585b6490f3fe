//! Policies and tokens.

use serde_json::json;

use super::Cluster;

/// The least that the watchdog needs to judge all of a cluster.
pub const READ_EVERYTHING: &str = r#"
    namespace "*" { capabilities = ["list-jobs", "read-job"] }
    node { policy = "read" }
    operator { policy = "read" }
"#;

impl Cluster {
    /// Creates a policy and a token of this name, and returns the token's secret.
    pub fn create_token(&self, name: &str, rules: &str) -> String {
        self.api.put(&format!("/v1/acl/policy/{name}"), &json!({"Name": name, "Rules": rules}));
        let token = json!({"Name": name, "Type": "client", "Policies": [name]});
        self.api.put("/v1/acl/token", &token)["SecretID"].as_str().unwrap().to_owned()
    }

    pub fn revoke_token(&self, name: &str) {
        let tokens = self.api.list("/v1/acl/tokens");
        let token = tokens.iter().find(|token| token["Name"] == name).expect("no such token");
        self.api.delete(&format!("/v1/acl/token/{}", token["AccessorID"].as_str().unwrap()));
    }

    /// Grants `rules` to the workload identity of a job in the default namespace.
    pub fn grant_to_job(&self, job: &str, rules: &str) {
        let policy =
            json!({"Name": job, "Rules": rules, "JobACL": {"Namespace": "default", "JobID": job}});
        self.api.put(&format!("/v1/acl/policy/{job}"), &policy);
    }
}
