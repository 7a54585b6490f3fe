//! One receiver's alerts, and the one message at a time that is on its way to it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::alert::{Alert, Pace};
use super::alerts::Alerts;
use super::following::Openings;
use super::report::Report;
use super::{Delivery, DeliveryOutcome, ReceiverStatus, Route, is_about_blindness};
use crate::model::{ChangeEvent, FindingId, Message, Name, Notification, NotificationKind, Time};

const RATE_WINDOW: Duration = Duration::from_mins(1);
/// How long a resolution that the receiver keeps refusing is offered again.
const REFUSED_END_KEPT: Duration = Duration::from_hours(24);
const CHANGES_KEPT: usize = 200;
/// A reminder that is repeated sooner than this, as to Alertmanager, is not worth a save.
const SHORTEST_SAVED_REMINDER: Duration = Duration::from_mins(5);

pub struct Outbox {
    pub route: Route,
    pub alerts: Alerts,
    pub open_digests: BTreeSet<Name>,
    pub openings: Openings,
    pub changes: VecDeque<ChangeEvent>,
    pub has_unsaved_changes: bool,
    pub status: ReceiverStatus,
    /// When each notification of the last minute was sent.
    recently_sent: VecDeque<Time>,
    attempt: Option<Attempt>,
    changes_due_at: Time,
}

/// A message is repeated unchanged until it is answered for good, which keeps messages in order.
struct Attempt {
    message: Message,
    reports: Vec<Arc<Report>>,
    after_save: u64,
    /// `None` while it is with the receiver.
    retry_at: Option<Time>,
}

impl Outbox {
    pub fn new(route: Route, pace: Pace) -> Self {
        Self {
            status: ReceiverStatus { name: route.key.clone(), ..ReceiverStatus::default() },
            route,
            alerts: Alerts::new(pace),
            open_digests: BTreeSet::new(),
            openings: Openings::default(),
            changes: VecDeque::new(),
            has_unsaved_changes: false,
            recently_sent: VecDeque::new(),
            attempt: None,
            changes_due_at: Time::default(),
        }
    }

    /// Carries on under new settings, which may have mended whatever kept messages from arriving.
    pub fn reconfigure(&mut self, route: Route, pace: Pace, now: Time) {
        self.route = route;
        self.alerts.touch_all(pace, |alert| alert.refused_at = None);
        if let Some(Attempt { retry_at: Some(retry_at), .. }) = &mut self.attempt {
            *retry_at = now;
        }
    }

    pub fn turn_back(&mut self, now: Time) {
        self.alerts.touch_all(self.alerts.pace(), |alert| {
            let Alert { opened_at, ended_at, refused_at, told, .. } = alert;
            let times = [
                Some(opened_at),
                ended_at.as_mut(),
                refused_at.as_mut(),
                told.as_mut().map(|it| &mut it.at),
            ];
            times.into_iter().flatten().for_each(|at| *at = now.min(*at));
        });
        let retry_at = self.attempt.as_mut().and_then(|attempt| attempt.retry_at.as_mut());
        let own = self.recently_sent.iter_mut().chain(retry_at).chain([&mut self.changes_due_at]);
        own.for_each(|at| *at = now.min(*at));
    }

    pub fn add_change(&mut self, change: ChangeEvent) {
        if self.changes.len() == CHANGES_KEPT {
            self.changes.pop_back();
            self.status.changes_dropped += 1;
        }
        self.changes.push_back(change);
        self.has_unsaved_changes = true;
    }

    /// Whether a message that did not get through holds up the others.
    pub fn is_retrying(&self) -> bool {
        self.attempt.is_some() && self.status.is_failing
    }

    pub fn owed(&self) -> usize {
        let next = self.alerts.iter().filter_map(|(_, alert)| alert.next(self.alerts.pace()));
        next.filter(|(_, kind)| *kind != NotificationKind::Reminder).count()
    }

    pub fn deadline(&self) -> Option<Time> {
        if let Some(attempt) = &self.attempt {
            return attempt.retry_at;
        }
        // When the rate limit next has room. New incidents and digests need none.
        let limited = self
            .route
            .rate_limit
            .and_then(|limit| self.recently_sent.iter().nth_back(limit as usize - 1));
        let queue = self.alerts.due().next().map(|first| {
            let needs_room =
                |_: &&Time| first.is_single && self.alerts.new_incidents().next().is_none();
            limited.filter(needs_room).map_or(Time::default(), |&at| at + RATE_WINDOW)
        });
        [queue, self.alerts.next_due_at(), self.next_change().map(|_| self.changes_due_at)]
            .into_iter()
            .flatten()
            .min()
    }

    fn next_change(&self) -> Option<&ChangeEvent> {
        self.changes.front().filter(|_| !self.alerts.pace().only_blindness)
    }

    pub fn poll(
        &mut self,
        is_open: &dyn Fn(&FindingId) -> bool,
        ui_url: &str,
        now: Time,
    ) -> Option<Delivery> {
        let only_blindness = self.alerts.pace().only_blindness;
        self.attempt.take_if(|it| {
            only_blindness
                && it.retry_at.is_some_and(|at| at <= now)
                && !is_about_blindness(&it.message)
        });
        self.deadline().filter(|&deadline| deadline <= now)?;
        if self.attempt.is_none() {
            let change = self.next_change().filter(|_| self.changes_due_at <= now).cloned();
            let change = change.map(|change| Attempt {
                message: Message::Change(change),
                reports: Vec::new(),
                after_save: 0,
                retry_at: None,
            });
            self.attempt = self.next_notifications(is_open, ui_url, now).or(change);
        }
        let attempt = self.attempt.as_mut()?;
        attempt.retry_at = None;
        let (receiver, message) = (self.route.key.clone(), attempt.message.clone());
        Some(Delivery { receiver, message, after_save: std::mem::take(&mut attempt.after_save) })
    }

    fn next_notifications(
        &mut self,
        is_open: &dyn Fn(&FindingId) -> bool,
        ui_url: &str,
        now: Time,
    ) -> Option<Attempt> {
        while self.recently_sent.pop_front_if(|at| *at + RATE_WINDOW <= now).is_some() {}
        let Route { rate_limit, batch_size, group_wait, .. } = self.route;
        let room =
            rate_limit.map(|limit| (limit as usize).saturating_sub(self.recently_sent.len()));
        self.alerts.queue_due(now, batch_size > 1 && !group_wait.is_zero());
        if room.is_some_and(|room| self.alerts.new_incidents().nth(room).is_some()) {
            self.put_in_digest(&Vec::from_iter(self.alerts.new_incidents().cloned()), ui_url, now);
            self.alerts.queue_due(now, false);
        }
        let digests = self.alerts.due().take_while(|turn| !turn.is_single).count();
        let count = room.map_or(batch_size, |room| batch_size.min(room + digests));

        let mut id = xxhash_rust::xxh3::Xxh3::new();
        let (mut notifications, mut reports, mut after_save) = (Vec::new(), Vec::new(), 0);
        for turn in Vec::from_iter(self.alerts.due().take(count).cloned()) {
            let (key, kind) = (&turn.key, turn.kind);
            self.alerts.touch(key, |alert| {
                alert.was_offered = true;
                let last_told_at = alert.told.as_ref().map(|told| told.at);
                let times =
                    [Some(alert.opened_at), last_told_at].map(|time| time.map(Time::unix_seconds));
                id.update(
                    format!("{key} {times:?} {kind:?} {}", alert.latest.finding.label()).as_bytes(),
                );
                notifications.push(alert.notification(key, kind, is_open, now));
                reports.push(alert.latest.clone());
                if kind != NotificationKind::Reminder {
                    after_save = alert.changed_in.max(after_save);
                }
            });
        }
        self.recently_sent.extend(notifications.iter().filter(|_| room.is_some()).map(|_| now));
        let message =
            Message::Incidents { id: format!("msg_{:032x}", id.digest128()), notifications };
        (!reports.is_empty()).then_some(Attempt { message, reports, after_save, retry_at: None })
    }

    /// Returns the message whose outcome this is.
    pub fn conclude(&mut self, outcome: &DeliveryOutcome, now: Time) -> Option<Message> {
        let Attempt { message, reports, .. } = self.attempt.take()?;
        self.status.record(outcome, now);
        match (&message, outcome) {
            // A change event that does not get through must not hold up a page.
            (Message::Change(_), DeliveryOutcome::Failed { retry_after, .. }) => {
                self.changes_due_at = now + *retry_after;
            }
            (Message::Change(_), _) => {
                self.has_unsaved_changes = self.changes.pop_front().is_some()
            }
            (Message::Incidents { .. }, DeliveryOutcome::Failed { retry_after, .. }) => {
                let retry_at = Some(now + *retry_after);
                self.attempt =
                    Some(Attempt { message: message.clone(), reports, after_save: 0, retry_at });
            }
            (Message::Incidents { notifications, .. }, DeliveryOutcome::Refused { .. }) => {
                notifications.iter().for_each(|sent| self.set_back(&sent.incident, now));
            }
            (
                Message::Incidents { notifications, .. },
                DeliveryOutcome::Delivered { reference },
            ) => {
                for (sent, report) in notifications.iter().zip(reports) {
                    self.settle(sent, report, reference.clone(), now);
                }
            }
        }
        Some(message)
    }

    fn set_back(&mut self, key: &Name, now: Time) {
        // Nothing is owed about an incident that is over and that the receiver never took.
        let is_over = |it: &Alert| {
            it.ended_at.is_some_and(|at| it.told.is_none() || at + REFUSED_END_KEPT <= now)
        };
        match self.alerts.get(key).is_some_and(is_over) {
            true => _ = self.alerts.remove(key),
            false => self.alerts.touch(key, |alert| alert.refused_at = Some(now)),
        }
    }

    fn settle(
        &mut self,
        sent: &Notification,
        report: Arc<Report>,
        reference: Option<String>,
        now: Time,
    ) {
        let key = &sent.incident;
        let acknowledge = |alert: &mut Alert| alert.acknowledge(sent, report, reference, now);
        match sent.kind {
            NotificationKind::Reminder
                if self.route.repeat_interval < Some(SHORTEST_SAVED_REMINDER) =>
            {
                self.alerts.touch(key, acknowledge)
            }
            NotificationKind::Resolved => {
                // It may have come back while its end was on the way.
                if let Some(alert) = self.alerts.remove(key).filter(Alert::is_live) {
                    let again =
                        Alert { is_flapping: alert.is_flapping, ..Alert::new(alert.latest, now) };
                    self.alerts.add(key.clone(), again);
                }
            }
            _ => self.alerts.change(key, acknowledge),
        }
    }
}
