//! The state machine of one allocation.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::attempt::ended_at;
use super::cause::{self, Cause, TaskRestart};
use super::health::Checks;
use super::sighting::{Sighting, Stamp};
use super::spec_change::SpecChange;
use super::task::{self, Task, Wait};
use crate::model::{
    AllocationReport, ClientStatus, Desire, GroupSpec, Id, Lifecycle, Name, TaskEventKind,
    TaskReport, TaskStatus, Time,
};

/// A client reports a task event to the servers within about this long.
const REPORTING_DELAY: Duration = Duration::from_secs(3);
/// How far a node's clock may have fallen behind since an allocation was placed there.
const LONGEST_DRIFT: Duration = Duration::from_mins(30);

#[derive(Debug)]
pub struct Allocation {
    pub slot: u32,
    pub node: Id,
    /// `None` where it cannot be told for certain.
    pub job_version: Option<u64>,
    pub state: AllocationState,
    /// The deployment's verdict. It stays `true` after the allocation dies.
    pub healthy: Option<bool>,
    /// It took the place of one that failed or was lost.
    pub rescheduled: bool,
    /// Nomad means to replace it once a delay has passed.
    pub has_follow_up: bool,
    /// When any of its tasks last started, as far as their events show. Zero if none has, which
    /// takes less room than an `Option`.
    task_started_at: Time,
    pub create_index: u64,
    pub created_at: Time,
    /// When it was placed or, later, judged healthy or not.
    pub progressed_at: Time,
    /// A main task has started at some time, as far as reports show.
    pub has_served: bool,
    /// It was rescheduled, and a task that it needs has yet to run for more than a moment.
    only_failed: bool,
    /// A drain or `nomad alloc stop` ended it.
    pub was_migrated: bool,
    /// It stays `true` when the node comes back and stops it.
    pub was_lost: bool,
    pub(super) checks: Option<Box<Checks>>,
    /// See [`Self::trouble`].
    verdict: Option<Box<Trouble>>,
    /// It is meant to run, and has neither ended nor been cut off. Its tasks then decide its state.
    is_wanted: bool,
    /// Nomad calls it running.
    pub(super) is_under_way: bool,
    /// It was kept after a reconnect, and Nomad still names the replacement that it gave up.
    pub(super) former_next: Option<Box<Id>>,
    /// A hash of its ID, which is only compared.
    evaluation: u64,
    pub(super) updated_in_place: Option<Box<InPlaceUpdate>>,
    /// Most have one task and at most a sidecar, which then need no memory of their own.
    pub(super) tasks: SmallVec<[Task; 2]>,
    /// Its departure has been accounted for. Terminal states are not final, so they cannot tell.
    pub(super) departed: bool,
    pub(super) stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(AllocationPhase),
    derive(strum::IntoStaticStr, strum::VariantArray, strum::EnumCount),
    strum(serialize_all = "snake_case")
)]
pub enum AllocationState {
    /// A main task or sidecar has not yet started, or is between restarts.
    Pending {
        since: Time,
    },
    /// Its main tasks and sidecars all run.
    Running,
    /// Held back on purpose, by a task's schedule.
    Paused,
    /// Its node is cut off, and it may well still run.
    Disconnected {
        since: Time,
    },
    /// Told to stop, and not yet stopped.
    Stopping {
        since: Time,
    },
    Complete {
        at: Time,
    },
    /// `wanted`: nothing has taken its place, and nobody has stopped it.
    Failed {
        at: Time,
        wanted: bool,
    },
    Lost {
        at: Time,
    },
}

impl AllocationState {
    /// `None` where the tasks decide.
    fn of(report: &AllocationReport) -> Option<Self> {
        let at = report.modified_at;
        let wanted = report.desire == Desire::Run;
        match report.status {
            ClientStatus::Complete => Some(Self::Complete { at }),
            ClientStatus::Lost => Some(Self::Lost { at }),
            ClientStatus::Failed => {
                Some(Self::Failed { at, wanted: wanted && report.next.is_none() })
            }
            ClientStatus::Unknown => Some(Self::Disconnected { since: at }),
            ClientStatus::Pending | ClientStatus::Running => {
                (!wanted).then_some(Self::Stopping { since: at })
            }
        }
    }

    /// Nomad rewrites stopped allocations, which must not restart their clocks.
    fn move_to(&mut self, next: Self) {
        *self = match next {
            Self::Failed { at, wanted } => {
                Self::Failed { at: self.ended_at().unwrap_or(at), wanted }
            }
            _ if next.phase() == self.phase() => *self,
            _ => next,
        }
    }

    pub fn phase(self) -> AllocationPhase {
        self.into()
    }

    /// Wanted, and on a node that can be heard.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending { .. } | Self::Running | Self::Paused)
    }

    /// When it stopped counting as running, if it has.
    pub fn down_since(self) -> Option<Time> {
        match self {
            Self::Pending { since } | Self::Disconnected { since } | Self::Stopping { since } => {
                Some(since)
            }
            _ => self.ended_at(),
        }
    }

    pub fn ended_at(self) -> Option<Time> {
        match self {
            Self::Complete { at } | Self::Failed { at, .. } | Self::Lost { at } => Some(at),
            _ => None,
        }
    }
}

/// Why an allocation is not running, or not healthy.
#[derive(Clone, Debug)]
pub enum Trouble {
    Failed { task: Name, cause: Cause },
    Waiting { task: Name, wait: Wait },
    Unhealthy { task: Name, why: Name },
}

impl Trouble {
    pub fn task(&self) -> &Name {
        let (Self::Failed { task, .. } | Self::Waiting { task, .. } | Self::Unhealthy { task, .. }) =
            self;
        task
    }

    /// Whether it is no more than a first start taking its time.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Waiting { wait, .. } if wait.is_routine())
    }
}

#[derive(Debug)]
pub struct InPlaceUpdate {
    /// `None` if a listing revealed it.
    pub at: Option<Time>,
    pub change: Option<Arc<SpecChange>>,
    /// Known from the evaluation, for when the earlier version of the job was never seen.
    pub by_scaling: bool,
}

impl Allocation {
    pub fn task_started_at(&self) -> Option<Time> {
        Some(self.task_started_at).filter(|at| *at > Time::default())
    }

    /// The allocation as it was before the news in `report`, which [`Self::update`] then applies.
    pub(super) fn before(report: &AllocationReport, sighting: &Sighting) -> Self {
        // A capture starts nowhere in particular: only what caused this very event is news.
        let horizon = sighting.horizon.unwrap_or(report.modified_at - REPORTING_DELAY);
        let is_new = report.created_at > horizon;
        let history = if is_new { &[][..] } else { &report.tasks };
        Self {
            slot: report.slot,
            node: report.node.clone(),
            job_version: None,
            state: AllocationState::Running,
            healthy: None,
            rescheduled: report.rescheduled,
            has_follow_up: false,
            task_started_at: Time::default(),
            create_index: report.create_index,
            created_at: report.created_at,
            progressed_at: report.created_at,
            has_served: false,
            only_failed: false,
            was_migrated: false,
            was_lost: false,
            checks: None,
            verdict: None,
            is_wanted: false,
            is_under_way: false,
            former_next: None,
            evaluation: report.evaluation.fingerprint(),
            updated_in_place: None,
            tasks: history.iter().map(|task| Task::with_history(task, horizon)).collect(),
            departed: !is_new
                && has_departed(report)
                && !sighting.horizon.is_some_and(|horizon| left_after(report, horizon)),
            stamp: sighting.stamp,
        }
    }

    /// Returns each new restart, with its task's name and the time of that task's last one.
    pub(super) fn update(
        &mut self,
        report: &AllocationReport,
        sighting: &Sighting,
        spec: Option<&GroupSpec>,
    ) -> Vec<(Name, Time, TaskRestart)> {
        self.healthy = report.healthy;
        self.has_follow_up = report.has_follow_up;
        if let Some(at) = starts(report).max().filter(|at| *at > self.task_started_at) {
            self.task_started_at = at;
            self.checks.iter_mut().for_each(|checks| checks.restart());
        }
        self.progressed_at = report.health_decided_at.unwrap_or(report.created_at);
        self.evaluation = report.evaluation.fingerprint();
        self.job_version = report.job_version.or(self.job_version);
        self.was_migrated = report.desire == Desire::Migrate
            || (report.was_told_to_migrate && report.desire != Desire::Run);
        self.was_lost |= report.status == ClientStatus::Lost;
        self.verdict = find_verdict(report).map(Box::new);
        self.is_under_way = report.status == ClientStatus::Running;
        self.stamp = sighting.stamp;
        let restarts = self.update_tasks(report);
        self.learn_lifecycles(spec);
        self.has_served |= report.tasks.iter().any(|task| {
            let lifecycle = spec.and_then(|spec| spec.task(&task.name)?.lifecycle);
            lifecycle.is_none_or(|it| it == Lifecycle::Main) && has_run(task)
        });
        let mut needed = report.tasks.iter().filter(|task| {
            // At a start, an event can come before the listing has its job.
            let is_retried = task.restarts > 0 && task.status == Some(TaskStatus::Pending);
            let Some(spec) = spec else { return task.failed || is_retried };
            let lifecycle = spec.task(&task.name).and_then(|it| it.lifecycle);
            matches!(lifecycle, Some(Lifecycle::Main | Lifecycle::Sidecar))
        });
        self.only_failed =
            report.rescheduled && needed.any(|it| task::has_only_brief_runs(it, report.created_at));

        let (mut state, at) = (AllocationState::of(report), report.modified_at);
        // Each plan to try again rewrites a failed one, so a list dates it later than it was.
        if let Some(AllocationState::Failed { at, .. }) =
            state.as_mut().filter(|_| !sighting.is_live())
        {
            *at = (ended_at(report) + REPORTING_DELAY).min(*at);
        }
        let was_wanted = std::mem::replace(&mut self.is_wanted, state.is_none());
        // A node's clock may be wrong, so it dates only what was not seen to happen.
        let unseen = || (!was_wanted || !sighting.is_live()).then(|| self.pending_since())?;
        let since = || {
            let is_first_start = self.task_started_at().is_none() && !self.has_served;
            let placed_at = is_first_start.then_some(self.created_at);
            placed_at.or_else(unseen).map_or(at, |since| since.max(self.created_at).min(at))
        };
        self.state.move_to(state.unwrap_or_else(|| self.state_of_tasks(since())));
        if self.is_wanted {
            self.former_next = report.next.clone().map(Box::new);
        }
        self.departed = !self.is_wanted && (self.departed || has_departed(report));
        restarts
    }

    fn update_tasks(&mut self, report: &AllocationReport) -> Vec<(Name, Time, TaskRestart)> {
        let assumed = match report.status {
            ClientStatus::Pending => TaskStatus::Pending,
            _ => TaskStatus::Running,
        };
        let (mut restarts, first_kill) = (Vec::new(), task::first_kill(&report.tasks));
        self.tasks.reserve_exact(report.tasks.len().saturating_sub(self.tasks.len()));
        for reported in &report.tasks {
            let position = self.tasks.iter().position(|task| task.name == reported.name);
            let position = position.unwrap_or_else(|| {
                self.tasks.push(Task::new(reported.name.clone()));
                self.tasks.len() - 1
            });
            let task = &mut self.tasks[position];
            task.follow(reported, assumed, first_kill);
            let mut previous = task.restarted_at;
            for restart in task.count_restarts(reported) {
                let before = std::mem::replace(&mut previous, restart.began_at);
                restarts.push((task.name.clone(), before, restart));
            }
        }
        restarts
    }

    /// For a spec that came after the allocation, or that gives its tasks other lifecycles.
    pub(super) fn reconsider(&mut self, spec: Option<&GroupSpec>, now: Time) {
        self.learn_lifecycles(spec);
        if self.is_wanted {
            let since = self.pending_since().map_or(now, |since| since.max(self.created_at));
            self.state.move_to(self.state_of_tasks(since));
        }
    }

    /// For a report with the same index. Lists tell the version, which events do not, and one write
    /// can span frames, of which the last may have been missed.
    pub(super) fn is_still(&self, report: &AllocationReport, takes_ended: bool) -> bool {
        let is_in_same_state = match AllocationState::of(report) {
            Some(state) => !self.is_wanted && state.phase() == self.state.phase(),
            None => self.is_wanted && self.is_under_way == (report.status == ClientStatus::Running),
        };
        let is_settled =
            self.state.phase() == AllocationPhase::Complete && self.departed && takes_ended;
        (self.state.ended_at().is_none() || is_settled)
            && is_in_same_state
            && (self.job_version, self.healthy) == (report.job_version, report.healthy)
            && self.has_evaluation_of(report)
    }

    /// An update in place gives it another.
    pub(super) fn has_evaluation_of(&self, report: &AllocationReport) -> bool {
        self.evaluation == report.evaluation.fingerprint()
    }

    /// Whether it took the place of one that failed, and has not ended the outage that began then.
    pub fn prolongs_outage(&self) -> bool {
        self.only_failed
            && matches!(
                self.state,
                AllocationState::Pending { .. } | AllocationState::Failed { .. }
            )
    }

    /// For one that only its node's clock dates: the servers' time by which it had gone down.
    pub(super) fn down_by(&self, report: &AllocationReport) -> Option<Time> {
        let has_started = self.task_started_at().is_some() || self.has_served;
        let since = match self.state {
            _ if self.prolongs_outage() => return None,
            AllocationState::Pending { since } if has_started => since,
            AllocationState::Failed { at, .. } => at,
            _ => return None,
        };
        let first_event =
            report.tasks.iter().filter_map(|task| Some(task.events.first()?.at)).min();
        let lag_at_first = first_event.map_or(Duration::ZERO, |at| self.created_at.since(at));
        Some((since + lag_at_first + LONGEST_DRIFT).min(report.modified_at))
    }

    /// Why it is not running, or not healthy.
    pub fn trouble(&self) -> Option<Trouble> {
        let waiting = || match self.state {
            AllocationState::Pending { .. } => self.waiting().or_else(|| self.waiting_poststop()),
            AllocationState::Disconnected { .. } => self.waiting(),
            AllocationState::Stopping { .. } => self.waiting_poststop(),
            _ => None,
        };
        match self.verdict.as_deref() {
            Some(failed @ Trouble::Failed { .. }) => Some(failed.clone()),
            verdict => waiting().or(verdict.cloned()),
        }
    }

    /// Each with whether it has been restarted.
    pub fn unfinished_poststart(&self) -> impl Iterator<Item = (&Name, bool)> {
        let tasks = self.tasks.iter().filter(|it| it.lifecycle == Some(Lifecycle::Poststart));
        let unfinished = tasks.filter(|it| it.state != task::TaskState::Finished);
        unfinished.map(|it| (&it.name, it.restarts() > 0))
    }

    pub fn has_restarted(&self) -> bool {
        self.tasks.iter().any(|task| task.restarts() > 0)
    }

    pub fn is_healthy_and_running(&self) -> bool {
        self.state == AllocationState::Running && self.healthy == Some(true)
    }
}

/// The task that failed it, or else the one that made it unhealthy.
pub(super) fn find_verdict(
    AllocationReport { tasks, healthy, .. }: &AllocationReport,
) -> Option<Trouble> {
    let is_bystander = |task: &TaskReport| {
        task.events.iter().any(|event| event.kind == TaskEventKind::SiblingFailed)
    };
    if let Some(task) = tasks.iter().find(|task| task.failed && !is_bystander(task)) {
        let cause = cause::read(&task.events).last.map_or(Cause::Unknown, |(cause, _)| cause);
        return Some(Trouble::Failed { task: task.name.clone(), cause });
    }
    let tasks = tasks.iter().filter(|_| *healthy == Some(false));
    let events = tasks.flat_map(|task| task.events.iter().map(move |event| (task, event)));
    // Captures of version 1 have the deployment's verdict as a hold.
    let verdicts = events.filter_map(|(task, event)| match &event.kind {
        TaskEventKind::Unhealthy(why) | TaskEventKind::Held(why) => Some((event.at, task, why)),
        _ => None,
    });
    let (_, task, why) = verdicts.max_by_key(|(at, ..)| *at)?;
    Some(Trouble::Unhealthy { task: task.name.clone(), why: why.clone() })
}

/// Its start may have left the ten events that Nomad keeps.
fn has_run(task: &TaskReport) -> bool {
    use TaskEventKind::{Exited, RestoreFailed, Signaled, Started};
    let shows_a_run = |kind: &_| matches!(kind, Started | Exited(_) | Signaled(_) | RestoreFailed);
    task.status == Some(TaskStatus::Running) || task.events.iter().any(|it| shows_a_run(&it.kind))
}

fn starts(report: &AllocationReport) -> impl Iterator<Item = Time> {
    let events = report.tasks.iter().flat_map(|task| &task.events);
    events.filter(|event| event.kind == TaskEventKind::Started).map(|event| event.at)
}

/// Nomad rewrites stopped allocations, so only their tasks' events or a loss can date a departure.
fn left_after(report: &AllocationReport, horizon: Time) -> bool {
    let mut events = report.tasks.iter().flat_map(|task| &task.events);
    match report.status {
        ClientStatus::Lost | ClientStatus::Unknown => report.modified_at > horizon,
        _ => events.any(|event| event.at > horizon),
    }
}

/// Whether the allocation has been stopped, lost or replaced.
pub(super) fn has_departed(report: &AllocationReport) -> bool {
    match (&report.desire, report.status) {
        (_, ClientStatus::Lost) => true,
        // Nomad can stop a failed allocation well before it finds room for the next.
        (Desire::Run | Desire::Stop, ClientStatus::Failed | ClientStatus::Unknown) => {
            report.next.is_some()
        }
        (desire, _) => *desire != Desire::Run,
    }
}
