//! The recent history in Nomad's variables, without logs, so that the next leader has it too.
//!
//! Incidents and events each go round a ring of variables. Records are appended to the newest piece
//! until it is full, and the next piece then takes the place of the oldest.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::History;
use super::queue::Batch;
use crate::model::{Record, Time};
use crate::nomad::{Client, Items, VariablePath};
use crate::store::HaSettings;

const VERSION: &str = "1";
/// With 64 of them, 2 MiB.
const PIECE: usize = 32 << 10;
const LARGEST_UNPACKED: u64 = 16 << 20;
const RINGS: [(&str, u64); 2] = [("incidents", 28), ("events", 36)];
/// More would not fit in a ring.
const MOST_WAITING: usize = 20_000;
const MOST_AT_ONCE: usize = 1_000;
const NAMES_KEPT: usize = 200;
const MEMBERS_KEPT: usize = 10;
/// Each write goes through Raft, so they keep this far apart on average.
const INTERVAL: Duration = Duration::from_secs(5);
/// After a quiet spell, this many writes of incidents need not wait.
const BURST: u32 = 4;
/// The longest that events give way to incidents.
const EVENTS_WAIT: Duration = Duration::from_secs(10);
const GATHERING: Duration = Duration::from_millis(100);

pub struct Mirror {
    client: watch::Receiver<Client>,
    rings: [Ring; 2],
}

struct Ring {
    first: VariablePath,
    length: u64,
    /// Of the newest piece, counted from the first that was ever written.
    number: u64,
    piece: Vec<Record>,
    waiting: VecDeque<Record>,
    /// By slot, as last read or written, so that a deposed leader's write is refused.
    indexes: BTreeMap<u64, u64>,
}

impl History {
    pub async fn import(&self, piece: &[Record], now: Time) -> Result<()> {
        let mut batch = Batch::default();
        for record in piece.iter().cloned() {
            match record {
                Record::Event(it) => batch.events.push(*it),
                Record::Incident(it) => batch.incidents.push(*it),
                Record::OnlyOpen { .. } => {}
            }
        }
        self.write(&batch, now).await.map(drop)
    }
}

impl Mirror {
    pub fn new(settings: &HaSettings, client: watch::Receiver<Client>) -> Self {
        let ring = |(name, length)| {
            let (first, piece, waiting) =
                (settings.variable(&format!("history-{name}")), Vec::new(), VecDeque::new());
            Ring { first, length, number: 0, piece, waiting, indexes: BTreeMap::new() }
        };
        Self { client, rings: RINGS.map(ring) }
    }

    /// Returns what earlier leaders left, for [`History::import`].
    pub async fn load(&mut self) -> Result<Vec<Vec<Record>>> {
        let (client, mut all) = (self.client.borrow().clone(), Vec::new());
        for ring in &mut self.rings {
            let mut pieces = Vec::new();
            for slot in 0..ring.length {
                let Some(variable) = ring.variable(slot).read(&client).await? else { continue };
                let item = |name: &str| variable.items.get(name).map_or("", String::as_str);
                ensure!(
                    item("version").parse::<u64>().unwrap_or(0) <= 1,
                    "its variables were written by a newer release"
                );
                ring.indexes.insert(slot, variable.modify_index);
                // One that is damaged costs only its own records.
                pieces.push((
                    item("number").parse().unwrap_or(slot),
                    unpack(item("data")).unwrap_or_default(),
                ));
            }
            pieces.sort_by_key(|(number, _)| *number);
            (ring.number, ring.piece) = pieces.last().cloned().unwrap_or_default();
            all.extend(pieces.into_iter().map(|(_, records)| records));
        }
        Ok(all)
    }

    /// Writes until `records` is closed and all is written. `report` is told of each outcome.
    pub async fn keep(
        mut self,
        mut records: mpsc::Receiver<Vec<Record>>,
        report: impl Fn(Option<String>),
    ) {
        let (mut paid_until, mut is_open) = (Instant::now(), true);
        let mut events_due_at = paid_until;
        loop {
            while let Ok(more) = records.try_recv() {
                self.add(more);
            }
            let now = Instant::now();
            let soonest = paid_until.checked_sub(INTERVAL * BURST).unwrap_or(now).max(now);
            let (next, at) = match self.rings.each_ref().map(|ring| !ring.waiting.is_empty()) {
                [false, false] => (None, now),
                [true, has_events] if !has_events || events_due_at > soonest => (Some(0), soonest),
                _ => (Some(1), paid_until.min(events_due_at).max(soonest)),
            };
            let position = tokio::select! {
                biased;
                () = sleep_until(if is_open { at } else { now }), if next.is_some() => next.unwrap_or_default(),
                more = records.recv(), if is_open => {
                    is_open = more.is_some();
                    self.add(more.unwrap_or_default());
                    sleep(GATHERING).await;
                    continue;
                }
                else => return,
            };
            let client = self.client.borrow().clone();
            let result = self.rings[position].write(&client).await;
            paid_until = paid_until.max(Instant::now()) + INTERVAL;
            if position == 1 {
                events_due_at = Instant::now() + EVENTS_WAIT;
            }
            report(
                result
                    .as_ref()
                    .err()
                    .map(|error| format!("cannot write to Nomad's variables: {error}")),
            );
            if result.is_err() {
                sleep(INTERVAL).await;
            }
        }
    }

    fn add(&mut self, records: Vec<Record>) {
        for mut record in records {
            let ring = match &mut record {
                Record::Incident(it) => {
                    it.finding.attachments.clear();
                    it.members.truncate(MEMBERS_KEPT);
                    it.jobs.truncate(NAMES_KEPT);
                    it.nodes.truncate(NAMES_KEPT);
                    &mut self.rings[0]
                }
                Record::Event(_) => &mut self.rings[1],
                Record::OnlyOpen { .. } => continue,
            };
            ring.waiting.push_back(record);
            ring.waiting.drain(..ring.waiting.len().saturating_sub(MOST_WAITING));
        }
    }
}

impl Ring {
    fn variable(&self, number: u64) -> VariablePath {
        self.first.with_suffix(&format!("-{}", number % self.length))
    }

    /// Appends as many of the waiting records as fit in one piece.
    async fn write(&mut self, client: &Client) -> Result<()> {
        let (mut number, mut start, mut count) =
            (self.number, &self.piece[..], self.waiting.len().min(MOST_AT_ONCE));
        let (piece, data) = loop {
            let piece = appended(start, self.waiting.range(..count));
            let data = pack(&piece)?;
            match count {
                _ if data.len() <= PIECE => break (piece, data),
                2.. => count /= 2,
                _ if !start.is_empty() => {
                    (number, start, count) = (number + 1, &[], self.waiting.len().min(MOST_AT_ONCE))
                }
                // It fits in no piece.
                _ => {
                    self.waiting.pop_front();
                    return Ok(());
                }
            }
        };
        let variable = self.variable(number);
        let index = self.indexes.entry(number % self.length).or_default();
        let items = Items::from([
            ("version".into(), VERSION.into()),
            ("number".into(), number.to_string()),
            ("data".into(), data),
        ]);
        let Some(written) = variable.replace(client, *index, &items).await? else {
            *index = variable.read(client).await?.unwrap_or_default().modify_index;
            bail!("another process wrote to them");
        };
        *index = written;
        self.waiting.drain(..count);
        (self.number, self.piece) = (number, piece);
        Ok(())
    }
}

/// A piece has each incident and event once.
fn appended<'a>(start: &[Record], more: impl Iterator<Item = &'a Record>) -> Vec<Record> {
    let mut piece = start.to_vec();
    for record in more {
        let same = piece.iter_mut().find(|it| match (it, record) {
            (Record::Incident(known), Record::Incident(later)) => known.id == later.id,
            (Record::Event(known), Record::Event(later)) => known.id == later.id,
            _ => false,
        });
        match (same, record) {
            (Some(Record::Incident(known)), Record::Incident(later)) => {
                known.absorb((**later).clone())
            }
            (Some(_), _) => {}
            (None, _) => piece.push(record.clone()),
        }
    }
    piece
}

pub(super) fn pack(records: &[Record]) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&serde_json::to_vec(records)?)?;
    Ok(BASE64.encode(gzip.finish()?))
}

pub(super) fn unpack(text: &str) -> Result<Vec<Record>> {
    let (gzip, mut json) = (BASE64.decode(text).context("it is not base64")?, Vec::new());
    GzDecoder::new(&gzip[..]).take(LARGEST_UNPACKED).read_to_end(&mut json)?;
    let records: Vec<serde_json::Value> = serde_json::from_slice(&json)?;
    Ok(records.into_iter().filter_map(|it| serde_json::from_value(it).ok()).collect())
}
