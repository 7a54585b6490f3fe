//! Takes templates from what real agents sent. Each keeps its size and shape, and gets holes for
//! its identity, indexes and times.

use std::{collections::BTreeMap, fs::File, io::read_to_string, sync::LazyLock};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::{
    support::{objects::long_ago, repository},
    template::Template,
};

/// 159 s of a busy cluster on Nomad 1.11.3.
pub const CHURN: &str = "benches/scale/churn.ndjson.gz";
const CRASH: &str = "tests/recordings/crash-exit-3-1.11.3/stream.ndjson.gz";
const DISPATCH: &str = "tests/recordings/ok-batch-periodic-dispatch-1.11.3/stream.ndjson.gz";

const EVENTS_OF_A_START: usize = 3;

/// What Nomad's lists leave out of each kind of object.
const UNLISTED: [(&str, &str); 3] = [
    (
        "Allocation",
        "AllocModifyIndex AllocatedResources DeploymentID Metrics NetworkStatus \
         PreviousAllocation Resources SharedResources SigningKeyID TaskResources",
    ),
    ("Job", "Meta Stable TaskGroups Update Version"),
    (
        "Node",
        "Attributes ComputedClass DrainStrategy Events Meta NodeResources ReservedResources \
         StatusUpdatedAt",
    ),
];

pub static ONE_TASK: LazyLock<Payloads> = LazyLock::new(|| Payloads::new(false));
pub static WITH_SIDECAR: LazyLock<Payloads> = LazyLock::new(|| Payloads::new(true));

pub struct Payloads {
    pub nodes: Variants,
    pub jobs: Variants,
    pub deployments: Variants,
    pub queued: Variants,
    pub evaluated: Variants,
    /// Evaluations that could not place everything.
    pub unplaced: Variants,
    pub pending: Variants,
    pub running: Variants,
    pub stopping: Variants,
    pub complete: Variants,
    pub crashed: Variants,
    /// The parameterized job.
    pub parent: Payload,
    /// Every write in the life of one of its children, in order.
    pub child: Vec<Vec<Payload>>,
    pub collected_child: Payload,
}

pub struct Variants(Vec<Payload>);

/// One object in each of the forms in which Nomad sends it.
pub struct Payload {
    pub topic: String,
    pub event: Template,
    pub whole: Template,
    pub listed: Template,
}

impl Variants {
    pub fn nth(&self, number: usize) -> &Payload {
        &self.0[number % self.0.len()]
    }
}

pub fn unpack(path: &str) -> String {
    read_to_string(GzDecoder::new(File::open(repository().join(path)).unwrap())).unwrap()
}

fn events_in(path: &str) -> Vec<Value> {
    let frame = |line| serde_json::from_str::<Value>(line).unwrap()["Events"].as_array().cloned();
    unpack(path).lines().filter_map(frame).flatten().collect()
}

fn object_in(event: &Value) -> &Value {
    &event["Payload"][event["Topic"].as_str().unwrap()]
}

fn variants(events: &[Value], topic: &str, is_wanted: impl Fn(&Value) -> bool) -> Variants {
    let is_chosen = |event: &&Value| {
        event["Topic"] == topic
            && !event["Type"].as_str().unwrap().ends_with("Deregistered")
            && is_wanted(object_in(event))
    };
    let chosen: Vec<Payload> = events.iter().filter(is_chosen).map(Payload::new).collect();
    assert!(!chosen.is_empty(), "the recording has no such {topic}");
    Variants(chosen)
}

impl Payloads {
    fn new(has_sidecar: bool) -> Self {
        let [mut churn, mut crash, dispatch] = [CHURN, CRASH, DISPATCH].map(events_in);
        for event in churn.iter_mut().chain(&mut crash) {
            add_check(event);
            if has_sidecar {
                add_sidecar(event);
            }
        }
        let evaluations = |status: &str| {
            variants(&churn, "Evaluation", |it| {
                it["TriggeredBy"] == "deployment-watcher" && it["Status"] == status
            })
        };
        let allocations = |events, description: &str, status: &str, restarts: u64| {
            variants(events, "Allocation", |it| {
                let task = &it["TaskStates"]["app"];
                it["DesiredDescription"].as_str().unwrap_or_default() == description
                    && it["ClientStatus"] == status
                    && (task["Restarts"] == restarts || it["TaskStates"].is_null())
                    && it["RescheduleTracker"].is_null()
                    && it["DeploymentStatus"]["Healthy"] != false
            })
        };
        let updated = "alloc is being updated due to job update";

        let parent = dispatch.iter().find(|it| it["Key"] == "ondemand").unwrap();
        let first_child =
            dispatch.iter().find(|it| object_in(it)["ParentID"] == "ondemand").unwrap();
        let is_of_child =
            |it: &&Value| [&it["Key"], &object_in(it)["JobID"]].contains(&&first_child["Key"]);
        let mut child = BTreeMap::<_, Vec<_>>::new();
        for event in dispatch.iter().filter(is_of_child) {
            child.entry(event["Index"].as_u64()).or_default().push(Payload::new(event));
        }
        let mut collected = dispatch.iter().rfind(is_of_child).unwrap().clone();
        (collected["Type"], collected["Payload"]["Deleted"]) =
            ("JobBatchDeregistered".into(), true.into());

        Self {
            nodes: variants(&churn, "Node", |it| {
                it["Status"] == "ready" && it["SchedulingEligibility"] == "eligible"
            }),
            jobs: variants(&churn, "Job", |it| it["Type"] == "service" && it["Stop"] == false),
            deployments: variants(&churn, "Deployment", |it| it["Status"] == "successful"),
            queued: evaluations("pending"),
            evaluated: evaluations("complete"),
            unplaced: variants(&churn, "Evaluation", |it| {
                it["Status"] == "complete" && it["FailedTGAllocs"].is_object()
            }),
            pending: allocations(&churn, "", "pending", 0),
            running: allocations(&churn, "", "running", 0),
            stopping: allocations(&churn, updated, "running", 0),
            complete: allocations(&churn, updated, "complete", 0),
            crashed: allocations(&crash, "", "running", 1),
            parent: Payload::new(parent),
            child: child.into_values().collect(),
            collected_child: Payload::new(&collected),
        }
    }
}

impl Payload {
    fn new(event: &Value) -> Self {
        let topic = event["Topic"].as_str().unwrap();
        let mut whole = object_in(event).clone();
        make_holes(topic, &mut whole);

        let mut event = event.clone();
        (event["Key"], event["Index"]) = (whole["ID"].clone(), "‹index›".into());
        event["Payload"][topic] = whole.clone();

        let mut listed = whole.clone();
        let unlisted = UNLISTED.iter().filter(|(kind, _)| *kind == topic);
        for field in unlisted.flat_map(|(_, fields)| fields.split(' ')) {
            listed.as_object_mut().unwrap().remove(field);
        }
        if topic == "Allocation" {
            listed["JobVersion"] = 0.into();
        }
        let [event, whole, listed] = [&event, &whole, &listed].map(Template::new);
        Self { topic: topic.into(), event, whole, listed }
    }
}

/// To a job's service, if the event has one.
fn add_check(event: &mut Value) {
    if let Some(service) = event.pointer_mut("/Payload/Job/TaskGroups/0/Services/0") {
        service["Checks"] = json!([{"Name": "ready", "Type": "http", "Path": "/health"}]);
    }
}

/// Beside the task `app` of a job or an allocation. It starts and stops with that, and never crashes.
fn add_sidecar(event: &mut Value) {
    if let Some(Value::Array(tasks)) = event.pointer_mut("/Payload/Job/TaskGroups/0/Tasks") {
        let mut sidecar = tasks[0].clone();
        let lifecycle = json!({"Hook": "prestart", "Sidecar": true});
        overwrite(
            &mut sidecar,
            json!({"Name": "proxy", "Lifecycle": lifecycle, "Templates": null}),
        );
        tasks.push(sidecar);
    }
    for path in ["TaskStates", "TaskResources", "AllocatedResources/Tasks"] {
        let tasks = event.pointer_mut(&format!("/Payload/Allocation/{path}"));
        let Some(tasks) = tasks.filter(|it| it["app"].is_object()) else { continue };
        let mut sidecar = tasks["app"].clone();
        if sidecar["Restarts"].as_u64() > Some(0) {
            sidecar["Events"].as_array_mut().unwrap().truncate(EVENTS_OF_A_START);
            overwrite(
                &mut sidecar,
                json!({"Restarts": 0, "LastRestart": null, "State": "running"}),
            );
        }
        tasks["proxy"] = sidecar;
    }
}

/// Replaces those of the fields that the object has.
fn overwrite(object: &mut Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        if let Some(field) = object.get_mut(name) {
            field.clone_from(value);
        }
    }
}

fn make_holes(topic: &str, object: &mut Value) {
    let fields = json!({
        "ID": "«id»", "Namespace": "«namespace»", "JobID": "«job»", "NodeID": "«node»",
        "EvalID": "«evaluation»", "DeploymentID": "«deployment»", "NextAllocation": "",
        "CreateIndex": "‹born›", "JobModifyIndex": "‹born›", "ModifyIndex": "‹index›",
        "CreateTime": "‹created›", "SubmitTime": "‹created›", "ModifyTime": "‹time›",
        "Version": 0, "JobVersion": 0,
    });
    overwrite(object, fields);
    match topic {
        "Allocation" => make_holes_in_allocation(object),
        "Evaluation" => object["ID"] = "«evaluation»".into(),
        "Job" => {
            overwrite(object, json!({"ID": "«job»", "Name": "«job»"}));
            object["TaskGroups"][0]["Count"] = "‹count›".into();
        }
        "Node" => object["Name"] = "node-«slot»".into(),
        _ => {}
    }
}

fn make_holes_in_allocation(allocation: &mut Value) {
    // The generated services all have the group of those in the busy cluster.
    if allocation["TaskGroup"] == "web" {
        allocation["TaskGroup"] = "g".into();
    }
    let name = format!("«job».{}[«slot»]", allocation["TaskGroup"].as_str().unwrap());
    allocation["Name"] = name.into();
    if let Some(health) = allocation.get_mut("DeploymentStatus") {
        overwrite(health, json!({"Timestamp": long_ago()}));
    }
    let tasks = allocation.get_mut("TaskStates").and_then(Value::as_object_mut);
    for task in tasks.into_iter().flat_map(|tasks| tasks.values_mut()) {
        let events = task["Events"].as_array_mut().into_iter().flatten();
        for (position, event) in events.enumerate() {
            event["Time"] =
                if position < EVENTS_OF_A_START { "‹created›" } else { "‹time›" }.into();
            if event["ExitCode"] == 3 {
                event["ExitCode"] = "‹code›".into();
            }
        }
    }
}
