//! Spans as OTLP's protobuf messages.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use otlp::span::{Event, Link, SpanKind};
use otlp::status::StatusCode;
use prost::Message;

use crate::model::text::truncate;
use crate::model::{Attribute, Span, SpanEvent, Time};

/// Nomad puts no limit on a name, and a collector refuses a large request whole.
const LONGEST_TEXT: usize = 512;
const SAMPLED: u32 = 1;

pub fn encode(resource: &BTreeMap<String, String>, spans: &[Span]) -> Vec<u8> {
    let attributes = resource.iter().map(|(key, value)| pair(key, text(value))).collect();
    let scope = InstrumentationScope {
        name: env!("CARGO_PKG_NAME").into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    };
    let spans = spans.iter().map(span).collect();
    let resource_spans = otlp::ResourceSpans {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_spans: vec![otlp::ScopeSpans { scope: Some(scope), spans, ..Default::default() }],
        ..Default::default()
    };
    ExportTraceServiceRequest { resource_spans: vec![resource_spans] }.encode_to_vec()
}

fn span(span: &Span) -> otlp::Span {
    let link = span.link.map(|id| Link {
        trace_id: id.trace.to_be_bytes().into(),
        span_id: id.span.to_be_bytes().into(),
        ..Default::default()
    });
    let status = span.error.as_ref().map(|error| otlp::Status {
        message: truncate(error, LONGEST_TEXT).into(),
        code: StatusCode::Error.into(),
    });
    otlp::Span {
        trace_id: span.id.trace.to_be_bytes().into(),
        span_id: span.id.span.to_be_bytes().into(),
        parent_span_id: span.parent.map(|id| id.span.to_be_bytes().into()).unwrap_or_default(),
        flags: SAMPLED,
        name: truncate(&span.name, LONGEST_TEXT).into(),
        kind: if span.is_request { SpanKind::Client } else { SpanKind::Internal }.into(),
        start_time_unix_nano: nanos(span.start),
        end_time_unix_nano: nanos(span.end),
        attributes: span.attributes.iter().map(|(key, it)| pair(key, value(it))).collect(),
        events: span.events.iter().map(event).collect(),
        dropped_events_count: span.dropped_events,
        links: link.into_iter().collect(),
        status,
        ..Default::default()
    }
}

fn event(event: &SpanEvent) -> Event {
    Event {
        time_unix_nano: nanos(event.at),
        name: event.name.to_string(),
        attributes: event.attributes.iter().map(|(key, value)| pair(key, text(value))).collect(),
        ..Default::default()
    }
}

fn pair(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}

fn value(attribute: &Attribute) -> Value {
    match attribute {
        Attribute::Text(value) => text(value),
        Attribute::Number(value) => Value::IntValue((*value).try_into().unwrap_or(i64::MAX)),
        Attribute::Flag(value) => Value::BoolValue(*value),
    }
}

fn text(value: &str) -> Value {
    Value::StringValue(truncate(value, LONGEST_TEXT).into())
}

fn nanos(time: Time) -> u64 {
    time.since(Time::default()).as_nanos().try_into().unwrap_or(u64::MAX)
}
