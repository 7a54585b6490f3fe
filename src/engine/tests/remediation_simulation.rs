//! Jobs that wedge again and again, under a process that is killed at every step.

use std::time::Duration;

use super::seeds::for_each_seed;
use super::world::*;
use crate::model::*;

const POLICY: &str = "cooldown = '40m'\nattempts_per_day = 2\nactions_per_hour = 5";
const JOBS: usize = 6;

struct Simulation {
    world: World,
    random: fastrand::Rng,
    on_disk: String,
    /// Every request that reached Nomad.
    received: Vec<(Time, Action)>,
    kills: [u32; 5],
}

impl Simulation {
    fn is_killed_at(&mut self, step: usize) -> bool {
        let is_killed = self.random.u8(..10) == 0;
        if is_killed {
            self.kills[step] += 1;
            self.world.resume_from(&self.on_disk.clone());
            self.world.list();
        }
        is_killed
    }

    fn remediate(&mut self) {
        if self.is_killed_at(0) || !self.world.look() || self.is_killed_at(1) {
            return;
        }
        let is_saved = self.random.u8(..10) > 0;
        if is_saved {
            self.on_disk = self.world.ledger();
        }
        if self.is_killed_at(2) {
            return;
        }
        let Some(action) = self.world.harness.release_action(self.world.now, is_saved) else {
            return;
        };
        let (arrives, result) = match self.random.u8(..6) {
            0 => (false, WriteResult::NotSent("refused".into())),
            1 => (self.random.bool(), WriteResult::Unclear("timed out".into())),
            _ => (true, WriteResult::Accepted),
        };
        if arrives {
            self.apply(&action);
            self.received.push((self.world.now, action));
        }
        if !self.is_killed_at(3) {
            self.world.harness.handle_write(self.world.now, result);
            if !self.is_killed_at(4) {
                self.on_disk = self.world.ledger();
            }
        }
    }

    /// A new canary is bad too, and a failed deployment is soon submitted again. Sometimes
    /// nothing happens at all.
    fn apply(&mut self, action: &Action) {
        let (ActionObject::Job(job), 1..) = (&action.object, self.random.u8(..5)) else { return };
        let world = &mut self.world;
        if let Write::Fail(_) = action.write {
            world.fail_deployment(&job.id);
            world.deploy(&job.id, |it| {
                (it.groups[0].desired_canaries, it.groups[0].auto_promote) = (1, true)
            });
        }
        let canary = world.place_canary(&job.id);
        world.set_health(&canary, false);
    }
}

#[test]
fn no_budget_is_exceeded_and_no_action_repeated() {
    let (mut kills, mut seeds, mut arrivals) = ([0; 5], 0, 0);
    for_each_seed(0..6, |seed| {
        let mut world = World::enforcing(POLICY);
        (0..JOBS).for_each(|number| _ = world.wedge(&format!("job-{number}")));
        let (random, on_disk) = (fastrand::Rng::with_seed(seed), world.ledger());
        let mut run = Simulation { world, random, on_disk, received: Vec::new(), kills };
        for _ in 0..250 {
            // Time jumps, since waiting would reconsider every second.
            run.world.now = run.world.now + MINUTE * run.random.u32(..4);
            run.world.wait(Duration::ZERO);
            run.remediate();
        }
        (kills, seeds, arrivals) = (run.kills, seeds + 1, arrivals + run.received.len());

        // How many of these arrive is up to the faults.
        let attempts = run.world.trail().into_iter().filter(|(_, it)| *it == Outcome::Attempted);
        assert!(attempts.count() > JOBS && !run.received.is_empty());
        for (position, (at, action)) in run.received.iter().enumerate() {
            let within = |period| {
                run.received[..position]
                    .iter()
                    .filter(move |(earlier, _)| *earlier + period > *at)
                    .map(|(_, it)| it)
            };
            let other_cases = |period| {
                within(period).filter(|it| it.object == action.object && it.case != action.case)
            };
            let cases_today: std::collections::BTreeSet<_> =
                other_cases(HOUR * 24).map(|it| &it.case).collect();
            assert!(
                within(HOUR * 1000).all(|it| (it.kind, &it.case) != (action.kind, &action.case)),
                "repeated"
            );
            assert!(within(HOUR).count() < 5, "over budget");
            assert!(
                other_cases(MINUTE * 40).count() == 0 && cases_today.len() < 2,
                "over the job's limits"
            );
        }
    });
    assert!(kills.iter().all(|&count| count > 0), "{kills:?}");
    assert!(arrivals >= seeds * JOBS, "{arrivals} in {seeds} runs");
}
