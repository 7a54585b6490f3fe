//! Exports traces over OTLP/HTTP. Whoever has a trace drops it in a bounded queue and goes on.

mod collector;
mod encoding;
mod exporter;
mod own_work;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::{error, info, warn};

pub use self::collector::Collector;
use self::exporter::Exporter;
pub use self::settings::TraceSettings;
use crate::model::{Span, Trace};

/// With the service's own grace periods, this stays within Nomad's default `kill_timeout`.
const LAST_EXPORT: Duration = Duration::from_millis(400);

/// Where traces go. The default is off.
#[derive(Clone, Default)]
pub struct Traces(Option<Arc<Queue>>);

struct Queue {
    spans: mpsc::Sender<Span>,
    /// The share of traces to keep.
    ratio: f64,
    /// Spans that found the queue full, since the exporter last emptied it.
    overflow: Arc<AtomicUsize>,
}

/// The task that empties the queue, if there is one.
#[derive(Default)]
pub struct Export(Option<(watch::Sender<bool>, JoinHandle<()>)>);

impl Traces {
    /// A mistake in the settings turns traces off and nothing else: `OTEL_*` variables are often
    /// inherited, and meant for other programs.
    pub fn start(settings: anyhow::Result<Option<TraceSettings>>) -> (Self, Export) {
        let started = settings.and_then(|settings| settings.map(Self::spawn).transpose());
        let started = started.inspect_err(|error| error!("cannot export traces: {error:#}"));
        started.ok().flatten().unwrap_or_default()
    }

    fn spawn(settings: TraceSettings) -> anyhow::Result<(Self, Export)> {
        let collector = Collector::new(&settings)?;
        settings.warnings.iter().for_each(|warning| warn!("{warning}"));
        info!(collector = collector.origin(), "exporting traces");
        let (sender, spans) = mpsc::channel(settings.queue_size);
        let (stop, stopping) = watch::channel(false);
        let overflow = Arc::<AtomicUsize>::default();
        let exporter = Exporter::new(collector, &settings, spans, stopping, overflow.clone());
        let queue = Queue { spans: sender, ratio: settings.ratio, overflow };
        Ok((Self(Some(Arc::new(queue))), Export(Some((stop, tokio::spawn(exporter.run()))))))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Never waits. A trace that does not fit is dropped whole.
    pub fn send(&self, trace: Trace) {
        let (Some(queue), Some(root)) = (&self.0, trace.first()) else { return };
        // An unfinished deployment, or an action, is kept along with the deployment's trace.
        if !is_sampled(root.link.unwrap_or(root.id).trace, queue.ratio) {
            return;
        }
        match queue.spans.try_reserve_many(trace.len()) {
            Ok(places) => places.zip(trace).for_each(|(place, span)| place.send(span)),
            Err(mpsc::error::TrySendError::Closed(())) => {}
            Err(mpsc::error::TrySendError::Full(())) => {
                if queue.overflow.fetch_add(trace.len(), Ordering::Relaxed) == 0 {
                    warn!("traces are dropped for lack of room; see OTEL_BSP_MAX_QUEUE_SIZE");
                }
            }
        }
    }
}

impl Export {
    /// Gives what is queued one short chance to leave.
    pub async fn finish(self) {
        if let Some((stop, task)) = self.0 {
            stop.send_replace(true);
            _ = timeout(LAST_EXPORT, task).await;
        }
    }
}

/// By the ID's last 56 bits, as OpenTelemetry samples, so that every process decides alike.
fn is_sampled(trace: u128, ratio: f64) -> bool {
    const RANGE: u128 = 1 << 56;
    trace % RANGE >= ((1.0 - ratio) * RANGE as f64) as u128
}
