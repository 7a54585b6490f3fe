//! The silences that are in force or to come, and when each begins and ends.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::matchers::Selection;
use super::{Maintenance, Silence, SilenceState, SilenceStatus, SilencedIncident};
use crate::engine::detect::{Detector, Findings, IncidentChange, Silenced};
use crate::engine::state::Timers;
use crate::model::{Changes, FindingData, Name, Reader, SavedTable, Table, Time};

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    silence: Silence,
    /// Kept, so that one that has begun stays in force when the clock is set back.
    #[serde(default)]
    state: SilenceState,
    /// Empty unless it lasts until its incident ends.
    #[serde(flatten)]
    coverage: Coverage,
}

struct Entry {
    record: Record,
    selection: Selection,
    /// The maintenance of which it is a window. Those are worked out, and never saved.
    maintenance: Option<Maintenance>,
}

impl Entry {
    fn id(&self) -> &Name {
        &self.record.silence.id
    }

    fn is_active(&self) -> bool {
        self.record.state == SilenceState::Active
    }

    fn covers_incident(&self) -> bool {
        self.record.silence.matchers.id.is_some()
    }

    fn matches(&self, finding: &FindingData) -> bool {
        self.selection.matches(finding) || self.record.coverage.contains(&finding.id)
    }
}

#[derive(Default)]
pub struct Silences {
    all: Vec<Entry>,
    maintenance: Vec<Maintenance>,
    /// By maintenance, the start of the last window that a person ended.
    ended_windows: BTreeMap<Name, Time>,
    saved_windows: SavedTable,
    has_unsaved_windows: bool,
    timers: Timers<Name>,
    unsaved: BTreeSet<Name>,
    /// Those that have begun, grown, shrunk or ended since findings were last folded.
    changed: BTreeSet<Name>,
}

impl Silences {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut all: Vec<(_, Record)> = ledger.all(Table::Silence);
        all.sort_by_key(|(_, record)| record.silence.starts_at);
        let mut silences = Self::default();
        all.into_iter().for_each(|(_, record)| silences.insert(record, None));
        let ended: Vec<(Name, Time)> = silences.saved_windows.restore(Table::Window, ledger);
        silences.ended_windows.extend(ended);
        silences
    }

    pub(super) fn is_unsaved(&self) -> bool {
        self.has_unsaved_windows || !self.unsaved.is_empty()
    }

    pub(super) fn save(&mut self, changes: Option<&mut Changes>) {
        let (ids, has_windows) =
            (std::mem::take(&mut self.unsaved), std::mem::take(&mut self.has_unsaved_windows));
        let Some(changes) = changes else { return };
        for id in ids {
            changes.set(Table::Silence, &id, self.entry(&id).map(|entry| &entry.record));
        }
        if has_windows {
            let records = self.ended_windows.iter().map(|it| (it.0.to_string(), it));
            self.saved_windows.save(Table::Window, records, changes);
        }
    }

    pub fn configure(&mut self, maintenance: Vec<Maintenance>, now: Time) {
        let windows = self.all.iter().filter(|entry| entry.maintenance.is_some());
        for id in Vec::from_iter(windows.map(|entry| entry.id().clone())) {
            self.remove(&id);
        }
        let gone =
            self.ended_windows.extract_if(.., |key, _| maintenance.iter().all(|it| it.key != *key));
        self.has_unsaved_windows |= gone.count() > 0;
        maintenance.iter().for_each(|it| self.add_window(it.clone(), now));
        self.maintenance = maintenance;
    }

    pub fn turn_back(&mut self, now: Time) {
        self.configure(self.maintenance.clone(), now);
    }

    fn entry(&self, id: &Name) -> Option<&Entry> {
        self.all.iter().rfind(|entry| entry.id() == id)
    }

    pub fn get(&self, id: &Name) -> Option<&Silence> {
        self.entry(id).map(|entry| &entry.record.silence)
    }

    pub fn in_force(&self) -> usize {
        self.all.iter().filter(|entry| entry.is_active()).count()
    }

    /// Without the windows of maintenance.
    pub fn added(&self) -> usize {
        self.all.iter().filter(|entry| entry.maintenance.is_none()).count()
    }

    pub fn matching(&self, finding: &FindingData) -> Option<Silenced> {
        let matching = self.all.iter().filter(|it| it.is_active() && it.matches(finding));
        let entry = matching.min_by_key(|entry| !entry.covers_incident())?;
        Some(Silenced {
            by: entry.id().clone(),
            covers_incident: entry.covers_incident(),
            is_window: entry.maintenance.is_some(),
        })
    }

    /// Returns whether it was added: one that lasts until its incident ends needs an incident.
    pub fn add(&mut self, silence: Silence, detector: &Detector, now: Time) -> bool {
        let mut coverage = Coverage::default();
        if silence.until_resolved {
            coverage = Coverage::of(&silence.matchers.selection(), detector);
            if coverage.is_empty() {
                return false;
            }
        }
        self.unsaved.insert(silence.id.clone());
        self.insert(Record { state: state_of(&silence, now), silence, coverage }, None);
        true
    }

    fn add_window(&mut self, maintenance: Maintenance, now: Time) {
        let ended = self.ended_windows.get(&maintenance.key).copied();
        if let Some(silence) = maintenance.window(ended, now) {
            let (state, coverage) = (state_of(&silence, now), Coverage::default());
            self.insert(Record { silence, state, coverage }, Some(maintenance));
        }
    }

    fn insert(&mut self, record: Record, maintenance: Option<Maintenance>) {
        let Silence { id, matchers, starts_at, ends_at, .. } = &record.silence;
        let is_pending = record.state == SilenceState::Pending;
        self.timers.set(id, if is_pending { Some(*starts_at) } else { *ends_at });
        self.changed.insert(id.clone());
        self.all.push(Entry { selection: matchers.selection(), record, maintenance });
    }

    fn remove(&mut self, id: &Name) -> Option<Entry> {
        let entry = self.all.remove(self.all.iter().position(|entry| entry.id() == id)?);
        self.timers.set(id, None);
        self.changed.insert(id.clone());
        self.unsaved.extend(entry.maintenance.is_none().then(|| id.clone()));
        Some(entry)
    }

    /// Before its time. Of a maintenance, that is the one window. Returns whether there was one.
    pub fn end(&mut self, id: &Name, now: Time) -> bool {
        let Some(Entry { record, maintenance, .. }) = self.remove(id) else { return false };
        if let Some(maintenance) = maintenance {
            self.ended_windows.insert(maintenance.key.clone(), record.silence.starts_at);
            self.has_unsaved_windows = true;
            self.add_window(maintenance, now);
        }
        true
    }

    /// Begins and ends those whose time has come.
    pub fn advance(&mut self, now: Time) {
        while let Some(id) = self.timers.pop_due(now) {
            let Some(Entry { record, maintenance, .. }) = self.remove(&id) else { continue };
            match maintenance {
                Some(maintenance) => self.add_window(maintenance, now),
                None if record.state == SilenceState::Pending => {
                    self.insert(Record { state: SilenceState::Active, ..record }, None)
                }
                None => {}
            }
        }
    }

    /// Keeps those that last until their incident ends in step with it.
    pub fn follow(&mut self, changes: &[IncidentChange], findings: &Findings) {
        let mut ended = Vec::new();
        for Entry { record, .. } in
            self.all.iter_mut().filter(|it| it.record.silence.until_resolved)
        {
            let id = record.silence.id.clone();
            let has_changed = record.coverage.follow(changes);
            if record.coverage.drop_ended(changes, findings) || has_changed {
                self.unsaved.insert(id.clone());
            }
            self.changed.extend(has_changed.then(|| id.clone()));
            ended.extend(record.coverage.is_empty().then_some(id));
        }
        ended.iter().for_each(|id| _ = self.remove(id));
    }

    /// Call once the incidents are restored. A finding that could not be will never be seen to end.
    pub fn end_orphans(&mut self, findings: &Findings) {
        let mut ended = Vec::new();
        for Entry { record, .. } in
            self.all.iter_mut().filter(|it| it.record.silence.until_resolved)
        {
            record.coverage.drop_orphans(findings);
            ended.extend(record.coverage.is_empty().then(|| record.silence.id.clone()));
        }
        ended.iter().for_each(|id| _ = self.remove(id));
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Tells the findings whose silence may be another now.
    pub fn take_changes(&mut self) -> impl Fn(&FindingData) -> bool {
        let changed = std::mem::take(&mut self.changed);
        let begun = self.all.iter().filter(|it| it.is_active() && changed.contains(it.id()));
        let begun = Vec::from_iter(begun);
        move |finding| {
            finding.silenced_by.as_ref().is_some_and(|id| changed.contains(id))
                || begun.iter().any(|entry| entry.matches(finding))
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.next()
    }

    /// By their start. With `only`, just that one.
    pub fn statuses(
        &self,
        only: Option<&Name>,
        detector: &Detector,
        now: Time,
    ) -> Vec<SilenceStatus> {
        let entries = self.all.iter().filter(|entry| only.is_none_or(|id| entry.id() == id));
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|entry| entry.record.silence.starts_at);
        let incidents = Vec::from_iter(detector.incidents.values().filter(|_| !entries.is_empty()));
        // One in force can match no others, and there can be a thousand to count for.
        let mut silenced = incidents.clone();
        silenced.retain(|it| it.findings.iter().any(|finding| finding.silenced_by.is_some()));
        let status = |entry: &Entry| {
            let (mut silence, mut findings_total) = (entry.record.silence.clone(), 0);
            for incident in if entry.is_active() { &silenced } else { &incidents } {
                let count = match entry.covers_incident() && entry.matches(incident.lead()) {
                    true => incident.findings.len(),
                    false => incident.findings.iter().filter(|it| entry.matches(it)).count(),
                };
                if count > 0 && findings_total == 0 && silence.matchers.exact_id().is_some() {
                    silence.incident = Some(SilencedIncident::of(incident, now));
                }
                findings_total += count;
            }
            let (state, maintenance) = (entry.record.state, entry.maintenance.is_some());
            SilenceStatus { silence, state, maintenance, findings_total }
        };
        entries.into_iter().map(status).collect()
    }
}

fn state_of(silence: &Silence, now: Time) -> SilenceState {
    if silence.starts_at <= now { SilenceState::Active } else { SilenceState::Pending }
}
