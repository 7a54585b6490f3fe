//! How the status page is served. What it shows is tested in `browser`.

use reqwest::Method;

use crate::support::{API_TOKEN, Relay, StandIn, WatchdogCommand, wait_for};

const PROTECTED: &str = "api.protect_reads = true";

#[test]
fn the_page_needs_no_token_and_may_load_nothing_from_elsewhere() {
    let nomad = StandIn::healthy();
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN).config(PROTECTED);
    let watchdog = command.start();
    wait_for("it to lead", || watchdog.status_of("/"), |&status| status == 200);

    for (path, kind) in [("/", "text/html"), ("/page/main.js", "text/javascript")] {
        let response = watchdog.request(Method::GET, path).send().unwrap();
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        assert_eq!(response.status(), 200);
        assert!(header("Content-Type").starts_with(kind));
        assert_eq!(header("X-Content-Type-Options"), "nosniff");
        let policy = header("Content-Security-Policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    assert_eq!(watchdog.status_of("/page/types.d.ts"), 404);
    assert_eq!(watchdog.status_of("/api/v1/events"), 401);
}

#[test]
fn a_watchdog_that_knows_of_no_leader_serves_the_page_as_unavailable() {
    let nowhere = Relay::dead_end();
    let watchdog = WatchdogCommand::new(nowhere.url()).config("ha.enabled = true").start();
    let response = watchdog.request(Method::GET, "/").send().unwrap();
    assert_eq!(response.status(), 503);
    assert!(response.text().unwrap().contains("page/main.js"));
}
