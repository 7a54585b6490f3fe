//! What an operator can set in the engine.

use super::{Policy, Route, Tuning};
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Part of every finding and of its ID.
    pub cluster: Name,
    /// Where people reach Nomad's UI, without a trailing slash.
    pub ui_url: String,
    pub tuning: Tuning,
    pub remediation: Policy,
    pub routes: Vec<Route>,
}
