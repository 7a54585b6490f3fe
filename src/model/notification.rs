//! What a receiver is told, before any receiver's own format.

use serde::{Deserialize, Serialize};

use super::{Finding, Name, Time};

#[derive(Clone, Debug)]
pub enum Message {
    /// `id` stays the same for every attempt, also by a later process.
    Incidents {
        id: String,
        notifications: Vec<Notification>,
    },
    Change(ChangeEvent),
}

impl Message {
    pub fn notifications(&self) -> &[Notification] {
        match self {
            Self::Incidents { notifications, .. } => notifications,
            Self::Change(_) => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Notification {
    /// The same from an incident's first notification to its last, whichever finding leads it.
    pub incident: Name,
    pub kind: NotificationKind,
    /// The leading finding, at the incident's severity and with the others as evidence.
    pub finding: Finding,
    /// It is more severe than the receiver was last told, or it reaches further.
    pub is_worse: bool,
    /// The earlier states of the incident that the receiver has, or may have.
    pub superseded: Vec<Finding>,
    /// Findings that led the incident in earlier notifications and have since resolved.
    pub ended: Vec<Finding>,
    /// What the receiver answered earlier to name its own message, if it does that.
    pub reference: Option<String>,
}

impl Notification {
    /// The receiver has it as acknowledged, or may have, and it no longer is: it got worse, came
    /// back or was handed back. A pager must ring again.
    pub fn ends_acknowledgement(&self) -> bool {
        self.finding.is_firing()
            && self.finding.acknowledged_by.is_none()
            && self.superseded.iter().any(|it| it.acknowledged_by.is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NotificationKind {
    Opened,
    Changed,
    Resolved,
    Reminder,
    /// Someone has taken it on. It follows an opening, and says nothing else that is new.
    Acknowledged,
}

/// Something that happened and pages nobody.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeEvent {
    pub at: Time,
    pub namespace: Option<Name>,
    pub job: Option<Name>,
    pub summary: String,
    pub url: String,
}
