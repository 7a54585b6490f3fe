//! A client node as Nomad last described it.

use super::{Id, Name, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeReport {
    pub id: Id,
    pub name: Name,
    pub pool: Name,
    pub status: NodeStatus,
    pub eligible: bool,
    pub draining: bool,
    /// When the agent last started, by its own clock.
    pub agent_started_at: Option<Time>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum NodeStatus {
    Initializing,
    Ready,
    Disconnected,
    Down,
}
