//! The code, the manual, the dashboards and the alert rules agree on metrics and their labels.
//!
//! The catalog stands for what is exported: a sample needs one of its entries and exactly that
//! entry's labels to compile, and an entry that is never exported is dead code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const PREFIX: &str = "nomad_watchdog_";

/// The labels of each metric, by its name without the prefix.
type Metrics = BTreeMap<String, BTreeSet<String>>;

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn files_in(directory: &str, extension: &str) -> Vec<String> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory).read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).map(read).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn first_name(text: &str) -> &str {
    text.trim_start().split(|c| !is_in_name(c)).next().unwrap()
}

/// What follows each `start`, up to `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split(end).next().unwrap())
}

fn quoted(text: &str, quote: char) -> BTreeSet<String> {
    text.split(quote).skip(1).step_by(2).map(Into::into).collect()
}

fn declared() -> Metrics {
    let catalog = read("src/telemetry/catalog.rs");
    let entry = |arguments: &str| {
        let (name, rest) = arguments.split_once(',').unwrap();
        let list = match first_name(rest) {
            "" => rest,
            constant => catalog.split_once(&format!("const {constant}: [&str;")).unwrap().1,
        };
        let labels = between(list, "[", "]").next().unwrap();
        (quoted(name, '"').pop_first().unwrap(), quoted(labels, '"'))
    };
    catalog.split(" metric(").skip(1).map(entry).collect()
}

#[test]
fn the_documented_metrics_and_labels_are_the_exported_ones() {
    let manual = read("docs/metrics.md");
    let row = |line: &str| {
        let mut cells = line.strip_prefix("| `")?.strip_prefix(PREFIX)?.split('|');
        Some((first_name(cells.next()?).to_owned(), quoted(cells.next()?, '`')))
    };
    assert_eq!(manual.lines().filter_map(row).collect::<Metrics>(), declared());
}

#[test]
fn dashboards_and_rules_query_only_exported_metrics_and_labels() {
    let (dashboards, rules) = (files_in("dashboards", "json"), files_in("alerts", "yml"));
    // The JSON has each query on a line of its own.
    let queries = dashboards.iter().flat_map(|json| json.lines());
    let queries = queries.chain(rules.iter().flat_map(|yaml| yaml.split("\n\n")));
    let (queries, exported): (Vec<_>, _) =
        (queries.filter(|it| it.contains(PREFIX)).collect(), declared());
    assert!(queries.len() > 50, "only {} queries were found", queries.len());
    for query in queries {
        assert_eq!(mistakes(query, &exported), [""; 0], "in {query}");
    }
}

#[test]
fn a_misspelt_metric_or_label_is_noticed() {
    let query = r#"sum by (job_id, pool) (nomad_watchdog_findings{rule="a", task=~`${task:regex}`})
        or nomad_watchdog_finding"#;
    assert_eq!(mistakes(query, &declared()), ["task", "finding", "pool"]);
}

/// The metrics that do not exist, and the labels that they do not have.
fn mistakes<'a>(query: &'a str, exported: &Metrics) -> Vec<&'a str> {
    let mut found = Vec::new();
    let mut available = BTreeSet::from(["", "job", "instance"]);
    // What follows a colon is a recording rule, which promtool's tests cover.
    let starts = query.match_indices(PREFIX).filter(|(at, _)| !query[..*at].ends_with(':'));
    for (at, _) in starts {
        let rest = &query[at + PREFIX.len()..];
        let name = first_name(rest);
        let Some(labels) = exported.get(name) else {
            found.push(name);
            continue;
        };
        available.extend(labels.iter().map(String::as_str));
        if let Some(matchers) = rest[name.len()..].strip_prefix('{') {
            // A brace within backquotes closes a variable.
            let end = matchers
                .match_indices('}')
                .find(|(at, _)| matchers[..*at].matches('`').count() % 2 == 0);
            let matched = matchers[..end.unwrap().0].split(',').map(first_name);
            found.extend(matched.filter(|label| !labels.contains(*label)));
        }
    }
    let lists = [" by (", " on (", " group_left ("].map(|clause| between(query, clause, ")"));
    let grouped = lists.into_iter().flatten().flat_map(|list| list.split(',').map(str::trim));
    found.extend(grouped.filter(|label| !available.contains(label)));
    found
}
