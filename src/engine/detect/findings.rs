//! The open findings: how verdicts open, change and resolve them, and their part of the ledger.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::incident::Occurrence;
use super::links::{Links, Tag};
use super::{Rule, Subject};
use crate::model::{
    AttachmentKind, Changes, FindingData, FindingId, Reader, Resolution, RoutingLabels, Table, Time,
};

/// In an incident of more findings than this, changes that are no news gather before it is folded
/// again. Each would otherwise cost as much as the incident is large.
const LARGE: usize = 32;
pub const GATHERING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Open {
    pub rule: Rule,
    pub subject: Subject,
    pub finding: Arc<FindingData>,
    pub(super) links: Links,
    pub(super) parent: Option<Parent>,
    pub(super) incident: Option<Occurrence>,
    /// The fingerprint of its rule's thresholds when it last fired.
    pub(super) thresholds: Option<u64>,
    /// When it was to end as a window of maintenance last silenced it.
    pub(super) ends_at_in_window: Option<Time>,
    /// It comes from the ledger, which does not hold the events behind it, so it runs out its time.
    is_inherited: bool,
}

/// The finding that explains another.
#[derive(Clone, Debug)]
pub(super) struct Parent {
    pub id: FindingId,
    /// When the other was to end as it was folded, which shows whether it has had events since.
    pub ends_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
struct FindingRecord {
    subject: Subject,
    finding: Arc<FindingData>,
    labels: Option<RoutingLabels>,
    ends_at: Option<Time>,
    incident_started_at: Option<Time>,
    thresholds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ends_at_in_window: Option<Time>,
    /// It is about events, and is one incident with whatever else ails its group.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shares_group: bool,
}

impl Open {
    pub(super) fn new(rule: Rule, subject: Subject, finding: FindingData, links: Links) -> Self {
        Self {
            rule,
            subject,
            finding: finding.into(),
            links,
            parent: None,
            incident: None,
            thresholds: None,
            ends_at_in_window: None,
            is_inherited: false,
        }
    }

    /// For one about events: when it resolves, unless there is another.
    pub fn ends_at(&self) -> Option<Time> {
        self.links.ends_at
    }

    pub(super) fn has_time_left(&self, now: Time) -> bool {
        self.is_inherited && self.ends_at() > Some(now)
    }

    fn tags(&self) -> impl Iterator<Item = Tag> {
        let ids = self.parent.iter().map(|parent| &parent.id).chain([&self.finding.id]);
        let links = self.links.offers.iter().chain(&self.links.seeks).cloned();
        ids.cloned()
            .map(Tag::Finding)
            .chain(links)
            .chain(self.links.is_outage.then_some(Tag::Outage))
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    by_id: BTreeMap<FindingId, Open>,
    by_subject: BTreeMap<Subject, Vec<FindingId>>,
    by_tag: BTreeMap<Tag, BTreeSet<FindingId>>,
    /// Whatever has one of these is to be folded again.
    changed: BTreeSet<Tag>,
    /// The same for those that can wait, and until when.
    gathered: Option<(Time, BTreeSet<Tag>)>,
    /// Those of them that have changed since the last fold.
    reworded: Vec<FindingId>,
    pub(super) unsaved: BTreeSet<FindingId>,
}

impl Findings {
    /// Returns the findings that opened, changed in more than wording, or resolved. Those that are
    /// neither firing nor ending stay as they are.
    pub(super) fn update(
        &mut self,
        subject: &Subject,
        firing: Vec<Open>,
        ending: &BTreeMap<FindingId, Resolution>,
        now: Time,
    ) -> Vec<Arc<FindingData>> {
        let before = self.by_subject.remove(subject).unwrap_or_default();
        let mut ids: Vec<FindingId> = firing.iter().map(|open| open.finding.id.clone()).collect();
        let fired: BTreeSet<FindingId> = ids.iter().cloned().collect();
        let mut transitions =
            Vec::from_iter(firing.into_iter().filter_map(|open| self.fire(open, now)));
        for id in before.into_iter().filter(|id| !fired.contains(id)) {
            if let Some(&resolution) = ending.get(&id)
                && let Some(open) = self.take(&id)
            {
                transitions
                    .push(Arc::unwrap_or_clone(open.finding).resolved(now, resolution).into());
                self.unsaved.insert(id);
            } else {
                ids.push(id);
            }
        }
        if !ids.is_empty() {
            self.by_subject.insert(subject.clone(), ids);
        }
        transitions
    }

    /// Returns the finding if this is a transition.
    fn fire(&mut self, mut open: Open, now: Time) -> Option<Arc<FindingData>> {
        let mut is_transition = true;
        if let Some(known) = self.by_id.get(&open.finding.id) {
            let (new, old) = (Arc::make_mut(&mut open.finding), &known.finding);
            new.started_at = new.started_at.min(old.started_at);
            new.remediation.clone_from(&old.remediation);
            new.page_url.clone_from(&old.page_url);
            let logs = old.attachments.0.iter().filter(|it| it.kind == AttachmentKind::Log);
            new.attachments.0.extend(logs.cloned());
            new.folded_into.clone_from(&old.folded_into);
            new.silenced_by.clone_from(&old.silenced_by);
            new.set_acknowledgement(old.acknowledgement().as_ref());
            new.incident_id.clone_from(&old.incident_id);
            if new.labels.is_none() {
                new.meta.clone_from(&old.meta);
            }
            new.labels = new.labels.take().or_else(|| old.labels.clone());
            if *new == **old
                && (&open.links, open.thresholds) == (&known.links, known.thresholds)
                && !known.is_inherited
            {
                return None;
            }
            is_transition = old.differs_from(new);
            open.parent = known.parent.clone().filter(|_| !is_transition);
            open.incident.clone_from(&known.incident);
            open.ends_at_in_window = known.ends_at_in_window;
            if !is_transition
                && open.links.are_same(&known.links)
                && self.is_in_large_incident(known)
            {
                self.reword(open, now);
                return None;
            }
        }
        let finding = open.finding.clone();
        self.take(&finding.id);
        self.add(open);
        is_transition.then_some(finding)
    }

    fn is_in_large_incident(&self, open: &Open) -> bool {
        let lead = open.finding.folded_into.as_ref().unwrap_or(&open.finding.id);
        open.incident.is_some()
            && self.by_tag.get(&Tag::Finding(lead.clone())).is_some_and(|it| it.len() > LARGE)
    }

    /// For one that keeps its tags, and so its place.
    fn reword(&mut self, open: Open, now: Time) {
        let id = open.finding.id.clone();
        self.reworded.push(id.clone());
        let (_, tags) = self.gathered.get_or_insert((now + GATHERING, BTreeSet::new()));
        tags.insert(Tag::Finding(id.clone()));
        self.unsaved.insert(id.clone());
        self.by_id.insert(id, open);
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.gathered.as_ref().map(|(at, _)| *at)
    }

    /// Whether the subject has a finding that is in a large incident, and explains `tag`.
    pub(super) fn explains_among_many(&self, subject: &Subject, tag: &Tag) -> bool {
        self.of(subject).any(|it| self.is_in_large_incident(it) && it.links.offers.contains(tag))
    }

    /// For a change that no rule makes.
    pub(super) fn change(&mut self, id: &FindingId, change: impl FnOnce(&mut Open)) {
        if let Some(mut open) = self.take(id) {
            change(&mut open);
            self.add(open);
        }
    }

    pub(super) fn set_well_since(&mut self, id: &FindingId, since: Option<Time>, now: Time) {
        let Some(open) = self.get(id).filter(|it| it.finding.well_since != since) else { return };
        let set = |open: &mut Open| Arc::make_mut(&mut open.finding).well_since = since;
        if !self.is_in_large_incident(open) {
            self.change(id, set);
        } else if let Some(mut open) = self.by_id.remove(id) {
            set(&mut open);
            self.reword(open, now);
        }
    }

    /// Brings forward the end of any inherited finding that would outlast what `latest` gives.
    pub(super) fn end_inherited_by(&mut self, latest: impl Fn(&Subject) -> Time) {
        for open in self.by_id.values_mut().filter(|open| open.is_inherited) {
            open.links.ends_at = open.links.ends_at.map(|at| at.min(latest(&open.subject)));
        }
    }

    pub(super) fn fold_again(&mut self, is_concerned: impl Fn(&FindingData) -> bool) {
        let concerned = self.by_id.iter().filter(|(_, open)| is_concerned(&open.finding));
        self.changed.extend(concerned.map(|(id, _)| Tag::Finding(id.clone())));
    }

    /// Takes out what has changed, with all that it is linked to. Their tags stay indexed, since
    /// [`Self::put_back`] returns each, and a storm can link hundreds.
    pub(super) fn take_changed(&mut self, now: Time) -> Vec<Open> {
        let due = self.gathered.take_if(|(at, _)| *at <= now || *at > now + GATHERING);
        self.changed.extend(due.into_iter().flat_map(|(_, tags)| tags));
        let (mut taken, mut followed) = (Vec::new(), BTreeSet::new());
        let changed = std::mem::take(&mut self.changed);
        let mut ids =
            Vec::from_iter(changed.iter().filter_map(|tag| self.by_tag.get(tag)).flatten());
        while let Some(id) = ids.pop() {
            let Some(open) = self.by_id.remove(id) else { continue };
            let shared = open.tags().filter_map(|tag| self.by_tag.get(&tag));
            let new =
                shared.filter(|all| all.len() > 1 && followed.insert(std::ptr::from_ref(*all)));
            ids.extend(new.flatten());
            taken.push(open);
        }
        // The rest have their parents still, whose incidents now tell of their latest events.
        for id in self.reworded.drain(..) {
            if let Some(Open { parent: Some(parent), links, .. }) = self.by_id.get_mut(&id) {
                parent.ends_at = links.ends_at;
            }
        }
        taken
    }

    /// Of what makes its tags, only its parent may have changed.
    pub(super) fn put_back(&mut self, open: Open, former_parent: Option<FindingId>) {
        let (id, parent) = (&open.finding.id, open.parent.as_ref().map(|it| it.id.clone()));
        if parent != former_parent {
            if let Some(Entry::Occupied(mut ids)) =
                former_parent.map(|it| self.by_tag.entry(Tag::Finding(it)))
                && ids.get_mut().remove(id)
                && ids.get().is_empty()
            {
                ids.remove();
            }
            if let Some(parent) = parent {
                self.by_tag.entry(Tag::Finding(parent)).or_default().insert(id.clone());
            }
        }
        self.by_id.insert(id.clone(), open);
    }

    fn take(&mut self, id: &FindingId) -> Option<Open> {
        let open = self.by_id.remove(id)?;
        for tag in open.tags() {
            let Some(ids) = self.by_tag.get_mut(&tag) else { continue };
            ids.remove(id);
            if ids.is_empty() {
                self.by_tag.remove(&tag);
            } else {
                self.changed.insert(tag);
            }
        }
        Some(open)
    }

    fn add(&mut self, open: Open) {
        self.changed.insert(Tag::Finding(open.finding.id.clone()));
        self.unsaved.insert(open.finding.id.clone());
        for tag in open.tags() {
            self.by_tag.entry(tag).or_default().insert(open.finding.id.clone());
        }
        self.by_id.insert(open.finding.id.clone(), open);
    }

    /// When the first of the subject's inherited findings runs out.
    pub(super) fn inherited_until(&self, subject: &Subject) -> Option<Time> {
        self.of(subject).filter(|open| open.is_inherited).filter_map(Open::ends_at).min()
    }

    pub fn get(&self, id: &FindingId) -> Option<&Open> {
        self.by_id.get(id)
    }

    pub fn of<'a>(&'a self, subject: &Subject) -> impl Iterator<Item = &'a Open> + use<'a> {
        self.by_subject.get(subject).into_iter().flatten().filter_map(|id| self.get(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Open> {
        self.by_id.values()
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        for id in std::mem::take(&mut self.unsaved) {
            let record = self.by_id.get(&id).map(|open| FindingRecord {
                subject: open.subject.clone(),
                finding: open.finding.clone(),
                labels: open.finding.labels.clone(),
                ends_at: open.ends_at(),
                incident_started_at: open.incident.as_ref().map(|it| it.started_at),
                thresholds: open.thresholds,
                ends_at_in_window: open.ends_at_in_window,
                shares_group: open.ends_at().is_some()
                    && open.links.offers.iter().any(|it| matches!(it, Tag::Group(..))),
            });
            changes.set(Table::Finding, id.as_str(), record);
        }
    }

    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut findings = Self::default();
        for (name, record) in ledger.all::<FindingRecord>(Table::Finding) {
            let FindingRecord {
                subject,
                finding,
                labels,
                ends_at,
                incident_started_at,
                thresholds,
                ends_at_in_window,
                shares_group,
            } = record;
            let is_in_place = finding.id.as_str() == name;
            let Some(rule) = finding.rule.parse().ok().filter(|_| is_in_place) else {
                ledger.skip(Table::Finding, name);
                continue;
            };
            let finding = FindingData { labels, ..Arc::unwrap_or_clone(finding) };
            let incident = finding.incident_id.clone().zip(incident_started_at);
            let mut links = Links { ends_at, ..Links::default() };
            if let (true, Some(job), Some(group)) =
                (shares_group, finding.job_key(), &finding.group)
            {
                links.share(Tag::group(&job, group));
            }
            findings.by_subject.entry(subject.clone()).or_default().push(finding.id.clone());
            findings.add(Open {
                parent: finding.folded_into.clone().map(|id| Parent { id, ends_at }),
                incident: incident.map(|(id, started_at)| Occurrence { id, started_at }),
                thresholds,
                ends_at_in_window,
                is_inherited: true,
                ..Open::new(rule, subject, finding, links)
            });
        }
        findings.unsaved.clear();
        findings
    }
}
