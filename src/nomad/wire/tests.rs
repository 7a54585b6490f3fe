use serde_json::{Value, json};

use super::*;
use crate::model::{Fingerprints, JobSpec, Requester, TaskEventKind};

fn frame(index: u64, events: Value) -> Frame {
    decode_frame(json!({ "Index": index, "Events": events }).to_string().as_bytes()).unwrap()
}

fn job_event(kind: &str, modify_index: u64) -> Value {
    json!({ "Type": kind, "Payload": { "Job": { "ID": "shop", "Namespace": "default", "ModifyIndex": modify_index } } })
}

fn task_fields(task: &str) -> Fingerprints {
    let job = format!(
        r#"{{"ID":"j","Namespace":"n","TaskGroups":[{{"Name":"g","Tasks":[{{"Name":"t",{task}}}]}}]}}"#
    );
    let Ok((_, Object::Job(job))) = decode_object(Topic::Job, job.as_bytes()) else {
        panic!("not a job")
    };
    let spec: &JobSpec = job.spec.as_ref().unwrap();
    spec.groups[0].tasks[0].fields.clone()
}

fn task_event(event: Value) -> Option<TaskEventKind> {
    let text = event.to_string();
    serde_json::from_str::<task_event::Event<'_>>(&text).unwrap().reduce().map(|event| event.kind)
}

#[test]
fn a_bad_event_and_an_unknown_topic_cost_the_frame_nothing_else() {
    let bad = json!({ "Payload": { "Allocation": { "ID": "a", "CreateIndex": "hunter2" } } });
    let unknown = json!({ "Topic": "Variable", "Payload": { "Variable": { "Path": "x" } } });
    let frame = frame(5, json!([bad, unknown, job_event("JobRegistered", 5)]));
    assert_eq!((frame.observations.len(), frame.malformed.len()), (1, 1));
    assert!(!frame.malformed[0].to_string().contains("hunter2"));
}

#[test]
fn only_an_empty_object_is_a_heartbeat() {
    assert_eq!(decode_frame(b"{ }\r").unwrap().index, None);
    for other in [
        r#"{"Name":"x"}"#,
        "[]",
        "[1,[]]",
        "null",
        "event dropped from buffer",
        r#"{"Index":1,"Ev"#,
    ] {
        assert!(decode_frame(other.as_bytes()).is_err(), "{other}");
    }
}

#[test]
fn a_purge_is_told_from_a_stop_by_the_jobs_untouched_index() {
    let is_deletion = |event| {
        matches!(frame(9, json!([event])).observations[..], [Observation::JobDeleted { .. }])
    };
    assert!(is_deletion(job_event("JobDeregistered", 4)));
    assert!(is_deletion(job_event("JobBatchDeregistered", 4)));
    assert!(!is_deletion(job_event("JobDeregistered", 9)));
    assert!(!is_deletion(job_event("PlanResult", 4)));
}

#[test]
fn fingerprints_ignore_how_nomad_happens_to_write_a_value() {
    assert_eq!(
        task_fields(r#""Env":{"A":"1","B":"2"},"Meta":null,"Config":{"n":1}"#),
        task_fields(r#""Config":{"n":1.0},"Meta":{},"Templates":[],"Env":{"B":"2","A":"\u0031"}"#),
    );
}

#[test]
fn fingerprints_notice_every_real_change() {
    for (before, after) in [
        (r#""Env":{"A":"1","B":"2"}"#, r#""Env":{"A":"2","B":"1"}"#),
        (r#""Env":{"A":"1"}"#, r#""Env":{"A":"1","B":""}"#),
        (r#""Config":{"args":["a","b"]}"#, r#""Config":{"args":["b","a"]}"#),
        (r#""Config":{"image":"x"}"#, r#""Config":{"image":"x","args":[]}"#),
        (r#""Leader":false"#, r#""Leader":true"#),
    ] {
        assert_eq!(
            task_fields(before).differences(&task_fields(after)).count(),
            1,
            "{before} -> {after}"
        );
    }
}

#[test]
fn a_vault_token_and_a_confirmed_out_of_memory_kill_are_recognised() {
    let vault =
        json!({ "Type": "Restart Signaled", "DisplayMessage": "Vault: new Vault token acquired" });
    assert_eq!(task_event(vault), Some(TaskEventKind::RestartSignaled(Requester::Vault)));
    let killed =
        json!({ "Type": "Terminated", "ExitCode": 137, "Details": { "oom_killed": "true" } });
    assert!(matches!(task_event(killed), Some(TaskEventKind::Exited(exit)) if exit.out_of_memory));
}

#[test]
fn task_errors_lose_their_secrets_on_the_way_in() {
    for event in [
        json!({ "Type": "Failed Artifact Download", "DisplayMessage": "cannot get \"https://u:hunter2@host\"" }),
        json!({ "Type": "Killing", "FailsTask": true, "DisplayMessage": "Template failed: at <hunter2>" }),
    ] {
        assert!(!format!("{:?}", task_event(event).unwrap()).contains("hunter2"));
    }
}

#[test]
fn a_bad_item_costs_a_list_nothing_else() {
    let page =
        decode_page(Topic::Node, br#"[{"ID":7},{"ID":"n","Status":"hibernating"}]"#).unwrap();
    assert_eq!((page.objects.len(), page.malformed.len()), (1, 1));
}
