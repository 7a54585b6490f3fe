//! A day of ordinary work, of which nobody must hear.

use std::time::Duration;

use super::seeds::for_each_seed;
use super::world::*;
use crate::model::*;

#[test]
fn a_healthy_estate_sends_nothing_in_a_day() {
    for_each_seed(0..1, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::routed([route("chat")]);
        world.servers(3, &[], 1);
        world.consul(&[], "");
        let starts = [3, 20, 100].map(Duration::from_secs);
        let mut services = Vec::from_iter(starts.iter().enumerate().map(|(number, start)| {
            (
                format!("service-{number}"),
                *start,
                world.checked_service(
                    &format!("service-{number}"),
                    3 - number as u32,
                    true,
                    *start,
                ),
            )
        }));
        let in_consul = world.checked_service("legacy", 2, false, SECOND * 10);
        world.periodic("report", "0 * * * *", true);
        world.register("mail", JobKind::Batch, 1);

        let first_hour = world.now - Duration::from_secs(world.now.unix_seconds() as u64 % 3600);
        for hour in 1..=24 {
            world.wait((first_hour + HOUR * hour).since(world.now));
            let child = world.launch("report");
            let queued = world.enqueue(&child);
            world.serve(queued);
            world.run_once(&child, SECOND * random.u32(10..300), true);
            for _ in 0..random.u32(..8) {
                let child = world.dispatch("mail");
                let mut id = world.run(&child, 0, "node-a");
                (0..random.u32(..4)).for_each(|_| world.crash(&id));
                if random.bool() {
                    world.fail(&id);
                    world.allocation(&id, |it| it.has_follow_up = true);
                    world.wait(SECOND * 30);
                    id = world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
                }
                world.wait(SECOND * random.u32(1..90));
                world.complete(&id);
                world.set_dead(&child, true);
            }
            match hour % 4 {
                0 => {
                    let (job, start, ids) = &mut services[random.usize(..3)];
                    world.new_version(job, |spec| {
                        spec.groups[0].tasks[0].fields = fingerprints("Env", hour.into())
                    });
                    for id in ids {
                        *id = world.replace(id, "node-a", |it| it.desire = Desire::Update);
                        world.fail_checks(std::slice::from_ref(id));
                        world.wait(start.mul_f64(0.8 + random.f64() * 0.3));
                        world.pass_checks(std::slice::from_ref(id));
                        world.set_health(id, true);
                    }
                }
                1 => {
                    for server in ["s0", "s1", "s2"] {
                        world.servers(2, &[server], 0);
                        world.go_blind();
                        world.wait(SECOND * 8);
                        world.list();
                        world.wait(SECOND * random.u32(10..90));
                    }
                    world.servers(3, &[], 1);
                }
                2 => {
                    world.silent.insert("node-a".into());
                    world.set_driver("node-a", true, Some("starting"));
                    world.wait(SECOND * 25);
                    world.set_driver("node-a", true, None);
                    world.silent.clear();
                }
                _ => {
                    world.consul(&in_consul, "ready");
                    world.fail_checks(&services[0].2);
                    world.wait(SECOND * random.u32(1..45));
                    world.pass_checks(&services[0].2);
                    world.consul(&[], "");
                    world.wait(MINUTE);
                    world.hand_over();
                    world.list();
                    world.consul(&[], "");
                }
            }
        }
        assert_eq!(Vec::from_iter(world.said.iter().map(|it| &it.summary)), Vec::<&String>::new());
        assert_eq!(world.take_sent(), NOTHING);
        assert_eq!(world.harness.view().runs(&key("mail")).unwrap().outcomes["failed"], 0);
    });
}
