//! Cuts a finding down to what every receiver accepts. Names in Nomad have no length limit.

use crate::model::text::truncate;
use crate::model::{Decision, Finding, Name};

const NAME: usize = 200;
const SUMMARY: usize = 1000;
const LINE: usize = 600;
const LINES: usize = 16;
const URL: usize = 1500;

pub fn trimmed(finding: &Finding) -> Finding {
    let name = |name: &Option<Name>| name.as_ref().map(|name| truncate(name, NAME).into());
    Finding {
        cluster: truncate(&finding.cluster, NAME).into(),
        namespace: name(&finding.namespace),
        job: name(&finding.job),
        group: name(&finding.group),
        task: name(&finding.task),
        node: name(&finding.node),
        summary: without_long_words(&finding.summary, SUMMARY),
        evidence: finding
            .evidence
            .iter()
            .take(LINES)
            .map(|line| without_long_words(line, LINE))
            .collect(),
        // Half a command could do something else, so a long one is left out whole.
        next_steps: finding
            .next_steps
            .iter()
            .filter(|step| step.len() <= LINE)
            .take(LINES)
            .cloned()
            .collect(),
        url: link(&finding.url).into(),
        remediation: finding.remediation.clone().map(|decision| Decision {
            namespace: name(&decision.namespace),
            job: name(&decision.job),
            node: name(&decision.node),
            summary: without_long_words(&decision.summary, LINE),
            ..decision
        }),
        ..finding.clone()
    }
}

/// An endless name is cut first, so that it does not push out what is said about it.
pub fn without_long_words(text: &str, limit: usize) -> String {
    let words: Vec<_> = text.split(' ').take(limit).map(|word| truncate(word, NAME)).collect();
    truncate(&words.join(" "), limit).into_owned()
}

/// The UI's front page, if the link is too long.
pub fn link(url: &str) -> &str {
    url.rsplit_once("/ui/").filter(|_| url.len() > URL).map_or(url, |(base, _)| base)
}
