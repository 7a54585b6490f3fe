//! Our spans as the SDK's. Its tracer is not used, since they come with their own IDs and times.

use std::time::SystemTime;

use opentelemetry::trace::{Event, Link, SpanContext, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};

use crate::model::text::truncate;
use crate::model::{Attribute, Span, SpanEvent, SpanId, Time};

/// Nomad puts no limit on a name, and a collector refuses a large request whole.
const LONGEST_TEXT: usize = 512;

pub fn span_data(span: &Span) -> SpanData {
    let (mut events, mut links) = (SpanEvents::default(), SpanLinks::default());
    events.events.extend(span.events.iter().map(event));
    events.dropped_count = span.dropped_events;
    links.links.extend(span.link.map(context).map(Link::with_context));
    SpanData {
        span_context: context(span.id),
        parent_span_id: span.parent.unwrap_or_default().span.into(),
        parent_span_is_remote: false,
        span_kind: if span.is_request { SpanKind::Client } else { SpanKind::Internal },
        name: text(&span.name).into(),
        start_time: system_time(span.start),
        end_time: system_time(span.end),
        attributes: span
            .attributes
            .iter()
            .map(|(key, it)| KeyValue::new(*key, value(it)))
            .collect(),
        dropped_attributes_count: 0,
        events,
        links,
        status: span.error.as_deref().map(text).map_or(Status::Unset, Status::error),
        instrumentation_scope: InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
            .with_version(env!("CARGO_PKG_VERSION"))
            .build(),
    }
}

pub fn text_attribute((key, value): (&impl ToString, &impl AsRef<str>)) -> KeyValue {
    KeyValue::new(key.to_string(), text(value.as_ref()))
}

fn context(id: SpanId) -> SpanContext {
    SpanContext::new(id.trace.into(), id.span.into(), TraceFlags::SAMPLED, false, TraceState::NONE)
}

fn event(event: &SpanEvent) -> Event {
    let attributes = event.attributes.iter().map(text_attribute).collect();
    Event::new(event.name.to_string(), system_time(event.at), attributes, 0)
}

fn value(attribute: &Attribute) -> Value {
    match attribute {
        Attribute::Text(value) => text(value).into(),
        Attribute::Number(value) => i64::try_from(*value).unwrap_or(i64::MAX).into(),
        Attribute::Flag(value) => (*value).into(),
    }
}

fn text(value: &str) -> String {
    truncate(value, LONGEST_TEXT).into()
}

fn system_time(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.since(Time::default())
}
