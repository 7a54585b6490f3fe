//! What an allocation's tasks amount to. Nomad calls it running while any one of them runs, but it
//! serves only while its main tasks and sidecars do.

use super::allocation::{Allocation, AllocationState, Trouble};
use super::task::{Task, TaskState, Wait};
use crate::model::{GroupSpec, Lifecycle, Time};

impl Task {
    fn is_needed(&self) -> bool {
        match self.lifecycle {
            Some(lifecycle) => matches!(lifecycle, Lifecycle::Main | Lifecycle::Sidecar),
            // It could be a poststop task, unless Nomad is trying to start it.
            None => !matches!(self.state, TaskState::Queued | TaskState::Killed),
        }
    }

    fn is_pending(&self) -> bool {
        matches!(self.state, TaskState::Queued | TaskState::Starting)
    }
}

impl Allocation {
    /// For one that is wanted and has not ended. It is `since` then in any state but running.
    pub(super) fn state_of_tasks(&self, since: Time) -> AllocationState {
        let needed = || self.tasks.iter().filter(|task| task.is_needed());
        let any = |state| needed().any(|task| task.state == state);
        let is_paused = self.tasks.iter().any(|task| {
            task.state == TaskState::Paused
                && (task.is_needed() || task.lifecycle == Some(Lifecycle::Prestart))
        });
        if any(TaskState::Killed) {
            AllocationState::Stopping { since }
        } else if is_paused && !any(TaskState::Starting) {
            AllocationState::Paused
        } else if needed().any(Task::is_pending) || !self.is_under_way {
            AllocationState::Pending { since }
        } else {
            AllocationState::Running
        }
    }

    /// Since when it has not served, by its tasks' own events.
    pub(super) fn pending_since(&self) -> Option<Time> {
        let pending = self.tasks.iter().filter(|task| task.is_needed() && task.is_pending());
        pending.map(|task| task.start()?.down_since).min().map(|at| at.unwrap_or(self.created_at))
    }

    /// When it stopped serving, if it has. The moments between crashes do not count as serving.
    pub fn down_since(&self) -> Option<Time> {
        let tasks = self.tasks.iter().filter(|task| task.is_needed());
        let failures = tasks.filter_map(Task::failing_since).map(|at| at.max(self.created_at));
        Some(failures.fold(self.state.down_since()?, Time::min))
    }

    /// The task that keeps a pending allocation from serving, and what it waits for.
    pub(super) fn waiting(&self) -> Option<Trouble> {
        let pending = self.tasks.iter().filter(|task| task.is_needed() && task.is_pending());
        // Others may only be queued behind the one that has something to say.
        let task = pending.min_by_key(|task| {
            let wait = task.wait();
            (wait.is_routine(), wait == Wait::Unknown, task.lifecycle != Some(Lifecycle::Main))
        })?;
        let prestarts = self.tasks.iter().filter(|task| {
            task.lifecycle == Some(Lifecycle::Prestart)
                && (task.is_pending() || task.state == TaskState::Running)
        });
        let wait = match (task.wait(), prestarts.min_by_key(|it| it.wait().is_routine())) {
            (Wait::Unknown, Some(prestart)) => {
                let its_wait = prestart.is_pending().then(|| prestart.wait().into());
                Wait::Prestart(prestart.name.clone(), its_wait)
            }
            (wait, _) => wait,
        };
        Some(Trouble::Waiting { task: task.name.clone(), wait })
    }

    pub(super) fn waiting_poststop(&self) -> Option<Trouble> {
        let task = self.tasks.iter().find(|task| {
            task.lifecycle == Some(Lifecycle::Poststop) && task.state == TaskState::Starting
        })?;
        Some(Trouble::Waiting { task: task.name.clone(), wait: task.wait() })
    }

    /// How often the task has been restarted, and from when it runs or may run again.
    pub fn next_start_of(&self, task: &str) -> Option<(u32, Option<Time>)> {
        let task = self.tasks.iter().find(|it| &*it.name == task)?;
        let next = match task.state {
            TaskState::Running => Some(self.started_at()),
            TaskState::Starting => Some(task.wait().ends_at().unwrap_or(task.restarted_at)),
            _ => None,
        };
        Some((task.restarts(), next))
    }

    /// Whether it was serving when its node was cut off, and so may well still be.
    pub fn may_serve_unheard(&self) -> bool {
        let needed = || self.tasks.iter().filter(|task| task.is_needed());
        matches!(self.state, AllocationState::Disconnected { .. })
            && needed().next().is_some()
            && !needed().any(Task::is_pending)
    }

    /// Whether all that is left of a stopping allocation is a poststop task, which may take its time.
    pub fn is_in_poststop(&self) -> bool {
        let mut left = self.tasks.iter().filter(|task| task.state == TaskState::Running).peekable();
        left.peek().is_some()
            && left.all(|task| {
                task.lifecycle.map_or(task.follows_a_kill, |it| it == Lifecycle::Poststop)
            })
    }

    /// Also shares the names: a copy for each of millions would pin the decoder's pages.
    pub(super) fn learn_lifecycles(&mut self, spec: Option<&GroupSpec>) {
        for task in &mut self.tasks {
            let same = spec.and_then(|spec| spec.task(&task.name));
            task.lifecycle = same.and_then(|it| it.lifecycle);
            same.iter().for_each(|it| task.name = it.name.clone());
        }
    }
}
