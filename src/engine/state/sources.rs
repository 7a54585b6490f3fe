//! What is read beside the feed, and why any of it cannot be.

use super::Cluster;
use crate::model::{ServersReport, Source, Time, Unread};

impl Cluster {
    /// With since when.
    pub fn unread(&self, source: Source) -> Option<&(Unread, Time)> {
        self.unread.get(&source)
    }

    pub fn is_off(&self, source: Source) -> bool {
        matches!(self.unread(source), Some((Unread::Off, _)))
    }

    pub fn set_unread(&mut self, source: Source, why: Option<Unread>, now: Time) {
        let before = self.unread.remove(&source);
        let has_changed = before.as_ref().map(|(why, _)| why) != why.as_ref();
        let is_unread = why.is_some();
        let since =
            before.filter(|(why, _)| *why != Unread::Off).map_or(now, |(_, at)| at.min(now));
        self.unread.extend(why.map(|why| (source, (why, since))));
        match source {
            _ if !has_changed => {}
            Source::Servers => (self.servers, self.news.servers_changed) = (None, true),
            Source::Consul | Source::NomadChecks => {
                self.consul.take_if(|_| is_unread && source == Source::Consul);
                self.mark_checked(|_| true);
            }
        }
    }

    pub(super) fn apply_servers(&mut self, report: ServersReport, now: Time) {
        self.set_unread(Source::Servers, None, now);
        (self.servers, self.news.servers_changed) = (Some(report), true);
    }
}
