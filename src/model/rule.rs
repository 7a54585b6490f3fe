//! The names of the rules and their reasons. They are a public interface: add, never rename.

use serde::{Deserialize, Serialize};

/// In the order in which they explain each other: of two findings with one cause, that of the
/// earlier rule speaks for both.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rule {
    WatchdogBlind,
    NodeStuck,
    RestartStorm,
    DeploymentStalled,
    DeploymentFailed,
    CrashLoop,
    PeriodicMissed,
    AllocationStuck,
    JobDegraded,
    UnexpectedReplacement,
    UnexpectedRestart,
    /// Not a rule: it marks a notification that stands for many.
    Digest,
    /// Not a rule: it marks the alert that `doctor` sends.
    Test,
}

impl Rule {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().filter(|&rule| rule < Self::Digest)
    }

    pub fn reasons(self) -> &'static [&'static str] {
        const RESTARTS: [&str; 10] = [
            "crash",
            "oom",
            "health_check",
            "start_failure",
            "unknown",
            "template",
            "vault",
            "identity",
            "not_restored",
            "mixed",
        ];
        match self {
            Self::WatchdogBlind => &["unreachable", "forbidden", "stale", "no_leader"],
            Self::Test => &["doctor"],
            Self::Digest => &["rate_limit"],
            Self::NodeStuck => {
                &["left_ineligible", "drain_stalled", "lost_mid_drain", "down", "flapping"]
            }
            Self::RestartStorm => &RESTARTS,
            Self::DeploymentStalled => &[
                "canary_wedged",
                "overdue",
                "promotion_missed",
                "unplaced",
                "no_progress",
                "awaiting_promotion",
                "paused",
                "blocked",
            ],
            Self::DeploymentFailed => &["rolled_back", "not_rolled_back", "rollback_loop"],
            Self::CrashLoop => &RESTARTS[..5],
            Self::PeriodicMissed => &["overlap_blocked", "not_launched"],
            Self::AllocationStuck => &["pending", "not_stopping", "duplicate"],
            Self::JobDegraded => &["below_count", "none_running", "system_missing"],
            Self::UnexpectedReplacement => &["failed", "node_lost", "preempted", "no_spec_change"],
            Self::UnexpectedRestart => &RESTARTS[..9],
        }
    }
}
