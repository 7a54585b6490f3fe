//! A Microsoft Teams workflow, which posts Adaptive Cards and can edit none. Text from jobs goes into
//! text runs, which have no Markdown and no mentions.

use std::str::FromStr;
use std::time::Duration;

use reqwest::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::content::{Content, Format, SectionKind, Tone};
use super::mention::Mentions;
use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::spacing::Spacing;
use crate::http::{self, SecretUrl};
use crate::model::{Message, Severity};
use crate::setting::Mistake;

/// Teams allows 28 KB in a message, and a workflow counts it escaped once more.
const FORMAT: Format = Format {
    room: 14_000,
    section_room: 6000,
    size: |text| line(text, true).to_string().len() + 1,
    // Even a text run has these two functions.
    sanitize: |text| text.replace("{{DATE", "{{ DATE").replace("{{TIME", "{{ TIME"),
};
/// Teams allows four requests a second.
const SPACING: Duration = Duration::from_millis(300);
const FINAL: [u16; 5] = [400, 401, 403, 404, 413];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: UrlSetting,
    #[serde(default)]
    mention: Mentions<Mention>,
}

pub struct Teams {
    url: SecretUrl,
    mentions: Mentions<Mention>,
    spacing: Spacing,
}

/// A user principal name or an object ID.
#[derive(Clone)]
struct Mention(String);

impl FromStr for Mention {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim_start_matches('@');
        let is_user = name.parse::<lettre::Address>().is_ok() || Uuid::try_parse(name).is_ok();
        is_user.then(|| Self(name.into())).ok_or(
            "expected the address with which a person signs in, or their object ID; \
             a workflow cannot mention a channel",
        )
    }
}

impl Receiver for Teams {
    const KIND: &str = "teams";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_TEAMS_URL", "url"));
    type Config = Config;

    fn validate(_: &Config) -> Result<RouteDefaults, Mistake> {
        // A workflow may post 25 cards in five minutes, and drops more after it has accepted them.
        // This leaves room for as many resolutions, and for digests.
        Ok(RouteDefaults { rate_limit: 2, ..RouteDefaults::CHAT })
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        Ok(vec![Self {
            url: config.url.read("url", context)?,
            mentions: config.mention.clone(),
            spacing: Spacing::new(SPACING),
        }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    async fn send(&self, http: &Client, message: &Message) -> Sent {
        for notification in message.notifications() {
            let card = card(&Content::new(notification, &FORMAT), self.mentions.due(notification));
            let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
            let body = json!({ "type": "message", "attachments": [attachment] });
            self.spacing.run(http::send(http.post(self.url.expose()).json(&body), &FINAL)).await?;
        }
        Ok(None)
    }
}

fn card(content: &Content, mentions: &[Mention]) -> Value {
    let color = match content.tone {
        Tone::Open(Severity::Critical) => "attention",
        Tone::Open(Severity::Warning) => "warning",
        Tone::Open(Severity::Info) => "accent",
        Tone::Recovered => "good",
        Tone::Ended => "default",
    };
    let mut body = vec![
        block(
            json!({ "text": content.headline, "weight": "bolder", "size": "medium", "color": color }),
        ),
        block(json!({ "text": content.summary })),
    ];
    let tag = |Mention(name): &Mention| format!("<at>{name}</at>");
    if !mentions.is_empty() {
        let text = Vec::from_iter(mentions.iter().map(tag)).join(" ");
        body.push(json!({ "type": "TextBlock", "text": text, "wrap": true }));
    }
    for section in &content.sections {
        let is_code = matches!(section.kind, SectionKind::Attachment | SectionKind::Steps);
        body.push(block(json!({ "text": section.title(), "weight": "bolder" })));
        // Not every client breaks a line within a run.
        body.extend(section.lines().filter(|it| !it.is_empty()).map(|it| line(it, is_code)));
    }
    body.push(block(json!({ "text": content.footer, "size": "small", "isSubtle": true })));
    let entities = mentions.iter().map(
        |it| json!({ "type": "mention", "text": tag(it), "mentioned": { "id": it.0, "name": it.0 } }),
    );
    let actions = content.links.iter();
    let actions =
        actions.map(|(title, url)| json!({ "type": "Action.OpenUrl", "title": title, "url": url }));
    json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "actions": Vec::from_iter(actions),
        "msteams": { "width": "Full", "entities": Vec::from_iter(entities) },
    })
}

fn line(text: &str, is_code: bool) -> Value {
    let font = if is_code { "monospace" } else { "default" };
    let mut line = block(json!({ "text": text, "fontType": font }));
    line["spacing"] = "none".into();
    line
}

fn block(mut run: Value) -> Value {
    run["type"] = "TextRun".into();
    json!({ "type": "RichTextBlock", "inlines": [run] })
}
