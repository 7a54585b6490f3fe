//! Alertmanager's API v2. Each instance is a receiver of its own, so one being down delays no other.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use reqwest::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::trim::{commented, trimmed};
use crate::engine::ReceiverClass;
use crate::http::{self, SecretUrl};
use crate::model::{Finding, Message, Notification, Severity, Time};
use crate::setting::Mistake;

const FINAL: [u16; 2] = [400, 422];
/// An alert that expires is announced as resolved, so it must outlast any spell without a watchdog.
const LIFETIME: Duration = Duration::from_hours(24 * 7);
const PATH: &str = "/api/v2/alerts";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: Option<UrlSetting>,
    #[serde(default)]
    urls: Vec<UrlSetting>,
}

pub struct Alertmanager {
    url: SecretUrl,
    refresh_interval: Duration,
}

impl Receiver for Alertmanager {
    const KIND: &str = "alertmanager";
    type Config = Config;

    fn validate(config: &Config) -> Result<RouteDefaults, Mistake> {
        if config.url.is_none() && config.urls.is_empty() {
            return Err(Mistake::new("urls", "give every instance's URL"));
        }
        Ok(RouteDefaults {
            min_severity: Severity::Info,
            group_wait: Duration::ZERO,
            repeat_interval: Duration::from_mins(1),
            rate_limit: 0,
            batch_size: 64,
            takes_changes: false,
            class: ReceiverClass::Expiring,
        })
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let refresh_interval = context.route.repeat_interval.unwrap_or_default();
        let first = config.url.iter().map(|url| url.read("url", context));
        let others = config.urls.iter().map(|url| url.read("urls", context));
        first.chain(others).map(|url| Ok(Self { url: url?, refresh_interval })).collect()
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let Message::Incidents { notifications, .. } = message else { return Ok(None) };
        let now = Time::from(SystemTime::now());
        let mut alerts = Vec::new();
        for Notification { incident, finding, superseded, .. } in notifications {
            let lifetime = if finding.is_firing() {
                LIFETIME.saturating_add(self.refresh_interval)
            } else {
                Duration::ZERO
            };
            let current = alert(incident, finding, now, now + lifetime);
            // An alert is its labels, so a new reason or severity is a new alert, and ends the old.
            let old = superseded.iter().map(|old| {
                let summary = format!("goes on under other labels: {}", finding.summary);
                let summary = if finding.is_firing() { summary } else { finding.summary.clone() };
                alert(
                    incident,
                    &Finding { summary, resolution: finding.resolution, ..old.clone() },
                    now,
                    now,
                )
            });
            alerts.extend(old.filter(|old| old["labels"] != current["labels"]));
            alerts.push(current);
        }
        http::send(http.post(self.url.with_ending(PATH, PATH)).json(&alerts), &FINAL)
            .await
            .map(|_| None)
    }
}

fn alert(incident: &str, finding: &Finding, now: Time, ends_at: Time) -> Value {
    let finding = trimmed(finding);
    let labels = [
        ("alertname", Some(&*finding.rule)),
        ("reason", Some(&*finding.reason)),
        ("severity", Some(finding.severity.into())),
        ("cluster", Some(&*finding.cluster)),
        ("incident", Some(incident)),
        ("namespace", finding.namespace.as_deref()),
        ("job_id", finding.job.as_deref()),
        ("task_group", finding.group.as_deref()),
        // A job's finding can move from node to node, which would make it a new alert each time.
        ("node", finding.node.as_deref().filter(|_| finding.job.is_none())),
    ];
    json!({
        "labels": labels.into_iter().filter_map(|(name, value)| Some((name, value?))).collect::<BTreeMap<_, _>>(),
        "annotations": {
            "summary": finding.summary,
            "resolution": finding.resolution.map_or("", Into::into),
            "description": finding.evidence.join("\n"),
            "attachments": finding.attachments.iter().map(|it| format!("{}:\n{}", it.title, it.text)).collect::<Vec<_>>().join("\n\n"),
            "job_meta": finding.meta.iter().map(|(key, it)| format!("{key}: {it}")).collect::<Vec<_>>().join("\n"),
            "acknowledged_by": finding.acknowledged_by.as_deref().unwrap_or_default(),
            "acknowledged_comment": finding.acknowledged_comment.as_deref().unwrap_or_default(),
            "page_url": finding.page_url.as_deref().unwrap_or_default(),
            "next_steps": finding.steps.commands().collect::<Vec<_>>().join("\n"),
            "steps": finding.steps.0.iter().map(commented).collect::<Vec<_>>().join("\n"),
        },
        // Nomad's clock can be ahead, and an alert that starts after its end is refused.
        "startsAt": finding.started_at.min(now),
        "endsAt": ends_at,
        "generatorURL": finding.url,
    })
}
