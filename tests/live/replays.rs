//! What `replay` says that a configuration would have done.

use std::fs;

use serde_json::Value;

use crate::support::{Outcome, StandIn, repository};

const RECORDED: &str = "captures/version-1.ndjson.gz";

/// Replays a file under `tests`, with `more` put before the configuration that goes with the
/// capture. None of its receivers' secrets can be read.
fn replay(file: &str, more: &str, flags: &[&str]) -> Outcome {
    let tests = repository().join("tests");
    let config = fs::read_to_string(tests.join("captures/version-1.toml")).unwrap();
    let (nomad, file) = (StandIn::start(), tests.join(file));
    let call = [&["replay", file.to_str().unwrap()], flags].concat();
    let outcome = nomad.watchdog().config(more).config(&config).run(&call).expect_code(0);
    assert!(nomad.requests().is_empty());
    outcome
}

/// For each line, the values at these pointers that it has.
fn picked(outcome: &Outcome, pointers: &[&str]) -> Vec<String> {
    let pick = |line: Value| {
        let values = pointers.iter().filter_map(|it| line.pointer(it)?.as_str());
        values.collect::<Vec<_>>().join(" ")
    };
    outcome.stdout.lines().map(|line| pick(serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn a_capture_of_version_1_is_read_whole() {
    let outcome = replay(RECORDED, "", &["--json"]);
    assert_eq!(outcome.stderr, "");
    assert_eq!(
        picked(&outcome, &["/state", "/rule", "/reason", "/job"]),
        [
            "firing job_degraded none_running unplaced",
            "firing node_stuck left_ineligible",
            "firing unexpected_restart crash crashing",
            "resolved job_degraded none_running unplaced",
            "firing deployment_stalled awaiting_promotion waiting",
            "firing unexpected_replacement failed failing",
        ]
    );
    assert_eq!(replay("captures/version-1-every-name.ndjson", "", &[]).stderr.lines().count(), 1);
}

#[test]
fn each_receiver_is_shown_what_its_route_takes_and_when() {
    let outcome = replay(RECORDED, "", &["--json", "--show=notifications", "--advance=3m"]);
    let sent = picked(&outcome, &["/receiver", "/notification", "/finding/job", "/at"]);
    let to = |receiver| sent.iter().filter(|it| it.starts_with(receiver)).collect::<Vec<_>>();
    // One selects by job meta. The other takes only what is critical, after its wait of a second.
    assert_eq!(
        to("payments"),
        [
            "payments opened unplaced 2026-12-25T08:16:50.503Z",
            "payments resolved unplaced 2026-12-25T08:16:54.554Z"
        ]
    );
    assert_eq!(
        to("oncall"),
        [
            "oncall opened unplaced 2026-12-25T08:16:51.503Z",
            "oncall resolved unplaced 2026-12-25T08:16:54.554Z"
        ]
    );
    assert!(to("central").len() > 5 && !outcome.stdout.contains("reminder"), "{sent:#?}");

    let text = replay(RECORDED, "", &[]).stdout;
    assert!(text.contains("to oncall, opened: critical job_degraded/none_running: unplaced.web"));
    assert!(text.contains("\noncall would have been sent 2 notifications.\n"), "{text}");
}

#[test]
fn remediation_is_a_dry_run_and_needs_a_whole_cluster() {
    let flags = ["--json", "--show=remediation"];
    let decided = picked(&replay(RECORDED, "", &flags), &["/outcome", "/action", "/node"]);
    assert_eq!(decided, ["dry_run make_eligible client-1"]);

    let raw = replay("recordings/node-left-ineligible-1.11.3/stream.ndjson.gz", "", &flags);
    assert!(raw.stdout.is_empty() && raw.stderr.contains("only for a capture from `record`"));
}

#[test]
fn the_file_can_rename_and_narrow_the_recorded_cluster() {
    let more =
        "cluster = 'east'\nnomad = { namespaces = ['other'], ui_url = 'https://ui.invalid' }";
    let [shown] = &picked(&replay(RECORDED, more, &["--json"]), &["/cluster", "/rule", "/url"])[..]
    else {
        panic!("not one finding")
    };
    assert!(shown.starts_with("east node_stuck https://ui.invalid/"), "{shown}");
}

#[test]
fn a_selector_on_meta_that_was_not_kept_draws_a_warning() {
    let (nomad, capture) = (StandIn::start(), repository().join("tests").join(RECORDED));
    let command = nomad.watchdog().config("[[overrides]]\nnode_meta.zone = 'a'");
    let said = command.run(&["replay", capture.to_str().unwrap()]).expect_code(0).stderr;
    assert!(said.contains("record with --keep-meta zone"), "{said}");
}
