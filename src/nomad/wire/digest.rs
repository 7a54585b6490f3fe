//! Hashes any JSON value as it is read, keeping nothing of it.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Text;

/// Yields `None` for `null`, `[]` and `{}`, which Nomad swaps for one another when it copies a job.
#[derive(Clone, Copy)]
pub struct Digest {
    /// In a driver's free-form configuration, a key with an empty value is still a change.
    pub keeps_empty_keys: bool,
}

fn mix(seed: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), seed)
}

impl<'de> DeserializeSeed<'de> for Digest {
    type Value = Option<u64>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Digest {
    type Value = Option<u64>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Some(mix(1, value.into())))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(Some(mix(2, value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Some(mix(2, value as u64)))
    }

    /// A whole number in a driver's configuration comes as `1` or `1.0`, by the route it took.
    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Some(if value as i64 as f64 == value {
            mix(2, value as i64 as u64)
        } else {
            mix(3, value.to_bits())
        }))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Some(xxh3_64(value.as_bytes())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut hash = None;
        while let Some(item) = items.next_element_seed(self)? {
            hash = Some(mix(hash.unwrap_or(4), item.unwrap_or_default()));
        }
        Ok(hash)
    }

    /// A sum, because the order of keys varies between deliveries.
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut sum = None::<u64>;
        while let Some(key) = entries.next_key::<Text<'_>>()? {
            if let Some(value) =
                entries.next_value_seed(self)?.or(self.keeps_empty_keys.then_some(0))
            {
                sum = Some(
                    sum.unwrap_or_default().wrapping_add(xxh3_64_with_seed(key.as_bytes(), value)),
                );
            }
        }
        Ok(sum)
    }
}
