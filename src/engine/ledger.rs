//! What a new process needs to carry on: the engine's memory, as opposed to what Nomad can tell it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::dispatch::SavedOutbox;
use super::findings::{SavedFinding, Silence};
use super::remedy::Memory;
use super::rules::Conditions;
use super::state::Accounts;
use super::traces::{SavedTraces, Tracer};
use super::{Engine, Settings, Subject};
use crate::model::{Name, Time};

/// Users' ledgers must open in every later release. A field can be added with a default; any other
/// change needs a new version in `store`, a migration and a fixture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    pub cluster: Name,
    accounts: Accounts,
    findings: Vec<SavedFinding>,
    conditions: Vec<(Subject, Conditions)>,
    silences: Vec<Silence>,
    receivers: BTreeMap<Name, SavedOutbox>,
    #[serde(default)]
    remediation: Memory,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traces: Option<SavedTraces>,
}

impl Ledger {
    pub fn accounts_up_to(&self) -> Time {
        self.accounts.to
    }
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
            remediation: self.remediation.memory.clone(),
            traces: self.tracer.save(),
        }
    }

    /// Rises whenever the ledger changes in more than the time up to which it accounts.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Takes on the guards of a service's ledger, and the attempts of both it and earlier fixes by hand.
    pub fn adopt_guards(&mut self, service: Option<Ledger>, fixes: Option<Ledger>) {
        self.findings.end_silences(|_| true);
        service
            .iter()
            .flat_map(|ledger| &ledger.silences)
            .for_each(|silence| self.findings.add_silence(silence.clone()));
        // One look cannot show a storm, so the service's word is taken for as long as it holds.
        let storms = service.iter().flat_map(|it| &it.findings).filter(|it| it.finding.is_storm());
        self.remediation.storm_until = storms.filter_map(|it| it.ends_at).max().unwrap_or_default();
        let (service, fixes) = (
            service.map(|it| it.remediation).unwrap_or_default(),
            fixes.map(|it| it.remediation).unwrap_or_default(),
        );
        let memory = &mut self.remediation.memory;
        (memory.halt, memory.trail) = (service.halt, fixes.trail);
        memory.learn_of(service.attempts.into_iter().chain(fixes.attempts));
        self.remediation.due_at = Some(self.now);
    }

    /// Counts what was fixed by hand against the limits, and watches whether it helps.
    pub fn adopt_fixes(&mut self, fixes: Ledger) {
        self.remediation.memory.learn_of(fixes.remediation.attempts);
        self.forget_old_attempts();
    }

    /// Like [`Self::live`], but carrying on where `ledger` left off, if there is one.
    pub fn resuming(settings: Settings, ledger: Option<Ledger>, now: Time) -> Self {
        let Some(ledger) = ledger else { return Self::live(settings, now) };
        let mut engine = Self::watching(settings.clone(), ledger.accounts.clone(), now);
        engine.last_seen_at = ledger.accounts.to;
        engine.conditions = ledger.conditions.into_iter().collect();
        engine.dirty.extend(engine.conditions.keys().cloned());
        for saved in ledger.findings {
            engine.dirty.insert(engine.findings.restore(saved));
        }
        ledger.silences.into_iter().for_each(|silence| engine.findings.add_silence(silence));
        engine.remediation.memory = ledger.remediation;
        engine.tracer = ledger.traces.map(Tracer::resuming).unwrap_or_default();
        engine.router.restore(ledger.receivers);
        // The last process may have had a clock that was ahead.
        engine.turn_back();
        engine.handle_settings(now, settings);
        engine
    }
}
