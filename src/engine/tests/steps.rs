//! What Nomad, its clients and its operators do in a [`World`].

use std::sync::Arc;
use std::time::Duration;

use super::world::*;
use crate::engine::{Matchers, Silence};
use crate::model::*;

impl World {
    fn fresh_id(&self, prefix: &str) -> Id {
        Id::from(&*format!("{prefix}{:07}", self.index + 1))
    }

    pub fn add_node(&mut self, name: &str) {
        self.write(vec![Object::Node(NodeReport {
            id: name.into(),
            name: name.into(),
            pool: "default".into(),
            datacenter: Some("dc1".into()),
            status: NodeStatus::Ready,
            eligible: true,
            draining: false,
            agent_started_at: Some(self.now),
            class: "".into(),
            has_sick_driver: false,
            drivers: vec![Driver {
                name: "docker".into(),
                is_detected: true,
                fault: None,
                changed_at: Some(self.now),
            }],
            last_drain: None,
            create_index: self.index + 1,
            detail: Some(Arc::new(NodeDetail {
                computed_class: "v1:1".into(),
                ..NodeDetail::default()
            })),
        })]);
    }

    pub fn node(&mut self, name: &str, change: impl FnOnce(&mut NodeReport)) {
        let mut node = self.nodes[&name.into()].1.clone();
        change(&mut node);
        self.write(vec![Object::Node(node)]);
    }

    /// A job with one group, `web`, of one task, `app`.
    pub fn register(&mut self, job: &str, kind: JobKind, count: u32) {
        self.register_with(job, kind, count, &[]);
    }

    /// With further tasks after `app`.
    pub fn register_with(
        &mut self,
        job: &str,
        kind: JobKind,
        count: u32,
        others: &[(&str, Lifecycle)],
    ) {
        let task = |&(name, lifecycle): &(&str, Lifecycle)| TaskSpec {
            name: name.into(),
            fields: fingerprints("Env", 1),
            lifecycle: Some(lifecycle),
            discards_logs: false,
            driver: Some("docker".into()),
            image: None,
        };
        let tasks = [("app", Lifecycle::Main)].iter().chain(others).map(task).collect();
        let groups = vec![GroupSpec {
            name: "web".into(),
            count,
            fields: Fingerprints::default(),
            tasks,
            stop_timeout: SECOND * 5,
            is_particular: false,
            never_reschedules: false,
            retries_for_ever: false,
            checks: None,
        }];
        let spec = JobSpec {
            version: 0,
            submitted_at: Some(self.now),
            fields: Fingerprints::default(),
            groups,
            pool: "default".into(),
            datacenters: vec!["dc*".into()],
            meta: Meta::new(),
            schedule: None,
            has_unreadable_schedule: false,
            by_name: Default::default(),
        };
        let index = self.index + 1;
        self.write(vec![Object::Job(JobReport {
            key: key(job),
            kind,
            stopped: false,
            dead: false,
            create_index: index,
            spec_index: index,
            spec: Some(Arc::new(spec)),
            unplaced_since: None,
        })]);
    }

    /// A service job whose allocations run on `node-a`.
    pub fn service(&mut self, job: &str, count: u32) -> Vec<Id> {
        self.register(job, JobKind::Service, count);
        (0..count).map(|slot| self.run(job, slot, "node-a")).collect()
    }

    pub fn new_version(&mut self, job: &str, change: impl FnOnce(&mut JobSpec)) {
        let mut report = self.jobs[job].1.clone();
        let spec = Arc::make_mut(report.spec.as_mut().unwrap());
        (spec.version, spec.submitted_at) = (spec.version + 1, Some(self.now));
        change(spec);
        self.write(vec![Object::Job(JobReport { spec_index: self.index + 1, ..report })]);
    }

    pub fn stop(&mut self, job: &str) {
        self.jobs.get_mut(job).unwrap().1.stopped = true;
        self.new_version(job, |_| {});
    }

    pub fn purge(&mut self, job: &str) {
        self.delete(job, false);
    }

    /// As Nomad's garbage collection does.
    pub fn collect(&mut self, job: &str) {
        self.delete(job, true);
    }

    fn delete(&mut self, job: &str, was_collected: bool) {
        self.jobs.remove(job);
        self.deployments.remove(job);
        self.placed.remove(&key(job));
        self.allocations.retain(|_, (_, allocation)| &*allocation.job.id != job);
        self.index += 1;
        self.publish(vec![Observation::JobDeleted {
            index: self.index,
            job: key(job),
            was_collected,
        }]);
    }

    pub fn version(&self, job: &str) -> u64 {
        self.jobs[job].1.spec.as_ref().unwrap().version
    }

    /// A pending allocation, not yet written.
    pub fn plan(&self, job: &str, slot: u32, node: &str) -> AllocationReport {
        let deployment = self.deployments.get(job).map(|(_, deployment)| deployment);
        let task = |spec: &TaskSpec| TaskReport {
            name: spec.name.clone(),
            status: Some(TaskStatus::Pending),
            restarts: 0,
            failed: false,
            events: Vec::new(),
        };
        AllocationReport {
            id: self.fresh_id("a"),
            job: key(job),
            group: "web".into(),
            slot,
            node: node.into(),
            evaluation: self.fresh_id("e"),
            deployment: deployment
                .filter(|it| it.status == DeploymentStatus::Running)
                .map(|it| it.id.clone()),
            job_version: Some(self.version(job)),
            desire: Desire::Run,
            was_told_to_migrate: false,
            status: ClientStatus::Pending,
            timed_out: false,
            healthy: None,
            health_decided_at: None,
            rescheduled: false,
            has_follow_up: false,
            next: None,
            tasks: self.jobs[job].1.spec.as_ref().unwrap().groups[0]
                .tasks
                .iter()
                .map(task)
                .collect(),
            create_index: self.index + 1,
            created_at: self.now + Duration::from_millis(1),
            modified_at: self.now,
        }
    }

    pub fn place(&mut self, job: &str, slot: u32, node: &str) -> Id {
        let allocation = self.plan(job, slot, node);
        let id = allocation.id.clone();
        self.write(vec![Object::Allocation(allocation)]);
        id
    }

    pub fn run(&mut self, job: &str, slot: u32, node: &str) -> Id {
        let id = self.place(job, slot, node);
        self.start(&id);
        id
    }

    /// Takes each task that is not yet running as far as its lifecycle goes.
    pub fn start(&mut self, id: &Id) {
        use Lifecycle::{Main, Poststart, Prestart, Sidecar};
        for turn in [Sidecar, Prestart, Main, Poststart] {
            let tasks = self.allocations[id].1.tasks.clone().into_iter().enumerate();
            let job = self.allocations[id].1.job.id.clone();
            let spec = self.jobs[&job].1.spec.clone().unwrap();
            for (position, task) in tasks.filter(|(_, it)| it.status != Some(TaskStatus::Dead)) {
                if spec.groups[0].task(&task.name).unwrap().lifecycle != Some(turn) {
                    continue;
                }
                if task.status != Some(TaskStatus::Running) {
                    self.events_of(id, &task.name, [TaskEventKind::Started]);
                }
                if matches!(turn, Prestart | Poststart) {
                    self.events_of(id, &task.name, [exit(0)]);
                    self.allocation(id, |it| it.tasks[position].status = Some(TaskStatus::Dead));
                }
            }
        }
    }

    pub fn allocation(&mut self, id: &Id, change: impl FnOnce(&mut AllocationReport)) {
        let mut allocation = self.allocations[id].1.clone();
        change(&mut allocation);
        self.write(vec![Object::Allocation(allocation)]);
    }

    pub fn set_health(&mut self, id: &Id, healthy: bool) {
        let now = self.now;
        self.allocation(id, |it| (it.healthy, it.health_decided_at) = (Some(healthy), Some(now)));
    }

    pub fn update_in_place(&mut self, id: &Id) {
        let (evaluation, version) =
            (self.fresh_id("e"), self.version(&self.allocations[id].1.job.id));
        let deployment = self.plan(&self.allocations[id].1.job.id, 0, "").deployment;
        self.allocation(id, |it| {
            (it.evaluation, it.job_version, it.deployment) = (evaluation, Some(version), deployment)
        });
    }

    /// Appends events as a client does, keeping ten, and reports them in one write.
    pub fn task_events(&mut self, id: &Id, kinds: impl IntoIterator<Item = TaskEventKind>) {
        self.events_of(id, "app", kinds);
    }

    pub fn events_of(
        &mut self,
        id: &Id,
        task: &str,
        kinds: impl IntoIterator<Item = TaskEventKind>,
    ) {
        let mut allocation = self.allocations[id].1.clone();
        let task = allocation.tasks.iter_mut().find(|it| &*it.name == task).unwrap();
        for kind in kinds {
            self.now = self.now + Duration::from_millis(1);
            task.restarts += u32::from(matches!(
                kind,
                TaskEventKind::Restarting { .. }
                    | TaskEventKind::RestartSignaled(Requester::PluginHealth)
            ));
            task.status = match kind {
                TaskEventKind::Started => Some(TaskStatus::Running),
                TaskEventKind::Restarting { .. } => Some(TaskStatus::Pending),
                TaskEventKind::Killed => Some(TaskStatus::Dead),
                _ => task.status,
            };
            task.events.push(TaskEvent { at: self.now, kind });
        }
        task.events.drain(..task.events.len().saturating_sub(10));
        if matches!(allocation.status, ClientStatus::Pending | ClientStatus::Running) {
            let runs = allocation.tasks.iter().any(|it| it.status == Some(TaskStatus::Running));
            allocation.status = if runs { ClientStatus::Running } else { ClientStatus::Pending };
        }
        self.write(vec![Object::Allocation(allocation)]);
    }

    pub fn restart(&mut self, id: &Id, lead_up: impl IntoIterator<Item = TaskEventKind>) {
        self.task_events(id, lead_up.into_iter().chain([RESTARTING, TaskEventKind::Started]));
    }

    pub fn crash(&mut self, id: &Id) {
        self.restart(id, [exit(1)]);
    }

    pub fn restart_for(&mut self, id: &Id, requester: Requester) {
        self.restart(id, [TaskEventKind::RestartSignaled(requester), exit(130)]);
    }

    pub fn fail(&mut self, id: &Id) {
        self.task_events(id, [exit(1)]);
        self.allocation(id, |it| (it.status, it.tasks[0].failed) = (ClientStatus::Failed, true));
    }

    /// Ends an allocation and places the next on `node` in one write, the new one first.
    pub fn replace(&mut self, id: &Id, node: &str, end: impl FnOnce(&mut AllocationReport)) -> Id {
        let mut old = self.allocations[id].1.clone();
        let mut new = self.plan(&old.job.id, old.slot, node);
        end(&mut old);
        new.rescheduled = old.status == ClientStatus::Failed;
        old.next = Some(new.id.clone());
        let next = new.id.clone();
        self.write(vec![Object::Allocation(new), Object::Allocation(old)]);
        if self.allocations[id].1.status == ClientStatus::Running {
            self.allocation(id, |it| it.status = ClientStatus::Complete);
        }
        self.start(&next);
        next
    }

    /// Starts a deployment of `web` with a deadline of ten minutes and nothing placed.
    pub fn deploy(&mut self, job: &str, setup: impl FnOnce(&mut DeploymentReport)) {
        let group = GroupProgress {
            name: "web".into(),
            desired: self.jobs[job].1.spec.as_ref().unwrap().groups[0].count,
            placed: 0,
            healthy: 0,
            unhealthy: 0,
            desired_canaries: 0,
            canaries: Vec::new(),
            promoted: false,
            auto_promote: false,
            auto_revert: false,
            progress_deadline: MINUTE * 10,
            require_progress_by: None,
        };
        let mut deployment = DeploymentReport {
            id: self.fresh_id("d"),
            job: key(job),
            job_version: self.version(job),
            status: DeploymentStatus::Running,
            groups: vec![group],
            create_index: self.index + 1,
            created_at: Some(self.now),
            modified_at: Some(self.now),
        };
        setup(&mut deployment);
        self.write(vec![Object::Deployment(deployment)]);
    }

    pub fn deployment(&mut self, job: &str, change: impl FnOnce(&mut DeploymentReport)) {
        let mut deployment = self.deployments[job].1.clone();
        change(&mut deployment);
        self.write(vec![Object::Deployment(deployment)]);
    }

    /// Places a running canary, as yet unjudged, for the job's deployment.
    pub fn place_canary(&mut self, job: &str) -> Id {
        let (id, deadline) = (self.run(job, 0, "node-a"), self.now + MINUTE * 10);
        self.deployment(job, |deployment| {
            let group = &mut deployment.groups[0];
            group.placed += 1;
            group.canaries.push(id.clone());
            group.require_progress_by.get_or_insert(deadline);
        });
        id
    }

    /// A job of two whose new version has one canary.
    pub fn canary_deployment(&mut self, job: &str, auto_promote: bool) -> Id {
        self.service(job, 2);
        self.new_version(job, |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
        self.deploy(job, |it| {
            (it.groups[0].desired_canaries, it.groups[0].auto_promote) = (1, auto_promote)
        });
        self.place_canary(job)
    }

    /// Returns the bad canary. The stall is reported eleven minutes later.
    pub fn wedge(&mut self, job: &str) -> Id {
        let canary = self.canary_deployment(job, true);
        self.set_health(&canary, false);
        canary
    }

    pub fn node_event(
        &mut self,
        name: &str,
        event: NodeEvent,
        change: impl FnOnce(&mut NodeReport),
    ) {
        let now = self.now;
        self.node(name, |node| {
            let detail = Arc::make_mut(node.detail.as_mut().unwrap());
            detail.events.push((now, event));
            detail.status_updated_at = Some(now);
            change(node);
        });
    }

    pub fn start_drain(&mut self, name: &str) {
        let drain = Drain { started_at: self.now, updated_at: self.now, by: Drainer::Autoscaler };
        self.node_event(name, NodeEvent::DrainStarted, |node| {
            (node.draining, node.eligible, node.last_drain) = (true, false, Some(drain))
        });
    }

    pub fn finish_drain(&mut self, name: &str) {
        let now = self.now;
        self.node(name, |node| {
            (node.draining, node.last_drain.as_mut().unwrap().updated_at) = (false, now)
        });
    }

    pub fn live_on(&self, node: &str) -> Vec<Id> {
        let on_node =
            self.allocations.values().map(|(_, it)| it).filter(|it| it.node == node.into());
        on_node.filter(|it| !it.status.has_ended()).map(|it| it.id.clone()).collect()
    }

    /// Its allocations are replaced on `spare`, if there is one.
    pub fn lose_node(&mut self, name: &str, spare: Option<&str>) {
        self.node_event(name, NodeEvent::HeartbeatMissed, |node| node.status = NodeStatus::Down);
        let lose =
            |it: &mut AllocationReport| (it.desire, it.status) = (Desire::Stop, ClientStatus::Lost);
        for id in self.live_on(name) {
            match spare {
                Some(spare) => _ = self.replace(&id, spare, lose),
                None => self.allocation(&id, lose),
            }
        }
    }

    pub fn regain_node(&mut self, name: &str) {
        self.node_event(name, NodeEvent::Registered, |node| node.status = NodeStatus::Ready);
    }

    pub fn evaluate(
        &mut self,
        job: &str,
        trigger: EvaluationTrigger,
        failures: Vec<(Name, PlacementFailure)>,
    ) {
        let (id, create_index, created_at) = (self.fresh_id("e"), self.index + 1, self.now);
        self.write(vec![Object::Evaluation(EvaluationReport {
            id,
            job: key(job),
            trigger,
            is_complete: true,
            is_queued: false,
            failures,
            create_index,
            created_at,
        })]);
    }

    pub fn run_out_of_memory(&mut self, job: &str) {
        let failure = PlacementFailure {
            exhausted: vec![("memory".into(), 1)],
            ..PlacementFailure::default()
        };
        self.evaluate(job, EvaluationTrigger::Other, vec![("web".into(), failure)]);
    }

    pub fn rule_out(&mut self, job: &str) {
        let constraints = vec![("${meta.rack} = r9".into(), 1)];
        let failure = PlacementFailure { constraints, ..PlacementFailure::default() };
        self.evaluate(job, EvaluationTrigger::Other, vec![("web".into(), failure)]);
    }

    pub fn silence(&mut self, matchers: Matchers, duration: Duration) {
        self.silence_from(self.now, matchers, duration);
    }

    pub fn silence_from(&mut self, starts_at: Time, matchers: Matchers, duration: Duration) {
        self.harness.command(Command::AddSilence(Box::new(Silence {
            id: "s1".into(),
            matchers,
            comment: "work".into(),
            created_by: None,
            starts_at,
            ends_at: Some(starts_at + duration),
            until_resolved: false,
            incident: None,
        })));
    }

    /// `id` is any that the API takes.
    pub fn acknowledge(&mut self, id: &str, by: &str) {
        let incidents = self.harness.view().incidents_named(id);
        let (by, at, comment) = (by.into(), self.now, Some("on it".into()));
        self.harness.command(Command::Acknowledge(incidents, Acknowledgement { by, at, comment }));
        self.tell(Vec::new());
    }

    pub fn withdraw(&mut self, id: &str) {
        let incidents = self.harness.view().incidents_named(id);
        self.harness.command(Command::Withdraw { incidents, by: None, comment: None });
        self.tell(Vec::new());
    }

    pub fn set_meta(&mut self, job: &str, meta: &[(&str, &str)]) {
        self.new_version(job, |spec| {
            spec.meta = meta.iter().map(|&(key, value)| (key.into(), value.into())).collect()
        });
    }
}
