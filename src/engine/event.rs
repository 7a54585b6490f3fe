//! The one stream of what happens. Timelines, traces, the audit trail, logs and the API's live feed
//! all read it, and nothing else reconstructs the past.

use std::sync::Arc;

use super::detect::{AcknowledgementChange, IncidentChange, NearMiss, Subject};
use super::dispatch::{DeliveryOutcome, NotificationStatus};
use super::state::Change;
use crate::model::{Decision, FindingData, KillSwitchEntry, Message, Name};

#[derive(Clone, Debug)]
pub enum Event {
    /// A job's new version, a deployment's step, a restart, a replacement or a run's end.
    Cluster(Change),
    /// It opened, resolved, or changed its reason, trigger or severity.
    Finding {
        subject: Subject,
        finding: Arc<FindingData>,
    },
    NearMiss(NearMiss),
    /// It opened, ended, or changed its lead or severity.
    Incident(IncidentChange),
    Acknowledgement(AcknowledgementChange),
    /// One attempt to tell a receiver.
    Notification {
        receiver: Name,
        message: Message,
        outcome: DeliveryOutcome,
    },
    /// How a finding that has just resolved had stood with a receiver.
    Closing {
        finding: Arc<FindingData>,
        status: NotificationStatus,
    },
    Decision(Decision),
    KillSwitch(KillSwitchEntry),
    /// For the operator, and no finding: a mistake in a job's meta, or a record that was skipped.
    Warning(String),
}
