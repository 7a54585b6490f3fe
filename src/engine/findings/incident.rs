//! Folds findings that share a cause into one incident, which notifies once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Fold, OpenFindings};
use crate::model::text::{counted, listed};
use crate::model::{Decision, Finding, FindingId, Name, Rule, Severity, Step, Time};

const MEMBERS_SHOWN: usize = 5;

#[derive(Debug, Default)]
pub struct Incident {
    /// The one that speaks for all comes first.
    pub members: Vec<FindingId>,
}

impl OpenFindings {
    /// Returns whether anything had changed since the last time.
    pub fn fold(&mut self, outage_window: Duration) -> bool {
        if !std::mem::take(&mut self.needs_folding) {
            return false;
        }
        let mut ranked: Vec<_> = self.by_id.values_mut().collect();
        ranked.sort_by_key(|open| (open.finding.rule, open.finding.started_at));
        // Only what is ranked earlier can be a parent, so one pass settles everything.
        let mut placed: BTreeMap<FindingId, (usize, FindingId)> = BTreeMap::new();
        let (mut offered, mut silenced) = (BTreeMap::new(), BTreeMap::<FindingId, Name>::new());
        let mut last_outage: Option<(FindingId, Time)> = None;
        self.incidents.clear();
        for (rank, open) in ranked.into_iter().enumerate() {
            let (id, started_at, ends_at) =
                (open.finding.id.clone(), open.finding.started_at, open.links.ends_at);
            // What a silence hides cannot speak for others, or silencing one node of thirty would
            // hide the rest. But whoever silences the ID in a notification means the whole incident.
            let silence =
                self.silences.iter().find(|silence| silence.matchers.matches(&open.finding));
            open.finding.silenced_by = silence.map(|silence| silence.id.clone());
            if silence.is_some_and(|silence| silence.matchers.id.is_none()) {
                (open.fold, open.finding.folded_into) = (Fold::Alone, None);
                continue;
            }
            let wave = last_outage
                .as_ref()
                .filter(|(_, at)| open.links.is_outage && *at + outage_window >= started_at);
            // The evidence for a link can be collected long before its cause has ended.
            let earlier =
                if let Fold::Under { parent, .. } = &open.fold { Some(parent) } else { None };
            let candidates = open.links.seeks.iter().filter_map(|tag| offered.get(tag));
            let candidates = candidates.chain(wave.map(|(id, _)| id)).chain(earlier);
            let parent = candidates.filter_map(|id| Some((placed.get(id)?, id))).min();

            let lead = match (parent, &open.fold) {
                (Some(((_, lead), parent)), _) => {
                    open.fold = Fold::Under { parent: parent.clone(), ends_at };
                    lead.clone()
                }
                // Its events were told as part of an incident that is over.
                (None, Fold::Under { ends_at: told @ Some(_), .. }) if *told == ends_at => continue,
                (None, _) => {
                    open.fold = Fold::Alone;
                    id.clone()
                }
            };
            open.finding.folded_into = (lead != id).then(|| lead.clone());
            for tag in &open.links.offers {
                offered.entry(tag.clone()).or_insert_with(|| id.clone());
            }
            if open.links.is_outage {
                last_outage = Some((id.clone(), started_at));
            }
            match open.finding.silenced_by.clone().or_else(|| silenced.get(&lead).cloned()) {
                Some(silence) => {
                    open.finding.silenced_by =
                        Some(silenced.entry(id.clone()).or_insert(silence).clone())
                }
                None => self.incidents.entry(lead.clone()).or_default().members.push(id.clone()),
            }
            placed.insert(id, (rank, lead));
        }
        true
    }
}

impl Incident {
    pub fn findings<'a>(
        &'a self,
        open: &'a OpenFindings,
    ) -> impl Iterator<Item = &'a Finding> + Clone {
        self.members.iter().filter_map(|id| open.get(id))
    }

    pub fn severity(&self, open: &OpenFindings) -> Severity {
        self.findings(open).map(|finding| finding.severity).max().unwrap_or(Severity::Info)
    }

    /// How many kinds of critical trouble it holds. A job that decays to nothing under a stall
    /// that is already critical is still news.
    pub fn critical_kinds(&self, open: &OpenFindings) -> usize {
        let critical = self.findings(open).filter(|finding| finding.severity == Severity::Critical);
        critical.map(|finding| (finding.rule, &finding.reason)).collect::<BTreeSet<_>>().len()
    }

    /// The names of the nodes that are themselves in trouble.
    pub fn nodes<'a>(&'a self, open: &'a OpenFindings) -> impl Iterator<Item = &'a Name> {
        self.findings(open)
            .filter(|finding| finding.rule == Rule::NodeStuck)
            .filter_map(|finding| finding.node.as_ref())
    }

    /// The latest decision about any of its findings.
    pub fn remediation<'a>(&'a self, open: &'a OpenFindings) -> Option<&'a Decision> {
        self.findings(open)
            .filter_map(|finding| finding.remediation.as_ref())
            .max_by_key(|decision| decision.at)
    }

    /// The leading finding at the incident's severity, with the others as evidence.
    pub fn describe(&self, open: &OpenFindings) -> Option<Finding> {
        let mut findings = self.findings(open);
        let mut lead = Finding { severity: self.severity(open), ..findings.next()?.clone() };
        let mut others: Vec<&Finding> = findings.collect();
        if let count @ 2.. = self.nodes(open).count() {
            lead.summary = format!(
                "{count} nodes together: {}; likewise {}",
                lead.summary,
                listed(self.nodes(open).skip(1), 3)
            );
        }
        others.sort_by_key(|other| other.urgency());
        if let Some(worst) = others.first().filter(|worst| worst.severity == Severity::Critical) {
            lead.summary += &format!(". As a result, {}", worst.summary);
        }
        // A lost node explains a job's outage, but only the job's finding knows how to end it.
        if !lead.steps.0.iter().any(Step::mends) {
            let mending = others.iter().find(|other| other.steps.0.iter().any(Step::mends));
            let steps = mending.into_iter().flat_map(|other| &other.steps.0);
            lead.steps.0.extend(steps.filter(|step| step.mends()).cloned());
        }
        lead.remediation = self.remediation(open).cloned();
        lead.evidence.splice(
            ..0,
            lead.remediation.iter().map(|decision| format!("remediation: {}", decision.summary)),
        );
        lead.evidence.extend(
            others.iter().take(MEMBERS_SHOWN).map(|other| format!("also: {}", other.summary)),
        );
        if let more @ 1.. = others.len().saturating_sub(MEMBERS_SHOWN) {
            lead.evidence
                .push(format!("and {} with the same cause", counted(more, "more finding")));
        }
        Some(lead)
    }
}
