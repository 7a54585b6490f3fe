//! Slack: an incoming webhook, or a bot that keeps one message per incident and threads its changes.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{Content, is_loud};
use super::mention::Mentions;
use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::slack_message::{self, FORMAT, Mention};
use super::spacing::Spacing;
use crate::http::{self, Failure, SecretUrl};
use crate::model::{Message, Notification};
use crate::setting::{Mistake, Secret};

/// Slack allows about one message a second in a channel, and 50 edits a minute.
const SPACING: Duration = Duration::from_millis(1200);
const FINAL: [u16; 4] = [400, 403, 404, 410];
const PASSING_ERRORS: [&str; 6] = [
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
];
const EDIT_REFUSALS: [&str; 3] = ["message_not_found", "cant_update_message", "edit_window_closed"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: Option<UrlSetting>,
    token: Option<Secret>,
    channel: Option<String>,
    #[serde(default)]
    mention: Mentions<Mention>,
}

pub struct Slack {
    /// The webhook, or for a bot the base of the Web API.
    url: SecretUrl,
    bot: Option<Bot>,
    mentions: Mentions<Mention>,
    spacing: Spacing,
}

struct Bot {
    token: SecretString,
    channel: String,
}

/// The Web API reports most failures under HTTP 200.
#[derive(Deserialize)]
struct Answer {
    ok: bool,
    #[serde(default)]
    error: String,
    channel: Option<String>,
    ts: Option<String>,
}

impl Answer {
    fn checked(self) -> Result<Self, Failure> {
        if self.ok {
            return Ok(self);
        }
        let code: String = self
            .error
            .chars()
            .take_while(|c| c.is_ascii_lowercase() || *c == '_')
            .take(60)
            .collect();
        Err(Failure {
            is_final: !PASSING_ERRORS.contains(&&*code),
            ..Failure::passing(format!("it answered {code}"))
        })
    }
}

impl Receiver for Slack {
    const KIND: &str = "slack";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_SLACK_URL", "url"));
    type Config = Config;

    fn validate(config: &Config) -> Result<RouteDefaults, Mistake> {
        if config.token.is_some() != config.channel.is_some() {
            return Err(Mistake::new("channel", "a bot needs both token and channel"));
        }
        if config.token.is_none() && config.url.is_none() {
            return Err(Mistake::new("url", "give a webhook's url, or token and channel"));
        }
        Ok(RouteDefaults::CHAT)
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let token = config.token.as_ref().map(|token| token.read(context.variables));
        let token = token.transpose().map_err(Mistake::at("token"))?;
        let web_api = UrlSetting::fixed("https://slack.com/api");
        Ok(vec![Self {
            url: config.url.as_ref().unwrap_or(&web_api).read("url", context)?,
            bot: token.zip(config.channel.clone()).map(|(token, channel)| Bot { token, channel }),
            mentions: config.mention.clone(),
            spacing: Spacing::new(SPACING),
        }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    fn account(&self) -> &str {
        self.bot.as_ref().map_or("", |bot| &bot.channel)
    }

    /// Returns the channel and timestamp of the incident's message, if it posted one.
    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let mut reference = None;
        for notification in message.notifications() {
            reference = self.spacing.run(self.tell(http, notification)).await?;
        }
        Ok(reference)
    }
}

impl Slack {
    async fn tell(&self, http: &Client, notification: &Notification) -> Sent {
        let (content, mentions) =
            (Content::new(notification, &FORMAT), self.mentions.due(notification));
        let message = slack_message::incident(&content, mentions);
        let Some(bot) = &self.bot else {
            let request = http.post(self.url.expose()).json(&message);
            return http::send(request, &FINAL).await.map(|_| None);
        };
        let method =
            |name| http.post(self.url.with_ending("", name)).bearer_auth(bot.token.expose_secret());
        if let Some((channel, ts)) =
            notification.reference.as_ref().and_then(|reference| reference.split_once(' '))
        {
            let edited = slack_message::incident(&content, &[]);
            let edit =
                call(method("/chat.update"), &edited, json!({ "channel": channel, "ts": ts }))
                    .await?;
            if !EDIT_REFUSALS.contains(&&*edit.error) {
                edit.checked()?;
                // An edit alerts nobody, so what needs attention again goes to the channel as well.
                let is_loud = is_loud(notification);
                let place =
                    json!({ "channel": channel, "thread_ts": ts, "reply_broadcast": is_loud });
                call(method("/chat.postMessage"), &slack_message::reply(&content, mentions), place)
                    .await?
                    .checked()?;
                return Ok(None);
            }
        }
        let posted = call(method("/chat.postMessage"), &message, json!({ "channel": bot.channel }))
            .await?
            .checked()?;
        Ok(posted.channel.zip(posted.ts).map(|(channel, ts)| format!("{channel} {ts}")))
    }
}

async fn call(
    request: RequestBuilder,
    message: &Value,
    mut arguments: Value,
) -> Result<Answer, Failure> {
    for (name, value) in message.as_object().into_iter().flatten() {
        arguments[name] = value.clone();
    }
    let request =
        request.header("Content-Type", "application/json; charset=utf-8").json(&arguments);
    http::read_json(http::send(request, &[400]).await?).await
}
