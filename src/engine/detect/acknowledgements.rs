//! Which incidents someone has taken on, and when that ends because one has got worse.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rules::job_degraded::is_down;
use super::{Detector, Incident, Rule};
use crate::model::{
    Acknowledgement, Changes, FindingData, FindingId, Name, Reader, Severity, Table, Time,
};

/// A change that is no worse counts once it has lasted for this part of `flap_quiet`.
pub const LASTING: u32 = 3;

#[derive(Clone, Debug)]
pub struct AcknowledgementChange {
    pub incident: Arc<Incident>,
    pub kind: AcknowledgementChangeKind,
    /// Who made the change, or else who had the incident.
    pub by: Option<String>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AcknowledgementChangeKind {
    Acknowledged,
    Withdrawn,
    Worsened,
    /// An incident that nobody has taken on has taken its findings in.
    Merged,
}

impl AcknowledgementChange {
    pub fn summary(&self) -> String {
        let who = self.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let why = self.comment.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let label = self.incident.lead().label();
        match self.kind {
            AcknowledgementChangeKind::Acknowledged => {
                format!("{label} was acknowledged{who}{why}")
            }
            AcknowledgementChangeKind::Withdrawn => {
                format!("the acknowledgement of {label} was taken back{who}{why}")
            }
            AcknowledgementChangeKind::Worsened => {
                format!("{label} got worse, and is no longer acknowledged{who}")
            }
            AcknowledgementChangeKind::Merged => {
                format!("{label} became part of another incident, which is not acknowledged{who}")
            }
        }
    }
}

/// One way in which an incident is bad. It gets worse by gaining one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Harm {
    Warning,
    Critical(FindingId),
    Down(FindingId),
    Node(Name),
    /// It is a node's, the cluster's or the watchdog's trouble, and not one job's.
    BeyondOneJob,
}

fn harms<'a>(findings: impl Iterator<Item = &'a FindingData>) -> BTreeSet<Harm> {
    let of = |it: &FindingData| {
        [
            (it.severity >= Severity::Warning).then_some(Harm::Warning),
            (it.severity == Severity::Critical).then(|| Harm::Critical(it.id.clone())),
            is_down(it).then(|| Harm::Down(it.id.clone())),
            it.node.clone().filter(|_| it.rule == Rule::NodeStuck).map(Harm::Node),
            it.job.is_none().then_some(Harm::BeyondOneJob),
        ]
    };
    findings.flat_map(of).flatten().collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub acknowledgement: Acknowledgement,
    /// What was taken on, each with when it ceased. One that is soon back is no news.
    harms: Vec<(Harm, Option<Time>)>,
}

/// By incident.
#[derive(Default)]
pub struct Acknowledgements {
    all: BTreeMap<Name, Record>,
    pub(super) unsaved: BTreeSet<Name>,
    /// Not yet published.
    pub changes: Vec<AcknowledgementChange>,
}

impl Acknowledgements {
    pub(super) fn restore(ledger: &mut Reader<'_>) -> Self {
        let all = ledger.all(Table::Acknowledgement).into_iter();
        Self { all: all.map(|(id, record)| (id.into(), record)).collect(), ..Self::default() }
    }

    pub(super) fn save(&mut self, changes: Option<&mut Changes>) {
        let (ids, Some(changes)) = (std::mem::take(&mut self.unsaved), changes) else { return };
        ids.iter().for_each(|id| changes.set(Table::Acknowledgement, id, self.all.get(id)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Returns the one that it had.
    pub(super) fn set(&mut self, incident: &Name, record: Option<Record>) -> Option<Record> {
        if self.all.get(incident) != record.as_ref() {
            self.unsaved.insert(incident.clone());
        }
        match record {
            Some(record) => self.all.insert(incident.clone(), record),
            None => self.all.remove(incident),
        }
    }

    /// For the incident that `findings` now make up. They still name the ones that they were in.
    pub(super) fn carried_over(
        &self,
        incident: &Name,
        findings: &[&FindingData],
        unsilenced: &[&FindingData],
        lasting: Duration,
        now: Time,
    ) -> Option<Record> {
        let former = BTreeSet::from_iter(findings.iter().filter_map(|it| it.incident_id.as_ref()));
        // A part that splits off is still in the same hands.
        let source =
            if former.contains(incident) { incident } else { findings[0].incident_id.as_ref()? };
        let acknowledgement = self.all.get(source)?.acknowledgement.clone();
        let known = former.iter().filter_map(|id| self.all.get(*id)).flat_map(|it| &it.harms);
        let present = harms(findings.iter().copied());
        // Else each of many parts would keep the harms of all.
        let is_own = |harm: &Harm| match harm {
            _ if source == incident || present.contains(harm) => true,
            Harm::Critical(id) | Harm::Down(id) => findings.iter().any(|it| it.id == *id),
            Harm::Warning => true,
            Harm::Node(_) | Harm::BeyondOneJob => false,
        };
        let known = known.filter(|(harm, _)| is_own(harm));
        let mut ceased = BTreeMap::new();
        for (harm, at) in known.filter(|(_, at)| at.is_none_or(|at| at + lasting > now)) {
            let at = at.map_or(now, |at| at.min(now));
            ceased.entry(harm).and_modify(|it: &mut Time| *it = at.max(*it)).or_insert(at);
        }
        let dated = |(harm, at): (&&Harm, &Time)| {
            (Harm::clone(harm), (!present.contains(harm)).then_some(*at))
        };
        // What gets worse under a silence ends the acknowledgement only when the silence ends.
        harms(unsilenced.iter().copied())
            .iter()
            .all(|harm| ceased.contains_key(harm))
            .then(|| Record { acknowledgement, harms: ceased.iter().map(dated).collect() })
    }

    pub(super) fn note_end(
        &mut self,
        incident: &Arc<Incident>,
        kind: AcknowledgementChangeKind,
        record: Record,
    ) {
        let (incident, by) = (incident.clone(), Some(record.acknowledgement.by));
        self.changes.push(AcknowledgementChange { incident, kind, by, comment: None });
    }
}

impl Detector {
    /// To say the same again changes nothing.
    pub fn acknowledge(&mut self, ids: &BTreeSet<Name>, acknowledgement: &Acknowledgement) {
        let Acknowledgement { by, comment, .. } = acknowledgement;
        for (id, incident) in ids.iter().filter_map(|id| self.incidents.get_key_value(id)) {
            let known = self.acknowledgements.all.get(id).map(|it| &it.acknowledgement);
            if known.is_some_and(|it| (&it.by, &it.comment) == (by, comment)) {
                continue;
            }
            let harms = harms(incident.findings.iter().map(Arc::as_ref));
            let harms = harms.into_iter().map(|harm| (harm, None)).collect();
            let record = Record { acknowledgement: acknowledgement.clone(), harms };
            self.acknowledgements.set(id, Some(record));
            self.acknowledgements.changes.push(AcknowledgementChange {
                incident: incident.clone(),
                kind: AcknowledgementChangeKind::Acknowledged,
                by: Some(by.clone()),
                comment: comment.clone(),
            });
        }
        self.fold_again(|it| it.incident_id.as_ref().is_some_and(|id| ids.contains(id)));
    }

    pub fn withdraw(&mut self, ids: &BTreeSet<Name>, by: Option<String>, comment: Option<String>) {
        for (id, incident) in ids.iter().filter_map(|id| self.incidents.get_key_value(id)) {
            if self.acknowledgements.set(id, None).is_some() {
                self.acknowledgements.changes.push(AcknowledgementChange {
                    incident: incident.clone(),
                    kind: AcknowledgementChangeKind::Withdrawn,
                    by: by.clone(),
                    comment: comment.clone(),
                });
            }
        }
        self.fold_again(|it| it.incident_id.as_ref().is_some_and(|id| ids.contains(id)));
    }
}
