//! Who says that the watchdog is blind when copies are cut off, and who takes that back.

use nix::sys::signal::{SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    API_TOKEN, Alertmanager, Cluster, Job, LATEST, PagerDuty, Relay, Slack, Watchdog,
    WatchdogCommand, Webhook, wait_for,
};

fn copy(nomad: &str, config: &str) -> WatchdogCommand {
    WatchdogCommand::new(nomad)
        .env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN)
        .config("ha.enabled = true\nlog.level = 'debug'")
        .config(config)
}

fn wait_until_known(copy: &Watchdog, count: usize) {
    copy.wait_to_log(&format!("in touch with {count} other cop"));
}

#[test]
#[ignore = "needs Nomad"]
fn a_leader_that_is_cut_off_asks_the_others_and_pages_nobody() {
    let (nomad, webhook) = (Cluster::builder(LATEST).without_clients().start(), Webhook::start());
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let config = format!("thresholds.blind = '13s'\n{}", webhook.receiver_config());
    let (leader, standby) =
        (copy(relay.url(), &config).watch(), copy(nomad.url(), &config).start());
    wait_until_known(&leader, 1);

    relay.cut();
    // That takes 21 s, and the lease is in doubt after 10 s.
    standby.wait_for_metric("leader", 1.0);
    leader.wait_to_log("another copy sees Nomad");
    assert_eq!(webhook.story(), [] as [&str; 0]);
}

#[test]
#[ignore = "needs Nomad"]
fn of_standbys_that_are_all_cut_off_one_speaks_and_takes_it_back() {
    let (nomad, slack, pager) =
        (Cluster::builder(LATEST).without_clients().start(), Slack::start(), PagerDuty::start());
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let receivers = format!("{}\n{}", slack.hook_config(), pager.receiver_config());
    let config = format!("thresholds.blind = '8s'\n{receivers}");
    // A first listing can take as long, and the leader is killed before it could speak.
    let leader = copy(relay.url(), &receivers).watch();
    let standbys = [(); 4].map(|()| copy(relay.url(), &config).start());
    standbys.iter().for_each(|standby| wait_until_known(standby, 4));

    relay.cut();
    leader.stop_with(SIGKILL);
    slack.wait_for_posts(1);
    pager.wait_for("the page", |service| service.open_keys.len() == 1);
    relay.mend();
    pager.wait_for("its end", |service| service.open_keys.is_empty());
    let posts = slack.wait_for_posts(2);
    assert!(posts.len() == 2 && posts[1].headline().contains("Resolved"), "{posts:#?}");
    assert_eq!(pager.service().actions().iter().filter(|it| **it == "trigger").count(), 1);
}

#[test]
#[ignore = "needs Nomad"]
fn a_blind_copy_ends_its_page_if_nomad_stops_it_and_not_if_its_machine_does() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    for (shard, leads, signal) in [("a", true, SIGINT), ("b", false, SIGINT), ("c", false, SIGTERM)]
    {
        let (relay, pager) = (Relay::over_tcp(nomad.servers[0].http_address()), PagerDuty::start());
        let config =
            format!("ha.shard = '{shard}'\nthresholds.blind = '1s'\n{}", pager.receiver_config());
        let command = copy(relay.url(), &config).env("NOMAD_NAMESPACE", "default");
        let command = command.env("NOMAD_JOB_ID", "nomad-watchdog");
        let leader = leads.then(|| command.clone().watch());
        relay.cut();
        let watchdog = leader.unwrap_or_else(|| command.start());
        if leads {
            watchdog.wait_to_log("no longer acting as the leader");
        }
        pager.wait_for("the page", |service| service.open_keys.len() == 1);

        watchdog.stop_with(signal);

        assert_eq!(pager.service().open_keys.len(), usize::from(signal == SIGTERM), "{shard}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_blind_copy_that_nomad_stops_leaves_the_page_open_while_another_may_have_sent_it_too() {
    let (nomad, pager) = (Cluster::builder(LATEST).without_clients().start(), PagerDuty::start());
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let config = format!("thresholds.blind = '8s'\n{}", pager.receiver_config());
    let command = copy(relay.url(), &config).env("NOMAD_NAMESPACE", "default");
    let command = command.env("NOMAD_JOB_ID", "nomad-watchdog");
    let (leader, standby) = (command.clone().watch(), command.start());
    wait_until_known(&standby, 1);
    leader.process().signal(SIGSTOP);
    relay.cut();
    pager.wait_for("the page", |service| service.open_keys.len() == 1);

    standby.stop_with(SIGINT);

    assert_eq!(pager.service().open_keys.len(), 1);
    leader.stop_with(SIGKILL);
}

#[test]
#[ignore = "needs Nomad and Alertmanager"]
fn copies_that_never_get_the_lock_page_under_one_key_and_a_later_leader_ends_that() {
    let (nomad, alertmanager) =
        (Cluster::builder(LATEST).without_clients().start(), Alertmanager::start());
    let (slack, pager, dead_end) = (Slack::start(), PagerDuty::start(), Relay::dead_end());
    let config = format!(
        "thresholds.blind = '1s'\n{}\n[[receivers]]\nname = 'am'\nkind = 'alertmanager'\nurl = '{}'\n",
        pager.receiver_config(),
        alertmanager.url()
    );
    let copies =
        [(); 5].map(|()| copy(dead_end.url(), &(config.clone() + &slack.hook_config())).start());
    let service = pager.wait_for("every copy", |service| service.events.len() == 5);
    assert_eq!((service.open_keys.len(), alertmanager.wait_for_alerts(1).len()), (1, 1));
    assert!(slack.posts().len() < 3);
    copies.into_iter().for_each(|copy| drop(copy.stop_with(SIGKILL)));

    let _leader = copy(nomad.url(), &config).watch();
    pager.wait_for("the end", |service| service.open_keys.is_empty());
    alertmanager.wait_for_alerts(0);
}

#[test]
#[ignore = "needs Nomad"]
fn a_stranger_cannot_check_in() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let leader = copy(nomad.url(), "").watch();
    let stranger = json!({"url": "http://127.0.0.1:1", "proofs": "guess"});
    let answer = leader.request(Method::POST, "/api/v1/copies").json(&stranger).send().unwrap();
    assert_eq!(answer.status(), 403);
    let status =
        || leader.request(Method::GET, "/api/v1/copies").send().unwrap().json::<Value>().unwrap();
    assert_eq!(wait_for("it to see", status, |it| it["standing"] == "sees")["copies"], json!([]));
}

#[test]
#[ignore = "needs Nomad"]
fn a_copy_under_a_stopped_agent_learns_of_those_that_an_upgrade_brings() {
    upgrade_past_a_stopped_agent(false);
}

#[test]
#[ignore = "needs Nomad"]
fn a_copy_on_a_lost_node_learns_of_those_that_an_upgrade_brings() {
    upgrade_past_a_stopped_agent(true);
}

/// Until its node is lost, Nomad also places a new copy there, which never starts.
fn upgrade_past_a_stopped_agent(is_lost: bool) {
    let builder = Cluster::builder(LATEST).extra_client(&[]);
    let mut nomad = match is_lost {
        true => builder.short_heartbeats().start(),
        false => builder.server_setting(r#"heartbeat_grace = "3m""#).start(),
    };
    let (job, webhook) = (Job::shipped("system"), Webhook::start());
    nomad.configure_job(&format!("log.level = 'debug'\n{}", webhook.receiver_config()), &[]);
    let copies = nomad.install(&job);
    copies.iter().for_each(|copy| wait_until_known(copy, 1));
    let stranded = copies.iter().find(|it| it.metrics().sum("leader") == Some(0.0)).unwrap();

    nomad.clients[stranded.client].stop();
    stranded.wait_to_log("another copy sees Nomad");
    nomad.wait_for_node_status(stranded.client, if is_lost { "down" } else { "ready" });
    nomad.submit(&job.with("release", "next"));
    wait_until_known(stranded, 2);
    assert!(webhook.story().iter().all(|line| !line.ends_with("watchdog_blind")));
}
