//! Every query of the dashboards, and the alert rules, on real incidents and a change of leader.

use std::{collections::BTreeMap, thread, time::SystemTime};

use nix::sys::signal::{SIGCONT, SIGSTOP, SIGTERM};
use serde::Deserialize;
use serde_json::json;

use crate::support::{
    Cluster, Dashboard, Endpoint, Job, LATEST, Prometheus, Readings, Relay, Reply, View, Watchdog,
    WatchdogCommand, Webhook, promtool_check_metrics, wait_for,
};

const ODD_NAME: &str = r#"a"b'c\d.*(e|f)&g#$h"#;
const SETTINGS: &str = "cluster = 'east (prod)'
    thresholds.deployment_grace = '2s'
    thresholds.node_ineligible = '2s'
    thresholds.blind = '1s'
    thresholds.impaired = '1h'
    thresholds.check_failing = '1h'
    thresholds.job_degraded = '1h'
    rules.watchdog_blind = 'off'";

/// What one dashboard must show with its variables set so.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectation {
    dashboard: String,
    choose: BTreeMap<String, String>,
    shows: BTreeMap<String, BTreeMap<String, Expected>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Expected {
    Exactly(f64),
    Between([f64; 2]),
}

fn expectations() -> Vec<Expectation> {
    let mut file: BTreeMap<String, Vec<Expectation>> =
        toml::from_str(include_str!("dashboards.toml")).unwrap();
    file.remove("view").unwrap()
}

#[test]
fn every_panel_variable_and_annotation_has_an_expectation() {
    let expectations = expectations();
    for (name, dashboard) in Dashboard::all() {
        for (part, _) in dashboard.parts() {
            let covers = |it: &Expectation| it.dashboard == name && it.shows.contains_key(&part);
            assert!(expectations.iter().any(covers), "dashboards.toml lacks {name}: {part}");
        }
    }
}

#[test]
#[ignore = "needs Nomad and Prometheus"]
fn dashboards_and_alerts_show_real_incidents_across_a_change_of_leader() {
    let since = SystemTime::now();
    let mut nomad = Cluster::builder(LATEST).extra_client(&[]).extra_client(&[]).start();
    nomad.create_namespace("etl");
    let (chat, pager, heartbeat) = (Webhook::start(), Webhook::start(), Endpoint::accepting());
    pager.fail_until_mended(Reply::new(500, ""));

    let main_shard = nomad.watchdog().flag("--namespace", "default").config(SETTINGS);
    let main_shard = main_shard
        .config("ha.enabled = true\nha.lock_ttl = '5m'")
        .config("remediation = { mode = 'enforce', jobs = ['default/mended'] }")
        .config(&format!("heartbeat = {{ url = '{}', interval = '1s' }}", heartbeat.url()))
        .config(&(chat.receiver_named("chat") + "\ngroup_wait = '0s'"))
        .config(&(pager.receiver_named("pager") + "\ngroup_wait = '0s'"));
    let (first, second) = (main_shard.watch(), main_shard.start());
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let batch_shard = WatchdogCommand::new(relay.url()).flag("--namespace", "etl");
    // The limit leaves out only counters that are at zero.
    let batch = batch_shard
        .config(SETTINGS)
        .config("ha.shard = 'batch'\nthresholds.job_down = '2s'\nmetrics.max_series = 30")
        .watch();
    // The same jobs under another cluster's name, so that a query that mixes clusters counts double.
    let west = nomad.watchdog().config("cluster = 'west'\nrules.node_stuck = 'off'");
    let west = west.config("checks.requests_per_second = 0").watch();
    let copies = [("first", &first), ("second", &second), ("batch", &batch), ("west", &west)];
    let prometheus = Prometheus::alerting(&copies.map(|(_, copy)| copy.address()));
    let instances = copies.map(|(name, copy)| (copy.address().to_owned(), name));
    let wait_for_query = |query: &str, value: f64| {
        wait_for(query, || prometheus.query(query), |&seen| seen == Some(value));
    };

    wait_for_query("count(nomad_watchdog_leader)", 4.0);
    for client in [1, 2] {
        nomad
            .api
            .put(&nomad.node_path(client, "/eligibility"), &json!({"Eligibility": "ineligible"}));
    }
    nomad.clients[2].kill();
    relay.cut();
    batch.wait_for_metric("feed_up", 0.0);
    relay.mend();
    batch.wait_until_ready();
    fail_a_check_and_a_hook(&nomad);
    let odd = Job::service(ODD_NAME);
    thread::scope(|scope| {
        for id in ["stuck", "mended"] {
            let (nomad, gate) = (&nomad, nomad.path(id));
            let job = Job::from_file("gated", id).with("id", id).with("gate_file", gate.display());
            scope.spawn(move || nomad.wedge(&job, &gate));
        }
        fail_a_deployment(&nomad);
        nomad.submit(&Job::scripted("typo").with("meta", r#"{ watchdog_job_down = "soon" }"#));
        nomad.submit(&odd);
        nomad.deploy(&Job::service("hushed"));
        let cli = nomad.watchdog().flag("--url", first.url());
        cli.run(&["silence", "add", "--job=hushed", "--for=1h", "--comment=known"]).expect_code(0);
        wait_for_query(
            r#"count(nomad_watchdog_deployment_status{job_id=~"a.*|hushed", status="successful"} == 1)"#,
            4.0,
        );
        nomad.crash(&odd);
        nomad.crash(&Job::service("hushed"));
    });
    first.reload(&main_shard, "success");
    fail_a_run_and_mend_it(&nomad, &wait_for_query);
    first.wait_for_metric("nodes{status=down}", 1.0);
    first.wait_for_metric("deployment_status{job_id=mended,status=successful}", 1.0);
    wait_for_query(r#"sum(nomad_watchdog_remediation_decisions_total{outcome="helped"})"#, 1.0);
    wait_for_query(r#"count(ALERTS{cluster!="west", job_id=~"mended|backup"}) or vector(0)"#, 0.0);
    wait_for_query(
        r#"count(ALERTS{cluster!="west", alertname=~"Nomad(NodeStuck|DeploymentStalled|HookFailed)"})"#,
        3.0,
    );
    let alerts = alerts_on_incidents(&prometheus);

    crash_between_leaders(&nomad, &odd, first, &second);
    let current = format!("nomad_watchdog_feed_up{{instance='{}'}}", second.address());
    wait_for_query(&current, 1.0);
    relay.cut();

    let (dashboards, expectations) = (Dashboard::all(), expectations());
    let mismatches = || {
        // Keeps the rate of events above zero.
        nomad.api.put("/v1/job/typo/evaluate", &json!({"JobID": "typo"}));
        let mut found = Vec::new();
        for Expectation { dashboard: name, choose, shows } in &expectations {
            let view = View {
                prometheus: &prometheus,
                dashboard: &dashboards[name],
                since,
                chosen: choose,
            };
            for (part, expected) in shows {
                let seen = with_names(view.read(part), &instances);
                if !agree(&seen, expected) {
                    found.push(format!("{name} {choose:?}: {part} shows {seen:?}"));
                }
            }
        }
        found
    };
    wait_for("the dashboards to show it all", mismatches, Vec::is_empty);

    assert_eq!(alerts_on_incidents(&prometheus), alerts);
    let names: Vec<_> = alerts.keys().map(|alert| alert.replace(ODD_NAME, "odd")).collect();
    assert_eq!(
        names,
        [
            "NomadDeploymentStalled: The deployment of default/stuck is stalled (canary_wedged)",
            "NomadHookFailed: A hook of default/stale failed (change_script)",
            "NomadJobDegraded: etl/shop runs fewer allocations than it asks for (none_running)",
            "NomadNodeStuck: Node client-1 needs attention (left_ineligible)",
            "NomadUnexpectedRestart: A task of default/odd restarted unasked (crash)",
        ]
    );
    for labels in [
        r#"alertname="NomadWatchdogBlind", shard="batch""#,
        r#"alertname="NomadWatchdogReceiverFailing", receiver="pager""#,
        r#"alertname="NomadWatchdogSeriesDropped", shard="batch""#,
    ] {
        wait_for_query(&format!("count(ALERTS{{{labels}}})"), 1.0);
    }
    wait_for_query(r#"count(ALERTS{alertname=~"NomadWatchdog.*"})"#, 3.0);
    promtool_check_metrics(&second.metrics()).expect_code(0);
    // The cluster's own clean-up cannot put this name in a URL.
    nomad.cli(&["job", "stop", "-detach", "-yes", ODD_NAME]);
}

/// Leaves `etl/shop` with a failed deployment and nothing running.
fn fail_a_deployment(nomad: &Cluster) {
    let shop = Job::from_file("mendable", "shop").in_namespace("etl").with("gate_file", "/none");
    nomad.submit(&shop.with("datacenter", "nowhere"));
    let deployment = nomad.wait_for_deployment(&shop, "begin", |_| true);
    nomad.cli(&[
        "deployment",
        "fail",
        "-detach",
        "-namespace=etl",
        deployment["ID"].as_str().unwrap(),
    ]);
}

fn fail_a_check_and_a_hook(nomad: &Cluster) {
    let (sick, stale) = (Job::checked("sick"), Job::from_file("reloading", "stale"));
    nomad.set_variable(&stale, "old");
    nomad.submit(&stale.with("id", "stale"));
    nomad.deploy(&sick);
    nomad.wait_until_deployed(&stale);
    nomad.sicken(&sick, "no database");
    nomad.set_variable(&stale, "new");
}

/// Prometheus sees each count before the next.
fn fail_a_run_and_mend_it(nomad: &Cluster, wait_for_query: &impl Fn(&str, f64)) {
    let backup = Job::batch("backup").with("cron", "@yearly");
    let runs = |outcome| format!("sum(nomad_watchdog_batch_runs_total{{outcome='{outcome}'}})");
    nomad.submit(&backup);
    wait_for_query("count(count by (instance) (nomad_watchdog_batch_runs_total))", 2.0);
    for (script, outcome) in [("exit 7", "failed"), ("true", "succeeded")] {
        nomad.submit(&backup.with("script", script));
        nomad.force(&backup);
        // Once for each cluster's name.
        wait_for_query(&runs(outcome), 2.0);
    }
}

/// The new leader finds the restart in its first listing, before its counters are ever scraped.
fn crash_between_leaders(nomad: &Cluster, job: &Job, leader: Watchdog, standby: &Watchdog) {
    standby.process().signal(SIGSTOP);
    leader.stop_with(SIGTERM).expect_code(0);
    nomad.crash(job);
    let has_restarted_twice = |allocations: &Vec<serde_json::Value>| {
        allocations
            .iter()
            .any(|it| it["JobID"] == *job.id && it["TaskStates"]["app"]["Restarts"] == 2)
    };
    wait_for("the restart", || nomad.api.list("/v1/allocations"), has_restarted_twice);
    standby.process().signal(SIGCONT);
}

/// When each became active, which would change if it had ended and begun again.
fn alerts_on_incidents(prometheus: &Prometheus) -> BTreeMap<String, String> {
    let answer = prometheus.ask("alerts", &[]);
    let alerts = answer["alerts"].as_array().unwrap().iter();
    let alerts =
        alerts.filter(|it| it["labels"]["cluster"] != "west" && it["labels"]["rule"].is_string());
    let entry = |alert: &serde_json::Value| {
        let [name, summary, since] =
            [&alert["labels"]["alertname"], &alert["annotations"]["summary"], &alert["activeAt"]]
                .map(|text| text.as_str().unwrap());
        (format!("{name}: {summary}"), since.to_owned())
    };
    alerts.map(entry).collect()
}

/// Puts short names in place of addresses, the version and the odd job's name.
fn with_names(readings: Readings, instances: &[(String, &str)]) -> Readings {
    let rename = |legend: String| {
        let legend = legend.replace(ODD_NAME, "odd").replace(env!("CARGO_PKG_VERSION"), "VERSION");
        instances.iter().fold(legend, |legend, (address, name)| legend.replace(address, name))
    };
    readings.into_iter().map(|(legend, value)| (rename(legend), value)).collect()
}

/// A series that is not expected must be at zero.
fn agree(seen: &Readings, expected: &BTreeMap<String, Expected>) -> bool {
    let is_met = |(name, expected): (&String, &Expected)| match (seen.get(name), expected) {
        (Some(seen), Expected::Exactly(value)) => seen == value,
        (Some(seen), &Expected::Between([low, high])) => (low..=high).contains(seen),
        (None, _) => false,
    };
    expected.iter().all(is_met)
        && seen.iter().all(|(name, &value)| value == 0.0 || expected.contains_key(name))
}
