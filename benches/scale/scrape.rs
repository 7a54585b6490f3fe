//! How long a scrape takes, and how long the engine is away for it.

use std::{
    io,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use reqwest::Method;

use crate::{
    cluster::Size,
    nomad::Nomad,
    report::{Report, percentile, spread},
    support::Watchdog,
};

const SCRAPES: usize = 100;

pub fn fifty_thousand_series(report: &mut Report) {
    // Each of these jobs has 33 series.
    let nomad = Nomad::start(Size { allocations: 15_200, jobs: 1_520, nodes: 300 });
    let watchdog = nomad.watchdog().watch();
    nomad.assert_is_known_to(&watchdog);
    let series = count_series(&watchdog);
    assert!(series >= 50_000, "there are only {series} series");

    // `/healthz` is answered by the engine itself, so it waits whenever an event would.
    let (scrapes, waits) = thread::scope(|scope| {
        let scrape = |_| time_request(&watchdog, "/metrics");
        let scraper = scope.spawn(move || (0..SCRAPES).map(scrape).collect::<Vec<_>>());
        let mut waits = Vec::new();
        while !scraper.is_finished() {
            waits.push(time_request(&watchdog, "/healthz"));
            sleep(Duration::from_millis(1));
        }
        (scraper.join().unwrap(), waits)
    });

    report.at_most("A scrape of 50,000 series, p99", percentile(&scrapes, 99), 50.0, "ms");
    report.note(format!("{series} series: {}", spread(&scrapes)));
    report.at_most(
        "The engine's answer during those scrapes, p99",
        percentile(&waits, 99),
        5.0,
        "ms",
    );
    report.note(spread(&waits));
}

pub fn count_series(watchdog: &Watchdog) -> usize {
    watchdog.text_of("/metrics").lines().filter(|line| !line.starts_with('#')).count()
}

/// Until the last byte of the answer.
pub fn time_request(watchdog: &Watchdog, path: &str) -> Duration {
    let start = Instant::now();
    let response = watchdog.request(Method::GET, path).send().unwrap();
    response.error_for_status().unwrap().copy_to(&mut io::sink()).unwrap();
    start.elapsed()
}
