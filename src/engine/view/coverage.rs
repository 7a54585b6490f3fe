//! Runs, checks and servers in figures, and what cannot be judged. The JSON forms are a public
//! interface.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};

use super::View;
use crate::engine::detect::{Rule, wording};
use crate::engine::state::{Allocation, AllocationPhase, Counters, Group, Job, RunOutcome};
use crate::model::text::{counted, listed};
use crate::model::{
    ChecksSpec, ConsulReport, Id, JobKey, JobKind, Name, Observation, Source, Time, Unjudged,
    Unread,
};

const REGISTERED_BY: Duration = Duration::from_mins(2);

#[derive(Debug, Serialize, Deserialize)]
pub struct RunsSummary {
    /// Of those that ended while this process watched.
    pub outcomes: BTreeMap<Name, u64>,
    pub last_success_at: Option<Time>,
    pub last_duration_seconds: Option<f64>,
    pub next_launch_at: Option<Time>,
    /// When the first of them was counted.
    #[serde(skip)]
    pub counted_since: Time,
}

/// Of a group's running allocations.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ChecksSummary {
    pub group: Name,
    pub passing: u32,
    pub failing: u32,
    pub unknown: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServersSummary {
    pub healthy: u32,
    pub unhealthy: u32,
    pub failure_tolerance: u32,
}

impl View<'_> {
    /// `None` unless it is a batch job.
    pub fn runs(self, key: &JobKey) -> Option<RunsSummary> {
        let job =
            self.engine.cluster.job(key).filter(|job| job.kind().is_some_and(JobKind::is_batch))?;
        let runs = self.engine.detector.runs.of(key);
        let none = Counters::<{ RunOutcome::COUNT }>::new(Time::default());
        let counters = runs.and_then(|it| it.counters.as_ref()).unwrap_or(&none);
        let names = RunOutcome::VARIANTS.iter().map(|it| <&str>::from(it).into());
        let schedule = job.spec().filter(|_| !job.is_stopped()).and_then(|it| it.schedule.as_ref());
        Some(RunsSummary {
            outcomes: names.zip(counters.by_cause).collect(),
            last_success_at: runs.and_then(|it| it.last_success),
            last_duration_seconds: runs
                .and_then(|it| it.last_duration)
                .map(|it| it.as_millis() as f64 / 1e3),
            next_launch_at: schedule.and_then(|it| it.next_after(self.now())),
            counted_since: counters.since,
        })
    }

    pub(super) fn checks(self, job: &Job, silent_nodes: &[&Id]) -> Vec<ChecksSummary> {
        let summary = |(name, spec, group): (&Name, &ChecksSpec, &Group)| {
            let (passing, failing) =
                self.engine.cluster.count_health(spec, group, silent_nodes, self.now());
            let unknown = group.count(AllocationPhase::Running) - passing - failing;
            ChecksSummary { group: name.clone(), passing, failing, unknown }
        };
        job.checked_groups().map(summary).collect()
    }

    pub fn servers(self) -> Option<ServersSummary> {
        let report =
            self.engine.cluster.servers.as_ref().filter(|_| self.engine.settings.owns_nodes)?;
        let (healthy, failure_tolerance) = (report.healthy, report.failure_tolerance);
        Some(ServersSummary {
            healthy,
            unhealthy: report.unhealthy.len() as u32,
            failure_tolerance,
        })
    }

    pub fn unjudged(self) -> Vec<Unjudged> {
        let (cluster, mut all) = (&self.engine.cluster, Vec::new());
        let mut add = |rule: Rule, detail| all.push(Unjudged { rule: rule.name(), detail });
        let why = |source, if_off: &str| match cluster.unread(source)? {
            (Unread::Off, _) => Some(if_off.to_owned()),
            (Unread::Forbidden(why) | Unread::Failed(why), _) => Some(why.to_string()),
        };
        if let Some(why) =
            why(Source::Servers, "it is off").filter(|_| self.engine.settings.owns_nodes)
        {
            add(Rule::ClusterAtRisk, format!("the servers' health is not judged: {why}"));
        }
        let unreadable = cluster.jobs().filter(|(_, job)| {
            !job.is_stopped() && job.spec().is_some_and(|it| it.has_unreadable_schedule)
        });
        let unreadable = Vec::from_iter(unreadable.map(|(key, _)| wording::job(key)));
        if !unreadable.is_empty() {
            let (jobs, why) = (listed(unreadable, 5), "the schedule or time zone cannot be read");
            add(Rule::PeriodicMissed, format!("the launches of {jobs} are not judged: {why}"));
        }
        let groups = || cluster.jobs().flat_map(|(_, job)| job.checked_groups());
        for (source, whose, if_off, has) in [
            (
                Source::NomadChecks,
                "Nomad",
                "checks.requests_per_second is 0",
                (|it| it.in_nomad) as fn(&ChecksSpec) -> bool,
            ),
            (
                Source::Consul,
                "Consul",
                "no Consul is configured; set CONSUL_HTTP_ADDR or [consul]",
                |it| it.in_consul,
            ),
        ] {
            if let Some(why) = why(source, if_off)
                && let count @ 1.. = groups().filter(|(_, spec, _)| has(spec)).count()
            {
                add(
                    Rule::ServiceUnhealthy,
                    format!(
                        "the {whose} checks of {} are not judged: {why}",
                        counted(count, "group")
                    ),
                );
            }
        }
        if cluster.consul.as_ref().is_some_and(|it| it.is_partial) {
            add(Rule::ServiceUnhealthy, ConsulReport::PARTIAL.into());
        }
        let is_missing = |(id, it): (&Id, &Allocation)| {
            cluster.is_missing_in_consul(id)
                && it.failing_check().is_none()
                && it.started_at() + REGISTERED_BY < self.now()
        };
        let missing = cluster.jobs().filter(|(_, job)| {
            job.checked_groups().any(|(_, spec, it)| spec.in_consul && it.running().any(is_missing))
        });
        let missing = Vec::from_iter(missing.map(|(key, _)| wording::job(key)));
        if !missing.is_empty() {
            let jobs = listed(missing, 5);
            add(
                Rule::ServiceUnhealthy,
                format!("checks of {jobs} are not judged: Consul does not list them"),
            );
        }
        let silent =
            cluster.nodes().values().filter(|it| it.is_silent() && !it.report.is_out_of_touch());
        let has_checks = |id| {
            groups().any(|(_, spec, group)| spec.in_nomad && !group.remaining_on(id).is_empty())
        };
        let silent =
            Vec::from_iter(silent.filter(|it| has_checks(&it.report.id)).map(|it| &it.report.name));
        if !silent.is_empty() {
            let nodes = listed(silent, 5);
            add(
                Rule::ServiceUnhealthy,
                format!("the checks on {nodes} are not judged: the client does not answer"),
            );
        }
        all
    }

    /// Whether a single look has checks left to ask about.
    pub fn is_polling(self) -> bool {
        self.engine.poller.is_busy()
    }

    /// Whether it is a check's result that changes nothing.
    pub fn is_known(self, observation: &Observation) -> bool {
        matches!(observation, Observation::Checked { target, result } if self.engine.cluster.is_known(target, result))
    }
}
