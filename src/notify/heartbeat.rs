//! Pings a dead man's switch, which raises the alarm when the watchdog cannot.

use std::time::Duration;

use crate::http::{self, SecretUrl, client_for};

#[derive(Clone)]
pub struct Heartbeat {
    url: SecretUrl,
    http: reqwest::Client,
    pub interval: Duration,
}

impl Heartbeat {
    pub fn new(url: SecretUrl, interval: Duration) -> anyhow::Result<Self> {
        Ok(Self { http: client_for(&url)?, url, interval })
    }

    pub async fn ping(&self) -> Result<(), String> {
        http::send(self.http.get(self.url.expose()), &[])
            .await
            .map(drop)
            .map_err(|failure| failure.cause)
    }
}
