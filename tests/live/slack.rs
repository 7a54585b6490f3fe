//! Slack's incoming webhooks and bots, against a fake that enforces Slack's limits.

use nix::sys::signal::SIGKILL;

use crate::support::{Reply, Slack, StandIn, scratch_dir};

/// A change for the better is told once it has lasted a third of this.
const PROMPT: &str = "thresholds.flap_quiet = '3s'";

#[test]
fn one_variable_sets_up_a_webhook_that_gets_cause_evidence_command_and_link() {
    let (nomad, slack) = (StandIn::healthy(), Slack::start());
    let watchdog = nomad.watchdog().env("NOMAD_WATCHDOG_SLACK_URL", slack.hook_url()).watch();
    nomad.add_broken_job("shop");

    let finding = watchdog.wait_for_finding("job_degraded/none_running");
    let post = &slack.wait_for_posts(1)[0];
    assert!(post.headline().contains("Critical"), "{post:#?}");
    let link = finding.url.unwrap();
    for part in ["shop.web: none of 2", &finding.evidence[0], &finding.next_steps[0], &link] {
        assert!(post.shows(part), "no {part:?} in {post:#?}");
    }

    nomad.mend_job("shop");
    assert!(slack.wait_for_posts(2)[1].headline().contains("Resolved"));
}

#[test]
fn a_bot_keeps_one_message_per_incident_and_threads_its_changes() {
    let (nomad, slack) = (StandIn::healthy(), Slack::start());
    let _watchdog = nomad.watchdog().config(PROMPT).config(&slack.bot_config()).watch();
    nomad.add_broken_job("shop");
    slack.wait_for_posts(1);
    nomad.add_broken_job("billing");
    slack.wait_for_posts(2);

    nomad.run_copies("shop", 1);
    let posts = slack.wait_for("a reply", |posts| posts[0].replies.len() == 1);
    assert!(posts[0].headline().contains("Warning"), "{posts:#?}");

    nomad.mend_job("shop");
    let posts = slack.wait_for("a second reply", |posts| posts[0].replies.len() == 2);
    let [shop, billing] = &posts[..] else { panic!("{posts:#?}") };
    assert!(shop.headline().contains("Resolved"), "{shop:#?}");
    assert!(shop.replies.iter().all(|reply| reply["reply_broadcast"] != true), "{shop:#?}");
    assert!(billing.headline().contains("Critical") && billing.replies.is_empty(), "{billing:#?}");
}

#[test]
fn a_refused_edit_becomes_a_new_message_which_later_changes_go_to() {
    let (nomad, slack) = (StandIn::healthy(), Slack::start());
    let watchdog = nomad.watchdog().config(PROMPT).config(&slack.bot_config()).watch();
    nomad.add_broken_job("shop");
    slack.wait_for_posts(1);

    slack.refuse_next_edit("edit_window_closed");
    nomad.run_copies("shop", 1);
    slack.wait_for_posts(2);
    nomad.mend_job("shop");

    let posts = slack.wait_for("a reply", |posts| posts[1].replies.len() == 1);
    assert!(posts.len() == 2 && posts[1].headline().contains("Resolved"), "{posts:#?}");
    assert_eq!(watchdog.receiver("bot")["refused"], 0);
}

#[test]
fn the_next_process_edits_the_message_that_a_killed_one_posted() {
    let (nomad, slack, state) = (StandIn::healthy(), Slack::start(), scratch_dir());
    let command = nomad.watchdog().flag("--state-dir", state.path()).config(&slack.bot_config());
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    watchdog.wait_for_metric("notifications_total{outcome=delivered}", 1.0);
    watchdog.wait_until_saved();
    watchdog.stop_with(SIGKILL);
    slack.forget_pace();

    nomad.mend_job("shop");
    let _watchdog = command.watch();
    let posts = slack.wait_for("a reply", |posts| posts[0].replies.len() == 1);
    assert!(posts.len() == 1 && posts[0].headline().contains("Resolved"), "{posts:#?}");
}

#[test]
fn an_error_under_http_200_is_retried_or_shown_as_its_code_deserves() {
    let (nomad, slack) = (StandIn::healthy(), Slack::start());
    slack.fail_once(Slack::error("internal_error"));
    slack.fail_once(Slack::error("not_in_channel"));
    let watchdog = nomad.watchdog().config(&slack.bot_config()).watch();
    nomad.add_broken_job("shop");

    watchdog.wait_for_metric("notifications_total{outcome=refused}", 1.0);
    let status = watchdog.receiver("bot");
    assert_eq!((&status["retried"], &status["delivered"]), (&1.into(), &0.into()));
    assert!(status["last_error"].to_string().contains("not_in_channel"), "{status:#}");
}

#[test]
fn an_archived_channel_is_a_refusal_that_stays_owed_and_is_not_retried_at_once() {
    let (nomad, slack) = (StandIn::healthy(), Slack::start());
    slack.fail_until_mended(Reply::new(410, "channel_is_archived"));
    let watchdog = nomad.watchdog().config(&slack.hook_config()).watch();
    nomad.add_broken_job("shop");

    let metrics = watchdog.wait_for_metric("notifications_total{outcome=refused}", 1.0);
    assert_eq!((metrics.sum("notifications_owed"), slack.calls().len()), (Some(1.0), 1));
}
