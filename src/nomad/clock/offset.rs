//! How far Nomad's clock is ahead of this machine's.
//!
//! A time from Nomad was stamped between two moments here, so it bounds the offset on both sides.
//! A delay only widens the bounds. The offset moves when two bounds in a row rule it out, and agree.

use std::time::{Duration, Instant};

use jiff::SignedDuration;

use crate::model::Time;

/// A write is stamped a moment before it is committed, and `Date` has whole seconds.
const SLACK: SignedDuration = SignedDuration::from_secs(2);
const SMALLEST_STEP: SignedDuration = SignedDuration::from_secs(1);
/// Time for two writes to the ledger, after which `Date` may correct what a step was taken for.
const TRUST_AFTER_STEP: Duration = Duration::from_secs(75);

/// Both of this machine's clocks at one moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub steady: Instant,
    pub wall: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// From the nearest agent or proxy, which may share this machine's wrong clock.
    Date,
    Server,
}

#[derive(Clone, Copy)]
struct Bounds {
    source: Source,
    stamp: Time,
    low: SignedDuration,
    high: SignedDuration,
}

pub struct Offset {
    value: SignedDuration,
    /// The best that has vouched for the value.
    source: Option<Source>,
    /// When a server's word from before a step stops outranking `Date`.
    trusted_until: Option<Instant>,
    /// The last bounds from each source, if they ruled the value out.
    dissent: [Option<Bounds>; 2],
    last: Option<Reading>,
}

impl Offset {
    pub const UNKNOWN: Self = Self {
        value: SignedDuration::ZERO,
        source: None,
        trusted_until: None,
        dissent: [None; 2],
        last: None,
    };

    pub fn value(&self) -> SignedDuration {
        self.value
    }

    pub fn apply_to(&self, local: Time) -> Time {
        let size = self.value.unsigned_abs();
        if self.value.is_negative() { local - size } else { local + size }
    }

    /// Nomad's clock does not move with this machine's. But a suspension looks like a step too, and
    /// the servers may have been stepped as well, so the result holds only for a while.
    pub fn follow_step(&mut self, now: Reading) {
        let Some(last) = self.last.replace(now) else { return };
        let step = lead(now.wall, last.wall + now.steady.duration_since(last.steady));
        if step.abs() >= SMALLEST_STEP && self.source.is_some() {
            self.set(self.value.saturating_sub(step));
            self.trusted_until = Some(now.steady + TRUST_AFTER_STEP);
        }
    }

    /// Nomad's clock showed `stamp` at some moment between `after` and `now`.
    pub fn note(&mut self, source: Source, stamp: Time, after: Instant, now: Reading) {
        let is_trusted = self.trusted_until.is_none_or(|until| now.steady < until);
        if source == Source::Date && self.source == Some(Source::Server) && is_trusted {
            return;
        }
        let earliest = now.wall - now.steady.duration_since(after);
        let new = Bounds { source, stamp, low: lead(stamp, now.wall), high: lead(stamp, earliest) };
        let dissent = &mut self.dissent[source as usize];
        if (new.low - SLACK..=new.high + SLACK).contains(&self.value) {
            *dissent = None;
        } else if let Some(old) = dissent.replace(new).filter(|old| old.bears_out(&new)) {
            // Most stamps arrive at once, so the truth is near the lower bound.
            self.set(old.low.max(new.low));
        } else {
            return;
        }
        (self.source, self.trusted_until) = (Some(source), None);
    }

    fn set(&mut self, value: SignedDuration) {
        self.value = if value.abs() <= SLACK { SignedDuration::ZERO } else { value };
        self.dissent = [None; 2];
    }
}

impl Bounds {
    fn bears_out(&self, other: &Self) -> bool {
        // Several events can carry one stamp.
        (self.source == Source::Date || self.stamp != other.stamp)
            && self.low.max(other.low) <= self.high.min(other.high) + SLACK
    }
}

/// How far `time` is after `other`.
fn lead(time: Time, other: Time) -> SignedDuration {
    let signed = |it| SignedDuration::try_from(it).unwrap_or_default();
    signed(time.since(other)) - signed(other.since(time))
}

#[cfg(test)]
mod tests {
    use super::Source::{Date, Server};
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    struct Machine {
        offset: Offset,
        local: Reading,
        truth: Time,
    }

    impl Machine {
        fn fast_by(seconds: u32) -> Self {
            let truth: Time = "2026-01-02T03:04:05Z".parse().unwrap();
            let local = Reading { steady: Instant::now(), wall: truth + SECOND * seconds };
            Self { offset: Offset::UNKNOWN, local, truth }
        }

        fn wait(&mut self, seconds: u32) {
            let (Reading { steady, wall }, time) = (self.local, SECOND * seconds);
            self.local = Reading { steady: steady + time, wall: wall + time };
            self.truth = self.truth + time;
            self.offset.follow_step(self.local);
        }

        /// `stamp` is made now, and arrives after `delay` seconds.
        fn hear(&mut self, source: Source, stamp: Time, delay: u32) {
            let after = self.local.steady;
            self.wait(delay);
            self.offset.note(source, stamp, after, self.local);
            self.wait(1);
        }

        fn hear_twice(&mut self, source: Source, stamp: fn(&Self) -> Time) {
            (0..2).for_each(|_| self.hear(source, stamp(self), 0));
        }

        fn error(&self) -> i64 {
            lead(self.offset.apply_to(self.local.wall), self.truth).as_secs()
        }
    }

    #[test]
    fn a_date_counts_only_until_a_server_has_spoken() {
        let mut machine = Machine::fast_by(300);
        machine.hear_twice(Date, |it| it.truth + SECOND * 100);
        assert_eq!(machine.error(), 100);
        for _ in 0..3 {
            machine.hear(Server, machine.truth, 0);
            machine.hear_twice(Date, |it| it.local.wall);
        }
        assert_eq!(machine.error(), 0);
    }

    #[test]
    fn neither_a_backlog_nor_an_odd_value_moves_the_clock() {
        let mut machine = Machine::fast_by(0);
        for delay in [60, 60, 600, 600] {
            machine.hear(Server, machine.truth, delay);
            assert_eq!(machine.error(), 0);
        }
        for odd in [machine.truth + SECOND * 900, Time::default(), machine.truth + Duration::MAX] {
            (0..2).for_each(|_| machine.hear(Server, odd, 0));
            assert_eq!(machine.error(), 0);
        }
    }

    #[test]
    fn a_step_of_the_local_clock_is_followed_at_once() {
        let mut machine = Machine::fast_by(300);
        machine.hear_twice(Server, |it| it.truth);
        for wall in [machine.truth, machine.truth + SECOND * 900] {
            machine.local.wall = wall;
            machine.wait(0);
            assert_eq!(machine.error(), 0);
        }
    }

    #[test]
    fn a_suspension_that_was_taken_for_a_step_is_made_up_for() {
        let mut machine = Machine::fast_by(0);
        machine.hear_twice(Server, |it| it.truth);
        machine.truth = machine.truth + SECOND * 9000;
        machine.local.wall = machine.truth;
        machine.wait(0);
        machine.wait(75);
        machine.hear_twice(Date, |it| it.truth);
        assert_eq!(machine.error(), 0);
    }
}
