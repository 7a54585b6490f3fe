//! Nomad's clock, by which its deadlines and timestamps are judged. There is one for the process,
//! so that a reload or a new term keeps what has been measured.

mod offset;

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use jiff::SignedDuration;

use self::offset::{Offset, Reading, Source};
use crate::model::Time;

const NEGLIGIBLE: SignedDuration = SignedDuration::from_secs(5);
/// Between reading one of this machine's clocks and the other.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

static OFFSET: Mutex<Offset> = Mutex::new(Offset::UNKNOWN);

/// This machine's time, plus the measured offset to the servers. It can jump either way.
pub fn now() -> Time {
    with_offset(|offset, local| offset.apply_to(local.wall))
}

/// How far the servers' clock is ahead of this machine's, unless that is negligible.
pub fn clock_offset() -> Option<SignedDuration> {
    Some(with_offset(|offset, _| offset.value())).filter(|it| it.abs() > NEGLIGIBLE)
}

/// A server read `time` off its clock between `after` and now.
pub(super) fn note_stamp(time: Time, after: Instant) {
    with_offset(|offset, local| offset.note(Source::Server, time, after, local));
}

/// The `Date` of the answer to a request that was `sent` then.
pub(super) fn note_date(date: Time, sent: Instant) {
    with_offset(|offset, local| offset.note(Source::Date, date, sent, local));
}

fn with_offset<T>(work: impl FnOnce(&mut Offset, Reading) -> T) -> T {
    let mut offset = OFFSET.lock().unwrap_or_else(PoisonError::into_inner);
    let local = Reading { steady: Instant::now(), wall: SystemTime::now().into() };
    // A pause between the two would look like a step.
    if local.steady.elapsed() < LONGEST_PAUSE {
        offset.follow_step(local);
    }
    work(&mut offset, local)
}
