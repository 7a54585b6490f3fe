//! A finding's next steps, run as they are written, mend the job and open no new finding.

use std::fs;

use serde_json::json;

use crate::support::{Cluster, Job, LATEST, Ward, in_wards, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn advice_on_deployments_works_on_1_7() {
    advice_on_deployments_works("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn advice_on_deployments_works_on_1_11() {
    advice_on_deployments_works(LATEST);
}

#[test]
#[ignore = "needs Nomad"]
fn advice_on_shortages_works_on_1_7() {
    advice_on_shortages_works("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn advice_on_shortages_works_on_1_11() {
    advice_on_shortages_works(LATEST);
}

fn advice_on_deployments_works(version: &'static str) {
    in_wards(
        &Cluster::start(version),
        version,
        &[
            ("wedged", a_wedged_canary_is_replaced),
            ("overdue", an_overdue_release_is_reverted),
            ("waiting", canaries_that_wait_are_promoted),
            ("paused", a_pause_is_ended_with_the_promotion_missed_in_it),
            ("missed", a_missed_promotion_is_made),
            ("unplaced", a_release_that_fits_nowhere_is_reverted),
            ("untimed", a_release_that_never_moves_is_reverted),
            ("failed", a_failed_release_is_reverted),
            ("first", a_first_release_that_failed_is_deployed_again),
        ],
    );
}

fn advice_on_shortages_works(version: &'static str) {
    in_wards(
        &Cluster::start(version),
        version,
        &[
            ("delayed", a_reschedule_delay_is_cut_short),
            ("given-up", what_nomad_gave_up_on_is_rescheduled),
            ("parked", |ward| a_parked_task_is_replaced(ward, "service", &["alloc stop"])),
            ("agent", |ward| {
                a_parked_task_is_replaced(ward, "system", &["alloc stop", "job eval"])
            }),
            ("keyless", a_missing_key_behind_a_sidecar_is_named),
            ("first-parked", a_first_release_that_is_parked_is_replaced),
            ("failed-parked", a_parked_release_that_failed_is_replaced_and_deployed_again),
            ("no-attempts", a_failed_release_that_is_never_rescheduled_gets_no_command),
        ],
    );
}

/// Waits for the finding, takes its steps, and sees `shop` mended.
#[track_caller]
fn follow(ward: &Ward, kind: &str, mends: &[&str]) {
    let watchdog = ward.observing().watch();
    let finding = watchdog.wait_for_finding(kind);
    watchdog.expect_mended(ward.nomad, &ward.shop, 2, || ward.nomad.follow(&finding, mends));
}

fn a_wedged_canary_is_replaced(ward: &Ward) {
    ward.nomad.wedge(&ward.shop, &ward.gate);
    follow(ward, "deployment_stalled/canary_wedged", &["alloc stop"]);
}

fn an_overdue_release_is_reverted(ward: &Ward) {
    ward.make_overdue();
    follow(ward, "deployment_stalled/overdue", &["job revert"]);
}

fn canaries_that_wait_are_promoted(ward: &Ward) {
    ward.nomad.deploy(&ward.shop);
    ward.nomad.submit(&ward.shop.with("release", 2).with("canary", 1).with("auto_promote", false));
    follow(ward, "deployment_stalled/awaiting_promotion", &["deployment promote"]);
}

fn a_pause_is_ended_with_the_promotion_missed_in_it(ward: &Ward) {
    ward.pause_with_a_healthy_canary();
    follow(ward, "deployment_stalled/paused", &["deployment resume", "deployment promote"]);
}

fn a_missed_promotion_is_made(ward: &Ward) {
    ward.by_hand("pause", &ward.pause_with_a_healthy_canary(), json!({"Pause": false}));
    follow(ward, "deployment_stalled/promotion_missed", &["deployment promote"]);
}

fn a_release_that_fits_nowhere_is_reverted(ward: &Ward) {
    ward.submit_unplaceable();
    follow(ward, "deployment_stalled/unplaced", &["job revert"]);
}

fn a_release_that_never_moves_is_reverted(ward: &Ward) {
    ward.nomad.deploy(&ward.shop);
    let untimed = ward.shop.with("health_check", "manual").with("progress_deadline", "0s");
    ward.nomad.submit(&untimed.with("release", 2));
    follow(ward, "deployment_stalled/no_progress", &["job revert"]);
}

fn fail_at_the_deadline(ward: &Ward, release: u32) {
    let shop = ward.shop.with("release", release).with("auto_revert", false);
    ward.close_gate();
    ward.nomad.submit(&shop.with("healthy_deadline", "18s").with("progress_deadline", "19s"));
    ward.nomad.wait_for_deployment(&shop, "fail", |it| it["Status"] == "failed");
    ward.open_gate();
}

fn a_failed_release_is_reverted(ward: &Ward) {
    ward.nomad.deploy(&ward.shop);
    fail_at_the_deadline(ward, 2);
    ward.nomad.wait_until_serving(&ward.shop, 2);
    follow(ward, "deployment_failed/not_rolled_back", &["job revert"]);
}

fn a_first_release_that_failed_is_deployed_again(ward: &Ward) {
    fail_at_the_deadline(ward, 1);
    ward.nomad.wait_until_serving(&ward.shop, 2);
    ward.kill(|_| true);
    let watchdog = ward.observing().watch();
    let down = watchdog.wait_to_say("job_degraded/none_running", "its deployment failed");
    let failed = watchdog.wait_for_finding("deployment_failed/not_rolled_back");
    assert_eq!(down.next_steps.last(), failed.next_steps.last());
    watchdog.expect_mended(ward.nomad, &ward.shop, 2, || ward.nomad.follow(&down, &["job scale"]));
}

fn park(ward: &Ward, shop: &Job) {
    ward.close_gate();
    ward.nomad.submit(&shop.with("at_gate", "exit 1").with("parks", true));
    ward.nomad.wait_for_allocations(shop, 2, |it| it["TaskStates"]["gate"]["Restarts"] == 2);
    ward.open_gate();
}

fn a_first_release_that_is_parked_is_replaced(ward: &Ward) {
    park(ward, &ward.shop);
    follow(ward, "job_degraded/none_running", &["alloc stop", "alloc stop"]);
}

fn a_parked_release_that_failed_is_replaced_and_deployed_again(ward: &Ward) {
    let shop = ward.shop.with("healthy_deadline", "18s").with("progress_deadline", "19s");
    park(ward, &shop);
    ward.nomad.wait_for_deployment(&shop, "fail", |it| it["Status"] == "failed");
    follow(ward, "job_degraded/none_running", &["job scale", "alloc stop", "alloc stop"]);
}

fn a_failed_release_that_is_never_rescheduled_gets_no_command(ward: &Ward) {
    let shop = ward.shop.with("healthy_deadline", "18s").with("progress_deadline", "19s");
    let watchdog = ward.observing().watch();
    ward.close_gate();
    ward.nomad.submit(&shop.with("at_gate", "exit 1").with("reschedules", false));
    ward.nomad.follow(&watchdog.wait_for_finding("job_degraded/none_running"), &[]);
    ward.nomad.follow(&watchdog.wait_for_finding("deployment_failed/not_rolled_back"), &[]);
}

fn a_reschedule_delay_is_cut_short(ward: &Ward) {
    let Ward { nomad, shop, .. } = ward;
    nomad.deploy(&shop.with("reschedule_delay", "1h"));
    let watchdog = ward.observing().watch();
    ward.kill(|allocation| allocation["Name"] == "shop.web[0]");
    let short = watchdog.wait_to_say("job_degraded/below_count", "the reschedule delay");
    watchdog.expect_mended(nomad, shop, 2, || nomad.follow(&short, &["job eval"]));
}

fn what_nomad_gave_up_on_is_rescheduled(ward: &Ward) {
    let script = format!("[ -e {:?} ] && exit 3; exec sleep 900", ward.gate);
    let tired = Job::scripted("tired").in_namespace(&ward.shop.namespace).with("script", script);
    ward.close_gate();
    ward.nomad.submit(&tired.with("reschedules", 1));
    ward.nomad.wait_for_allocations(&tired, 2, |it| it["ClientStatus"] == "failed");
    let watchdog = ward.observing().watch();
    let down = watchdog.wait_to_say("job_degraded/none_running", "rescheduling has given up");
    ward.open_gate();
    watchdog.expect_mended(ward.nomad, &tired, 1, || ward.nomad.follow(&down, &["job eval"]));
}

/// hashicorp/nomad#10536.
fn a_parked_task_is_replaced(ward: &Ward, kind: &str, mends: &[&str]) {
    let nomad = ward.nomad;
    let job = Job::with_lifecycles("shop").in_namespace(&ward.shop.namespace).with("type", kind);
    nomad.submit(&job);
    nomad.wait_until_serving(&job, 1);
    let command = ward.observing().config("event_quiet = '10s'\nallocation_pending = '20s'");
    let watchdog = command.watch();
    let allocation = || nomad.api.list(&job.path("/allocations")).remove(0);
    let id = allocation()["ID"].as_str().unwrap().to_owned();
    fs::write(nomad.path(&format!("client-0/alloc/{id}/alloc/die")), "").unwrap();

    nomad.look_into(&watchdog.wait_for_finding("unexpected_restart/crash"));
    // They outlast the finding about the crash.
    let standing = ["allocation_stuck/pending shop", "job_degraded/none_running shop"];
    let [stuck, down] = watchdog.wait_for_exactly(standing);
    assert_eq!(allocation()["ClientStatus"], "running");
    for finding in [stuck.clone(), down].iter().chain(&command.wait_for_check_to_find(standing)) {
        finding.expect_to_say("task app stopped after it exited with code 1");
        finding.expect_to_say("its restart delay of 23h 5");
        assert_eq!(finding.next_steps.last(), stuck.next_steps.last());
    }
    watchdog.wait_for_metric("allocations{job_id=shop,state=running}", 0.0);
    watchdog.expect_mended(nomad, &job, 1, || nomad.follow(&stuck, mends));
}

fn a_missing_key_behind_a_sidecar_is_named(ward: &Ward) {
    let nomad = ward.nomad;
    let template = r#"{{ with nomadVar "nomad/jobs/shop" }}{{ .value }}{{ end }}"#;
    let job = Job::with_lifecycles("shop").in_namespace(&ward.shop.namespace);
    let command = ward.observing();
    let watchdog = command.watch();
    nomad.submit(&job.with("template", template));

    let why = "task app is waiting for its template: Missing: nomad.var.block(nomad/jobs/shop";
    let down = watchdog.wait_to_say("job_degraded/none_running", why);
    wait_for("check to agree", || command.check().stdout, |said| said.contains(why));
    assert!(!down.next_steps.concat().contains("logs"), "{down:#?}");
    watchdog.expect_mended(nomad, &job, 1, || {
        nomad.follow(&down, &[]);
        nomad.set_variable(&job, "here");
    });
}
