use std::fs::File;
use std::path::Path;

use super::*;
use crate::nomad::{Capture, CaptureEntry, wire};

fn veil(meta_keys: &[&str]) -> Veil {
    Veil::new(meta_keys.iter().map(|&key| key.into()).collect()).unwrap()
}

fn batch(observations: Vec<Observation>) -> Batch {
    Batch { at: "2026-01-02T03:04:05.000000006Z".parse().unwrap(), observations, is_last: false }
}

/// The stored spec of a job with this password and meta.
fn spec(veil: &Veil, id: &str, password: &str, meta: Value) -> Value {
    let task = json!({"Name": "app", "Env": {"PASSWORD": password}});
    let job = json!({
        "ID": id, "Namespace": "default", "Meta": meta,
        "TaskGroups": [{"Name": "web", "Tasks": [task]}],
    });
    let frame = json!({"Index": 1, "Events": [{"Payload": {"Job": job}}]}).to_string();
    let line = batch(wire::decode_frame(frame.as_bytes()).unwrap().observations).encode(veil);
    line["observations"][0]["changed"]["object"]["job"]["spec"].clone()
}

#[test]
fn a_fingerprint_shows_a_change_within_one_job_and_capture_and_nothing_else() {
    let (veil, another) = (veil(&[]), veil(&[]));
    let of = |veil, job, password| {
        let spec = spec(veil, job, password, json!({}));
        spec["groups"][0]["tasks"][0]["fields"]["Env"].as_str().unwrap().to_owned()
    };
    let original = of(&veil, "shop", "1234");
    assert_eq!(original, of(&veil, "shop", "1234"));
    assert_ne!(original, of(&veil, "shop", "1235"));
    assert_ne!(original, of(&veil, "guess", "1234"));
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
    assert_eq!(spec(&veil(&["team"]), "shop", "", meta)["meta"], kept);
}

#[test]
fn every_recorded_observation_comes_back_as_it_was_but_for_what_is_veiled() {
    let unveiled = |batch: &Batch| {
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
    let (veil, mut compared) = (veil(&[]), 0);
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    for folder in recordings.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(file) = File::open(folder.join("stream.ndjson.gz")) else { continue };
        let mut capture = Capture::new(file).unwrap();
        while let Some(CaptureEntry::Frame { frame, .. }) = capture.next_entry().unwrap() {
            let before = batch(frame.observations);
            let after = Batch::decode(before.encode(&veil).to_string().as_bytes()).unwrap();
            assert_eq!(unveiled(&after), unveiled(&before), "{}", folder.display());
            compared += before.observations.len();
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
    assert_is_read_whole(include_str!("../../../tests/captures/version-1-every-name.ndjson"));
}

#[test]
fn every_name_of_version_2_is_still_read() {
    assert_is_read_whole(include_str!("../../../tests/captures/version-2-new-names.ndjson"));
}

fn assert_is_read_whole(text: &str) {
    let (header, batches) = text.split_once('\n').unwrap();
    let header = Header::decode(header.as_bytes()).unwrap().unwrap();
    assert_eq!((&*header.cluster, &*header.ui_url), ("east", "https://nomad.example.com"));
    let veil = Veil::new(header.meta_keys).unwrap();
    for line in batches.lines() {
        let written = Batch::decode(line.as_bytes()).unwrap().encode(&veil);
        assert!(keeps(&written, &serde_json::from_str(line).unwrap()), "{line}\n{written}");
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
        "observations: sight: reason: a name that this release does not know"
    );
}

#[test]
fn a_line_of_too_many_parts_is_refused_before_it_is_built() {
    for (part, count) in [("{},", 1_000_000), ("0,", 8_000_000)] {
        let line = format!(r#"{{"at":"2026-01-02T03:04:05Z","x":[{}0]}}"#, part.repeat(count));
        assert!(Batch::decode(line.as_bytes()).is_err_and(|why| why.contains("more than")));
    }
}
