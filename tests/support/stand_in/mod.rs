//! A scripted Nomad, for faults that a real one does not produce on demand.

mod changes;
pub mod objects;

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, IntoResponseParts, Response},
};
use futures_util::stream;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};

use super::{HttpServer, LATEST, WatchdogCommand, turn::Turn, wait_for};

/// Makes requests that are sent together overlap.
const LATENCY: Duration = Duration::from_millis(5);
const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct StandIn {
    server: HttpServer,
    state: Arc<Mutex<State>>,
    _turn: Turn,
}

/// What the stand-in answers. Its only namespace is `default`.
#[derive(Default)]
pub struct Script {
    /// The index of every list.
    pub index: u64,
    pub jobs: Vec<Value>,
    pub allocations: Vec<Value>,
    pub deployments: Vec<Value>,
    pub nodes: Vec<Value>,
    /// The allocations whose check fails. That of any other passes.
    pub failing_checks: Vec<String>,
    pub check_output: String,
    /// Beside one that is healthy.
    pub servers: Vec<Value>,
    /// What a new subscription is sent at once.
    pub greeting: String,
    pub has_heartbeats: bool,
    /// The answer to every request instead.
    pub failure: Option<(StatusCode, String)>,
    /// How far the `Date` header is ahead of this machine's clock.
    pub clock_lead: SignedDuration,
    pub version: &'static str,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
}

#[derive(Deserialize)]
struct Frame {
    #[serde(rename = "Index")]
    index: u64,
}

#[derive(Default)]
struct State {
    script: Script,
    requests: Vec<Request>,
    streams: Vec<mpsc::UnboundedSender<String>>,
    in_flight: usize,
    most_in_flight: usize,
    /// Where each job and node last was in its list.
    positions: HashMap<String, usize>,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

impl StandIn {
    pub fn start() -> Self {
        let _turn = Turn::take();
        let script =
            Script { index: 10, greeting: "{}\n".into(), version: LATEST, ..Script::default() };
        let state = State { script, ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        let serve = async move |uri, headers| serve(&shared, Request { uri, headers }).await;
        Self { server: HttpServer::start(Router::new().fallback(serve)), state, _turn }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn watchdog(&self) -> WatchdogCommand {
        WatchdogCommand::new(&self.url())
    }

    pub fn script(&self, change: impl FnOnce(&mut Script)) {
        change(&mut self.state().script);
    }

    /// Writes to every open stream.
    pub fn send(&self, text: &str) {
        let mut state = self.state();
        state.keep_up_with(text);
        state.send(text);
    }

    pub fn end_streams(&self) {
        self.state().streams.clear();
    }

    /// Ends the streams, and gives every request this answer until it recovers.
    pub fn fail_with(&self, status: u16, body: &str) {
        self.script(|script| script.failure = Some((status.try_into().unwrap(), body.into())));
        self.end_streams();
    }

    pub fn recover(&self) {
        self.script(|script| script.failure = None);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    pub fn most_requests_at_once(&self) -> usize {
        self.state().most_in_flight
    }

    /// Waits for the `number`th subscription, counted from 1.
    #[track_caller]
    pub fn wait_for_subscription(&self, number: usize) -> Request {
        let is_subscription = |request: &Request| request.uri.path().ends_with("/event/stream");
        let find = || self.requests().into_iter().filter(is_subscription).nth(number - 1);
        wait_for(&format!("subscription {number}"), find, Option::is_some).unwrap()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

async fn serve(state: &Mutex<State>, request: Request) -> Response {
    {
        let mut state = state.lock().unwrap();
        state.in_flight += 1;
        state.most_in_flight = state.most_in_flight.max(state.in_flight);
    }
    sleep(LATENCY).await;
    let response = {
        let mut state = state.lock().unwrap();
        state.in_flight -= 1;
        state.requests.push(request.clone());
        state.answer(&request)
    };
    // Nothing ever wakes a blocking query.
    let wait = request.parameter("wait").and_then(|wait| wait.strip_suffix('s')?.parse().ok());
    sleep(Duration::from_secs(wait.unwrap_or_default())).await;
    response
}

impl State {
    /// A list that is behind the stream would show a snapshot restore.
    fn keep_up_with(&mut self, text: &str) {
        let frames = text.lines().filter_map(|line| serde_json::from_str::<Frame>(line).ok());
        self.script.index = frames.map(|frame| frame.index).fold(self.script.index, u64::max);
    }

    fn send(&mut self, text: &str) {
        self.streams.retain(|stream| stream.send(text.into()).is_ok());
    }

    fn answer(&mut self, request: &Request) -> Response {
        if let Some(failure) = self.script.failure.clone() {
            return failure.into_response();
        }
        let Script { index, jobs, allocations, deployments, nodes, clock_lead, version, .. } =
            &self.script;
        let date = (Timestamp::now() + *clock_lead).strftime("%a, %d %b %Y %T GMT").to_string();
        let headers = [("X-Nomad-Index", index.to_string()), ("Date", date)];
        let (_, path) = request.uri.path().split_once("/v1/").unwrap_or_default();
        let body = match path.split_once('/').unwrap_or((path, "")) {
            ("event", "stream") => return self.subscribe(),
            ("namespaces", _) => json!([{"Name": "default"}]),
            ("jobs", _) => jobs.iter().map(stub).collect(),
            ("job", id) => return find(jobs, &mut self.positions, id, headers),
            ("allocation", path) if let Some(id) = path.strip_suffix("/checks") => {
                let fails = self.script.failing_checks.iter().any(|it| it == id);
                let status = if fails { "failure" } else { "success" };
                let (at, output) = (Timestamp::now().as_second(), &self.script.check_output);
                json!({"ready": {"Status": status, "Timestamp": at, "Output": output}})
            }
            ("nodes", _) => json!(nodes),
            ("node", id) => return find(nodes, &mut self.positions, id, headers),
            ("deployments", _) => json!(deployments),
            ("agent", "members") => {
                json!({"Members": [{"Status": "alive", "Tags": {"build": version}}]})
            }
            ("operator", "autopilot/health") => {
                let server = json!({"Name": "server", "Healthy": true, "SerfStatus": "alive"});
                let servers = [&[server], &self.script.servers[..]].concat();
                json!({"Healthy": true, "FailureTolerance": 0, "Servers": servers})
            }
            ("operator", "scheduler/configuration") => {
                json!({"SchedulerConfig": {"PauseEvalBroker": false}})
            }
            ("allocations", _) => json!(allocations),
            _ => json!([]),
        };
        (headers, Json(body)).into_response()
    }

    fn subscribe(&mut self) -> Response {
        self.keep_up_with(&self.script.greeting.clone());
        let (sender, mut texts) = mpsc::unbounded_channel();
        sender.send(self.script.greeting.clone()).unwrap();
        if self.script.has_heartbeats {
            let stream = sender.downgrade();
            tokio::spawn(async move {
                while stream.upgrade().is_some_and(|stream| stream.send("{}\n".into()).is_ok()) {
                    sleep(HEARTBEAT).await;
                }
            });
        }
        self.streams.push(sender);
        let body = stream::poll_fn(move |context| {
            texts.poll_recv(context).map(|text| text.map(Ok::<_, Infallible>))
        });
        Body::from_stream(body).into_response()
    }
}

fn find(
    objects: &[Value],
    positions: &mut HashMap<String, usize>,
    encoded_id: &str,
    headers: impl IntoResponseParts,
) -> Response {
    let id = percent_decode_str(encoded_id).decode_utf8_lossy();
    let look_up = |positions: &HashMap<String, usize>| {
        objects.get(*positions.get(&*id)?).filter(|object| object["ID"] == *id)
    };
    let found = look_up(positions).or_else(|| {
        let ids = objects.iter().map(|it| it["ID"].as_str().unwrap_or_default().to_owned());
        positions.extend(ids.zip(0..));
        look_up(positions)
    });
    found.map(|object| (headers, Json(object))).ok_or(StatusCode::NOT_FOUND).into_response()
}

/// A listed job lacks its spec.
fn stub(job: &Value) -> Value {
    let mut job = job.clone();
    job.as_object_mut().unwrap().remove("TaskGroups");
    job
}
