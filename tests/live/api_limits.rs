//! Requests that are too large, clients that are too slow, and too many of them.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    time::Duration,
};

use reqwest::Method;
use serde_json::Value;

use crate::support::{StandIn, Watchdog, wait::PATIENCE, wait_for};

const MOST_CONNECTIONS: usize = 256;
const POST: &str = "POST /api/v1/silences HTTP/1.1\r\nHost: localhost\r\n\
                    Content-Type: application/json\r\n";

fn send(watchdog: &Watchdog, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(watchdog.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// The status and the body of what comes before the watchdog hangs up.
fn last_answer(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{text:?}"));
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

#[track_caller]
fn assert_error(answer: (u16, String), status: u16, cause: &str) {
    let body: Value = serde_json::from_str(&answer.1).unwrap_or_else(|_| panic!("{answer:?}"));
    assert!(answer.0 == status && body["error"].as_str().unwrap().contains(cause), "{answer:?}");
}

#[test]
fn what_is_too_large_or_unknown_is_refused_with_the_reason() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let answer = |text: &str| last_answer(send(&watchdog, text));

    // Neither waits for the rest of the body.
    assert_error(answer(&format!("{POST}Content-Length: 9000000000\r\n\r\n")), 413, "8 KiB");
    let chunked = format!("{POST}Transfer-Encoding: chunked\r\n\r\n");
    assert_error(answer(&format!("{chunked}ffff\r\n{}", " ".repeat(8193))), 413, "8 KiB");
    assert_error(answer(&format!("{chunked}zz\r\n")), 400, "chunked");

    let silence = r#"{"matchers": {"job": "shop"}, "duration": "1h", "comment": "why"}"#;
    let padded = |length: usize| {
        let body = silence.to_owned() + &" ".repeat(length - silence.len());
        answer(&format!("{POST}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"))
    };
    assert_eq!(padded(8192).0, 201);
    assert_error(padded(8193), 413, "8 KiB");
    // A client that sends it all before it reads still gets its answer.
    assert_error(padded(8 << 20), 413, "8 KiB");

    let with = |headers: String| {
        answer(&format!("GET /healthz HTTP/1.1\r\nConnection: close\r\n{headers}\r\n")).0
    };
    assert_eq!(with(format!("Cookie: {}\r\n", "a".repeat(30_000))), 200);
    assert_eq!(with(format!("Cookie: {}\r\n", "a".repeat(33_000))), 431);
    assert_eq!([99, 100].map(|count| with("Accept: */*\r\n".repeat(count))), [200, 431]);
    assert_eq!(answer("not HTTP\r\n\r\n").0, 400);

    for (method, path, status, cause) in [
        (Method::GET, "/api/v2/findings", 404, "no such route"),
        (Method::PUT, "/api/v1/silences", 405, "method"),
        (Method::POST, "/healthz", 405, "method"),
        (Method::DELETE, "/api/v1/silences/%ff", 400, "UTF-8"),
    ] {
        let response = watchdog.request(method, path).send().unwrap();
        assert_eq!(response.headers().contains_key("Allow"), status == 405, "{path}");
        assert_error((response.status().as_u16(), response.text().unwrap()), status, cause);
    }
}

#[test]
fn idle_and_slow_clients_cannot_lock_others_out() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let first = send(&watchdog, "");
    let stalls = ["", "GET /healthz HT", &format!("{POST}Content-Length: 10\r\n\r\n{{")];
    let crowd = stalls.iter().cycle().take(MOST_CONNECTIONS + 20);
    let _crowd: Vec<_> = crowd.map(|text| send(&watchdog, text)).collect();

    for path in ["/healthz", "/metrics"] {
        let request = format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n");
        assert_eq!(last_answer(send(&watchdog, &request)).0, 200);
    }
    // Had those waited for a timeout to make room, this would be a 408.
    assert_error(last_answer(first), 503, "256 connections");
}

#[test]
#[ignore = "waits out the timeouts"]
fn a_client_that_stalls_is_dropped() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let in_head = send(&watchdog, "GET /healthz HT");
    let in_body = send(&watchdog, &format!("{POST}Content-Length: 10\r\n\r\n{{"));
    let idle = send(&watchdog, "GET /healthz HTTP/1.1\r\n\r\n");

    // It asks until every buffer on the way is full, and reads nothing.
    let mut deaf = send(&watchdog, "");
    deaf.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
    let requests = "GET /metrics HTTP/1.1\r\n\r\n".repeat(4000).into_bytes();
    let mut position = 0;
    let mut ask = || {
        let sent = deaf.write(&requests[position..]).map_err(|error| error.kind())?;
        position = (position + sent) % requests.len();
        Ok(())
    };
    _ = wait_for("the buffers to fill", &mut ask, |asked| *asked == Err(ErrorKind::WouldBlock));
    assert_eq!(watchdog.status_of("/metrics"), 200);

    assert_error(last_answer(in_head), 408, "headers");
    assert_error(last_answer(in_body), 408, "body");
    assert_eq!(last_answer(idle), (200, "ok\n".into()));
    _ = wait_for("the watchdog to hang up", ask, |asked| {
        matches!(asked, Err(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe))
    });
}
