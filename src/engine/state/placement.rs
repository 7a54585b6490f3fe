//! Turns reports about allocations into restarts and replacements.

use std::collections::BTreeMap;

use super::allocation::{self, Allocation, AllocationPhase, AllocationState, InPlaceUpdate};
use super::cause::TaskRestart;
use super::replacement::{self, Replacement, ReplacementCause};
use super::restart::{self, Restart};
use super::sighting::Sighting;
use super::tally::Counted;
use super::{Change, Cluster, Job, Node, Place, failure, hook, retention};
use crate::model::{
    AllocationReport, CheckTarget, ClientStatus, Desire, Id, JobKey, JobKind, Name, Time,
};

/// What one batch did to allocations. It is judged as a whole, because a replacement can come
/// before or after the allocation that it replaces.
#[derive(Default)]
pub(super) struct Plan {
    placed: BTreeMap<Id, JobKey>,
    departed: Vec<AllocationReport>,
    /// First seen already gone: news only if their successor was placed in this very batch.
    found_departed: Vec<AllocationReport>,
    restarted: Vec<(Place, Name, Time, TaskRestart)>,
}

impl Cluster {
    pub(super) fn apply_allocation(
        &mut self,
        mut report: AllocationReport,
        sighting: &Sighting,
        was_listed: bool,
        plan: &mut Plan,
    ) {
        let job = self.jobs.get(&report.job);
        let group = job.and_then(|job| job.groups.get(&report.group));
        let stored = group.and_then(|group| group.allocation(&report.id));
        let is_known = stored.is_some();
        if !sighting.supersedes(stored.map(|allocation| allocation.stamp))
            || (!is_known && group.is_some_and(|group| group.has_forgotten(&report, sighting)))
        {
            return;
        }
        let former_next = stored.and_then(|allocation| allocation.former_next.as_deref());
        let has_left = report.desire != Desire::Run
            || !matches!(report.status, ClientStatus::Pending | ClientStatus::Running);
        report.next.take_if(|next| has_left && Some(&*next) == former_next);
        let is_loss = is_loss(&report, job, stored);
        let was_leaving = stored.is_some_and(|allocation| allocation.departed);
        let failures = failure::new_failures(&report, stored);
        // Even one that is not worth storing shows that there was room.
        if group.is_some_and(|group| group.found_room_for(&report))
            && let Some(job) = self.jobs.get_mut(&report.job)
            && let Some(group) = job.groups.get_mut(&report.group)
        {
            group.unplaced = None;
        }
        if is_loss {
            self.record_loss(Place::of(&report), report.modified_at, was_leaving);
        }
        self.follow_run(&report, sighting);
        if !is_known && retention::is_long_gone(&report, sighting.now) {
            return;
        }
        self.record_failed_starts(&failures);
        self.news
            .changes
            .extend(failures.iter().filter(|it| it.is_final).cloned().map(Change::Failure));
        self.news.failures.extend(failures);
        if is_known && !was_listed && !self.has_listed {
            self.recount(&report, sighting);
        }
        let node = report.node.clone();
        self.store_allocation(report, sighting, plan);
        self.watch_node(&node);
    }

    /// For a node whose finding depends on its allocations.
    pub(super) fn watch_node(&mut self, node: &Id) {
        let is_troubled = |it: &Node| it.report.draining || it.lost_drivers().next().is_some();
        if self.nodes.get(node).is_some_and(is_troubled) {
            self.news.nodes.insert(node.clone());
        }
    }

    /// Until the first listing shows an allocation, the event that told of it may have been an old
    /// one. What has happened since that is then history as much as what came before.
    fn recount(&mut self, report: &AllocationReport, sighting: &Sighting) {
        let Some(accounts) = &self.accounts else { return };
        let job = self.jobs.get_mut(&report.job);
        let Some(group) = job.and_then(|job| job.groups.get_mut(&report.group)) else { return };
        let Some(mut allocation) = group.take(&report.id) else { return };
        let mut baseline = Allocation::before(report, sighting);
        accounts.apply_to(&report.id, &mut baseline);
        allocation.tasks = baseline.tasks;
        allocation.departed |= baseline.departed;
        group.put(report.id.clone(), allocation);
    }

    fn store_allocation(
        &mut self,
        mut report: AllocationReport,
        sighting: &Sighting,
        plan: &mut Plan,
    ) {
        let mut accounts = self.accounts.take();
        accounts.iter_mut().for_each(|accounts| accounts.note_change(report.modified_at));
        let spec = self.spec_for(&report.job).cloned();
        let job = self.job_mut(&report.job);
        let known = job.groups.get_mut(&report.group).and_then(|group| group.take(&report.id));
        let is_known = known.is_some();
        let mut allocation = known.unwrap_or_else(|| {
            let mut allocation = Box::new(Allocation::before(&report, sighting));
            accounts.iter().for_each(|accounts| accounts.apply_to(&report.id, &mut allocation));
            allocation
        });

        let just_placed = sighting.witnessed(report.create_index);
        let updated_in_place =
            !allocation.has_evaluation_of(&report) && report.desire == Desire::Run;
        if updated_in_place {
            allocation.updated_in_place = Some(Box::new(InPlaceUpdate {
                at: sighting.is_live().then_some(report.modified_at),
                change: job.definition.as_ref().and_then(|definition| definition.change.clone()),
                by_scaling: job.last_scaling.as_ref() == Some(&report.evaluation),
            }));
        }
        if updated_in_place || !is_known {
            allocation.job_version = job.infer_version(&report, just_placed || updated_in_place);
        }
        let tasks_before = if is_known { allocation.tasks.len() } else { 0 };
        let was_departed = allocation.departed;
        let was_given_up = job.had_given_up_on(&allocation);
        let is_current = spec.as_ref().is_some_and(|spec| {
            spec.submitted_at <= Some(report.created_at)
                && allocation.job_version.or(report.job_version).is_none_or(|it| it == spec.version)
        });
        let (was_running, was_healthy) =
            (is_known && allocation.state == AllocationState::Running, allocation.healthy);
        let started_before = allocation.task_started_at();
        let spec = spec.as_ref().and_then(|spec| spec.group(&report.group));
        let restarts = allocation.update(&report, sighting, spec);
        let has_restarted = !restarts.is_empty();
        for (task, previous, restart) in restarts {
            plan.restarted.push((Place::of(&report), task, previous, restart));
        }
        let has_new_tasks = allocation.tasks.len() > tasks_before;
        let (departed, expiry) = (allocation.departed, retention::expiry(&allocation, job.kind()));
        if let Some(accounts) = accounts.as_mut()
            && (has_restarted || (departed != was_departed && accounts.takes_departure(&report)))
        {
            accounts.record(&report, &allocation, sighting.now);
        }
        let has_started = allocation.state == AllocationState::Running
            && (!was_running || allocation.task_started_at() != started_before);
        // After an update in place, a verdict on its health says nothing about its start.
        let is_first_verdict = is_current && was_healthy.is_none();
        let took = (is_first_verdict && allocation.healthy == Some(true)).then(|| {
            let started_at =
                Some(allocation.started_at()).filter(|at| *at <= allocation.progressed_at);
            allocation.progressed_at.since(started_at.unwrap_or(allocation.created_at))
        });
        let group = job.groups.entry(report.group.clone()).or_default();
        if !is_known || (was_running && !sighting.is_live()) {
            let down_by = allocation.down_by(&report).unwrap_or_default();
            group.down_by = group.down_by.max(down_by.min(sighting.now));
        }
        group.put(report.id.clone(), allocation);
        let is_overfull =
            report.status == ClientStatus::Complete && job.surplus_beyond(&report.group).is_some();

        // Without a spec, allocations are the only source of the names that counters need.
        if has_new_tasks
            && job.spec().is_none()
            && let Some(family) = self.families.get_mut(&report.job.family())
        {
            for task in &report.tasks {
                family.group(&report.group, sighting.now).task(&task.name, sighting.now);
            }
        }
        self.accounts = accounts;
        let has_checks = !report.job.is_child() && spec.is_some_and(|it| it.checks.is_some());
        if has_checks {
            self.news.checked_groups.insert((report.job.clone(), report.group.clone()));
        }
        if let Some(took) = took.filter(|_| has_checks) {
            self.starts.note(&report.job, &report.group, took);
        }
        self.news.hooks.extend(hook::failures(&report, spec));
        if let Some(spec) = spec.filter(|_| !is_known && is_current) {
            self.note_drivers_used(
                &report.node,
                spec.tasks.iter().filter_map(|it| it.driver.as_ref()),
            );
        }
        if let Some(checks) = spec.and_then(|it| it.checks.as_deref()).filter(|_| has_started) {
            let (job, group, allocation) =
                (report.job.clone(), report.group.clone(), report.id.clone());
            let target = CheckTarget { job, group, allocation };
            self.look_up_consul(&target, checks, sighting.now);
            self.news.started.extend((checks.in_nomad && sighting.is_live()).then_some(target));
        }
        if is_overfull {
            self.overfull_groups.insert((report.job.clone(), report.group.clone()));
        }
        if let Some(expiry) = expiry {
            self.expiries.no_later_than(&report.job, expiry);
        }
        if just_placed {
            plan.placed.insert(report.id.clone(), report.job.clone());
        }
        match (was_departed, departed) {
            (false, true) => {
                // A new version swept it up, and its failure is no news.
                if was_given_up && report.status == ClientStatus::Failed {
                    report.desire = Desire::Update;
                }
                plan.departed.push(report)
            }
            (true, _) if !is_known && sighting.is_live() => plan.found_departed.push(report),
            _ => {}
        }
    }

    pub(super) fn conclude(&mut self, plan: Plan, now: Time) {
        for (place, task, previous, restart) in plan.restarted {
            self.record_restart(place, task, previous, restart, now);
        }
        let successor_is_new = |report: &AllocationReport| {
            let evictor =
                if let Desire::Evict { by } = &report.desire { by.as_ref() } else { None };
            report.next.iter().chain(evictor).any(|id| plan.placed.contains_key(id))
        };
        // Only a capture starts without knowing whether the write before its first was news.
        let found = plan
            .found_departed
            .iter()
            .filter(|report| self.accounts.is_none() && successor_is_new(report));
        for report in plan.departed.iter().chain(found).collect::<Vec<_>>() {
            self.record_replacement(report, &plan.placed, now);
        }
    }

    fn record_restart(
        &mut self,
        place: Place,
        task: Name,
        previous: Time,
        restart: TaskRestart,
        now: Time,
    ) {
        let Some(job) = self.jobs.get(&place.job) else { return };
        let Some(group) = job.groups.get(&place.group) else { return };
        let Some(allocation) = group.allocation(&place.allocation) else { return };
        let trigger =
            restart::find_trigger(&restart, previous, allocation, job, self.node(&place.node));
        let took_down = restart::took_down(group, &task);
        self.count(
            &place,
            Counted::Restart(task.clone(), restart.cause.kind()),
            restart.count,
            now,
        );
        let TaskRestart { cause, began_at: at, count, .. } = restart;
        self.news.changes.push(Change::Restart(Restart {
            place,
            task,
            cause,
            count,
            at,
            trigger,
            took_down,
        }));
    }

    fn record_replacement(
        &mut self,
        report: &AllocationReport,
        placed: &BTreeMap<Id, JobKey>,
        now: Time,
    ) {
        let Some(job) = self.jobs.get(&report.job) else { return };
        let Some(mut cause) = replacement::classify(report, job, self.node(&report.node)) else {
            return;
        };
        if let ReplacementCause::Preempted { by: Some(by), by_job } = &mut cause {
            *by_job = placed.get(by).cloned();
        }
        if let (ReplacementCause::NodeLost { .. }, Some(next)) = (&cause, &report.next)
            && let Some(group) =
                self.jobs.get_mut(&report.job).and_then(|job| job.groups.get_mut(&report.group))
        {
            group.mark_rescheduled(next);
        }
        let (place, next) = (Place::of(report), report.next.clone());
        self.count(&place, Counted::Replacement(cause.kind() as usize), 1, now);
        self.news.changes.push(Change::Replacement(Replacement {
            place,
            cause,
            next,
            at: report.modified_at,
        }));
    }
}

/// Whether a node's outage has just cost a job this allocation. One that runs on every node costs
/// nothing.
fn is_loss(report: &AllocationReport, job: Option<&Job>, stored: Option<&Allocation>) -> bool {
    matches!(report.status, ClientStatus::Lost | ClientStatus::Unknown)
        && allocation::has_departed(report)
        && stored.is_none_or(|allocation| {
            !allocation.departed || allocation.state.phase() == AllocationPhase::Stopping
        })
        && job
            .is_none_or(|job| !job.is_stopped() && !job.kind().is_some_and(JobKind::runs_per_node))
}
