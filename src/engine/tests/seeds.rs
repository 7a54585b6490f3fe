//! Which seeds a simulation runs: a few by default, and many under `scripts/simulate`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

pub fn for_each_seed(quick: impl IntoIterator<Item = u64>, mut simulate: impl FnMut(u64)) {
    let mut run = |seed| {
        let outcome = catch_unwind(AssertUnwindSafe(|| simulate(seed)));
        assert!(outcome.is_ok(), "seed {seed} failed; to repeat it: scripts/simulate 0 {seed}");
    };
    let Some(first) = setting("SIMULATION_FIRST_SEED") else {
        return quick.into_iter().for_each(run);
    };
    let end = Instant::now() + Duration::from_secs(setting("SIMULATION_SECONDS").unwrap_or(0));
    for seed in first.. {
        run(seed);
        if Instant::now() >= end {
            let test = std::thread::current();
            return println!("{} seeds passed: {}", seed - first + 1, test.name().unwrap());
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}
