//! Whether what is known of the cluster may be trusted.

use std::time::Duration;

use super::Cluster;
use crate::model::{Sight, Time};

/// After so long out of sight, Nomad may have collected the evidence that something ended.
const EVIDENCE_LASTS: Duration = Duration::from_hours(1);
/// Checks are not asked about while the cluster is out of sight.
const CHECKS_LAST: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Visibility {
    feed: Sight,
    /// Set while another process may have become the leader.
    doubt: Option<Sight>,
    pub blind_since: Option<Time>,
    pub clear_since: Time,
    /// Earlier answers about checks are out of date.
    pub(super) checks_from: Time,
    /// When a list last brought something.
    pub last_page_at: Option<Time>,
    pub(super) last_seen_at: Time,
    /// Whether there has ever been a whole view.
    pub has_seen: bool,
}

impl Default for Visibility {
    fn default() -> Self {
        Self {
            feed: Sight::Clear,
            doubt: None,
            blind_since: None,
            clear_since: Time::default(),
            checks_from: Time::default(),
            last_page_at: None,
            last_seen_at: Time::default(),
            has_seen: true,
        }
    }
}

impl Visibility {
    pub fn sight(&self) -> &Sight {
        self.doubt.as_ref().unwrap_or(&self.feed)
    }

    pub fn leap(&mut self, by: Duration) {
        let times = self.blind_since.iter_mut().chain(&mut self.last_page_at);
        times.chain([&mut self.last_seen_at]).for_each(|at| *at = *at + by);
    }

    pub fn is_clear(&self) -> bool {
        *self.sight() == Sight::Clear
    }
}

impl Cluster {
    pub fn set_doubt(&mut self, why: Option<Sight>, now: Time) {
        self.change_sight(now, |visibility| visibility.doubt = why);
    }

    pub(super) fn set_sight(&mut self, sight: Sight, now: Time) {
        self.change_sight(now, |visibility| visibility.feed = sight);
    }

    /// For when it is another process's to report.
    pub fn disown_blindness(&mut self) {
        (self.visibility.blind_since, self.news.sight_changed) = (None, true);
    }

    fn change_sight(&mut self, now: Time, change: impl FnOnce(&mut Visibility)) {
        let Self { visibility, news, .. } = self;
        let before = visibility.sight().clone();
        change(visibility);
        if *visibility.sight() == before {
            return;
        }
        news.sight_changed = true;
        if visibility.is_clear() {
            news.was_long_blind |= visibility.last_seen_at + EVIDENCE_LASTS < now;
            if visibility.last_seen_at + CHECKS_LAST < now {
                (visibility.checks_from, news.checks_outdated) = (now, true);
            }
            (visibility.blind_since, visibility.has_seen) = (None, true);
            visibility.clear_since = now;
        } else {
            visibility.blind_since.get_or_insert(now);
            news.was_blind = true;
        }
    }
}
