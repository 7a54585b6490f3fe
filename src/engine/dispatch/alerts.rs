//! One receiver's alerts, indexed so that nothing has to go through them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::alert::Alert;
use super::pace::Pace;
use crate::engine::state::Timers;
use crate::model::{FindingId, Name, NotificationKind, Severity, Time};

#[derive(Default)]
pub struct Alerts {
    pace: Pace,
    /// By the key under which the receiver knows each: that of its first lead.
    by_key: BTreeMap<Name, Alert>,
    by_lead: BTreeMap<FindingId, Name>,
    /// Every digest, with the alerts that it speaks for.
    digests: BTreeMap<Name, BTreeSet<Name>>,
    /// The digests of which a member has come, changed or gone.
    pub stale_digests: BTreeSet<Name>,
    /// Those that ended before the receiver heard of them.
    pub missed: BTreeSet<Name>,
    waiting: Timers<Name>,
    /// By [`Queue`].
    due: [BTreeSet<Turn>; 5],
    pub unsaved: BTreeSet<Name>,
    pub next_save: u64,
}

/// In the order of sending.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Digest,
    /// An incident that could still go into a digest.
    New,
    Other,
    Resolution,
    Reminder,
}

impl Queue {
    pub const ALL: [Self; 5] =
        [Self::Digest, Self::New, Self::Other, Self::Resolution, Self::Reminder];

    pub fn is_rate_limited(self) -> bool {
        !matches!(self, Self::Digest | Self::Resolution)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub queue: Queue,
    /// At each severity, what has ended comes after what has not.
    urgency: (Reverse<Severity>, bool, Time, FindingId),
    pub kind: NotificationKind,
    pub key: Name,
}

impl Turn {
    pub fn severity(&self) -> Severity {
        self.urgency.0.0
    }
}

impl Alerts {
    pub fn new(pace: Pace) -> Self {
        Self { pace, next_save: 1, ..Self::default() }
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    pub fn get(&self, key: &Name) -> Option<&Alert> {
        self.by_key.get(key)
    }

    pub fn led_by(&self, lead: &FindingId) -> Option<(&Name, &Alert)> {
        self.by_key.get_key_value(self.by_lead.get(lead)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Alert)> {
        self.by_key.iter()
    }

    /// The finding's ID, unless an incident that it once led goes on under that.
    pub fn free_key(&self, lead: &FindingId) -> Name {
        let keys = (1..)
            .map(|number| if number == 1 { lead.to_string() } else { format!("{lead}-{number}") });
        keys.map(Name::from).find(|key| !self.by_key.contains_key(key)).unwrap_or_default()
    }

    pub fn digests(&self) -> impl Iterator<Item = (&Name, &Alert)> {
        self.digests.keys().filter_map(|key| self.by_key.get_key_value(key))
    }

    pub fn in_digest(&self, digest: &Name) -> impl Iterator<Item = (&Name, &Alert)> {
        self.digests
            .get(digest)
            .into_iter()
            .flatten()
            .filter_map(|key| self.by_key.get_key_value(key))
    }

    pub fn add(&mut self, key: Name, alert: Alert) {
        self.unsaved.insert(key.clone());
        self.put(key, Alert { changed_in: self.next_save, ..alert });
    }

    pub fn remove(&mut self, key: &Name) -> Option<Alert> {
        if self.digests.get(key).is_some_and(BTreeSet::is_empty) {
            self.digests.remove(key);
        }
        self.take(key).inspect(|_| _ = self.unsaved.insert(key.clone()))
    }

    pub fn change(&mut self, key: &Name, change: impl FnOnce(&mut Alert)) {
        if let Some(mut alert) = self.take(key) {
            change(&mut alert);
            self.add(key.clone(), alert);
        }
    }

    /// For a change that the next process can do without.
    pub fn touch(&mut self, key: &Name, change: impl FnOnce(&mut Alert)) {
        if let Some(mut alert) = self.take(key) {
            change(&mut alert);
            self.put(key.clone(), alert);
        }
    }

    pub fn touch_all(&mut self, pace: Pace, change: impl Fn(&mut Alert)) {
        let all = std::mem::take(&mut self.by_key);
        *self = Self {
            unsaved: std::mem::take(&mut self.unsaved),
            next_save: self.next_save,
            ..Self::new(pace)
        };
        for (key, mut alert) in all {
            change(&mut alert);
            self.put(key, alert);
        }
    }

    pub fn put(&mut self, key: Name, alert: Alert) {
        self.by_lead.insert(alert.lead().clone(), key.clone());
        if let Some((digest, _)) = &alert.digest {
            self.digests.entry(digest.clone()).or_default().insert(key.clone());
            self.stale_digests.insert(digest.clone());
        }
        if alert.is_digest() {
            self.digests.entry(key.clone()).or_default();
            self.stale_digests.extend(alert.ended_at.is_none().then(|| key.clone()));
        } else if alert.ended_at.is_some() && alert.is_unheard_of() {
            self.missed.insert(key.clone());
        }
        self.waiting.set(&key, alert.next(self.pace).map(|(at, _)| at));
        self.by_key.insert(key, alert);
    }

    fn take(&mut self, key: &Name) -> Option<Alert> {
        self.turn(key).map(|turn| self.due[turn.queue as usize].remove(&turn));
        self.waiting.set(key, None);
        let alert = self.by_key.remove(key)?;
        if self.by_lead.get(alert.lead()) == Some(key) {
            self.by_lead.remove(alert.lead());
        }
        if let Some((digest, _)) = &alert.digest {
            self.digests.get_mut(digest).map(|members| members.remove(key));
            self.stale_digests.insert(digest.clone());
        }
        self.missed.remove(key);
        Some(alert)
    }

    fn turn(&self, key: &Name) -> Option<Turn> {
        let alert = self.by_key.get(key)?;
        let ((_, kind), (severity, started_at, id)) =
            (alert.next(self.pace)?, alert.latest.finding.urgency());
        let urgency = (severity, alert.ended_at.is_some(), started_at, id);
        let queue = match kind {
            // After the incidents that take its place.
            NotificationKind::Resolved => Queue::Resolution,
            // A page escalates while this waits, and it must take no room from a new one.
            NotificationKind::Acknowledged => Queue::Resolution,
            _ if alert.is_digest() => Queue::Digest,
            NotificationKind::Reminder => Queue::Reminder,
            _ if alert.is_unheard_of() && alert.digest.is_none() => Queue::New,
            _ => Queue::Other,
        };
        Some(Turn { queue, kind, urgency, key: key.clone() })
    }

    /// With `takes_company`, once one incident is due those that came meanwhile go with it.
    pub fn queue_due(&mut self, now: Time, takes_company: bool) {
        let mut keys = Vec::from_iter(std::iter::from_fn(|| self.waiting.pop_due(now)));
        let is_opening = |alert: &Alert| alert.told.is_none() && alert.digest.is_none();
        if takes_company && keys.iter().any(|key| is_opening(&self.by_key[key])) {
            let company = self.iter().filter(|(_, it)| is_opening(it) && it.refusal.is_none());
            keys.extend(company.map(|(key, _)| key.clone()));
        }
        for key in keys {
            let Some((turn, alert)) = self.turn(&key).zip(self.by_key.get_mut(&key)) else {
                continue;
            };
            self.waiting.set(&key, None);
            self.due[turn.queue as usize].insert(turn);
            if !alert.was_offered && !std::mem::replace(&mut alert.is_queued, true) {
                alert.changed_in = self.next_save;
                self.unsaved.insert(key);
            }
        }
    }

    pub fn due(&self, queue: Queue) -> &BTreeSet<Turn> {
        &self.due[queue as usize]
    }

    pub fn next_due_at(&self) -> Option<Time> {
        self.waiting.next()
    }
}
