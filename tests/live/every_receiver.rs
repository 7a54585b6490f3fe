//! What every kind of receiver is held to. It takes every rule's message when all that a job's author
//! or a task can write is markup, mentions and far too long, and its secrets stay out of errors.

use std::{collections::BTreeSet, fs, io::Write, net::TcpListener, thread};

use jiff::Timestamp;
use nix::sys::signal::SIGHUP;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    support::{
        API_TOKEN, Alertmanager, Endpoint, Fake, Inbox, Mailpit, Ntfy, PagerDuty, Relay, Reply,
        Security, Slack, StandIn, Webhook,
        objects::{self, long_ago, nanoseconds},
        repository, scratch_dir, wait_for,
    },
    templates,
};

/// Whatever has `evil` in it must stay text.
const MARKUP: &str = "<!channel><@U0BOSS>@here*b*_i_~s~```<https://evil.invalid|click>&amp;&|\
                      \"'\\{{x}}$(id)\n\u{1b}[31m\u{202e}🔥é";
const MORE_MARKUP: &str = " ``` **evil** [a](http://evil.invalid) www.evil.invalid @evil <at>evil</at> \
                           <users/all> {{DATE(2020-01-01T00:00:00Z)}} =?utf-8?q?=0D?=\r\nBcc: evil\r\n.\r\n";

/// The keys of each kind, for a server at `HOST`.
const KINDS: [(&str, &str); 9] = [
    ("alertmanager", "url = 'http://me:hunter2@HOST/hunter2'"),
    ("discord", "url = 'http://HOST/api/webhooks/1/hunter2'"),
    ("email", "url = 'smtp://me:hunter2@HOST?from=a@example.invalid&to=b@example.invalid'"),
    ("ntfy", "url = 'http://HOST/hunter2'\ntoken = 'tk_hunter2'"),
    ("pagerduty", "url = 'http://HOST/hunter2'\nrouting_key = 'hunter2'"),
    ("slack", "url = 'http://HOST/services/hunter2'"),
    ("teams", "url = 'http://HOST/workflows?sig=hunter2'"),
    ("telegram", "url = 'http://HOST/bot1:hunter2/sendMessage?chat_id=1'"),
    ("webhook", "url = 'http://HOST/hunter2'\nheaders.X-Key = 'hunter2'"),
];

/// From the manual, which another test holds to the registry.
fn rules() -> Vec<String> {
    let manual = fs::read_to_string(repository().join("docs/rules.md")).unwrap();
    let headings = manual.lines().filter_map(|line| line.strip_prefix("## "));
    let names = headings.map(|it| it.trim_matches('`').to_owned()).filter(|it| it.contains('_'));
    let names = Vec::from_iter(names);
    assert!(names.len() >= 17, "{names:?}");
    names
}

/// Makes objects in which every name and message ends in `text`.
struct Author<'a> {
    nomad: &'a StandIn,
    text: String,
}

impl Author<'_> {
    fn name(&self, start: &str) -> String {
        format!("{start}{}", self.text)
    }

    fn job(&self, id: &str, count: usize) -> Value {
        let mut job = objects::job(&self.name(id), count);
        job["TaskGroups"][0]["Name"] = self.name("web").into();
        job["TaskGroups"][0]["Tasks"][0]["Name"] = self.name("app").into();
        job["Meta"]["owner"] = self.name("team").into();
        job
    }

    fn allocation(&self, id: &str, node: &Value) -> Value {
        let mut allocation = objects::allocation(&self.name(id), 0);
        allocation["TaskGroup"] = self.name("web").into();
        allocation["TaskStates"] = json!({self.name("app"): {"Restarts": 0}});
        allocation["NodeID"] = node["ID"].clone();
        allocation
    }

    /// Registers a job with one running allocation, and returns that.
    fn run(&self, id: &str, node: &Value) -> Value {
        let allocation = self.allocation(id, node);
        self.nomad.put([("Allocation", allocation.clone()), ("Job", self.job(id, 1))]);
        allocation
    }

    /// Gives the allocation's task these events, as of now.
    fn suffer(&self, mut allocation: Value, kinds: &[&str]) {
        let now = nanoseconds(Timestamp::now());
        let event = |(kind, position): (&&str, i64)| {
            json!({
                "Type": kind, "Time": now + position * 1_000_000, "ExitCode": 1,
                "DisplayMessage": self.name(if *kind == "Task hook failed" { "Template ran script " } else { "error " }),
                "RestartReason": format!("healthcheck: check \"{}\" unhealthy", self.name("alive")),
            })
        };
        let events: Vec<_> = kinds.iter().zip(0..).map(event).collect();
        let restarts = kinds.iter().filter(|&&kind| kind == "Restarting").count();
        allocation["TaskStates"][self.name("app")] =
            json!({"Restarts": restarts, "Events": events});
        allocation["ModifyTime"] = now.into();
        self.nomad.put([("Allocation", allocation)]);
    }

    fn deploy(&self, id: &str, status: &str, node: &Value) {
        self.run(id, node);
        let mut deployment = objects::deployment(&self.name(id), status);
        deployment["StatusDescription"] = "Failed due to progress deadline".into();
        let progress = json!({"DesiredTotal": 1, "RequireProgressBy": long_ago()});
        deployment["TaskGroups"] = json!({self.name("web"): progress});
        self.nomad.put([("Deployment", deployment)]);
    }

    /// Provokes each rule that judges the cluster, on a subject of its own so that none is folded.
    fn cause_trouble(&self) {
        let (node, mut idle) =
            (objects::node(&self.name("busy")), objects::node(&self.name("idle")));
        idle["SchedulingEligibility"] = "ineligible".into();
        idle["LastDrain"] = json!({"StartedAt": long_ago(), "Meta": {"message": self.name("why")}});
        self.nomad.put([("Node", node.clone()), ("Node", idle)]);

        self.nomad.put([("Job", self.job("degraded", 1))]);
        self.deploy("stalled", "running", &node);
        self.deploy("failed", "failed", &node);

        let mut periodic = self.job("periodic", 1);
        periodic["Type"] = "batch".into();
        periodic["Periodic"] = json!({"Enabled": true, "Spec": "* * * * * * *"});
        self.nomad.put([("Job", periodic)]);

        let mut stuck = self.run("stuck", &node);
        stuck["ID"] = objects::new_id().into();
        (stuck["Name"], stuck["ClientStatus"]) = ("stuck.web[1]".into(), "pending".into());
        self.suffer(stuck, &["Template"]);

        let mut evicted = self.run("evicted", &node);
        let mut successor = evicted.clone();
        successor["ID"] = objects::new_id().into();
        (evicted["DesiredStatus"], evicted["ClientStatus"]) = ("evict".into(), "complete".into());
        self.nomad.put([("Allocation", successor)]);
        self.suffer(evicted, &[]);

        let batch = |id: &str, status: &str| {
            let mut job = self.job(id, 1);
            job["Type"] = "batch".into();
            if status == "running" {
                job["Meta"]["watchdog_batch_runtime"] = "1s".into();
            }
            job["TaskGroups"][0]["ReschedulePolicy"] = json!({"Attempts": 0, "Unlimited": false});
            let mut allocation = self.allocation(id, &node);
            allocation["ClientStatus"] = status.into();
            self.nomad.put([("Job", job)]);
            allocation
        };
        self.suffer(batch("late", "running"), &["Started"]);
        self.suffer(batch("broken", "failed"), &["Started", "Terminated", "Not Restarting"]);
        self.suffer(self.run("hooked", &node), &["Started", "Task hook failed"]);

        let (mut checked, failing) = (self.job("checked", 1), self.allocation("checked", &node));
        checked["TaskGroups"][0]["Services"] =
            json!([{"Provider": "nomad", "Checks": [{"Name": "ready"}]}]);
        self.nomad.script(|script| {
            script.failing_checks.push(failing["ID"].as_str().unwrap().into());
            script.check_output = self.name("output");
            script.servers.push(json!({"Name": self.name("server"), "StableSince": long_ago()}));
        });
        self.nomad.put([("Allocation", failing), ("Job", checked)]);

        // First, or the other restarts would be part of it.
        for number in 0..5 {
            let crash = ["Started", "Terminated", "Restarting", "Started"];
            self.suffer(self.run(&format!("storm{number}"), &node), &crash);
        }
        self.suffer(self.run("looping", &node), &["Driver Failure", "Restarting"].repeat(5));
        let unhealthy = ["Restart Signaled", "Terminated", "Restarting", "Started"];
        self.suffer(self.run("restarted", &node), &unhealthy);
    }
}

/// Waits until `heard`, which lists texts that each name a rule, covers the `rules`.
#[track_caller]
fn wait_for_rules(rules: &[String], receiver: &str, heard: impl Fn() -> Vec<String>) {
    let missing = || {
        let heard = heard().join(" ");
        rules.iter().filter(|&rule| !heard.contains(rule)).collect::<BTreeSet<_>>()
    };
    wait_for(&format!("no rule to be missing at {receiver}"), missing, BTreeSet::is_empty);
}

/// Leaves out the watchdog's own links, in which a job's name is percent-encoded.
#[track_caller]
fn assert_has_none_of(marks: &[&str], text: &str) {
    let is_own_link = |word: &&str| {
        let link = word
            .split_once("http://127.0.0.1:")
            .map(|(_, rest)| rest.trim_end().trim_end_matches(')'));
        link.is_some_and(|it| {
            it.bytes().all(|it| it.is_ascii_alphanumeric() || b"/%@#?=-._~".contains(&it))
        })
    };
    let rest =
        String::from_iter(text.split_inclusive(char::is_whitespace).filter(|it| !is_own_link(it)));
    for mark in marks {
        assert!(!rest.contains(mark), "{mark:?} is live in {rest}");
    }
}

fn every_receiver_accepts_every_rule_with(text: String) {
    let (nomad, webhook, alertmanager) =
        (StandIn::healthy(), Webhook::start(), Alertmanager::start());
    let (hook, bot, pagerduty) = (Slack::start(), Slack::start(), PagerDuty::start());
    let (discord, teams, telegram) = (Fake::discord(), Fake::teams(), Fake::telegram());
    let (ntfy, mail, templated) =
        (Ntfy::start(), Mailpit::start(Security::None), Endpoint::accepting());
    let inboxes: [&dyn Inbox; 5] = [&discord, &teams, &telegram, &ntfy, &mail];
    let (url, directory) = (alertmanager.url(), scratch_dir());
    let key = directory.path().join("key");
    fs::write(&key, "key").unwrap();
    let mut receivers = vec![
        format!("[[receivers]]\nname = 'am'\nkind = 'alertmanager'\nurl = '{url}'"),
        format!("{}\nheaders.X-Key = {{ file = {key:?} }}", webhook.receiver_config()),
        hook.hook_config(),
        bot.bot_config(),
        pagerduty.receiver_config() + "\nchange_events = true",
    ];
    receivers.extend(inboxes.map(Inbox::receiver_config));
    receivers.extend(templates::examples(&templated.url()));
    let receivers =
        receivers.iter().map(|it| format!("{it}\nmin_severity = 'info'\nrate_limit = 0\n"));
    let receivers = String::from_iter(receivers);
    assert!(KINDS.iter().all(|(kind, _)| receivers.contains(&format!("kind = '{kind}'"))));
    let watchdog = nomad
        .watchdog()
        .env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN)
        .config("evidence.job_meta = ['owner']")
        .config("[thresholds]\nblind = '2s'\nperiodic_grace = '1s'")
        .config("allocation_pending = '1s'\nnode_ineligible = '1s'")
        .config("check_failing = '1s'\nserver_unhealthy = '1s'")
        .config(&receivers)
        .watch();
    let wait_everywhere = |rules: &[String]| {
        wait_for_rules(rules, "the webhook", || {
            webhook.findings().into_iter().map(|finding| finding.rule).collect()
        });
        wait_for_rules(rules, "Alertmanager", || {
            alertmanager.alerts().iter().map(|alert| alert.labels["alertname"].clone()).collect()
        });
        wait_for_rules(rules, "PagerDuty", || {
            pagerduty.service().events.iter().map(|it| it["payload"]["class"].to_string()).collect()
        });
        for slack in [&hook, &bot] {
            wait_for_rules(rules, "Slack", || {
                slack.posts().iter().map(|post| post.headline().to_owned()).collect()
            });
        }
        for inbox in inboxes {
            wait_for_rules(rules, inbox.kind(), || {
                inbox.shown().into_iter().map(|it| it.text).collect()
            });
        }
        wait_for_rules(rules, "a template", || {
            templated.calls().into_iter().map(|it| it.body).collect()
        });
    };

    let author = Author { nomad: &nomad, text };
    author.cause_trouble();
    // The reload fails without it.
    fs::remove_file(key).unwrap();
    watchdog.process().signal(SIGHUP);
    wait_everywhere(&Vec::from_iter(rules().into_iter().filter(|it| it != "watchdog_blind")));
    let id = watchdog.wait_for_finding("service_unhealthy/all_failing").id;
    let request = watchdog.request(Method::POST, &format!("/api/v1/incidents/{id}/ack"));
    let note = json!({"by": "@evil *x*", "comment": MORE_MARKUP.replace("\r\n", " ").repeat(6)});
    request.bearer_auth(API_TOKEN).json(&note).send().unwrap().error_for_status().unwrap();
    inboxes.iter().for_each(|inbox| _ = inbox.wait_to_show("has taken this on"));
    nomad.fail_with(403, &author.text);
    wait_everywhere(&rules());

    nomad.recover();
    // Only the stream can bring a job whose ID fits in no URL.
    webhook.wait_for("resolved", "watchdog_blind/forbidden");
    nomad.put([("Job", author.job("degraded", 0))]);
    pagerduty.wait_for("the job and the blindness to resolve", |service| {
        service.actions().iter().filter(|&&action| action == "resolve").count() >= 2
    });
    for slack in [&hook, &bot] {
        slack.wait_for("the job to resolve", |posts| {
            let mut headlines = posts.iter().map(|post| post.headline());
            headlines.any(|it| it.contains("Stopped or replaced") && it.contains("job_degraded"))
        });
    }
    let names = ["am", "test", "hook", "bot", "pagerduty", "google-chat", "apprise", "mattermost"];
    for name in names.into_iter().chain(inboxes.map(Inbox::kind)) {
        let status = wait_for("nothing owed", || watchdog.receiver(name), |it| it["owed"] == 0);
        assert_eq!(status["last_error"], Value::Null, "{name}");
    }
    for inbox in inboxes {
        // So that what follows is not true only because the text was left out.
        for text in ["owner: team<!channel>", "output<!channel>", "Stopped or replaced"] {
            inbox.wait_to_show(text);
        }
        for shown in inbox.shown() {
            assert!(shown.mentions.is_empty(), "{shown:#?}");
            assert_has_none_of(&["evil", "<", "@here", "\u{1b}"], &shown.parsed);
            assert_has_none_of(&["\u{1b}", "\u{202e}", "\nBcc"], &shown.text);
        }
    }
    for body in templated.calls().iter().map(|call| call.json()) {
        let text = body["text"].as_str().or(body["body"].as_str()).unwrap();
        assert!(text.len() <= 4000, "{text}");
        assert_has_none_of(&["<", "@", "*", "`", "~", "](", "://", "www.", "\n#", "\u{1b}"], text);
    }
    // Standard Webhooks advises bodies below 20 kB, which a batch can be split down to.
    for items in webhook.calls().iter().flat_map(|call| call.json()["findings"].as_array().cloned())
    {
        assert!(items.iter().all(|finding| finding.to_string().len() < 20_000));
    }
}

#[test]
#[ignore = "needs Alertmanager, ntfy and Mailpit"]
fn every_receiver_accepts_every_rule_with_markup_and_mentions() {
    every_receiver_accepts_every_rule_with(format!("{MARKUP}{MORE_MARKUP}"));
}

#[test]
#[ignore = "needs Alertmanager, ntfy and Mailpit"]
fn every_receiver_accepts_every_rule_with_100_kilobytes_of_them() {
    // One endless word, and then many short ones.
    let half = 50_000 / MARKUP.len();
    every_receiver_accepts_every_rule_with(
        MARKUP.repeat(half) + &format!("{MARKUP} ").repeat(half),
    );
}

#[test]
fn no_kind_is_left_out_of_these_tests() {
    let refusal = StandIn::healthy().watchdog().config("[[receivers]]\nname = 'a'").fail_to_start();
    let kinds = KINDS.map(|(kind, _)| kind).join(", ");
    assert!(refusal.trim_end().ends_with(&format!("give one of {kinds}")), "{refusal}");
}

/// A server that says this to its first few clients, and hangs up.
fn greeter(line: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(KINDS.len()) {
            _ = client.write_all(line.as_bytes());
        }
    });
    address
}

#[test]
fn no_error_has_a_receivers_url_or_token() {
    let (nomad, nowhere) = (StandIn::healthy(), Relay::dead_end());
    let echo =
        json!({"ok": false, "error": "Hunter", "description": "hunter2", "message": "hunter2"});
    let echoes = [400, 500].map(|status| {
        let reply = Reply::new(status, &echo).with_header("Retry-After", "hunter2");
        Endpoint::start(move |_| reply.clone())
    });
    let mut hosts = vec![
        greeter("554 hunter2\r\n"),
        greeter("hunter2\r\n"),
        nowhere.url().replace("http://", ""),
    ];
    let silent_first = hosts.len();
    hosts.extend(echoes.iter().map(|it| it.url().replace("http://", "")));
    let table = |name: &str, kind, keys: &str| {
        format!("[[receivers]]\nname = '{name}'\nkind = '{kind}'\n{keys}")
    };
    let (mut command, mut count) = (nomad.watchdog(), 0);
    for (kind, keys) in KINDS {
        // A mail client would wait for an HTTP server to speak first.
        for host in &hosts[..if kind == "email" { silent_first } else { hosts.len() }] {
            count += 1;
            command = command.config(&table(
                &format!("{kind}{count}"),
                kind,
                &keys.replace("HOST", host),
            ));
        }
        let mistyped = table("a", kind, &keys.replace("://", "//").replace("HOST", &hosts[0]));
        let refusal = nomad.watchdog().config(&mistyped).fail_to_start();
        assert!(refusal.contains(".url: expected") && !refusal.contains("hunter2"), "{refusal}");
    }

    let outcome = command.run(&["doctor", "--test-alerts"]).expect_code(1);
    assert_eq!(outcome.stdout.matches("FAILED  receiver").count(), count, "{}", outcome.stdout);
    let said = outcome.stdout + &outcome.stderr;
    assert!(!said.contains("hunter2") && hosts.iter().all(|host| !said.contains(host)), "{said}");
}

#[test]
fn a_job_whose_name_fits_in_no_url_does_not_hide_the_others() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    nomad.add_broken_job(&"x".repeat(100_000));
    nomad.add_broken_job("shop");
    let _watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();

    webhook.wait_to_hear("opened shop");
}
