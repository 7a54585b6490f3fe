//! Reading all of a cluster, however awkward its contents.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::json;

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn small_pages_list_everything_though_tokens_loop_on_1_7() {
    let (nomad, jobs) = cluster_that_is_awkward_to_page("1.7.7");
    for list in ["jobs", "allocations", "deployments", "evaluations"] {
        assert!(tokens_loop(&nomad, list), "the {list} no longer provoke a loop");
    }
    small_pages_list_everything(&nomad, &jobs);
}

#[test]
#[ignore = "needs Nomad"]
fn small_pages_list_everything_though_tokens_loop_on_1_11() {
    let (nomad, jobs) = cluster_that_is_awkward_to_page(LATEST);
    assert!(tokens_loop(&nomad, "jobs"), "the jobs no longer provoke a loop");
    small_pages_list_everything(&nomad, &jobs);
}

/// Nomad compares page tokens as text, so `a-b.job` sorts before `a.job`, and before 1.10.1
/// index 100 sorts before 99. Either sends a reader back to a page that it has had.
fn cluster_that_is_awkward_to_page(version: &'static str) -> (Cluster, Vec<Job>) {
    let nomad = Cluster::start(version);
    let mut jobs = Vec::new();
    for namespace in ["a", "a-b"] {
        nomad.create_namespace(namespace);
        for id in ["one", "two", "three"] {
            let job = Job::service(id).in_namespace(namespace);
            nomad.submit(&job);
            jobs.push(job);
        }
        jobs.iter().for_each(|job| nomad.wait_until_deployed(job));
        raise_index_to(&nomad, 100);
    }
    (nomad, jobs)
}

fn raise_index_to(nomad: &Cluster, index: u64) {
    while nomad.api.get("/v1/namespace/a")["ModifyIndex"].as_u64().unwrap() < index {
        nomad.api.put(
            "/v1/namespace",
            &json!({"Name": "a", "Description": fastrand::u64(..).to_string()}),
        );
    }
}

fn tokens_loop(nomad: &Cluster, list: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut token = String::new();
    while seen.insert(token.clone()) {
        let request = nomad.api.request(Method::GET, &format!("/v1/{list}?namespace=*&per_page=2"));
        let page = request.query(&[("next_token", &token)]).send().unwrap();
        match page.headers().get("X-Nomad-NextToken") {
            Some(next) => token = next.to_str().unwrap().to_owned(),
            None => return false,
        }
    }
    true
}

fn small_pages_list_everything(nomad: &Cluster, jobs: &[Job]) {
    let command = nomad.watchdog().config("nomad.page_size = 2");
    command.check().expect_code(0);

    let metrics = command.watch().metrics();
    for Job { namespace, id, .. } in jobs {
        let job = format!("namespace={namespace},job_id={id}");
        for selector in [
            format!("allocations{{{job},state=running}}"),
            format!("deployment_status{{{job},status=successful}}"),
        ] {
            assert_eq!(metrics.sum(&selector), Some(1.0), "{selector} in {metrics:?}");
        }
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_job_of_several_megabytes_passes_through() {
    let nomad = Cluster::start(LATEST);
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    let watchdog = nomad.watchdog().watch();
    let reconnects = watchdog.metrics().sum("feed_reconnects_total");

    let mut job = nomad.api.get(&shop.path(""));
    let template = json!({"DestPath": "local/large", "EmbeddedTmpl": "x".repeat(5_000_000)});
    job["TaskGroups"][0]["Tasks"][0]["Templates"] = json!([template]);
    nomad.api.put("/v1/jobs", &json!({"Job": job}));
    nomad.wait_until_deployed(&shop);
    nomad.crash(&shop);

    watchdog.wait_for_finding("unexpected_restart/crash");
    let metrics = watchdog.wait_for_metric("allocation_replacements_total{cause=job_update}", 1.0);
    assert_eq!(metrics.sum("feed_reconnects_total"), reconnects);
    nomad.watchdog().watch().wait_for_metric("allocations{job_id=shop,state=running}", 1.0);
}
