//! The `[ha]` table.

use std::time::Duration;

use serde::Deserialize;

use crate::http::SecretUrl;
use crate::model::{Name, WrittenDuration};
use crate::setting::{Mistake, Variables};
use crate::store::HaSettings;

const MAIN_SHARD: &str = "main";

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HaTable {
    pub enabled: bool,
    lock_ttl: WrittenDuration,
    namespace: Option<Name>,
    path: String,
    pub shard: Name,
    node_rules: Option<bool>,
    advertise: Option<String>,
}

impl Default for HaTable {
    fn default() -> Self {
        Self {
            enabled: false,
            lock_ttl: WrittenDuration(Duration::from_secs(10)),
            namespace: None,
            path: "nomad-watchdog".into(),
            shard: MAIN_SHARD.into(),
            node_rules: None,
            advertise: None,
        }
    }
}

impl HaTable {
    pub fn validate(&self) -> Result<(), Mistake> {
        let is_segment = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_~".contains(&byte))
        };
        let mistakes = [
            (
                !(Duration::from_secs(10)..=Duration::from_hours(24)).contains(&self.lock_ttl.0),
                "lock_ttl",
                "Nomad allows 10s to 24h",
            ),
            (
                !self.path.split('/').all(is_segment) || self.path.len() > 64,
                "path",
                "expected up to 64 letters, digits, -, _ and inner /",
            ),
            (
                !is_segment(&self.shard) || self.shard.len() > 40,
                "shard",
                "expected up to 40 letters, digits, - and _",
            ),
            (
                self.advertise
                    .as_ref()
                    .is_some_and(|url| url.contains('@') || url.parse::<SecretUrl>().is_err()),
                "advertise",
                "expected an http:// or https:// URL without a login, since anyone may see it",
            ),
        ];
        let mistake = mistakes.into_iter().find(|(is_made, ..)| *is_made);
        mistake.map_or(Ok(()), |(_, key, message)| Err(Mistake::new(format!("ha.{key}"), message)))
    }

    pub fn settings(&self, scheme: &str, variable: Variables) -> HaSettings {
        HaSettings {
            namespace: self
                .namespace
                .clone()
                .or(variable("NOMAD_NAMESPACE").map(Into::into))
                .unwrap_or_else(|| "default".into()),
            path: format!("{}/{}", self.path, self.shard),
            lock_ttl: self.lock_ttl.0,
            advertise:
                self.advertise
                    .clone()
                    .or(variable("NOMAD_HOST_ADDR_http")
                        .map(|address| format!("{scheme}://{address}"))),
        }
    }

    /// `None` for the main one, whose findings have the same IDs as without sharding.
    pub fn shard(&self) -> Option<Name> {
        Some(self.shard.clone()).filter(|shard| &**shard != MAIN_SHARD)
    }

    pub fn owns_nodes(&self) -> bool {
        self.node_rules.unwrap_or(self.shard().is_none())
    }
}
