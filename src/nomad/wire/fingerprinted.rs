//! Reads an object in one pass: a few fields are kept, bookkeeping is skipped, the rest is hashed.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Text;
use super::digest::Digest;
use crate::model::Fingerprints;

/// These change without anyone changing what the job runs.
const BOOKKEEPING: [&str; 8] = [
    "StatusDescription",
    "Stable",
    "NomadTokenID",
    "VaultToken",
    "ConsulToken",
    "VersionTag",
    "JobSummary",
    "ScalingPolicies",
];

/// An object's kept fields, and fingerprints of its others.
pub struct Fingerprinted<T> {
    pub kept: T,
    pub others: Fingerprints,
}

pub trait Fields: Default {
    /// Fields that are looked into as well as hashed.
    const INSPECTED: &[&str];

    /// Reads the value and returns true if `key` is a field to keep instead of its hash.
    fn keep<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<bool, A::Error>;

    fn inspect(&mut self, key: &str, json: &str);

    fn missing(&self) -> Option<&'static str>;
}

impl<'de, T: Fields> Deserialize<'de> for Fingerprinted<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor(PhantomData))
    }
}

struct FieldsVisitor<T>(PhantomData<T>);

impl<'de, T: Fields> Visitor<'de> for FieldsVisitor<T> {
    type Value = Fingerprinted<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut kept, mut others) = (T::default(), Vec::new());
        while let Some(key) = map.next_key::<Text<'_>>()? {
            let digest = Digest { keeps_empty_keys: &*key == "Config" };
            let hash = if BOOKKEEPING.contains(&&*key) {
                map.next_value::<IgnoredAny>().map(|_| None)?
            } else if T::INSPECTED.contains(&&*key) {
                let value: &RawValue = map.next_value()?;
                kept.inspect(&key, value.get());
                digest.deserialize(value).map_err(A::Error::custom)?
            } else if kept.keep(&key, &mut map)? {
                None
            } else {
                map.next_value_seed(digest)?
            };
            others.extend(hash.map(|hash| ((*key).into(), hash)));
        }
        match kept.missing() {
            Some(field) => Err(A::Error::missing_field(field)),
            None => Ok(Fingerprinted { kept, others: Fingerprints::new(others) }),
        }
    }
}
