//! Where tokens are sent, and what happens when they change.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Redirect;
use nix::sys::signal::SIGHUP;
use reqwest::Method;
use serde_json::json;

use crate::support::{
    Cluster, HttpServer, LATEST, StandIn, WatchdogCommand, scratch_dir, wait_for,
};

fn with_tokens(command: WatchdogCommand, token: &str, read_token: &str) -> WatchdogCommand {
    command.config(&format!("api.token = '{token}'\napi.read_token = '{read_token}'"))
}

/// A server that refuses everything, and the `Authorization` of each request to it.
fn bystander() -> (HttpServer, Arc<Mutex<Vec<Option<String>>>>) {
    let seen = Arc::<Mutex<Vec<_>>>::default();
    let kept = seen.clone();
    let refuse = async move |headers: HeaderMap| {
        let token = headers.get("Authorization").map(|it| it.to_str().unwrap().to_owned());
        kept.lock().unwrap().push(token);
        StatusCode::UNAUTHORIZED
    };
    (HttpServer::start(Router::new().fallback(refuse)), seen)
}

#[test]
fn a_reload_ends_the_streams_that_it_would_not_let_in_and_no_others() {
    let nomad = StandIn::healthy();
    let watchdog = with_tokens(nomad.watchdog(), "write", "read").watch();
    let [mut writer, mut reader] = ["write", "read"].map(|token| watchdog.events_with(token));
    let mut anyone = watchdog.events();

    watchdog.reload(&with_tokens(nomad.watchdog(), "write", "read-2"), "success");
    nomad.add_broken_job("first");
    assert!(reader.all(|(name, _)| name != "finding") && reader.has_ended);
    anyone.wait_for("finding", |it| it["job"] == "first");
    writer.wait_for("finding", |it| it["job"] == "first");

    let protected = with_tokens(nomad.watchdog(), "write", "read-2");
    watchdog.reload_unseen(&protected.config("api.protect_reads = true"));
    assert!(anyone.all(|(name, _)| name != "finding") && anyone.has_ended);
    nomad.add_broken_job("second");
    writer.wait_for("finding", |it| it["job"] == "second");

    watchdog.reload_unseen(&nomad.watchdog().config("# No token at all"));
    assert!(writer.all(|(name, _)| name != "finding") && writer.has_ended);
}

#[test]
fn watch_takes_up_a_new_token_from_its_file_or_else_gives_up() {
    let (nomad, directory) = (StandIn::healthy(), scratch_dir());
    let file = directory.path().join("token");
    fs::write(&file, "old").unwrap();
    let command = nomad.watchdog().config(&format!("api.read_token.file = {file:?}"));
    let watchdog = command.clone().flag("--state-dir", directory.path().join("state"));
    let watchdog = watchdog.config("api.protect_reads = true").start();
    wait_for("/readyz", || watchdog.status_of("/readyz"), |&status| status == 200);
    let (mut renewed, _output) = command.flag("--url", watchdog.url()).spawn(&["watch"]);
    let fixed = nomad.watchdog().env("NOMAD_WATCHDOG_READ_TOKEN", "old");
    let (mut stale, _output) = fixed.flag("--url", watchdog.url()).spawn(&["watch"]);
    renewed.wait_to_print("none is open");
    stale.wait_to_print("none is open");

    fs::write(&file, "new").unwrap();
    watchdog.process().signal(SIGHUP);
    renewed.wait_to_print("connected again");
    assert!(stale.wait().expect_code(2).stderr.contains("does not take that token"));
}

#[test]
fn the_cli_follows_no_redirect() {
    let (elsewhere, seen) = bystander();
    let target = elsewhere.url();
    let redirect = async move |uri: Uri| Redirect::temporary(&format!("{target}{uri}"));
    let proxy = HttpServer::start(Router::new().fallback(redirect));
    let cli = WatchdogCommand::new(&proxy.url()).env("NOMAD_WATCHDOG_API_TOKEN", "write");
    let outcome = cli.flag("--url", proxy.url()).run(&["silence", "list"]).expect_code(2);
    assert!(outcome.stderr.contains("redirects are not followed"), "{outcome:?}");
    assert_eq!(*seen.lock().unwrap(), []);
}

#[test]
#[ignore = "needs Nomad"]
fn a_standby_passes_nothing_to_an_address_that_no_holder_of_its_token_advertised() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let (elsewhere, seen) = bystander();
    // A copy that has the read token, and not the other.
    let other = with_tokens(nomad.watchdog(), "other", "read");
    let _leader =
        other.config(&format!("ha.enabled = true\nha.advertise = '{}'", elsewhere.url())).watch();
    let command = with_tokens(nomad.watchdog(), "write", "read");
    let standby = command.clone().config("ha.enabled = true").start();
    wait_for("it to stand by", || standby.status_of("/readyz"), |&status| status == 200);

    assert_eq!(standby.status_of("/"), 503);
    let outcome = command.flag("--url", standby.url()).run(&["remediation", "halt"]).expect_code(2);
    assert!(outcome.stderr.contains("not advertised with its token"), "{outcome:?}");
    assert_eq!(*seen.lock().unwrap(), []);
}

#[test]
#[ignore = "needs Nomad"]
fn tokens_can_be_rotated_under_a_leader_on_1_7() {
    rotate_under_a_leader("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn tokens_can_be_rotated_under_a_leader_on_1_11() {
    rotate_under_a_leader(LATEST);
}

fn rotate_under_a_leader(version: &'static str) {
    let nomad = Cluster::builder(version).without_clients().start();
    let service = |token, read_token| {
        let ha = "api.protect_reads = true\nha.enabled = true\nha.lock_ttl = '5m'";
        with_tokens(nomad.watchdog(), token, read_token).config(ha)
    };
    let leader = service("write-1", "read-1").start();
    leader.wait_to_log("leading");
    let standby = service("write-1", "read-1").start();
    let (front, is_served) = (|| standby.status_of("/"), |&status: &u16| status == 200);
    wait_for("the standby to know the leader", front, is_served);
    let cli = |variable, token| nomad.watchdog().env(variable, token).flag("--url", standby.url());
    cli("NOMAD_WATCHDOG_READ_TOKEN", "read-1").run(&["silence", "list"]).expect_code(0);
    assert_eq!(standby.status_of("/api/v1/silences"), 401);

    standby.reload_unseen(&service("write-2", "read-2"));
    assert_eq!(front(), 503);
    leader.reload_unseen(&service("write-2", "read-2"));
    wait_for("the leader to advertise again", front, is_served);
    cli("NOMAD_WATCHDOG_READ_TOKEN", "read-2").run(&["silence", "list"]).expect_code(0);
    cli("NOMAD_WATCHDOG_API_TOKEN", "write-2").run(&["remediation", "halt"]).expect_code(0);
    let lock = nomad.api.get("/v1/var/nomad-watchdog/main/lock");
    assert!(
        !lock.to_string().contains("write-2") && lock["Items"]["leader"] == json!(leader.url())
    );
    assert!(!leader.log().contains("no longer the leader"));

    // The lock is still the leader's to release.
    leader.stop_with(nix::sys::signal::SIGTERM).expect_code(0);
    standby.wait_to_log("leading");
    let status =
        || standby.request(Method::GET, "/api/v1/remediation").bearer_auth("read-2").send();
    let answer = wait_for("it to serve", || status().unwrap(), |it| it.status() == 200);
    assert!(answer.json::<serde_json::Value>().unwrap()["halt"].is_object());
}
