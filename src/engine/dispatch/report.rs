//! An incident as a receiver is told of it. Receivers that see all of it share one.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Route;
use crate::engine::detect::{Incident, Rule};
use crate::model::{FindingData, FindingId, Time, content_name};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub finding: FindingData,
    /// A rise is news: the kinds of critical trouble in an incident, or all that a digest has taken.
    pub weight: usize,
    pub nodes: usize,
    /// `None` only in a ledger of version 1.
    pub extent: Option<Extent>,
    /// The incident's other findings, any of which can carry its alerts on when the lead resolves.
    #[serde(default)]
    pub members: Vec<FindingId>,
    /// Kept out of `finding`, which is said again when this may long be untrue.
    #[serde(skip)]
    pub well_since: Option<Time>,
}

/// How far an incident reaches, which can change while its lead and severity do not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The findings about groups that run nothing.
    pub down: BTreeSet<FindingId>,
    /// A hash of what its nodes lost, or of what a digest holds.
    pub hash: String,
}

/// Makes each receiver's report of one incident.
pub struct Reports<'a> {
    pub incident: &'a Incident,
    whole: OnceCell<Arc<Report>>,
}

impl<'a> Reports<'a> {
    pub fn new(incident: &'a Incident) -> Self {
        Self { incident, whole: OnceCell::new() }
    }

    pub fn whole(&self) -> Arc<Report> {
        self.whole.get_or_init(|| Report::of(self.incident).into()).clone()
    }

    /// With only the findings that the receiver may see. `None` unless one is severe enough.
    pub fn for_route(&self, route: &Route) -> Option<Arc<Report>> {
        self.incident.unsilenced().find(|finding| route.objection(finding).is_none())?;
        let is_seen = |finding: &FindingData| route.objection_to_subject(finding).is_none();
        if self.incident.unsilenced().all(is_seen) {
            return Some(self.whole());
        }
        Some(Report::of(&self.incident.only(|it| it.silenced_by.is_none() && is_seen(it))?).into())
    }
}

impl Report {
    pub fn of(incident: &Incident) -> Self {
        let lost = incident.unsilenced().filter(|it| {
            it.rule == Rule::NodeStuck
                && !matches!(&*it.reason, "drain_stalled" | "failing_starts" | "driver_unhealthy")
        });
        let extent = Extent {
            down: incident.down().map(|finding| finding.id.clone()).collect(),
            hash: content_name(&Vec::from_iter(lost.map(|finding| &finding.summary))),
        };
        let held_until = incident.unsilenced().map(|it| it.held_until).min().flatten();
        let mut finding = FindingData { held_until, ..incident.describe() };
        Self {
            well_since: finding.well_since.take(),
            finding,
            weight: incident.critical_kinds(),
            nodes: incident.nodes().count(),
            extent: Some(extent),
            members: incident.unsilenced().skip(1).map(|finding| finding.id.clone()).collect(),
        }
    }

    /// One that no incident is behind.
    pub fn alone(finding: FindingData) -> Self {
        let (extent, members) = (Some(Extent::default()), Vec::new());
        Self { finding, weight: 0, nodes: 0, extent, members, well_since: None }
    }

    pub fn findings(&self) -> impl Iterator<Item = &FindingId> + Clone {
        [&self.finding.id].into_iter().chain(&self.members)
    }

    pub fn down(&self) -> impl Iterator<Item = &FindingId> {
        self.extent.iter().flat_map(|extent| &extent.down)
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
    }

    pub fn is_worse_than(&self, earlier: &Self) -> bool {
        let was_down = |id| earlier.extent.as_ref().is_none_or(|it| it.down.contains(id));
        (self.finding.severity, self.weight) > (earlier.finding.severity, earlier.weight)
            || !self.down().all(was_down)
            // One job's trouble has turned out to be a node's, or a storm.
            || (self.finding.job.is_none() && earlier.finding.job.is_some())
    }

    /// Whether a receiver could tell the two apart by their words alone.
    pub fn is_like(&self, other: &Self) -> bool {
        fn identity(Report { finding, weight, nodes, extent, .. }: &Report) -> impl Eq {
            let decision = finding.remediation.as_ref().map(|decision| &decision.summary);
            (&finding.id, &finding.group, decision, weight, nodes, extent)
        }
        identity(self) == identity(other) && !self.finding.differs_from(&other.finding)
    }
}
