//! `replay` as its users run it, over streams recorded from real Nomad clusters.

use std::collections::{BTreeMap, BTreeSet};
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
    task_restarts: Option<f64>,
    replacements: Option<f64>,
    silent: bool,
    must: Vec<String>,
    may: Vec<String>,
    #[serde(default)]
    open_at_end: Vec<String>,
    #[serde(default)]
    says: Vec<String>,
    #[serde(default)]
    never_says: Vec<String>,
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

fn unzipped(path: PathBuf) -> String {
    let mut text = String::new();
    GzDecoder::new(File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn stream_of(recording: &str) -> String {
    unzipped(recordings().join(recording).join("stream.ndjson.gz"))
}

/// What `record` wrote.
fn recorded() -> String {
    unzipped(recordings().join("../captures/version-1.ndjson.gz"))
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
    let times = Some(folder.join("arrivals.txt")).filter(|path| path.exists());
    let times = times.map(|path| format!("--times={}", path.display()));
    let flags: Vec<&str> = ["--json", &advance].into_iter().chain(times.as_deref()).collect();
    let run = replay(fs::read(folder.join("stream.ndjson.gz")).unwrap(), &flags);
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
    let last: BTreeMap<_, _> =
        run.findings().into_iter().map(|it| (it["id"].to_string(), it)).collect();
    let ended = expected.open_at_end.iter().filter(|pattern| {
        !last.values().any(|finding| finding["state"] == "firing" && matches(finding, pattern))
    });
    let words = |finding: &Value| format!("{} {}\n", finding["summary"], finding["evidence"]);
    let words = firing.iter().map(words).collect::<String>().to_lowercase();
    let is_said =
        |texts: &&String| texts.to_lowercase().split('|').any(|text| words.contains(text));
    let counts = [
        ("task_restarts_total", expected.task_restarts),
        ("allocation_replacements_total", expected.replacements),
    ];
    let miscounted =
        counts.iter().filter(|(metric, count)| count.is_some_and(|it| it != run.sum(metric)));
    missed
        .map(|pattern| format!("missed {pattern}"))
        .chain(false_alarms.map(|finding| format!("false alarm {}", label(finding))))
        .chain(ended.map(|pattern| format!("{pattern} is not open at the end")))
        .chain(expected.says.iter().filter(|it| !is_said(it)).map(|it| format!("never says {it}")))
        .chain(expected.never_says.iter().filter(is_said).map(|it| format!("says {it}")))
        .chain(miscounted.map(|(metric, _)| format!("{metric} is {}", run.sum(metric))))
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
    assert!(folders.len() >= 101);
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

fn indented(text: &str) -> String {
    text.lines()
        .map(|line| format!("{:#}\n", serde_json::from_str::<Value>(line).unwrap()))
        .collect()
}

fn gzipped(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(text.as_ref()).unwrap();
    gzip.finish().unwrap()
}

/// As `>` in Windows PowerShell writes it.
fn utf16(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{text}").replace('\n', "\r\n");
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The same lines as different editors leave them.
fn saved_forms(plain: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("CRLF", plain.replace('\n', "\r\n").into()),
        ("a byte-order mark", format!("\u{feff}{plain}").into()),
        ("blank lines", format!("\n{plain}").replace('\n', "\n \n").into()),
        ("no last newline", plain.trim_end().into()),
        ("UTF-16", utf16(plain)),
    ]
}

#[test]
fn a_capture_reads_the_same_however_it_was_saved() {
    let raw = stream_of("template-scale-other-group-1.5.6");
    let doubled: String = raw.lines().map(|line| format!("{line}\n{line}\n")).collect();
    let repeats =
        vec![("every line twice", doubled.into()), ("the whole of it twice", raw.repeat(2).into())];
    for (plain, mut forms, found) in [
        (raw, repeats, "unexpected_restart/template/scale"),
        (recorded(), Vec::new(), "unexpected_restart/crash"),
    ] {
        let expected = replay(&plain, &["--json"]);
        assert!(expected.findings().iter().any(|it| label(it) == found), "{}", expected.stdout);
        forms.extend(saved_forms(&plain));
        forms.push(("pretty-printed", indented(&plain).into()));
        forms.push(("UTF-16, gzipped", gzipped(utf16(&plain))));
        forms.push((
            "all of them",
            format!("\u{feff}{}", indented(&plain).replace('\n', "\r\n\r\n")).into(),
        ));
        for (form, text) in forms {
            let run = replay(text, &["--json"]);
            assert_eq!(
                (run.code, &*run.stderr, &run.stdout),
                (0, &*expected.stderr, &expected.stdout),
                "{form}"
            );
            assert_eq!(run.metrics, expected.metrics, "{form}");
        }
    }
}

#[test]
fn a_capture_that_was_cut_off_is_read_up_to_there_with_one_warning() {
    let cut = |whole: &[u8]| whole[..whole.len() - 100].to_vec();
    for (plain, restarts) in [(stream_of("crash-loop-reschedule-1.11.3"), 4.0), (recorded(), 1.0)] {
        let saved_again = [&cut(plain.as_bytes())[..], b"\r\n\r\n"].concat();
        let pretty = indented(&plain);
        for input in [
            cut(plain.as_bytes()),
            cut(&gzipped(&plain)),
            cut(pretty.as_bytes()),
            cut(&utf16(&plain)),
            saved_again,
        ] {
            let run = replay(input, &["--json"]);
            assert_eq!((run.code, run.stderr.matches("cut off").count()), (0, 1), "{}", run.stderr);
            assert_eq!(run.sum("task_restarts_total"), restarts);
        }
    }
}

#[test]
fn times_read_the_same_however_they_were_saved() {
    let recording = "paused-no-deadline-1.11.3";
    let (stream, file) = (stream_of(recording), tempfile::NamedTempFile::new().unwrap());
    let with = |times: &[u8]| {
        fs::write(file.path(), times).unwrap();
        replay(&stream, &["--json", "--times", file.path().to_str().unwrap()])
    };
    let plain = fs::read_to_string(recordings().join(recording).join("arrivals.txt")).unwrap();
    let expected = with(plain.as_bytes()).stdout;
    assert_ne!(expected, replay(&stream, &["--json"]).stdout);
    for (form, times) in saved_forms(&plain) {
        let run = with(&times);
        assert_eq!((run.code, &*run.stderr, &run.stdout), (0, "", &expected), "{form}");
    }
    let first_lines: String = plain.split_inclusive('\n').take(20).collect();
    for (times, code, said) in [
        (format!("{first_lines}17981"), 0, "it is cut off"),
        (first_lines.clone(), 2, "has 20 times, and none for line 21"),
        (format!("{first_lines}noon\n"), 2, "line 21: expected Unix seconds"),
    ] {
        let run = with(times.as_bytes());
        assert!(run.code == code && run.stderr.contains(said), "{}", run.stderr);
    }
}

#[test]
fn a_capture_that_would_be_misread_is_refused_with_the_cause() {
    let newer = recorded().replacen(r#""version":1"#, r#""version":99"#, 1);
    let times = recordings().join("ok-slow-1.11.3/arrivals.txt");
    for (input, flags, cause) in [
        (newer.into_bytes(), &[][..], "version 99, and this release reads up to version"),
        (recorded().repeat(2).into_bytes(), &[], "another capture begins on line"),
        (recorded().into_bytes(), &["--times", times.to_str().unwrap()], "leave out --times"),
        (format!("# Monday\n{}", recorded()).into_bytes(), &[], "its header is on line 2"),
    ] {
        let run = replay(input, flags);
        assert!(run.code == 2 && run.stderr.contains(cause), "{}", run.stderr);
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
