//! A real ntfy, with no upstream, and one topic.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Inbox, Shown, URL_SECRET, fake::only_fields, urls_in};
use crate::support::{
    Process, binary::ntfy_binary, http, ports::Ports, process::isolated, scratch_dir, wait_for,
};

const VERSION: &str = "2.21.0";
/// Any other would show that something has set an option, or that the text has become a file.
const FIELDS: [&str; 10] = [
    "id",
    "sequence_id",
    "time",
    "expires",
    "event",
    "topic",
    "title",
    "message",
    "priority",
    "click",
];

pub struct Ntfy {
    _process: Process,
    ports: Ports,
    _directory: TempDir,
}

impl Ntfy {
    /// Of the user `nomad`, whose password is `hunter2`.
    pub const TOKEN: &str = "tk_hunter2hunter2hunter2hunter22";

    pub fn start() -> Self {
        Self::with("{}")
    }

    /// Only `nomad` may publish.
    pub fn with_login() -> Self {
        let config = json!({
            "auth-file": "users.db",
            "auth-default-access": "read-only",
            "auth-users": ["nomad:$2a$10$khvGDGnBA1j9mOHrF9nsDeOW5fzZNElVb6jgJDzPPXPac.akpo2mu:admin"],
            "auth-tokens": [format!("nomad:{}", Self::TOKEN)],
        });
        Self::with(&config.to_string())
    }

    fn with(config: &str) -> Self {
        let (ports, directory) = (Ports::reserve(), scratch_dir());
        // In place of the machine's own.
        std::fs::write(directory.path().join("server.yml"), config).unwrap();
        let mut command = isolated(ntfy_binary(VERSION));
        command
            .current_dir(&directory)
            .args(["serve", "--config=server.yml", "--upstream-base-url="])
            // For the test's own polling.
            .arg("--visitor-request-limit-burst=100000")
            .arg(format!("--listen-http=127.0.0.1:{}", ports.http));
        let process = Process::spawn(&mut command, directory.path());
        let health = format!("http://127.0.0.1:{}/v1/health", ports.http);
        let client = http::client().build().unwrap();
        _ = wait_for("ntfy to listen", || client.get(&health).send(), Result::is_ok);
        Self { _process: process, ports, _directory: directory }
    }

    pub fn messages(&self) -> Vec<Value> {
        let url = format!("{}/json?poll=1&since=all", self.receiver_url());
        let response = http::client().build().unwrap().get(url).send().unwrap();
        let lines = response.error_for_status().unwrap().text().unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Inbox for Ntfy {
    fn kind(&self) -> &'static str {
        "ntfy"
    }

    fn receiver_url(&self) -> String {
        format!("http://127.0.0.1:{}/{URL_SECRET}", self.ports.http)
    }

    fn shown(&self) -> Vec<Shown> {
        let read = |message: Value| {
            only_fields(&message, &FIELDS).unwrap();
            let field = |name: &str| message[name].as_str().unwrap_or_default();
            let text = format!("{}\n{}", field("title"), field("message"));
            Shown {
                parsed: format!("{} {}", urls_in(&text), field("click")),
                text,
                mentions: Vec::new(),
                thread: field("sequence_id").into(),
                is_silent: message["priority"].as_u64().is_some_and(|it| it < 3),
            }
        };
        self.messages().into_iter().map(read).collect()
    }
}
