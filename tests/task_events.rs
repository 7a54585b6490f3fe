//! Every task event that Nomad 1.4 to 2.0 can emit, and what `replay` makes of it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_800_000_000 * SECOND;

fn event(kind: &str, message: &str) -> Value {
    json!({"Type": kind, "DisplayMessage": message})
}

fn with(mut event: Value, key: &str, value: impl Into<Value>) -> Value {
    event[key] = value.into();
    event
}

fn fatal(kind: &str, message: &str) -> Value {
    with(event(kind, message), "FailsTask", true)
}

fn started() -> Value {
    event("Started", "Task started by client")
}

fn exit(code: i64, message: &str) -> Value {
    json!({"Type": "Terminated", "ExitCode": code, "Message": message})
}

fn restarting() -> Value {
    event("Restarting", "Task restarting in 0s")
}

/// All that is said in the next hour of a service whose one task has these events, a second apart,
/// and is left in `state`: a line per finding, with its evidence.
fn said_of(events: &[Value], state: &str) -> String {
    let job = json!({
        "ID": "shop", "Namespace": "default", "Type": "service", "CreateIndex": 1, "ModifyIndex": 1,
        "JobModifyIndex": 1, "SubmitTime": START,
        "TaskGroups": [{"Name": "web", "Count": 1, "Tasks": [{"Name": "app"}]}],
    });
    let allocation = |index: u64, status: &str, at: u64, tasks: Value| {
        json!({"Allocation": {
            "ID": "a", "Namespace": "default", "JobID": "shop", "TaskGroup": "web", "NodeID": "n",
            "CreateIndex": 2, "ModifyIndex": index, "CreateTime": START, "ModifyTime": at,
            "ClientStatus": status, "TaskStates": tasks,
        }})
    };
    let dated =
        events.iter().zip(1..).map(|(it, nth)| with(it.clone(), "Time", START + nth * SECOND));
    let task = json!({
        "State": if state == "failed" { "dead" } else { state },
        "Failed": state == "failed",
        "Restarts": events.iter().filter(|it| it["Type"] == "Restarting").count(),
        "Events": dated.collect::<Vec<_>>(),
    });
    let payloads = [
        json!({"Job": job}),
        allocation(2, "pending", START, Value::Null),
        allocation(3, state, START + 20 * SECOND, json!({"app": task})),
    ];
    let frame = |(it, index)| format!("{}\n", json!({"Index": index, "Events": [{"Payload": it}]}));
    let stream = tempfile::NamedTempFile::new().unwrap();
    fs::write(&stream, payloads.iter().zip(1..).map(frame).collect::<String>()).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_nomad-watchdog"));
    command.env_clear().arg("replay").arg(stream.path()).args(["--json", "--advance=1h"]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let line = |finding: &str| {
        let it: Value = serde_json::from_str(finding).unwrap();
        let [rule, reason, summary] =
            ["rule", "reason", "summary"].map(|key| it[key].as_str().unwrap());
        format!("{rule}/{reason}: {summary} {}\n", it["evidence"])
    };
    String::from_utf8(output.stdout).unwrap().lines().map(line).collect()
}

#[track_caller]
fn assert_says(said: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| said.contains(part)), "expected {parts:?} in: {said}");
}

#[test]
fn a_failed_change_script_is_reported_by_itself_and_not_blamed_for_a_later_crash() {
    let failed = event(
        "Task hook failed",
        "Template ran script /bin/false on change but it exited with code: 1",
    );
    let said = said_of(&[started(), failed.clone()], "running");
    assert!(
        said.lines().count() > 0
            && said.lines().all(|it| it.starts_with("hook_failed/change_script")),
        "{said}"
    );
    let said = said_of(&[started(), failed, exit(3, ""), restarting(), started()], "running");
    let crash = said.lines().find(|it| it.starts_with("unexpected_restart/crash")).unwrap();
    assert!(crash.contains("exited with code 3") && !crash.contains("script"), "{said}");
}

#[test]
fn these_neither_restart_a_task_nor_are_blamed_for_its_later_crash() {
    for harmless in [
        event("Received", "Task received by client"),
        event("Task Setup", "Building Task Directory"),
        event("Downloading Artifacts", "Client is downloading artifacts"),
        event("Driver", "Downloading image"),
        event("Template", "Missing: kv.block(a)"),
        event("Task hook message", "Template successfully ran script /bin/true"),
        event("Plugin became healthy", "plugin: hostpath"),
        event("Plugin became unhealthy", "Error: probe failed"),
        event("Reconnected", "Client reconnected"),
        event("Running", "Running due to schedule"),
        event("Alloc Unhealthy", "Task not running for min_healthy_time of 10s"),
        event("Waiting for shutdown delay", "Waiting for shutdown_delay of 5s"),
        event("Skipping shutdown delay", "Skipping shutdown_delay of 5s"),
        event("Killing", "Sent interrupt. Waiting 5s before force killing"),
        event("Disk Resources Exceeded", ""),
        event("Leader Task Dead", "Leader Task in Group dead"),
        event("Main Tasks Dead", "Main tasks in the group died"),
        event("Sibling Task Failed", "Task's sibling failed"),
        event("From a later Nomad", ""),
    ] {
        assert_eq!(said_of(&[started(), harmless.clone()], "running"), "", "{harmless}");
        let said = said_of(&[started(), harmless, exit(3, ""), restarting(), started()], "running");
        assert_says(&said, &["unexpected_restart/crash", "exited with code 3"]);
    }
}

#[test]
fn these_ask_for_a_restart() {
    let request = |reason| with(event("Restart Signaled", reason), "RestartReason", reason);
    let signal = |name| {
        with(event("Signaling", "Task being sent a signal"), "Details", json!({"signal": name}))
    };
    for (cause, reason) in [
        (request("User requested task to restart"), None),
        (request("User requested all tasks to restart"), None),
        (request("User requested running tasks to restart"), None),
        (signal(""), None),
        (signal("SIGTERM"), None),
        (signal("SIGHUP"), None),
        (event("Pausing", "Pausing due to schedule"), None),
        (event("Pausing", "Pausing due to override"), None),
        (request(r#"healthcheck: check "alive" unhealthy"#), Some("health_check")),
        (event("Restarting", "CSI plugin did not become healthy before 30s"), Some("health_check")),
        (
            event("Restart Signaled", "Template with change_mode restart re-rendered"),
            Some("template"),
        ),
        (event("Signaling", "Template re-rendered"), Some("template")),
        (event("Restart Signaled", "Vault: new Vault token acquired"), Some("vault")),
        (event("Signaling", "Vault: new Vault token acquired"), Some("vault")),
        (event("Restart Signaled", "Identity[db]: new token acquired"), Some("identity")),
        (event("Signaling", "Identity[db]: new Identity token acquired"), Some("identity")),
        (event("Restart Signaled", "Task signaled to restart"), Some("unknown")),
    ] {
        let said =
            said_of(&[started(), cause.clone(), exit(130, ""), restarting(), started()], "running");
        match reason {
            Some(reason) => assert_says(&said, &[&format!("unexpected_restart/{reason}:")]),
            None => assert_eq!(said, "", "{cause}"),
        }
        assert!(!said.contains("2 restarts"), "{said}");
    }
}

#[test]
fn these_end_a_run() {
    let docker = "Docker container exited with non-zero exit code";
    let flagged = with(exit(137, "OOM Killed"), "Details", json!({"oom_killed": "true"}));
    for (end, parts) in [
        (exit(0, ""), ["/crash", "after it exited with code 0"]),
        (exit(2, docker), ["/crash", "after it exited with code 2"]),
        (with(exit(139, ""), "Signal", 11), ["/crash", "was killed by signal 11"]),
        (exit(137, docker), ["/crash", "signal 9, possibly for running out of memory"]),
        (exit(139, docker), ["/crash", "code 139, which means killed by signal 11"]),
        (flagged, ["/oom", "ran out of memory"]),
        (exit(0, "unexpected EOF"), ["/crash", "lost contact with its driver (unexpected EOF)"]),
        (exit(-1, "executor: error waiting on process"), ["/crash", "driver (executor: error"]),
    ] {
        assert_says(&said_of(&[started(), end, restarting(), started()], "running"), &parts);
    }
}

#[test]
fn these_show_that_a_task_did_not_outlive_its_agent() {
    let failed = event("Failed Restoring Task", "failed to restore task");
    for events in [&[started(), failed, started()][..], &[started(), started()]] {
        assert_says(&said_of(events, "running"), &["unexpected_restart/not_restored"]);
    }
}

#[test]
fn these_keep_a_task_from_starting() {
    for kind in [
        "Failed Artifact Download",
        "Driver Failure",
        "Failed Validation",
        "Setup Failure",
        "Task hook failed",
    ] {
        let (failure, why) =
            (event(kind, "no such file"), format!("could not start ({kind}: no such file)"));
        let said = said_of(&[failure.clone(), restarting(), started()], "running");
        assert_says(&said, &["unexpected_restart/start_failure", &why]);
        let said =
            said_of(&[failure, fatal("Not Restarting", "Error was unrecoverable")], "failed");
        assert_says(&said, &["job_degraded/none_running", &why]);
    }
}

#[test]
fn these_fail_a_task_whether_or_not_it_runs_and_keep_their_error() {
    for (kind, error) in [
        ("Killing", "Template failed: vault.read(secret/db): permission denied"),
        ("Killing", "Template failed to read environment variables: line 1 has no separator"),
        ("Killing", "Template failed to send signals [hangup]: Task not running"),
        ("Killing", "Template update error: no such function"),
        ("Killing", "Vault: failed to derive vault token: role not found"),
        ("Killing", "Vault: failed to renew vault token: connection refused"),
        ("Killing", "Identity[db]: failed to restart: Task not running"),
        ("Killed", "update missing task"),
        ("Setup Failure", "failed to setup alloc: pre-run hook csi_hook failed: no claims left"),
    ] {
        let (end, killed) = (fatal(kind, error), event("Killed", "Task successfully killed"));
        let said = said_of(&[end.clone(), killed.clone()], "failed");
        assert_says(&said, &["could not start", error]);
        // With its start among the last ten events, and without.
        for first in [started(), event("Reconnected", "")] {
            let said = said_of(&[first, end.clone(), exit(130, ""), killed.clone()], "failed");
            assert_says(&said, &["Nomad killed it while it ran", error]);
        }
    }
    let script =
        event("Task hook failed", "Template ran script /bin/reload but it exited with code: 1");
    let end = fatal("Killing", "Template script failed, task is being killed");
    assert_says(&said_of(&[started(), script, end, exit(130, "")], "failed"), &["/bin/reload"]);
}

#[test]
fn these_say_what_a_pending_task_waits_for() {
    let pull =
        |message| with(event("Driver", message), "Details", json!({"image": "shop/web:1.4"}));
    let parked = with(restarting(), "StartDelay", 86_400 * SECOND);
    for (events, why) in [
        (vec![event("Task Setup", "")], "has not started, and Nomad does not say why"),
        (vec![pull("Downloading image")], "is waiting for image shop/web:1.4"),
        (vec![pull("Docker image pull progress: Pulled 1/4")], "is waiting for image shop/web:1.4"),
        (vec![event("Driver", "Starting VM")], "is waiting for its driver: Starting VM"),
        (vec![event("Downloading Artifacts", "")], "is waiting for an artifact"),
        (
            vec![
                event("Template", "Missing: nomad.var.block(nomad/jobs/shop@default.global)"),
                event("Alloc Unhealthy", "Task not running by healthy_deadline of 5m0s"),
            ],
            "is waiting for its template: Missing: nomad.var.block(nomad/jobs/shop@default.global)",
        ),
        (vec![started(), event("Failed Restoring Task", "")], "is waiting for the servers"),
        (vec![started(), exit(1, ""), parked], "restart delay of 1d ends at 2027-01-16T08:00:03Z"),
    ] {
        assert_says(&said_of(&events, "pending"), &["job_degraded/none_running", why]);
    }
}
