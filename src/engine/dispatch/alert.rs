//! One incident as one receiver knows it. The difference from how it now stands is what is owed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::digest::DIGEST;
use super::report::Report;
use crate::engine::detect::Rule;
use crate::model::{FindingId, Name, Notification, NotificationKind, RuleName, Severity, Time};

/// After this many notifications, further changes are flapping unless they are a new worst.
const PROMPT_NOTIFICATIONS: u32 = 4;
/// Nodes drop out one by one, so how many there are is told once the count has had time to settle.
const SPREAD_INTERVAL: Duration = Duration::from_mins(2);
/// A refusal holds up no other incident, and can be mended at the receiver, as by unarchiving a channel.
const REFUSAL_REST: Duration = Duration::from_hours(1);
const DIGEST_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct Alert {
    pub opened_at: Time,
    pub ended_at: Option<Time>,
    pub latest: Arc<Report>,
    pub told: Option<Told>,
    /// It has been sent, so the receiver may have it even with no acknowledgement on record.
    pub was_offered: bool,
    /// It is about to be sent. The ledger takes that for `was_offered`, so that one save serves a
    /// whole queue.
    pub is_queued: bool,
    /// When the receiver last turned it down. A reload or restart clears this.
    pub refused_at: Option<Time>,
    /// A digest speaks for it, unless it gets worse than it then was.
    pub digest: Option<(Name, Severity)>,
    /// For a digest: how many incidents of each rule it stands for.
    pub digested: BTreeMap<RuleName, usize>,
    /// It is silenced, or was folded into another incident after it had been told.
    pub is_muted: bool,
    /// It is muted for the first of those reasons.
    pub is_silenced: bool,
    /// It keeps coming back, so its end is held until it has stayed away.
    pub is_flapping: bool,
    /// The number of the save that has, or will have, its last change.
    pub changed_in: u64,
}

#[derive(Clone, Debug)]
pub struct Told {
    pub report: Arc<Report>,
    pub at: Time,
    /// Notifications so far, reminders left out.
    pub count: u32,
    pub worst: (Severity, usize),
    /// Former leads that the receiver still takes to be firing.
    pub former: Vec<Arc<Report>>,
    pub reference: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub group_wait: Duration,
    pub repeat_interval: Option<Duration>,
    pub flap_quiet: Duration,
    /// Another process may be speaking for everything else.
    pub only_blindness: bool,
}

fn gravity(report: &Report) -> (Severity, usize) {
    (report.finding.severity, report.weight)
}

impl Alert {
    pub fn new(latest: Arc<Report>, now: Time) -> Self {
        Self {
            opened_at: now,
            ended_at: None,
            latest,
            told: None,
            was_offered: false,
            is_queued: false,
            refused_at: None,
            digest: None,
            digested: BTreeMap::new(),
            is_muted: false,
            is_silenced: false,
            is_flapping: false,
            changed_in: 0,
        }
    }

    pub fn lead(&self) -> &FindingId {
        &self.latest.finding.id
    }

    /// Whether it follows an open incident.
    pub fn is_live(&self) -> bool {
        self.ended_at.is_none() && !self.is_muted && !self.is_digest()
    }

    /// The receiver has certainly not heard of it.
    pub fn is_unheard_of(&self) -> bool {
        self.told.is_none() && !self.was_offered
    }

    pub fn has_acted(&self) -> bool {
        self.latest.finding.remediation.as_ref().is_some_and(|decision| decision.outcome.is_news())
    }

    pub fn is_digest(&self) -> bool {
        *self.latest.finding.rule == *DIGEST
    }

    /// What the receiver is owed next, and from when.
    pub fn next(&self, pace: Pace) -> Option<(Time, NotificationKind)> {
        let (at, kind) = self.next_unless_refused(pace)?;
        Some((self.refused_at.map_or(at, |refused_at| at.max(refused_at + REFUSAL_REST)), kind))
    }

    fn next_unless_refused(&self, pace: Pace) -> Option<(Time, NotificationKind)> {
        if pace.only_blindness && self.latest.finding.rule != Rule::WatchdogBlind {
            return None;
        }
        let Some(told) = &self.told else {
            // The receiver may have it, and then needs to hear of its end alone.
            if self.is_silenced {
                return self.ended_at.map(|at| (at, NotificationKind::Resolved));
            }
            let wait = if self.is_digest() { Duration::ZERO } else { pace.group_wait };
            return self
                .digest
                .is_none()
                .then_some((self.opened_at + wait, NotificationKind::Opened));
        };
        let reminder =
            pace.repeat_interval.map(|interval| (told.at + interval, NotificationKind::Reminder));
        // An action, or the incidents in a digest, must be told even if it is only to end them.
        let is_behind = (self.is_digest() && self.latest.weight > told.report.weight)
            || (self.latest.has_acted_since(&told.report) && !self.is_muted);
        if let Some(ended_at) = self.ended_at.filter(|_| !is_behind) {
            let hold = if self.is_flapping { pace.flap_quiet } else { Duration::ZERO };
            // Alertmanager would let it expire during the hold.
            let reminder = reminder.filter(|_| self.is_flapping && !self.is_muted);
            return reminder
                .into_iter()
                .chain([(ended_at + hold, NotificationKind::Resolved)])
                .min();
        }
        if self.is_muted {
            return None;
        }
        let change = self.latest.is_news_after(&told.report).then(|| {
            let hold = if self.is_digest() && self.latest.finding.severity <= told.worst.0 {
                DIGEST_INTERVAL
            } else if told.count < PROMPT_NOTIFICATIONS
                || gravity(&self.latest) > told.worst
                || self.latest.has_acted_since(&told.report)
            {
                Duration::ZERO
            } else {
                pace.flap_quiet
            };
            (told.at + hold, NotificationKind::Changed)
        });

        let has_spread = self.latest.nodes > told.report.nodes.max(1);
        let settling =
            if told.count < PROMPT_NOTIFICATIONS { SPREAD_INTERVAL } else { pace.flap_quiet };
        let spread = has_spread.then_some((told.at + settling, NotificationKind::Changed));
        change.into_iter().chain(spread).chain(reminder).min()
    }

    pub fn notification(
        &self,
        key: &Name,
        kind: NotificationKind,
        is_open: impl Fn(&FindingId) -> bool,
        now: Time,
    ) -> Notification {
        let ended_at = self.ended_at.unwrap_or(now);
        let resolved = |report: &Report| report.finding.at(ended_at).resolved(ended_at);
        let previous = self.told.as_ref().map(|told| &told.report);
        let finding = match kind {
            NotificationKind::Resolved => resolved(previous.unwrap_or(&self.latest)),
            _ => self.latest.finding.at(ended_at),
        };
        let announced = self.told.iter().flat_map(|told| &told.former).chain(previous);
        let has_ended = |id: &FindingId| {
            *id != finding.id && (kind == NotificationKind::Resolved || !is_open(id))
        };
        Notification {
            incident: key.clone(),
            kind,
            previous: self.told.as_ref().map(|told| told.report.finding.at(told.at)),
            ended: announced
                .filter(|it| has_ended(&it.finding.id))
                .map(|it| resolved(it))
                .collect(),
            reference: self.told.as_ref().and_then(|told| told.reference.clone()),
            finding,
        }
    }

    /// Records that the receiver has `report`, which is what `sent` said.
    pub fn acknowledge(
        &mut self,
        sent: &Notification,
        report: Arc<Report>,
        reference: Option<String>,
        now: Time,
    ) {
        self.refused_at = None;
        let before = self.told.take();
        let mut former = Vec::new();
        if let Some(before) = &before {
            former.extend(before.former.iter().chain([&before.report]).cloned());
            former.retain(|it| {
                let id = &it.finding.id;
                *id != report.finding.id && sent.ended.iter().all(|ended| ended.id != *id)
            });
        }
        self.told = Some(Told {
            at: now,
            count: before.as_ref().map_or(0, |told| told.count)
                + u32::from(sent.kind != NotificationKind::Reminder),
            worst: before
                .as_ref()
                .map_or(gravity(&report), |told| told.worst.max(gravity(&report))),
            reference: reference.or(before.and_then(|told| told.reference)),
            report,
            former,
        });
    }
}
