//! Says that the watchdog is blind for a copy that cannot reach the lock, and so never leads.
//!
//! It has an engine of its own, which sees nothing and keeps no ledger.

use std::io;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use super::copies::{MOST_ASKED, Others};
use super::executor::{Connections, Executor, Observer};
use super::{Parts, now};
use crate::api::{EngineHandle, Standing};
use crate::engine::{Engine, Event, Input, Leadership, ReceiverClass, Settings, Start};
use crate::model::{Cover, Observation, Sight, Time};

const STEP: Duration = Duration::from_millis(500);
/// Chat can drop no repeat. Copies that cannot ask each other each wait a random part of this, and
/// only a Nomad job has hundreds of them.
const SPREAD_IN_A_JOB: Duration = Duration::from_hours(24);
const SPREAD: Duration = Duration::from_hours(1);
/// Where their number is known. A few need none.
const SPREAD_PER_COPY: Duration = Duration::from_mins(5);
const FEW: usize = 2;

pub struct CutOff {
    pub cause: watch::Receiver<Option<Obstacle>>,
    pub others: watch::Receiver<Others>,
    pub parts: watch::Receiver<Parts>,
    pub engine: EngineHandle,
    pub is_in_a_job: bool,
}

/// Why the lock or the ledger cannot be reached.
#[derive(Clone)]
pub struct Obstacle {
    pub sight: Sight,
    /// Then no other copy can take over.
    pub holds_lock: bool,
}

struct Log;

impl Observer for Log {
    fn observe(&mut self, event: &Event, now: Time) -> io::Result<()> {
        match event {
            Event::Finding { finding, .. } if finding.is_firing() => {
                warn!("{}", finding.summary.at(now))
            }
            Event::Finding { .. } => info!("a copy of the watchdog sees Nomad again"),
            _ => {}
        }
        Ok(())
    }
}

impl CutOff {
    /// Once `cause` is closed, it ends its alert and returns.
    pub async fn run(mut self) -> io::Result<()> {
        let share = fastrand::f64();
        while !self.is_leaving() && self.cause.wait_for(Option::is_some).await.is_ok() {
            self.speak(share).await?;
        }
        Ok(())
    }

    fn is_leaving(&self) -> bool {
        self.cause.has_changed().is_err()
    }

    /// Until a copy sees, and the receivers have all that they are owed.
    async fn speak(&mut self, share: f64) -> io::Result<()> {
        let Parts { client, fixes, .. } = self.parts.borrow().clone();
        let (connections, mut results) = Connections::new(client, fixes);
        let engine = Engine::new(self.settings(share), Start::default(), now());
        let mut executor = Executor::new(engine, Log, Some(connections));
        let mut unheard = None;
        loop {
            let (cause, others) = (self.cause.borrow().clone(), *self.others.borrow());
            if unheard.replace(others.unheard) != Some(others.unheard)
                || self.parts.has_changed().unwrap_or_default()
            {
                let workers = self.parts.borrow_and_update().workers.clone();
                executor.connections.iter_mut().for_each(|it| it.set_workers(workers.clone()));
                executor.take_in(now(), Input::Settings(self.settings(share).into()));
            }
            let cover = match self.engine.standing().await {
                _ if self.is_leaving() => Cover::Leaving,
                Standing::Sees => Cover::Sees,
                Standing::Leads => Cover::Speaks,
                _ if cause.as_ref().is_some_and(|it| it.holds_lock) => Cover::None,
                _ if cause.is_none() => others.cover.max(Cover::Speaks),
                _ => others.cover,
            };
            if let Some(Obstacle { sight, .. }) = cause.clone() {
                executor
                    .take_in(now(), Input::Observations(vec![Observation::Sight(sight.clone())]));
                executor.take_in(now(), Input::Leadership(Leadership::InDoubt(sight)));
            }
            executor.handle(now(), Input::Cover(cover))?;
            let view = executor.view();
            let is_open = view.finding_data().any(|it| &*it.rule == "watchdog_blind");
            let is_over = cause.is_none() || cover == Cover::Leaving;
            if is_over && !is_open && view.receivers().iter().all(|it| it.owed == 0) {
                return Ok(());
            }
            tokio::select! {
                Some(result) = results.recv() => executor.handle(now(), result)?,
                () = sleep(STEP) => {}
            }
        }
    }

    fn settings(&self, share: f64) -> Settings {
        let spread = spread(self.others.borrow().unheard, self.is_in_a_job);
        let mut settings = self.parts.borrow().settings.clone();
        for route in &mut settings.routes {
            if route.class == ReceiverClass::Chat && !spread.is_zero() {
                (route.group_wait, route.repeat_interval) =
                    (route.group_wait + spread.mul_f64(share), None);
            }
        }
        settings
    }
}

fn spread(unheard: Option<usize>, is_in_a_job: bool) -> Duration {
    match unheard {
        Some(..=FEW) => Duration::ZERO,
        Some(count @ ..MOST_ASKED) => SPREAD_PER_COPY * count as u32,
        _ if is_in_a_job => SPREAD_IN_A_JOB,
        _ => SPREAD,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn up_to_200_copies_of_a_job_tell_a_chat_about_once_in_five_minutes() {
        assert_eq!(spread(Some(FEW), true), Duration::ZERO);
        for copies in FEW + 1..=200 {
            for unheard in [None, Some(copies.min(MOST_ASKED))] {
                let gap = spread(unheard, true) / copies as u32;
                assert!(gap >= Duration::from_mins(5), "{gap:?} with {copies} copies");
            }
        }
    }
}
