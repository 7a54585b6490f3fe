//! Keeping findings from notifying for a while. They still exist everywhere else.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::detect::Silenced;
use crate::engine::detect::tuning::selector::{Patterns, allows};
use crate::engine::state::Timers;
use crate::model::{Changes, Finding, FindingData, Name, Reader, Table, Time};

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

macro_rules! matchers {
    ($($field:ident),*) => {
        /// A finding must match all that are given.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Matchers {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<Patterns>,)*
        }
    };
}

matchers!(id, rule, reason, severity, namespace, job, group, task, node);

impl Matchers {
    pub fn matches<Summary, Item>(&self, finding: &Finding<Summary, Item>) -> bool {
        allows(&self.id, Some(finding.id.as_str()))
            && allows(&self.rule, Some(&finding.rule))
            && allows(&self.reason, Some(&finding.reason))
            && allows(&self.severity, Some(finding.severity.into()))
            && allows(&self.namespace, finding.namespace.as_deref())
            && allows(&self.job, finding.job.as_deref())
            && allows(&self.group, finding.group.as_deref())
            && allows(&self.task, finding.task.as_deref())
            && allows(&self.node, finding.node.as_deref())
    }
}

#[derive(Default)]
pub struct Silences {
    /// Oldest first.
    all: Vec<Silence>,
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
        let silence = self.all.iter().find(|silence| silence.matchers.matches(finding))?;
        Some(Silenced { by: silence.id.clone(), covers_incident: silence.matchers.id.is_some() })
    }

    pub fn add(&mut self, silence: Silence) {
        self.ends.set(&silence.id, Some(silence.ends_at));
        self.unsaved.insert(silence.id.clone());
        self.all.push(silence);
    }

    pub fn end(&mut self, id: &Name) -> Option<Silence> {
        let position = self.all.iter().position(|silence| silence.id == *id)?;
        self.ends.set(id, None);
        self.unsaved.insert(id.clone());
        Some(self.all.remove(position))
    }

    pub fn end_expired(&mut self, now: Time) -> Vec<Silence> {
        std::iter::from_fn(|| self.ends.pop_due(now).map(|id| self.end(&id))).flatten().collect()
    }

    pub(super) fn next_end(&self) -> Option<Time> {
        self.ends.next()
    }
}
