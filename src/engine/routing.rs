//! What each receiver is still owed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::settings::Route;
use crate::model::{Finding, FindingId, Name, Time};

const FINDINGS_PER_DELIVERY: usize = 100;

#[derive(Debug)]
pub struct Delivery {
    pub receiver: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryOutcome {
    Delivered,
    /// The receiver will never accept this message.
    Refused,
    RetryAfter(Duration),
}

#[derive(Clone, Debug, Default)]
pub struct ReceiverStatus {
    pub name: Name,
    pub owed: usize,
    pub delivered: u64,
    pub refused: u64,
    pub retried: u64,
}

#[derive(Debug)]
pub struct Router(Vec<Outbox>);

#[derive(Debug)]
struct Outbox {
    route: Route,
    /// Open findings that were routed here. They are followed to their end, whatever their
    /// severity becomes.
    following: BTreeSet<FindingId>,
    /// At most a firing and then its resolution per finding, so an outage cannot grow it much.
    owed: BTreeMap<FindingId, VecDeque<Finding>>,
    in_flight: Vec<Finding>,
    due_at: Option<Time>,
    status: ReceiverStatus,
}

impl Router {
    pub fn new(routes: &[Route]) -> Self {
        let outbox = |route: &Route| Outbox {
            route: route.clone(),
            following: BTreeSet::new(),
            owed: BTreeMap::new(),
            in_flight: Vec::new(),
            due_at: None,
            status: ReceiverStatus { name: route.name.clone(), ..ReceiverStatus::default() },
        };
        Self(routes.iter().map(outbox).collect())
    }

    pub fn route(&mut self, finding: &Finding, now: Time) {
        for outbox in &mut self.0 {
            if finding.is_firing() && finding.severity >= outbox.route.min_severity {
                outbox.following.insert(finding.id.clone());
            }
            if !outbox.following.contains(&finding.id) {
                continue;
            }
            let owed = outbox.owed.entry(finding.id.clone()).or_default();
            if finding.is_firing() {
                owed.clear();
            } else {
                outbox.following.remove(&finding.id);
            }
            owed.push_back(finding.clone());
            outbox.due_at.get_or_insert(now + outbox.route.group_wait);
        }
    }

    pub fn poll(&mut self, now: Time) -> Option<Delivery> {
        let is_due = |outbox: &Outbox| outbox.deadline().is_some_and(|due_at| due_at <= now);
        let (receiver, outbox) =
            self.0.iter_mut().enumerate().find(|(_, outbox)| is_due(outbox))?;
        let mut findings: Vec<Finding> =
            outbox.owed.values().filter_map(VecDeque::front).cloned().collect();
        findings.sort_by_key(Finding::urgency);
        findings.truncate(FINDINGS_PER_DELIVERY);
        outbox.in_flight.clone_from(&findings);
        Some(Delivery { receiver, findings })
    }

    pub fn conclude(&mut self, receiver: usize, outcome: DeliveryOutcome, now: Time) {
        let Some(outbox) = self.0.get_mut(receiver) else { return };
        let sent = std::mem::take(&mut outbox.in_flight);
        match outcome {
            DeliveryOutcome::Delivered => outbox.status.delivered += 1,
            DeliveryOutcome::Refused => outbox.status.refused += 1,
            DeliveryOutcome::RetryAfter(delay) => {
                outbox.status.retried += 1;
                outbox.due_at = Some(now + delay);
                return;
            }
        }
        for finding in sent {
            let Some(owed) = outbox.owed.get_mut(&finding.id) else { continue };
            owed.pop_front_if(|front| *front == finding);
            if owed.is_empty() {
                outbox.owed.remove(&finding.id);
            }
        }
        outbox.due_at = (!outbox.owed.is_empty()).then_some(now);
    }

    pub fn flush(&mut self, now: Time) {
        for outbox in &mut self.0 {
            outbox.due_at = outbox.due_at.and(Some(now));
        }
    }

    pub fn is_delivering(&self) -> bool {
        self.0.iter().any(|outbox| !outbox.in_flight.is_empty())
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.0.iter().filter_map(Outbox::deadline).min()
    }

    pub fn statuses(&self) -> Vec<ReceiverStatus> {
        let status =
            |outbox: &Outbox| ReceiverStatus { owed: outbox.owed.len(), ..outbox.status.clone() };
        self.0.iter().map(status).collect()
    }
}

impl Outbox {
    fn deadline(&self) -> Option<Time> {
        self.due_at.filter(|_| self.in_flight.is_empty())
    }
}
