//! Each cause of a restart, told apart by the events that a real client writes.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, http::StatusCode, routing::get};

use crate::support::{Cluster, HttpServer, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn restarts_for_a_health_check_a_download_a_template_and_an_identity_are_told_apart() {
    let nomad = Cluster::start(LATEST);
    let watchdog = nomad
        .watchdog()
        .config(
            "thresholds.event_quiet = '10s'\nrules = { crash_loop = 'off', job_degraded = 'off' }",
        )
        .watch();

    let is_mended = Arc::new(AtomicBool::new(false));
    let servers = [("unhealthy", "/health"), ("unfetchable", "/artifact")].map(|(id, path)| {
        let is_mended = Arc::clone(&is_mended);
        let answer = async move || {
            if is_mended.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::NOT_FOUND }
        };
        (id, HttpServer::start(Router::new().route(path, get(answer)).fallback(async || "fine")))
    });
    for (id, server) in &servers {
        let url = server.url();
        let port = url.rsplit(':').next().unwrap();
        nomad.submit(&Job::from_file("dependent", id).with("id", id).with("port", port));
    }
    let rotating = Job::from_file("rotating", "rotating");
    nomad.submit(&rotating);

    let unhealthy = watchdog.wait_for_finding("unexpected_restart/health_check");
    unhealthy.expect_to_say("unhealthy.web: task app restarted because health check alive");
    let unfetchable = watchdog.wait_for_finding("unexpected_restart/start_failure");
    unfetchable.expect_to_say("unfetchable.web: task app restarted because it could not start");
    is_mended.store(true, Ordering::Relaxed);

    let template = r#"{{ with nomadVar "nomad/jobs/shop" }}{{ .value }}{{ end }}"#;
    let shop = Job::scripted("shop").with("template", template);
    nomad.set_variable(&shop, "old");
    nomad.launch(&shop, 1);
    nomad.set_variable(&shop, "new");
    assert_eq!(watchdog.wait_for_finding("unexpected_restart/template").severity, "info");
    assert_eq!(watchdog.wait_for_finding("unexpected_restart/identity").severity, "info");

    nomad.stop(&rotating);
    watchdog.wait_for_exactly([]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_task_that_died_while_its_agent_was_down_is_reported_though_nomad_counts_no_restart() {
    let mut nomad = Cluster::start(LATEST);
    nomad.launch(&Job::scripted("shop").with("restarts", 3), 1);
    let watchdog = nomad.watchdog().config("thresholds.event_quiet = '10s'").watch();

    // As in a reboot.
    let mut tasks = nomad.clients[0].descendants();
    nomad.clients[0].kill();
    tasks.kill();
    nomad.clients[0].start();

    watchdog.wait_for_exactly(["unexpected_restart/not_restored/agent_restart shop"]);
    watchdog.wait_for_metric("task_restarts_total", 1.0);
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["client-0"]);
}
