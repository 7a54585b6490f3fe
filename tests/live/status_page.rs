//! The status page. What a user must see is in `tests/browser`; this sets the scenes.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    API_TOKEN, Browser, Cluster, Job, LATEST, Relay, StandIn, WatchdogCommand, Webhook, objects,
    wait_for,
};

/// Nomad takes any ID without a space.
const MARKUP: &str = "<img/src=x/onerror=alert(1)><b>&amp;\"'#?%=";
const PROTECTED: &str = "api.protect_reads = true";

#[test]
#[ignore = "needs Nomad and Chromium"]
fn the_page_shows_real_incidents_as_they_come_and_go() {
    let (nomad, webhook, dead_end) = (Cluster::start(LATEST), Webhook::start(), Relay::dead_end());
    let watchdog = nomad
        .watchdog()
        .config("[thresholds]\ndeployment_grace = '1s'\njob_down = '5s'\njob_degraded = '5s'")
        .config("[remediation]\nmode = 'dry_run'\njobs = ['default/shop']")
        .config(&(webhook.receiver_named("oncall") + "\ngroup_wait = '0s'"));
    let audit =
        format!("[[receivers]]\nname = 'audit'\nkind = 'webhook'\nurl = '{}'", dead_end.url());
    let running = watchdog.watch();
    let mut browser = Browser::play("incidents", &[&running.url(), nomad.url(), MARKUP]);

    browser.wait_for_cue("cause trouble");
    let (billing, search) = (Job::service("billing"), Job::service("search").with("count", 2));
    nomad.submit(&search);
    nomad.deploy(&billing);
    nomad.scale(&billing, "web", 2);
    nomad.wait_until_deployed(&billing);
    nomad.wait_until_deployed(&search);
    nomad.submit(&search.with("release", 2).with("canary", 1));
    nomad.submit(&Job::scripted("reports").with("count", 2).with("memory", 600_000));
    nomad.crash(&billing);
    nomad.wedge_canary();

    browser.wait_for_cue("add markup and a dead receiver");
    running.reload(&watchdog.config(&audit).config("group_wait = '0s'"), "success");
    nomad.submit(&Job::scripted(MARKUP).with("rack", "<script>alert(2)</script>"));

    browser.wait_for_cue("mend markup");
    nomad.submit(&Job::scripted(MARKUP));

    // Each view gets its own patience.
    for view in ["rollouts", "timeline", "silences", "remediation", "health"] {
        browser.wait_for_cue(view);
    }
    browser.expect_to_pass();
}

#[test]
#[ignore = "needs Nomad and Chromium"]
fn an_incidents_address_outlasts_it_and_leads_to_its_job_and_node() {
    let nomad = Cluster::start(LATEST);
    let command = nomad.watchdog().config("thresholds.job_down = '1s'");
    let watchdog = command.config("evidence.logs = ['default/shop']").watch();
    let script = "echo 'panicked at <b>main.rs</b>' >&2; exit 101";
    let shop = Job::scripted("shop").with("script", script).with("reschedules", 0);
    nomad.submit(&shop);
    nomad.submit(&Job::from_file("batch", "report"));
    for _ in 0..2 {
        nomad.cli(&["job", "dispatch", "-detach", "report"]);
    }
    let mut browser = Browser::play("lasting", &[&watchdog.url()]);

    browser.wait_for_cue("purge");
    nomad.purge(&shop);
    browser.expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_a_week_of_history_and_does_without_it_calmly() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let watchdog = nomad.watchdog().watch();
    watchdog.wait_for_finding("job_degraded/none_running");
    Browser::play("past", &[&watchdog.url()]).expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn a_search_can_be_exact_and_an_incident_has_one_severity() {
    let nomad = StandIn::healthy();
    for job in ["api", "api-gateway", "shop"] {
        nomad.add_broken_job(job);
    }
    let watchdog = nomad.watchdog().watch();
    Browser::play("search", &[&watchdog.url()]).expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn five_thousand_findings_make_a_small_page_that_keeps_the_readers_place() {
    let nomad = StandIn::healthy();
    let job = |id: String| ("Job", objects::job(&id, 2));
    let earlier = || (0..60).map(|number| job(format!("earlier-{number}")));
    // They are down from the start, and sort first once their meta lets them be reported.
    nomad.put(earlier().map(|(topic, mut job)| {
        job["Meta"] = json!({"watchdog_job_down": "100h", "watchdog_job_degraded": "100h"});
        (topic, job)
    }));
    let watchdog = nomad.watchdog().watch();
    let mut browser = Browser::play("crowd", &[&watchdog.url()]);

    browser.wait_for_cue("break everything");
    nomad.put((0..5000).map(|number| job(format!("job-{number:04}"))));

    browser.wait_for_cue("all are shown");
    browser.wait_for_cue("add worse ones");
    nomad.put(earlier());
    browser.wait_for_cue("mend job-4242");
    nomad.mend_job("job-4242");
    browser.expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_says_when_it_is_blind_or_cut_off_and_recovers_by_itself() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().config("thresholds.blind = '1h'").watch();
    let relay = Relay::over_tcp(watchdog.address().parse().unwrap());
    let mut browser = Browser::play("doubts", &[relay.url()]);

    browser.wait_for_cue("blind");
    nomad.fail_with(403, "Permission denied");
    browser.wait_for_cue("see");
    nomad.recover();
    nomad.add_broken_job("before");

    browser.wait_for_cue("cut");
    relay.cut();
    nomad.mend_job("before");
    nomad.add_broken_job(&format!("meanwhile\u{202e}{}", "w".repeat(2000)));
    browser.wait_for_cue("reconnect");
    relay.mend();
    browser.expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_says_how_a_finding_ended_that_changed_just_before() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let watchdog = nomad.watchdog().watch();
    watchdog.wait_for_finding("job_degraded/none_running");
    Browser::play("endings", &[&watchdog.url()]).expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_asks_for_the_token_when_it_needs_it_also_behind_a_prefix() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    nomad.put([("Deployment", objects::deployment("shop", "running"))]);
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let (open, protected) = (command.watch(), command.config(PROTECTED).start());
    Browser::play("token", &[&protected.url(), &open.url(), API_TOKEN]).expect_to_pass();
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_reads_with_the_read_token_and_asks_again_for_a_change_or_after_a_rotation() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let with = |tokens: &str| nomad.watchdog().config(tokens).config(PROTECTED);
    let watchdog = with("api.token = 'write'\napi.read_token = 'read'").start();
    wait_for("/readyz", || watchdog.status_of("/readyz"), |&status| status == 200);
    let mut browser = Browser::play("read-token", &[&watchdog.url()]);
    browser.wait_for_cue("rotate");
    watchdog.reload_unseen(&with("api.token = 'write-2'"));
    browser.expect_to_pass();
}

#[test]
#[ignore = "needs Nomad and Chromium"]
fn an_open_page_leads_to_the_next_leader() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let first = WatchdogCommand::new(relay.url()).config("ha.enabled = true").watch();
    let second = nomad.watchdog().config("ha.enabled = true").start();
    wait_for("the standby to know the leader", || second.status_of("/"), |&status| status == 200);
    let mut browser = Browser::play("leaders", &[&second.url(), &first.url()]);

    browser.wait_for_cue("depose");
    relay.cut();
    second.wait_for_metric("leader", 1.0);
    relay.mend();
    browser.expect_to_pass();
}

#[test]
fn the_page_needs_no_token_and_may_load_nothing_from_elsewhere() {
    let nomad = StandIn::healthy();
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN).config(PROTECTED);
    let watchdog = command.start();
    wait_for("it to lead", || watchdog.status_of("/"), |&status| status == 200);

    for (path, kind) in [("/", "text/html"), ("/page/main.js", "text/javascript")] {
        let response = watchdog.request(Method::GET, path).send().unwrap();
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        assert_eq!(response.status(), 200);
        assert!(header("Content-Type").starts_with(kind));
        assert_eq!(header("X-Content-Type-Options"), "nosniff");
        let policy = header("Content-Security-Policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    assert_eq!(watchdog.status_of("/page/types.d.ts"), 404);
    assert_eq!(watchdog.status_of("/api/v1/events"), 401);
}

#[test]
fn a_watchdog_that_knows_of_no_leader_serves_the_page_as_unavailable() {
    let nowhere = Relay::dead_end();
    let watchdog = WatchdogCommand::new(nowhere.url()).config("ha.enabled = true").start();
    let response = watchdog.request(Method::GET, "/").send().unwrap();
    assert_eq!(response.status(), 503);
    assert!(response.text().unwrap().contains("page/main.js"));
}
