//! What polling health checks costs, and how soon a failure is noticed: `cargo bench --bench checks`.
//! docs/performance.md gives the method.

// The harness serves many tests, and this uses little of it.
#[allow(dead_code, unused_imports)]
#[path = "../tests/support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "scale/report.rs"]
mod report;

use std::{
    collections::BTreeMap,
    process::ExitCode,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use report::Report;
use serde_json::json;
use support::{StandIn, objects};

const CHECK_FAILING: f64 = 60.0;
const FAILURES: usize = 20;
/// Between one service's failure and the next one's.
const GAP: Duration = Duration::from_millis(1300);

struct Measured {
    requests_per_second: f64,
    /// In seconds, sorted.
    delays: Vec<f64>,
}

fn main() -> ExitCode {
    let mut report = Report::default();
    let cases = [(500, 20), (10_000, 20), (10_000, 400)];
    // Each mostly waits.
    let runs = cases.map(|(services, rate)| thread::spawn(move || measure(services, rate)));
    for ((services, rate), run) in cases.into_iter().zip(runs) {
        let Measured { requests_per_second, delays } = run.join().unwrap();
        println!("\n{services} services, {rate} requests a second");
        report.at_most(
            "Requests, over the budget",
            requests_per_second / rate as f64,
            1.0,
            "times",
        );
        // Suspects can take a fifth of the budget.
        let promised = CHECK_FAILING + 30f64.max(1.25 * services as f64 / rate as f64 - 5.0);
        report.at_most("The longest time to notice", delays[FAILURES - 1], promised, "s");
        let (first, median) = (delays[0], delays[FAILURES / 2]);
        report.note(format!(
            "{requests_per_second:.1} a second; shortest {first:.0} s, median {median:.0} s"
        ));
    }
    report.conclude()
}

fn measure(services: usize, rate: usize) -> Measured {
    let (nomad, mut random) = (StandIn::healthy(), fastrand::Rng::with_seed(7));
    let nodes = Vec::from_iter((0..services / 10).map(|it| objects::node(&format!("node-{it}"))));
    let mut ids = BTreeMap::<String, Vec<String>>::new();
    let mut all = Vec::from_iter(nodes.iter().map(|node| ("Node", node.clone())));
    for name in (0..services).map(|number| format!("service-{number}")) {
        let count = [1, 2, 2, 3, 3, 5][random.usize(..6)];
        let mut job = objects::job(&name, count);
        job["Meta"] = json!({});
        job["TaskGroups"][0]["Services"] =
            json!([{"Provider": "nomad", "Checks": [{"Name": "ready"}]}]);
        all.push(("Job", job));
        for mut allocation in (0..count).map(|slot| objects::allocation(&name, slot)) {
            allocation["NodeID"] = nodes[random.usize(..nodes.len())]["ID"].clone();
            ids.entry(name.clone()).or_default().push(allocation["ID"].as_str().unwrap().into());
            all.push(("Allocation", allocation));
        }
    }
    nomad.put(all);
    let watchdog = nomad.watchdog().config(&format!("checks.requests_per_second = {rate}")).watch();
    let requests =
        || nomad.requests().iter().filter(|it| it.uri.path().ends_with("/checks")).count();
    let (start, before) = (Instant::now(), requests());

    let (mut failed_at, mut delays) = (BTreeMap::new(), BTreeMap::new());
    let mut victims = Vec::from_iter(ids.keys());
    random.shuffle(&mut victims);
    while delays.len() < FAILURES {
        if failed_at.len() < FAILURES && start.elapsed() > GAP * failed_at.len() as u32 {
            let name = victims[failed_at.len()];
            nomad.script(|script| script.failing_checks.extend(ids[name].clone()));
            failed_at.insert(name.clone(), Instant::now());
        }
        for finding in watchdog.open_findings().iter().filter(|it| it.reason == "all_failing") {
            let name = finding.job.clone().unwrap();
            delays.entry(name.clone()).or_insert(failed_at[&name].elapsed().as_secs_f64());
        }
        sleep(Duration::from_millis(100));
    }
    let requests_per_second = (requests() - before - 1) as f64 / start.elapsed().as_secs_f64();
    let mut delays = Vec::from_iter(delays.into_values());
    delays.sort_by(f64::total_cmp);
    Measured { requests_per_second, delays }
}
