//! How each batch job's runs have ended. It outlasts what Nomad collects, and the process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use crate::engine::state::{Counters, End, Place, RunEnd, RunOutcome, UnplacedRun};
use crate::model::{Changes, Id, JobKey, Name, Reader, Table, Time, content_name};

const DURATIONS_KEPT: usize = 32;
/// The ledger rounds times down to this.
pub const PRECISION: Duration = Duration::from_millis(1);

/// By job, with children under their parent.
#[derive(Debug, Default)]
pub struct Runs {
    by_job: BTreeMap<JobKey, JobRuns>,
    /// Successes wait for a save that has another cause, since a listing brings them again.
    unsaved: BTreeSet<JobKey>,
    pub is_unsaved: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRuns {
    /// At most one, and for a sysbatch job one more for each node.
    pub failing: Vec<Failing>,
    pub last_success: Option<Time>,
    /// When the latest of the runs that succeeded began.
    succeeded_from: Option<Time>,
    pub last_duration: Option<Duration>,
    /// Of the latest successes, in seconds.
    durations: VecDeque<u64>,
    pub first_began_at: Option<Time>,
    last_ended_at: Time,
    /// A failure takes a moment to settle, in which a later success can be saved.
    last_failed_at: Time,
    /// What an earlier process had counted: of the other ends, and of the failures.
    #[serde(skip)]
    inherited_to: [Time; 2],
    /// When the last were added, when the oldest of those began, and how it ended.
    #[serde(skip)]
    just_ended: Option<(Time, Time, RunOutcome)>,
    /// Nomad has shown this process a run, and so all that came after that one.
    #[serde(skip)]
    pub is_current: bool,
    #[serde(skip)]
    pub counters: Option<Counters<{ RunOutcome::COUNT }>>,
}

/// Failed runs with no recovery between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failing {
    /// For a sysbatch run that was placed.
    pub on: Option<Id>,
    pub since: Time,
    pub failures: u64,
    /// With those that succeeded.
    pub runs: u64,
    pub last: EndedRun,
    /// Of later runs than the last failure.
    pub successes: u64,
    /// When the latest of those began.
    pub succeeded_from: Option<Time>,
    /// The most that have come between two failures.
    pub longest_gap: u64,
    /// Its finding has ended. It is kept to tell a job that fails now and then.
    pub is_over: bool,
    /// If that is how it ended, it is kept in case the clock is set back to before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expired_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndedRun {
    pub job: JobKey,
    /// Tells a child's parent from a later job of the same name.
    pub parent_index: Option<u64>,
    /// `None` if it was never placed.
    #[serde(flatten)]
    pub part: Option<Part>,
    #[serde(skip)]
    pub is_per_node: bool,
    pub end: End,
    pub began_at: Time,
    pub at: Time,
}

/// The allocation that decided a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub group: Name,
    pub allocation: Id,
    pub node: Id,
}

impl From<&RunEnd> for EndedRun {
    fn from(run: &RunEnd) -> Self {
        let RunEnd { place, is_per_node, end, began_at, at } = run.clone();
        let Place { job, group, allocation, node } = place;
        let part = Some(Part { group, allocation, node });
        Self { job, parent_index: None, part, is_per_node, end, began_at, at }
    }
}

impl From<&UnplacedRun> for EndedRun {
    fn from(run: &UnplacedRun) -> Self {
        let UnplacedRun { job, end, at } = run.clone();
        Self { job, parent_index: None, part: None, is_per_node: false, end, began_at: at, at }
    }
}

impl EndedRun {
    pub fn node(&self) -> Option<&Id> {
        self.part.as_ref().map(|it| &it.node)
    }

    /// Whether its parent has been purged, and another registered at `index`.
    pub fn is_of_other_parent(&self, index: Option<u64>) -> bool {
        self.parent_index.zip(index).is_some_and(|(own, other)| own != other)
    }
}

impl JobRuns {
    /// The longest recent success, and how many that is of.
    pub fn longest_success(&self) -> Option<(Duration, usize)> {
        Some((Duration::from_secs(*self.durations.iter().max()?), self.durations.len()))
    }

    /// When the oldest of the runs that ended at `now` began, if it succeeded.
    pub fn just_succeeded(&self, now: Time) -> Option<Time> {
        let (at, began_at, outcome) = self.just_ended?;
        (at == now && outcome == RunOutcome::Succeeded).then_some(began_at)
    }

    /// Returns whether a failure has begun, gone on or been followed by its first success.
    fn add(&mut self, run: EndedRun) -> bool {
        let (on, outcome) = (run.node().filter(|_| run.is_per_node).cloned(), run.end.outcome());
        if run.at >= self.last_ended_at {
            (self.last_ended_at, self.last_duration) = (run.at, Some(run.at.since(run.began_at)));
        }
        self.first_began_at = self.first_began_at.into_iter().chain([run.began_at]).min();
        // Each dispatch is work of its own. Otherwise, a run that began later stands for the earlier.
        let is_dispatched = run.job.is_dispatched();
        // A run on any node follows one that found none.
        let is_followed = |it: &Failing| it.on == on || it.on.is_none();
        if outcome == RunOutcome::Succeeded {
            self.last_success = self.last_success.max(Some(run.at));
            self.succeeded_from = self.succeeded_from.max(Some(run.began_at));
            self.durations.push_back(run.at.since(run.began_at).as_secs());
            self.durations.drain(..self.durations.len().saturating_sub(DURATIONS_KEPT));
            let is_later = |last: &EndedRun| {
                // A part that is rescheduled by hand goes on with the same run.
                let is_same = run.job == last.job && run.at > last.at;
                is_same || (run.began_at > last.began_at && (run.at >= last.at || !is_dispatched))
            };
            let mut is_first = false;
            for failing in
                self.failing.iter_mut().filter(|it| is_followed(it) && is_later(&it.last))
            {
                (failing.runs, failing.successes) = (failing.runs + 1, failing.successes + 1);
                failing.succeeded_from = failing.succeeded_from.max(Some(run.began_at));
                is_first |= failing.successes == 1;
            }
            return is_first;
        }
        if outcome.is_failure() {
            self.last_failed_at = self.last_failed_at.max(run.at);
        }
        let is_outdated =
            !is_dispatched && on.is_none() && self.succeeded_from > Some(run.began_at);
        if !outcome.is_failure() || is_outdated {
            return false;
        }
        let earlier = self.failing.extract_if(.., |it| is_followed(it));
        let earlier = earlier.filter(|it| !it.last.is_of_other_parent(run.parent_index));
        let earlier = earlier.min_by_key(|it| it.since);
        let longest_gap = earlier.as_ref().map_or(0, |it| it.longest_gap.max(it.successes));
        let goes_on = |it: &Failing| !it.is_over && (is_dispatched || it.successes == 0);
        let (since, failures, runs) = earlier
            .filter(goes_on)
            .map_or((run.at, 0, 0), |it| (it.since.min(run.at), it.failures, it.runs));
        self.failing.push(Failing {
            on,
            since,
            failures: failures + 1,
            runs: runs + 1,
            last: run,
            successes: 0,
            succeeded_from: None,
            longest_gap,
            is_over: false,
            expired_at: None,
        });
        true
    }
}

impl Runs {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let records = ledger.all::<(JobKey, JobRuns)>(Table::Runs).into_iter();
        let inherit = |(_, (key, runs)): (_, (JobKey, JobRuns))| {
            let inherited_to = [runs.last_ended_at, runs.last_failed_at].map(|at| at + PRECISION);
            (key, JobRuns { inherited_to, ..runs })
        };
        Self { by_job: records.map(inherit).collect(), ..Self::default() }
    }

    pub fn save(&mut self, changes: Option<&mut Changes>) {
        self.is_unsaved = false;
        let unsaved = std::mem::take(&mut self.unsaved);
        let Some(changes) = changes else { return };
        for key in unsaved {
            changes.set(Table::Runs, &content_name(&key), self.by_job.get_key_value(&key));
        }
    }

    /// Only what ended after `watched_from` is counted for the metrics.
    pub fn add(&mut self, run: EndedRun, watched_from: Time, now: Time) {
        let family = run.job.family();
        let runs = self.by_job.entry(family.clone()).or_default();
        runs.is_current = true;
        let outcome = run.end.outcome();
        if run.at <= runs.inherited_to[usize::from(outcome.is_failure())] {
            return;
        }
        if runs.just_ended.is_none_or(|(at, began_at, _)| at != now || run.began_at < began_at) {
            runs.just_ended = Some((now, run.began_at, outcome));
        }
        if run.at >= watched_from {
            runs.counters.get_or_insert(Counters::new(now)).by_cause[outcome as usize] += 1;
        }
        let (began_at, at) = (run.began_at.min(now), run.at.min(now));
        self.is_unsaved |= runs.add(EndedRun { began_at, at, ..run });
        self.unsaved.insert(family);
    }

    /// `change` returns whether it has changed anything that must be saved.
    pub fn change(&mut self, key: &JobKey, change: impl FnOnce(&mut JobRuns) -> bool) {
        if self.by_job.get_mut(key).is_some_and(change) {
            self.unsaved.insert(key.clone());
            self.is_unsaved = true;
        }
    }

    pub fn remove(&mut self, key: &JobKey) {
        self.change(key, |_| true);
        self.by_job.remove(key);
    }

    pub fn turn_back(&mut self, now: Time) {
        for (key, runs) in &mut self.by_job {
            let failing = runs.failing.iter_mut();
            let times = failing
                .flat_map(|it| [&mut it.since, &mut it.last.began_at, &mut it.last.at])
                .chain([&mut runs.last_ended_at, &mut runs.last_failed_at])
                .chain(&mut runs.inherited_to)
                .chain(&mut runs.last_success)
                .chain(&mut runs.succeeded_from)
                .chain(&mut runs.first_began_at);
            for at in times.filter(|at| **at > now) {
                *at = now;
                self.unsaved.insert(key.clone());
            }
        }
    }

    pub fn of(&self, key: &JobKey) -> Option<&JobRuns> {
        self.by_job.get(key)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.by_job.keys()
    }
}
