//! Tasks under the `docker` driver, which tells of failures in its own way, and the shipped job.

use std::fs;

use jiff::Timestamp;

use crate::support::{Cluster, Docker, Finding, Job, LATEST, Webhook, wait_for};

/// Leaves each test's repeated failures to `unexpected_restart`.
const ONLY_RESTARTS: &str = "rules = { crash_loop = 'off', job_degraded = 'off' }";
const OOM_ATTEMPTS: u64 = 5;

#[test]
#[ignore = "needs Nomad and Docker"]
fn a_container_that_passes_its_memory_limit_is_reported_as_out_of_memory() {
    let docker = Docker::start();
    let nomad = Cluster::builder(LATEST).docker(&docker).start();
    let script = "until rm /alloc/grow 2>/dev/null; do sleep 0.2; done; exec tail /dev/zero";
    let shop = Job::container("shop").with("script", script);
    nomad.launch(&shop, 1);
    let watchdog = nomad.watchdog().config(ONLY_RESTARTS).watch();
    let allocation = || nomad.api.list(&shop.path("/allocations")).remove(0);
    let grow =
        nomad.path(&format!("client-0/alloc/{}/alloc/grow", allocation()["ID"].as_str().unwrap()));

    // Docker can miss the kernel's notice, above all under cgroups v2. Nomad then knows only
    // the exit code, so the kill is repeated until one is flagged.
    let is_flagged = |earlier_kills: u64| {
        fs::write(&grow, "").unwrap();
        let task = wait_for(
            "the task to run again",
            || allocation()["TaskStates"]["app"].take(),
            |task| task["Restarts"] == earlier_kills + 1 && task["State"] == "running",
        );
        let events = task["Events"].as_array().unwrap();
        let exit = events.iter().rfind(|event| event["Type"] == "Terminated").unwrap();
        assert_eq!(exit["ExitCode"], 137, "{exit}");
        exit["Details"]["oom_killed"] == "true"
    };
    assert!((0..OOM_ATTEMPTS).any(is_flagged), "Docker flagged none of the kills");

    let [finding] = watchdog.wait_for_exactly(["unexpected_restart/oom shop"]);
    assert_eq!(finding.subject(), "default/shop/web/app");
    nomad.follow(&finding, &[]);
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn a_killed_container_is_reported_with_its_signal() {
    let docker = Docker::start();
    let nomad = Cluster::builder(LATEST).docker(&docker).start();
    nomad.launch(&Job::container("shop"), 1);
    let watchdog = nomad.watchdog().watch();

    docker.cli(&["kill", &only_container(&docker)]);

    let [finding] = watchdog.wait_for_exactly(["unexpected_restart/crash shop"]);
    assert_eq!(finding.subject(), "default/shop/web/app");
    // The driver gives exit code 137 and signal 0.
    finding.expect_to_say("signal 9");
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn a_refused_pull_is_reported_with_its_image_and_no_advice_to_read_logs() {
    let docker = Docker::start();
    let nomad = Cluster::builder(LATEST).docker(&docker).start();
    let watchdog = nomad.watchdog().config(ONLY_RESTARTS).watch();

    let image = format!("{}/shop/web:1.4.2", docker.closed_address());
    nomad.submit(&Job::container("shop").with("image", image));

    let [finding] = watchdog.wait_for_exactly(["unexpected_restart/start_failure shop"]);
    finding.expect_to_say("connection refused");
    finding.expect_to_say("shop/web:1.4.2");
    assert!(!finding.next_steps.iter().any(|step| step.contains("alloc logs")), "{finding:#?}");
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn a_stopped_engine_is_blamed_on_its_node_and_a_job_is_down_until_its_container_runs_again() {
    let mut docker = Docker::start();
    let nomad = Cluster::builder(LATEST).docker(&docker).start();
    // The engine would wait ten seconds for a task that ignores SIGTERM.
    let shop = Job::container("shop").with("script", "trap 'exit 143' TERM; sleep 900 & wait");
    nomad.launch(&shop, 1);
    let watchdog = nomad.watchdog().config("thresholds.job_down = '1s'").watch();

    docker.stop();
    let down = watchdog.wait_for_finding("job_degraded/none_running");
    assert!(down.subject().starts_with("default/shop/web"), "{down:#?}");
    // Nomad looks for the engine every 30 s. Until then it places replacements that cannot start,
    // which must not pass for a recovery.
    let node = watchdog.wait_for_finding("node_stuck/driver_unhealthy");
    node.expect_to_say("node client-0 is ready, but its docker driver");
    node.expect_to_say("shop");
    nomad.look_into(&node);
    let is_led = |all: &Vec<Finding>| {
        all.iter().all(|it| it.id == node.id || it.folded_into.as_ref() == Some(&node.id))
    };
    wait_for("the node to lead one incident", || watchdog.open_findings(), is_led);
    let cold = nomad.watchdog().check_findings();
    assert!(cold.iter().any(|it| it.id == node.id), "{cold:#?}");
    docker.start_again();

    // What it prints would show a resolution however brief.
    let first_resolution = || {
        let findings = watchdog.printed().into_iter();
        findings.filter(|finding| finding.id == down.id).find_map(|finding| finding.resolved_at)
    };
    let resolved_at = wait_for("it to resolve", first_resolution, Option::is_some).unwrap();
    let started_at: Timestamp = inspect(&docker, ".State.StartedAt").parse().unwrap();
    assert!(resolved_at >= started_at, "resolved at {resolved_at}, but down until {started_at}");
    assert_eq!(watchdog.wait_for_resolution(&node), "recovered");
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn the_system_job_leads_and_reports_a_crash_from_an_unprivileged_container() {
    let docker = Docker::start();
    docker.import_watchdog();
    let nomad = Cluster::builder(LATEST).docker(&docker).acls().start();
    let webhook = Webhook::start();
    nomad.attach_policy("read");
    nomad.attach_policy("election");
    nomad.configure_job(&webhook.receiver_config(), &[]);
    let shop = Job::service("shop");
    nomad.deploy(&shop);

    let job = Job::shipped("system").with("driver", "docker");
    let watchdog = nomad.install(&job).remove(0);
    watchdog.wait_until_ready();
    watchdog.wait_for_metric("leader", 1.0);
    watchdog.wait_for_metric("allocations_desired{job_id=shop}", 1.0);
    assert_eq!(inspect(&docker, ".Config.User"), "65532:65532");

    nomad.crash(&shop);

    assert_eq!(webhook.wait_to_hear("opened shop"), ["opened shop"]);
    watchdog.wait_until_saved();
    // Nomad's own checks reach it too.
    nomad.wait_until_deployed(&job);
}

#[track_caller]
fn only_container(docker: &Docker) -> String {
    wait_for("one container", || docker.containers(), |all| all.len() == 1).remove(0)
}

#[track_caller]
fn inspect(docker: &Docker, field: &str) -> String {
    let format = format!("--format={{{{{field}}}}}");
    docker.cli(&["inspect", &format, &only_container(docker)]).trim().to_owned()
}
