//! Keeps a receiver's alerts in step with the incidents.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::alert::{Alert, Recovery};
use super::outbox::Outbox;
use super::report::{Report, Reports};
use crate::engine::detect::{Findings, Incident};
use crate::model::{FindingId, Name, Outcome, Resolution, Time};

/// An incident that opens this often within three quiet periods is flapping.
const FLAPPING_OPENINGS: usize = 3;
/// Beyond this many, the incidents that ended while a receiver was down are told in a digest.
const MOST_MISSED: usize = 100;

/// The alerts that have opened of late.
#[derive(Default)]
pub struct Openings {
    /// Oldest first.
    recent: VecDeque<(Time, FindingId)>,
    counts: BTreeMap<FindingId, usize>,
}

impl Openings {
    /// Returns how often `lead` has opened one within `window`.
    fn add(&mut self, lead: &FindingId, window: Duration, now: Time) -> usize {
        // One that lies ahead is from before the clock was set back.
        while let Some((_, old)) =
            self.recent.pop_front_if(|(at, _)| *at + window <= now || *at > now + window)
        {
            if let Some(count @ 2..) = self.counts.remove(&old) {
                self.counts.insert(old, count - 1);
            }
        }
        self.recent.push_back((now, lead.clone()));
        *self.counts.entry(lead.clone()).and_modify(|count| *count += 1).or_insert(1)
    }
}

/// What has become of the incidents since they were last followed.
pub struct Developments<'a> {
    /// The open ones that have changed.
    pub incidents: Vec<Reports<'a>>,
    /// The same ones.
    pub by_occurrence: BTreeMap<&'a Name, &'a Incident>,
    /// Every finding that was or is part of one that has changed.
    pub concerned: BTreeSet<&'a FindingId>,
    /// The findings about each job that has a silenced one among those. A silence parts them.
    pub parted: BTreeSet<&'a FindingId>,
    pub endings: &'a BTreeMap<FindingId, Resolution>,
    pub findings: &'a Findings,
    pub ui_url: &'a str,
}

impl Outbox {
    pub(super) fn follow(&mut self, news: &Developments<'_>, now: Time) {
        let incidents = news.incidents.iter().filter(|_| !self.is_former);
        let reports = Vec::from_iter(incidents.filter_map(|it| it.for_route(&self.route)));
        let leads = BTreeSet::from_iter(reports.iter().map(|report| &report.finding.id));
        let mut own = std::mem::take(&mut self.released);
        let is_silenced =
            |id: &&FindingId| self.alerts.led_by(id).is_some_and(|(_, it)| it.is_silenced);
        own.extend(news.parted.iter().copied().filter(is_silenced).cloned());
        let own = own.iter().filter(|id| !news.concerned.contains(id));
        let released = news.concerned.iter().copied().chain(own).filter(|id| !leads.contains(id));
        let released = Vec::from_iter(released.filter(|id| self.alerts.led_by(id).is_some()));
        // An incident whose lead has changed goes on under the alert that it already has here.
        let former = released.iter().filter_map(|lead| self.alerts.led_by(lead));
        let former_leads: BTreeMap<FindingId, FindingId> = former
            .filter(|(_, alert)| alert.is_live())
            .flat_map(|(_, it)| it.latest.members.iter().map(|id| (id.clone(), it.lead().clone())))
            .collect();
        for report in &reports {
            let lead = &report.finding.id;
            let inherited = || {
                let leads =
                    report.findings().flat_map(|id| former_leads.get(id).into_iter().chain([id]));
                let alerts = leads.filter_map(|lead| self.alerts.led_by(lead));
                let alerts =
                    alerts.filter(|(_, alert)| alert.ended_at.is_none() || alert.has_eased);
                alerts.min_by_key(|(_, alert)| (alert.is_unheard_of(), alert.opened_at))
            };
            if let Some(key) =
                self.alerts.led_by(lead).or_else(inherited).map(|(key, _)| key.clone())
            {
                self.bring_up_to_date(&key, report.clone(), news, now);
            } else {
                let openings = self.openings.add(lead, self.alerts.pace().flap_quiet * 3, now);
                let is_flapping = openings >= FLAPPING_OPENINGS;
                let alert = Alert { is_flapping, ..Alert::new(report.clone(), now) };
                self.alerts.add(self.alerts.free_key(lead), alert);
            }
        }
        released.into_iter().for_each(|lead| self.set_aside(lead, news, now));
        if self.alerts.missed.len() > MOST_MISSED {
            self.put_in_digest(
                &Vec::from_iter(self.alerts.missed.iter().cloned()),
                news.ui_url,
                now,
            );
        }
    }

    fn bring_up_to_date(
        &mut self,
        key: &Name,
        report: Arc<Report>,
        news: &Developments<'_>,
        now: Time,
    ) {
        let acknowledgement = report.finding.acknowledgement();
        let is_same = self.alerts.get(key).is_some_and(|it| {
            it.is_live()
                && it.acknowledgement == acknowledgement
                && it.latest.is_like(&report)
                && (it.told.is_some() || it.latest.finding.held_until == report.finding.held_until)
        });
        let note_endings = |alert: &mut Alert| {
            let announced =
                alert.told.iter().flat_map(|told| told.former.iter().chain([&told.report]));
            let endings = announced.filter_map(|it| news.endings.get_key_value(&it.finding.id));
            alert.endings.extend(Vec::from_iter(endings.map(|(id, it)| (id.clone(), *it))));
        };
        if is_same {
            return self.alerts.touch(key, |alert| {
                note_endings(alert);
                alert.latest = report;
            });
        }
        let decision = report.finding.remediation.as_ref();
        let needs_a_person = decision.is_some_and(|it| it.outcome == Outcome::Failed);
        let mut left = None;
        self.alerts.change(key, |alert| {
            note_endings(alert);
            // The receiver may have closed it, and must hear of it afresh.
            if std::mem::take(&mut alert.was_end_offered) {
                alert.offered_acknowledgement = alert.known_acknowledgement().cloned();
                alert.unacknowledged.extend(alert.told.take().map(|told| told.report));
                alert.opened_at = now;
            }
            alert.acknowledgement = acknowledgement;
            if report.is_worse_than(&alert.latest) {
                alert.refusal = None;
            }
            let has_risen =
                alert.digest.as_ref().is_some_and(|(_, it)| report.finding.severity > *it);
            if has_risen || needs_a_person || report.down().count() > alert.latest.down().count() {
                (left, alert.leaves_digest) = (alert.digest.take(), false);
            }
            let is_down = report.down().next().is_some();
            let began_at = alert.well_since().unwrap_or(now);
            let recovery =
                alert.latest.down().next().map(|_| Recovery { began_at, confirmed_at: now });
            alert.recovery = recovery.or(alert.recovery).filter(|_| !is_down);
            let was_behind =
                alert.told.as_ref().is_some_and(|told| !told.report.is_like(&alert.latest));
            alert.changes = (if was_behind { alert.changes.0 } else { now }, now);
            (alert.latest, alert.ended_at, alert.has_eased) = (report, None, false);
            (alert.muted_by, alert.is_silenced) = (None, false);
        });
        self.note_handover(left.map(|(digest, _)| digest));
    }
}

#[cfg(test)]
impl super::Dispatcher {
    /// Each receiver's live alerts must be those of the incidents that it takes.
    pub fn assert_in_step<'a>(&self, incidents: impl Iterator<Item = &'a Incident>) {
        let incidents = Vec::from_iter(incidents.map(Reports::new));
        for Outbox { route, alerts, .. } in &self.outboxes {
            let reports = incidents.iter().filter_map(|it| it.for_route(route));
            let live = alerts.iter().filter(|(_, alert)| alert.is_live());
            assert_eq!(
                BTreeSet::from_iter(live.map(|(_, alert)| alert.lead().clone())),
                BTreeSet::from_iter(reports.map(|it| it.finding.id.clone())),
                "the alerts of {} are out of step",
                route.key
            );
        }
    }
}
