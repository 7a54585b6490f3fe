//! The `[[receivers]]` tables, and the receivers that one variable sets up.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::Variables;
use super::document::Mistake;
use super::secret::Secret;
use crate::engine::{Patterns, Picking, Route, RulePattern, Selectors};
use crate::http::SecretUrl;
use crate::model::{Name, Severity, WrittenDuration};
use crate::notify::{Alertmanager, PagerDuty, Receiver, Slack, Webhook};

const SLACK_VARIABLE: &str = "NOMAD_WATCHDOG_SLACK_URL";
const PAGERDUTY_VARIABLE: &str = "NOMAD_WATCHDOG_PAGERDUTY_KEY";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReceiverEntry {
    name: Name,
    kind: Option<Kind>,
    url: Option<Secret>,
    urls: Vec<Secret>,
    secret: Option<Secret>,
    headers: BTreeMap<String, Secret>,
    token: Option<Secret>,
    channel: Option<String>,
    routing_key: Option<Secret>,
    region: Option<Region>,
    change_events: bool,

    min_severity: Option<Severity>,
    rules: Vec<RulePattern>,
    namespace: Option<Patterns>,
    job: Option<Patterns>,
    job_meta: BTreeMap<String, Patterns>,
    picking: Picking,
    group_wait: Option<WrittenDuration>,
    repeat_interval: Option<WrittenDuration>,
    rate_limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Kind {
    Alertmanager,
    PagerDuty,
    Slack,
    Webhook,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Region {
    Us,
    Eu,
}

/// A key of the entry, and what is wrong with it.
type Flaw = (&'static str, String);

fn flaw<T>(key: &'static str, message: &str) -> Result<T, Flaw> {
    Err((key, message.into()))
}

fn at(key: &'static str) -> impl Fn(String) -> Flaw {
    move |message| (key, message)
}

fn in_entry(position: usize) -> impl Fn(Flaw) -> Mistake {
    move |(key, message)| Mistake::new(format!("receivers[{position}].{key}"), message)
}

/// Checks what can be checked without reading a secret from elsewhere.
pub fn validate(entries: &[ReceiverEntry]) -> Result<(), Mistake> {
    for (position, entry) in entries.iter().enumerate() {
        let is_repeated = entries[..position].iter().any(|earlier| earlier.name == entry.name);
        let result = if is_repeated {
            flaw("name", "an earlier receiver has this name")
        } else {
            entry.validate()
        };
        result.map_err(in_entry(position))?;
    }
    Ok(())
}

pub fn resolve(
    entries: &[ReceiverEntry],
    cluster: &Name,
    variable: Variables,
) -> Result<Vec<(Route, Receiver)>, Mistake> {
    let resolve = |(position, entry): (usize, &ReceiverEntry)| {
        entry.resolve(cluster, variable).map_err(in_entry(position))
    };
    Ok(entries
        .iter()
        .enumerate()
        .map(resolve)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .flatten()
        .collect())
}

pub fn from_variables(
    entries: &[ReceiverEntry],
    cluster: &Name,
    variable: Variables,
) -> anyhow::Result<Vec<(Route, Receiver)>> {
    let mut receivers = Vec::new();
    for (name, entry) in implied(entries, variable) {
        let resolved = entry.resolve(cluster, variable);
        receivers.extend(resolved.map_err(|(_, message)| anyhow::anyhow!("{name}: {message}"))?);
    }
    Ok(receivers)
}

/// One for each receiver however many addresses it has, and whether it is an Alertmanager.
pub fn routes(entries: &[ReceiverEntry], variable: Variables) -> Vec<(Route, bool)> {
    let all = entries.iter().cloned().chain(implied(entries, variable).map(|(_, entry)| entry));
    let route = |entry: ReceiverEntry| {
        entry.kind.map(|kind| (entry.route(kind), kind == Kind::Alertmanager))
    };
    all.filter_map(route).collect()
}

/// The entry that each variable stands for. One of the same name in the file takes its place.
fn implied(
    entries: &[ReceiverEntry],
    variable: Variables,
) -> impl Iterator<Item = (&'static str, ReceiverEntry)> {
    let kinds = [(SLACK_VARIABLE, Kind::Slack), (PAGERDUTY_VARIABLE, Kind::PagerDuty)];
    kinds.into_iter().filter_map(move |(name, kind)| {
        let mut entry = ReceiverEntry {
            name: kind.to_string().into(),
            kind: Some(kind),
            ..ReceiverEntry::default()
        };
        *(if kind == Kind::Slack { &mut entry.url } else { &mut entry.routing_key }) =
            Some(Secret::Variable { env: name.into() });
        let is_free = entries.iter().all(|other| other.name != entry.name && !other.reads(name));
        (is_free && variable(name).is_some()).then_some((name, entry))
    })
}

impl ReceiverEntry {
    pub fn meta_keys(&self) -> impl Iterator<Item = &String> {
        self.job_meta.keys()
    }

    fn reads(&self, variable: &str) -> bool {
        [&self.url, &self.routing_key]
            .iter()
            .any(|secret| matches!(secret, Some(Secret::Variable { env }) if env == variable))
    }

    fn validate(&self) -> Result<(), Flaw> {
        let Some(kind) = self.kind else {
            return flaw("kind", "give one of alertmanager, pagerduty, slack and webhook");
        };
        if self.name.is_empty() || self.name.contains([',', '#']) {
            return flaw("name", "give a name, without a comma or #");
        }
        let keys_by_kind = [
            ("urls", !self.urls.is_empty(), Kind::Alertmanager),
            ("secret", self.secret.is_some(), Kind::Webhook),
            ("headers", !self.headers.is_empty(), Kind::Webhook),
            ("token", self.token.is_some(), Kind::Slack),
            ("channel", self.channel.is_some(), Kind::Slack),
            ("routing_key", self.routing_key.is_some(), Kind::PagerDuty),
            ("region", self.region.is_some(), Kind::PagerDuty),
            ("change_events", self.change_events, Kind::PagerDuty),
        ];
        if let Some((key, _, owner)) =
            keys_by_kind.into_iter().find(|&(_, is_set, owner)| is_set && owner != kind)
        {
            return flaw(key, &format!("only a receiver of kind {owner} has this key"));
        }
        match kind {
            Kind::PagerDuty if self.routing_key.is_none() => {
                flaw("routing_key", "give the integration's key")
            }
            Kind::Slack if self.token.is_some() != self.channel.is_some() => {
                flaw("channel", "a bot needs both token and channel")
            }
            Kind::Slack if self.token.is_none() && self.url.is_none() => {
                flaw("url", "give a webhook's url, or token and channel")
            }
            Kind::Alertmanager if self.url.is_none() && self.urls.is_empty() => {
                flaw("urls", "give every instance's URL")
            }
            Kind::Alertmanager
                if self.repeat_interval.is_some_and(|interval| interval.0.is_zero()) =>
            {
                flaw("repeat_interval", "alerts expire in Alertmanager unless they are repeated")
            }
            Kind::Webhook if self.url.is_none() => flaw("url", "give the URL to post to"),
            _ => match &self.url {
                Some(url @ Secret::Text(_)) => {
                    url.parse::<SecretUrl>(|_| None).map(drop).map_err(at("url"))
                }
                _ => Ok(()),
            },
        }
    }

    fn route(&self, kind: Kind) -> Route {
        let (seconds, hours) = (Duration::from_secs, Duration::from_hours);
        let (min_severity, group_wait, repeat_interval, rate_limit, batch_size) = match kind {
            Kind::Alertmanager => (Severity::Info, seconds(0), seconds(60), 0, 64),
            Kind::PagerDuty => (Severity::Critical, seconds(10), hours(0), 10, 1),
            Kind::Slack => (Severity::Warning, seconds(10), hours(24), 10, 1),
            Kind::Webhook => (Severity::Info, seconds(0), hours(0), 500, 16),
        };
        Route {
            name: self.name.clone(),
            key: self.name.clone(),
            min_severity: self.min_severity.unwrap_or(min_severity),
            selectors: Selectors {
                rules: self.rules.clone(),
                namespace: self.namespace.clone(),
                job: self.job.clone(),
                job_meta: self.job_meta.clone(),
                picking: self.picking,
            },
            group_wait: self.group_wait.map_or(group_wait, |written| written.0),
            repeat_interval: Some(
                self.repeat_interval.map_or(repeat_interval, |written| written.0),
            )
            .filter(|it| !it.is_zero()),
            rate_limit: Some(self.rate_limit.unwrap_or(rate_limit)).filter(|&limit| limit > 0),
            batch_size,
            takes_changes: self.change_events,
        }
    }

    fn resolve(&self, cluster: &Name, variable: Variables) -> Result<Vec<(Route, Receiver)>, Flaw> {
        let Some(kind) = self.kind else { return Ok(Vec::new()) };
        let route = self.route(kind);
        let url_or = |default: &str| {
            self.url
                .clone()
                .unwrap_or(Secret::Text(default.into()))
                .parse(variable)
                .map_err(at("url"))
        };
        let read = |key, secret: &Option<Secret>| {
            secret.as_ref().map(|it| it.read(variable)).transpose().map_err(at(key))
        };
        let receiver = match kind {
            Kind::Alertmanager => {
                let instance = |(position, url): (usize, &Secret)| {
                    let key = if position == 0 {
                        self.name.clone()
                    } else {
                        format!("{}#{}", self.name, position + 1).into()
                    };
                    let url = url.parse(variable).map_err(at(if self.urls.is_empty() {
                        "url"
                    } else {
                        "urls"
                    }))?;
                    let refresh_interval = route.repeat_interval.unwrap_or_default();
                    Ok((
                        Route { key, ..route.clone() },
                        Receiver::Alertmanager(Alertmanager { url, refresh_interval }),
                    ))
                };
                return self.url.iter().chain(&self.urls).enumerate().map(instance).collect();
            }
            Kind::PagerDuty => Receiver::PagerDuty(PagerDuty {
                url: url_or(match self.region {
                    Some(Region::Eu) => "https://events.eu.pagerduty.com/v2/enqueue",
                    Some(Region::Us) | None => "https://events.pagerduty.com/v2/enqueue",
                })?,
                routing_key: read("routing_key", &self.routing_key)?.unwrap_or_default(),
                cluster: cluster.clone(),
            }),
            Kind::Slack => {
                Receiver::Slack(match read("token", &self.token)?.zip(self.channel.clone()) {
                    Some((token, channel)) => {
                        Slack::bot(url_or("https://slack.com/api")?, token, channel)
                    }
                    None => Slack::webhook(url_or("")?),
                })
            }
            Kind::Webhook => Receiver::Webhook(Webhook {
                url: url_or("")?,
                key: self
                    .secret
                    .as_ref()
                    .map(|secret| secret.parse(variable))
                    .transpose()
                    .map_err(at("secret"))?,
                headers: self.headers(variable).map_err(at("headers"))?,
            }),
        };
        Ok(vec![(route, receiver)])
    }

    fn headers(&self, variable: Variables) -> Result<HeaderMap, String> {
        let header = |(name, value): (&String, &Secret)| {
            let value: SecretString =
                value.read(variable).map_err(|message| format!("{name}: {message}"))?;
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value.expose_secret()).ok());
            let (name, mut value) =
                header.ok_or_else(|| format!("{name} is not a valid header"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.headers.iter().map(header).collect()
    }
}
