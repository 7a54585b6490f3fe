//! A real Mailpit, which relays nothing and looks nothing up.

use std::{fs, path::PathBuf, sync::Mutex};

use serde_json::Value;
use tempfile::TempDir;

use super::{Inbox, Shown, fake::only_fields, urls_in};
use crate::support::{
    Process, binary::mailpit_binary, http, ports::Ports, process::isolated, run, scratch_dir,
    wait_for,
};

const VERSION: &str = "1.30.1";
/// Of the user `nomad`. A URL must have some of it percent-encoded.
pub const MAIL_PASSWORD: &str = "hunter2/#@+";
const HEADERS: [&str; 13] = [
    "Auto-Submitted",
    "Content-Transfer-Encoding",
    "Content-Type",
    "Date",
    "From",
    "In-Reply-To",
    "Message-Id",
    "Mime-Version",
    "Received",
    "References",
    "Return-Path",
    "Subject",
    "To",
];

/// With TLS it also demands a login.
#[derive(Clone, Copy, PartialEq)]
pub enum Security {
    None,
    StartTls,
    Tls,
}

pub struct Mailpit {
    security: Security,
    read: Mutex<Vec<Shown>>,
    _process: Process,
    ports: Ports,
    directory: TempDir,
}

impl Mailpit {
    /// It takes mail for any address at `example.invalid`.
    pub fn start(security: Security) -> Self {
        let (ports, directory) = (Ports::reserve(), scratch_dir());
        let mut command = isolated(mailpit_binary(VERSION));
        command
            .current_dir(&directory)
            .args(["--disable-version-check", "--smtp-disable-rdns", "--database=mail.db"])
            .arg(r"--smtp-allowed-recipients=@example\.invalid$")
            .arg(format!("--listen=127.0.0.1:{}", ports.http))
            .arg(format!("--smtp=127.0.0.1:{}", ports.rpc));
        if security != Security::None {
            let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
                -subj /CN=test -keyout key.pem -out cert.pem -addext basicConstraints=CA:FALSE \
                -addext subjectAltName=IP:127.0.0.1";
            run(isolated("openssl").current_dir(&directory).args(request.split_whitespace()))
                .expect_code(0);
            fs::write(directory.path().join("users"), format!("nomad:{MAIL_PASSWORD}")).unwrap();
            command.args([
                "--smtp-tls-cert=cert.pem",
                "--smtp-tls-key=key.pem",
                "--smtp-auth-file=users",
            ]);
            command.arg(if security == Security::Tls {
                "--smtp-require-tls"
            } else {
                "--smtp-require-starttls"
            });
        }
        let process = Process::spawn(&mut command, directory.path());
        for port in [ports.http, ports.rpc] {
            _ = wait_for(
                "Mailpit to listen",
                || std::net::TcpStream::connect(("127.0.0.1", port)),
                Result::is_ok,
            );
        }
        Self { security, read: Mutex::default(), _process: process, ports, directory }
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.rpc)
    }

    pub fn certificate(&self) -> PathBuf {
        self.directory.path().join("cert.pem")
    }

    fn get(&self, path: &str) -> Value {
        let url = format!("http://127.0.0.1:{}/api/v1/{path}", self.ports.http);
        let response = http::client().build().unwrap().get(url).send().unwrap();
        response.error_for_status().unwrap().json().unwrap()
    }

    fn read(&self, id: &str) -> Shown {
        let [mail, mut headers] =
            ["", "/headers"].map(|part| self.get(&format!("message/{id}{part}")));
        // Mailpit notes a recipient there whom `To` does not name.
        assert_eq!(headers.as_object_mut().unwrap().remove("Bcc"), None);
        only_fields(&headers, &HEADERS).unwrap();
        assert!(headers.as_object().unwrap().values().all(|it| it[1].is_null()), "{headers:#}");
        assert_eq!(headers["Content-Type"][0], "text/plain; charset=utf-8");
        let subject = mail["Subject"].as_str().unwrap();
        assert!(!subject.contains(char::is_control), "{subject:?}");
        let url = format!("http://127.0.0.1:{}/api/v1/message/{id}/raw", self.ports.http);
        let raw = http::client().build().unwrap().get(url).send().unwrap().text().unwrap();
        assert!(raw.is_ascii() && raw.lines().all(|line| line.len() <= 998), "{raw}");
        let text = format!("{subject}\n{}", mail["Text"].as_str().unwrap());
        let first = headers["In-Reply-To"][0].as_str().or(headers["Message-Id"][0].as_str());
        Shown { parsed: urls_in(&text), text, thread: first.unwrap().into(), ..Shown::default() }
    }
}

impl Inbox for Mailpit {
    fn kind(&self) -> &'static str {
        "email"
    }

    fn receiver_url(&self) -> String {
        let rest =
            format!("{}?from=nomad@example.invalid&to=ops+nomad@example.invalid", self.address());
        let secured =
            format!("nomad:hunter2%2F%23@+@{rest}&ca_cert={}", self.certificate().display());
        match self.security {
            Security::None => format!("smtp://{rest}"),
            Security::StartTls => format!("smtp://{secured}"),
            Security::Tls => format!("smtps://{secured}"),
        }
    }

    fn shown(&self) -> Vec<Shown> {
        let (list, mut read) = (self.get("messages?limit=1000"), self.read.lock().unwrap());
        for mail in list["messages"].as_array().unwrap().iter().rev().skip(read.len()) {
            read.push(self.read(mail["ID"].as_str().unwrap()));
        }
        read.clone()
    }
}
