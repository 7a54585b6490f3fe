//! The engine under test, with a clock of its own, and the books on what it has counted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::state::restart_counters;
use crate::engine::tests::world::*;
use crate::engine::{DeliveryOutcome, Settings};
use crate::model::*;

pub struct Watcher {
    pub harness: Harness,
    pub clock: Time,
    /// The furthest that the clock has been.
    pub latest: Time,
    /// By allocation.
    pub restarts: BTreeMap<Id, Restarts>,
    /// The incidents that the receiver has been told of, and not told the end of.
    pub alerts: BTreeSet<Name>,
    counters: BTreeMap<Name, (Time, u64)>,
}

#[derive(Default)]
pub struct Restarts {
    /// The highest count that any event or page has given the engine.
    shown: u64,
    /// Those that a snapshot restore took off Nomad's counter after they had been shown.
    undone: u64,
    pub counted: u64,
}

fn routed() -> Settings {
    Settings { routes: vec![route("pager")], ..settings() }
}

impl Watcher {
    pub fn new(now: Time) -> Self {
        let (restarts, alerts, counters) = Default::default();
        let harness = Harness::new(routed(), Start::default(), now);
        Self { harness, clock: now, latest: now, restarts, alerts, counters }
    }

    pub fn tell(&mut self, mut batch: Vec<Observation>) {
        for observation in &mut batch {
            if let Observation::Changed { object: Object::Allocation(it), .. }
            | Observation::Listed { object: Object::Allocation(it), .. } = observation
            {
                // With a copy of its main task under its ID, each has a counter of its own.
                it.tasks.push(TaskReport { name: it.id.to_string().into(), ..it.tasks[0].clone() });
                let restarts = self.restarts.entry(it.id.clone()).or_default();
                restarts.shown = restarts.shown.max(it.tasks[0].restarts.into());
            }
            // As if the last version had other tasks: the lifecycles of those that stop are unknown.
            if let Observation::Changed { object: Object::Job(job), .. }
            | Observation::Listed { object: Object::Job(job), .. } = observation
                && let Some(spec) = job.spec.as_mut().filter(|_| job.stopped)
            {
                Arc::make_mut(spec).groups[0].tasks = Default::default();
            }
        }
        self.latest = self.latest.max(self.clock);
        self.harness.handle(self.clock, Input::Observations(batch));
        self.harness.events.clear();
        self.scrape();
        self.deliver();
    }

    /// Adds up increases across resets, as Prometheus does.
    fn scrape(&mut self) {
        let counters = restart_counters(&self.harness.engine);
        for (task, &(since, count)) in counters.iter().filter(|(_, (_, count))| *count > 0) {
            let before = self.counters.get(task).filter(|(began, _)| *began >= since);
            let Some(restarts) = self.restarts.get_mut(&Id::from(&**task)) else { continue };
            restarts.counted += count - before.map_or(0, |(_, count)| *count);
            let (shown, counted) = (restarts.shown + restarts.undone, restarts.counted);
            assert!(counted <= shown, "{task} restarted {shown} times, and {counted} are counted");
        }
        self.counters = counters;
    }

    fn deliver(&mut self) {
        while let Some((receiver, message)) = self.harness.poll_delivery() {
            let Message::Incidents { notifications, .. } = message else { continue };
            for Notification { incident, finding, .. } in notifications {
                match finding.is_firing() {
                    true => self.alerts.insert(incident),
                    false => self.alerts.remove(&incident),
                };
            }
            let delivered = DeliveryOutcome::Delivered { reference: None };
            self.harness.handle_delivery(self.clock, &receiver, delivered);
        }
    }

    pub fn wait(&mut self, duration: Duration) {
        let end = self.clock + duration;
        while self.clock < end {
            let deadline = self.harness.engine.next_deadline().filter(|&at| at > self.clock);
            self.clock = deadline.map_or(end, |at| at.min(end));
            self.tell(Vec::new());
        }
    }

    pub fn note_restore(&mut self, restored: &AllocationReport) {
        let restarts = self.restarts.entry(restored.id.clone()).or_default();
        let undone = restarts.shown.saturating_sub(restored.tasks[0].restarts.into());
        (restarts.shown, restarts.undone) = (restarts.shown - undone, restarts.undone + undone);
    }

    /// Another process carries on from the ledger.
    pub fn hand_over(&mut self) {
        let ledger = serde_json::to_string(&self.harness.ledger()).unwrap();
        let start = Start {
            ledger: serde_json::from_str::<Changes>(&ledger).unwrap().into(),
            ..Start::default()
        };
        self.harness = Harness::new(routed(), start, self.clock);
        self.counters.clear();
    }
}
