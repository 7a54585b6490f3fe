//! What is attached to findings, and what the history is told.

use super::world::*;
use crate::engine::{Response, Settings};
use crate::model::*;

fn reading_logs() -> World {
    World::with(Settings { routes: vec![route("chat")], ..tuned("evidence.logs = ['default/*']") })
}

fn answer(world: &mut World, lines: &[&str]) {
    let (id, log) = world.harness.logs.pop_front().unwrap();
    let lines = lines.iter().map(|it| it.to_string()).collect();
    let tail = LogTail { is_stdout: false, lines, is_whole: true };
    world.harness.handle(world.now, Input::Done(id, Response::Log(log, Ok(tail))));
    world.wait(SECOND / 100);
}

fn attached(world: &World) -> Vec<&str> {
    let attachments = world.sent.iter().flat_map(|(_, it)| &it.finding.attachments);
    attachments.map(|it| &*it.text).collect()
}

#[test]
fn the_first_notification_waits_for_the_log_of_the_run_that_failed() {
    let mut world = reading_logs();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    assert!(world.sent.is_empty());
    answer(&mut world, &["10:01 starting", "panic: boom", "10:02 starting", "listening"]);
    assert_eq!(attached(&world), ["10:01 starting\npanic: boom"]);
    assert!(!world.ledger().contains("boom"));
}

#[test]
fn a_client_that_does_not_answer_delays_it_by_less_than_two_seconds() {
    let mut world = reading_logs();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.wait(SECOND * 19 / 10);
    assert_eq!(world.take_sent(), ["Opened unexpected_restart/crash"]);
}

#[test]
fn a_storm_or_a_loop_reads_few_logs_and_without_the_setting_none() {
    for (mut world, jobs, most) in
        [(reading_logs(), 300, 60), (reading_logs(), 1, 3), (World::new(), 1, 0)]
    {
        let ids = Vec::from_iter((0..jobs).map(|it| world.service(&format!("j{it}"), 1).remove(0)));
        let mut reads = 0;
        for round in 0..(10 / jobs).max(2) {
            ids.iter().for_each(|id| world.crash(id));
            assert!(world.harness.logs.len() <= 4);
            while !world.harness.logs.is_empty() {
                answer(&mut world, &[&format!("panic {round}")]);
                reads += 1;
            }
            world.wait(SECOND);
        }
        assert!((most.min(3)..=most).contains(&reads), "{reads} reads for {jobs} jobs");
    }
}

#[test]
fn a_finding_says_what_changed_just_before_and_how_the_last_one_ended() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.wait(HOUR);
    for (image, hash) in [("shop:1", 1), ("shop:2", 2)] {
        world.new_version("shop", |spec| {
            let task = &mut spec.groups[0].tasks[0];
            (task.image, task.fields) = (Some(image.into()), fingerprints("Config", hash));
        });
    }
    world.wait(MINUTE);
    world.crash(&id);
    // Like a rollback, which is not what came before.
    world.wait(SECOND);
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Config", 1));
    let evidence = world.the_finding().evidence.join("\n");
    assert!(evidence.contains("went from shop:1 to shop:2"), "{evidence}");
    assert!(
        evidence.contains("this also happened 1h 1m ago, and went quiet after 10m"),
        "{evidence}"
    );
}

#[test]
fn an_incident_that_ends_while_its_log_is_read_is_still_told() {
    let mut world = reading_logs();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.stop("shop");
    world.wait(SECOND * 2);
    assert_eq!(
        world.take_sent(),
        ["Opened", "Resolved"].map(|it| format!("{it} unexpected_restart/crash"))
    );
}

#[test]
fn a_line_that_repeats_within_a_run_does_not_cut_off_its_panic() {
    for lines in
        [&["try 1", "no db", "try 2", "no db", "panic"][..], &["waiting", "waiting", "panic"]]
    {
        let mut world = reading_logs();
        let id = world.service("shop", 1).remove(0);
        world.crash(&id);
        answer(&mut world, lines);
        assert_eq!(attached(&world), [lines.join("\n")]);
    }
}
