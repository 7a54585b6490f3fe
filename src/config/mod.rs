//! Turns the file, flags and variables into each module's own settings.
//!
//! Flags beat the file, and the file beats variables: `NOMAD_*` are often inherited, while a
//! file was written for the watchdog.

mod document;
mod nomad;
mod receivers;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use self::document::Document;
pub use self::nomad::NomadOptions;
use self::receivers::ReceiverEntry;
use crate::engine::{self, Thresholds};
use crate::model::Name;
use crate::nomad::{Connection, FeedSettings};
use crate::notify::Receiver;
use crate::telemetry::logs::{LogFormat, LogLevel};

/// Looks up a variable. One that is empty counts as unset, as in the Nomad CLI.
pub type Variables = fn(&str) -> Option<String>;

pub fn process_variables(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    cluster: Name,
    listen: SocketAddr,
    log: Log,
    nomad: NomadOptions,
    thresholds: Thresholds,
    receivers: Vec<ReceiverEntry>,
}

impl Default for File {
    fn default() -> Self {
        Self {
            cluster: "nomad".into(),
            listen: ([127, 0, 0, 1], 9646).into(),
            log: Log::default(),
            nomad: NomadOptions::default(),
            thresholds: Thresholds::default(),
            receivers: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

/// Secrets are read only by the methods that need them, so `replay` works without any.
pub struct Config {
    document: Document,
    file: File,
    variables: Variables,
}

impl Config {
    pub fn load(path: Option<&Path>, flags: NomadOptions, variables: Variables) -> Result<Self> {
        Self::new(path.map(Document::read).transpose()?.unwrap_or_default(), flags, variables)
    }

    fn new(document: Document, flags: NomadOptions, variables: Variables) -> Result<Self> {
        let mut file: File = document.parse()?;
        file.nomad
            .validate()
            .and_then(|()| receivers::validate(&file.receivers))
            .map_err(|m| document.locate(m))?;
        file.nomad = flags.or(file.nomad);
        Ok(Self { document, file, variables })
    }

    pub fn listen(&self) -> SocketAddr {
        self.file.listen
    }

    pub fn log(&self) -> Log {
        self.file.log
    }

    pub fn engine(&self) -> engine::Settings {
        engine::Settings {
            cluster: self.file.cluster.clone(),
            ui_url: self.file.nomad.ui_url(self.variables),
            thresholds: self.file.thresholds,
            routes: Vec::new(),
        }
    }

    pub fn connection(&self) -> Result<Connection> {
        self.file.nomad.connection(self.variables)
    }

    pub fn feed(&self) -> FeedSettings {
        self.file.nomad.feed()
    }

    pub fn receivers(&self) -> Result<Vec<(engine::Route, Receiver)>> {
        receivers::resolve(&self.file.receivers, self.variables)
            .map_err(|mistake| self.document.locate(mistake))
    }
}
