//! Streams, proxies and receivers that misbehave, played by stand-ins.

use std::{
    future::pending,
    sync::{Arc, Mutex},
};

use axum::{Router, http::StatusCode, response::Redirect};
use serde_json::{Value, json};

use crate::support::{HttpServer, Relay, StandIn, Watchdog, WatchdogCommand, Webhook, wait_for};

const RESTARTS: &str = "task_restarts_total";

fn job(id: &str) -> Value {
    json!({
        "ID": id, "Namespace": "default", "Type": "service",
        "CreateIndex": 1, "ModifyIndex": 1, "JobModifyIndex": 1,
        "TaskGroups": [{"Name": "web", "Count": 1, "Tasks": [{"Name": "app"}]}],
    })
}

fn allocation(number: u32, index: u64, restarts: u32) -> Value {
    json!({
        "ID": format!("{number:08x}-0000-0000-0000-000000000000"),
        "Namespace": "default", "JobID": "shop", "TaskGroup": "web",
        "DesiredStatus": "run", "ClientStatus": "running",
        "TaskStates": {"app": {"Restarts": restarts}},
        "CreateIndex": 2, "ModifyIndex": index,
    })
}

fn frame(index: u64, events: &[(&str, Value)]) -> String {
    let event =
        |(topic, object): &(&str, Value)| json!({"Topic": topic, "Payload": {*topic: object}});
    let events: Vec<_> = events.iter().map(event).collect();
    format!("{}\n", json!({"Index": index, "Events": events}))
}

/// A frame in which the shop's allocation has restarted `restarts` times in all.
fn restart(index: u64, restarts: u32) -> String {
    frame(index, &[("Allocation", allocation(1, index, restarts))])
}

fn shop() -> StandIn {
    let nomad = StandIn::start();
    nomad.script(|script| {
        script.jobs = vec![job("shop")];
        script.allocations = vec![allocation(1, 10, 0)];
    });
    nomad
}

/// The watchdog has streamed the first restart, at index 20.
fn shop_after_one_restart() -> (StandIn, Watchdog) {
    let nomad = shop();
    let watchdog = nomad.watchdog().watch();
    nomad.script(|script| (script.index, script.allocations) = (20, vec![allocation(1, 20, 1)]));
    nomad.send(&restart(20, 1));
    watchdog.wait_for_metric(RESTARTS, 1.0);
    (nomad, watchdog)
}

#[test]
fn a_subscription_answered_with_200_and_silence_is_blindness() {
    let nomad = shop();
    nomad.script(|script| script.greeting.clear());
    let watchdog = nomad.watchdog().start();
    nomad.wait_for_subscription(1);
    nomad.script(|script| script.greeting = "{}\n".into());

    watchdog.wait_for_blindness("no heartbeat");
    watchdog.wait_until_ready();
    nomad.send(&restart(20, 1));
    watchdog.wait_for_metric(RESTARTS, 1.0);
}

fn resumes_without_a_relist_after(last_words: &str) {
    let (nomad, watchdog) = shop_after_one_restart();
    nomad.script(|script| script.greeting = format!("{{}}\n{}{}", restart(20, 1), restart(30, 2)));
    nomad.send(last_words);
    nomad.end_streams();

    assert_eq!(nomad.wait_for_subscription(2).parameter("index"), Some("20"));
    let metrics = watchdog.wait_for_metric(RESTARTS, 2.0);
    assert_eq!(metrics.sum("feed_gaps_total"), Some(0.0));
    assert_eq!(metrics.sum("feed_relists_total"), Some(1.0));
    assert_eq!(metrics.sum("feed_malformed_total"), Some(0.0));
    assert_eq!(watchdog.blindness_warnings(), [""; 0]);
}

#[test]
fn a_stream_cut_inside_a_frame_resumes_without_a_relist() {
    resumes_without_a_relist_after(&restart(30, 2)[..100]);
}

#[test]
fn a_stream_ended_by_error_text_resumes_without_a_relist() {
    resumes_without_a_relist_after("subscription closed by server, client should resubscribe");
}

fn a_relist_fills_the_gap_when_resumed_with(frames: &str) {
    let (nomad, watchdog) = shop_after_one_restart();
    nomad.script(|script| {
        (script.index, script.allocations) = (30, vec![allocation(1, 30, 2)]);
        script.greeting += frames;
    });
    nomad.end_streams();

    watchdog.wait_for_metric("feed_gaps_total", 1.0);
    watchdog.wait_for_metric("feed_relists_total", 2.0);
    watchdog.wait_for_metric(RESTARTS, 2.0);
    watchdog.wait_for_metric("feed_up", 1.0);
}

#[test]
fn a_stream_that_resumes_at_a_higher_index_causes_a_relist() {
    a_relist_fills_the_gap_when_resumed_with(&frame(40, &[]));
}

#[test]
fn a_stream_that_resumes_with_nothing_causes_a_relist() {
    a_relist_fills_the_gap_when_resumed_with("");
}

#[test]
fn replayed_events_count_nothing_twice_and_bring_nothing_back() {
    let (nomad, watchdog) = shop_after_one_restart();
    let long_deleted = frame(6, &[("Allocation", allocation(2, 6, 5))]);
    nomad.script(|script| {
        script.greeting += &[restart(5, 0), long_deleted, restart(20, 1), frame(21, &[])].concat();
    });
    nomad.end_streams();

    watchdog.wait_for_metric("feed_index", 21.0);
    nomad.send(&frame(22, &[("Job", job("last"))]));
    let metrics = watchdog.wait_for_metric("allocations_desired{job_id=last}", 1.0);
    assert_eq!(metrics.sum(RESTARTS), Some(1.0));
    assert_eq!(metrics.sum("allocations{state=running}"), Some(1.0));
}

#[test]
#[ignore = "takes a minute"]
fn a_stream_of_only_heartbeats_is_replaced_while_lists_fill_in() {
    let nomad = shop();
    let watchdog = nomad.watchdog().watch();
    let move_on = || {
        nomad.script(|script| {
            script.index += 1;
            script.allocations = vec![allocation(1, script.index, 1)];
        });
        nomad.send("{}\n");
    };
    let restarts = || (move_on(), watchdog.metrics().sum(RESTARTS)).1;
    wait_for("a list to show the restart", restarts, |&count| count == Some(1.0));
    let warnings = || (move_on(), watchdog.blindness_warnings()).1;
    wait_for("the stream to be given up", warnings, |all| all.concat().contains("no longer"));

    nomad.wait_for_subscription(2);
    assert_eq!(watchdog.wait_for_metric("feed_up", 1.0).sum(RESTARTS), Some(1.0));
}

#[test]
fn a_malformed_event_costs_its_neighbour_nothing_and_is_not_quoted() {
    let nomad = shop();
    let watchdog = nomad.watchdog().watch();
    let mut malformed = job("odd");
    malformed["Version"] = "hunter2".into();
    nomad.send(&frame(20, &[("Job", malformed), ("Allocation", allocation(1, 20, 1))]));

    watchdog.wait_for_metric(RESTARTS, 1.0);
    watchdog.wait_for_metric("feed_malformed_total", 1.0);
    let log = watchdog.stop_with(nix::sys::signal::SIGTERM).stderr;
    assert!(log.contains("could not be read") && !log.contains("hunter2"), "{log}");
}

#[test]
fn a_frame_of_20_megabytes_is_read_whole() {
    let nomad = shop();
    let watchdog = nomad.watchdog().watch();
    let mut large = job("large");
    large["Meta"] = json!({"ballast": "x".repeat(20 << 20)});
    nomad.send(&frame(20, &[("Job", large), ("Allocation", allocation(1, 20, 1))]));

    let metrics = watchdog.wait_for_metric(RESTARTS, 1.0);
    assert_eq!(metrics.sum("allocations_desired{job_id=large}"), Some(1.0));
    assert_eq!(metrics.sum("feed_reconnects_total"), Some(0.0));
}

#[test]
fn a_redirect_is_explained_and_the_token_does_not_follow_it() {
    let elsewhere = Relay::dead_end();
    let target = format!("{}/login?session=hunter2", elsewhere.url());
    let proxy =
        HttpServer::start(Router::new().fallback(async move || Redirect::temporary(&target)));

    let outcome = WatchdogCommand::new(&proxy.url()).env("NOMAD_TOKEN", "secret").check();
    let message = &outcome.expect_code(2).stderr;
    assert!(message.contains(&format!("redirects to {}", elsewhere.url())), "{message}");
    assert!(!message.contains("hunter2"), "{message}");
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_proxy_that_wants_a_login_is_not_blamed_on_the_token() {
    let challenge = (StatusCode::UNAUTHORIZED, [("WWW-Authenticate", "Basic realm=\"nomad\"")]);
    let proxy = HttpServer::start(Router::new().fallback(async move || challenge));

    let outcome = WatchdogCommand::new(&proxy.url()).env("NOMAD_TOKEN", "secret").check();
    let message = &outcome.expect_code(2).stderr;
    assert!(message.contains("NOMAD_HTTP_AUTH") && !message.contains("token"), "{message}");
}

#[test]
fn every_request_carries_the_path_prefix_login_token_and_region() {
    let nomad = shop();
    let address = nomad.url().replace("://", "://me:hunter2@") + "/behind/proxy/";
    let command = WatchdogCommand::new(&address).env("NOMAD_TOKEN", "secret");
    let watchdog = command.env("NOMAD_REGION", "north").watch();
    nomad.send(&restart(20, 1));

    let finding = watchdog.wait_for_finding("unexpected_restart/unknown");
    assert!(finding.url.unwrap().starts_with(&format!("{}/behind/proxy/ui/", nomad.url())));
    for request in nomad.requests() {
        assert!(request.uri.path().starts_with("/behind/proxy/v1/"), "{request:?}");
        assert_eq!(request.headers["Authorization"], "Basic bWU6aHVudGVyMg==");
        assert_eq!(request.headers["X-Nomad-Token"], "secret");
        assert_eq!(request.parameter("region"), Some("north"));
    }
    let log = watchdog.stop_with(nix::sys::signal::SIGTERM).stderr;
    assert!(!log.contains("hunter2") && !log.contains("secret"), "{log}");
}

#[test]
fn relists_fetch_each_job_once_a_few_at_a_time_and_no_allocation() {
    let nomad = shop();
    nomad.script(|script| {
        script.jobs.extend((1..40).map(|number| job(&format!("job-{number}"))));
        script.allocations = (0..500).map(|number| allocation(number, 10, 0)).collect();
    });
    let watchdog = nomad.watchdog().config("nomad.relist_interval = '1s'").watch();
    let relists = || watchdog.metrics().sum("feed_relists_total");
    wait_for("two more listings", relists, |&count| count >= Some(3.0));

    let requests = nomad.requests();
    let under = |path| requests.iter().filter(|each| each.uri.path().starts_with(path)).count();
    assert_eq!((under("/v1/job/"), under("/v1/allocation/")), (40, 0));
    assert_eq!(watchdog.metrics().sum("allocations{state=running}"), Some(500.0));
    // Four for the listing, and the query that waits for new namespaces.
    assert!(nomad.most_requests_at_once() <= 5, "{}", nomad.most_requests_at_once());
}

fn receiver_config(name: &str, server: &HttpServer) -> String {
    format!("[[receivers]]\nname = '{name}'\nkind = 'webhook'\nurl = '{}'", server.url())
}

#[test]
fn a_webhook_that_answers_503_is_sent_the_same_findings_again() {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&bodies);
    let receiver = HttpServer::start(Router::new().fallback(async move |body: String| {
        let mut kept = kept.lock().unwrap();
        kept.push(body);
        if kept.len() == 1 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    }));
    let nomad = shop();
    let watchdog = nomad.watchdog().config(&receiver_config("flaky", &receiver)).watch();
    nomad.send(&restart(20, 1));

    let metrics = watchdog.wait_for_metric("notifications_total{outcome=delivered}", 1.0);
    assert_eq!(metrics.sum("notifications_owed"), Some(0.0));
    let bodies = bodies.lock().unwrap();
    assert!(bodies.len() == 2 && bodies[0] == bodies[1], "{bodies:#?}");
}

#[test]
fn a_webhook_that_hangs_does_not_hold_up_another() {
    let (hanging, webhook) =
        (HttpServer::start(Router::new().fallback(pending::<()>)), Webhook::start());
    let nomad = shop();
    let command = nomad.watchdog().config(&receiver_config("hanging", &hanging));
    let watchdog = command.config(&webhook.receiver_config()).watch();
    nomad.send(&restart(20, 1));

    webhook.wait_for("firing", "unexpected_restart/unknown");
    let metrics = watchdog.metrics();
    assert_eq!(metrics.sum("notifications_owed{receiver=hanging}"), Some(1.0));
    // Its first attempt has not even timed out.
    assert_eq!(metrics.sum("notifications_total{receiver=hanging}"), Some(0.0));
}
