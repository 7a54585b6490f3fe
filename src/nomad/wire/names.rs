//! Shares the names that come again and again, so that each is allocated once and not per object.

use std::cell::RefCell;
use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::json::Text;
use crate::model::{JobKey, Meta, Name};

pub type WireMeta<'a> = BTreeMap<Text<'a>, Text<'a>>;

/// A name takes the slot of any other with the same hash, so the table never grows.
const SLOTS: usize = 4096;
const LONGEST_SHARED: usize = 128;

thread_local! {
    static RECENT: RefCell<Vec<Option<Name>>> = RefCell::new(vec![None; SLOTS]);
}

pub fn name(text: &str) -> Name {
    if text.len() > LONGEST_SHARED {
        return text.into();
    }
    RECENT.with_borrow_mut(|recent| match &mut recent[xxh3_64(text.as_bytes()) as usize % SLOTS] {
        Some(name) if **name == *text => name.clone(),
        slot => slot.insert(text.into()).clone(),
    })
}

pub fn job_key(namespace: &str, id: &str) -> JobKey {
    JobKey { namespace: name(namespace), id: name(id) }
}

/// Pools came with 1.6.
pub fn pool(text: &str) -> Name {
    name(if text.is_empty() { "default" } else { text })
}

pub fn meta(meta: &WireMeta<'_>) -> Meta {
    meta.iter().map(|(key, value)| (name(key), name(value))).collect()
}
