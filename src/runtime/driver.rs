//! The loop of `run`: gives the executor observations, time, results and the API's calls.

use std::io;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::executor::{Executor, Observer};
use super::now;
use super::pauses::Pauses;
use crate::api::Call;
use crate::engine::{Input, Leadership, View};
use crate::model::{Blindness, Elapsed, Observation, Sight, Time};
use crate::store::{ClockReading, Lease};

/// Deadlines are wall-clock times, and that clock can be stepped during a sleep.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// After standing still for this long, it no longer knows the cluster.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_LEAP: Duration = Duration::from_secs(1);
/// Up to this many waiting frames and pages are each judged alone.
const BACKLOG_TOLERATED: usize = 16;
/// A few milliseconds of work, after which deliveries and requests have their turn.
const OBSERVATIONS_PER_STEP: usize = 2_000;
/// Three times this is within Nomad's default `kill_timeout` of 5 s.
pub const SHUTDOWN_GRACE: Duration = Duration::from_millis(1500);

pub struct Driver<O> {
    pub executor: Executor<O>,
    pub lease: Option<Lease>,
    pub leadership: Leadership,
    pub batches: mpsc::Receiver<Vec<Observation>>,
    pub results: mpsc::UnboundedReceiver<Input>,
    pub calls: mpsc::Receiver<Call>,
    pub last_step: (ClockReading, Time),
    pub pauses: Pauses,
    pub was_paused: bool,
}

pub enum Interruption {
    Deposed,
    /// The process stood still. The engine is blind until a new feed has listed the cluster.
    Paused,
}

impl<O: Observer> Driver<O> {
    /// Dropping it loses nothing.
    pub async fn run(&mut self) -> io::Result<Interruption> {
        while self.leadership != Leadership::Lost {
            if std::mem::take(&mut self.was_paused) {
                return Ok(Interruption::Paused);
            }
            self.step().await?;
        }
        Ok(Interruption::Deposed)
    }

    /// Lets the messages under way arrive, records that they did, and hands the lead on. The rest
    /// stays owed.
    pub async fn finish(mut self) -> io::Result<()> {
        self.executor.hurry();
        self.handle(Input::Stop)?;
        for is_busy in
            [(|view| view.is_delivering()) as fn(View<'_>) -> bool, |view| view.is_saving()]
        {
            let settle =
                async { while is_busy(self.executor.view()) && self.step().await.is_ok() {} };
            _ = timeout(SHUTDOWN_GRACE, settle).await;
        }
        if let Some(archive) = self.executor.connections.as_mut().and_then(|it| it.archive.take()) {
            archive.finish(self.leadership == Leadership::Leading).await;
        }
        if let Some(lease) = self.lease {
            _ = timeout(SHUTDOWN_GRACE, lease.release()).await;
        }
        Ok(())
    }

    pub fn handle(&mut self, input: Input) -> io::Result<()> {
        let (before, was) = std::mem::replace(&mut self.last_step, (ClockReading::now(), now()));
        let elapsed = before.elapsed();
        // Nomad's clock has turned out to be ahead.
        let leap = self.last_step.1.since(was).saturating_sub(elapsed);
        if leap > SHORTEST_LEAP {
            self.executor.take_in(self.last_step.1, Input::Leap(leap));
        }
        self.check_lease();
        self.judge(input, elapsed, self.last_step.1)
    }

    fn judge(&mut self, input: Input, since_last_step: Duration, now: Time) -> io::Result<()> {
        let pause = self.pauses.take_longest();
        if since_last_step.max(pause) < LONGEST_PAUSE {
            return self.executor.handle(now, input);
        }
        // After a long step of its own, all that has happened meanwhile is in the queue.
        if pause < LONGEST_PAUSE {
            self.take_in_with_backlog(now, input);
            return self.executor.handle(now, Input::Time);
        }
        warn!("the process stood still for {}; listing the cluster again", Elapsed(pause));
        self.was_paused = true;
        let sight = Sight::Blind { reason: Blindness::Stale, detail: "it was paused".into() };
        let blind = || Input::Observations(vec![Observation::Sight(sight.clone())]);
        // Some inputs are judged at once, and others could say that it sees.
        self.executor.take_in(now, blind());
        self.take_in_with_backlog(now, input);
        self.executor.handle(now, blind())
    }

    fn take_in_with_backlog(&mut self, now: Time, input: Input) {
        self.executor.take_in(now, input);
        for _ in 0..self.batches.len() {
            let batch = self.batches.try_recv().unwrap_or_default();
            self.executor.take_in(now, Input::Observations(batch));
        }
    }

    /// Asked before every effect, so that a process that was frozen does nothing on waking.
    fn check_lease(&mut self) {
        let Some(lease) = &self.lease else { return };
        let is_fenced =
            self.executor.connections.iter().flat_map(|it| &it.saver).any(|it| it.is_fenced());
        let leadership = if is_fenced { Leadership::Lost } else { lease.leadership() };
        match (&self.leadership, &leadership) {
            (Leadership::Leading, Leadership::InDoubt(Sight::Blind { detail, .. })) => {
                warn!("no longer acting as the leader: {detail}")
            }
            (Leadership::InDoubt(_), Leadership::Leading) => info!("acting as the leader again"),
            _ => {}
        }
        self.executor.take_in(self.last_step.1, Input::Leadership(leadership.clone()));
        self.leadership = leadership;
    }

    async fn step(&mut self) -> io::Result<()> {
        let until_deadline =
            self.executor.next_deadline().map_or(LONGEST_SLEEP, |at| at.since(now()));
        tokio::select! {
            Some(batch) = self.batches.recv() => self.observe(batch),
            Some(result) = self.results.recv() => self.handle(result),
            Some(call) = self.calls.recv() => {
                self.handle(Input::Time)?;
                match call {
                    Call::Read(read) => {
                        read(self.executor.view());
                        Ok(())
                    }
                    Call::Command(command, reply) => self.executor.command(now(), command, reply),
                }
            }
            () = sleep(until_deadline.min(LONGEST_SLEEP)) => self.handle(Input::Time),
        }
    }

    /// A backlog is judged in large steps. The further the engine falls behind, the less each frame
    /// then costs.
    fn observe(&mut self, mut batch: Vec<Observation>) -> io::Result<()> {
        let mut taken = batch.len();
        while self.batches.len() > BACKLOG_TOLERATED
            && taken < OBSERVATIONS_PER_STEP
            // A moment of clear sight must not pass unused.
            && !matches!(batch.last(), Some(Observation::Sight(_)))
            && let Ok(next) = self.batches.try_recv()
        {
            taken += next.len();
            self.executor.take_in(now(), Input::Observations(std::mem::replace(&mut batch, next)));
        }
        self.handle(Input::Observations(batch))
    }
}
