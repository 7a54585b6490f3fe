//! Each module imports only from those listed before it, in the engine too, and the engine stays
//! pure.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The engine's modules from this one on join the others up, and alone may name `Engine`.
const FIRST_JOINING: &str = "inputs";
const PURE_LAYERS: [&str; 2] = ["model", "engine"];
/// The dependencies that those may use: none does I/O, reads a clock or draws a random number.
const PURE_CRATES: [&str; 12] = [
    "jiff",
    "memchr",
    "percent_encoding",
    "regex",
    "serde",
    "serde_json",
    "shlex",
    "smallvec",
    "strum",
    "uuid",
    "wildmatch",
    "xxhash_rust",
];
const IMPURE_STD: [&str; 8] = ["env", "fs", "io", "net", "os", "process", "thread", "*"];
const IMPURE_WORDS: [&str; 7] =
    ["async", "await", "Instant", "print", "println", "eprint", "eprintln"];

/// Every path that some code names, in a `use` or anywhere else. Those into this crate start with
/// `crate`, however they were written.
fn paths(code: TokenStream, module: &[String], prefix: &[String]) -> Vec<Vec<String>> {
    let (mut found, mut path) = (Vec::new(), prefix.to_vec());
    let (mut is_joined, mut previous) = (true, [String::new(), String::new()]);
    for token in code {
        let word = match &token {
            TokenTree::Group(_) | TokenTree::Literal(_) => String::new(),
            token => token.to_string(),
        };
        let continues = is_joined && (!path.is_empty() || matches!(token, TokenTree::Ident(_)));
        is_joined = word == ":" && previous[1] == ":";
        if !continues && word != ":" {
            found.push(std::mem::replace(&mut path, prefix.to_vec()));
            is_joined = word == "," && !prefix.is_empty();
        }
        match token {
            TokenTree::Group(group) if continues && group.delimiter() == Delimiter::Brace => {
                found.extend(paths(group.stream(), module, &std::mem::take(&mut path)));
            }
            // `pub(crate)` and `pub(super)` import nothing.
            TokenTree::Group(_) if previous[1] == "pub" => {}
            TokenTree::Group(group) => {
                let inner = (previous[0] == "mod").then(|| previous[1].clone());
                let module: Vec<String> = module.iter().cloned().chain(inner).collect();
                found.extend(paths(group.stream(), &module, &[]));
            }
            TokenTree::Ident(_) if word == "self" || word == "super" => {
                if path.is_empty() {
                    path = module.to_vec();
                }
                path.truncate(path.len() - usize::from(word == "super"));
            }
            TokenTree::Ident(_) => path.push(word.clone()),
            TokenTree::Punct(_) if continues && word == "*" => path.push(word.clone()),
            _ => {}
        }
        previous = [std::mem::take(&mut previous[1]), word];
    }
    found.push(path);
    found.retain(|path| !path.is_empty() && path != prefix);
    found
}

struct Rules {
    layers: Vec<String>,
    stages: Vec<String>,
    dependencies: BTreeSet<String>,
}

impl Rules {
    fn of_this_crate() -> Self {
        let modules = |file| -> Vec<String> {
            let code = fs::read_to_string(root().join(file)).unwrap();
            let names =
                code.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
            names.map(str::to_owned).collect()
        };
        let mut stages = modules("src/engine/mod.rs");
        stages.truncate(stages.iter().position(|name| name == FIRST_JOINING).unwrap());
        let manifest: toml::Table =
            fs::read_to_string(root().join("Cargo.toml")).unwrap().parse().unwrap();
        let dependencies = manifest["dependencies"].as_table().unwrap().keys();
        Self {
            layers: modules("src/lib.rs"),
            stages,
            dependencies: dependencies.map(|name| name.replace('-', "_")).collect(),
        }
    }

    /// What `code`, in `file` below `src/`, may not name.
    fn breaches(&self, file: &str, code: &str) -> Vec<String> {
        let names = file.trim_end_matches(".rs").split('/').filter(|name| *name != "mod");
        let module: Vec<String> = ["crate"].into_iter().chain(names).map(str::to_owned).collect();
        let Some(position) = self.layers.iter().position(|layer| *layer == module[1]) else {
            return Vec::new();
        };
        let is_pure =
            PURE_LAYERS.contains(&&*module[1]) && !module.iter().any(|name| name == "tests");
        let in_engine = module.get(2).filter(|_| module[1] == "engine");
        let stage = self.stages.iter().position(|stage| Some(stage) == in_engine);
        let is_breach = |path: &Vec<String>| match &path[..] {
            [first, layer, rest @ ..]
                if first == "crate"
                    && layer == "engine"
                    && let Some(stage) = stage =>
            {
                rest.first().is_none_or(|name| !self.stages[..=stage].contains(name))
            }
            [first, rest @ ..] if first == "crate" => {
                rest.first().is_none_or(|layer| !self.layers[..=position].contains(layer))
            }
            path => is_pure && self.is_impure(path),
        };
        let all = paths(code.parse().unwrap(), &module, &[]);
        all.into_iter().filter(is_breach).map(|path| path.join("::")).collect()
    }

    fn is_impure(&self, path: &[String]) -> bool {
        let names: Vec<&str> = path.iter().map(String::as_str).collect();
        match names[..] {
            _ if names.iter().any(|name| IMPURE_WORDS.contains(name)) => true,
            [.., clock, "now"] => clock != "Self" && clock != "Engine",
            ["std"] => true,
            ["std", module, ..] => IMPURE_STD.contains(&module),
            [first, _, ..] => self.dependencies.contains(first) && !PURE_CRATES.contains(&first),
            _ => false,
        }
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

#[test]
fn modules_import_only_upward_and_the_engine_touches_nothing() {
    let (rules, source) = (Rules::of_this_crate(), root().join("src"));
    let mut breaches = Vec::new();
    for path in sources(&source) {
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap();
        let found = rules.breaches(file, &fs::read_to_string(&path).unwrap());
        breaches.extend(found.into_iter().map(|name| format!("src/{file} names {name}")));
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn a_breach_is_found_however_it_is_written() {
    let rules = Rules::of_this_crate();
    for (code, breach) in [
        ("use crate::api::Role;", "crate::api::Role"),
        ("use crate::{model::Time, nomad::{self, Feed}};", "crate::nomad::Feed"),
        ("use crate::{model::{Id, Time}, cli};", "crate::cli"),
        ("use super::super::super::runtime::now;", "crate::runtime::now"),
        ("use super::{super::{super::config}};", "crate::config"),
        ("mod inner { use super::super::super::super::cli; }", "crate::cli"),
        ("fn f() { format!(\"{}\", crate :: runtime::now()); }", "crate::runtime::now"),
        ("struct S { role: crate::api::Role }", "crate::api::Role"),
        ("use crate::*;", "crate::*"),
        ("use crate as root;", "crate"),
        ("use std::{fmt, fs::File};", "std::fs::File"),
        ("fn f() { ::std::thread::sleep(d) }", "std::thread::sleep"),
        ("use tokio::sync::mpsc;", "tokio::sync::mpsc"),
        ("fn f() -> u8 { fastrand::u8(..) }", "fastrand::u8"),
        ("fn f() { SystemTime::now() }", "SystemTime::now"),
        ("use std::time::Instant as Moment;", "std::time::Instant"),
        ("async fn f() {}", "async"),
        ("use super::super::Engine;", "crate::engine::Engine"),
        ("use crate::engine::{state::Job, dispatch::Route};", "crate::engine::dispatch::Route"),
    ] {
        let found = rules.breaches("engine/detect/judge.rs", code);
        assert!(found.iter().any(|it| it == breach), "{code}: {found:?}");
    }
    let allowed = r#"
        // use crate::api;
        use super::super::{detect::Rule, state::Job};
        pub(crate) fn f(now: crate::model::Time) -> &'static str { "crate::api" }
        mod inner { use super::super::super::state::Job; }"#;
    assert_eq!(rules.breaches("engine/detect/judge.rs", allowed), [""; 0]);
}

#[test]
fn dispatch_never_reads_the_cluster() {
    for path in sources(&root().join("src/engine/dispatch")) {
        let module = ["crate", "engine", "dispatch", "file"].map(str::to_owned);
        let module = &module[..if path.ends_with("mod.rs") { 3 } else { 4 }];
        let named = paths(fs::read_to_string(&path).unwrap().parse().unwrap(), module, &[]);
        let mut of_state = named.iter().filter(|it| it.get(2).is_some_and(|name| name == "state"));
        assert!(of_state.all(|it| it[3] == "Timers"), "{path:?}");
    }
}
