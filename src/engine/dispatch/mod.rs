//! What each receiver is still owed. It sees incidents and their routing labels, never the cluster.
//!
//! Delivery is level-triggered. Each receiver has an alert per incident that records what it has
//! accepted, and whatever differs from the present is sent, at least once.

mod alert;
mod alerts;
mod coverage;
mod digest;
mod following;
mod ledger;
mod maintenance;
mod matchers;
mod outbox;
mod pace;
mod receivers;
mod report;
mod route;
mod setting_aside;
mod silence;
mod silences;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::alert::Alert;
use self::following::Developments;
use self::ledger::SavedReports;
pub use self::maintenance::Maintenance;
pub use self::matchers::Matchers;
use self::outbox::Outbox;
use self::pace::Pace;
use self::report::{Report, Reports};
pub use self::route::{Picking, ReceiverClass, Route, Selectors};
pub use self::silence::{Silence, SilenceState, SilenceStatus, SilencedIncident};
pub use self::silences::Silences;
pub use self::status::{NotificationOutcome, NotificationStatus};
use super::detect::{Findings, IncidentChange, Rule, Subject};
use crate::model::{
    ChangeEvent, FindingData, FindingId, Message, Name, Resolution, RoutingLabels, Table, Time,
};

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
    /// The records of receivers that are gone.
    dropped: Vec<(Table, String)>,
    has_unsaved_routes: bool,
    saved_reports: SavedReports,
    next_save: u64,
}

impl Dispatcher {
    /// `endings` are those of the findings that have resolved or eased.
    pub fn follow(
        &mut self,
        changes: &[IncidentChange],
        endings: &BTreeMap<FindingId, Resolution>,
        findings: &Findings,
        ui_url: &str,
        now: Time,
    ) {
        let has_released = self.outboxes.iter().any(|it| !it.released.is_empty());
        if self.outboxes.is_empty() || (changes.is_empty() && endings.is_empty() && !has_released) {
            return;
        }
        let states = changes.iter().flat_map(|it| it.before.iter().chain([&it.incident]));
        let members = states.flat_map(|incident| &incident.findings);
        let silenced = members.clone().filter(|finding| finding.silenced_by.is_some());
        let jobs = BTreeSet::from_iter(silenced.filter_map(|finding| finding.job_key()));
        let parted = jobs.iter().flat_map(Subject::of_job).flat_map(|it| findings.of(&it));
        let concerned = members.map(|finding| &finding.id).chain(endings.keys()).collect();
        let open = changes.iter().map(|it| &*it.incident).filter(|it| it.end.is_none());
        let news = Developments {
            by_occurrence: open.clone().map(|it| (&it.occurrence.id, it)).collect(),
            incidents: open.map(Reports::new).collect(),
            concerned,
            parted: parted.map(|open| &open.finding.id).collect(),
            endings,
            findings,
            ui_url,
        };
        self.outboxes.iter_mut().for_each(|outbox| outbox.follow(&news, now));
    }

    /// Ends an alert that another process may have opened in any of these `states`.
    pub fn end_foreign(&mut self, states: Vec<FindingData>, is_likely: bool, now: Time) {
        let states = Vec::from_iter(states.into_iter().map(|it| Arc::new(Report::alone(it))));
        let Some(first) = states.first() else { return };
        for Outbox { route, alerts, .. } in self.outboxes.iter_mut().filter(|it| !it.is_former) {
            let key = Name::from(first.finding.id.as_str());
            let is_harmless = route.class.keeps_alerts() || is_likely;
            if is_harmless
                && alerts.get(&key).is_none()
                && states.iter().any(|it| route.objection(&it.finding).is_none())
            {
                let mut alert = Alert {
                    was_offered: true,
                    is_silenced: true,
                    unacknowledged: states.clone(),
                    ..Alert::new(first.clone(), now)
                };
                alert.end(Resolution::Recovered, now);
                alerts.add(key, alert);
            }
        }
    }

    pub fn announce(&mut self, change: &ChangeEvent, labels: &RoutingLabels) {
        let (namespace, job) = (change.namespace.as_ref(), change.job.as_ref());
        for outbox in self.outboxes.iter_mut().filter(|it| it.route.takes_changes && !it.is_former)
        {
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
        let outbox = self.outboxes.iter_mut().find(|outbox| outbox.route.key == *receiver)?;
        let message = outbox.conclude(outcome, now);
        outbox
            .released
            .extend(message.as_ref().map(|it| outbox.awaited_in(it)).unwrap_or_default());
        self.drop_finished(now);
        message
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
        self.outboxes.iter().filter_map(Outbox::deadline).min()
    }

    /// The findings that some receiver knows under this key, which may be a digest's.
    pub fn findings_under(&self, key: &Name) -> impl Iterator<Item = &FindingId> {
        let alerts = self.outboxes.iter().flat_map(|Outbox { alerts, .. }| {
            alerts.get(key).into_iter().chain(alerts.in_digest(key).map(|(_, member)| member))
        });
        alerts.filter(|alert| alert.ended_at.is_none()).map(Alert::lead)
    }

    pub fn receivers(&self) -> Vec<ReceiverStatus> {
        let status =
            |outbox: &Outbox| ReceiverStatus { owed: outbox.owed(), ..outbox.status.clone() };
        self.outboxes.iter().map(status).collect()
    }
}
