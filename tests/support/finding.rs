//! A finding as users receive it, declared apart from the product's type to pin the format.

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Finding {
    pub id: String,
    pub state: String,
    pub rule: String,
    pub reason: String,
    pub trigger: Option<String>,
    pub severity: String,
    pub namespace: Option<String>,
    pub job: Option<String>,
    pub group: Option<String>,
    pub task: Option<String>,
    pub node: Option<String>,
    pub summary: String,
    pub started_at: Timestamp,
    pub resolved_at: Option<Timestamp>,
    pub resolution: Option<String>,
    pub evidence: Vec<String>,
    pub next_steps: Vec<String>,
    #[serde(default = "steps_of_first_release")]
    pub steps: Vec<Step>,
    pub url: Option<String>,
    pub folded_into: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Step {
    pub kind: String,
    pub command: String,
    pub effect: Option<String>,
}

impl Finding {
    /// `rule/reason`, with `/trigger` if there is one.
    pub fn kind(&self) -> String {
        let parts = [Some(&self.rule), Some(&self.reason), self.trigger.as_ref()];
        join(&parts)
    }

    /// As much of `namespace/job/group/task` as the finding names.
    pub fn subject(&self) -> String {
        join(&[&self.namespace, &self.job, &self.group, &self.task].map(Option::as_ref))
    }
}

/// It has none, and only the test of an upgrade can be told to run it.
fn steps_of_first_release() -> Vec<Step> {
    assert!(std::env::var_os("RELEASED_BINARY").is_some(), "a finding has no field `steps`");
    Vec::new()
}

fn join(parts: &[Option<&String>]) -> String {
    parts.iter().flatten().map(|part| part.as_str()).collect::<Vec<_>>().join("/")
}
