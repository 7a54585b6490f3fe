//! Block Kit messages. Text from jobs goes into plain-text blocks, escaped, so it can neither
//! format, link nor mention.

use serde_json::{Value, json};

use super::trim::{commented, trimmed};
use crate::model::text::printable;
use crate::model::{
    Attachment, Elapsed, Finding, Notification, NotificationKind, Resolution, Severity,
};

const HEADER: usize = 150;
/// Slack allows 3,000 in a section. Together these stay well under its cap on a whole message.
const SECTION: usize = 2500;
const ATTACHMENT: usize = 1500;
const CONTEXT: usize = 400;

pub fn incident(notification: &Notification) -> Value {
    let finding = trimmed(&notification.finding);
    let mut blocks = vec![
        json!({ "type": "header", "text": plain(&headline(notification), HEADER) }),
        json!({ "type": "section", "text": plain(&printable(&finding.summary), SECTION) }),
    ];
    if finding.is_firing() {
        let evidence: Vec<String> =
            finding.evidence.iter().map(|line| format!("• {}", printable(line))).collect();
        if !evidence.is_empty() {
            blocks.push(json!({ "type": "section", "text": plain(&evidence.join("\n"), SECTION) }));
        }
        blocks.extend(finding.attachments.iter().flat_map(attachment));
        blocks.extend(commands(&finding).map(|text| json!({ "type": "section", "text": text })));
    }
    let when = match finding.resolved_at {
        Some(at) => format!("ended at {at}, after {}", Elapsed(at.since(finding.started_at))),
        None => format!("since {}", finding.started_at),
    };
    let link = |url: &str, text| {
        markup(format!("<{}|{text}>", escaped(&url.replace('|', "%7C"), SECTION)))
    };
    let page = finding.page_url.iter().map(|url| link(url, "Open the incident"));
    let context = plain(
        &format!("cluster {} · {when} · {}", printable(&finding.cluster), finding.id),
        CONTEXT,
    );
    let elements = Vec::from_iter(page.chain([link(&finding.url, "Open in Nomad"), context]));
    blocks.push(json!({ "type": "context", "elements": elements }));
    let mut message = reply(notification);
    message["blocks"] = blocks.into();
    message
}

/// One line, which is also what a phone shows of the whole message.
pub fn reply(notification: &Notification) -> Value {
    let text = format!(
        "{}: {}",
        headline(notification),
        printable(&trimmed(&notification.finding).summary)
    );
    json!({ "text": escaped(&text, SECTION), "mrkdwn": false, "parse": "none", "unfurl_links": false })
}

fn headline(Notification { kind, finding, .. }: &Notification) -> String {
    let (mark, state) = match (finding.resolution, finding.severity) {
        (Some(it @ Resolution::Recovered), _) => ("✅", it.title()),
        (Some(_), _) if &*finding.rule == "digest" => ("⚪", "Closed"),
        (Some(it), _) => ("⚪", it.title()),
        (None, Severity::Critical) => ("🔴", "Critical"),
        (None, Severity::Warning) => ("🟠", "Warning"),
        (None, Severity::Info) => ("🔵", "Info"),
    };
    let still = if *kind == NotificationKind::Reminder { ", still open" } else { "" };
    format!("{mark} {state}{still} · {}", finding.label())
}

/// As code, in which a look-alike stands for each backtick, since one could end the block.
fn attachment(Attachment { title, text, .. }: &Attachment) -> [Value; 2] {
    let mut text = &*text.replace('`', "ˋ");
    while let Some((_, rest)) =
        text.split_once('\n').filter(|_| escaped(text, usize::MAX).len() > ATTACHMENT)
    {
        text = rest;
    }
    [
        json!({ "type": "context", "elements": [plain(&printable(title), CONTEXT)] }),
        json!({ "type": "section", "text": markup(format!("```\n{}\n```", escaped(text, ATTACHMENT))) }),
    ]
}

/// As many as fit whole, in a code block unless a backtick could end it.
fn commands(finding: &Finding) -> Option<Value> {
    let mut lines = String::new();
    for step in finding.steps.0.iter().map(commented) {
        if escaped(&format!("{lines}{step}"), usize::MAX).len() < SECTION {
            lines += &format!("{step}\n");
        }
    }
    let code = || markup(format!("```\n{}```", escaped(&lines, SECTION)));
    (!lines.is_empty()).then(|| if lines.contains('`') { plain(&lines, SECTION) } else { code() })
}

fn plain(text: &str, limit: usize) -> Value {
    json!({ "type": "plain_text", "text": escaped(text, limit), "emoji": false })
}

fn markup(text: String) -> Value {
    json!({ "type": "mrkdwn", "text": text, "verbatim": true })
}

/// At most `limit` bytes, however Slack counts characters, and never half an entity.
fn escaped(text: &str, limit: usize) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let before = escaped.len();
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            other => escaped.push(other),
        }
        if escaped.len() + '…'.len_utf8() > limit {
            escaped.replace_range(before.., "…");
            break;
        }
    }
    escaped
}
