//! Sends what the engine says is owed. Each receiver has its own worker, so none delays another.

mod webhook;

use std::time::Duration;

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::{RequestBuilder, StatusCode, Url, redirect};
use tokio::sync::mpsc;
use tracing::{debug, info, warn};

use crate::engine::DeliveryOutcome;
use crate::model::text::root_cause;
use crate::model::{Finding, Name};
use crate::nomad::{is_loopback, with_default_roots};

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_DELAY: Duration = Duration::from_mins(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct Receiver {
    pub name: Name,
    /// A secret: it is never logged.
    pub url: Url,
}

pub struct Worker {
    receiver: Receiver,
    cluster: Name,
    http: reqwest::Client,
}

enum Failure {
    Passing { cause: String, retry_after: Option<Duration> },
    Permanent { cause: String },
}

impl Worker {
    pub fn new(receiver: Receiver, cluster: Name) -> anyhow::Result<Self> {
        let mut builder = with_default_roots(reqwest::Client::builder())
            .user_agent(concat!("nomad-watchdog/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none());
        if is_loopback(&receiver.url) {
            builder = builder.no_proxy();
        }
        let http =
            builder.build().with_context(|| format!("cannot set up receiver {}", receiver.name))?;
        Ok(Self { receiver, cluster, http })
    }

    /// Sends each message once and reports how it went. The engine decides what is sent again.
    pub async fn run(
        self,
        mut messages: mpsc::Receiver<Vec<Finding>>,
        report: impl Fn(DeliveryOutcome),
    ) {
        let receiver = &*self.receiver.name;
        let mut retries = None;
        while let Some(findings) = messages.recv().await {
            let request =
                webhook::request(&self.http, &self.receiver.url, &self.cluster, &findings);
            report(match send(request).await {
                Ok(()) => {
                    if retries.take().is_some() {
                        info!(receiver, "the receiver accepts notifications again");
                    }
                    DeliveryOutcome::Delivered
                }
                Err(Failure::Permanent { cause }) => {
                    warn!(
                        receiver,
                        findings = findings.len(),
                        "the receiver refused a notification for good: {cause}"
                    );
                    DeliveryOutcome::Refused
                }
                Err(Failure::Passing { cause, retry_after }) => {
                    debug!(receiver, "a notification failed: {cause}");
                    let delays = retries.get_or_insert_with(|| {
                        warn!(
                            receiver,
                            "cannot notify the receiver: {cause}; retrying until it is back"
                        );
                        ExponentialBuilder::new()
                            .with_max_delay(LONGEST_DELAY)
                            .without_max_times()
                            .with_jitter()
                            .build()
                    });
                    let delay = delays.next().max(retry_after).unwrap_or(LONGEST_DELAY);
                    DeliveryOutcome::RetryAfter(delay.min(LONGEST_RETRY_AFTER))
                }
            });
        }
    }
}

async fn send(request: RequestBuilder) -> Result<(), Failure> {
    let response = request
        .send()
        .await
        .map_err(|error| Failure::Passing { cause: root_cause(&error), retry_after: None })?;
    let status = response.status();
    let cause = format!("it answered {status}");
    if status.is_success() {
        Ok(())
    } else if status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
    {
        let seconds = response
            .headers()
            .get("Retry-After")
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure::Passing { cause, retry_after: seconds.map(Duration::from_secs) })
    } else {
        Err(Failure::Permanent { cause })
    }
}
