//! What the programs in `fuzz/` run. Each takes any bytes, and panics only on a fault of ours.
//!
//! What a parser accepts is also put to use, since odd values do their harm later.

mod playback;
#[cfg(test)]
mod tests;

use std::io::Cursor;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::json;

use self::playback::{Playback, start};
use crate::config::Config;
use crate::engine::{Command, Input, Matchers, Silence, Start};
use crate::model::text::{printable, redact, truncate};
use crate::model::{Elapsed, JobKey, Ledger, Schedule, Time, parse_duration};
use crate::nomad::fuzzing::allocation_with_event;
pub use crate::nomad::fuzzing::{frame, json, lines, page};
use crate::nomad::{Address, Capture};
use crate::store::format;

const SECRET: &str = "hunter2";

/// A raw stream or a recording, with the engine behind it.
pub fn capture(data: &[u8]) {
    let Ok(capture) = Capture::new(Cursor::new(data.to_vec())) else { return };
    let mut playback = match capture.header() {
        Some(header) => Playback::new(playback::settings(), Start::default(), header.started_at),
        None => Playback::of_raw_stream(playback::settings()),
    };
    playback.play(capture);
    playback.finish();
}

/// The first line is the event's type, and the rest its message.
pub fn task_event(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (kind, message) = text.split_once('\n').unwrap_or(("Driver Failure", &text));
    allocation_with_event(kind, message);
    assert!(redact(message).chars().count() <= 300);
    assert!(truncate(message, 7).chars().count() <= 7);
    assert!(!printable(message).contains(char::is_control));

    // Whatever text surrounds a login, and whatever the event, the login must go.
    let message = format!("{message} https://me:{SECRET}@host/ {message}");
    if !text.contains(SECRET) {
        assert!(!redact(&message).contains(SECRET));
        for kind in ["Driver Failure", "Alloc Unhealthy", "Template", "Killing"] {
            assert!(!format!("{:?}", allocation_with_event(kind, &message)).contains(SECRET));
        }
    }
}

/// A duration, an instant, Unix seconds, or a child job's ID.
pub fn times(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(duration) = parse_duration(&text) {
        assert!(start() - duration <= start() && start() <= start() + duration);
        assert!(duration.as_secs() == 0 || parse_duration(&Elapsed(duration).to_string()).is_ok());
    }
    let child = JobKey::new("default", &text);
    assert!(text.starts_with(&*child.family().id));
    let instants = [
        text.parse().ok(),
        text.parse().ok().and_then(Time::from_unix_seconds),
        child.launched_at(),
    ];
    for time in instants.into_iter().flatten() {
        // The ledger must open whatever was written to it.
        let stored: Time = serde_json::from_value(json!(time)).unwrap();
        assert!(time.since(stored) <= Duration::from_millis(1));
    }
}

/// A `key=value` per line, as the meta of a job in trouble.
pub fn job_meta(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let entry = |(key, value): (&str, &str)| (format!("watchdog_{key}"), value.into());
    let meta = text.lines().filter_map(|line| line.split_once('=')).map(entry).collect();
    let mut playback = Playback::of_raw_stream(playback::settings());
    playback.make_trouble(meta);
    playback.finish();
}

/// A time zone, and a cron expression on each further line.
pub fn schedule(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let mut lines = text.lines();
    let zone = lines.next().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC);
    let expressions: Vec<String> = lines.map(String::from).collect();
    let Some(schedule) = Schedule::new(&expressions, zone, false) else { return };
    let mut time = start();
    for _ in 0..3 {
        let Some(next) = schedule.next_after(time) else { break };
        assert!(next > time);
        time = next;
    }
}

/// Leaves secrets unread, since the input could name any file for them.
pub fn config(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    _ = text.parse::<Address>();
    let Ok(config) = Config::from_text(text) else { return };
    _ = (config.feed(), config.ha_if_enabled(), config.meta_keys().count());
    let mut playback = Playback::of_raw_stream(playback::settings_of(&config));
    playback.make_trouble(Default::default());
    playback.finish();
}

/// In either of its stored forms.
pub fn ledger(data: &[u8]) {
    let unpacked = |_| format::unpack(String::from_utf8_lossy(data).trim());
    let Ok(records) = format::decode(data).map(|it| it.records).or_else(unpacked) else { return };
    let mut ledger = Ledger::default();
    ledger.apply(&records);
    let mut playback =
        Playback::new(playback::settings(), Start { ledger, ..Start::default() }, start());
    playback.make_trouble(Default::default());
    playback.finish();
}

/// A silence's matchers, as the API takes them.
pub fn matchers(data: &[u8]) {
    let Ok(matchers) = serde_json::from_slice::<Matchers>(data) else { return };
    _ = matchers.mistake();
    assert_eq!(serde_json::from_value::<Matchers>(json!(matchers)).unwrap(), matchers);
    let mut playback = Playback::of_raw_stream(playback::settings());
    let silence = Silence {
        id: "silence".into(),
        matchers,
        comment: String::new(),
        created_by: None,
        starts_at: start(),
        ends_at: Some(start() + Duration::from_mins(5)),
        until_resolved: false,
        incident: None,
    };
    playback.handle(start(), Input::Command(0, Command::AddSilence(silence.into())));
    playback.make_trouble(Default::default());
    playback.finish();
}
