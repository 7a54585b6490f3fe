//! A small cluster in which everything happens, at random. Its state is the truth.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use strum::VariantArray;

use crate::engine::tests::world::*;
use crate::model::*;

pub const JOBS: [(&str, JobKind); 5] = [
    ("shop", JobKind::Service),
    ("mail", JobKind::Service),
    ("agent", JobKind::System),
    ("report", JobKind::Batch),
    ("export/dispatch-1800000000-3f2a9c1b", JobKind::Batch),
];
const MOST_NODES: usize = 4;

pub struct Nomad {
    /// Its own engine hears nothing: the events pile up in [`World::missed`].
    pub world: World,
    /// Each table's index, as its list states it.
    pub indexes: ListIndexes,
    /// The IDs of what it has deleted without an event.
    pub collected: BTreeSet<Id>,
    evaluations: Vec<(u64, EvaluationReport)>,
    backup: Option<Backup>,
    random: Rng,
}

struct Backup {
    indexes: ListIndexes,
    jobs: BTreeMap<Name, (u64, JobReport)>,
    nodes: BTreeMap<Id, (u64, NodeReport)>,
    allocations: BTreeMap<Id, (u64, AllocationReport)>,
    deployments: BTreeMap<Name, (u64, DeploymentReport)>,
    evaluations: Vec<(u64, EvaluationReport)>,
}

pub fn id_of(object: &Object) -> Id {
    match object {
        Object::Allocation(it) => it.id.clone(),
        Object::Deployment(it) => it.id.clone(),
        Object::Evaluation(it) => it.id.clone(),
        Object::Job(it) => Id::from(&*it.key.id),
        Object::Node(it) => it.id.clone(),
    }
}

impl Nomad {
    pub fn new(random: Rng) -> Self {
        let mut world = World::new();
        world.is_stream_cut = true;
        let mut indexes = ListIndexes::default();
        indexes[Topic::Node] = world.index;
        let (collected, evaluations, backup) = Default::default();
        Self { world, indexes, collected, evaluations, backup, random }
    }

    /// Each with the index of its last write.
    pub fn objects(&self) -> impl Iterator<Item = (u64, Object)> {
        let listed = self.world.listing().into_iter().map(|observation| match observation {
            Observation::Listed { index, object } => (index, object),
            other => panic!("listed {other:?}"),
        });
        let evaluations = self.evaluations.iter().cloned();
        listed.chain(evaluations.map(|(index, it)| (index, Object::Evaluation(it))))
    }

    /// The frames since the last call.
    pub fn publish(&mut self) -> Vec<Vec<Observation>> {
        let mut frames = std::mem::take(&mut self.world.missed);
        for frame in &mut frames {
            self.random.shuffle(frame);
        }
        for event in frames.iter().flatten() {
            let Observation::Changed { index, object } = event else { continue };
            self.indexes[object.topic()] = self.indexes[object.topic()].max(*index);
            if let Object::Evaluation(evaluation) = object {
                self.evaluations.push((*index, evaluation.clone()));
            }
        }
        frames
    }

    pub fn back_up(&mut self) {
        let World { jobs, nodes, allocations, deployments, .. } = &self.world;
        self.backup = Some(Backup {
            indexes: self.indexes,
            jobs: jobs.clone(),
            nodes: nodes.clone(),
            allocations: allocations.clone(),
            deployments: deployments.clone(),
            evaluations: self.evaluations.clone(),
        });
    }

    /// Returns whether there was a snapshot to restore. Later writes still get higher indexes.
    pub fn restore(&mut self) -> bool {
        let Some(backup) = self.backup.take() else { return false };
        (self.indexes, self.evaluations) = (backup.indexes, backup.evaluations);
        (self.world.jobs, self.world.nodes) = (backup.jobs, backup.nodes);
        (self.world.allocations, self.world.deployments) = (backup.allocations, backup.deployments);
        self.world.index += 1;
        true
    }

    pub fn act(&mut self) {
        let (job, kind) = JOBS[self.random.usize(..JOBS.len())];
        match self.random.u8(..16) {
            0..=2 => self.change_node(),
            3 => self.collect_garbage(),
            _ if !self.world.jobs.contains_key(job) => {
                let others = EVERY_LIFECYCLE.into_iter().filter(|_| self.random.bool());
                let others: Vec<_> = others.collect();
                self.world.register_with(job, kind, self.random.u32(1..4), &others);
                self.schedule(job);
            }
            4..=6 => self.change_job(job),
            7 => self.schedule(job),
            8 => self.move_deployment(job),
            _ => self.change_allocation(job),
        }
    }

    fn change_job(&mut self, job: &str) {
        let (count, hash) = (self.random.u32(..4), self.random.u64(..));
        self.world.jobs.get_mut(job).unwrap().1.stopped = false;
        match self.random.u8(..8) {
            0 | 1 => return self.purge(job),
            2 => self.world.stop(job),
            3 => {
                self.world.new_version(job, |_| {});
                return self.world.run_out_of_memory(job);
            }
            4 | 5 => {
                self.world.new_version(job, |spec| spec.groups[0].count = count);
                self.deploy(job);
                self.wanted(job).iter().for_each(|id| self.world.update_in_place(id));
            }
            _ => {
                self.world.new_version(job, |spec| {
                    spec.groups[0].tasks[0].fields = fingerprints("Env", hash)
                });
                self.deploy(job);
                for id in self.wanted(job) {
                    self.world.allocation(&id, |it| it.desire = Desire::Update);
                }
            }
        }
        self.schedule(job);
    }

    fn purge(&mut self, job: &str) {
        self.world.purge(job);
        self.evaluations.retain(|(_, it)| &*it.job.id != job);
        for &topic in Topic::VARIANTS.iter().filter(|&&topic| topic != Topic::Node) {
            self.indexes[topic] = self.world.index;
        }
    }

    /// The world holds one deployment to a job, so the last one is collected at once.
    fn deploy(&mut self, job: &str) {
        if self.world.jobs[job].1.kind == JobKind::Service {
            self.end_deployment(job, DeploymentStatus::Cancelled);
            self.collected.extend(self.world.deployments.get(job).map(|(_, it)| it.id.clone()));
            self.world.deploy(job, |_| {});
        }
    }

    fn has_active_deployment(&self, job: &str) -> bool {
        self.world.deployments.get(job).is_some_and(|(_, it)| {
            matches!(it.status, DeploymentStatus::Running | DeploymentStatus::Paused)
        })
    }

    fn end_deployment(&mut self, job: &str, status: DeploymentStatus) {
        if self.has_active_deployment(job) {
            self.world.deployment(job, |it| it.status = status);
        }
    }

    fn move_deployment(&mut self, job: &str) {
        if !self.has_active_deployment(job) {
            return;
        }
        let failed = |rollback| {
            let cause = FailureCause::ProgressDeadline;
            DeploymentStatus::Failed(DeploymentFailure { cause, rollback })
        };
        let status = match self.random.u8(..6) {
            0 => DeploymentStatus::Paused,
            1 => DeploymentStatus::Successful,
            2 => failed(Rollback::NotAskedFor),
            3 => failed(Rollback::To(0)),
            _ => DeploymentStatus::Running,
        };
        let deadline = self.world.now + MINUTE * 10;
        self.world.deployment(job, |it| {
            it.status = status;
            it.groups[0].placed += 1;
            it.groups[0].require_progress_by = Some(deadline);
        });
    }

    fn allocations_where(&self, is_meant: impl Fn(&AllocationReport) -> bool) -> Vec<Id> {
        let all = self.world.allocations.values().map(|(_, it)| it);
        all.filter(|it| is_meant(it)).map(|it| it.id.clone()).collect()
    }

    fn wanted(&self, job: &str) -> Vec<Id> {
        self.allocations_where(|it| {
            &*it.job.id == job && it.desire == Desire::Run && !it.status.has_ended()
        })
    }

    fn open_nodes(&self) -> Vec<Name> {
        let nodes = self.world.nodes.values().map(|(_, it)| it);
        nodes.filter(|it| it.takes_work()).map(|it| it.name.clone()).collect()
    }

    /// Stops what the job no longer needs, and places what it lacks.
    fn schedule(&mut self, job: &str) {
        let report = &self.world.jobs[job].1;
        let count = report.spec.as_ref().unwrap().groups[0].count * u32::from(!report.stopped);
        let (is_system, nodes) = (report.kind == JobKind::System, self.open_nodes());
        let mut vacancies: Vec<(u32, Option<&Name>)> = if is_system {
            nodes.iter().filter(|_| count > 0).map(|node| (0, Some(node))).collect()
        } else {
            (0..count).map(|slot| (slot, self.random.choice(&nodes))).collect()
        };
        for id in self.wanted(job) {
            let held = &self.world.allocations[&id].1;
            let vacancy = vacancies.iter().position(|&(slot, node)| {
                slot == held.slot && (!is_system || Id::from(&**node.unwrap()) == held.node)
            });
            match vacancy {
                Some(vacancy) => _ = vacancies.remove(vacancy),
                None => self.world.allocation(&id, |it| it.desire = Desire::NotNeeded),
            }
        }
        for (slot, node) in vacancies {
            match node {
                Some(node) if self.random.u8(..4) > 0 => _ = self.world.run(job, slot, node),
                Some(node) => _ = self.world.place(job, slot, node),
                None => self.world.run_out_of_memory(job),
            }
        }
    }

    fn change_allocation(&mut self, job: &str) {
        let live = self.allocations_where(|it| &*it.job.id == job && !it.status.has_ended());
        let Some(id) = self.random.choice(live) else { return };
        let spare = self.random.choice(self.open_nodes());
        let world = &mut self.world;
        let AllocationReport { desire, tasks, .. } = world.allocations[&id].1.clone();
        let other = &tasks[self.random.usize(..tasks.len())];
        match self.random.u8(..10) {
            0..3 if desire != Desire::Run && tasks.iter().any(|it| &*it.name == "cleanup") => {
                let running = tasks.iter().filter(|it| it.status == Some(TaskStatus::Running));
                for task in running.filter(|it| &*it.name != "cleanup") {
                    world.events_of(&id, &task.name, [exit(130), TaskEventKind::Killed]);
                }
                if tasks.last().unwrap().status == Some(TaskStatus::Pending) {
                    world.events_of(&id, "cleanup", [TaskEventKind::Started]);
                }
            }
            _ if desire != Desire::Run => {
                world.allocation(&id, |it| it.status = ClientStatus::Complete)
            }
            // Nomad then calls the allocation running, whatever its main task does.
            0..5 if matches!(&*other.name, "proxy" | "migrate") => match other.status {
                Some(TaskStatus::Running) => {
                    world.events_of(&id, &other.name, [exit(1), RESTARTING])
                }
                Some(TaskStatus::Pending) => {
                    world.events_of(&id, &other.name, [TaskEventKind::Started])
                }
                _ => world.start(&id),
            },
            _ if tasks[0].status == Some(TaskStatus::Pending) => world.start(&id),
            0 | 1 => world.crash(&id),
            2 => world.task_events(&id, [exit(1), RESTARTING]),
            3 => world.restart_for(&id, Requester::Template),
            4 => world.restart_for(&id, Requester::Operator),
            // More than the ten events that Nomad keeps.
            5 => {
                let crash = [exit(1), RESTARTING, TaskEventKind::Started];
                world.task_events(&id, crash.into_iter().cycle().take(15));
            }
            6 => world.set_health(&id, self.random.bool()),
            7 => world.allocation(&id, |it| it.status = ClientStatus::Complete),
            _ => {
                world.fail(&id);
                if let Some(node) = spare.filter(|_| self.random.bool()) {
                    world.replace(&id, &node, |it| it.desire = Desire::Stop);
                }
            }
        }
    }

    fn change_node(&mut self) {
        let spare = self.random.choice(self.open_nodes());
        let world = &mut self.world;
        let Some((_, node)) = world.nodes.values().nth(self.random.usize(..MOST_NODES)).cloned()
        else {
            return world.add_node(&format!("node-{}", world.index));
        };
        let (name, spare) = (&*node.name, spare.filter(|spare| *spare != node.name));
        match self.random.u8(..6) {
            0..=2 if node.status == NodeStatus::Down => world.regain_node(name),
            _ if node.status == NodeStatus::Down => {
                world.nodes.remove(&node.id);
                self.note_collection(Topic::Node, node.id.clone());
            }
            0 => world.lose_node(name, spare.as_deref()),
            _ if node.draining => {
                for id in world.live_on(name) {
                    world.allocation(&id, |it| {
                        (it.desire, it.status) = (Desire::Migrate, ClientStatus::Complete)
                    });
                }
                world.finish_drain(name);
            }
            _ if !node.eligible => self.reopen_node(name),
            1 => world.start_drain(name),
            2 => world.node_event(name, NodeEvent::MadeIneligible, |it| it.eligible = false),
            // An update of an allocation sends its node along, whose own index stays as it is.
            _ => {
                let unchanged = world.nodes[&node.id].clone();
                world.node(name, |_| {});
                world.nodes.insert(node.id.clone(), unchanged);
            }
        }
    }

    fn reopen_node(&mut self, name: &str) {
        self.world.node_event(name, NodeEvent::MadeEligible, |it| {
            (it.eligible, it.draining) = (true, false)
        });
    }

    fn collect_garbage(&mut self) {
        for id in self.allocations_where(|it| it.status.has_ended()) {
            if self.random.bool() {
                self.world.allocations.remove(&id);
                self.note_collection(Topic::Allocation, id);
            }
        }
        let (job, _) = JOBS[self.random.usize(..JOBS.len())];
        if !self.has_active_deployment(job)
            && let Some((_, deployment)) = self.world.deployments.remove(job)
        {
            self.note_collection(Topic::Deployment, deployment.id);
        }
    }

    fn note_collection(&mut self, topic: Topic, id: Id) {
        self.world.index += 1;
        self.indexes[topic] = self.world.index;
        self.collected.insert(id);
    }

    /// Puts every node back in service, so that there is room for every job.
    pub fn mend_nodes(&mut self) {
        self.world.add_node("spare");
        for (_, node) in self.world.nodes.clone().into_values() {
            if node.status == NodeStatus::Down {
                self.world.regain_node(&node.name);
            }
            if !node.eligible {
                self.reopen_node(&node.name);
            }
        }
    }

    /// Ends all that is wrong with the job, in one of the ways that an operator might.
    pub fn mend_job(&mut self, job: &str) {
        if !self.world.jobs.contains_key(job) {
            return;
        }
        match self.random.u8(..4) {
            0 => return self.purge(job),
            1 => self.world.stop(job),
            _ => self.world.new_version(job, |_| {}),
        }
        self.end_deployment(job, DeploymentStatus::Cancelled);
        self.schedule(job);
        for id in self.allocations_where(|it| &*it.job.id == job && !it.status.has_ended()) {
            match self.world.allocations[&id].1.desire {
                Desire::Run => self.world.start(&id),
                _ => self.world.allocation(&id, |it| it.status = ClientStatus::Complete),
            }
        }
    }
}
