//! `replay` beside the least that reading the same JSON can cost, and beside Python.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use serde::de::IgnoredAny;

use crate::{
    payloads::{CHURN, unpack},
    report::{Report, percentile},
    support::{WATCHDOG_BINARY, run, scratch_dir},
    usage,
};

const SKIP_FLAG: &str = "--skip-every-value";
const ROUNDS: usize = 5;
/// The kernel reports CPU time in steps of 10 ms, which is about one run.
const RUNS_PER_ROUND: u32 = 40;

/// Times `json.loads` alone, without the interpreter's start or the reading of the file.
const PYTHON: &str = "
import json, sys, time
lines = open(sys.argv[1], 'rb').readlines()
start = time.process_time()
for line in lines:
    json.loads(line)
print(time.process_time() - start)";

pub fn compare_replay(report: &mut Report) {
    let directory = scratch_dir();
    let (capture, text) = (directory.path().join("churn.ndjson"), unpack(CHURN));
    fs::write(&capture, &text).unwrap();

    // In turns, so that a change in the machine's load meets all three alike.
    let (mut replay, mut skip, mut python) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        replay.push(cpu_per_run(Command::new(WATCHDOG_BINARY).arg("replay").arg(&capture)));
        let this_program = env::current_exe().unwrap();
        skip.push(cpu_per_run(Command::new(this_program).arg(SKIP_FLAG).arg(&capture)));
        python.push(cpu_of_python(&capture));
    }

    let [replay, skip, python] = [replay, skip, python].map(|rounds| percentile(&rounds, 50));
    report.at_most(
        "CPU of replay, over a pass that skips every value",
        replay / skip,
        1.8,
        "times",
    );
    report.note(format!(
        "{:.1} MB: replay {replay:.1} ms, the skipping pass {skip:.1} ms, \
         Python's json.loads {python:.1} ms ({:.1} times replay)",
        text.len() as f64 / 1e6,
        python / replay,
    ));
}

/// The skipping pass is a process too, so that both sides pay for starting and for reading.
pub fn serve_as_baseline() -> bool {
    let Some(path) = env::args().skip_while(|it| it != SKIP_FLAG).nth(1) else { return false };
    let mut file = BufReader::with_capacity(1 << 16, File::open(path).unwrap());
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line).unwrap() > 0 {
        serde_json::from_slice::<IgnoredAny>(&line).unwrap();
        line.clear();
    }
    true
}

fn cpu_per_run(command: &mut Command) -> Duration {
    command.env_clear().stdout(Stdio::null());
    let before = usage::cpu_of_children();
    for _ in 0..RUNS_PER_ROUND {
        assert!(command.status().unwrap().success(), "{command:?} failed");
    }
    (usage::cpu_of_children() - before) / RUNS_PER_ROUND
}

fn cpu_of_python(capture: &Path) -> Duration {
    let outcome = run(Command::new("python3").args(["-c", PYTHON]).arg(capture)).expect_code(0);
    Duration::from_secs_f64(outcome.stdout.trim().parse().unwrap())
}
