//! No secret shows in anything that the watchdog writes or serves.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::SIGTERM;
use reqwest::Method;
use serde_json::json;

use crate::support::{
    BOT_TOKEN, Cluster, Collector, Endpoint, HOOK_PATH, Job, LATEST, PagerDuty, ROUTING_KEY,
    Recorder, Relay, Reply, SIGNING_SECRET, Slack, StandIn, Watchdog, Webhook, objects,
    scratch_dir, wait_for,
};

/// Part of every secret that a test makes up.
const MARK: &str = "hunter2";
/// How text that begins with the mark begins in Base64, as a dispatch payload is sent.
const ENCODED_MARK: &str = "aHVudGVy";
const SECRETS: [&str; 6] = [MARK, ENCODED_MARK, BOT_TOKEN, HOOK_PATH, ROUTING_KEY, SIGNING_SECRET];

#[track_caller]
fn assert_no_secret_in(text: &str) {
    for secret in SECRETS {
        let secret = secret.trim_start_matches("whsec_");
        let leak = text.lines().find(|line| line.contains(secret));
        assert!(leak.is_none(), "{secret} shows in {leak:?}");
    }
}

#[track_caller]
fn assert_no_route_shows_a_secret(watchdog: &Watchdog, jobs: &[&str]) {
    let lists = ["findings", "incidents", "jobs", "receivers", "remediation", "silences", "status"];
    let paths =
        lists.map(String::from).into_iter().chain(jobs.iter().map(|job| format!("job?job={job}")));
    let paths = paths.map(|path| format!("/api/v1/{path}"));
    for path in paths.chain(["/", "/metrics", "/healthz", "/readyz"].map(String::from)) {
        assert_no_secret_in(&watchdog.text_of(&path));
    }
    let events = BufReader::new(watchdog.request(Method::GET, "/api/v1/events").send().unwrap());
    let data = events.lines().map(Result::unwrap).filter(|line| line.starts_with("data:"));
    // The status and the open findings.
    data.take(2).for_each(|line| assert_no_secret_in(&line));
}

#[track_caller]
fn assert_no_file_holds_a_secret(directory: &Path) {
    let read = |file: std::io::Result<fs::DirEntry>| {
        fs::read(file?.path()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let text: String = fs::read_dir(directory).unwrap().map(|file| read(file).unwrap()).collect();
    assert!(text.contains("job_degraded") || text.contains("unexpected_restart"), "{text}");
    assert_no_secret_in(&text);
}

#[test]
#[ignore = "needs Nomad"]
fn secrets_planted_all_over_real_jobs_reach_no_output() {
    let nomad =
        Cluster::builder(LATEST).without_clients().extra_client(&[("password", MARK)]).start();
    let (state, collector) = (scratch_dir(), Collector::start());
    let (webhook, slack, pagerduty) = (Webhook::start(), Slack::start(), PagerDuty::start());
    let store = Endpoint::start(|_| Reply::new(404, ""));
    let command = collector
        .receive_from(nomad.watchdog())
        .env("NOMAD_WATCHDOG_STATE_DIR", state.path())
        .env("NOMAD_WATCHDOG_LOG_LEVEL", "debug")
        .env("NOMAD_TOKEN", format!("nomad-{MARK}"))
        .config("remediation = { mode = 'dry_run', jobs = ['*/*'] }")
        .config("thresholds = { job_down = '1s', job_degraded = '1s' }")
        .config(&slack.hook_config())
        .config(&pagerduty.receiver_config())
        .config(&webhook.receiver_config())
        .config(&format!("secret = '{SIGNING_SECRET}'"));
    let (watchdog, recorder) = (command.watch(), Recorder::start(&command, "capture.ndjson"));
    let remote = command.clone().env("NOMAD_WATCHDOG_URL", watchdog.url());
    let (mut watch, _output) = remote.spawn(&["watch"]);

    // Each fails in a way that makes Nomad quote the secret in a task's events.
    let job = |id: &str| Job::from_file("secretive", id).with("id", id).with("secret", MARK);
    let artifact = store.url().replace("://", &format!("://me:{MARK}@"));
    let failing = [
        job("artifact").with("artifact", format!("{artifact}/shop/app.txt?token={MARK}")),
        job("template").with("template", format!(r#"{{{{ parseInt "{MARK}" }}}}"#)),
    ];
    failing.iter().for_each(|job| nomad.submit(job));
    nomad.submit(&job("licensed").with("license", format!("a {MARK}")));
    nomad.submit(&job("binary").with("command", "/opt/shop/bin/server"));
    nomad.submit(&job("dispatched").with("type", "batch"));
    let payload = BASE64_STANDARD.encode(format!("{MARK} is the password"));
    let dispatch = json!({"Payload": payload, "Meta": {"password": MARK}});
    nomad.api.put("/v1/job/dispatched/dispatch", &dispatch);
    nomad.deploy(&job("rotated"));
    nomad.deploy(&job("rotated").with("secret", format!("{MARK}-next")));
    for job in &failing {
        let events = || nomad.api.get(&job.path("/allocations")).to_string();
        wait_for("Nomad to quote the secret", events, |events| events.contains(MARK));
    }
    for job in ["artifact", "template", "dispatched", "licensed", "binary"] {
        webhook.wait_to_hear(&format!("opened {job}"));
        watch.wait_to_print(job);
    }
    let explanations = [
        "constraint ${meta.license_key} = [redacted] rules out 1 node".to_owned(),
        "/opt/shop/bin/server".to_owned(),
        store.url().replace("://", "://[redacted]@") + "/shop/app.txt?[redacted]",
    ];
    for explanation in &explanations {
        let findings = || watchdog.text_of("/api/v1/findings");
        wait_for(explanation, findings, |findings| findings.contains(explanation));
    }
    slack.wait_for_posts(1);
    pagerduty.wait_for("a page", |service| !service.events.is_empty());
    let is_rollout = |span: &_| format!("{span:?}").contains("rotated");
    collector.wait_for_trace("a deployment", is_rollout);
    watchdog.wait_until_saved();
    recorder.wait_to_replay(&command, "artifact");
    recorder.wait_to_replay(&command, &explanations[0]);
    let (capture, summary) = recorder.stop_with(SIGTERM);

    let jobs = ["artifact", "template", "dispatched", "rotated", "licensed", "binary"];
    assert_no_route_shows_a_secret(&watchdog, &jobs);
    let everything = "--show=findings,notifications,remediation";
    let lists = [&["check"][..], &["doctor"], &["silence", "list"], &["remediation", "status"]];
    let mut calls: Vec<Vec<&str>> = lists.map(Vec::from).into();
    calls.extend(jobs.map(|job| vec!["explain", job]));
    calls.push(vec!["replay", capture.path(), everything]);
    for call in calls.iter().flat_map(|call| [call.clone(), [call, &["--json"][..]].concat()]) {
        let outcome = remote.run(&call);
        assert!(outcome.status.code() < Some(2) && !outcome.stdout.is_empty(), "{outcome:#?}");
        assert_no_secret_in(&(outcome.stdout + &outcome.stderr));
    }
    assert!(remote.run(&["explain", "rotated"]).stdout.contains("Env"));
    assert_no_secret_in(&(watch.stdout() + &watch.stderr()));
    for outcome in [watchdog.stop_with(SIGTERM), summary] {
        assert_no_secret_in(&(outcome.stdout + &outcome.stderr));
    }
    assert_no_secret_in(&fs::read_to_string(capture.path()).unwrap());
    assert_no_file_holds_a_secret(state.path());
    assert_no_secret_in(&format!("{:?}", collector.spans()));
    let receivers: [&Endpoint; 3] = [&webhook, &slack, &pagerduty];
    for call in receivers.into_iter().flat_map(Endpoint::calls) {
        // PagerDuty alone is due its own key.
        let is_page = call.uri.path().ends_with("/enqueue");
        assert_no_secret_in(&call.body.replacen(ROUTING_KEY, "", is_page.into()));
    }
}

#[test]
fn receivers_that_fail_and_echo_their_secrets_leak_none() {
    let (nomad, state, nowhere) = (StandIn::healthy(), scratch_dir(), Relay::dead_end());
    let (hook, bot, pagerduty) = (Slack::start(), Slack::start(), PagerDuty::start());
    let (webhook, switch) = (Webhook::start(), Endpoint::accepting());
    let endpoints: [&Endpoint; 5] = [&hook, &bot, &pagerduty, &webhook, &switch];
    let echo = SECRETS.join(" ");
    for endpoint in endpoints {
        endpoint.fail_once(Reply::new(500, &echo));
        endpoint.fail_until_mended(Reply::new(400, &echo));
    }
    let dead_url = nowhere.url().replace("://", &format!("://me:{MARK}@"));
    let command = nomad
        .watchdog()
        .flag("--state-dir", state.path())
        .env("NOMAD_TOKEN", format!("nomad-{MARK}"))
        .env("NOMAD_WATCHDOG_API_TOKEN", format!("api-{MARK}"))
        .config(&format!("heartbeat.url = '{}/{MARK}'", switch.url()))
        .config("[[receivers]]\nname = 'am'\nkind = 'alertmanager'")
        .config(&format!("urls = ['{dead_url}', '{dead_url}/{MARK}?key={MARK}']"))
        .config(&hook.hook_config())
        .config(&bot.bot_config())
        .config(&pagerduty.receiver_config())
        .config(&webhook.receiver_config())
        .config(&format!("secret = '{SIGNING_SECRET}'\nheaders.X-Key = '{MARK}'"));
    let watchdog = command.clone().flag("--log-level", "debug").watch();
    let mut job = objects::job("shop", 1);
    job["TaskGroups"][0]["Tasks"][0]["Env"] = json!({"PASSWORD": MARK});
    job["Meta"]["password"] = MARK.into();
    nomad.put([("Job", job)]);

    watchdog.wait_for_metric("notifications_total{outcome=refused}", 4.0);
    watchdog.wait_for_metric("receiver_failing", 6.0);
    wait_for("a ping", || switch.calls().len(), |&count| count > 0);
    assert_no_route_shows_a_secret(&watchdog, &["shop"]);
    watchdog.reload(&command, "success");
    let run = watchdog.stop_with(SIGTERM);
    let doctor = command.run(&["doctor", "--test-alerts"]).expect_code(1);
    for outcome in [run, doctor] {
        assert_no_secret_in(&(outcome.stdout + &outcome.stderr));
    }
    assert_no_file_holds_a_secret(state.path());
}

#[test]
fn a_complaint_about_the_file_does_not_quote_the_secret() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let receiver = webhook.receiver_config();
    for file in [
        format!("{receiver}\nsecret = '{MARK}'"),
        format!("{receiver}\nsecret = '{MARK}"),
        format!("{receiver}\nsecret = {MARK}"),
        format!("{receiver}\nsecert = '{MARK}'"),
        format!("{receiver}\nsecret = ['{MARK}']"),
        format!("{receiver}\nsecret = {{ env = '{MARK}' }}"),
        format!("{receiver}\nheaders = 'Authorization: {MARK}'"),
        format!("{receiver}\nheaders = ['Authorization: {MARK}']"),
        format!("{receiver}\nurls = 'http://me:{MARK}@am.invalid'"),
        format!("[[receivers]]\nname = 'a'\nkind = 'slack'\nurl = 'hooks.invalid/{MARK}'"),
        format!("heartbeat = 'https://ping.invalid/{MARK}'"),
    ] {
        assert_no_secret_in(&nomad.watchdog().config(&file).fail_to_start());
    }
    let mistyped =
        nomad.watchdog().env("NOMAD_WATCHDOG_SLACK_URL", format!("hooks.invalid/{MARK}"));
    assert_no_secret_in(&mistyped.fail_to_start());
}
