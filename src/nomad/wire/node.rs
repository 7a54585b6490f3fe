//! A node, from an event or a list.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Reduced, Text, Wire, time};
use crate::model::{NodeReport, NodeStatus, Object, Time};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node<'a> {
    #[serde(borrow, rename = "ID")]
    id: Text<'a>,
    #[serde(default)]
    name: Text<'a>,
    #[serde(default)]
    node_pool: Text<'a>,
    status: Text<'a>,
    #[serde(default)]
    scheduling_eligibility: Text<'a>,
    #[serde(default)]
    drain: bool,
    drivers: Option<BTreeMap<Text<'a>, Driver<'a>>>,
    #[serde(default)]
    status_updated_at: i64,
    #[serde(default)]
    modify_index: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Driver<'a> {
    #[serde(borrow)]
    update_time: Option<Text<'a>>,
}

impl Wire for Node<'_> {
    fn reduce(self) -> Reduced {
        // Registering again does not show a restart, since any new fingerprint or meta does that
        // too. But only a restart renews the time of every driver.
        let drivers = self.drivers.iter().flat_map(BTreeMap::values);
        let agent_started_at = drivers.filter_map(|driver| time(driver.update_time.as_ref())).min();
        let report = NodeReport {
            id: (*self.id).into(),
            name: (*self.name).into(),
            // Pools came with 1.6.
            pool: if self.node_pool.is_empty() { "default" } else { &self.node_pool }.into(),
            status: match &*self.status {
                "ready" => NodeStatus::Ready,
                "down" => NodeStatus::Down,
                "disconnected" => NodeStatus::Disconnected,
                _ => NodeStatus::Initializing,
            },
            eligible: &*self.scheduling_eligibility != "ineligible",
            draining: self.drain,
            agent_started_at,
        };
        let modified_at = Time::from_unix_seconds(self.status_updated_at as f64);
        Reduced { object: Object::Node(report), modify_index: self.modify_index, modified_at }
    }
}
