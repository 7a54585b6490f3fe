//! Decides everything and touches nothing: no I/O, no clock, no async.
//!
//! Each module below imports only from those listed before it, and only the last three know
//! [`Engine`]. The service, `check`, `replay` and the tests all drive that one type, so they cannot
//! disagree.

mod state;

mod polling;

mod detect;

mod dispatch;

mod remedy;

mod logs;

mod event;

mod timeline;

mod records;

mod traces;

mod trail;

mod settings;

mod saves;

mod interface;

mod inputs;

mod pipeline;

mod view;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use self::detect::Detector;
#[cfg(test)]
pub use self::detect::Rule;
pub use self::detect::tuning::selector::Patterns;
pub use self::detect::tuning::{JobMeta, Levels, Override, RulePattern, Thresholds, Tuning};
pub use self::detect::{Standing, Waiter};
use self::dispatch::{Delivery, Dispatcher, Silences};
pub use self::dispatch::{
    DeliveryOutcome, Maintenance, Matchers, NotificationOutcome, Picking, ReceiverClass,
    ReceiverStatus, Route, Selectors, Silence, SilenceState, SilenceStatus,
};
pub use self::event::Event;
pub use self::interface::{
    Command, Effect, Input, Leadership, Rejection, Request, RequestId, Response, Start,
};
pub use self::logs::EvidencePolicy;
use self::logs::Logs;
use self::polling::Poller;
use self::records::Records;
pub use self::remedy::{Halt, Mode, Policy};
use self::remedy::{Memory, Remediation};
use self::saves::Saves;
pub use self::settings::Settings;
pub use self::state::{
    AllocationPhase, CauseKind, Counters, DeploymentPhase, Identity, ReplacementKind, accounted_to,
};
use self::state::{CLOCK_SKEW, Cluster, seen_to};
use self::timeline::Timelines;
pub use self::timeline::condense;
use self::traces::Tracer;
use self::trail::Trail;
pub use self::view::{
    DeploymentSnapshot, ExplainedFinding, Explanation, JobSummary, NodeExplanation, Overview,
    Snapshot, View,
};
use crate::model::text::{counted, listed};
use crate::model::{Cover, Impairment, ImpairmentKind, Name, Time};

/// Give it any number of inputs with [`Self::handle`], then call [`Self::poll`] until that returns
/// nothing. Do so again no later than [`Self::next_deadline`].
pub struct Engine {
    settings: Settings,
    now: Time,
    leadership: Leadership,
    cover: Cover,
    is_stopping: bool,

    cluster: Cluster,
    poller: Poller,
    detector: Detector,
    dispatcher: Dispatcher,
    remediation: Remediation,
    logs: Logs,

    timelines: Timelines,
    /// `None` if no history is kept.
    records: Option<Records>,
    tracer: Tracer,
    makes_traces: bool,
    trail: Trail,

    /// Those that the stages do not know of themselves.
    impairments: BTreeMap<ImpairmentKind, Impairment>,
    saves: Saves<Held>,
    /// The save that has this process's last word on being blind.
    blindness_saved_in: u64,
    /// When to end any alert about being blind that another copy has left open.
    foreign_alerts_due: BTreeSet<Time>,
    /// Until it first sees: the latest that an earlier leader can have seen.
    last_leader_saw: Option<Time>,
    /// The routes have changed, and every incident is to be offered to them.
    has_new_routes: bool,
    /// Some had to wait for sight.
    has_unoffered: bool,
    /// An input has come since the stages last ran.
    is_stale: bool,
    effects: VecDeque<Effect>,
    last_request: RequestId,
    /// The requests that are unanswered, with the receiver of each that has one.
    requests: BTreeMap<RequestId, Option<Name>>,
}

/// What waits for a save.
enum Held {
    Delivery(Delivery),
    Reply(u64),
    Action,
}

impl Engine {
    pub fn new(settings: Settings, start: Start, now: Time) -> Self {
        let ledger = &mut start.ledger.reader();
        let mut engine = Self {
            settings,
            now,
            leadership: Leadership::Leading,
            cover: Cover::None,
            is_stopping: false,
            cluster: if start.is_raw_stream {
                Cluster::default()
            } else {
                Cluster::live(ledger, now)
            },
            poller: Poller::default(),
            detector: Detector::restore(ledger, now),
            dispatcher: Dispatcher::default(),
            remediation: Remediation::default(),
            logs: Logs::default(),
            timelines: Timelines::default(),
            records: start.keeps_history.then(Records::default),
            tracer: Tracer::restore(ledger),
            makes_traces: start.makes_traces,
            trail: Trail::restore(ledger),
            impairments: BTreeMap::new(),
            saves: Saves::new(start.save_interval),
            blindness_saved_in: 0,
            foreign_alerts_due: start.is_elected.then_some(Time::default()).into_iter().collect(),
            last_leader_saw: seen_to(&start.ledger),
            has_new_routes: false,
            has_unoffered: false,
            is_stale: true,
            effects: VecDeque::new(),
            last_request: RequestId::default(),
            requests: BTreeMap::new(),
        };
        engine.timelines.since = now;
        engine.dispatcher.silences = Silences::restore(ledger);
        engine.remediation.memory = Memory::restore(ledger);
        (engine.poller.is_idle, engine.poller.is_single_look) = (start.is_replay, start.is_by_hand);
        engine.poller.is_close = start.is_for_one_job;
        engine.detector.is_single_look = start.is_by_hand;
        if start.is_by_hand {
            engine.remediation.confirm_only(Vec::new(), now);
        }
        if !start.makes_traces {
            engine.tracer.forget();
        }
        // The incidents come back as they were, which is no news.
        let Self { detector, dispatcher, settings, .. } = &mut engine;
        detector.settings = settings.for_detector();
        // What a silence has let go of meanwhile may have ended too, and so waits for sight. One
        // that has begun meanwhile is news to the alerts, and takes hold in the next fold.
        dispatcher.silences.configure(settings.maintenance.clone(), now);
        dispatcher.silences.advance(now);
        let silences = &dispatcher.silences;
        detector.fold(|it| silences.matching(it).filter(|_| it.silenced_by.is_some()), now);
        dispatcher.silences.end_orphans(&detector.findings);
        dispatcher.restore_alerts(
            ledger,
            &settings.routes,
            detector.incidents.values().map(AsRef::as_ref),
        );
        engine.configure();
        if let Some(records) = &mut engine.records {
            records.begin(engine.detector.incidents.values(), now);
        }
        if start.is_elected {
            engine.take_in(Input::CopyLost);
        }
        // The last process may have had a clock that was ahead.
        engine.turn_back();
        if !ledger.skipped.is_empty() {
            let (count, keys) =
                (counted(ledger.skipped.len(), "record"), listed(&ledger.skipped, 5));
            let warning = format!(
                "the ledger has {count} that this release cannot read and leaves alone: {keys}"
            );
            engine.publish(Event::Warning(warning));
        }
        engine
    }

    /// `now` is a wall clock's, which can be set back.
    pub fn handle(&mut self, now: Time, input: Input) {
        if now + CLOCK_SKEW < std::mem::replace(&mut self.now, now) {
            self.turn_back();
        }
        self.take_in(input);
        self.is_stale = true;
    }

    pub fn poll(&mut self) -> Option<Effect> {
        while self.effects.is_empty() && std::mem::take(&mut self.is_stale) {
            self.advance();
        }
        self.effects.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let with_sight = self
            .tracer
            .next_deadline()
            .into_iter()
            .chain(self.foreign_alerts_due.first().copied())
            .chain(self.poller.next_deadline());
        let work = [
            self.cluster.next_expiry(),
            self.detector.next_deadline(),
            self.dispatcher.next_deadline(),
            // Else a raw stream, whose replay begins in 1970, would pass through every window since.
            self.dispatcher
                .silences
                .next_deadline()
                .filter(|_| self.detector.findings.iter().next().is_some()),
            self.remediation.due_at,
            self.logs.next_deadline(),
            self.records.as_ref().and_then(Records::next_deadline),
            with_sight.min().filter(|_| self.cluster.visibility.is_clear()),
        ];
        let work = work.into_iter().flatten().filter(|_| !self.is_stopping);
        work.chain(self.saves.next_deadline(self.may_save())).min()
    }

    /// As of the last [`Self::poll`].
    pub fn view(&self) -> View<'_> {
        View::of(self)
    }
}
