//! Collects samples into Prometheus's text format, within limits.
//!
//! Families are built afresh for each scrape, so series end with their objects.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{self, MetricFamily, MetricType};

use super::catalog::{Metric, PREFIX};

/// In bytes. Nomad accepts job IDs of any length, and each is repeated in dozens of series.
const LONGEST_LABEL: usize = 256;
/// A sample takes several times more memory than its text, so few wait to be encoded. Being a
/// multiple of the 6 statuses, 7 states and 10 causes, it leaves those labels as they are.
const SAMPLES_PER_BATCH: usize = 210;

#[derive(Default)]
pub struct Exposition {
    families: BTreeMap<&'static str, Family>,
    /// How many more samples it takes, while a limit is in force.
    room: Option<usize>,
    dropped: u64,
}

#[derive(Default)]
struct Family {
    /// Its samples are written over, since making their strings took two thirds of a scrape.
    batch: MetricFamily,
    filled: usize,
    encoded: Vec<String>,
}

impl Exposition {
    /// Takes the first `limit` samples that `fill` adds, and returns how many it left out.
    pub fn add_at_most(&mut self, limit: usize, fill: impl FnOnce(&mut Self)) -> u64 {
        self.room = Some(limit);
        fill(self);
        self.room = None;
        std::mem::take(&mut self.dropped)
    }

    pub fn add<const N: usize>(
        &mut self,
        metric: &Metric<N>,
        labels: [&str; N],
        value: impl Into<f64>,
    ) {
        match &mut self.room {
            Some(0) => return self.dropped += 1,
            Some(room) => *room -= 1,
            None => {}
        }
        let family = self.families.entry(metric.name).or_insert_with(|| {
            let mut family = Family::default();
            family.batch.set_name(format!("{PREFIX}{}", metric.name));
            family.batch.set_help(metric.help.into());
            family.batch.set_field_type(metric.kind());
            family
        });
        let sample = family.next_sample(&metric.labels);
        let mut pairs = sample.take_label();
        for (pair, label) in pairs.iter_mut().zip(labels) {
            if pair.value() != label {
                pair.set_value(shortened(label));
            }
        }
        sample.set_label(pairs);
        if metric.kind() == MetricType::COUNTER {
            let mut counter = proto::Counter::default();
            counter.set_value(value.into());
            sample.set_counter(counter);
        } else {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value.into());
            sample.set_gauge(gauge);
        }
    }

    pub fn into_text(self) -> String {
        self.into_pieces().concat()
    }

    /// Joining them would double the memory that a scrape takes.
    pub fn into_pieces(mut self) -> Vec<String> {
        self.families.values_mut().for_each(Family::encode_batch);
        self.families.into_values().flat_map(|family| family.encoded).collect()
    }
}

impl Family {
    fn next_sample(&mut self, labels: &[&str]) -> &mut proto::Metric {
        if self.filled == SAMPLES_PER_BATCH {
            self.encode_batch();
        }
        let pair = |&name: &&str| {
            let mut pair = proto::LabelPair::default();
            pair.set_name(name.into());
            pair
        };
        let samples = self.batch.mut_metric();
        if samples.len() == self.filled {
            samples.push(proto::Metric::from_label(labels.iter().map(pair).collect()));
        }
        self.filled += 1;
        &mut samples[self.filled - 1]
    }

    fn encode_batch(&mut self) {
        self.batch.mut_metric().truncate(std::mem::take(&mut self.filled));
        let mut text = String::with_capacity(SAMPLES_PER_BATCH * 256);
        // The encoder refuses only a family without a name or a sample, and `add` gives both.
        _ = TextEncoder::new().encode_utf8(std::slice::from_ref(&self.batch), &mut text);
        // HELP and TYPE may stand only once.
        let is_repeated = |line: &&str| line.starts_with('#') && !self.encoded.is_empty();
        let start: usize = text.split_inclusive('\n').take_while(is_repeated).map(str::len).sum();
        self.encoded.push(text[start..].into());
    }
}

/// The hash keeps apart names that begin alike.
fn shortened(value: &str) -> String {
    if value.len() <= LONGEST_LABEL {
        return value.into();
    }
    let end = format!("~{:016x}", xxhash_rust::xxh3::xxh3_64(value.as_bytes()));
    value[..value.floor_char_boundary(LONGEST_LABEL - end.len())].to_owned() + &end
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::catalog::NODES_DRAINING;

    #[test]
    fn a_family_of_any_size_has_one_header_and_every_sample() {
        for size in [1, SAMPLES_PER_BATCH, SAMPLES_PER_BATCH + 1, SAMPLES_PER_BATCH * 3] {
            let mut out = Exposition::default();
            (0..size).for_each(|pool| out.add(&NODES_DRAINING, [&pool.to_string()], 1));
            let text = out.into_text();
            let lines: Vec<&str> = text.lines().collect();
            assert!(lines[0].starts_with("# HELP") && lines[1].starts_with("# TYPE"));
            let sample = |pool| format!(r#"{PREFIX}nodes_draining{{node_pool="{pool}"}} 1"#);
            assert_eq!(lines[2..], (0..size).map(sample).collect::<Vec<_>>());
        }
    }

    #[test]
    fn long_labels_are_cut_between_characters_and_stay_distinct() {
        let fits = "é".repeat(LONGEST_LABEL / 2);
        assert_eq!(shortened(&fits), fits);
        let [first, second] = ["a", "b"].map(|end| shortened(&(fits.clone() + end)));
        assert!(first.len() <= LONGEST_LABEL && first.starts_with("éé"), "{first}");
        assert_ne!(first, second);
    }
}
