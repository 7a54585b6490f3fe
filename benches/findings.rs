//! What many findings, groups and silences cost: `cargo bench --bench findings`.
//! docs/performance.md gives the method.

// The harness serves many tests, and this uses little of it.
#[allow(dead_code, unused_imports)]
#[path = "../tests/support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "scale/jobs.rs"]
mod jobs;
#[allow(dead_code)]
#[path = "scale/report.rs"]
mod report;
#[allow(dead_code)]
#[path = "scale/usage.rs"]
mod usage;

use std::{
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use report::Report;
use reqwest::Method;
use serde_json::{Value, json};
use support::{Cluster, Endpoint, LATEST, StandIn, Watchdog, objects, wait_for};

const FINDINGS: usize = 3_000;

fn main() -> ExitCode {
    let mut report = Report::default();
    let only = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let is_wanted = |row: &str| only.is_empty() || only.iter().any(|it| it == row);
    for (_, is_ha) in [("disk", false), ("ha", true)].into_iter().filter(|it| is_wanted(it.0)) {
        println!(
            "\n3,000 findings, with the ledger {}",
            if is_ha { "in variables" } else { "on disk" }
        );
        open_and_close(&mut report, is_ha);
    }
    println!("\ngrowth");
    for (what, cost, base) in
        [("groups", cost_of_groups as fn(usize) -> f64, 1_000), ("silences", cost_of_silences, 100)]
            .into_iter()
            .filter(|it| is_wanted(it.0))
    {
        let [few, many] = [base, base * 10].map(cost);
        report.at_most(&format!("CPU with ten times the {what}"), many / few, 12.0, "times");
        report.note(format!("{few:.2} s for {base}, {many:.2} s for {}", base * 10));
    }
    report.conclude()
}

/// With no client and no scheduler, nothing that is asked for ever runs.
fn open_and_close(report: &mut Report, is_ha: bool) {
    let nomad =
        Cluster::builder(LATEST).without_clients().server_setting("num_schedulers = 0").start();
    let receivers = [
        "kind = 'alertmanager'",
        "kind = 'webhook'\nrate_limit = 0",
        "kind = 'pagerduty'\nrouting_key = 'key'\nrate_limit = 0\ngroup_wait = '0s'",
        "kind = 'slack'",
    ]
    .map(|settings| (Endpoint::accepting(), settings));
    let mut command =
        nomad.watchdog().config(&format!("ha.enabled = {is_ha}\nthresholds.job_down = '1s'"));
    command = command.config("rules.cluster_at_risk = 'off'");
    for (number, (endpoint, settings)) in receivers.iter().enumerate() {
        command = command.config(&format!(
            "[[receivers]]\nname = 'r{number}'\nurl = '{}'\n{settings}",
            endpoint.url()
        ));
    }
    let state = support::scratch_dir();
    let watchdog = command.flag("--state-dir", state.path()).watch();
    let (start, index, cpu) = (Instant::now(), nomad.raft_index(), usage::cpu(&watchdog));

    let name = |number: usize| format!("{}-{number}", ["shop", "payments-api", "mail"][number % 3]);
    (0..FINDINGS)
        .for_each(|number| jobs::register(&nomad, jobs::service(&name(number), 1 + number % 7)));
    wait_until_told(&watchdog, FINDINGS);
    (0..FINDINGS)
        .for_each(|number| nomad.api.delete(&format!("/v1/job/{}?purge=true", name(number))));
    wait_until_told(&watchdog, 0);
    // A new leader also ends any page that another copy may have sent about being blind.
    let pages = receivers[2].0.calls().into_iter().filter(|it| !it.body.contains("watchdog_blind"));
    assert_eq!(pages.count(), FINDINGS * 2);
    let parts = || nomad.api.list("/v1/vars?prefix=nomad-watchdog/main/ledger-");
    watchdog.wait_until_saved();
    wait_for("no variable to be left behind", parts, Vec::is_empty);

    report.at_most("CPU", (usage::cpu(&watchdog) - cpu).as_secs_f64(), 5.0, "s");
    let (seconds, saves) =
        (start.elapsed().as_secs_f64(), watchdog.metrics().sum("ledger_saves_total").unwrap());
    if is_ha {
        // Each registration and each purge is one.
        let writes = nomad.raft_index() - index - 2 * FINDINGS as u64;
        report.at_most(
            "Raft writes, and no variable left behind",
            writes as f64 / seconds,
            1.0,
            "a second",
        );
    } else {
        report.at_most("Written to the disk", usage::written_mb(&watchdog), 100.0, "MB");
        report
            .note(format!("{:.0} MB of it by the history", usage::written_by_sqlite_mb(&watchdog)));
    }
    report.note(format!("{saves} saves in {seconds:.0} s"));
}

/// Scrapes only once that is printed, and slowly, since they are part of what is measured.
fn wait_until_told(watchdog: &Watchdog, findings: usize) {
    let open = || {
        let printed = watchdog.process().stdout();
        let [opened, ended] =
            ["firing", "resolved"].map(|it| printed.matches(&format!(r#""state":"{it}""#)).count());
        opened - ended
    };
    wait_for("the findings to be printed", open, |open| *open == findings);
    let counts = || {
        sleep(Duration::from_secs(2));
        let metrics = watchdog.metrics();
        ["findings", "notifications_owed"].map(|name| metrics.sum(name).unwrap_or(0.0) as usize)
    };
    wait_for("every receiver to be told", counts, |counts| *counts == [findings, 0]);
}

/// Each group is down, and then runs, by an event of its own. None has a check, for which its
/// recovery would have to wait its turn.
fn cost_of_groups(groups: usize) -> f64 {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let cpu = usage::cpu(&watchdog);
    let mut job = objects::job("shop", 1);
    let group =
        |number| json!({"Name": format!("group-{number}"), "Count": 1, "Tasks": [{"Name": "app"}]});
    job["TaskGroups"] = (0..groups).map(group).collect();
    nomad.put([("Job", job)]);
    wait_until_told(&watchdog, groups);
    for number in 0..groups {
        let mut allocation = objects::allocation("shop", 0);
        allocation["TaskGroup"] = format!("group-{number}").into();
        send(&nomad, number, "Allocation", allocation);
    }
    wait_until_told(&watchdog, 0);
    (usage::cpu(&watchdog) - cpu).as_secs_f64()
}

/// None of them matches, so that each finding is held against them all.
fn cost_of_silences(silences: usize) -> f64 {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    let cpu = usage::cpu(&watchdog);
    for number in 0..silences {
        let silence = json!({"matchers": {"job": format!("other-{number}-*")}, "duration": "1h", "comment": "work"});
        watchdog
            .request(Method::POST, "/api/v1/silences")
            .json(&silence)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    (0..FINDINGS)
        .for_each(|number| send(&nomad, number, "Job", objects::job(&format!("job-{number}"), 1)));
    wait_until_told(&watchdog, FINDINGS);
    (usage::cpu(&watchdog) - cpu).as_secs_f64()
}

/// On the stream alone, at a pace that leaves no backlog to be judged in one step.
fn send(nomad: &StandIn, number: usize, topic: &str, mut object: Value) {
    let index = 1_000 + number;
    ["CreateIndex", "ModifyIndex", "JobModifyIndex"]
        .iter()
        .for_each(|key| object[key] = index.into());
    nomad.send(&format!(
        "{}\n",
        json!({"Index": index, "Events": [{"Topic": topic, "Payload": {topic: object}}]})
    ));
    sleep(Duration::from_micros(500));
}
