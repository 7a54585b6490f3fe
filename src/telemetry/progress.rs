//! The one line of progress at the foot of a terminal's standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that is done sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(120);

static CURRENT: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn current() -> MutexGuard<'static, Option<ProgressBar>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does nothing unless standard error is a terminal. Dropping it erases the line.
pub struct Progress(Option<ProgressBar>);

impl Progress {
    /// With a number of `bytes` to read it is a bar, and otherwise a spinner.
    pub fn start(activity: &'static str, bytes: Option<u64>) -> Self {
        if !io::stderr().is_terminal() {
            return Self(None);
        }
        let template = match bytes {
            Some(_) => "{prefix} {wide_bar} {percent}%, {eta} left",
            None => "{spinner} {prefix} for {elapsed}{wide_msg}",
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(bytes, ProgressDrawTarget::hidden())
            .with_style(style)
            .with_prefix(activity);
        *current() = Some(bar.clone());
        thread::spawn(|| {
            thread::sleep(DELAY);
            if let Some(bar) = &*current() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(REDRAW);
            }
        });
        Self(Some(bar))
    }

    pub fn say(&self, detail: impl FnOnce() -> String) {
        if let Some(bar) = &self.0 {
            bar.set_message(format!(": {}", detail()));
        }
    }

    /// Moves the bar as `input` is read.
    pub fn follow(&self, input: impl io::Read + 'static) -> Box<dyn io::Read> {
        match &self.0 {
            Some(bar) => Box::new(bar.wrap_read(input)),
            None => Box::new(input),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = current().take() {
            bar.finish_and_clear();
        }
    }
}

/// Takes the line away while `print` writes to either output, and puts it back below.
pub fn above<T>(print: impl FnOnce() -> T) -> T {
    let bar = current().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Standard error, for whole lines.
pub struct StandardError;

impl Write for StandardError {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        above(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
