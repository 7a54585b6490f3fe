//! How far Nomad is known to have got, by its lists and by its streams.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::model::{Object, Observation, Time, Topic};
use crate::nomad::clock;
use crate::nomad::wire::Frame;

#[derive(Default)]
pub struct Marks(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The latest write, and a list whose index it raised.
    newest: Option<(u64, Topic)>,
    streamed_to: u64,
    /// The highest index of the last listing, unless a frame has been lost since.
    listed_to: Option<u64>,
    chunks: u64,
    /// An evaluation above this index was created after this moment.
    evaluations: Option<(u64, Instant)>,
}

impl Marks {
    /// After an outage, Nomad may be in any state.
    pub fn forget(&self) {
        *self.lock() = Known::default();
    }

    pub fn newest(&self) -> Option<(u64, Topic)> {
        self.lock().newest
    }

    /// Rises as long as any frame is arriving, which for a large one takes seconds.
    pub fn chunks(&self) -> u64 {
        self.lock().chunks
    }

    pub fn note_chunk(&self, chunk: &[u8]) {
        self.lock().chunks += u64::from(chunk.trim_ascii() != b"{}");
    }

    /// A stream that works brings every event above this index.
    pub fn told_to(&self) -> u64 {
        let known = self.lock();
        known.listed_to.unwrap_or(u64::MAX).max(known.streamed_to)
    }

    pub fn note_listing_finished(&self) {
        let mut known = self.lock();
        known.listed_to = known.newest.map(|(index, _)| index);
    }

    pub fn note_lost_frame(&self) {
        self.lock().listed_to = None;
    }

    pub fn note_list(&self, topic: Topic, index: Option<u64>, asked_at: Instant) {
        let Some(index) = index else { return };
        let mut known = self.lock();
        known.raise(index, topic);
        if topic == Topic::Evaluation {
            known.evaluations = Some((index, asked_at));
        }
    }

    pub fn note_frame(&self, frame: &Frame) {
        let Some(index) = frame.index else { return };
        let mut known = self.lock();
        known.streamed_to = known.streamed_to.max(index);
        // A node is also sent along with its allocations, when it has not changed itself.
        let topics = objects(frame).map(Object::topic).filter(|&topic| topic != Topic::Node);
        if let Some(topic) = topics.min_by_key(|&topic| topic as usize) {
            known.raise(index, topic);
        }
        if let Some((listed_to, asked_at)) = known.evaluations
            && let Some(stamp) = fresh_stamp(frame, listed_to)
        {
            clock::note_stamp(stamp, asked_at);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn raise(&mut self, index: u64, topic: Topic) {
        if self.newest.is_none_or(|(newest, _)| newest < index) {
            self.newest = Some((index, topic));
        }
    }
}

fn objects(frame: &Frame) -> impl Iterator<Item = &Object> {
    frame.observations.iter().filter_map(|observation| match observation {
        Observation::Changed { object, .. } => Some(object),
        _ => None,
    })
}

/// The latest time that a server gave to an evaluation above `listed_to`, or to what it placed. So
/// the plan that sets a deployment's first deadline also tells the time.
fn fresh_stamp(frame: &Frame, listed_to: u64) -> Option<Time> {
    let created = objects(frame).filter_map(|object| match object {
        Object::Evaluation(it) if it.create_index > listed_to => Some(it.created_at),
        _ => None,
    });
    let created = created.max().filter(|&at| at != Time::default())?;
    let placed = objects(frame).filter_map(|object| match object {
        Object::Allocation(it) => Some(it.created_at),
        _ => None,
    });
    let is_only_evaluations = objects(frame).all(|object| object.topic() == Topic::Evaluation);
    placed.chain(frame.written_at.filter(|_| is_only_evaluations)).chain([created]).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::nomad::wire::decode_frame;

    #[test]
    fn only_an_evaluation_that_is_newer_than_the_last_list_tells_the_time() {
        let evaluation = json!({
            "ID": "e", "Namespace": "default", "JobID": "shop", "CreateIndex": 7, "CreateTime": 5,
        });
        let frame = json!({"Index": 9, "Events": [{"Payload": {"Evaluation": evaluation}}]});
        let frame = decode_frame(frame.to_string().as_bytes()).unwrap();
        assert_eq!(fresh_stamp(&frame, 6), Time::from_unix_nanos(5));
        assert_eq!(fresh_stamp(&frame, 7), None);
    }
}
