//! What the fakes of Discord, Teams and Telegram share.

use std::{
    collections::BTreeMap,
    ops::{Deref, RangeInclusive},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Inbox, Shown};
use crate::support::{Call, Endpoint, Reply};

pub struct Fake {
    kind: &'static str,
    path: String,
    endpoint: Endpoint,
    channel: Arc<Mutex<Channel>>,
}

#[derive(Default)]
pub(super) struct Channel {
    pub shown: Vec<Shown>,
    /// Those that can be edited, by ID, as they now read.
    pub messages: BTreeMap<String, String>,
    arrivals: Vec<Instant>,
    breaches: Vec<String>,
}

impl Fake {
    pub(super) fn start(
        kind: &'static str,
        path: String,
        accept: fn(&mut Channel, &Call) -> Result<Reply>,
    ) -> Self {
        let channel = Arc::new(Mutex::new(Channel::default()));
        let shared = Arc::clone(&channel);
        let endpoint = Endpoint::start(move |call| {
            let mut channel = shared.lock().unwrap();
            channel.arrivals.push(call.at);
            let is_json = call.header("Content-Type").starts_with("application/json");
            let reply = is_json.then(|| accept(&mut channel, call)).context("not sent as JSON");
            reply.flatten().unwrap_or_else(|breach| {
                channel.breaches.push(format!("{breach:#} in {:.3000}", call.body));
                Reply::new(400, "")
            })
        });
        Self { kind, path, endpoint, channel }
    }

    /// As a moderator might.
    pub fn delete_messages(&self) {
        self.channel.lock().unwrap().messages.clear();
    }
}

impl Inbox for Fake {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn receiver_url(&self) -> String {
        self.url() + &self.path
    }

    fn shown(&self) -> Vec<Shown> {
        let (shown, breaches) = {
            let channel = self.channel.lock().unwrap();
            (channel.shown.clone(), channel.breaches.clone())
        };
        assert!(breaches.is_empty(), "{} objects: {breaches:#?}", self.kind);
        shown
    }
}

impl Deref for Fake {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Channel {
    pub fn limit_rate(&self, most: usize, seconds: u64) -> Result<()> {
        let (now, window) = (*self.arrivals.last().unwrap(), Duration::from_secs(seconds));
        let count = self.arrivals.iter().filter(|&&at| now - at < window).count();
        ensure!(count <= most, "{count} requests in {seconds} s");
        Ok(())
    }

    pub fn next_id(&self) -> String {
        (1000 + self.shown.len()).to_string()
    }
}

/// Counts in UTF-16, the stricter reading of "characters".
pub(super) fn text<'a>(
    object: &'a Value,
    field: &str,
    lengths: RangeInclusive<usize>,
) -> Result<&'a str> {
    let text = object[field].as_str().with_context(|| format!("{field} is not text"))?;
    let length = text.encode_utf16().count();
    ensure!(lengths.contains(&length), "{field} has {length} characters");
    Ok(text)
}

pub(super) fn list(value: &Value, most: usize) -> Result<&[Value]> {
    let items = if value.is_null() { &[][..] } else { value.as_array().context("not a list")? };
    ensure!(items.len() <= most, "a list of {}, of {most} allowed", items.len());
    Ok(items)
}

pub(super) fn only_fields(object: &Value, known: &[&str]) -> Result<()> {
    for field in object.as_object().context("not an object")?.keys() {
        ensure!(known.contains(&&**field), "unexpected field {field}");
    }
    Ok(())
}
