//! Election and the ledger in variables, with plain processes.

use std::collections::BTreeMap;

use nix::sys::signal::SIGTERM;
use serde_json::{Value, json};

use crate::support::{
    API_TOKEN, Cluster, Finding, Job, LATEST, Relay, Watchdog, WatchdogCommand, Webhook,
    shipped_policy, wait_for,
};

const HA: &str = "ha.enabled = true";

fn leader_and_standby(command: &WatchdogCommand) -> (Watchdog, Watchdog) {
    let leader = command.watch();
    let standby = command.start();
    wait_for("the standby to be ready", || standby.status_of("/readyz"), |&status| status == 200);
    (leader, standby)
}

#[test]
#[ignore = "needs Nomad"]
fn a_handover_keeps_silences_and_the_kill_switch_and_repeats_nothing_on_1_7() {
    handover_keeps_everything("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn a_handover_keeps_silences_and_the_kill_switch_and_repeats_nothing_on_1_11() {
    handover_keeps_everything(LATEST);
}

fn handover_keeps_everything(version: &'static str) {
    let (nomad, webhook) = (Cluster::start(version), Webhook::start());
    let jobs @ [before, silenced, after] = &["before", "silenced", "after"].map(Job::service);
    jobs.iter().for_each(|job| nomad.submit(job));
    jobs.iter().for_each(|job| nomad.wait_until_deployed(job));
    // A lease that outlasts the test's patience shows that the lock was released.
    let command = nomad.watchdog().config(HA).config("ha.lock_ttl = '5m'");
    let (leader, standby) = leader_and_standby(&command.config(&webhook.receiver_config()));
    let cli = nomad.watchdog().flag("--url", leader.url());
    cli.run(&["silence", "add", "--job=silenced", "--for=1h", "--comment=moving"]).expect_code(0);
    cli.run(&["remediation", "halt"]).expect_code(0);
    nomad.crash(before);
    webhook.wait_to_hear("opened before");
    let taken = leader.wait_for_finding("unexpected_restart/crash").id;
    cli.run(&["ack", &taken, "--by=ops"]).expect_code(0);
    let mut expected = wait_for("it to be sent", || webhook.story(), |story| story.len() == 2);
    expected.push("opened after".into());

    leader.stop_with(SIGTERM).expect_code(0);
    nomad.crash(silenced);
    standby.wait_for_metric("findings{job_id=silenced}", 1.0);
    nomad.crash(after);

    assert_eq!(webhook.wait_to_hear("opened after"), expected);
    assert_eq!(
        standby.json_of("/api/v1/job?job=before")["findings"][0]["finding"]["acknowledged_by"],
        "ops"
    );
    let metrics = standby.metrics();
    for name in ["leader", "silences", "remediation_halted", "findings{job_id=before}"] {
        assert_eq!(metrics.sum(name), Some(1.0), "{name}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_standby_exports_nothing_of_the_cluster_and_passes_the_cli_on_with_its_token() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let (leader, standby) = leader_and_standby(&command.clone().config(HA));

    let metrics = standby.metrics();
    assert_eq!(metrics.sum("leader"), Some(0.0));
    assert_eq!(metrics.sum("cluster_info{cluster=nomad,shard=main}"), Some(1.0));
    assert_eq!(
        metrics.text.lines().filter(|line| !line.starts_with('#')).count(),
        3,
        "{metrics:?}"
    );
    let ask = || standby.request(reqwest::Method::GET, "/api/v1/jobs?search=b").send().unwrap();
    let answer = wait_for("the standby to know the leader", ask, |it| it.status().is_success());
    assert_eq!(answer.url().as_str(), standby.url() + "/api/v1/jobs?search=b");
    assert_eq!(answer.json::<Value>().unwrap()["total"], 0);

    let cli = command.flag("--url", standby.url());
    cli.run(&["silence", "add", "--job=shop", "--for=1h", "--comment=moving"]).expect_code(0);
    assert_eq!(leader.metrics().sum("silences"), Some(1.0));
    assert!(cli.run(&["silence", "list"]).expect_code(0).stdout.contains("moving"));
}

#[test]
#[ignore = "needs Nomad"]
fn a_leader_that_is_cut_off_says_only_that_it_is_blind_and_later_takes_that_back() {
    blindness_is_taken_back("12s");
}

#[test]
#[ignore = "needs Nomad"]
fn a_leader_that_was_blind_before_its_lease_ran_out_takes_that_back_too() {
    blindness_is_taken_back("3s");
}

fn blindness_is_taken_back(blind: &str) {
    let (nomad, webhook) = (Cluster::builder(LATEST).without_clients().start(), Webhook::start());
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let config = format!("{HA}\n{}", webhook.receiver_config());
    let behind_relay = |more: &str| WatchdogCommand::new(relay.url()).config(more).config(&config);
    let cut_off = behind_relay("").watch();
    // Only now, since a first listing can take as long.
    cut_off.reload(&behind_relay(&format!("thresholds.blind = '{blind}'")), "success");
    // With a token of its own it does not check in, so nobody can ask it.
    let standby =
        nomad.watchdog().config(&config).env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN).start();

    relay.cut();
    standby.wait_for_metric("leader", 1.0);
    assert_eq!(cut_off.metrics().sum("leader"), Some(0.0));
    webhook.wait_to_hear("opened watchdog_blind");
    relay.mend();

    let story = webhook.wait_to_hear("resolved watchdog_blind");
    assert_eq!(story, ["opened watchdog_blind", "resolved watchdog_blind"]);
    assert_eq!(standby.metrics().sum("leader"), Some(1.0));
}

#[test]
#[ignore = "needs Nomad"]
fn two_shards_both_lead_and_only_one_judges_nodes() {
    let nomad = Cluster::start(LATEST);
    let shards = [("main", "red"), ("other", "blue")].map(|(shard, namespace)| {
        nomad.create_namespace(namespace);
        let job = Job::service("shop").in_namespace(namespace);
        nomad.deploy(&job);
        let config = format!(
            "ha.shard = '{shard}'\nnomad.namespaces = ['{namespace}']\nthresholds.node_ineligible = '1s'"
        );
        (job, nomad.watchdog().config(HA).config(&config).watch())
    });
    let path = format!("/v1/node/{}/eligibility", nomad.node_id(0));
    nomad.api.put(&path, &json!({"Eligibility": "ineligible"}));
    shards[0].1.wait_for_finding("node_stuck/left_ineligible");

    shards.iter().for_each(|(job, _)| nomad.crash(job));
    let subjects = shards.each_ref().map(|(_, watchdog)| {
        watchdog.wait_for_finding("unexpected_restart/crash");
        assert_eq!(watchdog.metrics().sum("leader"), Some(1.0));
        let mut subjects: Vec<_> = watchdog.open_findings().iter().map(Finding::subject).collect();
        subjects.sort();
        subjects
    });
    assert_eq!(subjects, [vec!["", "red/shop/web/app"], vec!["blue/shop/web/app"]]);
    assert_eq!(shards[1].1.metrics().sum("nodes"), None, "each series has one source");
}

/// Such a Nomad answers 200 to every contender.
#[test]
#[ignore = "needs Nomad"]
fn a_nomad_without_locks_is_refused() {
    let nomad = Cluster::builder("1.5.6").without_clients().start();
    let command = nomad.watchdog().config(HA);

    let complaint = command.run(&["run", "--listen=127.0.0.1:0"]).expect_code(2).stderr;
    assert!(complaint.contains("1.7"), "{complaint}");
}

#[test]
#[ignore = "needs Nomad"]
fn a_ledger_of_5000_findings_is_split_and_comes_back_whole() {
    const JOBS: usize = 50;
    const GROUPS: usize = 100;
    // With no client and no scheduler, nothing that is asked for ever runs.
    let nomad = Cluster::builder(LATEST)
        .without_clients()
        .acls()
        .server_setting("num_schedulers = 0")
        .start();
    let task = json!({"Name": "app", "Driver": "raw_exec", "Config": {"command": "true"}});
    let group = |number| json!({"Name": format!("group-{number}"), "Count": 1, "Tasks": [task]});
    let groups: Vec<Value> = (0..GROUPS).map(group).collect();
    for job in 0..JOBS {
        let job = json!({"ID": format!("job-{job}"), "Type": "service", "TaskGroups": groups});
        nomad.api.put("/v1/jobs", &json!({"Job": job}));
    }
    let with_token = |name, rules: String| {
        nomad
            .watchdog()
            .config(HA)
            .config("ha.lock_ttl = '30s'\nrules.cluster_at_risk = 'off'")
            .env("NOMAD_TOKEN", nomad.create_token(name, &rules))
    };
    let sighted = with_token("sighted", shipped_policy("read") + &shipped_policy("election"));
    let leader = sighted.config("thresholds.job_down = '1s'").watch();
    leader.wait_for_metric("findings", (JOBS * GROUPS) as f64);
    let starts = |watchdog: &Watchdog| -> BTreeMap<_, _> {
        watchdog.open_findings().into_iter().map(|it| (it.id, it.started_at)).collect()
    };
    let before = starts(&leader);
    // On a busy machine such a save outlasts a shutdown. A silence forces one, and the second
    // from now begins after the last finding.
    let saves = || leader.metrics().sum("ledger_saves_total{outcome=success}").unwrap();
    for _ in 0..2 {
        let so_far = saves();
        let silence = json!({"matchers": {"job": "none"}, "duration": "1h", "comment": "save"});
        leader.request(reqwest::Method::POST, "/api/v1/silences").json(&silence).send().unwrap();
        wait_for("a save", saves, |&count| count > so_far);
    }
    leader.stop_with(SIGTERM).expect_code(0);
    let parts = nomad.api.list("/v1/vars?prefix=nomad-watchdog/main/ledger-");
    assert!(parts.len() > 1, "{parts:#?}");

    // Unable to list jobs, the next leader can know of the findings only from the ledger.
    let successor = with_token("blind", shipped_policy("election")).start();
    successor.wait_for_metric("leader", 1.0);
    assert!(starts(&successor) == before);

    // Once they have resolved, no variable is left of them.
    successor.stop_with(SIGTERM).expect_code(0);
    (0..JOBS).for_each(|job| nomad.api.delete(&format!("/v1/job/job-{job}?purge=true")));
    let _last = with_token("last", shipped_policy("read") + &shipped_policy("election")).watch();
    wait_for_no_parts(&nomad);
}

#[track_caller]
fn wait_for_no_parts(nomad: &Cluster) {
    let parts = || nomad.api.list("/v1/vars?prefix=nomad-watchdog/main/ledger-");
    wait_for("the ledger's unused variables to go", parts, Vec::is_empty);
}

#[test]
#[ignore = "needs Nomad"]
fn a_ledger_of_version_1_is_taken_over_from_its_variables_and_they_are_cleared_away() {
    let (nomad, webhook) = (Cluster::builder(LATEST).without_clients().start(), Webhook::start());
    let write = |name: &str, items: Value| {
        nomad.api.put(&format!("/v1/var/nomad-watchdog/main/{name}"), &json!({"Items": items}));
    };
    let (first, second) = include_str!("../ledgers/version-1.base64").trim().split_at(1000);
    write("ledger", json!({"writer": "old", "set": "b", "parts": "2", "data": first}));
    write("ledger-b1", json!({"data": second}));
    ["a1", "a2", "b2"]
        .iter()
        .for_each(|stale| write(&format!("ledger-{stale}"), json!({"data": "x"})));

    let command = nomad.watchdog().config(HA).config(&webhook.receiver_named("pager"));
    let watchdog = command.watch();
    // The cluster has neither that job nor that node.
    let ended = || webhook.calls().into_iter().map(|call| call.body).collect::<String>();
    let keys = ["b37c03229b92bd42", "f2f8343eb46897ec"]
        .map(|key| format!(r#""incident":"{key}","notification":"resolved""#));
    wait_for("the old pages to resolve", ended, |sent| keys.iter().all(|key| sent.contains(key)));
    wait_for_no_parts(&nomad);
    watchdog.stop_with(SIGTERM).expect_code(0);
    assert_eq!(command.watch().metrics().sum("remediation_halted"), Some(1.0));
}
