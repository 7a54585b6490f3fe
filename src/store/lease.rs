//! The lock, while this process holds it.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::sleep;
use tracing::warn;

use crate::engine::Leadership;
use crate::model::{Blindness, Sight};
use crate::nomad::{Client, Error, LockStatus, VariablePath};

const RETRY: Duration = Duration::from_millis(500);

/// By two clocks: the monotonic one stops while a machine is suspended, and the other can be set back.
#[derive(Clone, Copy, Debug)]
pub struct ClockReading(Instant, SystemTime);

impl ClockReading {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

#[derive(Clone, Debug)]
enum Renewal {
    /// `asked_at` is when the last request that succeeded was sent.
    Held {
        asked_at: ClockReading,
        error: Option<Error>,
    },
    Lost,
}

pub struct Lease {
    lock: VariablePath,
    id: String,
    ttl: Duration,
    client: watch::Receiver<Client>,
    renewal: watch::Receiver<Renewal>,
    renewer: AbortHandle,
}

impl Lease {
    pub(super) fn hold(
        lock: VariablePath,
        id: String,
        ttl: Duration,
        asked_at: ClockReading,
        client: watch::Receiver<Client>,
    ) -> Self {
        let (sender, renewal) = watch::channel(Renewal::Held { asked_at, error: None });
        let renewer = tokio::spawn(renew(lock.clone(), id.clone(), ttl, client.clone(), sender))
            .abort_handle();
        Self { lock, id, ttl, client, renewal, renewer }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Nomad passes a lock on no sooner than twice its TTL after the last renewal, so this stops
    /// saying `Leading` a whole TTL before another process can.
    pub fn leadership(&self) -> Leadership {
        match &*self.renewal.borrow() {
            Renewal::Lost => Leadership::Lost,
            Renewal::Held { asked_at, .. } if asked_at.elapsed() < self.ttl => Leadership::Leading,
            Renewal::Held { error, .. } => Leadership::InDoubt(Sight::Blind {
                reason: error.as_ref().map_or(Blindness::Stale, Error::blindness),
                detail: format!(
                    "it cannot renew its lock: {}",
                    error.as_ref().map_or("it was paused".into(), Error::to_string)
                ),
            }),
        }
    }

    /// Releasing a lock that has expired would strip the next holder of it, so that is left to Nomad.
    pub async fn release(self) {
        self.renewer.abort();
        let client = self.client.borrow().clone();
        if self.leadership() == Leadership::Leading
            && let Err(error) = self.lock.release(&client, &self.id).await
        {
            warn!("cannot release the lock, so a standby takes over only when it expires: {error}");
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewer.abort();
    }
}

async fn renew(
    lock: VariablePath,
    id: String,
    ttl: Duration,
    client: watch::Receiver<Client>,
    renewal: watch::Sender<Renewal>,
) {
    let mut pause = ttl / 4;
    loop {
        sleep(pause).await;
        let (client, asked_at) = (client.borrow().clone(), ClockReading::now());
        pause = match lock.renew(&client, &id).await {
            Ok(LockStatus::Ours) => {
                renewal.send_replace(Renewal::Held { asked_at, error: None });
                ttl / 4
            }
            Ok(_) => return renewal.send_modify(|renewal| *renewal = Renewal::Lost),
            Err(cause) => {
                renewal.send_modify(|renewal| {
                    if let Renewal::Held { error, .. } = renewal {
                        *error = Some(cause);
                    }
                });
                RETRY
            }
        };
    }
}
