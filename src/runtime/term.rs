//! One spell of watching, notifying and mending. Without `ha` it lasts as long as the process.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tracing::{debug, info, warn};

use super::archive::Archive;
use super::control::{Control, Order};
use super::driver::{Driver, Interruption};
use super::executor::{Connections, Executor, Observer};
use super::pauses::Pauses;
use super::storage::Store;
use super::tasks::Tasks;
use super::{Parts, now};
use crate::api::{EngineHandle, Events, Role};
use crate::engine::{Engine, Event, Input, Leadership, Start};
use crate::history::Mirror;
use crate::model::text::printable;
use crate::model::text::redact;
use crate::model::{Cover, Decision, Finding, ImpairmentKind, Ledger, Outcome, Time};
use crate::nomad::FeedStats;
use crate::store::{ClockReading, Lease};

/// Nomad drops a reader that is about 100 writes behind, so the feed must read on while the engine
/// is busy. This is two seconds of 5,000 events a second.
pub const FRAMES_QUEUED: usize = 4096;
const CALLS_QUEUED: usize = 16;

pub struct Term {
    pub ledger: Option<(Store, Ledger)>,
    pub lease: Option<Lease>,
}

#[derive(PartialEq, Eq)]
pub enum End {
    Stopped,
    Deposed,
}

/// Passes events on to the API's subscribers, standard output and the log.
pub struct Announcer<P> {
    pub events: Arc<Events>,
    pub print: P,
}

impl Term {
    pub async fn serve(
        self,
        control: &mut Control<'_>,
        role: &watch::Sender<Role>,
        feed_stats: &Arc<FeedStats>,
        announcer: &mut Announcer<impl FnMut(Finding)>,
    ) -> Result<End> {
        let (store, ledger) = self.ledger.unzip();
        let start = Start {
            ledger: ledger.unwrap_or_default(),
            save_interval: store.as_ref().map(Store::save_interval),
            is_elected: self.lease.is_some(),
            makes_traces: control.traces.is_on(),
            keeps_history: true,
            ..Start::default()
        };
        let Parts { settings, client, fixes, .. } = control.parts.borrow().clone();
        let has_ledger = store.is_some();
        let began_at = now();
        let mut engine = Engine::new(settings, start, began_at);
        if !has_ledger {
            let why = "it has no state directory; set --state-dir".into();
            engine.handle(now(), Input::Impairment(ImpairmentKind::LedgerUnsaved, Some(why)));
        }
        if self.lease.is_some() {
            info!(open_findings = engine.view().finding_data().count(), "leading");
        }
        let (mut connections, results) = Connections::new(client, fixes);
        connections.saver =
            store.map(|store| store.spawn(connections.results.clone(), control.stats.clone()));
        let ha = control.ha().filter(|_| !control.history.is_postgres());
        let mirror = ha.map(|ha| Mirror::new(&ha, control.client.subscribe()));
        connections.archive =
            Some(Archive::start(control.history.clone(), mirror, connections.results.clone()));
        connections.traces = control.traces.clone();
        let ((mut batch_sender, batches), (call_sender, calls)) =
            (mpsc::channel(FRAMES_QUEUED), mpsc::channel(CALLS_QUEUED));
        let executor = Executor::new(engine, announcer, Some(connections));
        let mut driver = Driver {
            executor,
            lease: self.lease,
            leadership: Leadership::Leading,
            batches,
            results,
            calls,
            last_step: (ClockReading::now(), began_at),
            pauses: Pauses::watch(),
            was_paused: false,
        };
        role.send_replace(Role::Leader(call_sender));

        let (mut tasks, mut others) = (Tasks::default(), control.others.subscribe());
        let (mut is_configured, mut losses) = (false, others.borrow().losses);
        let mut was_paused = false;
        let end = loop {
            let parts = control.parts.borrow().clone();
            tasks.feed(parts.client.clone(), parts.feed, &batch_sender, feed_stats);
            if std::mem::take(&mut was_paused) || !is_configured {
                tasks.sources(parts.client.clone(), parts.consul, &batch_sender);
            }
            if !std::mem::replace(&mut is_configured, true) {
                if let Some(connections) = &mut driver.executor.connections {
                    (connections.client, connections.peer) = (parts.client.clone(), parts.fixes);
                    connections.set_workers(parts.workers);
                    tasks.self_checks(parts.client, connections.results.clone());
                }
                driver.handle(Input::Settings(parts.settings.into()))?;
                tasks.heartbeat(parts.heartbeat, &EngineHandle(role.subscribe()), &control.stats);
            }
            let rejection = control.rejection.as_deref().map(redact);
            driver.handle(Input::Impairment(ImpairmentKind::ReloadRejected, rejection))?;
            tokio::select! {
                ended = driver.run() => match ended? {
                    Interruption::Deposed => break End::Deposed,
                    // What the old feed has yet to say is as old as the picture.
                    Interruption::Paused => {
                        (batch_sender, driver.batches) = mpsc::channel(FRAMES_QUEUED);
                        tasks.stop_feed();
                        was_paused = true;
                    }
                },
                order = control.next_order() => match order {
                    Order::Stop => break End::Stopped,
                    Order::Reloaded => is_configured = false,
                    Order::Rejected => {}
                },
                Ok(()) = others.changed() => {
                    let others = *others.borrow_and_update();
                    driver.handle(Input::Cover(others.cover))?;
                    if std::mem::replace(&mut losses, others.losses) != others.losses {
                        driver.handle(Input::CopyLost)?;
                    }
                }
                failure = tasks.failure() => return Err(failure),
            }
        };
        match end {
            End::Stopped => info!("shutting down"),
            End::Deposed => warn!("no longer the leader"),
        }
        drop(tasks);
        if control.ends_own_alert() {
            driver.handle(Input::Cover(Cover::Leaving))?;
        }
        driver.finish().await?;
        role.send_replace(Role::Undecided);
        Ok(end)
    }
}

impl<P: FnMut(Finding)> Observer for &mut Announcer<P> {
    fn observe(&mut self, event: &Event, now: Time) -> io::Result<()> {
        match event {
            Event::Finding { finding, .. } => {
                self.events.announce(finding, now);
                // What it prints is a log too, which more people may read than the task's.
                (self.print)(Finding { attachments: Vec::new(), ..finding.at(now) });
            }
            Event::Incident(change) => {
                let (incident, lead) = (&change.incident, &change.incident.lead().id);
                debug!(id = &*incident.occurrence.id, %lead, severity = %incident.severity(), end = ?incident.end, "incident");
            }
            Event::Acknowledgement(change) => {
                info!(
                    incident = &*change.incident.occurrence.id,
                    "{}",
                    printable(&change.summary())
                )
            }
            Event::Decision(decision) => log_decision(decision),
            Event::Warning(warning) => warn!("{warning}"),
            _ => {}
        }
        Ok(())
    }
}

fn log_decision(decision: &Decision) {
    let Decision { finding, action, outcome, summary, .. } = decision;
    let [namespace, job, node] =
        [&decision.namespace, &decision.job, &decision.node].map(Option::as_deref);
    if *outcome == Outcome::Failed {
        warn!(%action, %outcome, namespace, job, node, %finding, "remediation: {summary}");
    } else {
        info!(%action, %outcome, namespace, job, node, %finding, "remediation: {summary}");
    }
}
