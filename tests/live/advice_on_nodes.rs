//! Deployments that lack a node: what is said of them, and that the advice ends the outage.

use serde_json::{Value, json};

use crate::support::{Cluster, Job, LATEST, Watchdog, WatchdogCommand, wait_for};

fn command(nomad: &Cluster) -> WatchdogCommand {
    nomad
        .watchdog()
        .config("[thresholds]\ndeployment_grace = '2s'\ndeployment_quiet = '5s'\njob_down = '5s'")
}

fn fail_by_hand(nomad: &Cluster, job: &Job) {
    let deployment = nomad.api.get(&job.path("/deployment"));
    nomad.cli(&["deployment", "fail", "-detach", deployment["ID"].as_str().unwrap()]);
}

/// hashicorp/nomad#18285.
#[test]
#[ignore = "needs Nomad"]
fn a_job_that_was_never_placed_is_left_to_wait_and_scaled_once_someone_has_failed_it() {
    let nomad = Cluster::builder(LATEST).racks(&["z"]).start();
    nomad.create_namespace("failed");
    let waiting = Job::from_file("canaries", "shop");
    let failed = waiting.clone().in_namespace("failed");
    let commands = ["default", "failed"].map(|it| command(&nomad).flag("--namespace", it));
    let watchdogs = commands.each_ref().map(WatchdogCommand::watch);
    let unplaced = ["deployment_stalled/unplaced shop", "job_degraded/none_running shop"];
    for (job, watchdog) in [&waiting, &failed].into_iter().zip(&watchdogs) {
        nomad.submit(job);
        for finding in watchdog.wait_for_exactly(unplaced) {
            finding.expect_to_say("${meta.rack} regexp a|b rules out 1 node");
            nomad.follow(&finding, &[]);
        }
    }

    fail_by_hand(&nomad, &failed);
    watchdogs[0].expect_mended(&nomad, &waiting, 2, || nomad.move_to_rack(0, "a"));
    let live = watchdogs[1].wait_to_say("job_degraded/none_running", "its deployment failed");
    let [cold] = commands[1].check_finds_exactly(["job_degraded/none_running shop"]);
    cold.expect_to_say("its deployment failed");
    assert_eq!(cold.next_steps, live.next_steps);
    watchdogs[1].expect_mended(&nomad, &failed, 2, || nomad.follow(&live, &["job scale"]));
}

/// Loses all allocations, healthy canaries too, as in hashicorp/nomad#8671. A node is free again
/// only afterwards.
fn lose_the_canaries(
    command: impl Fn(&Cluster) -> WatchdogCommand,
) -> (Cluster, Job, WatchdogCommand, Watchdog) {
    let mut nomad = Cluster::builder(LATEST).racks(&["a", "z"]).short_heartbeats().start();
    let shop = Job::from_file("canaries", "shop").with("healthy_deadline", "20s");
    let shop = shop.with("progress_deadline", "21s");
    nomad.deploy(&shop);
    nomad.submit(&shop.with("release", 2));
    let are_healthy = |it: &Value| it["TaskGroups"]["web"]["HealthyAllocs"] == 2;
    nomad.wait_for_deployment(&shop, "have its canaries", are_healthy);
    let command = command(&nomad);
    let watchdog = command.watch();
    nomad.clients[0].kill();
    watchdog.wait_to_say("job_degraded/none_running", "the scheduler cannot place it");
    watchdog.wait_to_say("deployment_stalled/canary_wedged", "was lost with node client-0");
    nomad.move_to_rack(1, "b");
    (nomad, shop, command, watchdog)
}

#[test]
#[ignore = "needs Nomad"]
fn a_deployment_that_lost_its_canaries_is_said_to_hold_placements_back_and_is_reverted() {
    let (nomad, shop, command, watchdog) = lose_the_canaries(command);
    let why = "its unfinished deployment is blocking new allocations: canary";
    let down = watchdog.wait_to_say("job_degraded/none_running", why);
    let said = command.check().stdout;
    assert!(said.contains(why) && !said.contains("rules out"), "{said}");
    let stall = watchdog.wait_for_finding("deployment_stalled/canary_wedged");
    assert_eq!(stall.next_steps.last(), down.next_steps.last());
    for finding in watchdog.open_findings() {
        nomad.look_into(&finding);
    }
    watchdog.expect_mended(&nomad, &shop, 2, || nomad.follow(&down, &["job revert"]));
}

#[test]
#[ignore = "needs Nomad"]
fn a_deployment_that_lost_its_canaries_and_was_then_failed_is_reverted_too() {
    let (nomad, shop, _, watchdog) = lose_the_canaries(command);
    fail_by_hand(&nomad, &shop);
    let down = watchdog.wait_to_say("job_degraded/none_running", "its deployment failed");
    watchdog.expect_mended(&nomad, &shop, 2, || nomad.follow(&down, &["job revert"]));
}

#[test]
#[ignore = "needs Nomad"]
fn remediation_leaves_lost_canaries_to_wait_for_room_and_then_restores_the_count() {
    let enforce = "[remediation]\nmode = 'enforce'\njobs = ['*/*']";
    let (nomad, shop, _, watchdog) = lose_the_canaries(|nomad| command(nomad).config(enforce));
    watchdog.wait_to_decide("fail_deployment refused", "would never place");
    watchdog
        .expect_mended(&nomad, &shop, 2, || watchdog.wait_to_decide("restore_count helped", ""));
}

/// hashicorp/nomad#17842.
#[test]
#[ignore = "needs Nomad"]
fn a_drain_that_stops_a_canary_is_named_before_and_after_the_deadline() {
    let nomad = Cluster::builder("1.5.6").racks(&["a", "b"]).start();
    let set_eligibility = |client, eligibility: &str| {
        nomad
            .api
            .put(&nomad.node_path(client, "/eligibility"), &json!({"Eligibility": eligibility}));
    };
    let shop = Job::from_file("canaries", "shop");
    set_eligibility(0, "ineligible");
    nomad.deploy(&shop);
    set_eligibility(0, "eligible");
    set_eligibility(1, "ineligible");
    let command = command(&nomad);
    let watchdog = command.watch();
    let slow = shop.with("min_healthy_time", "10s").with("healthy_deadline", "24s");
    nomad.submit(&slow.with("release", 2).with("progress_deadline", "25s"));
    nomad.wait_until_running(&shop, 4);
    set_eligibility(1, "eligible");
    nomad.scale_in(0);

    let why = "the drain of node client-0 stopped canary";
    nomad.look_into(&watchdog.wait_to_say("deployment_stalled/no_progress", why));
    let failed = watchdog.wait_to_say("deployment_failed/not_rolled_back", why);
    wait_for("check to agree", || command.check().stdout, |said| said.contains(why));
    watchdog.expect_mended(&nomad, &shop, 2, || nomad.follow(&failed, &["job revert"]));
}
