//! Why a finding did or did not reach each receiver.

use serde::{Deserialize, Serialize};

use super::alert::Alert;
use super::outbox::Outbox;
use super::route::Objection;
use super::{Dispatcher, Silences};
use crate::engine::detect::Incident;
use crate::model::{Elapsed, FindingData, Name, NotificationKind, Time};

/// The JSON form is a public interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotificationStatus {
    /// `None` for what holds whatever the receiver.
    pub receiver: Option<Name>,
    pub outcome: NotificationOutcome,
    pub summary: String,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NotificationOutcome {
    Sent,
    Waiting,
    Failing,
    Refused,
    Digested,
    TooBrief,
    Folded,
    Silenced,
    NotRouted,
    RoutedNowhere,
}

impl NotificationStatus {
    fn general(outcome: NotificationOutcome, summary: String) -> Self {
        Self { receiver: None, outcome, summary }
    }
}

impl Dispatcher {
    /// For a finding that has just resolved, ask before [`Self::follow`] forgets it. `lead`
    /// is the one that it is folded into, if that is still open.
    pub fn statuses(
        &self,
        finding: &FindingData,
        lead: Option<&FindingData>,
        incident: Option<&Incident>,
        now: Time,
    ) -> Vec<NotificationStatus> {
        let mut statuses: Vec<NotificationStatus> = silenced(finding, &self.silences)
            .into_iter()
            .chain(folded(finding, lead, now))
            .collect();
        let is_wanted_alone = statuses.is_empty();
        for outbox in self.outboxes.iter().filter(|outbox| !outbox.is_former) {
            let objection = outbox.route.objection(finding);
            let is_seen = outbox.route.objection_to_subject(finding).is_none();
            let leads = incident.into_iter().flat_map(|it| &it.findings).map(|it| &it.id);
            let mut leads = finding.folded_into.iter().chain([&finding.id]).chain(leads);
            let alert =
                leads.find_map(|id| outbox.alerts.led_by(id).filter(|_| is_seen)).map(|(_, it)| it);
            let alert = alert.filter(|it| finding.silenced_by.is_none() || it.told.is_some());
            let (outcome, summary) = match (alert, objection) {
                (Some(alert), _) => outbox.status_of(alert, finding, now),
                (None, Some(objection)) if finding.silenced_by.is_none() => {
                    (NotificationOutcome::NotRouted, outbox.explain(objection, finding))
                }
                _ => continue,
            };
            statuses.push(NotificationStatus {
                receiver: Some(outbox.route.key.clone()),
                outcome,
                summary,
            });
        }
        if self.outboxes.is_empty() && is_wanted_alone {
            let summary = "routed nowhere: no receiver is configured";
            statuses.push(NotificationStatus::general(
                NotificationOutcome::RoutedNowhere,
                summary.into(),
            ));
        } else if !statuses.is_empty()
            && statuses.iter().all(|it| it.outcome == NotificationOutcome::NotRouted)
        {
            let summary = "routed nowhere: no receiver takes it";
            statuses.insert(
                0,
                NotificationStatus::general(NotificationOutcome::RoutedNowhere, summary.into()),
            );
        }
        statuses
    }
}

fn silenced(finding: &FindingData, silences: &Silences) -> Option<NotificationStatus> {
    let id = finding.silenced_by.as_ref()?;
    let terms = silences.get(id).map(|silence| {
        let by = silence.created_by.as_ref().map(|by| format!("{by}: ")).unwrap_or_default();
        format!(" until {} ({by}{})", silence.end(), silence.comment)
    });
    Some(NotificationStatus::general(
        NotificationOutcome::Silenced,
        format!("silenced by {id}{}", terms.as_deref().unwrap_or(", in which it happened")),
    ))
}

fn folded(
    finding: &FindingData,
    lead: Option<&FindingData>,
    now: Time,
) -> Option<NotificationStatus> {
    let id = finding.folded_into.as_ref()?;
    let summary = match lead {
        Some(lead) => format!(
            "folded into {} {id}, which has the same cause: {}",
            lead.label(),
            lead.summary_at(now)
        ),
        None => format!("folded into finding {id}, which had the same cause and has ended"),
    };
    Some(NotificationStatus::general(NotificationOutcome::Folded, summary))
}

impl Outbox {
    fn status_of(
        &self,
        alert: &Alert,
        finding: &FindingData,
        now: Time,
    ) -> (NotificationOutcome, String) {
        let name = &self.route.key;
        let error = self.status.last_error.as_deref().unwrap_or_default();
        let owed =
            alert.next(self.alerts.pace()).filter(|(_, kind)| *kind != NotificationKind::Reminder);
        let wait = Elapsed(self.alerts.pace().group_wait);
        match (&alert.told, owed) {
            _ if alert.digest.is_some() => (
                NotificationOutcome::Digested,
                format!("{name} was over its rate limit, so this went into a digest"),
            ),
            _ if alert.refusal.is_some() => (
                NotificationOutcome::Refused,
                format!("{name} refused it, and the watchdog will try again: {error}"),
            ),
            (_, Some((at, _))) if at <= now && self.is_retrying() => (
                NotificationOutcome::Failing,
                format!("{name} cannot be reached, and the watchdog keeps trying: {error}"),
            ),
            (Some(told), _) => {
                (NotificationOutcome::Sent, format!("{name} was last told at {}", told.at))
            }
            (None, Some((at, _))) if at > now && !finding.is_firing() && !alert.has_acted() => (
                NotificationOutcome::TooBrief,
                format!("not sent to {name}: it ended within the group_wait of {wait}"),
            ),
            (None, Some((at, _))) if at > now && Some(at) == alert.latest.finding.held_until => (
                NotificationOutcome::Waiting,
                format!("{name} will be told by {at}, once more is known of its cause"),
            ),
            (None, Some((at, _))) if at > now => (
                NotificationOutcome::Waiting,
                format!("{name} will be told at {at}, after its group_wait of {wait}"),
            ),
            (None, _) => (NotificationOutcome::Waiting, format!("it is on its way to {name}")),
        }
    }

    fn explain(&self, objection: Objection, finding: &FindingData) -> String {
        let why = match objection {
            Objection::Severity => &format!(
                "its min_severity is {}, and this is {}",
                self.route.min_severity, finding.severity
            ),
            Objection::Rule => "its rules leave this one out",
            Objection::PickedOthers => "the job's meta picks other receivers",
            Objection::NotPicked => "it takes only jobs whose meta picks it",
            Objection::Namespace => "it takes other namespaces",
            Objection::Job => "it takes other jobs",
            Objection::Unlabelled => "its job has not been listed yet",
            Objection::Itself => "the alert is about that receiver",
            Objection::Meta => "it takes jobs with other meta",
        };
        format!("not sent to {}: {why}", self.route.key)
    }
}
