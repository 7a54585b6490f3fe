//! A Discord webhook, from the pages on webhooks, messages and rate limits in
//! <https://github.com/discord/discord-api-docs/tree/c98d64bc/developers>.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    Fake, Shown, URL_SECRET,
    fake::{Channel, list, only_fields, text},
};
use crate::support::{Call, Reply};

fn path() -> String {
    format!("/api/webhooks/1/{URL_SECRET}")
}

impl Fake {
    pub fn discord() -> Self {
        Self::start("discord", path(), accept)
    }
}

fn accept(channel: &mut Channel, call: &Call) -> Result<Reply> {
    // Discord publishes no number, so this is the fake's own, which its headers announce.
    channel.limit_rate(5, 2)?;
    let mut shown = read(&call.json())?;
    match (call.method.as_str(), call.uri.path().strip_prefix(&path())) {
        ("POST", Some("")) => {
            let query = call.uri.query().unwrap_or_default();
            ensure!(query.split('&').any(|it| it == "wait=true"), "errors would go unreported");
            shown.thread = channel.next_id();
        }
        ("PATCH", Some(rest)) if let Some(id) = rest.strip_prefix("/messages/") => {
            if !channel.messages.contains_key(id) {
                return Ok(Reply::new(404, json!({"message": "Unknown Message", "code": 10008})));
            }
            (shown.thread, shown.is_silent, shown.mentions) = (id.into(), true, Vec::new());
        }
        _ => bail!("no such route as {} {}", call.method, call.uri),
    }
    let reply = Reply::new(200, json!({"id": shown.thread}));
    channel.messages.insert(shown.thread.clone(), shown.text.clone());
    channel.shown.push(shown);
    let remaining = if channel.limit_rate(4, 2).is_ok() { "1" } else { "0" };
    Ok(reply
        .with_header("X-RateLimit-Remaining", remaining)
        .with_header("X-RateLimit-Reset-After", "0.45"))
}

fn read(message: &Value) -> Result<Shown> {
    only_fields(message, &["content", "embeds", "allowed_mentions"])?;
    let content = text(message, "content", 0..=2000)?;
    let (mut markdown, mut footers) = (Vec::new(), Vec::new());
    for embed in list(&message["embeds"], 10)? {
        only_fields(embed, &["title", "description", "color", "fields", "footer"])?;
        ensure!(embed["color"].as_u64().is_some_and(|it| it <= 0xff_ffff), "color");
        markdown.extend([text(embed, "title", 1..=256)?, text(embed, "description", 1..=4096)?]);
        for field in list(&embed["fields"], 25)? {
            markdown.extend([text(field, "name", 1..=256)?, text(field, "value", 1..=1024)?]);
        }
        footers.push(text(&embed["footer"], "text", 1..=2048)?);
    }
    let size = [&markdown[..], &footers].concat().concat().encode_utf16().count();
    ensure!((1..=6000).contains(&size), "its embeds have {size} characters");
    markdown.push(content);
    let mut parsed = Vec::new();
    for part in &markdown {
        let pieces = Vec::from_iter(part.split("```"));
        ensure!(pieces.len() % 2 == 1 && !pieces.concat().contains('`'), "a stray backtick");
        ensure!(pieces.iter().skip(1).step_by(2).all(|it| it.starts_with('\n')), "a language");
        parsed.extend(pieces.into_iter().step_by(2));
    }
    let allowed = &message["allowed_mentions"];
    let kinds = list(&allowed["parse"], 3)?;
    ensure!(
        allowed["parse"].is_array() && kinds.iter().all(|it| it == "everyone"),
        "anyone could be mentioned"
    );
    let mut names = Vec::from_iter(kinds.iter().flat_map(|_| ["@here".into(), "@everyone".into()]));
    for (field, mark) in [("roles", "&"), ("users", "")] {
        let ids = list(&allowed[field], 100)?.iter();
        names.extend(ids.map(|id| format!("<@{mark}{}>", id.as_str().unwrap_or_default())));
    }
    names.retain(|name: &String| content.contains(name));
    let text = [markdown, footers].concat().join("\n");
    Ok(Shown { text, parsed: parsed.join(" "), mentions: names, ..Shown::default() })
}
