//! The receivers' part of the ledger. An alert's record holds no finding: that of an open incident
//! has a record of its own, and any other is kept once, as a report, for all that refer to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::alert::{Alert, MOST_UNACKNOWLEDGED, Told};
use super::digest::{DIGEST, Missed};
use super::outbox::Outbox;
use super::pace::Pace;
use super::receivers::predecessors;
use super::report::{Report, Reports};
use super::{Dispatcher, ReceiverClass, Route};
use crate::engine::detect::{Incident, Rule};
use crate::model::{
    Acknowledgement, Changes, FindingId, Name, Reader, Resolution, Severity, Table, Time,
    content_name,
};

/// Its name is the receiver's, a slash and the alert's key.
#[derive(Serialize, Deserialize)]
struct AlertRecord {
    lead: FindingId,
    /// `None` for the open incident that `lead` leads.
    report: Option<String>,
    opened_at: Time,
    ended_at: Option<Time>,
    resolution: Option<Resolution>,
    #[serde(default, skip_serializing_if = "is_default")]
    has_eased: bool,
    told: Option<ToldRecord>,
    was_offered: bool,
    /// What the receiver may have, other than what it was told and the alert's own report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unacknowledged: Vec<String>,
    digest: Option<(Name, Severity)>,
    #[serde(default, skip_serializing_if = "is_default")]
    missed: Missed,
    is_muted: bool,
    #[serde(default)]
    is_silenced: bool,
    is_flapping: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    acknowledgement: Option<Acknowledgement>,
    #[serde(default, skip_serializing_if = "is_default")]
    offered_acknowledgement: Option<Acknowledgement>,
    #[serde(default, skip_serializing_if = "is_default")]
    early_acknowledgement: Option<Acknowledgement>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Default, Serialize, Deserialize)]
struct ReceiverRecord {
    class: ReceiverClass,
    destination: Name,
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
    #[serde(default, skip_serializing_if = "is_default")]
    acknowledgement: Option<Acknowledgement>,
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
            resolution: Some(alert.resolution).filter(|_| !alert.is_live()),
            has_eased: alert.has_eased,
            told: alert.told.as_ref().map(|told| ToldRecord {
                report: (!told.report.is_like(&alert.latest)).then(|| save_report(&told.report)),
                at: told.at,
                count: told.count,
                worst: told.worst,
                former: told.former.iter().map(&mut save_report).collect(),
                reference: told.reference.clone(),
                acknowledgement: told.acknowledgement.clone(),
            }),
            was_offered: alert.was_offered || alert.is_queued,
            unacknowledged: in_doubt(alert).map(&mut save_report).collect(),
            digest: alert.digest.clone(),
            missed: alert.missed.clone(),
            is_muted: alert.muted_by.is_some(),
            is_silenced: alert.is_silenced,
            is_flapping: alert.is_flapping,
            acknowledgement: alert.acknowledgement.clone(),
            offered_acknowledgement: alert.offered_acknowledgement.clone(),
            early_acknowledgement: alert.early_acknowledgement.clone(),
        });
        changes.set(Table::Alert, name, record);
        self.refer(name, names)
            .iter()
            .for_each(|name| changes.set(Table::Report, name, None::<()>));
    }
}

fn in_doubt(alert: &Alert) -> impl Iterator<Item = &Arc<Report>> {
    let is_saved = |report: &Report| {
        let mut saved = alert.told.iter().map(|told| &told.report).chain([&alert.latest]);
        saved.any(|it| it.is_like(report))
    };
    let offered = alert.unacknowledged.iter().filter(|_| !alert.is_unheard_of());
    offered.filter(move |it| !is_saved(it)).take(MOST_UNACKNOWLEDGED)
}

impl AlertRecord {
    fn reports(&self) -> Vec<String> {
        let told = self.told.iter().flat_map(|told| told.report.iter().chain(&told.former));
        self.report.iter().chain(told).chain(&self.unacknowledged).cloned().collect()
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
        // One that was owed may have been sent since the save.
        let owed = self.told.as_ref().and_then(|told| {
            self.acknowledgement.clone().filter(|it| told.acknowledgement.as_ref() != Some(it))
        });
        let may_be_early = self.told.is_none() && self.is_silenced && self.was_offered;
        let owed = owed.or(self.acknowledgement.clone().filter(|_| may_be_early));
        let told = self.told.map(|told| {
            let ToldRecord { report, at, count, worst, former, reference, acknowledgement } = told;
            let mut report = report.as_ref().and_then(named).unwrap_or(latest.clone());
            if report.extent.is_none() {
                Arc::make_mut(&mut report).extent.clone_from(&latest.extent);
            }
            Told {
                down: report.down().cloned().collect(),
                report,
                at,
                count,
                worst,
                former: former.iter().filter_map(named).collect(),
                reference,
                acknowledgement,
            }
        });
        Some(Alert {
            ended_at: self.ended_at,
            // Version 1 did not say, and so promises nothing.
            resolution: self.resolution.unwrap_or(Resolution::Expired),
            has_eased: self.has_eased,
            was_end_offered: self.ended_at.is_some(),
            unacknowledged: (self.unacknowledged.iter().filter_map(named))
                .chain([latest.clone()])
                .collect(),
            told,
            was_offered: self.was_offered,
            digest: self.digest,
            missed: self.missed,
            muted_by: self.is_muted.then_some(self.lead),
            is_silenced: self.is_silenced,
            is_flapping: self.is_flapping,
            acknowledgement: self.acknowledgement,
            offered_acknowledgement: owed.or(self.offered_acknowledgement),
            early_acknowledgement: self.early_acknowledgement,
            ..Alert::new(latest, self.opened_at)
        })
    }
}

impl Dispatcher {
    /// Call before it is configured with `routes`, with the incidents that the ledger's findings
    /// make up.
    pub fn restore_alerts<'a>(
        &mut self,
        ledger: &mut Reader<'_>,
        routes: &[Route],
        incidents: impl Iterator<Item = &'a Incident>,
    ) {
        let mut by_receiver = BTreeMap::<&str, (ReceiverRecord, Vec<_>)>::new();
        for (receiver, record) in ledger.all(Table::Receiver) {
            by_receiver.entry(receiver).or_default().0 = record;
        }
        for (name, record) in ledger.all::<AlertRecord>(Table::Alert) {
            let (receiver, key) = name.rsplit_once('/').unwrap_or_default();
            by_receiver.entry(receiver).or_default().1.push((name, key, record));
        }
        let mut changes = BTreeMap::from_iter(ledger.all(Table::Changes));
        changes.keys().for_each(|receiver| _ = by_receiver.entry(receiver).or_default());
        let stored = Vec::from_iter(by_receiver.iter().map(|(&key, (it, _))| Route {
            class: it.class,
            destination: it.destination.clone(),
            ..Route::new(key.into())
        }));
        let predecessors = predecessors(&Vec::from_iter(&stored), routes);
        let incidents = Vec::from_iter(incidents.map(Reports::new));
        let reports = ledger.all(Table::Report).into_iter().collect();

        for (position, (route, (_, records))) in
            stored.iter().zip(by_receiver.into_values()).enumerate()
        {
            let successor = predecessors.iter().position(|it| *it == Some(position));
            let open = open_reports(&incidents, successor.map_or(route, |it| &routes[it]));
            let mut outbox = Outbox::new(route.clone(), Pace::default());
            outbox.changes = changes.remove(&*route.key).unwrap_or_default();
            for (name, key, record) in records {
                self.saved_reports.refer(name, record.reports());
                let report = open(&record.lead);
                match record.restore(report, &reports) {
                    Some(alert) => outbox.alerts.put(key.into(), alert),
                    None => ledger.skip(Table::Alert, name),
                }
            }
            // It cannot be told any more, and keeps nothing open.
            if successor.is_none() && route.class == ReceiverClass::Chat {
                let keys = Vec::from_iter(outbox.alerts.iter().map(|(key, _)| key.clone()));
                keys.iter().for_each(|key| _ = outbox.alerts.remove(key));
            }
            self.outboxes.push(outbox);
        }
    }

    pub fn is_unsaved(&self) -> bool {
        self.silences.is_unsaved()
            || !self.dropped.is_empty()
            || self.has_unsaved_routes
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
            for (table, name) in dropped {
                match table {
                    Table::Alert => self.saved_reports.save(&name, None, changes),
                    table => changes.set(table, &name, None::<()>),
                }
            }
        }
        let has_new_routes = std::mem::take(&mut self.has_unsaved_routes);
        for outbox in &mut self.outboxes {
            outbox.alerts.next_save = next_save;
            let keys: BTreeSet<Name> = std::mem::take(&mut outbox.alerts.unsaved);
            let has_changes = std::mem::take(&mut outbox.has_unsaved_changes);
            let (Some(changes), receiver) = (&mut changes, &outbox.route.key) else { continue };
            if has_new_routes {
                let Route { class, destination, .. } = outbox.route.clone();
                changes.set(Table::Receiver, receiver, Some(ReceiverRecord { class, destination }));
            }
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
        self.silences.save(changes);
    }
}

/// Gives the report that a finding leads for the receiver. If the routing has changed or is not yet
/// known, that is the one that it did lead, until the incident is next followed.
fn open_reports<'a>(
    incidents: &'a [Reports<'_>],
    route: &'a Route,
) -> impl Fn(&FindingId) -> Option<Arc<Report>> {
    let members = incidents
        .iter()
        .flat_map(|it| it.incident.findings.iter().map(move |finding| (&finding.id, it)));
    let by_member = BTreeMap::from_iter(members);
    move |lead| {
        let reports = by_member.get(lead)?;
        reports.for_route(route).filter(|it| it.finding.id == *lead).or_else(|| {
            match reports.incident.lead().id == *lead {
                true => Some(reports.whole()),
                false => Some(Report::of(&reports.incident.only(|it| it.id == *lead)?).into()),
            }
        })
    }
}
