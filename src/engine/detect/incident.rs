//! Findings that share a cause. An incident notifies once, and is the same for every receiver.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::rules::job_degraded::is_down;
use super::{Rule, wording};
use crate::model::text::{counted, listed};
use crate::model::{Evidence, FindingData, Name, Severity, Step, Time, sentence};

const MEMBERS_SHOWN: usize = 5;
const ATTACHMENTS_SHOWN: usize = 2;
const NAMES_IN_A_LINE: usize = 10;
const LINES_OF_NAMES: usize = 5;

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

    /// What is left of it for someone who may see only some findings.
    pub fn only(&self, is_seen: impl Fn(&FindingData) -> bool) -> Option<Self> {
        let findings = Vec::from_iter(self.findings.iter().filter(|it| is_seen(it)).cloned());
        (!findings.is_empty()).then(|| Self {
            occurrence: self.occurrence.clone(),
            findings,
            end: self.end,
        })
    }

    /// The findings about groups that run nothing.
    pub fn down(&self) -> impl Iterator<Item = &FindingData> {
        self.unsilenced().filter(|finding| is_down(finding))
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
        // One node can have lost several drivers.
        let mut seen = BTreeSet::new();
        about_nodes.filter_map(|finding| finding.node.as_ref()).filter(move |it| seen.insert(*it))
    }

    /// Since when all that was down has run again, or else all that has a span of time is over.
    fn well_since(&self) -> Option<Time> {
        let has_down = self.down().next().is_some();
        let timed = |it: &&FindingData| if has_down { is_down(it) } else { it.summary.has_span() };
        let mut times = self.unsilenced().filter(timed).map(|it| it.well_since);
        times.try_fold(None, |latest, at| Some(latest.max(Some(at?))))?
    }

    /// The leading finding at the incident's severity, with the others as evidence.
    pub fn describe(&self) -> FindingData {
        let (severity, well_since) = (self.severity(), self.well_since());
        let mut lead =
            FindingData { severity, well_since, folded_into: None, ..self.lead().clone() };
        let mut others: Vec<&FindingData> = self.unsilenced().skip(1).collect();
        if let count @ 2.. = self.nodes().count() {
            lead.summary = sentence![format!("{count} nodes together: "), lead.summary];
            let mut nodes = others.iter().filter(|other| other.rule == Rule::NodeStuck);
            nodes
                .by_ref()
                .take(2)
                .for_each(|it| lead.summary += sentence!["; ", it.summary.clone()]);
            if count > 3 {
                lead.summary += format!(
                    "; the same goes for {}",
                    listed(nodes.filter_map(|it| it.node.as_ref()), 3)
                );
            }
        }
        others.sort_by_cached_key(|other| other.urgency());
        let down: BTreeSet<_> = self.down().filter_map(FindingData::job_key).collect();
        let down = Vec::from_iter(down.iter().map(wording::job));
        // Without their cause, it has several of its effects.
        let is_cause = self.lead().folded_into.is_none() && self.lead().rule != Rule::JobDegraded;
        let link = if is_cause { ". As a result, " } else { ". Also, " };
        let worst = others.first().filter(|it| it.severity == Severity::Critical);
        if down.len() > 1 {
            lead.summary +=
                format!("{link}{} jobs are down: {}", down.len(), listed(&down, NAMES_IN_A_LINE));
        } else if let Some(worst) = others.iter().find(|it| is_down(it)).or(worst) {
            lead.summary += sentence![link, worst.summary.clone()];
        }
        let unnamed = down.chunks(NAMES_IN_A_LINE).skip(1).take(LINES_OF_NAMES);
        lead.evidence
            .splice(..0, unnamed.map(|it| Evidence::note(format!("also down: {}", it.join(", ")))));
        // A lost node explains a job's outage, but only the job's finding knows how to end it.
        if !lead.steps.0.iter().any(Step::mends) {
            let mending = others.iter().find(|other| other.steps.0.iter().any(Step::mends));
            let steps = mending.into_iter().flat_map(|other| &other.steps.0);
            lead.steps.0.extend(steps.filter(|step| step.mends()).cloned());
        }
        let shown = &mut lead.attachments.0;
        for attachment in others.iter().flat_map(|other| &other.attachments.0) {
            if shown.len() < ATTACHMENTS_SHOWN && shown.iter().all(|it| it.text != attachment.text)
            {
                shown.push(attachment.clone());
            }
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
