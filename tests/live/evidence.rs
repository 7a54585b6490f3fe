//! The ends of logs in alerts.

use std::fs;

use nix::sys::signal::SIGTERM;

use crate::support::{
    Alertmanager, Cluster, Job, LATEST, PagerDuty, READ_EVERYTHING, Recorder, Slack, Webhook,
    scratch_dir, shipped_policy, wait_for,
};

pub const PANIC: &str = "panic: index out of range [5]";
/// The shell joins each secret, and the panic, so that the job's own text has none. It waits
/// for Nomad's log collector, which a busy machine can hold up.
pub const LEAKS: &str = r#"s=hunter; s="$s"2; exec >&2
    echo "connecting to postgres://shop:$s@db:5432/shop"
    printf '\033[31mDB_PASSWORD\033[0m=%s\n' $s
    echo "{\"user\": \"shop\", \"api_key\": \"$s\"}"
    echo "Authorization: Bearer $s"
    printf -- '-----BEGIN RSA PRIVATE KEY-----\nMIIB%s\n-----END RSA PRIVATE KEY-----\n' $s
    echo '<!channel> ```'
    echo panic: index out of range '[5]'
    until grep -qs 'of range' $NOMAD_ALLOC_DIR/logs/app.stderr.0; do sleep 0.1; done; exit 2"#;

#[test]
#[ignore = "needs Nomad and Alertmanager"]
fn the_first_alert_has_the_end_of_the_log_and_none_of_its_secrets() {
    let nomad = Cluster::builder(LATEST).acls().start();
    let (webhook, bare, slack) = (Webhook::start(), Webhook::start(), Slack::start());
    let (pagerduty, alertmanager) = (PagerDuty::start(), Alertmanager::start());
    let others = "node { policy = \"read\" }\noperator { policy = \"read\" }";
    let token = nomad.create_token("logs", &(shipped_policy("logs") + others));
    let command =
        nomad.watchdog().env("NOMAD_TOKEN", token).config("evidence.logs = ['default/leaky']");
    let (state, recorder) = (scratch_dir(), Recorder::start(&command, "capture.ndjson"));
    let watchdog = (command.clone().flag("--state-dir", state.path()))
        .config(&webhook.receiver_config())
        .config(&(bare.receiver_named("bare") + "\nattachments = false"))
        .config(&slack.hook_config())
        .config(&(pagerduty.receiver_config() + "\nmin_severity = 'warning'"))
        .config(&format!(
            "[[receivers]]\nname = 'am'\nkind = 'alertmanager'\nurl = '{}'",
            alertmanager.url()
        ))
        .watch();

    nomad.submit(&Job::batch("leaky").with("script", LEAKS));
    let first = webhook.wait_for_calls(1).remove(0).json();
    let attachment = &first["findings"][0]["attachments"][0];
    assert!(attachment["text"].as_str().unwrap().ends_with(PANIC), "{first:#}");
    assert!(attachment["title"].as_str().unwrap().starts_with("stderr of task app"));
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    let history = || cli.run(&["history"]).expect_code(0).stdout;
    let mut shown = vec![
        first.to_string(),
        slack.wait_for_calls(1).remove(0).body,
        pagerduty.wait_for_calls(1).remove(0).body,
        alertmanager.wait_for_alerts(1).remove(0).annotations["attachments"].clone(),
        command.check().stdout,
        cli.run(&["explain", "leaky"]).expect_code(0).stdout,
        wait_for("the history", history, |it| it.contains(PANIC)),
        watchdog.text_of("/api/v1/findings"),
    ];
    shown.iter().for_each(|text| assert!(text.contains(PANIC), "{text}"));
    assert!(!shown[1].contains("<!channel>") && shown[1].matches("```").count() % 2 == 0);
    assert!(!bare.wait_for_calls(1)[0].body.contains("panic"));

    nomad.submit(&Job::batch("other").with("script", LEAKS));
    webhook.wait_to_hear("opened other");
    assert!(!webhook.calls().last().unwrap().body.contains("panic"));
    let advice = cli.run(&["explain", "other"]).stdout;
    assert!(advice.contains(r#"add "default/other" to evidence.logs"#), "{advice}");
    let token = nomad.create_token("weak", READ_EVERYTHING);
    let weak = command.clone().env("NOMAD_TOKEN", token);
    assert!(weak.run(&["doctor"]).expect_code(1).stdout.contains("deploy/logs.policy.hcl"));
    command.run(&["doctor"]).expect_code(0);
    let refused = weak.check().expect_code(1);
    assert!(refused.stderr.contains("read-logs") && !refused.stdout.contains(PANIC), "{refused:?}");

    let outcome = watchdog.stop_with(SIGTERM);
    assert!(!(recorder.text() + &outcome.stdout + &outcome.stderr).contains(PANIC));
    shown.extend([outcome.stdout, outcome.stderr, recorder.text()]);
    let files = fs::read_dir(state.path()).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
    let stored = String::from_iter(files.map(|it| String::from_utf8_lossy(&it).into_owned()));
    assert!(stored.contains(PANIC));
    for text in shown.into_iter().chain([stored]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn odd_logs_and_the_next_start_do_not_spoil_an_alert() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let command = nomad.watchdog().config("evidence.logs = ['*/*']");
    let _watchdog = command.config(&webhook.receiver_config()).watch();
    let once_logged = |script: &str, bytes: usize| {
        let logged = "$(cat $NOMAD_ALLOC_DIR/logs/app.std*.* | wc -c)";
        format!("{script}; until [ {logged} -ge {bytes} ]; do sleep 0.1; done; exit 2")
    };
    let again = "echo starting >&2; [ -e ran ] && { echo second run >&2; exec sleep 900; }; \
                 touch ran; echo first run >&2";
    let again = once_logged(again, "starting\nfirst run\n".len());
    let batch = |id, script, bytes| Job::batch(id).with("script", once_logged(script, bytes));
    for (job, ending) in [
        (batch("stdout", "echo only here", 10), Some("only here")),
        (batch("binary", "head -c 9000 /dev/zero >&2", 9000), Some("[binary output]")),
        (
            batch("long", "head -c 10000000 /dev/zero | tr '\\0' x >&2", 20_000),
            Some("a very long line]"),
        ),
        (batch("silent", "true", 0), None),
        (Job::scripted("again").with("restarts", 1).with("script", again), Some("first run")),
    ] {
        nomad.submit(&job);
        webhook.wait_to_hear(&format!("opened {}", job.id));
        let calls = webhook.calls().into_iter().map(|it| it.json()["findings"][0].clone());
        let finding = calls.into_iter().find(|it| it["job"] == job.id).unwrap();
        let text = finding["attachments"][0]["text"].as_str();
        assert!(text.zip(ending).map_or(text == ending, |(a, b)| a.ends_with(b)), "{finding:#}");
    }
}
