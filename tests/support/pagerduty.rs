//! A fake of PagerDuty's Events API v2 that enforces what its documentation says:
//! <https://github.com/PagerDuty/developer-docs/tree/9422439/docs/events-API-v2>.

use std::{
    collections::BTreeSet,
    ops::Deref,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};

use super::{Call, Endpoint, Reply, wait_for};

pub const ROUTING_KEY: &str = "0123456789abcdef0123456789routed";
const EVENTS_PER_MINUTE: usize = 120;

pub struct PagerDuty {
    endpoint: Endpoint,
    service: Arc<Mutex<Service>>,
}

/// What PagerDuty has accepted.
#[derive(Clone, Debug, Default)]
pub struct Service {
    pub events: Vec<Value>,
    pub changes: Vec<Value>,
    pub open_keys: BTreeSet<String>,
    /// Alerts opened. A trigger that joins one rings nobody.
    pub rings: usize,
    arrivals: Vec<Instant>,
    breaches: Vec<String>,
}

impl PagerDuty {
    pub fn start() -> Self {
        let service = Arc::new(Mutex::new(Service::default()));
        let shared = Arc::clone(&service);
        let endpoint = Endpoint::start(move |call| {
            let mut service = shared.lock().unwrap();
            service.accept(call).unwrap_or_else(|breach| {
                service.breaches.push(format!("{breach:#} in {:.2000}", call.body));
                Reply::new(400, json!({"status": "invalid event"}))
            })
        });
        Self { endpoint, service }
    }

    pub fn receiver_config(&self) -> String {
        format!(
            "[[receivers]]\nname = 'pagerduty'\nkind = 'pagerduty'\nurl = '{}/v2/enqueue'\n\
             routing_key = '{ROUTING_KEY}'\ngroup_wait = '0s'",
            self.url()
        )
    }

    /// Fails the test if any call so far broke the contract.
    #[track_caller]
    pub fn service(&self) -> Service {
        let service = self.service.lock().unwrap().clone();
        assert!(service.breaches.is_empty(), "PagerDuty objects: {:#?}", service.breaches);
        service
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, done: impl Fn(&Service) -> bool) -> Service {
        wait_for(&format!("{what} at PagerDuty"), || self.service(), done)
    }
}

impl Deref for PagerDuty {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Service {
    pub fn actions(&self) -> Vec<&str> {
        self.events.iter().map(|event| event["event_action"].as_str().unwrap()).collect()
    }

    fn accept(&mut self, call: &Call) -> Result<Reply> {
        self.arrivals.retain(|&at| call.at - at < Duration::from_mins(1));
        self.arrivals.push(call.at);
        ensure!(self.arrivals.len() <= EVENTS_PER_MINUTE, "too many events in a minute");
        ensure!(call.method == "POST", "not a POST");
        ensure!(call.header("Content-Type").starts_with("application/json"), "not sent as JSON");
        ensure!(call.body.len() <= 512_000, "over 512 KB");
        let event = call.json();
        ensure!(event["routing_key"] == ROUTING_KEY, "wrong routing_key");
        match call.uri.path() {
            "/v2/enqueue" => self.accept_event(event)?,
            "/v2/change/enqueue" => {
                check_description(&event)?;
                self.changes.push(event);
            }
            path => bail!("no such path as {path}"),
        }
        Ok(Reply::new(202, json!({"status": "success", "message": "Event processed"})))
    }

    fn accept_event(&mut self, event: Value) -> Result<()> {
        // PagerDuty would make up a key, under which the watchdog could never resolve.
        let key = text(&event, "dedup_key", 255)?.to_owned();
        match event["event_action"].as_str() {
            Some("trigger") => {
                check_description(&event)?;
                text(&event["payload"], "source", usize::MAX)?;
                let severity = text(&event["payload"], "severity", usize::MAX)?;
                ensure!(["critical", "error", "warning", "info"].contains(&severity), "severity");
                self.rings += usize::from(self.open_keys.insert(key));
            }
            Some("acknowledge") => ensure!(
                [other_key(&key), key].iter().any(|it| self.open_keys.contains(it)),
                "nothing to acknowledge"
            ),
            // A leader ends what another copy may have opened.
            Some("resolve") if event["payload"]["custom_details"]["rule"] == "watchdog_blind" => {
                self.open_keys.remove(&key);
            }
            // An incident that was acknowledged ends under both of its keys.
            Some("resolve")
                if event.get("payload").is_none() && self.open_keys.contains(&other_key(&key)) =>
            {
                self.open_keys.remove(&key);
            }
            // PagerDuty would discard it, and a trigger that it had overtaken would stay open.
            Some("resolve") => ensure!(self.open_keys.remove(&key), "nothing to resolve"),
            action => bail!("unexpected event_action {action:?}"),
        }
        self.events.push(event);
        Ok(())
    }
}

fn other_key(key: &str) -> String {
    key.strip_suffix("-again").map_or_else(|| format!("{key}-again"), str::to_owned)
}

/// The parts that triggers and change events share.
fn check_description(event: &Value) -> Result<()> {
    let payload = &event["payload"];
    text(payload, "summary", 1024)?;
    for field in ["source", "component", "group", "class"] {
        ensure!(payload.get(field).is_none_or(Value::is_string), "{field} is not text");
    }
    if let Some(timestamp) = payload.get("timestamp") {
        serde_json::from_value::<Timestamp>(timestamp.clone()).context("timestamp")?;
    }
    ensure!(payload.get("custom_details").is_none_or(Value::is_object), "custom_details");
    for link in event["links"].as_array().into_iter().flatten() {
        Url::parse(text(link, "href", usize::MAX)?).context("href")?;
    }
    Ok(())
}

/// Counts bytes, the stricter reading of a limit in "characters".
fn text<'a>(object: &'a Value, field: &str, limit: usize) -> Result<&'a str> {
    let text = object[field].as_str().with_context(|| format!("{field} is missing"))?;
    ensure!((1..=limit).contains(&text.len()), "{field} has {} bytes", text.len());
    Ok(text)
}
