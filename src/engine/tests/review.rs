//! Each test asserts the right behaviour, so a failure proves a fault.
use super::batch_steps::failing;
use super::world::*;
use crate::model::*;

fn end(w: &mut World, job: &str) {
    w.set_dead(job, true);
    w.wait(SECOND * 3);
}
fn chat() -> World {
    World::routed([route("chat")])
}
fn nightly() -> World {
    let mut w = chat();
    w.periodic("backup", "0 2 * * *", false);
    w.set_meta("backup", &[("watchdog_periodic_missed", "off")]);
    w
}
fn no_recovery(w: &mut World) {
    let e = w.take_endings();
    assert!(
        e.iter().all(|it| !it.ends_with("recovered")),
        "{e:?} firing {:?} sent {:?}",
        w.firing(),
        w.take_sent()
    );
}

#[test]
fn lone_server_after_quorum_loss() {
    let mut w = chat();
    w.servers(2, &["s1"], 0);
    w.wait(MINUTE * 3);
    w.go_blind();
    w.wait(HOUR * 2);
    w.servers(1, &[], 0);
    w.list();
    w.wait(MINUTE * 5);
    w.said.retain(|it| it.rule == Rule::ClusterAtRisk);
    no_recovery(&mut w);
}

#[test]
fn overrunning_dispatch_that_fails() {
    let mut w = chat();
    w.register("mail", JobKind::Batch, 1);
    w.set_meta("mail", &[("watchdog_batch_runtime", "1h")]);
    let slow = w.dispatch("mail");
    let id = w.run(&slow, 0, "node-a");
    w.wait(MINUTE);
    let other = w.dispatch("mail");
    w.run_once(&other, MINUTE, true);
    w.wait(HOUR * 2);
    w.fail(&id);
    end(&mut w, &slow);
    w.wait(MINUTE * 5);
    no_recovery(&mut w);
}

#[test]
fn overrunning_flaps_between_tries() {
    let mut w = chat();
    w.register("import", JobKind::Batch, 1);
    w.set_meta("import", &[("watchdog_batch_runtime", "1h")]);
    let id = w.run("import", 0, "node-a");
    w.wait(HOUR * 2);
    w.fail(&id);
    w.allocation(&id, |it| it.has_follow_up = true);
    w.wait(MINUTE * 2);
    w.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    w.wait(MINUTE * 15);
    assert_eq!(w.take_sent(), ["Opened batch_overdue/overrunning"]);
}

#[test]
fn overrunning_then_failed_is_one_incident() {
    let mut w = chat();
    w.register("import", JobKind::Batch, 1);
    w.set_meta("import", &[("watchdog_batch_runtime", "1h")]);
    let id = w.run("import", 0, "node-a");
    w.wait(HOUR * 2);
    w.fail(&id);
    end(&mut w, "import");
    w.wait(MINUTE * 15);
    let sent = w.take_sent();
    assert!(sent.iter().all(|it| !it.starts_with("Resolved")), "{sent:?}");
}

#[test]
fn earlier_dispatch_is_no_recovery() {
    let mut w = chat();
    w.register("mail", JobKind::Batch, 1);
    let early = w.dispatch("mail");
    let id = w.run(&early, 0, "node-a");
    w.wait(MINUTE);
    for _ in 0..5 {
        let c = w.dispatch("mail");
        w.run_once(&c, SECOND, false);
    }
    w.complete(&id);
    end(&mut w, &early);
    w.wait(MINUTE * 11);
    no_recovery(&mut w);
}

#[test]
fn rewritten_old_success_is_no_recovery() {
    let mut w = chat();
    w.register("mail", JobKind::Batch, 1);
    let good = w.dispatch("mail");
    let id = w.run_once(&good, SECOND, true);
    w.wait(MINUTE * 5);
    let bad = w.dispatch("mail");
    w.run_once(&bad, SECOND, false);
    w.wait(MINUTE * 20);
    w.allocation(&id, |_| {});
    w.wait(MINUTE);
    assert_eq!(w.firing(), ["batch_failed/failed"]);
    w.hand_over();
    w.list();
    w.wait(MINUTE);
    no_recovery(&mut w);
}

#[test]
fn rewritten_old_failure_is_no_news() {
    let mut w = chat();
    w.register("mail", JobKind::Batch, 1);
    let bad = w.dispatch("mail");
    let id = w.run_once(&bad, SECOND, false);
    let good = w.dispatch("mail");
    w.run_once(&good, SECOND, true);
    w.wait(MINUTE * 20);
    w.allocation(&id, |_| {});
    w.wait(MINUTE);
    assert_eq!(w.firing(), NOTHING);
    w.take_sent();
    w.hand_over();
    w.list();
    w.wait(MINUTE);
    assert_eq!(w.firing(), NOTHING, "after the restart");
}

#[test]
fn failure_that_settles_during_a_restart() {
    let mut w = chat();
    w.register("mail", JobKind::Batch, 1);
    let (a, b) = (w.dispatch("mail"), w.dispatch("mail"));
    let (x, y) = (w.run(&a, 0, "node-a"), w.run(&b, 0, "node-a"));
    w.wait(MINUTE);
    w.fail(&x);
    w.set_dead(&a, true);
    w.wait(SECOND / 2);
    w.complete(&y);
    w.set_dead(&b, true);
    w.silence(Default::default(), SECOND / 10); // any cause for a save
    w.hand_over();
    w.list();
    w.wait(MINUTE);
    assert_eq!(w.firing(), ["batch_failed/failed"]);
}

#[test]
fn run_while_servers_clock_was_ahead() {
    let mut w = nightly();
    w.now = w.now + DAY * 365;
    let c = w.launch("backup");
    w.run_once(&c, MINUTE, true);
    w.now = w.now - DAY * 365;
    w.collect(&c);
    w.list();
    w.wait(DAY);
    let c = w.launch("backup");
    w.run_once(&c, MINUTE, false);
    assert_eq!(w.firing(), ["batch_failed/failed"]);
}

#[test]
fn purged_parent_comes_back() {
    let mut w = nightly();
    let c = w.launch("backup");
    w.run_once(&c, MINUTE, false);
    w.purge("backup");
    w.wait(MINUTE);
    w.periodic("backup", "0 2 * * *", false);
    w.wait(MINUTE * 20);
    assert_eq!(w.firing(), NOTHING);
    w.hand_over();
    w.list();
    w.wait(MINUTE);
    assert_eq!(w.firing(), NOTHING, "after the restart");
}

#[test]
fn unsaved_success_then_restart() {
    let mut w = nightly();
    w.set_meta("backup", &[("watchdog_periodic_missed", "off"), ("watchdog_batch_success", "26h")]);
    w.wait(SECOND * 5);
    w.silence(Default::default(), SECOND);
    w.wait(MINUTE);
    w.ledger();
    for _ in 0..2 {
        w.wait(HOUR * 19);
        let c = w.launch("backup");
        w.run_once(&c, MINUTE, true);
        w.wait(HOUR * 5);
        w.collect(&c);
    }
    w.hand_over();
    w.list();
    w.wait(MINUTE);
    assert_eq!(w.firing(), NOTHING);
}

#[test]
fn sysbatch_success_waits_for_other_nodes() {
    let mut w = chat();
    w.add_node("node-b");
    w.register("prune", JobKind::SystemBatch, 1);
    let c = w.launch("prune");
    w.run_once(&c, SECOND, false);
    let c = w.launch("prune");
    let (a, _) = (w.run(&c, 0, "node-a"), w.run(&c, 0, "node-b"));
    w.complete(&a);
    w.wait(HOUR);
    assert_eq!(w.firing(), NOTHING);
}

#[test]
fn part_rescheduled_by_hand_recovers() {
    let mut w = chat();
    w.register("import", JobKind::Batch, 2);
    let (a, b) = (w.run("import", 0, "node-a"), w.run("import", 1, "node-a"));
    w.fail(&a);
    w.wait(MINUTE);
    let c = w.replace(&a, "node-a", |it| it.desire = Desire::Stop);
    w.complete(&c);
    w.complete(&b);
    end(&mut w, "import");
    w.wait(HOUR);
    assert_eq!(w.firing(), NOTHING);
}

#[test]
fn one_silent_client_holds_up_the_page() {
    let mut w = chat();
    w.add_node("node-b");
    let mut ids = w.checked_service("shop", 10, true, SECOND * 5);
    ids[0] = w.replace(&ids[0], "node-b", |it| it.desire = Desire::Migrate);
    w.wait(MINUTE * 5);
    w.silent.insert("node-b".into());
    w.fail_checks(&ids);
    w.wait(MINUTE * 4);
    let early = w.firing();
    w.wait(HOUR);
    assert_eq!(early, ["service_unhealthy/all_failing"], "an hour later: {:?}", w.firing());
}

#[test]
fn some_failing_recovers_by_dying() {
    let mut w = chat();
    let ids = w.checked_service("shop", 3, true, SECOND * 5);
    w.wait(MINUTE * 10);
    w.fail_checks(&ids[..1]);
    w.wait(MINUTE * 6);
    w.task_events(&ids[0], PARKED);
    w.wait(MINUTE * 2);
    no_recovery(&mut w);
}

#[test]
fn stale_failure_after_blindness() {
    let mut w = chat();
    let ids = w.checked_service("shop", 3, true, SECOND * 5);
    w.wait(MINUTE * 10);
    w.fail_checks(&ids);
    w.wait(SECOND * 20);
    w.go_blind();
    w.pass_checks(&ids);
    w.wait(SECOND * 50);
    w.list();
    w.wait(MINUTE * 2);
    assert_eq!(w.take_sent(), NOTHING);
}

#[test]
fn stale_pass_after_blindness_is_no_recovery() {
    let mut w = chat();
    let ids = w.checked_service("shop", 1, true, SECOND * 5);
    w.wait(MINUTE * 10);
    w.fail_checks(&ids);
    w.wait(MINUTE * 5);
    w.pass_checks(&ids);
    while w.harness.view().explain(&key("shop")).checks[0].passing == 0 {
        w.wait(SECOND);
    }
    w.fail_checks(&ids);
    w.go_blind();
    w.wait(SECOND * 30);
    w.list();
    w.wait(MINUTE * 2);
    no_recovery(&mut w);
}

#[test]
fn one_lucky_sample_is_no_recovery() {
    // 30 groups at 1 a second is 600 at the default 20.
    let mut w = World::with(crate::engine::Settings {
        check_requests_per_second: 1,
        routes: vec![route("chat")],
        ..settings()
    });
    let all =
        Vec::from_iter((0..30).map(|n| w.checked_service(&format!("j{n}"), 1, true, SECOND * 0)));
    w.wait(MINUTE * 10);
    w.fail_checks(&all[0]);
    w.wait(MINUTE * 5);
    assert_eq!(w.firing().len(), 1);
    w.pass_checks(&all[0]);
    while w.harness.view().explain(&key("j0")).checks[0].passing == 0 {
        w.wait(SECOND);
    }
    w.fail_checks(&all[0]);
    w.wait(MINUTE * 15);
    no_recovery(&mut w);
}

#[test]
fn usual_start_survives_a_restart() {
    for restarts in [false, true] {
        let mut w = chat();
        let ids = w.checked_service("shop", 1, true, MINUTE * 2);
        w.wait(HOUR);
        w.new_version("shop", |_| {});
        w.update_in_place(&ids[0]);
        w.wait(HOUR);
        if restarts {
            w.hand_over();
            w.list();
        }
        w.wait(HOUR);
        w.fail_checks(&ids);
        w.restart_for(&ids[0], Requester::Operator);
        w.wait(MINUTE * 2);
        w.pass_checks(&ids);
        w.wait(MINUTE);
        assert_eq!(w.take_sent(), NOTHING, "restarts: {restarts}");
    }
}

#[test]
fn consul_before_the_spec() {
    let mut w = chat();
    let ids = w.checked_service("shop", 2, false, SECOND * 5);
    w.wait(HOUR);
    w.consul(&ids, "ready");
    w.wait(MINUTE * 2);
    w.hand_over();
    w.consul(&ids, "ready");
    let spec = w.jobs.get_mut("shop").unwrap().1.spec.take();
    w.list();
    w.jobs.get_mut("shop").unwrap().1.spec = spec;
    w.list();
    w.wait(MINUTE * 10);
    assert_eq!(w.firing(), ["service_unhealthy/all_failing"], "{:?}", w.take_endings());
}

#[test]
fn consul_deregistered_during_restart() {
    let mut w = chat();
    let ids = w.checked_service("shop", 1, false, SECOND * 5);
    w.wait(HOUR);
    w.consul(&ids, "ready");
    w.wait(MINUTE * 2);
    // Nomad deregisters first, then waits out shutdown_delay or kill_timeout.
    w.task_events(&ids[0], [TaskEventKind::RestartSignaled(Requester::Operator)]);
    let unregistered = ids.iter().cloned().collect();
    w.tell(vec![Observation::Consul(ConsulReport { unregistered, ..ConsulReport::default() })]);
    w.wait(SECOND * 15);
    w.task_events(&ids[0], [exit(137), RESTARTING, TaskEventKind::Started]);
    w.consul(&ids, "ready");
    w.wait(MINUTE * 15);
    no_recovery(&mut w);
}

#[test]
fn hook_after_its_restarts_expire() {
    let mut w = chat();
    w.register_with("shop", JobKind::Service, 1, &EVERY_LIFECYCLE);
    let id = w.place("shop", 0, "node-a");
    w.task_events(&id, [TaskEventKind::Started]);
    w.events_of(&id, "warm", [TaskEventKind::Started, exit(9), RESTARTING]);
    w.wait(SECOND * 90);
    w.events_of(&id, "warm", [TaskEventKind::Started, exit(9)]);
    w.allocation(&id, |it| {
        let task = it.tasks.iter_mut().find(|it| &*it.name == "warm").unwrap();
        (task.failed, task.status, it.status) =
            (true, Some(TaskStatus::Dead), ClientStatus::Failed);
    });
    w.wait(SECOND * 5);
    w.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    w.wait(MINUTE * 20);
    let hooks = w.said.iter().filter(|it| it.rule == Rule::HookFailed).count();
    assert_eq!(hooks, 0, "{:?}", w.take_sent());
}

#[test]
fn wide_service_among_500() {
    let mut w = World::new();
    (0..499).for_each(|n| _ = w.checked_service(&format!("j{n}"), 1, true, SECOND * 0));
    let mut took = Vec::new();
    let ids = w.checked_service("wide", 400, true, SECOND * 0);
    w.wait(MINUTE * 6);
    w.fail_checks(&ids);
    let from = w.now;
    while !w.firing().iter().any(|it| it.ends_with("all_failing")) && w.now < from + HOUR {
        w.wait(SECOND);
    }
    took.push(w.now.since(from));
    assert!(took[0] <= SECOND * 90, "{took:?}");
}

#[test]
fn output_is_redacted() {
    let mut leaks = Vec::new();
    for line in [
        r#"{"status":"DOWN","db":{"password":"hunter2"}}"#,
        r#"Get "http://10.0.0.1:80/health?token=hunter2": dial tcp: refused"#,
        r#"Get "http://10.0.0.1:80/health?key=hunter2": dial tcp: refused"#,
        r#"dial app:hunter2@tcp(db:3306)/shop failed"#,
        r#"{"error":"cannot reach postgres:\/\/me:hunter2@db\/shop"}"#,
        r#"{"error":"bad config {\"password\":\"hunter2\"}"}"#,
        "Authorization: Bearer hunter2",
        "Server=db;User Id=sa;Pwd=hunter2;",
    ] {
        let CheckResult::Failing(it) = failing(line) else { panic!() };
        if it.output.contains("hunter2") {
            leaks.push(it.output)
        }
    }
    let CheckResult::Failing(it) = failing(&"x \u{1b}[2J".repeat(9000)) else { panic!() };
    assert!(
        leaks.is_empty(),
        "{leaks:#?} long {} esc {}",
        it.output.len(),
        it.output.contains('\u{1b}')
    );
}

#[test]
fn successes_survive_a_restart_on_a_quiet_cluster() {
    let mut w = nightly();
    w.set_meta("backup", &[("watchdog_periodic_missed", "off"), ("watchdog_batch_success", "26h")]);
    for _ in 0..4 {
        w.wait(HOUR * 4);
        let c = w.launch("backup");
        w.run_once(&c, MINUTE, true);
        w.wait(HOUR * 20);
        w.collect(&c);
    }
    w.hand_over();
    w.list();
    let last = w.harness.view().runs(&key("backup")).unwrap().last_success_at;
    w.wait(HOUR * 8);
    assert_eq!((last.is_some(), w.firing()), (true, vec!["batch_overdue/no_success".to_string()]));
}

#[test]
fn unsaved_success_after_a_recent_save() {
    let mut w = nightly();
    w.set_meta("backup", &[("watchdog_periodic_missed", "off"), ("watchdog_batch_success", "30m")]);
    w.wait(MINUTE * 5);
    w.silence(Default::default(), SECOND);
    w.wait(MINUTE);
    w.ledger();
    for _ in 0..3 {
        let c = w.launch("backup");
        w.run_once(&c, SECOND, true);
        w.wait(MINUTE * 10);
        w.collect(&c);
    }
    assert_eq!(w.firing(), NOTHING);
    w.hand_over();
    w.list();
    w.wait(MINUTE);
    assert_eq!(w.firing(), NOTHING, "after the restart");
}

#[test]
fn unanswered_allocation_is_not_passing() {
    let mut w = chat();
    let ids = w.checked_service("shop", 1, true, SECOND * 5);
    w.checked_service("other", 3, true, SECOND * 5);
    w.wait(MINUTE * 10);
    w.checks.insert(ids[0].clone(), CheckResult::Unanswered);
    w.wait(HOUR);
    let passing = (0..60)
        .filter(|_| {
            w.wait(SECOND);
            w.harness.view().explain(&key("shop")).checks[0].passing > 0
        })
        .count();
    assert_eq!(passing, 0, "seconds of 60");
}
