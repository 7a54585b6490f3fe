//! What a pipeline gets from `wait` and `check --job`: their output, their cost, and their patience.

use std::{fs, io, thread};

use serde_json::json;

use crate::support::{Cluster, Gateway, Job, LATEST, Relay, StandIn, Terminal, WatchdogCommand};

#[test]
#[ignore = "needs Nomad"]
fn three_thousand_other_jobs_cost_wait_no_request_more() {
    let nomad = Cluster::start(LATEST);
    nomad.submit(&Job::batch("backup"));
    nomad.watchdog().start_waiting(&["backup"]).expect(0, "completed", "");
    let requests = || {
        let gateway = Gateway::before(nomad.url(), |_| None);
        WatchdogCommand::new(&gateway.url()).run(&["wait", "backup"]).expect_code(0);
        (gateway.passed("/v1/"), gateway.passed("/v1/job/backup"))
    };
    // One more asks which namespace has it.
    assert_eq!(requests(), (5, 4));

    let task = json!({"Name": "app", "Driver": "raw_exec", "Config": {"command": "true"}});
    let register = |number| {
        let job = json!({"ID": format!("backup-{number}"), "Type": "batch", "ParameterizedJob": {},
            "TaskGroups": [{"Name": "work", "Tasks": [task]}]});
        nomad.api.put("/v1/jobs", &json!({ "Job": job }));
    };
    thread::scope(|scope| {
        for first in 0..10 {
            scope.spawn(move || (first..3_000).step_by(10).for_each(register));
        }
    });
    assert_eq!(nomad.api.list("/v1/jobs").len(), 3_001);
    assert_eq!(requests(), (5, 4));
}

#[test]
#[ignore = "needs Nomad"]
fn an_outage_is_waited_out_and_one_that_outlasts_the_timeout_is_no_verdict() {
    let mut nomad = Cluster::start(LATEST);
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let script = format!("until [ -e {} ]; do sleep 0.3; done", nomad.path("open").display());
    let backup = Job::batch("backup").with("script", script);
    nomad.launch(&backup, 1);
    let mut during = nomad.watchdog().start_waiting(&["backup"]);
    let hasty = WatchdogCommand::new(relay.url()).start_waiting(&["backup", "--timeout=15s"]);
    relay.cut();

    nomad.servers[0].stop();
    during.wait_to_say("trying again for up to");
    let from_the_start = nomad.watchdog().start_waiting(&["backup"]);
    fs::write(nomad.path("open"), "").unwrap();
    nomad.servers[0].start();

    hasty.expect(2, "unreadable", "cannot reach");
    during.expect(0, "completed", "");
    from_the_start.expect(0, "completed", "");
}

#[test]
#[ignore = "needs Nomad"]
fn the_verdict_reaches_a_terminal_a_pipe_and_github_actions_with_a_jobs_text_as_text() {
    const HOSTILE: &str = r"printf '::error::a\n##[error]b\n```\n<img src=x>\033[2J\n' >&2; exit 7";
    let nomad = Cluster::start(LATEST);
    nomad.create_namespace("team");
    let backup = Job::batch("backup").in_namespace("team").with("script", HOSTILE);
    let shop = Job::service("shop").with("count", 2).with("health_check", "manual");
    nomad.submit(&backup);
    nomad.submit(&shop);

    let (terminal, command) = (Terminal::open(), nomad.watchdog().env("TERM", "xterm"));
    let (mut shown, _directory) = command.spawn_rewired(&["wait", "shop"], |it| {
        it.stdout(terminal.stream()).stderr(terminal.stream())
    });
    let (mut piped, _other_directory) = command.spawn(&["wait", "shop"]);
    piped.wait_to_print("group web: 0 of 2 healthy");
    terminal.wait_to_show("░ 0 of 2 healthy");
    nomad.stop(&shop);
    shown.wait().expect_code(1);
    assert!(terminal.close().ends_with("/ui/jobs/shop@default/\x1b[0m\r\n"));
    let piped = piped.wait().expect_code(1).stdout;
    assert!(piped.contains("\nFAILED shop: the job has been stopped\n"), "{piped}");
    assert_eq!(piped.matches("0 of 2 healthy").count(), 1, "{piped}");
    assert!(!piped.contains(['\x1b', '\r']), "{piped}");

    // The one namespace that has the job is found, as it is in a name.
    let summary = nomad.path("summary.md");
    fs::write(&summary, "earlier\n").unwrap();
    let actions =
        command.clone().env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", &summary);
    let printed = actions.run(&["wait", "backup", "--logs"]).expect_code(1).stdout;
    let commands = Vec::from_iter(printed.lines().filter(|it| it.trim_start().starts_with("::")));
    let annotation = "::error title=nomad-watchdog wait (run_failed)::team/backup: its run ended when \
        task app failed after it exited with code 7";
    assert_eq!(commands, [annotation]);
    assert!(printed.contains("| ::error::a") && !printed.contains("##["), "{printed}");
    let written = fs::read_to_string(&summary).unwrap();
    let start = "earlier\n\n### Verdict: failed (`run_failed`)\n\n````text\nFAILED team/backup";
    assert!(written.starts_with(start) && written.ends_with("\n````\n"), "{written}");
    assert!(written.contains("<img src=x>") && !written.contains('\x1b'), "{written}");
    actions.start_waiting(&["team/backup", "--logs"]).expect(1, "run_failed", "##[error]b");

    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    command.spawn_rewired(&["wait", "backup"], |it| it.stdout(writer)).0.wait().expect_code(1);

    nomad.submit(&backup.in_namespace("default"));
    let error = command.run(&["wait", "backup"]).expect_code(2).stderr;
    assert_eq!(error, "error: there is a job backup in each of default, team; give --namespace\n");
}

#[test]
fn check_judges_the_jobs_that_it_is_given_and_fails_on_the_severity_that_it_is_given() {
    let nomad = StandIn::healthy();
    ["shop", "search", "mail"].into_iter().for_each(|job| nomad.add_broken_job(job));
    nomad.mend_job("mail");
    let command =
        nomad.watchdog().config("[[overrides]]\njob = 'search'\nrules.job_degraded = 'warning'");

    let shop = command.run(&["check", "--job", "default/shop"]).expect_code(1).stdout;
    assert!(shop.contains("1 finding in 1 job") && !shop.contains("search"), "{shop}");
    let mut paths = nomad.requests().into_iter().map(|it| it.uri.path().to_owned());
    assert!(paths.all(|it| !it.starts_with("/v1/job/") || it.starts_with("/v1/job/shop")));
    command.run(&["check", "--job", "mail"]).expect_code(0);
    let search = command.run(&["check", "--job=search", "--fail-on=Critical"]).expect_code(0);
    assert!(search.stdout.contains("WARNING job_degraded"), "{search:#?}");
    command.run(&["check", "--job=search", "--fail-on=warning"]).expect_code(1);
    command.run(&["check", "--job=search", "--job=shop", "--fail-on=critical"]).expect_code(1);
    let error = command.run(&["check", "--job", "shoop"]).expect_code(2).stderr;
    assert!(error.contains("there is no job shoop"), "{error}");
}
