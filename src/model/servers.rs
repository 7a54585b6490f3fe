//! Nomad's servers, as its autopilot sees them.

use serde::{Deserialize, Serialize};

use super::capture_form::exact_time;
use super::{Name, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServersReport {
    pub healthy: u32,
    /// Also those that autopilot has removed, while the cluster is short of them.
    #[serde(default)]
    pub unhealthy: Vec<UnhealthyServer>,
    pub failure_tolerance: u32,
    #[serde(default)]
    pub is_broker_paused: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnhealthyServer {
    pub name: Name,
    /// The others can still reach it.
    #[serde(default)]
    pub is_alive: bool,
    #[serde(default, with = "exact_time")]
    pub unhealthy_at: Option<Time>,
}
