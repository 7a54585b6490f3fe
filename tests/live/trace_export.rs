//! How traces leave: the standard variables, the watchdog's own spans, and collectors in trouble.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::{
    Cluster, Collector, LATEST, Relay, Reply, Span, StandIn, Watchdog, WatchdogCommand, Webhook,
    objects, wait_for,
};

const SECRET: &str = "hunter2";

fn notifying(nomad: &StandIn, webhook: &Webhook) -> WatchdogCommand {
    let url = format!("{}/{SECRET}", webhook.url());
    let receiver = format!("[[receivers]]\nname = 'test'\nkind = 'webhook'\nurl = '{url}'");
    nomad.watchdog().config(&receiver).config("group_wait = '0s'")
}

/// A deployment that begins and succeeds at once.
fn deploy(nomad: &StandIn, job: &str) {
    let mut deployment = objects::deployment(job, "running");
    deployment["CreateTime"] = objects::nanoseconds(jiff::Timestamp::now()).into();
    nomad.put([("Job", objects::job(job, 0)), ("Deployment", deployment.clone())]);
    deployment["Status"] = "successful".into();
    nomad.put([("Deployment", deployment)]);
}

/// Returns the log.
#[track_caller]
fn stop(watchdog: Watchdog) -> String {
    watchdog.stop_with(Signal::SIGTERM).expect_code(0).stderr
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn relists_and_deliveries_are_traced_as_the_variables_say_and_without_secrets() {
    let (nomad, webhook, collector) = (StandIn::healthy(), Webhook::start(), Collector::start());
    nomad.add_broken_job("shop");
    webhook.fail_once(Reply::new(500, SECRET));
    let endpoint = format!("{}/v1/traces?key={SECRET}", collector.url());
    let watchdog = notifying(&nomad, &webhook)
        .env("NOMAD_TOKEN", SECRET)
        .env("NOMAD_WATCHDOG_LOG_LEVEL", "debug")
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_HEADERS", format!("Authorization=Bearer%20{SECRET}"))
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .env("OTEL_SERVICE_NAME", "dog")
        .env("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging")
        .watch();

    let relist = collector.wait_for_root("relist");
    let names: Vec<_> = relist[1..].iter().map(|it| it.name.replace("list ", "")).collect();
    assert_eq!(names, ["nodes", "jobs", "evaluations", "allocations", "deployments"]);
    assert_eq!(relist[2].attributes["nomad_watchdog.objects"], 1);
    assert_eq!(relist[0].error, None);
    assert_eq!(relist[0].resource["service.name"], "dog");
    assert_eq!(relist[0].resource["deployment.environment.name"], "staging");

    let failed = &collector.wait_for_root("deliver test")[0];
    assert_eq!(failed.error.as_deref(), Some("it answered 500 Internal Server Error"));
    let is_delivered = |it: &Span| it.name == failed.name && it.error.is_none();
    let delivered = &collector.wait_for_trace("the second attempt", is_delivered)[0];
    assert_eq!(delivered.attributes["nomad_watchdog.finding.id"], webhook.findings()[0].id);

    let call = &collector.calls()[0];
    assert_eq!(call.header("authorization"), format!("Bearer {SECRET}"));
    assert_eq!(call.header("content-encoding"), "gzip");
    let told = format!("{}{:?}", stop(watchdog), collector.spans());
    assert!(!told.contains(SECRET), "{told}");
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn a_relist_that_fails_is_an_error_at_its_topic() {
    let (nomad, collector) = (StandIn::healthy(), Collector::start());
    let _watchdog =
        collector.receive_from(nomad.watchdog()).config("[nomad]\nrelist_interval = '1s'").watch();
    nomad.script(|script| {
        script.failure = Some((500.try_into().unwrap(), "no cluster leader".into()))
    });

    let trace = collector.wait_for_trace("a failed relist", |root| root.error.is_some());
    assert_eq!(trace[0].error.as_deref(), Some("the Nomad cluster has no leader"));
    assert_eq!(trace.last().unwrap().error, trace[0].error);
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn only_what_otlp_calls_passing_is_sent_again_and_the_rest_leaves_at_shutdown() {
    let (nomad, collector) = (StandIn::healthy(), Collector::start());
    collector.fail_once(Reply::new(429, "").with_header("Retry-After", "3"));
    collector.fail_once(Reply::new(400, SECRET));
    // A partial success, with one span rejected.
    collector.fail_once(Reply::new(200, "\x0a\x02\x08\x01"));
    let command = collector.receive_from(nomad.watchdog()).env("NOMAD_WATCHDOG_LOG_LEVEL", "debug");
    let watchdog = command.watch();
    let calls = collector.wait_for_calls(2);
    assert_eq!(calls[0].bytes, calls[1].bytes);
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(3));

    deploy(&nomad, "rejected");
    watchdog.wait_to_log("it rejected 1 span");
    deploy(&nomad, "accepted");
    watchdog.wait_to_log("the collector accepts traces again");
    let names = || collector.spans().into_iter().map(|span| span.name).collect::<Vec<_>>();
    assert_eq!(names(), ["deployment accepted", "group web"]);
    let log = stop(watchdog);
    assert!(log.matches("cannot export traces").count() == 1 && !log.contains(SECRET), "{log}");

    // Only the exit exports these, and on a busy machine it may rightly not wait for that.
    let command = command.env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    let is_exported = |_| (stop(command.watch()), names()).1.contains(&"relist".into());
    assert!((0..3).any(is_exported), "{:?}", names());
}

#[test]
fn a_dead_or_hanging_collector_holds_up_neither_alerts_nor_the_exit() {
    let (dead, hanging) = (Relay::dead_end(), Collector::start());
    hanging.fail_until_mended(Reply::never());
    for (url, failures_logged) in [(dead.url(), 1), (&hanging.url(), 0)] {
        let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
        let watchdog = notifying(&nomad, &webhook)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{url}/{SECRET}"))
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
            .env("OTEL_BSP_MAX_QUEUE_SIZE", "8")
            .watch();
        (0..20).for_each(|number| deploy(&nomad, &format!("job-{number}")));
        watchdog.wait_to_log("traces are dropped");
        match failures_logged {
            0 => _ = hanging.wait_for_calls(1),
            _ => _ = wait_for("a retry", || dead.connections(), |&count| count > 1),
        }
        nomad.add_broken_job("shop");
        webhook.wait_to_hear("opened shop");

        let log = stop(watchdog);
        assert_eq!(log.matches("traces are dropped").count(), 1, "{log}");
        assert_eq!(log.matches("cannot export traces").count(), failures_logged, "{log}");
        assert!(!log.contains(SECRET), "{log}");
    }
}

#[test]
fn nothing_is_exported_unless_it_is_asked_for_and_possible() {
    let (nomad, collector) = (StandIn::healthy(), Collector::start());
    assert!(!stop(nomad.watchdog().env("OTEL_SERVICE_NAME", "dog").watch()).contains("traces"));
    for (name, value, is_a_mistake) in [
        ("OTEL_SDK_DISABLED", "true", false),
        ("OTEL_TRACES_EXPORTER", "none", false),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", true),
    ] {
        let log = stop(collector.receive_from(nomad.watchdog()).env(name, value).watch());
        assert_eq!(log.contains(name), is_a_mistake, "{log}");
    }
    collector.receive_from(nomad.watchdog()).check().expect_code(0);
    assert_eq!(collector.calls().len(), 0);
}

/// The line of `doctor` about traces.
#[track_caller]
fn diagnosis(command: &WatchdogCommand) -> String {
    let report = command.run(&["doctor"]).stdout;
    assert!(!report.contains(SECRET), "{report}");
    report.lines().find(|line| line.contains(" traces: ")).unwrap_or_default().into()
}

#[test]
fn doctor_says_whether_the_collector_takes_traces() {
    let (nomad, collector) = (StandIn::healthy(), Collector::start());
    let command = collector.receive_from(nomad.watchdog());
    assert_eq!(diagnosis(&nomad.watchdog()), "");
    assert_eq!(diagnosis(&command), format!("ok      traces: {} accepts them", collector.url()));

    let assert_fails = |command: WatchdogCommand, cause: &str| {
        let line = diagnosis(&command);
        assert!(line.starts_with("FAILED") && line.contains(cause), "{line}");
    };
    let with = |option: &str, value: &str| {
        command.clone().env(&format!("OTEL_EXPORTER_OTLP_{option}"), value)
    };
    assert_fails(with("PROTOCOL", "grpc"), "grpc, which is not supported");
    assert_fails(with("TRACES_ENDPOINT", &format!("{}/{SECRET}", collector.url())), "404");
    collector.fail_once(Reply::new(401, SECRET));
    assert_fails(command.clone(), "see OTEL_EXPORTER_OTLP_HEADERS");
    collector.fail_once(Reply::never());
    assert_fails(with("TIMEOUT", "500"), "timed out");
}

/// Nomad is no collector, but it answers 404 only to a client that has shown its certificate.
#[test]
#[ignore = "needs Nomad"]
fn the_certificate_variables_make_mutual_tls_work() {
    let nomad = Cluster::builder(LATEST).without_clients().tls().start();
    let (certificates, stand_in) = (nomad.certificates.as_ref().unwrap(), StandIn::healthy());
    let command = stand_in.watchdog().env("OTEL_EXPORTER_OTLP_ENDPOINT", nomad.url());
    assert!(diagnosis(&command).contains("UnknownIssuer"));
    let command = command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", &certificates.ca);
    let line = diagnosis(&command);
    assert!(line.starts_with("FAILED") && !line.contains("404"), "{line}");
    let command = command
        .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &certificates.cli_cert)
        .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &certificates.cli_key);
    assert!(diagnosis(&command).contains("404"));
}
