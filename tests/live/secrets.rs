//! No secret shows in anything that the watchdog writes or serves.

use std::fs;

use nix::sys::signal::SIGTERM;

use crate::support::{
    BOT_TOKEN, Endpoint, HOOK_PATH, PagerDuty, ROUTING_KEY, Relay, Reply, SIGNING_SECRET, Slack,
    StandIn, Webhook, objects, scratch_dir, wait_for,
};

/// Part of every secret that a test makes up.
const MARK: &str = "hunter2";
const SECRETS: [&str; 5] = [MARK, BOT_TOKEN, HOOK_PATH, ROUTING_KEY, SIGNING_SECRET];

#[track_caller]
fn assert_no_secret_in(text: &str) {
    for secret in SECRETS {
        let secret = secret.trim_start_matches("whsec_");
        let leak = text.lines().find(|line| line.contains(secret));
        assert!(leak.is_none(), "{secret} shows in {leak:?}");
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
    job["TaskGroups"][0]["Tasks"][0]["Env"] = serde_json::json!({"PASSWORD": MARK});
    job["Meta"]["password"] = MARK.into();
    nomad.put([("Job", job)]);

    watchdog.wait_for_metric("notifications_total{outcome=refused}", 4.0);
    watchdog.wait_for_metric("receiver_failing", 6.0);
    wait_for("a ping", || switch.calls().len(), |&count| count > 0);
    for path in ["/metrics", "/api/v1/findings", "/api/v1/receivers", "/readyz"] {
        assert_no_secret_in(&watchdog.text_of(path));
    }
    watchdog.reload(&command, "success");
    let run = watchdog.stop_with(SIGTERM);
    let doctor = command.run(&["doctor", "--test-alerts"]).expect_code(1);
    for outcome in [run, doctor] {
        assert_no_secret_in(&(outcome.stdout + &outcome.stderr));
    }
    for file in fs::read_dir(state.path()).unwrap() {
        assert_no_secret_in(&fs::read_to_string(file.unwrap().path()).unwrap());
    }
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
