use super::world::*;
use crate::model::*;

fn script() -> TaskEventKind {
    let message =
        "Task hook failed: Template ran script /bin/false on change but it exited with code: 1";
    TaskEventKind::HookFailed(message.into())
}

fn shop() -> (World, Id) {
    let mut world = World::new();
    world.register_with("shop", JobKind::Service, 1, &EVERY_LIFECYCLE);
    let id = world.place("shop", 0, "node-a");
    (world, id)
}

fn fail_task(world: &mut World, id: &Id, task: &str) {
    world.events_of(id, task, [TaskEventKind::Started, exit(9)]);
    world.allocation(id, |it| {
        let task = it.tasks.iter_mut().find(|it| &*it.name == task).unwrap();
        (task.failed, task.status, it.status) =
            (true, Some(TaskStatus::Dead), ClientStatus::Failed);
    });
}

#[test]
fn a_failed_change_script_is_reported_until_it_is_quiet_and_another_hooks_failure_is_not() {
    let (mut world, id) = shop();
    world.start(&id);
    world.task_events(&id, [TaskEventKind::HookFailed("Task hook failed: logmon: gone".into())]);
    assert_eq!(world.firing(), NOTHING);
    world.task_events(&id, [script()]);
    assert!(world.the_finding().summary.contains("/bin/false"));
    world.wait(MINUTE * 9);
    world.cold_start();
    assert_eq!(world.firing(), ["hook_failed/change_script"]);
    world.wait(MINUTE * 2);
    world.set_health(&id, true);
    assert_eq!(world.take_endings(), ["hook_failed/change_script expired"]);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_poststart_task_that_fails_its_allocation_leads_the_replacement() {
    let (mut world, id) = shop();
    world.task_events(&id, [TaskEventKind::Started]);
    fail_task(&mut world, &id, "warm");
    world.wait(SECOND * 30);
    world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    assert_eq!(world.incidents(), ["hook_failed/poststart"]);
    world.wait(MINUTE * 11);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_poststop_task_that_fails_is_reported_though_its_job_was_stopped() {
    for fails in [true, false] {
        let (mut world, id) = shop();
        world.start(&id);
        world.stop("shop");
        world.allocation(&id, |it| it.desire = Desire::NotNeeded);
        if fails {
            fail_task(&mut world, &id, "cleanup")
        } else {
            world.complete(&id)
        }
        world.wait(MINUTE * 9);
        assert_eq!(world.firing().len(), usize::from(fails));
        world.wait(MINUTE * 2);
        assert_eq!(
            world.take_endings(),
            Vec::from_iter(fails.then_some("hook_failed/poststop expired"))
        );
    }
}

#[test]
fn a_hook_whose_restarts_are_reported_is_not_reported_again() {
    let (mut world, id) = shop();
    world.task_events(&id, [TaskEventKind::Started]);
    world.events_of(&id, "warm", [TaskEventKind::Started, exit(9), RESTARTING]);
    fail_task(&mut world, &id, "warm");
    assert_eq!(world.firing(), ["unexpected_restart/crash"]);
}

#[test]
fn a_hook_whose_restarts_were_told_is_not_told_again_when_they_expire() {
    let mut world = World::routed([route("chat")]);
    world.register_with("shop", JobKind::Service, 1, &EVERY_LIFECYCLE);
    let id = world.place("shop", 0, "node-a");
    world.task_events(&id, [TaskEventKind::Started]);
    world.events_of(&id, "warm", [TaskEventKind::Started, exit(9), RESTARTING]);
    world.wait(SECOND * 90);
    world.events_of(&id, "warm", [TaskEventKind::Started, exit(9)]);
    world.allocation(&id, |it| {
        let task = it.tasks.iter_mut().find(|it| &*it.name == "warm").unwrap();
        (task.failed, task.status, it.status) =
            (true, Some(TaskStatus::Dead), ClientStatus::Failed);
    });
    world.wait(SECOND * 5);
    world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    world.wait(MINUTE * 20);
    let hooks = world.said.iter().filter(|it| it.rule == Rule::HookFailed).count();
    assert_eq!(hooks, 0, "{:?}", world.take_sent());
}
