//! One request to the collector, and what its answer means.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Context;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Client, Url};

use super::{TraceSettings, encoding};
use crate::http::{self, Failure, read_up_to, send};
use crate::model::Span;
use crate::model::text::counted;

/// OTLP forbids sending again after any other status.
const PASSING_STATUSES: [u16; 4] = [429, 502, 503, 504];
const LONGEST_ANSWER: usize = 64 << 10;
const GRPC_PORT: u16 = 4317;

pub struct Collector {
    http: Client,
    url: Url,
    resource: BTreeMap<String, String>,
    compresses: bool,
}

impl Collector {
    pub fn new(settings: &TraceSettings) -> anyhow::Result<Self> {
        let mut url = settings.url.clone();
        let mut builder =
            http::builder(&mut url, &settings.tls)?.default_headers(settings.headers.clone());
        if let Some(timeout) = settings.timeout {
            builder = builder.timeout(timeout);
        }
        let http = builder.build().context("cannot set up an HTTP client")?;
        Ok(Self { http, url, resource: settings.resource.clone(), compresses: settings.compresses })
    }

    /// The part of the endpoint that holds no login or key.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Sends a request without spans, which a collector accepts and stores nowhere.
    pub async fn probe(&self) -> Result<(), String> {
        self.post(self.body(&[])).await.map_err(|failure| failure.cause)
    }

    pub(super) fn body(&self, spans: &[Span]) -> Bytes {
        let message = encoding::encode(&self.resource, spans);
        if !self.compresses {
            return message.into();
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let compressed = encoder.write_all(&message).and_then(|()| encoder.finish());
        compressed.expect("writing to memory cannot fail").into()
    }

    pub(super) async fn post(&self, body: Bytes) -> Result<(), Failure> {
        let mut request =
            self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/x-protobuf");
        if self.compresses {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let mut response = send(request.body(body), &[]).await.map_err(|it| self.explain(it))?;
        let answer = read_up_to(&mut response, LONGEST_ANSWER).await.unwrap_or_default();
        let answer = ExportTraceServiceResponse::decode(&*answer).unwrap_or_default();
        match answer.partial_success.map_or(0, |partial| partial.rejected_spans) {
            ..=0 => Ok(()),
            // Its own message is left out, as it can echo a header.
            rejected => {
                let cause = format!("it rejected {}", counted(rejected, "span"));
                Err(Failure { is_final: true, ..Failure::passing(cause) })
            }
        }
    }

    fn explain(&self, mut failure: Failure) -> Failure {
        let status = failure.status.map(|status| status.as_u16());
        failure.is_final = status.is_some_and(|status| !PASSING_STATUSES.contains(&status));
        failure.cause += match status {
            _ if self.url.port() == Some(GRPC_PORT) => {
                " (port 4317 is usually for gRPC, which is not supported; HTTP is on 4318)"
            }
            Some(401 | 403) => " (see OTEL_EXPORTER_OTLP_HEADERS)",
            Some(404) => " (/v1/traces is added only to OTEL_EXPORTER_OTLP_ENDPOINT)",
            Some(413) => " (lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE)",
            _ => "",
        };
        failure
    }
}
