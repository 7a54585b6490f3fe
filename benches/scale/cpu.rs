//! `replay` beside Python's parser, on copies of a busy cluster's stream that have nothing in common.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use regex::{Captures, Regex};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::{
    payloads::{CHURN, unpack},
    report::{Report, percentile},
    support::{WATCHDOG_BINARY, run, scratch_dir},
    usage,
};

const COPIES: u64 = 20;
const ROUNDS: usize = 5;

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
    let capture = directory.path().join("churn.ndjson");
    write_copies(&capture);

    // In turns, so that a change in the machine's load meets both alike.
    let (replay, python): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (cpu_of_replay(&capture), cpu_of_python(&capture))).unzip();

    let [replay, python] = [replay, python].map(|rounds| percentile(&rounds, 50));
    report.at_least(
        "CPU of Python's json.loads, over that of replay",
        python / replay,
        5.0,
        "times",
    );
    let size = capture.metadata().unwrap().len() as f64 / 1e6;
    report.note(format!("{size:.0} MB: replay {replay:.0} ms, json.loads {python:.0} ms"));
}

/// Each with its own IDs, namespaces and indexes. They take turns by the line, as one larger cluster:
/// one after another, all but the first would arrive minutes late, and be reported for that.
fn write_copies(path: &Path) {
    let pattern = r#"(?x-u)
        (?<id> [0-9a-f]{8} (?: -[0-9a-f]{4} ){3} -[0-9a-f]{12} )
        | "Namespace":" (?<namespace> [a-z]+ )
        | Index": (?<index> [1-9][0-9]* )"#;
    let (pattern, text) = (Regex::new(pattern).unwrap(), unpack(CHURN));
    let mut file = BufWriter::new(File::create(path).unwrap());
    for (line, copy) in text.lines().flat_map(|line| (0..COPIES).map(move |copy| (line, copy))) {
        let vary = |found: &Captures<'_>| match (found.name("namespace"), found.name("index")) {
            (Some(_), _) => format!("{}-{copy}", &found[0]),
            (_, Some(index)) => {
                let index: u64 = index.as_str().parse().unwrap();
                format!(r#"Index":{}"#, index * COPIES + copy)
            }
            _ => Uuid::from_u128(xxh3_128_with_seed(found[0].as_bytes(), copy)).to_string(),
        };
        writeln!(file, "{}", pattern.replace_all(line, vary)).unwrap();
    }
    file.flush().unwrap();
}

/// Of the whole process, which also starts and reads the file.
fn cpu_of_replay(capture: &Path) -> Duration {
    let before = usage::cpu_of_children();
    let mut command = Command::new(WATCHDOG_BINARY);
    command.arg("replay").arg(capture).env_clear().stdout(Stdio::null());
    assert!(command.status().unwrap().success(), "{command:?} failed");
    usage::cpu_of_children() - before
}

fn cpu_of_python(capture: &Path) -> Duration {
    let outcome = run(Command::new("python3").args(["-c", PYTHON]).arg(capture)).expect_code(0);
    Duration::from_secs_f64(outcome.stdout.trim().parse().unwrap())
}
