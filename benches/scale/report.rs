//! Prints each measure with its target and verdict.

use std::{process::ExitCode, time::Duration};

#[derive(Default)]
pub struct Report {
    judged: usize,
    missed: usize,
}

impl Report {
    pub fn at_most(&mut self, measure: &str, value: f64, target: f64, unit: &str) {
        self.judge(measure, value <= target, value, format!("at most {target}"), unit);
    }

    pub fn at_least(&mut self, measure: &str, value: f64, target: f64, unit: &str) {
        self.judge(measure, value >= target, value, format!("at least {target}"), unit);
    }

    fn judge(&mut self, measure: &str, holds: bool, value: f64, target: String, unit: &str) {
        self.judged += 1;
        self.missed += usize::from(!holds);
        let verdict = if holds { "holds" } else { "MISSED" };
        let value = format!("{value:.2} {unit}");
        println!("  {verdict:<7}{measure:<58}{value:>14}   {target} {unit}");
    }

    /// A figure that has no target.
    pub fn note(&self, text: String) {
        println!("  {:<7}{text}", "");
    }

    pub fn conclude(self) -> ExitCode {
        println!("\n{} of {} targets hold.", self.judged - self.missed, self.judged);
        ExitCode::from(u8::from(self.missed > 0))
    }
}

/// In milliseconds, by nearest rank.
pub fn percentile(samples: &[Duration], percent: usize) -> f64 {
    assert!(!samples.is_empty(), "nothing was measured");
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}

pub fn spread(samples: &[Duration]) -> String {
    let [median, longest] = [50, 100].map(|percent| percentile(samples, percent));
    format!("median {median:.1} ms, longest {longest:.1} ms of {}", samples.len())
}
