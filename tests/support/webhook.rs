//! A webhook receiver that keeps what it is sent.

use std::sync::{Arc, Mutex};

use axum::{Router, routing::post};
use serde::Deserialize;

use super::{Finding, HttpServer, wait_for};

pub struct Webhook {
    server: HttpServer,
    bodies: Arc<Mutex<Vec<String>>>,
}

#[derive(Deserialize)]
struct Body {
    version: u32,
    cluster: String,
    findings: Vec<Finding>,
}

impl Webhook {
    pub fn start() -> Self {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&bodies);
        let keep = async move |body: String| kept.lock().unwrap().push(body);
        let server = HttpServer::start(Router::new().route("/", post(keep)));
        Self { server, bodies }
    }

    /// The section of the watchdog's configuration that sends everything here.
    pub fn receiver_config(&self) -> String {
        let url = self.server.url();
        format!("[[receivers]]\nname = 'test'\nkind = 'webhook'\nurl = '{url}/'")
    }

    /// Every finding received, oldest first.
    pub fn findings(&self) -> Vec<Finding> {
        let bodies = self.bodies.lock().unwrap().clone();
        let findings_in = |text: &String| {
            let body: Body =
                serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"));
            assert_eq!((body.version, body.cluster.as_str()), (1, "nomad"));
            body.findings
        };
        bodies.iter().flat_map(findings_in).collect()
    }

    /// Waits for a finding in `state` whose [`Finding::kind`] is `kind`.
    #[track_caller]
    pub fn wait_for(&self, state: &str, kind: &str) -> Finding {
        let wanted = |finding: &Finding| finding.state == state && finding.kind() == kind;
        let what = format!("a {state} {kind} at the webhook");
        let findings = wait_for(&what, || self.findings(), |all| all.iter().any(wanted));
        findings.into_iter().find(wanted).unwrap()
    }
}
