//! Waits, as a standby, until this process holds the lock.

use std::time::Duration;

use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use secrecy::SecretString;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::lease::{ClockReading, Lease};
use crate::http::Advertisement;
use crate::model::Name;
use crate::nomad::{Client, Error, Items, LockStatus, VariablePath};

/// A standby asks again this often even if nothing wakes it, as after a snapshot restore.
const WAIT: Duration = Duration::from_secs(15);
/// All standbys wake at once. Spread over this long, nearly all find the lock taken without a write.
const JITTER: Duration = Duration::from_millis(900);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaSettings {
    pub namespace: Name,
    /// The shard's variables are below this.
    pub path: String,
    pub lock_ttl: Duration,
    /// Where others reach this process's API, if not where it listens.
    pub advertise: Option<String>,
}

impl HaSettings {
    /// Renewing a lock that nobody holds under this ID needs write access, and writes nothing.
    pub async fn check_access(&self, client: &Client) -> Result<(), Error> {
        self.variable("lock").renew(client, &uuid::Uuid::nil().to_string()).await.map(drop)
    }

    pub fn variable(&self, name: &str) -> VariablePath {
        VariablePath { namespace: self.namespace.clone(), path: format!("{}/{name}", self.path) }
    }
}

pub struct Election {
    pub settings: HaSettings,
    pub client: watch::Receiver<Client>,
    pub own_url: String,
    /// The API's tokens as they are now, which vouch for that URL.
    pub tokens: Box<dyn Fn() -> Vec<SecretString>>,
}

enum Round {
    Won(ClockReading),
    Lost,
    Unsupported,
}

impl Election {
    /// `on_standby` gets the leader's URL, if there is one, whenever that may have changed.
    /// `on_cut_off` is called whenever the lock cannot be reached.
    pub async fn win(
        &self,
        mut on_standby: impl FnMut(Option<Advertisement>),
        on_cut_off: impl Fn(&Error),
    ) -> Result<Lease> {
        // With an ID of our own choosing, a request whose answer was lost is settled by the next.
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes())
            .into_uuid()
            .to_string();
        let (mut index, mut delays, mut known_leader) = (0, None, None);
        loop {
            let round = async {
                let round = self.contend(&id).await?;
                if matches!(round, Round::Lost) {
                    let leader = self.leader(&mut index, Duration::ZERO).await?;
                    let url = leader.as_ref().map(|leader| leader.url.clone());
                    if known_leader.replace(url.clone()) != Some(url.clone()) {
                        info!(leader = url, "standing by");
                    }
                    on_standby(leader);
                    delays = None;
                    // The lock may have come free between the attempt and that read.
                    if self.lock().renew(&self.client(), &id).await? == LockStatus::Taken {
                        self.leader(&mut index, WAIT).await?;
                    }
                }
                Ok::<_, Error>(round)
            };
            match round.await {
                Ok(Round::Won(at)) => {
                    return Ok(Lease::hold(
                        self.lock(),
                        id,
                        self.settings.lock_ttl,
                        at,
                        self.client.clone(),
                    ));
                }
                Ok(Round::Unsupported) => bail!(
                    "ha needs Nomad 1.7 or later: this one has no locks, and would let every watchdog lead; \
                     turn ha.enabled off and run a single watchdog"
                ),
                Ok(Round::Lost) => sleep(JITTER.mul_f64(fastrand::f64())).await,
                Err(error) => {
                    on_cut_off(&error);
                    let delays = delays.get_or_insert_with(|| {
                        warn!("cannot see Nomad: {error}; retrying until it is back");
                        let delays =
                            ExponentialBuilder::new().with_min_delay(Duration::from_millis(250));
                        delays
                            .with_max_delay(Duration::from_secs(3))
                            .without_max_times()
                            .with_jitter()
                            .build()
                    });
                    sleep(delays.next().unwrap_or(WAIT)).await;
                }
            }
        }
    }

    /// Brings the proofs in the lock that is held under `id` up to date with the tokens.
    pub async fn advertise(&self, id: &str) -> Result<(), Error> {
        let (lock, client, items) = (self.lock(), self.client(), self.items());
        let stored = lock.read(&client).await?.unwrap_or_default().items;
        // Acquiring replaces the items of one's own lock, but would also take one that is free.
        if stored.get("proofs") != items.get("proofs")
            && lock.renew(&client, id).await? == LockStatus::Ours
        {
            lock.acquire(&client, id, self.settings.lock_ttl, &items).await?;
        }
        Ok(())
    }

    fn items(&self) -> Items {
        let Advertisement { url, proofs } = Advertisement::new(&self.own_url, &(self.tokens)());
        // Nomad skips a write that changes nothing, and standbys would then not wake.
        let term = format!("{:016x}", fastrand::u64(..));
        Items::from([("leader".into(), url), ("proofs".into(), proofs), ("term".into(), term)])
    }

    fn lock(&self) -> VariablePath {
        self.settings.variable("lock")
    }

    fn client(&self) -> Client {
        self.client.borrow().clone()
    }

    async fn contend(&self, id: &str) -> Result<Round, Error> {
        let (lock, client, asked_at) = (self.lock(), self.client(), ClockReading::now());
        let mut status = lock.renew(&client, id).await?;
        if status == LockStatus::Free {
            status = lock.acquire(&client, id, self.settings.lock_ttl, &self.items()).await?;
        }
        Ok(match status {
            LockStatus::Ours => Round::Won(asked_at),
            LockStatus::Unsupported => Round::Unsupported,
            LockStatus::Taken | LockStatus::Free => Round::Lost,
        })
    }

    /// Who took the lock last, after waiting up to `wait` for that to change.
    async fn leader(
        &self,
        index: &mut u64,
        wait: Duration,
    ) -> Result<Option<Advertisement>, Error> {
        let started = Instant::now();
        let variable = match wait.is_zero() {
            true => self.lock().read(&self.client()).await?,
            false => self.lock().watch(&self.client(), *index, wait).await?,
        };
        let new_index = variable.as_ref().map_or(0, |variable| variable.modify_index);
        // A proxy that ignores the wait must not turn this into a busy loop.
        if !wait.is_zero() && new_index == *index {
            sleep(Duration::from_secs(1).saturating_sub(started.elapsed())).await;
        }
        *index = new_index;
        let mut items = variable.unwrap_or_default().items;
        let url = items.remove("leader").filter(|url| *url != self.own_url);
        Ok(url.map(|url| Advertisement { url, proofs: items.remove("proofs").unwrap_or_default() }))
    }
}
