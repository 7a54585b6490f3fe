//! One receiver's worker. It sends each message once; the engine decides what is sent again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::Client;
use tracing::{debug, error, info, warn};

use super::Instance;
use crate::engine::DeliveryOutcome;
use crate::http::{Failure, client_for};
use crate::model::{Message, Name};

const LONGEST_DELAY: Duration = Duration::from_mins(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

pub struct Worker {
    name: Name,
    receiver: Instance,
    http: Client,
    /// Set while the receiver is failing.
    delays: Option<ExponentialBackoff>,
}

/// The copy starts with no backoff.
impl Clone for Worker {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            receiver: self.receiver.clone(),
            http: self.http.clone(),
            delays: None,
        }
    }
}

impl Worker {
    pub fn new(name: Name, receiver: Instance) -> anyhow::Result<Self> {
        Ok(Self { http: client_for(receiver.url())?, name, receiver, delays: None })
    }

    pub async fn deliver(&mut self, message: &Message) -> DeliveryOutcome {
        let receiver = &*self.name;
        match self.receiver.send(&self.http, message).await {
            Ok(reference) => {
                if self.delays.take().is_some() {
                    info!(receiver, "the receiver accepts notifications again");
                }
                DeliveryOutcome::Delivered { reference }
            }
            Err(Failure { cause, is_final: true, .. }) => {
                error!(receiver, "the receiver refused a notification: {cause}");
                DeliveryOutcome::Refused { cause }
            }
            Err(Failure { cause, retry_after, .. }) => {
                debug!(receiver, "a notification failed: {cause}");
                let delays = self.delays.get_or_insert_with(|| {
                    warn!(
                        receiver,
                        "cannot notify the receiver: {cause}; retrying until it is back"
                    );
                    ExponentialBuilder::new()
                        // Jitter adds up to as much again.
                        .with_max_delay(LONGEST_DELAY / 2)
                        .without_max_times()
                        .with_jitter()
                        .build()
                });
                let retry_after = delays
                    .next()
                    .max(retry_after)
                    .unwrap_or(LONGEST_DELAY)
                    .min(LONGEST_RETRY_AFTER);
                DeliveryOutcome::Failed { cause, retry_after }
            }
        }
    }
}
