//! The audit trail: remediation's latest decisions.

use std::collections::VecDeque;

use super::event::Event;
use crate::model::{Changes, Decision, Outcome, Reader, SavedTable, Table};

/// Refusals are counted apart, so that they never push out what was done.
const REFUSALS_KEPT: usize = 100;
const OTHERS_KEPT: usize = 500;

#[derive(Default)]
pub struct Trail {
    /// Oldest first, each with its number.
    decisions: VecDeque<(u64, Decision)>,
    saved: SavedTable,
    pub is_unsaved: bool,
}

impl Trail {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut saved = SavedTable::default();
        let mut decisions: Vec<(u64, Decision)> = saved.restore(Table::Decision, ledger);
        decisions.sort_by_key(|(number, _)| *number);
        Self { decisions: decisions.into(), saved, is_unsaved: false }
    }

    pub fn save(&mut self, changes: Option<&mut Changes>) {
        if let (true, Some(changes)) = (std::mem::take(&mut self.is_unsaved), changes) {
            let records = self.decisions.iter().map(|it| (it.0.to_string(), it));
            self.saved.save(Table::Decision, records, changes);
        }
    }

    pub fn record(&mut self, event: &Event) {
        let Event::Decision(decision) = event else { return };
        let number = self.decisions.back().map_or(0, |(last, _)| last.saturating_add(1));
        self.decisions.push_back((number, decision.clone()));
        let is_refusal =
            |it: &Decision| matches!(it.outcome, Outcome::Refused | Outcome::Abandoned);
        let is_alike = |it: &Decision| is_refusal(it) == is_refusal(decision);
        let kept = if is_refusal(decision) { REFUSALS_KEPT } else { OTHERS_KEPT };
        let mut surplus = self.decisions().filter(|it| is_alike(it)).count().saturating_sub(kept);
        self.decisions.retain(|(_, it)| {
            let goes = surplus > 0 && is_alike(it);
            surplus -= usize::from(goes);
            !goes
        });
        self.is_unsaved = true;
    }

    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().map(|(_, decision)| decision)
    }
}
