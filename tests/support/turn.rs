//! Holds a test back while the cores are busy. Nomad and the watchdog keep time by the clock, so a
//! test that is starved of CPU misses deadlines that it has not set out to miss.

use std::{
    fs,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

/// So many go ahead whatever the load, which may not be theirs.
const ALWAYS: usize = 4;
const SAMPLE: Duration = Duration::from_millis(400);
const SPARE_PERCENT: u64 = 25;
/// A test that already has one server must not wait for ever for another.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Held for as long as a Nomad, real or not, is in use.
pub struct Turn(());

impl Turn {
    pub fn take() -> Self {
        // One at a time, so that each sees the load of the one before.
        static QUEUE: Mutex<()> = Mutex::new(());
        let deadline = Instant::now() + LONGEST_WAIT;
        let _first = QUEUE.lock();
        while TAKEN.load(SeqCst) >= ALWAYS && is_busy() == Some(true) && Instant::now() < deadline {
        }
        TAKEN.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN.fetch_sub(1, SeqCst);
    }
}

/// `None` on a system other than Linux.
fn is_busy() -> Option<bool> {
    let (spare_before, all_before) = ticks()?;
    thread::sleep(SAMPLE);
    let (spare, all) = ticks()?;
    Some(spare.saturating_sub(spare_before) * 100 < all.saturating_sub(all_before) * SPARE_PERCENT)
}

/// Those that were idle or went to `nice` work, and all.
fn ticks() -> Option<(u64, u64)> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let columns = stat.lines().next()?.split_whitespace().skip(1).take(8);
    let ticks: Vec<u64> = columns.map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let [_user, nice, _system, idle, ..] = ticks[..] else { return None };
    Some((nice + idle, ticks.iter().sum()))
}
