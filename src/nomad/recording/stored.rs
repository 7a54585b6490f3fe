//! Turns values into a capture's JSON and back, by tables that give every key its name.
//!
//! The model's own names and serde attributes play no part, so changing them cannot change the
//! format. A table must name every field and variant, or it does not compile.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::veil::View;
use crate::model::{Id, Time};

pub trait Stored: Sized {
    fn store(&self, view: View<'_>) -> Value;

    /// A key that is absent reads as `null`. An error gives the path, and never the value.
    fn restore(value: &Value) -> Result<Self, String>;
}

/// A struct as an object. `field through method` passes the field through that method of [`View`].
macro_rules! fields {
    ($type:ty { $($key:literal: $field:ident $(through $method:ident)?),* $(,)? }) => {
        impl $crate::nomad::recording::stored::Stored for $type {
            fn store(&self, view: $crate::nomad::recording::veil::View<'_>) -> Value {
                let Self { $($field),* } = self;
                $($(let $field = view.$method($field);)?)*
                $crate::nomad::recording::stored::object([$(($key, $field.store(view))),*])
            }

            fn restore(value: &Value) -> Result<Self, String> {
                Ok(Self { $($field: field(value, $key)?),* })
            }
        }
    };
}

/// An enum as `"name"`, or as `{"name": …}` for a variant that holds something.
macro_rules! variants {
    ($type:ty { $(
        $name:literal: $variant:ident $(($inner:ident))? $({ $($key:literal: $field:ident),* })?
    ),* $(,)? }) => {
        #[allow(unused_variables, reason = "an enum may have no variant that holds anything")]
        impl Stored for $type {
            fn store(&self, view: View<'_>) -> Value {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => tagged($name, [
                        $($inner.store(view))? $(object([$(($key, $field.store(view))),*]))?
                    ]),
                )*}
            }

            fn restore(value: &Value) -> Result<Self, String> {
                let (name, body) = untagged(value)?;
                match name {
                    $($name => Ok(Self::$variant
                        $(({ let $inner = field(value, $name)?; $inner }))?
                        $({ $($field: field(body, $key)?),* })?
                    ),)*
                    _ => Err("a name that this release does not know".into()),
                }
            }
        }
    };
}

pub(super) use {fields, variants};

pub fn object<const N: usize>(entries: [(&str, Value); N]) -> Value {
    entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

pub fn field<T: Stored>(object: &Value, key: &str) -> Result<T, String> {
    T::restore(&object[key]).map_err(|flaw| format!("{key}: {flaw}"))
}

pub fn tagged<const N: usize>(name: &str, body: [Value; N]) -> Value {
    let body = body.into_iter().find(|body| *body != json!({}));
    body.map_or_else(|| name.into(), |body| [(name, body)].into_iter().collect())
}

pub fn untagged(value: &Value) -> Result<(&str, &Value), String> {
    let entry = value.as_object().filter(|it| it.len() == 1).and_then(|it| it.iter().next());
    let named = entry.map(|(name, body)| (&**name, body));
    expected("a name", named.or(value.as_str().map(|name| (name, &Value::Null))))
}

pub fn expected<T>(what: &str, found: Option<T>) -> Result<T, String> {
    found.ok_or_else(|| format!("expected {what}"))
}

macro_rules! scalars {
    ($($type:ty: $what:literal, $store:expr, $restore:expr;)*) => {$(
        impl Stored for $type {
            fn store(&self, _: View<'_>) -> Value {
                let store: fn(&Self) -> Value = $store;
                store(self)
            }

            fn restore(value: &Value) -> Result<Self, String> {
                let restore: fn(&Value) -> Option<Self> = $restore;
                expected($what, restore(value))
            }
        }
    )*};
}

// Nothing is a number past 2^53, which `jq` would round.
scalars! {
    bool: "true or false", |it| json!(it), |it| it.as_bool().or(it.is_null().then_some(false));
    u32: "a count", |it| json!(it), |it| it.as_u64()?.try_into().ok();
    u64: "an index", |it| json!(it), Value::as_u64;
    i64: "a whole number", |it| json!(it), Value::as_i64;
    String: "text", |it| json!(it), |it| it.as_str().map(Into::into);
    Arc<str>: "text", |it| json!(**it), |it| it.as_str().map(Into::into);
    Id: "an ID", |it| it.to_string().into(), |it| it.as_str().map(Into::into);
    Duration: "milliseconds",
        |it| u64::try_from(it.as_millis()).unwrap_or(u64::MAX).into(),
        |it| it.as_u64().map(Duration::from_millis);
    Time: "an RFC 3339 time", exact_time, |it| match it {
        Value::Null => Some(Time::default()),
        it => it.as_str()?.parse().ok(),
    };
}

/// To the nanosecond, since the order of a task's events depends on it.
fn exact_time(time: &Time) -> Value {
    let nanoseconds = time.since(Time::default()).as_nanos().cast_signed();
    let timestamp = Timestamp::from_nanosecond(nanoseconds).ok().filter(|_| nanoseconds > 0);
    timestamp.map(|timestamp| timestamp.to_string()).into()
}

impl<T: Stored> Stored for Option<T> {
    fn store(&self, view: View<'_>) -> Value {
        self.as_ref().map(|it| it.store(view)).into()
    }

    fn restore(value: &Value) -> Result<Self, String> {
        (!value.is_null()).then(|| T::restore(value)).transpose()
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn store(&self, view: View<'_>) -> Value {
        T::store(self, view)
    }

    fn restore(value: &Value) -> Result<Self, String> {
        T::restore(value).map(Self::new)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn store(&self, view: View<'_>) -> Value {
        json!([self.0.store(view), self.1.store(view)])
    }

    fn restore(value: &Value) -> Result<Self, String> {
        Ok((A::restore(&value[0])?, B::restore(&value[1])?))
    }
}

macro_rules! lists {
    ($($type:ty: $($bound:ident)?;)*) => {$(
        impl<T: Stored $(+ $bound)?> Stored for $type {
            fn store(&self, view: View<'_>) -> Value {
                self.iter().map(|item| item.store(view)).collect()
            }

            fn restore(value: &Value) -> Result<Self, String> {
                let items = value.as_array().map(|it| &it[..]);
                let items = expected("a list", items.or(value.is_null().then_some(&[])))?;
                items.iter().map(T::restore).collect()
            }
        }
    )*};
}

lists! {
    Vec<T>: ;
    BTreeSet<T>: Ord;
}
