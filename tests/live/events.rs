//! `/api/v1/events`, and `watch`, which reads it.

use nix::sys::signal::SIGTERM;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Relay, StandIn, wait_for};

#[test]
fn a_subscriber_gets_a_snapshot_and_then_each_change_until_the_watchdog_stops() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    nomad.add_broken_job("old");
    watchdog.wait_for_finding("job_degraded/none_running");
    let mut events = watchdog.events();
    let (name, snapshot) = events.next().unwrap();
    assert_eq!((&*name, &snapshot["findings"][0]["job"]), ("findings", &json!("old")));
    events.wait_for("status", |status| status["counts"]["jobs"] == 1);

    nomad.add_broken_job("new");
    events.wait_for("finding", |it| it["job"] == "new" && it["state"] == "firing");
    let silence = json!({"matchers": {"job": "new"}, "duration": "1h", "comment": "known"});
    watchdog.request(Method::POST, "/api/v1/silences").json(&silence).send().unwrap();
    events.wait_for("update", |it| it["job"] == "new" && it["silenced_by"].is_string());
    events.wait_for("status", |status| status["silences"][0]["comment"] == "known");
    nomad.mend_job("new");
    events.wait_for("finding", |it| it["job"] == "new" && it["state"] == "resolved");

    watchdog.stop_with(SIGTERM).expect_code(0);
    assert!(events.all(|(name, _)| name != "finding"));
}

#[test]
fn subscribers_past_the_limit_are_refused_until_one_leaves() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let mut subscribers: Vec<_> = (0..64).map(|_| watchdog.events()).collect();
    let refusal = watchdog.request(Method::GET, "/api/v1/events").send().unwrap();
    assert_eq!(refusal.status(), 503);
    assert!(refusal.text().unwrap().contains("64 clients"));

    // None of them reads, which holds up neither the engine nor the newcomer.
    subscribers.pop();
    nomad.add_broken_job("shop");
    watchdog.wait_for_finding("job_degraded/none_running");
    wait_for("room", || watchdog.status_of("/api/v1/events"), |&status| status == 200);
}

#[test]
fn watch_follows_findings_and_catches_up_after_a_lost_connection() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    ["shop-kept", "shop-mended", "other"].into_iter().for_each(|job| nomad.add_broken_job(job));
    watchdog.wait_for_metric("findings", 3.0);
    let relay = Relay::over_tcp(watchdog.address().parse().unwrap());
    let cli = nomad.watchdog().flag("--url", relay.url());
    let (mut watch, _directory) = cli.spawn(&["watch", "--json", "--job=shop-*"]);
    nomad.add_broken_job("shop-live");
    watch.wait_to_print("shop-live");

    relay.cut();
    watch.wait_to_print("reconnecting");
    nomad.mend_job("shop-mended");
    nomad.add_broken_job("shop-missed");
    watchdog.wait_for_metric("findings{job_id=shop-missed}", 1.0);
    relay.mend();
    watch.wait_to_print(r#""state":"resolved""#);

    let line = |line: &str| {
        let finding: Value = serde_json::from_str(line).unwrap();
        ["state", "job"].map(|key| finding[key].as_str().unwrap()).join(" ")
    };
    let mut lines: Vec<String> = watch.stdout().lines().map(line).collect();
    lines[..3].sort();
    assert_eq!(
        lines,
        [
            "firing shop-kept",
            "firing shop-live",
            "firing shop-mended",
            "firing shop-missed",
            "resolved shop-mended"
        ]
    );
}

#[test]
fn watch_fails_at_once_where_no_watchdog_answers() {
    let (nomad, nowhere) = (StandIn::healthy(), Relay::dead_end());
    let outcome = nomad.watchdog().flag("--url", nowhere.url()).run(&["watch"]).expect_code(2);
    assert!(outcome.stderr.contains("cannot reach a watchdog"), "{outcome:?}");
}
