//! What an operator or an autoscaler does to a node.

use serde_json::{Value, json};

use super::Cluster;
use crate::support::wait_for;

const AN_HOUR_IN_NANOSECONDS: u64 = 3_600_000_000_000;

impl Cluster {
    /// The API path of a client's node, or of something under it such as `/drain`.
    pub fn node_path(&self, client: usize, below: &str) -> String {
        format!("/v1/node/{}{below}", self.node_id(client))
    }

    /// Begins a drain with the meta that the Nomad Autoscaler leaves.
    #[track_caller]
    pub fn scale_in(&self, client: usize) {
        let drain = json!({
            "DrainSpec": {"Deadline": AN_HOUR_IN_NANOSECONDS},
            "Meta": {"drained_by": "nomad-autoscaler"},
        });
        self.api.put(&self.node_path(client, "/drain"), &drain);
    }

    /// Ends any drain and makes the node eligible.
    #[track_caller]
    pub fn put_back(&self, client: usize) {
        self.api.put(&self.node_path(client, "/drain"), &json!({"MarkEligible": true}));
    }

    #[track_caller]
    pub fn move_to_rack(&self, client: usize, rack: &str) {
        self.cli(&[
            "node",
            "meta",
            "apply",
            "-node-id",
            &self.node_id(client),
            &format!("rack={rack}"),
        ]);
        self.wait_for_node(client, "in its new rack", |node| node["Meta"]["rack"] == rack);
    }

    #[track_caller]
    pub fn wait_until_drained(&self, client: usize) -> Value {
        self.wait_for_node(client, "drained", |node| node["LastDrain"]["Status"] == "complete")
    }

    #[track_caller]
    pub fn wait_for_node_status(&self, client: usize, status: &str) -> Value {
        self.wait_for_node(client, status, |node| node["Status"] == status)
    }

    #[track_caller]
    pub fn wait_for_node(
        &self,
        client: usize,
        to_be: &str,
        done: impl Fn(&Value) -> bool,
    ) -> Value {
        let path = self.node_path(client, "");
        wait_for(&format!("client-{client} to be {to_be}"), || self.api.get(&path), done)
    }
}
