//! Instants as plain numbers, so that the engine never needs a clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Nanoseconds since the Unix epoch. Arithmetic saturates: Nomad's numbers are outside data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// Nomad writes 0 for a time that it does not know.
    pub fn from_unix_nanos(nanos: i64) -> Option<Self> {
        (nanos > 0).then_some(Self(nanos))
    }

    pub fn from_unix_seconds(seconds: f64) -> Option<Self> {
        let nanos = seconds * 1e9;
        (nanos < i64::MAX as f64).then(|| Self::from_unix_nanos(nanos as i64))?
    }

    pub fn unix_nanos(self) -> i64 {
        self.0
    }

    pub fn unix_seconds(self) -> f64 {
        (self.0 / 1_000_000) as f64 / 1e3
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    pub(super) fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }
}

fn nanos(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

/// For people: UTC, to the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

impl FromStr for Time {
    type Err = &'static str;

    /// Refuses Go's zero time, in the year 1, along with all else before 1970.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_unix_nanos(parse_nanos(text)?).ok_or(OUT_OF_RANGE)
    }
}

const OUT_OF_RANGE: &str = "expected a time between 1970 and 2262";

fn parse_nanos(text: &str) -> Result<i64, &'static str> {
    let timestamp: Timestamp = text.parse().map_err(|_| "expected an RFC 3339 time")?;
    timestamp.as_nanosecond().max(i64::MIN.into()).try_into().map_err(|_| OUT_OF_RANGE)
}

/// To the millisecond, which every common date parser accepts.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.timestamp()))
    }
}

/// Takes back whatever was written, or one unknown time would make a whole ledger unreadable.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        parse_nanos(&text).map(Self).map_err(serde::de::Error::custom)
    }
}

/// A duration in its two largest units, such as `15d 3h` or `2s`.
pub struct Elapsed(pub Duration);

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let (large, large_unit, small, small_unit) = match seconds {
            0 => return f.write_str("under 1s"),
            1..60 => (seconds, 's', 0, 's'),
            60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
            3600..86_400 => (seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
            _ => (seconds / 86_400, 'd', seconds % 86_400 / 3600, 'h'),
        };
        write!(f, "{large}{large_unit}")?;
        if small > 0 {
            write!(f, " {small}{small_unit}")?;
        }
        Ok(())
    }
}

/// Ten years is as good as never, and keeps the sums that timers make from overflowing.
const LONGEST: Duration = Duration::from_hours(24 * 3650);
const EXPECTED_DURATION: &str = "expected a duration with a unit, such as 90s, 10m, 1h30m or 2d";
const NEEDS_UNIT: &str = r#"a duration needs a unit and quotes, such as "90s" or "10m""#;

/// Reads `90s`, `1h30m` or `15d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    read_duration(text).map(|duration| duration.min(LONGEST)).ok_or(EXPECTED_DURATION)
}

/// For one whose end is promised to a person, and so is never cut.
pub fn parse_exact_duration(text: &str) -> Result<Duration, &'static str> {
    const TOO_LONG: &str = "the duration is too long; the longest is 3650d, about ten years";
    let text = text.trim();
    let with_small_numbers = || {
        let parts = text.split(|it: char| it.is_ascii_digit()).filter(|it| !it.is_empty());
        String::from_iter(parts.flat_map(|unit| ["1", unit]))
    };
    match read_duration(text) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(TOO_LONG),
        None if text.starts_with(|it: char| it.is_ascii_digit())
            && read_duration(&with_small_numbers()).is_some() =>
        {
            Err(TOO_LONG)
        }
        None => Err(EXPECTED_DURATION),
    }
}

fn read_duration(text: &str) -> Option<Duration> {
    let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    text.parse::<jiff::Span>().ok()?.to_duration(days_are_24_hours).ok()?.try_into().ok()
}

/// As [`parse_exact_duration`] reads it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct ExactDuration(pub Duration);

impl TryFrom<Value> for ExactDuration {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        match written {
            Value::Number(_) => Err(NEEDS_UNIT),
            other => parse_exact_duration(other.as_str().unwrap_or_default()).map(Self),
        }
    }
}

/// A duration as people write it in a file.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct WrittenDuration(pub Duration);

impl TryFrom<Value> for WrittenDuration {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        match written {
            Value::Number(_) => Err(NEEDS_UNIT),
            other => parse_duration(other.as_str().unwrap_or_default()).map(Self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elapsed_shows_the_two_largest_units() {
        let shown = [0, 59, 60, 61, 3660, 15 * 86_400 + 3 * 3600 + 5]
            .map(|seconds| Elapsed(Duration::from_secs(seconds)).to_string());
        assert_eq!(shown, ["under 1s", "59s", "1m", "1m 1s", "1h 1m", "15d 3h"]);
    }

    #[test]
    fn durations_need_a_unit_and_cannot_be_negative() {
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_mins(90)));
        assert_eq!(parse_duration("15d"), Ok(Duration::from_hours(360)));
        assert_eq!(parse_duration("250ms"), Ok(Duration::from_millis(250)));
        for bad in ["10", "-5s", "", "soon", "1mo"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_exact_duration_is_refused_rather_than_cut() {
        assert_eq!(parse_exact_duration(" 3650d "), Ok(LONGEST));
        for long in ["3651d", "3650d 1s", "600w", "99999999d", "99999999999999999999999h"] {
            assert!(parse_exact_duration(long).unwrap_err().contains("too long"), "{long}");
        }
        for bad in ["10", "-5s", "", "h", "1mo"] {
            assert_eq!(parse_exact_duration(bad), Err(EXPECTED_DURATION), "{bad}");
        }
    }

    #[test]
    fn the_zero_time_of_go_is_no_time() {
        assert!("0001-01-01T00:00:00Z".parse::<Time>().is_err());
    }

    #[test]
    fn every_time_that_is_written_can_be_read() {
        for time in [i64::MIN, -1, 0, 1, i64::MAX].map(Time) {
            let read: Time = serde_json::from_value(serde_json::json!(time)).unwrap();
            assert!(read.0.abs_diff(time.0) < 1_000_000, "{time:?}");
        }
    }

    #[test]
    fn arithmetic_saturates() {
        let end = Time::default() + Duration::MAX + Duration::MAX;
        assert_eq!(end.to_string(), "2262-04-11T23:47:16Z");
        assert_eq!(Time::default().since(end), Duration::ZERO);
    }
}
