//! Discord's webhooks, with one message per incident. Text from jobs goes into blocks of code, where
//! it can neither format, link nor mention.

use std::str::FromStr;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{Content, Format, Tone, is_loud, without_backticks};
use super::mention::Mentions;
use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::spacing::Spacing;
use crate::http::{self, Failure, SecretUrl};
use crate::model::{Message, Notification, Severity};
use crate::setting::Mistake;

/// Discord allows 6,000 characters in an embed, and 1,024 in a field.
const FORMAT: Format = Format {
    room: 5600,
    section_room: 1000,
    size: |line| line.encode_utf16().count() + 1,
    sanitize: without_backticks,
};
/// Discord gives its limits in headers. This only keeps a burst from running into them.
const SPACING: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Discord bans an address that keeps getting 401, 403 or 404.
const FINAL: [u16; 5] = [400, 401, 403, 404, 413];
const GREY: u32 = 0x95_a5_a6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: UrlSetting,
    #[serde(default)]
    mention: Mentions<Mention>,
}

pub struct Discord {
    url: SecretUrl,
    mentions: Mentions<Mention>,
    spacing: Spacing,
}

#[derive(Clone)]
enum Mention {
    /// `@here` or `@everyone`.
    Channel(String),
    Role(String),
    User(String),
}

impl FromStr for Mention {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let id = |start| name.strip_prefix(start)?.strip_suffix('>').filter(|id| is_id(id));
        match (&*name.trim_start_matches('@').to_lowercase(), id("<@&"), id("<@")) {
            (word @ ("here" | "everyone"), ..) => Ok(Self::Channel(format!("@{word}"))),
            (_, Some(role), _) => Ok(Self::Role(role.into())),
            (.., Some(user)) => Ok(Self::User(user.into())),
            _ => {
                Err("expected @here, @everyone, <@USER_ID> or <@&ROLE_ID>; Discord takes no names")
            }
        }
    }
}

fn is_id(text: &str) -> bool {
    !text.is_empty() && text.len() <= 20 && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[derive(Deserialize)]
struct Posted {
    id: String,
}

impl Receiver for Discord {
    const KIND: &str = "discord";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_DISCORD_URL", "url"));
    type Config = Config;

    fn validate(_: &Config) -> Result<RouteDefaults, Mistake> {
        Ok(RouteDefaults::CHAT)
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        Ok(vec![Self {
            // Guides for other tools add this ending, under which Discord expects Slack's format.
            url: config.url.read("url", context)?.with_ending("/slack", "").into(),
            mentions: config.mention.clone(),
            spacing: Spacing::new(SPACING),
        }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    /// Returns the ID of the incident's message, if it posted one.
    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let mut reference = None;
        for notification in message.notifications() {
            reference = self.tell(http, notification).await?;
        }
        Ok(reference)
    }
}

impl Discord {
    async fn tell(&self, http: &Client, notification: &Notification) -> Sent {
        let content = Content::new(notification, &FORMAT);
        let message = message(&content, self.mentions.due(notification));
        let earlier = notification.reference.as_deref().filter(|id| is_id(id));
        let edit = |id| http.patch(self.address(&format!("/messages/{id}")));
        // An edit alerts nobody, and a webhook cannot reply, so what is loud gets a new message.
        if let Some(id) = earlier.filter(|_| !is_loud(notification)) {
            match self.call(edit(id).json(&message)).await {
                // It was deleted, or its thread was archived, which only a new message undoes.
                Err(Failure {
                    status: Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST),
                    ..
                }) => {}
                outcome => return outcome.map(|_| None),
            }
        }
        // Without `wait`, Discord gives neither the ID nor every error.
        let post = http.post(self.address("")).query(&[("wait", "true")]).json(&message);
        let Posted { id } = http::read_json(self.call(post).await?).await?;
        if let Some(id) = earlier.filter(|_| is_loud(notification)) {
            // Trying again would repeat the new message, which matters more.
            _ = self.call(edit(id).json(&superseded(&content))).await;
        }
        Ok(Some(id).filter(|id| is_id(id)))
    }

    /// Keeps a `thread_id`.
    fn address(&self, ending: &str) -> Url {
        let (mut url, given) = (self.url.with_ending("", ending), self.url.expose());
        url.set_query(None);
        for (key, value) in given.query_pairs().filter(|(key, _)| key != "wait") {
            url.query_pairs_mut().append_pair(&key, &value);
        }
        url
    }

    async fn call(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = self.spacing.run(http::send(request, &FINAL)).await?;
        let number = |name| response.headers().get(name)?.to_str().ok()?.parse::<f64>().ok();
        let reset = number("X-RateLimit-Reset-After")
            .filter(|_| number("X-RateLimit-Remaining") == Some(0.0))
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.spacing.pause(reset.unwrap_or_default().min(LONGEST_PAUSE)).await;
        Ok(response)
    }
}

fn message(content: &Content, mentions: &[Mention]) -> Value {
    let (mut words, mut roles, mut users, mut kinds) = (vec![], vec![], vec![], vec![]);
    for mention in mentions {
        words.push(match mention {
            Mention::Channel(word) => {
                kinds = vec!["everyone"];
                word.clone()
            }
            Mention::Role(id) => {
                roles.push(id);
                format!("<@&{id}>")
            }
            Mention::User(id) => {
                users.push(id);
                format!("<@{id}>")
            }
        });
    }
    // A phone shows the content in place of the embed.
    if !words.is_empty() {
        words.push(content.headline.clone());
    }
    let links = content.links.iter().map(|(label, url)| format!("[{label}]({url})"));
    let fields =
        content.sections.iter().map(|it| json!({ "name": it.title(), "value": code(&it.text()) }));
    let color = match content.tone {
        Tone::Open(Severity::Critical) => 0xe7_4c_3c,
        Tone::Open(Severity::Warning) => 0xe6_7e_22,
        Tone::Open(Severity::Info) => 0x34_98_db,
        Tone::Recovered => 0x2e_cc_71,
        Tone::Ended => GREY,
    };
    json!({
        "content": words.join(" "),
        "allowed_mentions": { "parse": kinds, "roles": roles, "users": users },
        "embeds": [{
            "title": content.headline,
            "color": color,
            "description": format!("{}\n{}", code(&content.summary), Vec::from_iter(links).join(" · ")),
            "fields": Vec::from_iter(fields),
            "footer": { "text": content.footer },
        }],
    })
}

/// What becomes of a message that is no longer kept up to date.
fn superseded(content: &Content) -> Value {
    json!({
        "content": "",
        "allowed_mentions": { "parse": [] },
        "embeds": [{
            "title": "Continued in a later message",
            "color": GREY,
            "description": code(&content.summary),
            "footer": { "text": content.footer },
        }],
    })
}

fn code(text: &str) -> String {
    format!("```\n{text}\n```")
}
