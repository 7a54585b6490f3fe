//! One line of the event stream.

use super::json::{self, Optional, Reader, Text};
use super::{Malformed, Reduced, as_text, read_all, read_object};
use crate::model::{Object, Observation, Time, Topic};

/// A heartbeat has no index.
#[derive(Debug, Default)]
pub struct Frame {
    pub index: Option<u64>,
    pub observations: Vec<Observation>,
    /// The latest time that any object in it mentions.
    pub written_at: Option<Time>,
    pub malformed: Vec<Malformed>,
}

#[derive(Default)]
struct Event<'a> {
    /// It names the Raft write and not the object, so the payload's key decides what this is.
    kind: Optional<Text<'a>>,
    reduced: Option<Reduced>,
    is_deleted: Optional<bool>,
}

/// For a file, which may not be a capture at all: only an empty object is a heartbeat.
pub fn decode_frame(line: &[u8]) -> Result<Frame, Malformed> {
    let frame = decode_live_frame(line)?;
    let is_empty = || line.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(b"{}");
    if frame.index.is_some() || is_empty() { Ok(frame) } else { Err(not_a_frame()) }
}

/// Any object with neither an index nor events is a heartbeat, to which a later Nomad may add fields.
pub fn decode_live_frame(line: &[u8]) -> Result<Frame, Malformed> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err(Malformed("not a JSON object".into()));
    }
    let line = as_text(line);
    let (mut frame, mut events) = (Frame::default(), None);
    read_all(&line, |reader| {
        reader.object(|reader, key| match key {
            "Index" => reader.field("Index", &mut frame.index),
            "Events" => read_events(reader, events.insert(Vec::new()), &mut frame.malformed),
            _ => reader.skip(),
        })
    })?;
    match (frame.index, events) {
        (Some(index), Some(events)) => events.into_iter().for_each(|event| frame.add(index, event)),
        (_, None) => frame.index = None,
        (None, Some(_)) => return Err(not_a_frame()),
    }
    Ok(frame)
}

fn not_a_frame() -> Malformed {
    Malformed("not a frame of Nomad's event stream, which has Index and Events".into())
}

/// Keeps those that carry an object.
fn read_events<'a>(
    reader: &mut Reader<'a>,
    events: &mut Vec<Event<'a>>,
    faults: &mut Vec<Malformed>,
) -> json::Result {
    reader.array(|reader| {
        let mut event = Event::default();
        match reader.apart(|reader| event.read(reader, faults))? {
            Ok(None) if event.reduced.is_some() => events.push(event),
            Ok(None) => {}
            Ok(Some(_)) => Malformed::mistyped("an event").add_to(faults),
            Err(fault) => Malformed::from(fault).add_to(faults),
        }
        Ok(())
    })
}

impl<'a> Event<'a> {
    fn read(&mut self, reader: &mut Reader<'a>, faults: &mut Vec<Malformed>) -> json::Result {
        reader.object(|reader, key| match key {
            "Type" => reader.field("Type", &mut self.kind),
            // A later topic can have a payload of any shape.
            "Payload" if reader.peek()? == b'{' => self.read_payload(reader, faults),
            _ => reader.skip(),
        })
    }

    fn read_payload(
        &mut self,
        reader: &mut Reader<'a>,
        faults: &mut Vec<Malformed>,
    ) -> json::Result {
        let rank = |reduced: &Reduced| reduced.object.topic() as usize;
        reader.object(|reader, key| {
            let topic = match key {
                "Allocation" => Topic::Allocation,
                "Deployment" => Topic::Deployment,
                "Evaluation" => Topic::Evaluation,
                "Job" => Topic::Job,
                "Node" => Topic::Node,
                "Deleted" => return reader.field("Deleted", &mut self.is_deleted),
                _ => return reader.skip(),
            };
            // A job or node beside another object is only there to describe it.
            let is_lesser = self.reduced.as_ref().is_some_and(|known| rank(known) < topic as usize);
            if is_lesser || reader.peek()? == b'n' {
                return reader.skip();
            }
            self.reduced = read_object(topic, reader, faults)?;
            Ok(())
        })
    }
}

impl Frame {
    fn add(&mut self, index: u64, event: Event<'_>) {
        let Some(Reduced { object, modify_index, modified_at }) = event.reduced else { return };
        self.written_at = self.written_at.max(modified_at);
        // Before 1.11.3 only the untouched ModifyIndex tells a purge from a stop.
        let is_deleted =
            event.is_deleted.0 || (event.kind.0.ends_with("Deregistered") && modify_index < index);
        let was_collected = &*event.kind.0 == "JobBatchDeregistered";
        let deleted = |job| Observation::JobDeleted { index, job, was_collected };
        self.observations.push(match object {
            Object::Job(job) if is_deleted => deleted(job.key),
            // Before 1.7.5 there is only this, which would read as a person's stop.
            Object::Evaluation(evaluation) if was_collected => deleted(evaluation.job),
            object => Observation::Changed { index, object },
        });
    }
}
