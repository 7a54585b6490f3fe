//! A generated cluster. It keeps a few numbers for each object, and fills templates from them, so
//! that its lists and its stream agree.

use std::{collections::VecDeque, io::Write, ops::Range};

use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    payloads::{Payload, Payloads},
    stream::Stream,
    support::objects::{long_ago, nanoseconds},
    template::Template,
};

pub const NAMESPACES: [&str; 3] = ["data", "default", "shop"];
const PARENT: &str = "ondemand";
/// Replacements under way at any time.
const ROLLING: usize = 200;
/// Nomad collects finished children after hours, which here is after this many more.
const CHILDREN_KEPT: usize = 50_000;
/// The index at which all that exists from the start was written.
const FOUNDED: u64 = 10;
/// At the start there is a stopped allocation for each so many that run.
const RUNNING_PER_STOPPED: usize = 10;
/// Recently enough for the watchdog to remember them throughout.
const STOPPED_AGO: SignedDuration = SignedDuration::from_mins(10);
/// One job in so many once failed to be placed, and Nomad still has that evaluation.
const JOBS_PER_UNPLACED: usize = 100;
/// Too many for five of the crashes that are open at once to share one.
const EXIT_CODES: usize = 120;

#[derive(Clone, Copy)]
pub struct Size {
    pub allocations: usize,
    pub jobs: usize,
    pub nodes: usize,
}

/// Enough to fill in the templates of any one object.
#[derive(Clone, Copy)]
pub struct Object {
    payload: &'static Payload,
    owner: Owner,
    /// Which allocation of its job, or which node.
    slot: usize,
    born: u64,
    index: u64,
    created: i64,
    time: i64,
}

#[derive(Clone, Copy)]
enum Owner {
    Service(usize),
    Parent,
    Child(usize),
}

pub struct Cluster {
    pub size: Size,
    pub index: u64,
    pub events: usize,
    pub stream: Stream,
    payloads: &'static Payloads,
    founded_at: i64,
    /// Neighbours belong to different jobs, as in a list of a cluster that has run for a while.
    allocations: Vec<Object>,
    /// Also those that are stopping. Nomad would collect them later than a run ends.
    stopped: Vec<Object>,
    /// The position of each that is stopping, with that of the pending one that replaces it.
    rolling: VecDeque<(usize, usize)>,
    /// The job and the allocation of each that is not yet collected, oldest first.
    children: VecDeque<[Object; 2]>,
    pub dispatched: usize,
    random: fastrand::Rng,
}

fn uuid(kind: u64, numbers: [u64; 2]) -> Uuid {
    Uuid::from_u128(xxh3_128([kind, numbers[0], numbers[1]].map(u64::to_le_bytes).as_flattened()))
}

pub fn node_id(number: usize) -> Uuid {
    uuid(0, [number as u64, 0])
}

pub fn service_name(number: usize) -> String {
    format!("service-{number:05}")
}

impl Object {
    pub fn payload(&self) -> &'static Payload {
        self.payload
    }

    pub fn render(&self, template: &Template, size: Size, out: &mut Vec<u8>) {
        let (namespace, job, number, count) = match self.owner {
            Owner::Service(number) => {
                let namespace = NAMESPACES[number % NAMESPACES.len()];
                (namespace, service_name(number), number, size.allocations / size.jobs)
            }
            Owner::Parent => ("default", PARENT.into(), 0, 1),
            Owner::Child(number) => {
                let launch = self.created / 1_000_000_000;
                ("default", format!("{PARENT}/dispatch-{launch}-{number:08x}"), number, 1)
            }
        };
        let position = self.slot * size.jobs + number;
        let deployment = uuid(1, [number as u64, 0]);
        let [evaluation, allocation] = [2, 3].map(|kind| uuid(kind, [position as u64, self.born]));
        let id = match self.payload.topic.as_str() {
            "Node" => node_id(self.slot),
            "Deployment" => deployment,
            _ => allocation,
        };
        let values: [(_, &dyn std::fmt::Display); _] = [
            ("id", &id),
            ("index", &self.index),
            ("born", &self.born),
            ("time", &self.time),
            ("created", &self.created),
            ("namespace", &namespace),
            ("job", &job),
            ("slot", &self.slot),
            ("count", &count),
            ("code", &(1 + number % EXIT_CODES)),
            ("node", &node_id(position % size.nodes)),
            ("evaluation", &evaluation),
            ("deployment", &deployment),
        ];
        template.fill(&values, out);
    }
}

impl Cluster {
    pub fn new(size: Size, payloads: &'static Payloads) -> Self {
        assert_eq!(size.allocations % size.jobs, 0, "every job has the same count");
        let mut cluster = Self {
            size,
            index: FOUNDED + 1,
            events: 0,
            stream: Stream::default(),
            payloads,
            founded_at: nanoseconds(long_ago()),
            allocations: Vec::new(),
            stopped: Vec::new(),
            rolling: VecDeque::new(),
            children: VecDeque::new(),
            dispatched: 0,
            random: fastrand::Rng::with_seed(1),
        };
        let allocation = |position| {
            let owner = Owner::Service(position % size.jobs);
            cluster.old(payloads.running.nth(position), owner, position / size.jobs)
        };
        cluster.allocations = (0..size.allocations).map(allocation).collect();
        let time = nanoseconds(Timestamp::now() - STOPPED_AGO);
        let replaced = cluster.allocations.iter().take(size.allocations / RUNNING_PER_STOPPED);
        let predecessor = |(variant, it): (usize, &Object)| Object {
            payload: payloads.complete.nth(variant),
            born: FOUNDED - 1,
            time,
            ..*it
        };
        cluster.stopped = replaced.enumerate().map(predecessor).collect();
        cluster
    }

    fn old(&self, payload: &'static Payload, owner: Owner, slot: usize) -> Object {
        let (created, time) = (self.founded_at, self.founded_at);
        Object { payload, owner, slot, born: FOUNDED, index: FOUNDED, created, time }
    }

    /// The object as the next write leaves it.
    fn changed(&self, object: Object, payload: &'static Payload) -> Object {
        Object { payload, index: self.index + 1, time: nanoseconds(Timestamp::now()), ..object }
    }

    fn created(&self, like: Object, payload: &'static Payload) -> Object {
        let object = self.changed(like, payload);
        Object { born: object.index, created: object.time, ..object }
    }

    /// Its events leave it as it is, like those that accompany each update of an allocation.
    pub fn node(&self, number: usize) -> Object {
        self.old(self.payloads.nodes.nth(number), Owner::Parent, number)
    }

    fn service(&self, number: usize) -> Object {
        self.old(self.payloads.jobs.nth(number), Owner::Service(number), 0)
    }

    fn deployment(&self, number: usize) -> Object {
        self.old(self.payloads.deployments.nth(number), Owner::Service(number), 0)
    }

    pub fn job(&self, id: &str) -> Object {
        match id.strip_prefix("service-") {
            Some(number) => self.service(number.parse().unwrap()),
            None => self.old(&self.payloads.parent, Owner::Parent, 0),
        }
    }

    fn unplaced(&self, number: usize) -> Object {
        self.old(self.payloads.unplaced.nth(number), Owner::Service(number), 0)
    }

    /// A failure to place, and the evaluation that outdated it.
    pub fn evaluations(&self, job: &str) -> Vec<Object> {
        let failed = self.unplaced(job.trim_start_matches("service-").parse().unwrap());
        let (payload, index) = (self.payloads.evaluated.nth(0), FOUNDED + 1);
        vec![failed, Object { payload, born: index, index, ..failed }]
    }

    /// Up to `limit` objects from position `from` on, and the position of the next if there is one.
    pub fn page(
        &self,
        list: &str,
        namespace: &str,
        from: usize,
        limit: usize,
    ) -> (Vec<Object>, Option<usize>) {
        let Size { allocations, jobs, nodes } = self.size;
        let services = allocations + self.stopped.len();
        // Children keep their positions as older ones are collected.
        let collected = self.dispatched - self.children.len();
        let children = |after: usize| after + collected..after + self.dispatched;
        let child = |number: usize| self.children[number - collected];
        let take = |ranges: &[Range<usize>], object: &dyn Fn(usize) -> Option<Object>| {
            let positions = ranges.iter().flat_map(|range| range.start.max(from)..range.end);
            let mut found = positions.filter_map(|position| Some((position, object(position)?)));
            let page = found.by_ref().take(limit).map(|(_, object)| object).collect();
            (page, found.next().map(|(position, _)| position))
        };
        match list {
            "nodes" => take(&[0..nodes, 0..0], &|number| Some(self.node(number))),
            "deployments" => take(&[0..jobs, 0..0], &|number| Some(self.deployment(number))),
            // As the watchdog's filter leaves them.
            "evaluations" => take(&[0..jobs, 0..0], &|number| {
                (number % JOBS_PER_UNPLACED == 0).then(|| self.unplaced(number))
            }),
            "allocations" => take(&[0..services, children(services)], &|position| {
                let stopped = || self.stopped.get(position - allocations);
                let service = self.allocations.get(position).or_else(stopped).copied();
                service.or_else(|| Some(child(position - services)[1]))
            }),
            "jobs" => take(&[0..jobs + 1, children(jobs + 1)], &|position| match position {
                _ if position < jobs => (NAMESPACES[position % NAMESPACES.len()] == namespace)
                    .then(|| self.service(position)),
                _ if namespace != "default" => None,
                _ if position == jobs => Some(self.job(PARENT)),
                _ => Some(child(position - jobs - 1)[0]),
            }),
            _ => (Vec::new(), None),
        }
    }

    /// One Raft write, and so one frame.
    fn write(&mut self, objects: &[Object]) {
        self.index += 1;
        self.events += objects.len();
        let mut frame = Vec::with_capacity(1 << 14);
        for (position, object) in objects.iter().enumerate() {
            frame.extend(if position == 0 { r#"{"Events":["# } else { "," }.as_bytes());
            object.render(&object.payload.event, self.size, &mut frame);
        }
        writeln!(frame, r#"],"Index":{}}}"#, self.index).unwrap();
        self.stream.publish(frame);
    }

    /// Begins to replace one allocation, as a rolling update does, and finishes replacing another.
    /// The mix of events is close to that of the busy cluster.
    pub fn roll(&mut self) {
        let Size { allocations, jobs, nodes } = self.size;
        let (position, variant) = (self.random.usize(..allocations), self.random.usize(..));
        if self.is_settled(position) {
            let old = self.changed(self.allocations[position], self.payloads.stopping.nth(variant));
            let new = self.created(old, self.payloads.pending.nth(variant));
            let evaluation = self.created(new, self.payloads.queued.nth(variant));
            self.allocations[position] = new;
            self.rolling.push_back((self.stopped.len(), position));
            self.stopped.push(old);
            self.write(&[evaluation, old, new, self.deployment(position % jobs)]);
            self.write(&[self.changed(evaluation, self.payloads.evaluated.nth(variant))]);
        }
        if self.rolling.len() > ROLLING.min(allocations / 2) {
            let (old, position) = self.rolling.pop_front().unwrap();
            let node = self.node(position % nodes);
            self.stopped[old] =
                self.changed(self.stopped[old], self.payloads.complete.nth(variant));
            self.write(&[self.stopped[old], node]);
            let new = self.changed(self.allocations[position], self.payloads.running.nth(variant));
            self.allocations[position] = new;
            self.write(&[new, node]);
            if variant % 2 == 0 {
                let evaluation = self.created(new, self.payloads.evaluated.nth(variant));
                self.write(&[evaluation, self.service(position % jobs)]);
            }
        }
    }

    fn is_settled(&self, position: usize) -> bool {
        self.rolling.iter().all(|(_, busy)| *busy != position)
    }

    /// A task of the service exits and is restarted. Each service can do so once.
    pub fn crash(&mut self, service: usize) {
        let mut positions = (service..self.size.allocations).step_by(self.size.jobs);
        let position = positions.find(|&position| self.is_settled(position)).unwrap();
        let crashed = self.changed(self.allocations[position], self.payloads.crashed.nth(0));
        self.allocations[position] = crashed;
        self.write(&[crashed, self.node(position % self.size.nodes)]);
    }

    /// The whole life of one more child, and the collection of an old one.
    pub fn dispatch(&mut self) {
        let like = self.old(&self.payloads.parent, Owner::Child(self.dispatched), 0);
        let first = self.created(like, &self.payloads.parent);
        let mut last = [first; 2];
        for write in &self.payloads.child {
            let objects: Vec<_> = write.iter().map(|it| self.changed(first, it)).collect();
            for (kept, topic) in last.iter_mut().zip(["Job", "Allocation"]) {
                *kept = *objects.iter().find(|it| it.payload.topic == topic).unwrap_or(kept);
            }
            self.write(&objects);
        }
        self.children.push_back(last);
        self.dispatched += 1;
        if self.children.len() > CHILDREN_KEPT {
            let [job, _] = self.children.pop_front().unwrap();
            self.write(&[Object { payload: &self.payloads.collected_child, ..job }]);
        }
    }
}
