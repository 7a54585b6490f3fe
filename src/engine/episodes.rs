//! Recent restarts and replacements, gathered into runs that each make one finding.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::cluster::{CauseKind, Replacement, ReplacementKind, Restart};
use crate::model::{JobKey, Name, Time};

const EVENTS_KEPT: usize = 32;

/// By job, with children under their parent.
#[derive(Debug, Default)]
pub struct Episodes(BTreeMap<JobKey, JobEpisodes>);

#[derive(Debug, Default)]
pub struct JobEpisodes {
    /// By group and task.
    pub restarts: BTreeMap<(Name, Name), Episode<Restart>>,
    /// By group.
    pub replacements: BTreeMap<Name, Episode<Replacement>>,
}

/// Events with no long quiet between them.
#[derive(Debug)]
pub struct Episode<T> {
    pub started_at: Time,
    pub total: u64,
    /// Oldest first, each with the time at which it was noticed. Quiet counts from then, so
    /// that what happened while the watchdog was blind is still reported.
    recent: VecDeque<(Time, T)>,
}

impl<T> Episode<T> {
    fn new(started_at: Time) -> Self {
        Self { started_at, total: 0, recent: VecDeque::new() }
    }

    fn push(&mut self, event: T, count: u32, now: Time) {
        self.total += u64::from(count);
        if self.recent.len() == EVENTS_KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back((now, event));
    }

    /// Returns whether any event is left.
    fn expire(&mut self, now: Time, quiet: Duration) -> bool {
        self.recent.retain(|(noticed_at, _)| *noticed_at + quiet > now);
        !self.recent.is_empty()
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.recent.iter().map(|(_, event)| event)
    }

    pub fn oldest_noticed_at(&self) -> Time {
        self.recent.front().map_or(self.started_at, |(noticed_at, _)| *noticed_at)
    }
}

impl Episodes {
    /// Keeps what nobody asked for, and returns the jobs concerned.
    pub fn record(
        &mut self,
        restarts: Vec<Restart>,
        replacements: Vec<Replacement>,
        now: Time,
    ) -> Vec<JobKey> {
        let mut jobs = Vec::new();
        for restart in
            restarts.into_iter().filter(|restart| restart.cause.kind() != CauseKind::Operator)
        {
            let job = restart.place.job.family();
            let episodes = &mut self.0.entry(job.clone()).or_default().restarts;
            let task = (restart.place.group.clone(), restart.task.clone());
            let count = restart.count;
            episodes
                .entry(task)
                .or_insert_with(|| Episode::new(restart.at))
                .push(restart, count, now);
            jobs.push(job);
        }
        for replacement in replacements {
            use ReplacementKind::{Drain, JobUpdate, Operator};
            if matches!(replacement.cause.kind(), JobUpdate | Drain | Operator) {
                continue;
            }
            let job = replacement.place.job.family();
            let episodes = &mut self.0.entry(job.clone()).or_default().replacements;
            let group = replacement.place.group.clone();
            episodes.entry(group).or_insert_with(|| Episode::new(replacement.at)).push(
                replacement,
                1,
                now,
            );
            jobs.push(job);
        }
        jobs
    }

    pub fn expire(&mut self, job: &JobKey, job_exists: bool, now: Time, quiet: Duration) {
        let Some(episodes) = self.0.get_mut(job) else { return };
        episodes.restarts.retain(|_, episode| episode.expire(now, quiet));
        episodes.replacements.retain(|_, episode| episode.expire(now, quiet));
        if !job_exists || (episodes.restarts.is_empty() && episodes.replacements.is_empty()) {
            self.0.remove(job);
        }
    }

    pub fn of(&self, job: &JobKey) -> Option<&JobEpisodes> {
        self.0.get(job)
    }
}
