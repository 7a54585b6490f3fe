//! `ack`, and the route behind it.

use nix::sys::signal::SIGKILL;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{API_TOKEN, StandIn, Webhook, scratch_dir, wait_for};

#[test]
fn an_acknowledgement_from_the_command_outlives_kill_9_and_can_be_taken_back() {
    let (nomad, webhook, state) = (StandIn::healthy(), Webhook::start(), scratch_dir());
    let receiver = format!("{}\nrepeat_interval = '1s'", webhook.receiver_config());
    let command = nomad.watchdog().flag("--state-dir", state.path()).config(&receiver);
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    let id = watchdog.wait_for_finding("job_degraded/none_running").id;
    webhook.wait_to_hear("reminder shop");
    let cli = nomad.watchdog().flag("--url", watchdog.url()).env("USER", "ops");
    let (mut watch, _output) = cli.spawn(&["watch"]);
    watch.wait_to_print(&id);
    let said =
        cli.run(&["ack", &id.to_uppercase(), "--comment", "on it\u{1b}[2J"]).expect_code(0).stdout;
    assert!(said.contains("acknowledged by ops at") && !said.contains('\u{1b}'), "{said}");
    watch.wait_to_print("by ops at");
    let history = || cli.run(&["history"]).expect_code(0).stdout;
    wait_for("it to be on record", history, |text| text.contains("Acknowledged by ops"));
    let explain = || cli.run(&["explain", "shop"]).expect_code(0).stdout;
    wait_for("it to be sent", explain, |text| text.contains("is acknowledged"));
    watchdog.wait_until_saved();
    watchdog.stop_with(SIGKILL);

    // The reminders of another job show that those of the first were due.
    let heard = webhook.story().len();
    let watchdog = command.watch();
    nomad.add_broken_job("other");
    let story = webhook.wait_to_hear("reminder other");
    assert!(story[heard..].iter().all(|line| line.ends_with("other")), "{story:?}");
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    let explained = cli.run(&["explain", "shop"]).expect_code(0).stdout;
    assert!(explained.contains("was acknowledged by ops: on it"), "{explained}");
    assert!(explained.contains("    acknowledged by ops at"), "{explained}");

    let past = watchdog.json_of("/api/v1/incidents?job=shop");
    let link = past["incidents"][0]["finding"]["page_url"].as_str().unwrap();
    let said = cli.run(&["ack", link, "--undo"]).expect_code(0).stdout;
    assert!(said.contains("not acknowledged"), "{said}");
    let reminded = |story: &Vec<String>| story[heard..].contains(&"reminder shop".into());
    let story = wait_for("reminders to resume", || webhook.story(), reminded);
    assert_eq!(story[heard..].iter().find(|line| line.ends_with("shop")).unwrap(), "changed shop");

    nomad.mend_job("shop");
    let late = || cli.run(&["ack", link]).stderr;
    wait_for("its end to be on record", late, |text| text.contains("that incident ended at"));
}

#[test]
fn an_acknowledgement_needs_the_write_token_a_name_and_an_open_incident() {
    let nomad = StandIn::healthy();
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    let watchdog =
        command.clone().env("NOMAD_WATCHDOG_READ_TOKEN", "only-reads-0123456789").watch();
    nomad.add_broken_job("shop");
    let id = watchdog.wait_for_finding("job_degraded/none_running").id;
    for (id, token, body, status, reason) in [
        (&*id, "wrong", json!({"by": "ops"}), 401, "token"),
        (&id, "only-reads-0123456789", json!({"by": "ops"}), 403, "token"),
        (&id, API_TOKEN, json!({"by": " "}), 400, "your name"),
        (&id, API_TOKEN, json!({"comment": "why"}), 422, "by"),
        (&id, API_TOKEN, json!({"by": "ops", "comment": "x".repeat(1001)}), 400, "1,000"),
        ("0123456789abcdef", API_TOKEN, json!({"by": "ops"}), 404, "no open incident"),
    ] {
        let request = watchdog.request(Method::POST, &format!("/api/v1/incidents/{id}/ack"));
        let response = request.bearer_auth(token).json(&body).send().unwrap();
        assert_eq!(response.status(), status, "{body}");
        let error = response.json::<Value>().unwrap()["error"].to_string();
        assert!(error.contains(reason), "{body}: {error}");
    }
    let holder = || watchdog.json_of("/api/v1/findings")["findings"][0]["acknowledged_by"].clone();
    assert_eq!(holder(), Value::Null);

    // As in a container, where nothing sets the variable.
    let cli = command.flag("--url", watchdog.url()).env("USER", "");
    cli.run(&["ack", &id]).expect_code(0);
    assert_eq!(holder(), nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name);
    assert!(cli.run(&["ack", "shop"]).expect_code(2).stderr.contains("finding's ID"));

    cli.run(&["remediation", "halt", "--by", "ops", "--comment", "upgrade"]).expect_code(0);
    cli.run(&["remediation", "resume", "--by", "dba", "--comment", "done"]).expect_code(0);
    let trail = cli.run(&["remediation", "status"]).expect_code(0).stdout;
    assert!(
        trail.contains("halted by ops: upgrade") && trail.contains("resumed by dba: done"),
        "{trail}"
    );
}
