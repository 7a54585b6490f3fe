//! Drives the engine over what a parser has accepted, and asks it for everything that it can say.

use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::config::Config;
use crate::engine::{Command, Engine, Event, Input, Settings, Start};
use crate::model::{FindingData, JobKey, Observation, Sight, Time};
use crate::nomad::{Capture, CaptureEntry};
use crate::runtime::{Executor, Observer};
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
    Settings { routes: config.routes(), ..config.engine() }
}

pub struct Serializer;

impl Observer for Serializer {
    fn observe(&mut self, event: &Event, now: Time) -> std::io::Result<()> {
        if let Event::Finding { finding, .. } = event {
            // The ledger must open whatever was written to it.
            serde_json::from_value::<FindingData>(json!(finding)).unwrap();
            serde_json::to_string(&finding.at(now)).unwrap();
        }
        Ok(())
    }
}

pub struct Playback {
    executor: Executor<Serializer>,
    last_job: Option<JobKey>,
}

impl Playback {
    pub fn new(settings: Settings, start: Start, now: Time) -> Self {
        // Its saves all fail, but what they hold is still made.
        let engine = Engine::new(
            settings,
            Start { save_interval: Some(Duration::from_mins(10)), ..start },
            now,
        );
        Self { executor: Executor::new(engine, Serializer, None), last_job: None }
    }

    pub fn of_raw_stream(settings: Settings) -> Self {
        Self::new(settings, Start { is_raw_stream: true, ..Start::default() }, Time::default())
    }

    pub fn play(&mut self, mut capture: Capture) {
        while let Ok(Some(entry)) = capture.next_entry() {
            let CaptureEntry::Frame { frame, .. } = entry else { continue };
            self.advance_to(frame.written_at.unwrap_or_default());
            let job = frame.observations.iter().find_map(Observation::job);
            self.last_job = job.cloned().or(self.last_job.take());
            self.handle(Time::default(), Input::Observations(frame.observations));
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
        self.handle(start(), Input::Observations(vec![Observation::Sight(Sight::Clear)]));
        self.play(Capture::new(Cursor::new(stream)).unwrap());
        assert!(self.last_job.is_some());
    }

    pub fn finish(mut self) {
        self.advance_to(self.executor.view().now() + Duration::from_hours(2));
        metrics::render(&self.executor.view().snapshot(), None, None);
        self.last_job.take().map(|job| self.executor.view().explain(&job));
        self.handle(
            Time::default(),
            Input::Command(0, Command::Resume { by: None, comment: None }),
        );
    }

    fn advance_to(&mut self, time: Time) {
        for _ in 0..DEADLINES_PER_JUMP {
            let Some(deadline) = self.executor.next_deadline().filter(|&it| it <= time) else {
                break;
            };
            self.handle(deadline, Input::Time);
        }
        self.handle(time, Input::Time);
    }

    /// Time never runs backwards.
    pub fn handle(&mut self, time: Time, input: Input) {
        self.executor.handle(time.max(self.executor.view().now()), input).unwrap();
    }
}
