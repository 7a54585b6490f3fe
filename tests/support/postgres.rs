//! A real PostgreSQL, from `PATH` or where Debian puts it.

use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use nix::sys::signal::SIGINT;
use tempfile::TempDir;

use super::{Process, ports::Ports, process::isolated, run, scratch_dir};

pub const POSTGRES_PASSWORD: &str = "hunter2-of-the-database";
const NOBODY: u32 = 65534;

pub struct Postgres {
    process: Option<Process>,
    ports: Ports,
    directory: TempDir,
    /// It refuses to run as root.
    is_root: bool,
}

impl Postgres {
    pub fn start() -> Self {
        let directory = scratch_dir();
        let is_root = directory.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::write(directory.path().join("password"), POSTGRES_PASSWORD).unwrap();
        let mut postgres = Self { process: None, ports: Ports::reserve(), directory, is_root };
        run(postgres.command("initdb").args([
            "--pgdata=data",
            "--username=watchdog",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-sync",
        ]))
        .expect_code(0);
        postgres.resume();
        postgres
    }

    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian =
            versions.map(|it| it.path().join("bin").join(program)).filter(|it| it.exists());
        let mut command = isolated(debian.max().unwrap_or(PathBuf::from(program)));
        command.current_dir(&self.directory);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn resume(&mut self) {
        let mut command = self.command("postgres");
        command.args([
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &self.ports.http.to_string(),
        ]);
        let process = self.process.insert(Process::spawn(&mut command, self.directory.path()));
        process.wait_to_print("ready to accept connections");
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal(SIGINT);
            process.terminate();
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://watchdog:{POSTGRES_PASSWORD}@127.0.0.1:{}/postgres", self.ports.http)
    }

    pub fn config(&self) -> String {
        format!("history.url = '{}'", self.url())
    }

    /// All that is stored, as SQL.
    pub fn dump(&self) -> String {
        run(self.command("pg_dump").arg(self.url())).expect_code(0).stdout
    }

    pub fn load(&self, file: &Path) {
        let sql = fs::read_to_string(file).unwrap();
        let mut command = self.command("psql");
        run(command.args(["--set=ON_ERROR_STOP=1", "--command", &sql, &self.url()])).expect_code(0);
    }
}

/// Killed, it would leave its shared memory behind.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
