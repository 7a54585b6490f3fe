//! `install` and `uninstall`.
//!
//! `tests/jobs/released-system.nomad.hcl` is the first release's job, unchanged. It runs the binary
//! under test, or under `raw_exec` the one that `RELEASED_BINARY` names.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use axum::{Router, routing::get};
use nix::sys::signal::SIGINT;
use serde_json::{Value, json};

use crate::support::{
    API_TOKEN, Cluster, Docker, HttpServer, Job, LATEST, Outcome, PagerDuty, ROUTING_KEY, Relay,
    Reply, WATCHDOG_BINARY, WatchdogCommand, Webhook, run, scratch_dir, shipped_policy, wait_for,
};

const JOB: &str = "/v1/job/nomad-watchdog";
const VARIABLE: &str = "/v1/var/nomad/jobs/nomad-watchdog";
const QUICK: &str = "overrides = [{ job = 'pinned', thresholds.job_down = '1s' }]";
const BINARY: [&str; 2] = ["--binary", WATCHDOG_BINARY];

fn manager(nomad: &Cluster) -> WatchdogCommand {
    nomad.watchdog().env("NOMAD_TOKEN", nomad.api.token.as_deref().unwrap_or_default())
}

fn install(command: &WatchdogCommand, flags: &[&str]) -> Outcome {
    command.run(&[&["install", "--yes"], flags].concat())
}

fn pinned() -> Job {
    Job::from_file("pinned", "pinned").with("rack", "missing")
}

fn each(nomad: &Cluster, path: &str, field: &str) -> Vec<String> {
    nomad.api.list(path).iter().map(|it| it[field].as_str().unwrap().to_owned()).collect()
}

fn policies(nomad: &Cluster) -> Vec<String> {
    each(nomad, "/v1/acl/policies", "Name")
}

fn items(nomad: &Cluster) -> Value {
    nomad.api.get(VARIABLE)["Items"].take()
}

#[track_caller]
fn expect_to_say(outcome: Outcome, code: i32, text: &str) -> Outcome {
    let outcome = outcome.expect_code(code);
    assert!(outcome.stdout.contains(text) || outcome.stderr.contains(text), "{outcome:#?}");
    outcome
}

/// Asks the leader, with the API token in the job's variable.
fn ask(nomad: &Cluster, arguments: &[&str]) -> String {
    let lock = nomad.api.get("/v1/var/nomad-watchdog/main/lock");
    let command = nomad.watchdog().flag("--url", lock["Items"]["leader"].as_str().unwrap());
    let command =
        command.env("NOMAD_WATCHDOG_API_TOKEN", items(nomad)["api_token"].as_str().unwrap());
    command.run(arguments).expect_code(0).stdout
}

fn install_alert_and_purge(nomad: &Cluster, source: &[&str]) {
    let (pager, webhook) = (PagerDuty::start(), Webhook::start());
    let (secret_url, key_file) = (format!("{}/hunter2", webhook.url()), nomad.path("key"));
    fs::write(&key_file, format!("{ROUTING_KEY}\r\n")).unwrap();
    let pager_config = pager
        .receiver_config()
        .replace(&format!("'{ROUTING_KEY}'"), &format!("{{ file = {key_file:?} }}"));
    let command = manager(nomad).env("HOOK", &secret_url).config(QUICK);
    let command = command
        .config("[api]\nhosts = ['w']\n[evidence]\nlogs = ['default/*']")
        .config(&pager_config);
    let command =
        command.config("[[receivers]]\nname = 'test'\nkind = 'webhook'\nurl = { env = 'HOOK' }");
    nomad.submit(&pinned());

    let printed = command.run(&[&["install", "--dry-run"], source].concat());
    let printed = expect_to_say(printed, 0, "read-logs");
    let installed = expect_to_say(install(&command, source), 0, "Status page: http://127.0.0.1:");
    webhook.wait_to_hear("opened pinned");
    pager.wait_for("a page", |it| it.open_keys.len() == 1);

    assert_eq!(
        policies(nomad),
        ["election", "jobs", "read"].map(|it| format!("nomad-watchdog-{it}"))
    );
    let (job, source) = (nomad.api.get(JOB), nomad.api.get(&format!("{JOB}/submission?version=0")));
    assert!(printed.stdout.contains(source["Source"].as_str().unwrap()));
    let (shown, stored) = (format!("{printed:?} {installed:?} {job} {source}"), items(nomad));
    let tokens = ["api_token", "read_token"].map(|it| stored[it].as_str().unwrap());
    for secret in ["hunter2", ROUTING_KEY, &pager.url(), tokens[0], tokens[1]] {
        assert!(!shown.contains(secret) && stored.to_string().contains(secret), "{secret}");
    }
    assert!(!format!("{shown} {stored}").contains(nomad.api.token.as_ref().unwrap()));

    // With nothing given, nothing changes.
    let again = expect_to_say(install(&manager(nomad), &[]), 0, "keep job");
    assert!(!again.stderr.contains("create") && !again.stderr.contains("change"), "{again:#?}");
    assert_eq!((&nomad.api.get(JOB)["Version"], &items(nomad)), (&job["Version"], &stored));

    expect_to_say(
        manager(nomad).run(&["uninstall", "--purge", "--yes"]),
        0,
        "resolve 2 open alerts",
    );
    let mut service = pager.service();
    // A new leader ends any page about being blind that another copy may have opened.
    service.events.retain(|it| {
        it["event_action"] != "resolve"
            || it["payload"]["custom_details"]["rule"] != "watchdog_blind"
    });
    assert_eq!(service.actions(), ["trigger", "resolve"]);
    assert_eq!((service.rings, service.open_keys.len()), (1, 0));
    assert_eq!(webhook.story(), ["opened pinned", "resolved pinned"]);
    assert_eq!(webhook.findings()[1].resolution.as_deref(), Some("unwatched"));
    assert_eq!([policies(nomad), each(nomad, "/v1/vars", "Path")], [[""; 0]; 2]);
    assert_eq!(each(nomad, "/v1/jobs", "ID"), ["pinned"]);
}

/// `released` has been given its policies, or a token among `further` items.
fn upgrade_and_uninstall(
    nomad: &Cluster,
    released: &Job,
    further: &[(&str, &str)],
    source: &[&str],
) {
    let (pager, webhook) = (PagerDuty::start(), Webhook::start());
    let hook = "[[receivers]]\nname = 'test'\nkind = 'webhook'\nurl = { file = 'secrets/hook' }";
    let config = format!("{QUICK}\n{hook}\n{}", pager.receiver_config());
    nomad.configure_job(&config, &[further, &[("hook", &webhook.url())]].concat());
    let old = nomad.install(&released.with("secrets", r#"["hook"]"#)).remove(0);
    webhook.wait_to_hear("opened pinned");
    pager.wait_for("a page", |it| it.open_keys.len() == 1);
    old.wait_for_metric("notifications_owed", 0.0);
    old.wait_until_saved();
    drop(old);

    // The released job could not read a file with this table.
    let command = manager(nomad).config(&format!("{config}\n[api]\nhosts = ['w']"));
    install(&command, source).expect_code(0);
    assert_eq!(items(nomad)["api_token"], API_TOKEN);
    assert!(ask(nomad, &["silence", "list"]).contains("save"));
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    nomad.crash(&shop);
    let mut story = webhook.wait_to_hear("opened shop");
    story.retain(|it| it != "updated pinned");
    assert_eq!(story, ["opened pinned", "opened shop"], "{:#?}", webhook.items());
    assert_eq!((pager.service().rings, pager.service().open_keys.len()), (1, 1));

    let stored = items(nomad);
    manager(nomad).run(&["uninstall", "--yes"]).expect_code(0);
    assert_eq!((pager.service().rings, pager.service().open_keys.len()), (1, 0));
    assert!(nomad.api.try_get(JOB).is_err());
    assert!(!policies(nomad).iter().any(|it| it.starts_with("nomad-watchdog")));
    assert_eq!(items(nomad), stored);

    install(&manager(nomad), source).expect_code(0);
    pager.wait_for("a page for what is still down", |it| it.open_keys.len() == 1);
    assert!(ask(nomad, &["silence", "list"]).contains("save"));
    wait_for("the history", || ask(nomad, &["history"]), |it| it.contains("shop"));
}

fn released_job() -> Job {
    Job::from_file("released-system", "nomad-watchdog")
}

#[test]
#[ignore = "needs Nomad"]
fn under_raw_exec_it_installs_an_artifact_upgrades_without_a_repeat_and_uninstalls() {
    let nomad = Cluster::builder(LATEST).acls().client_umask("077").start();
    let (server, checksum) = serve_archive();
    let url = format!("{}/nomad-watchdog.tar.gz", server.url());
    install_alert_and_purge(&nomad, &["--artifact", &url, "--checksum", &checksum]);

    ["read", "election"].iter().for_each(|it| nomad.attach_policy(it));
    let binary = env::var("RELEASED_BINARY").unwrap_or(WATCHDOG_BINARY.into());
    let released = released_job().with("driver", "raw_exec").with("binary", binary);
    upgrade_and_uninstall(&nomad, &released, &[], &BINARY);
    assert!(policies(&nomad).contains(&"read".into()));
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn under_docker_it_installs_upgrades_without_a_repeat_and_uninstalls() {
    let docker = Docker::start();
    docker.import_watchdog();
    let nomad = Cluster::builder(LATEST).docker(&docker).acls().client_umask("077").start();
    let image = ["--image", "nomad-watchdog:local"];
    install_alert_and_purge(&nomad, &image);

    // The released job cannot read its identity under this umask.
    let token = nomad.create_token("own", &(shipped_policy("read") + &shipped_policy("election")));
    upgrade_and_uninstall(&nomad, &released_job(), &[("nomad_token", &token)], &image);
    assert_eq!(items(&nomad)["nomad_token"], token);
}

/// The binary in it is a script that runs the one under test, which is slow to compress.
fn serve_archive() -> (HttpServer, String) {
    let directory = scratch_dir();
    let script = directory.path().join("nomad-watchdog");
    fs::write(&script, format!("#!/bin/sh\nexec {WATCHDOG_BINARY:?} \"$@\"\n")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let pack = "tar -czf archive nomad-watchdog && sha256sum archive";
    let checksum =
        run(Command::new("sh").args(["-c", pack]).current_dir(&directory)).expect_code(0).stdout;
    let archive = fs::read(directory.path().join("archive")).unwrap();
    let routes = Router::new().route("/nomad-watchdog.tar.gz", get(async move || archive));
    (HttpServer::start(routes), checksum)
}

#[test]
#[ignore = "needs Nomad"]
fn what_fails_is_explained_and_leaves_a_watchdog_that_alerts() {
    let nomad = Cluster::start(LATEST);
    let webhook = Webhook::start();
    let command = nomad.watchdog().config(QUICK).config(&webhook.receiver_config());
    expect_to_say(install(&command, &["--binary", "/nonexistent"]), 2, "/nonexistent");
    let too_large = [&BINARY[..], &["--memory", "2000000"]].concat();
    expect_to_say(install(&command, &too_large), 2, "exhausted: memory");
    install(&command, &[&BINARY[..], &["--memory", "256"]].concat()).expect_code(0);

    let dead_end = Relay::dead_end();
    let silent = format!("{}/w", dead_end.url());
    let failed = install(&nomad.watchdog(), &["--binary", "/nonexistent"]);
    expect_to_say(failed, 2, "which works");
    let (mut upgrade, _output) = nomad.watchdog().spawn(&[
        "install",
        "--yes",
        "--artifact",
        &silent,
        "--checksum",
        &"0".repeat(64),
    ]);
    let source = || nomad.api.get(JOB)["TaskGroups"][0]["Tasks"][0]["Artifacts"].take();
    wait_for("the upgrade", source, Value::is_array);
    upgrade.signal(SIGINT);
    expect_to_say(upgrade.wait(), 2, "which works");
    assert!(source().is_null());
    let moved = command.clone().config("[ha]\nshard = 'other'");
    expect_to_say(install(&moved, &[]), 2, "from its ledger under nomad-watchdog/main");
    nomad.create_namespace("ops");
    let elsewhere = command.clone().env("NOMAD_NAMESPACE", "ops");
    expect_to_say(install(&elsewhere, &BINARY), 2, "give --namespace default");
    let (stored, own_file) = (items(&nomad), nomad.path("cli.toml"));
    fs::write(&own_file, "cluster = 'mine'").unwrap();
    install(&nomad.watchdog().env("NOMAD_WATCHDOG_CONFIG", own_file), &[]).expect_code(0);
    assert_eq!(items(&nomad), stored);
    assert_eq!(
        nomad.api.get(JOB)["TaskGroups"][0]["Tasks"][0]["Config"]["command"],
        WATCHDOG_BINARY
    );
    nomad.submit(&pinned());
    webhook.wait_to_hear("opened pinned");

    webhook.fail_until_mended(Reply::new(503, ""));
    let refused = nomad.watchdog().run(&["uninstall", "--yes", "--timeout", "3s"]);
    expect_to_say(refused, 2, "alerts are open at test");
    webhook.mend();
    assert!(items(&nomad).get("uninstalling_until").is_none());
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    nomad.crash(&shop);
    webhook.wait_to_hear("opened shop");

    nomad.api.delete(JOB);
    nomad.wait_for_allocations(&Job::shipped("system"), 0, |it| {
        matches!(it["ClientStatus"].as_str(), Some("pending" | "running"))
    });
    expect_to_say(nomad.watchdog().run(&["uninstall", "--yes"]), 2, "no copy runs");
    expect_to_say(nomad.watchdog().run(&["uninstall", "--yes", "--force"]), 0, "by hand");
    expect_to_say(nomad.watchdog().run(&["uninstall", "--yes"]), 0, "is not installed");
}

#[test]
#[ignore = "needs Nomad"]
fn on_1_7_it_makes_a_token_and_a_change_that_needs_a_restart_alarms_nobody() {
    let nomad = Cluster::builder("1.7.7").acls().extra_client(&[]).start();
    nomad.create_namespace("ops");
    let (webhook, path) = (Webhook::start(), "/v1/var/nomad/jobs/dog?namespace=ops");
    let manager = manager(&nomad).flag("--name", "dog").env("NOMAD_NAMESPACE", "ops");
    let with =
        |more: &str| manager.clone().config(more).config(QUICK).config(&webhook.receiver_config());
    let mending = "remediation = { mode = 'enforce', jobs = ['default/shop'], nodes = ['none'] }";
    expect_to_say(install(&with(mending), &BINARY), 0, "submit-job in namespace default");
    assert_eq!(
        policies(&nomad),
        ["election", "jobs", "make-eligible", "read"].map(|it| format!("dog-ops-{it}"))
    );
    let token = nomad.api.get(path)["Items"]["nomad_token"].take();

    // This Nomad replaces nothing on a client that is ineligible.
    nomad.cli(&["node", "eligibility", "-disable", &nomad.node_id(1)]);
    let removed = Webhook::start();
    let twice = with("").config(&removed.receiver_config().replace("'test'", "'removed'"));
    expect_to_say(install(&twice, &["--memory", "300"]), 0, "with 1 allocation running");
    nomad.submit(&pinned());
    removed.wait_to_hear("opened pinned");

    install(&with("log.format = 'json'\nha.lock_ttl = '30s'"), &[]).expect_code(0);
    assert_eq!(removed.story(), ["opened pinned", "resolved pinned"]);
    assert_eq!(policies(&nomad), ["dog-ops-election", "dog-ops-read"]);
    assert_eq!(nomad.api.get(path)["Items"]["nomad_token"], token);
    assert_eq!(webhook.wait_to_hear("opened pinned"), ["opened pinned"]);
    let mut allocations = nomad.api.list("/v1/job/dog/allocations?namespace=ops");
    allocations.retain(|it| it["ClientStatus"] == "running");
    assert_eq!(
        (allocations.len(), &allocations[0]["TaskStates"]["watchdog"]["Restarts"]),
        (1, &json!(0))
    );
    let logs = format!(
        "client-0/alloc/{}/alloc/logs/watchdog.stderr.0",
        allocations[0]["ID"].as_str().unwrap()
    );
    assert!(fs::read_to_string(nomad.path(&logs)).unwrap().contains(r#""message":"leading""#));

    let twin = self::manager(&nomad).env("NOMAD_NAMESPACE", "ops");
    expect_to_say(install(&twin, &BINARY), 2, "the job dog already has the lock");
    manager.run(&["uninstall", "--yes"]).expect_code(0);
    assert_eq!(each(&nomad, "/v1/acl/tokens", "Type"), ["management"]);
    assert!(nomad.api.get(path)["Items"].get("nomad_token").is_none());
}

#[test]
#[ignore = "needs Nomad"]
fn nothing_is_written_unasked_or_over_what_is_not_the_watchdogs() {
    let nomad = Cluster::builder(LATEST).acls().start();
    let manager = manager(&nomad);
    nomad.submit(&Job::service("shop").with("count", 0));
    let reader = nomad.create_token("taken-read", &shipped_policy("read"));
    let named = |name| [&BINARY[..], &["--name", name]].concat();
    let unset = manager.clone().config("heartbeat.url = { env = 'UNSET' }");

    for (outcome, why) in [
        (manager.run(&["install", BINARY[0], BINARY[1]]), "add --yes"),
        (install(&manager, &[]), "say where the clients get"),
        (install(&manager, &["--image", "127.0.0.1:1/w:1"]), "healthy docker driver"),
        (install(&unset, &BINARY), "line 1, key heartbeat.url"),
        (install(&nomad.watchdog(), &BINARY), "set NOMAD_TOKEN"),
        (install(&nomad.watchdog().env("NOMAD_TOKEN", reader), &BINARY), "management"),
        (install(&manager, &named("shop")), "is not a watchdog's"),
        (manager.run(&["uninstall", "--yes", "--purge", "--name", "shop"]), "is not a watchdog's"),
        (install(&manager, &named("taken")), "did not write the policy taken-read"),
    ] {
        expect_to_say(outcome, 2, why);
    }
    assert_eq!(
        (policies(&nomad), each(&nomad, "/v1/jobs", "ID")),
        (vec!["taken-read".into()], vec!["shop".into()])
    );
    assert_eq!(each(&nomad, "/v1/vars", "Path"), [""; 0]);
}
