//! The OTLP exporter, which encodes, compresses and retries, joined to our own HTTP client.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;
use reqwest::header::CONTENT_ENCODING;
use tokio::runtime::Handle;
use tokio::time::sleep;
use tracing::{debug, info, warn};

use super::span_data::text_attribute;
use super::trouble::Trouble;
use super::{Collector, TraceSettings};

/// Stands in for the real endpoint, which the SDK would quote in its errors. Nothing is sent here.
const UNUSED_ENDPOINT: &str = "http://collector.invalid";
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const RETRY_FOR: Duration = Duration::from_mins(5);

pub fn exporter(
    collector: Collector,
    settings: &TraceSettings,
) -> anyhow::Result<impl SpanExporter + use<>> {
    let retries = RetryPolicy::recommended()
        .with_max_retries(usize::MAX)
        .with_initial_delay(Duration::from_secs(1))
        .with_max_delay(LONGEST_DELAY);
    let transport = Transport {
        collector: collector.into(),
        runtime: Handle::current(),
        outage: Arc::default(),
    };
    let mut exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_http_client(transport)
        .with_endpoint(UNUSED_ENDPOINT)
        .with_protocol(Protocol::HttpBinary)
        .with_retry_policy(retries)
        // This bounds all attempts together. The collector's client times each one.
        .with_timeout(RETRY_FOR)
        .build()?;
    let attributes = settings.resource.iter().map(text_attribute);
    exporter.set_resource(&Resource::builder_empty().with_attributes(attributes).build());
    Ok(exporter)
}

#[derive(Clone, Debug)]
struct Transport {
    collector: Arc<Collector>,
    runtime: Handle,
    outage: Arc<Trouble>,
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The batch processor calls from a thread of its own, where reqwest cannot run.
        self.runtime.spawn(self.clone().post(request)).await?
    }
}

impl Transport {
    /// Tells the SDK only the status, by which it decides whether to try again.
    async fn post(self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let encoding = request.headers().get(CONTENT_ENCODING).cloned();
        let Err(failure) = self.collector.post(request.into_body(), encoding).await else {
            if self.outage.end() {
                info!("the collector accepts traces again");
            }
            return Ok(Response::default());
        };
        if self.outage.is_news() {
            warn!(collector = self.collector.origin(), "cannot export traces: {}", failure.cause);
        } else {
            debug!("an export of traces failed: {}", failure.cause);
        }
        // The SDK would wait for no more than 30 s of it.
        sleep(failure.retry_after.unwrap_or_default().min(RETRY_FOR)).await;
        Ok(Response::builder().status(failure.status.ok_or(failure.cause)?).body(Bytes::new())?)
    }
}
