//! Folds findings into incidents. Only those that are linked to a change are looked at again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::acknowledgements::{AcknowledgementChangeKind, LASTING, Record};
use super::findings::{Open, Parent};
use super::incident::{Ending, Incident, IncidentChange, Occurrence};
use super::links::Tag;
use super::rules::job_degraded::is_down;
use super::rules::node_stuck::NODE_LOSS_WINDOW;
use super::tuning::FLAP_QUIET;
use super::{Detector, Rule};
use crate::engine::state::CLOCK_SKEW;
use crate::model::{FindingData, FindingId, Name, Time, content_name};

/// The silence that matches a finding.
pub struct Silenced {
    pub by: Name,
    /// Whoever silences the ID in a notification means the whole incident.
    pub covers_incident: bool,
    pub is_window: bool,
}

/// A finding's place in an incident.
struct Placed {
    /// A position among the ranked findings. `None` if the incident that told of it is over.
    lead: Option<usize>,
    silenced_by: Option<Name>,
    /// The latest beginning of the causes that it stands for or is folded into.
    explains_from: Option<Time>,
}

impl Detector {
    pub fn fold(
        &mut self,
        silenced: impl Fn(&FindingData) -> Option<Silenced>,
        now: Time,
    ) -> Vec<IncidentChange> {
        let mut ranked = self.findings.take_changed(now);
        if ranked.is_empty() && self.shrunken.is_empty() {
            return Vec::new();
        }
        ranked.sort_by_cached_key(|open| {
            (open.rule, open.finding.started_at, open.finding.id.clone())
        });
        let mut former_parents =
            Vec::from_iter(ranked.iter().map(|open| Some(open.parent.as_ref()?.id.clone())));
        let places =
            place(&mut ranked, silenced, self.settings.tuning.thresholds.get(NODE_LOSS_WINDOW));
        let occurrences = identify(&ranked, &places, now);
        let mut acknowledged = self.carry_acknowledgements(&ranked, &places, &occurrences, now);

        let mut ended: BTreeMap<Name, Ending> = std::mem::take(&mut self.shrunken)
            .into_iter()
            .map(|id| (id, Ending::Resolved))
            .collect();
        let ids: Vec<FindingId> = ranked.iter().map(|open| open.finding.id.clone()).collect();
        let mut members: BTreeMap<usize, Vec<Arc<FindingData>>> = BTreeMap::new();
        for (rank, (mut open, Placed { lead, silenced_by, .. })) in
            ranked.into_iter().zip(places).enumerate()
        {
            if let Some(Occurrence { id, .. }) = &open.incident {
                let ending = ended.entry(id.clone()).or_insert(Ending::Resolved);
                *ending = lead.map_or(*ending, |_| Ending::Merged);
            }
            open.incident = lead.map(|lead| occurrences[&lead].clone());
            let old = &open.finding;
            let folded_into =
                lead.map_or(old.folded_into.clone(), |it| (it != rank).then(|| ids[it].clone()));
            let new = (folded_into, silenced_by, open.incident.as_ref().map(|it| it.id.clone()));
            let page = self.settings.page_url.as_ref().zip(new.2.as_ref());
            let page_url = page.map(|(base, id)| format!("{base}/#/incident?occurrence={id}"));
            let acknowledgement = lead.and_then(|it| Some(&acknowledged.get(&it)?.acknowledgement));
            if (&new.0, &new.1, &new.2, &page_url)
                != (&old.folded_into, &old.silenced_by, &old.incident_id, &old.page_url)
                || acknowledgement != old.acknowledgement().as_ref()
            {
                let finding = Arc::make_mut(&mut open.finding);
                finding.set_acknowledgement(acknowledgement);
                finding.page_url = page_url;
                (finding.folded_into, finding.silenced_by, finding.incident_id) = new;
                self.findings.unsaved.insert(ids[rank].clone());
            }
            lead.into_iter()
                .for_each(|it| members.entry(it).or_default().push(open.finding.clone()));
            self.findings.put_back(open, former_parents[rank].take());
        }

        let mut changes = Vec::new();
        for ((lead, occurrence), findings) in occurrences.into_iter().zip(members.into_values()) {
            ended.remove(&occurrence.id);
            let record = acknowledged.remove(&lead);
            let is_acknowledged = record.is_some();
            let lapsed =
                self.acknowledgements.set(&occurrence.id, record).filter(|_| !is_acknowledged);
            let before = self.incidents.get(&occurrence.id).cloned();
            if before.as_ref().is_none_or(|before| before.findings != findings) {
                let incident = Arc::new(Incident { occurrence, findings, end: None });
                self.incidents.insert(incident.occurrence.id.clone(), incident.clone());
                if let Some(record) = lapsed {
                    let kind = AcknowledgementChangeKind::Worsened;
                    self.acknowledgements.note_end(&incident, kind, record);
                }
                changes.push(IncidentChange { before, incident });
            }
        }
        changes.extend(ended.into_iter().filter_map(|(id, ending)| {
            let record = self.acknowledgements.set(&id, None);
            let before = self.incidents.remove(&id)?;
            let mut open = before.findings.iter().filter_map(|it| self.findings.get(&it.id));
            if let Some(record) = record
                && open.any(|it| it.incident.is_some() && it.finding.acknowledged_by.is_none())
            {
                self.acknowledgements.note_end(&before, AcknowledgementChangeKind::Merged, record);
            }
            let incident =
                Arc::new(Incident { end: Some((now, ending)), ..Incident::clone(&before) });
            Some(IncidentChange { before: Some(before), incident })
        }));
        changes
    }

    /// By lead.
    fn carry_acknowledgements(
        &self,
        ranked: &[Open],
        places: &[Placed],
        occurrences: &BTreeMap<usize, Occurrence>,
        now: Time,
    ) -> BTreeMap<usize, Record> {
        let mut members = BTreeMap::<usize, (Vec<&FindingData>, Vec<&FindingData>)>::new();
        for (open, place) in ranked.iter().zip(places).filter(|_| !self.acknowledgements.is_empty())
        {
            let Some(lead) = place.lead else { continue };
            let (all, unsilenced) = members.entry(lead).or_default();
            all.push(&open.finding);
            unsilenced.extend(place.silenced_by.is_none().then_some(&*open.finding));
        }
        let lasting = self.settings.tuning.thresholds.get(FLAP_QUIET) / LASTING;
        let carried = |(lead, (all, unsilenced)): (usize, (Vec<_>, Vec<_>))| {
            let id = &occurrences[&lead].id;
            Some((lead, self.acknowledgements.carried_over(id, &all, &unsilenced, lasting, now)?))
        };
        members.into_iter().filter_map(carried).collect()
    }
}

/// Only what is ranked earlier can be a parent, so one pass settles everything.
fn place(
    ranked: &mut [Open],
    silenced: impl Fn(&FindingData) -> Option<Silenced>,
    outage_window: Duration,
) -> Vec<Placed> {
    let mut places: Vec<Placed> = Vec::new();
    // By rank, those that can explain others.
    let mut parents = BTreeMap::<FindingId, usize>::new();
    let mut offered = BTreeMap::<Tag, Vec<usize>>::new();
    // By incident, the first of its outages and of the jobs that have lost their cause.
    let mut remnants = BTreeMap::<Name, usize>::new();
    let down = ranked.iter().map(|open| &open.finding).filter(|it| is_down(it));
    let down =
        BTreeMap::from_iter(down.map(|it| ((it.job_key(), it.group.clone()), it.started_at)));
    let mut last_outage: Option<(usize, Time)> = None;
    for rank in 0..ranked.len() {
        let silence = silenced(&ranked[rank].finding);
        let silence = keep_in_window(&mut ranked[rank], silence);
        let Open { finding, links, parent: earlier, incident, .. } = &ranked[rank];
        // What a silence hides cannot speak for others, or silencing one node of thirty would hide
        // the rest.
        if let Some(Silenced { by, covers_incident: false, .. }) = silence {
            ranked[rank].parent = None;
            places.push(Placed { lead: Some(rank), silenced_by: Some(by), explains_from: None });
            continue;
        }
        let own_silence = silence.map(|it| it.by);
        let wave = last_outage
            .filter(|(_, at)| links.is_outage && *at + outage_window >= finding.started_at);
        let down_since = down.get(&(finding.job_key(), finding.group.clone())).copied();
        // What befalls a group that was down already is part of that.
        let began_at = down_since.into_iter().fold(finding.started_at, Time::min);
        // A storm is too weak a cause to speak for a job that is down.
        let may_lead = |&parent: &usize| {
            let lead = places[parent].lead.map(|lead| ranked[lead].rule);
            !(lead == Some(Rule::RestartStorm) && down_since.is_some())
        };
        let may_explain = |parent: &usize| {
            may_lead(parent) && places[*parent].explains_from <= Some(began_at + CLOCK_SKEW)
        };
        let offers = links.seeks.iter().filter_map(|tag| offered.get(tag));
        let candidates = offers.filter_map(|ranks| ranks.iter().copied().find(may_explain));
        // The evidence for a link can be collected long before its cause has ended.
        let still = earlier.as_ref().and_then(|earlier| parents.get(&earlier.id)).copied();
        // Nodes that failed together, and the jobs that they left short, stay together while they
        // come back.
        let is_orphan = earlier.is_some() && still.is_none();
        let remains = links.is_outage || (is_orphan && finding.rule == Rule::JobDegraded);
        let first = incident.as_ref().filter(|_| remains);
        let first = first.map(|it| *remnants.entry(it.id.clone()).or_insert(rank));
        let fellow = first.filter(|it| is_orphan && *it != rank);
        let parent = candidates
            .chain(fellow.filter(may_lead))
            .chain(wave.map(|(rank, _)| rank))
            .chain(still.filter(may_lead))
            .min();
        // A loop that leaves a storm because its job went down is not over.
        let was_told = links.ends_at.is_some()
            && !(still.is_some() && finding.rule == Rule::CrashLoop)
            && earlier.as_ref().is_some_and(|it| it.ends_at >= links.ends_at);
        if parent.is_none() && was_told {
            places.push(Placed { lead: None, silenced_by: own_silence, explains_from: None });
            continue;
        }
        parents.insert(finding.id.clone(), rank);
        links.offers.iter().for_each(|tag| offered.entry(tag.clone()).or_default().push(rank));
        if links.is_outage {
            last_outage = Some((rank, finding.started_at));
        }
        let lead = parent.and_then(|parent| places[parent].lead);
        let silenced_by = own_silence.or_else(|| places[lead?].silenced_by.clone());
        let explains_from = links.explains_from.max(parent.and_then(|it| places[it].explains_from));
        places.push(Placed { lead: lead.or(Some(rank)), silenced_by, explains_from });
        ranked[rank].parent =
            parent.map(|it| Parent { id: ranked[it].finding.id.clone(), ends_at: links.ends_at });
    }
    places
}

/// A restart in a window of maintenance is over when that closes, and stays silenced unless there
/// is another.
fn keep_in_window(open: &mut Open, silence: Option<Silenced>) -> Option<Silenced> {
    let is_over = matches!(
        open.rule,
        Rule::UnexpectedRestart | Rule::UnexpectedReplacement | Rule::RestartStorm
    );
    let ends_at = open.ends_at().filter(|_| is_over);
    let silence = silence.or_else(|| {
        let by = open.finding.silenced_by.clone()?;
        (ends_at? == open.ends_at_in_window?).then_some(Silenced {
            by,
            covers_incident: false,
            is_window: true,
        })
    });
    open.ends_at_in_window = ends_at.filter(|_| silence.as_ref().is_some_and(|it| it.is_window));
    silence
}

/// By lead. An incident goes on under the finding that led it, or else with any that was part of
/// it, the oldest incident first.
fn identify(ranked: &[Open], places: &[Placed], now: Time) -> BTreeMap<usize, Occurrence> {
    let mut claims: Vec<(bool, usize, &Occurrence)> = Vec::new();
    for (rank, (open, place)) in ranked.iter().zip(places).enumerate() {
        let leads_still = place.lead == Some(rank) && open.finding.folded_into.is_none();
        claims.extend(
            place.lead.zip(open.incident.as_ref()).map(|(lead, it)| (leads_still, lead, it)),
        );
    }
    claims.sort_by_key(|&(leads_still, lead, it)| (!leads_still, it.started_at, lead));
    let (mut occurrences, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for (_, lead, occurrence) in claims {
        if !occurrences.contains_key(&lead) && taken.insert(&occurrence.id) {
            occurrences.insert(lead, occurrence.clone());
        }
    }
    for lead in places.iter().filter_map(|place| place.lead) {
        occurrences.entry(lead).or_insert_with(|| {
            let finding = &ranked[lead].finding;
            let id = content_name(&(&finding.id, now, &finding.incident_id)).into();
            Occurrence { id, started_at: finding.started_at }
        });
    }
    occurrences
}
