//! The SDK's batch processor, behind a count of its room: by itself it would drop half a trace.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Sampler, SamplingDecision, ShouldSample, SpanData,
    SpanExporter, SpanProcessor,
};
use tokio::sync::Semaphore;
use tracing::warn;

use super::TraceSettings;
use super::span_data::span_data;
use super::trouble::Trouble;
use crate::model::Trace;

pub struct Queue {
    processor: BatchSpanProcessor,
    sampler: Sampler,
    room: Arc<Semaphore>,
    overflow: Trouble,
}

impl Queue {
    pub fn new(exporter: impl SpanExporter + 'static, settings: &TraceSettings) -> Self {
        let config = BatchConfigBuilder::default()
            .with_max_queue_size(settings.queue_size)
            .with_max_export_batch_size(settings.batch_size)
            .with_scheduled_delay(settings.delay);
        let room = Arc::new(Semaphore::new(settings.queue_size));
        Self {
            processor: BatchSpanProcessor::new(MakingRoom(exporter, room.clone()), config.build()),
            sampler: Sampler::TraceIdRatioBased(settings.ratio),
            room,
            overflow: Trouble::default(),
        }
    }

    pub fn push(&self, trace: &Trace) {
        let Some(root) = trace.first() else { return };
        // An unfinished deployment, or an action, is kept along with the deployment's trace.
        let id = root.link.unwrap_or(root.id).trace.into();
        let sampling = self.sampler.should_sample(None, id, "", &SpanKind::Internal, &[], &[]);
        if sampling.decision == SamplingDecision::Drop {
            return;
        }
        if let Ok(room) = self.room.try_acquire_many(trace.len().try_into().unwrap_or(u32::MAX)) {
            room.forget();
            self.overflow.end();
            // All are converted first, so that a batch seldom leaves between two of them.
            let spans: Vec<_> = trace.iter().map(span_data).collect();
            spans.into_iter().for_each(|span| self.processor.on_end(span));
        } else if self.overflow.is_news() {
            warn!("traces are dropped for lack of room; see OTEL_BSP_MAX_QUEUE_SIZE");
        }
    }

    /// Blocks until what is queued has left, or for `timeout`.
    pub fn shut_down(&self, timeout: Duration) {
        _ = self.processor.shutdown_with_timeout(timeout);
    }
}

/// Gives back the room of the spans that leave the queue.
#[derive(Debug)]
struct MakingRoom<E>(E, Arc<Semaphore>);

impl<E: SpanExporter> SpanExporter for MakingRoom<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.1.add_permits(batch.len());
        self.0.export(batch).await
    }
}
