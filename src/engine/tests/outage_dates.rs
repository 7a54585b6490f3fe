//! When an outage began, if that was unseen or Nomad keeps retrying, and when it was over.

use super::world::*;
use crate::engine::{Matchers, ReceiverClass, Route};
use crate::model::*;

#[test]
fn a_cold_start_dates_a_failure_by_its_task_and_not_by_nomads_last_rewrite() {
    for kind in [JobKind::Service, JobKind::System] {
        let mut world = World::new();
        world.register("shop", kind, 1);
        let id = world.run("shop", 0, "node-a");
        world.fail(&id);
        world.wait(SECOND * 70);
        world.allocation(&id, |it| it.has_follow_up = true);
        world.check();
        assert_eq!(world.firing(), ["job_degraded/none_running"], "{kind:?}");

        world.cold_start();
        let finding = world.assert_fires_after(MINUTE, "job_degraded/none_running");
        assert!(finding.summary.contains("for 2m"), "{}", finding.summary);
    }
}

#[test]
fn a_node_whose_clock_is_slow_brings_no_page_forward() {
    let fail: fn(&mut World, &Id) = World::fail;
    for go_down in [fail, |world, id| world.task_events(id, [exit(1), RESTARTING])] {
        for (kind, lag) in [(JobKind::Service, MINUTE * 2), (JobKind::System, HOUR * 2)] {
            let mut world = World::with(tuned("rules.unexpected_restart = 'off'"));
            world.register("shop", kind, 1);
            let id = world.run("shop", 0, "node-a");
            world.wait(DAY);
            go_down(&mut world, &id);
            world.allocation(&id, |it| {
                it.tasks[0].events.iter_mut().for_each(|event| event.at = event.at - lag)
            });
            world.cold_start();
            world.assert_fires_after(MINUTE, "job_degraded/none_running");
        }
    }
}

#[test]
fn an_open_page_is_not_eased_while_a_nodes_word_is_doubted() {
    for kind in [JobKind::Service, JobKind::System] {
        let mut world = World::routed([route("pager")]);
        world.register("shop", kind, 1);
        let id = world.run("shop", 0, "node-a");
        world.fail(&id);
        world.wait(MINUTE * 2);
        world.hand_over();
        world.now = world.now + HOUR * 2;
        let next = world.replace(&id, "node-a", |_| {});
        world.fail(&next);
        world.now = world.now + MINUTE * 5;
        world.allocation(&next, |it| it.has_follow_up = true);
        world.list();
        assert!(world.firing().contains(&"job_degraded/none_running".into()), "{kind:?}");
    }
}

#[test]
fn replacements_that_fail_at_once_do_not_make_an_outage_look_younger() {
    for (runs_for, is_one_outage) in [(SECOND, true), (SECOND * 20, false)] {
        let mut world = World::with(tuned("rules.crash_loop = 'off'"));
        let mut id = world.service("shop", 1).remove(0);
        world.wait(HOUR);
        world.fail(&id);
        let failed_at = world.now;
        for _ in 0..3 {
            world.wait(SECOND * 30);
            id = world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
            world.wait(runs_for);
            world.fail(&id);
        }
        for start in [World::check, World::cold_start] {
            start(&mut world);
            let findings = world.harness.view().findings();
            let down = findings.iter().find(|it| &*it.reason == "none_running");
            assert_eq!(down.is_some(), is_one_outage);
            assert!(down.is_none_or(|it| it.started_at.since(failed_at) < SECOND * 4), "{down:?}");
        }
    }
}

#[test]
fn rescheduling_is_not_said_to_have_given_up_before_nomad_has_had_its_say() {
    let mut world = World::new();
    let first = world.service("shop", 1).remove(0);
    world.fail(&first);
    world.wait(MINUTE * 2);
    let next = world.replace(&first, "node-a", |it| it.desire = Desire::Stop);
    world.fail(&next);
    world.assert_down_because("Nomad has yet to say whether it will reschedule it");
    world.wait(SECOND * 11);
    world.assert_down_because("rescheduling has given up");
}

#[test]
fn a_replacement_that_served_for_days_dates_its_own_outage_though_its_start_is_forgotten() {
    let mut world =
        World::with(tuned("rules = { crash_loop = 'off', unexpected_restart = 'off' }"));
    let first = world.service("shop", 1).remove(0);
    world.fail(&first);
    let id = world.replace(&first, "node-a", |it| it.desire = Desire::Stop);
    world.wait(DAY * 5);
    world.task_events(&id, std::iter::repeat_n(TaskEventKind::Signaled(Requester::Template), 10));
    world.task_events(&id, [TaskEventKind::StartFailed("no driver".into()), RESTARTING]);
    world.cold_start();
    world.assert_fires_after(MINUTE, "job_degraded/none_running");
}

#[test]
fn a_failure_that_a_new_version_mended_does_not_date_a_later_outage() {
    let mut world = World::with(tuned("rules.unexpected_replacement = 'off'"));
    let old = world.service("shop", 1).remove(0);
    world.fail(&old);
    world.new_version("shop", |_| {});
    let collected = world.run("shop", 0, "node-a");
    world.wait(DAY * 5);
    world.fail(&collected);
    let retry = world.replace(&collected, "node-a", |it| it.desire = Desire::Stop);
    world.fail(&retry);
    world.allocations.remove(&collected);
    world.cold_start();
    world.assert_fires_after(MINUTE, "job_degraded/none_running");
}

#[test]
fn an_event_that_comes_before_the_first_listing_holds_back_no_page() {
    let mut world = World::new();
    let first = world.service("shop", 1).remove(0);
    world.fail(&first);
    let id = world.replace(&first, "node-a", |it| it.desire = Desire::Stop);
    world.task_events(&id, [exit(1), RESTARTING]);
    world.wait(MINUTE * 2);
    world.task_events(&id, [TaskEventKind::Started, exit(1), RESTARTING]);
    world.resume_from("{}");
    let (index, allocation) = world.allocations[&id].clone();
    world.tell(vec![Observation::Changed { index, object: Object::Allocation(allocation) }]);
    world.list();
    assert!(world.firing().contains(&"job_degraded/none_running".into()), "{:?}", world.firing());
}

#[test]
fn a_cold_start_dates_an_outage_from_the_first_of_the_crashes_that_followed_each_other() {
    for kind in [JobKind::Service, JobKind::System] {
        for (runs_for, has_failed) in [(SECOND, true), (SECOND, false), (SECOND * 20, true)] {
            let mut world =
                World::with(tuned("rules = { crash_loop = 'off', unexpected_restart = 'off' }"));
            world.register("shop", kind, 1);
            let id = world.run("shop", 0, "node-a");
            world.wait(HOUR);
            let first_crash = world.now;
            for _ in 0..2 {
                world.task_events(&id, [exit(1), RESTARTING]);
                world.wait(SECOND * 17);
                world.start(&id);
                world.wait(runs_for);
            }
            let expected = if runs_for == SECOND { first_crash } else { world.now };
            match has_failed {
                true => world.fail(&id),
                false => world.task_events(&id, PARKED),
            }
            world.wait(MINUTE * 2);
            for start in [World::check, World::cold_start] {
                start(&mut world);
                let started_at = world.the_finding().started_at;
                let is_near = (expected..expected + SECOND).contains(&started_at);
                assert!(is_near, "{kind:?}, {runs_for:?}: {started_at} for {expected}");
            }
        }
    }
}

/// What the last message to each receiver, and the finding's own end, say.
fn last_words(world: &World, rule: Rule) -> Vec<String> {
    let sent = world.sent.iter().map(|(_, it)| &it.finding);
    let ends = sent.chain(world.said.iter().filter(|it| it.rule == rule));
    Vec::from_iter(ends.filter(|it| !it.is_firing()).map(|it| it.summary.clone()))
}

fn pager_and_chat() -> World {
    World::routed([
        Route { class: ReceiverClass::Pager, min_severity: Severity::Critical, ..route("pager") },
        Route { class: ReceiverClass::Chat, ..route("chat") },
    ])
}

#[test]
fn the_wait_to_confirm_a_recovery_is_no_part_of_the_outage() {
    for kind in [JobKind::Service, JobKind::System] {
        let mut world = pager_and_chat();
        world.register("shop", kind, 1);
        let id = world.run("shop", 0, "node-a");
        world.wait(HOUR);
        for _ in 0..2 {
            world.task_events(&id, PARKED);
            world.wait(MINUTE * 2 - SECOND * 5);
            world.start(&id);
            world.wait(SECOND * 5);
        }
        world.task_events(&id, PARKED);
        world.wait(MINUTE);
        world.start(&id);
        world.wait(MINUTE);
        let open = world.finding(Rule::JobDegraded).summary;
        world.wait(HOUR);
        let said = last_words(&world, Rule::JobDegraded);
        assert_eq!(said.len(), 3, "{said:#?}");
        for summary in said.iter().chain([&open]) {
            assert!(summary.contains(" for 5m;") || summary.contains(" for 5m:"), "{summary}");
        }
    }
}

#[test]
fn the_wait_to_confirm_that_checks_pass_is_no_part_of_their_failure() {
    let mut world = pager_and_chat();
    let ids = world.checked_service("shop", 1, true, SECOND);
    world.wait(HOUR);
    world.fail_checks(&ids);
    world.wait(MINUTE * 2);
    let failed_at = world.the_finding().started_at;
    world.wait((failed_at + MINUTE * 3).since(world.now) - SECOND);
    world.pass_checks(&ids);
    world.wait(HOUR);
    let said = last_words(&world, Rule::ServiceUnhealthy);
    assert!(said.len() == 3 && said.iter().all(|it| it.contains(" for 3m:")), "{said:#?}");
}

#[test]
fn a_crash_before_a_reboot_does_not_date_an_outage_after_it() {
    let mut world = World::with(tuned("rules.unexpected_restart = 'off'"));
    world.register("agent", JobKind::System, 1);
    let id = world.run("agent", 0, "node-a");
    world.crash(&id);
    world.wait(DAY * 30);
    let rebooted_at = world.now;
    world.task_events(&id, [TaskEventKind::Started].into_iter().chain(PARKED));
    world.wait(MINUTE * 2);
    world.check();
    assert!(world.the_finding().started_at >= rebooted_at);
}

#[test]
fn a_brief_run_at_the_start_of_a_silence_is_not_the_end_of_the_outage() {
    let mut world = pager_and_chat();
    let id = world.service("shop", 1).remove(0);
    world.task_events(&id, PARKED);
    world.wait(MINUTE * 5);
    world.start(&id);
    world.silence(Matchers { job: Some("shop".into()), ..Matchers::default() }, DAY);
    world.task_events(&id, PARKED);
    world.wait(HOUR * 3);
    world.start(&id);
    world.wait(HOUR);
    let said = last_words(&world, Rule::JobDegraded);
    assert!(said.len() == 3 && said.iter().all(|it| it.contains(" for 3h 5m")), "{said:#?}");
}

#[test]
fn an_unhealthy_allocation_is_not_well_since_its_client_fell_silent() {
    let mut world = World::new();
    world.add_node("node-b");
    let ids = world.checked_service("shop", 3, true, SECOND);
    let id = world.replace(&ids[0], "node-b", |it| it.desire = Desire::Migrate);
    world.wait(HOUR);
    world.fail_checks(&[id]);
    world.wait(MINUTE * 10);
    world.silent.insert("node-b".into());
    world.wait(HOUR);
    let summary = world.finding(Rule::ServiceUnhealthy).summary;
    assert!(summary.contains(" for 1h "), "{summary}");
}
