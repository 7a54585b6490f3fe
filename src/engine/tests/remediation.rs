use ActionKind::*;
use Outcome::*;

use super::world::*;
use crate::engine::Settings;
use crate::model::*;

pub fn wedged(extra: &str) -> (World, Id) {
    let mut world = World::enforcing(extra);
    let canary = world.wedge("shop");
    (world, canary)
}

pub fn replace_canary(world: &mut World, old: &Id) -> Id {
    world.allocation(old, |it| (it.desire, it.status) = (Desire::Migrate, ClientStatus::Complete));
    world.place_canary("shop")
}

#[test]
fn a_good_second_canary_ends_the_matter() {
    let (mut world, canary) = wedged("");
    assert_eq!(world.actions_within(MINUTE * 12), [ReplaceCanary]);
    let second = replace_canary(&mut world, &canary);
    assert_eq!(world.actions_within(MINUTE * 5), []);
    world.set_health(&second, true);
    assert_eq!(world.trail(), [(ReplaceCanary, Attempted), (ReplaceCanary, Helped)]);
}

#[test]
fn a_bad_second_canary_fails_the_deployment_and_if_that_does_not_help_a_person_is_told() {
    let (mut world, canary) = wedged("");
    world.harness.handle(
        world.now,
        Input::Settings(Settings { routes: vec![route("chat")], ..world.settings() }.into()),
    );
    world.actions_within(MINUTE * 12);
    let second = replace_canary(&mut world, &canary);
    world.set_health(&second, false);
    assert_eq!(world.actions_within(MINUTE), [FailDeployment]);
    assert_eq!(world.actions_within(HOUR), []);
    assert_eq!(
        world.trail(),
        [
            (ReplaceCanary, Attempted),
            (ReplaceCanary, Failed),
            (FailDeployment, Attempted),
            (FailDeployment, Failed)
        ]
    );
    let last = &world.sent.last().unwrap().1.finding;
    assert!(last.evidence[0].ends_with("a person has to take over"), "{last:#?}");
}

#[test]
fn an_operator_can_choose_to_fail_at_once() {
    assert_eq!(
        wedged("actions = ['fail_deployment']").0.actions_within(MINUTE * 12),
        [FailDeployment]
    );
}

#[test]
fn a_dry_run_reports_each_step_and_takes_none_and_uses_up_nothing() {
    let mut world = World::with(tuned("remediation = { mode = 'dry_run', jobs = ['*/*'] }"));
    world.wedge("shop");
    assert_eq!(world.actions_within(MINUTE * 40), []);
    assert_eq!(world.trail(), [(ReplaceCanary, DryRun), (FailDeployment, DryRun)]);
    world.harness.handle(world.now, Input::Settings(World::enforcing("").settings().into()));
    assert_eq!(world.actions_within(MINUTE), [ReplaceCanary]);
}

#[test]
fn by_default_nothing_is_done_and_check_can_still_say_why() {
    let mut world = World::new();
    world.wedge("shop");
    assert_eq!((world.actions_within(MINUTE * 12), world.trail()), (vec![], vec![]));
    let [(decision, None)] = &world.harness.view().proposals()[..] else { panic!() };
    assert!(decision.summary.ends_with("remediation.mode is off"));
}

#[test]
fn only_listed_jobs_are_touched_or_those_that_may_opt_in() {
    for (policy, meta, acts) in [
        ("jobs = ['other/*', '*/shop-*']", "true", false),
        ("allow_opt_in = true", "true", true),
        ("allow_opt_in = true", "yes please", false),
        ("jobs = ['default/shop']", "false", false),
    ] {
        let mut world = World::with(tuned(&format!("[remediation]\nmode = 'enforce'\n{policy}")));
        world.service("shop", 1);
        world.set_meta("shop", &[("watchdog_remediation", meta)]);
        world.deploy("shop", |it| it.groups[0].require_progress_by = it.created_at);
        assert_eq!(
            world.actions_within(MINUTE * 2) == [FailDeployment],
            acts,
            "{policy} with {meta}"
        );
    }
}

#[test]
fn it_promotes_what_nomad_missed_and_nothing_that_waits_for_a_person() {
    for (auto_promote, status, expected) in [
        (true, DeploymentStatus::Running, &[Promote][..]),
        (false, DeploymentStatus::Running, &[]),
        (true, DeploymentStatus::Paused, &[]),
    ] {
        let mut world = World::enforcing("");
        let canary = world.canary_deployment("shop", auto_promote);
        world.set_health(&canary, true);
        world.deployment("shop", |it| it.status = status);
        assert_eq!(world.actions_within(HOUR + MINUTE), expected);
    }
}

#[test]
fn it_does_not_promote_a_canary_that_is_not_running() {
    let mut world = World::enforcing("");
    let canary = world.canary_deployment("shop", true);
    world.set_health(&canary, true);
    world.wait(MINUTE * 10 - SECOND * 30);
    world.restart_for(&canary, Requester::Operator);
    world.task_events(&canary, [TaskEventKind::Interrupted, exit(0), RESTARTING]);
    assert_eq!(world.actions_within(SECOND * 50), []);
    assert!(world.the_finding().remediation.unwrap().summary.contains("not every canary"));
    // It has then been down for too long to count as healthy.
    assert_eq!(world.actions_within(MINUTE), [ActionKind::ReplaceCanary]);
}

#[test]
fn it_never_stops_a_groups_last_running_allocation() {
    for actions in ["", "actions = ['fail_deployment']"] {
        let (mut world, canary) = wedged(actions);
        world.live_on("node-a").iter().filter(|id| **id != canary).for_each(|id| world.fail(id));
        world.assert_refuses("last running");
    }
}

#[test]
fn what_cannot_be_placed_is_failed_only_by_name_and_never_a_system_job() {
    for (actions, kind, why) in [
        ("", JobKind::Service, Some("not in remediation.actions")),
        ("actions = ['fail_unplaced']", JobKind::System, Some("system job")),
        ("actions = ['fail_unplaced']", JobKind::Service, None),
    ] {
        let mut world = World::enforcing(actions);
        world.register("shop", kind, 1);
        world.run("shop", 0, "node-a");
        world.deploy("shop", |_| {});
        match why {
            Some(why) => world.assert_refuses(why),
            None => assert_eq!(world.actions_within(MINUTE * 11), [FailUnplaced]),
        }
    }
}

#[test]
fn the_count_is_restored_unless_that_would_spread_the_failed_version() {
    for canaries in [1, 0] {
        let mut world = World::enforcing("");
        let ids = world.service("shop", 2);
        world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
        world.deploy("shop", |it| it.groups[0].desired_canaries = canaries);
        world.update_in_place(&ids[0]);
        world.fail(&ids[0]);
        world.fail_deployment("shop");
        if canaries == 0 {
            world.assert_refuses("roll the failed version out");
            continue;
        }
        world.wait(MINUTE * 6);
        assert!(world.look());
        let scale = Write::Scale {
            group: "web".into(),
            count: 2,
            spec_index: world.jobs["shop"].1.spec_index,
        };
        assert_eq!(world.harness.release_action(world.now, true).unwrap().write, scale);
    }
}

#[test]
fn only_selected_nodes_are_made_eligible_and_none_that_nomad_took_out() {
    let mut world = World::enforcing("nodes = ['spot-*']");
    for (name, event) in [
        ("spot-1", NodeEvent::MadeIneligible),
        ("spot-2", NodeEvent::PlansRejected),
        ("db-1", NodeEvent::MadeIneligible),
    ] {
        world.add_node(name);
        world.node_event(name, event, |node| node.eligible = false);
    }
    assert_eq!(world.actions_within(HOUR), [MakeEligible]);
    let attempted = world.harness.view().trail().find(|decision| decision.outcome == Attempted);
    assert_eq!(attempted.unwrap().node, Some("spot-1".into()));
}

#[test]
fn no_node_is_made_eligible_while_that_would_cost_a_system_job_an_allocation() {
    let mut world = World::enforcing("nodes = ['*']");
    world.add_node("spot-1");
    world.node_event("spot-1", NodeEvent::MadeIneligible, |node| node.eligible = false);
    world.register("agent", JobKind::System, 1);
    world.run("agent", 0, "node-a");
    world.new_version("agent", |_| {});
    world.deploy("agent", |_| {});
    world.wait(MINUTE * 20);
    world.assert_refuses("evaluates every system job");
}

#[test]
fn a_cooldown_of_more_than_a_week_is_kept() {
    let mut world = World::enforcing("cooldown = '720h'");
    let overdue = |it: &mut DeploymentReport| it.groups[0].require_progress_by = it.created_at;
    world.service("shop", 1);
    world.deploy("shop", overdue);
    assert_eq!(world.actions_within(MINUTE * 2), [FailDeployment]);
    world.fail_deployment("shop");
    world.wait(HOUR * 24 * 8);
    // Old attempts are swept out only when there is news.
    world.add_node("node-b");
    world.lose_node("node-b", None);
    world.wait(HOUR);
    world.new_version("shop", |_| {});
    world.deploy("shop", overdue);
    world.assert_refuses("cooldown");
}
