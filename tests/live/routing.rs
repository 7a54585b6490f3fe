//! Which receiver hears of what, and how much of it.

use crate::support::{Endpoint, PagerDuty, Slack, StandIn, Webhook, objects};

#[test]
fn a_jobs_meta_picks_among_the_receivers_and_cannot_add_one() {
    let (nomad, elsewhere) = (StandIn::healthy(), Endpoint::accepting());
    let (general, team) = (Webhook::start(), Webhook::start());
    let _watchdog = nomad
        .watchdog()
        .config(&general.receiver_named("general"))
        .config(&team.receiver_named("team"))
        .config("picking = 'required'")
        .watch();
    let add = |id, receivers: &str| {
        let mut job = objects::job(id, 1);
        job["Meta"]["watchdog_receivers"] = receivers.into();
        nomad.put([("Job", job)]);
    };

    add("picky", "team");
    team.wait_to_hear("opened picky");
    add("sly", &elsewhere.url());
    general.wait_to_hear("opened sly");
    add("both", "general,team");

    assert_eq!(general.wait_to_hear("opened both"), ["opened sly", "opened both"]);
    assert_eq!(team.wait_to_hear("opened both"), ["opened picky", "opened both"]);
    assert!(elsewhere.calls().is_empty());
}

#[test]
#[ignore = "lists thousands of jobs"]
fn thousands_of_findings_at_first_start_arrive_as_one_digest() {
    const JOBS: usize = 2000;
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let (slack, pagerduty) = (Slack::start(), PagerDuty::start());
    nomad.put((0..JOBS).map(|number| ("Job", objects::job(&format!("job-{number}"), 1))));
    let watchdog = nomad
        .watchdog()
        .config(&webhook.receiver_config())
        .config(&slack.hook_config())
        .config(&pagerduty.receiver_config())
        .watch();

    watchdog.wait_for_metric("findings", JOBS as f64);
    webhook.wait_to_hear("opened digest");
    watchdog.wait_for_metric("notifications_owed", 0.0);
    let count = format!("{JOBS} job_degraded");
    let ([finding], [post], [event]) =
        (&webhook.findings()[..], &slack.posts()[..], &pagerduty.service().events[..])
    else {
        panic!("not one message each: {:#?}", watchdog.text_of("/api/v1/receivers"))
    };
    assert!(finding.summary.contains(&count) && finding.severity == "critical", "{finding:#?}");
    assert!(post.shows(&count), "{post:#?}");
    assert!(event["payload"]["summary"].to_string().contains(&count), "{event:#}");
}
