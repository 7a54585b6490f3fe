use serde_json::{Value, json};

use super::*;
use crate::model::{Fingerprints, JobSpec, Observation, TaskEventKind};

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
    json::read::<task_event::Event<'_>>(&text).unwrap().reduce().map(|event| event.kind)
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
fn a_null_beside_an_events_object_does_not_take_its_place() {
    for sibling in ["Allocation", "Deployment", "Job", "Node"] {
        let payload = format!(
            r#""Payload":{{"Job":{},"{sibling}":null}}"#,
            job_event("", 7)["Payload"]["Job"]
        );
        let text = format!(r#"{{"Index":7,"Events":[{{"Type":"JobRegistered",{payload}}}]}}"#);
        assert_eq!(decode_frame(text.as_bytes()).unwrap().observations.len(), 1, "{sibling}");
    }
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

/// The fields that differ between two versions of a job that have one group each.
fn group_differences(before: &Value, after: &Value) -> Vec<String> {
    let fields = |group: &Value| {
        let job = json!({ "ID": "j", "Namespace": "n", "TaskGroups": [group] }).to_string();
        let Ok((_, Object::Job(job))) = decode_object(Topic::Job, job.as_bytes()) else {
            panic!("not a job")
        };
        job.spec.unwrap().groups[0].fields.clone()
    };
    fields(before).differences(&fields(after)).map(String::from).collect()
}

#[test]
fn what_a_server_writes_into_a_scaling_block_is_no_change() {
    let before = json!({ "Name": "g", "Scaling": {
        "ID": "a", "Target": null, "Enabled": true, "CreateIndex": 7, "ModifyIndex": 7,
        "Min": 1, "Max": 5, "Policy": { "ID": "a", "Target": 70 },
    }});
    for (place, is_change) in [
        ("ID", false),
        ("Target", false),
        ("Enabled", false),
        ("CreateIndex", false),
        ("ModifyIndex", false),
        ("Min", true),
        ("Max", true),
        ("Policy/ID", true),
        ("Policy/Target", true),
    ] {
        let mut after = before.clone();
        *after["Scaling"].pointer_mut(&format!("/{place}")).unwrap() = json!(0);
        assert_eq!(group_differences(&before, &after) == ["Scaling"], is_change, "{place}");
    }
    assert_eq!(group_differences(&before, &json!({ "Name": "g", "Scaling": null })), ["Scaling"]);
    let policy = |index| task_fields(&format!(r#""ScalingPolicies":[{{"ModifyIndex":{index}}}]"#));
    assert_eq!(policy(0), policy(7));
}

#[test]
fn the_order_of_constraints_is_no_change() {
    let group = |targets: [&str; 2]| json!({ "Name": "g", "Constraints": targets.map(|it| json!({ "LTarget": it })) });
    assert_eq!(group_differences(&group(["a", "b"]), &group(["b", "a"])), [""; 0]);
    assert_eq!(group_differences(&group(["a", "b"]), &group(["a", "c"])), ["Constraints"]);
}

#[test]
fn the_form_of_a_dispatched_payload_is_no_change() {
    let fields = |payload: &str| {
        let job = json!({ "ID": "j", "Namespace": "n", "TaskGroups": [], "Payload": payload });
        let Ok((_, Object::Job(job))) = decode_object(Topic::Job, job.to_string().as_bytes())
        else {
            panic!("not a job")
        };
        job.spec.unwrap().fields.clone()
    };
    assert_eq!(fields("aGk="), fields("AgRoaQ=="));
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

/// One real event of each topic.
const EVENTS: &str = include_str!("../../../tests/seeds/frame/each-topic");

/// The JSON pointer of every value inside `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.replace('/', "~1"), value)).collect()
        }
        Value::Array(items) => (0..).map(|index: u32| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = inner.iter().flat_map(|(key, value)| pointers(value, &format!("{at}/{key}")));
    below.chain([at.into()]).collect()
}

#[test]
fn no_value_of_any_type_in_any_place_costs_more_than_its_own_event() {
    let real: Value = serde_json::from_str(EVENTS).unwrap();
    let names = ["", "/Payload", "/Payload/Allocation"].map(String::from).into_iter().chain(
        ["ID", "Namespace", "JobID", "TaskGroup"].map(|key| format!("/Payload/Allocation/{key}")),
    );
    let names: Vec<String> = names.collect();
    for event in real["Events"].as_array().unwrap() {
        for pointer in pointers(event, "") {
            for odd in [json!(null), json!("hunter2"), json!(-1.5), json!([[1]]), json!({"a": {}})]
            {
                let mut event = event.clone();
                let is_kept = event["Topic"] == "Allocation" && !names.contains(&pointer);
                *event.pointer_mut(&pointer).unwrap() = odd;
                let frame = frame(5, json!([event, job_event("JobRegistered", 5)]));
                assert!(frame.observations.len() > is_kept.into(), "{pointer}");
                assert!(frame.malformed.len() <= 1, "{pointer}");
                assert!(!format!("{:?}", frame.malformed).contains("hunter2"), "{pointer}");
            }
        }
    }
}

#[test]
fn null_is_empty_and_a_wrong_type_is_named() {
    let node = |fields: &str| {
        let node = format!(r#"{{"ID":"n","Status":"ready",{fields}}}"#);
        decode_object(Topic::Node, node.as_bytes()).map(drop).map_err(|fault| fault.to_string())
    };
    assert_eq!(node(r#""Name":null,"Drain":null,"ModifyIndex":null"#), Ok(()));
    assert_eq!(node(r#""Meta":{"a":1},"Events":"none","Drivers":[],"LastDrain":0"#), Ok(()));
    assert_eq!(node(r#""Drain":"yes""#), Err("Drain has the wrong type".into()));
    assert_eq!(node(r#""ModifyIndex":1e99"#), Err("ModifyIndex has the wrong type".into()));
}

#[test]
fn an_object_past_a_limit_is_refused_alone() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for (field, value, refusal) in [
        ("New", nested(128), None),
        ("New", nested(129), Some("a value nested more than 128 deep")),
        ("New", nested(1_000_000), Some("a value nested more than 128 deep")),
        ("JobSummary", nested(1_000_000), None),
        (
            "TaskGroups",
            format!("[{}0]", "0,".repeat(1_000_000)),
            Some("an object with more than 1000000 items"),
        ),
    ] {
        let job = r#"{"ID":"j","Namespace":"n""#;
        let list = format!(r#"[{job},"{field}":{value}}},{job}}}]"#);
        let page = decode_page(Topic::Job, list.as_bytes()).unwrap();
        assert_eq!(page.malformed.first().map(Malformed::to_string).as_deref(), refusal);
        assert_eq!(page.objects.len() + page.malformed.len(), 2);
    }
}

#[test]
fn an_answer_that_is_no_list_or_is_cut_short_is_not_taken_for_an_empty_one() {
    for body in ["", "{}", "\"ok\"", "<html>", "[{}", "[{\"ID\":\"]", "[] []"] {
        assert!(decode_page(Topic::Node, body.as_bytes()).is_err(), "{body}");
    }
    assert!(decode_page(Topic::Node, b"null\n").unwrap().objects.is_empty());
}

#[test]
fn an_odd_namespace_hides_no_other() {
    let names = decode_namespaces(br#"[{"Name":7},null,3,{"Name":"shop","Quota":{}}]"#);
    assert_eq!(names.unwrap(), ["shop"]);
}

#[test]
fn listed_objects_share_their_names() {
    let stub = r#"{"ID":"a","Namespace":"n","JobID":"j","TaskGroup":"g"}"#;
    let page = decode_page(Topic::Allocation, format!("[{stub},{stub}]").as_bytes()).unwrap();
    let id = |position: usize| &page.objects[position].1.job().unwrap().id;
    assert!(std::sync::Arc::ptr_eq(id(0), id(1)));
}

#[test]
fn nodes_are_of_one_class_unless_a_constraint_or_a_device_could_tell_them_apart() {
    let class = |pointer: &str, value: Value| {
        let mut node = json!({
            "ID": "n", "Status": "ready", "StatusUpdatedAt": 1, "Datacenter": "dc1", "NodePool": "a",
            "NodeClass": "", "Meta": {"rack": "a", "unique.serial": "1"},
            "NodeResources": {"Devices": null},
            "Attributes": {
                "kernel.name": "linux", "os.signals": "SIGHUP,SIGINT", "unique.hostname": "a",
                "nomad.advertise.address": "10.0.0.1", "consul.dns.addr": "10.0.0.1",
            },
        });
        *node.pointer_mut(pointer).unwrap() = value;
        let Ok((_, Object::Node(node))) = decode_object(Topic::Node, node.to_string().as_bytes())
        else {
            panic!("not a node")
        };
        node.detail.unwrap().computed_class.clone()
    };
    let usual = class("/ID", "other".into());
    for own in ["os.signals", "unique.hostname", "nomad.advertise.address", "consul.dns.addr"] {
        assert_eq!(class(&format!("/Attributes/{own}"), "b".into()), usual, "{own}");
    }
    assert_eq!(class("/Meta/unique.serial", "2".into()), usual);
    for field in ["/Datacenter", "/NodePool", "/NodeClass", "/Meta/rack", "/Attributes/kernel.name"]
    {
        assert_ne!(class(field, "b".into()), usual, "{field}");
    }
    assert_ne!(class("/NodeResources/Devices", json!([{"Vendor": "v", "Name": "gpu"}])), usual);
}

#[test]
fn a_schedule_that_is_on_and_not_understood_is_told_from_none() {
    for (spec, zone, is_on, expected) in [
        ("@daily", "UTC", true, (true, false)),
        ("@daily", "Mars/Olympus", true, (false, true)),
        ("@fortnightly", "UTC", true, (false, true)),
        ("@fortnightly", "UTC", false, (false, false)),
    ] {
        let periodic = json!({ "Enabled": is_on, "Spec": spec, "TimeZone": zone });
        let job = json!({ "ID": "j", "Namespace": "n", "TaskGroups": [], "Periodic": periodic });
        let Ok((_, Object::Job(job))) = decode_object(Topic::Job, job.to_string().as_bytes())
        else {
            panic!("not a job")
        };
        let read = job.spec.unwrap();
        assert_eq!((read.schedule.is_some(), read.has_unreadable_schedule), expected, "{periodic}");
    }
}

#[test]
fn a_run_that_was_killed_for_taking_too_long_is_told_by_its_description() {
    for (description, expected) in
        [("allocation exceeded max_run_duration", true), ("All tasks have completed", false)]
    {
        let allocation = json!({
            "ID": "a", "Namespace": "n", "JobID": "j", "TaskGroup": "g",
            "ClientStatus": "complete", "ClientDescription": description,
        });
        let Ok((_, Object::Allocation(read))) =
            decode_object(Topic::Allocation, allocation.to_string().as_bytes())
        else {
            panic!("not an allocation")
        };
        assert_eq!(read.timed_out, expected);
    }
}
