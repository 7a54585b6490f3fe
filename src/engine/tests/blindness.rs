//! When a watchdog says that it is blind, alone or among copies.

use super::world::*;
use crate::engine::{Leadership, ReceiverClass, Route};
use crate::model::*;

#[test]
fn a_listing_that_brings_pages_may_take_ten_times_as_long() {
    let mut world = World::new();
    world.hand_over();
    for _ in 0..19 {
        world.wait(SECOND * 30);
        world.tell(world.listing());
        assert_eq!(world.firing(), NOTHING);
    }
    world.wait(SECOND * 31);
    assert_eq!(world.firing(), ["watchdog_blind/stale"]);
}

#[test]
fn another_copy_that_speaks_holds_the_page_and_only_one_that_sees_ends_it() {
    let mut world = World::routed([route("pager")]);
    let doubt = Sight::Blind { reason: Blindness::Unreachable, detail: "refused".into() };
    world.harness.handle(world.now, Input::Leadership(Leadership::InDoubt(doubt)));
    for (cover, expected) in [
        (Cover::Speaks, &[][..]),
        (Cover::None, &["Opened watchdog_blind/unreachable"]),
        (Cover::Speaks, &[]),
        (Cover::Sees, &["Resolved watchdog_blind/unreachable"]),
    ] {
        world.harness.handle(world.now, Input::Cover(cover));
        world.wait(MINUTE * 2);
        assert_eq!(world.take_sent(), expected);
    }
}

#[test]
fn a_leader_that_sees_ends_the_page_of_any_copy() {
    use ReceiverClass::*;
    let routes = [(Chat, "chat"), (Pager, "pager"), (Program, "hook")];
    for (gap, expected) in [(SECOND * 21, &["pager"][..]), (MINUTE * 5, &["chat", "pager", "hook"])]
    {
        let mut world = World::routed(routes.map(|(class, name)| Route { class, ..route(name) }));
        let ledger = world.harness.ledger();
        world.go_blind();
        world.wait(MINUTE);
        let key = world.sent.drain(..).next().unwrap().1.incident;
        world.now = world.now - MINUTE + gap;
        let start = Start { ledger, is_elected: true, ..Start::default() };
        world.harness = Harness::new(world.settings(), start, world.now);
        world.list();
        let told = |world: &mut World| {
            assert!(world.sent.iter().all(|(_, it)| it.incident == key && !it.finding.is_firing()));
            Vec::from_iter(world.sent.drain(..).map(|(to, _)| to.to_string()))
        };
        assert_eq!(told(&mut world), expected);
        // The old leader pages only after the takeover, and so may a standby at any time.
        for _ in 0..2 {
            world.wait(HOUR);
            assert_eq!(told(&mut world), ["pager"]);
            world.harness.handle(world.now, Input::CopyLost);
        }
    }
}

#[test]
fn no_copy_covers_for_one_that_holds_the_lock() {
    let mut world = World::new();
    world.harness.handle(world.now, Input::Cover(Cover::Speaks));
    world.go_blind();
    world.assert_fires_after(MINUTE, "watchdog_blind/unreachable");
}

#[test]
fn a_clock_that_is_set_forward_brings_no_threshold_nearer() {
    for is_blind in [true, false] {
        let mut world = World::new();
        if is_blind {
            world.go_blind()
        } else {
            world.register("shop", JobKind::Service, 1)
        }
        world.now = world.now + MINUTE * 5;
        world.harness.handle(world.now, Input::Leap(MINUTE * 5));
        world.assert_fires_after(
            MINUTE,
            if is_blind { "watchdog_blind/unreachable" } else { "job_degraded/none_running" },
        );
    }
}

#[test]
fn a_restart_that_the_servers_were_away_for_gets_a_moment_to_be_reported() {
    for has_started in [true, false] {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        let delay = Some(SECOND * 15);
        world.task_events(&id, [exit(1), crate::model::TaskEventKind::Restarting { delay }]);
        world.go_blind();
        world.wait(MINUTE * 2);
        world.list();
        world.wait(SECOND * 10);
        if has_started {
            world.start(&id);
        }
        world.wait(SECOND * 6);
        let was_down = world.said.iter().any(|it| it.label() == "job_degraded/none_running");
        assert_eq!(was_down, !has_started);
    }
}

#[test]
fn a_copy_that_was_covered_gives_the_others_time_to_come_back() {
    let mut world = World::new();
    let doubt = Sight::Blind { reason: Blindness::Unreachable, detail: "refused".into() };
    world.harness.handle(world.now, Input::Leadership(Leadership::InDoubt(doubt)));
    for gap in [SECOND * 50, SECOND * 50] {
        world.harness.handle(world.now, Input::Cover(Cover::Sees));
        world.wait(HOUR);
        world.harness.handle(world.now, Input::Cover(Cover::None));
        world.wait(gap);
        assert_eq!(world.said.len(), 0);
    }
    world.assert_fires_after(SECOND * 10, "watchdog_blind/unreachable");
}

#[test]
fn the_history_gets_its_full_time_to_be_written_once_nomad_is_back() {
    let mut world = World::new();
    world.go_blind();
    let failure = Input::Impairment(ImpairmentKind::HistoryUnsaved, Some("no leader".into()));
    world.harness.handle(world.now, failure);
    world.wait(MINUTE * 3);
    assert_eq!(world.firing(), ["watchdog_blind/unreachable"]);
    world.list();
    world.assert_fires_after(MINUTE, "watchdog_impaired/history_unsaved");
}
