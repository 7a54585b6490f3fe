//! A real Alertmanager, from `PATH`. It joins no cluster and notifies nobody.

use std::{collections::BTreeMap, fs};

use jiff::Timestamp;
use reqwest::blocking::Client;
use serde::Deserialize;
use tempfile::TempDir;

use super::{Process, http, ports::Ports, process::isolated, scratch_dir, wait_for};

const CONFIG: &str = "{route: {receiver: nobody}, receivers: [{name: nobody}]}";

pub struct Alertmanager {
    client: Client,
    process: Option<Process>,
    ports: Ports,
    directory: TempDir,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub fingerprint: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
    #[serde(rename = "generatorURL")]
    pub generator_url: String,
}

impl Alertmanager {
    pub fn start() -> Self {
        let (client, directory) = (http::client().build().unwrap(), scratch_dir());
        fs::write(directory.path().join("alertmanager.yml"), CONFIG).unwrap();
        let mut alertmanager = Self { client, process: None, ports: Ports::reserve(), directory };
        alertmanager.resume();
        alertmanager
    }

    /// It keeps alerts only in memory, so this loses them.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn resume(&mut self) {
        let process = self.process.insert(Process::spawn(
            isolated("prometheus-alertmanager")
                .current_dir(&self.directory)
                .args(["--config.file=alertmanager.yml", "--storage.path=data"])
                .arg("--cluster.listen-address=")
                .arg(format!("--web.listen-address=127.0.0.1:{}", self.ports.http)),
            self.directory.path(),
        ));
        process.wait_to_print("Listening on");
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports.http)
    }

    /// Those that have neither expired nor been resolved.
    pub fn alerts(&self) -> Vec<Alert> {
        let response = self.client.get(format!("{}/api/v2/alerts", self.url())).send().unwrap();
        response.error_for_status().unwrap().json().unwrap()
    }

    #[track_caller]
    pub fn wait_for_alerts(&self, count: usize) -> Vec<Alert> {
        wait_for(&format!("{count} alerts"), || self.alerts(), |alerts| alerts.len() == count)
    }
}
