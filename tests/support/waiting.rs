//! `wait --json`, while it runs and once it has its verdict.

use serde_json::Value;
use tempfile::TempDir;

use super::{Process, WatchdogCommand};

pub struct Waiting {
    process: Process,
    _directory: TempDir,
}

impl WatchdogCommand {
    /// Starts `wait`, and returns once it has read the job.
    #[track_caller]
    pub fn start_waiting(&self, arguments: &[&str]) -> Waiting {
        let (process, _directory) = self.spawn(&[&["wait", "--json"], arguments].concat());
        let waiting = Waiting { process, _directory };
        super::wait_for("a first line", || waiting.process.stdout(), |it| it.contains('\n'));
        waiting
    }
}

impl Waiting {
    #[track_caller]
    pub fn wait_to_say(&mut self, text: &str) {
        self.process.wait_to_print(text);
    }

    /// Returns the last line, which must have this exit code and reason, and `text` anywhere.
    #[track_caller]
    pub fn expect(mut self, code: i32, reason: &str, text: &str) -> Value {
        let outcome = self.process.wait().expect_code(code);
        let lines = outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let lines = Vec::from_iter(lines);
        let verdicts = Vec::from_iter(lines.iter().filter(|it| it["event"] == "verdict"));
        let last = lines.last().unwrap();
        assert_eq!(verdicts, [last], "{outcome:#?}");
        assert!(last["reason"] == reason && last["exit_code"] == code, "{outcome:#?}");
        assert!(last.to_string().contains(text), "no {text:?} in {last:#}");
        last.clone()
    }
}
