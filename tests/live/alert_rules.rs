//! `alerts/`: every rule is tested by `promtool`, and has a runbook.

use std::{fs, process::Command};

use crate::support::{repository, run};

const FILES: [&str; 2] = ["incidents.yml", "watchdog.yml"];

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_rules_and_their_tests_pass() {
    let promtool = |verb, path: String| {
        run(Command::new("promtool").args([verb, "rules"]).arg(repository().join(path)))
    };
    promtool("test", "alerts/tests/retired.yml".into()).expect_code(0);
    for file in FILES {
        promtool("check", format!("alerts/{file}")).expect_code(0);
        promtool("test", format!("alerts/tests/{file}")).expect_code(0);
    }
}

#[test]
fn every_alert_has_a_runbook_a_case_that_fires_and_one_that_does_not() {
    for file in FILES {
        let tests = read(&format!("alerts/tests/{file}"));
        for alert in read(&format!("alerts/{file}")).split("- alert: ").skip(1) {
            let name = alert.lines().next().unwrap();
            assert!(
                tests.contains(&format!("alertname: {name}\n        exp_alerts:")),
                "{name} never fires"
            );
            assert!(tests.contains(&format!("alertname: {name} }}")), "{name} has no near miss");

            let link = alert.lines().find_map(|line| line.trim().strip_prefix("runbook_url: "));
            let (page, anchor) = link.expect(name).split_once('#').unwrap();
            assert!(
                read(page).to_lowercase().contains(&format!("# {anchor}\n")),
                "{page}#{anchor}"
            );
        }
    }
}

#[test]
fn every_rule_of_the_watchdog_has_an_alert() {
    let (manual, alerts) = (read("docs/rules.md"), read("alerts/incidents.yml"));
    let headings = manual.lines().filter_map(|line| line.strip_prefix("## "));
    let lacks_alert =
        |rule: &&str| rule.contains('_') && !alerts.contains(&format!("rule=\"{rule}\""));
    // That one is about the watchdog, and is in the other file.
    assert_eq!(headings.filter(lacks_alert).collect::<Vec<_>>(), ["watchdog_blind"]);
}
