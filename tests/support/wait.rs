//! Waiting for a condition instead of a fixed time.

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it can be generous to busy machines.
pub const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// Returns the first observation that is `done`, or panics showing the last one.
#[track_caller]
pub fn wait_for<T: Debug>(what: &str, observe: impl FnMut() -> T, done: impl Fn(&T) -> bool) -> T {
    match poll(PATIENCE, observe, done) {
        Ok(seen) => seen,
        Err(last) => panic!("timed out waiting for {what}; last saw {last:#?}"),
    }
}

/// Like [`wait_for`] but never panics, for use in `Drop`.
pub fn poll<T>(
    patience: Duration,
    mut observe: impl FnMut() -> T,
    done: impl Fn(&T) -> bool,
) -> Result<T, T> {
    let deadline = Instant::now() + patience;
    loop {
        let seen = observe();
        if done(&seen) {
            return Ok(seen);
        }
        if Instant::now() > deadline {
            return Err(seen);
        }
        thread::sleep(POLL_INTERVAL);
    }
}
