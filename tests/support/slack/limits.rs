//! What Slack demands of a message, from the Block Kit types of its SDK:
//! <https://github.com/slackapi/node-slack-sdk/tree/4322e14f/packages/types/src/block-kit>.
//!
//! It also refuses what Slack would accept but nobody wants: a stray mention, or a link that does not
//! lead to the Nomad under test.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// Undocumented: users report `msg_blocks_too_long` near this size.
const ALL_BLOCKS: usize = 13_000;
/// Slack advises this much, and `chat.update` refuses more.
const TEXT: usize = 4000;

pub fn check(message: &Value) -> Result<()> {
    let text = message["text"].as_str().context("no_text")?;
    check_text(text, TEXT, message["mrkdwn"] != false).context("text")?;
    ensure!(message["link_names"] != true && message["parse"] != "full", "names would be linked");
    if let Some(blocks) = message.get("blocks") {
        ensure!(length(&blocks.to_string()) <= ALL_BLOCKS, "msg_blocks_too_long");
        list(blocks, 50)?.iter().try_for_each(check_block)?;
    }
    Ok(())
}

fn check_block(block: &Value) -> Result<()> {
    ensure!(block["block_id"].as_str().is_none_or(|id| length(id) <= 255), "block_id is too long");
    match block["type"].as_str() {
        Some("divider") => Ok(()),
        Some("header") => check_label(&block["text"], 150).context("header"),
        Some("section") => {
            let fields = block.get("fields").map(|fields| list(fields, 10)).transpose()?;
            if fields.is_none() || block.get("text").is_some() {
                check_object(&block["text"], 3000).context("section")?;
            }
            fields.into_iter().flatten().try_for_each(|field| check_object(field, 2000))
        }
        Some("context") => {
            list(&block["elements"], 10)?.iter().try_for_each(|text| check_object(text, 3000))
        }
        Some("actions") => list(&block["elements"], 25)?.iter().try_for_each(|button| {
            ensure!(button["url"].as_str().is_none_or(|url| length(url) <= 3000), "button URL");
            check_label(&button["text"], 75).context("button")
        }),
        kind => bail!("unknown block type {kind:?}"),
    }
}

fn check_label(object: &Value, limit: usize) -> Result<()> {
    ensure!(object["type"] == "plain_text", "only plain_text is allowed");
    check_object(object, limit)
}

fn check_object(object: &Value, limit: usize) -> Result<()> {
    let text = object["text"].as_str().context("a text object has no text")?;
    match object["type"].as_str() {
        Some("plain_text") => {
            ensure!(object.get("verbatim").is_none(), "plain_text takes no verbatim");
            check_text(text, limit, false)
        }
        Some("mrkdwn") => {
            ensure!(object.get("emoji").is_none(), "mrkdwn takes no emoji");
            ensure!(object["verbatim"] == true, "without verbatim, @channel is a mention");
            check_text(text, limit, true)
        }
        kind => bail!("unknown text type {kind:?}"),
    }
}

fn check_text(text: &str, limit: usize, is_markup: bool) -> Result<()> {
    ensure!((1..=limit).contains(&length(text)), "{} characters of {limit}", length(text));
    for after in text.split('&').skip(1) {
        ensure!(["amp;", "lt;", "gt;"].iter().any(|it| after.starts_with(it)), "a bare &");
    }
    for after in text.split('<').skip(1) {
        let is_link = after.starts_with("http://127.0.0.1:") && after.contains('>');
        // Those that the tests configure.
        let is_mention = ["!here>", "!subteam^S0ONCALL1>"].iter().any(|it| after.starts_with(it));
        ensure!(is_markup && (is_link || is_mention), "a live <{after:.40}");
    }
    ensure!(text.matches('<').count() == text.matches('>').count(), "a bare >");
    let fences = text.matches("```").count();
    ensure!(!is_markup || matches!(fences, 0 | 2), "something broke out of a code block");
    Ok(())
}

fn list(value: &Value, limit: usize) -> Result<&[Value]> {
    let items = value.as_array().context("not a list")?;
    ensure!((1..=limit).contains(&items.len()), "a list of {}, of {limit} allowed", items.len());
    Ok(items)
}

/// In UTF-16, the stricter reading of "characters".
fn length(text: &str) -> usize {
    text.encode_utf16().count()
}
