//! A client of `/api/v1/events`.

use std::io::{BufRead, BufReader};

use reqwest::{
    Method,
    blocking::{RequestBuilder, Response},
};
use serde_json::Value;

use super::{Watchdog, wait::PATIENCE};

pub struct Events {
    /// All that has been read.
    pub text: String,
    /// The watchdog has ended it, rather than that a read failed or timed out.
    pub has_ended: bool,
    body: BufReader<Response>,
}

impl Watchdog {
    #[track_caller]
    pub fn events(&self) -> Events {
        Events::open(self.request(Method::GET, "/api/v1/events"))
    }

    #[track_caller]
    pub fn events_with(&self, token: &str) -> Events {
        Events::open(self.request(Method::GET, "/api/v1/events").bearer_auth(token))
    }
}

impl Events {
    #[track_caller]
    fn open(request: RequestBuilder) -> Self {
        let response = request.timeout(PATIENCE).send();
        let body = BufReader::new(response.unwrap().error_for_status().unwrap());
        Self { text: String::new(), has_ended: false, body }
    }

    /// Reads on to the next event of that name whose data is `wanted`.
    #[track_caller]
    pub fn wait_for(&mut self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let found = self.find(|(next, data)| next == name && wanted(data));
        found.unwrap_or_else(|| panic!("no such {name} in {}", self.text)).1
    }
}

impl Iterator for Events {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let mut name = String::new();
        loop {
            let mut line = String::new();
            self.has_ended = self.body.read_line(&mut line).ok()? == 0;
            if self.has_ended {
                return None;
            }
            self.text += &line;
            match line.trim_end().split_once(": ") {
                Some(("event", text)) => name = text.into(),
                Some(("data", text)) => return Some((name, serde_json::from_str(text).unwrap())),
                _ => {}
            }
        }
    }
}
