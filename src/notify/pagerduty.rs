//! PagerDuty's Events API v2.

use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::trim::{link, trimmed, without_long_words};
use crate::http::{self, Failure, SecretUrl};
use crate::model::text::printable;
use crate::model::{ChangeEvent, Name, Notification};

const FINAL: [u16; 1] = [400];
/// PagerDuty allows 1,024, and does not say whether of characters or bytes.
const SUMMARY_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct PagerDuty {
    pub url: SecretUrl,
    pub routing_key: SecretString,
    pub cluster: Name,
}

impl PagerDuty {
    pub(super) async fn send(
        &self,
        http: &Client,
        notifications: &[Notification],
    ) -> Result<(), Failure> {
        for notification in notifications {
            http::send(http.post(self.url.expose()).json(&self.event(notification)), &FINAL)
                .await?;
        }
        Ok(())
    }

    fn event(&self, Notification { incident, finding, .. }: &Notification) -> Value {
        let routing_key = self.routing_key.expose_secret();
        if !finding.is_firing() {
            return json!({ "routing_key": routing_key, "event_action": "resolve", "dedup_key": incident });
        }
        let finding = trimmed(finding);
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
            "event_action": "trigger",
            "dedup_key": incident,
            "payload": payload,
            "client": "nomad-watchdog",
            "links": [{ "href": finding.url, "text": "Open in Nomad" }],
        })
    }

    pub(super) async fn send_change(
        &self,
        http: &Client,
        change: &ChangeEvent,
    ) -> Result<(), Failure> {
        let event = json!({
            "routing_key": self.routing_key.expose_secret(),
            "payload": { "summary": summary(&self.cluster, &change.summary), "timestamp": change.at, "source": self.cluster },
            "links": [{ "href": link(&change.url), "text": "Open in Nomad" }],
        });
        http::send(
            http.post(self.url.with_ending("/enqueue", "/change/enqueue")).json(&event),
            &FINAL,
        )
        .await
        .map(drop)
    }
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
