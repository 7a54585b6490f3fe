//! The ledger in Nomad's variables: gzipped, in base64, and split under their size limit.
//!
//! The variable `ledger` is the head. It says who writes it, lists the segments that hold the bulk
//! of a large ledger, and has the changes since the last of them. Segments go only into variables
//! that the head does not list, so that until it is replaced the last ledger stays whole. Every
//! write is check-and-set, which keeps a deposed leader from undoing the next.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::{HaSettings, Lease, format};
use crate::engine::Leadership;
use crate::model::{Changes, Ledger};
use crate::nomad::{Client, Items, Variable, VariablePath};

/// A variable's keys and values may add up to 64 KiB.
const PART: usize = 60_000;
/// Each write goes through Raft.
pub const WRITE_INTERVAL: Duration = Duration::from_secs(1);

/// Another leader has taken the ledger over.
#[derive(Debug, thiserror::Error)]
#[error("another watchdog has taken the ledger over")]
pub struct Fenced;

pub struct VariableStore {
    head: VariablePath,
    client: watch::Receiver<Client>,
    writer: String,
    ledger: Ledger,
    /// Of the head as last read or written.
    index: u64,
    /// Each as the suffixes of its variables.
    segments: Vec<Vec<String>>,
    /// What the head holds beside them, and how large they are unpacked. `None` when that is not
    /// known, as after any error, and the next save writes everything.
    tail: Option<(Changes, usize)>,
    /// Suffixes of variables that may exist, and that no segment needs.
    unused: BTreeSet<String>,
    written_at: Instant,
}

fn item<'a>(variable: &'a Variable, name: &str) -> &'a str {
    variable.items.get(name).map_or("", String::as_str)
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}

/// In version 1 the head's own data went on in one of two sets of variables.
fn continuation(head: &Variable) -> Vec<String> {
    let parts = item(head, "parts").parse::<u16>().unwrap_or(1);
    (1..parts).map(|number| format!("{}{number}", item(head, "set"))).collect()
}

fn segments(head: &Variable) -> Vec<Vec<String>> {
    item(head, "segments").split_terminator(',').map(words).collect()
}

impl VariableStore {
    /// Fences off the last writer, and then reads what it left. Errors that are a `nomad::Error`
    /// or [`Fenced`] can be retried; the others need a person.
    pub async fn claim(
        settings: &HaSettings,
        client: watch::Receiver<Client>,
        lease: &Lease,
    ) -> Result<(Self, Ledger)> {
        let (head, nomad) = (settings.variable("ledger"), client.borrow().clone());
        let writer = format!("{:032x}", fastrand::u128(..));
        loop {
            let mut variable = head.read(&nomad).await?.unwrap_or_default();
            // After the read, so that a process that was frozen cannot fence off its successor.
            ensure!(lease.leadership() == Leadership::Leading, Fenced);
            variable.items.insert("writer".into(), writer.clone());
            let Some(index) = head.replace(&nomad, variable.modify_index, &variable.items).await?
            else {
                continue;
            };
            let (ledger, tail) = assemble(&head, &variable, &nomad).await?.unwrap_or_default();
            let tail = Some(tail).filter(|_| item(&variable, "parts").is_empty());
            let (segments, unused, written_at) = (Vec::new(), BTreeSet::new(), Instant::now());
            let mut store = Self {
                head,
                client,
                writer,
                ledger: ledger.clone(),
                index,
                segments,
                tail,
                unused,
                written_at,
            };
            store.adopt(&variable);
            return Ok((store, ledger));
        }
    }

    /// For one who only looks.
    pub async fn read(settings: &HaSettings, client: &Client) -> Result<Option<Ledger>> {
        let head = settings.variable("ledger");
        let assembled =
            assemble(&head, &head.read(client).await?.unwrap_or_default(), client).await?;
        Ok(assembled.map(|(ledger, _)| ledger))
    }

    /// Takes on what a head says of the other variables.
    fn adopt(&mut self, head: &Variable) {
        self.unused.extend(std::mem::replace(&mut self.segments, segments(head)).concat());
        self.segments.extend(Some(continuation(head)).filter(|parts| !parts.is_empty()));
        // Version 1 left its variables behind, and so does a save that is cut short.
        let guesses = ["a1".into(), "b1".into()].into_iter().chain(self.free_suffixes().take(1));
        self.unused.extend(Vec::from_iter(guesses.chain(words(item(head, "unused")))));
        self.segments.iter().flatten().for_each(|suffix| _ = self.unused.remove(suffix));
    }

    fn is_in_use(&self, suffix: &String) -> bool {
        self.segments.iter().any(|segment| segment.contains(suffix))
    }

    fn free_suffixes(&self) -> impl Iterator<Item = String> {
        (1..).map(|number: u32| number.to_string()).filter(|suffix| !self.is_in_use(suffix))
    }

    fn part(&self, suffix: &str) -> VariablePath {
        self.head.with_suffix(&format!("-{suffix}"))
    }

    /// Writes keep their distance unless `is_urgent` says otherwise at the time.
    pub async fn save(&mut self, changes: Changes, is_urgent: impl Fn() -> bool) -> Result<()> {
        let client = self.client.borrow().clone();
        self.ledger.apply(&changes);
        self.tail.iter_mut().for_each(|(tail, _)| tail.merge(changes.clone()));
        // Twice, because a snapshot restore puts the head back without anyone having taken it.
        for _ in 0..2 {
            let known = self.tail.take();
            if known.is_none() {
                let head = self.check_head(&client).await?;
                self.adopt(&head);
            }
            // With no segment, what is removed needs no record.
            let is_worth_extending = |(tail, size): &(Changes, usize)| {
                !self.segments.is_empty() && size + tail.size() < 2 * self.ledger.size()
            };
            let (mut segments, (tail, mut size)) = match known.filter(is_worth_extending) {
                Some(tail) => (self.segments.clone(), tail),
                None => (Vec::new(), (self.ledger.clone().into(), 0)),
            };
            let (mut data, mut tail) =
                spawn_blocking(|| format::pack(&tail).map(|data| (data, tail))).await??;
            if data.len() > PART {
                segments.push(self.write_segment(&client, &data, &is_urgent).await?);
                size += std::mem::take(&mut tail).size();
                data = format::pack(&tail)?;
            }
            let mut unused = self.unused.clone();
            unused.extend(self.segments.concat());
            segments.iter().flatten().for_each(|suffix| _ = unused.remove(suffix));
            let head = Items::from([
                ("writer".into(), self.writer.clone()),
                ("segments".into(), segments.iter().map(|parts| parts.join(" ") + ",").collect()),
                ("unused".into(), Vec::from_iter(unused.iter().cloned()).join(" ")),
                ("data".into(), data),
            ]);
            self.wait_for_turn(is_urgent()).await;
            if let Some(index) = self.head.replace(&client, self.index, &head).await? {
                (self.index, self.segments, self.unused, self.tail) =
                    (index, segments, unused, Some((tail, size)));
                return Ok(());
            }
        }
        Err(Fenced.into())
    }

    async fn wait_for_turn(&mut self, is_urgent: bool) {
        if !is_urgent {
            sleep_until(self.written_at + WRITE_INTERVAL).await;
        }
        self.written_at = Instant::now();
    }

    /// The head is still ours if we wrote it, or if it is older than what we wrote: Raft indexes
    /// keep rising through a restore, so anything that a successor wrote would be newer.
    async fn check_head(&mut self, client: &Client) -> Result<Variable> {
        let head = self.head.read(client).await?.unwrap_or_default();
        ensure!(item(&head, "writer") == self.writer || head.modify_index <= self.index, Fenced);
        self.index = head.modify_index;
        Ok(head)
    }

    /// The index with which a part may be replaced or deleted, if it exists.
    async fn index_of_unused(&mut self, client: &Client, suffix: &str) -> Result<Option<u64>> {
        // In this order: if a successor writes the part after the check, the index is out of date.
        let (index, known) =
            (self.part(suffix).read(client).await?.map(|it| it.modify_index), self.index);
        self.check_head(client).await?;
        if self.index != known {
            self.tail = None;
        }
        ensure!(self.index == known, "the ledger's variables were restored from a snapshot");
        Ok(index)
    }

    async fn write_segment(
        &mut self,
        client: &Client,
        text: &str,
        is_urgent: &impl Fn() -> bool,
    ) -> Result<Vec<String>> {
        let suffixes = Vec::from_iter(self.free_suffixes().take(text.len().div_ceil(PART)));
        self.unused.extend(suffixes.iter().cloned());
        for (suffix, part) in suffixes.iter().zip(text.as_bytes().chunks(PART)) {
            let items = Items::from([("data".into(), String::from_utf8_lossy(part).into())]);
            self.wait_for_turn(is_urgent()).await;
            let index = self.index_of_unused(client, suffix).await?.unwrap_or(0);
            let written = self.part(suffix).replace(client, index, &items).await?;
            ensure!(written.is_some(), "another process wrote to the ledger's variables");
        }
        Ok(suffixes)
    }

    pub fn has_unused(&self) -> bool {
        self.tail.is_some() && !self.unused.is_empty()
    }

    /// Deletes one variable that the ledger has outgrown.
    pub async fn delete_unused(&mut self) -> Result<()> {
        let (client, Some(suffix)) = (self.client.borrow().clone(), self.unused.first().cloned())
        else {
            return Ok(());
        };
        if let Some(index) = self.index_of_unused(&client, &suffix).await? {
            self.wait_for_turn(false).await;
            self.part(&suffix).delete(&client, index).await?;
            // They were written in a row, so there may be another.
            let (set, number) = suffix.split_at(usize::from(suffix.starts_with(['a', 'b'])));
            let next =
                number.parse::<u32>().map(|number| format!("{set}{}", number.saturating_add(1)));
            self.unused.extend(next.ok().filter(|next| !self.is_in_use(next)));
        }
        self.unused.remove(&suffix);
        Ok(())
    }
}

/// With the head's own changes, and the size of the segments.
async fn assemble(
    head: &VariablePath,
    variable: &Variable,
    client: &Client,
) -> Result<Option<(Ledger, (Changes, usize))>> {
    let data = item(variable, "data");
    if data.is_empty() {
        return Ok(None);
    }
    let VariablePath { namespace, path } = head;
    let read = async |mut text: String, suffixes: Vec<String>| {
        for suffix in suffixes {
            let Some(part) = head.with_suffix(&format!("-{suffix}")).read(client).await? else {
                break;
            };
            text += item(&part, "data");
        }
        format::unpack(&text).map_err(|error| {
            anyhow!(
                "the ledger in variable {path} {error}; it was left as it is; to start afresh, which repeats open alerts, \
                 run `nomad var purge -namespace={namespace} {path}`"
            )
        })
    };
    let tail = read(data.into(), continuation(variable)).await?;
    let (mut ledger, mut size) = (Ledger::default(), 0);
    for segment in segments(variable) {
        let changes = read(String::new(), segment).await?;
        size += changes.size();
        ledger.apply(&changes);
    }
    ledger.apply(&tail);
    Ok(Some((ledger, (tail, size))))
}
