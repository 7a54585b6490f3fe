//! What each receiver is still owed. It sees incidents and their routing labels, never the cluster.
//!
//! Delivery is level-triggered. Each receiver has an alert per incident that records what it has
//! acknowledged, and whatever differs from the present is sent, at least once.

mod alert;
mod alerts;
mod digest;
mod following;
mod ledger;
mod matchers;
mod outbox;
mod report;
mod route;
mod silence;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::alert::Pace;
use self::following::Release;
use self::ledger::SavedReports;
pub use self::matchers::Matchers;
use self::outbox::Outbox;
use self::report::Report;
pub use self::route::{Picking, Route, Selectors};
pub use self::silence::{Silence, Silences};
pub use self::status::{NotificationOutcome, NotificationStatus};
use super::detect::{Findings, IncidentChange, Rule};
use crate::model::{ChangeEvent, FindingId, Message, Name, RoutingLabels, Table, Time};

#[derive(Debug)]
pub struct Delivery {
    /// The route's key.
    pub receiver: Name,
    pub message: Message,
    /// It must wait for the save with this number, for the next process to be able to follow it up.
    pub after_save: u64,
}

pub fn is_about_blindness(message: &Message) -> bool {
    matches!(message, Message::Incidents { notifications, .. }
        if notifications.iter().all(|it| it.finding.rule == Rule::WatchdogBlind))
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

#[derive(Default)]
pub struct Dispatcher {
    pub silences: Silences,
    outboxes: Vec<Outbox>,
    only_blindness: bool,
    /// Findings whose alerts may have no incident to follow any more.
    released: BTreeSet<FindingId>,
    /// The records of receivers that are gone.
    dropped: Vec<(Table, String)>,
    saved_reports: SavedReports,
    next_save: u64,
}

impl Dispatcher {
    /// Receivers keep their alerts by key. A new one hears of an incident when it is next followed.
    pub fn configure(&mut self, routes: &[Route], flap_quiet: Duration, now: Time) {
        let mut old = std::mem::take(&mut self.outboxes);
        for route in routes.iter().cloned() {
            let Route { group_wait, repeat_interval, .. } = route;
            let pace = Pace {
                group_wait,
                repeat_interval,
                flap_quiet,
                only_blindness: self.only_blindness,
            };
            let known = old.extract_if(.., |outbox| outbox.route.key == route.key).next();
            let mut outbox = known.unwrap_or_else(|| Outbox::new(route.clone(), pace));
            outbox.reconfigure(route, pace, now);
            outbox.alerts.next_save = self.next_save.max(1);
            self.outboxes.push(outbox);
        }
        for Outbox { route, alerts, .. } in old {
            let keys = alerts.iter().map(|(key, _)| key).chain(&alerts.unsaved);
            self.dropped.extend(keys.map(|key| (Table::Alert, format!("{}/{key}", route.key))));
            self.dropped.push((Table::Changes, route.key.to_string()));
        }
    }

    /// `resolved` are the findings that have, whether or not they led anything.
    pub fn follow<'a>(
        &mut self,
        changes: &[IncidentChange],
        resolved: impl Iterator<Item = &'a FindingId>,
        findings: &Findings,
        now: Time,
    ) {
        let mut released = std::mem::take(&mut self.released);
        if self.outboxes.is_empty() {
            return;
        }
        released.extend(resolved.cloned());
        if changes.is_empty() && released.is_empty() {
            return;
        }
        released
            .extend(changes.iter().filter_map(|it| Some(it.before.as_ref()?.lead().id.clone())));
        let open = changes
            .iter()
            .map(|it| &*it.incident)
            .filter(|it| it.end.is_none() && !it.is_silenced());
        let open: Vec<_> =
            open.map(|incident| (incident, Arc::new(Report::of(incident)))).collect();
        open.iter().for_each(|(incident, _)| _ = released.remove(&incident.lead().id));
        let release = |id: &FindingId| match findings.get(id) {
            None => Release::Resolved,
            Some(open) if open.finding.silenced_by.is_some() => Release::Silenced,
            Some(_) => Release::Folded,
        };
        let released: BTreeMap<_, _> =
            released.into_iter().map(|id| (id.clone(), release(&id))).collect();
        self.outboxes.iter_mut().for_each(|outbox| outbox.follow(&open, &released, now));
    }

    pub fn announce(&mut self, change: &ChangeEvent, labels: &RoutingLabels) {
        let (namespace, job) = (change.namespace.as_ref(), change.job.as_ref());
        for outbox in self.outboxes.iter_mut().filter(|outbox| outbox.route.takes_changes) {
            if outbox.route.objection_to_job(namespace, job, labels).is_none() {
                outbox.add_change(change.clone());
            }
        }
    }

    /// Its receiver gets no other until [`Self::conclude`].
    pub fn poll(
        &mut self,
        is_open: &dyn Fn(&FindingId) -> bool,
        ui_url: &str,
        now: Time,
    ) -> Option<Delivery> {
        self.outboxes.iter_mut().find_map(|outbox| outbox.poll(is_open, ui_url, now))
    }

    /// Returns the message whose outcome this is.
    pub fn conclude(
        &mut self,
        receiver: &Name,
        outcome: &DeliveryOutcome,
        now: Time,
    ) -> Option<Message> {
        self.outboxes
            .iter_mut()
            .find(|outbox| outbox.route.key == *receiver)?
            .conclude(outcome, now)
    }

    pub fn speak_only_of_blindness(&mut self, only_blindness: bool) {
        self.only_blindness = only_blindness;
        for Outbox { alerts, .. } in &mut self.outboxes {
            alerts.touch_all(Pace { only_blindness, ..alerts.pace() }, |_| {});
        }
    }

    pub fn turn_back(&mut self, now: Time) {
        self.outboxes.iter_mut().for_each(|outbox| outbox.turn_back(now));
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.outboxes.iter().filter_map(Outbox::deadline).chain(self.silences.next_end()).min()
    }

    pub fn receivers(&self) -> Vec<ReceiverStatus> {
        let status =
            |outbox: &Outbox| ReceiverStatus { owed: outbox.owed(), ..outbox.status.clone() };
        self.outboxes.iter().map(status).collect()
    }
}
