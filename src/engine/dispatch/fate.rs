//! Why a finding did or did not reach each receiver.

use serde::{Deserialize, Serialize};

use super::Router;
use super::outbox::Outbox;
use super::route::Objection;
use super::thread::Thread;
use crate::engine::findings::OpenFindings;
use crate::engine::state::Cluster;
use crate::model::{Elapsed, Finding, FindingId, Name, NotificationKind, Time};

/// The JSON form is a public interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fate {
    /// `None` for what holds whatever the receiver.
    pub receiver: Option<Name>,
    pub outcome: FateKind,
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
pub enum FateKind {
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

impl Fate {
    fn general(outcome: FateKind, summary: String) -> Self {
        Self { receiver: None, outcome, summary }
    }
}

impl Router {
    /// For a finding that has just resolved, ask before [`Self::follow`] forgets it.
    pub fn fates(
        &self,
        finding: &Finding,
        open: &OpenFindings,
        cluster: &Cluster,
        now: Time,
    ) -> Vec<Fate> {
        let lead = finding.folded_into.as_ref().unwrap_or(&finding.id);
        let mut fates: Vec<Fate> =
            silenced(finding, open).into_iter().chain(folded(finding, open)).collect();
        let is_wanted_alone = fates.is_empty();
        for outbox in &self.outboxes {
            let objection = outbox.route.objection(finding, cluster, &self.routes);
            let thread = outbox.thread_of(lead);
            let thread = thread.filter(|it| finding.silenced_by.is_none() || it.told.is_some());
            let (outcome, summary) = match (thread, objection) {
                (Some(thread), _) => outbox.fate_of(thread, finding, now),
                (None, Some(objection)) if finding.silenced_by.is_none() => {
                    (FateKind::NotRouted, outbox.explain(objection, finding))
                }
                _ => continue,
            };
            fates.push(Fate { receiver: Some(outbox.route.key.clone()), outcome, summary });
        }
        if self.outboxes.is_empty() && is_wanted_alone {
            let summary = "routed nowhere: no receiver is configured";
            fates.push(Fate::general(FateKind::RoutedNowhere, summary.into()));
        } else if !fates.is_empty() && fates.iter().all(|it| it.outcome == FateKind::NotRouted) {
            let summary = "routed nowhere: no receiver takes it";
            fates.insert(0, Fate::general(FateKind::RoutedNowhere, summary.into()));
        }
        fates
    }
}

fn silenced(finding: &Finding, open: &OpenFindings) -> Option<Fate> {
    let id = finding.silenced_by.as_ref()?;
    let silence = open.silences().iter().find(|silence| silence.id == *id);
    let terms = silence.map(|silence| {
        let by = silence.created_by.as_ref().map(|by| format!("{by}: ")).unwrap_or_default();
        format!(" until {} ({by}{})", silence.ends_at, silence.comment)
    });
    Some(Fate::general(
        FateKind::Silenced,
        format!("silenced by {id}{}", terms.unwrap_or_default()),
    ))
}

fn folded(finding: &Finding, open: &OpenFindings) -> Option<Fate> {
    let id = finding.folded_into.as_ref()?;
    let summary = match open.get(id) {
        Some(lead) => format!(
            "folded into {} {id}, which speaks for their one cause: {}",
            lead.label(),
            lead.summary
        ),
        None => format!("folded into finding {id}, which spoke for their one cause and has ended"),
    };
    Some(Fate::general(FateKind::Folded, summary))
}

impl Outbox {
    fn thread_of(&self, lead: &FindingId) -> Option<&Thread> {
        let key = self.inherited_keys.get(lead).map_or(lead.as_str(), |key| key);
        self.threads.get(key).filter(|thread| thread.lead == *lead)
    }

    fn fate_of(&self, thread: &Thread, finding: &Finding, now: Time) -> (FateKind, String) {
        let name = &self.route.key;
        let error = self.status.last_error.as_deref().unwrap_or_default();
        let owed = thread.next(self.pace).filter(|(_, kind)| *kind != NotificationKind::Reminder);
        let wait = Elapsed(self.pace.group_wait);
        match (&thread.told, owed) {
            _ if thread.digest.is_some() => (
                FateKind::Digested,
                format!("{name} was over its rate limit, so a digest speaks for it"),
            ),
            _ if thread.refused_at.is_some() => {
                (FateKind::Refused, format!("{name} refused it, and will be asked again: {error}"))
            }
            (_, Some((at, _))) if at <= now && self.is_retrying() => {
                (FateKind::Failing, format!("{name} cannot be reached, and is retried: {error}"))
            }
            (Some(told), _) => (FateKind::Sent, format!("{name} was last told at {}", told.at)),
            (None, Some((at, _))) if at > now && !finding.is_firing() && !thread.has_acted() => (
                FateKind::TooBrief,
                format!("not sent to {name}: it ended within the group_wait of {wait}"),
            ),
            (None, Some((at, _))) if at > now => (
                FateKind::Waiting,
                format!("{name} will be told at {at}, after its group_wait of {wait}"),
            ),
            (None, _) => (FateKind::Waiting, format!("it is on its way to {name}")),
        }
    }

    fn explain(&self, objection: Objection, finding: &Finding) -> String {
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
            Objection::Meta => "it takes jobs with other meta",
        };
        format!("not sent to {}: {why}", self.route.key)
    }
}
