//! One incident as one receiver knows it. The difference from how it now stands is what is owed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::findings::OpenFindings;
use crate::model::{
    Finding, FindingId, FindingState, Name, Notification, NotificationKind, Rule, Severity, Time,
};

/// After this many notifications, further changes are flapping unless they are a new worst.
const PROMPT_NOTIFICATIONS: u32 = 4;
/// Nodes drop out one by one, so how many there are is told once the count has had time to settle.
const SPREAD_INTERVAL: Duration = Duration::from_mins(2);
/// A refusal holds up no other incident, and can be mended at the receiver, as by unarchiving a channel.
const REFUSAL_REST: Duration = Duration::from_hours(1);
const DIGEST_INTERVAL: Duration = Duration::from_mins(1);

/// Stored in the ledger as it is: a field can be added with a default, and none changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub lead: FindingId,
    /// The incident's other findings, any of which can carry it on when the lead resolves.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub members: BTreeSet<FindingId>,
    pub opened_at: Time,
    pub ended_at: Option<Time>,
    pub latest: Account,
    pub told: Option<Told>,
    /// It has been sent, so the receiver may have it even with no acknowledgement on record.
    #[serde(default)]
    pub was_offered: bool,
    /// When the receiver last turned it down. A reload or restart clears this.
    #[serde(skip)]
    pub refused_at: Option<Time>,
    /// A digest speaks for it, unless it gets worse than it then was.
    pub digest: Option<(Name, Severity)>,
    /// For a digest: how many incidents of each rule it stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub digested: BTreeMap<Rule, usize>,
    /// It is silenced, or was folded into another incident after it had been told.
    #[serde(default)]
    pub is_muted: bool,
    /// It keeps coming back, so its end is held until it has stayed away.
    #[serde(default)]
    pub is_flapping: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub finding: Arc<Finding>,
    /// A rise is news: the kinds of critical trouble in an incident, or the incidents in a digest.
    pub weight: usize,
    #[serde(default)]
    pub nodes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Told {
    pub account: Account,
    pub at: Time,
    /// Notifications so far, reminders left out.
    pub count: u32,
    pub worst: (Severity, usize),
    /// Former leads that the receiver still takes to be firing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Arc<Finding>>,
    pub reference: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub group_wait: Duration,
    pub repeat_interval: Option<Duration>,
    pub flap_quiet: Duration,
    /// Another process may be speaking for everything else.
    pub only_blindness: bool,
}

impl Account {
    fn gravity(&self) -> (Severity, usize) {
        (self.finding.severity, self.weight)
    }

    fn has_acted_since(&self, earlier: &Self) -> bool {
        // Not by time, which the ledger rounds.
        let [now, then] = [self, earlier].map(|account| account.finding.remediation.as_ref());
        now.is_some_and(|now| {
            now.outcome.is_news() && then.is_none_or(|then| then.summary != now.summary)
        })
    }

    pub fn is_news_after(&self, earlier: &Self) -> bool {
        self.finding.rule != earlier.finding.rule
            || self.finding.differs_from(&earlier.finding)
            || self.weight > earlier.weight
            || self.has_acted_since(earlier)
    }
}

impl Thread {
    pub fn new(latest: Account, now: Time) -> Self {
        Self {
            lead: latest.finding.id.clone(),
            members: BTreeSet::new(),
            opened_at: now,
            ended_at: None,
            latest,
            told: None,
            was_offered: false,
            refused_at: None,
            digest: None,
            digested: BTreeMap::new(),
            is_muted: false,
            is_flapping: false,
        }
    }

    /// The receiver has certainly not heard of it.
    pub fn is_unheard_of(&self) -> bool {
        self.told.is_none() && !self.was_offered
    }

    pub fn has_acted(&self) -> bool {
        self.latest.finding.remediation.as_ref().is_some_and(|decision| decision.outcome.is_news())
    }

    pub fn is_digest(&self) -> bool {
        self.latest.finding.rule == Rule::Digest
    }

    /// What the receiver is owed next, and from when.
    pub fn next(&self, pace: Pace) -> Option<(Time, NotificationKind)> {
        let (at, kind) = self.next_unless_refused(pace)?;
        Some((self.refused_at.map_or(at, |refused_at| at.max(refused_at + REFUSAL_REST)), kind))
    }

    fn next_unless_refused(&self, pace: Pace) -> Option<(Time, NotificationKind)> {
        if pace.only_blindness && self.latest.finding.rule != Rule::WatchdogBlind {
            return None;
        }
        let Some(told) = &self.told else {
            let wait = if self.is_digest() { Duration::ZERO } else { pace.group_wait };
            return self
                .digest
                .is_none()
                .then_some((self.opened_at + wait, NotificationKind::Opened));
        };
        let reminder =
            pace.repeat_interval.map(|interval| (told.at + interval, NotificationKind::Reminder));
        // An action, or the incidents in a digest, must be told even if it is only to end them.
        let is_behind = (self.is_digest() && self.latest.weight > told.account.weight)
            || (self.latest.has_acted_since(&told.account) && !self.is_muted);
        if let Some(ended_at) = self.ended_at.filter(|_| !is_behind) {
            let hold = if self.is_flapping { pace.flap_quiet } else { Duration::ZERO };
            // Alertmanager would let it expire during the hold.
            let reminder = reminder.filter(|_| self.is_flapping && !self.is_muted);
            return reminder
                .into_iter()
                .chain([(ended_at + hold, NotificationKind::Resolved)])
                .min();
        }
        if self.is_muted {
            return None;
        }
        let change = self.latest.is_news_after(&told.account).then(|| {
            let hold = if self.is_digest() && self.latest.finding.severity <= told.worst.0 {
                DIGEST_INTERVAL
            } else if told.count < PROMPT_NOTIFICATIONS
                || self.latest.gravity() > told.worst
                || self.latest.has_acted_since(&told.account)
            {
                Duration::ZERO
            } else {
                pace.flap_quiet
            };
            (told.at + hold, NotificationKind::Changed)
        });

        let has_spread = self.latest.nodes > told.account.nodes.max(1);
        let settling =
            if told.count < PROMPT_NOTIFICATIONS { SPREAD_INTERVAL } else { pace.flap_quiet };
        let spread = has_spread.then_some((told.at + settling, NotificationKind::Changed));
        change.into_iter().chain(spread).chain(reminder).min()
    }

    pub fn notification(
        &self,
        key: &Name,
        kind: NotificationKind,
        open: &OpenFindings,
        now: Time,
    ) -> Notification {
        let resolved = |finding: &Finding| Finding {
            state: FindingState::Resolved,
            resolved_at: Some(self.ended_at.unwrap_or(now)),
            ..finding.clone()
        };
        let previous = self.told.as_ref().map(|told| &told.account.finding);
        let finding = match previous.filter(|_| kind == NotificationKind::Resolved) {
            Some(previous) => resolved(previous),
            None => Finding::clone(&self.latest.finding),
        };
        let announced = self.told.iter().flat_map(|told| &told.former).chain(previous);
        let has_ended = |id: &FindingId| {
            *id != finding.id && (kind == NotificationKind::Resolved || open.get(id).is_none())
        };
        Notification {
            incident: key.clone(),
            kind,
            previous: previous.map(|previous| Finding::clone(previous)),
            ended: announced
                .filter(|lead| has_ended(&lead.id))
                .map(|lead| resolved(lead))
                .collect(),
            reference: self.told.as_ref().and_then(|told| told.reference.clone()),
            finding,
        }
    }

    /// Records that the receiver has `account`, which is what `sent` said.
    pub fn acknowledge(
        &mut self,
        sent: &Notification,
        account: Account,
        reference: Option<String>,
        now: Time,
    ) {
        self.refused_at = None;
        let before = self.told.take();
        let mut former = Vec::new();
        if let Some(before) = &before {
            former.extend(before.former.iter().chain([&before.account.finding]).cloned());
            former.retain(|lead| {
                lead.id != account.finding.id && sent.ended.iter().all(|ended| ended.id != lead.id)
            });
        }
        self.told = Some(Told {
            at: now,
            count: before.as_ref().map_or(0, |told| told.count)
                + u32::from(sent.kind != NotificationKind::Reminder),
            worst: before
                .as_ref()
                .map_or(account.gravity(), |told| told.worst.max(account.gravity())),
            reference: reference.or(before.and_then(|told| told.reference)),
            account,
            former,
        });
    }
}
