//! The receivers' part of the ledger. An alert's record holds no finding: that of an open incident
//! has a record of its own, and any other is kept once, as a report, for all that refer to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Dispatcher;
use super::alert::{Alert, Told};
use super::digest::DIGEST;
use super::report::Report;
use crate::engine::detect::{Incident, Rule};
use crate::model::{
    Changes, FindingId, Name, Reader, RuleName, Severity, Table, Time, content_name,
};

/// Its name is the receiver's, a slash and the alert's key.
#[derive(Serialize, Deserialize)]
struct AlertRecord {
    lead: FindingId,
    /// `None` for the open incident that `lead` leads.
    report: Option<String>,
    opened_at: Time,
    ended_at: Option<Time>,
    told: Option<ToldRecord>,
    was_offered: bool,
    digest: Option<(Name, Severity)>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    digested: BTreeMap<RuleName, usize>,
    is_muted: bool,
    #[serde(default)]
    is_silenced: bool,
    is_flapping: bool,
}

#[derive(Serialize, Deserialize)]
struct ToldRecord {
    /// `None` if it is like the alert's own.
    report: Option<String>,
    at: Time,
    count: u32,
    worst: (Severity, usize),
    former: Vec<String>,
    reference: Option<String>,
}

/// Which alerts' records refer to which reports.
#[derive(Default)]
pub struct SavedReports {
    by_alert: BTreeMap<String, Vec<String>>,
    counts: BTreeMap<String, usize>,
}

impl SavedReports {
    /// Returns the reports that nothing refers to any more.
    fn refer(&mut self, alert: &str, reports: Vec<String>) -> Vec<String> {
        reports.iter().for_each(|name| *self.counts.entry(name.clone()).or_default() += 1);
        let mut before = match reports.is_empty() {
            true => self.by_alert.remove(alert),
            false => self.by_alert.insert(alert.into(), reports),
        }
        .unwrap_or_default();
        before.retain(|name| match self.counts.remove(name) {
            Some(count @ 2..) => self.counts.insert(name.clone(), count - 1).is_some(),
            _ => true,
        });
        before
    }

    fn save(&mut self, name: &str, alert: Option<&Alert>, changes: &mut Changes) {
        let mut names = Vec::new();
        let mut save_report = |report: &Arc<Report>| {
            let name = content_name(report);
            if !self.counts.contains_key(&name) {
                changes.set(Table::Report, &name, Some(report));
            }
            names.push(name.clone());
            name
        };
        let record = alert.map(|alert| AlertRecord {
            lead: alert.lead().clone(),
            report: (!alert.is_live()).then(|| save_report(&alert.latest)),
            opened_at: alert.opened_at,
            ended_at: alert.ended_at,
            told: alert.told.as_ref().map(|told| ToldRecord {
                report: (!told.report.is_like(&alert.latest)).then(|| save_report(&told.report)),
                at: told.at,
                count: told.count,
                worst: told.worst,
                former: told.former.iter().map(&mut save_report).collect(),
                reference: told.reference.clone(),
            }),
            was_offered: alert.was_offered || alert.is_queued,
            digest: alert.digest.clone(),
            digested: alert.digested.clone(),
            is_muted: alert.is_muted,
            is_silenced: alert.is_silenced,
            is_flapping: alert.is_flapping,
        });
        changes.set(Table::Alert, name, record);
        self.refer(name, names)
            .iter()
            .for_each(|name| changes.set(Table::Report, name, None::<()>));
    }
}

impl AlertRecord {
    fn reports(&self) -> Vec<String> {
        let told = self.told.iter().flat_map(|told| told.report.iter().chain(&told.former));
        self.report.iter().chain(told).cloned().collect()
    }

    fn restore(
        self,
        open: Option<Arc<Report>>,
        reports: &BTreeMap<&str, Arc<Report>>,
    ) -> Option<Alert> {
        let named = |name: &String| reports.get(&**name).cloned();
        let latest = self.report.as_ref().map_or(open, named)?;
        // Its finding was skipped too, and would seem to have resolved.
        let rule = &*latest.finding.rule;
        (rule == DIGEST || rule.parse::<Rule>().is_ok()).then_some(())?;
        let told = self.told.map(|ToldRecord { report, at, count, worst, former, reference }| {
            let report = report.as_ref().and_then(named).unwrap_or(latest.clone());
            Told {
                report,
                at,
                count,
                worst,
                former: former.iter().filter_map(named).collect(),
                reference,
            }
        });
        Some(Alert {
            ended_at: self.ended_at,
            told,
            was_offered: self.was_offered,
            digest: self.digest,
            digested: self.digested,
            is_muted: self.is_muted,
            is_silenced: self.is_silenced,
            is_flapping: self.is_flapping,
            ..Alert::new(latest, self.opened_at)
        })
    }
}

impl Dispatcher {
    /// Call once it is configured, with the incidents that the ledger's findings make up.
    pub fn restore_alerts<'a>(
        &mut self,
        ledger: &mut Reader<'_>,
        incidents: impl Iterator<Item = &'a Incident>,
    ) {
        let incidents = incidents.filter(|incident| !incident.is_silenced());
        let open: BTreeMap<_, _> =
            incidents.map(|it| (&it.lead().id, Arc::new(Report::of(it)))).collect();
        let reports = ledger.all(Table::Report).into_iter().collect();
        for (name, record) in ledger.all::<AlertRecord>(Table::Alert) {
            let (receiver, key) = name.rsplit_once('/').unwrap_or_default();
            let report = open.get(&record.lead).cloned();
            self.saved_reports.refer(name, record.reports());
            let Some(alert) = record.restore(report, &reports) else {
                ledger.skip(Table::Alert, name);
                continue;
            };
            let Some(outbox) = self.outboxes.iter_mut().find(|it| *it.route.key == *receiver)
            else {
                self.dropped.push((Table::Alert, name.into()));
                continue;
            };
            match alert.is_digest() {
                true => outbox.open_digests.extend(alert.ended_at.is_none().then(|| key.into())),
                false => self
                    .released
                    .extend((!open.contains_key(alert.lead())).then(|| alert.lead().clone())),
            }
            outbox.alerts.put(key.into(), alert);
        }
        for (receiver, changes) in ledger.all(Table::Changes) {
            match self.outboxes.iter_mut().find(|outbox| *outbox.route.key == *receiver) {
                Some(outbox) => outbox.changes = changes,
                None => self.dropped.push((Table::Changes, receiver.into())),
            }
        }
    }

    pub fn is_unsaved(&self) -> bool {
        !self.silences.unsaved.is_empty()
            || !self.dropped.is_empty()
            || self
                .outboxes
                .iter()
                .any(|it| it.has_unsaved_changes || !it.alerts.unsaved.is_empty())
    }

    /// `next_save` is the number of the save that follows this one.
    pub fn save(&mut self, mut changes: Option<&mut Changes>, next_save: u64) {
        self.next_save = next_save;
        let dropped = std::mem::take(&mut self.dropped);
        if let Some(changes) = &mut changes {
            self.silences.save(changes);
            for (table, name) in dropped {
                match table {
                    Table::Alert => self.saved_reports.save(&name, None, changes),
                    table => changes.set(table, &name, None::<()>),
                }
            }
        }
        for outbox in &mut self.outboxes {
            outbox.alerts.next_save = next_save;
            let keys: BTreeSet<Name> = std::mem::take(&mut outbox.alerts.unsaved);
            let has_changes = std::mem::take(&mut outbox.has_unsaved_changes);
            let (Some(changes), receiver) = (&mut changes, &outbox.route.key) else { continue };
            for key in keys {
                self.saved_reports.save(
                    &format!("{receiver}/{key}"),
                    outbox.alerts.get(&key),
                    changes,
                );
            }
            if has_changes {
                changes.set(
                    Table::Changes,
                    receiver,
                    Some(&outbox.changes).filter(|it| !it.is_empty()),
                );
            }
        }
        self.silences.unsaved.clear();
    }
}
