//! An incident's life at each service that people read. `every_receiver` has what they must withstand.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use crate::support::{
    API_TOKEN, Fake, Inbox, MAIL_PASSWORD, Mailpit, Ntfy, PagerDuty, Reply, Security, Slack,
    StandIn, URL_SECRET, Watchdog, Webhook, objects, wait_for,
};

const SETTINGS: &str =
    "thresholds.flap_quiet = '3s'\nevidence.job_meta = ['owner', 'runbook', 'db_password']";

fn add_owned_job(nomad: &StandIn) {
    let mut job = objects::job("shop", 2);
    for (key, value) in [("owner", "payments"), ("db_password", "hunter2"), ("unnamed", "private")]
    {
        job["Meta"][key] = value.into();
    }
    nomad.put([("Job", job)]);
}

fn acknowledgement(watchdog: &Watchdog, method: Method) {
    let id = &watchdog.open_findings()[0].id;
    let request = watchdog.request(method, &format!("/api/v1/incidents/{id}/ack"));
    let response = request
        .bearer_auth(API_TOKEN)
        .json(&json!({"by": "sam", "comment": "rolling back"}))
        .send()
        .unwrap();
    assert!(response.status().is_success(), "{:?}", response.text());
}

#[test]
#[ignore = "needs ntfy and Mailpit"]
fn each_service_gets_an_opening_a_change_and_a_resolution() {
    let (nomad, ntfy) = (StandIn::healthy(), Ntfy::start());
    let (discord, teams, telegram) = (Fake::discord(), Fake::teams(), Fake::telegram());
    let mail = [Security::None, Security::StartTls, Security::Tls].map(Mailpit::start);
    let inboxes: [&dyn Inbox; 7] =
        [&discord, &teams, &telegram, &ntfy, &mail[0], &mail[1], &mail[2]];
    let mut command = nomad.watchdog().config(SETTINGS);
    for (number, inbox) in inboxes.iter().enumerate() {
        command = command
            .config(&inbox.receiver_config().replace("name = '", &format!("name = '{number}")));
    }
    let watchdog = command.watch();
    add_owned_job(&nomad);

    let finding = watchdog.wait_for_finding("job_degraded/none_running");
    let (link, page) = (finding.url.unwrap(), watchdog.url());
    for inbox in inboxes {
        let opening = inbox.wait_to_show("🔴 Critical");
        let parts =
            ["shop.web: none of 2", &finding.evidence[0], &finding.next_steps[0], &link, &page];
        for part in parts.into_iter().chain(["owner: payments", "db_password: [redacted]"]) {
            assert!(opening.text.contains(part), "no {part:?} in {opening:#?}");
        }
        assert!(!opening.is_silent && !opening.text.contains("private"), "{opening:#?}");
    }
    nomad.run_copies("shop", 1);
    let changes = inboxes.map(|inbox| inbox.wait_to_show("🟠 Warning"));
    nomad.mend_job("shop");
    for (inbox, change) in inboxes.into_iter().zip(changes) {
        let (end, kind) = (inbox.wait_to_show("✅ Resolved"), inbox.kind());
        let is_one_thread = inbox.shown().iter().all(|it| it.thread == end.thread);
        assert!(
            kind == "teams" || (is_one_thread && !end.thread.is_empty()),
            "{:#?}",
            inbox.shown()
        );
        assert!(
            ["teams", "email"].contains(&kind) || (change.is_silent && end.is_silent),
            "{kind}"
        );
    }
    assert_eq!(Vec::from_iter(ntfy.messages().iter().map(|it| it["priority"].clone())), [5, 2, 2]);
}

#[test]
#[ignore = "needs ntfy and Mailpit"]
fn one_variable_sets_up_each_service_and_doctor_tests_it() {
    let (ntfy, mail) = (Ntfy::start(), Mailpit::start(Security::Tls));
    let (discord, teams, telegram) = (Fake::discord(), Fake::teams(), Fake::telegram());
    let (nomad, inboxes): (_, [&dyn Inbox; 5]) =
        (StandIn::healthy(), [&discord, &teams, &telegram, &ntfy, &mail]);
    let command = inboxes
        .iter()
        .fold(nomad.watchdog(), |it, inbox| it.env(&inbox.variable(), inbox.receiver_url()));

    let said = command.run(&["doctor", "--test-alerts"]).expect_code(0).stdout;
    for inbox in inboxes {
        assert!(said.contains(&format!("receiver {}: accepted", inbox.kind())), "{said}");
        inbox.wait_to_show("nothing is wrong");
        inbox.wait_to_show("✅ Resolved");
    }
}

#[test]
#[ignore = "needs ntfy"]
fn ntfy_takes_a_token_or_a_login() {
    let (nomad, ntfy) = (StandIn::healthy(), Ntfy::with_login());
    let named = |name| ntfy.receiver_config().replace("name = 'ntfy'", &format!("name = '{name}'"));
    let command = nomad
        .watchdog()
        .config(&named("anonymous"))
        .config(&named("login").replace("://", "://nomad:hunter2@"))
        .config(&format!("{}\ntoken = '{}'", named("token"), Ntfy::TOKEN));

    let said = command.run(&["doctor", "--test-alerts"]).expect_code(1).stdout;
    for part in ["anonymous: it answered 403", "login: accepted", "token: accepted"] {
        assert!(said.contains(part), "no {part:?} in {said}");
    }
    assert_eq!(ntfy.shown().len(), 4);
}

#[test]
fn a_critical_mentions_people_until_someone_takes_it_on() {
    let (nomad, slack, pagerduty, webhook) =
        (StandIn::healthy(), Slack::start(), PagerDuty::start(), Webhook::start());
    let chats = [
        (Fake::discord(), "'@here, <@&12> <@34>'", &["@here", "<@&12>", "<@34>"][..]),
        (Fake::teams(), "['sam@example.invalid']", &["sam@example.invalid"]),
        (Fake::telegram(), "'sam_on_call'", &["@sam_on_call"]),
    ];
    let mut command = nomad.watchdog().env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN);
    command = command.config(SETTINGS).config(&webhook.receiver_config());
    command = command.config(&pagerduty.receiver_config()).config(&slack.bot_config());
    command = command.config("mention = ['@here', 'S0ONCALL1']");
    for (chat, mention, _) in &chats {
        command = command.config(&format!("{}\nmention = {mention}", chat.receiver_config()));
    }
    let watchdog = command.watch();
    nomad.put([("Job", objects::job("shop", 2)), ("Allocation", objects::allocation("shop", 0))]);
    chats.iter().for_each(|(chat, ..)| assert_eq!(chat.wait_to_show("Warning").mentions, [""; 0]));
    slack.wait_for_posts(1);

    nomad.run_copies("shop", 0);
    let mentions =
        |chat: &Fake| Vec::from_iter(chat.shown().into_iter().flat_map(|it| it.mentions));
    for (chat, _, expected) in &chats {
        wait_for("the mentions", || mentions(chat), |it| it == expected);
    }
    let post = slack.wait_for("a reply", |posts| posts[0].replies.len() == 1).remove(0);
    assert!(post.replies[0].to_string().contains("<!here> <!subteam^S0ONCALL1>"), "{post:#?}");
    pagerduty.wait_for("a page", |it| it.events.len() == 1);

    acknowledgement(&watchdog, Method::POST);
    for (chat, _, expected) in &chats {
        let shown = chat.wait_to_show("sam has taken this on: rolling back");
        assert!(shown.text.contains("Critical, acknowledged"), "{shown:#?}");
        assert_eq!(mentions(chat), *expected);
    }
    let post = slack.wait_for("a second reply", |posts| posts[0].replies.len() == 2).remove(0);
    assert!(
        post.shows("sam has taken this on: rolling back") && !post.shows("<!here>"),
        "{post:#?}"
    );
    assert!(
        post.replies[1]["text"].to_string().contains("sam has")
            && post.replies[1]["reply_broadcast"] == false
    );
    assert_eq!(
        pagerduty.wait_for("two events", |it| it.events.len() == 2).actions(),
        ["trigger", "acknowledge"]
    );
    let last = || webhook.calls().last().unwrap().json()["findings"][0].clone();
    assert_eq!(
        wait_for("the webhook", last, |it| it["acknowledged_by"] == "sam")["notification"],
        "changed"
    );

    acknowledgement(&watchdog, Method::DELETE);
    let service = pagerduty.wait_for("it to ring again", |it| it.events.len() == 4);
    assert_eq!(service.actions(), ["trigger", "acknowledge", "trigger", "resolve"]);
    assert_eq!((service.rings, service.open_keys.len()), (2, 1));

    acknowledgement(&watchdog, Method::POST);
    pagerduty.wait_for("the new alert to be acknowledged", |it| it.events.len() >= 5);
    nomad.mend_job("shop");
    pagerduty.wait_for("nothing open", |it| it.open_keys.is_empty());
}

#[test]
fn a_deleted_message_is_posted_again_and_only_a_recovery_is_good_news() {
    let (nomad, chats) = (StandIn::healthy(), [Fake::discord(), Fake::telegram()]);
    let config = chats.each_ref().map(Inbox::receiver_config).join("\n");
    let watchdog = nomad.watchdog().config(&config).watch();
    nomad.add_broken_job("shop");
    let openings = chats.each_ref().map(|chat| chat.wait_to_show("Critical"));
    chats.iter().for_each(Fake::delete_messages);

    nomad.put([("Job", objects::job("shop", 0))]);
    for (chat, opening) in chats.iter().zip(openings) {
        let end = chat.wait_to_show("⚪ Stopped or replaced");
        assert!(end.thread != opening.thread && !end.text.contains("Resolved"), "{end:#?}");
        assert_eq!(watchdog.receiver(chat.kind())["refused"], 0);
    }
}

#[test]
fn each_chat_is_left_alone_for_as_long_as_it_asks() {
    // Longer than the first backoff can be.
    const SECONDS: u64 = 4;
    let (nomad, chats) = (StandIn::healthy(), [Fake::discord(), Fake::teams(), Fake::telegram()]);
    for chat in &chats[..2] {
        chat.fail_once(Reply::new(429, "").with_header("Retry-After", &SECONDS.to_string()));
    }
    chats[2].fail_once(Fake::telegram_error(
        429,
        "Too Many Requests",
        &json!({"retry_after": SECONDS}),
    ));
    let config = chats.each_ref().map(Inbox::receiver_config).join("\n");
    let _watchdog = nomad.watchdog().config(&config).watch();
    nomad.add_broken_job("shop");

    for chat in &chats {
        chat.wait_to_show("Critical");
        let calls = chat.calls();
        assert!(calls[1].at - calls[0].at >= Duration::from_secs(SECONDS), "{calls:#?}");
    }
}

#[test]
fn a_telegram_group_gets_its_pace_and_its_topic_and_a_wrong_chat_is_named() {
    let (nomad, group, unknown, moved) =
        (StandIn::healthy(), Fake::telegram(), Fake::telegram(), Fake::telegram());
    moved.fail_once(Fake::telegram_error(400, "upgraded", &json!({"migrate_to_chat_id": -10078})));
    let table = |name, chat: &Fake, keys| {
        format!(
            "[[receivers]]\nname = '{name}'\nkind = 'telegram'\nurl = '{}'\ntoken = '12:{URL_SECRET}'\n{keys}",
            chat.url()
        )
    };
    let command = nomad
        .watchdog()
        .config(&table("group", &group, "chat_id = -10056\nmessage_thread_id = 7"))
        .config(&table("unknown", &unknown, "chat_id = '@nobody'"))
        .config(&table("moved", &moved, "chat_id = '-78'"));

    let said = command.run(&["doctor", "--test-alerts"]).expect_code(1).stdout;
    for part in ["group: accepted", "knows no such chat", "chat_id is now -10078"] {
        assert!(said.contains(part), "no {part:?} in {said}");
    }
    assert_eq!(
        (group.shown().len(), &group.calls()[0].json()["message_thread_id"]),
        (3, &json!(7))
    );
}

#[test]
#[ignore = "needs Mailpit"]
fn mail_goes_only_to_a_server_that_is_trusted_and_a_refused_address_costs_no_other() {
    let (nomad, mail, plain) =
        (StandIn::healthy(), Mailpit::start(Security::StartTls), Mailpit::start(Security::None));
    let table = |name, server: &Mailpit, password, keys: &str| {
        format!(
            "[[receivers]]\nname = '{name}'\nkind = 'email'\nurl = 'smtp://{}'\nstarttls = true\n\
             from = 'Nomad <nomad@example.invalid>'\nusername = 'nomad'\npassword = '{password}'\n{keys}",
            server.address()
        )
    };
    let (trust, to) =
        (format!("ca_cert = {:?}\n", mail.certificate()), "to = 'ops@example.invalid'");
    let two = "to = ['gone@elsewhere.invalid', 'Ops <ops@example.invalid>']";
    let command = nomad
        .watchdog()
        .config(&table("untrusted", &mail, MAIL_PASSWORD, to))
        .config(&table("stripped", &plain, MAIL_PASSWORD, &format!("{trust}{to}")))
        .config(&table("wrong", &mail, "hunter2", &format!("{trust}{to}")))
        .config(&table("two", &mail, MAIL_PASSWORD, &format!("{trust}{two}")));

    let outcome = command.run(&["doctor", "--test-alerts"]).expect_code(1);
    for part in [
        "untrusted: invalid peer certificate",
        "stripped: STARTTLS is not supported",
        "wrong: it answered 535: the login",
        "two: it answered 550",
        "two#2: accepted",
    ] {
        assert!(outcome.stdout.contains(part), "no {part:?} in {}", outcome.stdout);
    }
    assert!(!(outcome.stdout + &outcome.stderr).contains("hunter2"));
    assert_eq!([mail.shown().len(), plain.shown().len()], [2, 0]);
}
