//! Why a finding ended.

use serde::{Deserialize, Serialize};

/// Of several, the greatest speaks for all, so that good news is never made up.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Resolution {
    /// It has been quiet for long enough.
    Expired,
    /// The work was seen working again. Only this is good news.
    Recovered,
    /// It was stopped, purged or replaced.
    Gone,
    /// It is no longer visible, or its rule no longer reports it. It may well go on.
    Unwatched,
}

impl Resolution {
    pub fn title(self) -> &'static str {
        match self {
            Self::Recovered => "Resolved",
            Self::Expired => "Gone quiet",
            Self::Gone => "Stopped or replaced",
            Self::Unwatched => "No longer watched",
        }
    }

    /// What goes before the last summary.
    pub fn preface(self) -> &'static str {
        match self {
            Self::Recovered => "recovered; earlier: ",
            Self::Expired => "gone quiet; earlier: ",
            Self::Gone => "stopped or replaced; earlier: ",
            Self::Unwatched => "no longer watched, and may go on: ",
        }
    }
}
