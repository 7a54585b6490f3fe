//! The watchdog installed from `deploy/`, by the steps in the manual.

use std::{fs, ops::Deref, os::unix::fs::symlink, path::PathBuf};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use super::{Cluster, Job, Watchdog, process::isolated, repository, run, scratch_dir};

pub const API_TOKEN: &str = "the-api-token";

pub fn shipped_policy(name: &str) -> String {
    fs::read_to_string(policy_path(name)).unwrap()
}

fn policy_path(name: &str) -> PathBuf {
    repository().join(format!("deploy/{name}.policy.hcl"))
}

/// One copy of a shipped job.
pub struct Task {
    /// Its position among the cluster's clients.
    pub client: usize,
    pub socket: PathBuf,
    watchdog: Watchdog,
}

impl Cluster {
    /// Attaches a shipped policy to the job's workload identity.
    #[track_caller]
    pub fn attach_policy(&self, name: &str) {
        let path = policy_path(name).display().to_string();
        let job = ["-namespace=default", "-job=nomad-watchdog"];
        self.cli(&[&["acl", "policy", "apply"], &job[..], &[name, &path]].concat());
    }

    /// Writes the job's Nomad variable: an API token, the configuration and further items.
    #[track_caller]
    pub fn configure_job(&self, config: &str, further: &[(&str, &str)]) {
        let config = format!("log.format = 'json'\n{config}");
        let mut items = json!({"api_token": API_TOKEN, "config": config});
        further.iter().for_each(|&(name, value)| items[name] = value.into());
        self.api.put("/v1/var/nomad/jobs/nomad-watchdog", &json!({"Items": items}));
    }

    /// Runs a shipped job, and returns once a copy listens on every client.
    #[track_caller]
    pub fn install(&self, job: &Job) -> Vec<Task> {
        self.submit(job);
        self.wait_for_allocations(job, self.clients.len(), |it| it["ClientStatus"] == "running");
        let allocations = self.api.list(&job.path("/allocations"));
        let task_on = |client: usize| {
            let name = self.clients[client].name();
            let allocation = allocations.iter().find(|it| it["NodeName"] == name).unwrap();
            let root = self.path(name).join("alloc").join(allocation["ID"].as_str().unwrap());
            let directory = scratch_dir();
            symlink(root.join("alloc/logs/watchdog.stderr.0"), directory.path().join("stderr"))
                .unwrap();
            let socket = root.join("watchdog/secrets/api.sock");
            Task { client, socket, watchdog: Watchdog::attach(None, directory) }
        };
        (0..self.clients.len()).map(task_on).collect()
    }
}

impl Task {
    /// Signals the process behind Nomad's back.
    #[track_caller]
    pub fn signal(&self, nomad: &Cluster, signal: Signal) {
        let flag = format!("--listen={}", self.address());
        let is_this = |id: &Pid| {
            let listing = run(isolated("ps").args(["-ww", "-o", "args=", "-p", &id.to_string()]));
            listing.stdout.split_whitespace().any(|argument| argument == flag)
        };
        let started_by_agent = nomad.clients[self.client].descendants().survivors();
        kill(started_by_agent.into_iter().find(is_this).expect("it is not running"), signal)
            .unwrap();
    }
}

impl Deref for Task {
    type Target = Watchdog;

    fn deref(&self) -> &Watchdog {
        &self.watchdog
    }
}
