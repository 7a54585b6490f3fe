//! A job's timeline, and why its findings did or did not alert.

use super::world::*;
use crate::engine::{DeliveryOutcome, Matchers, NotificationOutcome, Route, Selectors};
use crate::model::*;

impl World {
    fn timeline(&self, job: &str, kinds: &[EntryKind]) -> Vec<String> {
        let entries = self.harness.view().explain(&key(job)).timeline.into_iter();
        let line = |entry: TimelineEntry| match entry.count {
            1 => entry.summary.into(),
            count => format!("{count} × {}", entry.summary),
        };
        entries.filter(|entry| kinds.contains(&entry.kind)).map(line).collect()
    }

    fn causes(&self, job: &str, kind: EntryKind) -> Vec<String> {
        let entries = self.harness.view().explain(&key(job)).timeline.into_iter();
        entries.filter(|it| it.kind == kind).filter_map(|it| Some(it.cause?.into())).collect()
    }

    #[track_caller]
    fn statuses(&self, job: &str, rule: Rule) -> Vec<(NotificationOutcome, String)> {
        let findings = self.harness.view().explain(&key(job)).findings;
        let explained = findings.into_iter().find(|it| it.finding.rule == rule).unwrap();
        explained.notifications.into_iter().map(|status| (status.outcome, status.summary)).collect()
    }

    fn outcomes(&self, job: &str, rule: Rule) -> Vec<NotificationOutcome> {
        self.statuses(job, rule).into_iter().map(|(kind, _)| kind).collect()
    }

    fn crashed(&mut self, job: &str) -> Id {
        let id = self.service(job, 1).remove(0);
        self.crash(&id);
        id
    }
}

#[test]
fn versions_scales_and_restarts_are_told_in_order_and_a_relist_adds_nothing() {
    let mut world = World::new();
    let id = world.crashed("shop");
    world.crash(&id);
    world.wait(MINUTE);
    world.new_version("shop", |spec| spec.groups[0].count = 0);
    world.wait(SECOND * 10);
    world.crash(&id);
    world.wait(SECOND * 10);
    world.new_version("shop", |spec| spec.fields = fingerprints("Meta", 7));
    world.stop("shop");
    world.list();
    use EntryKind::*;
    assert_eq!(
        world.timeline("shop", &[Version, Scale, Restart, Stop]),
        [
            "version 0 was submitted",
            "2 × task app of group web restarted after it exited with code 1",
            "group web was scaled from 1 to 0 in version 1",
            "task app of group web restarted after it exited with code 1",
            "version 2 changed Meta",
            "the job was stopped",
        ]
    );
    assert_eq!(world.harness.view().explain(&key("shop")).restarts, [("crash".into(), 3)].into());
}

#[test]
fn a_deployments_steps_are_told_whether_events_or_listings_show_them() {
    for is_listed in [false, true] {
        let mut world = World::new();
        world.canary_deployment("shop", false);
        let steps: [fn(&mut DeploymentReport); 4] = [
            |it| it.status = DeploymentStatus::Paused,
            |it| it.status = DeploymentStatus::Running,
            |it| it.groups[0].promoted = true,
            |it| it.status = DeploymentStatus::Successful,
        ];
        for step in steps {
            world.is_stream_cut = is_listed;
            world.deployment("shop", step);
            world.list();
        }
        assert_eq!(
            world.causes("shop", EntryKind::Deployment),
            ["running", "paused", "running", "promoted", "successful"]
        );
        world.cold_start();
        assert_eq!(world.causes("shop", EntryKind::Deployment), ["running", "successful"]);
    }
}

#[test]
fn a_timeline_is_bounded_holds_a_jobs_children_and_ends_with_the_job() {
    let mut world = World::new();
    world.register("mail", JobKind::Batch, 1);
    let child = "mail/dispatch-1798167000-3f2a9c1b";
    world.register(child, JobKind::Batch, 1);
    let id = world.run(child, 0, "node-a");
    world.crash(&id);
    assert_eq!(world.causes("mail", EntryKind::Restart), ["crash"]);
    assert_eq!(world.harness.view().job_keys().count(), 1);

    (0..300).for_each(|_| world.new_version("mail", |spec| spec.groups[0].count += 1));
    let explanation = world.harness.view().explain(&key("mail"));
    assert_eq!(explanation.timeline.len(), 200);
    assert!(explanation.timeline_dropped > 100);

    [child, "mail"].into_iter().for_each(|job| world.purge(job));
    assert!(world.harness.engine.timelines.of(&key("mail")).is_none());
}

#[test]
fn what_has_not_reached_a_threshold_says_when_it_will_and_leaves_a_trace_if_it_never_does() {
    let mut world = World::new();
    let id = world.service("shop", 2).remove(0);
    world.fail(&id);
    let pending = world.harness.view().explain(&key("shop")).pending;
    let [short, failed] = &pending[..] else { panic!("{pending:#?}") };
    assert_eq!((&*short.rule, short.fires_at), ("job_degraded", Some(world.now + MINUTE * 5)));
    assert!(short.summary.contains("1 of 2") && short.summary.ends_with("job_degraded is 5m"));
    assert!(failed.summary.ends_with("crash_loop_count is 5"), "{failed:?}");

    world.wait(MINUTE * 2);
    world.run("shop", 0, "node-a");
    assert_eq!(
        world.timeline("shop", &[EntryKind::Finding]),
        [
            "group web was short of its count for 2m with no finding; the threshold job_degraded is 5m"
        ]
    );
}

#[test]
fn a_stall_fires_when_it_was_said_to() {
    let mut world = World::new();
    world.wedge("shop");
    let pending = world.harness.view().explain(&key("shop")).pending;
    let fires_at = pending.iter().find(|it| &*it.rule == "deployment_stalled").unwrap().fires_at;
    world
        .assert_fires_after(fires_at.unwrap().since(world.now), "deployment_stalled/canary_wedged");
}

#[test]
fn a_rule_that_is_off_says_so_and_is_not_pending() {
    let off = "rules = { crash_loop = 'off', 'unexpected_restart/crash' = 'off' }";
    let mut world = World::with(tuned(off));
    world.crashed("shop");
    let pending = world.harness.view().explain(&key("shop")).pending;
    let mut lines: Vec<_> =
        pending.iter().map(|it| format!("{}: {}", it.rule, it.summary)).collect();
    lines.sort();
    assert_eq!(
        lines,
        [
            "crash_loop: the rule is off for this job",
            "unexpected_restart: the rule is off for this job for crash"
        ]
    );
}

#[test]
fn each_receiver_says_whether_it_was_told_and_why_not() {
    let elsewhere = Selectors { namespace: Some("prod".into()), ..Selectors::default() };
    let mut world = World::routed([
        route("hook"),
        Route { group_wait: MINUTE, ..route("chat") },
        Route { min_severity: Severity::Critical, ..route("pager") },
        Route { selectors: elsewhere, ..route("prod") },
    ]);
    world.crashed("shop");
    let statuses = world.statuses("shop", Rule::UnexpectedRestart);
    use NotificationOutcome::*;
    assert_eq!(
        statuses.iter().map(|it| it.0).collect::<Vec<_>>(),
        [Sent, Waiting, NotRouted, NotRouted]
    );
    assert_eq!(
        statuses[2].1,
        "not sent to pager: its min_severity is critical, and this is warning"
    );
    assert_eq!(statuses[3].1, "not sent to prod: it takes other namespaces");

    world.wait(HOUR);
    assert_eq!(
        world.causes("shop", EntryKind::Notification),
        ["sent", "sent", "not_routed", "not_routed", "sent", "sent"]
    );
}

#[test]
fn a_finding_that_no_receiver_takes_is_routed_nowhere() {
    let pager = Route { min_severity: Severity::Critical, ..route("pager") };
    for mut world in [World::new(), World::routed([pager])] {
        world.crashed("shop");
        assert_eq!(
            world.outcomes("shop", Rule::UnexpectedRestart)[0],
            NotificationOutcome::RoutedNowhere
        );
    }
}

#[test]
fn a_folded_finding_names_its_lead_and_a_silenced_one_its_silence() {
    let mut world = World::routed([route("hook")]);
    let id = world.crashed("shop");
    (0..4).for_each(|_| world.crash(&id));
    let statuses = world.statuses("shop", Rule::UnexpectedRestart);
    assert_eq!(
        (statuses[0].0, statuses[1].0),
        (NotificationOutcome::Folded, NotificationOutcome::Sent)
    );
    assert!(statuses[0].1.contains(world.finding(Rule::CrashLoop).id.as_str()));

    world.silence(Matchers { job: Some("quiet".into()), ..Matchers::default() }, HOUR * 2);
    world.crashed("quiet");
    assert_eq!(world.outcomes("quiet", Rule::UnexpectedRestart), [NotificationOutcome::Silenced]);
    world.wait(HOUR);
    assert_eq!(world.causes("quiet", EntryKind::Notification), ["silenced"]);
}

#[test]
fn what_ends_within_the_group_wait_or_goes_into_a_digest_says_so() {
    let mut world = World::routed([Route { group_wait: HOUR, ..route("slow") }]);
    world.crashed("shop");
    world.wait(HOUR * 2);
    assert_eq!(world.causes("shop", EntryKind::Notification), ["too_brief"]);

    let mut world = World::routed([Route { rate_limit: Some(1), ..route("chat") }]);
    ["first", "second"].into_iter().for_each(|job| _ = world.crashed(job));
    assert_eq!(world.outcomes("second", Rule::UnexpectedRestart), [NotificationOutcome::Digested]);
}

#[test]
fn a_receiver_that_fails_or_refuses_is_named_with_its_error() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    world.crashed("shop");
    let failed = DeliveryOutcome::Failed { cause: "it is down".into(), retry_after: SECOND };
    let refused = DeliveryOutcome::Refused { cause: "bad key".into() };
    for (outcome, kind, cause) in [
        (failed.clone(), NotificationOutcome::Failing, "it is down"),
        (failed, NotificationOutcome::Failing, "it is down"),
        (refused, NotificationOutcome::Refused, "bad key"),
    ] {
        world.harness.poll_delivery().unwrap();
        world.harness.handle_delivery(world.now, "hook", outcome);
        world.wait(SECOND);
        let statuses = world.statuses("shop", Rule::UnexpectedRestart);
        assert!(statuses[0].0 == kind && statuses[0].1.ends_with(cause), "{statuses:?}");
    }
    assert_eq!(world.causes("shop", EntryKind::Notification), ["failing", "refused"]);
}

#[test]
fn an_incident_that_paged_says_so_after_a_lesser_finding_has_taken_its_lead() {
    let mut world = World::routed([Route { min_severity: Severity::Critical, ..route("pager") }]);
    world.register("shop", JobKind::Service, 1);
    world.deploy("shop", |_| {});
    world.wait(MINUTE * 11);
    assert_eq!(world.incidents(), ["deployment_stalled/unplaced"]);
    assert_eq!(world.outcomes("shop", Rule::DeploymentStalled), [NotificationOutcome::Sent]);
    assert_eq!(
        world.outcomes("shop", Rule::JobDegraded),
        [NotificationOutcome::Folded, NotificationOutcome::Sent]
    );
}
