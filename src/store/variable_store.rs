//! The ledger in Nomad's variables: gzipped, in base64, and split under their size limit.
//!
//! The variable `ledger` holds the first part, and says who writes it and where the rest are. The
//! rest alternate between two sets, so that until `ledger` itself is replaced, the last ledger
//! stays whole. Every write is check-and-set, which keeps a deposed leader from undoing the next.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::watch;

use super::{HaSettings, Lease, Standing, format};
use crate::engine::Ledger;
use crate::nomad::{Client, Items, Variable, VariablePath};

/// A variable's keys and values may add up to 64 KiB.
const PART: usize = 64_000;

/// Another leader has taken the ledger over.
#[derive(Debug, thiserror::Error)]
#[error("another watchdog has taken the ledger over")]
pub struct Fenced;

pub struct VariableStore {
    head: VariablePath,
    client: watch::Receiver<Client>,
    writer: String,
    /// The head as last read or written.
    index: u64,
    set: String,
    /// After any error the head may or may not have been written.
    is_in_doubt: bool,
    part_indexes: BTreeMap<String, u64>,
}

fn item<'a>(variable: &'a Variable, name: &str) -> &'a str {
    variable.items.get(name).map_or("", String::as_str)
}

fn part_of(head: &VariablePath, set: &str, number: usize) -> VariablePath {
    head.with_suffix(&format!("-{set}{number}"))
}

impl VariableStore {
    /// Fences off the last writer, and then reads what it left. Errors that are a `nomad::Error`
    /// or [`Fenced`] can be retried; the others need a person.
    pub async fn claim(
        settings: &HaSettings,
        client: watch::Receiver<Client>,
        lease: &Lease,
    ) -> Result<(Self, Option<Ledger>)> {
        let (head, nomad) = (settings.variable("ledger"), client.borrow().clone());
        let writer = format!("{:032x}", fastrand::u128(..));
        loop {
            let mut variable = head.read(&nomad).await?.unwrap_or_default();
            // After the read, so that a process that was frozen cannot fence off its successor.
            ensure!(lease.standing() == Standing::Leading, Fenced);
            variable.items.insert("writer".into(), writer.clone());
            let Some(index) = head.replace(&nomad, variable.modify_index, &variable.items).await?
            else {
                continue;
            };
            let ledger = assemble(&head, &variable, &nomad).await?;
            let set = item(&variable, "set").into();
            return Ok((
                Self {
                    head,
                    client,
                    writer,
                    index,
                    set,
                    is_in_doubt: false,
                    part_indexes: BTreeMap::new(),
                },
                ledger,
            ));
        }
    }

    /// For one who only looks.
    pub async fn read(settings: &HaSettings, client: &Client) -> Result<Option<Ledger>> {
        let head = settings.variable("ledger");
        assemble(&head, &head.read(client).await?.unwrap_or_default(), client).await
    }

    pub async fn save(&mut self, ledger: Ledger) -> Result<()> {
        let client = self.client.borrow().clone();
        let text = tokio::task::spawn_blocking(move || format::pack(&ledger)).await??;
        let parts: Vec<String> =
            text.as_bytes().chunks(PART).map(|part| String::from_utf8_lossy(part).into()).collect();
        // Twice, because a snapshot restore puts the head back without anyone having taken it.
        for _ in 0..2 {
            if std::mem::replace(&mut self.is_in_doubt, true) {
                self.check_head(&client).await?;
            }
            let set = if self.set == "a" { "b" } else { "a" };
            for (number, part) in parts.iter().enumerate().skip(1) {
                self.write_part(&client, part_of(&self.head, set, number), part).await?;
            }
            let head = [
                ("writer", &*self.writer),
                ("set", set),
                ("parts", &parts.len().to_string()),
                ("data", &parts[0]),
            ];
            let head = head.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
            if let Some(index) = self.head.replace(&client, self.index, &head).await? {
                (self.index, self.set, self.is_in_doubt) = (index, set.into(), false);
                return Ok(());
            }
        }
        Err(Fenced.into())
    }

    /// The head is still ours if we wrote it, or if it is older than what we wrote: Raft indexes
    /// keep rising through a restore, so anything that a successor wrote would be newer.
    async fn check_head(&mut self, client: &Client) -> Result<()> {
        let head = self.head.read(client).await?.unwrap_or_default();
        ensure!(item(&head, "writer") == self.writer || head.modify_index <= self.index, Fenced);
        (self.index, self.set) = (head.modify_index, item(&head, "set").into());
        Ok(())
    }

    async fn write_part(&mut self, client: &Client, part: VariablePath, data: &str) -> Result<()> {
        let items = Items::from([("data".into(), data.into())]);
        let mut index = self.part_indexes.remove(&part.path);
        for _ in 0..3 {
            if let Some(known) = index
                && let Some(written) = part.replace(client, known, &items).await?
            {
                self.part_indexes.insert(part.path, written);
                return Ok(());
            }
            // In this order: if a successor writes the part after the check, the index is out of date.
            index = Some(part.read(client).await?.map_or(0, |variable| variable.modify_index));
            let set = self.set.clone();
            self.check_head(client).await?;
            ensure!(self.set == set, "the ledger's variables were restored from a snapshot");
        }
        Err(Fenced.into())
    }
}

async fn assemble(
    head: &VariablePath,
    variable: &Variable,
    client: &Client,
) -> Result<Option<Ledger>> {
    let mut text = item(variable, "data").to_owned();
    if text.is_empty() {
        return Ok(None);
    }
    for number in 1..item(variable, "parts").parse().unwrap_or(1) {
        let Some(part) = part_of(head, item(variable, "set"), number).read(client).await? else {
            break;
        };
        text += item(&part, "data");
    }
    let VariablePath { namespace, path } = head;
    format::unpack(&text).map(Some).map_err(|error| {
        anyhow!(
            "the ledger in variable {path} {error}; it was left as it is; to start afresh, which repeats open alerts, \
             run `nomad var purge -namespace={namespace} {path}`"
        )
    })
}
