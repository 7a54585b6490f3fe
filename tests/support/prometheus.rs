//! A real Prometheus and its `promtool`, from `PATH`.

use std::{fs, net::SocketAddr};

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    HttpServer, Metrics, Outcome, Process, discovery, http, ports::Ports, process::isolated,
    repository, run, scratch_dir,
};

pub struct Prometheus {
    client: Client,
    _process: Process,
    ports: Ports,
    _directory: TempDir,
    _discovery: Option<HttpServer>,
}

impl Prometheus {
    /// Starts a server that scrapes `target`, a host and port, every second.
    pub fn scraping(target: &str) -> Self {
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "watchdog", "static_configs": [{"targets": [target]}]}],
        });
        Self::start(scratch_dir(), &config.to_string())
    }

    /// Starts a server that evaluates the shipped rules, and adds no label of its own to `targets`.
    pub fn alerting(targets: &[&str]) -> Self {
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [repository().join("alerts/*.yml")],
            "scrape_configs": [{"job_name": "watchdog", "static_configs": [{"targets": targets}]}],
        });
        Self::start(scratch_dir(), &config.to_string())
    }

    /// Starts a server with the shipped configuration, sped up, and with [`discovery`] in place
    /// of its own client for `nomad`.
    pub fn discovering(nomad: SocketAddr, token: &str) -> Self {
        let discovery = discovery::serve(nomad);
        let url = format!("url: {}", discovery.url());
        let mut config = fs::read_to_string(repository().join("deploy/prometheus.yml")).unwrap();
        for (shipped, ours) in [
            ("nomad_sd_configs", "http_sd_configs"),
            ("server: http://127.0.0.1:4646", &url),
            ("namespace: default", ""),
            ("region: global", ""),
            ("scrape_interval: 15s", "scrape_interval: 1s"),
            ("refresh_interval: 30s", "refresh_interval: 2s"),
        ] {
            assert!(config.contains(shipped), "the shipped configuration has no {shipped}");
            config = config.replace(shipped, ours);
        }
        let directory = scratch_dir();
        fs::write(directory.path().join("nomad.token"), token).unwrap();
        Self { _discovery: Some(discovery), ..Self::start(directory, &config) }
    }

    fn start(directory: TempDir, config: &str) -> Self {
        let ports = Ports::reserve();
        fs::write(directory.path().join("prometheus.yml"), config).unwrap();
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
            _discovery: None,
        }
    }

    /// The value of the query's first series.
    pub fn query(&self, promql: &str) -> Option<f64> {
        self.ask("query", &[("query", promql)])["result"][0]["value"][1].as_str()?.parse().ok()
    }

    /// The `data` of an answer from below `/api/v1/`.
    #[track_caller]
    pub fn ask(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let url = format!("http://127.0.0.1:{}/api/v1/{path}", self.ports.http);
        let mut answer: Value =
            self.client.get(url).query(parameters).send().unwrap().json().unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }
}

pub fn promtool_check_metrics(metrics: &Metrics) -> Outcome {
    let directory = scratch_dir();
    fs::write(directory.path().join("metrics"), &metrics.text).unwrap();
    run(isolated("sh").current_dir(&directory).args(["-c", "promtool check metrics < metrics"]))
}
