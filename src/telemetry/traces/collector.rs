//! One request to the collector, and what its answer means.

use anyhow::Context;
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use reqwest::Client;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};

use super::TraceSettings;
use crate::http::{self, Failure, SecretUrl};
use crate::model::text::counted;

const LONGEST_ANSWER: usize = 64 << 10;
const GRPC_PORT: u16 = 4317;

#[derive(Debug)]
pub struct Collector {
    http: Client,
    url: SecretUrl,
}

impl Collector {
    pub fn new(settings: &TraceSettings) -> anyhow::Result<Self> {
        let mut url = settings.url.clone();
        let mut builder =
            http::builder(&mut url, &settings.tls)?.default_headers(settings.headers.clone());
        if let Some(timeout) = settings.timeout {
            builder = builder.timeout(timeout);
        }
        Ok(Self { http: builder.build().context("cannot set up an HTTP client")?, url: url.into() })
    }

    /// The part of the endpoint that holds no login or key.
    pub fn origin(&self) -> String {
        self.url.expose().origin().ascii_serialization()
    }

    /// Sends a request without spans, which a collector accepts and stores nowhere.
    pub async fn probe(&self) -> Result<(), String> {
        // With no entry at all, the body would be empty.
        let request = ExportTraceServiceRequest { resource_spans: vec![Default::default()] };
        self.post(request.encode_to_vec().into(), None).await.map_err(|failure| failure.cause)
    }

    pub(super) async fn post(
        &self,
        body: Bytes,
        encoding: Option<HeaderValue>,
    ) -> Result<(), Failure> {
        let mut request =
            self.http.post(self.url.expose()).header(CONTENT_TYPE, "application/x-protobuf");
        if let Some(encoding) = encoding {
            request = request.header(CONTENT_ENCODING, encoding);
        }
        let mut response =
            http::send(request.body(body), &[]).await.map_err(|it| self.explain(it))?;
        let answer = http::read_up_to(&mut response, LONGEST_ANSWER).await.unwrap_or_default();
        let answer = ExportTraceServiceResponse::decode(&*answer).unwrap_or_default();
        match answer.partial_success.map_or(0, |partial| partial.rejected_spans) {
            ..=0 => Ok(()),
            // Its own message is left out, as it can echo a header.
            rejected => {
                let cause = format!("it rejected {}", counted(rejected, "span"));
                Err(Failure { status: Some(response.status()), ..Failure::passing(cause) })
            }
        }
    }

    fn explain(&self, mut failure: Failure) -> Failure {
        failure.cause += match failure.status.map(|status| status.as_u16()) {
            _ if self.url.expose().port() == Some(GRPC_PORT) => {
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
