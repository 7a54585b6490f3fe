//! The manual's links lead somewhere, its index lists every page, and its sample alerts are real.

use std::fs;
use std::path::{Path, PathBuf};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages_in(directory: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(repository().join(directory)).unwrap().map(|it| it.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// The page without its blocks of code, in which `#` and `](` mean something else.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn between<'a>(text: &'a str, start: &'a str, end: char) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// Those that GitHub makes of headings, and those left behind by a section that has moved.
fn anchors(page: &Path) -> Vec<String> {
    let text = prose(page);
    let headings = text.lines().filter(|it| it.starts_with('#')).map(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    });
    headings.chain(between(&text, "<a id=\"", '"').map(str::to_owned)).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_section() {
    let (mut checked, mut broken) = (0, Vec::new());
    for page in [pages_in("."), pages_in("docs")].concat() {
        for link in between(&prose(&page), "](", ')').filter(|it| !it.contains("://")) {
            checked += 1;
            if !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
        }
    }
    assert!(checked > 200, "only {checked} links were found");
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_link_to_a_missing_page_or_section_is_noticed() {
    let page = repository().join("docs/rules.md");
    let links =
        ["#crash_loop", "api.md#standbys", "../LICENSE", "#crash", "rule.md", "api.md#none"];
    assert_eq!(links.map(|it| leads_somewhere(&page, it)), [true, true, true, false, false, false]);
}

#[test]
fn the_index_lists_every_page() {
    let index = repository().join("docs/README.md");
    let listed = prose(&index);
    for page in pages_in("docs").iter().filter(|it| **it != index) {
        let name = page.file_name().unwrap().display();
        assert!(listed.contains(&format!("]({name})")), "docs/README.md does not list {name}");
    }
}

/// `tests/live/tutorial.rs` holds the tutorial to what the watchdog prints and sends.
#[test]
fn sample_output_is_taken_from_the_tutorial() {
    let read = |page: &str| fs::read_to_string(repository().join(page)).unwrap();
    let tutorial = read("docs/tutorial.md");
    for page in ["README.md", "docs/explain.md", "docs/findings.md"] {
        let text = read(page);
        let (_language, sample) = text.split("```").nth(1).unwrap().split_once('\n').unwrap();
        for line in sample.lines().filter(|it| it.trim() != "…") {
            assert!(tutorial.lines().any(|it| it == line), "{page}: {line}");
        }
    }
}
