//! What is said of the rules outside their files agrees with the registry.

use crate::engine::Rule;
use crate::engine::detect::tuning::Key;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_rule_has_a_runbook_and_an_alert() {
    let (runbooks, alerts) = (read("docs/rules.md"), read("alerts/incidents.yml"));
    for rule in Rule::all() {
        assert!(runbooks.contains(&format!("\n## {rule}\n")), "{rule} has no runbook");
        // A watchdog that cannot see is alerted on from outside, by its feed's metrics.
        let has_alert = alerts.contains(&format!("rule=\"{rule}\"")) || rule == Rule::WatchdogBlind;
        assert!(has_alert, "{rule} has no alert");
        for reason in rule.reasons() {
            assert!(runbooks.contains(&format!("`{reason}`")), "{rule}/{reason} is not explained");
        }
    }
}

#[test]
fn every_threshold_is_documented_and_has_a_name_of_its_own() {
    let manual = read("docs/configuration.md") + &read("docs/rules.md");
    let names = Vec::from_iter(Key::all().map(Key::name));
    assert!(names.contains(&"deployment_grace"));
    for name in &names {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
        assert_eq!(names.iter().filter(|other| *other == name).count(), 1, "{name}");
    }
}
