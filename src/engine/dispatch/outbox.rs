//! One receiver's threads, and the one message at a time that is on its way to it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::thread::{Account, Pace, Thread};
use super::threading::account_of;
use super::{Delivery, DeliveryOutcome, ReceiverStatus, Route};
use crate::engine::findings::OpenFindings;
use crate::model::{ChangeEvent, FindingId, Message, Name, NotificationKind, Time};

const RATE_WINDOW: Duration = Duration::from_mins(1);
/// How long a resolution that the receiver keeps refusing is offered again.
const REFUSED_END_KEPT: Duration = Duration::from_hours(24);
const CHANGES_KEPT: usize = 200;

pub struct Outbox {
    pub route: Route,
    pub pace: Pace,
    /// By incident key.
    pub threads: BTreeMap<Name, Thread>,
    /// A thread keeps the key of its first lead. These have another lead by now, and are by that.
    pub inherited_keys: BTreeMap<FindingId, Name>,
    pub changes: VecDeque<ChangeEvent>,
    /// When the incidents of late opened, by their lead.
    pub openings: BTreeMap<FindingId, Vec<Time>>,
    pub status: ReceiverStatus,
    /// When each notification of the last minute was sent.
    recently_sent: VecDeque<Time>,
    attempt: Option<Attempt>,
    changes_due_at: Time,
    /// Worked out on each change, so that asking for it costs nothing.
    deadline: Option<Time>,
}

/// A message is repeated unchanged until it is answered for good, which keeps messages in order.
struct Attempt {
    message: Message,
    accounts: Vec<Account>,
    /// `None` while it is with the receiver.
    retry_at: Option<Time>,
}

impl Outbox {
    pub fn new(route: Route, flap_quiet: Duration) -> Self {
        Self {
            pace: Pace {
                group_wait: route.group_wait,
                repeat_interval: route.repeat_interval,
                flap_quiet,
                only_blindness: false,
            },
            status: ReceiverStatus { name: route.key.clone(), ..ReceiverStatus::default() },
            route,
            threads: BTreeMap::new(),
            inherited_keys: BTreeMap::new(),
            changes: VecDeque::new(),
            openings: BTreeMap::new(),
            recently_sent: VecDeque::new(),
            attempt: None,
            changes_due_at: Time::default(),
            deadline: None,
        }
    }

    /// Carries on under new settings, which may have mended whatever kept messages from arriving.
    pub fn reconfigured(mut self, route: Route, flap_quiet: Duration, now: Time) -> Self {
        self.pace = Pace {
            only_blindness: self.pace.only_blindness,
            ..Self::new(route.clone(), flap_quiet).pace
        };
        self.route = route;
        self.threads.values_mut().for_each(|thread| thread.refused_at = None);
        if let Some(Attempt { retry_at: Some(retry_at), .. }) = &mut self.attempt {
            *retry_at = now;
        }
        self.schedule();
        self
    }

    pub fn turn_back(&mut self, now: Time) {
        let threads = self.threads.values_mut().flat_map(|thread| {
            let told_at = thread.told.as_mut().map(|told| &mut told.at);
            [
                Some(&mut thread.opened_at),
                thread.ended_at.as_mut(),
                thread.refused_at.as_mut(),
                told_at,
            ]
        });
        let retry_at = self.attempt.as_mut().and_then(|attempt| attempt.retry_at.as_mut());
        let own = [retry_at, Some(&mut self.changes_due_at)];
        let recent = self.openings.values_mut().flatten().chain(&mut self.recently_sent);
        threads.chain(own).flatten().chain(recent).for_each(|at| *at = now.min(*at));
        self.schedule();
    }

    pub fn add_change(&mut self, change: ChangeEvent) {
        if self.changes.len() == CHANGES_KEPT {
            self.changes.pop_back();
            self.status.changes_dropped += 1;
        }
        self.changes.push_back(change);
        self.schedule();
    }

    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    pub fn is_with_receiver(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.retry_at.is_none())
    }

    pub fn message(&self) -> Option<&Message> {
        self.attempt.as_ref().map(|attempt| &attempt.message)
    }

    /// Whether a message that did not get through holds up the others.
    pub fn is_retrying(&self) -> bool {
        self.attempt.is_some() && self.status.is_failing
    }

    pub fn owed(&self) -> usize {
        let is_owed = |(_, kind): (Time, NotificationKind)| kind != NotificationKind::Reminder;
        self.threads.values().filter(|thread| thread.next(self.pace).is_some_and(is_owed)).count()
    }

    pub fn schedule(&mut self) {
        // When the rate limit next has room. New incidents and digests need none.
        let limit = self.route.rate_limit.map_or(usize::MAX, |limit| limit as usize);
        let room_at = self
            .recently_sent
            .iter()
            .rev()
            .nth(limit - 1)
            .map_or(Time::default(), |&at| at + RATE_WINDOW);
        let next = |thread: &Thread| {
            let (at, _) = thread.next(self.pace)?;
            Some(if thread.is_unheard_of() || thread.is_digest() { at } else { at.max(room_at) })
        };
        self.deadline = match &self.attempt {
            Some(attempt) => attempt.retry_at,
            None => self
                .threads
                .values()
                .filter_map(next)
                .chain(self.next_change().map(|_| self.changes_due_at))
                .min(),
        };
    }

    fn next_change(&self) -> Option<&ChangeEvent> {
        self.changes.front().filter(|_| !self.pace.only_blindness)
    }

    pub fn poll(&mut self, open: &OpenFindings, ui_url: &str, now: Time) -> Option<Delivery> {
        self.deadline.filter(|&deadline| deadline <= now)?;
        self.attempt
            .take_if(|attempt| self.pace.only_blindness && !attempt.message.is_about_blindness());
        let is_retry = self.attempt.is_some();
        if !is_retry {
            let change = self
                .next_change()
                .filter(|_| self.changes_due_at <= now)
                .cloned()
                .map(Message::Change);
            let change =
                change.map(|message| Attempt { message, accounts: Vec::new(), retry_at: None });
            self.attempt = self.next_notifications(open, ui_url, now).or(change);
        }
        let delivery = self.attempt.as_mut().map(|attempt| {
            attempt.retry_at = None;
            let needs_ledger = !is_retry && !attempt.message.is_only_reminders();
            Delivery {
                receiver: self.route.key.clone(),
                message: attempt.message.clone(),
                needs_ledger,
            }
        });
        self.schedule();
        delivery
    }

    fn due(&self, now: Time) -> Vec<(NotificationKind, Name)> {
        let next = self
            .threads
            .iter()
            .filter_map(|(key, thread)| Some((thread.next(self.pace)?, key, thread)));
        // The wait is for company: once one incident is due, those that came meanwhile go with it.
        let is_opening = |kind| kind == NotificationKind::Opened;
        let next = next.filter(|((at, _), _, thread)| *at <= now || thread.refused_at.is_none());
        let takes_company = self.route.batch_size > 1
            && next.clone().any(|((at, kind), ..)| at <= now && is_opening(kind));
        let mut due: Vec<_> = next
            .filter(|((at, kind), ..)| *at <= now || (takes_company && is_opening(*kind)))
            .collect();
        due.sort_by_key(|((_, kind), _, thread)| {
            (!thread.is_digest(), *kind, thread.latest.finding.urgency())
        });
        due.into_iter().map(|((_, kind), key, _)| (kind, key.clone())).collect()
    }

    fn next_notifications(
        &mut self,
        open: &OpenFindings,
        ui_url: &str,
        now: Time,
    ) -> Option<Attempt> {
        self.recently_sent.retain(|&at| at + RATE_WINDOW > now);
        let room = self
            .route
            .rate_limit
            .map_or(usize::MAX, |limit| (limit as usize).saturating_sub(self.recently_sent.len()));
        let mut due = self.due(now);
        let is_new =
            |key: &&Name| self.threads[*key].is_unheard_of() && !self.threads[*key].is_digest();
        let new: Vec<Name> = due.iter().map(|(_, key)| key).filter(is_new).cloned().collect();
        if new.len() > room {
            self.put_in_digest(&new, ui_url, now);
            due = self.due(now);
        }
        let digests = due.iter().filter(|(_, key)| self.threads[key].is_digest()).count();
        due.truncate(room.saturating_add(digests).min(self.route.batch_size));

        let mut id = xxhash_rust::xxh3::Xxh3::new();
        let (mut notifications, mut accounts) = (Vec::new(), Vec::new());
        for (kind, key) in due {
            let thread = self.threads.get_mut(&key)?;
            if let Some(fresh) =
                open.incidents().get(&thread.lead).and_then(|incident| account_of(incident, open))
            {
                thread.latest = fresh;
            }
            thread.was_offered = true;
            let last_told_at = thread.told.as_ref().map(|told| told.at);
            let times =
                [Some(thread.opened_at), last_told_at].map(|time| time.map(Time::unix_seconds));
            id.update(
                format!("{key} {times:?} {kind:?} {}", thread.latest.finding.label()).as_bytes(),
            );
            notifications.push(thread.notification(&key, kind, open, now));
            accounts.push(thread.latest.clone());
        }
        self.recently_sent
            .extend(notifications.iter().filter(|_| self.route.rate_limit.is_some()).map(|_| now));
        let message =
            Message::Incidents { id: format!("msg_{:032x}", id.digest128()), notifications };
        (!accounts.is_empty()).then_some(Attempt { message, accounts, retry_at: None })
    }

    /// Returns whether the ledger has changed in more than the time of a reminder.
    pub fn conclude(&mut self, outcome: DeliveryOutcome, now: Time) -> bool {
        let Some(mut attempt) = self.attempt.take() else { return false };
        let is_reminder = attempt.message.is_only_reminders();
        self.status.record(&outcome, now);
        match outcome {
            DeliveryOutcome::Delivered { reference } => self.settle(attempt, reference, now),
            DeliveryOutcome::Refused { .. } => self.set_back(attempt, now),
            // A change event that does not get through must not hold up a page.
            DeliveryOutcome::Failed { retry_after, .. }
                if matches!(attempt.message, Message::Change(_)) =>
            {
                self.changes_due_at = now + retry_after;
            }
            DeliveryOutcome::Failed { retry_after, .. } => {
                attempt.retry_at = Some(now + retry_after);
                self.attempt = Some(attempt);
            }
        }
        self.schedule();
        self.attempt.is_none() && !is_reminder
    }

    fn set_back(&mut self, attempt: Attempt, now: Time) {
        let Message::Incidents { notifications, .. } = attempt.message else {
            self.changes.pop_front();
            return;
        };
        for sent in notifications {
            let Some(thread) = self.threads.get_mut(&sent.incident) else { continue };
            thread.refused_at = Some(now);
            // Nothing is owed about an incident that is over and that the receiver never took.
            if thread.told.is_none() && thread.ended_at.is_some() {
                self.threads.remove(&sent.incident);
            }
        }
        self.threads.retain(|_, thread| {
            thread.refused_at.and(thread.ended_at).is_none_or(|at| at + REFUSED_END_KEPT > now)
        });
    }

    fn settle(&mut self, attempt: Attempt, reference: Option<String>, now: Time) {
        let Message::Incidents { notifications, .. } = attempt.message else {
            self.changes.pop_front();
            return;
        };
        for (sent, account) in notifications.iter().zip(attempt.accounts) {
            let Some(thread) = self.threads.get_mut(&sent.incident) else { continue };
            if sent.kind != NotificationKind::Resolved {
                thread.acknowledge(sent, account, reference.clone(), now);
            } else if thread.ended_at.is_none() && !thread.is_muted {
                // It came back while its end was on the way.
                (thread.told, thread.was_offered, thread.opened_at) = (None, false, now);
            } else {
                self.threads.remove(&sent.incident);
            }
        }
    }
}
