use ActionKind::*;
use Outcome::*;

use super::world::*;
use crate::engine::{DeliveryOutcome, Halt, Matchers, Route, Settings, Silence};
use crate::model::*;

fn wedged(extra: &str) -> (World, Id) {
    let mut world = World::enforcing(extra);
    let canary = world.wedge("shop");
    (world, canary)
}

fn replace_canary(world: &mut World, old: &Id) -> Id {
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
    world.engine.handle_settings(
        world.now,
        Settings { routes: vec![route("chat")], ..world.engine.settings.clone() },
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
    world.engine.handle_settings(world.now, World::enforcing("").engine.settings);
    assert_eq!(world.actions_within(MINUTE), [ReplaceCanary]);
}

#[test]
fn by_default_nothing_is_done_and_check_can_still_say_why() {
    let mut world = World::new();
    world.wedge("shop");
    assert_eq!((world.actions_within(MINUTE * 12), world.trail()), (vec![], vec![]));
    let [(decision, None)] = &world.engine.proposals()[..] else { panic!() };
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
    world.allocation(&canary, |it| it.status = ClientStatus::Pending);
    world.assert_refuses("not every canary is running");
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
        world.new_version("shop", |_| {});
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
        assert_eq!(world.engine.release_action(world.now, true).unwrap().write, scale);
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
    let attempted =
        world.engine.remediation().1.trail.iter().find(|decision| decision.outcome == Attempted);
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

/// Two wedged jobs, of which the first cannot be read.
fn one_of_two_is_unreadable(is_by_hand: bool) -> World {
    let (mut world, _) = wedged("");
    world.wedge("blog");
    world.wait(MINUTE * 12);
    if is_by_hand {
        let actions = world.engine.proposals().into_iter().filter_map(|(_, it)| it).collect();
        world.engine.confirm_only(actions);
        world.wait(SECOND);
    }
    assert_eq!(world.engine.poll_look(), Some(ActionObject::Job(key("shop"))));
    world.engine.handle_look(world.now, Err("malformed".into()));
    world
}

#[test]
fn a_job_that_cannot_be_read_does_not_hold_up_the_others() {
    let mut world = one_of_two_is_unreadable(false);
    world.wait(MINUTE);
    assert_eq!(world.engine.poll_look(), Some(ActionObject::Job(key("blog"))));
}

#[test]
fn each_confirmed_action_is_tried_once_whatever_became_of_the_one_before() {
    let mut world = one_of_two_is_unreadable(true);
    assert_eq!(world.engine.poll_look(), Some(ActionObject::Job(key("blog"))));
    world.engine.handle_look(world.now, Err("malformed".into()));
    world.wait(MINUTE);
    assert_eq!(world.engine.poll_look(), None);
}

fn halt(world: &mut World) {
    world.engine.set_halt(Some(Halt { at: world.now, by: None, comment: None }));
}

#[test]
fn nothing_is_done_when_halted_silenced_in_a_storm_or_after_a_mass_loss() {
    type Setup = fn(&mut World);
    let cases: [(Setup, &str); 4] = [
        (
            |world| {
                halt(world);
                world.resume_from(&world.ledger());
                world.list();
            },
            "halted",
        ),
        (
            |world| {
                let matchers = Matchers { job: Some("shop".into()), ..Matchers::default() };
                let (starts_at, ends_at) = (world.now, world.now + HOUR);
                world.engine.add_silence(Silence {
                    id: "s".into(),
                    matchers,
                    comment: "-".into(),
                    created_by: None,
                    starts_at,
                    ends_at,
                });
            },
            "silenced",
        ),
        (
            |world| {
                world.wait(MINUTE * 10);
                let ids: Vec<Id> = (0..5)
                    .map(|number| world.service(&format!("job-{number}"), 1).remove(0))
                    .collect();
                ids.iter().for_each(|id| world.crash(id));
                world.wait(MINUTE * 4);
                ids.iter().for_each(|id| world.crash(id));
                world.engine.handle_settings(
                    world.now,
                    Settings {
                        tuning: tuned("thresholds.event_quiet = '1h'").tuning,
                        ..world.engine.settings.clone()
                    },
                );
            },
            "storm",
        ),
        (
            |world| {
                for name in ["node-b", "node-c"] {
                    world.add_node(name);
                    world.lose_node(name, None);
                }
            },
            "several nodes",
        ),
    ];
    for (setup, why) in cases {
        let (mut world, _) = wedged("");
        setup(&mut world);
        world.assert_refuses(why);
    }
}

#[test]
fn a_deployment_that_a_person_mends_unseen_after_the_decision_is_not_touched() {
    let (mut world, canary) = wedged("");
    world.wait(MINUTE * 12);
    world.is_stream_cut = true;
    replace_canary(&mut world, &canary);
    assert!(!world.look());
    assert_eq!(world.trail()[0], (ReplaceCanary, Abandoned));
    assert_eq!(world.actions_within(MINUTE * 5), []);
}

#[test]
fn an_intent_is_dropped_and_costs_nothing_if_anything_changes_before_it_is_sent() {
    type Change = fn(&mut World);
    let cases: [(Change, bool); 5] = [
        (halt, true),
        (World::go_blind, true),
        (|world| world.fail_deployment("shop"), true),
        (|world| world.wait(SECOND * 5), true),
        (|_| {}, false),
    ];
    for (change, is_recorded) in cases {
        let (mut world, _) = wedged("");
        world.wait(MINUTE * 12);
        assert!(world.look());
        change(&mut world);
        assert_eq!(world.engine.release_action(world.now, is_recorded), None);
        assert!(
            world.trail().contains(&(ReplaceCanary, Abandoned))
                && world.engine.remediation().1.attempts.is_empty()
        );
    }
}

#[test]
fn only_a_request_that_never_left_is_sent_again() {
    for (result, expected) in [
        (WriteResult::NotSent("refused".into()), &[ReplaceCanary][..]),
        (WriteResult::Unclear("timed out".into()), &[]),
        (WriteResult::Refused("denied".into()), &[]),
    ] {
        let (mut world, _) = wedged("");
        world.wait(MINUTE * 12);
        assert!(world.look() && world.engine.release_action(world.now, true).is_some());
        world.engine.handle_write(world.now, result);
        assert_eq!(world.actions_within(MINUTE * 5), expected);
    }
}

#[test]
fn what_was_fixed_by_hand_is_not_done_again_and_its_outcome_is_checked() {
    let (mut world, _) = wedged("");
    let before = world.ledger();
    assert_eq!(world.actions_within(MINUTE * 13), [ReplaceCanary]);
    let fixes = world.engine.ledger();

    world.resume_from(&before);
    world.list();
    world.engine.adopt_fixes(fixes);
    assert_eq!(world.actions_within(HOUR), [FailDeployment]);
    assert!(world.trail().contains(&(ReplaceCanary, Failed)), "{:?}", world.trail());
}

#[test]
fn a_fix_by_hand_waits_for_the_end_of_a_storm_that_only_the_service_has_seen() {
    let (mut world, _) = wedged("[thresholds]\nevent_quiet = '1h'");
    for number in 0..5 {
        let id = world.service(&format!("job-{number}"), 1).remove(0);
        world.crash(&id);
    }
    let service = world.engine.ledger();
    world.wait(MINUTE * 30);
    world.cold_start();
    world.engine.adopt_guards(Some(service), None);
    assert_eq!(world.actions_within(MINUTE * 29), []);
    assert_eq!(world.actions_within(MINUTE * 2), [ReplaceCanary]);
}

#[test]
fn an_action_is_one_change_event_and_only_once_it_is_sent() {
    for is_sent in [true, false] {
        let (mut world, _) = wedged("");
        let routes = vec![Route { takes_changes: true, ..route("pager") }];
        world
            .engine
            .handle_settings(world.now, Settings { routes, ..world.engine.settings.clone() });
        world.wait(MINUTE * 12);
        assert!(world.look());
        if world.engine.release_action(world.now, is_sent).is_some() {
            world.engine.handle_write(world.now, WriteResult::Unclear("timed out".into()));
        }
        let mut changes = 0;
        while let Some(delivery) = world.engine.poll_delivery() {
            changes += usize::from(matches!(delivery.message, Message::Change(_)));
            let delivered = DeliveryOutcome::Delivered { reference: None };
            world.engine.handle_delivery(world.now, "pager", delivered);
        }
        assert_eq!(changes, usize::from(is_sent));
        assert_eq!(world.engine.snapshot().decisions[&(ReplaceCanary, Attempted)], 1);
    }
}
