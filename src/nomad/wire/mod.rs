//! Nomad's JSON, read into lean borrowed types and at once reduced to the model.
//!
//! Unknown fields, topics and values are ignored, and one bad object never costs its neighbours.

mod allocation;
mod deployment;
mod digest;
mod evaluation;
mod fingerprinted;
mod job;
mod node;
mod task_event;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Deref;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::{Id, Object, Observation, Time, Topic};

/// One line of the event stream. A heartbeat has no index.
#[derive(Debug, Default)]
pub struct Frame {
    pub index: Option<u64>,
    pub observations: Vec<Observation>,
    /// The latest time that any object in it mentions.
    pub written_at: Option<Time>,
    pub malformed: Vec<Malformed>,
}

#[derive(Debug, Default)]
pub struct Page {
    /// Each with its `ModifyIndex`.
    pub objects: Vec<(u64, Object)>,
    pub malformed: Vec<Malformed>,
}

/// Says where JSON went wrong without quoting it: serde's own messages can, and jobs hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub fn oversized() -> Self {
        Self(format!("a frame of over {} MiB", super::client::SIZE_LIMIT >> 20))
    }
}

impl From<serde_json::Error> for Malformed {
    fn from(error: serde_json::Error) -> Self {
        use serde_json::error::Category;
        let message = error.to_string();
        Self(match error.classify() {
            Category::Data if message.starts_with("missing field") => message,
            Category::Data => format!("a value of the wrong type at column {}", error.column()),
            Category::Syntax | Category::Eof | Category::Io => format!("not JSON: {message}"),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct WireFrame<E> {
    index: Option<u64>,
    events: Option<Vec<E>>,
}

/// `Type` names the Raft write and not the object, so the payload's key decides what this is.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event<'a> {
    #[serde(borrow, default)]
    r#type: Text<'a>,
    #[serde(borrow)]
    payload: Payload<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Payload<'a> {
    #[serde(borrow)]
    allocation: Option<Box<allocation::Allocation<'a>>>,
    #[serde(borrow)]
    deployment: Option<Box<deployment::Deployment<'a>>>,
    #[serde(borrow)]
    evaluation: Option<Box<evaluation::Evaluation<'a>>>,
    job: Option<Box<job::Job>>,
    #[serde(borrow)]
    node: Option<Box<node::Node<'a>>>,
    #[serde(default)]
    deleted: bool,
}

/// An object reduced to the model, with what Nomad says about its last write.
struct Reduced {
    object: Object,
    modify_index: u64,
    modified_at: Option<Time>,
}

trait Wire {
    fn reduce(self) -> Reduced;
}

pub fn decode_frame(line: &[u8]) -> Result<Frame, Malformed> {
    let line = as_text(line);
    if !line.trim_start().starts_with('{') {
        return Err(Malformed("not a JSON object".into()));
    }
    let mut frame = Frame::default();
    let wire = serde_json::from_str::<WireFrame<Event<'_>>>(&line).or_else(|_| {
        let WireFrame { index, events } = serde_json::from_str::<WireFrame<&RawValue>>(&line)?;
        Ok::<_, Malformed>(WireFrame {
            index,
            events: events.map(|events| each(events, &mut frame.malformed)),
        })
    })?;
    let (index, events) = match (wire.index, wire.events) {
        (Some(index), Some(events)) => (index, events),
        _ if line.split_whitespace().flat_map(str::chars).eq("{}".chars()) => return Ok(frame),
        _ => {
            return Err(Malformed(
                "not a frame of Nomad's event stream, which has Index and Events".into(),
            ));
        }
    };
    frame.index = Some(index);
    for Event { r#type, payload } in events {
        let reduced = None
            .or(payload.allocation.map(|allocation| allocation.reduce()))
            .or(payload.deployment.map(|deployment| deployment.reduce()))
            .or(payload.evaluation.map(|evaluation| evaluation.reduce()))
            .or(payload.job.map(|job| job.reduce()))
            .or(payload.node.map(|node| node.reduce()));
        let Some(Reduced { object, modify_index, modified_at }) = reduced else { continue };
        frame.written_at = frame.written_at.max(modified_at);
        // Before 1.11.3 only the untouched ModifyIndex tells a purge from a stop.
        let is_deleted =
            payload.deleted || (r#type.ends_with("Deregistered") && modify_index < index);
        frame.observations.push(match object {
            Object::Job(job) if is_deleted => Observation::JobDeleted { index, job: job.key },
            object => Observation::Changed { index, object },
        });
    }
    Ok(frame)
}

pub fn decode_page(topic: Topic, body: &[u8]) -> Result<Page, Malformed> {
    let body = as_text(body);
    match topic {
        Topic::Allocation => page_of::<allocation::Allocation<'_>>(&body),
        Topic::Deployment => page_of::<deployment::Deployment<'_>>(&body),
        Topic::Evaluation => page_of::<evaluation::Evaluation<'_>>(&body),
        Topic::Job => page_of::<job::Job>(&body),
        Topic::Node => page_of::<node::Node<'_>>(&body),
    }
}

/// The answer of a request for one object, with its `ModifyIndex`.
pub fn decode_object(topic: Topic, body: &[u8]) -> Result<(u64, Object), Malformed> {
    let mut page = decode_page(topic, &[b"[", body, b"]"].concat())?;
    page.objects
        .pop()
        .ok_or_else(|| page.malformed.pop().unwrap_or(Malformed("an empty answer".into())))
}

pub fn decode_namespaces(body: &[u8]) -> Result<Vec<String>, Malformed> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Namespace {
        name: String,
    }
    let namespaces: Option<Vec<Namespace>> = serde_json::from_slice(body)?;
    Ok(namespaces.into_iter().flatten().map(|namespace| namespace.name).collect())
}

/// The distinct versions in the answer of `/v1/agent/members`.
pub fn decode_server_versions(body: &[u8]) -> Result<BTreeSet<String>, Malformed> {
    let answer: serde_json::Value = serde_json::from_slice(body)?;
    let members = answer["Members"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|member| member["Status"] == "alive");
    Ok(members.filter_map(|member| Some(member["Tags"]["build"].as_str()?.into())).collect())
}

fn page_of<'a, T: Deserialize<'a> + Wire>(body: &'a str) -> Result<Page, Malformed> {
    let mut malformed = Vec::new();
    let items = serde_json::from_str::<Option<Vec<T>>>(body)
        .map(Option::unwrap_or_default)
        .or_else(|_| serde_json::from_str(body).map(|items| each(items, &mut malformed)))?;
    let objects =
        items.into_iter().map(Wire::reduce).map(|item| (item.modify_index, item.object)).collect();
    Ok(Page { objects, malformed })
}

/// The slow way, for when the whole did not decode: keeps the items that do.
fn each<'a, T: Deserialize<'a>>(
    items: Vec<&'a RawValue>,
    malformed: &mut Vec<Malformed>,
) -> Vec<T> {
    let decoded = items.into_iter().map(|item| serde_json::from_str(item.get()));
    decoded.filter_map(|item| item.map_err(|error| malformed.push(error.into())).ok()).collect()
}

fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    // The lossy conversion alone is several times slower on valid text.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// A string that is borrowed unless it has escapes, also as a map's key or an option's value.
#[derive(Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Text<'_> {
    fn id(&self) -> Option<Id> {
        (!self.is_empty()).then(|| Id::from(&**self))
    }
}

/// Nomad's counters are signed, and some are known to drift below zero.
fn count(value: i64) -> u32 {
    value.clamp(0, u32::MAX.into()) as u32
}

fn time(text: Option<&Text<'_>>) -> Option<Time> {
    text?.parse().ok()
}
