//! Health checks that Nomad's clients run.

use nix::sys::signal::SIGTERM;

use crate::support::{Cluster, Finding, Job, LATEST, Recorder, Webhook, wait_for};

const ANSWER: &str = "no database at postgres://shop:hunter2@db/shop\nsecond line";
const FAILURE: &str = "check ready of service shop fails with status 503: no database";

/// As in hashicorp/nomad#16602.
#[test]
#[ignore = "needs Nomad"]
fn a_check_that_fails_after_a_good_deployment_is_reported_live_cold_and_in_a_replay() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let (shop, search) = (Job::checked("shop").with("count", 2), Job::checked("search"));
    nomad.submit(&search);
    nomad.deploy(&shop);
    nomad.wait_until_deployed(&search);
    let command = nomad.watchdog().config("thresholds.check_failing = '3s'");
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();
    let recorder = Recorder::start(&command, "capture.ndjson");
    watchdog.wait_for_metric("allocation_checks{state=passing}", 3.0);
    command.check_finds_exactly([]);

    nomad.sicken(&shop, ANSWER);

    let unhealthy = ["service_unhealthy/all_failing shop"];
    let ([live], [cold]) =
        (watchdog.wait_for_exactly(unhealthy), command.check_finds_exactly(unhealthy));
    for finding in [&live, &cold] {
        assert_eq!((&finding.id, &*finding.severity), (&live.id, "critical"));
        finding.expect_to_say("all 2 allocations");
        finding.expect_to_say(FAILURE);
    }
    nomad.look_into(&live);
    watchdog.wait_for_metric("allocation_checks{job_id=shop,state=failing}", 2.0);
    let explanation = watchdog.text_of("/api/v1/job?job=shop");

    recorder.wait_to_replay(&command, FAILURE);
    let recorded = recorder.text();
    let (capture, _) = recorder.stop_with(SIGTERM);
    let replayed = command.run(&["replay", capture.path(), "--json"]).stdout;
    let replayed: Finding = serde_json::from_str(replayed.lines().last().unwrap()).unwrap();
    assert_eq!((&replayed.id, replayed.kind()), (&live.id, live.kind()));
    replayed.expect_to_say(FAILURE);

    nomad.cure(&shop);
    assert_eq!(watchdog.wait_for_resolution(&live), "recovered");
    assert_eq!(webhook.wait_to_hear("resolved shop"), ["opened shop", "resolved shop"]);
    let (sent, printed) = (webhook.findings(), watchdog.stop_with(SIGTERM));
    for text in [recorded, explanation, format!("{cold:?} {sent:?} {printed:?}")] {
        assert!(!text.contains("hunter2") && !text.contains("second line"), "{text}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_rollout_that_never_turns_healthy_names_the_check_when_it_stalls_and_when_it_fails() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let shop = Job::checked("shop");
    nomad.deploy(&shop);
    let thresholds = "thresholds = { check_failing = '8s', deployment_quiet = '5s' }";
    let watchdog = nomad.watchdog().config(thresholds).config(&webhook.receiver_config()).watch();

    nomad.sicken(&shop, ANSWER);
    nomad.submit(&shop.with("release", 2).with("progress_deadline", "0s"));

    watchdog.wait_to_say("service_unhealthy/all_failing", "in the rollout of version 1");
    watchdog.wait_to_say("service_unhealthy/all_failing", FAILURE);
    watchdog.wait_to_say("deployment_stalled/no_progress", FAILURE);
    webhook.wait_to_hear("changed shop");
    assert_eq!(webhook.openings(), ["opened shop"]);

    // A later release is not the cause of that outage, so its failure is an incident of its own.
    let hasty = shop.with("healthy_deadline", "12s").with("progress_deadline", "15s");
    nomad.submit(&hasty.with("release", 3));
    watchdog.wait_to_say("deployment_failed/not_rolled_back", FAILURE);
    webhook.wait_for("firing", "deployment_failed/not_rolled_back");
    assert_eq!(webhook.openings(), ["opened shop"; 2]);
}

/// As in hashicorp/nomad#19171: each replica takes longer to start than the splay spreads them.
#[test]
#[ignore = "needs Nomad"]
fn a_template_change_that_leaves_every_replica_unready_is_a_warning() {
    let nomad = Cluster::start("1.7.7");
    let template = r#"{{ with nomadVar "nomad/jobs/shop" }}{{ .value }}{{ end }}"#;
    let shop = Job::checked("shop").with("count", 3).with("template", template);
    let watchdog = nomad.watchdog().watch();
    nomad.set_variable(&shop, "quiet");
    nomad.deploy(&shop.with("start_seconds", 15));
    watchdog.wait_for_metric("allocation_checks{state=passing}", 3.0);
    assert!(watchdog.printed().is_empty(), "{:#?}", watchdog.printed());

    nomad.set_variable(&shop, "verbose");

    let is_warning = |it: &Finding| it.severity == "warning";
    wait_for("a warning", || watchdog.open_findings(), |all| all.iter().any(is_warning));
    let [finding] = watchdog.wait_for_exactly(["unexpected_restart/template shop"]);
    assert!(is_warning(&finding), "{finding:#?}");
}
