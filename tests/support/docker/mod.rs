//! A real Docker engine of its own for each test. Only root can start one.
//!
//! A test that uses it must have `docker` in its path, by which `scripts/test` leaves it out.

mod images;

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;
use tempfile::TempDir;

use super::{
    Process, ProcessTree,
    binary::docker_programs,
    ports::Ports,
    process::{isolated, unmount_under},
    run, scratch_dir,
};

/// Holds one image, `box:1`, which is BusyBox. It has no bridge, so a task's `network_mode` must
/// be `none` or `host`. Declare it before its cluster, so that it is dropped after it.
pub struct Docker {
    process: Option<Process>,
    programs: PathBuf,
    /// Nothing listens on these.
    closed: Ports,
    directory: TempDir,
}

impl Docker {
    #[track_caller]
    pub fn start() -> Self {
        let mut docker = Self {
            process: None,
            programs: docker_programs(),
            closed: Ports::reserve(),
            directory: scratch_dir(),
        };
        docker.configure();
        docker.start_again();
        docker.import_busybox();
        docker
    }

    /// Shuts the engine down in good order, which ends its containers.
    #[track_caller]
    pub fn stop(&mut self) {
        let mut process = self.process.take().expect("the engine is not running");
        process.terminate();
        process.wait();
    }

    /// Returns once the engine answers, with the images that it had.
    #[track_caller]
    pub fn start_again(&mut self) {
        assert!(self.process.is_none(), "the engine is already running");
        let mut command = self.program("dockerd");
        command.arg("--config-file").arg(self.path("daemon.json"));
        // Nomad pulls any image that it fails to inspect. This keeps every pull on loopback.
        let proxy = format!("http://{}", self.closed_address());
        command.env("HTTP_PROXY", &proxy).env("HTTPS_PROXY", &proxy);
        let process = self.process.insert(Process::spawn(&mut command, self.directory.path()));
        process.wait_to_print("API listen on");
    }

    /// Runs the Docker CLI, and returns what it printed.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        run(self.client().args(arguments)).expect_code(0).stdout
    }

    /// The IDs of the containers that run now.
    #[track_caller]
    pub fn containers(&self) -> Vec<String> {
        self.cli(&["ps", "--quiet"]).lines().map(str::to_owned).collect()
    }

    /// An address on loopback that refuses connections.
    pub fn closed_address(&self) -> String {
        format!("127.0.0.1:{}", self.closed.http)
    }

    /// A path that is removed with the engine.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// What the running engine has started. Containers are not among it: their parents detach.
    pub fn descendants(&self) -> ProcessTree {
        let mut tree = ProcessTree::default();
        tree.note_descendants_of(self.process.as_ref().expect("the engine is not running").id());
        tree
    }

    /// Points a client here, and only then lets it look for Docker.
    pub(super) fn agent_config(&self) -> String {
        format!(
            r#"
            client {{ options = {{ "driver.allowlist" = "raw_exec,docker" }} }}
            plugin "docker" {{
              config {{
                endpoint = "{}"
                # An image could not be pulled again, and clients see each other's containers.
                gc {{
                  image = false
                  dangling_containers {{ enabled = false }}
                }}
              }}
            }}
            "#,
            self.host()
        )
    }

    fn configure(&self) {
        let mut config = json!({
            "hosts": [self.host()],
            "data-root": self.path("data"),
            "exec-root": self.path("run"),
            "pidfile": self.path("pid"),
            "bridge": "none",
            "iptables": false,
            "ip6tables": false,
            "ip-forward": false,
            "ip-masq": false,
            "userland-proxy": false,
        });
        // Docker 20 would write a key to /etc/docker. Later versions drop the key and the setting.
        if run(self.program("dockerd").arg("--version")).stdout.contains("version 20.") {
            config["deprecated-key-path"] = json!(self.path("key.json"));
        }
        fs::write(self.path("daemon.json"), config.to_string()).unwrap();
    }

    fn host(&self) -> String {
        format!("unix://{}", self.path("docker.sock").display())
    }

    /// Points a script that runs `docker` here.
    pub fn direct(&self, command: &mut Command) {
        command.env("PATH", path_starting_with(&self.programs));
        command.env("DOCKER_HOST", self.host()).env("DOCKER_CONFIG", self.path("client"));
        command.env_remove("DOCKER_CONTEXT").env_remove("DOCKER_TLS_VERIFY");
    }

    pub fn client(&self) -> Command {
        let mut command = self.program("docker");
        self.direct(&mut command);
        command
    }

    fn program(&self, name: &str) -> Command {
        let mut command = isolated(self.programs.join(name));
        command.env("PATH", path_starting_with(&self.programs));
        command
    }

    /// Quicker than a shutdown, which gives each container ten seconds. Never panics.
    fn remove_containers(&self) {
        if let Ok(listing) = self.client().args(["ps", "--all", "--quiet"]).output() {
            let ids = String::from_utf8_lossy(&listing.stdout);
            let _ = self.client().args(["rm", "--force"]).args(ids.lines()).output();
        }
    }
}

impl Drop for Docker {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            self.remove_containers();
            process.terminate();
        }
        unmount_under(self.directory.path());
    }
}

fn path_starting_with(directory: &Path) -> OsString {
    let rest = env::var_os("PATH").unwrap_or_default();
    env::join_paths([directory.to_owned()].into_iter().chain(env::split_paths(&rest))).unwrap()
}
