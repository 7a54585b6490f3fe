//! What an operator can set in the engine.

use super::detect::{self, tuning::Tuning};
use super::dispatch::{Maintenance, Route};
use super::logs::EvidencePolicy;
use super::remedy::Policy;
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Part of every finding and of its ID.
    pub cluster: Name,
    /// Tells apart the findings that each shard has of its own, such as being blind.
    pub shard: Option<Name>,
    /// Those to watch. Empty for all.
    pub namespaces: Vec<Name>,
    /// Only one shard reports on nodes.
    pub owns_nodes: bool,
    /// Where people reach Nomad's UI, without a trailing slash.
    pub ui_url: String,
    /// Where they reach the status page, likewise.
    pub page_url: Option<String>,
    pub evidence: EvidencePolicy,
    pub tuning: Tuning,
    pub remediation: Policy,
    pub routes: Vec<Route>,
    pub maintenance: Vec<Maintenance>,
    /// With 0, the results of Nomad's own checks are not asked for.
    pub check_requests_per_second: u32,
    /// How many series about the cluster a scrape may have.
    pub max_series: usize,
}

impl Settings {
    pub(super) fn for_detector(&self) -> detect::Settings {
        let meta_keys = self.routes.iter().flat_map(|route| route.selectors.job_meta.keys());
        detect::Settings {
            cluster: self.cluster.clone(),
            shard: self.shard.clone(),
            owns_nodes: self.owns_nodes,
            ui_url: self.ui_url.clone(),
            page_url: self.page_url.clone(),
            tuning: self.tuning.clone(),
            receivers: self.routes.iter().map(|route| route.name.clone()).collect(),
            meta_keys: meta_keys.map(|key| key.as_str().into()).collect(),
            shown_meta: self.evidence.job_meta.clone(),
        }
    }
}
