//! What a job's own `watchdog_*` meta asks for.

use super::levels::{Level, Levels, RulePattern};
use super::thresholds::{Key, Thresholds};
use crate::engine::detect::Rule;
use crate::model::text::truncate;
use crate::model::{Meta, Name};

const PREFIX: &str = "watchdog_";

#[derive(Debug, Default)]
pub struct JobMeta {
    pub(super) thresholds: Thresholds,
    pub(super) rules: Levels,
    /// Names only: a job can never say where its findings go, just to which of the operator's receivers.
    pub receivers: Vec<Name>,
    /// Whether it opts in or out.
    pub remediation: Option<bool>,
    mistakes: Vec<String>,
}

impl JobMeta {
    /// `None` for the many jobs that say nothing.
    pub fn read(meta: &Meta) -> Option<Box<Self>> {
        let mut read = None::<Box<Self>>;
        for (key, value) in meta {
            let Some(name) = key.strip_prefix(PREFIX) else { continue };
            let read = read.get_or_insert_default();
            if let Err(why) = read.set(&name.to_lowercase(), value.trim()) {
                read.mistakes.push(format!("meta key {} is ignored: {why}", truncate(key, 100)));
            }
        }
        read
    }

    /// Each names a key that is ignored, and why. Values are left out: meta can hold secrets.
    pub fn mistakes(&self, receivers: &[Name]) -> impl Iterator<Item = String> + use<> {
        let is_unknown = |name: &Name| !receivers.contains(name);
        let unknown = !receivers.is_empty() && self.receivers.iter().any(is_unknown);
        let unknown = unknown
            .then(|| format!("meta key {PREFIX}receivers names a receiver that does not exist"));
        self.mistakes.clone().into_iter().chain(unknown)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let switch = || value.to_lowercase().parse().map_err(|_| "expected true or false");
        if name == "receivers" {
            self.receivers = value.split(',').map(|name| name.trim().into()).collect();
            return Ok(());
        }
        if name == "remediation" {
            self.remediation = Some(switch()?);
            return Ok(());
        }
        if name == "ignore" {
            let ignored = switch()?;
            // Rules that the job names itself keep their level.
            for rule in Rule::all().filter(|_| ignored) {
                self.rules.0.entry(rule.into()).or_insert(Level::Off);
            }
            return Ok(());
        }
        let threshold = Key::named(name);
        if threshold.is_some_and(Key::is_global) {
            return Err("that threshold can be set only for the whole cluster");
        }
        // `job_degraded` is both a rule and a threshold, so the value has a say.
        match (name.parse::<RulePattern>(), value.parse::<Level>()) {
            (Ok(pattern), Ok(level)) => {
                self.rules.0.insert(pattern, level);
                Ok(())
            }
            (pattern, _) => {
                threshold.map(|key| self.thresholds.set(key, value)).unwrap_or(Err(match pattern {
                    Ok(_) => "expected off, on, info, warning or critical",
                    Err(_) => "no rule or threshold has that name",
                }))
            }
        }
    }
}
