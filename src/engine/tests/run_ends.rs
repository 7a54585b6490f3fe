//! Which run's end may open or end a finding, across overlaps, rewrites and restarts.

use super::world::*;
use crate::model::*;

fn end(world: &mut World, job: &str) {
    world.set_dead(job, true);
    world.wait(SECOND * 3);
}

fn nightly() -> World {
    let mut world = World::routed([route("chat")]);
    world.periodic("backup", "0 2 * * *", false);
    world.set_meta("backup", &[("watchdog_periodic_missed", "off")]);
    world
}

#[test]
fn an_overrun_does_not_recover_by_another_run() {
    let mut world = World::routed([route("chat")]);
    world.register("mail", JobKind::Batch, 1);
    world.set_meta("mail", &[("watchdog_batch_runtime", "1h")]);
    let slow = world.dispatch("mail");
    let id = world.run(&slow, 0, "node-a");
    world.wait(MINUTE);
    let other = world.dispatch("mail");
    world.run_once(&other, MINUTE, true);
    world.wait(HOUR * 2);
    world.fail(&id);
    end(&mut world, &slow);
    world.wait(MINUTE * 5);
    world.assert_no_recovery();
}

#[test]
fn an_overrun_lasts_from_one_try_to_the_next() {
    let mut world = World::routed([route("chat")]);
    world.register("import", JobKind::Batch, 1);
    world.set_meta("import", &[("watchdog_batch_runtime", "1h")]);
    let id = world.run("import", 0, "node-a");
    world.wait(HOUR * 2);
    world.fail(&id);
    world.allocation(&id, |it| it.has_follow_up = true);
    world.wait(MINUTE * 2);
    world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    world.wait(MINUTE * 15);
    assert_eq!(world.take_sent(), ["Opened batch_overdue/overrunning"]);
}

#[test]
fn a_dispatch_that_began_before_the_failures_is_no_recovery() {
    let mut world = World::routed([route("chat")]);
    world.register("mail", JobKind::Batch, 1);
    let early = world.dispatch("mail");
    let id = world.run(&early, 0, "node-a");
    world.wait(MINUTE);
    for _ in 0..5 {
        let c = world.dispatch("mail");
        world.run_once(&c, SECOND, false);
    }
    world.complete(&id);
    end(&mut world, &early);
    world.wait(MINUTE * 11);
    world.assert_no_recovery();
}

#[test]
fn an_old_success_that_nomad_rewrites_is_no_recovery() {
    let mut world = World::routed([route("chat")]);
    world.register("mail", JobKind::Batch, 1);
    let good = world.dispatch("mail");
    let id = world.run_once(&good, SECOND, true);
    world.wait(MINUTE * 5);
    let bad = world.dispatch("mail");
    world.run_once(&bad, SECOND, false);
    world.wait(MINUTE * 20);
    world.allocation(&id, |_| {});
    world.wait(MINUTE);
    assert_eq!(world.firing(), ["batch_failed/failed"]);
    world.hand_over();
    world.list();
    world.wait(MINUTE);
    world.assert_no_recovery();
}

#[test]
fn an_old_failure_that_nomad_rewrites_is_no_news() {
    let mut world = World::routed([route("chat")]);
    world.register("mail", JobKind::Batch, 1);
    let bad = world.dispatch("mail");
    let id = world.run_once(&bad, SECOND, false);
    let good = world.dispatch("mail");
    world.run_once(&good, SECOND, true);
    world.wait(MINUTE * 20);
    world.allocation(&id, |_| {});
    world.wait(MINUTE);
    assert_eq!(world.firing(), NOTHING);
    world.take_sent();
    world.hand_over();
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.firing(), NOTHING, "after the restart");
}

#[test]
fn a_failure_that_is_settling_survives_a_restart() {
    let mut world = World::routed([route("chat")]);
    world.register("mail", JobKind::Batch, 1);
    let (a, b) = (world.dispatch("mail"), world.dispatch("mail"));
    let (x, y) = (world.run(&a, 0, "node-a"), world.run(&b, 0, "node-a"));
    world.wait(MINUTE);
    world.fail(&x);
    world.set_dead(&a, true);
    world.wait(SECOND / 2);
    world.complete(&y);
    world.set_dead(&b, true);
    world.silence(Default::default(), SECOND / 10); // any cause for a save
    world.hand_over();
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.firing(), ["batch_failed/failed"]);
}

#[test]
fn a_success_under_a_wrong_clock_hides_no_later_failure() {
    let mut world = nightly();
    world.now = world.now + DAY * 365;
    let c = world.launch("backup");
    world.run_once(&c, MINUTE, true);
    world.now = world.now - DAY * 365;
    world.collect(&c);
    world.list();
    world.wait(DAY);
    let c = world.launch("backup");
    world.run_once(&c, MINUTE, false);
    assert_eq!(world.firing(), ["batch_failed/failed"]);
}

#[test]
fn the_children_of_a_purged_job_are_not_its_successors() {
    let mut world = nightly();
    let c = world.launch("backup");
    world.run_once(&c, MINUTE, false);
    world.purge("backup");
    world.wait(MINUTE);
    world.periodic("backup", "0 2 * * *", false);
    world.wait(MINUTE * 20);
    assert_eq!(world.firing(), NOTHING);
    world.hand_over();
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.firing(), NOTHING, "after the restart");
}

#[test]
fn a_success_that_nomad_has_collected_survives_a_restart() {
    let mut world = nightly();
    world.set_meta(
        "backup",
        &[("watchdog_periodic_missed", "off"), ("watchdog_batch_success", "26h")],
    );
    world.wait(SECOND * 5);
    world.silence(Default::default(), SECOND);
    world.wait(MINUTE);
    world.ledger();
    for _ in 0..2 {
        world.wait(HOUR * 19);
        let c = world.launch("backup");
        world.run_once(&c, MINUTE, true);
        world.wait(HOUR * 5);
        world.collect(&c);
    }
    world.hand_over();
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_node_recovers_while_another_still_runs() {
    let mut world = World::routed([route("chat")]);
    world.add_node("node-b");
    world.register("prune", JobKind::SystemBatch, 1);
    let c = world.launch("prune");
    world.run_once(&c, SECOND, false);
    let c = world.launch("prune");
    let (a, _) = (world.run(&c, 0, "node-a"), world.run(&c, 0, "node-b"));
    world.complete(&a);
    world.wait(HOUR);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_part_that_is_rescheduled_by_hand_can_mend_its_run() {
    let mut world = World::routed([route("chat")]);
    world.register("import", JobKind::Batch, 2);
    let (a, b) = (world.run("import", 0, "node-a"), world.run("import", 1, "node-a"));
    world.fail(&a);
    world.wait(MINUTE);
    let c = world.replace(&a, "node-a", |it| it.desire = Desire::Stop);
    world.complete(&c);
    world.complete(&b);
    end(&mut world, "import");
    world.wait(HOUR);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn an_overrun_that_ends_in_failure_is_one_incident() {
    let mut world = World::routed([route("chat")]);
    world.register("import", JobKind::Batch, 1);
    world.set_meta("import", &[("watchdog_batch_runtime", "1h")]);
    let id = world.run("import", 0, "node-a");
    world.wait(HOUR * 2);
    world.fail(&id);
    end(&mut world, "import");
    world.wait(MINUTE * 15);
    assert_eq!(
        world.take_sent(),
        ["Opened batch_overdue/overrunning", "Changed batch_failed/failed"]
    );
}

#[test]
fn a_drained_node_is_reported_while_another_still_runs() {
    let mut world = World::new();
    world.add_node("node-b");
    world.register("prune", JobKind::SystemBatch, 1);
    let [_, drained] = ["node-a", "node-b"].map(|node| world.run("prune", 0, node));
    world.start_drain("node-b");
    world.kill(&drained, Desire::Stop);
    world.wait(SECOND * 3);
    assert_eq!(world.firing(), ["batch_failed/interrupted"]);
}

#[test]
fn a_job_that_nomad_has_collected_is_explained_while_its_finding_is_open() {
    let mut world = World::new();
    world.register("import", JobKind::Batch, 1);
    world.run_once("import", SECOND, false);
    world.collect("import");
    world.hand_over();
    world.list();
    assert_eq!(Vec::from_iter(world.harness.view().job_keys()), [&key("import")]);
    assert_eq!(world.harness.view().explain(&key("import")).findings.len(), 1);
}

#[test]
fn a_job_that_is_purged_and_submitted_again_unseen_leaves_no_failure_behind() {
    let successors: [Deed; 3] = [
        |world| world.periodic("backup", "0 2 * * *", false),
        |world| world.register("backup", JobKind::Batch, 1),
        |world| _ = world.service("backup", 1),
    ];
    for (successor, is_listed) in successors.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut world = nightly();
        let child = world.launch("backup");
        world.run_once(&child, MINUTE, false);
        world.is_stream_cut = true;
        world.purge("backup");
        successor(&mut world);
        if is_listed {
            world.hand_over();
            world.list();
        } else {
            let backlog = world.missed.concat();
            world.tell(backlog);
        }
        world.wait(MINUTE);
        assert_eq!(world.take_endings(), ["batch_failed/failed gone"]);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_job_that_takes_the_name_of_a_purged_one_is_judged_by_its_own_runs() {
    let mut world = nightly();
    let fail = |world: &mut World| {
        let child = world.launch("backup");
        world.run_once(&child, MINUTE, false);
    };
    fail(&mut world);
    fail(&mut world);
    world.hand_over();
    world.purge("backup");
    world.periodic("backup", "0 2 * * *", false);
    fail(&mut world);
    world.list();
    let summary = world.the_finding().summary;
    assert!(summary.starts_with("backup: run backup/periodic-"), "{summary}");
}

#[test]
fn a_failed_job_whose_name_goes_to_a_service_has_not_recovered() {
    let mut world = World::new();
    world.register("import", JobKind::Batch, 1);
    world.run_once("import", MINUTE, false);
    world.collect("import");
    world.service("import", 1);
    assert_eq!(world.take_endings(), ["batch_failed/failed gone"]);
}

#[test]
fn a_sysbatch_run_that_finds_no_node_has_failed_until_one_succeeds() {
    for has_reason in [true, false] {
        let mut world = World::new();
        world.register("prune", JobKind::SystemBatch, 1);
        for _ in 0..2 {
            world.wait(MINUTE);
            let child = world.launch("prune");
            if has_reason {
                world.rule_out(&child);
            }
            end(&mut world, &child);
        }
        let restarts: [Deed; 4] =
            [|_| {}, World::list, |it| (it.hand_over(), it.list()).1, World::cold_start];
        for (case, restart) in restarts.into_iter().enumerate() {
            restart(&mut world);
            assert_eq!(world.firing(), ["batch_failed/unplaced"], "{case}");
            let summary = world.the_finding().summary;
            assert!(
                summary.contains("2 runs in a row have failed; the last found no node"),
                "{summary}"
            );
            // This world lists no evaluations.
            assert_eq!(summary.contains("meta.rack"), has_reason && case < 3, "{summary}");
        }
        let child = world.launch("prune");
        world.run_once(&child, SECOND, true);
        assert_eq!(world.take_endings(), ["batch_failed/unplaced recovered"]);
    }
}

#[test]
fn a_sysbatch_job_that_ran_fails_for_want_of_a_node_only_on_the_schedulers_word() {
    let mut world = World::new();
    world.register("prune", JobKind::SystemBatch, 1);
    world.run_once("prune", SECOND, true);
    // Nomad does not run it again for a change of meta, and collects the allocation.
    world.set_meta("prune", &[("team", "storage")]);
    world.allocations.clear();
    world.list();
    assert_eq!(world.firing(), NOTHING);
    world.cold_start();
    assert_eq!(world.firing(), NOTHING);

    // An old Nomad then says that it is ruled out on the node where it has never run.
    world.add_node("node-b");
    world.set_meta("prune", &[]);
    world.rule_out("prune");
    end(&mut world, "prune");
    assert_eq!(world.firing(), NOTHING);

    world.start_drain("node-a");
    world.finish_drain("node-a");
    world.new_version("prune", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
    world.set_dead("prune", false);
    world.rule_out("prune");
    end(&mut world, "prune");
    assert_eq!(world.firing(), ["batch_failed/unplaced"]);
}

#[test]
fn a_sysbatch_job_that_is_stopped_asks_for_nothing_or_runs_one_group_has_not_failed() {
    let setups: [Deed; 3] = [
        |world| world.stop("prune"),
        |world| world.new_version("prune", |spec| spec.groups[0].count = 0),
        |world| {
            world.new_version("prune", |spec| {
                spec.groups.push(GroupSpec { name: "gpu".into(), ..spec.groups[0].clone() })
            });
            let failures = vec![("gpu".into(), PlacementFailure::default())];
            world.evaluate("prune", EvaluationTrigger::Other, failures);
            world.run_once("prune", SECOND, true);
        },
    ];
    for setup in setups {
        let mut world = World::new();
        world.register("prune", JobKind::SystemBatch, 1);
        setup(&mut world);
        end(&mut world, "prune");
        assert_eq!(world.firing(), NOTHING);
        world.cold_start();
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_sysbatch_job_that_is_written_as_dead_before_its_evaluation_has_not_failed() {
    let mut world = World::new();
    world.is_stream_cut = true;
    world.register("prune", JobKind::SystemBatch, 1);
    let (index, job) = world.jobs["prune"].clone();
    for dead in [true, false] {
        let object = Object::Job(JobReport { dead, ..job.clone() });
        world.tell(vec![Observation::Changed { index, object }]);
    }
    world.is_stream_cut = false;
    world.run_once("prune", SECOND, true);
    assert_eq!(world.said.len(), 0);
}

#[test]
fn an_unplaced_run_that_is_learnt_of_after_a_later_success_is_no_failure() {
    let mut world = World::new();
    world.register("prune", JobKind::SystemBatch, 1);
    let earlier = world.launch("prune");
    world.wait(MINUTE);
    let later = world.launch("prune");
    world.run_once(&later, SECOND, true);
    end(&mut world, &earlier);
    assert_eq!(world.said.len(), 0);
}

#[test]
fn a_run_that_waits_for_a_place_is_late_though_its_parent_is_gone() {
    let mut world = World::new();
    world.register("mail", JobKind::Batch, 1);
    let child = world.dispatch("mail");
    world.run_out_of_memory(&child);
    world.purge("mail");
    world.assert_fires_after(MINUTE * 15, "batch_overdue/unplaced");
    world.purge(&child);
    world.wait(SECOND * 2);
    assert_eq!(world.take_endings(), ["batch_overdue/unplaced gone"]);
}

#[test]
fn a_failure_counts_though_it_is_seen_before_the_version_that_it_is_of() {
    let mut world = World::new();
    world.register("report", JobKind::Batch, 2);
    world.go_blind();
    world.new_version("report", |_| {});
    let ids = [0, 1].map(|slot| world.run("report", slot, "node-a"));
    world.fail(&ids[0]);
    world.wait(MINUTE);
    let (index, report) = world.allocations[&ids[0]].clone();
    world.tell(vec![Observation::Changed { index, object: Object::Allocation(report) }]);
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.firing(), ["batch_failed/failed"]);
}
