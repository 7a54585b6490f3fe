//! Containers of several jobs that end together on one node. Their engine may have stopped, which
//! Nomad takes up to 30 s to notice, so their alerts wait to become part of the node's.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::state::{Cause, Cluster, Place};
use crate::model::{Exit, Id, JobKey, Time};

/// An engine that stops gives each container 10 s before it kills it.
const TOGETHER: Duration = Duration::from_secs(12);
/// The first waits this long for a second.
const ALONE: Duration = Duration::from_secs(2);
const UNTIL_NOTICED: Duration = Duration::from_secs(40);
const CONTAINER_DRIVERS: [&str; 2] = ["docker", "podman"];

#[derive(Debug, Default)]
pub struct Kills {
    last_on: BTreeMap<Id, (Time, JobKey)>,
    held_until: BTreeMap<JobKey, Time>,
    last_held_until: Time,
}

impl Kills {
    /// Returns another job, if its alerts now wait for longer.
    pub fn add(
        &mut self,
        cluster: &Cluster,
        (place, task, cause): (&Place, &str, &Cause),
        now: Time,
    ) -> Option<JobKey> {
        let driver = cluster.spec_for(&place.job)?.group(&place.group)?.task(task)?.driver.as_ref();
        let is_from_outside = matches!(
            cause,
            Cause::Exited(
                Exit { code: 0 | 137 | 143, out_of_memory: false, .. }
                    | Exit { error: Some(_), .. }
            )
        );
        (is_from_outside && CONTAINER_DRIVERS.contains(&&**driver?)).then_some(())?;
        if self.last_held_until + TOGETHER < now || self.last_held_until > now + UNTIL_NOTICED {
            *self = Self::default();
        }
        let job = place.job.family();
        let last = self.last_on.insert(place.node.clone(), (now, job.clone()));
        let other = last.filter(|(at, it)| *it != job && *at + TOGETHER >= now).map(|(_, it)| it);
        let until = now + if other.is_some() { UNTIL_NOTICED } else { ALONE };
        for job in other.iter().cloned().chain([job]) {
            let held = self.held_until.entry(job).or_default();
            // Jobs that keep dying together must not wait for ever.
            *held = if *held > now + ALONE { *held } else { until };
        }
        self.last_held_until = self.last_held_until.max(until);
        other
    }

    /// Without a job, it is for a finding that may be about any of them.
    pub fn held_until(&self, job: Option<&JobKey>) -> Option<Time> {
        job.map_or(Some(self.last_held_until), |job| self.held_until.get(job).copied())
    }
}
