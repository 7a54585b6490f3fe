use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use serde_json::json;

use super::*;
use crate::nomad::{Capture, CaptureEntry, wire};

/// Between them they use every key and every name.
const SAMPLES: [&str; 3] = [
    include_str!("../../../tests/captures/version-1-every-name.ndjson"),
    include_str!("../../../tests/captures/version-2-new-names.ndjson"),
    include_str!("../../../tests/captures/version-3-new-names.ndjson"),
];

fn redactor(meta_keys: &[&str]) -> Redactor {
    Redactor::new(meta_keys.iter().map(|&key| key.into()).collect()).unwrap()
}

fn batch(observations: Vec<Observation>) -> Batch {
    Batch { at: "2026-01-02T03:04:05.000000006Z".parse().unwrap(), observations, is_last: false }
}

/// The stored spec of a job with this password and meta.
fn spec(redactor: &Redactor, id: &str, password: &str, meta: Value) -> Value {
    let task = json!({"Name": "app", "Env": {"PASSWORD": password}});
    let job = json!({
        "ID": id, "Namespace": "default", "Meta": meta,
        "TaskGroups": [{"Name": "web", "Tasks": [task]}],
    });
    let frame = json!({"Index": 1, "Events": [{"Payload": {"Job": job}}]}).to_string();
    let line =
        batch(wire::decode_frame(frame.as_bytes()).unwrap().observations).encode(redactor).unwrap();
    line["observations"][0]["changed"]["object"]["job"]["spec"].clone()
}

#[test]
fn a_fingerprint_shows_a_change_within_one_job_and_capture_and_nothing_else() {
    let (redactor, another) = (redactor(&[]), redactor(&[]));
    let of = |redactor, job, password| {
        let spec = spec(redactor, job, password, json!({}));
        spec["groups"][0]["tasks"][0]["fields"]["Env"].as_str().unwrap().to_owned()
    };
    let original = of(&redactor, "shop", "1234");
    assert_eq!(original, of(&redactor, "shop", "1234"));
    assert_ne!(original, of(&redactor, "shop", "1235"));
    assert_ne!(original, of(&redactor, "guess", "1234"));
    assert_ne!(original, of(&another, "shop", "1234"));
}

#[test]
fn meta_is_left_out_unless_asked_for_or_a_valid_setting() {
    let meta = json!({
        "team": "payments",
        "password": "hunter2",
        "watchdog_job_down": "5m",
        "watchdog_token": "hunter2",
        "watchdog_job_degraded": "hunter2",
        "watchdog_receivers": "oncall, https://hooks.example/hunter2, https://a.example/b, a.example/b",
    });
    let kept = json!({
        "team": "payments",
        "watchdog_job_down": "5m",
        "watchdog_token": "[withheld]",
        "watchdog_job_degraded": "[withheld]",
        "watchdog_receivers": "oncall,[withheld],[withheld],[withheld]",
    });
    assert_eq!(spec(&redactor(&["team"]), "shop", "", meta)["meta"], kept);
}

#[test]
fn every_recorded_observation_comes_back_as_it_was_but_for_what_is_redacted() {
    let unredacted = |batch: &Batch| {
        let mut text = format!("{batch:?}");
        for (start, end) in [("Fingerprints(", "]"), ("meta: {", "}, "), ("computed_class: ", ",")]
        {
            let mut parts = text.split(start);
            let first = parts.next();
            let rests = parts.map(|part| part.split_once(end).unwrap().1);
            text = first.into_iter().chain(rests).collect();
        }
        text
    };
    let (redactor, mut compared) = (redactor(&[]), 0);
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    for folder in recordings.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(file) = File::open(folder.join("stream.ndjson.gz")) else { continue };
        let mut capture = Capture::new(file).unwrap();
        while let Some(CaptureEntry::Frame { frame, .. }) = capture.next_entry().unwrap() {
            compared += frame.observations.len();
            let before = batch(frame.observations);
            let expected = unredacted(&before);
            let line = before.encode(&redactor).unwrap().to_string();
            let after = Batch::decode(line.as_bytes()).unwrap();
            assert_eq!(unredacted(&after), expected, "{}", folder.display());
        }
    }
    assert!(compared > 3000, "{compared}");
}

/// Whether `written` has all that `old` has. Hashes are keyed anew, so only their presence counts.
fn keeps(written: &Value, old: &Value) -> bool {
    match old {
        Value::Object(old) => old.iter().all(|(key, old)| keeps(&written[key], old)),
        Value::Array(old) => old.iter().enumerate().all(|(at, old)| keeps(&written[at], old)),
        Value::String(hash) if hash == "0123456789abcdef" => written.is_string(),
        _ => written == old,
    }
}

#[test]
fn every_name_of_version_1_is_still_read() {
    assert_is_read_whole(SAMPLES[0]);
}

#[test]
fn every_name_of_version_2_is_still_read() {
    assert_is_read_whole(SAMPLES[1]);
}

#[test]
fn every_name_of_version_3_is_still_read() {
    assert_is_read_whole(SAMPLES[2]);
}

fn assert_is_read_whole(text: &str) {
    let (header, batches) = text.split_once('\n').unwrap();
    let header = Header::decode(header.as_bytes()).unwrap().unwrap();
    assert_eq!((&*header.cluster, &*header.ui_url), ("east", "https://nomad.example.com"));
    let redactor = Redactor::new(header.meta_keys).unwrap();
    for line in batches.lines() {
        let written = Batch::decode(line.as_bytes()).unwrap().encode(&redactor).unwrap();
        assert!(keeps(&written, &serde_json::from_str(line).unwrap()), "{line}\n{written}");
    }
}

fn sample_lines() -> impl Iterator<Item = Value> {
    let lines = SAMPLES.into_iter().flat_map(|sample| sample.lines().skip(1));
    lines.map(|line| serde_json::from_str(line).unwrap())
}

/// The JSON pointer to each value inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(entries) => entries.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    for (key, child) in children {
        found.push(format!("/{key}"));
        found.extend(pointers(child).iter().map(|rest| format!("/{key}{rest}")));
    }
    found
}

fn replaced(line: &Value, pointer: &str, value: Value) -> Value {
    let mut line = line.clone();
    *line.pointer_mut(pointer).unwrap() = value;
    line
}

const UNREVIEWED: &str = "would be written to captures. Have the redactor take out any secret, \
                          then add a sample to tests/captures and to SAMPLES";

#[test]
fn no_key_is_written_that_the_samples_lack() {
    let keys = |line: &Value| {
        let key =
            |pointer: String| pointer.replace(char::is_numeric, "").replace("/listed", "/changed");
        pointers(line).into_iter().map(key)
    };
    let known: BTreeSet<String> = sample_lines().flat_map(|line| keys(&line)).collect();
    for line in sample_lines() {
        // With its nulls, so that a field shows even when it is not set.
        let written = json!(Batch::deserialize(line).unwrap());
        for key in keys(&written) {
            assert!(known.contains(&key), "{key} {UNREVIEWED}");
        }
    }
}

#[test]
fn no_variant_is_written_that_the_samples_lack() {
    // serde refuses an unknown variant with a list of the enum's own.
    let mut used = BTreeMap::<String, BTreeSet<String>>::new();
    for line in sample_lines() {
        for pointer in pointers(&line) {
            let Err(error) = Batch::deserialize(replaced(&line, &pointer, json!("?"))) else {
                continue;
            };
            let error = error.to_string();
            let Some(variants) = error.strip_prefix("unknown variant `?`") else { continue };
            let value = line.pointer(&pointer).unwrap();
            let name = value.as_str().or_else(|| Some(value.as_object()?.keys().next()?));
            used.entry(variants.into()).or_default().insert(name.unwrap().into());
        }
    }
    assert!(used.len() >= 18, "{used:#?}");
    for (variants, used) in used {
        for variant in variants.split('`').skip(1).step_by(2) {
            assert!(used.contains(variant), "{variant}, beside {used:?}, {UNREVIEWED}");
        }
    }
}

#[test]
fn a_node_shows_neither_its_meta_nor_the_hash_of_it() {
    let sample = SAMPLES[1].lines().last().unwrap();
    let line = Batch::decode(sample.as_bytes()).unwrap().encode(&redactor(&[])).unwrap();
    for secret in ["team", "payments", "0123456789abcdef"] {
        assert!(sample.contains(secret) && !line.to_string().contains(secret), "{line}");
    }
}

#[test]
fn what_is_not_set_is_not_written() {
    let rewritten = |line: &Value| {
        Batch::decode(line.to_string().as_bytes()).unwrap().encode(&redactor(&[])).unwrap()
    };
    for line in sample_lines() {
        assert!(!rewritten(&line).to_string().contains("null"), "{line}");
    }
    for (place, name) in [("allocation/desire", "evict"), ("node/last_drain/by", "operator")] {
        let pointer = format!("/observations/0/changed/object/{place}");
        let line = sample_lines().find(|line| line.pointer(&pointer).is_some()).unwrap();
        let written = rewritten(&replaced(&line, &pointer, json!(name)));
        assert_eq!(written.pointer(&pointer).unwrap(), name);
    }
}

#[test]
fn a_null_reads_as_an_absent_key() {
    for line in sample_lines() {
        for pointer in pointers(&line) {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            let mut without = line.clone();
            let Value::Object(entries) = without.pointer_mut(parent).unwrap() else { continue };
            let old = entries.remove(key).unwrap();
            let read = |line: Value| format!("{:?}", Batch::decode(line.to_string().as_bytes()));
            let absent = read(without);
            assert_eq!(read(replaced(&line, &pointer, Value::Null)), absent, "{pointer}");
            let is_optional = old.is_boolean() || old.is_array() || key.ends_with("_at");
            assert!(!is_optional || absent.starts_with("Ok"), "{pointer}: {absent}");
        }
    }
}

#[test]
fn a_damaged_line_is_located_without_being_quoted() {
    let line = json!({
        "at": "2026-01-02T03:04:05Z",
        "observations": [{"sight": {"blind": {"reason": "hunter2"}}}],
    });
    assert_eq!(
        Batch::decode(line.to_string().as_bytes()).unwrap_err(),
        "observations[0].sight.blind.reason: a name that this release does not know"
    );
    for line in sample_lines() {
        for pointer in pointers(&line) {
            for wrong in [json!("hunter2, expected hunter2"), json!(["hunter2"]), json!(-4242)] {
                let damaged = replaced(&line, &pointer, wrong).to_string();
                let why = Batch::decode(damaged.as_bytes()).err().unwrap_or_default();
                assert!(!why.contains("hunter2") && !why.contains("4242"), "{pointer}: {why}");
            }
        }
    }
}

#[test]
fn a_line_of_too_many_parts_is_refused_before_it_is_built() {
    for (part, count) in [("{},", 1_000_000), ("0,", 8_000_000)] {
        let line = format!(r#"{{"at":"2026-01-02T03:04:05Z","x":[{}0]}}"#, part.repeat(count));
        assert!(Batch::decode(line.as_bytes()).is_err_and(|why| why.contains("more than")));
    }
}
