//! Allocations that do not start or do not stop.

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn an_allocation_is_stuck_while_its_template_waits_or_a_hung_agent_does_not_stop_it() {
    let nomad = Cluster::builder(LATEST).server_setting("heartbeat_grace = \"10m\"").start();
    let (shop, patient) =
        (Job::scripted("shop"), Job::scripted("patient").with("kill_timeout", "5m"));
    nomad.launch(&shop, 1);
    nomad.launch(&patient, 1);
    let command = nomad
        .watchdog()
        .config("[thresholds]\nallocation_pending = '5s'\nallocation_stopping = '2s'");
    let watchdog = command.watch();

    let template = r#"{{ with nomadVar "nomad/jobs/cart" }}{{ .value }}{{ end }}"#;
    let cart = Job::scripted("cart").with("template", template);
    nomad.submit(&cart);
    nomad.wait_for_allocations(&cart, 1, |it| it["TaskStates"].to_string().contains("Missing"));
    let pending = ["allocation_stuck/pending cart"];
    for [finding] in [watchdog.wait_for_exactly(pending), command.check_finds_exactly(pending)] {
        finding.expect_to_say("on client-0 has been pending");
        finding.expect_to_say("nomad/jobs/cart");
    }
    nomad.set_variable(&cart, "here");
    watchdog.wait_for_exactly([]);

    nomad.clients[0].freeze();
    nomad.stop(&patient);
    nomad.stop(&shop);
    let running = ["allocation_stuck/not_stopping shop"];
    for [finding] in [watchdog.wait_for_exactly(running), command.check_finds_exactly(running)] {
        finding.expect_to_say("on client-0 was told to stop");
    }
    let [finding] = watchdog.wait_for_exactly(running);
    nomad.clients[0].thaw();
    nomad.follow(&finding, &[]);
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["patient"]);
}
