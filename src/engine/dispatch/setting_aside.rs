//! Mutes or ends an alert whose finding leads no incident for the receiver any more.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::alert::{Alert, Recovery};
use super::following::Developments;
use super::outbox::Outbox;
use super::route::Objection;
use crate::engine::detect::Findings;
use crate::engine::detect::rules::job_degraded::is_down;
use crate::model::{FindingData, FindingId, Message, Name, Resolution, Severity, Time};

enum Fate<'a> {
    /// It waits for this finding, which is silenced or told under another alert.
    Muted(&'a FindingData),
    Ended {
        resolution: Resolution,
        has_eased: bool,
    },
}

impl Outbox {
    /// Its alert stays open for as long as any of its findings is one that the receiver takes.
    pub(super) fn set_aside(&mut self, lead: &FindingId, news: &Developments<'_>, now: Time) {
        let found = self.alerts.led_by(lead).filter(|(_, alert)| alert.ended_at.is_none());
        let Some(key) = found.map(|(key, _)| key.clone()) else { return };
        self.take_in_silenced(&key, news);
        let Some(alert) = self.alerts.get(&key) else { return };
        match self.fate(&key, alert, news) {
            Fate::Muted(finding) => self.mute(&key, finding, news.findings, now),
            Fate::Ended { resolution, has_eased } => {
                self.end_alert(&key, resolution, has_eased, now)
            }
        }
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

    fn fate<'a>(&self, key: &Name, alert: &Alert, news: &Developments<'a>) -> Fate<'a> {
        let open = alert.latest.findings().filter_map(|id| Some(&*news.findings.get(id)?.finding));
        // Findings about events outlast the incident that told of them.
        let has_lapsed = open.clone().any(|finding| finding.incident_id.is_none());
        let open = open.filter(|finding| finding.incident_id.is_some());
        let has_own_alert = |id| self.alerts.led_by(id).is_some_and(|(other, _)| other != key);
        let is_down_elsewhere =
            still_down(alert, news.findings).any(|it| self.route.objection(it).is_none());
        let was_down_at = outdated_severity(alert, news.findings);
        // Muted for the sake of what a storm has taken in, it would go on saying that work is down.
        let is_slight = |it: &FindingData| {
            it.severity < self.route.min_severity
                || (it.folded_into.is_some() && Some(it.severity) < was_down_at)
        };
        // What another alert has told is no reason to keep this one open about a lead that is over.
        let known_lead = alert.told.as_ref().map_or(&alert.latest, |told| &told.report);
        let has_moved = |finding: &FindingData| {
            let other = finding.folded_into.as_ref().and_then(|lead| self.alerts.led_by(lead));
            finding.id != known_lead.finding.id
                && other.is_some_and(|(other, it)| other != key && it.has_told_of(finding))
        };
        let taken = open.clone().filter(|finding| {
            matches!(self.route.objection(finding), None | Some(Objection::Unlabelled))
                && !has_own_alert(&finding.id)
                && !has_moved(finding)
                && !is_slight(finding)
        });
        let awaited = taken.min_by_key(|it| (it.silenced_by.is_some(), it.id != *alert.lead()));
        if let Some(finding) = awaited {
            return Fate::Muted(finding);
        }
        let (is_back, has_slight) = (was_down_at.is_some(), open.clone().any(is_slight));
        let is_replaced = is_down_elsewhere
            || open.clone().any(|it| has_moved(it) && !(is_back && is_slight(it)));
        // How the outage ended is not kept, if that was earlier.
        let is_taken_in =
            |it: &FindingData| it.folded_into.is_some() && self.route.objection(it).is_none();
        let has_gone_back = is_back && open.clone().any(|it| is_taken_in(it) && is_slight(it));
        // With none of these, it is the routing that has changed.
        let resolution = (alert.latest.findings().filter_map(|id| news.endings.get(id)).copied())
            .chain(is_replaced.then_some(Resolution::Gone))
            .chain((has_lapsed || has_gone_back).then_some(Resolution::Expired))
            .max()
            .unwrap_or(Resolution::Unwatched);
        let has_eased = resolution != Resolution::Unwatched && !is_replaced && has_slight;
        Fate::Ended { resolution, has_eased }
    }

    fn mute(&mut self, key: &Name, awaited: &FindingData, findings: &Findings, now: Time) {
        self.alerts.touch(key, |alert| {
            let recovery = alert.recovery.unwrap_or(Recovery { began_at: now, confirmed_at: now });
            alert.recovery = outdated_severity(alert, findings).map(|_| recovery);
        });
        let Some(alert) = self.alerts.get(key) else { return };
        // A silence can part its own lead from the rest. People answer it by that lead's ID, and one
        // that is yet to be told would be opened in that lead's words.
        let lead = findings.get(&alert.latest.finding.id).map(|it| &*it.finding);
        let silenced_lead = lead.filter(|it| it.silenced_by.is_some());
        let is_silenced =
            awaited.silenced_by.is_some() || (silenced_lead.is_some() && alert.told.is_none());
        let answered = silenced_lead.filter(|_| is_silenced).and_then(|it| it.acknowledgement());
        let state = (Some(awaited.id.clone()), is_silenced, awaited.acknowledgement().or(answered));
        // A digest that has told of it stays open through its silence.
        let digest = alert.digest.as_ref().map(|(digest, _)| digest.clone());
        let is_told = digest
            .as_ref()
            .and_then(|it| self.alerts.get(it))
            .is_some_and(|it| !it.is_unheard_of());
        if alert.is_unheard_of() && !(is_silenced && is_told) {
            self.alerts.remove(key);
            self.note_handover(digest);
        } else if (alert.muted_by.clone(), alert.is_silenced, alert.acknowledgement.clone())
            != state
        {
            self.alerts.change(key, |alert| {
                (alert.muted_by, alert.is_silenced, alert.acknowledgement) = state
            });
        }
    }

    fn end_alert(&mut self, key: &Name, resolution: Resolution, has_eased: bool, now: Time) {
        let Some(alert) = self.alerts.get(key) else { return };
        // What ends while its receiver is down is still owed; what ends within the wait never was.
        // Whatever the watchdog did is owed regardless.
        let is_owed = alert.digest.is_none()
            && (alert.has_acted() || now >= alert.opened_at + self.route.group_wait);
        if let Some((digest, _)) = &alert.digest {
            self.note_end(&digest.clone(), &alert.clone(), resolution, now);
        }
        if self.alerts.get(key).is_some_and(Alert::is_unheard_of) && !is_owed {
            self.alerts.remove(key);
        } else {
            self.alerts.change(key, |alert| {
                alert.end(resolution, now);
                alert.has_eased = has_eased;
            });
        }
    }
}

/// What it has named as down, also in a message on its way, and still is.
fn still_down<'a>(alert: &Alert, findings: &'a Findings) -> impl Iterator<Item = &'a FindingData> {
    let said = alert.told.iter().map(|told| &told.report).chain(&alert.unacknowledged);
    let named = said.chain([&alert.latest]).flat_map(|report| report.down());
    named.filter_map(|id| Some(&*findings.get(id)?.finding)).filter(|it| is_down(it))
}

/// The severity at which it says that work is down, if all of that has ceased to be so.
fn outdated_severity(alert: &Alert, findings: &Findings) -> Option<Severity> {
    let said = alert.told.iter().map(|told| &told.report).chain([&alert.latest]);
    let outages = said.filter(|report| report.down().next().is_some());
    let severity = outages.map(|report| report.finding.severity).max();
    severity.filter(|_| still_down(alert, findings).next().is_none())
}
