//! A node, from an event, a list or a request of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::json::{Optional, Text, wire_struct};
use super::names::{self, WireMeta, name};
use super::{Malformed, Reduced, Wire, node_class, required, time};
use crate::model::text::redact;
use crate::model::{
    self, Drain, Drainer, NodeDetail, NodeEvent, NodeReport, NodeStatus, Object, Time,
};

wire_struct! {
    pub struct Node<'a> {
        "ID" => id: Text<'a>,
        "Name" => name: Text<'a>,
        "Datacenter" => datacenter: Text<'a>,
        "NodePool" => node_pool: Text<'a>,
        "NodeClass" => node_class: Text<'a>,
        "Status" => status: Text<'a>,
        "SchedulingEligibility" => scheduling_eligibility: Text<'a>,
        "Drain" => drain: bool,
        "DrainStrategy" => drain_strategy: Option<DrainStrategy<'a>>,
        "LastDrain" => last_drain: Optional<LastDrain<'a>>,
        "Drivers" => drivers: Optional<BTreeMap<Text<'a>, Driver<'a>>>,
        "Meta" => meta: Optional<WireMeta<'a>>,
        "Attributes" => attributes: Optional<node_class::Attributes>,
        "NodeResources" => resources: Optional<node_class::Resources<'a>>,
        "Events" => events: Optional<Vec<Event<'a>>>,
        /// Lists lack it.
        "StatusUpdatedAt" => status_updated_at: Option<i64>,
        "CreateIndex" => create_index: u64,
        "ModifyIndex" => modify_index: u64,
    }
}

wire_struct! {
    struct Driver<'a> {
        "Detected" => detected: bool,
        "Healthy" => healthy: bool,
        "HealthDescription" => description: Optional<Text<'a>>,
        "UpdateTime" => update_time: Text<'a>,
    }
}

wire_struct! {
    struct DrainStrategy<'a> {
        "ForceDeadline" => force_deadline: Text<'a>,
    }
}

wire_struct! {
    struct LastDrain<'a> {
        "StartedAt" => started_at: Text<'a>,
        "UpdatedAt" => updated_at: Text<'a>,
        "AccessorID" => accessor_id: Text<'a>,
        "Meta" => meta: WireMeta<'a>,
    }
}

wire_struct! {
    struct Event<'a> {
        "Message" => message: Text<'a>,
        "Timestamp" => timestamp: Text<'a>,
    }
}

impl Driver<'_> {
    /// `None` for one that the agent's configuration turns off.
    fn reduce(&self, driver: &str) -> Option<model::Driver> {
        (self.healthy || &*self.description.0 != "disabled").then(|| model::Driver {
            name: name(driver),
            is_detected: self.detected,
            fault: (!self.healthy).then(|| name(&redact(&self.description.0))),
            changed_at: time(&self.update_time),
        })
    }
}

impl LastDrain<'_> {
    fn reduce(&self) -> Option<Drain> {
        let mut meta = self.meta.iter();
        let message =
            meta.clone().find(|(key, _)| &***key == "message").map(|(_, message)| &**message);
        let by = if meta.any(|(_, value)| value.contains("autoscaler")) {
            Drainer::Autoscaler
        } else if message == Some("shutting down") {
            Drainer::Shutdown
        } else {
            let accessor = self.accessor_id.trim_start_matches("token:");
            Drainer::Operator {
                accessor: uuid::Uuid::try_parse(accessor).is_ok().then(|| accessor.into()),
                message: message.map(|message| redact(message).into()),
            }
        };
        let started_at = time(&self.started_at)?;
        Some(Drain { started_at, updated_at: time(&self.updated_at).unwrap_or(started_at), by })
    }
}

impl Event<'_> {
    fn reduce(&self) -> Option<(Time, NodeEvent)> {
        let event = match self.message.strip_prefix("Node ")? {
            "heartbeat missed" => NodeEvent::HeartbeatMissed,
            "registered" | "re-registered" | "reregistered by heartbeat" => NodeEvent::Registered,
            "drain strategy set" => NodeEvent::DrainStarted,
            "marked as eligible for scheduling" => NodeEvent::MadeEligible,
            "marked as ineligible for scheduling" => NodeEvent::MadeIneligible,
            other if other.contains("plan rejections") => NodeEvent::PlansRejected,
            _ => return None,
        };
        Some((time(&self.timestamp)?, event))
    }
}

impl<'a> Wire<'a> for Node<'a> {
    fn reduce(&self) -> Result<Reduced, Malformed> {
        let modified_at =
            self.status_updated_at.and_then(|seconds| Time::from_unix_seconds(seconds as f64));
        let detail = self.status_updated_at.map(|_| NodeDetail {
            meta: names::meta(&self.meta.0),
            computed_class: name(&node_class::compute(
                [
                    ("datacenter", &self.datacenter),
                    ("pool", &self.node_pool),
                    ("class", &self.node_class),
                ],
                &self.attributes.0,
                &self.meta.0,
                &self.resources.0,
            )),
            events: self.events.0.iter().filter_map(Event::reduce).collect(),
            status_updated_at: modified_at,
            drain_deadline: self
                .drain_strategy
                .as_ref()
                .and_then(|drain| time(&drain.force_deadline)),
        });
        let drivers = || self.drivers.0.values();
        let report = NodeReport {
            id: required("ID", &self.id)?.into(),
            name: name(&self.name),
            // Pools came with 1.6.
            pool: names::pool(&self.node_pool),
            datacenter: Some(name(&self.datacenter)),
            class: name(&self.node_class),
            status: match required("Status", &self.status)? {
                "ready" => NodeStatus::Ready,
                "down" => NodeStatus::Down,
                "disconnected" => NodeStatus::Disconnected,
                _ => NodeStatus::Initializing,
            },
            eligible: &*self.scheduling_eligibility != "ineligible",
            draining: self.drain || self.drain_strategy.is_some(),
            // Registering again does not show a restart, since any new fingerprint or meta does
            // that too. But only a restart renews the time of every driver.
            agent_started_at: drivers().filter_map(|driver| time(&driver.update_time)).min(),
            has_sick_driver: drivers().any(|driver| driver.detected && !driver.healthy),
            drivers: self.drivers.0.iter().filter_map(|(name, it)| it.reduce(name)).collect(),
            last_drain: self.last_drain.0.reduce(),
            create_index: self.create_index,
            detail: detail.map(Arc::new),
        };
        Ok(Reduced { object: Object::Node(report), modify_index: self.modify_index, modified_at })
    }
}
