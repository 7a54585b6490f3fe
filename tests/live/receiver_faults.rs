//! Receivers that throttle, refuse or redirect.

use std::time::Duration;

use jiff::Timestamp;

use crate::support::{Endpoint, PagerDuty, Reply, Slack, StandIn, Webhook};

#[test]
fn no_kind_of_receiver_is_called_again_before_its_retry_after() {
    // Longer than the first backoff can be.
    const SECONDS: u64 = 4;
    let (nomad, webhook, pagerduty) = (StandIn::healthy(), Webhook::start(), PagerDuty::start());
    let (hook, bot) = (Slack::start(), Slack::start());
    let endpoints: [&Endpoint; 4] = [&webhook, &pagerduty, &hook, &bot];
    for endpoint in endpoints {
        endpoint.fail_once(Reply::new(429, "").with_header("Retry-After", &SECONDS.to_string()));
    }
    let watchdog = nomad
        .watchdog()
        .config(&webhook.receiver_config())
        .config(&pagerduty.receiver_config())
        .config(&hook.hook_config())
        .config(&bot.bot_config())
        .watch();
    nomad.add_broken_job("shop");

    let metrics = watchdog.wait_for_metric("notifications_total{outcome=delivered}", 4.0);
    assert_eq!(metrics.sum("notifications_total"), Some(8.0));
    for calls in endpoints.map(Endpoint::calls) {
        assert!(calls[1].at - calls[0].at >= Duration::from_secs(SECONDS), "{calls:#?}");
    }
}

#[test]
fn a_refusal_for_good_is_counted_and_shown_and_holds_up_nothing() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    webhook.fail_once(Reply::new(400, ""));
    let watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    nomad.add_broken_job("refused");

    let metrics = watchdog.wait_for_metric("notifications_total{outcome=refused}", 1.0);
    assert_eq!(metrics.sum("receiver_failing{receiver=test}"), Some(1.0));
    let status = watchdog.receiver("test");
    assert!(status["refused"] == 1 && status["last_error"].to_string().contains("400"), "{status}");
    watchdog.wait_to_log("refused a notification");

    nomad.add_broken_job("next");
    assert_eq!(webhook.wait_to_hear("opened next"), ["opened next"]);
    watchdog.wait_for_metric("receiver_failing", 0.0);
}

#[test]
fn a_redirect_is_not_followed_and_not_taken_for_delivery() {
    let (nomad, webhook, elsewhere) = (StandIn::healthy(), Webhook::start(), Endpoint::accepting());
    webhook.fail_once(Reply::new(307, "").with_header("Location", &elsewhere.url()));
    let _watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    nomad.add_broken_job("shop");

    webhook.wait_to_hear("opened shop");
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn a_retry_after_that_is_a_date_is_respected() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let _watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();
    let until = Timestamp::from_second(Timestamp::now().as_second() + 5).unwrap();
    let date = until.strftime("%a, %d %b %Y %T GMT").to_string();
    webhook.fail_once(Reply::new(503, "").with_header("Retry-After", &date));
    nomad.add_broken_job("shop");

    webhook.wait_to_hear("opened shop");
    assert!(Timestamp::now() >= until);
}
