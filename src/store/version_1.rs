//! Turns a ledger of version 1, which was one JSON document, into records.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::format::{Stored, VERSION};
use crate::model::{Changes, Name, Step, Table, content_name};

type Object = Map<String, Value>;

#[derive(Deserialize)]
struct Document {
    ledger: Ledger,
}

#[derive(Deserialize)]
struct Ledger {
    cluster: Name,
    accounts: Object,
    findings: Vec<Object>,
    conditions: Vec<(Value, Value)>,
    silences: Vec<Value>,
    receivers: Object,
    #[serde(default)]
    remediation: Value,
    #[serde(default)]
    traces: Value,
}

pub fn migrate(bytes: &[u8]) -> serde_json::Result<Stored> {
    let Document { mut ledger } = serde_json::from_slice(bytes)?;
    let mut records = Changes::default();
    let mut add = |table, name: &str, record: &Value| {
        records.set(table, name, Some(record).filter(|it| !it.is_null()))
    };

    let recent = ledger.accounts.remove("recent").unwrap_or_default();
    add(Table::Accounts, "", &ledger.accounts.into());
    entries(&recent).for_each(|(id, reported)| add(Table::Reported, id, reported));
    for mut open in ledger.findings {
        let finding = finding(&open.remove("finding").unwrap_or_default());
        open.insert("finding".into(), finding.clone());
        add(Table::Finding, text(&finding["id"]), &open.into());
    }
    for (subject, conditions) in ledger.conditions {
        add(Table::Conditions, &content_name(&subject), &json!([subject, conditions]));
    }
    ledger.silences.iter().for_each(|silence| add(Table::Silence, text(&silence["id"]), silence));
    for (receiver, outbox) in &ledger.receivers {
        add(Table::Changes, receiver, &outbox["changes"]);
        for (key, thread) in entries(&outbox["threads"]) {
            let record = alert(thread, |name, report| add(Table::Report, name, report));
            add(Table::Alert, &format!("{receiver}/{key}"), &record);
        }
    }
    add(Table::Halt, "", &ledger.remediation["halt"]);
    items(&ledger.remediation["attempts"])
        .for_each(|it| add(Table::Attempt, &content_name(it), it));
    for (number, decision) in items(&ledger.remediation["trail"]).enumerate() {
        add(Table::Decision, &number.to_string(), &json!([number, decision]));
    }
    add(Table::Traced, "", &ledger.traces["seen_to"]);
    for traced in items(&ledger.traces["deployments"]) {
        let renamed = [
            ("events", traced[1]["moments"].clone()),
            ("dropped_events", traced[1]["dropped_moments"].clone()),
        ];
        add(Table::Trace, text(&traced[1]["id"]), &json!([traced[0], with(&traced[1], renamed)]));
    }
    Ok(Stored { version: VERSION, cluster: Some(ledger.cluster), generation: None, records })
}

fn alert(thread: &Value, mut add_report: impl FnMut(&str, &Value)) -> Value {
    let mut report = |old: &Value, weight: &Value, nodes: &Value| {
        let report = json!({ "finding": finding(old), "weight": weight.as_u64().unwrap_or(0), "nodes": nodes.as_u64().unwrap_or(0) });
        let name = content_name(&report);
        add_report(&name, &report);
        Value::from(name)
    };
    let (latest, told) = (&thread["latest"], &thread["told"]);
    let told = told.as_object().map(|_| {
        let account = &told["account"];
        let own = report(&account["finding"], &account["weight"], &account["nodes"]);
        let former =
            items(&told["former"]).map(|it| report(it, &Value::Null, &Value::Null)).collect();
        with(told, [("report", own), ("former", former), ("account", Value::Null)])
    });
    let is_live = thread["ended_at"].is_null()
        && thread["is_muted"] != true
        && latest["finding"]["rule"] != "digest";
    let own = (!is_live).then(|| report(&latest["finding"], &latest["weight"], &latest["nodes"]));
    let flag = |name| (name, json!(thread[name] == true));
    with(
        thread,
        [
            ("report", own.into()),
            ("told", told.into()),
            ("latest", Value::Null),
            flag("was_offered"),
            flag("is_muted"),
            flag("is_flapping"),
        ],
    )
}

/// Its words were plain text, and its steps bare commands.
fn finding(old: &Value) -> Value {
    const LOOKS: [&str; 7] = ["status", "logs", "history", "allocs", "members", "list", "raft"];
    let step =
        |command: &str| match command.split(' ').nth(2).is_none_or(|verb| LOOKS.contains(&verb)) {
            true => json!(Step::look(command)),
            false => json!(Step::mend(command.into(), "changes the cluster")),
        };
    let steps = old
        .get("steps")
        .cloned()
        .unwrap_or_else(|| items(&old["next_steps"]).map(text).map(step).collect());
    let evidence = items(&old["evidence"]).map(|line| json!({ "note": [line] })).collect();
    with(old, [("summary", json!([old["summary"]])), ("evidence", evidence), ("steps", steps)])
}

fn with<const N: usize>(object: &Value, fields: [(&str, Value); N]) -> Value {
    let mut object = object.as_object().cloned().unwrap_or_default();
    object.extend(fields.map(|(name, value)| (name.into(), value)));
    object.into()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
