//! The commands that ask a running watchdog find it through Nomad.

use serde_json::{Value, json};

use crate::support::{
    API_TOKEN, Cluster, Endpoint, Job, LATEST, Ports, Relay, Reply, StandIn, WatchdogCommand,
    certified, wait_for,
};

const READ_TOKEN: &str = "the-read-token";
const LIST: [&str; 2] = ["silence", "list"];
const ADD: [&str; 5] = ["silence", "add", "--job=shop", "--for=1h", "--comment=moving house"];
const READ_JOBS: &str = r#"namespace "*" { capabilities = ["read-job"] }"#;

/// Its local address is a closed port, since the default one may be anybody's.
fn caller(nomad: &Cluster, token: &str, closed: &Ports) -> WatchdogCommand {
    let listen = format!("listen = '127.0.0.1:{}'", closed.http);
    nomad.watchdog().env("NOMAD_TOKEN", token).env("USER", "ops").config(&listen)
}

#[track_caller]
fn expect_failure(cli: &WatchdogCommand, arguments: &[&str], texts: &[&str]) {
    let said = cli.run(arguments).expect_code(2).stderr;
    texts.iter().for_each(|text| assert!(said.contains(text), "no {text:?} in {said}"));
    assert!(!said.contains(API_TOKEN) && !said.contains(READ_TOKEN), "{said}");
}

fn port_of(address: &str) -> String {
    address.rsplit(':').next().unwrap().to_owned()
}

/// Runs a job that registers the watchdog's service at these addresses, and at no others.
#[track_caller]
fn register(nomad: &Cluster, namespace: &str, id: &str, addresses: &[&str]) {
    let mut ports: Vec<_> = addresses.iter().map(|it| port_of(it)).collect();
    ports.sort();
    let job = Job::from_file("namesake", id).in_namespace(namespace);
    nomad.submit(&job.with("id", id).with("ports", json!(ports)));
    wait_for("the service", || registered(nomad, namespace, id), |found| *found == ports);
}

fn registered(nomad: &Cluster, namespace: &str, id: &str) -> Vec<String> {
    let all = nomad.api.list(&format!("/v1/service/nomad-watchdog?namespace={namespace}"));
    let own = all.iter().filter(|it| it["JobID"] == id);
    let mut ports: Vec<_> = own.map(|it| it["Port"].to_string()).collect();
    ports.sort();
    ports
}

fn set_items(nomad: &Cluster, namespace: &str, id: &str, items: &Value) {
    let path = format!("/v1/var/nomad/jobs/{id}?namespace={namespace}");
    nomad.api.put(&path, &json!({"Items": items}));
}

/// Passes for a leader, and refuses whatever token it is sent.
fn listener() -> Endpoint {
    Endpoint::start(|call| match call.uri.path() {
        "/api/v1/copies" => Reply::new(200, json!({"group": "", "standing": "sees", "copies": []})),
        _ => Reply::new(401, ""),
    })
}

fn tokens_sent_to(listener: &Endpoint) -> Vec<String> {
    let headers = listener.calls().into_iter().map(|it| it.header("authorization").to_owned());
    headers.filter_map(|it| Some(it.strip_prefix("Bearer ")?.to_owned())).collect()
}

#[test]
#[ignore = "needs Nomad"]
fn every_command_finds_the_shipped_job_and_watch_follows_it_to_another_port() {
    let (nomad, closed) = (Cluster::builder(LATEST).acls().start(), Ports::reserve());
    let manager = caller(&nomad, nomad.api.token.as_ref().unwrap(), &closed);
    expect_failure(&manager, &LIST, &["no watchdog listens at", "shows no service"]);

    nomad.attach_policy("read");
    nomad.attach_policy("election");
    nomad.configure_job("thresholds.job_down = '1s'", &[("read_token", READ_TOKEN)]);
    let shop = Job::scripted("shop").with("rack", "missing");
    nomad.submit(&shop);
    let job = Job::shipped("system");
    nomad.install(&job).remove(0).wait_until_ready();

    let incidents = || manager.run(&["history", "--json"]).stdout;
    let incident = wait_for("the incident", incidents, |it| it.contains("shop"));
    let incident: Value = serde_json::from_str(incident.lines().next().unwrap()).unwrap();
    assert!(manager.run(&["explain", "shop"]).expect_code(0).stdout.contains("none_running"));
    manager.run(&["report"]).expect_code(0);
    let id = incident["id"].as_str().unwrap();
    assert!(manager.run(&["ack", id]).expect_code(0).stdout.contains("acknowledged by ops"));
    manager.run(&ADD).expect_code(0);
    assert!(manager.run(&["remediation", "halt"]).expect_code(0).stdout.contains("halted"));

    let reader = caller(&nomad, &nomad.create_token("reader", READ_JOBS), &closed);
    let lacks = "may not read the variable nomad/jobs/nomad-watchdog in namespace default";
    expect_failure(&reader, &LIST, &[lacks, "NOMAD_WATCHDOG_READ_TOKEN"]);
    let reader = reader.env("NOMAD_WATCHDOG_READ_TOKEN", READ_TOKEN);
    assert!(reader.run(&LIST).expect_code(0).stdout.contains("moving house"));
    expect_failure(&reader, &ADD, &["only reads"]);
    let outsider = nomad.create_token("outsider", r#"node { policy = "read" }"#);
    for token in [&outsider, ""] {
        expect_failure(&caller(&nomad, token, &closed), &LIST, &["read-job", "--url"]);
    }

    let (mut watch, _output) = manager.spawn(&["watch"]);
    watch.wait_to_print("none_running");
    nomad.submit(&job.with("memory", 300));
    watch.wait_to_print("reconnecting");
    nomad.submit(&Job::scripted("billing").with("rack", "missing"));
    watch.wait_to_print("billing");
}

#[test]
#[ignore = "needs Nomad"]
fn a_token_goes_only_to_the_job_that_it_belongs_to() {
    let (nomad, closed) = (Cluster::builder(LATEST).acls().start(), Ports::reserve());
    let manager = caller(&nomad, nomad.api.token.as_ref().unwrap(), &closed);
    let with_own = manager.clone().env("NOMAD_WATCHDOG_API_TOKEN", "the-callers-own");
    let items = json!({"api_token": API_TOKEN, "read_token": READ_TOKEN});
    set_items(&nomad, "default", "nomad-watchdog", &items);
    nomad.create_namespace("dev");
    let [main, shard, namesake] = [(); 3].map(|()| listener());

    // While the watchdog is down, a job of the same name is the only one to be found.
    register(&nomad, "dev", "nomad-watchdog", &[&namesake.url()]);
    let advice = ["asking the Nomad job dev/nomad-watchdog", "give --name dev/nomad-watchdog"];
    expect_failure(&with_own.clone().env("NOMAD_NAMESPACE", "dev"), &LIST, &advice);
    expect_failure(&with_own.clone().flag("--name", "nomad-watchdog"), &LIST, &advice);

    let dotted = "x/../nomad-watchdog";
    register(&nomad, "default", dotted, &[&namesake.url()]);
    let cli = manager.clone().flag("--name", format!("default/{dotted}"));
    expect_failure(&cli, &LIST, &["no variable of its own"]);

    register(&nomad, "default", "nomad-watchdog", &[&main.url()]);
    set_items(&nomad, "default", "batch", &json!({"api_token": "of-the-shard"}));
    register(&nomad, "default", "batch", &[&shard.url()]);
    expect_failure(&manager, &LIST, &["4 jobs", "default/batch", "dev/nomad-watchdog", "--name"]);
    expect_failure(&manager.clone().flag("--name", "nomad-watchdog"), &LIST, &["2 jobs"]);
    expect_failure(&manager.clone().flag("--name", "bach"), &LIST, &["default/batch"]);

    expect_failure(&manager.clone().flag("--name", "batch"), &LIST, &["nomad/jobs/batch"]);
    let named = |cli: WatchdogCommand| cli.flag("--name", "default/nomad-watchdog");
    expect_failure(&named(manager.clone()), &LIST, &["does not take the token in the variable"]);
    expect_failure(&named(manager), &ADD, &[]);
    expect_failure(&named(with_own), &LIST, &["does not take that token"]);

    assert_eq!(tokens_sent_to(&main), [READ_TOKEN, API_TOKEN, "the-callers-own"]);
    assert_eq!(tokens_sent_to(&shard), ["of-the-shard"]);
    assert!(!namesake.calls().is_empty() && tokens_sent_to(&namesake).is_empty());
}

#[test]
#[ignore = "needs Nomad and OpenSSL"]
fn dead_copies_are_passed_over_and_tls_is_kept_to() {
    let (nomad, closed) = (Cluster::builder(LATEST).acls().start(), Ports::reserve());
    let manager = caller(&nomad, nomad.api.token.as_ref().unwrap(), &closed);
    set_items(&nomad, "default", "nomad-watchdog", &json!({"api_token": API_TOKEN}));
    let (dead, stranger) = (format!("127.0.0.1:{}", closed.rpc), Endpoint::accepting());
    register(&nomad, "default", "nomad-watchdog", &[&dead, &stranger.url()]);
    let causes = ["no copy of the job default/nomad-watchdog", "refused", "as a watchdog does"];
    expect_failure(&manager, &LIST, &causes);

    let (watched, (directory, tls)) = (StandIn::healthy(), certified("DNS:watchdog.test"));
    let watchdog = watched.watchdog().config(&tls).env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let watchdog = watchdog.start();
    wait_for("/readyz", || watchdog.status_of("/readyz"), |&status| status == 200);
    register(&nomad, "default", "nomad-watchdog", &[&dead, &stranger.url(), watchdog.address()]);
    expect_failure(&manager, &ADD, &["--ca-cert"]);

    let config = format!("{tls}\napi.tls_server_name = 'watchdog.test'");
    let items = json!({"api_token": API_TOKEN, "config": config});
    set_items(&nomad, "default", "nomad-watchdog", &items);
    let proxy = Relay::dead_end();
    let trusting = manager.clone().flag("--ca-cert", directory.path().join("cert.pem"));
    trusting.env("ALL_PROXY", proxy.url()).run(&ADD).expect_code(0);

    let plain = listener();
    register(&nomad, "default", "nomad-watchdog", &[&plain.url()]);
    expect_failure(&manager, &ADD, &["no copy of the job"]);
    assert!(plain.calls().is_empty() && tokens_sent_to(&stranger).is_empty());
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_given_address_and_a_local_watchdog_come_before_nomad() {
    let (watched, nomad, closed) = (StandIn::healthy(), Relay::dead_end(), Ports::reserve());
    let watchdog = watched.watchdog().watch();
    let cli = WatchdogCommand::new(nomad.url());
    cli.clone().config(&format!("listen = '{}'", watchdog.address())).run(&LIST).expect_code(0);
    let nowhere = format!("127.0.0.1:{}", closed.http);
    let given = cli.clone().flag("--url", format!("http://{nowhere}"));
    expect_failure(&given, &LIST, &["cannot reach a watchdog"]);
    assert_eq!(nomad.connections(), 0);

    let cli = cli.config(&format!("listen = '{nowhere}'"));
    expect_failure(&cli, &LIST, &[&nowhere, nomad.url(), "--url"]);
}
