//! What keeps remediation from acting: halts, storms, changes under way and fixes by hand.

use ActionKind::*;
use Outcome::*;

use super::remediation::{replace_canary, wedged};
use super::world::*;
use crate::engine::{DeliveryOutcome, Halt, Matchers, Route, Settings};
use crate::model::*;

/// Two wedged jobs, of which the first cannot be read.
fn one_of_two_is_unreadable(is_by_hand: bool) -> World {
    let (mut world, _) = wedged("");
    world.wedge("blog");
    world.wait(MINUTE * 12);
    if is_by_hand {
        let actions =
            world.harness.view().proposals().into_iter().filter_map(|(_, it)| it).collect();
        world.harness.command(Command::Fix(actions, Ledger::default()));
        world.wait(SECOND);
    }
    assert_eq!(world.harness.wants_look(), Some(ActionObject::Job(key("shop"))));
    world.harness.handle_look(world.now, Err("malformed".into()));
    world
}

#[test]
fn a_job_that_cannot_be_read_does_not_hold_up_the_others() {
    let mut world = one_of_two_is_unreadable(false);
    world.wait(MINUTE);
    assert_eq!(world.harness.wants_look(), Some(ActionObject::Job(key("blog"))));
}

#[test]
fn each_confirmed_action_is_tried_once_whatever_became_of_the_one_before() {
    let mut world = one_of_two_is_unreadable(true);
    assert_eq!(world.harness.wants_look(), Some(ActionObject::Job(key("blog"))));
    world.harness.handle_look(world.now, Err("malformed".into()));
    world.wait(MINUTE);
    assert_eq!(world.harness.wants_look(), None);
}

fn halt(world: &mut World) {
    world.harness.command(Command::Halt(Halt { at: world.now, by: None, comment: None }));
}

#[test]
fn nothing_is_done_when_halted_silenced_in_a_storm_or_after_a_mass_loss() {
    type Setup = fn(&mut World);
    let cases: [(Setup, &str); 4] = [
        (
            |world| {
                halt(world);
                world.hand_over();
                world.list();
            },
            "halted",
        ),
        (
            |world| {
                let matchers = Matchers { job: Some("shop".into()), ..Matchers::default() };
                world.silence(matchers, HOUR);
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
                world.harness.handle(
                    world.now,
                    Input::Settings(
                        Settings {
                            tuning: tuned("thresholds.event_quiet = '1h'").tuning,
                            ..world.settings()
                        }
                        .into(),
                    ),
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
        assert_eq!(world.harness.release_action(world.now, is_recorded), None);
        assert!(
            world.trail().contains(&(ReplaceCanary, Abandoned))
                && world.harness.engine.remediation.memory.attempts.is_empty()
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
        assert!(world.look() && world.harness.release_action(world.now, true).is_some());
        world.harness.handle_write(world.now, result);
        assert_eq!(world.actions_within(MINUTE * 5), expected);
    }
}

#[test]
fn what_was_fixed_by_hand_is_not_done_again_and_its_outcome_is_checked() {
    let (mut world, _) = wedged("");
    let before = world.ledger();
    assert_eq!(world.actions_within(MINUTE * 13), [ReplaceCanary]);
    let fixes = world.harness.ledger();

    world.resume_from(&before);
    world.list();
    world.harness.handle(world.now, Input::FixesLedger(fixes));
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
    let service = world.harness.ledger();
    world.wait(MINUTE * 30);
    world.cold_start();
    world.harness.handle(world.now, Input::ServiceLedger(service));
    assert_eq!(world.actions_within(MINUTE * 29), []);
    assert_eq!(world.actions_within(MINUTE * 2), [ReplaceCanary]);
}

#[test]
fn an_action_is_one_change_event_and_only_once_it_is_sent() {
    for is_sent in [true, false] {
        let (mut world, _) = wedged("");
        let routes = vec![Route { takes_changes: true, ..route("pager") }];
        world
            .harness
            .handle(world.now, Input::Settings(Settings { routes, ..world.settings() }.into()));
        world.wait(MINUTE * 12);
        assert!(world.look());
        if world.harness.release_action(world.now, is_sent).is_some() {
            world.harness.handle_write(world.now, WriteResult::Unclear("timed out".into()));
        }
        let mut changes = 0;
        while let Some((_, message)) = world.harness.poll_delivery() {
            changes += usize::from(matches!(message, Message::Change(_)));
            let delivered = DeliveryOutcome::Delivered { reference: None };
            world.harness.handle_delivery(world.now, "pager", delivered);
        }
        assert_eq!(changes, usize::from(is_sent));
        let attempts =
            world.harness.view().snapshot().decisions.get(&(ReplaceCanary, Attempted)).copied();
        assert_eq!(attempts, is_sent.then_some(1));
    }
}

#[test]
fn a_fix_by_hand_that_is_long_past_is_not_judged_again() {
    let (mut world, _) = wedged("");
    assert_eq!(world.actions_within(MINUTE * 13), [ReplaceCanary]);
    let fixes = world.harness.ledger();
    world.purge("shop");
    world.wait(DAY * 8);
    world.cold_start();
    world.harness.handle(world.now, Input::FixesLedger(fixes));
    world.wedge("blog");
    world.wait(MINUTE * 12);
    assert_eq!(world.trail(), []);
}

#[test]
fn a_guard_of_the_service_that_cannot_be_read_forbids_a_fix_by_hand() {
    for table in ["halt", "silence", "attempt"] {
        let (mut world, _) = wedged("");
        let service =
            serde_json::from_str::<Changes>(&format!(r#"{{"{table}/": 7}}"#)).unwrap().into();
        world.harness.handle(world.now, Input::ServiceLedger(service));
        assert_eq!(world.actions_within(HOUR), [], "{table}");
    }
}

#[test]
fn nobody_hears_of_a_request_before_it_is_known_to_have_left() {
    for result in [Some(WriteResult::NotSent("refused".into())), None] {
        let (mut world, _) = wedged("");
        let settings = Settings { routes: vec![route("chat")], ..world.settings() };
        world.harness.handle(world.now, Input::Settings(settings.into()));
        world.wait(MINUTE * 12);
        assert!(world.look());
        world.harness.release_action(world.now, true).unwrap();
        match result.clone() {
            Some(result) => world.harness.handle_write(world.now, result),
            None => world.hand_over(),
        }
        world.list();
        world.wait(SECOND * 2);
        let told = format!("{:?}", world.sent);
        assert!(!told.contains("asked Nomad"), "{told}");
        assert_eq!(told.contains("cannot tell whether"), result.is_none(), "{told}");
    }
}

#[test]
fn refusals_never_push_a_write_out_of_the_audit_trail() {
    let (mut world, _) = wedged("");
    assert_eq!(world.actions_within(MINUTE * 13), [ReplaceCanary]);
    halt(&mut world);
    (0..600).for_each(|number| _ = world.wedge(&format!("job-{number}")));
    world.now = world.now + MINUTE * 12;
    world.wait(SECOND * 2);
    let trail = world.trail();
    assert_eq!(trail[0], (ReplaceCanary, Attempted));
    assert_eq!(trail.iter().filter(|(_, it)| *it == Refused).count(), 100);
}
