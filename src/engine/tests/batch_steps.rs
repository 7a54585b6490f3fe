//! What becomes of batch work, checks and drivers in a [`World`].

use std::time::Duration;

use jiff::tz::TimeZone;

use super::world::*;
use crate::model::*;

pub fn failing(output: &str) -> CheckResult {
    CheckResult::Failing(FailedCheck::new("shop", "ready", Some(503), output))
}

impl World {
    /// A world starts on the hour.
    pub fn periodic(&mut self, job: &str, cron: &str, prohibits_overlap: bool) {
        self.register(job, JobKind::Batch, 1);
        self.new_version(job, |spec| {
            spec.schedule = Schedule::new(&[cron.into()], TimeZone::UTC, prohibits_overlap)
        });
    }

    pub fn launch(&mut self, parent: &str) -> String {
        self.child(parent, format!("periodic-{}", self.now.unix_seconds() as u64))
    }

    pub fn dispatch(&mut self, parent: &str) -> String {
        let suffix = format!("dispatch-{}-{:08x}", self.now.unix_seconds() as u64, self.index);
        self.child(parent, suffix)
    }

    fn child(&mut self, parent: &str, suffix: String) -> String {
        let child = format!("{parent}/{suffix}");
        self.register(&child, self.jobs[parent].1.kind, 1);
        child
    }

    pub fn set_dead(&mut self, job: &str, dead: bool) {
        self.write(vec![Object::Job(JobReport { dead, ..self.jobs[job].1.clone() })]);
    }

    pub fn complete(&mut self, id: &Id) {
        self.task_events(id, [exit(0)]);
        self.allocation(id, |it| {
            (it.status, it.tasks[0].status) = (ClientStatus::Complete, Some(TaskStatus::Dead))
        });
    }

    /// Runs the job once, with no retry, and lets its end settle.
    pub fn run_once(&mut self, job: &str, takes: Duration, succeeds: bool) -> Id {
        let id = self.run(job, 0, "node-a");
        self.wait(takes);
        if succeeds {
            self.complete(&id)
        } else {
            self.fail(&id)
        }
        self.set_dead(job, true);
        self.wait(SECOND * 3);
        id
    }

    /// As Nomad ends an allocation that it kills.
    pub fn kill(&mut self, id: &Id, desire: Desire) {
        self.allocation(id, |it| it.desire = desire);
        self.task_events(id, [exit(0), TaskEventKind::Killed]);
        self.allocation(id, |it| it.status = ClientStatus::Complete);
    }

    /// A service with checks, whose allocations each took `start` to turn healthy.
    pub fn checked_service(
        &mut self,
        job: &str,
        count: u32,
        in_nomad: bool,
        start: Duration,
    ) -> Vec<Id> {
        self.register(job, JobKind::Service, count);
        self.new_version(job, |spec| {
            let (in_consul, healthy_deadline) = (!in_nomad, MINUTE * 5);
            let ignored = vec![("${NOMAD_JOB_NAME}".into(), "is-${meta.role}er".into())];
            spec.groups[0].checks =
                Some(ChecksSpec { in_nomad, in_consul, ignored, healthy_deadline }.into());
        });
        let ids = Vec::from_iter((0..count).map(|slot| self.run(job, slot, "node-a")));
        self.fail_checks(&ids);
        self.wait(start);
        self.pass_checks(&ids);
        ids.iter().for_each(|id| self.set_health(id, true));
        ids
    }

    pub fn fail_checks(&mut self, ids: &[Id]) {
        self.checks.extend(ids.iter().map(|id| (id.clone(), failing("no database"))));
    }

    pub fn pass_checks(&mut self, ids: &[Id]) {
        self.checks.retain(|id, _| !ids.contains(id));
    }

    pub fn consul(&mut self, critical: &[Id], name: &str) {
        let check = FailedCheck::new("shop", name, Some(503), "no database");
        let each = |id: &Id| CriticalCheck { allocation: id.clone(), check: check.clone() };
        let passes = |id: &&Id| name == "is-leader" || !critical.contains(id);
        let passing = self.allocations.keys().filter(passes).cloned().collect();
        let critical = critical.iter().map(each).collect();
        self.tell(vec![Observation::Consul(ConsulReport { critical, passing, is_partial: false })]);
    }

    pub fn set_driver(&mut self, node: &str, is_detected: bool, fault: Option<&str>) {
        let (name, changed_at) = ("docker".into(), Some(self.now));
        let driver = Driver { name, is_detected, fault: fault.map(Into::into), changed_at };
        self.node(node, |node| node.drivers = vec![driver]);
    }

    /// Returns the evaluation, which no scheduler has taken.
    pub fn enqueue(&mut self, job: &str) -> EvaluationReport {
        let report = EvaluationReport {
            id: format!("e{:07}", self.index + 1).into(),
            job: key(job),
            trigger: EvaluationTrigger::Other,
            is_complete: false,
            is_queued: true,
            failures: Vec::new(),
            create_index: self.index + 1,
            created_at: self.now,
        };
        self.write(vec![Object::Evaluation(report.clone())]);
        report
    }

    pub fn serve(&mut self, queued: EvaluationReport) {
        let report = EvaluationReport { is_complete: true, is_queued: false, ..queued };
        self.write(vec![Object::Evaluation(report)]);
    }

    #[track_caller]
    pub fn assert_no_recovery(&mut self) {
        let endings = self.take_endings();
        assert!(endings.iter().all(|it| !it.ends_with("recovered")), "{endings:?}");
    }

    /// `label resolution` of each finding that has ended since the last call.
    pub fn take_endings(&mut self) -> Vec<String> {
        let ended = self.said.drain(..).filter_map(|it| Some((it.label(), it.resolution?)));
        ended.map(|(label, resolution)| format!("{label} {}", <&str>::from(resolution))).collect()
    }
}
