//! Mutual TLS, Unix sockets and the Task API.

use crate::support::{
    Cluster, Job, LATEST, READ_EVERYTHING, Relay, WATCHDOG_BINARY, Watchdog, WatchdogCommand,
    scratch_dir,
};

#[test]
#[ignore = "needs Nomad"]
fn mutual_tls_needs_the_right_authority_name_and_certificate() {
    let nomad = Cluster::builder(LATEST).tls().start();
    let certificates = nomad.certificates.as_ref().unwrap();
    let trusting = |command: WatchdogCommand| command.env("NOMAD_CACERT", &certificates.ca);
    let identified = nomad
        .watchdog()
        .env("NOMAD_CLIENT_CERT", &certificates.cli_cert)
        .env("NOMAD_CLIENT_KEY", &certificates.cli_key);
    let mutual = trusting(identified.clone());
    let expecting = |name| mutual.clone().env("NOMAD_TLS_SERVER_NAME", name);

    mutual.check().expect_code(0);
    identified.clone().env("NOMAD_SKIP_VERIFY", "true").check().expect_code(0);
    for refused in [trusting(nomad.watchdog()), identified, expecting("server.elsewhere.nomad")] {
        let complaint = refused.check().expect_code(2).stderr;
        assert!(complaint.to_lowercase().contains("certificate"), "{complaint}");
    }

    let watchdog = expecting("server.global.nomad").watch();
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    nomad.crash(&shop);
    watchdog.wait_for_finding("unexpected_restart/crash");
}

#[test]
#[ignore = "needs Nomad"]
fn a_socket_address_never_reaches_tcp_whatever_the_proxy_variables_say() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let server = nomad.servers[0].http_address();
    let socket_path = nomad.path("nomad.sock");
    let tcp = Relay::dead_end();
    let mut command = WatchdogCommand::new(tcp.url())
        .flag("--address", format!("unix://{}", socket_path.display()));
    for variable in ["http_proxy", "https_proxy", "all_proxy"] {
        command = command.env(variable, tcp.url()).env(&variable.to_uppercase(), tcp.url());
    }

    let complaint = command.check().expect_code(2).stderr;
    assert!(complaint.contains("nomad.sock"), "{complaint}");

    let socket = Relay::over_socket(&socket_path, server);
    command.check().expect_code(0);
    let watchdog = command.watch();
    socket.cut();
    watchdog.wait_for_metric("feed_up", 0.0);
    socket.mend();
    watchdog.wait_for_metric("feed_up", 1.0);

    assert_eq!(tcp.connections(), 0);
}

#[test]
#[ignore = "needs Nomad"]
fn as_a_task_it_needs_only_its_workload_identity_and_outlasts_its_agent() {
    let mut nomad = Cluster::builder(LATEST).acls().start();
    nomad.create_namespace("apps");
    nomad.grant_to_job("watchdog", READ_EVERYTHING);
    let directory = scratch_dir();
    nomad.submit(
        &Job::from_file("watchdog", "watchdog")
            .with("binary", WATCHDOG_BINARY)
            .with("directory", directory.path().display()),
    );
    let watchdog = Watchdog::attach(None, directory);
    watchdog.wait_until_ready();

    let shop = Job::service("shop").in_namespace("apps");
    nomad.deploy(&shop);
    nomad.crash(&shop);
    let finding = watchdog.wait_for_finding("unexpected_restart/crash");
    assert_eq!(finding.subject(), "apps/shop/web/app");
    nomad.wait_for_allocations(&shop, 1, |allocation| {
        allocation["TaskStates"]["app"]["Restarts"] == 1
            && allocation["TaskStates"]["app"]["State"] == "running"
    });

    // The socket vanishes with the agent and comes back with it.
    nomad.clients[0].restart();
    nomad.crash(&shop);
    watchdog.wait_for_metric("task_restarts_total{job_id=shop}", 2.0);
}
