//! Reads an object in one pass: a few fields are kept, bookkeeping is skipped, the rest is hashed.

use super::digest::Digest;
use super::json::{Decode, Reader, Result};
use super::names::name;
use crate::model::Fingerprints;

/// These change without anyone changing what the job runs.
fn is_bookkeeping(key: &str) -> bool {
    matches!(
        key,
        "StatusDescription"
            | "Stable"
            | "NomadTokenID"
            | "VaultToken"
            | "ConsulToken"
            | "VersionTag"
            | "ScalingPolicies"
            // Fixed at dispatch, but compressed in an event and plain when the job is fetched.
            | "Payload"
    )
}

/// What a server writes into a group's `Scaling`. It turns `Enabled` off when the job is stopped.
const SCALING_BOOKKEEPING: [&str; 5] = ["ID", "Target", "Enabled", "CreateIndex", "ModifyIndex"];

fn fingerprint(key: &str, reader: &mut Reader<'_>) -> Result<Option<u64>> {
    let digest = Digest { keeps_empty_keys: key == "Config" };
    match key {
        "Scaling" => digest.read_without(reader, &SCALING_BOOKKEEPING),
        // A server adds those for secret providers in a random order.
        "Constraints" => digest.read_unordered(reader),
        _ => digest.read(reader),
    }
}

/// An object's kept fields, and fingerprints of its others.
#[derive(Default)]
pub struct Fingerprinted<T> {
    pub kept: T,
    pub others: Fingerprints,
}

pub trait Fields<'a>: Default {
    /// Reads the value if `key` is a field to keep instead of its hash.
    fn keep(&mut self, key: &str, reader: &mut Reader<'a>) -> Option<Result>;

    /// Is shown each field that is hashed and not empty.
    fn inspect(&mut self, key: &str, json: &'a str);
}

impl<'a, T: Fields<'a>> Decode<'a> for Fingerprinted<T> {
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
        let mut others = Vec::with_capacity(16);
        reader.object(|reader, key| {
            if is_bookkeeping(key) {
                return reader.skip();
            }
            if let Some(kept) = self.kept.keep(key, reader) {
                return kept;
            }
            if let (Some(hash), json) = reader.with_source(|reader| fingerprint(key, reader))? {
                reader.count_item()?;
                self.kept.inspect(key, json);
                others.push((name(key), hash));
            }
            Ok(())
        })?;
        self.others = Fingerprints::new(others);
        Ok(())
    }
}
