//! An incident as receivers are told of it. All their alerts share one.

use serde::{Deserialize, Serialize};

use crate::engine::detect::Incident;
use crate::model::{FindingData, FindingId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub finding: FindingData,
    /// A rise is news: the kinds of critical trouble in an incident, or the incidents in a digest.
    pub weight: usize,
    pub nodes: usize,
    /// The incident's other findings, any of which can carry its alerts on when the lead resolves.
    #[serde(skip)]
    pub members: Vec<FindingId>,
}

impl Report {
    pub fn of(incident: &Incident) -> Self {
        Self {
            finding: incident.describe(),
            weight: incident.critical_kinds(),
            nodes: incident.nodes().count(),
            members: incident.unsilenced().skip(1).map(|finding| finding.id.clone()).collect(),
        }
    }

    pub fn has_acted_since(&self, earlier: &Self) -> bool {
        // Not by time, which the ledger rounds.
        let [now, then] = [self, earlier].map(|report| report.finding.remediation.as_ref());
        now.is_some_and(|now| {
            now.outcome.is_news() && then.is_none_or(|then| then.summary != now.summary)
        })
    }

    pub fn is_news_after(&self, earlier: &Self) -> bool {
        self.finding.rule != earlier.finding.rule
            || self.finding.differs_from(&earlier.finding)
            || self.weight > earlier.weight
            || self.has_acted_since(earlier)
    }

    /// Whether a receiver could tell the two apart by their words alone.
    pub fn is_like(&self, other: &Self) -> bool {
        fn identity(Report { finding, weight, nodes, .. }: &Report) -> impl Eq {
            let decision = finding.remediation.as_ref().map(|decision| &decision.summary);
            (&finding.id, &finding.group, decision, weight, nodes)
        }
        identity(self) == identity(other) && !self.finding.differs_from(&other.finding)
    }
}
