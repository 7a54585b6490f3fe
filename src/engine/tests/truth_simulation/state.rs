//! The cluster and the engine's picture of it, in one form. Only this file of the simulation looks
//! inside the engine.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

use super::nomad::{Nomad, id_of};
use crate::engine::state::Group;
use crate::engine::{AllocationPhase, DeploymentPhase, Engine};
use crate::model::*;

pub type State = BTreeMap<Id, Fact>;

#[derive(Debug, PartialEq)]
pub enum Fact {
    Node { status: NodeStatus, eligible: bool, draining: bool },
    Job { create_index: u64, version: u64, count: u32, stopped: bool },
    Deployment { version: u64, phase: DeploymentPhase, groups: Vec<GroupProgress> },
    Allocation { job: JobKey, slot: u32, phase: AllocationPhase, healthy: Option<bool> },
}

fn node(&NodeReport { status, eligible, draining, .. }: &NodeReport) -> Fact {
    Fact::Node { status, eligible, draining }
}

fn job(create_index: u64, spec: &JobSpec, stopped: bool) -> Fact {
    Fact::Job { create_index, version: spec.version, count: spec.groups[0].count, stopped }
}

fn serves(allocation: &AllocationReport) -> bool {
    let mut needed = allocation.tasks.iter().filter(|task| matches!(&*task.name, "app" | "proxy"));
    needed.all(|task| task.status == Some(TaskStatus::Running))
}

pub fn truth(nomad: &Nomad) -> State {
    let fact = |object| match object {
        Object::Node(it) => Some(node(&it)),
        Object::Job(it) => Some(job(it.create_index, &it.spec.unwrap(), it.stopped)),
        Object::Deployment(it) => {
            let phase = match it.status {
                DeploymentStatus::Running => DeploymentPhase::Running,
                DeploymentStatus::Paused => DeploymentPhase::Paused,
                DeploymentStatus::Successful => DeploymentPhase::Successful,
                DeploymentStatus::Failed(_) => DeploymentPhase::Failed,
                _ => DeploymentPhase::Cancelled,
            };
            Some(Fact::Deployment { version: it.job_version, phase, groups: it.groups })
        }
        Object::Allocation(it) => {
            let phase = match it.status {
                ClientStatus::Complete => AllocationPhase::Complete,
                ClientStatus::Failed => AllocationPhase::Failed,
                ClientStatus::Lost => AllocationPhase::Lost,
                _ if it.desire != Desire::Run => AllocationPhase::Stopping,
                _ if serves(&it) => AllocationPhase::Running,
                _ => AllocationPhase::Pending,
            };
            Some(Fact::Allocation { job: it.job, slot: it.slot, phase, healthy: it.healthy })
        }
        Object::Evaluation(_) => None,
    };
    nomad.objects().filter_map(|(_, object)| Some((id_of(&object), fact(object)?))).collect()
}

pub fn belief(engine: &Engine) -> State {
    let nodes = engine.cluster.nodes().iter();
    let mut state: State = nodes.map(|(id, it)| (id.clone(), node(&it.report))).collect();
    for (key, known) in engine.cluster.jobs() {
        if let Some((definition, spec)) = known.definition.as_ref().zip(known.spec()) {
            state
                .insert(Id::from(&*key.id), job(definition.create_index, spec, known.is_stopped()));
        }
        for it in &known.deployments {
            let (version, phase, groups) = (it.job_version, it.state.into(), it.groups.to_vec());
            state.insert(it.id.clone(), Fact::Deployment { version, phase, groups });
        }
        for group in known.groups.values() {
            for (id, it) in group.allocations() {
                let (slot, phase, healthy) = (it.slot, it.state.phase(), it.healthy);
                state.insert(
                    id.clone(),
                    Fact::Allocation { job: key.clone(), slot, phase, healthy },
                );
            }
            assert_census(group);
        }
    }
    state
}

/// What a group keeps count of must be what a scan of it finds.
fn assert_census(group: &Group) {
    let having = |phases: &[AllocationPhase]| {
        group.allocations().filter(|(_, it)| phases.contains(&it.state.phase())).count()
    };
    for &phase in AllocationPhase::VARIANTS {
        assert_eq!(group.count(phase) as usize, having(&[phase]), "{phase:?}");
    }
    let unsettled = having(&[AllocationPhase::Pending, AllocationPhase::Stopping]);
    assert_eq!(group.unsettled().count(), unsettled);
    let live = group.allocations().filter(|(_, it)| it.state.is_live());
    let slots: BTreeSet<_> = live.clone().map(|(_, it)| it.slot).collect();
    assert_eq!(group.has_shared_slot(), slots.len() < live.count());
}

/// `task_restarts_total` by task, with the time at which each series began.
pub fn restart_counters(engine: &Engine) -> BTreeMap<Name, (Time, u64)> {
    let groups = engine.cluster.families().values().flat_map(|family| family.groups.values());
    let tasks = groups.flat_map(|group| group.restarts.iter());
    tasks.map(|(task, it)| (task.clone(), (it.since, it.by_cause.iter().sum()))).collect()
}
