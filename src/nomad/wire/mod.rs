//! Nomad's JSON, read into lean borrowed types and at once reduced to the model.
//!
//! Unknown fields, topics and values are ignored, and one bad object never costs its neighbours.

mod allocation;
mod deployment;
mod digest;
mod evaluation;
mod fingerprinted;
mod frame;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod job;
mod json;
mod names;
mod node;
mod node_class;
mod services;
mod task_event;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use self::frame::{Frame, decode_frame, decode_live_frame};
use self::json::{Decode, Fault, Optional, Reader, Text, wire_struct};
use crate::model::{Id, Object, Time, Topic};

/// Beyond this, the faults of one frame or page are not kept, and so not counted.
const MOST_FAULTS: usize = 10_000;

#[derive(Debug, Default)]
pub struct Page {
    /// Each with its `ModifyIndex`.
    pub objects: Vec<(u64, Object)>,
    pub malformed: Vec<Malformed>,
}

/// Says what is wrong with JSON without quoting it, since jobs hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub fn oversized() -> Self {
        Self(format!("a frame of over {} MiB", super::client::SIZE_LIMIT >> 20))
    }

    fn mistyped(field: &str) -> Self {
        Self(format!("{field} has the wrong type"))
    }

    fn add_to(self, faults: &mut Vec<Self>) {
        if faults.len() < MOST_FAULTS {
            faults.push(self);
        }
    }
}

impl From<Fault> for Malformed {
    fn from(fault: Fault) -> Self {
        Self(fault.to_string())
    }
}

/// An object reduced to the model, with what Nomad says about its last write.
struct Reduced {
    object: Object,
    modify_index: u64,
    modified_at: Option<Time>,
}

trait Wire<'a>: Decode<'a> {
    /// Whether it is kept when a field has the wrong type. Most are safer left out than misread.
    const IS_KEPT_IN_PART: bool = false;

    fn reduce(&self) -> Result<Reduced, Malformed>;
}

pub fn decode_page(topic: Topic, body: &[u8]) -> Result<Page, Malformed> {
    let mut page = Page::default();
    read_all(&as_text(body), |reader| {
        reader.array(|reader| {
            let item = read_object(topic, reader, &mut page.malformed)?;
            page.objects.extend(item.map(|item| (item.modify_index, item.object)));
            Ok(())
        })
    })?;
    Ok(page)
}

/// The answer of a request for one object, with its `ModifyIndex`.
pub fn decode_object(topic: Topic, body: &[u8]) -> Result<(u64, Object), Malformed> {
    let mut faults = Vec::new();
    let item = read_all(&as_text(body), |reader| read_object(topic, reader, &mut faults))?;
    match (item, faults.pop()) {
        (Some(item), None) => Ok((item.modify_index, item.object)),
        (_, fault) => Err(fault.unwrap_or(Malformed("an empty answer".into()))),
    }
}

pub fn decode_namespaces(body: &[u8]) -> Result<Vec<String>, Malformed> {
    wire_struct! {
        struct Namespace<'a> {
            "Name" => name: Text<'a>,
        }
    }
    let body = as_text(body);
    let namespaces: Vec<Optional<Namespace<'_>>> = read_all(&body, Reader::value)?;
    let names = namespaces.iter().map(|namespace| namespace.0.name.to_string());
    Ok(names.filter(|name| !name.is_empty()).collect())
}

/// The distinct versions in the answer of `/v1/agent/members`.
pub fn decode_server_versions(body: &[u8]) -> Result<BTreeSet<String>, Malformed> {
    wire_struct! {
        struct Answer<'a> {
            "Members" => members: Optional<Vec<Member<'a>>>,
        }
    }
    wire_struct! {
        struct Member<'a> {
            "Status" => status: Text<'a>,
            "Tags" => tags: Tags<'a>,
        }
    }
    wire_struct! {
        struct Tags<'a> {
            "build" => build: Option<Text<'a>>,
        }
    }
    let body = as_text(body);
    let answer: Answer<'_> = read_all(&body, Reader::value)?;
    let alive = answer.members.0.iter().filter(|member| &*member.status == "alive");
    Ok(alive.filter_map(|member| Some(member.tags.build.as_ref()?.to_string())).collect())
}

/// Reads a whole answer or line, in which `read` must leave no fault that it has not dealt with.
fn read_all<'a, T>(
    text: &'a str,
    read: impl FnOnce(&mut Reader<'a>) -> json::Result<T>,
) -> Result<T, Malformed> {
    let mut reader = Reader::new(text);
    let value = read(&mut reader).and_then(|value| reader.end().map(|()| value));
    let value =
        value.map_err(|fault| Malformed(format!("{fault} at column {}", reader.column())))?;
    reader.mistyped().map_or(Ok(value), |field| Err(Malformed::mistyped(field)))
}

/// What is wrong inside the object goes to `faults`. An error means that its end cannot be found.
fn read_object(
    topic: Topic,
    reader: &mut Reader<'_>,
    faults: &mut Vec<Malformed>,
) -> json::Result<Option<Reduced>> {
    match topic {
        Topic::Allocation => read_as::<allocation::Allocation<'_>>(reader, faults),
        Topic::Deployment => read_as::<deployment::Deployment<'_>>(reader, faults),
        Topic::Evaluation => read_as::<evaluation::Evaluation<'_>>(reader, faults),
        Topic::Job => read_as::<job::Job<'_>>(reader, faults),
        Topic::Node => read_as::<node::Node<'_>>(reader, faults),
    }
}

fn read_as<'a, T: Wire<'a>>(
    reader: &mut Reader<'a>,
    faults: &mut Vec<Malformed>,
) -> json::Result<Option<Reduced>> {
    if reader.peek()? == b'n' {
        return reader.skip().map(|()| None);
    }
    let mut object = T::default();
    let (reduced, fault) = match reader.apart(|reader| object.decode(reader))? {
        Ok(None) => match object.reduce() {
            Ok(reduced) => return Ok(Some(reduced)),
            Err(fault) => (None, fault),
        },
        Ok(Some(field)) => {
            (T::IS_KEPT_IN_PART.then(|| object.reduce().ok()).flatten(), Malformed::mistyped(field))
        }
        Err(fault) => (None, fault.into()),
    };
    fault.add_to(faults);
    Ok(reduced)
}

fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    // The lossy conversion alone is many times slower on valid text.
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

fn required<'a>(field: &str, text: &'a str) -> Result<&'a str, Malformed> {
    if text.is_empty() { Err(Malformed(format!("missing field `{field}`"))) } else { Ok(text) }
}

fn id(text: &str) -> Option<Id> {
    (!text.is_empty()).then(|| text.into())
}

/// Nomad's counters are signed, and some are known to drift below zero.
fn count(value: i64) -> u32 {
    value.clamp(0, u32::MAX.into()) as u32
}

fn time(text: &str) -> Option<Time> {
    (!text.is_empty()).then(|| text.parse().ok())?
}
