//! Signals, and the configuration in force.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval};
use tracing::{error, info, warn};

use super::copies::Others;
use super::{CopyState, Ending, Parts, now};
use crate::api::Access;
use crate::config::{Config, JobVariable};
use crate::engine::Route;
use crate::history::{self, History, Location};
use crate::nomad::Client;
use crate::store::HaSettings;
use crate::telemetry::ServiceStats;
use crate::telemetry::traces::Traces;

const VARIABLE_INTERVAL: Duration = Duration::from_secs(1);
/// For a receiver that is removed to hear that its alerts end. The next process cannot reach it.
const TIME_TO_RESOLVE: Duration = Duration::from_secs(10);

pub enum Order {
    /// [`Control::parts`] has changed.
    Reloaded,
    /// [`Control::rejection`] has.
    Rejected,
    Stop,
}

pub struct Control<'a> {
    pub parts: watch::Sender<Parts>,
    /// Why the last reload was rejected.
    pub rejection: Option<String>,
    pub others: watch::Sender<Others>,
    is_empty: bool,
    pub client: watch::Sender<Client>,
    pub access: watch::Sender<Access>,
    pub stats: Arc<ServiceStats>,
    pub traces: Traces,
    pub history: History,
    pub ending: Ending,
    /// The job asks for SIGINT, where a machine that shuts down sends SIGTERM.
    is_stopped_by_nomad: bool,
    /// What has come of the job's variable.
    pub seen: watch::Sender<CopyState>,
    variable_timer: Interval,
    restart_at: Option<Instant>,
    /// What is in force again if `uninstall` gives up.
    set_aside: Option<Parts>,
    /// Where this process serves the page, for want of `api.url`.
    own_url: Option<String>,
    first: &'a Config,
    reload: &'a dyn Fn() -> Result<Config>,
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl<'a> Control<'a> {
    pub fn new(config: &'a Config, reload: &'a dyn Fn() -> Result<Config>) -> Result<Self> {
        let (interrupt, terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (hangup, parts) = (signal(SignalKind::hangup())?, Parts::new(config)?);
        config.warnings().for_each(|warning| warn!("{warning}"));
        let (client, access) =
            (watch::Sender::new(parts.client.clone()), watch::Sender::new(parts.access.clone()));
        let variable = config.job_variable().map(|(_, it)| it.fingerprint()).unwrap_or_default();
        // Nomad restarts every copy for a change there, so a slip must not keep them from starting.
        let rejection = check_environment(config).err().map(|it| it.to_string());
        rejection.iter().for_each(|why| error!("{why}; that line is left out"));
        let mut variable_timer = interval(VARIABLE_INTERVAL);
        variable_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            parts: watch::Sender::new(parts),
            rejection: rejection.clone(),
            others: watch::Sender::default(),
            is_empty: config.is_empty(),
            client,
            access,
            stats: Arc::default(),
            traces: Traces::default(),
            history: History::new(config.history(true)?)?,
            ending: Ending::Stop,
            is_stopped_by_nomad: false,
            seen: watch::Sender::new(CopyState { variable, rejection, ..CopyState::default() }),
            variable_timer,
            restart_at: None,
            set_aside: None,
            own_url: None,
            first: config,
            reload,
            interrupt,
            terminate,
            hangup,
        })
    }

    pub fn ha(&self) -> Option<HaSettings> {
        self.first.ha()
    }

    /// Whether, as it stops, it should take back having said that the watchdog is blind.
    pub fn ends_own_alert(&self) -> bool {
        self.is_stopped_by_nomad && !self.others.borrow().may_have_paged
    }

    pub fn set_own_url(&mut self, url: String) {
        self.parts.send_modify(|parts| _ = parts.settings.page_url.get_or_insert(url.clone()));
        self.own_url = Some(url);
    }

    /// Loses nothing if it is dropped.
    pub async fn next_order(&mut self) -> Order {
        loop {
            let order = tokio::select! {
                _ = self.hangup.recv() => Some(self.try_reload()),
                _ = self.variable_timer.tick(), if self.first.job_variable().is_some() => {
                    self.follow_variable()
                }
                _ = self.interrupt.recv() => {
                    self.is_stopped_by_nomad = self.first.own_job().is_some();
                    Some(Order::Stop)
                }
                _ = self.terminate.recv() => Some(Order::Stop),
            };
            if let Some(order) = order {
                return order;
            }
        }
    }

    fn try_reload(&mut self) -> Order {
        self.rejection = self.reload().err().map(|error| format!("{error:#}"));
        self.stats.reloads.record(self.rejection.is_none());
        match &self.rejection {
            None => Order::Reloaded,
            Some(error) => {
                error!("cannot reload, so the old configuration stays in force: {error}");
                Order::Rejected
            }
        }
    }

    fn follow_variable(&mut self) -> Option<Order> {
        if self.restart_at.is_some_and(|at| at <= Instant::now()) {
            self.ending = Ending::Restart;
            return Some(Order::Stop);
        }
        let (path, at_start) = self.first.job_variable().filter(|_| self.restart_at.is_none())?;
        let variable = JobVariable::read(path).ok()?;
        let (fingerprint, is_uninstalling) =
            (variable.fingerprint(), variable.is_uninstalling(now()));
        let mut seen = self.seen.borrow().clone();
        let order = if is_uninstalling != seen.is_uninstalling {
            seen.is_uninstalling = is_uninstalling;
            self.set_receivers_aside(is_uninstalling);
            Order::Reloaded
        } else if fingerprint != seen.variable {
            // Nomad is about to restart the task, and the rest may need the new environment.
            if variable.environment() != at_start.environment() {
                return None;
            }
            let order = self.try_reload();
            if self.restart_at.is_some() {
                return Some(order);
            }
            (seen.variable, seen.rejection) = (fingerprint, self.rejection.clone());
            order
        } else {
            return None;
        };
        self.seen.send_replace(seen);
        Some(order)
    }

    /// The alerts of a receiver that is removed are resolved there.
    fn set_receivers_aside(&mut self, is_uninstalling: bool) {
        let parts = self.set_aside.take().unwrap_or_else(|| self.parts.borrow().clone());
        match is_uninstalling {
            true => info!("being uninstalled: resolving open alerts, and sending no more"),
            false => info!("no longer being uninstalled"),
        }
        self.put_in_force(parts, is_uninstalling);
    }

    fn put_in_force(&mut self, mut parts: Parts, is_uninstalling: bool) {
        if is_uninstalling {
            self.set_aside = Some(parts.clone());
            // The workers stay, for a copy that comes to lead meanwhile.
            parts.settings.routes.clear();
        }
        self.parts.send_replace(parts);
    }

    pub async fn until_stop(&mut self) {
        while let Order::Reloaded | Order::Rejected = self.next_order().await {}
    }

    fn reload(&mut self) -> Result<()> {
        let new = (self.reload)()?;
        check_environment(&new)?;
        let is_in_job = self.first.job_variable().is_some();
        if is_in_job && self.needs_restart(&new)? {
            let (next, mut parts) = (Parts::new(&new)?, self.parts.borrow().clone());
            let routes = &mut parts.settings.routes;
            let before = routes.len();
            routes.retain(|old| {
                let mut staying = next.settings.routes.iter();
                let is_moved_freely = |new: &Route| new.key == old.key && !old.class.keeps_alerts();
                staying.any(|it| it.destination == old.destination || is_moved_freely(it))
            });
            let delay = if routes.len() < before { TIME_TO_RESOLVE } else { Duration::ZERO };
            self.parts.send_replace(parts);
            info!("restarting, for a change that a reload cannot make");
            self.restart_at = Some(Instant::now() + delay);
            return Ok(());
        }
        ensure!(
            new.scheme() == self.first.scheme(),
            "TLS can be turned on or off only with a restart"
        );
        ensure!(
            fixed(&new) == fixed(self.first),
            "cluster, listen, state_dir and ha can change only with a restart"
        );
        ensure!(
            is_in_job || self.is_empty || !new.is_empty(),
            "the file is empty, as it may be while it is written"
        );
        if self.changes_history(&new)? {
            warn!("changes to [history] wait for a restart");
        }
        let mut parts = Parts::new(&new)?;
        parts.settings.page_url = parts.settings.page_url.or(self.own_url.clone());
        new.warnings().for_each(|warning| warn!("{warning}"));
        self.client.send_replace(parts.client.clone());
        self.access.send_replace(parts.access.clone());
        self.put_in_force(parts, self.set_aside.is_some());
        self.is_empty = new.is_empty();
        info!("configuration reloaded");
        Ok(())
    }

    fn needs_restart(&self, new: &Config) -> Result<bool> {
        let at_start = |it: &Config| {
            let size = it.history(true).ok().map(|history| history.max_size);
            (fixed(it), it.scheme(), it.log().format, it.log().level, size)
        };
        Ok(self.changes_history(new)? || at_start(new) != at_start(self.first))
    }

    fn changes_history(&self, new: &Config) -> Result<bool> {
        let (old, next) = (self.history.settings(), new.history(true)?);
        let url = |it: &history::Settings| match &it.location {
            Location::Postgres(url) => Some(url.expose_secret().to_owned()),
            _ => None,
        };
        Ok((url(old), old.retention) != (url(&next), next.retention))
    }
}

fn check_environment(config: &Config) -> Result<()> {
    config.job_variable().map_or(Ok(()), |(_, variable)| variable.check_environment())
}

/// What no reload changes.
fn fixed(config: &Config) -> impl PartialEq + use<> {
    (config.cluster(), config.listen(), config.chosen_state_dir().map(PathBuf::from), config.ha())
}
