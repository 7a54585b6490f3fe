//! The jobs whose evaluations wait for a scheduler.

use std::collections::BTreeMap;

use super::Cluster;
use super::sighting::{Sighting, Stamp};
use crate::model::{EvaluationReport, Id, JobKey, JobKind, Time};

#[derive(Debug, Default)]
pub struct Queue {
    /// The oldest of each job. The scheduler runs one, and cancels the rest.
    pub waiting: BTreeMap<JobKey, Waiting>,
    /// By the kind of job, since each has a scheduler of its own.
    served_at: [Option<Time>; 4],
}

#[derive(Debug)]
pub struct Waiting {
    pub evaluation: Id,
    pub since: Time,
    pub kind: JobKind,
    stamp: Stamp,
}

impl Queue {
    /// When one for a job of this kind was last seen to be finished.
    pub fn served_at(&self, kind: JobKind) -> Option<Time> {
        self.served_at[kind as usize]
    }

    pub fn last_served_at(&self) -> Option<Time> {
        self.served_at.into_iter().max().flatten()
    }

    pub(super) fn turn_back(&mut self, now: Time) {
        self.served_at.iter_mut().flatten().for_each(|at| *at = now.min(*at));
    }
}

impl Cluster {
    pub(super) fn follow_queue(&mut self, report: &EvaluationReport, sighting: &Sighting) {
        let job = self.jobs.get(&report.job).filter(|_| sighting.supersedes(None));
        let Some((job, kind)) = job.and_then(|job| Some((job, job.kind()?))) else { return };
        let (queue, stamp) = (&mut self.queue, sighting.stamp);
        let was_empty = queue.waiting.is_empty();
        let known = queue
            .waiting
            .get(&report.job)
            .filter(|it| sighting.is_live() || it.stamp.listing == stamp.listing);
        if !report.is_queued {
            let is_served = |it: &Waiting| {
                it.stamp.index <= stamp.index && (report.is_complete || it.evaluation == report.id)
            };
            if known.is_some_and(is_served) {
                queue.waiting.remove(&report.job);
            }
            if report.is_complete && sighting.is_live() {
                queue.served_at[kind as usize] = Some(sighting.now);
            }
        } else if job.evaluated.is_none_or(|it| it.index < stamp.index)
            && known.is_none_or(|it| stamp.index <= it.stamp.index)
        {
            let waiting =
                Waiting { evaluation: report.id.clone(), since: report.created_at, kind, stamp };
            queue.waiting.insert(report.job.clone(), waiting);
        }
        self.news.servers_changed |= was_empty != queue.waiting.is_empty();
    }

    /// An evaluation can be deleted without an event.
    pub(super) fn drop_unlisted_from_queue(&mut self) {
        let unlisted = self.queue.waiting.extract_if(.., |_, it| it.stamp.listing != self.listing);
        for (job, _) in unlisted {
            self.news.servers_changed = true;
            self.news.jobs.insert(job);
        }
    }
}
