//! Findings that share a cause. An incident notifies once, and is the same for every receiver.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Rule;
use crate::model::text::{counted, listed};
use crate::model::{Evidence, FindingData, Name, Severity, Step, Time, sentence};

const MEMBERS_SHOWN: usize = 5;

#[derive(Clone, Debug)]
pub struct Incident {
    pub occurrence: Occurrence,
    /// Never empty. The one that speaks for all comes first.
    pub findings: Vec<Arc<FindingData>>,
    pub end: Option<(Time, Ending)>,
}

/// It lasts whichever finding leads, and the same trouble gets another when it comes again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub id: Name,
    pub started_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Resolved,
    /// Another incident has taken its findings in.
    Merged,
}

#[derive(Clone, Debug)]
pub struct IncidentChange {
    /// `None` if it has just opened.
    pub before: Option<Arc<Incident>>,
    pub incident: Arc<Incident>,
}

impl IncidentChange {
    /// Whether it is more than a change in the words or the lesser findings.
    pub fn is_news(&self) -> bool {
        let heading = |it: &Incident| (it.lead().id.clone(), it.severity(), it.end);
        self.before.as_deref().is_none_or(|before| heading(before) != heading(&self.incident))
    }
}

impl Incident {
    pub fn lead(&self) -> &FindingData {
        &self.findings[0]
    }

    /// All are, if the lead is.
    pub fn is_silenced(&self) -> bool {
        self.lead().silenced_by.is_some()
    }

    pub fn unsilenced(&self) -> impl Iterator<Item = &FindingData> + Clone {
        self.findings.iter().map(Arc::as_ref).filter(|finding| finding.silenced_by.is_none())
    }

    pub fn severity(&self) -> Severity {
        self.unsilenced().map(|finding| finding.severity).max().unwrap_or(Severity::Info)
    }

    /// How many kinds of critical trouble it holds. A job that decays to nothing under a stall
    /// that is already critical is still news.
    pub fn critical_kinds(&self) -> usize {
        let critical = self.unsilenced().filter(|finding| finding.severity == Severity::Critical);
        critical.map(|finding| (&finding.rule, &finding.reason)).collect::<BTreeSet<_>>().len()
    }

    /// The names of the nodes that are themselves in trouble.
    pub fn nodes(&self) -> impl Iterator<Item = &Name> {
        let about_nodes = self.unsilenced().filter(|finding| finding.rule == Rule::NodeStuck);
        about_nodes.filter_map(|finding| finding.node.as_ref())
    }

    /// The leading finding at the incident's severity, with the others as evidence.
    pub fn describe(&self) -> FindingData {
        let mut lead = FindingData { severity: self.severity(), ..self.lead().clone() };
        let mut others: Vec<&FindingData> = self.unsilenced().skip(1).collect();
        if let count @ 2.. = self.nodes().count() {
            let likewise = listed(self.nodes().skip(1), 3);
            lead.summary = sentence![
                format!("{count} nodes together: "),
                lead.summary,
                "; likewise ",
                likewise
            ];
        }
        others.sort_by_cached_key(|other| other.urgency());
        if let Some(worst) = others.first().filter(|worst| worst.severity == Severity::Critical) {
            lead.summary += sentence![". As a result, ", worst.summary.clone()];
        }
        // A lost node explains a job's outage, but only the job's finding knows how to end it.
        if !lead.steps.0.iter().any(Step::mends) {
            let mending = others.iter().find(|other| other.steps.0.iter().any(Step::mends));
            let steps = mending.into_iter().flat_map(|other| &other.steps.0);
            lead.steps.0.extend(steps.filter(|step| step.mends()).cloned());
        }
        let decisions = self.unsilenced().filter_map(|finding| finding.remediation.as_ref());
        lead.remediation = decisions.max_by_key(|decision| decision.at).cloned();
        let remedy = lead.remediation.iter().map(|it| format!("remediation: {}", it.summary));
        lead.evidence.splice(..0, remedy.map(Evidence::note));
        let also =
            |other: &&FindingData| Evidence::note(sentence!["also: ", other.summary.clone()]);
        lead.evidence.extend(others.iter().take(MEMBERS_SHOWN).map(also));
        if let more @ 1.. = others.len().saturating_sub(MEMBERS_SHOWN) {
            let more = counted(more, "more finding");
            lead.evidence.push(Evidence::note(format!("and {more} with the same cause")));
        }
        lead
    }
}
