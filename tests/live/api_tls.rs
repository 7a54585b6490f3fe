//! The listener with TLS.

use std::fs;

use reqwest::Certificate;

use crate::support::{
    API_TOKEN, Cluster, Job, LATEST, StandIn, Watchdog, certified, certify, http_client, wait_for,
};

fn https(watchdog: &Watchdog) -> String {
    format!("https://{}", watchdog.address())
}

fn wait_until_ready(watchdog: &Watchdog) {
    wait_for("/readyz", || watchdog.status_of("/readyz"), |&status| status == 200);
}

#[test]
#[ignore = "needs OpenSSL"]
fn only_health_checks_go_without_tls_and_a_reload_renews_the_certificate() {
    let (nomad, (directory, tls)) = (StandIn::healthy(), certified("IP:127.0.0.1"));
    let watchdog = nomad.watchdog().config(&tls).start();
    wait_until_ready(&watchdog);
    assert_eq!(watchdog.status_of("/healthz"), 200);
    for path in ["/", "/metrics", "/api/v1/findings"] {
        assert_eq!(watchdog.status_of(path), 400, "{path}");
    }
    let cert = directory.path().join("cert.pem");
    let scrape = |ca: &[u8]| {
        let client = http_client().tls_certs_only([Certificate::from_pem(ca).unwrap()]);
        client.build().unwrap().get(https(&watchdog) + "/metrics").send()?.text()
    };
    let old = fs::read(&cert).unwrap();
    assert!(scrape(&old).unwrap().contains("nomad_watchdog_leader 1"));

    let cli = nomad.watchdog().flag("--url", https(&watchdog));
    assert!(cli.run(&["silence", "list"]).expect_code(2).stderr.contains("--ca-cert"));
    let plain = nomad.watchdog().flag("--url", watchdog.url()).run(&["silence", "list"]);
    assert!(plain.expect_code(2).stderr.contains("https://"));
    cli.clone().env("NOMAD_WATCHDOG_CACERT", &cert).run(&["silence", "list"]).expect_code(0);
    let (mut watch, _output) = cli.flag("--ca-cert", &cert).spawn(&["watch"]);
    nomad.add_broken_job("shop");
    watch.wait_to_print("none_running");

    fs::write(directory.path().join("key.pem"), "half written").unwrap();
    watchdog.process().signal(nix::sys::signal::SIGHUP);
    watchdog.wait_to_log("holds no unencrypted PEM key");
    assert!(scrape(&old).is_ok());

    certify(directory.path(), "IP:127.0.0.1");
    watchdog.process().signal(nix::sys::signal::SIGHUP);
    watchdog.wait_to_log("configuration reloaded");
    assert!(scrape(&fs::read(&cert).unwrap()).is_ok() && scrape(&old).is_err());

    let own_file = format!("listen = '{}'\n{tls}\napi.tls_ca = {cert:?}", watchdog.address());
    nomad.watchdog().config(&own_file).run(&["explain", "shop"]).expect_code(0);
}

#[test]
#[ignore = "needs OpenSSL"]
fn a_key_of_another_certificate_is_refused_and_tls_is_not_turned_on_by_a_reload() {
    let (nomad, (directory, tls)) = (StandIn::healthy(), certified("IP:127.0.0.1"));
    let watchdog = nomad.watchdog().config("cluster = 'nomad'").watch();
    watchdog.reload(&nomad.watchdog().config(&tls), "failure");

    let (other, _) = certified("IP:127.0.0.1");
    fs::copy(other.path().join("key.pem"), directory.path().join("key.pem")).unwrap();
    let complaint = nomad.watchdog().config(&tls).fail_to_start();
    assert!(complaint.contains("not a certificate and its key"), "{complaint}");
}

#[test]
#[ignore = "needs Nomad and OpenSSL"]
fn copies_that_share_a_certificate_advertise_https() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let (directory, tls) = certified("DNS:watchdog.test");
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let service = command.clone().config(&tls).config("ha.enabled = true");
    let leader = service.start();
    leader.wait_to_log("leading");
    let standby = service.start();
    standby.wait_to_log(&https(&leader));
    wait_until_ready(&standby);

    let cert = directory.path().join("cert.pem");
    let cli = |to| command.clone().flag("--url", https(to)).flag("--ca-cert", &cert);
    cli(&standby).run(&["remediation", "halt"]).expect_code(2);
    let halt =
        |to| cli(to).flag("--tls-server-name", "watchdog.test").run(&["remediation", "halt"]);
    // The standby checks the leader's certificate as the CLI checks the standby's.
    let trusting = service.clone().config(&format!("api.tls_ca = {cert:?}"));
    for lacking in [&service, &trusting] {
        standby.reload_unseen(lacking);
        let complaint = halt(&standby).expect_code(2).stderr;
        assert!(complaint.contains("does this standby need api.tls_ca"), "{complaint}");
    }
    standby.reload_unseen(&trusting.config("api.tls_server_name = 'watchdog.test'"));
    halt(&standby).expect_code(0);

    let shard = command.clone().config("ha.enabled = true\nha.shard = 'mixed'");
    let _plain_leader = shard.watch();
    let standby_with_tls = shard.config(&tls).start();
    wait_until_ready(&standby_with_tls);
    assert!(halt(&standby_with_tls).expect_code(2).stderr.contains("came over TLS"));
}

#[test]
#[ignore = "needs Nomad and OpenSSL"]
fn a_shipped_job_with_tls_passes_its_checks() {
    let nomad = Cluster::start(LATEST);
    let (directory, _) = certified("IP:127.0.0.1");
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let config = "api.tls_cert = 'secrets/tls_cert'\napi.tls_key = 'secrets/tls_key'";
    nomad.configure_job(config, &[("tls_cert", &read("cert.pem")), ("tls_key", &read("key.pem"))]);
    let job = Job::shipped("service").with("count", 1);
    let watchdog = nomad.install(&job).remove(0);
    nomad.wait_until_deployed(&job);

    let lock = nomad.api.get("/v1/var/nomad-watchdog/main/lock");
    assert_eq!(lock["Items"]["leader"], https(&watchdog));
    let cli = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let cli =
        cli.flag("--url", https(&watchdog)).flag("--ca-cert", directory.path().join("cert.pem"));
    cli.run(&["explain", "nomad-watchdog"]).expect_code(0);
}
