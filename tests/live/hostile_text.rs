//! Every rule's message at every kind of receiver, when all that a job's author or a task can
//! write is markup, mentions and far too long.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Alertmanager, PagerDuty, Slack, StandIn, Webhook,
    objects::{self, long_ago, nanoseconds},
    wait_for,
};

const MARKUP: &str = "<!channel><@U0BOSS>@here*b*_i_~s~```<https://evil.invalid|click>&amp;&|\
                      \"'\\{{x}}$(id)\n\u{1b}[31m\u{202e}🔥é";

const RULES: [&str; 11] = [
    "allocation_stuck",
    "crash_loop",
    "deployment_failed",
    "deployment_stalled",
    "job_degraded",
    "node_stuck",
    "periodic_missed",
    "restart_storm",
    "unexpected_replacement",
    "unexpected_restart",
    "watchdog_blind",
];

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
        job
    }

    /// Registers a job with one running allocation, and returns that.
    fn run(&self, id: &str, node: &Value) -> Value {
        let mut allocation = objects::allocation(&self.name(id), 0);
        allocation["TaskGroup"] = self.name("web").into();
        allocation["TaskStates"] = json!({self.name("app"): {"Restarts": 0}});
        allocation["NodeID"] = node["ID"].clone();
        self.nomad.put([("Allocation", allocation.clone()), ("Job", self.job(id, 1))]);
        allocation
    }

    /// Gives the allocation's task these events, as of now.
    fn suffer(&self, mut allocation: Value, kinds: &[&str]) {
        let now = nanoseconds(Timestamp::now());
        let event = |(kind, position): (&&str, i64)| {
            json!({
                "Type": kind, "Time": now + position * 1_000_000, "ExitCode": 1,
                "DisplayMessage": self.name("error "),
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
fn wait_for_rules(rules: &[&str], receiver: &str, heard: impl Fn() -> Vec<String>) {
    let missing = || {
        let heard = heard().join(" ");
        rules.iter().filter(|&rule| !heard.contains(rule)).collect::<BTreeSet<_>>()
    };
    wait_for(&format!("no rule to be missing at {receiver}"), missing, BTreeSet::is_empty);
}

fn every_receiver_accepts_every_rule_with(text: String) {
    let (nomad, webhook, alertmanager) =
        (StandIn::healthy(), Webhook::start(), Alertmanager::start());
    let (hook, bot, pagerduty) = (Slack::start(), Slack::start(), PagerDuty::start());
    let url = alertmanager.url();
    let receivers = [
        format!("[[receivers]]\nname = 'am'\nkind = 'alertmanager'\nurl = '{url}'"),
        webhook.receiver_config(),
        hook.hook_config(),
        bot.bot_config(),
        pagerduty.receiver_config() + "\nchange_events = true",
    ];
    let watchdog = nomad
        .watchdog()
        .config("[thresholds]\nblind = '2s'\nperiodic_grace = '1s'")
        .config("allocation_pending = '1s'\nnode_ineligible = '1s'")
        .config(&receivers.map(|it| it + "\nmin_severity = 'info'\nrate_limit = 0").join("\n"))
        .watch();
    let wait_everywhere = |rules| {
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
    };

    let author = Author { nomad: &nomad, text };
    author.cause_trouble();
    // The last is `watchdog_blind`.
    wait_everywhere(&RULES[..RULES.len() - 1]);
    nomad.fail_with(403, &author.text);
    wait_everywhere(&RULES);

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
    for name in ["am", "test", "hook", "bot", "pagerduty"] {
        let status = wait_for("nothing owed", || watchdog.receiver(name), |it| it["owed"] == 0);
        assert_eq!(status["last_error"], Value::Null, "{name}");
    }
    // Standard Webhooks advises bodies below 20 kB, which a batch can be split down to.
    for items in webhook.calls().iter().flat_map(|call| call.json()["findings"].as_array().cloned())
    {
        assert!(items.iter().all(|finding| finding.to_string().len() < 20_000));
    }
}

#[test]
#[ignore = "needs Alertmanager"]
fn every_receiver_accepts_every_rule_with_markup_and_mentions() {
    every_receiver_accepts_every_rule_with(MARKUP.into());
}

#[test]
#[ignore = "needs Alertmanager"]
fn every_receiver_accepts_every_rule_with_100_kilobytes_of_them() {
    // One endless word, and then many short ones.
    let half = 50_000 / MARKUP.len();
    every_receiver_accepts_every_rule_with(
        MARKUP.repeat(half) + &format!("{MARKUP} ").repeat(half),
    );
}

#[test]
fn a_job_whose_name_fits_in_no_url_does_not_hide_the_others() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    nomad.add_broken_job(&"x".repeat(100_000));
    nomad.add_broken_job("shop");
    let _watchdog = nomad.watchdog().config(&webhook.receiver_config()).watch();

    webhook.wait_to_hear("opened shop");
}
