//! What this process is at the moment.

use tokio::sync::mpsc;

use super::Call;
use crate::http::Advertisement;

#[derive(Clone)]
pub enum Role {
    /// It has not yet learned who leads, or cannot reach the lock.
    Undecided,
    Standby {
        leader: Option<Advertisement>,
    },
    Leader(mpsc::Sender<Call>),
}
