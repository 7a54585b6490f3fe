//! Takes spans from the queue in batches, and sends each until it is accepted, refused or stale.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::{Collector, TraceSettings};
use crate::model::Span;
use crate::model::text::counted;

const LONGEST_DELAY: Duration = Duration::from_secs(30);
const RETRY_FOR: Duration = Duration::from_mins(5);
/// Trouble that comes and goes is logged no more often than this.
const QUIET: Duration = Duration::from_mins(10);

pub struct Exporter {
    collector: Collector,
    spans: mpsc::Receiver<Span>,
    stopping: watch::Receiver<bool>,
    overflow: Arc<AtomicUsize>,
    batch_size: usize,
    delay: Duration,
    warned_at: Option<Instant>,
    /// The last thing logged was a failure.
    is_failing: bool,
    overflow_counted_at: Instant,
}

impl Exporter {
    pub fn new(
        collector: Collector,
        settings: &TraceSettings,
        spans: mpsc::Receiver<Span>,
        stopping: watch::Receiver<bool>,
        overflow: Arc<AtomicUsize>,
    ) -> Self {
        Self {
            collector,
            spans,
            stopping,
            overflow,
            batch_size: settings.batch_size.min(settings.queue_size),
            delay: settings.delay,
            warned_at: None,
            is_failing: false,
            overflow_counted_at: Instant::now(),
        }
    }

    /// Ends once it is told to stop and has tried what is queued.
    pub async fn run(mut self) {
        loop {
            let mut batch = Vec::new();
            self.fill(&mut batch, 1).await;
            _ = timeout(self.delay, self.fill(&mut batch, self.batch_size)).await;
            if batch.is_empty() {
                return;
            }
            self.export(batch).await;
        }
    }

    /// Returns with fewer than `least` only when stopping.
    async fn fill(&mut self, batch: &mut Vec<Span>, least: usize) {
        while batch.len() < least {
            let (room, is_open) = (self.batch_size - batch.len(), !self.spans.is_closed());
            tokio::select! {
                count = self.spans.recv_many(batch, room) => if count == 0 { return },
                () = told_to_stop(&mut self.stopping), if is_open => self.spans.close(),
            }
        }
    }

    async fn export(&mut self, batch: Vec<Span>) {
        let (body, started) = (self.collector.body(&batch), Instant::now());
        drop(batch);
        let backoff = ExponentialBuilder::new().with_max_delay(LONGEST_DELAY).without_max_times();
        for delay in backoff.with_jitter().build() {
            let Err(failure) = self.collector.post(body.clone()).await else {
                return self.log_success();
            };
            self.log_failure(&failure.cause);
            if failure.is_final {
                return;
            }
            tokio::select! {
                () = sleep(delay.max(failure.retry_after.unwrap_or_default().min(RETRY_FOR))) => {}
                () = told_to_stop(&mut self.stopping) => return,
            }
            if started.elapsed() > RETRY_FOR {
                return;
            }
        }
    }

    fn log_failure(&mut self, cause: &str) {
        if self.is_failing || self.warned_at.is_some_and(|at| at.elapsed() < QUIET) {
            return debug!("an export of traces failed: {cause}");
        }
        (self.is_failing, self.warned_at) = (true, Some(Instant::now()));
        warn!(collector = self.collector.origin(), "cannot export traces: {cause}");
    }

    fn log_success(&mut self) {
        if std::mem::take(&mut self.is_failing) {
            info!("the collector accepts traces again");
        }
        // Zeroing the count lets the next overflow be logged.
        if self.spans.is_empty() && self.overflow_counted_at.elapsed() > QUIET {
            self.overflow_counted_at = Instant::now();
            if let dropped @ 1.. = self.overflow.swap(0, Ordering::Relaxed) {
                info!("{} found no room in the queue", counted(dropped, "span"));
            }
        }
    }
}

async fn told_to_stop(stopping: &mut watch::Receiver<bool>) {
    _ = stopping.wait_for(|is_stopping| *is_stopping).await;
}
