//! What has to be said twice is said alike.

use std::fs;
use std::path::Path;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The file, without the parts that start with one of `own`.
fn shared_lines(path: &str, own: &[&str]) -> Vec<String> {
    let (mut lines, mut open_blocks) = (Vec::new(), 0);
    for line in read(path).lines() {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        if open_blocks > 0 || own.iter().any(|start| line.starts_with(start)) {
            open_blocks = open_blocks + line.matches('{').count() - line.matches('}').count();
        } else if !line.is_empty() && !line.starts_with('#') {
            lines.push(line);
        }
    }
    lines
}

/// Each is meant to be copied alone, so neither can include the other.
#[test]
fn the_two_shipped_jobs_differ_only_in_how_they_are_placed() {
    let service = shared_lines(
        "deploy/service.nomad.hcl",
        &[
            "type = \"service\"",
            "variable \"count\"",
            "count =",
            "constraint {",
            "max_parallel =",
            "auto_revert =",
        ],
    );
    let system = shared_lines(
        "deploy/system.nomad.hcl",
        &["type = \"system\"", "node_pool =", "max_parallel =", "restart {"],
    );
    assert!(service.contains(&"task \"watchdog\" {".to_owned()));
    assert_eq!(service.join("\n"), system.join("\n"));
}
