//! One incident as one receiver knows it. The difference from how it now stands is what is owed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::digest::{DIGEST, Missed};
use super::report::Report;
use crate::engine::detect::rules::job_degraded::is_down;
use crate::model::{
    Acknowledgement, FindingData, FindingId, Name, Notification, NotificationKind, Resolution,
    Severity, Time,
};

pub const MOST_UNACKNOWLEDGED: usize = 8;

#[derive(Clone, Debug)]
pub struct Alert {
    pub opened_at: Time,
    pub ended_at: Option<Time>,
    /// Counts once it has ended.
    pub resolution: Resolution,
    /// It ended here as what is left of the incident is too slight for the receiver.
    pub has_eased: bool,
    pub latest: Arc<Report>,
    /// When `latest` first, and last, came to differ from what was told.
    pub changes: (Time, Time),
    /// Its groups that were down all run again. It is kept until that is told.
    pub recovery: Option<Recovery>,
    pub told: Option<Told>,
    /// How its earlier leads ended.
    pub endings: BTreeMap<FindingId, Resolution>,
    /// Who has taken it on. That is known also while it is muted, and for a digest.
    pub acknowledgement: Option<Acknowledgement>,
    /// One that the receiver may have, though it has not said so.
    pub offered_acknowledgement: Option<Acknowledgement>,
    /// One that a pager has taken for an alert that it has not confirmed.
    pub early_acknowledgement: Option<Acknowledgement>,
    /// It has been sent, so the receiver may have it even with no answer on record.
    pub was_offered: bool,
    /// What the receiver may have in that way.
    pub unacknowledged: Vec<Arc<Report>>,
    /// Likewise for its end.
    pub was_end_offered: bool,
    /// It is about to be sent. The ledger takes that for `was_offered`, so that one save serves a
    /// whole queue.
    pub is_queued: bool,
    /// When the receiver last turned it down, and how often. A reload or restart clears this.
    pub refusal: Option<(Time, u32)>,
    /// It was in a message that was refused, and may be why.
    pub goes_alone: bool,
    /// A digest speaks for it, unless it gets worse than it then was.
    pub digest: Option<(Name, Severity)>,
    /// Its digest speaks for it only until it has been sent by itself.
    pub leaves_digest: bool,
    /// For a digest.
    pub missed: Missed,
    /// The open finding that it waits for, while that is silenced or told under another alert.
    pub muted_by: Option<FindingId>,
    /// It is muted for the first of those reasons.
    pub is_silenced: bool,
    /// It keeps coming back, so its end is held until it has stayed away.
    pub is_flapping: bool,
    /// The number of the save that has, or will have, its last change.
    pub changed_in: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Recovery {
    pub began_at: Time,
    pub confirmed_at: Time,
}

#[derive(Clone, Debug)]
pub struct Told {
    pub report: Arc<Report>,
    pub at: Time,
    /// Notifications so far, reminders left out.
    pub count: u32,
    pub worst: (Severity, usize),
    /// Every group that it has been told is down.
    pub down: BTreeSet<FindingId>,
    /// Former leads that the receiver still takes to be firing.
    pub former: Vec<Arc<Report>>,
    pub reference: Option<String>,
    pub acknowledgement: Option<Acknowledgement>,
}

pub fn gravity(report: &Report) -> (Severity, usize) {
    (report.finding.severity, report.weight)
}

impl Alert {
    pub fn new(latest: Arc<Report>, now: Time) -> Self {
        Self {
            opened_at: now,
            ended_at: None,
            resolution: Resolution::Expired,
            has_eased: false,
            acknowledgement: latest.finding.acknowledgement(),
            offered_acknowledgement: None,
            early_acknowledgement: None,
            latest,
            changes: (now, now),
            recovery: None,
            told: None,
            endings: BTreeMap::new(),
            was_offered: false,
            unacknowledged: Vec::new(),
            was_end_offered: false,
            is_queued: false,
            refusal: None,
            goes_alone: false,
            digest: None,
            leaves_digest: false,
            missed: Missed::default(),
            muted_by: None,
            is_silenced: false,
            is_flapping: false,
            changed_in: 0,
        }
    }

    /// The finding that it follows.
    pub fn lead(&self) -> &FindingId {
        self.muted_by.as_ref().unwrap_or(&self.latest.finding.id)
    }

    /// Whether it follows an open incident.
    pub fn is_live(&self) -> bool {
        self.ended_at.is_none() && self.muted_by.is_none() && !self.is_digest()
    }

    /// The receiver has certainly not heard of it.
    pub fn is_unheard_of(&self) -> bool {
        self.told.is_none() && !self.was_offered
    }

    /// Whether the receiver has it open, and as no less than this member of its incident.
    pub fn has_told_of(&self, member: &FindingData) -> bool {
        let covers = |Told { report, .. }: &Told| {
            report.finding.severity >= member.severity
                && (!is_down(member) || report.down().any(|id| *id == member.id))
        };
        self.is_live()
            && self.latest.members.contains(&member.id)
            && self.told.as_ref().is_some_and(covers)
    }

    /// Since when its trouble has been over. `latest` stands still while it is muted.
    pub fn well_since(&self) -> Option<Time> {
        let unconfirmed = self.latest.well_since.filter(|_| self.muted_by.is_none());
        self.recovery.map(|it| it.began_at).or(unconfirmed)
    }

    pub fn has_acted(&self) -> bool {
        self.latest.finding.remediation.as_ref().is_some_and(|decision| decision.outcome.is_news())
    }

    /// What the receiver has, or may have, of an acknowledgement.
    pub fn known_acknowledgement(&self) -> Option<&Acknowledgement> {
        let told = self.told.as_ref().and_then(|told| told.acknowledgement.as_ref());
        self.offered_acknowledgement.as_ref().or(told)
    }

    pub fn is_digest(&self) -> bool {
        *self.latest.finding.rule == *DIGEST
    }

    pub fn waits_in_digest(&self) -> bool {
        self.digest.is_some() && !self.leaves_digest
    }

    pub fn end(&mut self, resolution: Resolution, now: Time) {
        (self.ended_at, self.resolution, self.digest) = (Some(now), resolution, None);
    }

    /// What a notification of that kind says.
    pub fn report_for(&self, kind: NotificationKind) -> &Arc<Report> {
        // A refresh must not bring in what is held back.
        let is_held = self.muted_by.is_some() || self.ended_at.is_some();
        let told = self.told.as_ref().map(|told| &told.report);
        let repeats = match kind {
            NotificationKind::Opened | NotificationKind::Changed => false,
            NotificationKind::Resolved => true,
            NotificationKind::Reminder => is_held,
            NotificationKind::Acknowledged => {
                is_held || told.is_some_and(|told| !told.is_like(&self.latest))
            }
        };
        // A ledger of version 1 has words whose spans stand still.
        let is_dated = |told: &Report| {
            self.latest.finding.summary.has_span() && !told.finding.summary.has_span()
        };
        told.filter(|told| repeats && !(told.is_like(&self.latest) && is_dated(told)))
            .unwrap_or(&self.latest)
    }

    pub fn notification(
        &self,
        key: &Name,
        kind: NotificationKind,
        is_open: impl Fn(&FindingId) -> bool,
        now: Time,
    ) -> Notification {
        let (ended_at, report) = (self.ended_at.unwrap_or(now), self.report_for(kind));
        let recovery = self.recovery.filter(|_| report.down().next().is_some());
        let mut finding = report.finding.at(recovery.map_or(ended_at, |it| it.began_at));
        if kind == NotificationKind::Resolved {
            finding = report.finding.at(self.well_since().unwrap_or(ended_at));
            let last_words = finding.summary.clone();
            finding = finding.resolved(ended_at, self.resolution);
            if self.has_eased {
                let severity = finding.severity;
                finding.summary = format!(
                    "no longer {severity}, but a smaller problem remains; earlier: {last_words}"
                );
            } else if self.is_digest() {
                finding.summary =
                    "the incidents in this digest have ended, or have been sent one by one".into();
            }
        }
        finding.set_acknowledgement(self.acknowledgement.as_ref());
        let previous = self.told.as_ref().map(|told| &told.report);
        let announced = self.told.iter().flat_map(|told| &told.former).chain(previous);
        let has_ended = |id: &FindingId| {
            *id != finding.id
                && kind != NotificationKind::Acknowledged
                && (kind == NotificationKind::Resolved || !is_open(id))
        };
        let ended = announced.filter(|it| has_ended(&it.finding.id)).map(|it| {
            // An earlier lead can be the smaller problem that remains.
            let remains = self.has_eased && is_open(&it.finding.id);
            let otherwise = if remains { Resolution::Gone } else { self.resolution };
            let resolution = self.endings.get(&it.finding.id).copied().unwrap_or(otherwise);
            it.finding.at(ended_at).resolved(ended_at, resolution)
        });
        let superseded = previous.into_iter().chain(&self.unacknowledged).map(|it| {
            let mut finding = it.finding.at(ended_at);
            finding.set_acknowledgement(self.known_acknowledgement());
            finding
        });
        Notification {
            incident: key.clone(),
            kind,
            is_worse: previous.is_some_and(|previous| report.is_worse_than(previous)),
            superseded: superseded.collect(),
            ended: ended.collect(),
            reference: self.told.as_ref().and_then(|told| told.reference.clone()),
            finding,
        }
    }

    pub fn offer(&mut self, report: &Arc<Report>, kind: NotificationKind) {
        if self.acknowledgement.as_ref().is_some_and(|it| self.known_acknowledgement() != Some(it))
        {
            self.offered_acknowledgement.clone_from(&self.acknowledgement);
        }
        if kind == NotificationKind::Acknowledged {
            return;
        }
        (self.was_offered, self.was_end_offered) = (true, kind == NotificationKind::Resolved);
        self.unacknowledged.retain(|it| !it.is_like(report));
        self.unacknowledged.truncate(MOST_UNACKNOWLEDGED);
        self.unacknowledged.push(report.clone());
    }

    /// Records that the receiver has `report`, which is what `sent` said.
    pub fn confirm(
        &mut self,
        sent: &Notification,
        report: Arc<Report>,
        reference: Option<String>,
        now: Time,
    ) {
        if sent.kind == NotificationKind::Acknowledged {
            self.goes_alone = false;
            let taken = sent.finding.acknowledgement();
            return match &mut self.told {
                Some(told) => (told.acknowledgement, self.offered_acknowledgement) = (taken, None),
                None => self.early_acknowledgement = taken,
            };
        }
        self.early_acknowledgement = None;
        let is_acknowledged = sent.finding.acknowledged_by.is_some();
        self.offered_acknowledgement.take_if(|_| !is_acknowledged);
        (self.refusal, self.goes_alone, self.digest, self.leaves_digest) =
            (None, false, None, false);
        (self.unacknowledged, self.changes.0) = (Vec::new(), now);
        self.recovery.take_if(|_| report.down().next().is_none());
        let before = self.told.take();
        let mut down = before.as_ref().map(|told| told.down.clone()).unwrap_or_default();
        down.extend(report.down().cloned());
        let mut former = Vec::new();
        if let Some(before) = &before {
            former.extend(before.former.iter().chain([&before.report]).cloned());
            former.retain(|it| {
                let id = &it.finding.id;
                *id != report.finding.id && sent.ended.iter().all(|ended| ended.id != *id)
            });
        }
        self.endings.retain(|id, _| sent.ended.iter().all(|ended| ended.id != *id));
        self.told = Some(Told {
            down,
            at: now,
            count: before.as_ref().map_or(0, |told| told.count)
                + u32::from(sent.kind != NotificationKind::Reminder),
            worst: before
                .as_ref()
                .map_or(gravity(&report), |told| told.worst.max(gravity(&report))),
            acknowledgement: before
                .as_ref()
                .and_then(|told| told.acknowledgement.clone())
                .filter(|_| is_acknowledged),
            reference: reference.or(before.and_then(|told| told.reference)),
            report,
            former,
        });
    }
}
