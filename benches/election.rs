//! What the election costs on a real Nomad: `cargo bench --bench election`.

// The harness serves many tests, and this uses little of it.
#[allow(dead_code, unused_imports)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use nix::sys::signal::{SIGKILL, SIGTERM, Signal};
use support::{Cluster, LATEST, Watchdog, WatchdogCommand, wait_for};

const STANDBYS: usize = 200;
const IDLE: Duration = Duration::from_mins(1);
/// Long enough for every standby to have reacted to a change of leader.
const SETTLE: Duration = Duration::from_secs(5);

fn main() {
    let nomad = Cluster::builder(LATEST).without_clients().unlimited_connections().start();
    let command = nomad.watchdog().config("ha.enabled = true");
    takeovers(&command.clone().config("ha.shard = 'stop'"), "a graceful stop", SIGTERM, 10);
    takeovers(&command.clone().config("ha.shard = 'crash'"), "a crash", SIGKILL, 3);
    crowd(&nomad, &command);
}

/// From the signal until the one standby leads and has listed the cluster.
fn takeovers(command: &WatchdogCommand, after: &str, signal: Signal, rounds: usize) {
    let mut leader = command.watch();
    let mut times = Vec::new();
    for _ in 0..rounds {
        let standby = standby(command);
        let start = Instant::now();
        leader.process().signal(signal);
        while standby.metrics().sum("feed_up") != Some(1.0) {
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

fn crowd(nomad: &Cluster, command: &WatchdogCommand) {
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

    let mut memory: Vec<_> = standbys.iter().map(resident_kib).collect();
    memory.sort_unstable();
    let [median, most] = [STANDBYS / 2, STANDBYS - 1].map(|rank| memory[rank] as f64 / 1024.0);
    println!("a standby's resident memory: median {median:.1} MiB, most {most:.1} MiB");

    leader.stop_with(SIGTERM);
    sleep(SETTLE);
    let leaders = standbys.iter().filter(|it| it.metrics().sum("leader") == Some(1.0)).count();
    assert_eq!(leaders, 1);
    report("one handover among them");
}

fn standby(command: &WatchdogCommand) -> Watchdog {
    let standby = command.start();
    wait_for("the standby to be ready", || standby.status_of("/readyz"), |&status| status == 200);
    // Else its first look at the lock, rather than its waiting, would be measured.
    sleep(Duration::from_secs(1));
    standby
}

fn resident_kib(watchdog: &Watchdog) -> u64 {
    let id = watchdog.process().id().to_string();
    let listing = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().unwrap();
    String::from_utf8_lossy(&listing.stdout).trim().parse().unwrap()
}
