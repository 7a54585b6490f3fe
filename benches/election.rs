//! What the election costs on a real Nomad: `cargo bench --bench election`.

// The harness serves many tests, and this uses little of it.
#[allow(dead_code, unused_imports)]
#[path = "../tests/support/mod.rs"]
mod support;

#[path = "scale/jobs.rs"]
mod jobs;
#[allow(dead_code)]
#[path = "scale/report.rs"]
mod report;
#[allow(dead_code)]
#[path = "scale/usage.rs"]
mod usage;

use std::{
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use nix::sys::signal::{SIGKILL, SIGTERM, Signal};
use report::Report;
use reqwest::Method;
use support::{Cluster, LATEST, Watchdog, WatchdogCommand, wait_for};

const STANDBYS: usize = 200;
const IDLE: Duration = Duration::from_mins(1);
/// Long enough for every standby to have reacted to a change of leader.
const SETTLE: Duration = Duration::from_secs(5);

fn main() -> ExitCode {
    let nomad = Cluster::builder(LATEST).unlimited_connections().start();
    jobs::populate(&nomad, 0);
    let command = nomad.watchdog().config("ha.enabled = true");
    takeovers(&command.clone().config("ha.shard = 'stop'"), "a graceful stop", SIGTERM, 10);
    takeovers(&command.clone().config("ha.shard = 'crash'"), "a crash", SIGKILL, 3);
    let mut report = Report::default();
    report.at_most("The most memory of a standby", crowd(&nomad, &command), 20.0, "MiB");
    report.conclude()
}

/// From the signal until the one standby leads and has listed the cluster.
fn takeovers(command: &WatchdogCommand, after: &str, signal: Signal, rounds: usize) {
    let mut leader = command.watch();
    let mut times = Vec::new();
    for _ in 0..rounds {
        let standby = standby(command);
        let start = Instant::now();
        leader.process().signal(signal);
        while !has_listed(&standby) {
            assert!(start.elapsed() < Duration::from_secs(90), "no takeover after {after}");
            sleep(Duration::from_millis(10));
        }
        times.push(start.elapsed());
        leader = standby;
    }
    times.sort();
    let (median, longest) = (times[rounds / 2], times[rounds - 1]);
    println!("takeover after {after}: median {median:.2?}, longest {longest:.2?} of {rounds}");
}

/// Returns the most memory that a standby had.
fn crowd(nomad: &Cluster, command: &WatchdogCommand) -> f64 {
    let leader = command.watch();
    let mut index = nomad.raft_index();
    let mut report = |during: &str| {
        let before = std::mem::replace(&mut index, nomad.raft_index());
        println!("Raft writes, {during}: {}", index - before);
    };
    sleep(IDLE);
    report(&format!("the leader alone for {IDLE:?}"));

    let start = Instant::now();
    let standbys: Vec<_> = (0..STANDBYS).map(|_| command.start()).collect();
    sleep(SETTLE);
    report(&format!("{STANDBYS} standbys starting over {:.0?}", start.elapsed()));
    sleep(IDLE);
    report(&format!("the leader and {STANDBYS} standbys for {IDLE:?}"));

    let mut memory: Vec<_> = standbys.iter().map(usage::resident_mib).collect();
    memory.sort_by(f64::total_cmp);
    println!("a standby's resident memory: median {:.1} MiB", memory[STANDBYS / 2]);

    leader.stop_with(SIGTERM);
    sleep(SETTLE);
    let leaders = standbys.iter().filter(|it| it.metrics().sum("leader") == Some(1.0)).count();
    assert_eq!(leaders, 1);
    report("one handover among them");
    memory[STANDBYS - 1]
}

fn standby(command: &WatchdogCommand) -> Watchdog {
    let standby = command.start();
    wait_for("the standby to be ready", || standby.status_of("/readyz"), |&status| status == 200);
    // Else its first look at the lock, rather than its waiting, would be measured.
    sleep(Duration::from_secs(1));
    standby
}

/// A scrape of all those jobs would add its own time.
fn has_listed(copy: &Watchdog) -> bool {
    copy.request(Method::GET, "/readyz").send().unwrap().text().unwrap() == "ready\n"
}
