//! A Teams workflow, from "Create Incoming Webhooks" in Microsoft's documentation of Teams and from
//! version 1.2 of the Adaptive Card schema. The real one answers 202 before it looks at the card.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde_json::Value;

use super::{
    Fake, Shown, URL_SECRET,
    fake::{Channel, list, only_fields, text},
};
use crate::support::{Call, Reply};

const ANY: usize = usize::MAX;
const STYLES: [(&str, &[&str]); 5] = [
    ("color", &["default", "dark", "light", "accent", "good", "warning", "attention"]),
    ("fontType", &["default", "monospace"]),
    ("size", &["default", "small", "medium", "large", "extraLarge"]),
    ("spacing", &["default", "none", "small", "medium", "large", "extraLarge", "padding"]),
    ("weight", &["default", "lighter", "bolder"]),
];

fn path() -> String {
    format!(
        "/workflows/1/triggers/manual/paths/invoke?sp=%2Ftriggers%2Fmanual%2Frun&sig={URL_SECRET}"
    )
}

impl Fake {
    pub fn teams() -> Self {
        Self::start("teams", path(), accept)
    }
}

fn accept(channel: &mut Channel, call: &Call) -> Result<Reply> {
    channel.limit_rate(4, 1)?;
    ensure!(call.method == "POST" && call.uri == *path(), "the signature does not match");
    ensure!(call.body.len() <= 28_000, "it has {} bytes", call.body.len());
    let message = call.json();
    ensure!(message["type"] == "message", "not a message");
    let attachment = list(&message["attachments"], 1)?.first().context("no card")?;
    ensure!(attachment["contentType"] == "application/vnd.microsoft.card.adaptive", "contentType");
    let shown = Shown { thread: channel.next_id(), ..read(&attachment["content"])? };
    channel.shown.push(shown);
    Ok(Reply::new(202, ""))
}

fn read(card: &Value) -> Result<Shown> {
    only_fields(card, &["$schema", "type", "version", "body", "actions", "msteams"])?;
    ensure!(
        card["type"] == "AdaptiveCard" && card["version"] == "1.2",
        "not a card of version 1.2"
    );
    let (mut all, mut parsed) = (Vec::new(), Vec::new());
    for element in list(&card["body"], ANY)? {
        check_style(element)?;
        match element["type"].as_str() {
            Some("TextBlock") => parsed.push(text(element, "text", 1..=ANY)?),
            Some("RichTextBlock") => {
                only_fields(element, &["type", "inlines", "spacing"])?;
                for run in list(&element["inlines"], ANY)? {
                    only_fields(
                        run,
                        &["type", "text", "color", "fontType", "isSubtle", "size", "weight"],
                    )?;
                    ensure!(run["type"] == "TextRun", "not a TextRun");
                    check_style(run)?;
                    all.push(text(run, "text", 1..=ANY)?);
                }
            }
            kind => bail!("unexpected element {kind:?}"),
        }
    }
    ensure!(all.iter().all(|it| !it.contains("{{DATE(") && !it.contains("{{TIME(")), "a function");
    for action in list(&card["actions"], 6)? {
        ensure!(action["type"] == "Action.OpenUrl", "only a bot could take this action");
        Url::parse(text(action, "url", 1..=ANY)?)?;
        parsed.extend([text(action, "title", 1..=ANY)?, text(action, "url", 1..=ANY)?]);
    }
    let (parsed, mut mentions) = (parsed.join(" "), Vec::new());
    for entity in list(&card["msteams"]["entities"], ANY)? {
        let tag = text(entity, "text", 1..=ANY)?;
        ensure!(entity["type"] == "mention" && tag.starts_with("<at>"), "not a mention");
        ensure!(parsed.contains(tag), "a mention that is in no TextBlock");
        mentions.push(text(&entity["mentioned"], "id", 1..=ANY)?.to_owned());
    }
    Ok(Shown {
        text: format!("{}\n{parsed}", all.join("\n")),
        parsed,
        mentions,
        ..Shown::default()
    })
}

fn check_style(element: &Value) -> Result<()> {
    for (field, values) in STYLES {
        ensure!(
            element.get(field).is_none_or(|it| values.iter().any(|value| it == value)),
            "{field}"
        );
    }
    Ok(())
}
