//! When a periodic job is due, and when a maintenance window opens.

mod cron;
mod windows;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use self::cron::{Cron, LAST_YEAR};
pub use self::windows::Windows;
use super::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "WrittenSchedule", into = "WrittenSchedule")]
pub struct Schedule {
    expressions: Box<[String]>,
    crons: Vec<Cron>,
    zone: TimeZone,
    pub prohibits_overlap: bool,
}

impl Schedule {
    /// `None` unless every expression is understood, since a guess would raise false alarms.
    pub fn new(expressions: &[String], zone: TimeZone, prohibits_overlap: bool) -> Option<Self> {
        Some(Self {
            expressions: expressions.into(),
            crons: expressions.iter().map(|it| Cron::parse(it)).collect::<Option<_>>()?,
            zone,
            prohibits_overlap,
        })
    }

    pub fn next_after(&self, time: Time) -> Option<Time> {
        if self.crons.iter().any(Cron::breaks_nomad) {
            return None;
        }
        let from = Timestamp::from_second(time.timestamp().as_second() + 1).ok()?;
        // An expression with no launch left makes Nomad forget those listed before it.
        let next = self.crons.iter().rev().map_while(|cron| self.first_from(cron, from)).min()?;
        Time::from_unix_nanos(next.as_second().checked_mul(1_000_000_000)?)
    }

    /// Nomad goes by what the clock shows: a skipped time has no launch, and a repeated one has two.
    fn first_from(&self, cron: &Cron, mut from: Timestamp) -> Option<Timestamp> {
        let end = jiff::civil::date(LAST_YEAR + 1, 1, 1).at(0, 0, 0, 0);
        loop {
            let offset = self.zone.to_offset(from);
            let change = self.zone.following(from).next().map(|change| change.timestamp());
            let until = change.map_or(end, |change| offset.to_datetime(change).min(end));
            from = match cron.first_between(offset.to_datetime(from), until) {
                Some(found) => {
                    let found = offset.to_timestamp(found).ok()?;
                    match self.doubtful_until(found) {
                        Some(later) => later,
                        None => return Some(found),
                    }
                }
                None => change.filter(|_| until < end)?,
            };
        }
    }

    /// Nomad loses its way around a change of the clocks that is not by one hour, on the hour and
    /// clear of midnight, so no launch is expected within a day of one.
    fn doubtful_until(&self, time: Timestamp) -> Option<Timestamp> {
        const DAY: SignedDuration = SignedDuration::from_hours(24);
        let earlier = time.checked_sub(DAY).ok()?;
        let change = self.zone.following(earlier).next()?;
        let at = Some(change.timestamp()).filter(|&at| time.duration_until(at) <= DAY)?;
        let (old, new) = (self.zone.to_offset(earlier), change.offset());
        let is_plain = |clock: jiff::civil::DateTime| clock.minute() == 0 && clock.hour() != 0;
        let is_usual = (old.seconds() - new.seconds()).abs() == 3600
            && [old, new].iter().all(|offset| is_plain(offset.to_datetime(at)));
        at.checked_add(DAY).ok().filter(|_| old != new && !is_usual)
    }
}

#[derive(Serialize, Deserialize)]
struct WrittenSchedule {
    #[serde(default)]
    crons: Box<[String]>,
    time_zone: String,
    #[serde(default)]
    prohibits_overlap: bool,
}

impl From<Schedule> for WrittenSchedule {
    fn from(Schedule { expressions, zone, prohibits_overlap, .. }: Schedule) -> Self {
        let time_zone = zone.iana_name().unwrap_or("UTC").into();
        Self { crons: expressions, time_zone, prohibits_overlap }
    }
}

impl TryFrom<WrittenSchedule> for Schedule {
    type Error = &'static str;

    fn try_from(written: WrittenSchedule) -> Result<Self, Self::Error> {
        let zone = TimeZone::get(&written.time_zone).map_err(|_| "expected a time zone")?;
        Self::new(&written.crons, zone, written.prohibits_overlap)
            .ok_or("expected cron expressions")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_mean_what_they_mean_to_nomad() {
        for (expression, zone, next) in [
            ("*/15 * * * *", "UTC", Some("2026-03-06T12:15:00Z")),
            ("5/20 * * * * *", "UTC", Some("2026-03-06T12:05:00Z")),
            ("*/10 * * * * * *", "UTC", Some("2026-03-06T12:00:10Z")),
            ("@daily", "Asia/Tokyo", Some("2026-03-06T15:00:00Z")),
            ("0 9 * * MON", "America/New_York", Some("2026-03-09T13:00:00Z")),
            ("0 0 L * *", "UTC", Some("2026-03-31T00:00:00Z")),
            ("0 0 1 1 * 2020", "UTC", None),
            ("whenever", "UTC", None),
        ] {
            let schedule = Schedule::new(&[expression.into()], TimeZone::get(zone).unwrap(), false);
            let found = schedule.and_then(|schedule| {
                schedule.next_after("2026-03-06T12:00:00.5Z".parse().unwrap())
            });
            assert_eq!(found.map(|time| time.to_string()).as_deref(), next, "{expression}");
        }
    }

    /// The first three launches after `start`.
    fn launches(expressions: &[&str], zone: &str, start: &str) -> Vec<String> {
        let expressions: Vec<String> = expressions.iter().map(|&it| it.into()).collect();
        let schedule = Schedule::new(&expressions, TimeZone::get(zone).unwrap(), false).unwrap();
        let times = std::iter::successors(start.parse().ok(), |&time| schedule.next_after(time));
        times.skip(1).take(3).map(|time| time.to_string()).collect()
    }

    /// The dates are those that `cronexpr` 1.1.3 gives, from a Friday.
    #[test]
    fn days_are_those_of_nomads_parser() {
        for (days, expected) in [
            ("* * SAT-SUN", "26-03-07 26-03-14 26-03-21"),
            ("* * 6-7", "26-03-07 26-03-14 26-03-21"),
            ("* * 5-0/2", "26-03-13 26-03-20 26-03-27"),
            ("* * SUN-SUN", "26-03-07 26-03-08 26-03-09"),
            ("* * 7-1", "26-03-08 26-03-09 26-03-15"),
            ("* * 7", "26-03-08 26-03-15 26-03-22"),
            ("* * 05", "26-03-08 26-03-15 26-03-22"),
            ("* * saturday,Monday", "26-03-07 26-03-09 26-03-14"),
            ("* * FRI-MON", ""),
            ("* * FRI-MON,TUE", "26-03-10 26-03-17 26-03-24"),
            ("* * 1/3", "26-03-09 26-03-12 26-03-16"),
            ("* * 5L", "26-03-27 26-04-24 26-05-29"),
            ("* * 7#2", "26-03-08 26-04-12 26-05-10"),
            ("* * MON#5", "26-03-30 26-06-29 26-08-31"),
            ("28-3 * *", ""),
            ("*/10 * *", "26-03-11 26-03-21 26-03-31"),
            ("*/10 * MON", "26-03-09 26-03-11 26-03-16"),
            ("10 * ?", "26-03-10 26-04-10 26-05-10"),
            ("10,* * MON", "26-03-09 26-03-16 26-03-23"),
            ("31 * *", "26-03-31 26-05-31 26-07-31"),
            ("30 2 *", ""),
            ("L * *", "26-03-31 26-04-30 26-05-31"),
            ("LW 5,10 *", "26-05-29 26-10-30 27-05-31"),
            ("1W 8,11 *", "26-08-03 26-11-02 27-08-02"),
            ("15W * *", "26-03-16 26-04-15 26-05-15"),
            ("31W * *", "26-03-31 26-05-29 26-07-31"),
            ("1 November-DEC *", "26-11-01 26-12-01 27-11-01"),
            ("1 NOV-FEB *", ""),
            ("1 1 * 2028/2", "28-01-01 30-01-01 32-01-01"),
            ("1 1 * 2030-2028", ""),
        ] {
            let found = launches(&[&format!("0 0 {days}")], "UTC", "2026-03-06T12:00:00Z");
            let dates: Vec<&str> = found.iter().map(|time| &time[2..10]).collect();
            assert_eq!(dates.join(" "), expected, "{days}");
        }
    }

    #[test]
    fn what_nomad_refuses_is_not_understood() {
        for expression in
            ["@midnight", "@DAILY", "* * * *", "*/60 * * * *", "*/0 * * * *", "0 0 L-1 * *"]
        {
            let schedule = Schedule::new(&[expression.into()], TimeZone::UTC, false);
            assert!(schedule.is_none(), "{expression}");
        }
    }

    #[test]
    fn an_expression_without_launches_can_take_those_of_others() {
        for (expressions, count) in [
            (["@daily", "0 0 1 1 * 2020"], 0),
            (["@daily", "0 22-2 * * *"], 0),
            (["0 0 1 1 * 2020", "@daily"], 3),
            (["0 0 * NOV-FEB *", "@daily"], 0),
            (["50-10 3 * * *", "@daily"], 0),
        ] {
            let found = launches(&expressions, "UTC", "2026-03-06T12:00:00Z");
            assert_eq!(found.len(), count, "{expressions:?}");
        }
    }

    #[test]
    fn a_skipped_time_has_no_launch_and_a_repeated_one_has_two() {
        assert_eq!(
            launches(&["30 2 * * *"], "Europe/Berlin", "2026-03-28T00:00:00Z"),
            ["2026-03-28T01:30:00Z", "2026-03-30T00:30:00Z", "2026-03-31T00:30:00Z"]
        );
        assert_eq!(
            launches(&["30 2 * * *"], "Europe/Berlin", "2026-10-24T12:00:00Z"),
            ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z", "2026-10-26T01:30:00Z"]
        );
    }

    #[test]
    fn no_launch_is_expected_near_a_change_of_the_clocks_at_midnight() {
        assert_eq!(
            launches(&["0 12 * * *"], "America/Santiago", "2026-09-04T00:00:00Z"),
            ["2026-09-04T16:00:00Z", "2026-09-07T15:00:00Z", "2026-09-08T15:00:00Z"]
        );
    }
}
