//! The records that wait to be written, within bounds. The states of one incident are merged.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::model::{Name, PastEvent, PastIncident, Record, Time};

/// About 30 MB.
const MOST_EVENTS: usize = 100_000;
const MOST_INCIDENTS: usize = 10_000;
const EVENTS_PER_BATCH: usize = 4_000;
const INCIDENTS_PER_BATCH: usize = 500;

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Waiting>,
    /// Whether any record waits or is being written.
    is_busy: watch::Sender<bool>,
}

#[derive(Default)]
struct Waiting {
    events: VecDeque<PastEvent>,
    incidents: BTreeMap<Name, PastIncident>,
    only_open: Option<(Vec<Name>, Time)>,
    dropped: usize,
}

#[derive(Default)]
pub struct Batch {
    pub only_open: Option<(Vec<Name>, Time)>,
    pub incidents: Vec<PastIncident>,
    pub events: Vec<PastEvent>,
}

impl Waiting {
    fn add_incident(&mut self, incident: PastIncident) {
        let has_room = self.incidents.len() < MOST_INCIDENTS;
        match self.incidents.get_mut(&incident.id) {
            Some(earlier) => earlier.absorb(incident),
            None if has_room => _ = self.incidents.insert(incident.id.clone(), incident),
            None => self.dropped += 1,
        }
    }

    fn is_empty(&self) -> bool {
        self.events.is_empty() && self.incidents.is_empty() && self.only_open.is_none()
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, records: Vec<Record>) {
        let mut waiting = self.lock();
        for record in records {
            match record {
                Record::Event(event) => waiting.events.push_back(*event),
                Record::Incident(incident) => waiting.add_incident(*incident),
                Record::OnlyOpen { ids, at } => waiting.only_open = Some((ids, at)),
            }
        }
        let surplus = waiting.events.len().saturating_sub(MOST_EVENTS);
        waiting.events.drain(..surplus);
        waiting.dropped += surplus;
        self.is_busy.send_if_modified(|it| !std::mem::replace(it, true));
    }

    /// To be followed by [`Self::finish`] or [`Self::put_back`].
    pub fn take(&self) -> Batch {
        let mut waiting = self.lock();
        let incidents =
            std::iter::from_fn(|| waiting.incidents.pop_first()).take(INCIDENTS_PER_BATCH);
        let incidents = incidents.map(|(_, it)| it).collect();
        let count = waiting.events.len().min(EVENTS_PER_BATCH);
        Batch {
            only_open: waiting.only_open.take(),
            incidents,
            events: waiting.events.drain(..count).collect(),
        }
    }

    /// Returns how many were dropped since the last call.
    pub fn finish(&self) -> usize {
        let mut waiting = self.lock();
        if waiting.is_empty() {
            waiting.events.shrink_to_fit();
            self.is_busy.send_replace(false);
        }
        std::mem::take(&mut waiting.dropped)
    }

    pub fn put_back(&self, Batch { only_open, incidents, events }: Batch) {
        let mut waiting = self.lock();
        waiting.only_open = waiting.only_open.take().or(only_open);
        events.into_iter().rev().for_each(|it| waiting.events.push_front(it));
        for mut incident in incidents {
            waiting
                .incidents
                .remove(&incident.id)
                .into_iter()
                .for_each(|later| incident.absorb(later));
            waiting.incidents.insert(incident.id.clone(), incident);
        }
    }

    pub fn forget_open(&self) {
        self.lock().only_open = None;
    }

    pub fn len(&self) -> usize {
        let waiting = self.lock();
        waiting.events.len() + waiting.incidents.len()
    }

    pub fn is_long(&self) -> bool {
        let waiting = self.lock();
        waiting.events.len() >= EVENTS_PER_BATCH || waiting.incidents.len() >= INCIDENTS_PER_BATCH
    }

    pub async fn until_filled(&self) {
        _ = self.is_busy.subscribe().wait_for(|is_busy| *is_busy).await;
    }

    pub async fn until_empty(&self) {
        _ = self.is_busy.subscribe().wait_for(|is_busy| !is_busy).await;
    }
}
