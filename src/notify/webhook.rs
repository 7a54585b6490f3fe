//! The generic webhook, signed as Standard Webhooks. Its body is a public interface.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, StatusCode};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use super::template::Template;
use super::trim::trimmed;
use crate::engine::ReceiverClass;
use crate::http::{self, Failure, SecretUrl};
use crate::model::{Finding, Message, Name, Notification, NotificationKind, Severity};
use crate::setting::{Mistake, Secret, Variables};

const BODY_VERSION: u32 = 1;
const FINAL: [u16; 4] = [400, 410, 413, 422];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: UrlSetting,
    secret: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    body: Option<String>,
}

pub struct Webhook {
    url: SecretUrl,
    key: Option<SigningKey>,
    headers: HeaderMap,
    template: Option<Template>,
}

struct SigningKey(hmac::Key);

impl FromStr for SigningKey {
    type Err = &'static str;

    fn from_str(secret: &str) -> Result<Self, Self::Err> {
        let bytes = BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
        let bytes = bytes.filter(|bytes| (24..=64).contains(&bytes.len()));
        let bytes = bytes.ok_or(
            "expected whsec_ and the base64 of 24 to 64 bytes, as from `openssl rand -base64 32`",
        )?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }
}

#[derive(Serialize)]
struct Body<'a> {
    version: u32,
    cluster: Option<&'a str>,
    findings: &'a [Item<'a>],
}

#[derive(Serialize)]
struct Item<'a> {
    #[serde(flatten)]
    finding: Finding,
    incident: &'a Name,
    notification: NotificationKind,
}

impl Receiver for Webhook {
    const KIND: &str = "webhook";
    type Config = Config;

    fn validate(config: &Config) -> Result<RouteDefaults, Mistake> {
        // A body of its own is for a service that people read.
        if let Some(body) = &config.body {
            return Template::new(body).map(|_| RouteDefaults::CHAT);
        }
        Ok(RouteDefaults {
            min_severity: Severity::Info,
            group_wait: Duration::ZERO,
            repeat_interval: Duration::ZERO,
            rate_limit: 500,
            batch_size: 16,
            takes_changes: false,
            class: ReceiverClass::Program,
        })
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let key = config.secret.as_ref().map(|secret| secret.parse(context.variables));
        let headers = config.headers.iter().map(|(name, it)| header(name, it, context.variables));
        Ok(vec![Self {
            url: config.url.read("url", context)?,
            key: key.transpose().map_err(Mistake::at("secret"))?,
            headers: headers.collect::<Result<_, _>>().map_err(Mistake::at("headers"))?,
            template: config.body.as_deref().map(Template::new).transpose()?,
        }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let Message::Incidents { id, notifications } = message else { return Ok(None) };
        if let Some(template) = &self.template {
            // With a template, a message has one notification.
            for notification in notifications {
                self.post_body(http, id, template.render(notification)?).await?;
            }
            return Ok(None);
        }
        let mut items = Vec::new();
        for Notification { incident, kind, finding, ended, .. } in notifications {
            // Version 1 has four kinds of notification, and a program may refuse a fifth.
            let notification = match kind {
                NotificationKind::Acknowledged => NotificationKind::Changed,
                other => *other,
            };
            let findings = ended.iter().chain([finding]);
            items.extend(findings.map(|finding| Item {
                finding: trimmed(finding),
                incident,
                notification,
            }));
        }
        match self.post(http, id, &items).await {
            // The incidents of a larger message are offered again one by one.
            Err(Failure { status: Some(StatusCode::PAYLOAD_TOO_LARGE), .. })
                if notifications.len() == 1 =>
            {
                let mut outcome = Ok(None);
                for (number, item) in items.iter_mut().enumerate() {
                    item.finding.evidence.truncate(1);
                    let id = format!("{id}_{number}");
                    match self.post(http, &id, std::slice::from_ref(item)).await {
                        // Nothing is sent again after a refusal, so the others must go now.
                        Err(refusal) if refusal.is_final => outcome = Err(refusal),
                        result => _ = result?,
                    }
                }
                outcome
            }
            result => result,
        }
    }
}

impl Webhook {
    async fn post(&self, http: &Client, id: &str, findings: &[Item<'_>]) -> Sent {
        let cluster = findings.first().map(|item| &*item.finding.cluster);
        let body = serde_json::to_string(&Body { version: BODY_VERSION, cluster, findings });
        let body = body.map_err(|error| Failure::passing(error.to_string()))?;
        self.post_body(http, id, body).await
    }

    async fn post_body(&self, http: &Client, id: &str, body: String) -> Sent {
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut request = http
            .post(self.url.expose())
            .header(CONTENT_TYPE, "application/json")
            .headers(self.headers.clone())
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        if let Some(SigningKey(key)) = &self.key {
            let signature = hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes());
            request =
                request.header("webhook-signature", format!("v1,{}", BASE64.encode(signature)));
        }
        http::send(request.body(body), &FINAL).await.map(|_| None)
    }
}

fn header(
    name: &str,
    value: &Secret,
    variables: Variables,
) -> Result<(HeaderName, HeaderValue), String> {
    let value = value.read(variables).map_err(|message| format!("{name}: {message}"))?;
    let header =
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose_secret()).ok());
    let (name, mut value) = header.ok_or_else(|| format!("{name} is not a valid header"))?;
    value.set_sensitive(true);
    Ok((name, value))
}
