//! How each batch job's runs have ended. It outlasts what Nomad collects, and the process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use crate::engine::state::{Counters, End, RunEnd, RunOutcome};
use crate::model::{Changes, Id, JobKey, Name, Reader, Table, Time, content_name};

const DURATIONS_KEPT: usize = 32;
/// The ledger rounds times down to this.
const PRECISION: Duration = Duration::from_millis(1);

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
    /// At most one, or for a sysbatch job one for each node.
    pub failing: Vec<Failing>,
    pub last_success: Option<Time>,
    /// When the latest of the runs that succeeded began. A sysbatch job has none.
    succeeded_from: Option<Time>,
    pub last_duration: Option<Duration>,
    /// Of the latest successes, in seconds.
    durations: VecDeque<u64>,
    pub first_began_at: Option<Time>,
    last_ended_at: Time,
    /// What an earlier process had counted.
    #[serde(skip)]
    inherited_to: Time,
    /// Nomad has shown this process a run, and so all that came after that one.
    #[serde(skip)]
    pub is_current: bool,
    #[serde(skip)]
    pub counters: Option<Counters<{ RunOutcome::COUNT }>>,
}

/// Failed runs with no recovery between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failing {
    /// For a sysbatch job.
    pub on: Option<Id>,
    pub since: Time,
    pub failures: u64,
    /// With those that succeeded.
    pub runs: u64,
    pub last: FailedRun,
    /// Of later runs than the last failure.
    pub successes: u64,
    /// The most that have come between two failures.
    pub longest_gap: u64,
    /// Its finding has ended. It is kept to tell a job that fails now and then.
    pub is_over: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedRun {
    pub job: JobKey,
    pub group: Name,
    pub allocation: Id,
    pub node: Id,
    pub end: End,
    pub began_at: Time,
    pub at: Time,
}

impl JobRuns {
    /// The longest recent success, and how many that is of.
    pub fn longest_success(&self) -> Option<(Duration, usize)> {
        Some((Duration::from_secs(*self.durations.iter().max()?), self.durations.len()))
    }

    /// Returns whether a failure has begun, gone on or been followed by its first success.
    fn add(&mut self, run: &RunEnd) -> bool {
        let (on, outcome) = (run.node(), run.end.outcome());
        if run.at >= self.last_ended_at {
            (self.last_ended_at, self.last_duration) = (run.at, Some(run.at.since(run.began_at)));
        }
        self.first_began_at = self.first_began_at.into_iter().chain([run.began_at]).min();
        // Each dispatch is work of its own. Otherwise, a run that began later stands for the earlier.
        let is_dispatched = run.place.job.is_dispatched();
        let failing = self.failing.iter().position(|it| it.on == on);
        if outcome == RunOutcome::Succeeded {
            self.last_success = self.last_success.max(Some(run.at));
            self.succeeded_from = self.succeeded_from.max(on.is_none().then_some(run.began_at));
            self.durations.push_back(run.at.since(run.began_at).as_secs());
            self.durations.drain(..self.durations.len().saturating_sub(DURATIONS_KEPT));
            let is_later = |it: &&mut Failing| match is_dispatched {
                true => run.at >= it.last.at,
                false => run.began_at > it.last.began_at,
            };
            let Some(failing) = failing.map(|it| &mut self.failing[it]).filter(is_later) else {
                return false;
            };
            (failing.runs, failing.successes) = (failing.runs + 1, failing.successes + 1);
            return failing.successes == 1;
        }
        let is_outdated = !is_dispatched && self.succeeded_from > Some(run.began_at);
        if !outcome.is_failure() || is_outdated {
            return false;
        }
        let RunEnd { place, end, began_at, at, .. } = run.clone();
        let last = FailedRun {
            job: place.job,
            group: place.group,
            allocation: place.allocation,
            node: place.node,
            end,
            began_at,
            at,
        };
        let earlier = failing.map(|it| self.failing.swap_remove(it));
        let longest_gap = earlier.as_ref().map_or(0, |it| it.longest_gap.max(it.successes));
        let goes_on = |it: &Failing| !it.is_over && (is_dispatched || it.successes == 0);
        let (since, failures, runs) = earlier
            .filter(goes_on)
            .map_or((at, 0, 0), |it| (it.since.min(at), it.failures, it.runs));
        self.failing.push(Failing {
            on,
            since,
            failures: failures + 1,
            runs: runs + 1,
            last,
            successes: 0,
            longest_gap,
            is_over: false,
        });
        true
    }
}

impl Runs {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let records = ledger.all::<(JobKey, JobRuns)>(Table::Runs).into_iter();
        let inherit = |(_, (key, runs)): (_, (JobKey, JobRuns))| {
            (key, JobRuns { inherited_to: runs.last_ended_at + PRECISION, ..runs })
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
    pub fn add(&mut self, run: &RunEnd, watched_from: Time, now: Time) {
        let family = run.place.job.family();
        let runs = self.by_job.entry(family.clone()).or_default();
        runs.is_current = true;
        if run.at <= runs.inherited_to {
            return;
        }
        if run.at >= watched_from {
            runs.counters.get_or_insert(Counters::new(now)).by_cause[run.end.outcome() as usize] +=
                1;
        }
        self.is_unsaved |= runs.add(&RunEnd { at: run.at.min(now), ..run.clone() });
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
        for runs in self.by_job.values_mut() {
            runs.inherited_to = runs.inherited_to.min(now);
            runs.last_ended_at = runs.last_ended_at.min(now);
        }
    }

    pub fn of(&self, key: &JobKey) -> Option<&JobRuns> {
        self.by_job.get(key)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.by_job.keys()
    }
}
