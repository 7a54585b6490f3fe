//! The engine's one owner: feeds it observations, time and results, and carries out its effects.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::fixes::Fixes;
use super::keeper::{Keeper, Urgency};
use super::now;
use crate::api::Errand;
use crate::engine::{Delivery, DeliveryOutcome, Engine, Ledger, Settings};
use crate::model::{
    self, Blindness, Decision, Finding, Message, Name, Observation, Rule, Sight, WriteResult,
};
use crate::nomad::{self, Client};
use crate::notify::Worker;
use crate::store::{Lease, Standing};
use crate::telemetry::traces::Traces;

/// Deadlines are wall-clock times, and that clock can be stepped during a sleep.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// A disk that hangs must not hold back a page.
const LONGEST_WAIT_FOR_LEDGER: Duration = Duration::from_secs(2);
/// Up to this many waiting frames and pages are each judged alone.
const BACKLOG_TOLERATED: usize = 16;
/// A few milliseconds of work, after which deliveries and requests have their turn.
const OBSERVATIONS_PER_STEP: usize = 2_000;
/// Three times this is within Nomad's default `kill_timeout` of 5 s.
pub const SHUTDOWN_GRACE: Duration = Duration::from_millis(1500);

pub struct Driver<A> {
    engine: Engine,
    keeper: Keeper,
    lease: Option<Lease>,
    standing: Standing,
    client: Client,
    fixes: Fixes,
    batches: mpsc::Receiver<Vec<Observation>>,
    errands: mpsc::Receiver<Errand>,
    announce: A,
    traces: Traces,
    workers: BTreeMap<Name, mpsc::Sender<Message>>,
    /// Bounded in effect, as each worker has at most one message, and remediation one request.
    outcomes: (mpsc::UnboundedSender<Outcome>, mpsc::UnboundedReceiver<Outcome>),
    /// Effects go ahead only once the ledger knows of them, so that the next process can follow
    /// up whatever this one may have sent. Each has the revision that it needs.
    held: VecDeque<(u64, Instant, Effect)>,
    /// The revision in which this process last raised `watchdog_blind`.
    blind_in: u64,
    is_stopping: bool,
}

enum Outcome {
    Delivery(Name, DeliveryOutcome),
    /// With what has been fixed by hand.
    Look(Result<Vec<Observation>, String>, Option<Box<Ledger>>),
    Write(WriteResult),
}

enum Effect {
    Deliver(Delivery),
    Confirm(oneshot::Sender<bool>),
    Act,
}

impl<A: FnMut(Finding)> Driver<A> {
    pub fn new(
        engine: Engine,
        keeper: Keeper,
        lease: Option<Lease>,
        client: Client,
        batches: mpsc::Receiver<Vec<Observation>>,
        errands: mpsc::Receiver<Errand>,
        announce: A,
    ) -> Self {
        let outcomes = mpsc::unbounded_channel();
        Self {
            engine,
            keeper,
            lease,
            standing: Standing::Leading,
            client,
            fixes: Fixes::default(),
            batches,
            errands,
            announce,
            traces: Traces::default(),
            workers: BTreeMap::new(),
            outcomes,
            held: VecDeque::new(),
            blind_in: 0,
            is_stopping: false,
        }
    }

    /// Call it before [`Self::configure`].
    pub fn trace_to(&mut self, traces: Traces) {
        if traces.is_on() {
            self.engine.start_tracing();
        }
        self.traces = traces;
    }

    /// A worker that is replaced still finishes the message that it has.
    pub fn configure(
        &mut self,
        settings: Settings,
        workers: Vec<(Name, Worker)>,
        client: Client,
        fixes: Fixes,
    ) {
        (self.client, self.fixes) = (client, fixes);
        let start = |(key, mut worker): (Name, Worker)| {
            let (sender, mut messages) = mpsc::channel(1);
            let (outcomes, name) = (self.outcomes.0.clone(), key.clone());
            let traces = self.traces.clone();
            tokio::spawn(async move {
                while let Some(message) = messages.recv().await {
                    let outcome = traces.delivery(&name, &message, worker.deliver(&message)).await;
                    _ = outcomes.send(Outcome::Delivery(name.clone(), outcome));
                }
            });
            (key, sender)
        };
        self.workers = workers.into_iter().map(start).collect();
        self.engine.handle_settings(now(), settings);
    }

    /// Runs until another process leads. Dropping it loses nothing.
    pub async fn run(&mut self) {
        self.step_while(|driver| driver.standing != Standing::Lost).await;
    }

    /// Lets the messages under way arrive, records that they did, and hands the lead on. The rest
    /// stays owed.
    pub async fn finish(mut self) {
        if self.standing == Standing::Lost {
            self.engine.handle_deposition(now(), self.keeper.has_saved(self.blind_in));
            self.take_on_effects();
        }
        self.is_stopping = true;
        _ = timeout(SHUTDOWN_GRACE, self.step_while(|driver| driver.engine.is_delivering())).await;
        let is_unsaved = |driver: &Self| {
            !driver.keeper.is_fenced && !driver.keeper.has_settled(driver.engine.revision())
        };
        _ = timeout(SHUTDOWN_GRACE, self.step_while(is_unsaved)).await;
        if let Some(lease) = self.lease {
            _ = timeout(SHUTDOWN_GRACE, lease.release()).await;
        }
    }

    /// Asked before every effect, so that a process that was frozen does nothing on waking.
    fn check_lease(&mut self) {
        let Some(lease) = &self.lease else { return };
        let standing = if self.keeper.is_fenced { Standing::Lost } else { lease.standing() };
        match (&self.standing, &standing) {
            (Standing::Leading, Standing::InDoubt(Sight::Blind { detail, .. })) => {
                warn!("no longer acting as the leader: {detail}")
            }
            (Standing::InDoubt(_), Standing::Leading) => info!("acting as the leader again"),
            _ => {}
        }
        let doubt = match &standing {
            Standing::Leading => None,
            Standing::InDoubt(why) => Some(why.clone()),
            Standing::Lost => Some(Sight::Blind {
                reason: Blindness::Stale,
                detail: "it has lost its lock".into(),
            }),
        };
        self.engine.handle_doubt(now(), doubt);
        self.standing = standing;
    }

    async fn step_while(&mut self, goes_on: impl Fn(&Self) -> bool) {
        while goes_on(self) {
            self.step().await;
        }
    }

    async fn step(&mut self) {
        self.carry_out_effects();
        let until_deadline = self
            .engine
            .next_deadline()
            .filter(|_| !self.is_stopping)
            .map(|deadline| deadline.since(now()));
        tokio::select! {
            Some(batch) = self.batches.recv() => self.observe(batch),
            Some(outcome) = self.outcomes.1.recv() => {
                match outcome {
                    Outcome::Delivery(receiver, outcome) => self.engine.handle_delivery(now(), &receiver, outcome),
                    Outcome::Look(seen, fixes) => {
                        fixes.into_iter().for_each(|fixes| self.engine.adopt_fixes(*fixes));
                        self.engine.handle_look(now(), seen);
                    }
                    Outcome::Write(result) => self.engine.handle_write(now(), result),
                }
                // First, so that the next message shares this save instead of waiting behind it.
                self.carry_out_effects();
                self.keeper.save_if_due(&self.engine, Urgency::Acknowledgement);
            }
            Some(errand) = self.errands.recv() => self.run_errand(errand),
            () = self.keeper.saved() => {}
            () = sleep(until_deadline.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP)) => self.engine.handle_time(now()),
        }
    }

    /// Judging costs more the more findings are open, so a backlog is judged in large steps. The
    /// further the engine falls behind, the less each frame then costs.
    fn observe(&mut self, mut batch: Vec<Observation>) {
        let mut taken = batch.len();
        while self.batches.len() > BACKLOG_TOLERATED
            && taken < OBSERVATIONS_PER_STEP
            // A moment of clear sight must not pass unused.
            && !matches!(batch.last(), Some(Observation::Sight(_)))
            && let Ok(next) = self.batches.try_recv()
        {
            taken += next.len();
            self.engine.take_in(now(), std::mem::replace(&mut batch, next));
        }
        self.engine.handle_observations(now(), batch);
    }

    fn run_errand(&mut self, Errand { run, saved }: Errand) {
        self.check_lease();
        // A halt or a silence must not seem to hold while another process may be acting.
        if saved.is_some() && self.standing != Standing::Leading {
            return;
        }
        self.engine.handle_time(now());
        run(&mut self.engine);
        saved.into_iter().for_each(|saved| self.hold(Effect::Confirm(saved)));
    }

    fn hold(&mut self, effect: Effect) {
        self.held.push_back((self.engine.revision(), Instant::now(), effect));
    }

    fn carry_out_effects(&mut self) {
        self.check_lease();
        while let Some(finding) = self.engine.poll_transition() {
            if finding.rule == Rule::WatchdogBlind {
                self.blind_in = self.engine.revision();
            }
            (self.announce)(finding);
        }
        while let Some(notice) = self.engine.poll_notice() {
            warn!("{notice}");
        }
        while let Some(decision) = self.engine.poll_decision() {
            log_decision(&decision);
        }
        while let Some(trace) = self.engine.poll_trace() {
            self.traces.send(trace);
        }
        if !self.is_stopping {
            self.take_on_effects();
        }
        while let Some((revision, _, effect)) = self.held.pop_front_if(|(revision, since, _)| {
            self.keeper.has_settled(*revision) || since.elapsed() > LONGEST_WAIT_FOR_LEDGER
        }) {
            match effect {
                Effect::Deliver(delivery) => self.deliver(delivery),
                Effect::Confirm(saved) => {
                    _ = saved.send(self.keeper.has_saved(revision) || !self.keeper.keeps_ledger())
                }
                // Unlike a page, an action never goes ahead unrecorded.
                Effect::Act => {
                    if let Some(action) =
                        self.engine.release_action(now(), self.keeper.has_saved(revision))
                    {
                        let traces = self.traces.clone();
                        self.ask_nomad(async move |client| {
                            let write = nomad::perform(&client, &action);
                            Outcome::Write(traces.action(&action, write).await)
                        });
                    }
                }
            }
        }
        if self.standing == Standing::Leading || self.is_stopping {
            let is_awaited = self.is_stopping || !self.held.is_empty();
            self.keeper.save_if_due(
                &self.engine,
                if is_awaited { Urgency::Awaited } else { Urgency::Routine },
            );
        }
    }

    fn deliver(&mut self, Delivery { receiver, message, .. }: Delivery) {
        if self.standing == Standing::Leading || message.is_about_blindness() {
            // The engine waits for each outcome before the next message, so there is always room.
            _ = self.workers.get(&receiver).map(|worker| worker.try_send(message));
        } else {
            let outcome = DeliveryOutcome::Failed {
                cause: "it was not the leader".into(),
                retry_after: Duration::ZERO,
            };
            self.engine.handle_delivery(now(), &receiver, outcome);
        }
    }

    fn take_on_effects(&mut self) {
        while let Some(delivery) = self.engine.poll_delivery() {
            match delivery.needs_ledger && self.standing == Standing::Leading {
                true => self.hold(Effect::Deliver(delivery)),
                false => self.deliver(delivery),
            }
        }
        if let Some(object) = self.engine.poll_look() {
            let fixes = self.fixes.clone();
            self.ask_nomad(async move |client| {
                let seen = nomad::look(&client, &object).await.map_err(|it| it.to_string());
                match spawn_blocking(move || fixes.read()).await.unwrap_or_else(|it| Err(it.into()))
                {
                    Ok(fixes) => Outcome::Look(seen, fixes.map(Box::new)),
                    Err(error) => Outcome::Look(Err(format!("{error:#}")), None),
                }
            });
        }
        if self.engine.poll_intent() {
            self.hold(Effect::Act);
        }
    }

    fn ask_nomad<F: Future<Output = Outcome> + Send + 'static>(
        &self,
        request: impl FnOnce(Client) -> F,
    ) {
        let (answer, outcomes) = (request(self.client.clone()), self.outcomes.0.clone());
        tokio::spawn(async move { _ = outcomes.send(answer.await) });
    }
}

fn log_decision(decision: &Decision) {
    let Decision { finding, action, outcome, summary, .. } = decision;
    let [namespace, job, node] =
        [&decision.namespace, &decision.job, &decision.node].map(Option::as_deref);
    if *outcome == model::Outcome::Failed {
        warn!(%action, %outcome, namespace, job, node, %finding, "remediation: {summary}");
    } else {
        info!(%action, %outcome, namespace, job, node, %finding, "remediation: {summary}");
    }
}
