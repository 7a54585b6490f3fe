//! Slack: an incoming webhook, or a bot that keeps one message per incident and threads its changes.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::slack_message;
use crate::http::{self, Failure, SecretUrl};
use crate::model::{Notification, NotificationKind};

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

#[derive(Clone, Debug)]
pub struct Slack {
    /// The webhook, or for a bot the base of the Web API.
    pub(super) url: SecretUrl,
    bot: Option<Bot>,
    next_post_at: Option<Instant>,
}

#[derive(Clone, Debug)]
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

impl Slack {
    pub fn webhook(url: SecretUrl) -> Self {
        Self { url, bot: None, next_post_at: None }
    }

    pub fn bot(api: SecretUrl, token: SecretString, channel: String) -> Self {
        Self { bot: Some(Bot { token, channel }), ..Self::webhook(api) }
    }

    /// Returns the channel and timestamp of the incident's message, if it posted one.
    pub(super) async fn send(
        &mut self,
        http: &Client,
        notifications: &[Notification],
    ) -> Result<Option<String>, Failure> {
        let mut reference = None;
        for notification in notifications {
            if let Some(at) = self.next_post_at {
                sleep_until(at).await;
            }
            let sent = match &self.bot {
                Some(bot) => self.send_as(bot, http, notification).await,
                None => {
                    let request =
                        http.post(self.url.expose()).json(&slack_message::incident(notification));
                    http::send(request, &FINAL).await.map(|_| None)
                }
            };
            self.next_post_at = Some(Instant::now() + SPACING);
            reference = sent?;
        }
        Ok(reference)
    }

    async fn send_as(
        &self,
        bot: &Bot,
        http: &Client,
        notification: &Notification,
    ) -> Result<Option<String>, Failure> {
        let method =
            |name| http.post(self.url.with_ending("", name)).bearer_auth(bot.token.expose_secret());
        let message = slack_message::incident(notification);
        if let Some((channel, ts)) =
            notification.reference.as_ref().and_then(|reference| reference.split_once(' '))
        {
            let edit =
                call(method("/chat.update"), &message, json!({ "channel": channel, "ts": ts }))
                    .await?;
            if !EDIT_REFUSALS.contains(&&*edit.error) {
                edit.checked()?;
                // An edit alerts nobody, so what needs attention again goes to the channel as well.
                let is_worse = notification
                    .previous
                    .as_ref()
                    .is_some_and(|it| it.severity < notification.finding.severity);
                let is_loud = is_worse || notification.kind == NotificationKind::Reminder;
                let place =
                    json!({ "channel": channel, "thread_ts": ts, "reply_broadcast": is_loud });
                call(method("/chat.postMessage"), &slack_message::reply(notification), place)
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
