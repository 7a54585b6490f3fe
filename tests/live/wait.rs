//! Each verdict of `wait`, begun before, during and after the outcome, with a token that can only
//! read the job's namespace.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Cluster, Job, LATEST, Waiting, WatchdogCommand};

const SETTLING: &str = "must stay so";
const SOON: &str = "--settle=2s";
const NEVER: &str = "--settle=10m";

struct Pipeline {
    nomad: Cluster,
    command: WatchdogCommand,
}

impl Pipeline {
    fn start(version: &'static str) -> Self {
        let nomad = Cluster::builder(version).acls().start();
        nomad.create_namespace("team");
        let token = nomad.create_token("ci", r#"namespace "team" { capabilities = ["read-job"] }"#);
        let command = nomad.watchdog().env("NOMAD_TOKEN", token).env("NOMAD_NAMESPACE", "team");
        Self { nomad, command }
    }

    #[track_caller]
    fn wait(&self, arguments: &[&str]) -> Waiting {
        self.command.start_waiting(arguments)
    }

    #[track_caller]
    fn submit_and_wait(&self, job: &Job, flags: &[&str]) -> Waiting {
        self.nomad.submit(job);
        self.wait(&[&[&*job.id], flags].concat())
    }

    /// A script that does `then` once the gate is open.
    fn gated(&self, then: &str) -> String {
        format!("until [ -e {} ]; do sleep 0.3; done; {then}", self.nomad.path("open").display())
    }

    fn open_gate(&self) {
        fs::write(self.nomad.path("open"), "").unwrap();
    }

    /// The same verdict from those that were begun earlier, and from one that is begun afterward.
    #[track_caller]
    fn all_agree(&self, cases: Vec<Case<'_>>) {
        let mut afterward = Vec::new();
        for (arguments, earlier, (code, reason, text)) in cases {
            for waiting in earlier {
                waiting.expect(code, reason, text);
            }
            afterward.push((self.wait(arguments), code, reason, text));
        }
        for (waiting, code, reason, text) in afterward {
            waiting.expect(code, reason, text);
        }
    }
}

type Case<'a> = (&'a [&'a str], Vec<Waiting>, (i32, &'a str, &'a str));

fn team(job: Job) -> Job {
    job.in_namespace("team")
}

fn services_and_system_jobs(version: &'static str) {
    let it = Pipeline::start(version);
    let nomad = &it.nomad;
    let (good, sick) =
        (team(Job::checked("good")).with("start_seconds", 3), team(Job::checked("sick")));
    let (bare, shaky) = (team(Job::scripted("bare")), team(Job::service("shaky")));
    let crash = it.gated("echo no database, password=hunter2 >&2; exit 3");
    // A job cannot turn its verdict off.
    let broken = team(Job::scripted("broken"))
        .with("script", &crash)
        .with("meta", r#"{watchdog_ignore="true"}"#);
    let daemon = team(Job::scripted("daemon")).with("type", "system");
    let broken_daemon =
        team(Job::scripted("broken-daemon")).with("type", "system").with("script", &crash);
    let agent = team(Job::from_file("system", "agent"));
    let nowhere = team(Job::scripted("nowhere")).with("type", "system").with("datacenter", "moon");
    let (huge, doomed) =
        (team(Job::scripted("huge")).with("memory", 9_000_000), team(Job::scripted("doomed")));
    const PLACE: &str = "--placement-timeout=5s";

    let of_good = it.submit_and_wait(&good, &[SOON]);
    let good_during = it.wait(&["good", SOON]);
    let [of_bare, of_daemon, of_agent] =
        [&bare, &daemon, &agent].map(|job| it.submit_and_wait(job, &[SOON]));
    let [of_nowhere, of_huge] = [&nowhere, &huge].map(|job| it.submit_and_wait(job, &[PLACE]));
    let patient = it.wait(&["huge", "--placement-timeout=1h", "--timeout=20s"]);
    let settling = [&sick, &shaky, &broken, &broken_daemon, &doomed]
        .map(|job| (job, it.submit_and_wait(job, &[NEVER])));
    let [of_sick, of_shaky, of_broken, of_broken_daemon, of_doomed] =
        settling.map(|(job, mut before)| {
            before.wait_to_say(SETTLING);
            let mut during = it.wait(&[&job.id, NEVER]);
            during.wait_to_say(SETTLING);
            vec![before, during]
        });

    nomad.sicken(&sick, "no database at postgres://shop:hunter2@db/shop");
    nomad.crash(&shaky);
    it.open_gate();
    nomad.stop(&doomed);

    let failing =
        "check ready of service sick fails with status 503: no database at postgres://[redacted]@";
    it.all_agree(vec![
        (
            &["good", SOON],
            vec![of_good, good_during],
            (0, "deployed", "1 allocation stayed up for 2s with checks passing"),
        ),
        (&["bare", SOON], vec![of_bare], (0, "deployed", "team/bare: version 0 is deployed")),
        (&["daemon", SOON], vec![of_daemon], (0, "deployed", "1 allocation stayed up")),
        (&["agent", SOON], vec![of_agent], (0, "deployed", "1 allocation stayed up")),
        (&["sick", NEVER], of_sick, (1, "unhealthy", failing)),
        (&["broken", NEVER], of_broken, (1, "crashed", "exited with code 3")),
        (&["broken-daemon", NEVER], of_broken_daemon, (1, "crashed", "on client-0 failed")),
        (&["doomed", NEVER], of_doomed, (1, "stopped", "has been stopped")),
        (&["huge", PLACE], vec![of_huge], (1, "unplaced", "memory is exhausted on 1 node")),
        (&["nowhere", PLACE], vec![of_nowhere], (1, "unplaced", "ready and eligible")),
    ]);
    patient.expect(3, "timeout", "memory is exhausted on 1 node; gave up after 20s");
    for waiting in of_shaky {
        waiting.expect(
            1,
            "crashed",
            "task app of group web was restarted after it exited with code 3",
        );
    }

    let may_read_logs = r#"namespace "team" { capabilities = ["read-job", "read-logs"] }"#;
    let with_logs =
        it.command.clone().env("NOMAD_TOKEN", nomad.create_token("logs", may_read_logs));
    let logged = with_logs.start_waiting(&["broken-daemon", "--logs"]).expect(
        1,
        "crashed",
        "nomad alloc logs",
    );
    assert_eq!(logged["attachments"][0]["text"], "no database, password=[redacted]");
    let mut refused = it.wait(&["broken-daemon", "--logs"]);
    refused.wait_to_say("the token lacks read-logs in namespace team");
    assert_eq!(refused.expect(1, "crashed", "")["attachments"], json!([]));

    it.wait(&["absent"]).expect(2, "not_found", "there is no job absent in namespace team");
    let in_default = it.command.clone().env("NOMAD_NAMESPACE", "");
    in_default.start_waiting(&["team/absent"]).expect(
        2,
        "not_found",
        "no job absent in namespace team",
    );
    it.wait(&["bare", "--version=7"]).expect(2, "not_found", "the latest is 0");
    it.wait(&["bare", "--namespace=default"]).expect(
        2,
        "unreadable",
        "lacks read-job in namespace default",
    );
    let purged = it.wait(&["bare", NEVER]);
    nomad.purge(&bare);
    purged.expect(2, "not_found", "has been purged");
}

fn deployments(version: &'static str) {
    let it = Pipeline::start(version);
    let nomad = &it.nomad;
    let gate = nomad.path("gate");
    let gated = |id| {
        team(Job::from_file("gated", id))
            .with("id", id)
            .with("gate_file", gate.display())
            .with("memory", 32)
    };
    let in_a_hurry =
        |job: &Job| job.with("healthy_deadline", "16s").with("progress_deadline", "18s");
    let hasty = |job: &Job| in_a_hurry(job).with("release", 2);
    let (wedged, reverted) =
        (gated("wedged"), gated("reverted").with("gate_file", nomad.path("other").display()));
    let (manual, sick) = (team(Job::service("manual")), team(Job::checked("sick")));
    let [paused, overtaken] =
        ["paused", "overtaken"].map(|id| team(Job::service(id)).with("health_check", "manual"));
    [&reverted, &manual, &wedged, &sick].into_iter().for_each(|job| nomad.submit(job));

    let [of_paused, of_overtaken] = [&paused, &overtaken].map(|job| it.submit_and_wait(job, &[]));
    let [paused_during, overtaken_during] = [&paused, &overtaken].map(|job| {
        nomad.wait_until_running(job, 1);
        it.wait(&[&job.id])
    });
    it.wait(&["paused", "--timeout=2s"]).expect(3, "timeout", "is running but not yet healthy");
    let id = nomad.wait_for_deployment(&paused, "begin", |_| true)["ID"].clone();
    let path = format!("/v1/deployment/pause/{}?namespace=team", id.as_str().unwrap());
    nomad.api.put(&path, &json!({"DeploymentID": id, "Pause": true}));
    nomad.submit(&overtaken.with("release", 2));

    nomad.wait_until_deployed(&manual);
    let of_manual = it.submit_and_wait(&manual.with("release", 2).with("canary", 1), &[]);
    let accepting = it.wait(&["manual", "--accept-canaries", SOON]);
    // Updated in place, so that its server need not start within the deadline.
    nomad.wait_until_deployed(&sick);
    nomad.sicken(&sick, "no database");
    nomad.wait_until_check_fails(&sick);
    let of_sick = it.submit_and_wait(&in_a_hurry(&sick), &[]);
    nomad.wait_until_deployed(&reverted);
    fs::write(nomad.path("other"), "").unwrap();
    let mut of_reverted = it.submit_and_wait(&hasty(&reverted).with("canary", 1), &[]);
    of_reverted.wait_to_say("is waiting for prestart task gate");
    let (reverted_during, sick_during) = (it.wait(&["reverted"]), it.wait(&["sick"]));

    // As in `Cluster::wedge`.
    nomad.wait_until_deployed(&wedged);
    nomad.submit(&wedged.with("release", 2).with("health_check", "manual"));
    nomad.wait_for_allocations(&wedged, 1, |it| {
        it["JobVersion"] == 1 && it["TaskStates"]["app"]["State"] == "running"
    });
    fs::write(&gate, "").unwrap();
    let of_wedged = it.submit_and_wait(&hasty(&wedged).with("canary", 1), &[]);
    nomad.wait_for_deployment(&wedged, "lose its canary", |it| {
        it["TaskGroups"]["web"]["UnhealthyAllocs"] == 1
    });
    fs::remove_file(&gate).unwrap();
    let wedged_during = it.wait(&["wedged"]);

    let rollback = "the deployment of version 1 failed at its progress deadline; Nomad rolled back to version 0";
    it.all_agree(vec![
        (&["paused"], vec![of_paused, paused_during], (3, "paused", "nomad deployment resume")),
        (
            &["overtaken", "--version=0"],
            vec![of_overtaken, overtaken_during],
            (3, "superseded", "version 1 has taken over"),
        ),
        (&["manual"], vec![of_manual], (3, "awaiting_promotion", "nomad deployment promote")),
        (
            &["manual", "--accept-canaries", SOON],
            vec![accepting],
            (0, "canaries_healthy", "stayed up"),
        ),
        (
            &["sick"],
            vec![of_sick, sick_during],
            (1, "deployment_failed", "check ready of service sick fails with status 503"),
        ),
        (&["reverted"], vec![of_reverted, reverted_during], (1, "rolled_back", rollback)),
        (
            &["wedged"],
            vec![of_wedged, wedged_during],
            (1, "canary_wedged", "will neither promote nor fail it"),
        ),
    ]);

    // The latest version is the healthy old one, also once it has been scaled.
    nomad.wait_until_deployed(&reverted);
    it.wait(&["reverted"]).expect(1, "rolled_back", "to judge what runs now, give --version 2");
    it.wait(&["reverted", "--version=2", "--settle=0"]).expect(0, "deployed", "2 allocations");
    // Whoever submits the old spec again has got what they asked for, though no new version.
    it.submit_and_wait(&reverted, &["--settle=0"]).expect(0, "deployed", "version 2 is deployed");
}

fn runs(version: &'static str) {
    let it = Pipeline::start(version);
    let nomad = &it.nomad;
    let batch = |id, then: &str| team(Job::batch(id)).with("script", it.gated(then));
    let second_try = format!("[ -e {0} ] || ! touch {0}", nomad.path("tried").display());
    let (report, import) = (
        batch("report", "true").with("cron", "@yearly"),
        batch("import", "exit 7").with("parameterized", true),
    );
    nomad.submit(&report);
    nomad.submit(&import);
    nomad.force(&report);
    nomad.dispatch(&import);
    let child = |parent: &str| {
        let jobs = nomad.api.list("/v1/jobs?namespace=team");
        let id = |it: &Value| it["ID"].as_str().unwrap().to_owned();
        jobs.iter().find(|it| it["ParentID"] == parent).map(id).unwrap()
    };
    let (launched, dispatched) = (child("report"), child("import"));
    let (of_launched, of_dispatched) = (it.wait(&[&launched]), it.wait(&[&dispatched]));
    let jobs = [
        batch("fine", "true"),
        batch("retried", &second_try).with("reschedules", 1),
        batch("failing", "exit 7").with("reschedules", 1),
        batch("sweep", "true").with("type", "sysbatch"),
        batch("failing-sweep", "exit 7").with("type", "sysbatch"),
    ];
    let before = jobs.each_ref().map(|job| (job, it.submit_and_wait(job, &[])));
    const PLACE: &str = "--placement-timeout=3s";
    let of_huge = it.submit_and_wait(&batch("huge", "true").with("memory", 9_000_000), &[PLACE]);
    let of_nowhere = it.submit_and_wait(
        &batch("nowhere", "true").with("type", "sysbatch").with("rack", "z"),
        &["--placement-timeout=1h"],
    );
    let [fine, retried, failing, sweep, failing_sweep] = before.map(|(job, before)| {
        nomad.wait_until_running(job, 1);
        vec![before, it.wait(&[&job.id])]
    });
    it.wait(&["fine", "--timeout=0"]).expect(3, "timeout", "its run is under way");

    it.open_gate();

    let failure = "its run ended when task app failed after it exited with code 7";
    it.all_agree(vec![
        (&["fine"], fine, (0, "completed", "its run succeeded")),
        (&["sweep"], sweep, (0, "completed", "its run succeeded on 1 node")),
        (&[&launched], vec![of_launched], (0, "completed", "its run succeeded")),
        (&[&dispatched], vec![of_dispatched], (1, "run_failed", failure)),
        (&["failing-sweep"], failing_sweep, (1, "run_failed", failure)),
        (&["huge", PLACE], vec![of_huge], (1, "unplaced", "memory is exhausted")),
        (&["nowhere", PLACE], vec![of_nowhere], (1, "unplaced", "constraint")),
        (&["retried"], retried, (0, "completed", "its run succeeded")),
        (&["failing"], failing, (1, "run_failed", failure)),
    ]);
    nomad.wait_for_allocations(&jobs[2], 2, |it| it["ClientStatus"] == "failed");
    it.wait(&["report"]).expect(2, "not_found", "IDs begin with report/periodic-");
    it.wait(&["import"]).expect(2, "not_found", "IDs begin with import/dispatch-");
    // A new version runs again, and is not judged by the run before it.
    it.submit_and_wait(&jobs[0].with("script", "sleep 1; exit 4"), &[]).expect(
        1,
        "run_failed",
        "code 4",
    );
    it.submit_and_wait(&jobs[4].with("script", "sleep 1"), &[]).expect(0, "completed", "on 1 node");
    // One that changes no task is not run.
    let constrained = jobs[3].with("rack", "z");
    it.submit_and_wait(&constrained, &[]).expect(1, "not_run", "where an earlier one ran");
    it.submit_and_wait(&constrained.with("script", "true"), &[]).expect(1, "not_run", "meta.rack");
}

#[test]
#[ignore = "needs Nomad"]
fn services_and_system_jobs_on_1_7() {
    services_and_system_jobs("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn services_and_system_jobs_on_1_11() {
    services_and_system_jobs(LATEST);
}

#[test]
#[ignore = "needs Nomad"]
fn deployments_on_1_7() {
    deployments("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn deployments_on_1_11() {
    deployments(LATEST);
}

#[test]
#[ignore = "needs Nomad"]
fn runs_on_1_7() {
    runs("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn runs_on_1_11() {
    runs(LATEST);
}

#[test]
#[ignore = "needs Nomad"]
fn the_oldest_nomad_gives_verdicts_too() {
    let it = Pipeline::start("1.4.9");
    let of_shop = it.submit_and_wait(&team(Job::checked("shop")), &[SOON]);
    let of_backup = it.submit_and_wait(
        &team(Job::scripted("backup"))
            .with("type", "batch")
            .with("script", "exit 7")
            .with("reschedules", 1),
        &[],
    );
    of_shop.expect(0, "deployed", "with checks passing");
    of_backup.expect(1, "run_failed", "exited with code 7");
}
