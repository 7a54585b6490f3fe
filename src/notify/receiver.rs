//! What each kind of receiver implements.

use std::time::Duration;

use reqwest::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::engine::{ReceiverClass, Route};
use crate::http::{Failure, SecretUrl};
use crate::model::{Message, Name, Severity};
use crate::setting::{Mistake, Secret, Variables};

pub trait Receiver: Sized + Send + Sync + 'static {
    /// The value of `kind`.
    const KIND: &str;
    /// A variable that sets one up without a file, and the key that it stands for.
    const VARIABLE: Option<(&str, &str)> = None;

    /// The keys that only this kind has.
    type Config: DeserializeOwned + Send + Sync;

    /// Checks what can be checked without reading a secret, and says how it is routed by default.
    fn validate(config: &Self::Config) -> Result<RouteDefaults, Mistake>;

    /// Reads the secrets. Each of several instances is sent everything, by a worker of its own.
    fn instances(config: &Self::Config, context: &Context) -> Result<Vec<Self>, Mistake>;

    /// Decides whether requests go through a proxy.
    fn url(&self) -> &SecretUrl;

    /// What tells it from others at the same URL. Only a hash of it is kept.
    fn account(&self) -> &str {
        ""
    }

    /// Makes one attempt.
    fn send(&self, http: &Client, message: &Message) -> impl Future<Output = Sent> + Send;
}

/// The receiver's own name for the message, if it has one. Later notifications bring it back.
pub type Sent = Result<Option<String>, Failure>;

/// See [`Route`]. A zero means no wait, no reminders or no limit.
pub struct RouteDefaults {
    pub min_severity: Severity,
    pub group_wait: Duration,
    pub repeat_interval: Duration,
    pub rate_limit: u32,
    pub batch_size: usize,
    pub takes_changes: bool,
    pub class: ReceiverClass,
}

impl RouteDefaults {
    /// For a receiver that people read.
    pub const CHAT: Self = Self {
        min_severity: Severity::Warning,
        group_wait: Duration::from_secs(10),
        repeat_interval: Duration::from_hours(24),
        rate_limit: 10,
        batch_size: 1,
        takes_changes: false,
        class: ReceiverClass::Chat,
    };
}

pub struct Context<'a> {
    pub cluster: &'a Name,
    pub route: &'a Route,
    pub variables: Variables<'a>,
}

/// A key that holds a URL. One that is written out is checked along with the file.
#[derive(Deserialize)]
#[serde(try_from = "Secret")]
pub struct UrlSetting(Secret);

impl TryFrom<Secret> for UrlSetting {
    type Error = String;

    fn try_from(secret: Secret) -> Result<Self, String> {
        if let Secret::Text(_) = secret {
            secret.parse::<SecretUrl>(&|_| None)?;
        }
        Ok(Self(secret))
    }
}

impl UrlSetting {
    pub fn fixed(url: &str) -> Self {
        Self(Secret::Text(url.into()))
    }

    pub fn read(&self, key: &str, context: &Context) -> Result<SecretUrl, Mistake> {
        self.0.parse(context.variables).map_err(Mistake::at(key))
    }
}
