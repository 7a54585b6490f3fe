//! Speed and memory at scale, against their targets: `cargo bench --bench scale [ROW...]`.
//! docs/performance.md gives the method.

// The harness serves many tests, and this uses little of it.
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/mod.rs"]
mod support;

mod cluster;
mod cpu;
mod dispatch;
mod footprint;
mod jobs;
mod large;
mod nomad;
mod payloads;
mod real;
mod report;
mod scrape;
mod stream;
mod template;
mod usage;

use std::process::ExitCode;

use report::Report;

type Row = (&'static str, fn(&mut Report));

const ROWS: [Row; 8] = [
    ("cpu", cpu::compare_replay),
    ("large", large::memory_and_latency),
    ("small", footprint::small_cluster),
    ("growth", footprint::cost_per_event),
    ("scrape", scrape::fifty_thousand_series),
    ("dispatch", dispatch::a_million_jobs),
    ("requests", footprint::cost_to_nomad),
    ("real", real::three_thousand_jobs),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let chosen: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let names = ROWS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no row {unknown}; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut report = Report::default();
    for (name, measure) in ROWS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            println!("\n{name}");
            measure(&mut report);
        }
    }
    report.conclude()
}
