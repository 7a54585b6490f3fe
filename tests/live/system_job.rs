//! The shipped system job, policies and scrape configuration on three servers and two clients.
//!
//! In each test a task crashes during a fault. That crash must be reported once, trouble from
//! before must stay open, nothing else may be said about a job, and one copy must lead.

use std::fs;

use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP};
use reqwest::Method;

use crate::support::{
    Cluster, Job, LATEST, Prometheus, Relay, Task, Webhook, shipped_policy, wait_for,
};

const POLICIES: [&str; 2] = ["read", "election"];
/// Stricter than the defaults, so that a wrong picture of the cluster soon becomes a finding. A copy
/// really does fail its checks for as long as a fault lasts, so its own job keeps the default.
const THRESHOLDS: &str = "
    thresholds = { job_down = '25s', job_degraded = '25s', blind = '3s' }
    overrides = [
        { job = 'pinned', thresholds.job_down = '1s' },
        { job = 'nomad-watchdog', thresholds.job_degraded = '5m' },
    ]
";

struct Site {
    prometheus: Prometheus,
    copies: Vec<Task>,
    nomad: Cluster,
    webhook: Webhook,
}

impl Site {
    fn start() -> Self {
        let nomad = Cluster::builder(LATEST)
            .servers(3)
            .extra_client(&[])
            .acls()
            .server_setting("event_buffer_size = 10")
            // On a busy machine a restarting client would otherwise really be lost.
            .server_setting(r#"heartbeat_grace = "3m""#)
            .start();
        let webhook = Webhook::start();
        let jobs = ["during", "after"].map(Job::service);
        jobs.iter().for_each(|job| nomad.submit(job));
        nomad.submit(&Job::from_file("pinned", "pinned").with("rack", "missing"));
        let token = nomad.create_token("prometheus", &shipped_policy("prometheus"));
        let prometheus = Prometheus::discovering(nomad.clients[0].http_address(), &token);
        POLICIES.iter().for_each(|policy| nomad.attach_policy(policy));
        nomad.configure_job(&format!("{THRESHOLDS}\n{}", webhook.receiver_config()), &[]);
        jobs.iter().for_each(|job| nomad.wait_until_deployed(job));

        let copies = nomad.install(&Job::shipped("system"));
        let site = Self { prometheus, copies, nomad, webhook };
        site.webhook.wait_to_hear("opened pinned");
        site.wait_until_all_is_saved();
        site.wait_for_query("sum(up)", 2.0);
        site
    }

    fn leader_and_standby(&self) -> (&Task, &Task) {
        let leads = |copy: &Task| copy.metrics().sum("leader") == Some(1.0);
        let roles = wait_for(
            "exactly one leader",
            || (leads(&self.copies[0]), leads(&self.copies[1])),
            |(first, second)| first != second,
        );
        (&self.copies[usize::from(roles.1)], &self.copies[usize::from(roles.0)])
    }

    fn wait_until_all_is_saved(&self) {
        let (leader, _) = self.leader_and_standby();
        leader.wait_for_metric("notifications_owed", 0.0);
        leader.wait_until_saved();
    }

    fn crash_a_task(&self) {
        self.nomad.crash(&Job::service("during"));
    }

    fn wait_for_query(&self, promql: &str, value: f64) {
        let what = format!("{promql} to be {value}");
        wait_for(&what, || self.prometheus.query(promql), |&found| found == Some(value));
    }

    /// `also` is what else truly happened to jobs.
    fn assert_nothing_lost_or_made_up(&self, also: &[&str]) {
        self.webhook.wait_to_hear("opened during");
        also.iter().for_each(|line| _ = self.webhook.wait_to_hear(line));
        self.wait_for_query("sum(up)", 2.0);
        self.wait_for_query("sum(nomad_watchdog_feed_up)", 1.0);
        self.nomad.crash(&Job::service("after"));

        let mut story = self.webhook.wait_to_hear("opened after");
        story.retain(|line| !line.ends_with("watchdog_blind"));
        story.sort();
        let mut expected = [&["opened after", "opened during", "opened pinned"], also].concat();
        expected.sort_unstable();
        assert_eq!(story, expected, "{:#?}", self.webhook.items());

        self.wait_for_query("sum(nomad_watchdog_leader)", 1.0);
        self.wait_for_query("sum(nomad_watchdog_findings)", expected.len() as f64);
        self.wait_for_query(r#"count(nomad_watchdog_allocations_desired{job_id="after"})"#, 1.0);
        self.wait_until_blindness_is_resolved();
    }

    /// Returns the story so far.
    fn wait_until_blindness_is_resolved(&self) -> Vec<String> {
        let is_resolved = |story: &Vec<String>| {
            let last = story.iter().rfind(|line| line.ends_with("watchdog_blind"));
            last.is_none_or(|line| line.starts_with("resolved"))
        };
        wait_for("any blindness to be resolved", || self.webhook.story(), is_resolved)
    }
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn nothing_is_lost_when_the_leading_watchdog_is_killed() {
    let site = Site::start();
    site.leader_and_standby().0.signal(&site.nomad, SIGKILL);
    site.crash_a_task();

    site.assert_nothing_lost_or_made_up(&["opened nomad-watchdog"]);
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn a_leader_frozen_past_its_lease_wakes_as_a_standby_and_says_nothing() {
    let site = Site::start();
    let (frozen, standby) = site.leader_and_standby();
    frozen.signal(&site.nomad, SIGSTOP);
    site.crash_a_task();
    standby.wait_for_metric("leader", 1.0);
    site.webhook.wait_to_hear("opened during");
    // On a busy machine either leader's first listing can outlast `blind`, and it rightly says so.
    let before_waking = site.wait_until_blindness_is_resolved().len();

    frozen.signal(&site.nomad, SIGCONT);
    assert_eq!(frozen.metrics().sum("leader"), Some(0.0));
    site.assert_nothing_lost_or_made_up(&[]);
    assert_eq!(site.leader_and_standby().0.address(), standby.address());
    assert_eq!(site.webhook.story()[before_waking..], ["opened after"]);
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn nothing_is_lost_when_the_nomad_leader_is_killed() {
    let mut site = Site::start();
    let server = site.nomad.leader();
    site.nomad.servers[server].kill();
    site.crash_a_task();

    site.assert_nothing_lost_or_made_up(&[]);
    // Only a whole cluster stops its jobs in good order.
    site.nomad.servers[server].start();
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn without_a_quorum_the_leader_steps_back_says_it_is_blind_and_later_catches_up() {
    let mut site = Site::start();
    site.nomad.servers[1..].iter_mut().for_each(|server| server.kill());
    site.crash_a_task();
    site.wait_for_query("sum(nomad_watchdog_leader)", 0.0);
    site.webhook.wait_to_hear("opened watchdog_blind");

    site.nomad.servers[1..].iter_mut().for_each(|server| server.start());
    site.assert_nothing_lost_or_made_up(&[]);
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn a_restored_snapshot_with_an_older_ledger_loses_and_repeats_nothing() {
    const SNAPSHOT: &str = "/v1/operator/snapshot";
    let site = Site::start();
    let api = &site.nomad.api;
    let snapshot = api.request(Method::GET, SNAPSHOT).send().unwrap().bytes().unwrap();
    site.crash_a_task();
    site.webhook.wait_to_hear("opened during");
    site.wait_until_all_is_saved();

    // On a busy machine, Nomad's leader can lose its seat during a restore and report failure.
    let restore = || api.request(Method::PUT, SNAPSHOT).body(snapshot.clone()).send().unwrap();
    wait_for("the restore", restore, |response| response.status().is_success());

    site.assert_nothing_lost_or_made_up(&[]);
    site.wait_until_all_is_saved();
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn nothing_is_lost_when_the_leaders_socket_vanishes_with_its_client_agent() {
    let mut site = Site::start();
    let client = site.leader_and_standby().0.client;
    site.nomad.clients[client].stop();
    site.copies[client].wait_for_blindness("");
    site.crash_a_task();

    site.nomad.clients[client].start();
    site.assert_nothing_lost_or_made_up(&[]);
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn nothing_is_lost_when_the_stream_is_cut_for_longer_than_the_event_buffer_lasts() {
    let site = Site::start();
    let (leader, _) = site.leader_and_standby();
    // A relay takes the socket's place, and a reload makes the watchdog connect through it.
    fs::remove_file(&leader.socket).unwrap();
    let relay =
        Relay::over_socket(&leader.socket, site.nomad.clients[leader.client].http_address());
    let config = format!("nomad.page_size = 99\n{THRESHOLDS}\n{}", site.webhook.receiver_config());
    site.nomad.configure_job(&config, &[]);
    leader.wait_for_metric("config_reloads_total{outcome=success}", 1.0);
    wait_for("a connection to the relay", || relay.connections(), |&count| count > 0);
    leader.wait_until_ready();

    relay.cut();
    leader.wait_for_blindness("");
    site.crash_a_task();
    site.nomad.wait_for_allocations(&Job::service("during"), 1, |allocation| {
        let task = &allocation["TaskStates"]["app"];
        task["Restarts"] == 1 && task["State"] == "running"
    });
    site.nomad.churn(30);
    relay.mend();

    site.assert_nothing_lost_or_made_up(&[]);
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn nothing_is_lost_when_the_policies_are_withdrawn_and_given_back() {
    let site = Site::start();
    POLICIES.iter().for_each(|name| site.nomad.api.delete(&format!("/v1/acl/policy/{name}")));
    site.wait_for_query("sum(nomad_watchdog_leader)", 0.0);
    site.webhook.wait_for("firing", "watchdog_blind/forbidden");
    site.crash_a_task();

    POLICIES.iter().for_each(|policy| site.nomad.attach_policy(policy));
    site.assert_nothing_lost_or_made_up(&[]);
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn a_leader_that_keeps_the_lock_and_cannot_see_says_so_despite_its_standby() {
    let site = Site::start();
    site.nomad.api.delete(&format!("/v1/acl/policy/{}", POLICIES[0]));
    site.webhook.wait_for("firing", "watchdog_blind/forbidden");
    site.wait_for_query("sum(nomad_watchdog_leader)", 1.0);

    site.nomad.attach_policy(POLICIES[0]);
    site.webhook.wait_for("resolved", "watchdog_blind/forbidden");
}
