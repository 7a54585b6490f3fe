//! The generic webhook, signed as Standard Webhooks. Its body is a public interface.

use std::str::FromStr;
use std::time::SystemTime;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, StatusCode};
use serde::Serialize;

use super::trim::trimmed;
use crate::http::{self, Failure, SecretUrl};
use crate::model::{Finding, Name, Notification, NotificationKind};

const BODY_VERSION: u32 = 1;
const FINAL: [u16; 4] = [400, 410, 413, 422];

#[derive(Clone, Debug)]
pub struct Webhook {
    pub url: SecretUrl,
    pub key: Option<SigningKey>,
    pub headers: HeaderMap,
}

#[derive(Clone, Debug)]
pub struct SigningKey(Box<hmac::Key>);

impl FromStr for SigningKey {
    type Err = &'static str;

    fn from_str(secret: &str) -> Result<Self, Self::Err> {
        let bytes = BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
        let bytes = bytes.filter(|bytes| (24..=64).contains(&bytes.len()));
        let bytes = bytes.ok_or(
            "expected whsec_ and the base64 of 24 to 64 bytes, as from `openssl rand -base64 32`",
        )?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes).into()))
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

impl Webhook {
    pub(super) async fn send(
        &self,
        http: &Client,
        id: &str,
        notifications: &[Notification],
    ) -> Result<(), Failure> {
        let mut items = Vec::new();
        for Notification { incident, kind, finding, ended, .. } in notifications {
            let findings = ended.iter().chain([finding]);
            items.extend(findings.map(|finding| Item {
                finding: trimmed(finding),
                incident,
                notification: *kind,
            }));
        }
        match self.post(http, id, &items).await {
            Err(Failure { status: Some(StatusCode::PAYLOAD_TOO_LARGE), .. }) => {
                let mut outcome = Ok(());
                for (number, item) in items.iter_mut().enumerate() {
                    item.finding.evidence.truncate(1);
                    let id = format!("{id}_{number}");
                    match self.post(http, &id, std::slice::from_ref(item)).await {
                        // Nothing is sent again after a refusal, so the others must go now.
                        Err(refusal) if refusal.is_final => outcome = Err(refusal),
                        result => result?,
                    }
                }
                outcome
            }
            result => result,
        }
    }

    async fn post(&self, http: &Client, id: &str, findings: &[Item<'_>]) -> Result<(), Failure> {
        let cluster = findings.first().map(|item| &*item.finding.cluster);
        let body = serde_json::to_string(&Body { version: BODY_VERSION, cluster, findings });
        let body = body.map_err(|error| Failure::passing(error.to_string()))?;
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
        http::send(request.body(body), &FINAL).await.map(drop)
    }
}
