//! The `[[receivers]]` tables.

use std::path::PathBuf;

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::Variables;
use super::document::Mistake;
use crate::engine::Route;
use crate::model::{Name, Severity, WrittenDuration};
use crate::notify::Receiver;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReceiverEntry {
    name: Name,
    kind: Kind,
    url: Option<SecretString>,
    url_file: Option<PathBuf>,
    url_env: Option<String>,
    min_severity: Option<Severity>,
    group_wait: Option<WrittenDuration>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Webhook,
}

pub fn validate(entries: &[ReceiverEntry]) -> Result<(), Mistake> {
    for (position, entry) in entries.iter().enumerate() {
        let mistake = |key: &str, message: &str| {
            Err(Mistake::new(format!("receivers[{position}].{key}"), message))
        };
        if entries[..position].iter().any(|earlier| earlier.name == entry.name) {
            return mistake("name", "an earlier receiver has this name");
        }
        if [entry.url.is_some(), entry.url_file.is_some(), entry.url_env.is_some()]
            .iter()
            .filter(|&&set| set)
            .count()
            != 1
        {
            return mistake("url", "give exactly one of url, url_file and url_env");
        }
        if let Some(Err(expected)) = entry.url.as_ref().map(|url| parse_url(url.expose_secret())) {
            return mistake("url", expected);
        }
    }
    Ok(())
}

pub fn resolve(
    entries: &[ReceiverEntry],
    variable: Variables,
) -> Result<Vec<(Route, Receiver)>, Mistake> {
    let resolve = |(position, entry): (usize, &ReceiverEntry)| {
        let (key, url) = match (&entry.url, &entry.url_file, &entry.url_env) {
            (_, Some(path), _) => (
                "url_file",
                std::fs::read_to_string(path)
                    .map_err(|error| format!("cannot read the file: {error}")),
            ),
            (_, _, Some(name)) => {
                ("url_env", variable(name).ok_or("the variable is not set".into()))
            }
            (url, ..) => (
                "url",
                Ok(url.as_ref().map(ExposeSecret::expose_secret).unwrap_or_default().into()),
            ),
        };
        let url = url.and_then(|url| Ok(parse_url(&url)?));
        let url =
            url.map_err(|message| Mistake::new(format!("receivers[{position}].{key}"), message))?;
        let default_severity = match entry.kind {
            Kind::Webhook => Severity::Info,
        };
        let route = Route {
            name: entry.name.clone(),
            min_severity: entry.min_severity.unwrap_or(default_severity),
            group_wait: entry.group_wait.unwrap_or_default().0,
        };
        Ok((route, Receiver { name: entry.name.clone(), url }))
    };
    entries.iter().enumerate().map(resolve).collect()
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim_start_matches('\u{feff}').trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected an http:// or https:// URL")
}
