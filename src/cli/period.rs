//! `--since` and `--until`, in this machine's time zone.

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;

use crate::history::{Edge, parse_time};
use crate::model::Time;
use crate::runtime::now;

#[derive(clap::Args)]
pub struct Period {
    /// From when, such as 12h, 7d, yesterday, 2026-03-01 or "2026-03-01 22:00"
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Until when; a day counts whole [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Only this one of the clusters that share a database
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

impl Period {
    pub fn query(&self) -> Result<[(&'static str, Option<String>); 3]> {
        let read = |name, text: &Option<String>, edge| {
            let time = text
                .as_ref()
                .map(|it| parse_time(it, edge, now(), &TimeZone::system()))
                .transpose();
            let exact =
                |time: Time| serde_json::json!(time).as_str().unwrap_or_default().to_owned();
            time.map(|it| (name, it.map(exact))).map_err(|why| anyhow!("--{name}: {why}"))
        };
        Ok([
            read("since", &self.since, Edge::Since)?,
            read("until", &self.until, Edge::Until)?,
            ("cluster", self.cluster.clone()),
        ])
    }
}
