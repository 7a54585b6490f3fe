//! `explain`, and the routes behind it.

use serde_json::{Value, json};

use crate::support::{Cluster, Job, LATEST, StandIn, Webhook, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn a_jobs_real_history_is_told_with_why_each_receiver_heard_or_not() {
    let (nomad, chat, pager) = (Cluster::start(LATEST), Webhook::start(), Webhook::start());
    let command = nomad.watchdog().config(&chat.receiver_named("chat"));
    let watchdog =
        command.config(&pager.receiver_named("pager")).config("min_severity = 'critical'").watch();
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    nomad.crash(&shop);
    chat.wait_to_hear("opened shop");
    let cli = nomad.watchdog().flag("--url", watchdog.url());
    let explain = || cli.run(&["explain", "shop"]).expect_code(0).stdout;
    wait_for("the delivery to be known", explain, |text| text.contains("chat was told"));
    nomad.scale(&shop, "web", 3);
    nomad.wait_until_running(&shop, 3);

    let text = wait_for("the scale's end", explain, |text| text.contains("version 1 succeeded"));
    let mut rest = &*text;
    for line in [
        "default/shop  service job, version 1",
        "version 0 was submitted",
        "of version 0 began",
        "of version 0 succeeded",
        "task app of group web restarted after it exited with code 3",
        "warning unexpected_restart/crash: shop.web",
        "chat was told about unexpected_restart/crash",
        "to 3 in version 1",
        "Restarts by cause: 1 crash",
        "WARNING unexpected_restart/crash",
        "alert: chat was last told at",
        "alert: not sent to pager: its min_severity is critical, and this is warning",
        "crash_loop: task app of group web has failed 1 time within 10m",
    ] {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("no {line:?} in order:\n{text}")).1;
    }

    let json = cli.run(&["explain", "default/shop", "--json"]).expect_code(0).stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["restarts"], json!({"crash": 1}));
    assert_eq!(json["findings"][0]["notifications"][1]["outcome"], "not_routed");
}

#[test]
#[ignore = "needs Nomad"]
fn a_job_is_found_by_any_name_that_fits_only_it() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    ["team", "other"].into_iter().for_each(|name| nomad.create_namespace(name));
    for (namespace, id) in [("team", "web"), ("other", "web"), ("team", "only")] {
        nomad.submit(&Job::service(id).in_namespace(namespace));
    }
    let watchdog = nomad.watchdog().watch();

    let cli = nomad.watchdog().flag("--url", watchdog.url());
    for (arguments, title) in [
        (&["only"][..], "team/only "),
        (&["only/dispatch-1798167000-3f2a9c1b"], "team/only "),
        (&["other/web"], "other/web "),
        (&["other/web", "--namespace=default"], "other/web "),
        (&["web", "--namespace=team"], "team/web "),
    ] {
        let text = cli.run(&[&["explain"], arguments].concat()).expect_code(0).stdout;
        assert!(text.starts_with(title), "{text}");
    }
    for (job, why) in [("web", "in each of other, team"), ("onl", "did you mean team/only?")] {
        let error = cli.run(&["explain", job]).expect_code(2).stderr;
        assert!(error.contains(why), "{error}");
    }
    let found = watchdog.text_of("/api/v1/jobs?search=TEAM/&limit=1");
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_eq!((&found["total"], found["jobs"].as_array().unwrap().len()), (&json!(2), 1));
}

#[test]
fn a_jobs_name_stays_text_in_the_url_and_on_the_terminal() {
    const ODD: &str = "../a&b=c#\u{1b}[2J<i>";
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    nomad.add_broken_job(ODD);
    watchdog.wait_for_finding("job_degraded/none_running");
    let cli = nomad.watchdog().flag("--url", watchdog.url()).env("CLICOLOR_FORCE", "1");
    let text = cli.run(&["explain", ODD]).expect_code(0).stdout;
    assert!(text.contains("default/../a&b=c#\\u{1b}[2J<i>"), "{text}");
    assert!(text.contains("routed nowhere") && !text.contains("\u{1b}[2J"), "{text}");
}
