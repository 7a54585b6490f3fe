use super::world::*;
use crate::model::*;

const FAILED: [&str; 1] = ["batch_failed/failed"];

fn nightly() -> World {
    let mut world = World::routed([route("chat")]);
    world.periodic("backup", "0 2 * * *", false);
    world.new_version("backup", |spec| {
        spec.meta = [("watchdog_periodic_missed".into(), "off".into())].into()
    });
    world
}

fn one_off() -> (World, Id) {
    let mut world = World::routed([route("chat")]);
    world.register("import", JobKind::Batch, 1);
    let id = world.run("import", 0, "node-a");
    (world, id)
}

fn end(world: &mut World, job: &str) {
    world.set_dead(job, true);
    world.wait(SECOND * 3);
}

#[test]
fn failed_runs_are_one_finding_that_only_a_later_success_ends() {
    let mut world = nightly();
    let child = world.launch("backup");
    world.run_once(&child, MINUTE, true);
    for _ in 0..13 {
        world.wait(DAY);
        let child = world.launch("backup");
        world.run_once(&child, MINUTE, false);
        world.wait(HOUR * 5);
        world.collect(&child);
        world.hand_over();
        world.list();
        assert_eq!(world.firing(), FAILED);
    }
    let summary = world.the_finding().summary;
    for part in [
        "13 runs in a row",
        "task app failed after it exited with code 1",
        "the last success was 15d",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
    assert_eq!(world.take_endings(), NOTHING);
    let child = world.launch("backup");
    world.run_once(&child, MINUTE, true);
    assert_eq!(world.take_endings(), ["batch_failed/failed recovered"]);
}

#[test]
fn a_new_process_counts_no_run_twice_and_a_cold_one_reads_old_runs_in_order() {
    for last_succeeds in [false, true] {
        let mut world = nightly();
        for succeeds in [true, false, last_succeeds] {
            let child = world.launch("backup");
            world.run_once(&child, MINUTE, succeeds);
            world.wait(HOUR * 2);
        }
        for start in [|it: &mut World| (it.hand_over(), it.list()).0, World::cold_start] {
            start(&mut world);
            match last_succeeds {
                true => assert_eq!(world.firing(), NOTHING),
                false => assert!(world.the_finding().summary.contains("2 runs in a row")),
            }
            let runs = world.harness.view().runs(&key("backup")).unwrap();
            assert_eq!(runs.outcomes.values().sum::<u64>(), 0);
        }
    }
}

#[test]
fn retries_notify_only_if_nomad_gives_up_and_then_once() {
    for ends_well in [true, false] {
        let (mut world, first) = one_off();
        (0..3).for_each(|_| (world.crash(&first), world.wait(SECOND * 15)).0);
        world.fail(&first);
        world.set_dead("import", true);
        world.allocation(&first, |it| it.has_follow_up = true);
        world.set_dead("import", false);
        world.wait(MINUTE);
        let second = world.replace(&first, "node-a", |it| it.desire = Desire::Stop);
        (0..3).for_each(|_| (world.crash(&second), world.wait(SECOND * 15)).0);
        assert_eq!(world.said.len(), 0);
        if ends_well {
            world.complete(&second)
        } else {
            world.fail(&second)
        }
        end(&mut world, "import");
        assert_eq!(world.firing().contains(&"crash_loop/crash".into()), !ends_well);
        world.wait(HOUR);
        let told = if ends_well { &[][..] } else { &["Opened batch_failed/failed"] };
        assert_eq!(world.take_sent(), told);
    }
}

#[test]
fn a_run_that_is_retried_for_ever_is_a_crash_loop() {
    let (mut world, id) = one_off();
    world.new_version("import", |spec| spec.groups[0].retries_for_ever = true);
    (0..5).for_each(|_| world.crash(&id));
    assert_eq!(world.firing(), ["crash_loop/crash"]);
}

#[test]
fn each_way_to_end_unfinished_has_its_reason_and_a_persons_stop_has_none() {
    type Ending = fn(&mut World, &Id);
    let cases: [(Ending, &[&str], &str); 8] = [
        (
            |world, id| {
                world
                    .allocation(id, |it| (it.status, it.timed_out) = (ClientStatus::Complete, true))
            },
            &["batch_failed/timed_out"],
            "max_run_duration",
        ),
        (
            |world, id| (world.start_drain("node-a"), world.kill(id, Desire::Migrate)).0,
            &["batch_failed/interrupted"],
            "drain",
        ),
        (
            |world, id| world.kill(id, Desire::Evict { by: None }),
            &["batch_failed/interrupted"],
            "evicted",
        ),
        (|world, _| world.lose_node("node-a", None), &["node_stuck/down"], "went down"),
        (|world, id| world.kill(id, Desire::Migrate), &[], ""),
        (|world, id| (world.stop("import"), world.kill(id, Desire::NotNeeded)).0, &[], ""),
        (
            |world, id| (world.task_events(id, [TaskEventKind::Interrupted]), world.fail(id)).0,
            &[],
            "",
        ),
        (
            |world, id| {
                world.complete(id);
                world.start_drain("node-a");
                world.allocation(id, |it| it.desire = Desire::Migrate);
            },
            &[],
            "",
        ),
    ];
    for (case, (ending, incidents, words)) in cases.into_iter().enumerate() {
        let (mut world, id) = one_off();
        ending(&mut world, &id);
        end(&mut world, "import");
        for _ in 0..2 {
            assert_eq!(world.incidents(), incidents, "case {case}");
            let findings = world.harness.view().findings();
            assert_eq!(findings.iter().any(|it| it.rule == Rule::BatchFailed), !words.is_empty());
            assert!(
                words.is_empty() || findings.iter().any(|it| it.summary.contains(words)),
                "{findings:?}"
            );
            world.cold_start();
        }
        if let [label] = incidents
            && label.starts_with("batch")
        {
            world.new_version("import", |_| {});
            world.set_dead("import", false);
            world.run_once("import", SECOND, true);
            assert_eq!(world.take_endings(), [format!("{label} recovered")]);
        }
    }
}

#[test]
fn a_drained_run_that_is_placed_again_is_no_failure() {
    let (mut world, id) = one_off();
    world.add_node("node-b");
    world.start_drain("node-a");
    world.kill(&id, Desire::Migrate);
    world.run_out_of_memory("import");
    world.wait(MINUTE * 5);
    let next = world.run("import", 0, "node-b");
    world.complete(&next);
    end(&mut world, "import");
    assert_eq!(world.said.len(), 0);
}

#[test]
fn a_job_that_will_not_run_again_outlasts_collection_but_not_a_purge_a_stop_or_a_day() {
    let endings: [(Deed, &str); 3] = [
        (|world| world.purge("import"), "gone"),
        (|world| world.stop("import"), "gone"),
        (
            |world| {
                world.collect("import");
                world.wait(DAY - MINUTE);
                world.hand_over();
                world.list();
                assert_eq!(world.firing(), FAILED);
                world.wait(MINUTE);
            },
            "expired",
        ),
    ];
    for (ending, resolution) in endings {
        let (mut world, id) = one_off();
        world.fail(&id);
        end(&mut world, "import");
        ending(&mut world);
        assert_eq!(world.take_endings(), [format!("batch_failed/failed {resolution}")]);
    }
}

#[test]
fn a_failure_is_reported_though_its_job_is_collected_at_once() {
    let (mut world, id) = one_off();
    world.fail(&id);
    world.set_dead("import", true);
    world.collect("import");
    assert_eq!(world.firing(), FAILED);
}

#[test]
fn a_part_that_nomad_gave_up_on_is_reported_while_the_rest_go_on_and_their_success_mends_nothing() {
    let (mut world, first) = one_off();
    let second = world.run("import", 1, "node-a");
    world.fail(&first);
    world.wait(SECOND * 3);
    assert_eq!(world.firing(), FAILED);
    world.complete(&second);
    end(&mut world, "import");
    assert!(world.the_finding().summary.contains("its run ended"));
}

#[test]
fn an_earlier_run_that_ends_late_neither_mends_nor_undoes_a_later_one() {
    for earlier_succeeds in [true, false] {
        let mut world = nightly();
        let earlier = world.launch("backup");
        let id = world.run(&earlier, 0, "node-a");
        world.wait(MINUTE);
        let later = world.launch("backup");
        world.run_once(&later, SECOND, !earlier_succeeds);
        if earlier_succeeds {
            world.complete(&id)
        } else {
            world.fail(&id)
        }
        end(&mut world, &earlier);
        assert_eq!(world.firing().len(), usize::from(earlier_succeeds));
    }
}

#[test]
fn one_failed_dispatch_in_fifty_does_not_flap_at_any_pace() {
    for (pace, openings) in [(SECOND, 1), (MINUTE, 2)] {
        let mut world = World::new();
        world.register("mail", JobKind::Batch, 1);
        for number in 1..=1000 {
            let child = world.dispatch("mail");
            world.run_once(&child, pace, number % 50 != 0 || number > 500);
            world.collect(&child);
            if number == 500 {
                assert!(world.the_finding().summary.contains("of the last"));
            }
        }
        assert_eq!(world.take_endings(), vec!["batch_failed/failed recovered"; openings]);
        assert_eq!(world.firing(), NOTHING);
        let runs = world.harness.view().runs(&key("mail")).unwrap();
        assert_eq!((runs.outcomes["succeeded"], runs.outcomes["failed"]), (990, 10));
    }
}

#[test]
fn a_sysbatch_job_recovers_on_each_node_by_itself() {
    let mut world = World::new();
    world.add_node("node-b");
    world.register("prune", JobKind::SystemBatch, 1);
    for (succeeds, failing_on) in
        [([true, false], Some("node-b")), ([false, true], Some("node-a")), ([true, true], None)]
    {
        let child = world.launch("prune");
        for (node, succeeds) in ["node-a", "node-b"].into_iter().zip(succeeds) {
            let id = world.run(&child, 0, node);
            if succeeds { world.complete(&id) } else { world.fail(&id) }
        }
        end(&mut world, &child);
        let findings = world.harness.view().findings();
        assert_eq!(findings.first().and_then(|it| it.node.as_deref()), failing_on);
    }
    assert_eq!(world.take_endings(), ["batch_failed/failed recovered"]);
}

#[test]
fn runs_with_no_place_are_one_finding_with_the_schedulers_reason() {
    let mut world = World::new();
    world.register("mail", JobKind::Batch, 1);
    let children = [(); 3].map(|()| world.dispatch("mail"));
    children.iter().for_each(|child| world.run_out_of_memory(child));
    let summary = world.assert_fires_after(MINUTE * 15, "batch_overdue/unplaced").summary;
    assert!(summary.ends_with("memory is exhausted on 1 node (3 runs in all)"), "{summary}");
    children.iter().for_each(|child| _ = world.run(child, 0, "node-a"));
    world.wait(SECOND * 2);
    assert_eq!(world.take_endings(), ["batch_overdue/unplaced recovered"]);
}

#[test]
fn a_run_is_too_long_by_its_threshold_or_else_by_its_own_successes() {
    for (threshold, successes, limit) in
        [("2h", 0, Some(HOUR * 2)), ("0s", 3, Some(HOUR)), ("0s", 2, None)]
    {
        let mut world = World::with(tuned(&format!("thresholds.batch_runtime = '{threshold}'")));
        world.register("mail", JobKind::Batch, 1);
        for _ in 0..successes {
            let child = world.dispatch("mail");
            world.run_once(&child, MINUTE * 20, true);
            world.collect(&child);
        }
        world.hand_over();
        world.list();
        let child = world.dispatch("mail");
        let id = world.run(&child, 0, "node-a");
        match limit {
            Some(limit) => _ = world.assert_fires_after(limit, "batch_overdue/overrunning"),
            None => world.wait(DAY),
        }
        world.complete(&id);
        end(&mut world, &child);
        assert_eq!(
            world.take_endings(),
            Vec::from_iter(limit.map(|_| "batch_overdue/overrunning recovered"))
        );
    }
}

#[test]
fn a_success_is_awaited_only_where_that_is_set_and_only_while_it_could_be_seen() {
    let mut world = World::new();
    world.register("mail", JobKind::Batch, 1);
    world.wait(DAY * 3);
    world.set_meta("mail", &[("watchdog_batch_success", "26h")]);
    world.wait(DAY);
    let child = world.dispatch("mail");
    world.run_once(&child, SECOND, true);
    world.assert_fires_after(HOUR * 26 - SECOND * 3, "batch_overdue/no_success");
    world.cold_start();
    assert_eq!(world.firing(), ["batch_overdue/no_success"]);
    let next = world.dispatch("mail");
    world.run_once(&next, SECOND, true);
    assert_eq!(world.take_endings(), ["batch_overdue/no_success recovered"]);

    // Whatever ran while no watchdog did has been collected.
    world.hand_over();
    [child, next].iter().for_each(|it| world.collect(it));
    world.now = world.now + DAY * 3;
    world.list();
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn missed_launches_take_their_cause_from_the_child_that_blocks_them() {
    type Block = fn(&mut World, &str);
    let cases: [(Block, &str, bool); 3] = [
        (|world, child| world.run_out_of_memory(child), "memory is exhausted", false),
        (
            |world, child| {
                let id = world.place(child, 0, "node-a");
                world.task_events(&id, [TaskEventKind::Held("Missing: nomad.var.block(k)".into())]);
            },
            "is waiting for its template",
            false,
        ),
        (
            |world, child| {
                let id = world.run(child, 0, "node-a");
                world.task_events(&id, PARKED);
            },
            "exited with code 1, and its restart delay",
            true,
        ),
    ];
    for (block, cause, advises_a_stop) in cases {
        let mut world = World::new();
        world.periodic("report", "0 * * * *", true);
        let child = world.launch("report");
        block(&mut world, &child);
        world.wait(HOUR * 3);
        assert_eq!(world.incidents(), ["periodic_missed/overlap_blocked"]);
        assert_eq!(world.firing().len(), 2);
        let finding = world.finding(Rule::PeriodicMissed);
        assert!(finding.summary.contains(cause), "{}", finding.summary);
        assert_eq!(finding.steps.commands().any(|it| it.contains("job stop")), advises_a_stop);
        world.purge(&child);
        assert!(world.take_endings().iter().all(|it| it.ends_with("gone")));
    }
}

#[test]
fn a_failure_that_has_expired_stays_so_when_its_job_goes_with_its_short_threshold() {
    let mut world = World::new();
    world.register("import", JobKind::Batch, 1);
    world.new_version("import", |spec| {
        spec.meta = [("watchdog_batch_forget".into(), "1h".into())].into()
    });
    world.run_once("import", MINUTE, false);
    assert_eq!(world.firing(), FAILED);
    world.wait(HOUR * 4);
    assert_eq!(world.firing(), NOTHING);
    world.collect("import");
    world.wait(MINUTE);
    assert_eq!(world.firing(), NOTHING);
}
