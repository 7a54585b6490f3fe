//! An allocation's part in a deployment. It is a copy, since a later version can take the
//! allocation over and Nomad can collect it.

use std::time::Duration;

use crate::engine::detect::wording;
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
    pub outcome: Outcome,
    /// When it met that outcome, unless it is still on its way.
    pub ended_at: Option<Time>,
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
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
        let (outcome, ended_at) = match (allocation.healthy, allocation.state) {
            (Some(true), _) => (Outcome::Healthy, Some(allocation.progressed_at)),
            (Some(false), _) => (Outcome::Unhealthy, Some(allocation.progressed_at)),
            (_, AllocationState::Failed { at, .. }) => (Outcome::Failed, Some(at)),
            (_, AllocationState::Lost { at }) => (Outcome::Lost, Some(at)),
            (_, AllocationState::Complete { at } | AllocationState::Stopping { since: at }) => {
                (Outcome::Stopped, Some(at))
            }
            (_, AllocationState::Pending { .. } | AllocationState::Paused) => {
                (Outcome::Pending, None)
            }
            (_, AllocationState::Running) => (Outcome::Running, None),
            (_, AllocationState::Disconnected { .. }) => (Outcome::Disconnected, None),
        };
        let trouble =
            allocation.trouble().filter(|it| outcome != Outcome::Healthy && !it.is_routine());
        Self {
            id: id.clone(),
            group: group.clone(),
            slot: allocation.slot,
            node: allocation.node.clone(),
            is_canary: false,
            placed_at: (allocation.create_index >= deployment_index)
                .then_some(allocation.created_at),
            task_started_at: allocation.task_started_at(),
            outcome,
            ended_at,
            trouble: trouble.as_ref().map(wording::trouble),
        }
    }

    pub fn has_gone_wrong(&self) -> bool {
        matches!(self.outcome, Outcome::Unhealthy | Outcome::Failed | Outcome::Lost)
    }

    /// When the deployment judged it, if it has.
    pub fn judged_at(&self) -> Option<Time> {
        self.ended_at.filter(|_| matches!(self.outcome, Outcome::Healthy | Outcome::Unhealthy))
    }

    /// The greater, the more it tells about a deployment that has too many to show.
    pub fn interest(&self, deployment_started_at: Time, now: Time) -> (bool, bool, bool, Duration) {
        let start = self.placed_at.unwrap_or(deployment_started_at);
        let took = self.ended_at.unwrap_or(now).since(start);
        (self.has_gone_wrong(), self.ended_at.is_none(), self.is_canary, took)
    }
}
