//! ntfy, where a quiet notification replaces its incident's last. Text from jobs goes only into the body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use super::content::{Content, Format, Tone, is_loud};
use super::plain_text;
use super::receiver::{Context, Receiver, RouteDefaults, Sent, UrlSetting};
use crate::http::{self, SecretUrl};
use crate::model::{Message, Severity};
use crate::setting::{Mistake, Secret};

/// ntfy makes a file of a body over 4,096 bytes, and pushes 4,000 with the title and the link.
const FORMAT: Format = Format {
    room: 3600 - plain_text::TITLES,
    section_room: 1500,
    size: plain_text::size,
    sanitize: plain_text::without_links,
};
const FINAL: [u16; 4] = [400, 401, 403, 413];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: UrlSetting,
    token: Option<Secret>,
}

pub struct Ntfy {
    url: SecretUrl,
    token: Option<SecretString>,
}

/// Tells ntfy's answer from that of some other page.
#[derive(Deserialize)]
struct Published {
    #[serde(rename = "id")]
    _id: IgnoredAny,
}

impl Receiver for Ntfy {
    const KIND: &str = "ntfy";
    const VARIABLE: Option<(&str, &str)> = Some(("NOMAD_WATCHDOG_NTFY_URL", "url"));
    type Config = Config;

    fn validate(_: &Config) -> Result<RouteDefaults, Mistake> {
        Ok(RouteDefaults::CHAT)
    }

    fn instances(config: &Config, context: &Context) -> Result<Vec<Self>, Mistake> {
        let url = config.url.read("url", context)?.with_ending("", "");
        let topic = url.path().rsplit('/').next().unwrap_or_default();
        let is_allowed = |it: u8| it.is_ascii_alphanumeric() || b"-_".contains(&it);
        if !(1..=64).contains(&topic.len()) || !topic.bytes().all(is_allowed) {
            let message =
                "expected a URL that ends in a topic of up to 64 letters, digits, - and _";
            return Err(Mistake::new("url", message));
        }
        let token = config.token.as_ref().map(|token| token.read(context.variables));
        Ok(vec![Self { url: url.into(), token: token.transpose().map_err(Mistake::at("token"))? }])
    }

    fn url(&self) -> &SecretUrl {
        &self.url
    }

    async fn send(&self, http: &Client, message: &Message) -> Sent {
        let Message::Incidents { id, notifications } = message else { return Ok(None) };
        let mut reference = None;
        for notification in notifications {
            // A phone makes no sound for a replacement.
            let earlier = notification.reference.clone().filter(|_| !is_loud(notification));
            let sequence = reference.insert(earlier.unwrap_or_else(|| {
                format!("{:x}", xxh3_64(format!("{id} {}", notification.incident).as_bytes()))
            }));
            let content = Content::new(notification, &FORMAT);
            // Below 3, a phone makes no sound.
            let priority = match content.tone {
                Tone::Open(Severity::Critical) if is_loud(notification) => 5,
                Tone::Open(Severity::Warning) if is_loud(notification) => 3,
                _ => 2,
            };
            let mut request = http
                .post(self.url.expose())
                .header("X-Title", format!("=?UTF-8?B?{}?=", BASE64.encode(&content.headline)))
                .header("X-Priority", priority)
                .header("X-Sequence-ID", &*sequence)
                .body(plain_text::body(&content));
            if let Some((_, url)) = content.links.first() {
                request = request.header("X-Click", url);
            }
            if let Some(token) = &self.token {
                request = request.bearer_auth(token.expose_secret());
            }
            http::read_json::<Published>(http::send(request, &FINAL).await?).await?;
        }
        Ok(reference)
    }
}
