//! An OTLP/HTTP receiver. What it is sent is decoded by OpenTelemetry's own Python package, which
//! `scripts/test` installs.

use std::{collections::BTreeMap, fs, ops::Deref, sync::Mutex};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Endpoint, Reply, WatchdogCommand, process::isolated, repository, run, scratch_dir, wait_for,
};

const DECODE: &str = "
import gzip, json, sys
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
def plain(pairs):
    return {it.key: getattr(it.value, it.value.WhichOneof('value')) for it in pairs}
for path in sys.argv[1:]:
    body = (gzip.open if path.endswith('gzip') else open)(path, 'rb').read()
    for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            print(json.dumps(dict(
                trace=span.trace_id.hex(), id=span.span_id.hex(), parent=span.parent_span_id.hex(),
                name=span.name, start=span.start_time_unix_nano, end=span.end_time_unix_nano,
                error=span.status.message if span.status.code == 2 else None,
                links=[link.trace_id.hex() for link in span.links],
                resource=plain(batch.resource.attributes), attributes=plain(span.attributes),
                events=[dict(name=it.name, at=it.time_unix_nano, attributes=plain(it.attributes))
                        for it in span.events])))
";

pub struct Collector {
    endpoint: Endpoint,
    /// How many calls have been decoded, and their spans.
    decoded: Mutex<(usize, Vec<Span>)>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Span {
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub name: String,
    pub start: u64,
    pub end: u64,
    pub error: Option<String>,
    pub links: Vec<String>,
    pub resource: BTreeMap<String, Value>,
    pub attributes: BTreeMap<String, Value>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Event {
    pub name: String,
    pub at: u64,
    pub attributes: BTreeMap<String, Value>,
}

impl Span {
    #[track_caller]
    pub fn event(&self, name: &str) -> &Event {
        let found = self.events.iter().find(|event| event.name == name);
        found.unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }
}

impl Collector {
    pub fn start() -> Self {
        let endpoint = Endpoint::start(|call| {
            match (call.method.as_str(), call.uri.path(), call.header("content-type")) {
                ("POST", "/v1/traces", "application/x-protobuf") => Reply::new(200, ""),
                ("POST", "/v1/traces", _) => Reply::new(415, ""),
                _ => Reply::new(404, ""),
            }
        });
        Self { endpoint, decoded: Mutex::default() }
    }

    /// The command, with its traces sent here.
    pub fn receive_from(&self, command: WatchdogCommand) -> WatchdogCommand {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", self.url()).env("OTEL_BSP_SCHEDULE_DELAY", "50")
    }

    /// Everything accepted, oldest first.
    pub fn spans(&self) -> Vec<Span> {
        let mut decoded = self.decoded.lock().unwrap();
        let (calls, directory) = (self.calls(), scratch_dir());
        let mut files = Vec::new();
        for call in calls[decoded.0..].iter().filter(|call| !call.met_fault) {
            let name = format!("{}.{}", files.len(), call.header("content-encoding"));
            files.push(directory.path().join(name));
            fs::write(files.last().unwrap(), &call.bytes).unwrap();
        }
        if !files.is_empty() {
            let mut python = isolated(repository().join(".cache/venv/bin/python"));
            let lines = run(python.args(["-c", DECODE]).args(files)).expect_code(0).stdout;
            decoded.1.extend(lines.lines().map(|line| serde_json::from_str(line).unwrap()));
        }
        decoded.0 = calls.len();
        decoded.1.clone()
    }

    /// Waits for a trace whose root is `wanted`, and returns it with the root first. Every other
    /// span must lie within its parent.
    #[track_caller]
    pub fn wait_for_trace(&self, what: &str, wanted: impl Fn(&Span) -> bool) -> Vec<Span> {
        let is_root = |span: &Span| span.parent.is_empty() && wanted(span);
        let mut spans = wait_for(what, || self.spans(), |spans| spans.iter().any(is_root));
        let id = spans.iter().find(|span| is_root(span)).unwrap().trace.clone();
        spans.retain(|span| span.trace == id);
        for span in &spans[1..] {
            assert_eq!((span.trace.len(), span.id.len()), (32, 16));
            assert_eq!(spans.iter().filter(|other| other.id == span.id).count(), 1, "{spans:#?}");
            let parent = spans.iter().find(|other| other.id == span.parent).unwrap();
            assert!([parent.start, span.start, span.end, parent.end].is_sorted(), "{spans:#?}");
        }
        spans
    }

    #[track_caller]
    pub fn wait_for_root(&self, name: &str) -> Vec<Span> {
        self.wait_for_trace(name, |root| root.name == name)
    }
}

impl Deref for Collector {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}
