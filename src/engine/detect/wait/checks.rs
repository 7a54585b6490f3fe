//! What health checks add to the verdict on a service.

use std::time::Duration;

use super::{Answer, Reading, Reason};
use crate::engine::detect::{Rule, wording};
use crate::engine::state::{Allocation, AllocationState, Health};
use crate::model::{ChecksSpec, GroupSpec, Source, Time, Unread};

const LONGEST_OUTAGE: Duration = Duration::from_mins(1);

impl<'a> Reading<'a> {
    /// A check may fail while its task starts, but not once it has passed.
    pub(super) fn unhealthy(&self, all_passed_at: Option<Time>) -> Option<Answer> {
        let (spec, failing) = self.healths().find_map(|(spec, it, health)| {
            let Health::Failing(failing) = health else { return None };
            let passed_at =
                all_passed_at.max((it.healthy == Some(true)).then_some(it.progressed_at));
            let has_had_its_time = it.has_passed_since_start()
                || passed_at >= Some(it.started_at())
                || it.started_at() + spec.checks.as_ref()?.healthy_deadline <= self.judge.now;
            has_had_its_time.then_some((spec, failing))
        })?;
        let mut findings = self.findings(Rule::ServiceUnhealthy);
        if let Some(finding) = findings.find(|it| it.group.as_ref() == Some(&spec.name)) {
            return Some(self.adopt(Reason::Unhealthy, finding, "services"));
        }
        // The rule still takes it for a slow start.
        let (version, check) = (self.version, wording::check(&failing.check));
        Some((
            Reason::Unhealthy,
            self.under_way(format!("version {version} did not stay healthy: {check}")).1,
        ))
    }

    /// Of those that run and have checks in a source that is not turned off.
    pub(super) fn healths(
        &self,
    ) -> impl Iterator<Item = (&'a GroupSpec, &'a Allocation, Health<'a>)> {
        let running = self.allocations().filter(|(.., it)| it.state == AllocationState::Running);
        running.filter_map(|(name, id, allocation)| {
            let (cluster, spec) = (self.judge.cluster, self.job.spec()?.group(name)?);
            let checks = spec.checks.as_deref().filter(|it| self.sources(it).next().is_some())?;
            Some((spec, allocation, cluster.health(checks, (id, allocation), self.judge.now)))
        })
    }

    /// Whether none is known to fail, and a source that works has yet to answer for some.
    pub(super) fn awaits_answer(&self) -> bool {
        let is_read = |spec: &GroupSpec| {
            let mut sources = spec.checks.iter().flat_map(|it| self.sources(it));
            sources.all(|it| self.judge.cluster.unread(it).is_none())
        };
        self.healths().all(|(.., it)| !matches!(it, Health::Failing(_)))
            && self.healths().any(|(spec, _, it)| matches!(it, Health::Unknown) && is_read(spec))
    }

    /// Those that run and have checks in a Consul that is not set up.
    pub(super) fn unread_in_consul(&self) -> impl Iterator<Item = &'a Allocation> + Clone {
        let is_unread = |name: &str| {
            let checks = self.job.spec().and_then(|it| it.group(name)?.checks.as_ref());
            checks.is_some_and(|it| it.in_consul) && self.judge.cluster.is_off(Source::Consul)
        };
        let live = self.allocations().filter(|(.., it)| it.state.is_live());
        live.filter(move |(name, ..)| is_unread(name)).map(|(.., it)| it)
    }

    fn sources(&self, spec: &ChecksSpec) -> impl Iterator<Item = Source> + use<'a> {
        let cluster = self.judge.cluster;
        let all = [(spec.in_nomad, Source::NomadChecks), (spec.in_consul, Source::Consul)];
        all.into_iter().filter(|(is_used, it)| *is_used && !cluster.is_off(*it)).map(|(_, it)| it)
    }

    /// If all pass, the oldest of the answers that say so.
    pub(super) fn checks_passed_at(&self) -> Option<Time> {
        self.healths().try_fold(self.judge.now, |oldest, (spec, allocation, health)| {
            matches!(health, Health::Passing).then_some(())?;
            let is_polled = self.sources(spec.checks.as_ref()?).any(|it| it == Source::NomadChecks);
            Some(
                allocation
                    .last_passed_at()
                    .filter(|_| is_polled)
                    .map_or(oldest, |at| at.min(oldest)),
            )
        })
    }

    pub(super) fn await_checks(&self) -> Answer {
        let checks = self.healths().filter_map(|(spec, ..)| spec.checks.as_deref());
        let unread =
            checks.flat_map(|it| self.sources(it)).filter_map(|it| self.judge.cluster.unread(it));
        let (reason, what) = match unread.min_by_key(|(_, since)| *since) {
            Some((Unread::Forbidden(why), _)) => {
                (Reason::Unreadable, format!("cannot be read: {why}"))
            }
            Some((Unread::Failed(why), since)) => {
                let is_over = *since + LONGEST_OUTAGE <= self.judge.now;
                (
                    if is_over { Reason::Unreadable } else { Reason::Timeout },
                    format!("cannot be read: {why}"),
                )
            }
            _ if self.healths().any(|(.., it)| matches!(it, Health::Unanswered)) => (
                Reason::Timeout,
                "are unknown: a client does not answer, or Consul does not list them".into(),
            ),
            _ => (Reason::Timeout, "have yet to pass".into()),
        };
        (reason, self.under_way(format!("version {} runs, and its checks {what}", self.version)).1)
    }
}
