//! What a standby passes on to the leader, and what it keeps back.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect};
use nix::sys::signal::SIGTERM;
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{Cluster, HttpServer, LATEST, Relay, Watchdog, WatchdogCommand, wait_for};

const TOKENS: &str = "api.token = 'write'\napi.read_token = 'read'";
const PROTECTED: &str = "api.protect_reads = true";

fn standby(command: &WatchdogCommand) -> Watchdog {
    let standby = command.start();
    wait_for("it to stand by", || standby.status_of("/readyz"), |&status| status == 200);
    standby
}

#[track_caller]
fn expect(request: RequestBuilder, status: u16, text: &str) {
    let response = request.send().unwrap();
    assert!(!response.headers().contains_key("Location"));
    let (actual, body) = (response.status(), response.text().unwrap());
    assert!(actual == status && body.contains(text), "{actual}: {body}");
}

#[test]
#[ignore = "needs Nomad"]
fn a_standby_answers_as_the_leader_does_and_is_careful_what_it_passes_on() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let shard = |name| nomad.watchdog().config(&format!("ha.enabled = true\nha.shard = '{name}'"));
    answers_as_the_leader_does(&shard("main"));
    is_careful_with_what_answers_at_the_leaders_address(&shard("other"));
}

fn answers_as_the_leader_does(command: &WatchdogCommand) {
    let leader = command.clone().config(TOKENS).watch();
    // The leader would let anyone on loopback read.
    let standby = standby(&command.clone().config(TOKENS).config(PROTECTED));
    let get = |path: &str| standby.request(Method::GET, &format!("/api/v1/{path}"));
    expect(standby.request(Method::GET, "/"), 200, "page/main.js");
    expect(get("findings"), 401, "needs the API token");
    expect(get("findings").bearer_auth("read"), 200, "findings");
    expect(get("jobs?limit=many").bearer_auth("read"), 400, "limit");
    expect(get("incidents/none").bearer_auth("read"), 404, "error");
    let csv = get("report?format=csv").bearer_auth("read").send().unwrap();
    assert!(csv.headers()["Content-Type"].to_str().unwrap().starts_with("text/csv"));
    expect(standby.request(Method::GET, "/metrics").bearer_auth("read"), 200, "_leader 0");

    // As a browser sends it through a load balancer.
    let mut events = standby.events_with("read");
    let add = |origin: &str| {
        let silence = json!({"matchers": {"job": "shop"}, "duration": "1h", "comment": "moving"});
        let request = standby.request(Method::POST, "/api/v1/silences").json(&silence);
        request.header("Host", "watchdog.test").header("Origin", origin)
    };
    expect(add("https://watchdog.test").bearer_auth("read"), 403, "only reads");
    expect(add("https://other.test").bearer_auth("write"), 403, "another origin");
    assert_eq!(leader.metrics().sum("silences"), Some(0.0));
    expect(add("https://watchdog.test").bearer_auth("write"), 201, "moving");
    events.wait_for("status", |it| it["silences"][0]["comment"] == "moving");

    // Only the standby's own reload takes the read token away.
    let mut other_events = standby.events_with("write");
    standby.reload_unseen(&command.clone().config("api.token = 'write'").config(PROTECTED));
    assert!(events.all(|(name, _)| name != "finding") && events.has_ended);
    expect(standby.request(Method::POST, "/api/v1/remediation/halt").bearer_auth("write"), 200, "");
    other_events.wait_for("status", |it| it["remediation"]["halt"].is_object());

    leader.stop_with(SIGTERM).expect_code(0);
    assert!(other_events.all(|(name, _)| name != "finding") && other_events.has_ended);
    let silences = || get("silences").bearer_auth("write").send().unwrap().json::<Value>().unwrap();
    wait_for("it to lead", silences, |it| it["silences"][0]["comment"] == "moving");
}

fn is_careful_with_what_answers_at_the_leaders_address(command: &WatchdogCommand) {
    let (elsewhere, seen) = (Relay::dead_end(), Arc::<Mutex<Vec<HeaderMap>>>::default());
    let (target, kept) = (elsewhere.url().to_owned(), seen.clone());
    let answer = async move |uri: Uri, headers: HeaderMap| {
        if uri.path().ends_with("/copies") {
            return StatusCode::NOT_FOUND.into_response();
        }
        kept.lock().unwrap().push(headers);
        match uri.path() {
            "/prefix/api/v1/silences" => Redirect::temporary(&target).into_response(),
            "/prefix/api/v1/status" => std::future::pending().await,
            "/prefix/api/v1/receivers" => StatusCode::UNAUTHORIZED.into_response(),
            _ => ([("Set-Cookie", "a=b")], Html("<h1>Not a watchdog</h1>")).into_response(),
        }
    };
    let address = HttpServer::start(Router::new().fallback(answer));
    let advertise = format!("ha.advertise = '{}/prefix'", address.url());
    let leader = command.clone().config(TOKENS).config(&advertise).watch();
    let tokenless = standby(command);
    let standby = standby(&command.clone().config("api.token = 'write'\napi.read_token = 'own'"));
    let get = |path: &str| standby.request(Method::GET, &format!("/api/v1/{path}"));
    let taken = || std::mem::take(&mut *seen.lock().unwrap());

    let page = get("findings").bearer_auth("write").header("Cookie", "c=d").send().unwrap();
    assert!(page.headers()["Content-Security-Policy"].to_str().unwrap().contains("sandbox"));
    assert!(!page.headers().contains_key("Set-Cookie"));
    let passed_on = taken().remove(0);
    assert_eq!(passed_on["Authorization"], "Bearer write");
    assert!(!passed_on.contains_key("Cookie"));
    expect(get("findings").headers(passed_on), 503, "another standby");
    expect(get("findings").bearer_auth("own"), 503, "not advertised with its token");
    assert!(taken().is_empty());

    expect(get("findings"), 200, "");
    expect(get("findings").bearer_auth("for something else"), 200, "");
    let unchecked = tokenless.request(Method::GET, "/api/v1/receivers").bearer_auth("write");
    expect(unchecked, 503, "give every copy the same tokens");
    assert_eq!(Vec::from_iter(taken().iter().map(|it| it.get("Authorization"))), [None; 3]);
    tokenless.stop_with(SIGTERM).expect_code(0);

    expect(get("silences").bearer_auth("write"), 503, "redirects are not followed");
    assert_eq!((taken().len(), elsewhere.connections()), (1, 0));

    // A leader that hangs holds up neither this copy's own routes nor the kill switch.
    let hang = |_| {
        let mut connection = TcpStream::connect(standby.address()).unwrap();
        let request = "GET /api/v1/status HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    let waiting = Vec::from_iter((0..128).map(hang));
    wait_for("all to be passed on", || seen.lock().unwrap().len(), |&count| count == 128);
    expect(get("findings"), 503, "too many requests");
    assert_eq!(standby.metrics().sum("leader"), Some(0.0));
    assert_eq!(standby.status_of("/"), 200);
    let halt = || standby.request(Method::POST, "/api/v1/remediation/halt").bearer_auth("write");
    expect(halt(), 200, "");

    leader.stop_with(SIGTERM).expect_code(0);
    for mut connection in waiting {
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("the leader changed before it answered"), "{answer}");
    }
}
