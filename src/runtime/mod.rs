//! Wires the feed, the engine, the receivers and the routes together, and takes them apart again.

mod archive;
mod audit;
mod control;
mod copies;
mod copy_state;
mod cut_off;
mod driver;
mod election;
mod executor;
mod parts;
mod pauses;
mod peer;
mod recorder;
mod self_checks;
mod sources;
mod storage;
mod tasks;
mod term;
#[cfg(test)]
mod tests;
mod wait;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tracing::{info, warn};

pub use self::audit::Audit;
use self::control::Control;
use self::copies::Contact;
pub use self::copy_state::{CopyState, RELEASE};
use self::cut_off::CutOff;
use self::election::Candidate;
pub use self::executor::{Executor, Observer};
pub use self::parts::Parts;
pub use self::recorder::Recorder;
use self::storage::Store;
use self::term::{Announcer, FRAMES_QUEUED, Term};
pub use self::wait::{Audience, WaitOptions, wait};
use crate::api::{self, Access, Copies, EngineHandle, Events, Reads, Role, Sources};
use crate::config::Config;
use crate::history::History;
use crate::model::{Finding, Time};
use crate::nomad::{self, FeedStats};
use crate::store::{Election, OpenError, StateDirectory};
use crate::telemetry::traces::Traces;

/// Frames and pages that may wait for the engine before the feed has to.
pub const BATCHES_QUEUED: usize = 64;

pub fn now() -> Time {
    nomad::now()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Stop,
    /// The job's variable has changed in a way that only a new process can follow.
    Restart,
}

/// Runs until SIGINT or SIGTERM, and calls `reload` on SIGHUP. `print` gets each transition and
/// must not block.
pub async fn run(
    config: Config,
    reload: impl Fn() -> Result<Config>,
    print: impl FnMut(Finding),
) -> Result<Ending> {
    let mut control = Control::new(&config, &reload)?;
    let alone = match config.ha() {
        None => Some(Store::open_directory(&config, &control.parts.borrow().clone()).await?),
        Some(_) => None,
    };
    let is_writable = |path: PathBuf| {
        !matches!(StateDirectory::open(&path, config.cluster()), Err(OpenError::Unwritable(..)))
    };
    if !alone.as_ref().map_or_else(|| config.state_dir().is_some_and(is_writable), Option::is_some)
    {
        control.history = History::new(config.history(false)?)?;
    }
    let listen = config.listen();
    let listener = async { TcpListener::bind(&*listen.addresses()?).await };
    let listener = listener.await.with_context(|| format!("cannot listen on {listen}"))?;
    let address = listener.local_addr()?;
    info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
    let Access { token, read_token, reads, .. } = control.access.borrow().clone();
    if !address.ip().is_loopback()
        && reads != Reads::Open
        && token.is_none()
        && read_token.is_none()
    {
        warn!(
            "beyond loopback, the API and the page need a token: set api.read_token or api.token"
        );
    }

    // A certificate is more likely to have the name than the address.
    let host = listen.name().map_or(address.to_string(), |it| format!("{it}:{}", address.port()));
    let advertised = config.ha().and_then(|ha| ha.advertise);
    let own_url = advertised.unwrap_or(format!("{}://{host}", config.scheme()));
    // A browser on the same machine is the only one that such an address could mean anything to.
    control.set_own_url(
        own_url
            .replace("//0.0.0.0:", "//127.0.0.1:")
            .replace("//[::]:", "//[::1]:")
            .trim_end_matches('/')
            .into(),
    );

    let (traces, export) = Traces::start(config.traces());
    let feed = Arc::new(FeedStats::observed_by(traces.listing_observer()));
    control.traces = traces;

    let role = watch::Sender::new(Role::Undecided);
    let (engine, access) = (EngineHandle(role.subscribe()), control.access.subscribe());
    let (events, copies) = (Arc::<Events>::default(), Arc::<Copies>::default());
    tokio::spawn(api::serve(
        listener,
        Sources {
            engine,
            events: events.clone(),
            copies: copies.clone(),
            history: control.history.clone(),
            feed: feed.clone(),
            stats: control.stats.clone(),
            access,
            cluster: config.cluster(),
            shard: config.shard(),
        },
    ));

    if config.job_variable().is_some() {
        tokio::spawn(copy_state::publish(control.seen.subscribe(), EngineHandle(role.subscribe())));
    }

    let announcer = &mut Announcer { events, print };
    if let Some(ledger) = alone {
        Term { ledger, lease: None }.serve(&mut control, &role, &feed, announcer).await?;
    } else if let Some(settings) = config.ha() {
        let access = control.access.subscribe();
        let tokens = Box::new(move || access.borrow().tokens().cloned().collect());
        let election = Election { settings, client: control.client.subscribe(), own_url, tokens };
        let (cut_off, cause) = watch::channel(None);
        let (engine, parts) = (EngineHandle(role.subscribe()), control.parts.subscribe());
        let contact = Contact {
            own_url: election.own_url.clone(),
            group: api::group_of(&config.cluster(), &config.shard()),
            job: config.own_job(),
            engine: engine.clone(),
            checked_in: copies,
            parts: parts.clone(),
            others: control.others.clone(),
        };
        let (others, is_in_a_job) = (control.others.subscribe(), contact.job.is_some());
        let candidate = Candidate { election, role: &role, cut_off };
        let mut speaking = pin!(CutOff { cause, others, parts, engine, is_in_a_job }.run());
        tokio::select! {
            ended = candidate.run(&mut control, &feed, announcer) => ended?,
            failed = &mut speaking => failed?,
            never = contact.keep() => match never {},
        }
        drop(candidate);
        if control.ends_own_alert() {
            _ = tokio::time::timeout(driver::SHUTDOWN_GRACE * 2, speaking).await;
        }
    }
    export.finish().await;
    Ok(control.ending)
}
