//! The standard `OTEL_*` variables. No message quotes an endpoint or a header: both can be secret.
//!
//! The SDK's own reading of them quotes a bad endpoint, skips a bad header in silence, and knows
//! neither the certificates nor the switches that turn traces off.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::http::{SecretUrl, Tls};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
/// The SDK allocates its whole queue at start.
const MOST_SPANS: usize = 100_000;
/// The SDK wakes this often even when idle, so with no delay it would spin.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);

pub struct TraceSettings {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) tls: Tls,
    pub(super) timeout: Option<Duration>,
    pub(super) resource: BTreeMap<String, String>,
    pub(super) ratio: f64,
    pub(super) queue_size: usize,
    pub(super) batch_size: usize,
    pub(super) delay: Duration,
    /// Values that were not understood, and for which the default stands in.
    pub warnings: Vec<String>,
}

/// A variable that is set.
struct Variable {
    name: String,
    value: String,
}

struct Reader<'a> {
    variables: &'a dyn Fn(&str) -> Option<String>,
    warnings: Vec<String>,
}

impl TraceSettings {
    /// `None` unless the variables ask for traces.
    pub fn read(variables: &dyn Fn(&str) -> Option<String>, cluster: &str) -> Result<Option<Self>> {
        let mut reader = Reader { variables, warnings: Vec::new() };
        if !reader.asks_for_traces()? {
            return Ok(None);
        }
        let ratio = reader.ratio();
        if ratio == 0.0 {
            return Ok(None);
        }
        reader.check_protocol()?;
        // The SDK reads this one itself, but would pass over a mistake in silence.
        let is_known = |text: &str| matches!(text, "gzip" | "none").then_some(());
        reader.understand(reader.exporter("COMPRESSION"), "gzip or none", is_known);
        let timeout = reader.milliseconds(reader.exporter("TIMEOUT"));
        let delay = reader.milliseconds(reader.get("OTEL_BSP_SCHEDULE_DELAY"));
        Ok(Some(Self {
            url: reader.url()?,
            headers: reader.headers()?,
            tls: reader.tls()?,
            timeout: Some(timeout.unwrap_or(Duration::from_secs(10))).filter(|it| !it.is_zero()),
            resource: reader.resource(cluster),
            ratio,
            queue_size: reader.spans("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(8192),
            batch_size: reader.spans("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(512),
            delay: delay.unwrap_or(Duration::from_secs(1)).max(SHORTEST_DELAY),
            warnings: reader.warnings,
        }))
    }
}

impl Reader<'_> {
    fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.variables)(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Variable { name: name.into(), value })
    }

    /// The variable for traces, or else the one for all signals.
    fn exporter(&self, option: &str) -> Option<Variable> {
        self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{option}"))
            .or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{option}")))
    }

    /// `parse` gets the value in lower case.
    fn understand<T>(
        &mut self,
        variable: Option<Variable>,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let Variable { name, value } = variable?;
        let parsed = parse(&value.to_lowercase());
        if parsed.is_none() {
            self.warnings.push(format!("{name} is ignored: expected {expected}"));
        }
        parsed
    }

    fn milliseconds(&mut self, variable: Option<Variable>) -> Option<Duration> {
        let count = self.understand(variable, "milliseconds", |text| text.parse::<u32>().ok())?;
        Some(Duration::from_millis(count.into()))
    }

    fn spans(&mut self, name: &str) -> Option<usize> {
        let parse = |text: &str| text.parse().ok().filter(|it| (1..=MOST_SPANS).contains(it));
        self.understand(self.get(name), &format!("a number from 1 to {MOST_SPANS}"), parse)
    }

    fn asks_for_traces(&mut self) -> Result<bool> {
        let disabled = self.get("OTEL_SDK_DISABLED");
        if self.understand(disabled, "true or false", |text| text.parse().ok()) == Some(true) {
            return Ok(false);
        }
        let Some(Variable { name, value }) = self.get("OTEL_TRACES_EXPORTER") else {
            return Ok(self.exporter("ENDPOINT").is_some());
        };
        let names = |wanted| value.split(',').any(|it| it.trim().eq_ignore_ascii_case(wanted));
        ensure!(names("otlp") || names("none"), "{name} is {value:?}, but only otlp is supported");
        Ok(names("otlp"))
    }

    /// Every trace begins here, so a parent-based sampler is its root sampler.
    fn ratio(&mut self) -> f64 {
        let expected = "always_on, always_off or traceidratio, with or without parentbased_";
        let argument = self.get("OTEL_TRACES_SAMPLER_ARG");
        let (ratio, argument) = self
            .understand(self.get("OTEL_TRACES_SAMPLER"), expected, |text| {
                match text.strip_prefix("parentbased_").unwrap_or(text) {
                    "always_on" => Some((1.0, None)),
                    "always_off" => Some((0.0, None)),
                    "traceidratio" => Some((1.0, argument)),
                    _ => None,
                }
            })
            .unwrap_or((1.0, None));
        let parse = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        self.understand(argument, "a number from 0 to 1", parse).unwrap_or(ratio)
    }

    fn check_protocol(&mut self) -> Result<()> {
        let protocol = self.exporter("PROTOCOL");
        if let Some(grpc) = protocol.as_ref().filter(|it| it.value.eq_ignore_ascii_case("grpc")) {
            bail!(
                "{} is grpc, which is not supported; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to \
                 http/protobuf, and use the collector's HTTP port, usually 4318",
                grpc.name
            );
        }
        let expected = "http/protobuf, which is what is sent";
        self.understand(protocol, expected, |text| (text == "http/protobuf").then_some(()));
        Ok(())
    }

    fn url(&self) -> Result<Url> {
        let default = || Variable { name: String::new(), value: DEFAULT_ENDPOINT.into() };
        let Variable { name, value } = self.exporter("ENDPOINT").unwrap_or_else(default);
        let url = SecretUrl::from_str(&value).map_err(|expected| anyhow!("{name}: {expected}"))?;
        Ok(if name.contains("TRACES") { url.expose() } else { url.with_ending("", "/v1/traces") })
    }

    fn headers(&self) -> Result<HeaderMap> {
        let Some(Variable { name, value }) = self.exporter("HEADERS") else {
            return Ok(HeaderMap::new());
        };
        let header = |(key, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(key).ok()?, value))
        };
        let headers = pairs(&value).zip(1..).map(|(pair, position)| {
            pair.and_then(header)
                .with_context(|| format!("{name}: entry {position} is not a valid name=value"))
        });
        headers.collect()
    }

    fn tls(&self) -> Result<Tls> {
        let [ca_cert, client_cert, client_key] =
            ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]
                .map(|option| self.exporter(option).map(|it| PathBuf::from(it.value)));
        ensure!(
            client_cert.is_some() == client_key.is_some(),
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY need each other"
        );
        Ok(Tls { ca_cert, client_cert, client_key, ..Tls::default() })
    }

    fn resource(&mut self, cluster: &str) -> BTreeMap<String, String> {
        let defaults = [
            ("service.name", env!("CARGO_PKG_NAME")),
            ("service.version", env!("CARGO_PKG_VERSION")),
            ("nomad.cluster", cluster),
        ];
        let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.into(), value.into())));
        let variable = self.get("OTEL_RESOURCE_ATTRIBUTES");
        let given: Option<Vec<_>> = variable.as_ref().and_then(|it| pairs(&it.value).collect());
        let given = self.understand(variable, "key=value,key=value", |_| given);
        resource.extend(given.unwrap_or_default());
        resource.extend(self.get("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it.value)));
        resource
    }
}

/// The entries of `key=value,key=value`, with percent-escapes decoded. `None` for a malformed one.
fn pairs(list: &str) -> impl Iterator<Item = Option<(String, String)>> {
    let decode =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    list.split(',').filter(|entry| !entry.trim().is_empty()).map(move |entry| {
        let (key, value) = entry.split_once('=')?;
        Some((decode(key).filter(|key| !key.is_empty())?, decode(value)?))
    })
}
