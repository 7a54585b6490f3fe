use super::world::*;
use crate::model::*;

const NO_DOCKER: Option<&str> = Some("Failed to connect to docker daemon");
const DRIVER: &str = "node_stuck/driver_unhealthy";

fn fail_to_start(world: &mut World, id: &Id) {
    world.task_events(id, [TaskEventKind::StartFailed("Driver Failure: no such file".into())]);
    world.allocation(id, |it| (it.status, it.tasks[0].failed) = (ClientStatus::Failed, true));
}

#[test]
fn a_stopped_engine_is_one_incident_that_names_it_before_any_job_pages() {
    let mut world = World::new();
    let ids = ["a", "b", "c"].map(|job| world.service(job, 1).remove(0));
    world.wait(HOUR);
    for id in &ids {
        world.task_events(id, [exit(137), RESTARTING]);
        fail_to_start(&mut world, id);
    }
    world.wait(SECOND * 29);
    world.set_driver("node-a", true, NO_DOCKER);
    assert_eq!(world.incidents(), [DRIVER]);
    world.wait(MINUTE * 5);
    for _ in 0..2 {
        assert_eq!(world.incidents(), [DRIVER]);
        assert_eq!(world.firing().iter().filter(|it| it.ends_with("none_running")).count(), 3);
        let summary = world.finding(Rule::NodeStuck).summary;
        assert!(summary.contains("docker driver") && summary.contains("3 jobs"), "{summary}");
        world.cold_start();
    }
    world.set_driver("node-a", true, None);
    assert_eq!(world.take_endings(), [format!("{DRIVER} recovered")]);
}

#[test]
fn a_driver_that_stops_nothing_gets_a_minute() {
    let mut world = World::new();
    world.set_driver("node-a", true, NO_DOCKER);
    world.wait(SECOND * 50);
    world.set_driver("node-a", true, None);
    world.set_driver("node-a", true, NO_DOCKER);
    world.assert_fires_after(MINUTE, DRIVER);
    world.cold_start();
    assert_eq!(world.firing(), [DRIVER]);
    world.node("node-a", |node| node.drivers.clear());
    assert_eq!(world.take_endings(), [format!("{DRIVER} gone")]);
}

#[test]
fn a_driver_that_was_never_there_or_is_being_worked_on_is_normal() {
    let setups: [fn(&mut World); 4] = [
        |world| {
            world.node("node-a", |node| node.agent_started_at = None);
            world.set_driver("node-a", false, NO_DOCKER);
            world.register("shop", JobKind::Service, 0);
            world.cold_start();
        },
        |world| {
            let now = world.now;
            world.node("node-a", |node| node.agent_started_at = Some(now));
            world.set_driver("node-a", true, Some("cgroups are unavailable"));
            world.cold_start();
        },
        |world| world.set_driver("node-a", false, NO_DOCKER),
        |world| {
            world.start_drain("node-a");
            world.finish_drain("node-a");
            world.set_driver("node-a", true, NO_DOCKER);
        },
    ];
    for (case, setup) in setups.into_iter().enumerate() {
        let mut world = World::new();
        setup(&mut world);
        world.wait(MINUTE * 20);
        assert_eq!(world.firing(), NOTHING, "case {case}");
    }
}

#[test]
fn jobs_that_start_only_elsewhere_blame_the_node() {
    for (jobs, start_elsewhere, is_blamed) in [(3, true, true), (2, true, false), (3, false, false)]
    {
        let mut world = World::new();
        world.add_node("node-b");
        let names = Vec::from_iter((0..jobs).map(|it| format!("job-{it}")));
        names.iter().for_each(|job| world.register(job, JobKind::Service, 1));
        let ids = Vec::from_iter(names.iter().map(|job| world.place(job, 0, "node-b")));
        ids.iter().for_each(|id| fail_to_start(&mut world, id));
        world.wait(SECOND * 30);
        assert_eq!(world.firing(), NOTHING);
        for (job, id) in names.iter().zip(&ids) {
            if start_elsewhere {
                world.replace(id, "node-a", |it| it.desire = Desire::Stop);
            } else {
                let next = world.place(job, 0, "node-a");
                fail_to_start(&mut world, &next);
            }
        }
        world.wait(SECOND * 3);
        assert_eq!(world.incidents() == ["node_stuck/failing_starts"], is_blamed);
        if is_blamed {
            assert_eq!(world.finding(Rule::NodeStuck).node.as_deref(), Some("node-b"));
            world.wait(MINUTE * 11);
            assert!(world.take_endings().contains(&"node_stuck/failing_starts expired".into()));
            assert_eq!(world.firing(), NOTHING);
        }
    }
}

#[test]
fn containers_that_die_together_wait_for_word_of_their_engine() {
    let (crash, driver) = ("Opened unexpected_restart/crash", format!("Opened {DRIVER}"));
    for (killed, is_engine_down) in [(1, false), (3, false), (6, true)] {
        let mut world = World::routed([route("chat")]);
        let ids =
            Vec::from_iter((0..killed).map(|it| world.service(&format!("j{it}"), 1).remove(0)));
        world.wait(HOUR);
        for id in &ids {
            world.task_events(id, [exit(137), RESTARTING]);
            if !is_engine_down {
                world.task_events(id, [TaskEventKind::Started]);
            }
        }
        world.wait(SECOND * 29);
        assert_eq!(world.take_sent(), vec![crash; usize::from(killed == 1)]);
        if is_engine_down {
            world.set_driver("node-a", true, NO_DOCKER);
        }
        world.wait(SECOND * 15);
        match killed {
            1 => assert_eq!(world.take_sent(), NOTHING),
            3 => assert_eq!(world.take_sent(), [crash; 3]),
            _ => assert_eq!(world.take_sent(), [&*driver]),
        }
    }
}

#[test]
fn starts_that_failed_for_a_driver_are_not_held_against_the_node_later() {
    let mut world = World::new();
    world.add_node("node-b");
    world.set_driver("node-b", true, NO_DOCKER);
    for job in ["a", "b", "c"] {
        world.register(job, JobKind::Service, 1);
        let id = world.place(job, 0, "node-b");
        fail_to_start(&mut world, &id);
        world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    }
    world.wait(MINUTE);
    world.set_driver("node-b", true, None);
    world.wait(MINUTE);
    assert!(!world.firing().contains(&"node_stuck/failing_starts".into()));
}

#[test]
fn nodes_that_regain_their_engines_one_by_one_stay_one_incident() {
    let nodes = ["node-a", "node-b", "node-c"];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut world = World::routed([route("chat")]);
        nodes[1..].iter().for_each(|node| world.add_node(node));
        let mut work = Vec::new();
        for (node, job) in
            nodes.iter().flat_map(|node| [1, 2].map(|it| (node, format!("{node}-{it}"))))
        {
            world.register(&job, JobKind::Service, 1);
            work.push((node, world.run(&job, 0, node)));
        }
        world.wait(HOUR);
        for node in &nodes {
            for (_, id) in work.iter().filter(|(own, _)| *own == node) {
                world.task_events(id, [exit(137), RESTARTING]);
                fail_to_start(&mut world, id);
            }
            world.set_driver(node, true, NO_DOCKER);
            world.wait(SECOND * 5);
        }
        world.wait(MINUTE * 6);
        let openings = world.take_sent().into_iter().filter(|it| it.starts_with("Opened"));
        assert_eq!(Vec::from_iter(openings), [format!("Opened {DRIVER}")]);
        let opened =
            |world: &World| Vec::from_iter(world.harness.engine.detector.incidents.keys().cloned());
        let incident = opened(&world);
        assert_eq!(incident.len(), 1, "{:?}", world.incidents());
        for node in order.map(|it| nodes[it]) {
            world.set_driver(node, true, None);
            world.wait(SECOND * 10);
            assert_eq!(opened(&world), incident, "{order:?} {node}: {:?}", world.incidents());
        }
        for (node, id) in &work {
            world.replace(id, node, |it| it.desire = Desire::Stop);
            world.wait(SECOND * 3);
        }
        world.wait(MINUTE * 15);
        let sent = world.take_sent();
        assert!(sent.iter().all(|it| !it.starts_with("Opened")), "{order:?}: {sent:?}");
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_driver_that_its_tasks_do_not_use_explains_no_storm() {
    let (mut world, nodes) = (World::new(), ["node-a", "node-b"]);
    world.add_node("node-b");
    nodes.iter().for_each(|node| world.set_driver(node, true, NO_DOCKER));
    let ids = Vec::from_iter((0..6).map(|number| {
        let job = format!("job-{number}");
        world.register(&job, JobKind::Service, 1);
        world.new_version(&job, |spec| spec.groups[0].tasks[0].driver = Some("exec".into()));
        world.run(&job, 0, nodes[number % 2])
    }));
    world.wait(HOUR);
    ids.iter().for_each(|id| world.crash(id));
    let mut incidents = world.incidents();
    incidents.sort();
    assert_eq!(incidents, [DRIVER, "restart_storm/crash"]);
}

#[test]
fn an_engine_that_stops_again_soon_after_is_one_incident_again() {
    let (mut world, nodes) = (World::routed([route("chat")]), ["node-a", "node-b"]);
    world.add_node("node-b");
    let mut ids = Vec::from_iter((0..6).map(|number| {
        world.register(&format!("job-{number}"), JobKind::Service, 1);
        world.run(&format!("job-{number}"), 0, nodes[number % 2])
    }));
    world.wait(HOUR);
    for outage in 0..3 {
        ids.iter().for_each(|id| world.task_events(id, [exit(137), RESTARTING]));
        world.wait(SECOND * 15);
        for id in &ids {
            world.task_events(id, [TaskEventKind::StartFailed("no engine".into()), RESTARTING]);
            fail_to_start(&mut world, id);
        }
        world.wait(SECOND * 10);
        nodes.iter().for_each(|node| world.set_driver(node, true, NO_DOCKER));
        world.wait(SECOND * 90);
        assert_eq!(world.incidents(), [DRIVER], "outage {outage}");
        nodes.iter().for_each(|node| world.set_driver(node, true, None));
        for (number, id) in ids.iter_mut().enumerate() {
            *id = world.replace(id, nodes[number % 2], |it| it.desire = Desire::Stop);
        }
        world.wait(SECOND * 125);
        let openings = world.take_sent().into_iter().filter(|it| it.starts_with("Opened"));
        assert_eq!(Vec::from_iter(openings), [format!("Opened {DRIVER}")], "outage {outage}");
    }
}

#[test]
fn a_driver_that_is_back_excuses_the_failures_on_its_node_alone_and_starts_no_incident() {
    let mut world = World::routed([route("chat")]);
    world.add_node("node-b");
    let ids = Vec::from_iter((0..12).map(|it| world.service(&format!("job-{it}"), 1).remove(0)));
    world.wait(HOUR);
    ids.iter().for_each(|id| world.task_events(id, [exit(137), RESTARTING]));
    world.wait(SECOND * 10);
    world.set_driver("node-a", true, NO_DOCKER);
    // Half of them move, and fail there as well. The rest start before Nomad sees the driver.
    for id in &ids[..6] {
        world.fail(id);
        let moved = world.replace(id, "node-b", |it| it.desire = Desire::Stop);
        world.restart(&moved, [exit(1)]);
    }
    world.wait(SECOND * 5);
    world.task_events(&ids[11], [TaskEventKind::Started, exit(137), RESTARTING]);
    world.wait(SECOND * 5);
    ids[6..].iter().for_each(|id| world.start(id));
    world.wait(SECOND * 45);
    world.take_sent();

    world.set_driver("node-a", true, None);
    world.wait(SECOND * 5);
    let failures = |job| world.harness.engine.detector.failures_of(&key(job));
    assert_eq!(["job-0", "job-6"].map(failures), [3, 0]);
    let sent = world.take_sent();
    assert!(sent.iter().all(|it| !it.starts_with("Opened")), "{sent:?}");
}

#[test]
fn a_cold_start_blames_the_node_on_which_jobs_failed_to_start() {
    let mut world = World::new();
    world.add_node("node-b");
    for job in ["a", "b", "c"] {
        world.register(job, JobKind::Service, 1);
        let id = world.place(job, 0, "node-b");
        fail_to_start(&mut world, &id);
        world.wait(SECOND * 5);
        world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    }
    world.wait(SECOND * 3);
    for start in [World::cold_start, World::check] {
        start(&mut world);
        assert_eq!(world.incidents(), ["node_stuck/failing_starts"]);
    }
}
