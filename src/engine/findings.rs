//! The open findings, and how verdicts open, change and resolve them.

use std::collections::BTreeMap;

use super::Subject;
use super::rules::Verdicts;
use crate::model::{Finding, FindingState, Time};

#[derive(Debug, Default)]
pub struct OpenFindings(BTreeMap<Subject, Vec<Finding>>);

impl OpenFindings {
    /// Returns the findings that opened, changed in more than wording, or resolved.
    pub fn update(&mut self, subject: &Subject, verdicts: Verdicts, now: Time) -> Vec<Finding> {
        let mut before = self.0.remove(subject).unwrap_or_default();
        let mut open = verdicts.firing;
        let mut transitions = Vec::new();
        for finding in &mut open {
            let known = before
                .iter()
                .position(|known| known.id == finding.id)
                .map(|at| before.swap_remove(at));
            if let Some(known) = &known {
                finding.started_at = finding.started_at.min(known.started_at);
            }
            if known.is_none_or(|known| known.differs_from(finding)) {
                transitions.push(finding.clone());
            }
        }
        for finding in before {
            if verdicts.unknown.contains(&finding.rule) {
                open.push(finding);
            } else {
                transitions.push(Finding {
                    state: FindingState::Resolved,
                    resolved_at: Some(now),
                    ..finding
                });
            }
        }
        if !open.is_empty() {
            self.0.insert(subject.clone(), open);
        }
        transitions
    }

    pub fn of(&self, subject: &Subject) -> &[Finding] {
        self.0.get(subject).map_or(&[], Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.values().flatten()
    }
}
