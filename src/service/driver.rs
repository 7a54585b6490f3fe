//! The engine's one owner: feeds it observations, time and results, and carries out its effects.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::now;
use crate::api::Errand;
use crate::engine::{DeliveryOutcome, Engine};
use crate::model::{Finding, Observation};

/// Deadlines are wall-clock times, and that clock can be stepped during a sleep.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// Within Nomad's default `kill_timeout` of 5 s.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

pub struct Driver<A> {
    pub engine: Engine,
    pub batches: mpsc::Receiver<Vec<Observation>>,
    pub errands: mpsc::Receiver<Errand>,
    /// Bounded in effect, as each worker has at most one message.
    pub outcomes: mpsc::UnboundedReceiver<(usize, DeliveryOutcome)>,
    pub workers: Vec<mpsc::Sender<Vec<Finding>>>,
    pub announce: A,
}

impl<A: FnMut(Finding)> Driver<A> {
    /// Runs until dropped, which loses nothing.
    pub async fn run(&mut self) {
        loop {
            self.step().await;
        }
    }

    /// Gives the receivers a moment to take what they are owed.
    pub async fn finish(mut self) {
        self.engine.handle_shutdown(now());
        self.carry_out_effects();
        let delivering = async {
            while self.engine.is_delivering() {
                self.step().await;
            }
        };
        let _ = timeout(SHUTDOWN_GRACE, delivering).await;
        for receiver in self.engine.snapshot().receivers.iter().filter(|receiver| receiver.owed > 0)
        {
            warn!(
                receiver = &*receiver.name,
                findings = receiver.owed,
                "stopping with notifications undelivered"
            );
        }
    }

    async fn step(&mut self) {
        let until_deadline = self.engine.next_deadline().map(|deadline| deadline.since(now()));
        tokio::select! {
            Some(batch) = self.batches.recv() => self.engine.handle_observations(now(), batch),
            Some((receiver, outcome)) = self.outcomes.recv() => self.engine.handle_delivery(now(), receiver, outcome),
            Some(errand) = self.errands.recv() => {
                self.engine.handle_time(now());
                errand(&mut self.engine);
            }
            () = sleep(until_deadline.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP)) => self.engine.handle_time(now()),
        }
        self.carry_out_effects();
    }

    fn carry_out_effects(&mut self) {
        while let Some(finding) = self.engine.poll_transition() {
            (self.announce)(finding);
        }
        while let Some(delivery) = self.engine.poll_delivery() {
            // The engine waits for each outcome before the next message, so there is always room.
            let _ = self.workers[delivery.receiver].try_send(delivery.findings);
        }
    }
}
