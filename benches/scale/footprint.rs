//! What clusters of ordinary sizes cost the watchdog, and what the watchdog costs Nomad.

use crate::{
    cluster::{Cluster, Size},
    nomad::{Cost, Nomad},
    report::Report,
    usage,
};

const SMALL: Size = Size { allocations: 5_000, jobs: 500, nodes: 100 };
const MEDIUM: Size = Size { allocations: 50_000, jobs: 2_500, nodes: 1_000 };
const RELIST_SOON: &str = "nomad.relist_interval = '1s'";

pub fn small_cluster(report: &mut Report) {
    let nomad = Nomad::start(SMALL);
    let watchdog = nomad.watchdog().config(RELIST_SOON).watch();
    for listings in 2..=11 {
        nomad.flood(&watchdog, SMALL.allocations / 50, Cluster::roll);
        nomad.wait_for_listings(listings);
    }
    nomad.assert_is_known_to(&watchdog);
    report.at_most("Peak memory with 5,000 allocations", usage::peak_mib(&watchdog), 40.0, "MiB");
}

pub fn cost_per_event(report: &mut Report) {
    const ROUNDS: usize = 5;
    const STEPS_PER_ROUND: usize = 6_000;
    let base = Size { allocations: 50_000, jobs: 250, nodes: 150 };
    let more_jobs = Size { allocations: 500_000, jobs: 2_500, nodes: 1_500 };
    let larger_jobs = Size { jobs: base.jobs, ..more_jobs };
    let watches = [base, more_jobs, larger_jobs].map(|size| {
        let nomad = Nomad::start(size);
        let watchdog = nomad.watchdog().config("nomad.relist_interval = '1h'").start();
        nomad.wait_for_listings(1);
        watchdog.wait_until_ready();
        (nomad, watchdog)
    });

    // In turns, so that a change in the machine's load meets all three alike.
    let mut costs = [0.0; 3];
    for _ in 0..ROUNDS {
        for ((nomad, watchdog), cost) in watches.iter().zip(&mut costs) {
            let (cpu, events) = (usage::cpu(watchdog), nomad.cluster().events);
            // The scrape that shows the end of it costs more in a larger cluster, and is no event.
            nomad.pour(STEPS_PER_ROUND, Cluster::roll);
            let spent = usage::cpu_once_idle(watchdog) - cpu;
            let events = (nomad.cluster().events - events) * ROUNDS;
            *cost += spent.as_secs_f64() * 1e6 / events as f64;
        }
    }
    for (nomad, watchdog) in &watches {
        nomad.assert_is_known_to(watchdog);
        assert_eq!(nomad.listings().len(), 1, "a relist was counted as the cost of events");
    }

    let [base, more, larger] = costs;
    report.at_most("CPU per event with ten times the jobs", more / base, 1.3, "times");
    report.at_most("CPU per event with jobs ten times as large", larger / base, 1.3, "times");
    report.note(format!(
        "{base:.1} µs at 50,000 allocations; at 500,000, {more:.1} µs and {larger:.1} µs"
    ));
}

pub fn cost_to_nomad(report: &mut Report) {
    for size in [SMALL, MEDIUM] {
        let nomad = Nomad::start(size);
        let watchdog = nomad.watchdog().config(RELIST_SOON).watch();
        let listings = nomad.wait_for_listings(2);
        nomad.assert_is_known_to(&watchdog);
        for (what, listing) in ["start", "relist"].into_iter().zip(listings) {
            let Cost { requests, json_bytes, sent_bytes } = listing.cost;
            let [json, sent] = [json_bytes, sent_bytes].map(|bytes| bytes as f64 / 1e6);
            let Size { allocations, jobs, nodes } = size;
            report.note(format!(
                "A {what} at {allocations} allocations, {jobs} jobs and {nodes} nodes: \
                 {requests} requests, {json:.1} MB of JSON, {sent:.1} MB gzipped"
            ));
        }
    }
}
