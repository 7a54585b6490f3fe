//! `replay`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Common, output};
use crate::config::NomadOptions;
use crate::engine::{Engine, Policy, Settings};
use crate::model::text::counted;
use crate::model::{FindingId, Time, parse_duration};
use crate::nomad::{Capture, CaptureEntry};
use crate::telemetry::metrics;

const WARNINGS_SHOWN: usize = 10;

/// Run the rules over a saved event stream, sending nothing
#[derive(clap::Args)]
#[command(after_help = "Exits with 0, or 2 if the capture or a line of it is unreadable.

Examples:
  nomad-watchdog replay stream.ndjson.gz
  nomad-watchdog replay - --advance 1h --json --metrics final.prom < stream.ndjson")]
pub struct Replay {
    /// The body of /v1/event/stream, gzipped or not; - is standard input
    file: PathBuf,
    #[command(flatten)]
    common: Common,
    /// When each line arrived, in Unix seconds, one per line [default: the times in the events]
    #[arg(long, value_name = "FILE")]
    times: Option<PathBuf>,
    /// Run the clock on for this long after the last line
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    advance: Option<Duration>,
    /// Write the final metrics to this file
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
}

impl Replay {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.common.load(NomadOptions::default())?;
        let times = self.times.as_deref().map(read_times).transpose()?;
        let (name, input): (_, io::Result<Box<dyn Read>>) = match self.file.to_str() {
            Some("-") => ("standard input".into(), Ok(Box::new(io::stdin()))),
            _ => (
                self.file.display().to_string(),
                File::open(&self.file).map(|file| Box::new(file) as _),
            ),
        };
        let cannot_read = || format!("cannot read {name}");
        let mut capture = input.and_then(Capture::new).with_context(cannot_read)?;
        let mut player = Player::new(
            Engine::replaying(Settings { remediation: Policy::default(), ..config.engine() }),
            self.common.json,
        );
        let (mut frames, mut unreadable, mut warnings) = (0, 0, 0);
        let mut warn = |line: usize, message: String| {
            warnings += 1;
            if warnings <= WARNINGS_SHOWN {
                output::remark("warning", format_args!("{name}, line {line}: {message}"));
            }
        };

        while let Some(entry) = capture.next_entry().with_context(cannot_read)? {
            match entry {
                CaptureEntry::Frame { line, frame } => {
                    frame
                        .malformed
                        .iter()
                        .for_each(|cause| warn(line, format!("skipped an event: {cause}")));
                    let at = match &times {
                        Some(times) => {
                            Some(*times.get(frames + unreadable).with_context(|| {
                                format!(
                                    "--times has {}, and none for line {line} of {name}",
                                    counted(times.len(), "time")
                                )
                            })?)
                        }
                        None => frame.written_at,
                    };
                    player.advance_to(at.unwrap_or_default())?;
                    player.engine.handle_observations(player.now, frame.observations);
                    player.print()?;
                    frames += 1;
                }
                CaptureEntry::Unreadable { line, cause } => {
                    warn(line, cause);
                    unreadable += 1;
                }
                CaptureEntry::CutOff { line } => warn(line, "the capture is cut off here".into()),
            }
        }
        ensure!(frames > 0, "{name} holds no frames of Nomad's event stream");
        // A last line that was cut off may have a time too.
        if let Some(times) = times.filter(|times| times.len() > frames + unreadable + 1) {
            let (times, frames) = (counted(times.len(), "time"), counted(frames, "frame"));
            output::remark(
                "warning",
                format_args!(
                    "--times has {times} for the {frames} of {name}; they may not belong together"
                ),
            );
        }
        player.advance_to(player.now + self.advance.unwrap_or_default())?;

        if let Some(path) = &self.metrics {
            let text = metrics::render(&player.engine.snapshot(), None, None).concat();
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !self.common.json {
            let (opened, open) =
                (counted(player.opened.len(), "finding"), player.engine.findings().len());
            writeln!(io::stdout(), "{opened} in {}; {open} still open.", counted(frames, "frame"))?;
        }
        if unreadable > 0 {
            bail!(
                "{} of {name} could not be read, so findings may be missing",
                counted(unreadable, "line")
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Drives the engine under a clock that jumps from deadline to deadline and never runs backwards.
struct Player {
    engine: Engine,
    now: Time,
    as_json: bool,
    opened: BTreeSet<FindingId>,
}

impl Player {
    fn new(engine: Engine, as_json: bool) -> Self {
        Self { engine, now: Time::default(), as_json, opened: BTreeSet::new() }
    }

    fn advance_to(&mut self, time: Time) -> io::Result<()> {
        while let Some(deadline) = self.engine.next_deadline().filter(|&deadline| deadline <= time)
        {
            self.now = self.now.max(deadline);
            self.engine.handle_time(self.now);
            self.print()?;
        }
        self.now = self.now.max(time);
        Ok(())
    }

    fn print(&mut self) -> io::Result<()> {
        std::iter::from_fn(|| self.engine.poll_notice())
            .for_each(|notice| output::remark("warning", notice));
        while let Some(finding) = self.engine.poll_transition() {
            output::print_finding(&finding, self.as_json)?;
            self.opened.insert(finding.id);
        }
        Ok(())
    }
}

fn read_times(path: &Path) -> Result<Vec<Time>> {
    let name = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let parse = |(line, number): (&str, usize)| {
        let time = line.parse().ok().and_then(Time::from_unix_seconds);
        time.with_context(|| {
            format!("{name}, line {number}: expected Unix seconds, such as 1798167025.48")
        })
    };
    lines.filter(|(line, _)| !line.is_empty()).map(parse).collect()
}
