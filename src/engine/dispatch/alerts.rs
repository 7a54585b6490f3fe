//! One receiver's alerts, indexed so that nothing has to go through them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::alert::{Alert, Pace};
use crate::engine::state::Timers;
use crate::model::{FindingId, Name, NotificationKind, Severity, Time};

pub struct Alerts {
    pace: Pace,
    /// By the key under which the receiver knows each: that of its first lead.
    by_key: BTreeMap<Name, Alert>,
    by_lead: BTreeMap<FindingId, Name>,
    /// How many alerts each digest speaks for.
    in_digests: BTreeMap<Name, usize>,
    waiting: Timers<Name>,
    /// With whether the receiver has yet to hear of each.
    due: BTreeMap<Turn, bool>,
    pub unsaved: BTreeSet<Name>,
    pub next_save: u64,
}

/// In the order of sending.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub is_single: bool,
    pub kind: NotificationKind,
    urgency: (Reverse<Severity>, Time, FindingId),
    pub key: Name,
}

impl Alerts {
    pub fn new(pace: Pace) -> Self {
        let (by_key, by_lead, in_digests, waiting, due, unsaved) = Default::default();
        Self { pace, by_key, by_lead, in_digests, waiting, due, unsaved, next_save: 1 }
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

    pub fn is_in_use(&self, digest: &Name) -> bool {
        self.in_digests.contains_key(digest)
    }

    pub fn add(&mut self, key: Name, alert: Alert) {
        self.unsaved.insert(key.clone());
        self.put(key, Alert { changed_in: self.next_save, ..alert });
    }

    pub fn remove(&mut self, key: &Name) -> Option<Alert> {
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
            *self.in_digests.entry(digest.clone()).or_default() += 1;
        }
        self.waiting.set(&key, alert.next(self.pace).map(|(at, _)| at));
        self.by_key.insert(key, alert);
    }

    fn take(&mut self, key: &Name) -> Option<Alert> {
        self.turn(key).map(|turn| self.due.remove(&turn));
        self.waiting.set(key, None);
        let alert = self.by_key.remove(key)?;
        if self.by_lead.get(alert.lead()) == Some(key) {
            self.by_lead.remove(alert.lead());
        }
        if let Some((digest, _)) = &alert.digest
            && let Some(count @ 2..) = self.in_digests.remove(digest)
        {
            self.in_digests.insert(digest.clone(), count - 1);
        }
        Some(alert)
    }

    fn turn(&self, key: &Name) -> Option<Turn> {
        let alert = self.by_key.get(key)?;
        let ((_, kind), urgency) = (alert.next(self.pace)?, alert.latest.finding.urgency());
        Some(Turn { is_single: !alert.is_digest(), kind, urgency, key: key.clone() })
    }

    /// With `takes_company`, once one incident is due those that came meanwhile go with it.
    pub fn queue_due(&mut self, now: Time, takes_company: bool) {
        let mut keys = Vec::from_iter(std::iter::from_fn(|| self.waiting.pop_due(now)));
        let is_opening = |alert: &Alert| alert.told.is_none() && alert.digest.is_none();
        if takes_company && keys.iter().any(|key| is_opening(&self.by_key[key])) {
            let company = self.iter().filter(|(_, it)| is_opening(it) && it.refused_at.is_none());
            keys.extend(company.map(|(key, _)| key.clone()));
        }
        for key in keys {
            let Some((turn, alert)) = self.turn(&key).zip(self.by_key.get_mut(&key)) else {
                continue;
            };
            self.waiting.set(&key, None);
            self.due.insert(turn, alert.is_unheard_of());
            if !alert.was_offered && !std::mem::replace(&mut alert.is_queued, true) {
                alert.changed_in = self.next_save;
                self.unsaved.insert(key);
            }
        }
    }

    pub fn due(&self) -> impl Iterator<Item = &Turn> {
        self.due.keys()
    }

    /// Those due that could still go into a digest.
    pub fn new_incidents(&self) -> impl Iterator<Item = &Name> {
        let first = self
            .due
            .iter()
            .take_while(|(it, _)| !it.is_single || it.kind == NotificationKind::Opened);
        first.filter(|(turn, is_new)| turn.is_single && **is_new).map(|(turn, _)| &turn.key)
    }

    pub fn next_due_at(&self) -> Option<Time> {
        self.waiting.next()
    }
}
