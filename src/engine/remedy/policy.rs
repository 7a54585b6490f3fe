//! What the operator allows: the `[remediation]` table.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::detect::tuning::selector::Patterns;
use crate::model::{ActionKind, JobKey, WrittenDuration, any_case};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    #[default]
    Off,
    DryRun,
    Enforce,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    #[serde(deserialize_with = "any_case")]
    pub mode: Mode,
    pub(super) jobs: Vec<JobPattern>,
    pub(super) allow_opt_in: bool,
    /// By name.
    pub(super) nodes: Vec<Patterns>,
    #[serde(deserialize_with = "any_case")]
    pub(super) actions: Vec<ActionKind>,
    pub(super) cooldown: WrittenDuration,
    pub(super) attempts_per_day: NonZeroU32,
    pub(super) actions_per_hour: NonZeroU32,
    pub(super) patience: WrittenDuration,
}

impl Default for Policy {
    fn default() -> Self {
        use ActionKind::{FailDeployment, MakeEligible, Promote, ReplaceCanary, RestoreCount};
        Self {
            mode: Mode::Off,
            jobs: Vec::new(),
            allow_opt_in: false,
            nodes: Vec::new(),
            actions: vec![ReplaceCanary, FailDeployment, Promote, RestoreCount, MakeEligible],
            cooldown: WrittenDuration(Duration::from_mins(10)),
            attempts_per_day: const { NonZeroU32::new(3).unwrap() },
            actions_per_hour: const { NonZeroU32::new(20).unwrap() },
            patience: WrittenDuration(Duration::from_mins(5)),
        }
    }
}

impl Policy {
    /// The writes that it can make.
    pub fn writes(&self) -> impl Iterator<Item = ActionKind> {
        let has_subjects = |action: &ActionKind| match action {
            ActionKind::MakeEligible => !self.nodes.is_empty(),
            _ => self.allow_opt_in || !self.jobs.is_empty(),
        };
        self.actions.iter().copied().filter(has_subjects).filter(|_| self.mode == Mode::Enforce)
    }

    /// Patterns of the namespaces whose jobs it can select.
    pub fn namespaces(&self) -> impl Iterator<Item = String> {
        let any = self.allow_opt_in.then(|| "*".into());
        self.jobs.iter().flat_map(JobPattern::namespaces).chain(any)
    }
}

/// `NAMESPACE/JOB`. The two are matched apart, so that a `*` in one cannot reach into the other.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct JobPattern {
    namespace: Patterns,
    job: Patterns,
}

impl JobPattern {
    pub fn namespaces(&self) -> impl Iterator<Item = String> {
        self.namespace.texts()
    }

    pub fn matches(&self, key: &JobKey) -> bool {
        self.namespace.matches(&key.namespace) && self.job.matches(&key.id)
    }
}

impl TryFrom<String> for JobPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (namespace, job) =
            text.split_once('/').ok_or("expected NAMESPACE/JOB, such as default/shop or */*")?;
        Ok(Self { namespace: namespace.into(), job: job.into() })
    }
}
