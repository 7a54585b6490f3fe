//! What each receiver is still owed.
//!
//! Delivery is level-triggered: nothing is queued. Each receiver has a thread per incident that
//! records what it has acknowledged, and whatever differs from the present is sent, at least once.

mod digest;
mod fate;
mod outbox;
mod route;
mod thread;
mod threading;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::fate::{Fate, FateKind};
use self::outbox::Outbox;
pub use self::route::{Picking, Route, Selectors};
use self::thread::Thread;
use super::findings::OpenFindings;
use super::state::Cluster;
use crate::model::{ChangeEvent, Message, Name, Time};

#[derive(Debug)]
pub struct Delivery {
    /// The route's key.
    pub receiver: Name,
    pub message: Message,
    /// It must wait until the ledger is saved, for the next process to be able to follow it up.
    pub needs_ledger: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeliveryOutcome {
    Delivered {
        reference: Option<String>,
    },
    /// The receiver will never accept this message.
    Refused {
        cause: String,
    },
    Failed {
        cause: String,
        retry_after: Duration,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ReceiverStatus {
    pub name: Name,
    pub owed: usize,
    pub delivered: u64,
    pub refused: u64,
    pub retried: u64,
    pub changes_dropped: u64,
    /// Whether its last message was delivered.
    pub is_failing: bool,
    pub last_delivered_at: Option<Time>,
    pub last_error: Option<String>,
    pub last_error_at: Option<Time>,
}

impl ReceiverStatus {
    fn record(&mut self, outcome: &DeliveryOutcome, now: Time) {
        let (counter, error) = match outcome {
            DeliveryOutcome::Delivered { .. } => (&mut self.delivered, None),
            DeliveryOutcome::Refused { cause } => (&mut self.refused, Some(cause)),
            DeliveryOutcome::Failed { cause, .. } => (&mut self.retried, Some(cause)),
        };
        *counter += 1;
        self.is_failing = error.is_some();
        match error {
            Some(error) => (self.last_error, self.last_error_at) = (Some(error.clone()), Some(now)),
            None => self.last_delivered_at = Some(now),
        }
    }
}

/// One receiver's part of the ledger.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedOutbox {
    threads: BTreeMap<Name, Thread>,
    changes: Vec<ChangeEvent>,
}

#[derive(Default)]
pub struct Router {
    routes: Vec<Route>,
    outboxes: Vec<Outbox>,
}

impl Router {
    /// Receivers keep their threads by key. Those of one that is gone are dropped.
    pub fn configure(&mut self, routes: &[Route], flap_quiet: Duration, now: Time) {
        let mut old = std::mem::take(&mut self.outboxes);
        let outbox =
            |route: &Route| match old.iter().position(|outbox| outbox.route.key == route.key) {
                Some(position) => {
                    old.swap_remove(position).reconfigured(route.clone(), flap_quiet, now)
                }
                None => Outbox::new(route.clone(), flap_quiet),
            };
        self.outboxes = routes.iter().map(outbox).collect();
        self.routes = routes.to_vec();
    }

    pub fn follow(&mut self, open: &OpenFindings, cluster: &Cluster, now: Time) {
        for (outbox, route) in self.outboxes.iter_mut().zip(&self.routes) {
            outbox.follow(
                open,
                |finding| route.objection(finding, cluster, &self.routes).is_none(),
                now,
            );
            outbox.schedule();
        }
    }

    /// Returns whether any receiver wants it.
    pub fn announce(&mut self, change: &ChangeEvent, cluster: &Cluster) -> bool {
        let wants = |outbox: &&mut Outbox| {
            outbox.route.takes_changes
                && outbox
                    .route
                    .objection_to_job(
                        change.namespace.as_ref(),
                        change.job.as_ref(),
                        cluster,
                        &self.routes,
                    )
                    .is_none()
        };
        self.outboxes
            .iter_mut()
            .filter(wants)
            .map(|outbox| outbox.add_change(change.clone()))
            .count()
            > 0
    }

    pub fn poll(&mut self, open: &OpenFindings, ui_url: &str, now: Time) -> Option<Delivery> {
        self.outboxes.iter_mut().find_map(|outbox| outbox.poll(open, ui_url, now))
    }

    /// The message whose outcome is awaited.
    pub fn message_with(&self, receiver: &str) -> Option<&Message> {
        self.outboxes.iter().find(|outbox| &*outbox.route.key == receiver)?.message()
    }

    /// Returns whether the ledger has changed by it.
    pub fn conclude(&mut self, receiver: &str, outcome: DeliveryOutcome, now: Time) -> bool {
        let outbox = self.outboxes.iter_mut().find(|outbox| &*outbox.route.key == receiver);
        outbox.is_some_and(|outbox| outbox.conclude(outcome, now))
    }

    pub fn speak_only_of_blindness(&mut self, only: bool) {
        for outbox in &mut self.outboxes {
            outbox.pace.only_blindness = only;
            outbox.schedule();
        }
    }

    pub fn turn_back(&mut self, now: Time) {
        self.outboxes.iter_mut().for_each(|outbox| outbox.turn_back(now));
    }

    pub fn is_delivering(&self) -> bool {
        self.outboxes.iter().any(Outbox::is_with_receiver)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.outboxes.iter().filter_map(Outbox::deadline).min()
    }

    pub fn statuses(&self) -> Vec<ReceiverStatus> {
        self.outboxes
            .iter()
            .map(|outbox| ReceiverStatus { owed: outbox.owed(), ..outbox.status.clone() })
            .collect()
    }

    pub fn save(&self) -> BTreeMap<Name, SavedOutbox> {
        let save = |outbox: &Outbox| SavedOutbox {
            threads: outbox.threads.clone(),
            changes: outbox.changes.clone().into(),
        };
        self.outboxes.iter().map(|outbox| (outbox.route.key.clone(), save(outbox))).collect()
    }

    pub fn restore(&mut self, mut saved: BTreeMap<Name, SavedOutbox>) {
        for outbox in &mut self.outboxes {
            let saved = saved.remove(&outbox.route.key).unwrap_or_default();
            (outbox.threads, outbox.changes) = (saved.threads, saved.changes.into());
        }
    }
}
