//! Changes around the watchdog that must neither leave a page open nor end one falsely.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::{SIGCONT, SIGSTOP, SIGTERM};

use crate::support::{
    Alertmanager, Cluster, Job, LATEST, PagerDuty, Relay, Reply, StandIn, WatchdogCommand, Webhook,
    scratch_dir, wait_for,
};

#[test]
fn a_renamed_pager_keeps_its_page_and_a_removed_one_has_it_ended() {
    let (nomad, pager, state) = (StandIn::healthy(), PagerDuty::start(), scratch_dir());
    let bare = nomad.watchdog().flag("--state-dir", state.path()).config("cluster = 'nomad'");
    let named =
        |name: &str| bare.clone().config(&pager.receiver_config().replacen("'pagerduty'", name, 1));
    let watchdog = named("'first'").watch();
    nomad.add_broken_job("shop");
    pager.wait_for("the page", |service| service.open_keys.len() == 1);
    watchdog.wait_for_metric("notifications_owed", 0.0);
    watchdog.wait_until_saved();
    watchdog.reload(&named("'second'"), "success");
    watchdog.stop_with(SIGTERM);

    let watchdog = named("'third'").watch();
    watchdog.reload(&bare, "success");
    let service = pager.wait_for("its end", |service| service.open_keys.is_empty());
    assert_eq!(service.actions(), ["trigger", "resolve"]);
    assert_eq!(service.events[1]["payload"]["custom_details"]["resolution"], "unwatched");
}

#[test]
fn a_pager_that_a_restart_removed_is_reported_until_it_is_put_back() {
    let (nomad, pager, webhook, state) =
        (StandIn::healthy(), PagerDuty::start(), Webhook::start(), scratch_dir());
    let without = nomad
        .watchdog()
        .flag("--state-dir", state.path())
        .config("thresholds.impaired = '1s'")
        .config(&webhook.receiver_config());
    let with = without.clone().config(&pager.receiver_config());
    let watchdog = with.watch();
    nomad.add_broken_job("shop");
    pager.wait_for("the page", |service| service.open_keys.len() == 1);
    watchdog.stop_with(SIGTERM);

    nomad.mend_job("shop");
    let watchdog = without.watch();
    let finding = webhook.wait_for("firing", "watchdog_impaired/receiver_failing");
    assert!(finding.summary.contains("1 alert open there"), "{}", finding.summary);
    watchdog.reload(&with, "success");
    pager.wait_for("its end", |service| service.open_keys.is_empty());
    webhook.wait_for("resolved", "watchdog_impaired/receiver_failing");
}

#[test]
fn an_empty_file_is_rejected_and_the_receivers_hear_of_that() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let command = nomad.watchdog().config(&webhook.receiver_config());
    let watchdog = command.watch();
    watchdog.reload(&nomad.watchdog(), "failure");
    let finding = webhook.wait_for("firing", "watchdog_impaired/reload_rejected");
    assert!(finding.summary.contains("the file is empty"), "{}", finding.summary);
    watchdog.reload(&command, "success");
    let ended = webhook.wait_for("resolved", "watchdog_impaired/reload_rejected");
    assert_eq!(ended.resolution.as_deref(), Some("recovered"));
}

#[test]
fn the_status_says_at_once_that_the_only_receiver_is_down() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    webhook.fail_until_mended(Reply::new(503, ""));
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    nomad.add_broken_job("shop");
    let status = || watchdog.text_of("/api/v1/status");
    wait_for("the status", status, |it| it.contains(r#""impairments":["receiver_failing"]"#));
}

#[test]
fn with_a_receiver_it_does_not_run_without_a_ledger() {
    let (nomad, webhook, scratch) = (StandIn::healthy(), Webhook::start(), scratch_dir());
    fs::write(scratch.path().join("file"), "").unwrap();
    let command = nomad.watchdog().env("STATE_DIRECTORY", scratch.path().join("file/state"));
    command
        .clone()
        .config("thresholds.impaired = '1s'")
        .watch()
        .wait_for_finding("watchdog_impaired/ledger_unsaved");
    let complaint = command.config(&webhook.receiver_config()).fail_to_start();
    assert!(complaint.contains("cannot write") && complaint.contains("--state-dir"), "{complaint}");
}

#[test]
#[ignore = "needs Nomad"]
fn the_ledger_follows_its_cluster_to_another_address_and_no_other_cluster() {
    let ([nomad, other], home) = ([(); 2].map(|()| Cluster::start(LATEST)), scratch_dir());
    let (relay, dead_end) = (Relay::over_tcp(nomad.servers[0].http_address()), Relay::dead_end());
    let at = |url: &str| WatchdogCommand::new(url).env("XDG_STATE_HOME", home.path());
    let unused = Relay::over_tcp(nomad.servers[0].http_address());
    at(relay.url()).watch().stop_with(SIGTERM);
    let first = at(nomad.url()).watch();
    let cli = nomad.watchdog().flag("--url", first.url());
    cli.run(&["silence", "add", "--job=shop", "--for=1h", "--comment=moving"]).expect_code(0);
    first.stop_with(SIGTERM);

    assert_eq!(at(other.url()).watch().metrics().sum("silences"), Some(0.0));
    let complaint = at(dead_end.url()).fail_to_start();
    assert!(complaint.contains("cannot be told"), "{complaint}");
    for url in [unused.url(), relay.url()] {
        assert_eq!(at(url).watch().metrics().sum("silences"), Some(1.0));
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_process_that_was_frozen_does_not_judge_what_it_saw_before() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let watchdog = nomad
        .watchdog()
        .config("thresholds.job_down = '12s'")
        .config(&webhook.receiver_config())
        .watch();
    let path = nomad.node_path(0, "/eligibility");
    nomad.api.put(&path, &serde_json::json!({"Eligibility": "ineligible"}));
    let shop = Job::service("shop");
    nomad.submit(&shop);
    watchdog.wait_for_metric("allocations_desired{job_id=shop}", 1.0);

    watchdog.process().signal(SIGSTOP);
    let due_at = Timestamp::now() + SignedDuration::from_secs(13);
    nomad.put_back(0);
    nomad.wait_until_deployed(&shop);
    wait_for("the threshold to pass", Timestamp::now, |now| *now > due_at);
    watchdog.process().signal(SIGCONT);
    watchdog.wait_to_log("stood still");
    watchdog.wait_for_metric("allocations{job_id=shop,state=running}", 1.0);
    watchdog.wait_for_metric("feed_up", 1.0);
    nomad.crash(&shop);
    assert_eq!(webhook.wait_to_hear("opened shop"), ["opened shop"]);
    assert!(!watchdog.process().stdout().contains("none_running"));
}

#[test]
#[ignore = "needs Alertmanager"]
fn alertmanager_keeps_an_alert_through_a_silence_and_without_a_watchdog() {
    let (nomad, alertmanager) = (StandIn::healthy(), Alertmanager::start());
    let config = format!(
        "[[receivers]]\nname = 'am'\nkind = 'alertmanager'\nurl = '{}'\nrepeat_interval = '1s'",
        alertmanager.url()
    );
    let watchdog = nomad.watchdog().config(&config).watch();
    nomad.add_broken_job("shop");
    alertmanager.wait_for_alerts(1);
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    cli.run(&["silence", "add", "--job=shop", "--for=1h", "--comment=known"]).expect_code(0);
    let sent = || watchdog.metrics().sum("notifications_total{outcome=delivered}").unwrap();
    let before = sent();
    wait_for("five refreshes", sent, |count| *count >= before + 5.0);
    watchdog.stop_with(SIGTERM);
    let [alert] = &alertmanager.alerts()[..] else { panic!() };
    assert!(alert.ends_at > Timestamp::now() + SignedDuration::from_hours(24 * 6));
}

#[test]
#[ignore = "needs Nomad"]
fn a_token_that_is_about_to_expire_is_reported() {
    let nomad = Cluster::builder(LATEST).acls().without_clients().start();
    let request = serde_json::json!({"Type": "management", "ExpirationTTL": "90s"});
    let token = nomad.api.put("/v1/acl/token", &request);
    let expires_at: Timestamp = token["ExpirationTime"].as_str().unwrap().parse().unwrap();
    let watchdog = nomad.watchdog().env("NOMAD_TOKEN", token["SecretID"].as_str().unwrap()).watch();
    assert_eq!(watchdog.open_findings().len(), 0);
    let finding = watchdog.wait_for_finding("watchdog_impaired/token_expiring");
    assert!(Timestamp::now() < expires_at, "{finding:?}");
}
