//! How a rule declares itself.

use std::time::Duration;

use super::episodes::JobEpisodes;
use super::runs::JobRuns;
use super::tuning::{Threshold, Thresholds};
use super::{Judge, Rule};
use crate::engine::state::{Job, Node};
use crate::model::{JobKey, RuleName};

pub struct Definition {
    pub reasons: &'static [&'static str],
    pub durations: &'static [Threshold<Duration>],
    pub counts: &'static [Threshold<u32>],
    pub judgement: Judgement,
}

/// What a rule reads, and so whose changes have it judged again. It says what fires now. All else
/// is clear, unless it says that it cannot tell.
#[derive(Clone, Copy)]
pub enum Judgement {
    /// The watchdog itself. It alone is judged while the cluster is out of sight.
    Watchdog(fn(&mut Judge<'_>)),
    /// A job's definition, deployments and children.
    Job(fn(&mut Judge<'_>, &JobKey, &Job)),
    /// Each of a job's allocations. The changes to a large job gather for a moment first.
    Allocations(for<'a> fn(&mut Judge<'a>, &JobKey, &'a Job)),
    /// The recent restarts and replacements of a job and its children.
    Episodes(fn(&mut Judge<'_>, &JobKey, &JobEpisodes)),
    /// The runs of a batch job and its children, also once Nomad has collected them.
    Runs(fn(&mut Judge<'_>, &JobKey, Option<&JobRuns>)),
    /// The servers and the queue of evaluations.
    Servers(fn(&mut Judge<'_>)),
    /// The recent restarts of all jobs.
    Storms(fn(&mut Judge<'_>)),
    Node(fn(&mut Judge<'_>, &Node)),
}

/// Declares a rule's `Reason`, whose variants are its reasons in snake case.
macro_rules! reasons {
    ($($reason:ident),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[strum(serialize_all = "snake_case")]
        pub enum Reason { $($reason),+ }

        const REASONS: &[&str] = <Reason as strum::VariantNames>::VARIANTS;
    };
}
pub(super) use reasons;

macro_rules! registry {
    ($($rule:ident: $module:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "snake_case")]
        pub enum Rule { $($rule),+ }

        impl Rule {
            pub fn definition(self) -> &'static super::Definition {
                match self { $(Self::$rule => &$module::DEFINITION),+ }
            }
        }
    };
}
pub(super) use registry;

impl Rule {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// It changes with the rule's own thresholds.
    pub fn fingerprint(self, thresholds: &Thresholds) -> u64 {
        let Definition { durations, counts, .. } = self.definition();
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        durations
            .iter()
            .for_each(|it| hasher.update(&thresholds.get(*it).as_millis().to_le_bytes()));
        counts.iter().for_each(|it| hasher.update(&thresholds.get(*it).to_le_bytes()));
        hasher.digest()
    }

    pub fn reasons(self) -> &'static [&'static str] {
        self.definition().reasons
    }
}

impl PartialEq<Rule> for RuleName {
    fn eq(&self, rule: &Rule) -> bool {
        **self == *rule.name()
    }
}
