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
    nomad.follow(&unhealthy, &[]);
    nomad.follow(&unfetchable, &[]);

    let template = r#"{{ with nomadVar "nomad/jobs/shop" }}{{ .value }}{{ end }}"#;
    let shop = Job::scripted("shop").with("template", template);
    nomad.set_variable(&shop, "old");
    nomad.launch(&shop, 1);
    nomad.set_variable(&shop, "new");
    for kind in ["unexpected_restart/template", "unexpected_restart/identity"] {
        let routine = watchdog.wait_for_finding(kind);
        assert_eq!(routine.severity, "info");
        nomad.follow(&routine, &[]);
    }

    nomad.stop(&rotating);
    watchdog.wait_for_exactly([]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_task_that_died_while_its_agent_was_down_is_reported_though_nomad_counts_no_restart() {
    let mut nomad = Cluster::start(LATEST);
    nomad.launch(&Job::scripted("shop").with("restarts", 3), 1);
    nomad.launch(&Job::scripted("agent").with("restarts", 3).with("type", "system"), 1);
    let watchdog = nomad.watchdog().config("thresholds.event_quiet = '10s'").watch();

    // As in a reboot.
    let mut tasks = nomad.clients[0].descendants();
    nomad.clients[0].kill();
    tasks.kill();
    nomad.clients[0].start();

    let [shop, _] = watchdog.wait_for_exactly([
        "unexpected_restart/not_restored/agent_restart shop",
        "unexpected_restart/not_restored/agent_restart agent",
    ]);
    nomad.follow(&shop, &[]);
    watchdog.wait_for_metric("task_restarts_total", 2.0);
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["client-0"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_restart_after_an_operators_signal_is_only_counted() {
    let nomad = Cluster::start(LATEST);
    let shop = Job::scripted("shop").with("restarts", 3);
    nomad.launch(&shop, 1);
    let watchdog = nomad.watchdog().watch();
    let id = nomad.api.list(&shop.path("/allocations")).remove(0)["ID"].take();

    for (signal, count) in [(&["-s=SIGTERM"][..], 1.0), (&[], 2.0)] {
        nomad.cli(&[&["alloc", "signal"], signal, &[id.as_str().unwrap()]].concat());
        watchdog.wait_for_metric("task_restarts_total{cause=operator}", count);
        nomad.wait_until_running(&shop, 1);
    }
    assert!(watchdog.printed().is_empty(), "{:#?}", watchdog.printed());
}
