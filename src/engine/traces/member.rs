//! An allocation's part in a deployment. It is a copy, since a later version can take the
//! allocation over and Nomad can collect it.

use std::time::Duration;

use crate::engine::rules::wording;
use crate::engine::state::{Allocation, AllocationState};
use crate::model::{Id, Name, Time};

pub struct Member {
    pub id: Id,
    pub group: Name,
    pub slot: u32,
    pub node: Id,
    pub is_canary: bool,
    /// `None` if it was updated in place.
    pub placed_at: Option<Time>,
    pub task_started_at: Option<Time>,
    pub fate: Fate,
    /// When it met that fate, unless it is still on its way.
    pub ended_at: Option<Time>,
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    Pending,
    Running,
    Disconnected,
    Healthy,
    Unhealthy,
    Failed,
    Lost,
    Stopped,
}

impl Member {
    pub fn new(id: &Id, group: &Name, allocation: &Allocation, deployment_index: u64) -> Self {
        let (fate, ended_at) = match (allocation.healthy, allocation.state) {
            (Some(true), _) => (Fate::Healthy, Some(allocation.progressed_at)),
            (Some(false), _) => (Fate::Unhealthy, Some(allocation.progressed_at)),
            (_, AllocationState::Failed { at, .. }) => (Fate::Failed, Some(at)),
            (_, AllocationState::Lost { at }) => (Fate::Lost, Some(at)),
            (_, AllocationState::Complete { at } | AllocationState::Stopping { since: at }) => {
                (Fate::Stopped, Some(at))
            }
            (_, AllocationState::Pending { .. } | AllocationState::Paused) => (Fate::Pending, None),
            (_, AllocationState::Running) => (Fate::Running, None),
            (_, AllocationState::Disconnected { .. }) => (Fate::Disconnected, None),
        };
        let trouble = allocation.trouble().filter(|it| fate != Fate::Healthy && !it.is_routine());
        Self {
            id: id.clone(),
            group: group.clone(),
            slot: allocation.slot,
            node: allocation.node.clone(),
            is_canary: false,
            placed_at: (allocation.create_index >= deployment_index)
                .then_some(allocation.created_at),
            task_started_at: allocation.task_started_at,
            fate,
            ended_at,
            trouble: trouble.as_ref().map(wording::trouble),
        }
    }

    pub fn has_gone_wrong(&self) -> bool {
        matches!(self.fate, Fate::Unhealthy | Fate::Failed | Fate::Lost)
    }

    /// When the deployment judged it, if it has.
    pub fn judged_at(&self) -> Option<Time> {
        self.ended_at.filter(|_| matches!(self.fate, Fate::Healthy | Fate::Unhealthy))
    }

    /// The greater, the more it tells about a deployment that has too many to show.
    pub fn interest(&self, deployment_started_at: Time, now: Time) -> (bool, bool, bool, Duration) {
        let start = self.placed_at.unwrap_or(deployment_started_at);
        let took = self.ended_at.unwrap_or(now).since(start);
        (self.has_gone_wrong(), self.ended_at.is_none(), self.is_canary, took)
    }
}
