//! The ledger as it is stored, and an engine that carries on from it.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::config::Config;
use crate::engine::{Engine, Event, Input, Settings, Start};
use crate::model::*;
use crate::runtime::{Executor, Observer};
use crate::store::{StateDirectory, format};

// Users have these on disk and in Nomad. Never regenerate them: add one for each new version.
const FILE_1: &str = include_str!("../../tests/ledgers/version-1.json");
const VARIABLE_1: &str = include_str!("../../tests/ledgers/version-1.base64");
const BUSY_1: &str = include_str!("../../tests/ledgers/version-1-digest.json");
const FILE_2: &str = include_str!("../../tests/ledgers/version-2.json");

/// `receiver kind key` of each notification.
#[derive(Default)]
struct Sent(Vec<String>);

impl Observer for Sent {
    fn observe(&mut self, event: &Event, _: Time) -> std::io::Result<()> {
        match event {
            Event::Notification {
                receiver,
                message: Message::Incidents { notifications, .. },
                ..
            } => self.0.extend(
                notifications.iter().map(|it| format!("{receiver} {:?} {}", it.kind, it.incident)),
            ),
            Event::Warning(warning) => panic!("{warning}"),
            _ => {}
        }
        Ok(())
    }
}

/// Later releases may add fields, and must keep every one that was stored.
fn assert_kept(stored: &Value, kept: &Value, path: &str) {
    match stored {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| {
            assert_kept(value, &kept[name], &format!("{path}.{name}"));
        }),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, value)| {
            assert_kept(value, &kept[index], &format!("{path}[{index}]"));
        }),
        _ => assert_eq!(stored, kept, "{path}"),
    }
}

/// All three fixtures hold the same state.
#[test]
fn every_released_ledger_opens_whole_repeats_nothing_and_resolves_under_its_keys() {
    let stored = &serde_json::from_str::<Value>(FILE_1).unwrap()["ledger"];
    let decode = |text: &str| format::decode(text.as_bytes()).unwrap().records;
    for records in [decode(FILE_1), format::unpack(VARIABLE_1.trim()).unwrap(), decode(FILE_2)] {
        let receiver = |name| {
            format!(
                "[[receivers]]\nname = '{name}'\nkind = 'webhook'\nurl = 'http://127.0.0.1:1'\n"
            )
        };
        let config = Config::from_text(&format!(
            "cluster = 'test'\n{}{}",
            receiver("hook"),
            receiver("pager")
        ))
        .unwrap();
        let settings = Settings { routes: config.routes(), ..config.engine() };
        let (mut ledger, now) =
            (Ledger::default(), "2027-01-15T09:20:01Z".parse::<Time>().unwrap());
        ledger.apply(&records);
        let kept = json!(ledger);
        assert_kept(&stored["accounts"]["to"], &kept["accounts/"]["to"], "accounts");
        assert_kept(
            &stored["accounts"]["recent"]["a0000024"],
            &kept["reported/a0000024"],
            "recent",
        );
        assert_eq!(ledger.reader().all::<Value>(Table::Conditions).len(), 2);
        let attempts = ledger.reader().all::<Value>(Table::Attempt);
        assert_kept(&stored["remediation"]["attempts"][0], &attempts[0].1, "attempt");

        let engine = Engine::new(settings, Start { ledger, ..Start::default() }, now);
        let mut executor = Executor::new(engine, Sent::default(), None);
        executor.handle(now, Input::Time).unwrap();
        let view = executor.view();
        for open in stored["findings"].as_array().unwrap() {
            let kept =
                view.findings().into_iter().find(|it| it.id.as_str() == open["finding"]["id"]);
            assert_kept(&open["finding"], &json!(kept), "finding");
        }
        let stall =
            view.findings().into_iter().find(|it| &*it.rule == "deployment_stalled").unwrap();
        assert_eq!(
            Vec::from_iter(stall.steps.0.iter().map(Step::mends)),
            [false, false, true, true]
        );
        assert_kept(&stored["silences"], &json!(view.silences()), "silences");
        assert_kept(&stored["remediation"]["halt"], &json!(view.halt()), "halt");
        assert_kept(&stored["remediation"]["trail"], &json!(Vec::from_iter(view.trail())), "trail");
        // Neither had acknowledged this one.
        let owed = std::mem::take(&mut executor.observer.0);
        assert_eq!(owed, ["hook Opened 83811528c9749545", "pager Opened 83811528c9749545"]);

        let empty = vec![
            Observation::ListingStarted,
            Observation::ListingFinished(ListIndexes::default()),
            Observation::Sight(Sight::Clear),
        ];
        executor.handle(now + Duration::from_mins(20), Input::Observations(empty)).unwrap();
        executor.observer.0.sort();
        let keys = ["83811528c9749545", "b37c03229b92bd42", "f2f8343eb46897ec"];
        let resolved = ["hook", "pager"].map(|to| keys.map(|key| format!("{to} Resolved {key}")));
        assert_eq!(executor.observer.0, resolved.concat());
    }
}

/// From a real cluster. It has a digest, a silenced page, a changed lead and a receiver that was down.
#[test]
fn a_busy_ledger_of_version_1_sends_what_was_owed_and_ends_every_page() {
    let receivers = [
        ("hook", "kind = 'webhook'"),
        ("slow", "kind = 'webhook'\nrate_limit = 2"),
        ("flaky", "kind = 'webhook'"),
        ("pd", "kind = 'pagerduty'\nrouting_key = 'key'"),
        ("chat", "kind = 'slack'"),
        ("team", "kind = 'webhook'\npicking = 'required'"),
    ];
    let table = |(name, keys)| {
        format!("[[receivers]]\nname = '{name}'\nurl = 'http://127.0.0.1:1'\n{keys}\n")
    };
    let config =
        Config::from_text(&format!("cluster = 'test'\n{}", receivers.map(table).concat())).unwrap();
    let start = Start {
        ledger: format::decode(BUSY_1.as_bytes()).unwrap().records.into(),
        ..Start::default()
    };
    let now = "2026-12-29T12:26:50Z".parse::<Time>().unwrap();
    let engine = Engine::new(Settings { routes: config.routes(), ..config.engine() }, start, now);
    let mut executor = Executor::new(engine, Sent::default(), None);
    executor.handle(now, Input::Time).unwrap();
    executor.observer.0.sort();
    let owed = [
        "flaky Opened 92b20dd08e96dca1",
        "flaky Resolved f190244f6321c61d",
        // It was told of one of its six.
        "slow Changed 9608361fa52a01f0",
        "slow Changed c91b50107d17c68c",
    ];
    assert_eq!(std::mem::take(&mut executor.observer.0), owed);

    let empty = vec![
        Observation::ListingStarted,
        Observation::ListingFinished(ListIndexes::default()),
        Observation::Sight(Sight::Clear),
    ];
    executor.handle(now, Input::Observations(empty)).unwrap();
    executor.handle(now + Duration::from_mins(2), Input::Time).unwrap();
    let ended = |to: &str| {
        let prefix = format!("{to} Resolved ");
        let mut keys = Vec::from_iter(
            executor.observer.0.iter().filter_map(|it| Some(&it.strip_prefix(&prefix)?[..4])),
        );
        keys.sort();
        keys.join(" ")
    };
    assert_eq!(["hook", "chat", "flaky"].map(ended), ["3123 4001 6c10 92b2 b67a c91b fcb7"; 3]);
    assert_eq!(
        ["pd", "slow", "team"].map(ended),
        ["3123 4001 6c10 b67a bc3d", "9608 c91b fcb7", "5130 b7ad d3c1"]
    );
    assert!(
        executor.observer.0.iter().all(|it| !it.contains("Opened")),
        "{:?}",
        executor.observer.0
    );
}

#[test]
fn a_directory_gives_back_what_was_saved_and_stays_near_its_size() {
    let scratch = tempfile::tempdir().unwrap();
    let size = |name| fs::metadata(scratch.path().join(name)).unwrap().len() as usize;
    let mut directory = StateDirectory::open(scratch.path(), "test".into()).unwrap();
    let (mut random, mut truth, mut appends) = (fastrand::Rng::with_seed(1), Ledger::default(), 0);
    for round in 0..200 {
        let mut changes = Changes::default();
        for _ in 0..10 {
            let record =
                (round < 100 || random.u8(..10) == 0).then(|| "x".repeat(random.usize(..1000)));
            changes.set(Table::Finding, &random.u8(..200).to_string(), record);
        }
        truth.apply(&changes);
        directory.save(&changes).unwrap();
        assert_eq!(json!(StateDirectory::read(scratch.path(), "test").unwrap()), json!(truth));
        assert!(size("ledger.json") + size("ledger.journal") < truth.size() * 2 + 12_000);
        appends += usize::from(size("ledger.journal") > 40);
    }
    assert!(appends > 100, "{appends}");
}

#[test]
fn only_the_journals_last_line_may_be_cut_short_and_an_old_journal_is_ignored() {
    let scratch = tempfile::tempdir().unwrap();
    let mut directory = StateDirectory::open(scratch.path(), "test".into()).unwrap();
    for name in ["first", "second", "third"] {
        let mut changes = Changes::default();
        changes.set(Table::Silence, name, Some("x".repeat(20_000)));
        directory.save(&changes).unwrap();
    }
    let path = scratch.path().join("ledger.journal");
    let journal = fs::read_to_string(&path).unwrap();
    let records_with = |journal: &str| {
        fs::write(&path, journal).unwrap();
        StateDirectory::read(scratch.path(), "test")
            .map(|it| it.unwrap().reader().all::<String>(Table::Silence).len())
    };
    assert_eq!(records_with(&journal).unwrap(), 3);
    assert_eq!(records_with(&journal[..journal.len() - 9]).unwrap(), 2);
    assert_eq!(records_with(&format!("0{journal}")).unwrap(), 1);
    let error = records_with(&journal.replacen('{', "", 1)).unwrap_err();
    assert!(error.to_string().contains("corrupt in ledger.journal"), "{error}");
}
