//! What an operator can tune. Each rule declares its own, and their names are a public interface.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use crate::engine::detect::Rule;
use crate::model::text::listed;
use crate::model::{Elapsed, WrittenDuration, parse_duration};

pub const EVENT_QUIET: Threshold<Duration> = Threshold::minutes("event_quiet", 10);
pub const FLAP_QUIET: Threshold<Duration> = Threshold::minutes("flap_quiet", 10).global();
const OF_NO_ONE_RULE: [Threshold<Duration>; 2] = [EVENT_QUIET, FLAP_QUIET];

#[derive(Clone, Copy, Debug)]
pub struct Threshold<T> {
    pub name: &'static str,
    default: T,
    is_global: bool,
}

impl Threshold<Duration> {
    pub const fn minutes(name: &'static str, default: u64) -> Self {
        Self { name, default: Duration::from_mins(default), is_global: false }
    }

    /// `the threshold job_down is 1m`.
    pub fn describe(self, value: Duration) -> String {
        format!("the threshold {} is {}", self.name, Elapsed(value))
    }
}

impl Threshold<u32> {
    pub const fn count(name: &'static str, default: u32) -> Self {
        Self { name, default, is_global: false }
    }
}

impl<T: Copy> Threshold<T> {
    /// It is judged for the whole cluster, never for one job or node.
    pub const fn global(self) -> Self {
        Self { is_global: true, ..self }
    }
}

/// Any threshold, as a key in a table names it.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum Key {
    Duration(Threshold<Duration>),
    Count(Threshold<u32>),
}

impl Key {
    pub fn all() -> impl Iterator<Item = Self> {
        let rules = || Rule::all().map(Rule::definition);
        let durations = rules().flat_map(|rule| rule.durations).chain(&OF_NO_ONE_RULE);
        let counts = rules().flat_map(|rule| rule.counts);
        durations.copied().map(Self::Duration).chain(counts.copied().map(Self::Count))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|key| key.name() == name)
    }

    pub fn name(self) -> &'static str {
        let (Self::Duration(Threshold { name, .. }) | Self::Count(Threshold { name, .. })) = self;
        name
    }

    pub fn is_global(self) -> bool {
        matches!(
            self,
            Self::Duration(Threshold { is_global: true, .. })
                | Self::Count(Threshold { is_global: true, .. })
        )
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = || listed(Self::all().map(|key| format!("`{}`", key.name())), usize::MAX);
        Self::named(&name)
            .ok_or_else(|| format!("unknown field `{name}`, expected one of {}", known()))
    }
}

/// Those that are set. Of two with one name, the later holds.
#[derive(Clone, Debug, Default)]
pub struct Thresholds {
    durations: Vec<(&'static str, Duration)>,
    counts: Vec<(&'static str, u32)>,
}

pub trait Unit: Copy {
    fn among(thresholds: &Thresholds) -> &[(&'static str, Self)];
}

impl Unit for Duration {
    fn among(thresholds: &Thresholds) -> &[(&'static str, Self)] {
        &thresholds.durations
    }
}

impl Unit for u32 {
    fn among(thresholds: &Thresholds) -> &[(&'static str, Self)] {
        &thresholds.counts
    }
}

impl Thresholds {
    pub fn get<T: Unit>(&self, threshold: Threshold<T>) -> T {
        let set = T::among(self).iter().rfind(|(name, _)| *name == threshold.name);
        set.map_or(threshold.default, |(_, value)| *value)
    }

    pub fn set(&mut self, key: Key, text: &str) -> Result<(), &'static str> {
        let count = || text.parse::<NonZeroU32>().map_err(|_| "expected a whole number above zero");
        match key {
            Key::Duration(_) => self.durations.push((key.name(), parse_duration(text)?)),
            Key::Count(_) => self.counts.push((key.name(), count()?.get())),
        }
        Ok(())
    }

    pub fn overlay(&mut self, other: &Self) {
        self.durations.extend(&other.durations);
        self.counts.extend(&other.counts);
    }

    pub fn global_ones(&self) -> impl Iterator<Item = &'static str> {
        let names = self.durations.iter().map(|it| it.0).chain(self.counts.iter().map(|it| it.0));
        names.filter(|name| Key::named(name).is_some_and(Key::is_global))
    }
}

impl FromIterator<(Threshold<Duration>, Duration)> for Thresholds {
    fn from_iter<T: IntoIterator<Item = (Threshold<Duration>, Duration)>>(all: T) -> Self {
        let durations = all.into_iter().map(|(it, value)| (it.name, value)).collect();
        Self { durations, counts: Vec::new() }
    }
}

impl<'de> Deserialize<'de> for Thresholds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Thresholds {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a table of thresholds")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(key) = table.next_key::<Key>()? {
            match key {
                Key::Duration(_) => {
                    self.durations.push((key.name(), table.next_value::<WrittenDuration>()?.0))
                }
                Key::Count(_) => {
                    self.counts.push((key.name(), table.next_value::<NonZeroU32>()?.get()))
                }
            }
        }
        Ok(self)
    }
}
