//! Health checks that Consul runs.

use nix::sys::signal::SIGTERM;

use crate::support::{Cluster, Consul, Job, Recorder, WatchdogCommand, Webhook};

const READ_NODES: &str = r#"node_prefix "" { policy = "read" }"#;
const READ_SERVICES: &str = r#"service_prefix "" { policy = "read" }"#;
/// Consul is away for longer than the 10 s for which checks must pass to be believed.
const THRESHOLDS: &str = "thresholds = { check_failing = '3s', impaired = '12s' }";
const FAILURE: &str = "check ready of service shop fails with status 503: no database";

#[test]
#[ignore = "needs Nomad and Consul"]
fn a_check_in_consul_fires_outlasts_consuls_absence_and_recovers() {
    let (mut consul, webhook) = (Consul::start(), Webhook::start());
    let nomad = Cluster::builder(Consul::NOMAD).consul(&consul).start();
    let [shop, search] = ["shop", "search"].map(|id| Job::checked(id).with("provider", "consul"));
    [&shop, &search].into_iter().for_each(|job| nomad.submit(job));
    let token = consul.create_token("watchdog", &format!("{READ_NODES}\n{READ_SERVICES}"));
    let without_token = consul.reached_by(nomad.watchdog()).config(THRESHOLDS);
    let command = without_token.clone().env("CONSUL_HTTP_TOKEN", &token);
    [&shop, &search].into_iter().for_each(|job| nomad.wait_until_deployed(job));
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();
    let recorder = Recorder::start(&command, "capture.ndjson");
    watchdog.wait_for_metric("allocation_checks{state=passing}", 2.0);
    let mut said = vec![format!("{:?}", command.run(&["doctor"]).expect_code(0))];

    nomad.sicken(&shop, "no database at postgres://shop:hunter2@db/shop\nsecond line");
    let unhealthy = ["service_unhealthy/all_failing shop"];
    let ([live], [cold]) =
        (watchdog.wait_for_exactly(unhealthy), command.check_finds_exactly(unhealthy));
    live.expect_to_say(FAILURE);
    cold.expect_to_say(FAILURE);
    nomad.look_into(&live);
    recorder.wait_to_replay(&command, FAILURE);

    // Consul answers these with an empty list, as it does when all is well.
    let mut tokens = vec![token];
    for (name, rules) in [("nodes", READ_NODES), ("services", READ_SERVICES)] {
        let token = consul.create_token(name, rules);
        let command = without_token.clone().env("CONSUL_HTTP_TOKEN", &token);
        said.extend(expect_unjudged(&command, "service_prefix"));
        tokens.push(token);
    }
    said.extend(expect_unjudged(&without_token, "CONSUL_HTTP_TOKEN"));
    let warning = nomad.watchdog().check().stderr;
    assert!(warning.contains("no Consul is configured"), "{warning}");

    consul.kill();
    let away = watchdog.wait_for_finding("watchdog_impaired/consul_unreachable");
    assert!(watchdog.wait_for_unjudged("service_unhealthy").contains("cannot read Consul"));
    watchdog.wait_for_metric("allocation_checks{state=unknown}", 2.0);
    said.push(watchdog.text_of("/api/v1/status"));
    said.push(format!("{:?}", command.run(&["doctor"]).expect_code(1)));
    consul.start_again();
    watchdog.wait_for_resolution(&away);
    assert_eq!(watchdog.resolution_of(&live), None);

    nomad.cure(&shop);
    assert_eq!(watchdog.wait_for_resolution(&live), "recovered");
    webhook.wait_to_hear("resolved shop");
    assert_eq!(webhook.openings(), ["opened shop", "opened watchdog_impaired"]);

    said.extend(webhook.calls().into_iter().map(|call| call.body));
    said.extend([watchdog.text_of("/api/v1/job?job=shop"), watchdog.metrics().text]);
    said.extend([recorder.text(), format!("{:?}", watchdog.stop_with(SIGTERM))]);
    for secret in tokens.iter().map(String::as_str).chain(["hunter2", "second line"]) {
        let leak = said.iter().find(|text| text.contains(secret));
        assert_eq!(leak, None, "{secret} got out");
    }
}

/// `run`, `check` and `doctor` must each say that they cannot see, with `hint`. Returns all output.
#[track_caller]
fn expect_unjudged(command: &WatchdogCommand, hint: &str) -> [String; 4] {
    let watchdog = command.watch();
    let detail = watchdog.wait_for_unjudged("service_unhealthy");
    watchdog.wait_for_metric("allocation_checks{state=unknown}", 2.0);
    let (check, doctor) = (command.check(), command.run(&["doctor"]).expect_code(1));
    for text in [&detail, &check.stderr, &doctor.stdout] {
        assert!(text.contains("not judged") && text.contains(hint), "{text}");
    }
    let run = watchdog.stop_with(SIGTERM);
    [detail, format!("{run:?}"), format!("{check:?}"), format!("{doctor:?}")]
}
