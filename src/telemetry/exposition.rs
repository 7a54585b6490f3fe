//! Collects samples into Prometheus's text format.
//!
//! Families are built afresh for each scrape, so series end with their objects.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{self, MetricFamily, MetricType};

use super::catalog::{Metric, PREFIX};

#[derive(Default)]
pub struct Exposition(BTreeMap<&'static str, MetricFamily>);

impl Exposition {
    pub fn add<const N: usize>(
        &mut self,
        metric: &Metric<N>,
        labels: [&str; N],
        value: impl Into<f64>,
    ) {
        let pair = |(name, value): (&&str, &str)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value(value.into());
            pair
        };
        let mut sample =
            proto::Metric::from_label(metric.labels.iter().zip(labels).map(pair).collect());
        if metric.kind() == MetricType::COUNTER {
            let mut counter = proto::Counter::default();
            counter.set_value(value.into());
            sample.set_counter(counter);
        } else {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value.into());
            sample.set_gauge(gauge);
        }
        let family = self.0.entry(metric.name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("{PREFIX}{}", metric.name));
            family.set_help(metric.help.into());
            family.set_field_type(metric.kind());
            family
        });
        family.mut_metric().push(sample);
    }

    pub fn into_text(self) -> String {
        let families: Vec<MetricFamily> = self.0.into_values().collect();
        // The encoder refuses only a family without a name or a sample, and `add` gives both.
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}
