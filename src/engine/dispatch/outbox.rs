//! One receiver's alerts, and the one message at a time that is on its way to it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::alert::Alert;
use super::alerts::{Alerts, Queue, Turn};
use super::digest::REFRESH_INTERVAL;
use super::following::Openings;
use super::pace::Pace;
use super::report::Report;
use super::{Delivery, DeliveryOutcome, ReceiverClass, ReceiverStatus, Route, is_about_blindness};
use crate::model::{
    ChangeEvent, FindingId, Message, Name, Notification, NotificationKind, Severity, Time,
};

const RATE_WINDOW: Duration = Duration::from_mins(1);
/// How long a resolution is offered that is refused, or whose receiver is no longer configured.
pub const END_KEPT: Duration = Duration::from_hours(24);
const CHANGES_KEPT: usize = 200;
/// A reminder that is repeated sooner than this, as to Alertmanager, is not worth a save.
const SHORTEST_SAVED_REMINDER: Duration = Duration::from_mins(5);

pub struct Outbox {
    pub route: Route,
    pub alerts: Alerts,
    /// Its receiver is no longer configured, and only hears how its alerts end.
    pub is_former: bool,
    /// Findings whose alerts here may have no incident to follow, though none has changed.
    pub released: BTreeSet<FindingId>,
    pub digests_refreshed_at: Time,
    /// Incidents have joined a digest since then.
    pub has_unworded_members: bool,
    pub failing_since: Option<Time>,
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
    /// The receiver has changed under it, so its outcome says nothing.
    is_void: bool,
}

impl Outbox {
    pub fn new(route: Route, pace: Pace) -> Self {
        Self {
            status: ReceiverStatus { name: route.key.clone(), ..ReceiverStatus::default() },
            route,
            alerts: Alerts::new(pace),
            is_former: false,
            released: BTreeSet::new(),
            digests_refreshed_at: Time::default(),
            has_unworded_members: false,
            failing_since: None,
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
        (self.status.name, self.route) = (route.key.clone(), route);
        self.alerts.touch_all(pace, |alert| alert.refusal = None);
        if let Some(Attempt { retry_at: Some(retry_at), .. }) = &mut self.attempt {
            *retry_at = now;
        }
    }

    pub fn turn_back(&mut self, now: Time) {
        self.alerts.touch_all(self.alerts.pace(), |alert| {
            let Alert { opened_at, ended_at, refusal, told, changes, recovery, .. } = alert;
            let times = [
                Some(opened_at),
                Some(&mut changes.0),
                Some(&mut changes.1),
                ended_at.as_mut(),
                refusal.as_mut().map(|(at, _)| at),
                told.as_mut().map(|it| &mut it.at),
                recovery.as_mut().map(|it| &mut it.confirmed_at),
            ];
            times.into_iter().flatten().for_each(|at| *at = now.min(*at));
        });
        let retry_at = self.attempt.as_mut().and_then(|attempt| attempt.retry_at.as_mut());
        let own = self.recently_sent.iter_mut().chain(retry_at).chain(&mut self.failing_since);
        let own = own.chain([&mut self.changes_due_at, &mut self.digests_refreshed_at]);
        own.for_each(|at| *at = now.min(*at));
    }

    /// Its alerts are offered afresh. With `is_awaited`, an answer to it may still come.
    pub fn drop_attempt(&mut self, is_awaited: bool) {
        self.attempt.take_if(|attempt| !is_awaited || attempt.retry_at.is_some());
        self.attempt.iter_mut().for_each(|attempt| attempt.is_void = true);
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

    /// Whether it keeps failing at a message, or has refused an incident that is still open.
    pub fn is_stuck(&self) -> bool {
        let is_refused = |(_, it): (_, &Alert)| it.refusal.is_some() && it.is_live();
        self.is_retrying() || self.alerts.iter().any(is_refused)
    }

    pub fn has_work(&self) -> bool {
        self.attempt.is_some() || self.deadline().is_some()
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
        let queues = Queue::ALL.into_iter().filter(|&queue| !self.alerts.due(queue).is_empty());
        let queue = queues.map(|queue| {
            let needs_room = queue.is_rate_limited() && queue != Queue::New;
            limited.filter(|_| needs_room).map_or(Time::default(), |&at| at + RATE_WINDOW)
        });
        [
            queue.min(),
            self.digests_due_at(),
            self.alerts.next_due_at(),
            self.next_change().map(|_| self.changes_due_at),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn digests_due_at(&self) -> Option<Time> {
        self.alerts.stale_digests.first().map(|_| self.digests_refreshed_at + REFRESH_INTERVAL)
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
        let is_unwanted = |sent: &Notification| {
            let is_reminder =
                sent.kind == NotificationKind::Reminder && sent.finding.acknowledged_by.is_none();
            self.alerts.get(&sent.incident).is_some_and(|alert| {
                let is_outdated = match alert.acknowledgement {
                    Some(_) => is_reminder,
                    None => sent.kind == NotificationKind::Acknowledged,
                };
                is_outdated || (sent.finding.is_firing() && alert.is_silenced)
            })
        };
        let is_withdrawn = |message: &Message| {
            (only_blindness && !is_about_blindness(message))
                || matches!(message, Message::Incidents { notifications, .. } if notifications.iter().any(is_unwanted))
        };
        let withdrawn = self
            .attempt
            .take_if(|it| it.retry_at.is_some_and(|at| at <= now) && is_withdrawn(&it.message));
        if withdrawn.is_some() && !self.has_work() {
            self.failing_since = None;
        }
        self.deadline().filter(|&deadline| deadline <= now)?;
        if self.attempt.is_none() {
            let change = self.next_change().filter(|_| self.changes_due_at <= now).cloned();
            let change = change.map(|change| Attempt {
                message: Message::Change(change),
                reports: Vec::new(),
                after_save: 0,
                retry_at: None,
                is_void: false,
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
        let (turns, takes_attachments) =
            (self.next_turns(ui_url, now), self.route.takes_attachments);
        let expires = self.route.class == ReceiverClass::Expiring;
        let mut id = xxhash_rust::xxh3::Xxh3::new();
        let (mut notifications, mut reports, mut after_save) = (Vec::new(), Vec::new(), 0);
        for turn in turns {
            let (key, kind) = (&turn.key, turn.kind);
            self.alerts.touch(key, |alert| {
                let last_told_at = alert.told.as_ref().map(|told| told.at);
                let times =
                    [Some(alert.opened_at), last_told_at].map(|time| time.map(Time::unix_seconds));
                id.update(
                    format!("{key} {times:?} {kind:?} {}", alert.latest.finding.label()).as_bytes(),
                );
                // Several changes can follow each other within a second.
                alert.told.iter().for_each(|told| id.update(&told.count.to_le_bytes()));
                if let Some(it) = &alert.acknowledgement {
                    id.update(format!("{} {}", it.by, it.at.unix_seconds()).as_bytes());
                }
                let mut notification = alert.notification(key, kind, is_open, now);
                let Notification { finding, superseded, ended, .. } = &mut notification;
                let shown = [finding].into_iter().chain(superseded).chain(ended);
                shown.filter(|_| !takes_attachments).for_each(|it| it.attachments.clear());
                notifications.push(notification);
                let report = alert.report_for(kind).clone();
                alert.offer(&report, kind);
                reports.push(report);
                // A reminder can be the first word of a relapse, but a refresh must not be late.
                if kind != NotificationKind::Reminder || !expires {
                    after_save = alert.changed_in.max(after_save);
                }
            });
        }
        let message =
            Message::Incidents { id: format!("msg_{:032x}", id.digest128()), notifications };
        (!reports.is_empty()).then_some(Attempt {
            message,
            reports,
            after_save,
            retry_at: None,
            is_void: false,
        })
    }

    /// Those for the next message. New incidents that the rate limit has no room for go in a digest.
    fn next_turns(&mut self, ui_url: &str, now: Time) -> Vec<Turn> {
        while self.recently_sent.pop_front_if(|at| *at + RATE_WINDOW <= now).is_some() {}
        let Route { rate_limit, batch_size, group_wait, .. } = self.route;
        let mut room = rate_limit
            .map_or(usize::MAX, |it| (it as usize).saturating_sub(self.recently_sent.len()));
        if self.digests_due_at().is_some_and(|at| at <= now) {
            self.refresh_digests(now);
        }
        self.alerts.queue_due(now, batch_size > 1 && !group_wait.is_zero());
        let new = self.alerts.due(Queue::New);
        if new.len() > room {
            let critical =
                new.iter().take_while(|turn| turn.severity() == Severity::Critical).count();
            let overflow = new.iter().skip(if critical <= room { critical } else { 0 });
            self.put_in_digest(&Vec::from_iter(overflow.map(|turn| turn.key.clone())), ui_url, now);
            self.alerts.queue_due(now, false);
        }
        if self.has_unworded_members && !self.alerts.due(Queue::Digest).is_empty() {
            self.refresh_digests(now);
            self.alerts.queue_due(now, false);
        }
        let mut turns = Vec::new();
        for queue in Queue::ALL {
            let most = if queue.is_rate_limited() { room } else { usize::MAX };
            let due = self.alerts.due(queue).iter().take(most.min(batch_size - turns.len()));
            let before = turns.len();
            turns.extend(due.cloned());
            room -= if queue.is_rate_limited() { turns.len() - before } else { 0 };
        }
        let alone =
            turns.iter().position(|it| self.alerts.get(&it.key).is_some_and(|it| it.goes_alone));
        turns.truncate(alone.map_or(batch_size, |position| position.max(1)));
        let counted =
            turns.iter().filter(|turn| rate_limit.is_some() && turn.queue.is_rate_limited());
        self.recently_sent.extend(counted.map(|_| now));
        turns
    }

    /// Returns the message whose outcome this is.
    pub fn conclude(&mut self, outcome: &DeliveryOutcome, now: Time) -> Option<Message> {
        let Attempt { message, reports, .. } = self.attempt.take().filter(|it| !it.is_void)?;
        self.status.record(outcome, now);
        self.failing_since = self.status.is_failing.then(|| self.failing_since.unwrap_or(now));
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
                self.attempt = Some(Attempt {
                    message: message.clone(),
                    reports,
                    after_save: 0,
                    retry_at,
                    is_void: false,
                });
            }
            (Message::Incidents { notifications, .. }, DeliveryOutcome::Refused { .. }) => {
                match &notifications[..] {
                    // It is not worth holding up what follows.
                    [sent] if sent.kind == NotificationKind::Acknowledged => {
                        self.settle(sent, reports[0].clone(), None, now)
                    }
                    [sent] => self.set_back(&sent.incident, now),
                    all => all
                        .iter()
                        .for_each(|it| self.alerts.touch(&it.incident, |it| it.goes_alone = true)),
                }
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
        if !self.has_work() {
            self.failing_since = None;
        }
        Some(message)
    }

    fn set_back(&mut self, key: &Name, now: Time) {
        // Nothing is owed about an incident that is over and that the receiver never took.
        let is_over =
            |it: &Alert| it.ended_at.is_some_and(|at| it.told.is_none() || at + END_KEPT <= now);
        match self.alerts.get(key).is_some_and(is_over) {
            true => _ = self.alerts.remove(key),
            false => self.alerts.touch(key, |alert| {
                alert.refusal =
                    Some((now, alert.refusal.map_or(1, |(_, count)| count.saturating_add(1))))
            }),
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
        self.note_handover(self.alerts.get(key).and_then(|it| Some(it.digest.as_ref()?.0.clone())));
        let confirm = |alert: &mut Alert| alert.confirm(sent, report, reference, now);
        match sent.kind {
            NotificationKind::Reminder
                if self.route.repeat_interval < Some(SHORTEST_SAVED_REMINDER) =>
            {
                self.alerts.touch(key, confirm)
            }
            NotificationKind::Resolved => {
                // It may have come back while its end was on the way.
                if let Some(alert) = self.alerts.remove(key).filter(Alert::is_live) {
                    let again =
                        Alert { is_flapping: alert.is_flapping, ..Alert::new(alert.latest, now) };
                    self.alerts.add(key.clone(), again);
                }
            }
            _ => self.alerts.change(key, confirm),
        }
    }
}
