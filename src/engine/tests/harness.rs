//! An engine whose requests a test answers one by one.
//!
//! Its disk is the slowest that keeps its promises: a save ends only once something waits for it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::engine::Held;
use crate::engine::*;
use crate::model::*;

pub struct Harness {
    pub engine: Engine,
    pub on_disk: Ledger,
    /// How many bytes of records have been saved.
    pub saved_bytes: usize,
    pub events: Vec<Event>,
    pub traces: Vec<Trace>,
    pub checks: VecDeque<(RequestId, CheckTarget)>,
    pub logs: VecDeque<(RequestId, TaskLog)>,
    pub records: Vec<Record>,
    deliveries: VecDeque<(Name, Message)>,
    receivers: BTreeMap<Name, RequestId>,
    look: Option<(RequestId, ActionObject)>,
    save: Option<(RequestId, Changes)>,
    write: Option<(RequestId, Action)>,
}

impl Harness {
    pub fn new(settings: Settings, start: Start, now: Time) -> Self {
        let on_disk = start.ledger.clone();
        let engine =
            Engine::new(settings, Start { save_interval: Some(Duration::ZERO), ..start }, now);
        let (saved_bytes, events, traces, deliveries, receivers, look, save, write) =
            Default::default();
        let mut harness = Self {
            engine,
            on_disk,
            saved_bytes,
            events,
            traces,
            checks: VecDeque::new(),
            logs: VecDeque::new(),
            records: Vec::new(),
            deliveries,
            receivers,
            look,
            save,
            write,
        };
        harness.handle(now, Input::Time);
        harness
    }

    pub fn view(&self) -> View<'_> {
        self.engine.view()
    }

    pub fn handle(&mut self, now: Time, input: Input) {
        self.engine.handle(now, input);
        while let Some(effect) = self.engine.poll() {
            match effect {
                Effect::Event(event) => self.events.push(*event),
                Effect::Trace(trace) => self.traces.push(trace),
                Effect::Records(records) => self.records.extend(records),
                Effect::Request(id, Request::Log(log)) => self.logs.push_back((id, log)),
                Effect::Reply(..) => {}
                Effect::Request(id, Request::Deliver(receiver, message)) => {
                    assert!(
                        self.receivers.insert(receiver.clone(), id).is_none(),
                        "two messages at once"
                    );
                    self.deliveries.push_back((receiver, message));
                }
                Effect::Request(id, Request::Checks(target)) => self.checks.push_back((id, target)),
                Effect::Request(id, Request::Look(object)) => self.look = Some((id, object)),
                Effect::Request(id, Request::Write(action)) => self.write = Some((id, action)),
                Effect::Request(id, Request::Save { changes, .. }) => {
                    self.save = Some((id, changes))
                }
            }
        }
        if self.engine.saves.held().next().is_some() && !self.has_intent() {
            self.end_save(now, true);
        }
    }

    fn end_save(&mut self, now: Time, is_saved: bool) {
        if let Some((id, changes)) = self.save.take() {
            self.on_disk.apply(&changes);
            self.saved_bytes += changes.size();
            self.handle(
                now,
                Input::Done(
                    id,
                    Response::Save(is_saved.then_some(()).ok_or("the disk is full".into())),
                ),
            );
        }
    }

    pub fn command(&mut self, command: Command) {
        self.handle(self.engine.now, Input::Command(0, command));
    }

    /// With all that has happened so far. An action that waits for the disk goes on waiting.
    pub fn ledger(&mut self) -> Ledger {
        // As the engine's own timer would, and only if it knows of a change.
        if self.view().is_saving() {
            self.engine.hold(Held::Reply(0), self.engine.saves.next());
            self.handle(self.engine.now, Input::Time);
        }
        let mut ledger = self.on_disk.clone();
        self.save.iter().for_each(|(_, changes)| ledger.apply(changes));
        ledger
    }

    pub fn take_transitions(&mut self) -> Vec<Finding> {
        let transitions = self.events.extract_if(.., |it| matches!(it, Event::Finding { .. }));
        let finding = |it| {
            if let Event::Finding { finding, .. } = it {
                Some(finding.at(self.engine.now))
            } else {
                None
            }
        };
        transitions.filter_map(finding).collect()
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        let warning = |it| if let Event::Warning(warning) = it { Some(warning) } else { None };
        self.events.drain(..).filter_map(warning).collect()
    }

    pub fn poll_delivery(&mut self) -> Option<(Name, Message)> {
        self.deliveries.pop_front()
    }

    pub fn handle_delivery(&mut self, now: Time, receiver: &str, outcome: DeliveryOutcome) {
        let id = self.receivers.remove(receiver).unwrap();
        self.handle(now, Input::Done(id, Response::Delivery(outcome)));
    }

    pub fn wants_look(&self) -> Option<ActionObject> {
        self.look.clone().map(|(_, object)| object)
    }

    pub fn handle_look(&mut self, now: Time, seen: Result<Vec<Observation>, String>) {
        let (id, _) = self.look.take().unwrap();
        // So that the save under way is the one with the attempt in it.
        self.ledger();
        self.end_save(now, true);
        self.handle(now, Input::Done(id, Response::Look(seen)));
    }

    /// Whether an action waits for the disk.
    pub fn has_intent(&self) -> bool {
        self.engine.saves.held().any(|held| matches!(held, Held::Action))
    }

    pub fn release_action(&mut self, now: Time, is_saved: bool) -> Option<Action> {
        self.end_save(now, is_saved);
        self.write.clone().map(|(_, action)| action)
    }

    pub fn handle_write(&mut self, now: Time, result: WriteResult) {
        let (id, _) = self.write.take().unwrap();
        self.handle(now, Input::Done(id, Response::Write(result)));
    }
}
