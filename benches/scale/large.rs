//! The largest cluster, under a steady stream of events from before the start until after a relist.

use std::{
    collections::HashMap,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use crate::{
    cluster::{Size, service_name},
    nomad::{Nomad, wait_until},
    report::{Report, percentile, spread},
    scrape::time_request,
    support::{Watchdog, Webhook},
    usage,
};

const SIZE: Size = Size { allocations: 2_000_000, jobs: 10_000, nodes: 6_100 };
const EVENTS_PER_SECOND: f64 = 5_000.0;
const CRASH_INTERVAL: Duration = Duration::from_millis(40);
const PHASE: Duration = Duration::from_secs(20);
/// The engine is still at work on a listing for a moment after its last page.
const AFTERMATH: Duration = Duration::from_secs(2);

/// Each crash is resolved soon enough for 250 to be open. Together they are a storm, but they share
/// neither a node nor an exit code, so each stays an incident of its own.
const CONFIG: &str = "
nomad.relist_interval = '50s'
thresholds.event_quiet = '10s'
thresholds.blind = '10m'";

pub fn memory_and_latency(report: &mut Report) {
    let (nomad, webhook) = (Nomad::with_sidecars(SIZE), Webhook::start());
    let receiver = webhook.receiver_config() + "\ngroup_wait = '0s'\nrate_limit = 0";
    let watchdog = nomad.watchdog().config(CONFIG).config(&receiver).start();
    let [is_ready, is_over] = [false; 2].map(AtomicBool::new);

    let start = Instant::now();
    let (crashes, (phases, scrapes)) = thread::scope(|scope| {
        let writer = scope.spawn(|| write_steadily(&nomad, &is_ready, &is_over));
        // Also if the phases panic.
        let _stop = SetOnDrop(&is_over);
        let phases = go_through_phases(&nomad, &watchdog, &is_ready);
        is_over.store(true, Relaxed);
        (writer.join().unwrap(), phases)
    });
    let rate = nomad.cluster().events as f64 / start.elapsed().as_secs_f64();
    let (peak, drops) = (usage::peak_mib(&watchdog), nomad.cluster().stream.drops);

    report.at_most("Peak memory with 2,000,000 allocations", peak, 1024.0, "MiB");
    report.at_most("Times that the stream dropped its reader", drops as f64, 0.0, "times");
    wait_until("every crash to be told", || first_heard(&webhook).len() >= crashes.len());
    let (arrivals, findings) = (first_heard(&webhook), webhook.findings());
    findings.iter().for_each(|it| assert_eq!(it.reason, "crash", "the load itself caused {it:?}"));
    assert!(findings.iter().any(|it| it.rule == "restart_storm"), "no storm was reported");
    for (name, phase) in phases {
        let within = crashes.iter().filter(|(_, at)| phase.contains(at));
        let delays: Vec<_> = within.map(|(job, at)| arrivals[job] - *at).collect();
        report.at_most(
            &format!("Event to webhook {name}, p99"),
            percentile(&delays, 99),
            50.0,
            "ms",
        );
        report.note(spread(&delays));
    }
    let [first, second] =
        [0, 1].map(|nth| nomad.listings()[nth]).map(|it| it.ended_at - it.began_at);
    report.note(format!(
        "{rate:.0} events a second; the start took {first:.0?}, the relist {second:.0?}"
    ));
    report.note(format!("Scrapes of the whole cluster: {}", spread(&scrapes)));
    nomad.assert_is_known_to(&watchdog);
}

type Phases = [(&'static str, Range<Instant>); 3];

/// Also returns how long each scrape took.
fn go_through_phases(
    nomad: &Nomad,
    watchdog: &Watchdog,
    is_ready: &AtomicBool,
) -> (Phases, Vec<Duration>) {
    wait_until("the first listing", || watchdog.status_of("/readyz") == 200);
    is_ready.store(true, Relaxed);
    let ready_at = Instant::now();
    sleep(PHASE);

    let (scraping_from, mut scrapes) = (Instant::now(), Vec::new());
    while scraping_from.elapsed() < PHASE {
        scrapes.push(time_request(watchdog, "/metrics"));
    }
    let scraping = scraping_from..Instant::now();

    let relist = nomad.wait_for_listings(2)[1];
    sleep(AFTERMATH);
    let phases = [
        ("at 5,000 events a second", ready_at..scraping_from),
        ("during scrapes", scraping),
        ("during a relist", relist.began_at..Instant::now()),
    ];
    (phases, scrapes)
}

/// Returns which job crashed when.
fn write_steadily(
    nomad: &Nomad,
    is_ready: &AtomicBool,
    is_over: &AtomicBool,
) -> Vec<(String, Instant)> {
    let (start, mut crashes) = (Instant::now(), Vec::<(String, Instant)>::new());
    while !is_over.load(Relaxed) {
        sleep(Duration::from_millis(1));
        let is_due = crashes.last().is_none_or(|(_, at)| at.elapsed() >= CRASH_INTERVAL);
        let mut cluster = nomad.cluster();
        while (cluster.events as f64) < start.elapsed().as_secs_f64() * EVENTS_PER_SECOND {
            cluster.roll();
        }
        if is_due && is_ready.load(Relaxed) && crashes.len() < SIZE.jobs {
            crashes.push((service_name(crashes.len()), Instant::now()));
            cluster.crash(crashes.len() - 1);
        }
    }
    crashes
}

/// When the webhook first heard of each job.
pub fn first_heard(webhook: &Webhook) -> HashMap<String, Instant> {
    let mut arrivals = HashMap::new();
    for call in webhook.calls() {
        for finding in call.json()["findings"].as_array().unwrap() {
            if let Some(job) = finding["job"].as_str() {
                arrivals.entry(job.to_owned()).or_insert(call.at);
            }
        }
    }
    arrivals
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
