//! A webhook receiver that keeps what it is sent.

use std::ops::Deref;

use serde::Deserialize;

use super::{Endpoint, Finding, wait_for};

pub struct Webhook(Endpoint);

#[derive(Deserialize)]
struct Body {
    version: u32,
    cluster: String,
    findings: Vec<Item>,
}

#[derive(Debug, Deserialize)]
pub struct Item {
    #[serde(flatten)]
    pub finding: Finding,
    pub incident: String,
    pub notification: String,
}

impl Webhook {
    pub fn start() -> Self {
        Self(Endpoint::accepting())
    }

    /// The section of the watchdog's configuration that sends everything here.
    pub fn receiver_config(&self) -> String {
        self.receiver_named("test")
    }

    pub fn receiver_named(&self, name: &str) -> String {
        format!("[[receivers]]\nname = '{name}'\nkind = 'webhook'\nurl = '{}/'", self.url())
    }

    /// Everything accepted, oldest first.
    pub fn items(&self) -> Vec<Item> {
        let items_in = |text: String| {
            let body: Body =
                serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"));
            assert_eq!((body.version, body.cluster.as_str()), (1, "nomad"));
            body.findings
        };
        let accepted = self.calls().into_iter().filter(|call| !call.met_fault);
        accepted.flat_map(|call| items_in(call.body)).collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.items().into_iter().map(|item| item.finding).collect()
    }

    /// A line for each item, such as `opened shop`. The rule stands in where there is no job.
    pub fn story(&self) -> Vec<String> {
        let line = |Item { finding, notification, .. }| {
            format!("{notification} {}", finding.job.unwrap_or(finding.rule))
        };
        self.items().into_iter().map(line).collect()
    }

    /// A line of the [`story`](Self::story) for each incident that was opened, sorted.
    pub fn openings(&self) -> Vec<String> {
        let mut lines = self.story();
        lines.retain(|line| line.starts_with("opened"));
        lines.sort();
        lines
    }

    /// Waits for a line of the [`story`](Self::story), and returns the story so far.
    #[track_caller]
    pub fn wait_to_hear(&self, line: &str) -> Vec<String> {
        let what = format!("{line:?} at the webhook");
        wait_for(&what, || self.story(), |story| story.iter().any(|told| told == line))
    }

    /// Waits for a finding in `state` whose [`Finding::kind`] is `kind`.
    #[track_caller]
    pub fn wait_for(&self, state: &str, kind: &str) -> Finding {
        let wanted = |finding: &Finding| finding.state == state && finding.kind() == kind;
        let what = format!("a {state} {kind} at the webhook");
        let findings = wait_for(&what, || self.findings(), |all| all.iter().any(wanted));
        findings.into_iter().find(wanted).unwrap()
    }
}

impl Deref for Webhook {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.0
    }
}
