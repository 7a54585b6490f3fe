//! Thresholds and severities for one job or node: the defaults, then the file's own tables, then
//! each matching override in order, then the job's meta.

mod job_meta;
mod levels;
pub mod selector;
mod thresholds;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use self::job_meta::JobMeta;
pub use self::levels::{Level, Levels, RulePattern};
use self::selector::{Patterns, allows, allows_job, allows_meta};
#[cfg(test)]
pub use self::thresholds::Key;
pub use self::thresholds::{EVENT_QUIET, FLAP_QUIET, Threshold, Thresholds};
use super::Rule;
use crate::engine::state::Cluster;
use crate::model::{Id, JobKey, JobSpec, NodeReport};

#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub thresholds: Thresholds,
    pub rules: Levels,
    pub overrides: Vec<Override>,
    pub ignores_job_meta: bool,
}

/// Applies where all of its selectors match.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    namespace: Option<Patterns>,
    job: Option<Patterns>,
    node_pool: Option<Patterns>,
    node_class: Option<Patterns>,
    node_meta: BTreeMap<String, Patterns>,
    thresholds: Thresholds,
    rules: Levels,
}

/// What a finding would be about. For a child, the job is its parent.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    pub job: Option<&'a JobKey>,
    pub spec: Option<&'a JobSpec>,
    pub node: Option<&'a NodeReport>,
}

impl<'a> Target<'a> {
    pub fn new(cluster: &'a Cluster, family: Option<&'a JobKey>, node: Option<&Id>) -> Self {
        let spec = family.and_then(|key| cluster.job(key)?.spec());
        Self { job: family, spec, node: node.and_then(|id| cluster.node(id)) }
    }

    pub fn meta(self) -> Option<Box<JobMeta>> {
        JobMeta::read(&self.spec?.meta)
    }
}

impl Override {
    pub fn has_selector(&self) -> bool {
        [&self.namespace, &self.job, &self.node_pool, &self.node_class]
            .iter()
            .any(|patterns| patterns.is_some())
            || !self.node_meta.is_empty()
    }

    pub fn meta_keys(&self) -> impl Iterator<Item = &String> {
        self.node_meta.keys()
    }

    /// The thresholds that it sets in vain.
    pub fn ignored_thresholds(&self) -> impl Iterator<Item = &'static str> {
        self.thresholds.global_ones()
    }

    fn applies_to(&self, Target { job, spec, node }: Target<'_>) -> bool {
        allows(&self.namespace, job.map(|job| &*job.namespace))
            && allows_job(&self.job, job.map(|job| (&*job.namespace, &*job.id)))
            && allows(
                &self.node_pool,
                node.map(|node| &*node.pool).or(spec.map(|spec| &*spec.pool)),
            )
            && allows(&self.node_class, node.map(|node| &*node.class))
            && allows_meta(
                &self.node_meta,
                node.and_then(|node| node.detail.as_ref()).map(|detail| &detail.meta),
            )
    }
}

impl Tuning {
    fn each_layer(&self, target: Target<'_>, mut visit: impl FnMut(&Thresholds, &Levels)) {
        visit(&self.thresholds, &self.rules);
        let overrides = self.overrides.iter().filter(|entry| entry.applies_to(target));
        overrides.for_each(|entry| visit(&entry.thresholds, &entry.rules));
        let meta = target.meta().filter(|_| !self.ignores_job_meta);
        meta.iter().for_each(|meta| visit(&meta.thresholds, &meta.rules));
    }

    pub fn thresholds(&self, target: Target<'_>) -> Thresholds {
        let mut thresholds = Thresholds::default();
        self.each_layer(target, |layer, _| thresholds.overlay(layer));
        thresholds
    }

    pub fn level(&self, target: Target<'_>, rule: Rule, reason: &str) -> Level {
        let mut level = Level::On;
        self.each_layer(target, |_, levels| level = levels.get(rule, reason).unwrap_or(level));
        level
    }
}
