//! Alerts at real Alertmanagers.

use crate::support::{Alertmanager, StandIn, wait_for};

fn config(instances: &[&Alertmanager], refresh: &str) -> String {
    let urls: Vec<_> = instances.iter().map(|instance| instance.url()).collect();
    format!(
        "[[receivers]]\nname = 'am'\nkind = 'alertmanager'\nurls = {urls:?}\n\
         repeat_interval = '{refresh}'"
    )
}

#[test]
#[ignore = "needs Alertmanager"]
fn every_instance_receives_an_alert_and_its_refreshes() {
    let (nomad, instances) = (StandIn::healthy(), [&Alertmanager::start(), &Alertmanager::start()]);
    let watchdog = nomad.watchdog().config(&config(&instances, "2s")).watch();
    nomad.add_broken_job("shop");

    let finding = watchdog.wait_for_finding("job_degraded/none_running");
    for (instance, first) in instances.map(|it| (it, it.wait_for_alerts(1).remove(0))) {
        let labels = ["alertname", "reason", "severity", "job_id"].map(|name| &first.labels[name]);
        assert_eq!(labels, ["job_degraded", "none_running", "critical", "shop"]);
        assert!(first.annotations["summary"].starts_with("shop.web: none of 2"), "{first:#?}");
        assert_eq!(first.starts_at.as_second(), finding.started_at.as_second());
        assert_eq!(Some(&first.generator_url), finding.url.as_ref());

        wait_for(
            "a refresh",
            || instance.alerts(),
            |alerts| {
                assert!(matches!(&alerts[..], [it] if it.fingerprint == first.fingerprint));
                alerts[0].ends_at > first.ends_at
            },
        );
    }
}

#[test]
#[ignore = "needs Alertmanager"]
fn a_new_severity_replaces_the_alert_and_a_recovery_resolves_it_long_before_it_expires() {
    let (nomad, instances) = (StandIn::healthy(), [&Alertmanager::start(), &Alertmanager::start()]);
    let _watchdog = nomad.watchdog().config(&config(&instances, "1h")).watch();
    nomad.add_broken_job("shop");
    let incidents = instances.map(|it| it.wait_for_alerts(1)[0].labels["incident"].clone());

    nomad.run_copies("shop", 1);
    for (instance, incident) in instances.iter().zip(incidents) {
        let alerts = wait_for(
            "a warning alone",
            || instance.alerts(),
            |alerts| matches!(&alerts[..], [alert] if alert.labels["severity"] == "warning"),
        );
        assert_eq!(alerts[0].labels["incident"], incident);
    }

    nomad.mend_job("shop");
    for instance in instances {
        instance.wait_for_alerts(0);
    }
}

#[test]
#[ignore = "needs Alertmanager"]
fn an_instance_that_was_down_delays_no_other_and_gets_back_the_alerts_it_lost() {
    let (nomad, mut flaky, steady) =
        (StandIn::healthy(), Alertmanager::start(), Alertmanager::start());
    let watchdog = nomad.watchdog().config(&config(&[&flaky, &steady], "2s")).watch();
    nomad.add_broken_job("before");
    flaky.wait_for_alerts(1);

    flaky.kill();
    nomad.add_broken_job("meanwhile");
    steady.wait_for_alerts(2);
    watchdog.wait_for_metric("receiver_failing", 1.0);

    flaky.resume();
    flaky.wait_for_alerts(2);
    watchdog.wait_for_metric("receiver_failing", 0.0);
}

#[test]
#[ignore = "needs Alertmanager"]
fn a_test_alert_from_doctor_is_accepted_and_does_not_stay() {
    let (nomad, alertmanager) = (StandIn::healthy(), Alertmanager::start());
    let command = nomad.watchdog().config(&config(&[&alertmanager], "1h"));

    let report = command.run(&["doctor", "--test-alerts"]).expect_code(0).stdout;
    assert!(report.contains("receiver am: accepted"), "{report}");
    alertmanager.wait_for_alerts(0);
}
