//! Periodic jobs that are not launched.

use std::fs;

use crate::support::{Cluster, Finding, Job, LATEST, Webhook, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn a_run_that_never_ends_is_blamed_for_the_launches_it_prevents() {
    let nomad = Cluster::start(LATEST);
    let gate = nomad.path("gate");
    fs::write(&gate, "").unwrap();
    let command = nomad.watchdog().config("thresholds.periodic_grace = '20s'");
    let watchdog = command.watch();

    let frequent = |id| Job::from_file("frequent", id).with("id", id);
    nomad.submit(&frequent("healthy"));
    nomad.submit(&frequent("backup").with("gate_file", gate.display()));

    let blocked = ["periodic_missed/overlap_blocked backup"];
    let ([live], [cold]) =
        (watchdog.wait_for_exactly(blocked), command.check_finds_exactly(blocked));
    assert_eq!((&cold.id, cold.started_at), (&live.id, live.started_at));
    live.expect_to_say("backup/periodic-");

    nomad.follow(&live, &["job stop"]);
    fs::remove_file(&gate).unwrap();
    watchdog.wait_for_exactly([]);
    command.check_finds_exactly([]);
    watchdog.expect_never_reported(&["healthy"]);
}

/// As in hashicorp/nomad#3462, #18055 and #2540.
#[test]
#[ignore = "needs Nomad"]
fn a_blocked_periodic_job_is_one_incident_with_the_cause_that_holds_its_run_up() {
    let (nomad, webhook) = (Cluster::start("1.7.7"), Webhook::start());
    let command = nomad.watchdog().config(
        "thresholds = { periodic_grace = '3s', allocation_pending = '12s', batch_unplaced = '12s' }",
    );
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();
    let periodic = |id| Job::batch(id).with("cron", "*/5 * * * * * *");
    let template = r#"{{ with nomadVar "nomad/jobs/keyless" }}{{ .value }}{{ end }}"#;
    let keyless = periodic("keyless").with("template", template);
    let parked = periodic("parked").with("script", "exit 7").with("restarts", 2);
    nomad.submit(&periodic("huge").with("memory", 2_000_000));
    nomad.submit(&keyless);
    nomad.submit(&parked.with("restart_mode", "delay"));

    let blocked = "periodic_missed/overlap_blocked";
    for (cause, mends) in
        [("memory", &[][..]), ("nomad/jobs/keyless", &[]), ("exited with code 7", &["job stop"])]
    {
        // To stop a run frees nothing where the next would wait for the same thing.
        let finding = watchdog.wait_to_say(blocked, cause);
        let stops = finding.steps.iter().filter(|step| step.kind == "mend");
        assert_eq!(stops.count(), mends.len(), "{finding:#?}");
        nomad.look_into(&finding);
    }
    watchdog.wait_to_say("batch_overdue/unplaced", "memory");
    let is_stuck = |it: &Finding| it.rule == "allocation_stuck";
    wait_for("a stuck allocation", || watchdog.open_findings(), |all| all.iter().any(is_stuck));
    for findings in [watchdog.open_findings(), command.check_findings()] {
        let leads = findings.iter().filter(|it| it.folded_into.is_none());
        let mut jobs = Vec::from_iter(leads.map(|it| it.job.as_deref().unwrap()));
        jobs.sort_unstable();
        assert_eq!(jobs, ["huge", "keyless", "parked"], "{findings:#?}");
    }

    nomad.set_variable(&keyless, "here");
    webhook.wait_to_hear("resolved keyless");
    assert_eq!(webhook.openings(), ["opened huge", "opened keyless", "opened parked"]);
}
