//! The fuzz targets that need this module's private parts.

use bytes::Bytes;
use serde_json::json;
use strum::VariantArray;

use super::lines::{Line, Lines};
use super::wire;
pub use super::wire::fuzzing::json;
use crate::model::{Object, Topic};

/// Both ways of reading a frame agree, and a frame that is cut short is never taken for whole.
pub fn frame(data: &[u8]) {
    let Ok(frame) = wire::decode_frame(data) else { return };
    assert_eq!(wire::decode_live_frame(data).unwrap().index, frame.index);
    let whole = data.trim_ascii_end();
    assert!(wire::decode_live_frame(&whole[..whole.len() - 1]).is_err());
}

/// Any answer of Nomad's: a list, one object, the namespaces or the servers.
pub fn page(data: &[u8]) {
    for &topic in Topic::VARIANTS {
        let listed = wire::decode_page(topic, data).unwrap_or_default().objects;
        let mut objects = listed.into_iter().chain(wire::decode_object(topic, data));
        assert!(objects.all(|(_, object)| object.topic() == topic));
    }
    _ = (wire::decode_namespaces(data), wire::decode_server_versions(data));
}

/// The first two bytes choose the limit and the size of chunks, which must not change the lines.
pub fn lines(data: &[u8]) {
    let [limit, chunk_size, input @ ..] = data else { return };
    let (limit, mut read) = (usize::from(*limit), Vec::new());
    let mut lines = Lines::new(limit);
    for chunk in input.chunks(usize::from(*chunk_size) + 1).chain([&b"\n"[..]]) {
        lines.push(Bytes::copy_from_slice(chunk));
        read.extend(std::iter::from_fn(|| lines.next_line()));
    }
    let expected = input.split(|&byte| byte == b'\n').map(|line| match line.len() > limit {
        true => Line::Oversized,
        false => Line::Whole(Bytes::copy_from_slice(line)),
    });
    assert_eq!(read, expected.collect::<Vec<_>>());
}

/// An allocation whose task has one event.
pub fn allocation_with_event(kind: &str, message: &str) -> Object {
    let event = json!({ "Type": kind, "DisplayMessage": message, "FailsTask": true });
    let allocation = json!({
        "ID": "a", "Namespace": "n", "JobID": "j", "TaskGroup": "g",
        "TaskStates": { "t": { "Events": [event] } },
    });
    wire::decode_object(Topic::Allocation, allocation.to_string().as_bytes()).unwrap().1
}
