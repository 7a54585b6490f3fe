//! A running watchdog, seen as its users see it: logs, routes and an exit code.

mod command;

use std::path::Path;

use nix::sys::signal::Signal;
use reqwest::{
    Method,
    blocking::{Client, RequestBuilder, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::command::{WATCHDOG_BINARY, WatchdogCommand};
use super::{
    API_TOKEN, Finding, Metrics, Outcome, Process, http,
    process::{print_if_failing, read_lines},
    wait::PATIENCE,
    wait_for,
};

pub struct Watchdog {
    address: String,
    client: Client,
    /// `None` if Nomad runs it.
    process: Option<Process>,
    directory: TempDir,
}

#[derive(Debug, Deserialize)]
struct LogLine {
    level: String,
    message: String,
    address: Option<String>,
}

impl LogLine {
    fn warns_of_blindness(&self) -> bool {
        self.level == "WARN" && self.message.starts_with("cannot see Nomad")
    }
}

impl Watchdog {
    /// Finds a watchdog through the JSON log that it writes to `stderr` in `directory`.
    #[track_caller]
    pub fn attach(process: Option<Process>, directory: TempDir) -> Self {
        let client = http::client().build().unwrap();
        let mut watchdog = Self { address: String::new(), client, process, directory };
        let listening =
            || log(watchdog.directory.path()).into_iter().find(|line| line.message == "listening");
        let line = wait_for("the watchdog to listen", listening, Option::is_some);
        watchdog.address = line.unwrap().address.expect("the line has no address");
        watchdog
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn status_of(&self, path: &str) -> u16 {
        self.get(path).status().as_u16()
    }

    pub fn metrics(&self) -> Metrics {
        Metrics::parse(self.get("/metrics").error_for_status().unwrap().text().unwrap())
    }

    pub fn open_findings(&self) -> Vec<Finding> {
        #[derive(Deserialize)]
        struct Body {
            findings: Vec<Finding>,
        }
        self.get("/api/v1/findings").json::<Body>().unwrap().findings
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url() + path)
    }

    pub fn text_of(&self, path: &str) -> String {
        self.get(path).error_for_status().unwrap().text().unwrap()
    }

    pub fn json_of(&self, path: &str) -> Value {
        serde_json::from_str(&self.text_of(path)).unwrap()
    }

    /// Waits until `/api/v1/status` says that `rule` leaves something unjudged, and returns why.
    #[track_caller]
    pub fn wait_for_unjudged(&self, rule: &str) -> String {
        let detail = || {
            let status = self.json_of("/api/v1/status");
            let found = status["unjudged"].as_array().unwrap().iter().find(|it| it["rule"] == rule);
            found.map(|it| it["detail"].as_str().unwrap().to_owned())
        };
        wait_for(&format!("{rule} to be unjudged"), detail, Option::is_some).unwrap()
    }

    /// What `/api/v1/receivers` says of one receiver.
    #[track_caller]
    pub fn receiver(&self, name: &str) -> Value {
        let body: Value = self.get("/api/v1/receivers").json().unwrap();
        let found = body["receivers"].as_array().unwrap().iter().find(|it| it["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {body}")).clone()
    }

    pub fn log(&self) -> String {
        read_lines(&self.directory.path().join("stderr"))
    }

    #[track_caller]
    pub fn wait_to_log(&self, text: &str) {
        wait_for(&format!("{text:?} in the log"), || self.log().contains(text), |&found| found);
    }

    /// Puts the command's configuration file in place of its own, and sends SIGHUP. Waits until
    /// the reload is counted under `outcome`.
    #[track_caller]
    pub fn reload(&self, command: &WatchdogCommand, outcome: &str) {
        let selector = format!("config_reloads_total{{outcome={outcome}}}");
        let before = self.metrics().sum(&selector).unwrap();
        command.write_config(self.directory.path());
        self.process().signal(Signal::SIGHUP);
        self.wait_for_metric(&selector, before + 1.0);
    }

    /// Like [`Self::reload`], where the metrics cannot be read. It must succeed.
    #[track_caller]
    pub fn reload_unseen(&self, command: &WatchdogCommand) {
        let reloads = || self.log().matches("configuration reloaded").count();
        let before = reloads();
        command.write_config(self.directory.path());
        self.process().signal(Signal::SIGHUP);
        wait_for("the reload", reloads, |&count| count > before);
    }

    /// Returns once all that has happened so far is in the ledger, by adding a silence that
    /// matches nothing: that is answered only when it has been saved.
    #[track_caller]
    pub fn wait_until_saved(&self) {
        let silence = json!({"matchers": {"job": "none"}, "duration": "1h", "comment": "save"});
        // A watchdog without a token ignores this one.
        let request = self.request(Method::POST, "/api/v1/silences").bearer_auth(API_TOKEN);
        let response = request.json(&silence).send();
        response.unwrap().error_for_status().unwrap();
    }

    /// The messages in which it has said that it is blind.
    pub fn blindness_warnings(&self) -> Vec<String> {
        let lines = log(self.directory.path()).into_iter();
        lines.filter(|line| line.warns_of_blindness()).map(|line| line.message).collect()
    }

    /// Leaves out a first subscription that a busy machine held up.
    #[track_caller]
    pub fn expect_never_blind(&self) {
        let lines = log(self.directory.path());
        let first_view =
            lines.iter().position(|line| line.message.starts_with("watching")).unwrap();
        let is_slow_start =
            |position, message: &str| position < first_view && message.contains("no heartbeat");
        for (position, line) in lines.iter().enumerate() {
            let is_excused = !line.warns_of_blindness() || is_slow_start(position, &line.message);
            assert!(is_excused, "{}", line.message);
        }
    }

    #[track_caller]
    pub fn wait_for_readyz(&self) {
        wait_for("/readyz", || self.status_of("/readyz"), |&status| status == 200);
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.wait_for_readyz();
        self.wait_for_metric("feed_up", 1.0);
    }

    /// Waits until the series that match `selector` add up to `value`.
    #[track_caller]
    pub fn wait_for_metric(&self, selector: &str, value: f64) -> Metrics {
        let what = format!("{selector} to be {value}");
        wait_for(&what, || self.metrics(), |metrics| metrics.sum(selector) == Some(value))
    }

    /// Waits for an open finding whose [`Finding::kind`] is `kind`.
    #[track_caller]
    pub fn wait_for_finding(&self, kind: &str) -> Finding {
        let wanted = |finding: &Finding| finding.kind() == kind;
        let findings = wait_for(kind, || self.open_findings(), |all| all.iter().any(wanted));
        findings.into_iter().find(wanted).unwrap()
    }

    /// Waits until it has said that it is blind with `text` in the reason.
    #[track_caller]
    pub fn wait_for_blindness(&self, text: &str) {
        wait_for(
            &format!("a warning of blindness with {text:?}"),
            || self.blindness_warnings(),
            |warnings| warnings.iter().any(|warning| warning.contains(text)),
        );
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("Nomad runs this watchdog")
    }

    #[track_caller]
    pub fn stop_with(mut self, signal: Signal) -> Outcome {
        let process = self.process.as_mut().expect("Nomad runs this watchdog");
        process.signal(signal);
        process.wait()
    }

    fn get(&self, path: &str) -> Response {
        let mut request = self.request(Method::GET, path);
        // The shipped jobs protect their API.
        if self.process.is_none() && path.starts_with("/api/") {
            request = request.bearer_auth(API_TOKEN);
        }
        // A debug build with thousands of findings is slow to answer on a busy machine.
        request.timeout(PATIENCE).send().unwrap()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if self.process.is_none() {
            print_if_failing("the watchdog", &self.log());
        }
    }
}

fn log(directory: &Path) -> Vec<LogLine> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    read_lines(&directory.join("stderr")).lines().map(parse).collect()
}
