//! Deployments that stall or fail.

use jiff::Timestamp;
use serde_json::json;

use crate::support::{Cluster, Finding, Job, LATEST, Webhook, wait_for};

const WEDGED: &str = "deployment_stalled/canary_wedged";

#[test]
#[ignore = "needs Nomad"]
fn a_wedged_canary_is_reported_until_it_is_failed_on_1_7() {
    wedged_canary_is_reported_until_it_is_failed("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn a_wedged_canary_is_reported_until_it_is_failed_on_1_11() {
    wedged_canary_is_reported_until_it_is_failed(LATEST);
}

fn wedged_canary_is_reported_until_it_is_failed(version: &'static str) {
    let nomad = Cluster::start(version);
    let webhook = Webhook::start();
    let command = nomad.watchdog().config("thresholds.deployment_grace = '2s'");
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();

    let deployment = nomad.wedge_canary();
    let id = deployment["ID"].as_str().unwrap();
    let deadline = deployment["TaskGroups"]["web"]["RequireProgressBy"].as_str().unwrap();
    let deadline: Timestamp = deadline.parse().unwrap();

    let firing = webhook.wait_for("firing", WEDGED);
    assert_eq!(firing.subject(), "default/shop/web");
    assert_eq!(firing.severity, "critical");
    assert_eq!(firing.started_at.as_second(), deadline.as_second());
    assert!(!firing.evidence.is_empty());
    let canary = deployment["TaskGroups"]["web"]["PlacedCanaries"][0].as_str().unwrap();
    let stop = format!("nomad alloc stop -detach {canary}");
    assert_eq!(firing.next_steps.last(), Some(&stop), "{firing:#?}");
    assert!(firing.url.as_ref().unwrap().starts_with(&format!("{}/ui/jobs/shop", nomad.url())));
    watchdog.wait_for_metric("findings{reason=canary_wedged,severity=critical,job_id=shop}", 1.0);

    let from_cold = command.check_findings();
    assert_eq!(from_cold.iter().map(Finding::kind).collect::<Vec<_>>(), [WEDGED]);
    assert_eq!(from_cold[0].id, firing.id);
    assert_eq!(from_cold[0].started_at, firing.started_at);
    let readable = command.check().expect_code(1).stdout;
    assert!(readable.contains(&format!("mend $ {stop}")), "{readable}");

    nomad.api.put(&format!("/v1/deployment/fail/{id}"), &json!({}));
    let resolved = webhook.wait_for("resolved", WEDGED);
    assert_eq!(resolved.id, firing.id);
    assert!(resolved.resolved_at > Some(deadline));

    // The person who failed it needs no telling, and the rollback is ordinary work.
    nomad.wait_until_deployed(&Job::from_file("gated", "shop"));
    watchdog.wait_for_metric("deployment_status{job_id=shop,status=successful}", 1.0);
    assert!(watchdog.open_findings().is_empty(), "{:#?}", watchdog.open_findings());
    assert_eq!(webhook.findings().len(), 2, "{:#?}", webhook.findings());
    command.check().expect_code(0);
}

#[test]
#[ignore = "needs Nomad"]
fn a_deployment_that_nomad_fails_is_reported_with_its_rollback() {
    let nomad = Cluster::start(LATEST);
    let gate = nomad.path("gate");
    let shop = Job::from_file("gated", "shop").with("gate_file", gate.display());
    nomad.deploy(&shop);
    let watchdog = nomad.watchdog().watch();

    std::fs::write(&gate, "").unwrap();
    nomad.submit(
        &shop.with("release", 2).with("healthy_deadline", "2s").with("progress_deadline", "6s"),
    );

    let finding = watchdog.wait_for_finding("deployment_failed/rolled_back");
    assert_eq!(finding.job.as_deref(), Some("shop"));
    nomad.follow(&finding, &[]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_third_rollback_makes_a_loop_and_a_failure_with_nothing_to_go_back_to_stands() {
    let nomad = Cluster::start(LATEST);
    let gate = nomad.path("gate");
    let gated = |id| Job::from_file("gated", id).with("id", id).with("gate_file", gate.display());
    let doomed = |job: &Job| job.with("healthy_deadline", "1s").with("progress_deadline", "0s");
    let (shop, new) = (gated("shop"), gated("new"));
    nomad.deploy(&shop);
    let command = nomad.watchdog();
    let watchdog = command.clone().config("thresholds.event_quiet = '10m'").watch();

    std::fs::write(&gate, "").unwrap();
    nomad.submit(&doomed(&new));
    let stands = "deployment_failed/not_rolled_back new";
    for (round, reason) in (1..).zip(["rolled_back", "rolled_back", "rollback_loop"]) {
        nomad.submit(&doomed(&shop).with("release", 2).with("canary", 1));
        wait_for(
            "the rollback to succeed",
            || nomad.api.get(&shop.path("/deployment")),
            |it| it["JobVersion"] == 2 * round && it["Status"] == "successful",
        );
        let failed = [&format!("deployment_failed/{reason} shop"), stands];
        nomad.follow(&watchdog.wait_for_exactly(failed)[0], &[]);
        command.check_finds_exactly(failed);
    }

    std::fs::remove_file(&gate).unwrap();
    nomad.deploy(&new.with("release", 2));
    watchdog.reload(&command.config("thresholds.event_quiet = '15s'"), "success");
    watchdog.wait_for_exactly([]);
}
