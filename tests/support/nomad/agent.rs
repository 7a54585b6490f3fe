//! One Nomad agent, which keeps its ports and data across restarts.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use nix::sys::signal::Signal;

use crate::support::{
    Process, ProcessTree,
    ports::{Ports, TaskPorts},
    process::{isolated, unmount_under},
};

const LOOPBACK_ONLY: &str = include_str!("loopback.hcl");

pub struct Agent {
    name: String,
    binary: PathBuf,
    directory: PathBuf,
    process: Option<Process>,
    descendants: ProcessTree,
    ports: Ports,
    task_ports: Option<TaskPorts>,
    /// In octal, if not that of the tests.
    pub(super) umask: Option<&'static str>,
}

impl Agent {
    /// Writes the agent's configuration into a new directory under `parent`.
    pub(super) fn new(
        binary: &Path,
        parent: &Path,
        name: &str,
        ports: Ports,
        configs: &[&str],
    ) -> Self {
        let directory = parent.join(name);
        fs::create_dir_all(directory.join("config")).unwrap();
        let Ports { http, rpc, serf, .. } = &ports;
        let interface = if cfg!(target_os = "linux") { "lo" } else { "lo0" };
        let own = format!(
            r#"
            name     = "{name}"
            data_dir = {directory:?}
            ports {{ http = {http}, rpc = {rpc}, serf = {serf} }}
            client {{ network_interface = "{interface}" }}
            "#
        );
        // Nomad merges the files in the order of their names.
        for (order, config) in [LOOPBACK_ONLY, &own].iter().chain(configs).enumerate() {
            fs::write(directory.join(format!("config/{order:02}.hcl")), config).unwrap();
        }
        Self {
            name: name.to_owned(),
            binary: binary.to_owned(),
            directory,
            process: None,
            descendants: ProcessTree::default(),
            ports,
            task_ports: None,
            umask: None,
        }
    }

    /// For a client.
    pub(super) fn with_task_ports(mut self) -> Self {
        let range = &self.task_ports.insert(TaskPorts::reserve()).range;
        let (first, last) = (range.start(), range.end());
        let config = format!("client {{ min_dynamic_port = {first}, max_dynamic_port = {last} }}");
        fs::write(self.directory.join("config/task-ports.hcl"), config).unwrap();
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn http_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.ports.http).into()
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// The executors and tasks that the running agent has started.
    pub fn descendants(&self) -> ProcessTree {
        let mut tree = ProcessTree::default();
        tree.note_descendants_of(self.process.as_ref().expect("the agent is not running").id());
        tree
    }

    /// Returns once the agent listens, which is before it has a leader or has registered.
    #[track_caller]
    pub fn start(&mut self) {
        assert!(!self.is_running(), "{} is already running", self.name);
        let mut command = isolated(&self.binary);
        if let Some(umask) = self.umask {
            command = isolated("sh");
            command.args(["-c", r#"umask "$0" && exec "$@""#, umask]).arg(&self.binary);
        }
        command.arg("agent").arg("-config").arg(self.directory.join("config"));
        // Executors and log collectors leave their sockets there if they are killed.
        command.env("TMPDIR", &self.directory);
        // Memory is spare and CPU is not.
        command.env("GOGC", "400");
        let process = self.process.insert(Process::spawn(&mut command, &self.directory));
        process.wait_to_print("Nomad agent started");
    }

    /// Shuts the agent down in good order. Its tasks keep running.
    #[track_caller]
    pub fn stop(&mut self) {
        let mut process = self.process.take().expect("the agent is not running");
        self.descendants.note_descendants_of(process.id());
        process.signal(Signal::SIGINT);
        process.wait();
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Hangs the agent until [`Self::thaw`]. Its tasks keep running.
    pub fn freeze(&self) {
        self.process.as_ref().expect("the agent is not running").signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.process.as_ref().expect("the agent is not running").signal(Signal::SIGCONT);
    }

    /// Ends the agent as a crash would. Its tasks keep running.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Frozen, it cannot start a task between being looked at and being killed.
            process.signal(Signal::SIGSTOP);
            self.descendants.note_descendants_of(process.id());
            process.signal(Signal::SIGKILL);
            process.wait();
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
        self.descendants.kill();
        unmount_under(&self.directory);
    }
}
