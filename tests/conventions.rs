//! The manual names what the code declares.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The word after each `marker`.
fn words_after(text: &str, marker: &str) -> BTreeSet<String> {
    let word = |rest: &str| {
        rest.trim_start_matches([' ', '\n', '"'])
            .chars()
            .take_while(|c| c.is_ascii_lowercase() || *c == '_')
            .collect()
    };
    text.split(marker).skip(1).map(word).collect()
}

#[test]
fn the_documented_metrics_are_the_declared_ones() {
    let catalog = read("src/telemetry/catalog.rs");
    assert_eq!(
        words_after(&read("docs/api.md"), "| `nomad_watchdog_"),
        words_after(&catalog, " metric(")
    );
}

#[test]
fn every_threshold_is_documented() {
    let (source, manual) = (read("src/engine/tuning/thresholds.rs"), read("docs/configuration.md"));
    let declarations = source.rsplit("thresholds! {").next().unwrap();
    let names: Vec<&str> =
        declarations.lines().filter_map(|line| Some(line.trim().split_once(" = ")?.0)).collect();
    assert!(names.contains(&"deployment_grace"));
    for name in names {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
    }
}
