//! Prometheus' text format, queried with selectors such as `findings{rule=crash_loop,job_id=shop}`.
//! Selectors leave out the `nomad_watchdog_` prefix and the quotes.

use std::{collections::BTreeMap, fmt};

pub struct Metrics {
    pub text: String,
    samples: Vec<Sample>,
}

struct Sample {
    name: String,
    labels: BTreeMap<String, String>,
    value: f64,
}

impl Metrics {
    pub fn parse(text: String) -> Self {
        let samples = sample_lines(&text)
            .map(|line| Sample::parse(line).unwrap_or_else(|| panic!("not a sample: {line}")))
            .collect();
        Self { text, samples }
    }

    /// The sum of the matching series, or `None` if there are none.
    pub fn sum(&self, selector: &str) -> Option<f64> {
        let (name, labels) = selector.split_once('{').unwrap_or((selector, ""));
        let name = format!("nomad_watchdog_{name}");
        let labels: Vec<_> = labels
            .trim_end_matches('}')
            .split_terminator(',')
            .map(|pair| pair.split_once('=').expect("a selector's labels are name=value"))
            .collect();
        self.samples
            .iter()
            .filter(|sample| sample.name == name)
            .filter(|sample| labels.iter().all(|(label, value)| sample.has(label, value)))
            .map(|sample| sample.value)
            .reduce(|sum, value| sum + value)
    }

    /// Whether any series of any metric has this label.
    pub fn mentions(&self, label: &str, value: &str) -> bool {
        self.samples.iter().any(|sample| sample.has(label, value))
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        sample_lines(&self.text).try_for_each(|line| write!(f, "\n{line}"))
    }
}

fn sample_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

impl Sample {
    fn parse(line: &str) -> Option<Self> {
        let (series, value) = line.rsplit_once(' ')?;
        let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
        let mut labels = BTreeMap::new();
        while let Some((label, quoted)) = rest.split_once('=') {
            // The format's three escapes are also JSON's.
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            labels.insert(label.trim_start_matches(',').to_owned(), strings.next()?.ok()?);
            rest = &quoted[strings.byte_offset()..];
        }
        Some(Self { name: name.to_owned(), labels, value: value.parse().ok()? })
    }

    fn has(&self, label: &str, value: &str) -> bool {
        self.labels.get(label).is_some_and(|found| found == value)
    }
}
