//! What a later Nomad might send, and input past the limits in docs/limits.md.

use std::io::Write;

use axum::{Router, body::Bytes, http::Uri, response::IntoResponse};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::support::{HttpServer, StandIn, WatchdogCommand, objects};

const RESTARTS: &str = "task_restarts_total";
const MEBIBYTES_PAST_THE_LIMIT: usize = 257;

fn shop() -> (StandIn, Value) {
    let (nomad, allocation) = (StandIn::healthy(), objects::allocation("shop", 0));
    nomad.put([("Job", objects::job("shop", 1)), ("Allocation", allocation.clone())]);
    (nomad, allocation)
}

fn restarted(allocation: &Value, times: u32) -> Value {
    let mut allocation = allocation.clone();
    allocation["TaskStates"]["app"]["Restarts"] = times.into();
    allocation
}

#[test]
fn a_later_nomad_stops_nothing_and_raises_no_alarm() {
    let (nomad, mut allocation) = shop();
    allocation["ClientStatus"] = "hibernating".into();
    allocation["DeploymentStatus"] = "healthy".into();
    allocation["NextAllocation"] = Value::Null;
    nomad.put([("Allocation", allocation.clone())]);
    nomad.script(|script| {
        script.greeting = "{\"Server\":\"a\"}\n".into();
        script.nodes = vec![json!("gone"), json!({"ID": 7}), objects::node("sound")];
    });
    let watchdog = nomad.watchdog().watch();
    assert_eq!(watchdog.metrics().sum("allocations{state=running}"), Some(1.0));
    assert_eq!(watchdog.open_findings().len(), 0);

    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let events = [
        r#"{"Topic":"Variable","Type":7,"Payload":"sealed"}"#.into(),
        r#"{"Payload":{"Node":{"ID":tru}}}"#.into(),
        format!(r#"{{"Payload":{{"Job":{{"ID":"deep","Namespace":"default","New":{deep}}}}}}}"#),
        format!(r#"{{"Topic":"Deep","Payload":{{"Deep":{deep}}}}}"#),
        json!({"Type": "Thawed", "Payload": {"Allocation": restarted(&allocation, 1)}}).to_string(),
    ];
    nomad.send(&format!("{{\"Index\":99,\"Shard\":[],\"Events\":[{}]}}\n", events.join(",")));

    let metrics = watchdog.wait_for_metric(RESTARTS, 1.0);
    assert_eq!(metrics.sum("feed_malformed_total"), Some(6.0));
    assert_eq!(metrics.sum("feed_gaps_total"), Some(0.0));
    assert_eq!(metrics.sum("feed_reconnects_total"), Some(0.0));
}

#[test]
fn an_oversized_frame_causes_one_relist_and_is_not_asked_for_again() {
    // Built first, since a list that stays ahead of the stream draws a second subscription.
    let oversized = "x".repeat(MEBIBYTES_PAST_THE_LIMIT << 20) + "\n";
    let (nomad, allocation) = shop();
    let watchdog = nomad.watchdog().watch();
    nomad.put([("Allocation", restarted(&allocation, 1))]);
    watchdog.wait_for_metric(RESTARTS, 1.0);

    nomad.script(|script| {
        script.index += 1;
        script.allocations[0] = restarted(&script.allocations[0], 2);
        script.allocations[0]["ModifyIndex"] = script.index.into();
    });
    nomad.send(&oversized);
    watchdog.wait_to_log("a frame of over 256 MiB");
    watchdog.wait_for_metric(RESTARTS, 2.0);
    let metrics = watchdog.wait_for_metric("feed_up", 1.0);
    assert_eq!(metrics.sum("feed_relists_total"), Some(2.0));
    assert_eq!(metrics.sum("feed_reconnects_total"), Some(0.0));

    // Resuming at the last frame that was read would bring the oversized one back.
    nomad.end_streams();
    assert_eq!(nomad.wait_for_subscription(2).parameter("index"), Some(&*i64::MAX.to_string()));
    nomad.put([("Allocation", restarted(&allocation, 3))]);
    watchdog.wait_for_metric(RESTARTS, 3.0);
}

/// The start of a gzip stream: one mebibyte, compressed once and repeated.
fn bomb() -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    let mut mebibyte = || {
        gzip.write_all(&[b'x'; 1 << 20]).and_then(|()| gzip.flush()).unwrap();
        std::mem::take(gzip.get_mut())
    };
    [mebibyte(), mebibyte().repeat(MEBIBYTES_PAST_THE_LIMIT)].concat()
}

/// A Nomad with one job, that answers the request for `path` with the bomb.
fn bombed_at(path: &'static str) -> HttpServer {
    let bomb = Bytes::from(bomb());
    HttpServer::start(Router::new().fallback(async move |uri: Uri| match uri.path() {
        asked if asked == path => ([("Content-Encoding", "gzip")], bomb).into_response(),
        "/v1/namespaces" => r#"[{"Name":"default"}]"#.into_response(),
        "/v1/jobs" => r#"[{"ID":"vast","Namespace":"default"}]"#.into_response(),
        _ => "[]".into_response(),
    }))
}

#[test]
fn an_answer_that_unpacks_past_the_limit_is_refused() {
    let outcome = WatchdogCommand::new(&bombed_at("/v1/allocations").url()).check();
    let message = &outcome.expect_code(2).stderr;
    assert!(message.contains("/v1/allocations") && message.contains("over 256 MiB"), "{message}");
}

#[test]
fn a_job_too_large_to_fetch_costs_the_listing_nothing_else() {
    let outcome = WatchdogCommand::new(&bombed_at("/v1/job/vast").url()).check();
    let message = &outcome.expect_code(0).stderr;
    assert!(message.contains("/v1/job/vast") && message.contains("over 256 MiB"), "{message}");
}

#[test]
fn a_capture_that_unpacks_past_the_limit_is_refused() {
    let capture = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&capture, bomb()).unwrap();
    let command = WatchdogCommand::new("http://127.0.0.1:1");
    let outcome = command.run(&["replay", capture.path().to_str().unwrap()]);
    let message = &outcome.expect_code(2).stderr;
    assert!(message.contains("line 1: a frame of over 256 MiB"), "{message}");
}
