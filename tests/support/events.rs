//! A client of `/api/v1/events`.

use std::io::{BufRead, BufReader};

use reqwest::{Method, blocking::Response};
use serde_json::Value;

use super::{Watchdog, wait::PATIENCE};

pub struct Events {
    /// All that has been read.
    pub text: String,
    body: BufReader<Response>,
}

impl Watchdog {
    #[track_caller]
    pub fn events(&self) -> Events {
        let response = self.request(Method::GET, "/api/v1/events").timeout(PATIENCE).send();
        let body = BufReader::new(response.unwrap().error_for_status().unwrap());
        Events { text: String::new(), body }
    }
}

impl Events {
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
            self.body.read_line(&mut line).ok().filter(|&length| length > 0)?;
            self.text += &line;
            match line.trim_end().split_once(": ") {
                Some(("event", text)) => name = text.into(),
                Some(("data", text)) => return Some((name, serde_json::from_str(text).unwrap())),
                _ => {}
            }
        }
    }
}
