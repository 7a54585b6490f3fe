//! Servers that are gone or do not schedule, and a token that may not ask about them.

use serde_json::{Value, json};

use crate::support::{Cluster, Finding, Job, LATEST, READ_EVERYTHING, Recorder, Webhook, wait_for};

/// As in hashicorp/nomad#13219.
#[test]
#[ignore = "needs Nomad"]
fn one_of_three_servers_is_missed_until_it_returns() {
    let mut nomad = Cluster::builder(LATEST).servers(3).without_clients().start();
    nomad.wait_for_servers();
    let command = nomad.watchdog().config("thresholds.server_unhealthy = '3s'");
    let watchdog = command.watch();
    let recorder = Recorder::start(&command, "capture.ndjson");
    watchdog.wait_for_metric("servers_failure_tolerance", 1.0);
    // To Autopilot, a server that a busy machine holds up is unhealthy for a moment.
    assert!((0..3).any(|_| command.check_findings().is_empty()));

    let follower = 1 + usize::from(nomad.leader() == 1);
    nomad.servers[follower].kill();

    let at_risk = "cluster_at_risk/no_failure_tolerance";
    let gone = format!("server server-{follower}.global is gone, and 2 of 3 are healthy");
    let live = watchdog.wait_to_say(at_risk, &gone);
    live.expect_to_say("one more failure");
    recorder.wait_to_replay(&command, at_risk);
    nomad.look_into(&live);
    // Autopilot removes it, and from then on calls the cluster healthy.
    let health = || nomad.api.try_get("/v1/operator/autopilot/health").unwrap_or_default();
    wait_for("its removal", health, |it| it["Servers"].as_array().is_some_and(|it| it.len() == 2));
    let misses_it = |all: &Vec<Finding>| matches!(&all[..], [it] if it.kind() == at_risk && it.summary.contains(&gone));
    wait_for("check to miss it", || command.check_findings(), misses_it);
    let servers = json!({"healthy": 2, "unhealthy": 1, "failure_tolerance": 0});
    wait_for("the status", || watchdog.json_of("/api/v1/status"), |it| it["servers"] == servers);
    assert_eq!(watchdog.resolution_of(&live), None);

    nomad.servers[follower].start();
    assert_eq!(watchdog.wait_for_resolution(&live), "recovered");
    watchdog.wait_for_metric("servers_failure_tolerance", 1.0);
    watchdog.wait_for_exactly([]);
}

/// It looks as hashicorp/nomad#3333 did.
#[test]
#[ignore = "needs Nomad"]
fn a_paused_scheduler_is_one_incident_for_new_jobs_and_updates_alike() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let (shop, search) = (Job::service("shop"), Job::service("search"));
    nomad.deploy(&shop);
    let command =
        nomad.watchdog().config("thresholds = { scheduler_quiet = '15s', job_down = '10s' }");
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();

    nomad.cli(&["operator", "scheduler", "set-config", "-pause-eval-broker=true"]);
    nomad.submit(&shop.with("release", 2));
    nomad.submit(&search);

    let stalled = "cluster_at_risk/scheduler_stalled";
    watchdog.wait_to_say(stalled, "the evaluation broker is paused");
    let both = [stalled, "job_degraded/none_running search"];
    let live = watchdog.wait_for_exactly(both);
    for [lead, job] in [&live, &command.check_finds_exactly(both)] {
        lead.expect_to_say("the evaluation broker is paused");
        lead.expect_to_say("2 jobs");
        assert_eq!(job.folded_into.as_ref(), Some(&lead.id), "{job:#?}");
        // It would only queue another.
        assert!(!job.next_steps.iter().any(|step| step.contains("job eval")), "{job:#?}");
    }
    watchdog.wait_for_metric("jobs_awaiting_evaluation", 2.0);
    webhook.wait_for("firing", stalled);

    nomad.follow(&live[0], &["operator scheduler"]);
    [&shop, &search].into_iter().for_each(|job| nomad.wait_until_deployed(job));
    assert_eq!(watchdog.wait_for_resolution(&live[0]), "recovered");
    watchdog.wait_for_exactly([]);
    assert_eq!(webhook.openings(), ["opened cluster_at_risk"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_token_without_operator_read_keeps_working_and_is_told_what_is_not_judged() {
    let nomad = Cluster::builder(LATEST).without_clients().acls().start();
    let with_token =
        |name, rules: &str| nomad.watchdog().env("NOMAD_TOKEN", nomad.create_token(name, rules));
    let shipped = with_token("shipped", include_str!("../../deploy/read.policy.hcl"));
    let watchdog = shipped.watch();
    watchdog.wait_for_metric("servers{state=healthy}", 1.0);
    assert_eq!(watchdog.json_of("/api/v1/status")["unjudged"], json!([]));
    // Its only server leaves no margin, and it never had one.
    let complaints = shipped.check().expect_code(0).stderr;
    assert!(!complaints.contains("not judged"), "{complaints}");

    let rules = READ_EVERYTHING.replace(r#"operator { policy = "read" }"#, "");
    let command = with_token("lesser", &rules).config("thresholds.job_down = '1s'");
    let watchdog = command.watch();
    for text in [
        watchdog.wait_for_unjudged("cluster_at_risk"),
        command.check().expect_code(0).stderr,
        command.run(&["doctor"]).expect_code(0).stdout,
    ] {
        assert!(text.contains("the servers' health is not judged"), "{text}");
        assert!(text.contains("operator:read"), "{text}");
    }
    assert_eq!(watchdog.json_of("/api/v1/status")["servers"], Value::Null);
    watchdog.wait_for_metric("unjudged{rule=cluster_at_risk}", 1.0);

    nomad.submit(&Job::scripted("shop"));
    watchdog.wait_for_exactly(["job_degraded/none_running shop"]);
    watchdog.expect_never_blind();
}
