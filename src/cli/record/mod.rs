//! `record`.

mod destination;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use self::destination::Destination;
use super::{Common, block_on};
use crate::config::{Config, NomadOptions};
use crate::model::text::{counted, printable};
use crate::model::{Elapsed, Name, Observation, Sight, Time, parse_duration};
use crate::nomad::{Batch, Header, Redactor};
use crate::runtime::{BATCHES_QUEUED, Recorder, now};
use crate::telemetry::logs::{self, LogFormat, LogLevel};
use crate::telemetry::progress::Progress;

/// In a quiet spell the time is written this often, to show how long a killed recording ran.
const CLOCK_INTERVAL: Duration = Duration::from_secs(10);
/// How long a disk or a reader may take over the last lines.
const LONGEST_ENDING: Duration = Duration::from_secs(10);

/// Capture the cluster for `replay`, without its secrets
#[derive(clap::Args)]
#[command(after_help = "Runs until Ctrl-C, SIGTERM or the end of --duration.

Examples:
  nomad-watchdog record monday.ndjson.gz --duration 24h
  nomad-watchdog record shop.ndjson --namespace shop --keep-meta team
  nomad-watchdog record - | nomad-watchdog replay - --config candidate.toml")]
pub struct Record {
    /// Where to write; a name that ends in .gz is gzipped, and - is standard output
    file: PathBuf,
    #[command(flatten)]
    common: Common,
    /// Stop after this long, such as 30m or 2d
    #[arg(long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Keep this key of job and node meta, besides those that the file selects by; can be repeated
    #[arg(long, value_name = "KEY")]
    keep_meta: Vec<Name>,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    nomad: NomadOptions,
}

#[derive(Default, Serialize)]
struct Summary {
    file: String,
    started_at: Time,
    ended_at: Time,
    events: u64,
    listings: u64,
    objects_listed: u64,
    blind_spells: u64,
    #[serde(skip)]
    is_seeing: bool,
}

impl Record {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.common.load(self.nomad.clone())?;
        let destination = Destination::new(self.file.clone(), self.force)?;
        let is_standard_output = destination.is_standard_output();
        let summary = block_on(self.record(&config, destination))?;
        let line = match self.common.json {
            true => serde_json::to_string(&summary)?,
            false => format!(
                "Recorded {} to {}: {}.",
                Elapsed(summary.ended_at.since(summary.started_at)),
                printable(&summary.file),
                summary.counts()
            ),
        };
        match is_standard_output {
            true => writeln!(io::stderr(), "{line}")?,
            false => writeln!(io::stdout(), "{line}")?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn record(&self, config: &Config, destination: Destination) -> Result<Summary> {
        let mut stop = std::pin::pin!(until_stopped(self.duration)?);
        let header = Header {
            started_at: now(),
            cluster: config.cluster(),
            ui_url: config.engine().ui_url,
            meta_keys: config.meta_keys().chain(self.keep_meta.iter().cloned()).collect(),
        };
        let redactor =
            Redactor::new(header.meta_keys.clone()).map_err(|_| anyhow!("no random key"))?;
        let mut summary = Summary {
            file: destination.name(),
            started_at: header.started_at,
            ..Summary::default()
        };
        let progress = Progress::start("recording", None);

        let mut seen = Recorder::start(config)?;
        // A wrong address or token leaves no file behind, and costs no earlier one.
        let first = tokio::select! {
            first = first_contact(&mut seen) => first?,
            () = &mut stop => bail!("stopped before Nomad answered, so nothing was recorded"),
        };
        logs::start(LogFormat::Text, LogLevel::Warn);

        let (lines, queued) = mpsc::channel(BATCHES_QUEUED);
        let writer = spawn_blocking(move || destination.write(&header, &redactor, queued));
        let follow = async {
            let mut observations = first;
            loop {
                summary.count(&observations);
                progress.say(|| summary.counts());
                _ = lines.send(Batch { at: now(), observations, is_last: false }).await;
                let next = timeout(CLOCK_INTERVAL, seen.next()).await;
                let Some(next) = next.unwrap_or(Some(Vec::new())) else { break };
                observations = next;
            }
        };
        tokio::select! {
            () = follow => bail!("the feed failed"),
            () = lines.closed() => {}
            () = stop => {}
        }
        drop(seen);
        summary.ended_at = now();
        let ending = async {
            let last = Batch { at: summary.ended_at, observations: Vec::new(), is_last: true };
            _ = lines.send(last).await;
            writer.await?
        };
        let name = &summary.file;
        timeout(LONGEST_ENDING, ending)
            .await
            .with_context(|| format!("{name} did not take the last lines"))??;
        ensure!(
            summary.listings > 0,
            "stopped before the first listing was in, so {name} is of no use"
        );
        Ok(summary)
    }
}

/// The signals are caught from the call on, and not only from the first poll.
fn until_stopped(duration: Option<Duration>) -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let end = sleep(duration.unwrap_or(Duration::MAX));
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            () = end => {}
        }
    })
}

/// The first batch that comes from Nomad, or why the feed's first attempt failed.
async fn first_contact(seen: &mut Recorder) -> Result<Vec<Observation>> {
    // The feed begins by saying that it is blind, which a replay assumes.
    seen.next().await;
    let batch = seen.next().await.context("the feed failed")?;
    if let [Observation::Sight(Sight::Blind { detail, .. })] = &batch[..] {
        bail!("{detail}");
    }
    Ok(batch)
}

impl Summary {
    fn count(&mut self, observations: &[Observation]) {
        for observation in observations {
            match observation {
                Observation::Changed { .. } | Observation::JobDeleted { .. } => self.events += 1,
                Observation::Listed { .. } => self.objects_listed += 1,
                Observation::ListingStarted
                | Observation::Watching(_)
                | Observation::Checked { .. }
                | Observation::Consul(_)
                | Observation::Servers(_)
                | Observation::Unread { .. } => {}
                Observation::ListingFinished(_) => self.listings += 1,
                Observation::Sight(sight) => {
                    let is_seeing = *sight == Sight::Clear;
                    self.blind_spells += u64::from(self.is_seeing && !is_seeing);
                    self.is_seeing = is_seeing;
                }
            }
        }
    }

    fn counts(&self) -> String {
        format!(
            "{}, {} in {}, {}",
            counted(self.events, "event"),
            counted(self.objects_listed, "object"),
            counted(self.listings, "listing"),
            counted(self.blind_spells, "blind spell"),
        )
    }
}
