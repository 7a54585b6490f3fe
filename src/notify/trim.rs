//! Cuts a finding down to what every receiver accepts. Names in Nomad have no length limit.

use crate::model::text::{printable, truncate};
use crate::model::{Attachment, Decision, Finding, Name, Step, Steps};

const NAME: usize = 200;
const SUMMARY: usize = 1000;
const LINE: usize = 600;
const LINES: usize = 16;
const ATTACHMENT: usize = 2000;
const URL: usize = 1500;

pub fn trimmed(finding: &Finding) -> Finding {
    let name = |name: &Option<Name>| name.as_ref().map(|name| truncate(name, NAME).into());
    // Half a command could do something else, and so could those after it without it.
    let steps = finding.steps.0.iter().take_while(|step| step.command.len() <= LINE);
    let step = |step: &Step| Step {
        effect: step.effect.as_ref().map(|effect| without_long_words(effect, LINE)),
        ..step.clone()
    };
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
        attachments: finding.attachments.iter().map(attachment).collect(),
        steps: Steps(steps.take(LINES).map(step).collect()),
        meta: finding
            .meta
            .iter()
            .map(|(key, it)| (truncate(key, NAME).into(), it.clone()))
            .collect(),
        acknowledged_by: finding.acknowledged_by.as_ref().map(|it| truncate(it, NAME).into()),
        acknowledged_comment: finding
            .acknowledged_comment
            .as_ref()
            .map(|it| truncate(it, SUMMARY).into()),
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

/// The cause is at the end, so lines go from the start.
fn attachment(whole: &Attachment) -> Attachment {
    let mut text = &*whole.text;
    while let Some((_, rest)) = text.split_once('\n').filter(|_| text.len() > ATTACHMENT) {
        text = rest;
    }
    Attachment {
        task: whole.task.as_ref().map(|name| truncate(name, NAME).into()),
        title: without_long_words(&whole.title, LINE).into(),
        text: truncate(text, ATTACHMENT).into(),
        ..whole.clone()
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

/// A step as a shell script has it, under a comment that says what it does.
pub fn commented(step: &Step) -> String {
    format!("# {}\n{}", printable(&step.caption()), step.command)
}
