//! A client node as Nomad last described it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::capture_form::{bare_variant, exact_time, timed_list};
use super::{Id, Meta, Name, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeReport {
    pub id: Id,
    pub name: Name,
    pub pool: Name,
    /// Captures of version 1 lack it.
    pub datacenter: Option<Name>,
    pub class: Name,
    pub status: NodeStatus,
    #[serde(default)]
    pub eligible: bool,
    #[serde(default)]
    pub draining: bool,
    /// When the agent last started, by its own clock.
    #[serde(default, with = "exact_time")]
    pub agent_started_at: Option<Time>,
    #[serde(default)]
    pub has_sick_driver: bool,
    #[serde(default)]
    pub drivers: Vec<Driver>,
    /// It stays after the drain has ended, even once the node is eligible again.
    pub last_drain: Option<Drain>,
    pub create_index: u64,
    /// Lists lack it.
    pub detail: Option<Arc<NodeDetail>>,
}

impl NodeReport {
    pub fn takes_work(&self) -> bool {
        self.status == NodeStatus::Ready && self.eligible && !self.draining
    }

    pub fn is_out_of_touch(&self) -> bool {
        matches!(self.status, NodeStatus::Down | NodeStatus::Disconnected)
    }

    /// Oldest first. Nomad keeps ten.
    pub fn events(&self) -> &[(Time, NodeEvent)] {
        self.detail.as_ref().map_or(&[], |detail| &detail.events)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    pub name: Name,
    #[serde(default)]
    pub is_detected: bool,
    /// `None` while it is healthy.
    pub fault: Option<Name>,
    /// By the node's clock.
    #[serde(default, with = "exact_time")]
    pub changed_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeDetail {
    /// For tuning. Values are never shown.
    pub meta: Meta,
    /// The same for nodes that ordinary constraints cannot tell apart.
    pub computed_class: Name,
    #[serde(default, with = "timed_list")]
    pub events: Vec<(Time, NodeEvent)>,
    #[serde(default, with = "exact_time")]
    pub status_updated_at: Option<Time>,
    #[serde(default, with = "exact_time")]
    pub drain_deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeEvent {
    HeartbeatMissed,
    Registered,
    MadeIneligible,
    /// Made ineligible by Nomad itself.
    PlansRejected,
    MadeEligible,
    DrainStarted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    #[serde(default, with = "exact_time")]
    pub started_at: Time,
    /// When it ended, unless it is under way. Both times are whole seconds.
    #[serde(default, with = "exact_time")]
    pub updated_at: Time,
    #[serde(with = "bare_variant")]
    pub by: Drainer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drainer {
    Autoscaler,
    /// The agent's own `drain_on_shutdown`.
    Shutdown,
    /// `accessor` names a token without granting anything.
    Operator {
        accessor: Option<Name>,
        message: Option<Name>,
    },
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::IntoStaticStr,
    strum::VariantArray,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeStatus {
    Initializing,
    Ready,
    Disconnected,
    Down,
}
