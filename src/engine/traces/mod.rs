//! Tells each deployment as a trace. Until [`Engine::start_tracing`] it does and keeps nothing.
//!
//! A span cannot be changed once it is sent, so a trace is made whole, when its deployment ends.
//! One that stalls or drags on is also told as it stands, in a trace of its own. Nomad remembers
//! most of what a trace needs; the ledger carries the rest to the next process.

mod member;
mod moment;
mod rollout;
mod waterfall;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::moment::Moment;
use self::rollout::{Log, Rollout};
use super::state::{CLOCK_SKEW, Cluster, Deployment, Restart};
use super::{Engine, Subject};
use crate::model::{Decision, Finding, JobKey, Rule, Sight, Time, Trace};

/// A deployment that began and ended unseen is still told if it ended within this long.
const STILL_NEWS: Duration = Duration::from_hours(1);
const MOMENTS_PENDING: usize = 10_000;
/// While more jobs than this are deploying, allocations are read only when a trace is made.
const JOBS_FOLLOWED_CLOSELY: usize = 500;
const LOGS_SAVED: usize = 500;
const MOMENTS_SAVED: usize = 500;

#[derive(Default)]
pub struct Tracer {
    is_on: bool,
    /// Each job's, oldest first.
    rollouts: BTreeMap<JobKey, Vec<Rollout>>,
    /// The highest create index of any deployment so far. `None` before the first whole view.
    seen_to: Option<u64>,
    /// The jobs to look at, and whether at their allocations too.
    changed: BTreeMap<JobKey, bool>,
    /// They wait for a whole view, since a listing shows deployments last.
    pending: Vec<(JobKey, Moment)>,
    finished: VecDeque<Trace>,
}

/// The tracer's part of the ledger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedTraces {
    seen_to: u64,
    deployments: Vec<(JobKey, Log)>,
}

impl Tracer {
    pub fn note_restarts(&mut self, restarts: &[Restart]) {
        if self.is_on {
            restarts.iter().for_each(|it| self.note(it.place.job.clone(), Moment::restart(it)));
        }
    }

    pub fn note_judgement(&mut self, subject: &Subject, transitions: &[Finding]) {
        let Some(key) = subject.job().filter(|_| self.is_on) else { return };
        *self.changed.entry(key.clone()).or_default() |= matches!(subject, Subject::Allocations(_));
        transitions.iter().for_each(|finding| self.note(key.clone(), Moment::finding(finding)));
    }

    /// A process that did not trace may have left them open, so that they never open here.
    fn note_standing_stalls<'a>(&mut self, open: impl Iterator<Item = (&'a Subject, &'a Finding)>) {
        self.pending.retain(|(_, moment)| !moment.is_stall());
        for (subject, finding) in open.filter(|(_, it)| it.rule == Rule::DeploymentStalled) {
            self.note_judgement(subject, std::slice::from_ref(finding));
        }
    }

    pub fn note_decision(&mut self, decision: &Decision) {
        if let (true, Some(namespace), Some(job)) = (self.is_on, &decision.namespace, &decision.job)
        {
            self.note(JobKey::new(namespace, job), Moment::decision(decision));
        }
    }

    fn note(&mut self, key: JobKey, moment: Moment) {
        if self.pending.len() < MOMENTS_PENDING {
            self.changed.entry(key.clone()).or_default();
            self.pending.push((key, moment));
        }
    }

    pub fn save(&self) -> Option<SavedTraces> {
        let seen_to = self.seen_to.filter(|_| self.is_on)?;
        let all = self.rollouts.iter().flat_map(|(key, its)| its.iter().map(move |it| (key, it)));
        let mut room = MOMENTS_SAVED;
        let logs = all.take(LOGS_SAVED).map(|(key, it)| (key.clone(), it.log.within(&mut room)));
        Some(SavedTraces { seen_to, deployments: logs.collect() })
    }

    pub fn resuming(saved: SavedTraces) -> Self {
        let mut tracer = Self { seen_to: Some(saved.seen_to), ..Self::default() };
        for (key, log) in saved.deployments {
            tracer.changed.insert(key.clone(), true);
            tracer.rollouts.entry(key).or_default().push(Rollout::new(log));
        }
        tracer
    }

    /// Begins to follow the new deployments of the changed jobs. Returns whether there were any.
    fn discover(&mut self, cluster: &Cluster, now: Time) -> bool {
        let (seen_before, mut seen_to) = (self.seen_to, self.seen_to.unwrap_or_default());
        let was_missed = |deployment: &Deployment| {
            seen_before.is_some_and(|index| deployment.create_index > index)
                && deployment.moved_at() + STILL_NEWS > now
        };
        let mut has_found = false;
        for (key, reads_allocations) in &mut self.changed {
            for deployment in cluster.job(key).iter().flat_map(|job| &job.deployments) {
                seen_to = seen_to.max(deployment.create_index);
                if !deployment.is_dated()
                    || !(deployment.state.is_active() || was_missed(deployment))
                {
                    continue;
                }
                let rollouts = self.rollouts.entry(key.clone()).or_default();
                if rollouts.iter().all(|rollout| rollout.log.id != deployment.id) {
                    rollouts.push(Rollout::new(Log::of(deployment)));
                    (has_found, *reads_allocations) = (true, true);
                }
            }
        }
        self.seen_to = Some(seen_to);
        has_found || self.seen_to != seen_before
    }

    /// Gives each pending moment to the deployment that it belongs to, if any.
    fn attribute_moments(&mut self, now: Time) {
        for (key, moment) in std::mem::take(&mut self.pending) {
            let Some(rollouts) = self.rollouts.get_mut(&key) else { continue };
            let last =
                |is_it: &dyn Fn(&Log) -> bool| rollouts.iter().rposition(|it| is_it(&it.log));
            let position = last(&|log| log.has_finding_of(&moment))
                .or_else(|| last(&|log| log.started_at <= moment.at))
                .or_else(|| last(&|log| log.started_at <= moment.at + CLOCK_SKEW))
                .or_else(|| last(&|_| moment.is_stall()));
            position.into_iter().for_each(|at| rollouts[at].add(moment.clone(), now));
        }
    }
}

impl Engine {
    /// Call it before the first observation.
    pub fn start_tracing(&mut self) {
        self.tracer.is_on = true;
    }

    pub fn poll_trace(&mut self) -> Option<Trace> {
        self.tracer.finished.pop_front()
    }

    /// Brings the traces up to date with what has just been judged.
    pub(super) fn follow_deployments(&mut self) {
        let Self { tracer, cluster, now, .. } = self;
        if !tracer.is_on || self.sight != Sight::Clear {
            return;
        }
        if tracer.seen_to.is_none() {
            tracer.note_standing_stalls(self.findings.with_subjects());
        }
        let mut has_news = tracer.discover(cluster, *now);
        tracer.attribute_moments(*now);
        let follows_closely = tracer.rollouts.len() <= JOBS_FOLLOWED_CLOSELY;
        for (key, reads_allocations) in std::mem::take(&mut tracer.changed) {
            let Some(rollouts) = tracer.rollouts.get_mut(&key) else { continue };
            let job = cluster.job(&key);
            rollouts.retain_mut(|rollout| {
                rollout.follow(job, *now);
                let is_due = rollout.due_at() <= *now;
                if is_due || (reads_allocations && follows_closely) {
                    rollout.read_allocations(job, *now);
                }
                if is_due {
                    let trace = waterfall::draw(rollout, &key, cluster, &self.settings, *now);
                    tracer.finished.push_back(trace);
                    rollout.mark_told(*now);
                }
                if !follows_closely {
                    rollout.members = Vec::new();
                }
                has_news |= std::mem::take(&mut rollout.has_news);
                !(is_due && rollout.ending.is_some())
            });
            match rollouts.iter().map(Rollout::due_at).min() {
                Some(at) => self.rechecks.no_later_than(&Subject::Job(key), at),
                None => _ = tracer.rollouts.remove(&key),
            }
        }
        self.revision += u64::from(has_news);
    }
}
