//! Why Nomad could not be read. The feed retries all of these, since any can pass.

use crate::model::Blindness;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String, was_sent: bool },
    #[error("{0}")]
    Forbidden(String),
    #[error("the Nomad cluster has no leader")]
    NoLeader,
    #[error("{path} answered {status}: {text}")]
    Refused { path: String, status: u16, text: String },
    #[error("{path} did not answer as Nomad does: {cause}")]
    Unreadable { path: String, cause: String },
    #[error("{0}")]
    Stream(String),
}

impl Error {
    pub fn blindness(&self) -> Blindness {
        match self {
            Self::Unreachable { .. } | Self::Refused { .. } | Self::Unreadable { .. } => {
                Blindness::Unreachable
            }
            Self::Forbidden(_) => Blindness::Forbidden,
            Self::NoLeader => Blindness::NoLeader,
            Self::Stream(_) => Blindness::Stale,
        }
    }
}
