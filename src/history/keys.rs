//! The numbers under which things are stored. They are in users' databases, so none may change.

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{EntryKind, PastEvent, Severity};

pub const HOUR: i64 = 3_600_000_000_000;
pub const DAY: i64 = 24 * HOUR;

pub fn key(text: &str) -> i64 {
    xxh3_64(text.as_bytes()).cast_signed()
}

/// A node has no namespace.
pub fn subject(cluster: &str, namespace: &str, name: &str) -> i64 {
    key(&[cluster, namespace, name].join("\0"))
}

pub fn rank(severity: Severity) -> i64 {
    match severity {
        Severity::Info => 1,
        Severity::Warning => 2,
        Severity::Critical => 3,
    }
}

/// What an event counts as in a report.
#[derive(Clone, Copy, Debug, strum::FromRepr)]
#[repr(i64)]
pub enum Measure {
    RestartAfterCrash = 1,
    OtherRestart = 2,
    FinalCrash = 3,
    GoodDeployment = 4,
    FailedDeployment = 5,
    GoodRun = 6,
    FailedRun = 7,
}

impl Measure {
    pub fn of(event: &PastEvent) -> Option<Self> {
        Some(match (event.entry.kind, event.entry.cause.as_deref()?) {
            (EntryKind::Restart, "operator") | (EntryKind::Run, "stopped") => return None,
            (EntryKind::Restart, "template" | "vault" | "identity" | "not_restored") => {
                Self::OtherRestart
            }
            (EntryKind::Restart, _) => Self::RestartAfterCrash,
            (EntryKind::Failure, _) => Self::FinalCrash,
            (EntryKind::Deployment, "successful") => Self::GoodDeployment,
            (EntryKind::Deployment, "failed") => Self::FailedDeployment,
            (EntryKind::Run, "succeeded") => Self::GoodRun,
            (EntryKind::Run, _) => Self::FailedRun,
            _ => return None,
        })
    }
}
