//! A silence that recurs.

use super::{Matchers, Silence};
use crate::model::{Name, Time, Windows, content_name};

#[derive(Clone, Debug)]
pub struct Maintenance {
    /// Follows from its schedule and matchers, so it is the same after a reload and on every copy.
    pub key: Name,
    pub windows: Windows,
    pub matchers: Matchers,
    pub comment: String,
}

impl Maintenance {
    /// The one that is open, or else the next. Those that start by `ended` are left out.
    pub(super) fn window(&self, ended: Option<Time>, now: Time) -> Option<Silence> {
        let duration = self.windows.duration;
        let starts_at =
            self.windows.start_after((now - duration).max(ended.unwrap_or_default()))?;
        Some(Silence {
            // Each has its own, so that to end one twice does not end the next.
            id: content_name(&(&self.key, starts_at))[..12].into(),
            matchers: self.matchers.clone(),
            comment: self.comment.clone(),
            created_by: None,
            starts_at,
            ends_at: Some(starts_at + duration),
            until_resolved: false,
            incident: None,
        })
    }
}
