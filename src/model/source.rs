//! What some rules need beside the feed, and why it may be lacking.

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    NomadChecks,
    Consul,
    Servers,
}

/// It holds until the source is next read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unread {
    /// By the configuration.
    Off,
    Forbidden(Name),
    Failed(Name),
}

/// The JSON form is a public interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unjudged {
    pub rule: &'static str,
    pub detail: String,
}
