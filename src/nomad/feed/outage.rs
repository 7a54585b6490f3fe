//! Keeps the log to one line per cause of an outage, however many retries it takes.

use tracing::{debug, info, warn};

use super::scope::Scope;
use crate::model::text::counted;
use crate::model::{Blindness, Elapsed};
use crate::nomad::{Address, Error, clock_offset};

#[derive(Default)]
pub struct OutageLog {
    /// The causes logged since Nomad was last seen.
    causes: Vec<(Blindness, String)>,
    /// What was last said about the scope, unless an outage has come between.
    announced: Option<Vec<String>>,
    is_clock_off: bool,
}

impl OutageLog {
    pub fn failed(&mut self, error: &Error) {
        self.announced = None;
        // Each missing capability needs its own fix. Other causes differ only in passing detail.
        let detail =
            if let Error::Forbidden(detail) = error { detail.clone() } else { String::new() };
        let cause = (error.blindness(), detail);
        if self.causes.contains(&cause) {
            debug!("still cannot see Nomad: {error}");
        } else {
            warn!("cannot see Nomad: {error}; retrying until it is back");
            self.causes.push(cause);
        }
    }

    pub fn saw(&mut self, address: &Address, scope: &Scope) {
        self.causes.clear();
        let headline =
            format!("watching {} at {address}", counted(scope.namespaces.len(), "namespace"));
        let lines: Vec<String> = [headline].into_iter().chain(scope.omissions()).collect();
        if self.announced.as_ref() != Some(&lines) {
            info!("{}", lines[0]);
            lines[1..].iter().for_each(|omission| warn!("{omission}"));
            self.announced = Some(lines);
        }
        let offset = clock_offset();
        let was_off = std::mem::replace(&mut self.is_clock_off, offset.is_some());
        if let Some(offset) = offset.filter(|_| !was_off) {
            let side = if offset.is_negative() { "ahead of" } else { "behind" };
            let size = Elapsed(offset.unsigned_abs());
            warn!("this machine's clock is {size} {side} Nomad's, which is used instead");
        }
    }
}
