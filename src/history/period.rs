//! Times as people type them.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::model::{Time, parse_duration};

/// Which end of a period a time is for. A day stands for its start in one, and its end in the other.
#[derive(Clone, Copy)]
pub enum Edge {
    Since,
    Until,
}

pub fn parse_time(
    text: &str,
    edge: Edge,
    now: Time,
    zone: &TimeZone,
) -> Result<Time, &'static str> {
    const EXPECTED: &str =
        "expected a time such as 7d, 12h, today, yesterday, 2026-03-01 or 2026-03-01 22:00";
    let (text, word) = (text.trim(), text.trim().to_lowercase());
    let today = Timestamp::from_nanosecond(now.unix_nanos().into())
        .map_err(|_| EXPECTED)?
        .to_zoned_datetime(zone.clone())
        .date();
    let day = match &*word {
        "now" => return Ok(now),
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        _ if !word.contains([':', 't']) => text.replace('/', "-").parse::<Date>().ok(),
        _ => None,
    };
    let in_zone = |at: DateTime| at.to_zoned_datetime(zone.clone()).ok().map(|it| it.timestamp());
    let (day_of, clock) = word.split_once(' ').unwrap_or(("today", &word));
    let day_of = [("today", Some(today)), ("yesterday", today.yesterday().ok())]
        .into_iter()
        .find(|it| it.0 == day_of);
    let clock =
        format!("{clock:0>5}").parse().ok().filter(|_| clock.contains(':') && clock.len() <= 8);
    let instant = match (day, edge) {
        _ if let Some(((_, Some(day)), clock)) = day_of.zip(clock) => {
            in_zone(day.to_datetime(clock))
        }
        (Some(day), Edge::Since) => in_zone(day.into()),
        (Some(day), Edge::Until) => day.tomorrow().ok().and_then(|it| in_zone(it.into())),
        (None, _) => text.parse::<Timestamp>().ok().or_else(|| in_zone(text.parse().ok()?)),
    };
    if let Some(instant) = instant {
        return Ok(Time::from_unix_nanos(instant.as_nanosecond().clamp(1, i64::MAX.into()) as i64)
            .unwrap_or_default());
    }
    let span =
        word.trim_start_matches('-').trim_start_matches("last ").trim_end_matches("ago").trim();
    let in_days = |it: jiff::Span| it.total((jiff::Unit::Day, today - 1.year())).ok();
    let long =
        || Some(std::time::Duration::from_secs((in_days(span.parse().ok()?)? * 86_400.0) as u64));
    let ago = parse_duration(span).ok().or_else(long).ok_or(EXPECTED)?;
    Ok((now - ago).max(Time::default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let (now, zone) =
            ("2026-03-30T10:00:00Z".parse().unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        let read = |text, edge| parse_time(text, edge, now, &zone).map(|it| it.to_string());
        for (texts, since) in [
            (
                &["7d", " 7D ", "1w", "7 days ago", "-7d", "last 7 days", "168h"][..],
                "2026-03-23T10:00:00Z",
            ),
            // The clocks went forward that night.
            (&["yesterday", "Yesterday", "2026-03-29", "2026/03/29"], "2026-03-28T23:00:00Z"),
            (&["yesterday 22:00", "Yesterday 22:00:00"], "2026-03-29T20:00:00Z"),
            (&["9:30", "today 09:30"], "2026-03-30T07:30:00Z"),
            (&["today"], "2026-03-29T22:00:00Z"),
            (
                &[
                    "2026-03-01 22:00",
                    "2026-03-01T22:00:00",
                    "2026-03-01T21:00:00Z",
                    "2026-03-01T23:00+02:00",
                ],
                "2026-03-01T21:00:00Z",
            ),
        ] {
            texts.iter().for_each(|text| {
                assert_eq!(read(text, Edge::Since).as_deref(), Ok(since), "{text}")
            });
        }
        assert_eq!(read("yesterday", Edge::Until).as_deref(), Ok("2026-03-29T22:00:00Z"));
        for text in ["", "7", "soon", "03/04/2026", "2026-02-30"] {
            assert!(read(text, Edge::Since).is_err(), "{text}");
        }
    }
}
