//! `replay`.

mod arrivals;
mod player;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use self::arrivals::Arrivals;
use self::player::{Player, Shown};
use super::{Common, output};
use crate::config::NomadOptions;
use crate::model::parse_duration;
use crate::model::text::counted;
use crate::nomad::{Capture, CaptureEntry};
use crate::telemetry::metrics;
use crate::telemetry::progress::Progress;

const WARNINGS_SHOWN: usize = 10;

/// Show what a configuration would have found and sent for a capture, sending nothing
#[derive(clap::Args)]
#[command(after_help = "Exits with 0, or 2 if the capture or a line of it is unreadable.

Examples:
  nomad-watchdog replay monday.ndjson.gz
  nomad-watchdog replay monday.ndjson.gz --config candidate.toml --show notifications
  nomad-watchdog replay - --advance 1h --json --metrics final.prom < stream.ndjson")]
pub struct Replay {
    /// What `record` wrote, or the body of /v1/event/stream; gzipped or not; - is standard input
    file: PathBuf,
    #[command(flatten)]
    common: Common,
    /// What to print, with commas between [default: everything; with --json, findings]
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    show: Vec<Shown>,
    /// When each line of a raw stream arrived, in Unix seconds, one per line [default: the times in the events]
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
        let mut arrivals = self.times.as_deref().map(Arrivals::open).transpose()?;
        let name = match self.file.to_str() {
            Some("-") => "standard input".into(),
            _ => self.file.display().to_string(),
        };
        let cannot_read = || format!("cannot read {name}");
        let (input, progress) = self.open().with_context(cannot_read)?;
        let mut capture = Capture::new(input).with_context(cannot_read)?;
        ensure!(
            arrivals.is_none() || capture.header().is_none(),
            "{name} was written by `record` and has its own times; leave out --times"
        );
        let mut player = Player::new(&config, capture.header(), &self.show, self.common.json);
        let (mut frames, mut unreadable, mut warnings) = (0_usize, 0_usize, 0);
        let mut warn = |line: usize, message: String| {
            warnings += 1;
            if warnings <= WARNINGS_SHOWN {
                output::remark("warning", format_args!("{name}, line {line}: {message}"));
            }
        };

        while let Some(entry) = capture.next_entry().with_context(cannot_read)? {
            match entry {
                CaptureEntry::Frame { line, frame } => {
                    for cause in &frame.malformed {
                        warn(line, format!("skipped an event: {cause}"));
                    }
                    let arrival = arrivals.as_mut().map(|it| it.time_for(line, &name));
                    let at = arrival.transpose()?.flatten().or(frame.written_at);
                    player.play(at.unwrap_or_default(), frame.observations)?;
                    frames += 1;
                    progress.say(|| counted(frames, "frame"));
                }
                CaptureEntry::Unreadable { line, cause } => {
                    warn(line, cause);
                    arrivals.as_mut().map(Arrivals::next_time).transpose()?;
                    unreadable += 1;
                }
                CaptureEntry::CutOff { line } => warn(line, "the capture is cut off here".into()),
            }
        }
        ensure!(
            frames > 0,
            "{name} holds no frames; a capture has one JSON object per line, and is no array"
        );
        arrivals.map(|arrivals| arrivals.finish(frames, &name)).transpose()?;
        player.advance_by(self.advance.unwrap_or_default())?;
        drop(progress);

        if let Some(path) = &self.metrics {
            let text = metrics::render(&player.view().snapshot(), None, None).concat();
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        player.print_totals(frames)?;
        if unreadable > 0 {
            bail!(
                "{} of {name} could not be read, so findings may be missing",
                counted(unreadable, "line")
            );
        }
        Ok(ExitCode::SUCCESS)
    }

    fn open(&self) -> io::Result<(Box<dyn Read>, Progress)> {
        if self.file.as_os_str() == "-" {
            return Ok((Box::new(io::stdin()), Progress::start("replaying", None)));
        }
        let file = File::open(&self.file)?;
        let size = file.metadata().ok().filter(fs::Metadata::is_file).map(|it| it.len());
        let progress = Progress::start("replaying", size);
        Ok((progress.follow(file), progress))
    }
}
