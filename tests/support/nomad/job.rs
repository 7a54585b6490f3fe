//! A job from `tests/jobs`, and what an operator does to it.

use std::{collections::BTreeMap, fmt::Display, fs, path::PathBuf};

use serde_json::{Value, json};

use super::Cluster;
use crate::support::{WATCHDOG_BINARY, repository, wait_for};

/// Holds no reference to its cluster, which stays free to stop and start agents.
#[derive(Clone)]
pub struct Job {
    pub namespace: String,
    pub id: String,
    file: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Job {
    /// The job called `id` in `tests/jobs/{file}.nomad.hcl`.
    pub fn from_file(file: &str, id: &str) -> Self {
        Self {
            namespace: "default".to_owned(),
            id: id.to_owned(),
            file: repository().join(format!("tests/jobs/{file}.nomad.hcl")),
            variables: BTreeMap::new(),
        }
    }

    /// The watchdog as `deploy/{file}.nomad.hcl` runs it, with the binary under test.
    pub fn shipped(file: &str) -> Self {
        let path = repository().join(format!("deploy/{file}.nomad.hcl"));
        Self { file: path, ..Self::from_file(file, "nomad-watchdog") }
            .with("driver", "raw_exec")
            .with("binary", WATCHDOG_BINARY)
    }

    /// An ordinary service with group `web` and task `app`, which [`Cluster::crash`] can crash.
    pub fn service(id: &str) -> Self {
        Self::from_file("service", id).with("id", id)
    }

    /// A service with group `web` and task `app` that has no deployments and runs `script`.
    pub fn scripted(id: &str) -> Self {
        Self::from_file("scripted", id).with("id", id)
    }

    /// A service with group `web` and task `app` that runs `script` in a container of `image`.
    pub fn container(id: &str) -> Self {
        Self::from_file("container", id).with("id", id)
    }

    /// A service with a task of every lifecycle beside `app`.
    pub fn with_lifecycles(id: &str) -> Self {
        Self::from_file("lifecycles", id).with("id", id)
    }

    /// Batch work with group `work` and task `app`, which runs `script` and is not retried.
    pub fn batch(id: &str) -> Self {
        Self::from_file("runs", id).with("id", id)
    }

    /// A service with group `web`, task `app` and check `ready`, which [`Cluster::sicken`] fails.
    pub fn checked(id: &str) -> Self {
        Self::from_file("checked", id).with("id", id)
    }

    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = namespace.to_owned();
        self
    }

    /// A copy with one of the file's variables set.
    pub fn with(&self, variable: &str, value: impl Display) -> Self {
        let mut job = self.clone();
        job.variables.insert(variable.to_owned(), value.to_string());
        job
    }

    /// The API path of the job, or of something under it such as `/allocations`.
    pub fn path(&self, below: &str) -> String {
        format!("/v1/job/{}{below}?namespace={}", self.id, self.namespace)
    }
}

impl Cluster {
    /// Registers the job without waiting for anything.
    #[track_caller]
    pub fn submit(&self, job: &Job) {
        let mut arguments = vec![format!("-namespace={}", job.namespace)];
        arguments.extend(job.variables.iter().map(|(name, value)| format!("-var={name}={value}")));
        if job.file.ends_with("jobs/service.nomad.hcl") {
            arguments.push(format!("-var=crash_file={}", self.crash_file(job).display()));
        }
        if job.file.ends_with("jobs/checked.nomad.hcl") {
            arguments.push(format!("-var=sick_file={}", self.sick_file(job).display()));
        }
        arguments.push(job.file.display().to_string());
        let arguments = arguments.iter().map(String::as_str);
        self.cli(&["job", "run", "-detach"].into_iter().chain(arguments).collect::<Vec<_>>());
    }

    /// Registers the job and waits for its deployment to succeed.
    #[track_caller]
    pub fn deploy(&self, job: &Job) {
        self.submit(job);
        self.wait_until_deployed(job);
    }

    /// Registers the job and waits until `count` of its allocations run.
    #[track_caller]
    pub fn launch(&self, job: &Job, count: usize) {
        self.submit(job);
        self.wait_until_running(job, count);
    }

    #[track_caller]
    pub fn wait_until_running(&self, job: &Job, count: usize) {
        self.wait_for_allocations(job, count, |allocation| allocation["ClientStatus"] == "running");
    }

    #[track_caller]
    pub fn stop(&self, job: &Job) {
        self.api.delete(&job.path(""));
    }

    #[track_caller]
    pub fn scale(&self, job: &Job, group: &str, count: u32) {
        self.api.put(&job.path("/scale"), &json!({"Count": count, "Target": {"Group": group}}));
    }

    #[track_caller]
    pub fn purge(&self, job: &Job) {
        self.api.delete(&format!("{}&purge=true", job.path("")));
    }

    /// Writes the variable that the job's tasks may read.
    #[track_caller]
    pub fn set_variable(&self, job: &Job, value: &str) {
        let path = format!("/v1/var/nomad/jobs/{}?namespace={}", job.id, job.namespace);
        self.api.put(&path, &json!({"Items": {"value": value}}));
    }

    /// Makes a task of a [`Job::service`] exit with code 3, whether or not a server is up.
    #[track_caller]
    pub fn crash(&self, job: &Job) {
        let file = self.crash_file(job);
        fs::write(&file, "").unwrap();
        wait_for("the task to exit", || file.exists(), |exists| !exists);
    }

    /// Makes every task of a [`Job::checked`] answer its check with status 503 and this body.
    pub fn sicken(&self, job: &Job, body: &str) {
        let draft = self.sick_file(job).with_added_extension("new");
        fs::write(&draft, body).unwrap();
        fs::rename(draft, self.sick_file(job)).unwrap();
    }

    #[track_caller]
    pub fn wait_until_check_fails(&self, job: &Job) {
        let id = self.api.list(&job.path("/allocations"))[0]["ID"].as_str().unwrap().to_owned();
        wait_for(
            &format!("the check of {} to get status 503", job.id),
            || self.api.get(&format!("/v1/client/allocation/{id}/checks")),
            |checks| checks.as_object().unwrap().values().any(|it| it["StatusCode"] == 503),
        );
    }

    pub fn cure(&self, job: &Job) {
        fs::remove_file(self.sick_file(job)).unwrap();
    }

    /// Launches a run of a periodic job.
    #[track_caller]
    pub fn force(&self, job: &Job) {
        self.api.put(&job.path("/periodic/force"), &json!({}));
    }

    #[track_caller]
    pub fn dispatch(&self, job: &Job) {
        self.api.put(&job.path("/dispatch"), &json!({}));
    }

    #[track_caller]
    pub fn wait_until_deployed(&self, job: &Job) {
        self.wait_for_deployment(job, "succeed", |deployment| deployment["Status"] == "successful");
    }

    /// Waits until the deployment of the job's current version is `done`, and returns it.
    #[track_caller]
    pub fn wait_for_deployment(&self, job: &Job, to: &str, done: impl Fn(&Value) -> bool) -> Value {
        let version = self.api.get(&job.path(""))["Version"].clone();
        wait_for(
            &format!("the deployment of {} version {version} to {to}", job.id),
            || self.api.try_get(&job.path("/deployment")).unwrap_or_default(),
            |deployment| deployment["JobVersion"] == version && done(deployment),
        )
    }

    /// Waits until exactly `count` of the job's allocations are `matching`.
    #[track_caller]
    pub fn wait_for_allocations(&self, job: &Job, count: usize, matching: impl Fn(&Value) -> bool) {
        wait_for(
            &format!("{count} matching allocations of {}", job.id),
            || self.api.list(&job.path("/allocations")),
            |allocations| {
                allocations.iter().filter(|allocation| matching(allocation)).count() == count
            },
        );
    }

    fn sick_file(&self, job: &Job) -> PathBuf {
        self.path(&format!("sick.{}.{}", job.namespace, job.id))
    }

    fn crash_file(&self, job: &Job) -> PathBuf {
        self.path(&format!("crash.{}.{}", job.namespace, job.id))
    }
}
