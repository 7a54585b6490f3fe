//! `replay` as its users run it, over streams recorded from real Nomad clusters.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::Value;

/// In a recording, only these rules can raise a false alarm, unless it must be silent.
const JUDGED: [&str; 3] = ["deployment_stalled", "unexpected_restart", "unexpected_replacement"];

#[derive(Deserialize)]
struct Expectation {
    advance_seconds: u32,
    task_restarts: f64,
    silent: bool,
    must: Vec<String>,
    may: Vec<String>,
}

struct Replayed {
    code: i32,
    stdout: String,
    stderr: String,
    metrics: String,
}

impl Replayed {
    fn findings(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn sum(&self, metric: &str) -> f64 {
        let samples = self
            .metrics
            .lines()
            .filter(|line| line.starts_with(&format!("nomad_watchdog_{metric}")));
        samples.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }
}

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")
}

fn stream_of(recording: &str) -> String {
    let mut text = String::new();
    let file = File::open(recordings().join(recording).join("stream.ndjson.gz")).unwrap();
    GzDecoder::new(file).read_to_string(&mut text).unwrap();
    text
}

/// Gives `input` to `replay -` under the recordings' thresholds.
fn replay(input: impl AsRef<[u8]>, flags: &[&str]) -> Replayed {
    let scratch = tempfile::tempdir().unwrap();
    let (capture, metrics) = (scratch.path().join("capture"), scratch.path().join("metrics"));
    fs::write(&capture, input).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_nomad-watchdog"))
        .env_clear()
        .args(["replay", "-", "--config"])
        .arg(recordings().join("thresholds.toml"))
        .arg("--metrics")
        .arg(&metrics)
        .args(flags)
        .stdin(File::open(capture).unwrap())
        .output()
        .unwrap();
    Replayed {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        metrics: fs::read_to_string(metrics).unwrap_or_default(),
    }
}

fn label(finding: &Value) -> String {
    let parts = ["rule", "reason", "trigger"].map(|key| finding[key].as_str());
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

fn faults(folder: &Path) -> BTreeSet<String> {
    let expected: Expectation =
        serde_json::from_slice(&fs::read(folder.join("expect.json")).unwrap()).unwrap();
    let advance = format!("--advance={}s", expected.advance_seconds);
    let times = format!("--times={}", folder.join("arrivals.txt").display());
    let run =
        replay(fs::read(folder.join("stream.ndjson.gz")).unwrap(), &["--json", &advance, &times]);
    assert_eq!((run.code, &*run.stderr), (0, ""), "{}", folder.display());

    let firing: Vec<Value> =
        run.findings().into_iter().filter(|finding| finding["state"] == "firing").collect();
    let matches = |finding: &Value, pattern: &String| {
        format!("{}/", label(finding)).starts_with(&format!("{pattern}/"))
    };
    let is_judged = |finding: &&Value| {
        JUDGED.iter().any(|rule| finding["rule"] == *rule)
            || (expected.silent && !finding["job"].is_null())
    };
    let missed = expected
        .must
        .iter()
        .filter(|pattern| !firing.iter().any(|finding| matches(finding, pattern)));
    let false_alarms = firing.iter().filter(is_judged).filter(|finding| {
        !expected.must.iter().chain(&expected.may).any(|pattern| matches(finding, pattern))
    });
    let restarts = run.sum("task_restarts_total");
    missed
        .map(|pattern| format!("missed {pattern}"))
        .chain(false_alarms.map(|finding| format!("false alarm {}", label(finding))))
        .chain((restarts != expected.task_restarts).then(|| format!("counted {restarts} restarts")))
        .collect()
}

#[test]
fn every_recording_gives_its_expected_findings_and_restart_count() {
    let folders: Vec<PathBuf> = recordings()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(folders.len() >= 87);
    let wrong: Vec<_> = folders
        .iter()
        .map(|folder| (folder, faults(folder)))
        .filter(|(_, faults)| !faults.is_empty())
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_wedged_canary_fires_once_and_resolves_when_it_is_failed() {
    let run = replay(stream_of("wedged-canary-fail-1.11.3"), &["--json"]);
    let [fired, resolved] = &run.findings()[..] else { panic!("{}", run.stdout) };
    assert_eq!(
        (label(fired), &fired["state"]),
        ("deployment_stalled/canary_wedged".into(), &"firing".into())
    );
    assert_eq!((&resolved["id"], &resolved["state"]), (&fired["id"], &"resolved".into()));
}

#[test]
fn a_capture_reads_the_same_however_it_was_saved() {
    let plain = stream_of("template-scale-other-group-1.5.6");
    let indented = |line| format!("{:#}\n", serde_json::from_str::<Value>(line).unwrap());
    let expected = replay(&plain, &["--json"]);
    assert_eq!(
        expected.findings().iter().map(label).collect::<Vec<_>>(),
        ["unexpected_restart/template/scale"]
    );
    for (form, text) in [
        ("CRLF", plain.replace('\n', "\r\n")),
        ("a byte-order mark", format!("\u{feff}{plain}")),
        ("blank lines", plain.replace('\n', "\n \n")),
        ("no last newline", plain.trim_end().into()),
        ("pretty-printed", plain.lines().map(indented).collect()),
        ("every line twice", plain.lines().map(|line| format!("{line}\n{line}\n")).collect()),
        ("the whole of it twice", plain.repeat(2)),
    ] {
        let run = replay(text, &["--json"]);
        assert_eq!((run.code, &*run.stderr, &run.stdout), (0, "", &expected.stdout), "{form}");
        assert_eq!(run.metrics, expected.metrics, "{form}");
    }
}

#[test]
fn a_capture_that_was_cut_off_is_read_up_to_there_with_a_warning() {
    let plain = stream_of("crash-loop-reschedule-1.11.3");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(plain.as_bytes()).unwrap();
    for whole in [plain.clone().into_bytes(), gzip.finish().unwrap()] {
        let run = replay(&whole[..whole.len() - 100], &["--json"]);
        assert!(run.code == 0 && run.stderr.contains("cut off"), "{}", run.stderr);
        assert_eq!(run.sum("task_restarts_total"), 4.0);
    }
}

#[test]
fn unreadable_input_is_named_and_the_rest_is_still_judged() {
    let run = replay(format!("{{}}\n<html>\n{}", stream_of("crash-exit-3-1.11.3")), &["--json"]);
    assert!(run.code == 2 && run.stderr.contains("line 2: not a JSON object"), "{}", run.stderr);
    assert_eq!(run.findings().len(), 1);

    for input in ["", "hello\n", "[{\"ID\":\"a\"}]\n"] {
        let run = replay(input, &[]);
        assert!(run.code == 2 && run.stderr.contains("holds no frames"), "{}", run.stderr);
    }
}

#[test]
fn a_capture_that_begins_with_the_restart_reports_it_and_not_earlier_ones() {
    let stream = stream_of("crash-loop-reschedule-1.11.3");
    let from_the_second = stream.lines().skip_while(|line| !line.contains(r#""Restarts":2"#));
    let run = replay(from_the_second.take(1).collect::<String>(), &["--json"]);
    assert_eq!((run.sum("task_restarts_total"), run.findings().len()), (1.0, 1));
}

#[test]
fn a_hostile_job_name_stays_text_on_a_terminal_and_in_labels() {
    let stream = stream_of("crash-exit-3-1.11.3").replace(r#""demo""#, r#""a\u001b[2J\"}\\$(id)""#);
    let run = replay(stream, &[]);
    assert!(run.stdout.contains(r#"a\u{1b}[2J"}\$(id).web: task app restarted"#), "{}", run.stdout);
    assert!(run.metrics.contains(r#"[2J\"}\\$(id)",task_group="web""#), "{}", run.metrics);
}

#[test]
fn the_times_of_a_longer_capture_draw_a_warning() {
    let with_times_of = |recording: &str| {
        let times = recordings().join(recording).join("arrivals.txt");
        replay(stream_of("crash-exit-3-1.11.3"), &["--times", times.to_str().unwrap()]).stderr
    };
    assert_eq!(with_times_of("crash-exit-3-1.11.3"), "");
    assert!(with_times_of("ok-slow-1.11.3").contains("may not belong together"));
}
