//! What Prometheus gets, and for how long.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    Cluster, Job, LATEST, Prometheus, Watchdog, promtool_check_metrics, wait_for,
};

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn prometheus_accepts_the_metrics_and_sees_a_first_restart() {
    let nomad = Cluster::start(LATEST);
    let watchdog = nomad.watchdog().watch();
    let prometheus = Prometheus::scraping(watchdog.address());
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    let increase = || {
        prometheus.query(
            r#"increase(nomad_watchdog_task_restarts_total{job_id="shop",cause="crash"}[5m])"#,
        )
    };
    wait_for("Prometheus to scrape the task", increase, |&value| value == Some(0.0));

    nomad.crash(&shop);

    wait_for("increase() to see the restart", increase, |&value| value >= Some(1.0));
    let metrics = watchdog.metrics();
    promtool_check_metrics(&metrics).expect_code(0);
    for list in ["/allocations", "/deployments"] {
        let objects = nomad.api.list(&shop.path(list));
        let id = objects[0]["ID"].as_str().unwrap();
        assert!(!metrics.text.contains(&id[..8]), "{id} is a label in {metrics:?}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn series_end_with_their_objects_on_1_4() {
    series_end_with_their_objects("1.4.9");
}

#[test]
#[ignore = "needs Nomad"]
fn series_end_with_their_objects_on_1_11() {
    series_end_with_their_objects("1.11.3");
}

fn series_end_with_their_objects(version: &'static str) {
    let mut nomad = Cluster::start(version);
    let [purged, collected] = ["purged", "collected"].map(Job::service);
    nomad.deploy(&purged);
    nomad.deploy(&collected);
    // Most of these deletions emit no event, so only listing again reveals them.
    let watchdog = nomad.watchdog().config("nomad.relist_interval = '2s'").watch();
    watchdog.wait_for_metric("allocations{state=running}", 2.0);

    nomad.purge(&purged);
    wait_for_series_to_end(&watchdog, &purged);
    assert!(watchdog.metrics().mentions("job_id", &collected.id));

    nomad.api.delete(&collected.path(""));
    let collect_garbage = || {
        nomad.api.put("/v1/system/gc", &json!({}));
        nomad.api.list("/v1/jobs")
    };
    wait_for("the job to be collected", collect_garbage, Vec::is_empty);
    wait_for_series_to_end(&watchdog, &collected);

    assert_eq!(watchdog.metrics().sum("nodes"), Some(1.0));
    nomad.clients[0].kill();
    nomad.api.put(&format!("/v1/node/{}/purge", nomad.node_id(0)), &json!({}));
    wait_for(
        "the node to go",
        || watchdog.metrics(),
        |metrics| metrics.sum("nodes").unwrap_or(0.0) == 0.0,
    );
}

#[test]
#[ignore = "needs Nomad"]
fn restoring_a_snapshot_ends_the_series_of_what_came_after_it() {
    const SNAPSHOT: &str = "/v1/operator/snapshot";
    let nomad = Cluster::start(LATEST);
    let [before, after] = ["before", "after"].map(Job::service);
    let watchdog = nomad.watchdog().watch();
    nomad.deploy(&before);
    let snapshot = nomad.api.request(Method::GET, SNAPSHOT).send().unwrap().bytes().unwrap();
    nomad.deploy(&after);
    nomad.scale(&before, "web", 2);
    watchdog.wait_for_metric("allocations{state=running}", 3.0);

    let restore = nomad.api.request(Method::PUT, SNAPSHOT).body(snapshot);
    restore.send().unwrap().error_for_status().unwrap();

    wait_for_series_to_end(&watchdog, &after);
    watchdog.wait_for_metric("allocations{job_id=before,state=running}", 1.0);
    assert!(watchdog.open_findings().is_empty(), "{:#?}", watchdog.open_findings());
}

#[track_caller]
fn wait_for_series_to_end(watchdog: &Watchdog, job: &Job) {
    let what = format!("the series of {} to end", job.id);
    wait_for(&what, || watchdog.metrics(), |metrics| !metrics.mentions("job_id", &job.id));
}
