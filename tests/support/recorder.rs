//! A running `record`.

use std::fs;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{Outcome, Process, WatchdogCommand, wait_for};

pub struct Recorder {
    process: Process,
    capture: Capture,
}

pub struct Capture {
    path: String,
    _directories: [TempDir; 2],
}

impl Recorder {
    /// Waits until the first listing is in the file, whose name is `file`.
    #[track_caller]
    pub fn start(command: &WatchdogCommand, file: &str) -> Self {
        let directory = super::scratch_dir();
        let path = directory.path().join(file).display().to_string();
        let (process, output) = command.spawn(&["record", &path, "--json"]);
        let capture = Capture { path, _directories: [directory, output] };
        wait_for("a listing", || capture.text(), |text| text.contains(r#"{"sight":"clear"}"#));
        Self { process, capture }
    }

    /// Waits until a replay of the file so far prints `text`.
    #[track_caller]
    pub fn wait_to_replay(&self, command: &WatchdogCommand, text: &str) {
        let replay = || command.run(&["replay", self.capture.path(), "--advance=1s"]).stdout;
        wait_for(&format!("{text:?} in a replay"), replay, |shown| shown.contains(text));
    }

    pub fn text(&self) -> String {
        self.capture.text()
    }

    #[track_caller]
    pub fn stop_with(mut self, signal: Signal) -> (Capture, Outcome) {
        self.process.signal(signal);
        let outcome = self.process.wait();
        (self.capture, outcome)
    }
}

impl Capture {
    pub fn path(&self) -> &str {
        &self.path
    }

    /// As much as has been written, unzipped.
    fn text(&self) -> String {
        let mut bytes = fs::read(&self.path).unwrap_or_default();
        if self.path.ends_with(".gz") {
            let zipped = std::mem::take(&mut bytes);
            _ = std::io::copy(&mut flate2::read::GzDecoder::new(&*zipped), &mut bytes);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
