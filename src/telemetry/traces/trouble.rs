//! Keeps trouble that lasts, or comes and goes, from filling the log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub struct Trouble(Mutex<Logged>);

#[derive(Debug, Default)]
struct Logged {
    at: Option<Instant>,
    still_holds: bool,
}

impl Trouble {
    /// Notes that it happened, and says whether to log it.
    pub fn is_news(&self) -> bool {
        let mut logged = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_news = !logged.still_holds && logged.at.is_none_or(|at| at.elapsed() > QUIET);
        if is_news {
            *logged = Logged { at: Some(Instant::now()), still_holds: true };
        }
        is_news
    }

    /// Says whether this ends trouble that was logged.
    pub fn end(&self) -> bool {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner).still_holds)
    }
}
