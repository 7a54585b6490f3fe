//! When a periodic job is due.

use croner::Cron;
use croner::parser::CronParser;
use jiff::tz::TimeZone;

use super::Time;

#[derive(Clone, Debug)]
pub struct Schedule {
    expressions: Box<[String]>,
    crons: Vec<Cron>,
    zone: TimeZone,
    pub prohibits_overlap: bool,
}

impl Schedule {
    /// `None` unless every expression is understood, since a guess would raise false alarms.
    pub fn new(expressions: &[String], zone: TimeZone, prohibits_overlap: bool) -> Option<Self> {
        let parser = CronParser::builder().sloppy_ranges(true).build();
        let parse = |expression: &String| match expression.split_whitespace().count() {
            // To Nomad a sixth field is the year. Seconds come only with a seventh.
            6 => parser.parse(&format!("0 {expression}")).ok(),
            _ => parser.parse(expression).ok(),
        };
        Some(Self {
            expressions: expressions.into(),
            crons: expressions.iter().map(parse).collect::<Option<_>>()?,
            zone,
            prohibits_overlap,
        })
    }

    pub fn expressions(&self) -> &[String] {
        &self.expressions
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    pub fn next_after(&self, time: Time) -> Option<Time> {
        let start = time.timestamp().to_zoned_datetime(self.zone.clone());
        let next = self
            .crons
            .iter()
            .filter_map(|cron| cron.find_next_occurrence(&start, false).ok())
            .min()?;
        Time::from_unix_nanos(next.timestamp().as_second().checked_mul(1_000_000_000)?)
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
}
