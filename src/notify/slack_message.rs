//! Block Kit messages. Text from jobs goes into plain-text blocks or code, escaped, so it can neither
//! format, link nor mention.

use std::str::FromStr;

use serde_json::{Value, json};

use super::content::{Content, Format, Section, SectionKind, without_backticks};

/// Slack allows 3,000 characters in a section, and is reported to refuse about 13,000 in all.
pub const FORMAT: Format = Format {
    room: 10_000,
    section_room: 2500,
    size: |line| json!(escaped(line)).to_string().len(),
    sanitize: str::to_owned,
};

/// As Slack writes it, such as `<!here>`.
#[derive(Clone)]
pub struct Mention(String);

impl FromStr for Mention {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim_matches(['<', '>', '@', '!']).trim_start_matches("subteam^");
        let is_id = name.len() >= 9
            && name.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
        match (&*name.to_lowercase(), name.chars().next()) {
            (word @ ("here" | "channel" | "everyone"), _) => Ok(Self(format!("<!{word}>"))),
            (_, Some('U' | 'W')) if is_id => Ok(Self(format!("<@{name}>"))),
            (_, Some('S')) if is_id => Ok(Self(format!("<!subteam^{name}>"))),
            _ => Err(
                "expected @here, @channel, or the ID of a member or a group; Slack takes no names",
            ),
        }
    }
}

pub fn incident(content: &Content, mentions: &[Mention]) -> Value {
    let mut blocks = vec![
        json!({ "type": "header", "text": plain(&content.headline) }),
        section(plain(&content.summary)),
    ];
    blocks.extend(mentioning(mentions));
    blocks.extend(content.sections.iter().flat_map(blocks_of));
    let links = content.links.iter();
    let links = links
        .map(|(label, url)| markup(&format!("<{}|{label}>", escaped(&url.replace('|', "%7C")))));
    let elements = Vec::from_iter(links.chain([plain(&content.footer)]));
    blocks.push(json!({ "type": "context", "elements": elements }));
    let mut message = line(content, &content.summary);
    message["blocks"] = blocks.into();
    message
}

pub fn reply(content: &Content, mentions: &[Mention]) -> Value {
    let mut message = line(content, &content.brief);
    if let Some(mentioning) = mentioning(mentions) {
        let text = section(plain(&format!("{}: {}", content.headline, content.brief)));
        message["blocks"] = json!([text, mentioning]);
    }
    message
}

/// Also what a phone shows of a whole message.
fn line(content: &Content, text: &str) -> Value {
    let text = escaped(&format!("{}: {text}", content.headline));
    json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false })
}

fn mentioning(mentions: &[Mention]) -> Option<Value> {
    let text = Vec::from_iter(mentions.iter().map(|Mention(it)| it.as_str())).join(" ");
    (!text.is_empty()).then(|| section(markup(&text)))
}

fn blocks_of(part: &Section) -> Vec<Value> {
    let text = part.items.join("\n");
    let code = |text: &str| markup(&format!("```\n{}\n```", escaped(text)));
    let text = match part.kind {
        SectionKind::Attachment => code(&without_backticks(&text)),
        // A backtick could end the block, and a command cannot do without it.
        SectionKind::Steps if !text.contains('`') => code(&text),
        _ => plain(&text),
    };
    let caption =
        part.caption.iter().map(|it| json!({ "type": "context", "elements": [plain(it)] }));
    caption.chain([section(text)]).collect()
}

fn section(text: Value) -> Value {
    Value::from_iter([("type", "section".into()), ("text", text)])
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": escaped(text), "emoji": false })
}

fn markup(text: &str) -> Value {
    json!({ "type": "mrkdwn", "text": text, "verbatim": true })
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
