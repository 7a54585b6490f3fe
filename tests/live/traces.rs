//! Real deployments, as the traces that a collector gets.

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Cluster, Collector, Job, LATEST, Span, Ward, in_wards, objects};

#[test]
#[ignore = "needs Nomad"]
fn deployments_are_traced_on_1_7_which_does_not_date_them() {
    deployments_are_traced("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn deployments_are_traced_on_the_latest() {
    deployments_are_traced(LATEST);
}

fn deployments_are_traced(version: &'static str) {
    let nomad = Cluster::builder(version).acls().start();
    in_wards(
        &nomad,
        version,
        &[
            ("rollout", a_rollout_is_one_waterfall_across_a_restart_of_the_watchdog),
            ("stall", a_stall_is_told_at_once_and_its_remedy_with_the_failure),
            ("unhealthy", an_allocation_that_fails_is_an_error_with_its_cause),
        ],
    );
}

fn trace_id(deployment: &Value) -> String {
    deployment["ID"].as_str().unwrap().replace('-', "")
}

fn trace_of(collector: &Collector, deployment: &Value) -> Vec<Span> {
    collector.wait_for_trace("the deployment's trace", |root| root.trace == trace_id(deployment))
}

fn a_rollout_is_one_waterfall_across_a_restart_of_the_watchdog(ward: &Ward) {
    const SECRET: &str = "hunter2";
    let (nomad, collector) = (ward.nomad, Collector::start());
    let job = Job::service("api").in_namespace(&ward.shop.namespace).with("count", 2);
    nomad.deploy(&job);
    let command = collector.receive_from(ward.command("off", &["read"], ""));
    let watchdog = command.watch();

    // The canary's health is a person's call, which leaves time for it to be killed.
    let job = job.with("canary", 1).with("release", SECRET).with("health_check", "manual");
    nomad.submit(&job);
    nomad.wait_until_running(&job, 3);
    let deployment = nomad.wait_for_deployment(&job, "begin", |_| true);
    let canary = &deployment["TaskGroups"]["web"]["PlacedCanaries"][0];
    let path = ward.path(&format!("client/allocation/{}/signal", canary.as_str().unwrap()));
    nomad.api.put(&path, &json!({"Signal": "SIGKILL", "Task": "app"}));
    watchdog.wait_for_metric("task_restarts_total", 1.0);
    watchdog.stop_with(Signal::SIGTERM).expect_code(0);

    let watchdog = command.watch();
    nomad.wait_until_running(&job, 3);
    ward.by_hand("allocation-health", &deployment, json!({"HealthyAllocationIDs": [canary]}));
    ward.by_hand("promote", &deployment, json!({"All": true}));
    let is_second = |it: &Value| it["JobVersion"] == 1 && it["ID"] != *canary;
    nomad.wait_for_allocations(&job, 1, is_second);
    let allocations = || nomad.api.list(&job.path("/allocations"));
    let second = &allocations().into_iter().find(is_second).unwrap()["ID"];
    ward.by_hand("allocation-health", &deployment, json!({"HealthyAllocationIDs": [second]}));

    let trace = trace_of(&collector, &deployment);
    let names: Vec<&str> = trace.iter().map(|span| &*span.name).collect();
    let expected =
        ["deployment rollout/api", "group web", "allocation web[0]", "allocation web[1]"];
    assert_eq!(names, expected);
    assert_eq!(trace[0].attributes["nomad.deployment.status"], "successful");
    assert!(trace.iter().all(|span| span.error.is_none()), "{trace:#?}");
    for (span, id) in trace[2..].iter().zip([canary, second]) {
        let truth = allocations().into_iter().find(|it| it["ID"] == *id).unwrap();
        let healthy_at = truth["DeploymentStatus"]["Timestamp"].as_str().unwrap();
        assert_eq!(span.attributes["nomad.allocation.id"], *id);
        assert_eq!(span.attributes["nomad.allocation.canary"], id == canary);
        assert_eq!(span.attributes["nomad.node.name"], truth["NodeName"]);
        assert_eq!(span.start, truth["CreateTime"]);
        assert_eq!(i128::from(span.end), healthy_at.parse::<Timestamp>().unwrap().as_nanosecond());
    }
    assert_eq!(trace[2].event("restart").attributes["nomad_watchdog.cause"], "operator");
    assert!([trace[2].end, trace[1].event("promotion").at, trace[3].start].is_sorted());

    // Neither the first version, which is history, nor this one again.
    watchdog.wait_until_saved();
    watchdog.stop_with(Signal::SIGTERM).expect_code(0);
    let started_at = objects::nanoseconds(Timestamp::now()).unsigned_abs();
    let watchdog = command.watch();
    collector.wait_for_trace("the last relist", |root| root.start > started_at);
    watchdog.stop_with(Signal::SIGTERM).expect_code(0);
    let spans = collector.spans();
    assert_eq!(spans.iter().filter(|span| span.name == expected[0]).count(), 1);
    assert!(collector.calls().iter().all(|call| !call.body.contains(SECRET)));
}

fn a_stall_is_told_at_once_and_its_remedy_with_the_failure(ward: &Ward) {
    let collector = Collector::start();
    ward.nomad.deploy(&ward.shop);
    let _watchdog = collector.receive_from(ward.enforcing("actions = ['fail_unplaced']")).watch();
    let deployment = ward.submit_unplaceable();

    let unfinished = collector.wait_for_root("deployment stall/shop (unfinished)");
    let stall = &unfinished[0].event("stall").attributes;
    assert_eq!(stall["nomad_watchdog.reason"], "unplaced");
    assert_eq!(unfinished[0].error.as_deref(), stall["nomad_watchdog.summary"].as_str());
    assert_eq!(unfinished[0].links, [trace_id(&deployment)]);

    let action = &collector.wait_for_root("action fail_unplaced")[0];
    assert_eq!(action.attributes["nomad_watchdog.outcome"], "accepted");
    assert_eq!(action.links, [trace_id(&deployment)]);

    let trace = trace_of(&collector, &deployment);
    let error = trace[0].error.as_deref();
    assert_eq!(error, Some("it was marked as failed; rolled back to version 0"));
    assert_eq!(trace[0].event("stall").at, unfinished[0].event("stall").at);
    assert_eq!(trace[0].event("remediation").attributes["nomad_watchdog.outcome"], "attempted");
    assert_eq!(trace[1].error.as_deref(), Some("0 of 2 healthy"));
}

fn an_allocation_that_fails_is_an_error_with_its_cause(ward: &Ward) {
    let collector = Collector::start();
    let _watchdog = collector.receive_from(ward.command("off", &["read"], "")).watch();
    let shop = ward.shop.with("health_check", "manual").with("reschedule_delay", "1h");
    ward.nomad.submit(&shop);
    ward.nomad.wait_for_allocations(&shop, 2, |it| it["TaskStates"]["app"]["State"] == "running");
    ward.kill(|it| it["Name"] == "shop.web[0]");
    let deployment = ward.nomad.wait_for_deployment(&shop, "begin", |_| true);
    ward.by_hand("fail", &deployment, json!({}));

    let trace = trace_of(&collector, &deployment);
    let span = |name| trace.iter().find(|span| span.name == name).unwrap();
    let (dead, unjudged) = (span("allocation web[0]"), span("allocation web[1]"));
    assert!(dead.error.as_ref().unwrap().starts_with("task app failed after"), "{dead:#?}");
    assert_eq!((&unjudged.error, unjudged.end), (&None, trace[0].end));
    assert_eq!(unjudged.attributes["nomad.allocation.outcome"], "running");
}
