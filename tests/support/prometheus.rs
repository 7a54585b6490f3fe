//! A real Prometheus and its `promtool`, from `PATH`.

use std::fs;

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Metrics, Outcome, Process, http, ports::Ports, process::isolated, run, scratch_dir};

pub struct Prometheus {
    client: Client,
    _process: Process,
    ports: Ports,
    _directory: TempDir,
}

impl Prometheus {
    /// Starts a server that scrapes `target`, a host and port, every second.
    pub fn scraping(target: &str) -> Self {
        let directory = scratch_dir();
        let ports = Ports::reserve();
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "watchdog", "static_configs": [{"targets": [target]}]}],
        });
        fs::write(directory.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut process = Process::spawn(
            isolated("prometheus")
                .current_dir(&directory)
                .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
                .arg(format!("--web.listen-address=127.0.0.1:{}", ports.http)),
            directory.path(),
        );
        process.wait_to_print("Server is ready");
        Self {
            client: http::client().build().unwrap(),
            _process: process,
            ports,
            _directory: directory,
        }
    }

    /// The value of the query's first series.
    pub fn query(&self, promql: &str) -> Option<f64> {
        let url = format!("http://127.0.0.1:{}/api/v1/query", self.ports.http);
        let response = self.client.get(url).query(&[("query", promql)]).send().unwrap();
        let answer: Value = response.error_for_status().unwrap().json().unwrap();
        answer["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}

pub fn promtool_check_metrics(metrics: &Metrics) -> Outcome {
    let directory = scratch_dir();
    fs::write(directory.path().join("metrics"), &metrics.text).unwrap();
    run(isolated("sh").current_dir(&directory).args(["-c", "promtool check metrics < metrics"]))
}
