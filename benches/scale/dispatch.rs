//! Whether memory and series stay flat while short jobs come and go.

use std::time::Instant;

use crate::{
    cluster::{Cluster, Size},
    nomad::Nomad,
    report::Report,
    scrape::count_series,
    usage,
};

const TENTH: usize = 100_000;
/// What the allocator keeps differs from one run to the next.
const RUNS: usize = 3;

pub fn a_million_jobs(report: &mut Report) {
    (0..RUNS).for_each(|_| run(report));
}

fn run(report: &mut Report) {
    let nomad = Nomad::start(Size { allocations: 1_000, jobs: 100, nodes: 50 });
    let watchdog = nomad.watchdog().config("nomad.relist_interval = '10s'").watch();
    let start = Instant::now();
    let tenths: [_; 10] = std::array::from_fn(|_| {
        nomad.flood(&watchdog, TENTH, Cluster::dispatch);
        (usage::resident_mib(&watchdog), count_series(&watchdog) as f64)
    });
    let (took, events) = (start.elapsed(), nomad.cluster().events);
    nomad.assert_is_known_to(&watchdog);
    assert!(watchdog.open_findings().is_empty(), "{:#?}", watchdog.open_findings());

    // By the second tenth the first relist is over.
    let ((memory_early, series_early), (memory, series)) = (tenths[1], tenths[9]);
    let what = |measure| format!("{measure} after 1,000,000 dispatched jobs, over 200,000");
    report.at_most(&what("Memory"), memory / memory_early, 1.1, "times");
    report.at_most(&what("Series"), series / series_early, 1.0, "times");
    let memory = tenths.map(|(memory, _)| format!("{memory:.0}")).join(", ");
    report.note(format!("MiB after each 100,000: {memory}; {series} series"));
    let relists = nomad.listings().len() - 1;
    report.note(format!("{events} events in {took:.0?}, with {relists} relists"));
}
