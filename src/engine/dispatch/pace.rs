//! What a receiver is owed next about an incident, and from when.

use std::time::Duration;

use super::ReceiverClass;
use super::alert::{Alert, Told, gravity};
use crate::engine::detect::{LASTING, Rule};
use crate::model::{NotificationKind, Resolution, Time};

/// After this many notifications, further changes are flapping unless they are a new worst, or
/// take back that it had eased. The next easing still waits.
const PROMPT_NOTIFICATIONS: u32 = 4;
/// Nodes drop out one by one, so what was lost is told once that has been still for the first of
/// these, and no later than the second.
const SETTLING: (Duration, Duration) = (Duration::from_secs(10), Duration::from_mins(2));
/// Jobs that go down one after another share a notification.
const DOWN_INTERVAL: Duration = Duration::from_secs(30);
/// A refusal can be mended at the receiver, as by unarchiving a channel. The rest doubles.
const REFUSAL_REST: (Duration, Duration) = (Duration::from_mins(1), Duration::from_hours(1));
const DIGEST_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub class: ReceiverClass,
    pub group_wait: Duration,
    pub repeat_interval: Option<Duration>,
    pub flap_quiet: Duration,
    /// Another process may be speaking for everything else.
    pub only_blindness: bool,
}

impl Alert {
    pub fn next(&self, pace: Pace) -> Option<(Time, NotificationKind)> {
        let (at, kind) = self.next_unless_refused(pace)?;
        let rested = self.refusal.map(|(at, count)| {
            at + (REFUSAL_REST.0 * 2u32.pow(count.min(10)) / 2).min(REFUSAL_REST.1)
        });
        Some((rested.map_or(at, |rested| rested.max(at)), kind))
    }

    fn next_unless_refused(&self, pace: Pace) -> Option<(Time, NotificationKind)> {
        if pace.only_blindness && self.latest.finding.rule != Rule::WatchdogBlind {
            return None;
        }
        let Some(told) = &self.told else {
            // The receiver may have it, and then needs to hear of its end. A page would also go on
            // escalating, and a pager drops the acknowledgement of one that it does not have.
            if self.is_silenced {
                let may_escalate = pace.class == ReceiverClass::Pager && self.was_offered;
                let owed = self
                    .acknowledgement
                    .as_ref()
                    .filter(|it| may_escalate && self.early_acknowledgement.as_ref() != Some(it));
                let acknowledged = owed.map(|_| (self.opened_at, NotificationKind::Acknowledged));
                return self.ended_at.map(|at| (at, NotificationKind::Resolved)).or(acknowledged);
            }
            let wait = if self.is_digest() { Duration::ZERO } else { pace.group_wait };
            let at = self.latest.finding.held_until.unwrap_or_default().max(self.opened_at + wait);
            return (!self.waits_in_digest()).then_some((at, NotificationKind::Opened));
        };
        let is_muted = self.muted_by.is_some();
        // That would open again what the leader has ended, and this copy may never come back.
        let may_repeat = !(pace.only_blindness && pace.class == ReceiverClass::Expiring);
        let reminder = pace
            .repeat_interval
            .filter(|_| may_repeat)
            .map(|interval| (told.at + interval, NotificationKind::Reminder));
        // Or it would expire, and seem to have recovered.
        let refresh = reminder.filter(|_| pace.class == ReceiverClass::Expiring);
        // An action, a first outage, or the incidents in a digest, must be told even if it is only
        // to end them.
        let went_down = told.down.is_empty() && self.latest.down().next().is_some();
        let is_behind = (self.is_digest() && self.latest.weight > told.report.weight)
            || ((went_down || self.latest.has_acted_since(&told.report)) && !is_muted);
        if let Some(ended_at) = self.ended_at.filter(|_| !is_behind) {
            let may_return = self.is_flapping && self.resolution <= Resolution::Recovered;
            let hold = if may_return { pace.flap_quiet } else { Duration::ZERO };
            let end = (ended_at + hold, NotificationKind::Resolved);
            return refresh.filter(|_| may_return).into_iter().chain([end]).min();
        }
        // An incident that another took in can still have a page of its own that escalates, also
        // behind a webhook.
        let may_escalate = matches!(pace.class, ReceiverClass::Pager | ReceiverClass::Program);
        let may_acknowledge =
            self.ended_at.is_none() && (!is_muted || self.is_silenced || may_escalate);
        let acknowledged = self
            .acknowledgement
            .as_ref()
            .filter(|it| may_acknowledge && told.acknowledgement.as_ref() != Some(it))
            .map(|_| (told.at, NotificationKind::Acknowledged));
        if is_muted {
            return acknowledged.or(refresh);
        }
        let change = match self.is_digest() {
            true => self.next_of_digest(told),
            false => self.next_change(told, pace),
        };
        let (reminder, handed_back) = match self.acknowledgement {
            Some(_) => (refresh, None),
            None => (reminder, self.known_acknowledgement().map(|_| told.at)),
        };
        let change = handed_back.or(change).map(|at| (at, NotificationKind::Changed));
        [change, acknowledged, reminder].into_iter().flatten().min()
    }

    fn next_of_digest(&self, told: &Told) -> Option<Time> {
        let is_worst = self.latest.finding.severity > told.worst.0;
        // Its first count is often of one, while a burst is still coming in.
        let is_filling =
            told.count < PROMPT_NOTIFICATIONS && self.latest.weight > told.report.weight;
        let hold = match (is_worst, is_filling) {
            (true, _) => Duration::ZERO,
            (_, true) => SETTLING.0,
            _ => DIGEST_INTERVAL,
        };
        (!self.latest.is_like(&told.report)).then_some(told.at + hold)
    }

    fn next_change(&self, told: &Told, pace: Pace) -> Option<Time> {
        let (latest, (first_change, last_change)) = (&self.latest, self.changes);
        let is_prompt = told.count < PROMPT_NOTIFICATIONS
            || gravity(latest) > told.worst
            || latest.finding.severity > told.report.finding.severity;
        let damped = told.at + if is_prompt { Duration::ZERO } else { pace.flap_quiet };
        let changed_at = self.recovery.map_or(first_change, |it| it.confirmed_at);
        let lasted = damped.max(changed_at + pace.flap_quiet / LASTING);

        let acted = latest.has_acted_since(&told.report).then_some(told.at);
        let went_down = latest
            .down()
            .any(|id| !told.down.contains(id))
            .then(|| told.at + if told.down.is_empty() { Duration::ZERO } else { DOWN_INTERVAL });
        let is_down_again = told
            .report
            .extent
            .as_ref()
            .is_some_and(|last| latest.down().any(|id| !last.down.contains(id)));
        let down_again = is_down_again.then(|| told.at + pace.flap_quiet / LASTING);
        let is_worse = latest.is_worse_than(&told.report);
        let is_level = latest.finding.severity == told.report.finding.severity;
        // To people who know that it is down, another name for that is no news.
        let is_renamed =
            pace.class.is_read_by_people() && !is_worse && told.report.down().next().is_some();
        let is_covered = is_level
            && (went_down.is_some() || (is_renamed && latest.extent == told.report.extent));
        let changed = (!is_covered && (is_worse || latest.is_news_after(&told.report)))
            .then_some(if pace.class.is_read_by_people() && !is_worse { lasted } else { damped });
        let hashes = latest.extent.as_ref().zip(told.report.extent.as_ref());
        let has_grown = hashes.is_some_and(|(now, then)| now.hash != then.hash)
            && latest.nodes >= told.report.nodes.max(1)
            && latest.finding.rule == told.report.finding.rule;
        let grown = has_grown.then(|| {
            let settled = (last_change + SETTLING.0).min(first_change + SETTLING.1);
            if latest.nodes > told.report.nodes { settled } else { settled.max(damped) }
        });
        let shrunk = (latest.extent != told.report.extent).then_some(lasted);
        // It is back as it was told, but the receiver may have heard otherwise since.
        let is_in_doubt = latest.is_like(&told.report)
            && self.unacknowledged.iter().any(|it| !it.is_like(latest));
        [is_in_doubt.then_some(damped), acted, went_down, down_again, changed, grown, shrunk]
            .into_iter()
            .flatten()
            .min()
    }
}
