//! `record`, and what `replay` makes of it.

use std::{collections::BTreeMap, fs};

use nix::sys::signal::{SIGINT, SIGKILL, SIGTERM};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Job, LATEST, Recorder, Relay, StandIn, WatchdogCommand, Webhook, scratch_dir, wait_for,
};

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each finding's transitions, without what depends on the instant at which an event arrived.
fn histories(lines: &str) -> BTreeMap<String, Vec<Value>> {
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for mut finding in objects(lines) {
        let timed = match finding["rule"].as_str().unwrap() {
            "unexpected_restart" => &["resolved_at"][..],
            _ => &["resolved_at", "started_at", "summary", "evidence", "remediation"],
        };
        timed.iter().chain(&["incident_id", "page_url"]).for_each(|key| finding[key] = Value::Null);
        histories.entry(finding["id"].to_string()).or_default().push(finding);
    }
    histories
}

#[test]
#[ignore = "needs Nomad"]
fn a_replayed_capture_gives_the_findings_and_notifications_of_the_run_beside_it() {
    let nomad = Cluster::builder(LATEST).extra_client(&[("rack", "spare")]).start();
    nomad.scale_in(1);
    nomad.wait_until_drained(1);
    let meta = r#"{team = "payments", watchdog_job_down = "0s"}"#;
    let unplaced = Job::scripted("unplaced").with("rack", "nowhere").with("meta", meta);
    let (crashing, waiting) = (Job::service("crashing"), Job::service("waiting"));
    let lost = Job::scripted("failing").with("script", "sleep 1; exit 1").with("reschedules", 1);
    for job in [&unplaced, &crashing, &waiting, &Job::from_file("periodic", "backup")] {
        nomad.submit(job);
    }
    [&crashing, &waiting].into_iter().for_each(|job| nomad.wait_until_deployed(job));

    let (everything, payments) = (Webhook::start(), Webhook::start());
    let command = nomad
        .watchdog()
        .config("remediation = { mode = 'dry_run', nodes = ['*'] }")
        .config("thresholds = { deployment_waiting = '1s', job_down = '1h' }")
        .config("[[overrides]]\nnode_meta.rack = 'spare'\nthresholds.node_ineligible = '0s'")
        .config(&everything.receiver_named("everything"))
        .config(&payments.receiver_named("payments"))
        .config("job_meta.team = 'pay*'");
    let (watchdog, recorder) = (command.watch(), Recorder::start(&command, "capture.ndjson.gz"));
    nomad.submit(&lost);
    nomad.submit(&waiting.with("release", 2).with("canary", 1));
    nomad.crash(&crashing);
    everything.wait_to_hear("opened waiting");
    nomad.stop(&unplaced);
    for line in ["opened node_stuck", "opened crashing", "opened failing", "resolved unplaced"] {
        everything.wait_to_hear(line);
    }
    assert_eq!(
        payments.wait_to_hear("resolved unplaced"),
        ["opened unplaced", "resolved unplaced"]
    );
    for text in ["ENDED job_degraded", "unexpected_restart", "unexpected_replacement"] {
        recorder.wait_to_replay(&command, text);
    }
    let trail: Value = serde_json::from_str(&watchdog.text_of("/api/v1/remediation")).unwrap();
    let (live, (capture, _)) = (watchdog.stop_with(SIGTERM), recorder.stop_with(SIGINT));

    // Nomad's address comes from the capture.
    let elsewhere = command.env("NOMAD_ADDR", "http://elsewhere.invalid");
    let replay = |what| {
        let call = ["replay", capture.path(), "--json", "--advance=2s", "--show", what];
        let outcome = elsewhere.run(&call).expect_code(0);
        assert_eq!(outcome.stderr, "");
        outcome.stdout
    };
    assert_eq!(histories(&live.stdout).len(), 5, "{}", live.stdout);
    assert_eq!(histories(&replay("findings")), histories(&live.stdout));

    let sent = objects(&replay("notifications"));
    for (name, webhook) in [("everything", &everything), ("payments", &payments)] {
        let replayed = sent.iter().filter(|it| it["receiver"] == name);
        let replayed = replayed.map(|it| json!([it["finding"]["id"], it["notification"]]));
        let heard = webhook.items().into_iter().map(|it| json!([it.finding.id, it.notification]));
        let (mut replayed, mut heard): (Vec<_>, Vec<_>) = (replayed.collect(), heard.collect());
        for all in [&mut replayed, &mut heard] {
            all.sort_by_key(|it| it[0].to_string());
        }
        assert_eq!(replayed, heard, "{name}");
    }
    let summaries = |all: &[Value]| all.iter().map(|it| it["summary"].clone()).collect::<Vec<_>>();
    let decided = summaries(trail["trail"].as_array().unwrap());
    assert!(!decided.is_empty());
    assert_eq!(summaries(&objects(&replay("remediation"))), decided);
}

#[test]
fn a_spell_of_blindness_is_replayed_and_resolves_nothing() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let command = nomad.watchdog().config("thresholds.blind = '0s'");
    let recorder = Recorder::start(&command, "capture");
    nomad.fail_with(500, "No cluster leader");
    nomad.end_streams();
    recorder.wait_to_replay(&command, "watchdog_blind/no_leader");
    nomad.mend_job("shop");
    nomad.recover();
    recorder.wait_to_replay(&command, "RESOLVED job_degraded");
    let (capture, outcome) = recorder.stop_with(SIGTERM);

    assert_eq!(objects(&outcome.expect_code(0).stdout)[0]["blind_spells"], 1);
    let findings = objects(&command.run(&["replay", capture.path(), "--json"]).stdout);
    let ended = |rule| {
        let last = findings.iter().rfind(|it| it["rule"] == rule).unwrap();
        last["resolved_at"].as_str().unwrap()
    };
    assert_eq!(ended("job_degraded"), ended("watchdog_blind"));
}

#[test]
fn a_capture_is_whole_after_a_signal_and_readable_after_a_kill() {
    for file in ["capture.ndjson", "capture.ndjson.gz"] {
        for signal in [SIGINT, SIGTERM, SIGKILL] {
            let nomad = StandIn::healthy();
            let recorder = Recorder::start(&nomad.watchdog(), file);
            nomad.add_broken_job("shop");
            wait_for("the job", || recorder.text(), |text| text.contains("shop"));
            let (capture, outcome) = recorder.stop_with(signal);

            assert_eq!(outcome.status.success(), signal != SIGKILL);
            assert_eq!(fs::read(capture.path()).unwrap()[0] == b'{', !file.ends_with("gz"));
            let replay = nomad.watchdog().run(&["replay", capture.path()]).expect_code(0);
            assert!(replay.stdout.contains("job_degraded"), "{file} {signal}: {replay:?}");
            assert_eq!(replay.stderr.contains("cut off"), signal == SIGKILL, "{replay:?}");
        }
    }
}

#[test]
fn standard_output_gets_the_capture_alone_until_the_duration_ends() {
    let outcome =
        StandIn::healthy().watchdog().run(&["record", "-", "--duration=10s", "--keep-meta=team"]);
    let outcome = outcome.expect_code(0);
    let lines = objects(&outcome.stdout);
    assert_eq!((&lines[0]["version"], &lines[0]["meta_keys"]), (&json!(3), &json!(["team"])));
    assert_eq!(lines.last().unwrap()["end"], true);
    assert!(outcome.stderr.starts_with("Recorded "), "{}", outcome.stderr);
}

#[test]
fn a_file_is_overwritten_only_by_force_and_only_once_nomad_has_answered() {
    let (nomad, nowhere, directory) = (StandIn::healthy(), Relay::dead_end(), scratch_dir());
    let file = directory.path().join("capture");
    let (path, unreachable) = (file.to_str().unwrap(), WatchdogCommand::new(nowhere.url()));
    assert!(unreachable.run(&["record", path]).expect_code(2).stderr.contains(nowhere.url()));
    assert!(!file.exists());

    fs::write(&file, "precious").unwrap();
    assert!(nomad.watchdog().run(&["record", path]).expect_code(2).stderr.contains("--force"));
    unreachable.run(&["record", path, "--force"]).expect_code(2);
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");

    let _recording = nomad.watchdog().spawn(&["record", path, "--force"]);
    wait_for("a header", || fs::read_to_string(&file).unwrap(), |text| text.starts_with('{'));
}

#[test]
fn a_file_that_cannot_be_written_ends_the_recording_with_the_cause() {
    let nomad = StandIn::healthy();
    for (path, cause) in [("/dev/full", "No space left"), ("/nonexistent/a", "No such file")] {
        let said = nomad.watchdog().run(&["record", path]).expect_code(2).stderr;
        assert!(said.contains(&format!("cannot write {path}: {cause}")), "{said}");
    }
}
