//! What the next process needs to avoid a repeat or a loss, as records that are saved one by one.
//!
//! Users' ledgers must open in every later release. A table, or a field with a default, can be
//! added. Any other change needs a new version in `store`, a migration and a fixture.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// A record's key is its table, a slash and its name. Tables with one record leave the name empty.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    /// Up to when restarts and replacements have been reported.
    Accounts,
    Identity,
    /// What has been reported of an allocation since then.
    Reported,
    Finding,
    /// Since when things have held that Nomad does not date.
    Conditions,
    /// Up to when a group's failures are over, though they are recent.
    Recovery,
    /// How a batch job's runs have ended.
    Runs,
    /// How long a job's groups take to turn healthy.
    Starts,
    Silence,
    /// The last window of a recurring maintenance that a person has ended.
    Window,
    /// Who has taken an incident on, and how bad it was.
    Acknowledgement,
    /// Where a receiver sends, as a hash.
    Receiver,
    /// What one receiver knows of one incident.
    Alert,
    /// An earlier state of an incident, kept once for all the alerts that need it.
    Report,
    /// The change events that a receiver is owed.
    Changes,
    Halt,
    Attempt,
    Decision,
    /// Up to which deployment traces have been made.
    Traced,
    Trace,
}

/// Records that nothing reads, as those of a later release, stay as they are.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Ledger {
    records: BTreeMap<String, Box<RawValue>>,
    #[serde(skip)]
    size: usize,
}

/// Records to replace, and with `null` those to remove. They are saved together or not at all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes(BTreeMap<String, Option<Box<RawValue>>>);

impl Ledger {
    pub fn apply(&mut self, changes: &Changes) {
        for (key, record) in &changes.0 {
            let old = match record {
                Some(record) => self.records.insert(key.clone(), record.clone()),
                None => self.records.remove(key),
            };
            let size =
                |it: &Option<Box<RawValue>>| it.as_ref().map_or(0, |it| key.len() + it.get().len());
            self.size = self.size + size(record) - size(&old);
        }
    }

    /// In bytes, roughly as it is stored.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { ledger: self, skipped: Vec::new() }
    }
}

impl From<Changes> for Ledger {
    fn from(changes: Changes) -> Self {
        let mut ledger = Self::default();
        ledger.apply(&changes);
        ledger
    }
}

impl From<Ledger> for Changes {
    fn from(ledger: Ledger) -> Self {
        Self(ledger.records.into_iter().map(|(key, record)| (key, Some(record))).collect())
    }
}

impl Changes {
    pub fn set(&mut self, table: Table, name: &str, record: Option<impl Serialize>) {
        let record = record.map(|it| to_raw_value(&it).expect("records are plain data"));
        self.0.insert(format!("{table}/{name}"), record);
    }

    pub fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|(key, it)| key.len() + it.as_ref().map_or(0, |it| it.get().len())).sum()
    }
}

pub struct Reader<'a> {
    ledger: &'a Ledger,
    /// The keys of records that this release cannot read.
    pub skipped: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn all<T: DeserializeOwned>(&mut self, table: Table) -> Vec<(&'a str, T)> {
        let prefix = format!("{table}/");
        let mut found = Vec::new();
        for (key, record) in self.ledger.records.range(prefix.clone()..) {
            let Some(name) = key.strip_prefix(&prefix) else { break };
            match serde_json::from_str(record.get()) {
                Ok(record) => found.push((name, record)),
                Err(_) => self.skip(table, name),
            }
        }
        found
    }

    pub fn one<T: DeserializeOwned>(&mut self, table: Table) -> Option<T> {
        self.all(table).pop().map(|(_, record)| record)
    }

    pub fn has_skipped(&self, table: Table) -> bool {
        self.skipped.iter().any(|key| key.starts_with(&format!("{table}/")))
    }

    pub fn skip(&mut self, table: Table, name: &str) {
        self.skipped.push(format!("{table}/{name}"));
    }
}

/// A name for a record that follows from what it holds.
pub fn content_name(record: &impl Serialize) -> String {
    let json = serde_json::to_vec(record).unwrap_or_default();
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&json))
}

/// What was last saved of a small table, so that only its differences are saved next.
#[derive(Debug, Default)]
pub struct SavedTable(BTreeMap<String, String>);

impl SavedTable {
    pub fn restore<T: DeserializeOwned>(
        &mut self,
        table: Table,
        ledger: &mut Reader<'_>,
    ) -> Vec<T> {
        let records = ledger.all(table);
        self.0 = records.iter().map(|(name, _)| ((*name).into(), String::new())).collect();
        records.into_iter().map(|(_, record)| record).collect()
    }

    pub fn save(
        &mut self,
        table: Table,
        records: impl Iterator<Item = (String, impl Serialize)>,
        changes: &mut Changes,
    ) {
        let mut gone = std::mem::take(&mut self.0);
        for (name, record) in records {
            let content = content_name(&record);
            if gone.remove(&name).as_ref() != Some(&content) {
                changes.set(table, &name, Some(record));
            }
            self.0.insert(name, content);
        }
        gone.keys().for_each(|name| changes.set(table, name, None::<()>));
    }
}
