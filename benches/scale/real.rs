//! A real Nomad with thousands of jobs, so that not every figure rests on the generator.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    jobs::{self, JOBS},
    large::first_heard,
    nomad::wait_until,
    report::{Report, percentile, spread},
    scrape::{count_series, time_request},
    support::{Cluster, LATEST, Webhook},
    usage,
};

/// Each job has one such series.
const DESIRED: &str = "nomad_watchdog_allocations_desired{";
const UNPLACED: usize = 300;
const TIMED: usize = 200;
const GAP: Duration = Duration::from_millis(100);

pub fn three_thousand_jobs(report: &mut Report) {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    jobs::populate(&nomad, UNPLACED);
    let receiver = webhook.receiver_config() + "\ngroup_wait = '0s'\nrate_limit = 0";
    let command = nomad.watchdog().config("nomad.relist_interval = '5s'").config(&receiver);

    let start = Instant::now();
    let watchdog = command.start();
    wait_until("the first listing", || watchdog.status_of("/readyz") == 200);
    let (took, cpu) = (start.elapsed(), usage::cpu(&watchdog));

    let register = |number| {
        sleep(GAP);
        let id = format!("late-{number}");
        let mut job = jobs::service(&id, 1);
        job["Meta"] = json!({"watchdog_job_down": "0s"});
        let at = Instant::now();
        jobs::register(&nomad, job);
        (id, at)
    };
    let registered = Vec::from_iter((0..TIMED).map(register));
    wait_until("every job to be told of", || {
        let heard = first_heard(&webhook);
        registered.iter().all(|(job, _)| heard.contains_key(job))
    });
    let heard = first_heard(&webhook);
    let delays = Vec::from_iter(registered.iter().map(|(job, at)| heard[job] - *at));
    let scrapes = Vec::from_iter((0..20).map(|_| time_request(&watchdog, "/metrics")));

    let metrics = watchdog.metrics();
    assert_eq!(metrics.sum("feed_malformed_total"), Some(0.0));
    let desired = metrics.text.lines().filter(|it| it.starts_with(DESIRED));
    assert_eq!(desired.count(), JOBS + TIMED);
    report.at_most("Registration to webhook, p99", percentile(&delays, 99), 50.0, "ms");
    report.note(spread(&delays));
    report.note(format!("The start took {took:.1?}, and {cpu:.1?} of CPU"));
    report.note(format!("Scrapes of {} series: {}", count_series(&watchdog), spread(&scrapes)));
    report.note(format!(
        "Peak memory {:.1} MiB, with {} findings open and {} listings",
        usage::peak_mib(&watchdog),
        watchdog.open_findings().len(),
        watchdog.json_of("/api/v1/status")["feed"]["relists"],
    ));
}
