//! Exports traces over OTLP/HTTP. Whoever has a trace drops it in a bounded queue and goes on.

mod collector;
mod exporter;
mod own_work;
mod queue;
mod settings;
mod span_data;
#[cfg(test)]
mod tests;
mod trouble;

use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info, warn};

pub use self::collector::Collector;
use self::exporter::exporter;
use self::queue::Queue;
pub use self::settings::TraceSettings;
use crate::model::Trace;

/// With the service's own grace periods, this stays within Nomad's default `kill_timeout`.
const LAST_EXPORT: Duration = Duration::from_millis(400);

/// Where traces go. The default is off.
#[derive(Clone, Default)]
pub struct Traces(Option<Arc<Queue>>);

/// Ends the export, if there is one.
pub struct Export(Option<Arc<Queue>>);

impl Traces {
    /// A mistake in the settings turns traces off and nothing else: `OTEL_*` variables are often
    /// inherited, and meant for other programs.
    pub fn start(settings: anyhow::Result<Option<TraceSettings>>) -> (Self, Export) {
        let queue = settings.and_then(|settings| settings.as_ref().map(start_queue).transpose());
        let queue = queue.inspect_err(|error| error!("cannot export traces: {error:#}"));
        let queue = queue.ok().flatten().map(Arc::new);
        (Self(queue.clone()), Export(queue))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Never waits. A trace that does not fit is dropped whole.
    pub fn send(&self, trace: Trace) {
        if let Some(queue) = &self.0 {
            queue.push(&trace);
        }
    }
}

impl Export {
    /// Gives what is queued one short chance to leave.
    pub async fn finish(self) {
        if let Some(queue) = self.0 {
            _ = tokio::task::spawn_blocking(move || queue.shut_down(LAST_EXPORT)).await;
        }
    }
}

fn start_queue(settings: &TraceSettings) -> anyhow::Result<Queue> {
    let collector = Collector::new(settings)?;
    settings.warnings.iter().for_each(|warning| warn!("{warning}"));
    info!(collector = collector.origin(), "exporting traces");
    Ok(Queue::new(exporter(collector, settings)?, settings))
}
