//! Silences, through the command and the API.

use nix::sys::signal::SIGKILL;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{StandIn, Webhook, repository, scratch_dir, wait_for};

const SILENCES: &str = "/api/v1/silences";
const ADD: [&str; 8] = ["silence", "add", "--job", "shop", "--for", "2h", "--comment", "moving"];

#[test]
fn a_silence_from_the_command_holds_back_only_notifications_until_it_is_expired() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    let added = cli.run(&[&ADD[..], &["--json"]].concat()).expect_code(0).stdout;
    let added: Value = serde_json::from_str(&added).unwrap();
    let id = added["id"].as_str().unwrap();

    nomad.add_broken_job("shop");
    let metrics = watchdog.wait_for_metric("findings{job_id=shop}", 1.0);
    assert_eq!((metrics.sum("silences"), watchdog.open_findings().len()), (Some(1.0), 1));
    nomad.add_broken_job("other");
    assert_eq!(webhook.wait_to_hear("opened other"), ["opened other"]);
    let list = cli.run(&["silence", "list"]).expect_code(0).stdout;
    assert!([id, "shop", "moving"].iter().all(|part| list.contains(part)), "{list}");

    cli.run(&["silence", "expire", id]).expect_code(0);
    webhook.wait_to_hear("opened shop");
    assert_eq!(cli.run(&["silence", "list", "--json"]).expect_code(0).stdout, "");
    let again = cli.run(&["silence", "expire", id]);
    assert!(!again.status.success() && again.stderr.contains("no silence"), "{again:#?}");
}

#[test]
fn a_silence_from_the_api_runs_out_by_itself() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    let silence = json!({"matchers": {"job": "sh*"}, "duration": "3s", "comment": "brief"});
    let response = watchdog.request(Method::POST, SILENCES).json(&silence).send().unwrap();
    assert_eq!(response.status(), 201);
    let ends_at = response.json::<Value>().unwrap()["ends_at"].as_str().unwrap().parse().unwrap();
    nomad.add_broken_job("shop");

    webhook.wait_to_hear("opened shop");
    assert!(jiff::Timestamp::now() >= ends_at);
    assert_eq!(watchdog.text_of(SILENCES), r#"{"silences":[]}"#);
}

#[test]
fn an_incident_that_was_silenced_after_it_was_sent_still_resolves() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    nomad.add_broken_job("shop");
    webhook.wait_to_hear("opened shop");
    nomad.watchdog().env("NOMAD_WATCHDOG_URL", watchdog.url()).run(&ADD).expect_code(0);

    nomad.run_copies("shop", 1);
    watchdog.wait_for_finding("job_degraded/below_count");
    nomad.mend_job("shop");
    assert_eq!(webhook.wait_to_hear("resolved shop"), ["opened shop", "resolved shop"]);
}

#[test]
fn a_silence_that_was_confirmed_outlives_kill_9() {
    let (nomad, webhook, state) = (StandIn::healthy(), Webhook::start(), scratch_dir());
    let command =
        nomad.watchdog().flag("--state-dir", state.path()).config(&webhook.receiver_config());
    let watchdog = command.watch();
    nomad.watchdog().flag("--url", watchdog.url()).run(&ADD).expect_code(0);
    watchdog.stop_with(SIGKILL);

    nomad.add_broken_job("shop");
    let watchdog = command.watch();
    watchdog.wait_for_finding("job_degraded/none_running");
    nomad.add_broken_job("other");
    assert_eq!(webhook.wait_to_hear("opened other"), ["opened other"]);
}

#[test]
fn a_mistaken_silence_is_refused_with_the_reason() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    for (field, value, reason) in [
        ("matchers", json!({}), "matcher"),
        ("matchers", json!({"jbo": "shop"}), "jbo"),
        ("matchers", json!({"rule": "job_degarded"}), "rule"),
        ("matchers", json!({"severity": "page"}), "info, warning or critical"),
        ("matchers", json!({"rule": "job_degraded", "reason": "crash"}), "none_running"),
        ("matchers", json!({"job": ""}), "empty"),
        ("duration", json!(300), "unit"),
        ("duration", json!(null), "duration"),
        ("duration", json!("soon"), "duration"),
        ("duration", json!("0s"), "ended"),
        ("duration", json!("3651d"), "too long"),
        ("duration", json!("99999999d"), "too long"),
        ("starts_at", json!("2262-04-11T23:00:00Z"), "too late"),
        ("starts_at", json!("2020-01-01T00:00:00Z"), "ended"),
        ("starts_at", json!("tonight"), "starts_at"),
        ("until_resolved", json!(true), "whole id"),
        ("comment", json!(" "), "comment"),
        ("comment", json!("x".repeat(2000)), "comment"),
    ] {
        let mut silence = json!({"matchers": {"job": "shop"}, "duration": "1h", "comment": "why"});
        silence[field] = value;
        let response = watchdog.request(Method::POST, SILENCES).json(&silence).send().unwrap();
        assert!(response.status().is_client_error(), "{silence}");
        let error = response.json::<Value>().unwrap()["error"].to_string();
        assert!(error.contains(reason), "{silence}: {error}");
    }
    assert_eq!(watchdog.metrics().sum("silences"), Some(0.0));
}

#[test]
fn a_silence_for_ever_leaves_a_ledger_that_can_be_read() {
    let (nomad, state) = (StandIn::healthy(), scratch_dir());
    let command = nomad.watchdog().flag("--state-dir", state.path());
    let watchdog = command.watch();
    let silence = json!({"matchers": {"job": "shop"}, "duration": "3650d", "comment": "ever"});
    let response = watchdog.request(Method::POST, SILENCES).json(&silence).send().unwrap();
    assert_eq!(response.status(), 201);
    let silences = watchdog.text_of(SILENCES);
    watchdog.stop_with(SIGKILL);

    assert_eq!(command.watch().text_of(SILENCES), silences);
}

#[test]
fn a_silence_takes_names_as_they_are_printed_and_says_what_it_matches() {
    let (nomad, webhook, state) = (StandIn::healthy(), Webhook::start(), scratch_dir());
    let command = nomad.watchdog().flag("--state-dir", state.path());
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    let finding = watchdog.wait_for_finding("job_degraded/none_running");
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    let add = |matchers: &[&str]| {
        cli.run(&[&["silence", "add", "--for=1h", "--comment=why"], matchers].concat())
            .expect_code(0)
    };

    let slip = add(&["--job=default/shpo"]);
    assert!(slip.stderr.contains("matches no job"), "{slip:?}");
    assert!(slip.stdout.contains("It matches 0 jobs and 0 open findings now."), "{slip:?}");
    assert!(add(&["--job=shop.wbe"]).stdout.contains("It matches 0 jobs"));
    assert!(add(&["--job=shop.web:", "--node=none"]).stdout.contains("It matches 1 job"));
    let typed = ["--job=default/shop", "--severity=Critical", "--rule=Job_Degraded/none_running"];
    let said = add(&typed).stdout;
    assert!(
        said.contains("1 job and 1 open finding now.\n  job_degraded/none_running  shop"),
        "{said}"
    );
    let answer: Value = serde_json::from_str(&add(&["--node=a", "--json"]).stdout).unwrap();
    assert_eq!(answer["matches"], json!({"findings": [], "findings_total": 0, "jobs_total": null}));
    let watch = ["watch", "--job=default/shop", "--severity=Warning", "--rule=JOB_DEGRADED"];
    let (mut watch, _output) = cli.spawn(&watch);
    watch.wait_to_print(&finding.id);
    assert!(cli.run(&["watch", "--rule=nonesuch"]).expect_code(2).stderr.contains("no rule"));

    // The ledger has them as they were typed.
    watchdog.stop_with(SIGKILL);
    let watchdog = command.config(&webhook.receiver_config()).watch();
    assert!(watchdog.text_of(SILENCES).contains("Job_Degraded/none_running"));
    nomad.add_broken_job("other");
    assert_eq!(webhook.wait_to_hear("opened other"), ["opened other"]);
}

#[test]
fn a_silence_from_the_command_can_start_later_or_last_until_its_incident_ends() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    nomad.add_broken_job("shop");
    let finding = watchdog.wait_for_finding("job_degraded/none_running").id;
    let incident = watchdog.json_of("/api/v1/findings")["findings"][0]["incident_id"].clone();
    let cli =
        nomad.watchdog().flag("--url", watchdog.url()).env("USER", "ops").env("TZ", "Asia/Tokyo");
    let add = |flags: &[&str]| cli.run(&[&["silence", "add", "--comment=why"], flags].concat());

    let later =
        add(&["--job=shop", "--from=2100-01-01 22:00", "--until=06:00"]).expect_code(0).stdout;
    assert!(later.contains("from 2100-01-01T13:00:00Z until 2100-01-01T21:00:00Z"), "{later}");
    assert_eq!(watchdog.metrics().sum("silences"), Some(0.0));
    for id in [&finding, incident.as_str().unwrap()] {
        let said = add(&["--id", id, "--until-resolved"]).expect_code(0).stdout;
        assert!(
            said.contains("until its incident ends") && said.contains("1 finding  why (ops)"),
            "{said}"
        );
    }
    assert_eq!(watchdog.json_of(SILENCES)["silences"][1]["incident"]["id"], incident);
    assert!(
        add(&["--id=0123456789abcdef", "--until-resolved"])
            .expect_code(2)
            .stderr
            .contains("no open")
    );
    assert!(add(&["--job=shop", "--for=5000d"]).expect_code(2).stderr.contains("too long"));

    nomad.mend_job("shop");
    let left = || watchdog.json_of(SILENCES)["silences"].as_array().unwrap().clone();
    assert_eq!(wait_for("both to end", left, |all| all.len() == 1)[0]["state"], "pending");
}

#[test]
fn a_window_holds_through_kill_9_and_what_is_still_wrong_is_sent_when_it_closes() {
    let (nomad, webhook, state) = (StandIn::healthy(), Webhook::start(), scratch_dir());
    // It opened at the start of this minute, by the clocks of Kathmandu.
    let now = jiff::Timestamp::now();
    let opened = now.as_second() / 60 * 60;
    let (minute, hour) = ((opened / 60 + 345) % 60, (opened / 60 + 345) / 60 % 24);
    let config = |seconds: i64| {
        let window = format!(
            "[[maintenance]]\ncron = '{minute} {hour} * * *'\ntime_zone = 'Asia/Kathmandu'\n\
             duration = '{seconds}s'\nmatchers = {{ job = 'shop' }}"
        );
        nomad
            .watchdog()
            .flag("--state-dir", state.path())
            .config(&webhook.receiver_config())
            .config(&window)
    };
    let watchdog = config(3600).watch();
    nomad.add_broken_job("shop");
    watchdog.wait_for_finding("job_degraded/none_running");
    watchdog.wait_until_saved();
    watchdog.stop_with(SIGKILL);
    let checked = config(3600).run(&["check", "--json"]).expect_code(1).stdout;
    assert!(
        serde_json::from_str::<Value>(&checked).unwrap()["silenced_by"].is_string(),
        "{checked}"
    );

    let watchdog = config(3600).watch();
    nomad.add_broken_job("other");
    assert_eq!(webhook.wait_to_hear("opened other"), ["opened other"]);
    let closes = jiff::Timestamp::now().as_second() + 3;
    watchdog.reload(&config(closes - opened), "success");
    webhook.wait_to_hear("opened shop");
    assert!(jiff::Timestamp::now().as_second() >= closes);
    let next = watchdog.json_of(SILENCES)["silences"][1].clone();
    assert_eq!((&next["state"], &next["maintenance"]), (&json!("pending"), &json!(true)));
    let starts_at: jiff::Timestamp = next["starts_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(starts_at.as_second(), opened + 86_400);
}

/// A raw stream does not say when it begins, so its replay starts in 1970.
#[test]
fn a_replay_heeds_windows() {
    let capture =
        repository().join("tests/recordings/bad-deploy-auto-revert-1.11.3/stream.ndjson.gz");
    let nomad = StandIn::start();
    let sent = |job: &str| {
        let window = |minute| {
            format!(
                "[[maintenance]]\ncron = '{minute} * * * *'\nduration = '31m'\nmatchers.job = '{job}'\n"
            )
        };
        let receiver = "[[receivers]]\nname = 'hook'\nkind = 'webhook'\nurl = 'http://127.0.0.1:1'";
        let command = nomad.watchdog().config(receiver).config(&window(0)).config(&window(30));
        let flags = ["replay", capture.to_str().unwrap(), "--show=notifications", "--json"];
        command.run(&flags).expect_code(0).stdout.lines().count()
    };
    assert!(sent("another") > 0);
    assert_eq!(sent("*"), 0);
}
