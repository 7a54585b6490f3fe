//! One node, with what Nomad does not remember about it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::sighting::{Sighting, Stamp};
use super::{CLOCK_SKEW, Cause, Change, Cluster, Failure, Place};
use crate::model::{Drain, Driver, Id, JobKey, Name, NodeEvent, NodeReport, NodeStatus, Time};

const OUTAGES_KEPT: usize = 32;
const FAILED_STARTS_KEPT: usize = 64;
/// Drivers report in within this long of their agent's start.
const FIRST_FINGERPRINTS: Duration = Duration::from_secs(20);
const NEXT_HEARTBEAT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Node {
    pub report: NodeReport,
    /// When it went out of touch, each time. Oldest first.
    pub outages: Vec<Time>,
    /// The allocations that its present outage cost.
    pub losses: Vec<Place>,
    /// The drivers that it is known to have had in working order.
    had: Vec<Name>,
    /// The last of each job that failed to start here.
    pub failed_starts: BTreeMap<JobKey, Failure>,
    /// Requests about checks that its client has left unanswered in a row.
    pub unanswered: u8,
    pub(super) stamp: Stamp,
}

#[derive(Clone, Debug)]
pub struct NodeChange {
    pub name: Name,
    pub at: Time,
    pub kind: NodeChangeKind,
}

#[derive(Clone, Debug)]
pub enum NodeChangeKind {
    Became(NodeStatus),
    Draining(bool),
    Eligible(bool),
    Driver(Driver),
}

fn changes(old: &NodeReport, new: &NodeReport) -> Vec<NodeChangeKind> {
    let has_turned = |it: &&Driver| {
        old.drivers
            .iter()
            .any(|was| was.name == it.name && was.fault.is_some() != it.fault.is_some())
    };
    let own = [
        (old.status != new.status).then_some(NodeChangeKind::Became(new.status)),
        (old.draining != new.draining).then_some(NodeChangeKind::Draining(new.draining)),
        (old.eligible != new.eligible && !new.draining)
            .then_some(NodeChangeKind::Eligible(new.eligible)),
    ];
    own.into_iter()
        .flatten()
        .chain(new.drivers.iter().filter(has_turned).cloned().map(NodeChangeKind::Driver))
        .collect()
}

impl Node {
    fn new(report: NodeReport, sighting: &Sighting) -> Self {
        let mut outages = Vec::new();
        let mut is_out = false;
        for &(at, event) in report.events() {
            // A disconnected node misses heartbeat after heartbeat.
            if event == NodeEvent::HeartbeatMissed && !is_out {
                outages.push(at);
            }
            is_out =
                event == NodeEvent::HeartbeatMissed || (is_out && event != NodeEvent::Registered);
        }
        if report.is_out_of_touch() && !is_out {
            outages.push(
                report
                    .detail
                    .as_ref()
                    .and_then(|detail| detail.status_updated_at)
                    .unwrap_or(sighting.now),
            );
        }
        let (losses, had, failed_starts) = Default::default();
        let mut node = Self {
            report,
            outages,
            losses,
            had,
            failed_starts,
            unanswered: 0,
            stamp: sighting.stamp,
        };
        node.note_drivers();
        node
    }

    /// Those that it had, and that do not work now.
    pub fn lost_drivers(&self) -> impl Iterator<Item = &Driver> {
        self.report.drivers.iter().filter(|it| it.fault.is_some() && self.had.contains(&it.name))
    }

    fn note_drivers(&mut self) {
        let settled_at = self.report.agent_started_at.map(|at| at + FIRST_FINGERPRINTS);
        // One that never worked has stood as it is since the agent started.
        let has_worked =
            |it: &&Driver| it.fault.is_none() || (it.is_detected && it.changed_at > settled_at);
        for name in
            Vec::from_iter(self.report.drivers.iter().filter(has_worked).map(|it| it.name.clone()))
        {
            self.note_driver(&name);
        }
    }

    fn note_driver(&mut self, name: &Name) {
        if !self.had.contains(name) && self.report.drivers.iter().any(|it| it.name == *name) {
            self.had.push(name.clone());
        }
    }

    /// The drain that was under way when the present outage began. Nomad calls a drain complete as
    /// soon as the node's death has emptied it.
    pub fn interrupted_drain(&self) -> Option<&Drain> {
        let outage = *self.outages.last().filter(|_| !self.report.eligible)?;
        self.report
            .last_drain
            .as_ref()
            .filter(|drain| self.report.draining || drain.updated_at + CLOCK_SKEW >= outage)
    }

    fn update(&mut self, report: NodeReport, sighting: &Sighting) {
        if report.is_out_of_touch() && !self.report.is_out_of_touch() {
            let changed_at = report.detail.as_ref().and_then(|detail| detail.status_updated_at);
            self.outages.push(changed_at.unwrap_or(sighting.now));
            self.outages.drain(..self.outages.len().saturating_sub(OUTAGES_KEPT));
        }
        if report.status == NodeStatus::Ready {
            self.losses = Vec::new();
        }
        self.report = report;
        self.note_drivers();
    }
}

/// A returning client heartbeats and registers at once. If those cross, Nomad has the node down
/// again until its next heartbeat, though it has missed none.
fn has_just_returned(report: &NodeReport, now: Time) -> bool {
    let mut events = report.events().iter();
    let contact =
        events.rfind(|(_, it)| matches!(it, NodeEvent::HeartbeatMissed | NodeEvent::Registered));
    matches!(contact, Some(&(at, NodeEvent::Registered)) if at + NEXT_HEARTBEAT >= now)
}

impl Cluster {
    pub(super) fn apply_node(&mut self, mut report: NodeReport, sighting: &Sighting) {
        let id = report.id.clone();
        let known = self.nodes.get_mut(&id);
        if !sighting.supersedes(known.as_ref().map(|node| node.stamp)) {
            return;
        }
        if report.is_out_of_touch() && has_just_returned(&report, sighting.now) {
            report.status = NodeStatus::Ready;
        }
        if let Some(node) = known {
            node.stamp = sighting.stamp;
            report.detail = report.detail.or_else(|| node.report.detail.clone());
            // Every update of an allocation sends its node along, unchanged.
            if node.report == report {
                return;
            }
            let change = |kind| {
                Change::Node(NodeChange { name: report.name.clone(), at: sighting.now, kind })
            };
            self.news.changes.extend(changes(&node.report, &report).into_iter().map(change));
            node.update(report, sighting);
        } else {
            self.nodes.insert(id.clone(), Node::new(report, sighting));
        }
        self.news.nodes.insert(id);
        self.news.jobs.extend(self.system_jobs.iter().cloned());
    }

    /// The scheduler places a task only where its driver works.
    pub(super) fn note_drivers_used<'a>(
        &mut self,
        node: &Id,
        drivers: impl Iterator<Item = &'a Name>,
    ) {
        if let Some(node) = self.nodes.get_mut(node) {
            drivers.for_each(|name| node.note_driver(name));
        }
    }

    pub(super) fn record_failed_starts(&mut self, failures: &[Failure]) {
        for failure in failures.iter().filter(|it| matches!(it.cause, Cause::StartFailed(_))) {
            let Some(node) = self.nodes.get_mut(&failure.place.node) else { continue };
            let starts = &mut node.failed_starts;
            let job = failure.place.job.family();
            if starts.get(&job).is_none_or(|known| known.at < failure.at) {
                starts.insert(job, failure.clone());
            }
            let oldest =
                starts.values().map(|it| it.at).min().filter(|_| starts.len() > FAILED_STARTS_KEPT);
            starts.retain(|_, it| Some(it.at) != oldest);
            self.news.nodes.insert(failure.place.node.clone());
        }
    }

    pub(super) fn record_loss(&mut self, place: Place, at: Time, was_leaving: bool) {
        let Some(node) =
            self.nodes.get_mut(&place.node).filter(|node| node.report.is_out_of_touch())
        else {
            return;
        };
        // One that was stopping is a loss only if the outage cut its drain short.
        if was_leaving && node.interrupted_drain().is_none() {
            return;
        }
        let is_of_this_outage = node.outages.last().is_none_or(|&outage| at + CLOCK_SKEW >= outage);
        if is_of_this_outage && node.losses.iter().all(|loss| loss.allocation != place.allocation) {
            self.news.nodes.insert(place.node.clone());
            node.losses.push(place);
        }
    }
}
