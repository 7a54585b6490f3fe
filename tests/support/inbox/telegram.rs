//! Telegram's Bot API 10.1, with one bot in a private chat and in a group.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    Fake, Shown, URL_SECRET,
    fake::{Channel, list, only_fields, text},
};
use crate::support::{Call, Reply};

const COMMON: [&str; 4] = ["chat_id", "text", "entities", "link_preview_options"];

impl Fake {
    pub fn telegram() -> Self {
        Self::start("telegram", format!("/bot12:{URL_SECRET}/sendMessage?chat_id=34"), accept)
    }

    pub fn telegram_error(status: u16, description: &str, parameters: &Value) -> Reply {
        let answer = json!({
            "ok": false, "error_code": status, "description": description, "parameters": parameters,
        });
        Reply::new(status, answer)
    }
}

fn accept(channel: &mut Channel, call: &Call) -> Result<Reply> {
    let refusal = |why| Ok(Fake::telegram_error(400, &format!("Bad Request: {why}"), &json!({})));
    let message = call.json();
    match message["chat_id"].as_str() {
        Some("34") => channel.limit_rate(1, 1)?,
        // Twenty a minute.
        Some("-10056") => channel.limit_rate(1, 3)?,
        _ => return refusal("chat not found"),
    }
    let mut shown = read(&message)?;
    let id = match call.uri.path().strip_prefix(&format!("/bot12:{URL_SECRET}/")) {
        Some("sendMessage") => {
            let own = ["disable_notification", "message_thread_id", "reply_parameters"];
            only_fields(&message, &[&COMMON[..], &own].concat())?;
            let parent = message["reply_parameters"]["message_id"].as_i64();
            shown.thread = parent.map_or(channel.next_id(), |id| id.to_string());
            shown.is_silent = message["disable_notification"] == true;
            channel.next_id()
        }
        Some("editMessageText") => {
            only_fields(&message, &[&COMMON[..], &["message_id"]].concat())?;
            let id = message["message_id"].as_i64().context("message_id")?.to_string();
            match channel.messages.get(&id) {
                None => return refusal("message to edit not found"),
                Some(text) if *text == shown.text => return refusal("message is not modified"),
                Some(_) => (shown.thread, shown.is_silent) = (id.clone(), true),
            }
            id
        }
        _ => bail!("no such method as {}", call.uri),
    };
    channel.messages.insert(id.clone(), shown.text.clone());
    channel.shown.push(shown);
    Ok(Reply::new(200, json!({"ok": true, "result": {"message_id": id.parse::<i64>()?}})))
}

fn read(message: &Value) -> Result<Shown> {
    ensure!(message["link_preview_options"]["is_disabled"] == true, "Telegram would fetch a link");
    let text = text(message, "text", 1..=4096)?;
    let mut units = Vec::from_iter(text.encode_utf16());
    for entity in list(&message["entities"], 100)? {
        let number = |field| entity[field].as_u64().map(|it| it as usize).context(field);
        let (offset, length) = (number("offset")?, number("length")?);
        let covered = units.get_mut(offset..offset + length).filter(|it| !it.is_empty());
        let covered = covered.context("an entity is empty, or ends after the text")?;
        String::from_utf16(covered).context("an entity splits a character")?;
        match entity["type"].as_str() {
            // Links, mentions and commands are found everywhere else.
            Some("code" | "pre") => covered.fill(b' '.into()),
            Some("bold" | "mention") => {}
            kind => bail!("unexpected entity {kind:?}"),
        }
    }
    let parsed = String::from_utf16(&units)?;
    let mentions =
        parsed.split_whitespace().filter(|it| it.starts_with('@')).map(Into::into).collect();
    Ok(Shown { text: text.into(), parsed, mentions, ..Shown::default() })
}
