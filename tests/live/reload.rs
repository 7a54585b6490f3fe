//! SIGHUP.

use std::fs;

use reqwest::Method;

use crate::support::{Reply, SIGNING_SECRET, StandIn, Webhook, is_signed_with, scratch_dir};

#[test]
fn a_new_receiver_catches_up_while_the_old_one_and_the_feed_carry_on() {
    let (nomad, old, new) = (StandIn::healthy(), Webhook::start(), Webhook::start());
    let command = nomad.watchdog().config(&old.receiver_named("old"));
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    old.wait_to_hear("opened shop");
    watchdog.wait_until_saved();

    watchdog.reload(&command.config(&new.receiver_named("new")), "success");
    new.wait_to_hear("opened shop");
    nomad.mend_job("shop");

    for webhook in [old, new] {
        assert_eq!(webhook.wait_to_hear("resolved shop"), ["opened shop", "resolved shop"]);
    }
    let metrics = watchdog.metrics();
    assert_eq!([metrics.sum("silences"), metrics.sum("feed_relists_total")], [Some(1.0); 2]);
}

#[test]
fn a_bad_file_leaves_the_old_one_in_force() {
    let (nomad, old, new) = (StandIn::healthy(), Webhook::start(), Webhook::start());
    let watchdog = nomad.watchdog().config(&old.receiver_config()).watch();

    let moved = new.receiver_config();
    for (file, complaint) in [
        (format!("{moved}\n[[receivers"), "watchdog.toml"),
        (format!("{moved}\nmin_severty = 'info'"), "min_severty"),
        (format!("{moved}\nsecret = {{ file = '/nonexistent/key' }}"), "/nonexistent/key"),
        (format!("cluster = 'other'\n{moved}"), "only with a restart"),
    ] {
        watchdog.reload(&nomad.watchdog().config(&file), "failure");
        watchdog.wait_to_log(complaint);
    }

    nomad.add_broken_job("shop");
    old.wait_to_hear("opened shop");
    assert!(new.calls().is_empty());
}

#[test]
fn what_a_wrong_url_held_up_or_refused_goes_to_the_corrected_one() {
    for reply in [Reply::new(404, ""), Reply::new(410, "")] {
        let (nomad, wrong, right) = (StandIn::healthy(), Webhook::start(), Webhook::start());
        wrong.fail_until_mended(reply);
        let watchdog = nomad.watchdog().config(&wrong.receiver_config()).watch();
        nomad.add_broken_job("shop");
        watchdog.wait_for_metric("receiver_failing", 1.0);

        watchdog.reload(&nomad.watchdog().config(&right.receiver_config()), "success");
        assert_eq!(right.wait_to_hear("opened shop"), ["opened shop"]);
    }
}

#[test]
#[ignore = "needs the standardwebhooks package"]
fn secrets_in_files_are_read_again() {
    const ROTATED: &str = "whsec_YW5vdGhlciBzZWNyZXQsIGFmdGVyIGEgcm90YXRpb24=";
    let (nomad, webhook, secrets) = (StandIn::healthy(), Webhook::start(), scratch_dir());
    let (key, token) = (secrets.path().join("key"), secrets.path().join("token"));
    fs::write(&key, SIGNING_SECRET).unwrap();
    fs::write(&token, "old").unwrap();
    let command = nomad
        .watchdog()
        .config(&format!("api.token = {{ file = {token:?} }}"))
        .config(&webhook.receiver_config())
        .config(&format!("secret = {{ file = {key:?} }}"));
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    watchdog.wait_for_metric("notifications_total{outcome=delivered}", 1.0);

    fs::write(&key, format!("{ROTATED}\n")).unwrap();
    fs::write(&token, "new\n").unwrap();
    watchdog.reload(&command, "success");
    nomad.mend_job("shop");

    let calls = webhook.wait_for_calls(2);
    assert!(is_signed_with(SIGNING_SECRET, &calls[0]) && is_signed_with(ROTATED, &calls[1]));
    let expire_with = |token| {
        let request = watchdog.request(Method::DELETE, "/api/v1/silences/unknown");
        request.bearer_auth(token).send().unwrap().status()
    };
    assert_eq!(["old", "new"].map(expire_with), [401, 404]);
}
