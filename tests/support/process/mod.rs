//! Child processes and the directories they work in.

mod mounts;
mod tree;

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

pub use self::{
    mounts::{mounts_under, unmount_under},
    tree::ProcessTree,
};
use super::{wait::poll, wait_for};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Ignores `TMPDIR`, which can be too long: a Unix socket's path holds about 100 bytes, and
/// the Task API's leaves 46 for `data_dir` and the task's name.
pub fn scratch_dir() -> TempDir {
    tempfile::Builder::new().prefix("nw-").tempdir_in("/tmp").unwrap()
}

/// A command that inherits only `PATH`, so it cannot find the developer's cluster or proxy.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    let directory = scratch_dir();
    Process::spawn(command, directory.path()).wait()
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }
}

/// A child whose output goes to the files `stdout` and `stderr`. Dropping it kills it and
/// its descendants.
pub struct Process {
    child: Child,
    name: String,
    directory: PathBuf,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command, directory: &Path) -> Self {
        Self::spawn_rewired(command, directory, |command| command)
    }

    /// `rewire` can connect any standard stream to something else.
    #[track_caller]
    pub fn spawn_rewired(
        command: &mut Command,
        directory: &Path,
        rewire: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let name = command.get_program().display().to_string();
        let output = |file| File::create(directory.join(file)).unwrap();
        command.stdin(Stdio::null()).stdout(output("stdout")).stderr(output("stderr"));
        let child =
            rewire(command).spawn().unwrap_or_else(|error| panic!("cannot run {name}: {error}"));
        Self { child, name, directory: directory.to_owned() }
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        read_lines(&self.directory.join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_lines(&self.directory.join("stderr"))
    }

    /// Gives the process a while to end in good order. Never panics, for use in `Drop`.
    pub fn terminate(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill(self.id(), Signal::SIGTERM);
            let _ = poll(
                Duration::from_secs(30),
                || self.child.try_wait(),
                |status| !matches!(status, Ok(None)),
            );
        }
    }

    /// Waits for `text` on either output, and fails at once if the process ends without it.
    #[track_caller]
    pub fn wait_to_print(&mut self, text: &str) {
        let what = format!("{} to print {text:?}", self.name);
        let has_printed = || {
            let status = self.child.try_wait().unwrap();
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(found || status.is_none(), "no use waiting for {what}: it has ended");
            found
        };
        wait_for(&what, has_printed, |&found| found);
    }

    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let what = format!("{} to exit", self.name);
        let status = wait_for(&what, || self.child.try_wait().unwrap(), Option::is_some);
        let read = |file| fs::read_to_string(self.directory.join(file)).unwrap();
        Outcome { status: status.unwrap(), stdout: read("stdout"), stderr: read("stderr") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // Frozen, it cannot start anything between being looked at and being killed.
            let _ = kill(self.id(), Signal::SIGSTOP);
            let mut descendants = ProcessTree::default();
            descendants.note_descendants_of(self.id());
            descendants.kill();
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        print_if_failing(&self.name, &(self.stdout() + &self.stderr()));
    }
}

/// The whole lines of a file that may still be growing, or not be there yet.
pub fn read_lines(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

pub fn print_if_failing(name: &str, log: &str) {
    if thread::panicking() {
        let lines: Vec<_> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(25)..];
        eprintln!("--- last output of {name}\n{}", tail.join("\n"));
    }
}
