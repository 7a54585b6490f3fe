//! What Prometheus gets, and for how long.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    Cluster, Job, LATEST, Metrics, Prometheus, StandIn, Watchdog, objects, promtool_check_metrics,
    wait_for,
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
    series_end_with_their_objects(LATEST);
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

#[test]
fn a_limit_on_series_drops_zeros_first_and_the_same_ones_each_time() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("broken");
    nomad.add_broken_job("shop");
    nomad.mend_job("shop");
    let limited = |limit| nomad.watchdog().config(&format!("metrics.max_series = {limit}"));
    let watchdog = limited(1000).watch();
    let mut restarted = objects::allocation("shop", 2);
    restarted["CreateTime"] = objects::nanoseconds(jiff::Timestamp::now()).into();
    restarted["TaskStates"]["app"]["Restarts"] = 1.into();
    nomad.put([("Allocation", restarted)]);
    let whole = watchdog.wait_for_metric("task_restarts_total", 1.0);
    assert_eq!(whole.sum("series_dropped_total"), Some(0.0));
    let about_jobs = |metrics: &Metrics| -> Vec<String> {
        metrics.text.lines().filter(|line| line.contains("job_id=")).map(Into::into).collect()
    };

    // Two each of incidents and findings, the one restart, and the first job's allocations.
    watchdog.reload(&limited(13), "success");

    let [first, second] = [watchdog.metrics(), watchdog.metrics()];
    assert_eq!(about_jobs(&first), about_jobs(&second));
    assert_eq!(about_jobs(&first).len(), 13, "{first:?}");
    for selector in ["findings", "incidents", "task_restarts_total", "feed_up", "leader"] {
        assert_eq!(first.sum(selector), whole.sum(selector), "{selector}");
    }
    assert_eq!(first.sum("allocations_desired"), Some(2.0));
    assert_eq!(first.sum("task_restarts_total{cause=oom}"), None);
    let [before, after] = [first, second].map(|it| it.sum("series_dropped_total").unwrap());
    assert_eq!(after - before, (about_jobs(&whole).len() - 13) as f64);
    watchdog.wait_to_log("raise metrics.max_series");
}

#[track_caller]
fn wait_for_series_to_end(watchdog: &Watchdog, job: &Job) {
    let what = format!("the series of {} to end", job.id);
    wait_for(&what, || watchdog.metrics(), |metrics| !metrics.mentions("job_id", &job.id));
}
