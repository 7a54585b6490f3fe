//! Why Nomad could not be read. The feed retries all of these, since any can pass.

use std::time::Duration;

use crate::model::Blindness;

/// A mistaken `Retry-After` must not blind the watchdog for hours.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String, was_sent: bool },
    #[error("{0}")]
    Forbidden(String),
    #[error("the Nomad cluster has no leader")]
    NoLeader,
    #[error("{path} answered {status}: {text}")]
    Refused { path: String, status: u16, text: String, retry_after: Option<Duration> },
    #[error("{path} did not answer as Nomad does: {cause}")]
    Unreadable { path: String, cause: String },
    #[error("{0}")]
    Stream(String),
    #[error("Nomad's state has gone back, as after a snapshot restore")]
    Restored,
}

impl Error {
    /// Zero unless the answer asked for a wait.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Refused { retry_after: Some(wait), .. } => LONGEST_WAIT.min(*wait),
            _ => Duration::ZERO,
        }
    }

    /// Whether Nomad is away, as opposed to refusing or being mistaken for something else.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable { cause, .. } => !cause.contains("invalid peer certificate"),
            Self::Refused { status, .. } => matches!(status, 404 | 408 | 429 | 500..),
            Self::NoLeader | Self::Stream(_) | Self::Restored => true,
            Self::Forbidden(_) | Self::Unreadable { .. } => false,
        }
    }

    pub fn blindness(&self) -> Blindness {
        match self {
            Self::Unreachable { .. } | Self::Refused { .. } | Self::Unreadable { .. } => {
                Blindness::Unreachable
            }
            Self::Forbidden(_) => Blindness::Forbidden,
            Self::NoLeader => Blindness::NoLeader,
            Self::Stream(_) | Self::Restored => Blindness::Stale,
        }
    }
}
