//! How people have answered: silences, and the incidents that they name.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::View;
use crate::engine::dispatch::{SilenceStatus, SilencedIncident};
use crate::model::{Finding, FindingId, Name};

/// As long as the short IDs that Nomad shows.
const SHORTEST_PREFIX: usize = 8;

impl View<'_> {
    /// Those in force and those to come, by their start.
    pub fn silences(self) -> Vec<SilenceStatus> {
        self.engine.dispatcher.silences.statuses(None, &self.engine.detector, self.now())
    }

    pub fn silence(self, id: &Name) -> Option<SilenceStatus> {
        self.engine.dispatcher.silences.statuses(Some(id), &self.engine.detector, self.now()).pop()
    }

    /// The open incidents that an ID from a message or the page stands for: it can be an
    /// incident's, a finding's, a receiver's key for an alert, or a digest's.
    pub fn incidents_named(self, id: &str) -> BTreeSet<Name> {
        let (detector, id) = (&self.engine.detector, Name::from(id.trim().to_lowercase()));
        if detector.incidents.contains_key(&id) {
            return [id].into();
        }
        let incident_of = |id: &FindingId| detector.findings.get(id)?.finding.incident_id.clone();
        let named: BTreeSet<Name> = match incident_of(&id.clone().into()) {
            Some(incident) => [incident].into(),
            None => self.engine.dispatcher.findings_under(&id).filter_map(incident_of).collect(),
        };
        if !named.is_empty() || id.len() < SHORTEST_PREFIX {
            return named;
        }
        let begun = detector.incidents.iter().filter(|(key, incident)| {
            key.starts_with(&*id)
                || incident.findings.iter().any(|it| it.id.as_str().starts_with(&*id))
        });
        let begun = BTreeSet::from_iter(begun.map(|(key, _)| key.clone()));
        if begun.len() == 1 { begun } else { named }
    }

    /// As receivers are told of it.
    pub fn incident(self, id: &Name) -> Option<Finding> {
        let incident = self.engine.detector.incidents.get(id)?;
        let severity = incident.findings.iter().map(|finding| finding.severity).max()?;
        Some(Finding { severity, ..incident.describe().at(self.now()) })
    }

    /// For a silence on this ID: the finding that it should match, and its incident.
    pub fn to_silence(self, id: &str) -> Option<(FindingId, SilencedIncident)> {
        let [incident] = <[Name; 1]>::try_from(Vec::from_iter(self.incidents_named(id))).ok()?;
        let incident = self.engine.detector.incidents.get(&incident)?;
        let named = incident.findings.iter().map(Arc::as_ref).find(|it| it.id.as_str() == id);
        Some((
            named.unwrap_or(incident.lead()).id.clone(),
            SilencedIncident::of(incident, self.now()),
        ))
    }
}
