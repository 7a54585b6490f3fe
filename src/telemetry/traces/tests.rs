use std::sync::atomic::{AtomicUsize, Ordering};

use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use super::*;
use crate::model::{Span, SpanId};

/// Variables as `NAME=value`, without their `OTEL_`, and with `*` for `EXPORTER_OTLP`.
fn read(variables: &[&str]) -> anyhow::Result<Option<TraceSettings>> {
    let lookup = |name: &str| {
        let name = name.strip_prefix("OTEL_")?.replace("EXPORTER_OTLP", "*");
        variables.iter().find_map(|it| Some(it.strip_prefix(&name)?.strip_prefix('=')?.to_owned()))
    };
    TraceSettings::read(&lookup, "east")
}

const ENDPOINT: &str = "*_ENDPOINT=http://127.0.0.1:4318";

fn with(variables: &[&str]) -> TraceSettings {
    read(&[variables, &[ENDPOINT]].concat()).unwrap().unwrap()
}

#[test]
fn traces_are_off_unless_asked_for() {
    for variables in [
        &[][..],
        &["SERVICE_NAME=other", "*_PROTOCOL=grpc", "*_METRICS_ENDPOINT=http://127.0.0.1"],
        &["*_ENDPOINT= "],
        &[ENDPOINT, "SDK_DISABLED=TRUE", "*_PROTOCOL=grpc"],
        &[ENDPOINT, "TRACES_EXPORTER=none"],
        &[ENDPOINT, "TRACES_SAMPLER=parentbased_always_off"],
    ] {
        assert!(read(variables).unwrap().is_none(), "{variables:?}");
    }
}

#[test]
fn only_the_endpoint_for_all_signals_gets_a_path_added() {
    for (variables, url) in [
        (&["TRACES_EXPORTER=console, otlp"][..], "http://localhost:4318/v1/traces"),
        (&["*_ENDPOINT=https://a.test/otlp/"], "https://a.test/otlp/v1/traces"),
        (&[ENDPOINT, "*_TRACES_ENDPOINT=http://b.test:1"], "http://b.test:1/"),
    ] {
        assert_eq!(read(variables).unwrap().unwrap().url.as_str(), url);
    }
}

#[test]
fn headers_and_attributes_are_decoded_and_the_specific_variable_wins() {
    let settings = with(&[
        "*_HEADERS=other=1",
        "*_TRACES_HEADERS=Authorization = Basic%20YQ==, x-team=a%2Cb,",
        "RESOURCE_ATTRIBUTES=service.name=a,Region=EU%20West",
        "SERVICE_NAME=b",
        "*_TIMEOUT=0",
    ]);
    let headers = settings.headers.iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap()));
    assert_eq!(headers.collect::<Vec<_>>(), [("authorization", "Basic YQ=="), ("x-team", "a,b")]);
    let resource = ["service.name", "Region", "nomad.cluster"].map(|key| &settings.resource[key]);
    assert_eq!(resource, ["b", "EU West", "east"]);
    assert_eq!((settings.timeout, settings.warnings), (None, Vec::new()));
}

#[test]
fn a_mistake_names_its_variable_and_no_secret() {
    for (variable, message) in [
        ("*_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_PROTOCOL is grpc, which is not supported"),
        ("*_TRACES_ENDPOINT=hunter2:4318", "OTLP_TRACES_ENDPOINT: expected an http://"),
        ("*_HEADERS=a=b,Bearer hunter2", "OTEL_EXPORTER_OTLP_HEADERS: entry 2 is not"),
        ("*_HEADERS=a=hunter2%0Ab", "OTEL_EXPORTER_OTLP_HEADERS: entry 1 is not"),
        ("*_CLIENT_KEY=key.pem", "OTEL_EXPORTER_OTLP_CLIENT_KEY need each other"),
        ("TRACES_EXPORTER=zipkin", "only otlp is supported"),
    ] {
        let error = format!("{:#}", read(&[variable, ENDPOINT]).err().unwrap());
        assert!(error.contains(message) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_value_that_has_a_safe_default_is_ignored_with_a_warning() {
    for variable in [
        "*_TIMEOUT=10s",
        "*_COMPRESSION=zstd",
        "*_PROTOCOL=http/json",
        "TRACES_SAMPLER=xray",
        "RESOURCE_ATTRIBUTES=a=b,c",
        "BSP_MAX_QUEUE_SIZE=0",
        "BSP_MAX_EXPORT_BATCH_SIZE=99999999999999999999",
        "SDK_DISABLED=1",
    ] {
        let warnings = with(&[variable]).warnings;
        let name = variable.split('=').next().unwrap().replace('*', "EXPORTER_OTLP");
        assert!(warnings.len() == 1 && warnings[0].contains(&name), "{warnings:?}");
    }
}

#[derive(Debug)]
struct Counter(Arc<AtomicUsize>);

impl SpanExporter for Counter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.fetch_add(batch.len(), Ordering::Relaxed);
        Ok(())
    }
}

/// Sends `count` traces of `size` spans, and counts the spans that the queue took. Only a full
/// batch leaves before the end.
fn queued(variables: &[&str], count: usize, size: usize) -> usize {
    let settings = with(&[variables, &["BSP_SCHEDULE_DELAY=3600000"]].concat());
    let exported = Arc::<AtomicUsize>::default();
    let queue = Queue::new(Counter(exported.clone()), &settings);
    for number in 0..count {
        queue.push(&vec![Span { id: SpanId::named(&number.to_string()), ..Span::default() }; size]);
    }
    queue.shut_down(Duration::from_mins(1));
    exported.load(Ordering::Relaxed)
}

#[test]
fn a_full_queue_drops_whole_traces() {
    assert_eq!(queued(&["BSP_MAX_QUEUE_SIZE=10"], 100, 3), 9);
    assert_eq!(queued(&["BSP_MAX_QUEUE_SIZE=10"], 1, 11), 0);
}

#[test]
fn the_sampler_keeps_its_share() {
    assert_eq!(queued(&["TRACES_SAMPLER_ARG=0.25"], 4000, 1), 4000);
    let kept = queued(&["TRACES_SAMPLER=traceidratio", "TRACES_SAMPLER_ARG=0.25"], 4000, 1);
    assert!((900..1100).contains(&kept), "{kept}");
}

/// The SDK's logs quote the collector's answers, and would need `tracing`.
#[test]
fn the_sdk_is_built_without_its_logs() {
    let lock: toml::Table = include_str!("../../../Cargo.lock").parse().unwrap();
    let mut packages = lock["package"].as_array().unwrap().iter();
    let api = packages.find(|it| it["name"].as_str() == Some("opentelemetry")).unwrap();
    assert!(!api["dependencies"].as_array().unwrap().contains(&"tracing".into()));
}
