//! The `[[maintenance]]` tables.

use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::engine::{Maintenance, Matchers};
use crate::model::{Elapsed, ExactDuration, Windows, content_name};
use crate::setting::Mistake;

const MOST: usize = 1000;
const LONGEST_COMMENT: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaintenanceTable {
    cron: String,
    /// Not the machine's by default, which can differ from copy to copy.
    time_zone: Option<String>,
    duration: ExactDuration,
    matchers: Matchers,
    comment: Option<String>,
}

pub fn parse(tables: &[MaintenanceTable]) -> Result<Vec<Maintenance>, Mistake> {
    let mut all = Vec::<Maintenance>::new();
    for (position, table) in tables.iter().enumerate() {
        let at = |key: &str, why: &str| Mistake::new(format!("maintenance[{position}]{key}"), why);
        let maintenance = table.parse().map_err(|it| at(&format!(".{}", it.key), &it.message))?;
        if all.iter().any(|earlier| earlier.key == maintenance.key) {
            return Err(at("", "an earlier one has the same times and matchers"));
        }
        if position == MOST {
            return Err(at("", "there can be no more than 1,000"));
        }
        all.push(maintenance);
    }
    Ok(all)
}

impl MaintenanceTable {
    fn parse(&self) -> Result<Maintenance, Mistake> {
        let Self { cron, time_zone, duration: ExactDuration(duration), matchers, comment } = self;
        let name = time_zone.as_deref().unwrap_or("UTC").trim().replace(' ', "_");
        let zone =
            TimeZone::get(&name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
                Mistake::new("time_zone", "expected a name such as Europe/Berlin or UTC")
            })?;
        let name = zone.iana_name().unwrap_or(&name).to_owned();
        let windows =
            Windows::new(cron, zone, *duration).map_err(|(key, why)| Mistake::new(key, why))?;
        if *matchers == Matchers::default() {
            let why = r#"give at least one; rule = "*" silences everything"#;
            return Err(Mistake::new("matchers", why));
        }
        if let Some(mistake) = matchers.mistake() {
            let (field, why) = mistake.split_once(": ").filter(|(it, _)| !it.contains(' ')).unzip();
            let key = field.map_or("matchers".into(), |field| format!("matchers.{field}"));
            return Err(Mistake::new(key, why.unwrap_or(&mistake)));
        }
        if comment.as_ref().is_some_and(|it| it.len() > LONGEST_COMMENT) {
            return Err(Mistake::new("comment", "expected at most 1,000 bytes"));
        }
        let cron = Vec::from_iter(cron.split_whitespace()).join(" ");
        let schedule = || format!("maintenance at {cron} ({name}), for {}", Elapsed(*duration));
        Ok(Maintenance {
            key: content_name(&(cron.to_lowercase(), &name, duration, matchers)).into(),
            windows,
            matchers: matchers.clone(),
            comment: comment.clone().filter(|it| !it.trim().is_empty()).unwrap_or_else(schedule),
        })
    }
}
