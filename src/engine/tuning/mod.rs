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
use self::selector::{Patterns, allows, allows_meta};
pub use self::thresholds::{ThresholdChanges, Thresholds};
use crate::model::{JobKey, JobSpec, NodeReport, Rule};

#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub thresholds: ThresholdChanges,
    pub rules: Levels,
    pub overrides: Vec<Override>,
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
    thresholds: ThresholdChanges,
    rules: Levels,
}

/// What a finding would be about. For a child, the job is its parent.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    pub job: Option<&'a JobKey>,
    pub spec: Option<&'a JobSpec>,
    pub meta: Option<&'a JobMeta>,
    pub node: Option<&'a NodeReport>,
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

    fn applies_to(&self, Target { job, spec, node, .. }: Target<'_>) -> bool {
        allows(&self.namespace, job.map(|job| &*job.namespace))
            && allows(&self.job, job.map(|job| &*job.id))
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
    fn layers<'a>(
        &'a self,
        target: Target<'a>,
    ) -> impl Iterator<Item = (&'a ThresholdChanges, &'a Levels)> {
        let overrides = self.overrides.iter().filter(move |entry| entry.applies_to(target));
        [(&self.thresholds, &self.rules)]
            .into_iter()
            .chain(overrides.map(|entry| (&entry.thresholds, &entry.rules)))
            .chain(target.meta.map(|meta| (&meta.thresholds, &meta.rules)))
    }

    pub fn thresholds(&self, target: Target<'_>) -> Thresholds {
        let mut thresholds = Thresholds::default();
        self.layers(target).for_each(|(changes, _)| changes.apply_to(&mut thresholds));
        thresholds
    }

    /// For what concerns no one job or node.
    pub fn global(&self) -> Thresholds {
        self.thresholds(Target::default())
    }

    pub fn level(&self, target: Target<'_>, rule: Rule, reason: &str) -> Level {
        self.layers(target)
            .filter_map(|(_, levels)| levels.get(rule, reason))
            .last()
            .unwrap_or(Level::On)
    }
}
