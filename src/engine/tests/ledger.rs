//! A new process carries on from the ledger.

use super::world::*;
use crate::engine::{CauseKind, ReplacementKind};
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
    world.resume_from(&world.ledger());
    world.list();
    world.wait(HOUR * 3);
    assert_eq!((world.incidents(), world.take_sent().len()), (vec!["node_stuck/down".into()], 0));
}
