//! What operators do all day must raise nothing.

use serde_json::{Value, json};

use crate::support::{Cluster, Docker, Finding, Job, LATEST, WatchdogCommand, Webhook, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn ordinary_work_raises_nothing_on_1_4() {
    ordinary_work_raises_nothing("1.4.9");
}

#[test]
#[ignore = "needs Nomad"]
fn ordinary_work_raises_nothing_on_1_11() {
    ordinary_work_raises_nothing(LATEST);
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn lifecycle_tasks_raise_nothing_under_docker() {
    let docker = Docker::start();
    let nomad = Cluster::builder(LATEST).docker(&docker).start();
    let watchdog = nomad.watchdog().watch();
    run_lifecycle_tasks(&nomad, &nomad.watchdog(), "docker");
    watchdog.wait_for_metric("allocations{state=running}", 2.0);
    assert!(watchdog.printed().is_empty(), "{:#?}", watchdog.printed());
}

#[test]
#[ignore = "needs Nomad"]
fn a_healthy_estate_sends_nothing_through_a_rolling_restart_of_servers_and_clients() {
    let mut nomad = Cluster::builder(LATEST).servers(3).extra_client(&[]).start();
    let webhook = Webhook::start();
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    let services = [Job::checked("shop").with("count", 2), Job::checked("search")];
    let backup = Job::batch("backup").with("cron", "*/10 * * * * * *");
    // Of each run's tries, the first is restarted, the second rescheduled, and the third succeeds.
    let tries = nomad.path("tries").display().to_string();
    let script = format!("echo >> {tries}; [ $(($(wc -l < {tries}) % 3)) = 0 ]");
    let report = Job::batch("report").with("parameterized", true).with("script", script);
    let report = report.with("restarts", 1).with("reschedules", 1);
    services.iter().chain([&backup, &report]).for_each(|job| nomad.submit(job));
    nomad.dispatch(&report);
    services.iter().for_each(|job| nomad.wait_until_deployed(job));
    watchdog.wait_for_metric("batch_runs_total{job_id=report,outcome=succeeded}", 1.0);
    watchdog.wait_for_metric("allocation_checks{state=passing}", 3.0);

    nomad.wait_for_servers();
    for server in 0..3 {
        nomad.servers[server].restart();
        nomad.wait_for_leader();
        nomad.wait_for_servers();
    }
    for client in 0..2 {
        nomad.clients[client].restart();
        nomad.wait_for_clients();
    }

    let backups = || watchdog.metrics().sum("batch_runs_total{job_id=backup,outcome=succeeded}");
    watchdog.wait_until_ready();
    let backups_before = backups();
    nomad.dispatch(&report);
    nomad.deploy(&services[0].with("release", 2));
    watchdog.wait_for_metric("batch_runs_total{job_id=report,outcome=succeeded}", 2.0);
    wait_for("another backup", backups, |now| *now > backups_before);
    watchdog.wait_for_metric("allocation_checks{state=passing}", 3.0);
    watchdog.wait_for_metric("servers{state=healthy}", 3.0);
    watchdog.wait_for_metric("servers_failure_tolerance", 1.0);
    // The default thresholds outlast this test, so nothing may be waiting one out.
    for job in ["shop", "search", "backup", "report"] {
        let pending = || watchdog.json_of(&format!("/api/v1/job?job={job}"))["pending"].take();
        wait_for(&format!("no doubt about {job}"), pending, |all| {
            all.as_array().unwrap().iter().all(|it| it["fires_at"].is_null())
        });
    }
    nomad.watchdog().check_finds_exactly([]);
    assert!(watchdog.printed().is_empty(), "{:#?}", watchdog.printed());
    assert_eq!(webhook.story(), [""; 0]);
}

/// Leaves a service and a system job running.
fn run_lifecycle_tasks(nomad: &Cluster, command: &WatchdogCommand, driver: &str) {
    // With no patience at all, this shows a finished hook or a waiting poststop task taken for down.
    let impatient = "thresholds.job_down = '0s'\nthresholds.allocation_pending = '0s'";
    let [service, system, batch] = ["service", "system", "batch"].map(|kind| {
        Job::with_lifecycles(&format!("full-{kind}")).with("type", kind).with("driver", driver)
    });
    nomad.submit(&batch);
    for release in [1, 2] {
        [&service, &system].iter().for_each(|job| nomad.submit(&job.with("release", release)));
        for job in [&service, &system] {
            nomad.wait_for_allocations(job, 1, |it| {
                let state = |task: &str| &it["TaskStates"][task]["State"];
                it["JobVersion"] == release - 1
                    && state("warm") == "dead"
                    && state("shipper") == "running"
            });
        }
    }
    nomad.wait_for_allocations(&batch, 1, |it| it["ClientStatus"] == "complete");
    command.clone().config(impatient).check_finds_exactly([]);
}

fn ordinary_work_raises_nothing(version: &'static str) {
    let nomad = Cluster::start(version);
    let webhook = Webhook::start();
    let command = nomad.watchdog().config("thresholds.deployment_grace = '2s'");
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();

    let shop = Job::service("shop").with("count", 2);
    nomad.deploy(&shop);
    nomad.deploy(&shop.with("release", 2));
    promote_a_canary(&nomad, &shop.with("release", 3));
    revert_to_first_version(&nomad, &shop);
    scale_up_and_down(&nomad, &shop);
    stop_purge_and_run_again(&nomad, &shop);
    run_batch_work(&nomad);
    run_lifecycle_tasks(&nomad, &command, "raw_exec");
    command.check().expect_code(0);

    // Findings arrive in order, so once this one has, a false alarm would have too.
    let last = Job::service("last");
    nomad.deploy(&last);
    nomad.crash(&last);
    webhook.wait_for("firing", "unexpected_restart/crash");

    let subjects: Vec<_> = webhook.findings().iter().map(Finding::subject).collect();
    assert_eq!(subjects, ["default/last/web/app"], "{:#?}", webhook.findings());
    let metrics = watchdog.wait_for_metric("task_restarts_total", 1.0);
    for parent in ["report", "backup"] {
        assert!(metrics.mentions("job_id", parent), "{metrics:?}");
        assert!(
            !metrics.text.contains(&format!("{parent}/")),
            "a child has its own series: {metrics:?}"
        );
    }
    watchdog.expect_never_blind();
}

fn promote_a_canary(nomad: &Cluster, job: &Job) {
    nomad.submit(&job.with("canary", 1));
    let deployment = nomad.wait_for_deployment(job, "have a healthy canary", |deployment| {
        deployment["TaskGroups"]["web"]["HealthyAllocs"] == 1
    });
    let id = deployment["ID"].as_str().unwrap();
    nomad
        .api
        .put(&format!("/v1/deployment/promote/{id}"), &json!({"DeploymentID": id, "All": true}));
    nomad.wait_until_deployed(job);
}

fn revert_to_first_version(nomad: &Cluster, job: &Job) {
    nomad.api.put(&job.path("/revert"), &json!({"JobID": job.id, "JobVersion": 0}));
    nomad.wait_until_deployed(job);
}

fn scale_up_and_down(nomad: &Cluster, job: &Job) {
    for count in [3, 1] {
        nomad.scale(job, "web", count);
        nomad.wait_until_deployed(job);
    }
    nomad.scale(job, "web", 0);
    nomad.wait_for_allocations(job, 0, is_running);
}

fn stop_purge_and_run_again(nomad: &Cluster, job: &Job) {
    let job = &job.with("count", 1);
    nomad.deploy(job);
    nomad.api.delete(&job.path(""));
    nomad.wait_for_allocations(job, 0, is_running);
    nomad.deploy(job);
    nomad.purge(job);
    nomad.deploy(job);
}

fn run_batch_work(nomad: &Cluster) {
    let report = Job::from_file("batch", "report");
    nomad.submit(&report);
    nomad.api.put(&report.path("/dispatch"), &json!({}));
    let backup = Job::from_file("periodic", "backup");
    nomad.submit(&backup);
    nomad.api.put(&backup.path("/periodic/force"), &json!({}));

    let is_finished_child = |job: &&Value| job["ParentID"] != "" && job["Status"] == "dead";
    wait_for(
        "both batch runs to finish",
        || nomad.api.list("/v1/jobs"),
        |jobs| jobs.iter().filter(is_finished_child).count() == 2,
    );
}

fn is_running(allocation: &Value) -> bool {
    allocation["ClientStatus"] == "running"
}
