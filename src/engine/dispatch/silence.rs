//! Keeping findings from notifying for a while. They still exist everywhere else.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::matchers::{Matchers, Selection};
use crate::engine::detect::Silenced;
use crate::engine::state::Timers;
use crate::model::{Changes, FindingData, Name, Reader, Table, Time};

/// Its JSON form is the API's and the ledger's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: Name,
    pub matchers: Matchers,
    pub comment: String,
    pub created_by: Option<String>,
    pub starts_at: Time,
    pub ends_at: Time,
}

#[derive(Default)]
pub struct Silences {
    /// Oldest first.
    all: Vec<Silence>,
    /// One for each of `all`.
    selections: Vec<Selection>,
    ends: Timers<Name>,
    pub(super) unsaved: BTreeSet<Name>,
}

impl Silences {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut all: Vec<(_, Silence)> = ledger.all(Table::Silence);
        all.sort_by_key(|(_, silence)| silence.starts_at);
        let mut silences = Self::default();
        all.into_iter().for_each(|(_, silence)| silences.add(silence));
        silences.unsaved.clear();
        silences
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        for id in std::mem::take(&mut self.unsaved) {
            changes.set(Table::Silence, &id, self.all.iter().rfind(|silence| silence.id == id));
        }
    }

    pub fn all(&self) -> &[Silence] {
        &self.all
    }

    pub fn matching(&self, finding: &FindingData) -> Option<Silenced> {
        let (silence, _) =
            self.all.iter().zip(&self.selections).find(|(_, it)| it.matches(finding))?;
        Some(Silenced { by: silence.id.clone(), covers_incident: silence.matchers.id.is_some() })
    }

    pub fn add(&mut self, silence: Silence) {
        self.ends.set(&silence.id, Some(silence.ends_at));
        self.unsaved.insert(silence.id.clone());
        self.selections.push(silence.matchers.selection());
        self.all.push(silence);
    }

    pub fn end(&mut self, id: &Name) -> Option<Silence> {
        let position = self.all.iter().position(|silence| silence.id == *id)?;
        self.ends.set(id, None);
        self.unsaved.insert(id.clone());
        self.selections.remove(position);
        Some(self.all.remove(position))
    }

    pub fn end_expired(&mut self, now: Time) -> Vec<Silence> {
        std::iter::from_fn(|| self.ends.pop_due(now).map(|id| self.end(&id))).flatten().collect()
    }

    pub(super) fn next_end(&self) -> Option<Time> {
        self.ends.next()
    }
}
