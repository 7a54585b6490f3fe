//! A finished span of a trace, before any wire format.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Id, Name, Time};

/// Spans that are exported together or not at all. The first is the root.
pub type Trace = Vec<Span>;

#[derive(Clone, Debug, Default)]
pub struct Span {
    pub id: SpanId,
    pub parent: Option<SpanId>,
    /// The root of another trace about the same thing.
    pub link: Option<SpanId>,
    pub name: String,
    /// It stands for a request that the watchdog made.
    pub is_request: bool,
    pub start: Time,
    pub end: Time,
    pub attributes: Vec<(&'static str, Attribute)>,
    pub events: Vec<SpanEvent>,
    pub dropped_events: u32,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpanId {
    pub trace: u128,
    pub span: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Text(Name),
    Number(u64),
    Flag(bool),
}

#[derive(Clone, Debug)]
pub struct SpanEvent {
    pub at: Time,
    pub name: Name,
    pub attributes: BTreeMap<Name, Name>,
}

impl SpanId {
    /// The root of a deployment's trace, whose ID is the deployment's own. Every process derives
    /// the same one.
    pub fn of_deployment(id: &Id) -> Self {
        match id {
            Id::Uuid(uuid) => Self::root_of(uuid.as_u128()),
            Id::Other(text) => Self::named(text),
        }
    }

    /// The root of a trace whose ID follows from `name`.
    pub fn named(name: &str) -> Self {
        Self::root_of(xxh3_128(name.as_bytes()))
    }

    /// OTLP takes an ID of zero for none.
    pub fn root_of(trace: u128) -> Self {
        Self { trace: trace.max(1), span: xxh3_64(&trace.to_be_bytes()).max(1) }
    }
}

impl Span {
    /// An `end` before `start`, as differing clocks can give, counts as `start`.
    pub fn new(id: SpanId, name: String, start: Time, end: Time) -> Self {
        Self { id, name, start, end: end.max(start), ..Self::default() }
    }

    /// `key` tells it from its siblings.
    pub fn child(&self, key: &str, name: String, start: Time, end: Time) -> Self {
        let span = xxh3_64(&[&self.id.span.to_be_bytes(), key.as_bytes()].concat()).max(1);
        Self { parent: Some(self.id), ..Self::new(SpanId { span, ..self.id }, name, start, end) }
    }

    pub fn text(mut self, key: &'static str, value: impl Into<Name>) -> Self {
        self.attributes.push((key, Attribute::Text(value.into())));
        self
    }

    pub fn text_if_any(self, key: &'static str, value: Option<impl Into<Name>>) -> Self {
        value.into_iter().fold(self, |span, value| span.text(key, value))
    }

    pub fn number(mut self, key: &'static str, value: impl TryInto<u64>) -> Self {
        self.attributes.push((key, Attribute::Number(value.try_into().unwrap_or_default())));
        self
    }

    pub fn flag(mut self, key: &'static str, value: bool) -> Self {
        self.attributes.push((key, Attribute::Flag(value)));
        self
    }
}
