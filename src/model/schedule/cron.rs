//! A cron expression as Nomad's parser, `hashicorp/cronexpr`, reads it, oddities included.
//!
//! General cron crates mend those oddities, and so expect launches that Nomad never makes.

use std::collections::BTreeSet;

use jiff::civil::{Date, DateTime, Time, Weekday};

type Values = BTreeSet<i16>;

const ALIASES: [(&str, &str); 6] = [
    ("@yearly", "0 0 0 1 1 * *"),
    ("@annually", "0 0 0 1 1 * *"),
    ("@monthly", "0 0 0 1 * * *"),
    ("@weekly", "0 0 0 * * 0 *"),
    ("@daily", "0 0 0 * * * *"),
    ("@hourly", "0 0 * * * * *"),
];
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";
pub const LAST_YEAR: i16 = 2099;

#[derive(Clone, Debug)]
pub struct Cron {
    seconds: Values,
    minutes: Values,
    hours: Values,
    /// Any one of them makes a day due. `None` if neither field of days restricts them.
    days: Option<BTreeSet<Day>>,
    months: Values,
    /// `None` for all.
    years: Option<Values>,
}

/// Weekdays count from Sunday, which is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Day {
    OfMonth(i16),
    Last,
    WorkdayNear(i16),
    LastWorkday,
    OfWeek(i16),
    LastOfWeek(i16),
    NthOfWeek(i16, i16),
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Sixtieth,
    Hour,
    DayOfMonth,
    Month,
    DayOfWeek,
    Year,
}

impl Cron {
    pub fn parse(expression: &str) -> Option<Self> {
        let expand = |text: String, (alias, meaning): &(&str, &str)| text.replace(alias, meaning);
        let expression = ALIASES.iter().fold(expression.into(), expand).to_ascii_lowercase();
        let mut fields: Vec<&str> = expression.split_ascii_whitespace().take(7).collect();
        // A sixth field is the year. Seconds come only with a seventh.
        if fields.len() == 5 {
            fields.push("*");
        }
        if fields.len() == 6 {
            fields.insert(0, "0");
        }
        let [second, minute, hour, of_month, month, of_week, year] = fields[..] else {
            return None;
        };
        let days = [Field::DayOfMonth.days(of_month)?, Field::DayOfWeek.days(of_week)?];
        Some(Self {
            seconds: Field::Sixtieth.values(second)?,
            minutes: Field::Sixtieth.values(minute)?,
            hours: Field::Hour.values(hour)?,
            days: days.into_iter().flatten().reduce(|all, more| &all | &more),
            months: Field::Month.values(month)?,
            years: if year == "*" { None } else { Some(Field::Year.values(year)?) },
        })
    }

    /// Five fields as cron itself reads them, for a schedule that is the watchdog's own.
    pub fn parse_standard(expression: &str) -> Result<Self, &'static str> {
        const FIELDS: [(Field, &str); 5] = [
            (Field::Sixtieth, "the first field is the minute: expected 0 to 59, ranges upward"),
            (Field::Hour, "the second field is the hour: expected 0 to 23, ranges upward"),
            (Field::DayOfMonth, "the third field is the day: expected 1 to 31 or L, ranges upward"),
            (
                Field::Month,
                "the fourth field is the month: expected 1 to 12 or JAN to DEC, ranges upward",
            ),
            (Field::DayOfWeek, "the fifth field is the weekday: expected 0 to 7 or SUN to SAT"),
        ];
        const EXPECTED: &str =
            r#"expected a minute, an hour, a day, a month and a weekday, such as "0 2 * * SUN""#;
        let expression = expression.trim().to_ascii_lowercase();
        if ALIASES.iter().any(|(alias, _)| *alias == expression) {
            return Self::parse(&expression).ok_or(EXPECTED);
        }
        let fields = Vec::from_iter(expression.split_whitespace());
        let fields: [&str; 5] = fields.try_into().map_err(|_| EXPECTED)?;
        let mut plain = Vec::new();
        for (text, (field, expected)) in fields.into_iter().zip(FIELDS) {
            let entries = entries(text).ok_or(expected)?.map(|it| field.standard_entry(it));
            plain.push(entries.collect::<Option<Vec<_>>>().ok_or(expected)?.join(","));
        }
        Self::parse(&plain.join(" ")).ok_or(EXPECTED)
    }

    pub fn has_every_hour(&self) -> bool {
        self.hours.len() == 24
    }

    /// Nomad accepts such an expression, and can then fail to work out any launch of the job.
    pub fn breaks_nomad(&self) -> bool {
        self.seconds.is_empty() || self.minutes.is_empty() || self.months.is_empty()
    }

    /// The first reading of a clock that matches, from `from` and before `until`.
    pub fn first_between(&self, from: DateTime, until: DateTime) -> Option<DateTime> {
        let mut date = from.date();
        while date <= until.date() {
            if self.years.as_ref().is_some_and(|years| !years.contains(&date.year())) {
                date = date.last_of_year();
            } else if !self.months.contains(&date.month().into()) {
                date = date.last_of_month();
            } else if self.days.as_ref().is_none_or(|days| days.iter().any(|day| day.is(date))) {
                let earliest = if date == from.date() { from.time() } else { Time::midnight() };
                if let Some(time) = self.first_time_from(earliest) {
                    return Some(date.to_datetime(time)).filter(|&found| found < until);
                }
            }
            date = date.tomorrow().ok()?;
        }
        None
    }

    fn first_time_from(&self, from: Time) -> Option<Time> {
        let from = [from.hour(), from.minute(), from.second()].map(i16::from);
        for &hour in self.hours.range(from[0]..) {
            for &minute in self.minutes.range(if hour == from[0] { from[1] } else { 0 }..) {
                let earliest = if [hour, minute] == from[..2] { from[2] } else { 0 };
                if let Some(&second) = self.seconds.range(earliest..).next() {
                    return Time::new(hour as i8, minute as i8, second as i8, 0).ok();
                }
            }
        }
        None
    }
}

impl Day {
    fn is(self, date: Date) -> bool {
        let (day, last) = (i16::from(date.day()), i16::from(date.days_in_month()));
        let weekday = i16::from(date.weekday().to_sunday_zero_offset());
        // The nearest workday is never in another month.
        let is_workday_near = |target: i16| match date.weekday() {
            _ if target > last => false,
            Weekday::Saturday | Weekday::Sunday => false,
            Weekday::Monday => target == day || target == day - 1 || (target == 1 && day == 3),
            Weekday::Friday => {
                target == day || target == day + 1 || (target == last && day == last - 2)
            }
            _ => target == day,
        };
        match self {
            Self::OfMonth(wanted) => day == wanted,
            Self::Last => day == last,
            Self::WorkdayNear(target) => is_workday_near(target),
            Self::LastWorkday => is_workday_near(last),
            Self::OfWeek(wanted) => weekday == wanted,
            Self::LastOfWeek(wanted) => weekday == wanted && day + 7 > last,
            Self::NthOfWeek(wanted, nth) => weekday == wanted && (day + 6) / 7 == nth,
        }
    }
}

impl Field {
    fn bounds(self) -> (i16, i16) {
        match self {
            Self::Sixtieth => (0, 59),
            Self::Hour => (0, 23),
            Self::DayOfMonth => (1, 31),
            Self::Month => (1, 12),
            Self::DayOfWeek => (0, 6),
            Self::Year => (1970, LAST_YEAR),
        }
    }

    fn values(self, field: &str) -> Option<Values> {
        let mut values = Values::new();
        for entry in entries(field)? {
            values.extend(self.range(entry)?);
            // Nomad reads no further, not even a mistake.
            if is_wildcard(entry) {
                break;
            }
        }
        Some(values)
    }

    /// The inner `None` is a field that restricts nothing. One such as `*/1` does restrict.
    fn days(self, field: &str) -> Option<Option<BTreeSet<Day>>> {
        let plain = if self == Self::DayOfWeek { Day::OfWeek } else { Day::OfMonth };
        let mut days = BTreeSet::new();
        for entry in entries(field)? {
            match self.range(entry) {
                Some(range) => days.extend(range.map(plain)),
                None => days.extend([self.special_day(entry)?]),
            }
        }
        Some((!entries(field)?.any(is_wildcard)).then_some(days))
    }

    fn special_day(self, entry: &str) -> Option<Day> {
        Some(match (self, entry, entry.split_once('#')) {
            (Self::DayOfMonth, "l", _) => Day::Last,
            (Self::DayOfMonth, "lw", _) => Day::LastWorkday,
            (Self::DayOfMonth, ..) => Day::WorkdayNear(self.value(entry.strip_suffix('w')?)?),
            (.., Some((day, nth @ ("1" | "2" | "3" | "4" | "5")))) => {
                Day::NthOfWeek(self.value(day)?, number(nth)?)
            }
            _ => Day::LastOfWeek(self.value(entry.strip_suffix('l')?)?),
        })
    }

    /// Rewrites an entry so that no oddity applies to it. `None` if it would match nothing.
    fn standard_entry(self, entry: &str) -> Option<String> {
        let (span, step) = entry.split_once('/').unwrap_or((entry, "1"));
        let weekday = |text: &str| number(text).filter(|it| *it <= 7).or_else(|| self.value(text));
        let ends = span.split_once('-').or((span == entry).then_some((span, span)));
        let ends = ends.and_then(|(first, last)| weekday(first).zip(weekday(last)));
        if let Some((first, last)) = ends.filter(|_| self == Self::DayOfWeek) {
            let days = first..=if last < first { last + 7 } else { last };
            let days = days.step_by(step.parse().ok().filter(|it| (1..=7).contains(it))?);
            return Some(Vec::from_iter(days.map(|day| (day % 7).to_string())).join(","));
        }
        let is_day = matches!(self, Self::DayOfMonth | Self::DayOfWeek);
        (self.range(entry).is_some_and(|mut values| values.next().is_some())
            || (is_day && self.special_day(entry).is_some()))
        .then(|| entry.into())
    }

    /// A reversed range does not wrap around, but is empty.
    fn range(self, entry: &str) -> Option<impl Iterator<Item = i16>> {
        let (least, most) = self.bounds();
        let (span, step) = match entry.split_once('/') {
            Some((span, step)) => {
                (span, Some(number(step).filter(|step| (1..=most).contains(step))?))
            }
            None => (entry, None),
        };
        let (first, last) = match span.split_once('-') {
            _ if span == "*" || entry == "?" => (least, most),
            Some((first, last)) => match (self.value(first)?, self.value(last)?) {
                // A range that ends on Sunday ends on Saturday instead.
                (first, 0) if self == Self::DayOfWeek => (first, most),
                ends => ends,
            },
            None if step.is_some() => (self.value(span)?, most),
            None => (self.value(span)?, self.value(span)?),
        };
        Some((first..=last).step_by(step.unwrap_or(1) as usize))
    }

    fn value(self, text: &str) -> Option<i16> {
        let (least, most) = self.bounds();
        let named = |names: &str| {
            let mut names = names.split(' ').zip(least..);
            names.find(|(name, _)| text == *name || text == &name[..3]).map(|(_, value)| value)
        };
        match (self, number(text)) {
            // Not only 7 is Sunday, but any weekday with a leading zero.
            (Self::DayOfWeek, Some(day @ 0..=7)) if day == 7 || text.len() == 2 => Some(0),
            (_, Some(value)) => (least..=most).contains(&value).then_some(value),
            (Self::DayOfWeek, None) => named(WEEKDAYS),
            (Self::Month, None) => named(MONTHS),
            _ => None,
        }
    }
}

fn entries(field: &str) -> Option<impl Iterator<Item = &str>> {
    let mut entries = field.split(',').filter(|entry| !entry.is_empty()).peekable();
    entries.peek().is_some().then_some(entries)
}

fn is_wildcard(entry: &str) -> bool {
    matches!(entry, "*" | "?")
}

/// Nomad knows no other numbers, even as steps.
fn number(text: &str) -> Option<i16> {
    let value = text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))?;
    matches!((text.len(), value), (1 | 2, 0..=59) | (4, 1970..=LAST_YEAR)).then_some(value)
}
