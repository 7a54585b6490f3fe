//! A new process carries on from the ledger.

use super::world::*;
use crate::engine::{CauseKind, Matchers, ReplacementKind, Route, Selectors, Silence};
use crate::model::*;

#[test]
fn what_happened_while_it_was_down_is_reported_and_nothing_else() {
    let mut world = World::routed([route("hook")]);
    world.add_node("node-b");
    let [told, missed, failed] =
        ["told", "missed", "failed"].map(|job| world.service(job, 1).remove(0));
    world.register("ended", JobKind::Service, 1);
    world.register("standing", JobKind::Service, 1);
    world.wait(HOUR);
    world.crash(&told);
    world.task_events(&told, [TaskEventKind::RestoreFailed, TaskEventKind::Started]);
    world.sent.clear();

    let ledger = world.ledger();
    world.is_stream_cut = true;
    world.crash(&missed);
    world.fail(&failed);
    world.replace(&failed, "node-b", |it| it.desire = Desire::Stop);
    world.purge("ended");
    world.now = world.now + SECOND * 30;
    world.resume_from(&ledger);
    world.wait(SECOND);
    assert_eq!(world.take_sent(), NOTHING);

    world.list();
    let mut sent: Vec<String> = world
        .sent
        .drain(..)
        .map(|(_, it)| format!("{:?} {}", it.kind, it.finding.job.unwrap()))
        .collect();
    sent.sort();
    assert_eq!(sent, ["Opened failed", "Opened missed", "Resolved ended"]);
    let counts =
        [CauseKind::Crash, CauseKind::NotRestored].map(|cause| world.restarts("told", cause));
    assert_eq!((counts, world.replacements("failed", ReplacementKind::Failed)), ([0, 0], 1));

    // A finding about events runs out its time, though the events themselves were not kept.
    world.wait(MINUTE * 9 + SECOND * 40);
    assert_eq!(
        world.sent.iter().map(|(_, it)| it.finding.job.as_deref()).collect::<Vec<_>>(),
        [Some("told")]
    );
}

#[test]
fn an_incident_stays_folded_across_a_restart() {
    let mut world = World::routed([route("hook")]);
    world.service("shop", 2);
    world.lose_node("node-a", None);
    world.wait(MINUTE * 2);
    world.sent.clear();
    world.hand_over();
    world.list();
    world.wait(HOUR * 3);
    assert_eq!((world.incidents(), world.take_sent().len()), (vec!["node_stuck/down".into()], 0));
}

#[test]
fn a_new_process_routes_by_the_jobs_meta_before_it_has_listed_the_job() {
    let job_meta = [("team".into(), "pay".into())].into();
    let by_meta =
        Route { selectors: Selectors { job_meta, ..Selectors::default() }, ..route("pay") };
    let mut world = World::routed([route("everyone"), route("picked"), by_meta]);
    for (job, meta) in [("shop", ("watchdog_receivers", "picked")), ("bank", ("team", "pay"))] {
        world.register(job, JobKind::Service, 1);
        world.set_meta(job, &[meta, ("password", "hunter2")]);
    }
    world.silence(Matchers { rule: Some("job_degraded".into()), ..Matchers::default() }, HOUR);
    world.wait(HOUR - SECOND);
    assert!(!world.ledger().contains("hunter2"));
    world.hand_over();
    world.wait(SECOND * 2);
    let sent =
        world.sent.iter().map(|(to, it)| format!("{to} {}", it.finding.job.as_ref().unwrap()));
    let mut sent = Vec::from_iter(sent);
    sent.sort();
    assert_eq!(sent, ["everyone bank", "pay bank", "picked bank", "picked shop"]);
}

#[test]
fn the_meta_that_findings_show_is_redacted_and_outlives_the_process() {
    let shown = tuned("evidence.job_meta = ['owner', 'runbook', 'api_token', 'unset']");
    let mut world = World::with(crate::engine::Settings { routes: vec![route("chat")], ..shown });
    world.register("shop", JobKind::Service, 1);
    let (owner, runbook) = (("owner", "pay@example.com"), ("runbook", "https://wiki.example/shop"));
    world.set_meta("shop", &[owner, runbook, ("api_token", "hunter2"), ("other", "hunter2")]);
    world.silence(Matchers { rule: Some("job_degraded".into()), ..Matchers::default() }, HOUR);
    world.wait(HOUR - SECOND);
    assert!(!world.ledger().contains("hunter2"));
    world.hand_over();
    world.wait(SECOND * 2);
    let meta = &world.sent[0].1.finding.meta;
    let meta = Vec::from_iter(meta.iter().map(|(key, value)| (&**key, &**value)));
    assert_eq!(meta, [("api_token", "[redacted]"), owner, runbook]);
}

#[test]
fn what_a_later_release_wrote_is_left_alone_and_never_called_resolved() {
    let mut world = World::routed([route("hook")]);
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.register("down", JobKind::Service, 1);
    world.wait(MINUTE * 2);
    world.sent.clear();
    let ledger = world.ledger().replace("unexpected_restart", "a_later_rule");
    world.resume_from(&ledger.replace(r#""lead":"#, r#""new":1,"lead":"#).replacen(
        '{',
        r#"{"run/a":1,"halt/":7,"#,
        1,
    ));
    let [warning] = &world.harness.take_warnings()[..] else { panic!() };
    assert!(warning.contains("3 records"), "{warning}");
    world.list();
    world.wait(HOUR);
    assert_eq!(
        (world.firing(), world.take_sent()),
        (vec!["job_degraded/none_running".into()], vec![])
    );
    assert!(world.harness.view().halt().is_some());
    assert!(["a_later_rule", "run/a"].iter().all(|kept| world.ledger().contains(kept)));
}

#[test]
fn a_save_costs_what_changed_and_nothing_is_left_of_what_has_ended() {
    let cost_of_one_more = |open: usize| {
        let mut world = World::routed(["a", "b", "c", "d"].map(route));
        (0..open).for_each(|number| world.register(&format!("job-{number}"), JobKind::Service, 1));
        world.wait(HOUR);
        assert_eq!(world.ledger().matches("allocations running").count(), open);
        let before = world.harness.saved_bytes;
        world.register("shop", JobKind::Service, 1);
        world.wait(HOUR);
        world.purge("shop");
        world.ledger();
        let cost = world.harness.saved_bytes - before;

        (0..open).for_each(|number| world.purge(&format!("job-{number}")));
        let ledger: serde_json::Map<_, _> = serde_json::from_str(&world.ledger()).unwrap();
        let kept =
            ["accounts/", "identity/", "receiver/a", "receiver/b", "receiver/c", "receiver/d"];
        assert_eq!(Vec::from_iter(ledger.keys()), kept);
        cost
    };
    assert!(cost_of_one_more(50) < cost_of_one_more(1) * 11 / 10);
}

#[test]
fn an_incident_keeps_its_id_for_all_receivers_through_a_new_lead_and_a_restart() {
    let mut world = World::routed([route("chat"), route("pager")]);
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.hand_over();
    world.list();
    (0..5).for_each(|_| world.crash(&id));
    assert_eq!(world.incidents(), ["crash_loop/crash"]);
    world.wait(HOUR);
    let ids = |world: &mut World| {
        let ids = world.sent.drain(..).map(|(_, it)| it.finding.incident_id.unwrap());
        ids.collect::<std::collections::BTreeSet<_>>()
    };
    let first = ids(&mut world);
    world.crash(&id);
    let second = ids(&mut world);
    assert!(first.len() == 1 && second.len() == 1 && first != second, "{first:?} {second:?}");
}

#[test]
fn a_silence_past_the_limit_is_refused() {
    let mut world = World::new();
    for number in 0..1001 {
        let (id, matchers) = (number.to_string().into(), Matchers::default());
        let (starts_at, ends_at, comment) = (world.now, Some(world.now + HOUR), "work".into());
        let silence = Silence {
            id,
            matchers,
            comment,
            created_by: None,
            starts_at,
            ends_at,
            until_resolved: false,
            incident: None,
        };
        world.harness.command(Command::AddSilence(silence.into()));
    }
    world.hand_over();
    assert_eq!(world.harness.view().silences().len(), 1000);
}

#[test]
fn a_silence_stops_what_the_last_process_had_queued() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    (0..3).for_each(|number| world.register(&format!("job-{number}"), JobKind::Service, 1));
    world.wait(MINUTE * 2);
    world.silence(Matchers { job: Some("job-*".into()), ..Matchers::default() }, DAY);
    world.hand_over();
    world.delivers = true;
    world.list();
    world.wait(HOUR);
    assert_eq!(world.take_sent(), NOTHING);
    // The first may have arrived.
    world.purge("job-0");
    assert_eq!(world.take_sent(), ["Resolved job_degraded/none_running"]);
}

#[test]
fn what_comes_back_after_a_resolution_that_may_have_arrived_is_opened_again() {
    let mut world = World::routed([route("pager")]);
    world.register("shop", JobKind::Service, 1);
    world.wait(HOUR);
    world.delivers = false;
    let id = world.run("shop", 0, "node-a");
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.wait(MINUTE * 2);
    world.sent.clear();
    let ledger = world.ledger();
    world.resume_from(&ledger);
    world.delivers = true;
    world.list();
    assert_eq!(world.take_sent(), ["Opened job_degraded/none_running"]);
}

#[test]
fn an_easing_that_may_have_arrived_is_taken_back_also_after_two_restarts() {
    let mut world = World::routed([route("hook")]);
    let ids = world.service("shop", 2);
    world.wait(HOUR);
    let end = |world: &mut World, id| world.allocation(id, |it| it.status = ClientStatus::Complete);
    ids.iter().for_each(|id| end(&mut world, id));
    world.wait(MINUTE * 2);
    world.sent.clear();
    world.delivers = false;
    let back = world.run("shop", 0, "node-a");
    world.wait(MINUTE * 10);
    world.harness.poll_delivery().unwrap();
    world.hand_over();
    world.list();
    end(&mut world, &back);
    world.wait(MINUTE * 2);
    world.hand_over();
    world.delivers = true;
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.take_sent(), ["Changed job_degraded/none_running"]);
}

#[test]
fn a_crash_that_came_while_blind_is_reported_once_by_whichever_process_next_sees() {
    let mut world = World::routed([route("hook")]);
    let id = world.service("shop", 1).remove(0);
    world.wait(HOUR);
    world.go_blind();
    world.is_stream_cut = false;
    world.crash(&id);
    world.wait(SECOND * 40);
    assert_eq!(world.restarts("shop", CauseKind::Crash), 0);
    for counted in [1, 0] {
        world.hand_over();
        world.list();
        assert_eq!(world.restarts("shop", CauseKind::Crash), counted);
    }
    assert_eq!(world.take_sent(), ["Opened unexpected_restart/crash"]);
}

#[test]
fn a_restart_does_not_date_a_loop_back_to_its_allocations_start() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.wait(HOUR);
    (0..9).for_each(|_| world.crash(&id));
    let before = world.finding(Rule::CrashLoop);
    world.hand_over();
    world.list();
    let after = world.finding(Rule::CrashLoop);
    assert_eq!(after.summary, before.summary);
    assert_eq!(after.started_at.unix_seconds() as u64, before.started_at.unix_seconds() as u64);
}

#[test]
fn a_command_waits_out_a_slow_save_but_not_one_that_hangs() {
    use crate::engine::{Effect, Engine, Rejection, Request, Response};
    for (takes, answer) in [(SECOND * 9, Ok(())), (SECOND * 11, Err(Rejection::Unsaved))] {
        let now = World::new().now;
        let start = Start { save_interval: Some(SECOND), ..Start::default() };
        let mut engine = Engine::new(settings(), start, now);
        let (mut saves, mut replies) = (Vec::new(), Vec::new());
        let mut handle = |at, input: Option<Input>| {
            let done = || Input::Done(saves.remove(0), Response::Save(Ok(())));
            engine.handle(at, input.unwrap_or_else(done));
            while let Some(effect) = engine.poll() {
                match effect {
                    Effect::Request(id, Request::Save { .. }) => saves.push(id),
                    Effect::Reply(_, reply) => replies.push(reply),
                    _ => {}
                }
            }
        };
        let silence = crate::engine::Silence {
            id: "s1".into(),
            matchers: Default::default(),
            comment: "work".into(),
            created_by: None,
            starts_at: now,
            ends_at: Some(now + HOUR),
            until_resolved: false,
            incident: None,
        };
        handle(now, Some(Input::Command(0, Command::AddSilence(silence.into()))));
        handle(now + takes, Some(Input::Time));
        handle(now + takes, None);
        assert_eq!(replies, [answer]);
    }
}
