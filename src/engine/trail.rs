//! The audit trail: remediation's latest decisions, and who has worked its kill switch.

use std::collections::VecDeque;

use super::event::Event;
use crate::model::{Changes, Decision, Outcome, Reader, SavedTable, Table, TrailEntry};

/// Each kind is counted apart, so that no other pushes out what was done.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Action,
    Refusal,
    KillSwitch,
}

impl Kind {
    fn of(entry: &TrailEntry) -> Self {
        match entry {
            TrailEntry::KillSwitch(_) => Self::KillSwitch,
            TrailEntry::Decision(it) => match it.outcome {
                Outcome::Refused | Outcome::Abandoned => Self::Refusal,
                _ => Self::Action,
            },
        }
    }

    fn kept(self) -> usize {
        if self == Self::Action { 500 } else { 100 }
    }
}

#[derive(Default)]
pub struct Trail {
    /// Oldest first, each with its number.
    entries: VecDeque<(u64, TrailEntry)>,
    saved: SavedTable,
    pub is_unsaved: bool,
}

impl Trail {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut saved = SavedTable::default();
        let mut entries: Vec<(u64, TrailEntry)> = saved.restore(Table::Decision, ledger);
        entries.sort_by_key(|(number, _)| *number);
        Self { entries: entries.into(), saved, is_unsaved: false }
    }

    pub fn save(&mut self, changes: Option<&mut Changes>) {
        if let (true, Some(changes)) = (std::mem::take(&mut self.is_unsaved), changes) {
            let records = self.entries.iter().map(|it| (it.0.to_string(), it));
            self.saved.save(Table::Decision, records, changes);
        }
    }

    pub fn record(&mut self, event: &Event) {
        let entry = match event {
            Event::Decision(it) => TrailEntry::Decision(it.clone()),
            Event::KillSwitch(it) => TrailEntry::KillSwitch(it.clone()),
            _ => return,
        };
        let number = self.entries.back().map_or(0, |(last, _)| last.saturating_add(1));
        let kind = Kind::of(&entry);
        self.entries.push_back((number, entry));
        let count = self.entries().filter(|it| Kind::of(it) == kind).count();
        let mut surplus = count.saturating_sub(kind.kept());
        self.entries.retain(|(_, it)| {
            let goes = surplus > 0 && Kind::of(it) == kind;
            surplus -= usize::from(goes);
            !goes
        });
        self.is_unsaved = true;
    }

    pub fn entries(&self) -> impl Iterator<Item = &TrailEntry> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.entries().filter_map(|entry| match entry {
            TrailEntry::Decision(decision) => Some(decision),
            TrailEntry::KillSwitch(_) => None,
        })
    }
}
