//! The engine's one owner: feeds it observations, time and results, and carries out its effects.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::keeper::Keeper;
use super::now;
use crate::api::Errand;
use crate::engine::{Delivery, DeliveryOutcome, Engine, Settings};
use crate::model::{self, Decision, Finding, Message, Name, Observation, WriteResult};
use crate::nomad::{self, Client};
use crate::notify::Worker;

/// Deadlines are wall-clock times, and that clock can be stepped during a sleep.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// A disk that hangs must not hold back a page.
const LONGEST_WAIT_FOR_LEDGER: Duration = Duration::from_secs(2);
/// Twice this is within Nomad's default `kill_timeout` of 5 s.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub struct Driver<A> {
    engine: Engine,
    keeper: Keeper,
    client: Client,
    batches: mpsc::Receiver<Vec<Observation>>,
    errands: mpsc::Receiver<Errand>,
    announce: A,
    workers: BTreeMap<Name, mpsc::Sender<Message>>,
    /// Bounded in effect, as each worker has at most one message, and remediation one request.
    outcomes: (mpsc::UnboundedSender<Outcome>, mpsc::UnboundedReceiver<Outcome>),
    /// Effects go ahead only once the ledger knows of them, so that the next process can follow
    /// up whatever this one may have sent. Each has the revision that it needs.
    held: VecDeque<(u64, Instant, Effect)>,
    is_stopping: bool,
}

enum Outcome {
    Delivery(Name, DeliveryOutcome),
    Look(Result<Vec<Observation>, String>),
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
        client: Client,
        batches: mpsc::Receiver<Vec<Observation>>,
        errands: mpsc::Receiver<Errand>,
        announce: A,
    ) -> Self {
        let outcomes = mpsc::unbounded_channel();
        Self {
            engine,
            keeper,
            client,
            batches,
            errands,
            announce,
            workers: BTreeMap::new(),
            outcomes,
            held: VecDeque::new(),
            is_stopping: false,
        }
    }

    /// A worker that is replaced still finishes the message that it has.
    pub fn configure(&mut self, settings: Settings, workers: Vec<(Name, Worker)>, client: Client) {
        self.client = client;
        let start = |(key, mut worker): (Name, Worker)| {
            let (sender, mut messages) = mpsc::channel(1);
            let (outcomes, name) = (self.outcomes.0.clone(), key.clone());
            tokio::spawn(async move {
                while let Some(message) = messages.recv().await {
                    _ = outcomes
                        .send(Outcome::Delivery(name.clone(), worker.deliver(&message).await));
                }
            });
            (key, sender)
        };
        self.workers = workers.into_iter().map(start).collect();
        self.engine.handle_settings(now(), settings);
    }

    /// Runs until dropped, which loses nothing.
    pub async fn run(&mut self) {
        loop {
            self.step().await;
        }
    }

    /// Lets the messages under way arrive, and records that they did. The rest stays owed.
    pub async fn finish(mut self) {
        self.is_stopping = true;
        _ = timeout(SHUTDOWN_GRACE, self.step_while(|driver| driver.engine.is_delivering())).await;
        _ = timeout(
            SHUTDOWN_GRACE,
            self.step_while(|driver| !driver.keeper.has_settled(driver.engine.revision())),
        )
        .await;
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
            Some(batch) = self.batches.recv() => self.engine.handle_observations(now(), batch),
            Some(outcome) = self.outcomes.1.recv() => {
                match outcome {
                    Outcome::Delivery(receiver, outcome) => self.engine.handle_delivery(now(), &receiver, outcome),
                    Outcome::Look(seen) => self.engine.handle_look(now(), seen),
                    Outcome::Write(result) => self.engine.handle_write(now(), result),
                }
                self.keeper.save_if_due(&self.engine, true);
            }
            Some(Errand { run, saved }) = self.errands.recv() => {
                self.engine.handle_time(now());
                run(&mut self.engine);
                saved.into_iter().for_each(|saved| self.hold(Effect::Confirm(saved)));
            }
            () = self.keeper.saved() => {}
            () = sleep(until_deadline.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP)) => self.engine.handle_time(now()),
        }
    }

    fn hold(&mut self, effect: Effect) {
        self.held.push_back((self.engine.revision(), Instant::now(), effect));
    }

    fn carry_out_effects(&mut self) {
        while let Some(finding) = self.engine.poll_transition() {
            (self.announce)(finding);
        }
        while let Some(notice) = self.engine.poll_notice() {
            warn!("{notice}");
        }
        while let Some(decision) = self.engine.poll_decision() {
            log_decision(&decision);
        }
        if !self.is_stopping {
            self.take_on_effects();
        }
        while let Some((revision, _, effect)) = self.held.pop_front_if(|(revision, since, _)| {
            self.keeper.has_settled(*revision) || since.elapsed() > LONGEST_WAIT_FOR_LEDGER
        }) {
            match effect {
                // The engine waits for each outcome before the next message, so there is always room.
                Effect::Deliver(Delivery { receiver, message }) => {
                    _ = self.workers.get(&receiver).map(|it| it.try_send(message))
                }
                Effect::Confirm(saved) => {
                    _ = saved.send(self.keeper.has_saved(revision) || !self.keeper.keeps_ledger())
                }
                // Unlike a page, an action never goes ahead unrecorded.
                Effect::Act => {
                    if let Some(action) =
                        self.engine.release_action(now(), self.keeper.has_saved(revision))
                    {
                        self.ask_nomad(async move |client| {
                            Outcome::Write(nomad::perform(&client, &action).await)
                        });
                    }
                }
            }
        }
        self.keeper.save_if_due(&self.engine, self.is_stopping || !self.held.is_empty());
    }

    fn take_on_effects(&mut self) {
        while let Some(delivery) = self.engine.poll_delivery() {
            self.hold(Effect::Deliver(delivery));
        }
        if let Some(object) = self.engine.poll_look() {
            self.ask_nomad(async move |client| {
                Outcome::Look(nomad::look(&client, &object).await.map_err(|it| it.to_string()))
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
