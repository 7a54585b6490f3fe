//! What a new process needs to carry on: the engine's memory, as opposed to what Nomad can tell it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cluster::Accounts;
use super::findings::{SavedFinding, Silence};
use super::routing::SavedOutbox;
use super::rules::Conditions;
use super::{Engine, Settings, Subject};
use crate::model::{Name, Time};

/// Users' ledgers must open in every later release. A field can be added with a default; any other
/// change needs a new version in `coordination`, a migration and a fixture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    pub cluster: Name,
    accounts: Accounts,
    findings: Vec<SavedFinding>,
    conditions: Vec<(Subject, Conditions)>,
    silences: Vec<Silence>,
    receivers: BTreeMap<Name, SavedOutbox>,
}

impl Engine {
    pub fn ledger(&self) -> Ledger {
        Ledger {
            cluster: self.settings.cluster.clone(),
            accounts: self.cluster.accounts().cloned().unwrap_or_default(),
            findings: self.findings.save(),
            conditions: self.conditions.clone().into_iter().collect(),
            silences: self.findings.silences().to_vec(),
            receivers: self.router.save(),
        }
    }

    /// Rises whenever the ledger changes in more than the time up to which it accounts.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Like [`Self::live`], but carrying on where `ledger` left off.
    pub fn resuming(settings: Settings, ledger: Ledger, now: Time) -> Self {
        let mut engine = Self::watching(settings.clone(), ledger.accounts.clone(), now);
        engine.last_seen_at = ledger.accounts.to;
        engine.conditions = ledger.conditions.into_iter().collect();
        engine.dirty.extend(engine.conditions.keys().cloned());
        for saved in ledger.findings {
            engine.dirty.insert(engine.findings.restore(saved));
        }
        ledger.silences.into_iter().for_each(|silence| engine.findings.add_silence(silence));
        engine.router.restore(ledger.receivers);
        engine.handle_settings(now, settings);
        engine
    }
}
