//! Wires the feed, the engine, the receivers and the routes together, and takes them apart again.

mod audit;
mod control;
mod driver;
mod executor;
mod parts;
mod peer;
mod storage;
mod tasks;
mod term;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

pub use self::audit::Audit;
use self::control::Control;
pub use self::executor::{Executor, Observer};
pub use self::parts::Parts;
use self::storage::Store;
pub use self::term::FRAMES_QUEUED;
use self::term::{Announcer, End, Term};
use crate::api::{self, EngineHandle, Events, Role, Sources};
use crate::config::Config;
use crate::engine::Leadership;
use crate::model::{Finding, Ledger, Time};
use crate::nomad::{self, FeedStats};
use crate::store::{Election, Fenced, Lease, VariableStore};
use crate::telemetry::traces::Traces;

/// Frames and pages that may wait for the engine before the feed has to.
pub const BATCHES_QUEUED: usize = 64;
const CLAIM_RETRY: Duration = Duration::from_secs(1);

pub fn now() -> Time {
    nomad::now()
}

/// Runs until SIGINT or SIGTERM, and calls `reload` on SIGHUP. `print` gets each transition and
/// must not block.
pub async fn run(
    config: Config,
    reload: impl Fn() -> Result<Config>,
    print: impl FnMut(Finding),
) -> Result<()> {
    let mut control = Control::new(&config, &reload)?;
    let alone = config.ha().is_none().then(|| Store::open_directory(&config)).transpose()?;
    let listener = TcpListener::bind(config.listen())
        .await
        .with_context(|| format!("cannot listen on {}", config.listen()))?;
    let address = listener.local_addr()?;
    info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");

    let (traces, export) = Traces::start(config.traces());
    let feed = Arc::new(FeedStats::observed_by(traces.listing_observer()));
    control.traces = traces;

    let role = watch::Sender::new(Role::Undecided);
    let (engine, access) = (EngineHandle(role.subscribe()), control.access.subscribe());
    let events = Arc::<Events>::default();
    tokio::spawn(api::serve(
        listener,
        Sources {
            engine,
            events: events.clone(),
            feed: feed.clone(),
            stats: control.stats.clone(),
            access,
            cluster: config.cluster(),
            shard: config.shard(),
        },
    ));

    let announcer = &mut Announcer { events, print };
    if let Some(ledger) = alone {
        Term { ledger, lease: None }.serve(&mut control, &role, &feed, announcer).await?;
    } else if let Some(settings) = config.ha() {
        let own_url = settings.advertise.clone().unwrap_or_else(|| format!("http://{address}"));
        let election = Election { settings, client: control.client.subscribe(), own_url };
        loop {
            let Some((lease, store, ledger)) = take_over(&election, &role, &mut control).await?
            else {
                break;
            };
            let term =
                Term { ledger: Some((Store::Variables(store.into()), ledger)), lease: Some(lease) };
            if term.serve(&mut control, &role, &feed, announcer).await? == End::Stopped {
                break;
            }
        }
    }
    export.finish().await;
    Ok(())
}

/// Stands by until this process has both the lock and the ledger, or is told to stop.
async fn take_over(
    election: &Election,
    role: &watch::Sender<Role>,
    control: &mut Control<'_>,
) -> Result<Option<(Lease, VariableStore, Ledger)>> {
    loop {
        let on_standby = |leader| _ = role.send_replace(Role::Standby { leader });
        let lease = tokio::select! {
            lease = election.win(on_standby, || _ = role.send_replace(Role::Undecided)) => lease?,
            () = control.until_stop() => return Ok(None),
        };
        role.send_replace(Role::Standby { leader: None });
        let end = tokio::select! {
            claimed = claim_ledger(election, &lease) => match claimed {
                Ok(Some((store, ledger))) => return Ok(Some((lease, store, ledger))),
                Ok(None) => continue,
                Err(error) => Err(error),
            },
            () = control.until_stop() => Ok(None),
        };
        _ = timeout(driver::SHUTDOWN_GRACE, lease.release()).await;
        return end;
    }
}

/// `None` if the lease runs out first.
async fn claim_ledger(
    election: &Election,
    lease: &Lease,
) -> Result<Option<(VariableStore, Ledger)>> {
    let mut has_warned = false;
    while lease.leadership() == Leadership::Leading {
        match VariableStore::claim(&election.settings, election.client.clone(), lease).await {
            Ok(claimed) => return Ok(Some(claimed)),
            Err(error) if error.is::<Fenced>() => {}
            Err(error) if !error.is::<nomad::Error>() => return Err(error),
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                warn!("cannot take the ledger over: {error}; retrying")
            }
            Err(_) => {}
        }
        sleep(CLAIM_RETRY).await;
    }
    Ok(None)
}
