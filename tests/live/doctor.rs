//! `doctor`.

use jiff::SignedDuration;
use serde::Deserialize;

use crate::support::{
    Cluster, LATEST, PagerDuty, READ_EVERYTHING, Relay, Reply, Slack, StandIn, WatchdogCommand,
    Webhook,
};

#[derive(Debug, Deserialize)]
struct Checkup {
    check: String,
    status: String,
    detail: String,
    remedy: Option<String>,
}

/// The checks that are not ok. Each must come with a remedy, and the exit code must agree.
#[track_caller]
fn faults(command: &WatchdogCommand, flags: &[&str]) -> Vec<Checkup> {
    let outcome = command.run(&[&["doctor", "--json"], flags].concat());
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    let mut faults: Vec<Checkup> = outcome.stdout.lines().map(parse).collect();
    faults.retain(|checkup| checkup.status != "ok");
    assert!(faults.iter().all(|fault| fault.remedy.is_some()), "{faults:#?}");
    outcome.expect_code(faults.iter().any(|fault| fault.status == "failed").into());
    faults
}

#[track_caller]
fn only_failure(command: &WatchdogCommand, flags: &[&str]) -> Checkup {
    let mut failures = faults(command, flags);
    failures.retain(|fault| fault.status == "failed");
    assert_eq!(failures.len(), 1, "{failures:#?}");
    failures.remove(0)
}

#[test]
#[ignore = "needs Nomad"]
fn each_missing_capability_is_named_with_its_remedy_on_1_7() {
    each_missing_capability_is_named_with_its_remedy("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn each_missing_capability_is_named_with_its_remedy_on_1_11() {
    each_missing_capability_is_named_with_its_remedy(LATEST);
}

fn each_missing_capability_is_named_with_its_remedy(version: &'static str) {
    let nomad = Cluster::builder(version).without_clients().acls().start();
    let with_token =
        |name, rules: &str| nomad.watchdog().env("NOMAD_TOKEN", nomad.create_token(name, rules));
    let report = with_token("enough", READ_EVERYTHING).run(&["doctor"]).expect_code(0).stdout;
    assert!(report.lines().all(|line| line.starts_with("ok")), "{report}");
    assert!(report.contains(version), "{report}");

    for (missing, granting_text) in [
        ("read-job", r#", "read-job""#),
        ("list-jobs", r#""list-jobs", "#),
        ("node", r#"node { policy = "read" }"#),
    ] {
        let command = with_token(missing, &READ_EVERYTHING.replace(granting_text, ""));
        let failure = only_failure(&command, &[]);
        assert!(failure.check.contains(missing), "{failure:#?}");
        assert!(failure.remedy.unwrap().contains(missing));
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_missing_or_unknown_token_is_blamed_rather_than_its_policy() {
    let nomad = Cluster::builder(LATEST).without_clients().acls().start();
    let revoked = nomad.create_token("revoked", READ_EVERYTHING);
    nomad.revoke_token("revoked");

    for command in [nomad.watchdog(), nomad.watchdog().env("NOMAD_TOKEN", &revoked)] {
        let faults = faults(&command, &[]);
        let names_it = |fault: &Checkup| fault.remedy.as_ref().unwrap().contains("NOMAD_TOKEN");
        assert!(faults.iter().any(|it| it.status == "failed" && names_it(it)), "{faults:#?}");
        assert!(!format!("{faults:?}").contains(&revoked));
    }
}

#[test]
fn a_clock_that_is_off_is_reported_with_its_direction() {
    let nomad = StandIn::healthy();
    for (minutes, direction) in [(10, "behind"), (-10, "ahead")] {
        nomad.script(|script| script.clock_lead = SignedDuration::from_mins(minutes));
        let failure = only_failure(&nomad.watchdog(), &[]);
        assert!(failure.check == "clock" && failure.detail.contains(direction), "{failure:#?}");
    }
}

#[test]
fn a_nomad_that_is_too_old_fails_and_one_that_is_newer_only_warns() {
    let nomad = StandIn::healthy();
    for (version, status) in [("1.3.16", "failed"), ("9.0.0+ent", "warning")] {
        nomad.script(|script| script.version = version);
        let [fault] = &faults(&nomad.watchdog(), &[])[..] else { panic!("not one fault") };
        assert!(fault.status == status && fault.detail.contains(version), "{fault:#?}");
    }
}

#[test]
fn a_nomad_out_of_reach_is_one_failure() {
    let nowhere = Relay::dead_end();
    let failure = only_failure(&WatchdogCommand::new(nowhere.url()), &[]);
    assert!(failure.remedy.unwrap().contains("NOMAD_ADDR"));
}

#[test]
fn a_mistake_in_the_file_is_pointed_out() {
    let nomad = StandIn::healthy();
    let failure = only_failure(&nomad.watchdog().config("thresholds.blnid = '1m'"), &[]);
    assert!(failure.check == "configuration" && failure.detail.contains("blnid"), "{failure:#?}");
}

#[test]
fn test_alerts_go_out_only_when_asked_for_and_leave_nothing_open() {
    let (nomad, webhook, broken) = (StandIn::healthy(), Webhook::start(), Webhook::start());
    let (hook, bot, pagerduty) = (Slack::start(), Slack::start(), PagerDuty::start());
    broken.fail_until_mended(Reply::new(404, ""));
    let command = nomad
        .watchdog()
        .config(&broken.receiver_named("broken"))
        .config(&webhook.receiver_config())
        .config(&hook.hook_config())
        .config(&bot.bot_config())
        .config(&pagerduty.receiver_config());
    assert!(faults(&command, &[]).is_empty() && webhook.calls().is_empty());

    let failure = only_failure(&command, &["--test-alerts"]);
    assert!(failure.check.contains("broken") && failure.detail.contains("404"), "{failure:#?}");
    assert_eq!(webhook.story(), ["opened test", "resolved test"]);
    assert_eq!(pagerduty.service().actions(), ["trigger", "resolve"]);
    assert_eq!([hook.posts().len(), bot.posts().len()], [2, 1]);
    assert!(bot.posts()[0].headline().contains("Resolved"));
}
