//! Who may call the watchdog's routes.

use reqwest::{Method, blocking::RequestBuilder};
use serde_json::json;

use crate::support::{StandIn, Watchdog};

const TOKEN: &str = "api-token-for-tests";
const READ_TOKEN: &str = "read-token-for-tests";
/// The watchdog does not count this as loopback, yet it opens no port to the network.
const BEYOND_LOOPBACK: &str = "[::ffff:127.0.0.1]:0";
const READS: [&str; 4] = ["/metrics", "/api/v1/findings", "/api/v1/silences", "/api/v1/receivers"];

fn add(watchdog: &Watchdog) -> RequestBuilder {
    let silence = json!({"matchers": {"job": "shop"}, "duration": "1h", "comment": "why"});
    watchdog.request(Method::POST, "/api/v1/silences").json(&silence)
}

fn expire(watchdog: &Watchdog) -> RequestBuilder {
    watchdog.request(Method::DELETE, "/api/v1/silences/unknown")
}

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[test]
fn with_a_token_set_on_loopback_changes_need_it_and_reads_do_not() {
    let nomad = StandIn::healthy();
    let with_token = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", TOKEN);
    let watchdog = with_token.watch();

    for change in [add, expire] {
        assert_eq!(status(change(&watchdog)), 401);
        for wrong in ["", &TOKEN[..5], &format!("{TOKEN}x")] {
            assert_eq!(status(change(&watchdog).bearer_auth(wrong)), 401, "{wrong:?}");
        }
    }
    assert_eq!(READS.map(|path| watchdog.status_of(path)), [200; 4]);
    assert_eq!(status(add(&watchdog).bearer_auth(TOKEN)), 201);

    let url = watchdog.url();
    let add = ["silence", "add", "--job=shop", "--for=1h", "--comment=why", "--url", &url];
    let refused = nomad.watchdog().run(&add);
    assert!(!refused.status.success() && refused.stderr.contains("token"), "{refused:#?}");
    with_token.run(&add).expect_code(0);
    assert_eq!(watchdog.metrics().sum("silences"), Some(2.0));
}

#[test]
fn protected_reads_need_the_token_and_health_checks_do_not() {
    let nomad = StandIn::healthy();
    let command =
        nomad.watchdog().config(&format!("[api]\ntoken = '{TOKEN}'\nprotect_reads = true"));
    let watchdog = command.start();
    watchdog.wait_for_readyz();

    for path in READS {
        assert_eq!(watchdog.status_of(path), 401, "{path}");
        assert_eq!(status(watchdog.request(Method::GET, path).bearer_auth(TOKEN)), 200, "{path}");
    }
    assert_eq!(watchdog.status_of("/healthz"), 200);
    assert_ne!(watchdog.status_of("/readyz"), 401);
    command.run(&["silence", "list", "--url", &watchdog.url()]).expect_code(0);
}

#[test]
fn protecting_reads_without_a_token_is_a_mistake() {
    let complaint = StandIn::start().watchdog().config("api.protect_reads = true").fail_to_start();
    assert!(complaint.contains("token"), "{complaint}");
}

#[test]
#[ignore = "needs IPv6 sockets"]
fn a_listener_that_is_not_known_to_be_on_loopback_takes_no_change_without_a_token() {
    let nomad = StandIn::healthy();
    let command = nomad.watchdog().listen(BEYOND_LOOPBACK);
    let watchdog = command.watch();
    let refusal = add(&watchdog).header("Host", "localhost").send().unwrap();
    assert_eq!(refusal.status(), 403);
    assert!(refusal.text().unwrap().contains("api.token"));

    let watchdog = command.env("NOMAD_WATCHDOG_API_TOKEN", TOKEN).watch();
    assert_eq!(status(add(&watchdog).bearer_auth(TOKEN)), 201);
}

#[test]
fn a_page_from_another_origin_can_change_nothing() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();

    for change in [add, expire] {
        for (header, value) in [
            ("Origin", "https://other.invalid"),
            ("Origin", "http://127.0.0.1:1"),
            ("Origin", "null"),
            ("Sec-Fetch-Site", "cross-site"),
            ("Sec-Fetch-Site", "same-site"),
            // A page whose own name has come to resolve to loopback.
            ("Host", "other.invalid"),
        ] {
            assert_eq!(status(change(&watchdog).header(header, value)), 403, "{header}: {value}");
        }
    }
    let preflight = watchdog
        .request(Method::OPTIONS, "/api/v1/silences")
        .header("Origin", "https://other.invalid")
        .header("Access-Control-Request-Method", "POST");
    assert!(!preflight.send().unwrap().headers().contains_key("Access-Control-Allow-Origin"));
    assert_eq!(watchdog.metrics().sum("silences"), Some(0.0));

    let own = add(&watchdog).header("Origin", watchdog.url());
    assert_eq!(status(own.header("Sec-Fetch-Site", "same-origin")), 201);
}

#[test]
fn the_front_page_is_the_same_whatever_the_client_accepts() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let page = watchdog.text_of("/");
    assert!(page.contains("<html"), "{page}");
    for kind in ["application/json", "text/html", "*/*"] {
        let answer = watchdog.request(Method::GET, "/").header("Accept", kind).send().unwrap();
        assert_eq!((answer.status().as_u16(), answer.url().path()), (200, "/"), "{kind}");
        assert_eq!(answer.text().unwrap(), page, "{kind}");
    }
}

fn get(watchdog: &Watchdog, path: &str) -> RequestBuilder {
    watchdog.request(Method::GET, path)
}

#[test]
#[ignore = "needs IPv6 sockets"]
fn beyond_loopback_reads_need_a_token_unless_they_are_opened_and_metrics_do_not() {
    let nomad = StandIn::healthy();
    let command = nomad.watchdog().listen(BEYOND_LOOPBACK).config("cluster = 'nomad'");
    let watchdog = command.watch();
    let api = [
        "events",
        "findings",
        "job?job=a",
        "jobs",
        "receivers",
        "remediation",
        "silences",
        "status",
    ];
    let statuses = || api.map(|path| watchdog.status_of(&format!("/api/v1/{path}")));
    assert_eq!(statuses(), [403; 8]);
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    assert!(cli.run(&["silence", "list"]).expect_code(2).stderr.contains("api.read_token"));
    watchdog.wait_to_log("set api.read_token");
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(status(get(&watchdog, path).header("Host", "watchdog:9646")), 200, "{path}");
    }

    watchdog.reload(&command.clone().config(&format!("api.token = '{TOKEN}'")), "success");
    assert_eq!(statuses(), [401; 8]);
    let refused = cli.run(&["silence", "list"]).expect_code(2);
    assert!(refused.stderr.contains("NOMAD_WATCHDOG_READ_TOKEN"), "{refused:?}");
    cli.env("NOMAD_WATCHDOG_API_TOKEN", TOKEN).run(&["silence", "list"]).expect_code(0);

    watchdog.reload(&command.config("api.protect_reads = false"), "success");
    assert_eq!(statuses(), [200, 200, 404, 200, 200, 200, 200, 200]);
    assert_eq!(status(get(&watchdog, "/api/v1/findings").header("Host", "other.invalid")), 403);
}

#[test]
fn the_read_token_reads_everything_and_changes_nothing() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let reader = nomad.watchdog().env("NOMAD_WATCHDOG_READ_TOKEN", READ_TOKEN);
    let protected = reader.clone().config("api.protect_reads = true");
    for command in [protected.clone(), protected.env("NOMAD_WATCHDOG_API_TOKEN", TOKEN)] {
        let watchdog = command.start();
        watchdog.wait_for_readyz();
        let cli = reader.clone().flag("--url", watchdog.url());
        let (mut watch, _output) = cli.spawn(&["watch"]);
        watch.wait_to_print("none_running");
        for path in READS {
            assert_eq!(watchdog.status_of(path), 401, "{path}");
            assert_eq!(status(get(&watchdog, path).bearer_auth(READ_TOKEN)), 200, "{path}");
        }
        // The service's own file, in which this user cannot read the other token.
        cli.clone()
            .config("api.token.file = '/nonexistent'")
            .run(&["explain", "shop"])
            .expect_code(0);
        for change in [add, expire] {
            assert_eq!(status(change(&watchdog).bearer_auth(READ_TOKEN)), 403);
        }
        assert!(cli.run(&["remediation", "halt"]).expect_code(2).stderr.contains("api.token"));
        assert!(!watchdog.log().contains(READ_TOKEN));
    }
    let alike = reader.env("NOMAD_WATCHDOG_API_TOKEN", READ_TOKEN).fail_to_start();
    assert!(alike.contains("the same as api.token") && !alike.contains(READ_TOKEN), "{alike}");
}

#[test]
fn a_foreign_host_reads_nothing_without_a_token() {
    let nomad = StandIn::healthy();
    let command = nomad.watchdog().config("api.hosts = ['Watchdog.example']");
    let watchdog = command.watch();
    let as_host = |path, host| get(&watchdog, path).header("Host", host);
    for path in READS.into_iter().chain(["/api/v1/events"]) {
        for host in ["other.invalid", "localhost.other.invalid:9646", "127.0.0.1.other.invalid"] {
            assert_eq!(status(as_host(path, host)), 403, "{host}{path}");
        }
        for host in ["LocalHost:1", "[::1]:9646", "192.0.2.1:9646", "watchdog.example"] {
            assert_eq!(status(as_host(path, host)), 200, "{host}{path}");
        }
    }
    assert_eq!(
        ["/healthz", "/readyz"].map(|path| status(as_host(path, "other.invalid"))),
        [200; 2]
    );
    assert_eq!(status(add(&watchdog).header("Host", "watchdog.example")), 403);

    watchdog.reload(&command.config(&format!("api.token = '{TOKEN}'")), "success");
    let read = || as_host("/api/v1/findings", "other.invalid");
    assert_eq!([status(read()), status(read().bearer_auth(TOKEN))], [401, 200]);
}

#[test]
fn it_listens_on_a_host_name_and_the_cli_finds_it_there() {
    let nomad = StandIn::healthy();
    let watchdog =
        nomad.watchdog().listen("LocalHost:0").env("NOMAD_WATCHDOG_LOG_LEVEL", "INFO").watch();
    let port = watchdog.address().strip_prefix("127.0.0.1:").unwrap();
    let cli = nomad.watchdog().config(&format!("listen = 'localhost:{port}'"));
    cli.run(&["remediation", "halt"]).expect_code(0);
}
