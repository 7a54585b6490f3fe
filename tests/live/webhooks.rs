//! The generic webhook: its body, its headers and its signature.

use std::time::Duration;

use crate::support::{Reply, SIGNING_SECRET, StandIn, Webhook, is_signed_with, wait_for};

#[test]
#[ignore = "needs the standardwebhooks package"]
fn the_reference_verifier_accepts_each_attempt_and_no_altered_body() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    webhook.fail_once(Reply::new(503, ""));
    let command = nomad.watchdog().config(&webhook.receiver_config());
    let _watchdog = command.config(&format!("secret = '{SIGNING_SECRET}'")).watch();
    nomad.add_broken_job("café-🛒");

    for mut call in webhook.wait_for_calls(2) {
        assert!(is_signed_with(SIGNING_SECRET, &call), "{call:#?}");
        call.body = call.body.replace("critical", "info");
        assert!(!is_signed_with(SIGNING_SECRET, &call));
    }
}

#[test]
fn retries_keep_the_id_and_headers_and_renew_the_timestamp() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    webhook.fail_once(Reply::new(502, ""));
    let _watchdog = nomad
        .watchdog()
        .env("LOGIN", "Bearer letmein")
        .config(&webhook.receiver_config())
        .config("headers = { X-Team = 'shop', Authorization = { env = 'LOGIN' } }")
        .watch();
    nomad.add_broken_job("shop");
    webhook.wait_to_hear("opened shop");
    nomad.mend_job("shop");

    let [failed, retried, next] = &webhook.wait_for_calls(3)[..] else { panic!("too many calls") };
    assert_eq!(failed.header("webhook-id"), retried.header("webhook-id"));
    assert_ne!(failed.header("webhook-id"), next.header("webhook-id"));
    assert!(failed.header("webhook-timestamp") < retried.header("webhook-timestamp"));
    for call in [failed, retried, next] {
        assert!(!call.header("webhook-id").contains('.'), "{call:#?}");
        let headers = ["Content-Type", "X-Team", "Authorization"].map(|name| call.header(name));
        assert_eq!(headers, ["application/json", "shop", "Bearer letmein"]);
    }
}

#[test]
fn an_incident_keeps_its_key_as_it_opens_changes_and_resolves() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let _watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    nomad.add_broken_job("shop");
    webhook.wait_to_hear("opened shop");
    nomad.run_copies("shop", 1);
    webhook.wait_to_hear("changed shop");
    nomad.mend_job("shop");

    let story = webhook.wait_to_hear("resolved shop");
    assert_eq!(story, ["opened shop", "changed shop", "resolved shop"]);
    let items = webhook.items();
    assert!(items.iter().all(|item| item.incident == items[0].incident), "{items:#?}");
}

#[test]
fn what_stays_open_is_repeated_as_a_reminder_under_a_new_id() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let command = nomad.watchdog().config(&webhook.receiver_config());
    let _watchdog = command.config("repeat_interval = '1s'").watch();
    nomad.add_broken_job("shop");

    let calls = webhook.wait_for_calls(3);
    assert_eq!(webhook.story()[..3], ["opened shop", "reminder shop", "reminder shop"]);
    // A receiver drops an ID that it has seen.
    assert_ne!(calls[1].header("webhook-id"), calls[2].header("webhook-id"));
    assert!(calls[2].at - calls[1].at >= Duration::from_millis(900));
}

#[test]
fn a_batch_that_is_too_large_is_sent_a_finding_at_a_time() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    webhook.fail_once(Reply::new(413, ""));
    let jobs = ["a", "b", "c"];
    jobs.iter().for_each(|job| nomad.add_broken_job(job));
    let _watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();

    let mut story = wait_for("every job", || webhook.story(), |story| story.len() == jobs.len());
    story.sort();
    assert_eq!(story, ["opened a", "opened b", "opened c"]);
    assert_eq!(webhook.calls().len(), 1 + jobs.len());
}

#[test]
fn a_finding_that_is_too_large_even_alone_costs_the_rest_of_its_batch_nothing() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    // The batch, the first alone, and that with less evidence.
    (0..3).for_each(|_| webhook.fail_once(Reply::new(413, "")));
    ["a", "b", "c"].iter().for_each(|job| nomad.add_broken_job(job));
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();

    watchdog.wait_for_metric("notifications_total{outcome=delivered}", 2.0);
    assert_eq!((webhook.story().len(), &watchdog.receiver("test")["owed"]), (2, &1.into()));
}
