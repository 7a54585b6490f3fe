//! Deadlines as data: a stalled deployment emits no event, so something must remember to look.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Time;

/// At most one deadline per key.
#[derive(Debug)]
pub struct Timers<K> {
    by_time: BTreeSet<(Time, K)>,
    by_key: BTreeMap<K, Time>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Replaces the key's deadline, or cancels it.
    pub fn set(&mut self, key: &K, deadline: Option<Time>) {
        if self.by_key.get(key).copied() == deadline {
            return;
        }
        if let Some((key, old)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(old, key));
        }
        if let Some(deadline) = deadline {
            self.by_key.insert(key.clone(), deadline);
            self.by_time.insert((deadline, key.clone()));
        }
    }

    /// Keeps the key's deadline if that is earlier.
    pub fn no_later_than(&mut self, key: &K, deadline: Time) {
        if self.by_key.get(key).is_none_or(|&current| deadline < current) {
            self.set(key, Some(deadline));
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        self.next().filter(|&deadline| deadline <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
