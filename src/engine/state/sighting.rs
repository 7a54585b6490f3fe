//! Which of two descriptions of an object is the newer.

use crate::model::Time;

/// How current a stored object is.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub index: u64,
    /// How many listings had begun when it was stored.
    pub listing: u32,
}

/// The circumstances in which an object was reported.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub stamp: Stamp,
    pub source: Source,
    pub now: Time,
    /// What happened to an unknown object before this is history, not news.
    pub horizon: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// `listed_to` is the index up to which the last listing held every object of this kind.
    Stream {
        listed_to: u64,
    },
    List,
}

impl Sighting {
    pub fn supersedes(&self, stored: Option<Stamp>) -> bool {
        match (self.source, stored) {
            (Source::Stream { .. }, Some(stored)) => self.stamp.index >= stored.index,
            // A restarted server republishes old events, also for objects long since deleted.
            (Source::Stream { listed_to }, None) => self.stamp.index > listed_to,
            // A list outranks all that preceded it: a snapshot restore lowers indexes.
            (Source::List, Some(stored)) => {
                self.stamp.listing > stored.listing || self.stamp.index >= stored.index
            }
            (Source::List, None) => true,
        }
    }

    /// Whether the object has only just changed. A list does not say when it did.
    pub fn is_live(&self) -> bool {
        self.source != Source::List
    }

    /// For an object that Nomad dates, if it does.
    pub fn is_news(&self, at: Option<Time>) -> bool {
        at.zip(self.horizon).is_none_or(|(at, horizon)| at > horizon)
    }

    pub fn witnessed(&self, index: u64) -> bool {
        self.is_live() && self.stamp.index == index
    }
}
