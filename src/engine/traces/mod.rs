//! Tells each deployment as a trace, from its events and its allocations as they stand.
//!
//! A span cannot be changed once it is sent, so a trace is made whole, when its deployment ends.
//! One that stalls or drags on is also told as it stands, in a trace of its own. Nomad remembers
//! most of what a trace needs; the ledger carries the rest to the next process.

mod deployment;
mod event;
mod member;
mod waterfall;

use std::collections::BTreeMap;
use std::time::Duration;

use self::deployment::{DeploymentTrace, Log};
use self::event::TraceEvent;
use super::detect::{Findings, Rule, Subject};
use super::event::Event;
use super::state::{CLOCK_SKEW, Change, Cluster, DeploymentEvent, Timers};
use crate::model::{Changes, JobKey, Reader, SavedTable, Table, Time, Trace};

/// A deployment that began and ended unseen is still told if it ended within this long.
const STILL_NEWS: Duration = Duration::from_hours(1);
const EVENTS_PENDING: usize = 10_000;
/// While more jobs than this are deploying, allocations are read only when a trace is made.
const JOBS_FOLLOWED_CLOSELY: usize = 500;
const LOGS_SAVED: usize = 500;
const EVENTS_SAVED: usize = 500;

#[derive(Default)]
pub struct Tracer {
    /// Each job's, oldest first.
    followed: BTreeMap<JobKey, Vec<DeploymentTrace>>,
    /// The highest create index of any deployment up to the last whole view, if there has been one.
    seen_to: Option<u64>,
    newest: u64,
    /// The jobs to look at, and whether at their allocations too.
    changed: BTreeMap<JobKey, bool>,
    /// They wait for a whole view, since a listing shows deployments last.
    pending: Vec<(JobKey, TraceEvent)>,
    due: Timers<JobKey>,
    saved: SavedTable,
    pub is_unsaved: bool,
}

impl Tracer {
    pub fn restore(ledger: &mut Reader<'_>) -> Self {
        let mut tracer = Self { seen_to: ledger.one(Table::Traced), ..Self::default() };
        let mut logs: Vec<(JobKey, Log)> = tracer.saved.restore(Table::Trace, ledger);
        logs.sort_by_key(|(_, log)| log.started_at);
        for (key, log) in logs {
            tracer.changed.insert(key.clone(), true);
            tracer.followed.entry(key).or_default().push(DeploymentTrace::new(log));
        }
        tracer
    }

    /// For when tracing has been turned off. What ends meanwhile is history by the next time.
    pub fn forget(&mut self) {
        self.followed.clear();
        self.is_unsaved = self.seen_to.take().is_some();
    }

    pub fn save(&mut self, changes: Option<&mut Changes>) {
        let (true, Some(changes)) = (std::mem::take(&mut self.is_unsaved), changes) else { return };
        changes.set(Table::Traced, "", self.seen_to);
        let all =
            self.followed.iter().flat_map(|(key, its)| its.iter().map(move |it| (key, &it.log)));
        let mut room = EVENTS_SAVED;
        let logs = all
            .take(LOGS_SAVED)
            .map(|(key, log)| (log.id.to_string(), (key, log.within(&mut room))));
        self.saved.save(Table::Trace, logs, changes);
    }

    pub fn record(&mut self, event: &Event, cluster: &Cluster, now: Time) {
        let (job, event) = match event {
            Event::Cluster(Change::Deployment(step)) => return self.step(step, cluster, now),
            Event::Cluster(Change::Restart(it)) => {
                (Some(it.place.job.clone()), TraceEvent::restart(it))
            }
            Event::Finding { subject, finding } => {
                (subject.job().cloned(), TraceEvent::finding(&finding.at(now)))
            }
            Event::Decision(it) => (it.job_key(), TraceEvent::decision(it)),
            _ => return,
        };
        self.pending
            .extend(job.filter(|_| self.pending.len() < EVENTS_PENDING).map(|job| (job, event)));
    }

    /// The cluster has changed in what `subject` is about.
    pub fn note_change(&mut self, subject: &Subject) {
        if let Some(key) = subject.job().filter(|key| self.followed.contains_key(key)) {
            *self.changed.entry(key.clone()).or_default() |=
                matches!(subject, Subject::Allocations(_));
        }
    }

    fn step(&mut self, step: &DeploymentEvent, cluster: &Cluster, now: Time) {
        let job = cluster.job(&step.job);
        let Some(deployment) =
            job.and_then(|job| job.deployments.iter().rfind(|it| it.id == step.id))
        else {
            return;
        };
        (self.newest, self.is_unsaved) = (self.newest.max(deployment.create_index), true);
        let was_missed = self.seen_to.is_some_and(|index| deployment.create_index > index)
            && deployment.moved_at() + STILL_NEWS > now;
        let followed = self.followed.entry(step.job.clone()).or_default();
        if (deployment.state.is_active() || was_missed)
            && followed.iter().all(|it| it.log.id != step.id)
        {
            followed.push(DeploymentTrace::new(Log::of(deployment)));
        }
        followed
            .iter_mut()
            .filter(|it| it.log.id == step.id)
            .for_each(|it| it.step(step, job, now));
        if followed.is_empty() {
            self.followed.remove(&step.job);
        }
        self.changed.insert(step.job.clone(), true);
    }

    /// Gives each pending event to the deployment that it belongs to, if any.
    fn attribute_events(&mut self, now: Time) {
        for (key, event) in std::mem::take(&mut self.pending) {
            let Some(followed) = self.followed.get_mut(&key) else { continue };
            let last =
                |is_it: &dyn Fn(&Log) -> bool| followed.iter().rposition(|it| is_it(&it.log));
            let position = last(&|log| log.has_finding_of(&event))
                .or_else(|| last(&|log| log.started_at <= event.at))
                .or_else(|| last(&|log| log.started_at <= event.at + CLOCK_SKEW))
                .or_else(|| last(&|_| event.is_stall()));
            if let Some(position) = position {
                followed[position].add(event, now);
                self.changed.entry(key).or_default();
                self.is_unsaved = true;
            }
        }
    }

    /// Returns the traces that are due. Call it with a whole view.
    pub fn finish(
        &mut self,
        cluster: &Cluster,
        findings: &Findings,
        ui_url: &str,
        now: Time,
    ) -> Vec<Trace> {
        // A process that did not trace may have left stalls open, so that they never open here.
        if self.seen_to.is_none() {
            self.is_unsaved = true;
            self.pending.retain(|(_, event)| !event.is_stall());
            let stalls = findings.iter().filter(|open| open.rule == Rule::DeploymentStalled);
            self.pending.extend(stalls.filter_map(|it| {
                Some((it.subject.job()?.clone(), TraceEvent::finding(&it.finding.at(now))))
            }));
        }
        self.seen_to = self.seen_to.max(Some(self.newest));
        self.attribute_events(now);
        while let Some(key) = self.due.pop_due(now) {
            self.changed.entry(key).or_default();
        }
        let (follows_closely, mut traces) =
            (self.followed.len() <= JOBS_FOLLOWED_CLOSELY, Vec::new());
        for (key, reads_allocations) in std::mem::take(&mut self.changed) {
            let (Some(followed), job) = (self.followed.get_mut(&key), cluster.job(&key)) else {
                continue;
            };
            followed.retain_mut(|traced| {
                traced.read_deployment(job, now);
                let is_due = traced.due_at() <= now;
                if is_due || (reads_allocations && follows_closely) {
                    traced.read_allocations(job, now);
                }
                if is_due {
                    traces.push(waterfall::draw(traced, &key, cluster, ui_url, now));
                    traced.mark_told(now);
                }
                if !follows_closely {
                    traced.members = Vec::new();
                }
                !(is_due && traced.ending.is_some())
            });
            self.due.set(&key, followed.iter().map(DeploymentTrace::due_at).min());
            if followed.is_empty() {
                self.followed.remove(&key);
            }
        }
        self.is_unsaved |= !traces.is_empty();
        traces
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.due.next()
    }
}
