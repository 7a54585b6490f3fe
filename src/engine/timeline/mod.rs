//! The recent events of each job, for people to read. No rule depends on it, and it is there when
//! the history is not.

mod wording;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use self::wording::entries;
use super::dispatch::NotificationOutcome;
use super::event::Event;
use super::state::{Change, Cluster};
use crate::model::{EntryKind, JobKey, Time, TimelineEntry};

/// Shared out among the jobs, within the two bounds below.
const ENTRIES_KEPT: usize = 200_000;
const FEWEST_PER_JOB: usize = 16;
const MOST_PER_JOB: usize = 200;
/// Like events further apart than this are told apart.
const RUN_GAP: Duration = Duration::from_mins(10);

/// By job, with children under their parent. A timeline ends with its job.
#[derive(Debug, Default)]
pub struct Timelines {
    pub since: Time,
    by_job: BTreeMap<JobKey, Timeline>,
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// Oldest first.
    pub entries: VecDeque<TimelineEntry>,
    pub dropped: u64,
}

impl Timeline {
    fn add(&mut self, entry: TimelineEntry, limit: usize) {
        if let Some(run) = self.run_of(&entry) {
            run.count += entry.count;
            run.last_at = run.last_at.max(entry.at);
            // A listing brings them in any order.
            if entry.at < run.at {
                run.at = entry.at;
                self.entries.make_contiguous().sort_by_key(|it| it.at);
            }
            return;
        }
        while self.entries.len() >= limit {
            self.entries.pop_front();
            self.dropped += 1;
        }
        let position = self.entries.partition_point(|other| other.at <= entry.at);
        self.entries.insert(position, entry);
    }

    /// A change to the job ends a run, since what follows may be its doing.
    fn run_of(&mut self, entry: &TimelineEntry) -> Option<&mut TimelineEntry> {
        let repeats = matches!(
            entry.kind,
            EntryKind::Restart | EntryKind::Failure | EntryKind::Replacement | EntryKind::Run
        ) || entry.cause.as_deref() == Some(NotificationOutcome::Failing.into());
        let is_change = |kind| matches!(kind, EntryKind::Version | EntryKind::Scale);
        let since_change =
            self.entries.iter_mut().rev().take_while(|other| repeats && !is_change(other.kind));
        since_change
            .filter(|other| other.at <= entry.at + RUN_GAP && entry.at <= other.last_at + RUN_GAP)
            .find(|other| other.summary == entry.summary)
    }
}

/// Makes a timeline of entries from the history, which are given oldest first.
pub fn condense(entries: impl IntoIterator<Item = TimelineEntry>) -> Vec<TimelineEntry> {
    let mut timeline = Timeline::default();
    entries.into_iter().for_each(|entry| timeline.add(entry, MOST_PER_JOB));
    timeline.entries.into()
}

impl Timelines {
    pub fn of(&self, family: &JobKey) -> Option<&Timeline> {
        self.by_job.get(family)
    }

    pub fn record(
        &mut self,
        event: &Event,
        entries: &[(Option<JobKey>, TimelineEntry)],
        cluster: &Cluster,
    ) {
        if let Event::Cluster(Change::Gone(job)) = event {
            self.by_job.remove(job);
        }
        let limit = (ENTRIES_KEPT / self.by_job.len().max(1)).clamp(FEWEST_PER_JOB, MOST_PER_JOB);
        for (job, entry) in entries {
            if let Some(family) =
                job.as_ref().map(JobKey::family).filter(|it| cluster.families().contains_key(it))
            {
                self.by_job.entry(family).or_default().add(entry.clone(), limit);
            }
        }
    }
}
