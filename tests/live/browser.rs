//! The status page in Chromium. What a user must see is in `tests/browser`; this sets the scenes.
//!
//! Chromium takes every core that it can get, so the scenes take turns. They are one test, so that
//! none holds a test thread while it waits, in a module whose name makes it start early.

use std::{env, thread};

use nix::sys::signal::SIGKILL;
use serde_json::json;

use crate::support::{
    API_TOKEN, Browser, Cluster, Job, LATEST, Relay, StandIn, WatchdogCommand, Webhook, objects,
    wait_for,
};

/// Nomad takes any ID without a space.
const MARKUP: &str = "<img/src=x/onerror=alert(1)><b>&amp;\"'#?%=";
const PROTECTED: &str = "api.protect_reads = true";

const SCENES: [(&str, fn()); 13] = [
    ("incidents", incidents),
    ("lasting", lasting),
    ("past", past),
    ("search", search),
    ("crowd", crowd),
    ("doubts", doubts),
    ("endings", endings),
    ("impaired", impaired),
    ("token", token),
    ("read-token", read_token),
    ("controls", controls),
    ("prompts", prompts),
    ("leaders", leaders),
];

/// `SCENES=past,token` plays only those.
#[test]
#[ignore = "needs Nomad and Chromium"]
fn the_status_page_plays_every_scene() {
    let chosen = env::var("SCENES").unwrap_or_else(|_| SCENES.map(|(name, _)| name).join(","));
    let fails = |name: &&str| {
        let (_, scene) = SCENES.into_iter().find(|it| it.0 == *name).expect("no such scene");
        thread::Builder::new().name(name.to_string()).spawn(scene).unwrap().join().is_err()
    };
    let failed: Vec<_> = chosen.split(',').filter(fails).collect();
    assert!(failed.is_empty(), "these failed: SCENES={}", failed.join(","));
}

/// The page shows real incidents as they come and go.
fn incidents() {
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

/// An incident's address outlasts it and leads to its job and node.
fn lasting() {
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

/// The page shows a week of history and does without it calmly.
fn past() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let watchdog = nomad.watchdog().watch();
    watchdog.wait_for_finding("job_degraded/none_running");
    Browser::play("past", &[&watchdog.url()]).expect_to_pass();
}

/// A search can be exact and an incident has one severity.
fn search() {
    let nomad = StandIn::healthy();
    for job in ["api", "api-gateway", "shop"] {
        nomad.add_broken_job(job);
    }
    let watchdog = nomad.watchdog().watch();
    Browser::play("search", &[&watchdog.url()]).expect_to_pass();
}

/// Five thousand findings make a small page that keeps the reader's place.
fn crowd() {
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

/// The page says when it is blind or cut off and recovers by itself.
fn doubts() {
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

/// The page says how a finding ended that changed just before.
fn endings() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let watchdog = nomad.watchdog().watch();
    watchdog.wait_for_finding("job_degraded/none_running");
    Browser::play("endings", &[&watchdog.url()]).expect_to_pass();
}

/// The page says what is not judged, and when the watchdog is impaired.
fn impaired() {
    let nomad = StandIn::healthy();
    let mut backup = objects::job("backup", 1);
    backup["Type"] = "batch".into();
    backup["Periodic"] = json!({"Enabled": true, "Spec": "@daily", "TimeZone": "Mars/Olympus"});
    nomad.put([("Job", backup)]);
    let (command, consul) =
        (nomad.watchdog().config("thresholds.impaired = '1h'"), Relay::dead_end());
    let watchdog = command.watch();
    let mut browser = Browser::play("impaired", &[&watchdog.url()]);

    browser.wait_for_cue("consul");
    watchdog.reload(&command.config(&format!("consul.address = '{}'", consul.url())), "success");
    browser.expect_to_pass();
}

/// The page asks for the token when it needs it also behind a prefix.
fn token() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    nomad.put([("Deployment", objects::deployment("shop", "running"))]);
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let (open, protected) = (command.watch(), command.config(PROTECTED).start());
    Browser::play("token", &[&protected.url(), &open.url(), API_TOKEN]).expect_to_pass();
}

/// The page reads with the read token and asks again for a change or after a rotation.
fn read_token() {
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

/// Silences, acknowledgements and the kill switch show what they did at once, and keep focus.
fn controls() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    nomad.add_broken_job("billing");
    let maintenance = "[[maintenance]]\ncron = '0 2 29 2 *'\ntime_zone = 'Europe/Berlin'
        duration = '1m'\nmatchers = { namespace = 'data' }";
    let watchdog = nomad.watchdog().config(maintenance).watch();
    let mut browser = Browser::play("controls", &[&watchdog.url()]);
    browser.wait_for_cue("halfway");
    browser.wait_for_cue("mend billing");
    nomad.mend_job("billing");
    browser.expect_to_pass();
}

/// Whatever is done while the page asks for the token, nothing freezes, is lost or goes stale.
fn prompts() {
    let nomad = StandIn::healthy();
    let with = |tokens: &str| nomad.watchdog().config(tokens).config(PROTECTED);
    let watchdog = with("api.token = 'write'\napi.read_token = 'read'").start();
    let mut browser = Browser::play("prompts", &[&watchdog.url()]);
    browser.wait_for_cue("rotate");
    watchdog.reload_unseen(&with("api.token = 'write-2'\napi.read_token = 'read-2'"));
    browser.expect_to_pass();
}

/// Open tabs outlast a leader that is deposed, and one that is killed.
fn leaders() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let first = WatchdogCommand::new(relay.url()).config("ha.enabled = true").watch();
    let second = nomad.watchdog().config("ha.enabled = true").start();
    wait_for("the standby to know the leader", || second.status_of("/"), |&status| status == 200);
    let mut browser = Browser::play("leaders", &[&first.url(), &second.url()]);

    browser.wait_for_cue("depose");
    relay.cut();
    second.wait_for_metric("leader", 1.0);
    relay.mend();
    browser.wait_for_cue("kill");
    second.stop_with(SIGKILL);
    browser.expect_to_pass();
}
