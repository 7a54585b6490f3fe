//! When the ledger is saved, and what waits for that.

use std::ops::Range;
use std::time::Duration;

use crate::model::Time;

/// Also with nothing new, so that the time up to which restarts are accounted for keeps up.
pub const CHECKPOINT: Duration = Duration::from_secs(30);
/// Changes that nothing waits for gather for this long.
const ROUTINE: Duration = Duration::from_secs(1);
/// A disk that hangs must not hold back a page.
pub const PAGE_WAIT: Duration = Duration::from_secs(2);
/// A person would rather wait out a slow save, or an election in Nomad, than be told that it failed.
pub const REPLY_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    Routine,
    /// As soon as the store's own interval allows.
    Prompt,
    /// A person or an action waits.
    Urgent,
}

/// Saves are numbered from 1. `T` goes ahead only once the ledger knows of it, so that the next
/// process can follow up whatever this one may have sent.
pub struct Saves<T> {
    /// `None` if no ledger is kept.
    pub interval: Option<Duration>,
    begun: u64,
    began_at: Time,
    /// The last one that has ended, well or not.
    settled: u64,
    saved: u64,
    /// Of the next one, if it is asked for.
    urgency: Option<Urgency>,
    /// Each with the save that it needs, and the time in which it waits for that.
    held: Vec<(u64, Range<Time>, T)>,
}

impl<T> Saves<T> {
    /// The first is due at once.
    pub fn new(interval: Option<Duration>) -> Self {
        Self {
            interval,
            begun: 0,
            began_at: Time::default(),
            settled: 0,
            saved: 0,
            urgency: None,
            held: Vec::new(),
        }
    }

    /// The number of the one that will have what has just changed.
    pub fn next(&self) -> u64 {
        self.begun + 1
    }

    pub fn has_saved(&self, number: u64) -> bool {
        self.saved >= number
    }

    /// Whether none is under way or asked for.
    pub fn is_idle(&self) -> bool {
        self.interval.is_none() || (self.settled == self.begun && self.urgency.is_none())
    }

    pub fn ask(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(Some(urgency));
    }

    pub fn hold(&mut self, item: T, number: u64, urgency: Urgency, wait: Range<Time>) {
        if number > self.begun {
            self.ask(urgency);
        }
        self.held.push((number, wait, item));
    }

    pub fn held(&self) -> impl Iterator<Item = &T> {
        self.held.iter().map(|(.., item)| item)
    }

    /// One that need wait no longer, and whether it is saved.
    pub fn release(&mut self, now: Time) -> Option<(T, bool)> {
        let is_free = |(number, wait, _): &(u64, Range<Time>, T)| {
            self.interval.is_none() || self.settled >= *number || !wait.contains(&now)
        };
        let (number, _, item) = self.held.remove(self.held.iter().position(is_free)?);
        Some((item, self.has_saved(number)))
    }

    fn due_at(&self) -> Option<Time> {
        let interval = self.interval.filter(|_| self.settled == self.begun)?;
        let routine = interval.max(ROUTINE);
        Some(
            self.began_at
                + match self.urgency {
                    Some(Urgency::Urgent) => Duration::ZERO,
                    Some(Urgency::Prompt) => interval,
                    Some(Urgency::Routine) => routine,
                    None if self.saved < self.settled => routine,
                    None => CHECKPOINT,
                },
        )
    }

    /// Begins one if it is due, and returns how urgent it is.
    pub fn begin(&mut self, now: Time) -> Option<Urgency> {
        // The clock may have been set back.
        self.began_at = self.began_at.min(now);
        self.due_at().filter(|&at| at <= now)?;
        (self.begun, self.began_at) = (self.next(), now);
        Some(self.urgency.take().unwrap_or_default())
    }

    pub fn end(&mut self, is_saved: bool) {
        self.settled = self.begun;
        if is_saved {
            self.saved = self.begun;
        }
    }

    pub fn next_deadline(&self, may_save: bool) -> Option<Time> {
        let waits = self.held.iter().map(|(_, wait, _)| wait.end);
        waits.chain(self.due_at().filter(|_| may_save)).min()
    }
}
