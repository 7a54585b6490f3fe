//! Stands in for Grafana: fills in a dashboard's variables, and asks Prometheus what it would ask.

use std::{
    collections::BTreeMap,
    fs,
    time::{SystemTime, UNIX_EPOCH},
};

use serde_json::Value;

use super::{Prometheus, repository};

/// In seconds: two scrapes of [`Prometheus::alerting`].
const STEP: u64 = 4;

pub struct Dashboard(pub Value);

/// A value for each series of a panel, by its legend, or for each cell of a table, by its row and
/// column. A variable has each of its options at 1.
pub type Readings = BTreeMap<String, f64>;

/// A dashboard as someone has it open.
pub struct View<'a> {
    pub prometheus: &'a Prometheus,
    pub dashboard: &'a Dashboard,
    pub since: SystemTime,
    /// Variables that are left out are at "All".
    pub chosen: &'a BTreeMap<String, String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn number(sample: &Value) -> f64 {
    text(&sample[1]).parse().unwrap()
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs()
}

impl Dashboard {
    /// Those in `dashboards/`, by the names of their files.
    pub fn all() -> BTreeMap<String, Self> {
        let entries = repository().join("dashboards").read_dir().unwrap();
        let load = |entry: fs::DirEntry| {
            let name = entry.file_name().to_str()?.strip_suffix(".json")?.to_owned();
            Some((name, Self(serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap())))
        };
        entries.map(Result::unwrap).filter_map(load).collect()
    }

    pub fn panels_and_rows(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["panels"])
    }

    pub fn panels(&self) -> impl Iterator<Item = &Value> {
        self.panels_and_rows().filter(|panel| panel["type"] != "row")
    }

    pub fn variables(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["templating"]["list"])
    }

    /// All that runs a query: panels by title, `$variables` and `@Annotations`.
    pub fn parts(&self) -> Vec<(String, &Value)> {
        let panels = self.panels().map(|it| (text(&it["title"]).to_owned(), it));
        let variables = self.variables().filter(|it| it["type"] == "query");
        let annotations = items(&self.0["annotations"]["list"]);
        let marked = |mark, part: &Value| format!("{mark}{}", text(&part["name"]));
        panels
            .chain(variables.map(|it| (marked('$', it), it)))
            .chain(annotations.map(|it| (marked('@', it), it)))
            .collect()
    }
}

impl View<'_> {
    /// What one of the dashboard's [`parts`](Dashboard::parts) shows.
    pub fn read(&self, name: &str) -> Readings {
        let found = self.dashboard.parts().into_iter().find(|(it, _)| it == name);
        let (_, part) = found.unwrap_or_else(|| panic!("the dashboard has no {name}"));
        match name.as_bytes()[0] {
            b'$' => self.options(part).into_iter().map(|option| (option, 1.0)).collect(),
            b'@' => self.marks(part),
            _ => items(&part["targets"]).flat_map(|target| self.plot(part, target)).collect(),
        }
    }

    /// Bars are added up. A line is read at its end, and is 0 if that is long past.
    fn plot(&self, panel: &Value, target: &Value) -> Readings {
        let (query, legend) = (text(&target["expr"]), text(&target["legendFormat"]));
        let is_bars = panel["fieldConfig"]["defaults"]["custom"]["drawStyle"] == "bars";
        let answer =
            if target["instant"] == true { self.now(query) } else { self.over_time(query) };
        let reading = |series: &Value| {
            let name = match target["format"] == "table" {
                true => format!("{}: {legend}", row(panel, &series["metric"])),
                false => fill_in(legend, &series["metric"]),
            };
            let value = match items(&series["values"]).last() {
                None => number(&series["value"]),
                Some(_) if is_bars => items(&series["values"]).map(number).sum(),
                Some(last) if last[0] == answer["end"] => number(last),
                Some(_) => 0.0,
            };
            (name.trim_end_matches([':', ' ']).to_owned(), value)
        };
        let mut readings: Readings = items(&answer["result"]).map(reading).collect();
        assert_eq!(readings.len(), items(&answer["result"]).count(), "same names in {answer}");
        if is_bars && !legend.contains("{{") {
            readings.entry(legend.to_owned()).or_default();
        }
        readings
    }

    /// How many different times within the range each series marks.
    fn marks(&self, annotation: &Value) -> Readings {
        assert_eq!(annotation["useValueForTime"], true);
        let range = [self.since, SystemTime::now()].map(|time| unix_seconds(time) as f64 * 1000.0);
        let count = |series: &Value| {
            let labels = &series["metric"];
            let tags =
                text(&annotation["tagKeys"]).split(',').filter_map(|key| labels[key].as_str());
            let name = fill_in(text(&annotation["textFormat"]), labels);
            let mut times: Vec<f64> = items(&series["values"]).map(number).collect();
            assert!(times.iter().all(|time| (range[0]..=range[1]).contains(time)), "{series}");
            times.dedup();
            (format!("{}: {name}", tags.collect::<Vec<_>>().join(" ")), times.len() as f64)
        };
        items(&self.over_time(text(&annotation["expr"]))["result"]).map(count).collect()
    }

    fn options(&self, variable: &Value) -> Vec<String> {
        let (function, argument) = text(&variable["query"]).split_once('(').unwrap();
        let argument = argument.strip_suffix(')').unwrap();
        if function == "label_values" {
            let (selector, label) = argument.rsplit_once(", ").unwrap();
            let matcher = [("match[]", &*self.interpolate(selector))];
            let values = self.prometheus.ask(&format!("label/{label}/values"), &matcher);
            return items(&values).map(|value| text(value).to_owned()).collect();
        }
        // Grafana writes each series as `{label="value"} 1 time`, with nothing escaped.
        assert_eq!(function, "query_result");
        let (before, after) =
            text(&variable["regex"]).trim_matches('/').split_once("(.*)").unwrap();
        let capture = |series: &Value| {
            let labels = series["metric"].as_object().unwrap().iter();
            let labels: Vec<_> =
                labels.map(|(name, it)| format!("{name}=\"{}\"", text(it))).collect();
            let line = format!("{{{}}} 1 0", labels.join(","));
            Some(line.split_once(before)?.1.rsplit_once(after)?.0.to_owned())
        };
        items(&self.now(argument)["result"]).filter_map(capture).collect()
    }

    fn now(&self, query: &str) -> Value {
        self.prometheus.ask("query", &[("query", &self.interpolate(query))])
    }

    /// The answer, with the time of its last step as `end`.
    fn over_time(&self, query: &str) -> Value {
        let [start, end] = [self.since, SystemTime::now()].map(|it| unix_seconds(it) / STEP * STEP);
        let [from, to, step] = [start, end, STEP].map(|seconds| seconds.to_string());
        let query = self.interpolate(query);
        let parameters = [("query", &*query), ("start", &from), ("end", &to), ("step", &step)];
        let mut answer = self.prometheus.ask("query_range", &parameters);
        answer["end"] = end.into();
        answer
    }

    fn interpolate(&self, query: &str) -> String {
        let mut query = query
            .replace("$__interval", &format!("{STEP}s"))
            .replace("$__rate_interval", &format!("{}s", 2 * STEP))
            .replace("$__range", &format!("{}s", self.since.elapsed().unwrap().as_secs()))
            .replace("$__from", &format!("{}000", unix_seconds(self.since)));
        for variable in self.dashboard.variables() {
            let name = text(&variable["name"]);
            let placeholder = format!("${{{name}:regex}}");
            if query.contains(&placeholder) {
                let all = || text(&variable["allValue"]).to_owned();
                query = query.replace(
                    &placeholder,
                    &self.chosen.get(name).map_or_else(all, |it| as_regex(it)),
                );
            }
        }
        query
    }
}

/// Grafana's `regex` format.
fn as_regex(value: &str) -> String {
    let escape = |c: char| r"\^$*+?.()|[]{}/".contains(c).then_some('\\').into_iter().chain([c]);
    value.chars().flat_map(escape).collect()
}

fn fill_in(template: &str, labels: &Value) -> String {
    let labels = labels.as_object().unwrap().iter();
    labels.fold(template.to_owned(), |filled, (name, value)| {
        filled.replace(&format!("{{{{{name}}}}}"), text(value))
    })
}

/// The labels in the order of the table's columns. One that has no column would show as a stray.
fn row(table: &Value, labels: &Value) -> String {
    let organize = items(&table["transformations"]).find(|it| it["id"] == "organize").unwrap();
    let position = |name: &str| {
        organize["options"]["indexByName"][name]
            .as_u64()
            .unwrap_or_else(|| panic!("no column for {name}"))
    };
    let cells: BTreeMap<u64, &str> = labels
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (position(name), text(value)))
        .collect();
    cells.into_values().collect::<Vec<_>>().join(" ")
}
