//! The history outlives jobs, processes and leaders.

use std::fs;

use nix::sys::signal::{SIGKILL, SIGTERM};
use reqwest::Method;
use serde_json::{Value, json};

use crate::evidence::{LEAKS, PANIC};
use crate::support::{
    Cluster, Job, LATEST, POSTGRES_PASSWORD, Postgres, StandIn, Watchdog, WatchdogCommand, Webhook,
    objects, repository, scratch_dir, wait_for,
};

const LOGS: &str = "evidence.logs = ['*/*']";

/// Returns the API's path for the incident that the alert links to.
fn panic_and_purge(nomad: &Cluster, webhook: &Webhook, watchdog: &Watchdog) -> String {
    let job = Job::batch("import").with("script", LEAKS);
    nomad.submit(&job);
    let alert = webhook.wait_for_calls(1).remove(0).json();
    let link = alert["findings"][0]["page_url"].as_str().unwrap();
    let id = link.strip_prefix(&format!("{}/#/incident?occurrence=", watchdog.url())).unwrap();
    nomad.purge(&job);
    nomad.cli(&["system", "gc"]);
    webhook.wait_to_hear("resolved import");
    let path = format!("/api/v1/incidents/{id}");
    wait_for("its end to be stored", || watchdog.json_of(&path), |it| it["resolution"] == "gone");
    path
}

#[track_caller]
fn expect_the_story(watchdog: &Watchdog, path: &str, has_log: bool) {
    let read = || watchdog.request(Method::GET, path).send().unwrap().json::<Value>().unwrap();
    let incident = wait_for("the incident", read, |it| it["resolution"] == "gone");
    assert_eq!(incident["finding"]["rule"], "batch_failed");
    assert!(incident["started_at"].as_str() < incident["ended_at"].as_str(), "{incident:#}");
    assert_eq!(incident.to_string().contains(PANIC), has_log, "{incident:#}");
    let cli = WatchdogCommand::new("http://127.0.0.1:1").flag("--url", watchdog.url());
    let listed = cli.run(&["history", "--job=import", "--since=yesterday"]).expect_code(0).stdout;
    assert_eq!(listed.matches("batch_failed/failed").count(), 1, "{listed}");
    let explain = || cli.run(&["explain", "import"]).stdout;
    let explained = wait_for("the timeline", explain, |it| it.contains("exited with code 2"));
    assert!(explained.contains("no longer in Nomad"), "{explained}");
    let report = cli.run(&["report", "--json"]).expect_code(0).stdout;
    let total = &serde_json::from_str::<Value>(&report).unwrap()["total"];
    assert_eq!((&total["incidents"], &total["failed_runs"]), (&json!(1), &json!(1)), "{report}");
}

#[test]
#[ignore = "needs Nomad"]
fn an_alerts_link_outlives_the_job_and_a_kill() {
    let (nomad, webhook, state) = (Cluster::start(LATEST), Webhook::start(), scratch_dir());
    let command = nomad.watchdog().flag("--state-dir", state.path()).config(LOGS);
    let command = command.config(&webhook.receiver_config());
    let first = command.watch();
    let path = panic_and_purge(&nomad, &webhook, &first);
    first.stop_with(SIGKILL);
    let second = command.watch();
    expect_the_story(&second, &path, true);

    nomad.submit(&Job::batch("import").with("script", "exit 3"));
    let said = second.wait_to_say("batch_failed/failed", "code 3");
    let is_precedent = |it: &String| it.starts_with("this also happened") && it.contains("stopped");
    assert!(said.evidence.iter().any(is_precedent), "{said:#?}");
    let cli = nomad.watchdog().flag("--url", second.url());
    let explain = || cli.run(&["explain", "--node", nomad.clients[0].name()]).expect_code(0).stdout;
    wait_for("both runs", explain, |node| node.contains("code 2") && node.contains("code 3"));
    for query in ["findings?state=resolved", "incidents?stat=open", "report?since=soon"] {
        assert_eq!(second.status_of(&format!("/api/v1/{query}")), 400, "{query}");
    }
}

fn change_leader(config: &str, is_stored: impl Fn(&Cluster) -> bool, has_log: bool) {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let command = nomad.watchdog().config("ha.enabled = true").config(LOGS).config(config);
    let command = command.config(&webhook.receiver_config());
    let (leader, standby) = (command.watch(), command.start());
    let path = panic_and_purge(&nomad, &webhook, &leader);
    wait_for("the history to be shared", || is_stored(&nomad), |it| *it);
    leader.stop_with(SIGKILL);
    standby.wait_for_metric("leader", 1.0);
    expect_the_story(&standby, &path, has_log);
}

#[test]
#[ignore = "needs Nomad and PostgreSQL"]
fn a_new_leader_has_all_of_it_in_postgres() {
    let postgres = Postgres::start();
    change_leader(&postgres.config(), |_| true, true);
    let dump = postgres.dump();
    assert!(dump.contains(PANIC) && !dump.contains("hunter2"), "{dump}");
}

#[test]
#[ignore = "needs Nomad"]
fn a_new_leader_has_all_but_the_logs_in_variables() {
    let text_of = |nomad: &Cluster, name: &str| {
        let variable = nomad.api.try_get(&format!("/v1/var/nomad-watchdog/main/history-{name}-0"));
        let data = variable.ok()?["Items"]["data"].as_str()?.to_owned();
        let gzip = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, data).unwrap();
        std::io::read_to_string(flate2::read::GzDecoder::new(&*gzip)).ok()
    };
    let is_stored = |nomad: &Cluster| {
        let [incidents, events] =
            ["incidents", "events"].map(|it| text_of(nomad, it).unwrap_or_default());
        assert!(!incidents.contains(PANIC) && !events.contains(PANIC));
        incidents.contains(r#""resolution":"gone""#) && events.contains(r#""kind":"run""#)
    };
    change_leader("", is_stored, false);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn clusters_share_a_database_whose_absence_delays_no_alert() {
    let (mut postgres, webhook) = (Postgres::start(), Webhook::start());
    let [east, west] = [(); 2].map(|()| StandIn::healthy());
    let config =
        format!("{}\nthresholds.job_down = '0s'\nthresholds.impaired = '1s'", postgres.config());
    let other = west.watchdog().config("cluster = 'west'").config(&config).watch();
    west.put([("Job", objects::job("=cmd|calc", 1))]);
    let count = |watchdog: &Watchdog, query: &str| {
        watchdog.json_of(&format!("/api/v1/incidents?{query}"))["incidents"]
            .as_array()
            .unwrap()
            .len()
    };
    wait_for("an incident", || count(&other, ""), |it| *it == 1);

    postgres.stop();
    let watchdog = east.watchdog().config(&config).config(&webhook.receiver_config()).watch();
    east.put([("Job", objects::job("shop", 1))]);
    webhook.wait_to_hear("opened shop");
    let impaired = webhook.wait_for("firing", "watchdog_impaired/history_unsaved");
    assert_eq!(watchdog.status_of("/api/v1/incidents"), 503);
    watchdog.json_of("/api/v1/job?job=shop");

    postgres.resume();
    webhook.wait_for("resolved", "watchdog_impaired/history_unsaved");
    assert_eq!((count(&watchdog, "job=shop"), count(&watchdog, "cluster=west&state=open")), (1, 1));
    let entries = watchdog.text_of("/api/v1/timeline?job=shop");
    assert_eq!(entries.matches(r#""kind":"finding""#).count(), 1, "{entries}");
    let csv = watchdog.text_of("/api/v1/report?format=csv");
    assert!(csv.contains(r#""west","default","'=cmd|calc""#) && csv.contains(r#""shop""#), "{csv}");
    assert!(!(watchdog.log() + &impaired.summary).contains(POSTGRES_PASSWORD));
}

/// Each fixture has the incident of [`panic_and_purge`].
#[test]
#[ignore = "needs Nomad and PostgreSQL"]
fn version_1_opens_whole() {
    let (fixtures, state) = (repository().join("tests/histories"), scratch_dir());
    let (nomad, postgres) = (Cluster::builder(LATEST).without_clients().start(), Postgres::start());
    fs::copy(fixtures.join("version-1.sqlite"), state.path().join("history.sqlite")).unwrap();
    postgres.load(&fixtures.join("version-1.postgres.sql"));
    let variables = fs::read(fixtures.join("version-1.variables.json")).unwrap();
    for variable in serde_json::from_slice::<Vec<Value>>(&variables).unwrap() {
        nomad.api.put(&format!("/v1/var/{}", variable["Path"].as_str().unwrap()), &variable);
    }
    let command = nomad.watchdog().config("history.retention = '36500d'");
    for (command, has_log) in [
        (command.clone().flag("--state-dir", state.path()), true),
        (command.clone().config(&postgres.config()), true),
        (command.config("ha.enabled = true"), false),
    ] {
        let watchdog = command.watch();
        let read = || watchdog.text_of("/api/v1/runs?job=import");
        wait_for("the run", read, |it| it.contains("exited with code 2"));
        let incident = &watchdog.json_of("/api/v1/incidents?job=import")["incidents"][0];
        assert_eq!(incident["resolution"], "gone");
        assert_eq!(incident.to_string().contains(PANIC), has_log);
        let total = &watchdog.json_of("/api/v1/report?since=2026-01-01")["total"];
        assert_eq!((&total["incidents"], &total["failed_runs"]), (&json!(1), &json!(1)));
        watchdog.stop_with(SIGTERM);
    }
}
