//! What an operator can set in the engine.

use super::{Policy, Route, Tuning};
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Part of every finding and of its ID.
    pub cluster: Name,
    /// Tells apart the findings that each shard has of its own, such as being blind.
    pub shard: Option<Name>,
    /// Only one shard reports on nodes.
    pub owns_nodes: bool,
    /// Where people reach Nomad's UI, without a trailing slash.
    pub ui_url: String,
    pub tuning: Tuning,
    pub remediation: Policy,
    pub routes: Vec<Route>,
    /// How many series about the cluster a scrape may have.
    pub max_series: usize,
}
