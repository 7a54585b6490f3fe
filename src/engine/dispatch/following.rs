//! Keeps a receiver's alerts in step with the incidents.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::alert::Alert;
use super::outbox::Outbox;
use super::report::Report;
use crate::engine::detect::Incident;
use crate::model::{FindingId, Name, Outcome, Time};

/// An incident that opens this often within three quiet periods is flapping.
const FLAPPING_OPENINGS: usize = 3;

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

/// Why a finding leads nothing any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    Resolved,
    Folded,
    Silenced,
}

impl Outbox {
    pub(super) fn follow(
        &mut self,
        incidents: &[(&Incident, Arc<Report>)],
        released: &BTreeMap<FindingId, Release>,
        now: Time,
    ) {
        // An incident whose lead has changed goes on under the alert that it already has here.
        let former = released.keys().filter_map(|lead| self.alerts.led_by(lead));
        let former_leads: BTreeMap<FindingId, FindingId> = former
            .filter(|(_, alert)| alert.is_live())
            .flat_map(|(_, it)| it.latest.members.iter().map(|id| (id.clone(), it.lead().clone())))
            .collect();
        for (incident, report) in incidents {
            let own = self.alerts.led_by(&report.finding.id);
            let inherited = || {
                let members = incident.unsilenced().map(|finding| &finding.id);
                let leads = members.flat_map(|id| former_leads.get(id).into_iter().chain([id]));
                let alerts = leads.filter_map(|lead| self.alerts.led_by(lead));
                let alerts = alerts.filter(|(_, alert)| alert.ended_at.is_none());
                alerts.min_by_key(|(_, alert)| (alert.is_unheard_of(), alert.opened_at))
            };
            if let Some(key) = own.or_else(inherited).map(|(key, _)| key.clone()) {
                self.bring_up_to_date(&key, report.clone());
            } else if incident.unsilenced().any(|finding| self.route.objection(finding).is_none()) {
                let lead = &report.finding.id;
                let openings = self.openings.add(lead, self.alerts.pace().flap_quiet * 3, now);
                let is_flapping = openings >= FLAPPING_OPENINGS;
                let alert = Alert { is_flapping, ..Alert::new(report.clone(), now) };
                self.alerts.add(self.alerts.free_key(lead), alert);
            }
        }
        released.iter().for_each(|(lead, &release)| self.set_aside(lead, release, now));
        self.end_empty_digests(now);
    }

    fn bring_up_to_date(&mut self, key: &Name, report: Arc<Report>) {
        if self.alerts.get(key).is_some_and(|it| it.is_live() && it.latest.is_like(&report)) {
            return self.alerts.touch(key, |alert| alert.latest = report);
        }
        let decision = report.finding.remediation.as_ref();
        let needs_a_person = decision.is_some_and(|it| it.outcome == Outcome::Failed);
        self.alerts.change(key, |alert| {
            alert
                .digest
                .take_if(|(_, severity)| report.finding.severity > *severity || needs_a_person);
            (alert.latest, alert.ended_at) = (report, None);
            (alert.is_muted, alert.is_silenced) = (false, false);
        });
    }

    fn set_aside(&mut self, lead: &FindingId, release: Release, now: Time) {
        let (is_open, is_silenced) = (release != Release::Resolved, release == Release::Silenced);
        let found = self.alerts.led_by(lead).filter(|(_, alert)| alert.ended_at.is_none());
        let Some((key, alert)) = found.map(|(key, alert)| (key.clone(), alert)) else { return };
        // What ends while its receiver is down is still owed; what ends within the wait never was.
        // Whatever the watchdog did is owed regardless.
        let is_owed = !is_open
            && alert.digest.is_none()
            && (alert.has_acted() || now >= alert.opened_at + self.route.group_wait);
        if alert.is_unheard_of() && !is_owed {
            self.alerts.remove(&key);
        } else if !is_open {
            self.alerts.change(&key, |alert| alert.ended_at = Some(now));
        } else if !alert.is_muted || alert.is_silenced != is_silenced {
            self.alerts.change(&key, |it| (it.is_muted, it.is_silenced) = (true, is_silenced));
        }
    }
}
