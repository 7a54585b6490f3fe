//! Drives the engine over what a parser has accepted, and asks it for everything that it can say.

use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::config::Config;
use crate::engine::{DeliveryOutcome, Engine, Settings};
use crate::model::{JobKey, Observation, Sight, Time};
use crate::nomad::{Capture, CaptureEntry};
use crate::store::format;
use crate::telemetry::metrics;

/// An input can jump years ahead, and an open finding has a deadline every minute.
const DEADLINES_PER_JUMP: usize = 8;
const START_NANOS: i64 = 1_798_167_000_000_000_000;

pub fn start() -> Time {
    Time::from_unix_nanos(START_NANOS).unwrap()
}

pub fn settings() -> Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let text = "remediation = { mode = 'dry_run', jobs = ['*/*'] }\n\
                    [[receivers]]\nname = 'hook'\nkind = 'webhook'\nurl = 'http://127.0.0.1:1'";
        settings_of(&Config::from_text(text).unwrap())
    });
    SETTINGS.clone()
}

pub fn settings_of(config: &Config) -> Settings {
    let routes = config.routes().into_iter().map(|(route, _)| route).collect();
    Settings { routes, ..config.engine() }
}

pub struct Playback {
    engine: Engine,
    last_job: Option<JobKey>,
}

impl Playback {
    pub fn of(engine: Engine) -> Self {
        Self { engine, last_job: None }
    }

    pub fn play(&mut self, mut capture: Capture) {
        while let Ok(Some(entry)) = capture.next_entry() {
            let CaptureEntry::Frame { frame, .. } = entry else { continue };
            self.advance_to(frame.written_at.unwrap_or_default());
            let job = frame.observations.iter().find_map(Observation::job);
            self.last_job = job.cloned().or(self.last_job.take());
            self.engine.handle_observations(self.engine.now(), frame.observations);
            self.take_effects();
        }
    }

    /// A job that runs short, crashes, misses its launches and has a deployment that stands still.
    pub fn make_trouble(&mut self, meta: Map<String, Value>) {
        let job = json!({
            "ID": "shop", "Namespace": "default", "Type": "service", "Meta": meta,
            "SubmitTime": START_NANOS, "CreateIndex": 1, "JobModifyIndex": 1, "ModifyIndex": 1,
            "Periodic": { "Enabled": true, "Spec": "* * * * *" },
            "TaskGroups": [{ "Name": "web", "Count": 2, "Tasks": [{ "Name": "app" }] }],
        });
        let allocation = |restarts: u32| {
            json!({ "Allocation": {
                "ID": "a", "Namespace": "default", "JobID": "shop", "TaskGroup": "web",
                "TaskStates": { "app": { "Restarts": restarts } }, "ModifyTime": START_NANOS,
            }})
        };
        let deployment = json!({
            "ID": "d", "Namespace": "default", "JobID": "shop", "Status": "running",
            "TaskGroups": { "web": { "DesiredTotal": 2, "PlacedAllocs": 1 } },
        });
        let payloads = [
            json!({ "Job": job }),
            allocation(0),
            json!({ "Deployment": deployment }),
            allocation(9),
        ];
        let frame = |(index, payload): (u32, Value)| {
            format!("{}\n", json!({ "Index": index, "Events": [{ "Payload": payload }] }))
        };
        let stream: String = (1..).zip(payloads).map(frame).collect();
        self.engine.handle_observations(start(), vec![Observation::Sight(Sight::Clear)]);
        self.play(Capture::new(Cursor::new(stream)).unwrap());
        assert!(self.last_job.is_some());
    }

    pub fn finish(mut self) {
        self.advance_to(self.engine.now() + Duration::from_hours(2));
        metrics::render(&self.engine.snapshot(), None, None);
        self.last_job.map(|job| self.engine.explain(&job));
        format::decode(&format::encode(&self.engine.ledger()).unwrap()).unwrap();
    }

    fn advance_to(&mut self, time: Time) {
        for _ in 0..DEADLINES_PER_JUMP {
            let Some(deadline) = self.engine.next_deadline().filter(|&it| it <= time) else {
                break;
            };
            self.step_to(deadline);
        }
        self.step_to(time);
    }

    fn step_to(&mut self, time: Time) {
        let now = time.max(self.engine.now());
        self.engine.handle_time(now);
        self.take_effects();
    }

    fn take_effects(&mut self) {
        let engine = &mut self.engine;
        while let Some(finding) = engine.poll_transition() {
            serde_json::to_string(&finding).unwrap();
        }
        loop {
            if let Some(delivery) = engine.poll_delivery() {
                let outcome = DeliveryOutcome::Delivered { reference: None };
                engine.handle_delivery(engine.now(), &delivery.receiver, outcome);
            } else if engine.poll_look().is_some() {
                engine.handle_look(engine.now(), Ok(Vec::new()));
            } else {
                break;
            }
        }
    }
}
