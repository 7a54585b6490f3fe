//! Serves a generated cluster on loopback as Nomad would, and counts what that costs.
//!
//! It speaks HTTP by hand because the stream has to be written straight to its socket: behind a
//! server's own queues, a stall of the generator would look like a slow reader.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, Weak},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    cluster::{Cluster, NAMESPACES, Size, node_id},
    payloads::{ONE_TASK, Payloads, WITH_SIDECAR},
    support::{Watchdog, WatchdogCommand},
};

const HEARTBEAT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_mins(10);

pub struct Nomad {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    cluster: Mutex<Cluster>,
    nodes: HashMap<String, usize>,
    traffic: Mutex<Traffic>,
}

#[derive(Clone, Default)]
pub struct Traffic {
    /// The first is the start's, from the first request on.
    pub listings: Vec<Listing>,
    since_last: Cost,
    began_at: Option<Instant>,
}

#[derive(Clone, Copy)]
pub struct Listing {
    pub began_at: Instant,
    pub ended_at: Instant,
    pub cost: Cost,
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub requests: usize,
    pub json_bytes: usize,
    pub sent_bytes: usize,
}

impl Nomad {
    pub fn start(size: Size) -> Self {
        Self::serve(size, &ONE_TASK)
    }

    pub fn with_sidecars(size: Size) -> Self {
        Self::serve(size, &WITH_SIDECAR)
    }

    fn serve(size: Size, payloads: &'static Payloads) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared {
            cluster: Mutex::new(Cluster::new(size, payloads)),
            nodes: (0..size.nodes).map(|number| (node_id(number).to_string(), number)).collect(),
            traffic: Mutex::default(),
        });
        let (for_requests, for_beats) = (Arc::downgrade(&shared), Arc::downgrade(&shared));
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let shared = for_requests.clone();
                thread::spawn(move || serve(connection, &shared));
            }
        });
        thread::spawn(move || {
            while for_beats.upgrade().map(|it| it.cluster().stream.beat()).is_some() {
                sleep(HEARTBEAT);
            }
        });
        Self { address, shared }
    }

    pub fn watchdog(&self) -> WatchdogCommand {
        WatchdogCommand::new(&format!("http://{}", self.address))
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.shared.cluster()
    }

    pub fn listings(&self) -> Vec<Listing> {
        self.shared.traffic.lock().unwrap().listings.clone()
    }

    pub fn wait_for_listings(&self, count: usize) -> Vec<Listing> {
        wait_until("a listing", || self.listings().len() >= count);
        self.listings()
    }

    /// Repeats `step` as fast as the watchdog reads.
    pub fn pour(&self, steps: usize, step: fn(&mut Cluster)) {
        for _ in 0..steps {
            step(&mut self.cluster());
            wait_until("the reader", || self.cluster().stream.flush() == 0);
        }
    }

    /// Like [`Self::pour`], but scrapes until the watchdog has read everything.
    pub fn flood(&self, watchdog: &Watchdog, steps: usize, step: fn(&mut Cluster)) {
        self.pour(steps, step);
        let index = Some(self.cluster().index as f64);
        wait_until("the last event", || watchdog.metrics().sum("feed_index") == index);
    }

    /// A figure counts only if the watchdog understood everything and knows the whole cluster,
    /// checks included.
    pub fn assert_is_known_to(&self, watchdog: &Watchdog) {
        let expected = Some(self.cluster().size.allocations as f64);
        wait_until("every allocation to be counted", || {
            let metrics = watchdog.metrics();
            assert_eq!(metrics.sum("feed_malformed_total"), Some(0.0));
            let live = ["running", "pending"]
                .map(|state| metrics.sum(&format!("allocations{{task_group=g,state={state}}}")));
            live.into_iter().sum::<Option<f64>>() == expected
                && metrics.sum("allocation_checks{state=passing}") > Some(0.0)
        });
    }
}

pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < LONGEST_WAIT, "timed out waiting for {what}");
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

fn serve(mut connection: TcpStream, shared: &Weak<Shared>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut lines = BufReader::new(connection.try_clone()?).lines().map_while(Result::ok);
    loop {
        let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return Ok(());
        };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query: Query<'_> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        // Nothing ever wakes a blocking query.
        let wait = query.get("wait").and_then(|wait| wait.strip_suffix('s')?.parse().ok());
        sleep(Duration::from_secs(wait.unwrap_or_default()));

        let Some(shared) = shared.upgrade() else { return Ok(()) };
        if path == "/v1/event/stream" {
            shared.traffic.lock().unwrap().since_last.requests += 1;
            shared.cluster().stream.subscribe(connection);
            return Ok(());
        }
        assert!(head.iter().any(|line| line.contains("gzip")), "{head:?} does not ask for gzip");
        connection.write_all(&shared.answer(path.trim_start_matches("/v1/"), &query))?;
    }
}

type Query<'a> = HashMap<&'a str, &'a str>;

impl Shared {
    fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap()
    }

    fn answer(&self, path: &str, query: &Query<'_>) -> Vec<u8> {
        let began_at = Instant::now();
        let number = |name| query.get(name).map(|it| it.parse::<usize>().unwrap());
        let (json, index, next) = self.read(path, query, number("next_token"), number("per_page"));
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&json).unwrap();
        let body = gzip.finish().unwrap();

        let mut traffic = self.traffic.lock().unwrap();
        // Checks have a budget of their own, and are no part of a listing.
        if !path.ends_with("/checks") {
            traffic.since_last.requests += 1;
            traffic.since_last.json_bytes += json.len();
            traffic.since_last.sent_bytes += body.len();
        }
        // Probes ask for one object. A listing begins with the nodes and ends with the deployments.
        if number("per_page") > Some(1) {
            let began_at = *traffic.began_at.get_or_insert(began_at);
            if path == "deployments" && next.is_none() {
                let cost = std::mem::take(&mut traffic.since_last);
                traffic.listings.push(Listing { began_at, ended_at: Instant::now(), cost });
                traffic.began_at = None;
            }
        }

        let next = next.map(|next| format!("X-Nomad-NextToken: {next}\r\n")).unwrap_or_default();
        let head = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Encoding: gzip\r\n\
             Content-Length: {}\r\nX-Nomad-Index: {index}\r\n{next}\r\n",
            body.len()
        );
        [head.as_bytes(), &body].concat()
    }

    /// Returns the JSON, its index, and the position of the next page.
    fn read(
        &self,
        path: &str,
        query: &Query<'_>,
        from: Option<usize>,
        limit: Option<usize>,
    ) -> (Vec<u8>, u64, Option<usize>) {
        let cluster = self.cluster();
        let (size, index, mut json) = (cluster.size, cluster.index, Vec::new());
        if path == "namespaces" {
            let namespaces = json!(NAMESPACES.map(|name| json!({"Name": name})));
            return (namespaces.to_string().into(), 1, None);
        }
        if path.starts_with("operator/") || path.starts_with("agent/") {
            // This answers each of the requests about the servers.
            let server = json!({"Name": "server", "Healthy": true, "SerfStatus": "alive"});
            let all = json!({"FailureTolerance": 0, "Servers": [server], "Members": [], "SchedulerConfig": {}});
            return (all.to_string().into(), index, None);
        }
        if path.ends_with("/checks") {
            let check = json!({
                "Check": "ready", "Mode": "healthiness", "Status": "success", "StatusCode": 200,
                "Output": "nomad: http ok", "Timestamp": Timestamp::now().as_second(),
            });
            return (json!({"ready": check}).to_string().into(), index, None);
        }
        let evaluated = path.strip_prefix("job/").and_then(|it| it.strip_suffix("/evaluations"));
        if let Some((kind, id)) = path.split_once('/').filter(|_| evaluated.is_none()) {
            let object = if kind == "job" { cluster.job(id) } else { cluster.node(self.nodes[id]) };
            object.render(&object.payload().whole, size, &mut json);
            return (json, index, None);
        }
        let namespace = query.get("namespace").copied().unwrap_or_default();
        let (page, next) = match evaluated {
            Some(job) => (cluster.evaluations(job), None),
            None => cluster.page(path, namespace, from.unwrap_or(0), limit.unwrap()),
        };
        // Writes go on while the page is encoded.
        drop(cluster);
        json.reserve(page.len() * 2560);
        json.push(b'[');
        for object in &page {
            object.render(&object.payload().listed, size, &mut json);
            json.push(b',');
        }
        json.pop_if(|last| *last == b',');
        json.push(b']');
        (json, index, next)
    }
}
