//! The OpenAPI description, against what real watchdogs answer during real incidents.

use std::{collections::BTreeMap, fs, process::Command};

use reqwest::{Method, redirect::Policy};
use serde_json::{Value, json};

use crate::support::{
    API_TOKEN, Cluster, Job, LATEST, Relay, Watchdog, WatchdogCommand, Webhook, http_client,
    repository, run, scratch_dir, wait_for,
};

const CONFIG: &str = "ha.enabled = true
    checks.requests_per_second = 0
    evidence.logs = ['default/import']
    thresholds.deployment_quiet = '1s'
    remediation = { mode = 'dry_run', jobs = ['default/*'], actions = ['fail_unplaced'] }";
const EVENTS: &str = "/api/v1/events";

#[derive(Default)]
struct Exchanges(Vec<Value>);

impl Exchanges {
    fn ask(&mut self, watchdog: &Watchdog, method: Method, target: &str, body: Value) -> Value {
        let client = http_client().redirect(Policy::none()).build().unwrap();
        let mut request =
            client.request(method.clone(), watchdog.url() + target).bearer_auth(API_TOKEN);
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.send().unwrap();
        let headers: BTreeMap<_, _> = (response.headers().iter())
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()))
            .collect();
        let (status, text) = (response.status().as_u16(), response.text().unwrap());
        self.0.push(json!({
            "method": method.as_str().to_lowercase(), "target": target, "request": body,
            "status": status, "headers": headers, "body": text,
        }));
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// With each method on each route, so that one that is not described shows.
    fn ask_everything(&mut self, watchdog: &Watchdog) {
        for route in routes() {
            for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
                if (&*route, &method) != (EVENTS, &Method::GET) {
                    self.ask(watchdog, method, &route.replace("{id}", "none"), Value::Null);
                }
            }
        }
    }

    fn differences_from(&self, description: &str) -> String {
        let directory = scratch_dir();
        let files = ["openapi.yaml", "exchanges.json"].map(|name| directory.path().join(name));
        fs::write(&files[0], description).unwrap();
        fs::write(&files[1], json!(self.0).to_string()).unwrap();
        let checker = repository().join("tests/support/check-openapi.js");
        run(Command::new("node").arg(checker).args(files)).expect_code(0).stdout
    }
}

/// From the source, since a router cannot be asked.
fn routes() -> Vec<String> {
    let source = fs::read_to_string(repository().join("src/api/mod.rs")).unwrap();
    let calls = source.split(".route(").skip(1);
    calls.map(|call| call.split('"').nth(1).unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs Nomad and Node.js"]
fn the_description_is_valid_and_names_exactly_the_routes_and_fields_that_there_are() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN).config(CONFIG);
    let command = command.config(&webhook.receiver_config());
    let (leader, mut exchanges) = (command.watch(), Exchanges::default());
    let mut events = leader.events();
    let backup = Job::from_file("periodic", "backup");
    nomad.submit(&backup);
    nomad.force(&backup);
    nomad.submit(&Job::checked("search"));
    let import = Job::batch("import");
    nomad.submit(&import.with("script", "echo no input; exit 2"));
    let billing = Job::service("billing");
    nomad.deploy(&billing);
    nomad.crash(&billing);
    let gate = nomad.path("gate").display().to_string();
    let shop = Job::from_file("mendable", "shop").with("gate_file", gate);
    nomad.deploy(&shop);
    nomad.submit(&shop.with("release", 2).with("datacenter", "x"));
    leader.wait_for_finding("unexpected_restart/crash");
    leader.wait_to_decide("fail_unplaced dry_run", "");
    leader.wait_for_metric("batch_runs_total{outcome=succeeded}", 1.0);
    leader.wait_for_metric("allocation_checks{state=unknown}", 1.0);
    leader.wait_for_metric("servers{state=healthy}", 1.0);
    leader.wait_for_unjudged("service_unhealthy");
    webhook.wait_to_hear("opened import");
    nomad.submit(&import);
    webhook.wait_to_hear("resolved import");
    let ended = || leader.json_of("/api/v1/incidents?job=import&state=ended");
    wait_for("the history to have its end", ended, |it| it["incidents"][0].is_object());

    let mut ask = |method, target: &str, body| exchanges.ask(&leader, method, target, body);
    let silence = json!({"matchers": {"job": "billing"}, "duration": "1h", "comment": "known"});
    let id = ask(Method::POST, "/api/v1/silences", silence)["id"].as_str().unwrap().to_owned();
    let until = json!({
        "matchers": {"node": ["a", "b"]}, "ends_at": "2200-01-01T00:00:00Z",
        "comment": "spare", "created_by": "ops",
    });
    ask(Method::POST, "/api/v1/silences", until);
    events.wait_for("update", |finding| finding["silenced_by"] == id);
    let crash = leader.wait_for_finding("unexpected_restart/crash").id;
    let ack = format!("/api/v1/incidents/{crash}/ack");
    ask(Method::POST, &ack, json!({"by": "ops", "comment": "looking"}));
    events.wait_for("update", |finding| finding["acknowledged_by"] == "ops");
    ask(Method::DELETE, &ack, json!({"by": "ops", "comment": "going home"}));
    let later = json!({
        "matchers": {"id": crash}, "starts_at": "2200-01-01T00:00:00Z", "until_resolved": true,
        "comment": "known",
    });
    let later = ask(Method::POST, "/api/v1/silences", later)["id"].as_str().unwrap().to_owned();
    ask(Method::DELETE, "/api/v1/remediation/halt", json!({"by": "ops", "comment": "go"}));
    ask(Method::POST, "/api/v1/remediation/halt", json!({"by": "ops", "comment": "wait"}));
    for target in [
        "status",
        "jobs?search=s&limit=5",
        "job?job=billing&namespace=default",
        "job?job=backup",
        "job?job=search",
        "job?job=no",
        "node?node=client-0",
        "timeline?job=billing",
        "runs?job=backup",
        "report?format=csv",
    ] {
        ask(Method::GET, &format!("/api/v1/{target}"), Value::Null);
    }
    let past = ask(Method::GET, "/api/v1/incidents?job=import", Value::Null);
    let incident = past["incidents"][0]["id"].as_str().unwrap();
    ask(Method::GET, &format!("/api/v1/incidents/{incident}"), Value::Null);
    ask(Method::DELETE, &format!("/api/v1/silences/{id}"), Value::Null);
    ask(Method::GET, "/api/v1/silences", Value::Null);
    ask(Method::DELETE, &format!("/api/v1/silences/{later}"), Value::Null);
    exchanges.ask_everything(&leader);
    exchanges.0.push(json!({
        "method": "get", "target": EVENTS, "status": 200, "body": events.text,
        "headers": {"content-type": "text/event-stream"},
    }));

    let standby = command.start();
    wait_for("the standby to be ready", || standby.status_of("/readyz"), |&status| status == 200);
    exchanges.ask_everything(&standby);
    let nowhere = Relay::dead_end();
    let without_token = WatchdogCommand::new(nowhere.url()).start();
    exchanges.ask_everything(&without_token);
    let copy = json!({"url": nowhere.url(), "proofs": ""});
    exchanges.ask(&without_token, Method::POST, "/api/v1/copies", copy);

    let description = leader.text_of("/api/v1/openapi.yaml");
    assert_eq!(exchanges.differences_from(&description), "");
    let outdated = description.replace("rollouts_total", "total_rollouts");
    let differences = exchanges.differences_from(&outdated);
    assert!(
        differences.contains("never seen") && differences.contains("additional"),
        "{differences}"
    );
}
