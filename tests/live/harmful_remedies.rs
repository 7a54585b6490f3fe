//! What would make a cluster worse is left alone, though the token and the file allow it.

use serde_json::json;

use crate::support::{Cluster, Job, LATEST, Ward, in_wards, wait_for};

const NO_WRITES: [&str; 0] = [];

#[test]
#[ignore = "needs Nomad"]
fn what_would_do_harm_is_left_alone_on_1_7() {
    what_would_do_harm_is_left_alone("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn what_would_do_harm_is_left_alone_on_1_11() {
    what_would_do_harm_is_left_alone(LATEST);
}

fn what_would_do_harm_is_left_alone(version: &'static str) {
    in_wards(
        &Cluster::builder(version).acls().start(),
        version,
        &[
            ("last", a_canary_that_is_the_last_running_allocation_is_not_stopped),
            ("pending", an_allocation_that_waits_with_no_deadline_is_not_stopped),
            ("manual", a_canary_that_waits_for_a_person_is_not_promoted),
            ("never", a_job_that_was_never_placed_is_left_to_wait),
            ("spread", a_failed_version_is_not_scaled_over_the_one_that_runs),
        ],
    );
}

fn a_canary_that_is_the_last_running_allocation_is_not_stopped(ward: &Ward) {
    let deployment = ward.nomad.wedge(&ward.shop.with("reschedule_delay", "1h"), &ward.gate);
    let canary = &deployment["TaskGroups"]["web"]["PlacedCanaries"][0];
    ward.kill(|allocation| allocation["ID"] != *canary);

    for (actions, refusal) in [
        ("", "replace_canary refused"),
        ("actions = ['fail_deployment']", "fail_deployment refused"),
    ] {
        ward.enforcing(actions).watch().wait_to_decide(refusal, "last running allocation");
    }
    assert_eq!(ward.tap.writes(), NO_WRITES);
    assert_eq!(ward.running(&ward.shop)[0]["ID"], *canary);
}

fn an_allocation_that_waits_with_no_deadline_is_not_stopped(ward: &Ward) {
    ward.nomad.deploy(&ward.shop);
    ward.close_gate();
    ward.nomad.submit(&ward.shop.with("release", 2).with("progress_deadline", "0s"));
    let watchdog = ward.enforcing("").watch();

    watchdog.wait_for_finding("deployment_stalled/no_progress");
    watchdog.wait_to_decide("fail_unplaced refused", "not in remediation.actions");
    ward.open_gate();
    ward.nomad.wait_until_deployed(&ward.shop);
    assert_eq!(ward.tap.writes(), NO_WRITES);
}

fn a_canary_that_waits_for_a_person_is_not_promoted(ward: &Ward) {
    ward.nomad.deploy(&ward.shop);
    ward.nomad.submit(&ward.shop.with("release", 2).with("canary", 1).with("auto_promote", false));
    let command = ward.enforcing("");
    let watchdog = command.watch();

    watchdog.wait_for_finding("deployment_stalled/awaiting_promotion");
    let said = command.run(&["check", "--fix", "--yes"]).stderr;
    assert!(said.contains("nothing that may be fixed"), "{said}");
    assert_eq!(ward.tap.writes(), NO_WRITES);
}

fn a_job_that_was_never_placed_is_left_to_wait(ward: &Ward) {
    ward.nomad.submit(&ward.shop.with("datacenter", "nowhere"));
    let watchdog = ward.enforcing("actions = ['fail_unplaced']").watch();
    watchdog.wait_to_decide("fail_unplaced refused", "would never place");
    assert_eq!(ward.tap.writes(), NO_WRITES);
}

fn a_failed_version_is_not_scaled_over_the_one_that_runs(ward: &Ward) {
    let (nomad, shop) = (ward.nomad, ward.shop.with("auto_revert", false));
    nomad.deploy(&shop);
    nomad.submit(&shop.with("release", 2).with("health_check", "manual"));
    nomad.wait_for_allocations(&shop, 1, |it| {
        it["JobVersion"] == 1 && it["TaskStates"]["app"]["State"] == "running"
    });
    ward.by_hand("fail", &nomad.api.get(&shop.path("/deployment")), json!({}));
    ward.kill(|allocation| allocation["JobVersion"] == 1);

    let watchdog = ward.enforcing("").watch();
    watchdog.wait_to_decide("restore_count refused", "roll the failed version out");
    assert_eq!(ward.tap.writes(), NO_WRITES);
}

/// System jobs have deployments from Nomad 1.11.
#[test]
#[ignore = "needs Nomad"]
fn a_system_job_that_cannot_be_placed_is_neither_failed_nor_evaluated_through_a_node() {
    let nomad = Cluster::builder(LATEST).extra_client(&[]).acls().start();
    let ward = Ward::new(&nomad, LATEST, "system");
    let agent = Job::from_file("system", "agent").in_namespace("system");
    nomad.deploy(&agent);
    nomad.submit(&agent.with("release", 2).with("datacenter", "nowhere"));
    wait_for("one old allocation to be left", || ward.running(&agent).len(), |&count| count == 1);
    ward.set_eligibility("ineligible");

    let allowed = "actions = ['fail_unplaced', 'make_eligible']\nnodes = ['*']";
    let watchdog = ward.command("enforce", &[ward.policy(), "make-eligible"], allowed).watch();
    watchdog.wait_to_decide("fail_unplaced refused", "system job");
    watchdog.wait_to_decide("make_eligible refused", "system job");
    assert_eq!(ward.tap.writes(), NO_WRITES);
    assert_eq!(ward.running(&agent).len(), 1);

    // The harm is real.
    ward.set_eligibility("eligible");
    wait_for("Nomad to stop the last allocation", || ward.running(&agent), Vec::is_empty);
}
