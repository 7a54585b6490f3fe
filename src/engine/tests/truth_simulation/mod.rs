//! A cluster whose truth is known, watched through a feed that does everything wrong.
//!
//! - After a listing the engine's state is the truth, and stays so for as long as no frame is lost.
//! - No restart is counted twice. One is lost only if its allocation is deleted, has been over for
//!   an hour, or was placed in a gap that nobody noticed.
//! - Findings end with their causes, and the rest are those that a new process would report.
//! - A main task that does not stop is reported.

mod feed;
mod nomad;
mod state;
mod watcher;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use self::feed::{Listing, Progress, Stream, TOPICS};
use self::nomad::{JOBS, Nomad, id_of};
use self::watcher::Watcher;
use super::seeds::for_each_seed;
use super::world::*;
use crate::model::*;

const STEPS: usize = 400;
/// A little less than the hour for which the engine remembers what has ended.
const MEMORY: Duration = Duration::from_mins(59);
/// A little less than the two minutes that the feed has to notice a gap.
const NOTICE: Duration = Duration::from_secs(110);
/// Longer than any default threshold or window.
const CALM: Duration = Duration::from_mins(62);

struct Simulation {
    random: Rng,
    nomad: Nomad,
    stream: Stream,
    listing: Option<Listing>,
    watcher: Watcher,
    /// From the start of the last listing, unless the feed has disconnected since.
    watch: Option<Watch>,
    /// Allocations that the engine met so long after they began that it may take restarts for history.
    unnoticed: BTreeSet<Id>,
    /// Allocations that it is known to have met in time.
    noticed: BTreeSet<Id>,
    /// The latest that the watcher's clock has shown while it believed its view to be current.
    trusted_until: Time,
    comparisons: u32,
    /// Printed on failure.
    story: Vec<String>,
}

struct Watch {
    index: u64,
    began_at: Time,
    is_whole: bool,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let nomad = Nomad::new(random.fork());
        let (watcher, trusted_until) = (Watcher::new(nomad.world.now), nomad.world.now);
        let (stream, listing, watch, unnoticed, noticed, comparisons, story) = Default::default();
        Self {
            random,
            nomad,
            stream,
            listing,
            watcher,
            watch,
            unnoticed,
            noticed,
            trusted_until,
            comparisons,
            story,
        }
    }

    fn step(&mut self) {
        match self.random.u16(..200) {
            0..50 => self.change(Nomad::act),
            50..53 => self.go_wrong(),
            53..55 => self.start_listing(),
            55 => self.relist_under_load(),
            56..58 => self.relist(),
            58..60 => self.jump_clock(),
            60..62 => self.nomad.back_up(),
            62..72 => {
                let longest = if self.random.u8(..8) == 0 { 5000 } else { 40 };
                let duration = SECOND * self.random.u32(..longest);
                self.wait(duration);
            }
            72..75 => self.lose_frame(),
            75..140 if self.listing.is_some() => self.advance_listing(),
            _ => self.stream_some(),
        }
        self.compare();
    }

    fn change(&mut self, act: impl FnOnce(&mut Nomad)) {
        let before = self.nomad.world.now;
        act(&mut self.nomad);
        self.watcher.clock = self.watcher.clock + self.nomad.world.now.since(before);
        let frames = self.nomad.publish();
        self.story.push(format!("Nomad is at index {}", self.nomad.world.index));
        self.stream.extend(frames);
    }

    fn wait(&mut self, duration: Duration) {
        self.story.push(format!("{duration:?} pass"));
        self.nomad.world.now = self.nomad.world.now + duration;
        self.watcher.wait(duration);
        self.tell(Vec::new());
    }

    fn jump_clock(&mut self) {
        let now = self.nomad.world.now;
        let jump = self.random.choice([SECOND * 20, MINUTE * 10, HOUR * 3, HOUR * 9000]).unwrap();
        self.watcher.clock = match self.watcher.clock == now {
            true if self.random.bool() => now + jump,
            true => now - jump,
            false => now,
        };
        self.trusted_until = self.trusted_until.min(self.watcher.clock.max(now) + NOTICE + SECOND);
        self.tell(Vec::new());
        self.story.push(format!("the clock shows {} at {now}", self.watcher.clock));
    }

    fn tell(&mut self, batch: Vec<Observation>) {
        self.story.extend(batch.iter().map(describe));
        for observation in &batch {
            if let Observation::Changed { object: Object::Allocation(it), .. }
            | Observation::Listed { object: Object::Allocation(it), .. } = observation
                && !self.noticed.contains(&it.id)
                && it.created_at + NOTICE < self.trusted_until
            {
                self.unnoticed.insert(it.id.clone());
            }
        }
        self.watcher.tell(batch);
        if *self.watcher.harness.view().sight() == Sight::Clear {
            self.trusted_until = self.trusted_until.max(self.watcher.clock);
        }
    }

    fn stream_some(&mut self) {
        for _ in 0..self.random.u8(1..4) {
            let frame = match self.random.u8(..6) {
                0 => self.stream.repeat(&mut self.random),
                1 => self.stream.out_of_turn(&mut self.random),
                _ => self.stream.next(),
            };
            frame.into_iter().for_each(|frame| self.tell(frame));
        }
    }

    fn lose_frame(&mut self) {
        if let Some(frame) = self.stream.out_of_turn(&mut self.random) {
            self.story.push(format!("lost: {}", describe(&frame[0])));
            self.watch.iter_mut().for_each(|watch| watch.is_whole = false);
        }
    }

    /// Each fault cuts the stream, and any listing under way.
    fn go_wrong(&mut self) {
        (self.listing, self.watch) = (None, None);
        let blind = Sight::Blind { reason: Blindness::Unreachable, detail: "refused".into() };
        self.tell(vec![Observation::Sight(blind)]);
        match self.random.u8(..4) {
            0 if self.nomad.restore() => {
                self.story.push("a snapshot is restored".into());
                self.stream = Stream::default();
                let restored = self.nomad.world.allocations.values();
                restored.for_each(|(_, allocation)| self.watcher.note_restore(allocation));
                self.noticed.clear();
            }
            1 => {
                self.story.push("another process takes over".into());
                self.watcher.hand_over();
                self.noticed.clear();
            }
            2 => while self.stream.next().is_some() {},
            _ => {}
        }
        if self.random.bool() {
            self.stream.republish(self.random.usize(..60));
            self.stream_some();
        }
    }

    fn start_listing(&mut self) {
        let World { index, now, .. } = self.nomad.world;
        self.listing = Some(Listing::default());
        self.watch = Some(Watch { index, began_at: now, is_whole: true });
        self.nomad.collected.clear();
        self.tell(vec![Observation::ListingStarted]);
    }

    fn advance_listing(&mut self) {
        let Some(listing) = &mut self.listing else { return };
        match listing.advance(&self.nomad, self.random.usize(2..16)) {
            Progress::Read => self.story.push("a page is read".into()),
            Progress::Page(page) => self.tell(page),
            Progress::Finished(indexes) => {
                self.listing = None;
                self.tell(vec![Observation::ListingFinished(indexes)]);
                self.tell(vec![Observation::Sight(Sight::Clear)]);
            }
        }
    }

    /// Lists a cluster that is at rest, while old frames keep coming.
    fn relist(&mut self) {
        self.start_listing();
        while self.listing.is_some() {
            if self.random.u8(..3) == 0 {
                self.stream_some();
            }
            self.advance_listing();
        }
    }

    /// Lists a cluster that changes between pages, with a stream that keeps up.
    fn relist_under_load(&mut self) {
        self.start_listing();
        while self.listing.is_some() {
            self.advance_listing();
            self.change(Nomad::act);
            while !self.stream.is_caught_up() {
                self.stream_some();
            }
        }
    }

    fn compare(&mut self) {
        let Some(watch) = self.watch.as_ref().filter(|_| self.listing.is_none()) else { return };
        let is_at_rest = watch.index == self.nomad.world.index;
        // An old event can bring back what the engine has forgotten, until the next listing.
        let has_followed = watch.is_whole
            && self.stream.is_caught_up()
            && self.watcher.latest < watch.began_at + MEMORY;
        if !is_at_rest && !has_followed {
            return;
        }
        self.comparisons += 1;
        let (truth, belief) =
            (state::truth(&self.nomad), state::belief(&self.watcher.harness.engine));
        for id in truth.keys().chain(belief.keys()) {
            let allocation = self.nomad.world.allocations.get(id).map(|(_, it)| it);
            let is_old = allocation.is_some_and(|it| {
                it.status.has_ended() && it.created_at + MEMORY < self.watcher.latest
            });
            if self.nomad.collected.contains(id) || (is_old && !belief.contains_key(id)) {
                continue;
            }
            assert_eq!(belief.get(id), truth.get(id), "belief and truth about {id}");
            if let Some(allocation) = allocation.filter(|_| !is_old && !self.unnoticed.contains(id))
            {
                self.noticed.insert(id.clone());
                let (counted, restarts) =
                    (self.watcher.restarts[id].counted, allocation.tasks[0].restarts);
                assert!(
                    counted >= restarts.into(),
                    "{counted} of {id}'s {restarts} restarts are counted"
                );
            }
        }
    }

    /// Ends the trouble of the nodes and of some jobs, and returns those jobs.
    fn mend(&mut self) -> Vec<&'static str> {
        self.change(Nomad::mend_nodes);
        let mended: Vec<_> =
            JOBS.iter().map(|(job, _)| *job).filter(|_| self.random.u8(..3) > 0).collect();
        for job in &mended {
            self.change(|nomad| nomad.mend_job(job));
            self.lose_frame();
            self.stream_some();
        }
        mended
    }

    fn check_findings(&mut self, mended: &[&str]) {
        self.watcher.clock = self.nomad.world.now;
        self.relist();
        self.compare();
        let mut newcomer = Watcher::new(self.watcher.clock);
        newcomer.tell(vec![Observation::ListingStarted]);
        let listed = |(index, object)| Observation::Listed { index, object };
        for topic in TOPICS {
            let page = self.nomad.objects().filter(|(_, object)| object.topic() == topic);
            newcomer.tell(page.map(listed).collect());
        }
        let finished = Observation::ListingFinished(self.nomad.indexes);
        newcomer.tell(vec![finished, Observation::Sight(Sight::Clear)]);
        newcomer.wait(CALM);
        self.wait(CALM);

        // A failed run is remembered until a later one succeeds, whatever Nomad still has.
        let is_remembered = |finding: &Finding| finding.rule == Rule::BatchFailed;
        let (remembered, findings): (Vec<_>, Vec<_>) =
            self.watcher.harness.view().findings().into_iter().partition(is_remembered);
        let (failed, newcomers): (Vec<_>, Vec<_>) =
            newcomer.harness.view().findings().into_iter().partition(is_remembered);
        for Finding { job, summary, .. } in &failed {
            assert!(remembered.iter().any(|it| it.job == *job), "missed: {summary}");
        }
        for Finding { job, summary, .. } in &findings {
            let is_mended = |job: &Name| mended.iter().any(|it| key(it).family().id == *job);
            assert!(job.as_ref().is_some_and(|job| !is_mended(job)), "open: {summary}");
        }
        for (_, it) in self.nomad.world.allocations.values() {
            let runs = !it.status.has_ended() && it.tasks[0].status == Some(TaskStatus::Running);
            let is_reported = |finding: &Finding| {
                finding.rule == Rule::AllocationStuck && finding.job == Some(it.job.family().id)
            };
            assert!(
                !runs || it.desire == Desire::Run || findings.iter().any(is_reported),
                "{} does not stop, and is not reported",
                it.id
            );
        }
        let causes = |findings: &[Finding]| -> BTreeSet<_> {
            findings.iter().map(|it| (it.job.clone(), it.label())).collect()
        };
        // Only a process that saw a deployment fail knows of that once Nomad has collected it.
        let is_collected = |it: &Finding| {
            let mut deployments = self.nomad.world.deployments.values();
            &*it.reason == "not_rolled_back"
                && !deployments.any(|(_, deployment)| Some(&deployment.job.id) == it.job.as_ref())
        };
        let knowable = Vec::from_iter(findings.iter().filter(|it| !is_collected(it)).cloned());
        assert_eq!(causes(&knowable), causes(&newcomers), "ours and a newcomer's");
        assert_eq!(
            self.watcher.alerts.is_empty(),
            findings.is_empty() && remembered.is_empty(),
            "{:?}",
            self.watcher.alerts
        );
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.story.join("\n"));
        }
    }
}

fn describe(observation: &Observation) -> String {
    let about = |object: &Object| {
        let job = object.job().map_or("", |job| &job.id);
        format!("{:?} {} {job}", object.topic(), id_of(object))
    };
    match observation {
        Observation::Changed { index, object } => format!("event {index}: {}", about(object)),
        Observation::Listed { index, object } => format!("listed {index}: {}", about(object)),
        other => format!("{other:?}"),
    }
}

#[test]
fn the_engine_finds_the_truth_through_a_faulty_feed() {
    let (mut comparisons, mut restarts) = (0, 0);
    // In 1043 a main task of unknown lifecycle starts just before its stop.
    for_each_seed(
        (0..40)
            .chain([1043, 2180, 2376, 79_000_102, 79_000_674, 98_018_084, 98_018_122, 98_018_171]),
        |seed| {
            let mut simulation = Simulation::new(seed);
            simulation.start_listing();
            (0..STEPS).for_each(|_| simulation.step());
            let mended = simulation.mend();
            simulation.check_findings(&mended);
            comparisons += simulation.comparisons;
            restarts += simulation.watcher.restarts.values().map(|it| it.counted).sum::<u64>();
        },
    );
    println!("{comparisons} comparisons with the truth, {restarts} restarts counted");
    assert!(comparisons > 0);
}
