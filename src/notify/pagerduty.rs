//! PagerDuty's Events API v2.

use std::time::Duration;

use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::trim::{link, trimmed, without_long_words};
use crate::engine::ReceiverClass;
use crate::http::{self, SecretUrl};
use crate::model::text::printable;
use crate::model::{ChangeEvent, Message, Name, Notification, NotificationKind, Severity};
use crate::setting::{Mistake, Secret};

const FINAL: [u16; 1] = [400];
/// PagerDuty allows 1,024, and does not say whether of characters or bytes.
const SUMMARY_BYTES: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    routing_key: Secret,
    #[serde(default, deserialize_with = "crate::model::any_case")]
    region: Option<Region>,
    url: Option<UrlSetting>,
    #[serde(default)]
    change_events: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Region {
    Us,
    Eu,
}

pub struct PagerDuty {
    url: SecretUrl,
    routing_key: SecretString,
    cluster: Name,
}

impl Receiver for PagerDuty {
    const KIND: &str = "pagerduty";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_PAGERDUTY_KEY", "routing_key"));
    type Config = Config;

    fn validate(config: &Config) -> Result<RouteDefaults, Mistake> {
        Ok(RouteDefaults {
            min_severity: Severity::Critical,
            repeat_interval: Duration::ZERO,
            takes_changes: config.change_events,
            class: ReceiverClass::Pager,
            ..RouteDefaults::CHAT
        })
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let regional = UrlSetting::fixed(match config.region {
            Some(Region::Eu) => "https://events.eu.pagerduty.com/v2/enqueue",
            Some(Region::Us) | None => "https://events.pagerduty.com/v2/enqueue",
        });
        let routing_key = config.routing_key.read(context.variables);
        Ok(vec![Self {
            url: config.url.as_ref().unwrap_or(&regional).read("url", context)?,
            routing_key: routing_key.map_err(Mistake::at("routing_key"))?,
            cluster: context.cluster.clone(),
        }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    fn account(&self) -> &str {
        self.routing_key.expose_secret()
    }

    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let (url, events) = match message {
            Message::Incidents { notifications, .. } => {
                (self.url.expose(), notifications.iter().flat_map(|it| self.events(it)).collect())
            }
            Message::Change(change) => {
                (self.url.with_ending("/enqueue", "/change/enqueue"), vec![self.change(change)])
            }
        };
        for event in events {
            http::send(http.post(url.clone()).json(&event), &FINAL).await?;
        }
        let Message::Incidents { notifications, .. } = message else { return Ok(None) };
        Ok(notifications.last().filter(|it| was_acknowledged(it)).map(|it| {
            let [current, spare] = keys(it);
            if it.ends_acknowledgement() { spare } else { current }
        }))
    }
}

impl PagerDuty {
    fn events(&self, notification: &Notification) -> Vec<Value> {
        let [current, spare] = keys(notification);
        let bare = |action, key: &str| {
            json!({
                "routing_key": self.routing_key.expose_secret(),
                "event_action": action,
                "dedup_key": key,
            })
        };
        match notification.kind {
            NotificationKind::Acknowledged => {
                let was_handed_back =
                    notification.superseded.iter().any(|it| it.acknowledged_by.is_some());
                let keys = [Some(&current), was_handed_back.then_some(&spare)];
                keys.into_iter().flatten().map(|key| bare("acknowledge", key)).collect()
            }
            // In this order, the trouble is never without an open alert.
            _ if notification.ends_acknowledgement() => {
                vec![self.event(notification, &spare), bare("resolve", &current)]
            }
            // An attempt that seemed to fail may have opened the other.
            _ if !notification.finding.is_firing() && was_acknowledged(notification) => {
                vec![bare("resolve", &spare), self.event(notification, &current)]
            }
            _ => vec![self.event(notification, &current)],
        }
    }

    fn event(&self, Notification { finding, .. }: &Notification, key: &str) -> Value {
        let routing_key = self.routing_key.expose_secret();
        let action = if finding.is_firing() { "trigger" } else { "resolve" };
        let finding = trimmed(finding);
        let page =
            finding.page_url.iter().map(|url| json!({ "href": url, "text": "Open the incident" }));
        let links = Vec::from_iter(
            [json!({ "href": finding.url, "text": "Open in Nomad" })].into_iter().chain(page),
        );
        let mut payload = json!({
            "summary": summary(&finding.cluster, &finding.summary),
            "source": finding.cluster,
            "severity": finding.severity,
            "timestamp": finding.started_at,
            "class": finding.label(),
            "custom_details": finding,
        });
        for (field, value) in
            [("component", finding.job.or(finding.node)), ("group", finding.namespace)]
        {
            if let Some(value) = value {
                payload[field] = json!(value);
            }
        }
        json!({
            "routing_key": routing_key,
            "event_action": action,
            "dedup_key": key,
            "payload": payload,
            "client": "nomad-watchdog",
            "links": links,
        })
    }

    fn change(&self, change: &ChangeEvent) -> Value {
        json!({
            "routing_key": self.routing_key.expose_secret(),
            "payload": { "summary": summary(&self.cluster, &change.summary), "timestamp": change.at, "source": self.cluster },
            "links": [{ "href": link(&change.url), "text": "Open in Nomad" }],
        })
    }
}

/// The key of the incident's alert, and its other one. No event takes an acknowledgement back and
/// only a new alert rings, so the two take turns.
fn keys(Notification { incident, reference, .. }: &Notification) -> [String; 2] {
    let (first, second) = (incident.to_string(), format!("{incident}-again"));
    if reference.as_ref() == Some(&second) { [second, first] } else { [first, second] }
}

fn was_acknowledged(Notification { finding, superseded, reference, .. }: &Notification) -> bool {
    reference.is_some() || superseded.iter().chain([finding]).any(|it| it.acknowledged_by.is_some())
}

fn summary(cluster: &str, text: &str) -> String {
    let mut summary =
        printable(&format!("[{cluster}] {}", without_long_words(text, SUMMARY_BYTES))).into_owned();
    if summary.len() > SUMMARY_BYTES {
        summary.truncate(summary.floor_char_boundary(SUMMARY_BYTES - '…'.len_utf8()));
        summary.push('…');
    }
    summary
}
