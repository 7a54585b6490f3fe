//! One spell of watching, notifying and mending. Without `ha` it lasts as long as the process.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tracing::{debug, info, warn};

use super::control::{Control, Order};
use super::driver::Driver;
use super::executor::{Connections, Executor, Observer};
use super::now;
use super::storage::Store;
use super::tasks::Tasks;
use crate::api::{EngineHandle, Events, Role};
use crate::engine::{Engine, Event, Input, Leadership, Start};
use crate::model::{Decision, Finding, Ledger, Outcome, Time};
use crate::nomad::FeedStats;
use crate::store::Lease;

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
            makes_traces: control.traces.is_on(),
            ..Start::default()
        };
        let engine = Engine::new(control.parts.settings.clone(), start, now());
        if self.lease.is_some() {
            info!(open_findings = engine.view().finding_data().count(), "leading");
        }
        let (mut connections, results) =
            Connections::new(control.parts.client.clone(), control.parts.fixes.clone());
        connections.saver =
            store.map(|store| store.spawn(connections.results.clone(), control.stats.clone()));
        connections.traces = control.traces.clone();
        let ((batch_sender, batches), (call_sender, calls)) =
            (mpsc::channel(FRAMES_QUEUED), mpsc::channel(CALLS_QUEUED));
        let executor = Executor::new(engine, announcer, Some(connections));
        let mut driver = Driver {
            executor,
            lease: self.lease,
            leadership: Leadership::Leading,
            batches,
            results,
            calls,
        };
        role.send_replace(Role::Leader(call_sender));

        let mut tasks = Tasks::default();
        let end = loop {
            let parts = control.parts.clone();
            if let Some(connections) = &mut driver.executor.connections {
                (connections.client, connections.peer) = (parts.client.clone(), parts.fixes);
                connections.set_workers(parts.workers);
            }
            driver.handle(Input::Settings(parts.settings.into()))?;
            tasks.feed(parts.client, parts.feed, &batch_sender, feed_stats);
            tasks.heartbeat(parts.heartbeat, &EngineHandle(role.subscribe()), &control.stats);
            tokio::select! {
                ended = driver.run() => break ended.map(|()| End::Deposed)?,
                order = control.next_order() => if let Order::Stop = order { break End::Stopped },
                failure = tasks.failure() => return Err(failure),
            }
        };
        match end {
            End::Stopped => info!("shutting down"),
            End::Deposed => warn!("no longer the leader"),
        }
        drop(tasks);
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
                (self.print)(finding.at(now));
            }
            Event::Incident(change) => {
                let (incident, lead) = (&change.incident, &change.incident.lead().id);
                debug!(id = &*incident.occurrence.id, %lead, severity = %incident.severity(), end = ?incident.end, "incident");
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
