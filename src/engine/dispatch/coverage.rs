//! What a silence covers that lasts until its incident ends, whichever finding comes to lead.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::matchers::Selection;
use crate::engine::detect::rules::job_degraded::is_down;
use crate::engine::detect::{Detector, Findings, Incident, IncidentChange, Rule};
use crate::model::FindingId;

#[derive(Default, Serialize, Deserialize)]
pub struct Coverage {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    findings: BTreeSet<FindingId>,
    /// The silence names a restart storm.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_of_storm: bool,
}

impl Coverage {
    pub fn of(selection: &Selection, detector: &Detector) -> Self {
        let mut coverage = Self::default();
        for incident in detector.incidents.values() {
            let is_whole = selection.matches(incident.lead());
            for finding in &incident.findings {
                let is_named = selection.matches(finding);
                coverage.is_of_storm |= is_named && finding.rule == Rule::RestartStorm;
                coverage.findings.extend((is_whole || is_named).then(|| finding.id.clone()));
            }
        }
        coverage
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    pub fn contains(&self, id: &FindingId) -> bool {
        self.findings.contains(id)
    }

    /// Returns whether it has taken in, or let go of, a finding that is open.
    pub fn follow(&mut self, changes: &[IncidentChange]) -> bool {
        let mut has_changed = false;
        for IncidentChange { before, incident } in
            changes.iter().filter(|it| it.incident.end.is_none())
        {
            let lead = incident.lead();
            let ids = incident.findings.iter().map(|it| &it.id);
            // A cause beyond the job is more than the person chose not to hear of.
            let is_renamed = |before: &Incident| {
                self.contains(&before.lead().id)
                    && before.lead().job.is_some()
                    && before.lead().job_key() == lead.job_key()
            };
            if self.is_of_storm && has_outage(incident) {
                // A storm does not speak for a job that is down, and nor does its silence.
                let of_jobs = incident.findings.iter().filter(|it| it.job.is_some());
                of_jobs.for_each(|it| has_changed |= self.findings.remove(&it.id));
            } else if !self.is_of_storm && lead.rule == Rule::RestartStorm {
                // An outage is over when what is left of it goes back into a storm.
                let outages = changes.iter().flat_map(|it| &it.before).filter(|it| has_outage(it));
                let of_outages =
                    BTreeSet::from_iter(outages.flat_map(|it| &it.findings).map(|it| &it.id));
                let returned = ids.filter(|id| of_outages.contains(id));
                returned.for_each(|id| has_changed |= self.findings.remove(id));
            } else if self.contains(&lead.id) || before.as_deref().is_some_and(is_renamed) {
                ids.for_each(|id| has_changed |= self.findings.insert(id.clone()));
            }
        }
        has_changed
    }

    /// Returns whether any had ended.
    pub fn drop_ended(&mut self, changes: &[IncidentChange], findings: &Findings) -> bool {
        let count = self.findings.len();
        for finding in changes.iter().flat_map(|it| &it.before).flat_map(|it| &it.findings) {
            if self.contains(&finding.id) && !is_in_incident(&finding.id, findings) {
                self.findings.remove(&finding.id);
            }
        }
        self.findings.len() < count
    }

    pub fn drop_orphans(&mut self, findings: &Findings) {
        self.findings.retain(|id| is_in_incident(id, findings));
    }
}

fn has_outage(incident: &Incident) -> bool {
    incident.findings.iter().any(|it| is_down(it))
}

fn is_in_incident(id: &FindingId, findings: &Findings) -> bool {
    findings.get(id).is_some_and(|it| it.finding.incident_id.is_some())
}
