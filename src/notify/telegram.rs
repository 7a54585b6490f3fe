//! A Telegram bot, which keeps one message per incident and replies to it with each change. Text from
//! jobs is marked as code, the only place where Telegram looks for no links, mentions or commands.

use std::str::FromStr;
use std::time::Duration;

use reqwest::{Client, StatusCode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::content::{Content, Format, is_loud};
use super::mention::Mentions;
use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::spacing::Spacing;
use crate::http::{self, Failure, SecretUrl};
use crate::model::text::root_cause;
use crate::model::{Message, Notification};
use crate::setting::{Mistake, Secret};

/// Telegram allows 4,096 characters. The rest is for titles and mentions.
const FORMAT: Format = Format {
    room: 3500,
    section_room: 1500,
    size: |line| length(line) + 1,
    sanitize: str::to_owned,
};
/// Telegram allows a message a second in a chat, and 20 a minute in a group.
const SPACING: Duration = Duration::from_millis(1050);
const GROUP_SPACING: Duration = Duration::from_millis(3050);
const FINAL: [u16; 4] = [400, 401, 403, 404];
const WHOLE_URL: &str = "https://api.telegram.org/botTOKEN/sendMessage?chat_id=ID";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: Option<UrlSetting>,
    token: Option<Secret>,
    chat_id: Option<ChatId>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    mention: Mentions<Mention>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a channel's @name")]
enum ChatId {
    Number(i64),
    Text(String),
}

pub struct Telegram {
    /// Up to the token.
    url: SecretUrl,
    chat_id: String,
    message_thread_id: Option<i64>,
    /// Starts each reference. In another chat the same number is another message.
    chat_hash: String,
    mentions: Mentions<Mention>,
    spacing: Spacing,
}

/// With its `@`.
#[derive(Clone)]
struct Mention(String);

impl FromStr for Mention {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = format!("@{}", name.trim_start_matches('@'));
        let is_everyone = ["@here", "@all", "@channel", "@everyone"].contains(&&*name);
        (is_username(&name) && !is_everyone)
            .then_some(Self(name))
            .ok_or("expected a person's @username; Telegram cannot mention a whole chat")
    }
}

fn is_username(text: &str) -> bool {
    text.strip_prefix('@').is_some_and(|name| {
        name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.len() <= 32
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    ok: bool,
    result: Value,
    description: String,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<i64>,
}

impl Receiver for Telegram {
    const KIND: &str = "telegram";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_TELEGRAM_URL", "url"));
    type Config = Config;

    fn validate(config: &Config) -> Result<RouteDefaults, Mistake> {
        if config.url.is_none() && (config.token.is_none() || config.chat_id.is_none()) {
            let key = if config.token.is_none() { "token" } else { "chat_id" };
            return Err(Mistake::new(key, "give token and chat_id, or a url that has both"));
        }
        Ok(RouteDefaults::CHAT)
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let bot_api = UrlSetting::fixed("https://api.telegram.org");
        let given = config.url.as_ref().unwrap_or(&bot_api).read("url", context)?;
        let mut url = match &config.token {
            Some(token) => {
                let token = token.read(context.variables).map_err(Mistake::at("token"))?;
                let token = token.expose_secret().trim_start_matches("bot");
                given.with_ending("", &format!("/bot{token}"))
            }
            None => given.with_ending("/sendMessage", ""),
        };
        url.set_query(None);
        let bot =
            url.path().rsplit('/').next().and_then(|it| it.strip_prefix("bot")?.split_once(':'));
        let Some((bot_id, _)) = bot else {
            return Err(match config.token {
                Some(_) => Mistake::new("token", "expected one from BotFather, such as 1234:AbCd"),
                None => Mistake::new("url", format!("expected {WHOLE_URL}")),
            });
        };
        let given = given.expose();
        let parameter = |name| Some(given.query_pairs().find(|it| it.0 == name)?.1.into_owned());
        let (key, chat_id) = match &config.chat_id {
            Some(ChatId::Number(number)) => ("chat_id", number.to_string()),
            Some(ChatId::Text(text)) => ("chat_id", text.trim().into()),
            None => ("url", parameter("chat_id").unwrap_or_default()),
        };
        if chat_id.parse::<i64>().is_err() && !is_username(&chat_id) {
            return Err(Mistake::new(key, "give a chat_id: a number, or a channel's @name"));
        }
        let thread = parameter("message_thread_id").map(|it| it.parse()).transpose();
        let thread =
            thread.map_err(|_| Mistake::new("url", "message_thread_id is not a number"))?;
        let is_group = chat_id.starts_with(['-', '@']);
        Ok(vec![Self {
            chat_hash: format!("{:x}:", xxh3_64(format!("{bot_id} {chat_id}").as_bytes())),
            url: url.into(),
            chat_id,
            message_thread_id: config.message_thread_id.or(thread),
            mentions: config.mention.clone(),
            spacing: Spacing::new(if is_group { GROUP_SPACING } else { SPACING }),
        }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    fn account(&self) -> &str {
        &self.chat_id
    }

    /// Returns the number of the incident's message, if it posted one.
    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let mut reference = None;
        for notification in message.notifications() {
            reference = self.tell(http, notification).await?;
        }
        Ok(reference)
    }
}

impl Telegram {
    async fn tell(&self, http: &Client, notification: &Notification) -> Sent {
        let content = Content::new(notification, &FORMAT);
        let reference = notification.reference.as_deref();
        let earlier =
            reference.and_then(|it| it.strip_prefix(&self.chat_hash)?.parse::<i64>().ok());
        let mut edited = None;
        if let Some(message_id) = earlier {
            let mut edit = Text::whole(&content).into_arguments();
            edit["message_id"] = message_id.into();
            match self.call(http, "/editMessageText", edit).await {
                Ok(_) => edited = Some(message_id),
                // It has been deleted, or can no longer be edited.
                Err(Failure { status: Some(StatusCode::BAD_REQUEST), .. }) => {}
                Err(failure) => return Err(failure),
            }
        }
        let mut text = if edited.is_some() { Text::brief(&content) } else { Text::whole(&content) };
        for Mention(name) in self.mentions.due(notification) {
            text.add("\n", name, Some("mention"));
        }
        let mut post = text.into_arguments();
        post["disable_notification"] = (!is_loud(notification)).into();
        if let Some(thread) = self.message_thread_id {
            post["message_thread_id"] = thread.into();
        }
        if let Some(id) = edited {
            post["reply_parameters"] =
                json!({ "message_id": id, "allow_sending_without_reply": true });
        }
        let posted = self.call(http, "/sendMessage", post).await?["message_id"].as_i64();
        Ok(posted.filter(|_| edited.is_none()).map(|id| format!("{}{id}", self.chat_hash)))
    }

    async fn call(
        &self,
        http: &Client,
        method: &str,
        mut arguments: Value,
    ) -> Result<Value, Failure> {
        arguments["chat_id"] = self.chat_id.as_str().into();
        let request = http.post(self.url.with_ending("", method)).json(&arguments);
        let response = self.spacing.run(request.send()).await;
        let response = response.map_err(|error| Failure::passing(root_cause(&error)))?;
        let mut failure = Failure::of(&response, &FINAL);
        let answer: Answer = http::read_json(response).await.unwrap_or_default();
        // An edit that is tried again changes nothing.
        if answer.ok || answer.description.contains("message is not modified") {
            return Ok(answer.result);
        }
        let Parameters { retry_after, migrate_to_chat_id } = answer.parameters;
        failure.retry_after = failure.retry_after.max(retry_after.map(Duration::from_secs));
        if let Some(id) = migrate_to_chat_id {
            failure.cause += &format!(": the group's chat_id is now {id}");
        } else if answer.description.contains("chat not found") {
            failure.cause += ": the bot knows no such chat";
        } else if failure.status.is_some_and(|status| status.is_success()) {
            failure.cause += ", but not as Telegram does";
        }
        Err(failure)
    }
}

/// Formatted by position, so that nothing in it is parsed.
#[derive(Default)]
struct Text {
    text: String,
    entities: Vec<Value>,
}

impl Text {
    fn brief(content: &Content) -> Self {
        let mut text = Self::default();
        text.add("", &content.headline, Some("bold"));
        text.add("\n", &content.brief, Some("code"));
        text
    }

    fn whole(content: &Content) -> Self {
        let mut text = Self::default();
        text.add("", &content.headline, Some("bold"));
        text.add("\n", &content.summary, Some("code"));
        for section in &content.sections {
            text.add("\n\n", section.title(), Some("bold"));
            text.add("\n", &section.text(), Some("pre"));
        }
        text.add("\n", "", None);
        // Written out, since Telegram refuses a message with a labelled link to a private host.
        for (label, url) in &content.links {
            text.add("\n", &format!("{label}: {url}"), None);
        }
        text.add("\n", &content.footer, Some("code"));
        text
    }

    fn add(&mut self, gap: &str, text: &str, style: Option<&str>) {
        self.text += gap;
        let (offset, length) = (length(&self.text), length(text));
        let style = style.filter(|_| length > 0);
        self.entities
            .extend(style.map(|it| json!({ "type": it, "offset": offset, "length": length })));
        self.text += text;
    }

    fn into_arguments(self) -> Value {
        json!({
            "text": self.text,
            "entities": self.entities,
            "link_preview_options": { "is_disabled": true },
        })
    }
}

fn length(text: &str) -> usize {
    text.encode_utf16().count()
}
