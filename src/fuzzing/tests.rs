use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::*;

macro_rules! by_name {
    ($($target:ident),*) => { [$((stringify!($target), $target as fn(&[u8]))),*] };
}

#[test]
fn every_target_has_a_program_and_passes_on_its_seeds() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = |directory: &str| {
        fs::read_dir(root.join(directory)).unwrap().map(|entry| entry.unwrap().path())
    };
    let targets = by_name!(
        capture, config, frame, job_meta, json, ledger, lines, matchers, page, schedule,
        task_event, times
    );
    let programs: BTreeSet<String> =
        files("fuzz/targets").map(|path| path.file_stem().unwrap().display().to_string()).collect();
    assert!(programs.iter().eq(targets.iter().map(|(name, _)| name)));

    for (name, target) in targets {
        for seed in files(&format!("tests/seeds/{name}")) {
            println!("{}", seed.display());
            target(&fs::read(seed).unwrap());
        }
    }
}
