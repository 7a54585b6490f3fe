//! Tells a process that stood still from one that was only busy.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::store::ClockReading;

const TICK: Duration = Duration::from_secs(1);

/// Kept by a thread of its own, which runs whatever the engine is doing.
pub struct Pauses(Arc<Mutex<Ticks>>);

struct Ticks {
    last: ClockReading,
    longest_gap: Duration,
}

impl Pauses {
    pub fn watch() -> Self {
        let ticks = Ticks { last: ClockReading::now(), longest_gap: Duration::ZERO };
        let ticks = Arc::new(Mutex::new(ticks));
        let watched = Arc::downgrade(&ticks);
        thread::spawn(move || {
            while watched.upgrade().map(|ticks| tick(&ticks, |it| it)).is_some() {
                thread::sleep(TICK);
            }
        });
        Self(ticks)
    }

    /// The longest since this was last asked. After one, the caller may wake before the thread.
    pub fn take_longest(&self) -> Duration {
        tick(&self.0, |_| Duration::ZERO)
    }
}

/// Returns the longest gap, of which `keep` gives what to remember.
fn tick(ticks: &Mutex<Ticks>, keep: fn(Duration) -> Duration) -> Duration {
    let mut ticks = ticks.lock().unwrap_or_else(PoisonError::into_inner);
    let longest = ticks.longest_gap.max(ticks.last.elapsed());
    *ticks = Ticks { last: ClockReading::now(), longest_gap: keep(longest) };
    longest
}
