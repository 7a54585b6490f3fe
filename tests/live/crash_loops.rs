//! One task that crashes again and again, and many that crash together.

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn a_crash_loop_is_followed_across_reschedules_and_speaks_for_its_crashes() {
    let nomad = Cluster::start(LATEST);
    let command = nomad.watchdog().config("[thresholds]\ncrash_loop_count = 3");
    let watchdog = command.watch();

    let once = "[ -e local/ran ] && exec sleep 900; touch local/ran; exit 3";
    nomad.submit(&Job::scripted("once").with("script", once).with("restarts", 1));
    // It fails three times, and an allocation only twice, so none is a loop by itself.
    let starts = nomad.path("starts");
    let script =
        format!("echo >>{starts:?}; [ $(wc -l <{starts:?}) -gt 3 ] && exec sleep 900; exit 3");
    nomad.submit(&Job::scripted("shop").with("script", script).with("restarts", 1));

    let live = watchdog.wait_for_finding("crash_loop/crash");
    assert_eq!(live.subject(), "default/shop/web/app");
    live.expect_to_say("across 2 allocations");
    live.expect_to_say("exited with code 3");
    nomad.follow(&live, &[]);
    let open = watchdog.open_findings();
    for kind in ["unexpected_restart/crash", "unexpected_replacement/failed"] {
        let symptom = open.iter().find(|it| it.kind() == kind && it.job == live.job);
        assert_eq!(symptom.and_then(|it| it.folded_into.as_ref()), Some(&live.id), "{open:#?}");
        nomad.follow(symptom.unwrap(), &[]);
    }
    assert_eq!(watchdog.metrics().sum("findings{rule=crash_loop}"), Some(1.0));
    let [cold] = command.check_finds_exactly(["crash_loop/crash shop"]);
    assert_eq!(cold.id, live.id);

    watchdog.reload(&command.config("event_quiet = '20s'"), "success");
    watchdog.wait_for_exactly([]);
}

#[test]
#[ignore = "needs Nomad"]
fn enough_jobs_restarting_together_make_a_storm_that_names_what_they_share() {
    let nomad = Cluster::start(LATEST);
    let jobs = ["cart", "mail", "shop"].map(Job::service);
    jobs.iter().for_each(|job| nomad.submit(job));
    jobs.iter().for_each(|job| nomad.wait_until_deployed(job));
    let command = nomad.watchdog().config("[thresholds]\nrestart_storm_jobs = 3");
    let watchdog = command.watch();

    nomad.crash(&jobs[0]);
    nomad.crash(&jobs[1]);
    watchdog.wait_for_exactly(["unexpected_restart/crash cart", "unexpected_restart/crash mail"]);

    nomad.crash(&jobs[2]);
    let [storm, restarts @ ..] = watchdog.wait_for_exactly([
        "restart_storm/crash client-0",
        "unexpected_restart/crash cart",
        "unexpected_restart/crash mail",
        "unexpected_restart/crash shop",
    ]);
    storm.expect_to_say("3 jobs restarted");
    nomad.follow(&storm, &[]);
    storm.expect_to_say("the cause (crash) and the node (client-0)");
    for restart in restarts {
        assert_eq!(restart.folded_into.as_ref(), Some(&storm.id), "{restart:#?}");
    }

    watchdog.reload(&command.config("event_quiet = '20s'"), "success");
    watchdog.wait_for_exactly([]);
}
