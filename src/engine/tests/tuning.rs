use std::sync::Arc;

use super::world::*;
use crate::model::*;

fn severity_of_crash(world: &mut World, job: &str, node: &str) -> Option<Severity> {
    let id = world.run(job, 0, node);
    world.crash(&id);
    let findings = world.harness.view().findings();
    findings
        .iter()
        .find(|finding| finding.job.as_deref() == Some(job))
        .map(|finding| finding.severity)
}

#[test]
fn later_overrides_beat_earlier_ones_and_job_meta_beats_all() {
    let mut world = World::with(tuned(
        "rules = { unexpected_restart = 'off', 'unexpected_restart/crash' = 'info', restart_storm = 'off' }
         [[overrides]]
         job = ['shop-*', 'own']
         rules.unexpected_restart = 'critical'
         [[overrides]]
         namespace = 'def*'
         job = 'shop-test'
         rules.unexpected_restart = 'off'
         [[overrides]]
         namespace = 'other'
         rules.unexpected_restart = 'off'",
    ));
    let jobs = ["plain", "shop-eu", "shop-test", "own", "ignored"];
    jobs.iter().for_each(|job| world.register(job, JobKind::Service, 1));
    world.set_meta("own", &[("watchdog_unexpected_restart", "on")]);
    world.set_meta("ignored", &[("watchdog_ignore", "true")]);
    let severities = jobs.map(|job| severity_of_crash(&mut world, job, "node-a"));
    assert_eq!(
        severities,
        [Some(Severity::Info), Some(Severity::Critical), None, Some(Severity::Warning), None]
    );
}

#[test]
fn overrides_select_nodes_by_pool_class_or_meta() {
    type Mark = fn(&mut NodeReport);
    let cases: [(&str, Mark); 3] = [
        ("node_pool = 'spot'", |node| node.pool = "spot".into()),
        ("node_class = 'sp*'", |node| node.class = "spot".into()),
        ("node_meta.life = 'spot'", |node| {
            _ = Arc::make_mut(node.detail.as_mut().unwrap())
                .meta
                .insert("life".into(), "spot".into())
        }),
    ];
    for (selector, mark) in cases {
        let mut world = World::with(tuned(&format!(
            "[[overrides]]\n{selector}\nthresholds.node_ineligible = '1d'\nrules.unexpected_restart = 'off'"
        )));
        world.add_node("node-b");
        world.node("node-b", mark);
        world.register("shop", JobKind::Batch, 1);
        assert_eq!(severity_of_crash(&mut world, "shop", "node-b"), None);
        ["node-a", "node-b"].iter().for_each(|name| world.node(name, |node| node.eligible = false));
        assert_eq!(
            world.assert_fires_after(MINUTE * 30, "node_stuck/left_ineligible").node,
            Some("node-a".into())
        );
    }
}

#[test]
fn a_bad_meta_value_is_reported_once_without_its_value_and_ignored() {
    let mut world = World::new();
    let id = world.service("shop", 2).remove(0);
    world.set_meta(
        "shop",
        &[
            ("watchdog_job_degraded", "20m"),
            ("watchdog_job_down", "hunter2"),
            ("watchdog_typo", "off"),
        ],
    );
    world.new_version("shop", |_| {});
    world.list();
    let notices = world.harness.take_warnings();
    assert!(
        notices.len() == 2
            && notices[0].contains("watchdog_job_down")
            && !notices[0].contains("hunter2"),
        "{notices:?}"
    );
    world.fail(&id);
    world.assert_fires_after(MINUTE * 20, "job_degraded/below_count");
}

#[test]
fn new_settings_apply_to_what_is_already_open() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 2);
    world.harness.handle(world.now, Input::Settings(tuned("rules.job_degraded = 'info'").into()));
    assert_eq!(world.the_finding().severity, Severity::Info);
}

#[test]
fn a_reason_that_is_off_gives_way_to_the_next() {
    let mut world = World::with(tuned(
        "thresholds.node_flap_count = 1\nrules = { 'node_stuck/flapping' = 'off', 'job_degraded/none_running' = 'off' }",
    ));
    world.register("shop", JobKind::Service, 1);
    world.lose_node("node-a", None);
    world.wait(MINUTE * 6);
    assert_eq!(world.firing(), ["job_degraded/below_count", "node_stuck/down"]);
}

#[test]
fn a_global_threshold_in_job_meta_is_a_mistake() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 0);
    world.set_meta("shop", &[("watchdog_restart_storm_jobs", "50")]);
    let notice = world.harness.take_warnings().remove(0);
    assert!(notice.contains("only for the whole cluster"), "{notice}");
}
