//! The rate limit, and receivers that fail or refuse.

use super::world::*;
use crate::engine::{DeliveryOutcome, Matchers, Route};
use crate::model::*;

fn limited() -> Route {
    Route { rate_limit: Some(10), ..route("chat") }
}

fn job(number: usize) -> String {
    format!("job-{number:03}")
}

/// All at one moment.
fn start_with_jobs_down(world: &mut World, count: usize) {
    world.is_stream_cut = true;
    (0..count).for_each(|number| world.register(&job(number), JobKind::Service, 1));
    world.wait(HOUR);
    world.cold_start();
}

fn answer(world: &mut World, outcome: DeliveryOutcome) -> Vec<Notification> {
    let (receiver, Message::Incidents { notifications, .. }) =
        world.harness.poll_delivery().unwrap()
    else {
        panic!()
    };
    world.harness.handle_delivery(world.now, &receiver, outcome);
    notifications
}

fn failure() -> DeliveryOutcome {
    DeliveryOutcome::Failed { cause: "down".into(), retry_after: HOUR }
}

#[test]
fn a_digest_stays_current_and_makes_way_for_those_that_are_left() {
    let mut world = World::routed([limited()]);
    start_with_jobs_down(&mut world, 30);
    (0..15).for_each(|number| world.stop(&job(number)));
    world.wait(MINUTE);
    let title = &world.sent[1].1.finding.summary;
    assert!(title.starts_with("15 incidents") && title.contains("the worst: job-015"), "{title}");

    world.sent.clear();
    world.hand_over();
    world.list();
    (15..29).for_each(|number| world.stop(&job(number)));
    world.wait(SECOND * 3);
    assert_eq!(world.sent[0].1.finding.job.as_deref(), Some("job-029"));
    assert_eq!(world.sent[1].1.finding.resolution, Some(Resolution::Gone));
    assert_eq!(
        world.take_sent(),
        ["Opened job_degraded/none_running", "Resolved digest/rate_limit"]
    );
}

#[test]
fn a_critical_among_many_warnings_is_sent_by_itself() {
    let mut world = World::with(crate::engine::Settings {
        routes: vec![limited()],
        ..tuned("[[overrides]]\njob = ['job-01?', 'job-02?']\nrules.job_degraded = 'warning'")
    });
    world.is_stream_cut = true;
    (9..30).for_each(|number| world.register(&job(number), JobKind::Service, 1));
    world.wait(HOUR);
    world.cold_start();
    assert_eq!(world.sent[0].1.finding.severity, Severity::Warning);
    assert_eq!(world.take_sent(), ["Opened digest/rate_limit", "Opened job_degraded/none_running"]);
}

#[test]
fn resolutions_need_no_room_and_take_none() {
    let mut world = World::routed([limited()]);
    start_with_jobs_down(&mut world, 10);
    (0..10).for_each(|number| world.stop(&job(number)));
    assert_eq!(world.take_sent().len(), 20);
    (10..20).for_each(|number| world.register(&job(number), JobKind::Service, 1));
    world.wait(MINUTE + SECOND);
    assert_eq!(world.take_sent(), ["Opened job_degraded/none_running"; 10]);
}

#[test]
fn one_refusal_holds_up_no_other_incident_of_its_message() {
    let mut world = World::routed([Route { batch_size: 16, ..route("hook") }]);
    world.delivers = false;
    start_with_jobs_down(&mut world, 5);
    let refusal = || DeliveryOutcome::Refused { cause: "400".into() };
    assert_eq!([(); 2].map(|()| answer(&mut world, refusal()).len()), [5, 1]);
    world.delivers = true;
    world.wait(SECOND);
    assert_eq!(world.take_sent().len(), 4);
    world.wait(MINUTE);
    assert_eq!(world.take_sent().len(), 1);
}

#[test]
fn what_ends_behind_a_failing_receiver_is_bounded_and_still_counted() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    for number in 0..500 {
        let id = world.service(&job(number), 1).remove(0);
        world.crash(&id);
        world.purge(&job(number));
        if number == 0 {
            answer(&mut world, failure());
        }
        assert!(world.harness.view().receivers()[0].owed <= 102);
    }
    world.hand_over();
    world.delivers = true;
    world.list();
    let opened = world.sent.iter().filter(|(_, it)| it.kind == NotificationKind::Opened);
    let count = |it: &Finding| it.summary.split(' ').next().unwrap().parse().unwrap_or(1);
    assert_eq!(opened.map(|(_, it)| count(&it.finding)).sum::<usize>(), 500);
}

#[test]
fn a_silence_stops_a_first_notification_that_is_being_retried() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    start_with_jobs_down(&mut world, 1);
    answer(&mut world, failure());
    world.silence(Matchers { job: Some("job-*".into()), ..Matchers::default() }, DAY);
    world.delivers = true;
    world.wait(HOUR * 2);
    assert_eq!(world.take_sent(), NOTHING);
    world.wait(DAY);
    assert_eq!(world.take_sent(), ["Opened job_degraded/none_running"]);
}

#[test]
fn a_digest_stays_open_while_its_members_are_silenced() {
    let mut world = World::routed([limited()]);
    start_with_jobs_down(&mut world, 30);
    world.run(&job(0), 0, "node-a");
    world.silence(Matchers { job: Some("job-*".into()), ..Matchers::default() }, DAY);
    world.hand_over();
    world.list();
    world.wait(HOUR);
    assert_eq!(world.take_sent(), ["Opened digest/rate_limit"]);
    (1..30).for_each(|number| world.stop(&job(number)));
    world.wait(SECOND * 2);
    assert_eq!(world.take_sent(), ["Resolved digest/rate_limit"]);
}

#[test]
fn a_burst_that_comes_over_some_seconds_is_counted_soon_and_stays_in_its_digest() {
    let mut world = World::routed([limited()]);
    for number in 0..26 {
        world.register(&job(number), JobKind::Service, 1);
        world.wait(SECOND / 4);
    }
    world.wait(SECOND * 70);
    assert!(world.sent.last().unwrap().1.finding.summary.starts_with("16 incidents"));
    world.wait(HOUR);
    assert_eq!(world.sent.len(), 12);
}
