//! The `[history]` table.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use secrecy::ExposeSecret;
use serde::Deserialize;

use crate::history::{Location, Settings, check_url};
use crate::model::{Name, WrittenDuration};
use crate::setting::{Mistake, Secret, Variables};

const SMALLEST: ByteSize = ByteSize::mb(1);
const IN_MEMORY: ByteSize = ByteSize::mb(16);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryTable {
    url: Option<Secret>,
    retention: WrittenDuration,
    max_size: ByteSize,
}

impl Default for HistoryTable {
    fn default() -> Self {
        Self {
            url: None,
            retention: WrittenDuration(Duration::from_hours(90 * 24)),
            max_size: ByteSize::mb(250),
        }
    }
}

impl HistoryTable {
    pub fn validate(&self) -> Result<(), Mistake> {
        if self.retention.0.is_zero() {
            return Err(Mistake::new("history.retention", "expected more than 0s"));
        }
        if self.max_size < SMALLEST {
            return Err(Mistake::new("history.max_size", r#"expected at least "1MB""#));
        }
        Ok(())
    }

    pub fn settings(
        &self,
        cluster: Name,
        shard: Option<Name>,
        directory: Option<PathBuf>,
        variables: Variables,
    ) -> Result<Settings, Mistake> {
        let url = self
            .url
            .as_ref()
            .map(|it| it.read(variables))
            .transpose()
            .map_err(Mistake::at("history.url"))?;
        let (location, max_size) = match (url, directory) {
            (Some(url), _) => {
                check_url(url.expose_secret()).map_err(|why| Mistake::new("history.url", why))?;
                (Location::Postgres(url), self.max_size)
            }
            (None, Some(directory)) => {
                (Location::File(directory.join("history.sqlite")), self.max_size)
            }
            (None, None) => (Location::Memory, self.max_size.min(IN_MEMORY)),
        };
        Ok(Settings {
            cluster,
            shard,
            location,
            retention: self.retention.0,
            max_size: max_size.as_u64(),
        })
    }
}
