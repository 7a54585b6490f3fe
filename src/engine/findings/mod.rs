//! The open findings: how verdicts open, change and resolve them, and how they fold into incidents.

mod incident;
mod links;
mod silence;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::incident::Incident;
pub use self::links::{Links, Tag};
pub use self::silence::{Matchers, Silence};
use super::Subject;
use crate::model::{Decision, Finding, FindingId, FindingState, Time};

#[derive(Debug)]
pub struct Open {
    pub finding: Finding,
    links: Links,
    fold: Fold,
    /// It comes from the ledger, which does not hold the events behind it, so it runs out its time.
    is_inherited: bool,
}

/// An open finding in the ledger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedFinding {
    subject: Subject,
    pub finding: Finding,
    pub ends_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fold {
    Alone,
    /// `ends_at` is the finding's own as it then stood, and shows whether it has had events since.
    Under {
        parent: FindingId,
        ends_at: Option<Time>,
    },
}

impl Open {
    pub fn new(finding: Finding, links: Links) -> Self {
        Self { finding, links, fold: Fold::Alone, is_inherited: false }
    }
}

#[derive(Debug, Default)]
pub struct OpenFindings {
    by_id: BTreeMap<FindingId, Open>,
    by_subject: BTreeMap<Subject, Vec<FindingId>>,
    /// By the ID of the finding that speaks for each.
    incidents: BTreeMap<FindingId, Incident>,
    silences: Vec<Silence>,
    needs_folding: bool,
}

impl OpenFindings {
    /// Returns the findings that opened, changed in more than wording, or resolved.
    pub fn update(
        &mut self,
        subject: &Subject,
        firing: Vec<Open>,
        is_kept: impl Fn(&Finding) -> bool,
        now: Time,
    ) -> Vec<Finding> {
        let before = self.by_subject.remove(subject).unwrap_or_default();
        let mut ids: Vec<FindingId> = firing.iter().map(|open| open.finding.id.clone()).collect();
        let mut transitions = Vec::new();
        for mut open in firing {
            let known = self.by_id.remove(&open.finding.id);
            if let Some(known) = &known {
                open.finding.started_at = open.finding.started_at.min(known.finding.started_at);
                open.finding.remediation.clone_from(&known.finding.remediation);
            }
            match known.filter(|known| !known.finding.differs_from(&open.finding)) {
                Some(known) => {
                    self.needs_folding |= known.links != open.links;
                    open.fold = known.fold;
                    (open.finding.folded_into, open.finding.silenced_by) =
                        (known.finding.folded_into, known.finding.silenced_by);
                }
                None => transitions.push(open.finding.clone()),
            }
            self.by_id.insert(open.finding.id.clone(), open);
        }
        for id in before {
            if ids.contains(&id) {
                continue;
            }
            let stays = |open: &Open| {
                is_kept(&open.finding)
                    || (open.is_inherited && open.links.ends_at.is_some_and(|at| at > now))
            };
            if self.by_id.get(&id).is_some_and(stays) {
                ids.push(id);
            } else if let Some(Open { finding, .. }) = self.by_id.remove(&id) {
                transitions.push(Finding {
                    state: FindingState::Resolved,
                    resolved_at: Some(now),
                    ..finding
                });
            }
        }
        if !ids.is_empty() {
            self.by_subject.insert(subject.clone(), ids);
        }
        self.needs_folding |= !transitions.is_empty();
        transitions
    }

    /// When the first of the subject's inherited findings runs out.
    pub fn inherited_until(&self, subject: &Subject) -> Option<Time> {
        let open = self.by_subject.get(subject)?.iter().filter_map(|id| self.by_id.get(id));
        open.filter(|open| open.is_inherited).filter_map(|open| open.links.ends_at).min()
    }

    /// Brings forward the end of any finding that would outlast what `latest` gives for its subject.
    pub fn end_inherited_by(&mut self, latest: impl Fn(&Subject) -> Time) {
        for (subject, ids) in &self.by_subject {
            for id in ids {
                if let Some(open) = self.by_id.get_mut(id).filter(|open| open.is_inherited) {
                    open.links.ends_at = open.links.ends_at.map(|at| at.min(latest(subject)));
                }
            }
        }
    }

    pub fn save(&self) -> Vec<SavedFinding> {
        let open = self
            .by_subject
            .iter()
            .flat_map(|(subject, ids)| ids.iter().map(move |id| (subject, &self.by_id[id])));
        open.map(|(subject, open)| SavedFinding {
            subject: subject.clone(),
            finding: open.finding.clone(),
            ends_at: open.links.ends_at,
        })
        .collect()
    }

    /// Returns the finding's subject.
    pub fn restore(&mut self, SavedFinding { subject, finding, ends_at }: SavedFinding) -> Subject {
        let fold = finding
            .folded_into
            .clone()
            .map_or(Fold::Alone, |parent| Fold::Under { parent, ends_at });
        let (id, links) = (finding.id.clone(), Links { ends_at, ..Links::default() });
        if self
            .by_id
            .insert(id.clone(), Open { finding, links, fold, is_inherited: true })
            .is_none()
        {
            self.by_subject.entry(subject.clone()).or_default().push(id);
        }
        subject
    }

    pub fn fold_again(&mut self) {
        self.needs_folding = true;
    }

    pub fn get(&self, id: &FindingId) -> Option<&Finding> {
        self.by_id.get(id).map(|open| &open.finding)
    }

    pub fn of<'a>(&'a self, subject: &Subject) -> impl Iterator<Item = &'a Finding> + use<'a> {
        self.by_subject.get(subject).into_iter().flatten().filter_map(|id| self.get(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.by_id.values().map(|open| &open.finding)
    }

    pub fn with_subjects(&self) -> impl Iterator<Item = (&Subject, &Finding)> {
        self.by_subject
            .keys()
            .flat_map(|subject| self.of(subject).map(move |finding| (subject, finding)))
    }

    pub fn set_remediation(&mut self, decision: &Decision) {
        if let Some(open) = self.by_id.get_mut(&decision.finding) {
            open.finding.remediation = Some(decision.clone());
            self.needs_folding = true;
        }
    }

    pub fn incidents(&self) -> &BTreeMap<FindingId, Incident> {
        &self.incidents
    }
}
