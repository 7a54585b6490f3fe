//! Serde adapters for the fields of observations that a capture holds in a form of its own.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A [`Time`](super::Time) or an optional one, to the nanosecond, since the order of a task's
/// events depends on it. An unknown time is null.
pub mod exact_time {
    use super::*;
    use crate::model::Time;

    pub fn serialize<T, S>(time: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        T: Copy + Into<Option<Time>>,
        S: Serializer,
    {
        let known = (*time).into().filter(|time| *time > Time::default());
        known.map(Time::timestamp).serialize(serializer)
    }

    pub fn deserialize<'de, T, D>(deserializer: D) -> Result<T, D::Error>
    where
        T: Default + From<Time>,
        D: Deserializer<'de>,
    {
        match Option::<String>::deserialize(deserializer)? {
            Some(text) => text.parse::<Time>().map(T::from).map_err(D::Error::custom),
            None => Ok(T::default()),
        }
    }
}

/// A list of pairs that each begin with an [`exact_time`].
pub mod timed_list {
    use super::*;
    use crate::model::Time;

    #[derive(Serialize, Deserialize)]
    struct Entry<T>(#[serde(with = "exact_time")] Time, T);

    pub fn serialize<T, S>(list: &[(Time, T)], serializer: S) -> Result<S::Ok, S::Error>
    where
        T: Serialize,
        S: Serializer,
    {
        serializer.collect_seq(list.iter().map(|(time, item)| Entry(*time, item)))
    }

    pub fn deserialize<'de, T, D>(deserializer: D) -> Result<Vec<(Time, T)>, D::Error>
    where
        T: Deserialize<'de>,
        D: Deserializer<'de>,
    {
        let entries = Vec::<Entry<T>>::deserialize(deserializer)?;
        Ok(entries.into_iter().map(|Entry(time, item)| (time, item)).collect())
    }
}

/// A duration or an optional one.
pub mod milliseconds {
    use std::time::Duration;

    use super::*;

    pub fn serialize<T, S>(duration: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        T: Copy + Into<Option<Duration>>,
        S: Serializer,
    {
        let count = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        (*duration).into().map(count).serialize(serializer)
    }

    pub fn deserialize<'de, T, D>(deserializer: D) -> Result<T, D::Error>
    where
        T: From<Duration>,
        D: Deserializer<'de>,
    {
        u64::deserialize(deserializer).map(|count| Duration::from_millis(count).into())
    }
}

/// An enum in which a variant with none of its fields set is its bare name, such as `"evict"`.
pub mod bare_variant {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    pub fn serialize<T, S>(variant: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        T: Serialize,
        S: Serializer,
    {
        let value = serde_json::to_value(variant).map_err(serde::ser::Error::custom)?;
        let is_unset =
            |body: &Value| body.as_object().is_some_and(|it| it.values().all(Value::is_null));
        match value.as_object().and_then(|tagged| tagged.iter().next()) {
            Some((name, body)) if is_unset(body) => name.serialize(serializer),
            _ => value.serialize(serializer),
        }
    }

    pub fn deserialize<'de, T, D>(deserializer: D) -> Result<T, D::Error>
    where
        T: DeserializeOwned,
        D: Deserializer<'de>,
    {
        let value = Value::deserialize(deserializer)?;
        let variant = match (T::deserialize(&value), value) {
            (Err(_), Value::String(name)) => T::deserialize(json!({ name: {} })),
            (variant, _) => variant,
        };
        variant.map_err(D::Error::custom)
    }
}
