//! Trouble that takes several steps to provoke.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{Cluster, Job};

impl Cluster {
    /// Wedges a deployment of job `shop` as in hashicorp/nomad#20295, and returns it around
    /// its progress deadline.
    ///
    /// An allocation updated in place counts as healthy, so Nomad spares the deployment at
    /// that deadline; the real canary started too late to be healthy, so it is never promoted.
    pub fn wedge_canary(&self) -> Value {
        let gate = self.path("gate");
        let shop = Job::from_file("gated", "shop").with("gate_file", gate.display());
        self.wedge(&shop, &gate)
    }

    /// Like [`Self::wedge_canary`], for any job that `gate` holds back.
    pub fn wedge(&self, shop: &Job, gate: &Path) -> Value {
        self.deploy(shop);

        // Health that nobody sets holds the rollout at one new allocation and one old.
        let shop = shop.with("release", 2);
        self.submit(&shop.with("health_check", "manual"));
        self.wait_for_allocations(&shop, 1, |allocation| {
            allocation["JobVersion"] == 1 && allocation["TaskStates"]["app"]["State"] == "running"
        });

        fs::write(gate, "").unwrap();
        // What mends the rollout must meet these deadlines too, on a busy machine.
        let hasty = shop.with("healthy_deadline", "16s").with("progress_deadline", "18s");
        self.submit(&hasty.with("canary", 1));
        let deployment = self.wait_for_deployment(&shop, "lose its canary", |deployment| {
            let group = &deployment["TaskGroups"]["web"];
            group["HealthyAllocs"] == 1 && group["UnhealthyAllocs"] == 1
        });
        fs::remove_file(gate).unwrap();
        // Until the canary runs, its client's updates would overwrite any health set by hand. It is
        // not awaited by its ID, since a watchdog may replace it first.
        self.wait_for_allocations(&shop, 0, |it| {
            it["DesiredStatus"] == "run" && it["TaskStates"]["app"]["State"] != "running"
        });
        deployment
    }

    #[allow(dead_code, reason = "only benchmarks need it")]
    pub fn raft_index(&self) -> u64 {
        let agent = self.api.get("/v1/agent/self");
        agent["stats"]["raft"]["last_log_index"].as_str().unwrap().parse().unwrap()
    }

    /// Makes at least this many harmless writes, each of which takes a place in the event buffer.
    pub fn churn(&self, writes: usize) {
        let path = format!("/v1/node/{}/eligibility", self.node_id(0));
        for _ in 0..writes.div_ceil(2) {
            self.api.put(&path, &json!({"Eligibility": "ineligible"}));
            self.api.put(&path, &json!({"Eligibility": "eligible"}));
        }
    }
}
