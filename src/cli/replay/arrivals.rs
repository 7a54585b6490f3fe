//! The file of `--times`, read in step with the capture.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;

use crate::cli::output;
use crate::model::Time;
use crate::model::text::counted;

/// Keeps a file that was given by mistake from being read whole.
const LONGEST_LINE: u64 = 1024;

pub struct Arrivals {
    name: String,
    input: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    lines: usize,
    times: usize,
    /// The last time had no newline after it.
    is_cut_off: bool,
    has_warned: bool,
}

impl Arrivals {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let input = BufReader::new(DecodeReaderBytes::new(file));
        Ok(Self { name, input, lines: 0, times: 0, is_cut_off: false, has_warned: false })
    }

    pub fn next_time(&mut self) -> Result<Option<Time>> {
        let name = &self.name;
        loop {
            let mut line = Vec::new();
            let read = self.input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
            if read.with_context(|| format!("cannot read {name}"))? == 0 {
                return Ok(None);
            }
            self.lines += 1;
            let text = String::from_utf8_lossy(&line);
            let text = text.trim();
            if !text.is_empty() {
                (self.times, self.is_cut_off) = (self.times + 1, !line.ends_with(b"\n"));
                return text.parse().ok().and_then(Time::from_unix_seconds).map(Some).with_context(
                    || {
                        format!(
                            "{name}, line {}: expected Unix seconds, such as 1798167025.48",
                            self.lines
                        )
                    },
                );
            }
        }
    }

    /// `None` after the place where the file was cut off.
    pub fn time_for(&mut self, line: usize, capture: &str) -> Result<Option<Time>> {
        let time = self.next_time()?;
        if time.is_none() && !std::mem::replace(&mut self.has_warned, true) {
            let times = counted(self.times, "time");
            let lack = format!("--times has {times}, and none for line {line} of {capture}");
            ensure!(self.is_cut_off, lack);
            let effect = "it is cut off, so the clock follows the events from there";
            output::remark("warning", format_args!("{lack}; {effect}"));
        }
        Ok(time)
    }

    pub fn finish(mut self, frames: usize, capture: &str) -> Result<()> {
        let used = self.times;
        while self.next_time()?.is_some() {}
        // A last line that was cut off may have a time too.
        if self.times > used + 1 {
            let (times, frames) = (counted(self.times, "time"), counted(frames, "frame"));
            let excess = format!("--times has {times} for the {frames} of {capture}");
            output::remark("warning", format_args!("{excess}; they may not belong together"));
        }
        Ok(())
    }
}
