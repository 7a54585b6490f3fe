//! The incidents and remedies that alert rules and dashboards need, as part of a snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use super::View;
use super::snapshot::FindingClass;
use crate::model::{ActionKind, Name, Outcome, Time};

/// Prometheus keeps the history; a series need only outlast an outage of the scraper.
const DECISIONS_SHOWN_FOR: Duration = Duration::from_hours(1);

/// The leading finding, at the severity of the whole incident.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IncidentClass {
    pub lead: FindingClass,
    pub group: Option<Name>,
    pub node: Option<Name>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DecisionClass {
    pub namespace: Option<Name>,
    pub job: Option<Name>,
    pub node: Option<Name>,
    pub action: ActionKind,
    pub outcome: Outcome,
}

impl View<'_> {
    pub(super) fn count_incidents(self) -> BTreeMap<IncidentClass, u32> {
        let mut counts = BTreeMap::new();
        for incident in self.engine.detector.incidents.values().filter(|it| !it.is_silenced()) {
            let lead = incident.lead();
            let class = IncidentClass {
                lead: FindingClass { severity: incident.severity(), ..lead.into() },
                group: lead.group.clone(),
                // A job's finding can move from node to node, and so can the lead among lost nodes
                // as they return. Each move would be a new alert.
                node: lead
                    .node
                    .clone()
                    .filter(|_| lead.job.is_none() && incident.nodes().nth(1).is_none()),
            };
            *counts.entry(class).or_default() += 1;
        }
        counts
    }

    /// They come from the audit trail, so a new leader gives the same times.
    pub(super) fn last_decisions(self) -> BTreeMap<DecisionClass, Time> {
        let mut times = BTreeMap::new();
        let trail = self.trail();
        for decision in trail.filter(|decision| decision.at + DECISIONS_SHOWN_FOR > self.engine.now)
        {
            let class = DecisionClass {
                namespace: decision.namespace.clone(),
                job: decision.job.clone(),
                node: decision.node.clone().filter(|_| decision.job.is_none()),
                action: decision.action,
                outcome: decision.outcome,
            };
            times.insert(class, decision.at);
        }
        times
    }
}
