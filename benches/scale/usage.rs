//! What a process has used, from Linux's `/proc`.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use crate::support::Watchdog;

/// `USER_HZ` is 100 on every architecture that Rust supports.
const TICK: Duration = Duration::from_millis(10);

pub fn resident_mib(watchdog: &Watchdog) -> f64 {
    memory_mib(watchdog, "VmRSS:")
}

pub fn peak_mib(watchdog: &Watchdog) -> f64 {
    memory_mib(watchdog, "VmHWM:")
}

fn memory_mib(watchdog: &Watchdog, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", watchdog.process().id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// To storage, in whole pages.
#[allow(dead_code, reason = "only one of the benchmarks that share this file needs it")]
pub fn written_mb(watchdog: &Watchdog) -> f64 {
    written_by(Path::new(&format!("/proc/{}", watchdog.process().id())))
}

/// The part of that which SQLite's threads wrote.
#[allow(dead_code, reason = "only one of the benchmarks that share this file needs it")]
pub fn written_by_sqlite_mb(watchdog: &Watchdog) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", watchdog.process().id())).unwrap();
    let is_sqlite = |thread: &PathBuf| {
        fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.contains("sqlite"))
    };
    threads.map(|it| it.unwrap().path()).filter(is_sqlite).map(|it| written_by(&it)).sum()
}

fn written_by(task: &Path) -> f64 {
    let counts = fs::read_to_string(task.join("io")).unwrap();
    let bytes = counts.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap();
    bytes.parse::<f64>().unwrap() / 1e6
}

/// User and system time, of all threads.
pub fn cpu(watchdog: &Watchdog) -> Duration {
    ticks(watchdog.process().id(), 14)
}

/// The same, once it has stopped rising.
pub fn cpu_once_idle(watchdog: &Watchdog) -> Duration {
    loop {
        let before = cpu(watchdog);
        sleep(TICK * 20);
        if cpu(watchdog) == before {
            return before;
        }
    }
}

/// Of all the children of this process that have ended.
pub fn cpu_of_children() -> Duration {
    ticks("self", 16)
}

/// The sum of a field of `stat` and the next, numbered as in proc(5).
fn ticks(process: impl Display, field: usize) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let (_, from_third) = stat.rsplit_once(") ").unwrap();
    let fields = from_third.split(' ').skip(field - 3).take(2);
    TICK * fields.map(|field| field.parse::<u32>().unwrap()).sum::<u32>()
}
