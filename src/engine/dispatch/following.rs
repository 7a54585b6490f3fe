//! Keeps a receiver's alerts in step with the incidents.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::alert::{Alert, Recovery};
use super::outbox::Outbox;
use super::report::{Report, Reports};
use super::route::Objection;
use crate::engine::detect::rules::job_degraded::is_down;
use crate::engine::detect::{Findings, Incident};
use crate::model::{FindingData, FindingId, Message, Name, Outcome, Resolution, Time};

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
    pub endings: &'a BTreeMap<FindingId, Resolution>,
    pub findings: &'a Findings,
    pub ui_url: &'a str,
}

impl Outbox {
    pub(super) fn follow(&mut self, news: &Developments<'_>, now: Time) {
        let incidents = news.incidents.iter().filter(|_| !self.is_former);
        let reports = Vec::from_iter(incidents.filter_map(|it| it.for_route(&self.route)));
        let leads = BTreeSet::from_iter(reports.iter().map(|report| &report.finding.id));
        let released = news.concerned.iter().filter(|id| !leads.contains(*id));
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

    /// The findings in the alerts of `message` for whose sake other alerts are still open.
    pub(super) fn awaited_in(&self, message: &Message) -> Vec<FindingId> {
        let Message::Incidents { notifications, .. } = message else { return Vec::new() };
        let alerts = notifications.iter().filter_map(|it| self.alerts.get(&it.incident));
        let is_awaited = |id: &&FindingId| {
            self.alerts.led_by(id).is_some_and(|(_, it)| it.muted_by.is_some() && !it.is_silenced)
        };
        alerts.flat_map(|it| &it.latest.members).filter(is_awaited).cloned().collect()
    }

    /// What joins an incident during its silence is not told, but must end before the alert does.
    fn take_in_silenced(&mut self, key: &Name, news: &Developments<'_>) {
        let Some(alert) = self.alerts.get(key) else { return };
        let known = BTreeSet::from_iter(alert.latest.findings());
        let leads = known.iter().filter_map(|id| news.findings.get(id)).map(|it| &it.finding);
        let leads = leads.filter(|it| it.silenced_by.is_some() && it.folded_into.is_none());
        let own = BTreeSet::from_iter(
            leads.map(|it| &it.incident_id).chain([&alert.latest.finding.incident_id]).flatten(),
        );
        let joined =
            own.into_iter().filter_map(|id| news.by_occurrence.get(id)).flat_map(|it| &it.findings);
        let joined = joined.filter(|it| it.silenced_by.is_some() && !known.contains(&it.id));
        let joined = Vec::from_iter(joined.map(|it| it.id.clone()));
        if !joined.is_empty() {
            self.alerts
                .change(key, |alert| Arc::make_mut(&mut alert.latest).members.extend(joined));
        }
    }

    /// What it has named as down, also in a message on its way, can go on under another alert.
    fn names_what_is_down(&self, alert: &Alert, findings: &Findings) -> bool {
        let said = alert.told.iter().map(|told| &told.report).chain(&alert.unacknowledged);
        let named = said.chain([&alert.latest]).flat_map(|report| report.down());
        let mut open = named.filter_map(|id| Some(&*findings.get(id)?.finding));
        open.any(|it| is_down(it) && self.route.objection(it).is_none())
    }

    /// For a finding that leads nothing here any more. Its alert stays open for as long as any of
    /// its findings is one that the receiver takes.
    fn set_aside(&mut self, lead: &FindingId, news: &Developments<'_>, now: Time) {
        let found = self.alerts.led_by(lead).filter(|(_, alert)| alert.ended_at.is_none());
        let Some(key) = found.map(|(key, _)| key.clone()) else { return };
        self.take_in_silenced(&key, news);
        let Some(alert) = self.alerts.get(&key) else { return };
        let open = alert.latest.findings().filter_map(|id| Some(&*news.findings.get(id)?.finding));
        // Findings about events outlast the incident that told of them.
        let has_lapsed = open.clone().any(|finding| finding.incident_id.is_none());
        let open = open.filter(|finding| finding.incident_id.is_some());
        let has_own_alert = |id| self.alerts.led_by(id).is_some_and(|(other, _)| *other != key);
        let is_down_elsewhere = self.names_what_is_down(alert, news.findings);
        let is_back = !is_down_elsewhere
            && alert.latest.down().any(|id| news.endings.get(id) == Some(&Resolution::Recovered));
        // Muted for the sake of what a storm has taken in, it would go on saying that work is down.
        let is_slight = |it: &FindingData| {
            let is_taken_in = it.folded_into.is_some() && it.silenced_by.is_none();
            it.severity < self.route.min_severity
                || (is_back && is_taken_in && it.severity < alert.latest.finding.severity)
        };
        let has_slight = open.clone().any(is_slight);
        // What another alert has told is no reason to keep this one open about a lead that is over.
        let has_moved = |finding: &FindingData| {
            let other = finding.folded_into.as_ref().and_then(|lead| self.alerts.led_by(lead));
            finding.id != alert.latest.finding.id
                && other.is_some_and(|(other, it)| *other != key && it.has_told_of(finding))
        };
        let has_any_moved = open.clone().any(has_moved);
        let taken = open.filter(|finding| {
            matches!(self.route.objection(finding), None | Some(Objection::Unlabelled))
                && !has_own_alert(&finding.id)
                && !has_moved(finding)
                && !is_slight(finding)
        });
        if let Some(finding) = taken.min_by_key(|it| (it.silenced_by.is_some(), it.id != *lead)) {
            let state = (
                Some(finding.id.clone()),
                finding.silenced_by.is_some(),
                finding.acknowledgement(),
            );
            // A digest that has told of it stays open through its silence.
            let digest = alert.digest.as_ref().map(|(digest, _)| digest.clone());
            let is_told = digest
                .as_ref()
                .and_then(|it| self.alerts.get(it))
                .is_some_and(|it| !it.is_unheard_of());
            if alert.is_unheard_of() && !(state.1 && is_told) {
                self.alerts.remove(&key);
                self.note_handover(digest);
            } else if (alert.muted_by.clone(), alert.is_silenced, alert.acknowledgement.clone())
                != state
            {
                self.alerts.change(&key, |alert| {
                    (alert.muted_by, alert.is_silenced, alert.acknowledgement) = state
                });
            }
            return;
        }
        // With neither, it is the routing that has changed.
        let endings = alert.latest.findings().filter_map(|id| news.endings.get(id));
        let is_replaced = (has_any_moved && !(is_back && has_slight)) || is_down_elsewhere;
        let resolution = endings
            .copied()
            .chain(is_replaced.then_some(Resolution::Gone))
            .chain(has_lapsed.then_some(Resolution::Expired))
            .max()
            .unwrap_or(Resolution::Unwatched);
        let has_eased = resolution != Resolution::Unwatched && has_slight && !is_replaced;
        // What ends while its receiver is down is still owed; what ends within the wait never was.
        // Whatever the watchdog did is owed regardless.
        let is_owed = alert.digest.is_none()
            && (alert.has_acted() || now >= alert.opened_at + self.route.group_wait);
        if let Some((digest, _)) = &alert.digest {
            self.note_end(&digest.clone(), &alert.clone(), resolution, now);
        }
        if self.alerts.get(&key).is_some_and(Alert::is_unheard_of) && !is_owed {
            self.alerts.remove(&key);
        } else {
            self.alerts.change(&key, |alert| {
                alert.end(resolution, now);
                alert.has_eased = has_eased;
            });
        }
    }
}
