//! Times to come, as people type them.

use jiff::civil::{self, Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::history::Edge;
use crate::model::{Time, parse_exact_duration};

const EXPECTED: &str =
    "expected a time such as 22:00, tomorrow 02:00, sat 02:00, 2027-03-01 22:00 or in 2h";
const WEEKDAYS: [&str; 7] =
    ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

/// A time of day or a weekday is the first such after `after`. A day counts whole.
pub fn parse_future(
    text: &str,
    edge: Edge,
    (now, after): (Time, Time),
    zone: &TimeZone,
) -> Result<Time, &'static str> {
    let text = text.trim().to_lowercase();
    if text == "now" {
        return Ok(now);
    }
    match parse_exact_duration(text.trim_start_matches("in ").trim_start_matches('+')) {
        // The parser of spans would take 22:00:00 for one.
        _ if text.contains(':') => {}
        Ok(span) => return Ok(now + span),
        Err(why) if text.starts_with("in ") => return Err(why),
        Err(_) => {}
    }
    let instant = |time: Time| Timestamp::from_nanosecond(time.unix_nanos().into()).ok();
    let (now, after) = instant(now).zip(instant(after)).ok_or(EXPECTED)?;
    let found = text.parse().ok().or_else(|| by_the_clock(&text, edge, (now, after), zone));
    let nanos = i64::try_from(found.ok_or(EXPECTED)?.as_nanosecond()).ok();
    nanos.and_then(Time::from_unix_nanos).ok_or("expected a time between 1970 and 2262")
}

fn by_the_clock(
    text: &str,
    edge: Edge,
    (now, after): (Timestamp, Timestamp),
    zone: &TimeZone,
) -> Option<Timestamp> {
    let in_zone = |at: DateTime| at.to_zoned_datetime(zone.clone()).ok().map(|it| it.timestamp());
    let date_of = |at: Timestamp| at.to_zoned_datetime(zone.clone()).date();
    let (day, clock) = match text.split_once(' ') {
        Some((day, clock)) => (day, Some(clock.trim().trim_start_matches("at "))),
        None if text.contains(':') && text.contains('t') => return in_zone(text.parse().ok()?),
        None if text.contains(':') => ("", Some(text)),
        None => (text, None),
    };
    let clock: Option<civil::Time> = match clock {
        Some(it) if it.contains(':') && it.len() <= 8 => Some(format!("{it:0>5}").parse().ok()?),
        Some(_) => return None,
        None => None,
    };
    let on = |date: Date| match (clock, edge) {
        (Some(clock), _) => in_zone(date.to_datetime(clock)),
        (None, Edge::Since) => in_zone(date.into()),
        (None, Edge::Until) => in_zone(date.tomorrow().ok()?.into()),
    };
    let weekday = WEEKDAYS.iter().position(|name| day.len() >= 3 && name.starts_with(day));
    match day {
        "today" => on(date_of(now)),
        "tomorrow" => on(date_of(now).tomorrow().ok()?),
        _ if weekday.is_some() || (day.is_empty() && clock.is_some()) => {
            let is_meant = |date: &Date| {
                weekday.is_none_or(|it| it == date.weekday().to_sunday_zero_offset() as usize)
            };
            let dates = date_of(after).series(1.day()).take(8).filter(is_meant);
            dates.filter_map(on).find(|at| *at > after)
        }
        _ => on(day.replace('/', "-").parse().ok()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        // A Friday, at 11:00 by the clock. On Sunday the clocks go forward.
        let now: Time = "2026-03-27T10:00:00Z".parse().unwrap();
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let read = |text, edge, after| {
            parse_future(text, edge, (now, after), &zone).map(|it| it.to_string())
        };
        for (texts, expected) in [
            (
                &["22:00", "22:00:00", " Today 22:00", "fri 22:00", "in 11h", "11h"][..],
                "2026-03-27T21:00:00Z",
            ),
            (
                &["2:00", "tomorrow 02:00", "Saturday at 2:00", "2026/03/28 02:00"],
                "2026-03-28T01:00:00Z",
            ),
            (
                &["2026-03-28T02:00", "2026-03-28T01:00:00Z", "2026-03-28 03:00+02:00"],
                "2026-03-28T01:00:00Z",
            ),
            (&["mon", "2026-03-30"], "2026-03-29T22:00:00Z"),
            (&["fri 9:00"], "2026-04-03T07:00:00Z"),
        ] {
            for text in texts {
                assert_eq!(read(text, Edge::Since, now).as_deref(), Ok(expected), "{text}");
            }
        }
        let monday = "2026-03-30T20:00:00Z".parse().unwrap();
        assert_eq!(read("06:00", Edge::Until, monday).as_deref(), Ok("2026-03-31T04:00:00Z"));
        assert_eq!(read("tomorrow", Edge::Until, now).as_deref(), Ok("2026-03-28T23:00:00Z"));
        for text in ["", "7", "soon", "25:00", "sat 2", "03/04/2026", "9999-01-01", "in 9999d"] {
            assert!(read(text, Edge::Since, now).is_err(), "{text}");
        }
    }
}
