//! Spans of time that recur by a clock on the wall.

use std::time::Duration;

use jiff::civil::{DateTime, date};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::cron::{Cron, LAST_YEAR};
use crate::model::Time;

const END: DateTime = date(LAST_YEAR + 1, 1, 1).at(0, 0, 0, 0);
/// More than a month of hourly windows, which is enough to meet a gap if there is one.
const STARTS_CHECKED: usize = 2_000;

#[derive(Clone, Debug)]
pub struct Windows {
    cron: Cron,
    zone: TimeZone,
    /// In real time, whatever the clocks do meanwhile.
    pub duration: Duration,
}

impl Windows {
    /// An error has the key at fault, and why.
    pub fn new(
        cron: &str,
        zone: TimeZone,
        duration: Duration,
    ) -> Result<Self, (&'static str, &'static str)> {
        let cron = Cron::parse_standard(cron).map_err(|why| ("cron", why))?;
        let after = |start: &DateTime| {
            cron.first_between(start.checked_add(SignedDuration::from_secs(1)).ok()?, END)
        };
        let starts = std::iter::successors(after(&date(2000, 1, 1).into()), after);
        let starts = Vec::from_iter(starts.take(STARTS_CHECKED));
        let gaps = starts.windows(2).map(|it| it[0].duration_until(it[1]).unsigned_abs());
        match gaps.clone().min().zip(gaps.max()) {
            None => Err(("cron", "no date matches it")),
            _ if duration.is_zero() => Err(("duration", "expected more than 0s")),
            Some((shortest, _)) if shortest < duration => Err((
                "duration",
                "a window would still be open when the next begins; cron gives only their starts",
            )),
            Some((_, longest)) if longest == duration => {
                Err(("duration", "each window would last until the next, so none would ever close"))
            }
            Some(_) => Ok(Self { cron, zone, duration }),
        }
    }

    /// A start that the clocks skip comes when they jump. One that they repeat comes the first
    /// time only, unless there is one in every hour.
    pub fn start_after(&self, time: Time) -> Option<Time> {
        let mut from = Timestamp::from_second(time.timestamp().as_second() + 1).ok()?;
        // The clocks may jump at that very second.
        let mut offset = self.zone.to_offset(time.timestamp());
        let mut change = self.zone.following(time.timestamp()).next();
        let start = loop {
            // Up to the later of the two readings at the change, which takes in what it skips.
            let until =
                change.as_ref().map(|it| offset.max(it.offset()).to_datetime(it.timestamp()));
            match self.cron.first_between(offset.to_datetime(from), until.unwrap_or(END).min(END)) {
                Some(found) => {
                    let at = offset.to_timestamp(found).ok()?;
                    let is_repeat = matches!(
                        self.zone.to_ambiguous_timestamp(found).offset(),
                        AmbiguousOffset::Fold { after, .. } if after == offset
                    );
                    if !is_repeat || self.cron.has_every_hour() {
                        break change.map_or(at, |it| it.timestamp().min(at));
                    }
                    from = at.checked_add(SignedDuration::from_secs(1)).ok()?;
                }
                None => {
                    let passed = change.filter(|_| until < Some(END))?;
                    (from, offset) = (passed.timestamp(), passed.offset());
                    change = self.zone.following(from).next();
                }
            }
        };
        Time::from_unix_nanos(start.as_second().checked_mul(1_000_000_000)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn starts(cron: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let windows = Windows::new(cron, TimeZone::get(zone).unwrap(), MINUTE).unwrap();
        let times = std::iter::successors(from.parse().ok(), |&it| windows.start_after(it));
        times.skip(1).take(count).map(|it| it.to_string()[5..16].into()).collect()
    }

    #[test]
    fn a_change_of_the_clocks_neither_loses_a_window_nor_adds_one() {
        for (cron, zone, from, expected) in [
            (
                "0 2 * * SUN",
                "Europe/Berlin",
                "2026-03-20T00:00:00Z",
                "03-22T01:00 03-29T01:00 04-05T00:00",
            ),
            (
                "30 2 * * *",
                "Europe/Berlin",
                "2026-03-28T00:00:00Z",
                "03-28T01:30 03-29T01:00 03-30T00:30",
            ),
            (
                "30 2 * * *",
                "Europe/Berlin",
                "2026-03-29T00:59:59.5Z",
                "03-29T01:00 03-30T00:30 03-31T00:30",
            ),
            (
                "0 2,3 * * *",
                "Europe/Berlin",
                "2026-03-29T00:00:00Z",
                "03-29T01:00 03-30T00:00 03-30T01:00",
            ),
            (
                "30 2 * * *",
                "Europe/Berlin",
                "2026-10-24T00:00:00Z",
                "10-24T00:30 10-25T00:30 10-26T01:30",
            ),
            (
                "0 3 * * *",
                "Europe/Berlin",
                "2026-10-24T00:00:00Z",
                "10-24T01:00 10-25T02:00 10-26T02:00",
            ),
            (
                "30 * * * *",
                "Europe/Berlin",
                "2026-10-25T00:00:00Z",
                "10-25T00:30 10-25T01:30 10-25T02:30",
            ),
            // At midnight, and by half an hour.
            (
                "@daily",
                "America/Santiago",
                "2026-09-05T00:00:00Z",
                "09-05T04:00 09-06T04:00 09-07T03:00",
            ),
            (
                "45 1 * * *",
                "Australia/Lord_Howe",
                "2026-04-04T00:00:00Z",
                "04-04T14:45 04-05T15:15 04-06T15:15",
            ),
        ] {
            assert_eq!(starts(cron, zone, from, 3).join(" "), expected, "{cron} in {zone}");
        }
    }

    /// From a Friday, the 6th.
    #[test]
    fn weekdays_have_none_of_nomads_oddities() {
        for (weekdays, expected) in [
            ("SAT-SUN", "07 08 14"),
            ("6-7", "07 08 14"),
            ("Fri-Mon", "07 08 09"),
            ("SUN-SUN", "08 15 22"),
            ("05", "13 20 27"),
            ("0-7", "07 08 09"),
            ("1-5/2,sunday", "08 09 11"),
            ("*/3", "07 08 11"),
            ("TUE#2", "10 14 12"),
        ] {
            let found = starts(&format!(" 0  0 * * {weekdays}"), "UTC", "2026-03-06T12:00:00Z", 3);
            let days = Vec::from_iter(found.iter().map(|it| &it[3..5]));
            assert_eq!(days.join(" "), expected, "{weekdays}");
        }
    }

    #[test]
    fn what_cannot_be_meant_is_refused() {
        for (cron, minutes, expected) in [
            ("0 2 * *", 60, "such as"),
            ("0 0 2 * * SUN", 60, "such as"),
            ("60 2 * * *", 60, "minute"),
            ("0 22-2,5 * * *", 60, "hour"),
            ("0 *,x * * *", 30, "hour"),
            ("0 2 * NOV-FEB *", 60, "month"),
            ("0 2 * * 8", 60, "weekday"),
            ("0 2 * * 1-5/0", 60, "weekday"),
            ("0 2 30 2 *", 60, "no date"),
            ("0 2 * * *", 0, "more than"),
            ("* 2 * * SUN", 60, "still be open"),
            ("@hourly", 60, "ever close"),
        ] {
            let (_, why) = Windows::new(cron, TimeZone::UTC, MINUTE * minutes).unwrap_err();
            assert!(why.contains(expected), "{cron}: {why}");
        }
        assert!(Windows::new("0 0 * * SAT,SUN", TimeZone::UTC, MINUTE * 60 * 24).is_ok());
    }
}
