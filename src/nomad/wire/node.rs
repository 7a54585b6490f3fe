//! A node, from an event, a list or a request of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::{Reduced, Text, Wire, time};
use crate::model::text::redact;
use crate::model::{
    Drain, Drainer, Meta, NodeDetail, NodeEvent, NodeReport, NodeStatus, Object, Time,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node<'a> {
    #[serde(borrow, rename = "ID")]
    id: Text<'a>,
    #[serde(default)]
    name: Text<'a>,
    #[serde(default)]
    node_pool: Text<'a>,
    #[serde(default)]
    node_class: Text<'a>,
    status: Text<'a>,
    #[serde(default)]
    scheduling_eligibility: Text<'a>,
    #[serde(default)]
    drain: bool,
    drain_strategy: Option<DrainStrategy<'a>>,
    last_drain: Option<LastDrain<'a>>,
    drivers: Option<BTreeMap<Text<'a>, Driver<'a>>>,
    meta: Option<Meta>,
    #[serde(default)]
    computed_class: Text<'a>,
    events: Option<Vec<Event<'a>>>,
    /// Lists lack it.
    status_updated_at: Option<i64>,
    #[serde(default)]
    create_index: u64,
    #[serde(default)]
    modify_index: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Driver<'a> {
    detected: bool,
    healthy: bool,
    #[serde(borrow)]
    update_time: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DrainStrategy<'a> {
    #[serde(borrow)]
    force_deadline: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct LastDrain<'a> {
    #[serde(borrow)]
    started_at: Option<Text<'a>>,
    updated_at: Option<Text<'a>>,
    #[serde(rename = "AccessorID")]
    accessor_id: Text<'a>,
    meta: Option<BTreeMap<Text<'a>, Text<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event<'a> {
    #[serde(borrow)]
    message: Text<'a>,
    timestamp: Option<Text<'a>>,
}

impl LastDrain<'_> {
    fn reduce(&self) -> Option<Drain> {
        let mut meta = self.meta.iter().flatten();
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
        let started_at = time(self.started_at.as_ref())?;
        Some(Drain {
            started_at,
            updated_at: time(self.updated_at.as_ref()).unwrap_or(started_at),
            by,
        })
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
        Some((time(self.timestamp.as_ref())?, event))
    }
}

impl Wire for Node<'_> {
    fn reduce(self) -> Reduced {
        let modified_at =
            self.status_updated_at.and_then(|seconds| Time::from_unix_seconds(seconds as f64));
        let detail = self.status_updated_at.map(|_| NodeDetail {
            meta: self.meta.unwrap_or_default(),
            computed_class: (*self.computed_class).into(),
            events: self.events.iter().flatten().filter_map(Event::reduce).collect(),
            status_updated_at: modified_at,
            drain_deadline: self
                .drain_strategy
                .as_ref()
                .and_then(|drain| time(drain.force_deadline.as_ref())),
        });
        let drivers = || self.drivers.iter().flat_map(BTreeMap::values);
        let report = NodeReport {
            id: (*self.id).into(),
            name: (*self.name).into(),
            // Pools came with 1.6.
            pool: if self.node_pool.is_empty() { "default" } else { &self.node_pool }.into(),
            class: (*self.node_class).into(),
            status: match &*self.status {
                "ready" => NodeStatus::Ready,
                "down" => NodeStatus::Down,
                "disconnected" => NodeStatus::Disconnected,
                _ => NodeStatus::Initializing,
            },
            eligible: &*self.scheduling_eligibility != "ineligible",
            draining: self.drain || self.drain_strategy.is_some(),
            // Registering again does not show a restart, since any new fingerprint or meta does
            // that too. But only a restart renews the time of every driver.
            agent_started_at: drivers()
                .filter_map(|driver| time(driver.update_time.as_ref()))
                .min(),
            has_sick_driver: drivers().any(|driver| driver.detected && !driver.healthy),
            last_drain: self.last_drain.as_ref().and_then(LastDrain::reduce),
            create_index: self.create_index,
            detail: detail.map(Arc::new),
        };
        Reduced { object: Object::Node(report), modify_index: self.modify_index, modified_at }
    }
}
