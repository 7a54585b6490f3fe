//! Each action clears its incident, with a token made from the shipped policies.

use reqwest::Method;
use serde_json::json;

use crate::support::{Cluster, LATEST, Ward, Webhook, in_wards, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn each_action_clears_its_incident_on_1_7() {
    each_action_clears_its_incident("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn each_action_clears_its_incident_on_1_11() {
    each_action_clears_its_incident(LATEST);
}

fn each_action_clears_its_incident(version: &'static str) {
    let nomad = Cluster::builder(version).acls().start();
    in_wards(
        &nomad,
        version,
        &[
            ("wedged", a_new_canary_ends_the_wedge_and_scaling_is_accepted_again),
            ("stays-bad", a_canary_that_stays_bad_ends_in_a_rollback),
            ("overdue", an_overdue_deployment_is_failed),
            ("missed", a_pause_is_left_alone_and_the_promotion_missed_in_it_is_made),
            ("dead", what_a_failed_deployment_left_dead_is_replaced),
            ("unplaced", what_cannot_be_placed_is_failed_where_that_is_switched_on),
        ],
    );
    // Last, since it takes the only node away.
    a_selected_node_is_made_eligible(&Ward::new(&nomad, version, "node"));
}

fn a_new_canary_ends_the_wedge_and_scaling_is_accepted_again(ward: &Ward) {
    let Ward { nomad, shop, .. } = ward;
    let deployment = nomad.wedge(shop, &ward.gate);
    let scale = json!({"Count": 3, "Target": {"Group": "web"}});
    let refusal = nomad.api.request(Method::PUT, &shop.path("/scale")).json(&scale).send().unwrap();
    assert!(refusal.text().unwrap().contains("active deployment"));
    let webhook = Webhook::start();
    let command = ward.enforcing("").config(&webhook.receiver_config());
    let watchdog = command.config("group_wait = '0s'").watch();

    watchdog.wait_to_decide("replace_canary helped", "");
    nomad.wait_until_deployed(shop);
    assert_eq!(ward.status_of(&deployment), "successful");
    assert_eq!(ward.tap.writes(), ["allocation/stop"]);
    ward.expect_remedied(&watchdog, &["deployment_stalled"]);
    nomad.scale(shop, "web", 3);

    watchdog.wait_to_log("remediation: asked Nomad to replace canary");
    for outcome in ["attempted", "helped"] {
        let labels = format!("action=replace_canary,outcome={outcome}");
        watchdog.wait_for_metric(&format!("remediation_decisions_total{{{labels}}}"), 1.0);
    }
    webhook.wait_for("resolved", "deployment_stalled/canary_wedged");
    let told: Vec<_> = webhook.calls().iter().map(|call| call.json()).collect();
    let names_the_action = |body: &serde_json::Value| {
        let decision = &body["findings"][0]["remediation"];
        decision["action"] == "replace_canary" && decision["outcome"] == "attempted"
    };
    assert!(told.iter().any(names_the_action), "{told:#?}");
}

fn a_canary_that_stays_bad_ends_in_a_rollback(ward: &Ward) {
    let deployment = ward.nomad.wedge(&ward.shop, &ward.gate);
    ward.close_gate();
    let watchdog = ward.enforcing("").watch();

    watchdog.wait_to_decide("replace_canary failed", "did not help");
    watchdog.wait_to_decide("fail_deployment helped", "");
    ward.open_gate();
    assert_eq!(ward.status_of(&deployment), "failed");
    assert_rolls_back(ward);
    assert_eq!(ward.tap.writes(), ["allocation/stop", "deployment/fail"]);
    ward.expect_remedied(&watchdog, &["deployment_stalled"]);
}

fn an_overdue_deployment_is_failed(ward: &Ward) {
    ward.make_overdue();
    let watchdog = ward.enforcing("").watch();

    watchdog.wait_to_decide("fail_deployment helped", "");
    assert_eq!(ward.tap.writes(), ["deployment/fail"]);
    ward.expect_remedied(&watchdog, &["deployment_stalled"]);
    assert_rolls_back(ward);
}

fn a_pause_is_left_alone_and_the_promotion_missed_in_it_is_made(ward: &Ward) {
    let Ward { nomad, shop, .. } = ward;
    let deployment = ward.pause_with_a_healthy_canary();
    let watchdog = ward.enforcing("").watch();
    watchdog.wait_for_finding("deployment_stalled/paused");
    assert_eq!(ward.status_of(&deployment), "paused");

    ward.by_hand("pause", &deployment, json!({"Pause": false}));
    watchdog.wait_to_decide("promote helped", "");
    nomad.wait_until_deployed(shop);
    assert_eq!(ward.tap.writes(), ["deployment/promote"]);
    ward.expect_remedied(&watchdog, &["deployment_stalled"]);
}

fn what_a_failed_deployment_left_dead_is_replaced(ward: &Ward) {
    let shop = ward.shop.with("auto_revert", false);
    ward.nomad.wedge(&shop, &ward.gate);
    ward.kill(|it| it["JobVersion"] == 2 && it["DeploymentStatus"]["Healthy"] == true);
    let watchdog = ward.enforcing("actions = ['fail_deployment', 'restore_count']").watch();

    watchdog.wait_to_decide("restore_count helped", "");
    ward.nomad.wait_until_deployed(&shop);
    wait_for("two allocations", || ward.running(&shop).len(), |&count| count == 2);
    assert_eq!(ward.tap.writes(), ["deployment/fail", "job/shop/scale"]);
    ward.expect_remedied(&watchdog, &["deployment_stalled", "job_degraded"]);
}

fn what_cannot_be_placed_is_failed_where_that_is_switched_on(ward: &Ward) {
    ward.submit_unplaceable();
    let watchdog = ward.enforcing("actions = ['fail_unplaced']").watch();

    watchdog.wait_to_decide("fail_unplaced helped", "");
    assert_rolls_back(ward);
    assert_eq!(ward.tap.writes(), ["deployment/fail"]);
    ward.expect_remedied(&watchdog, &["deployment_stalled"]);
}

fn a_selected_node_is_made_eligible(ward: &Ward) {
    ward.set_eligibility("ineligible");
    let policies = [ward.policy(), "make-eligible"];
    let watchdog = ward.command("enforce", &policies, "nodes = ['other-*']").watch();
    watchdog.wait_to_decide("make_eligible refused", "not in remediation.nodes");

    watchdog.reload(&ward.command("enforce", &policies, "nodes = ['client-*']"), "success");
    watchdog.wait_to_decide("make_eligible helped", "");
    assert_eq!(ward.nomad.api.list("/v1/nodes")[0]["SchedulingEligibility"], "eligible");
    assert_eq!(ward.tap.writes(), ["node/eligibility"]);
}

#[track_caller]
fn assert_rolls_back(ward: &Ward) {
    let job = || ward.nomad.api.get(&ward.shop.path(""));
    let release = || job()["TaskGroups"][0]["Tasks"][1]["Env"]["RELEASE"].clone();
    wait_for("the first release to be back", release, |release| release == "1");
    ward.nomad.wait_until_deployed(&ward.shop);
}
