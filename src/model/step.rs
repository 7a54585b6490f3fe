//! What to run next about a finding. The JSON form is a public interface.

use serde::{Deserialize, Serialize};

use super::TaskLog;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    /// Ready to paste into a shell.
    pub command: String,
    /// What one that mends will do.
    pub effect: Option<String>,
    /// For one that shows a log, which can then be attached.
    #[serde(skip)]
    pub log: Option<Box<TaskLog>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    /// It changes nothing.
    Look,
    Mend,
}

impl Step {
    pub fn look(command: impl Into<String>) -> Self {
        Self { kind: StepKind::Look, command: command.into(), effect: None, log: None }
    }

    pub fn mend(command: String, effect: impl Into<String>) -> Self {
        Self { kind: StepKind::Mend, command, effect: Some(effect.into()), log: None }
    }

    pub fn mends(&self) -> bool {
        self.kind == StepKind::Mend
    }

    /// `look`, or `mend: replaces the canary`.
    pub fn caption(&self) -> String {
        self.effect.as_ref().map_or(self.kind.to_string(), |it| format!("{}: {it}", self.kind))
    }
}

/// In the order in which to take them. Those that mend make up one way out, not a choice of ways.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct Steps(pub Vec<Step>);

impl Steps {
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|step| &*step.command)
    }
}

#[derive(Serialize, Deserialize)]
struct Written {
    #[serde(skip_deserializing)]
    next_steps: Vec<String>,
    steps: Vec<Step>,
}

impl From<Steps> for Written {
    fn from(steps: Steps) -> Self {
        Self { next_steps: steps.commands().map(Into::into).collect(), steps: steps.0 }
    }
}

impl From<Written> for Steps {
    fn from(written: Written) -> Self {
        Self(written.steps)
    }
}
