//! The `[[receivers]]` tables, and the receivers that one variable sets up.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Table, Value};

use crate::engine::{Patterns, Picking, ReceiverClass, Route, RulePattern, Selectors};
use crate::model::{Name, Severity, WrittenDuration, any_case};
use crate::notify::{Context, Instance, KINDS, KindConfig, RouteDefaults};
use crate::setting::{Mistake, Variables};

/// The keys that every receiver has.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReceiverTable {
    name: Name,
    #[serde(deserialize_with = "any_case")]
    kind: String,
    #[serde(deserialize_with = "any_case")]
    min_severity: Option<Severity>,
    rules: Vec<RulePattern>,
    namespace: Option<Patterns>,
    job: Option<Patterns>,
    job_meta: BTreeMap<String, Patterns>,
    #[serde(deserialize_with = "any_case")]
    picking: Picking,
    group_wait: Option<WrittenDuration>,
    repeat_interval: Option<WrittenDuration>,
    rate_limit: Option<u32>,
    attachments: Option<bool>,
    /// The rest, which its kind reads or refuses.
    #[serde(flatten)]
    own_keys: Table,
}

/// A receiver that is valid, and whose secrets are not yet read.
pub struct ReceiverConfig {
    pub route: Route,
    pub kind: KindConfig,
    /// The variable that set it up, if the file did not.
    pub variable: Option<&'static str>,
}

/// Those in the file come first, in its order.
pub fn parse(
    tables: &[ReceiverTable],
    variables: Variables,
) -> Result<Vec<ReceiverConfig>, Mistake> {
    let mut receivers = Vec::new();
    for (position, table) in tables.iter().enumerate() {
        if tables[..position].iter().any(|earlier| earlier.name == table.name) {
            let mistake = Mistake::new("name", "an earlier receiver has this name");
            return Err(in_table(position, mistake));
        }
        receivers.push(table.parse().map_err(|mistake| in_table(position, mistake))?);
    }
    for kind in KINDS {
        let Some((variable, key)) = kind.variable else { continue };
        let secret = Value::from(BTreeMap::from([("env", variable)]));
        let takes_its_place = |table: &ReceiverTable| {
            *table.name == *kind.name || table.own_keys.values().any(|value| *value == secret)
        };
        if variables(variable).is_some() && !tables.iter().any(takes_its_place) {
            let table = ReceiverTable {
                name: kind.name.into(),
                kind: kind.name.into(),
                own_keys: Table::from_iter([(key.into(), secret)]),
                ..ReceiverTable::default()
            };
            receivers.push(ReceiverConfig { variable: Some(variable), ..table.parse()? });
        }
    }
    Ok(receivers)
}

pub fn in_table(position: usize, mistake: Mistake) -> Mistake {
    Mistake { key: format!("receivers[{position}].{}", mistake.key), ..mistake }
}

impl ReceiverTable {
    fn parse(&self) -> Result<ReceiverConfig, Mistake> {
        let Some(kind) = KINDS.iter().find(|kind| kind.name == self.kind) else {
            let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
            return Err(Mistake::new("kind", format!("give one of {}", names.join(", "))));
        };
        if self.name.is_empty() || self.name.contains([',', '#']) {
            return Err(Mistake::new("name", "give a name, without a comma or #"));
        }
        let kind = (kind.parse)(self.own_keys.clone())?;
        let route = self.route(&kind.defaults);
        if route.class == ReceiverClass::Expiring && route.repeat_interval.is_none() {
            let message = "this receiver's alerts expire unless they are repeated";
            return Err(Mistake::new("repeat_interval", message));
        }
        Ok(ReceiverConfig { route, kind, variable: None })
    }

    fn route(&self, defaults: &RouteDefaults) -> Route {
        let repeat_interval = self.repeat_interval.map_or(defaults.repeat_interval, |it| it.0);
        Route {
            name: self.name.clone(),
            key: self.name.clone(),
            class: defaults.class,
            destination: Name::default(),
            min_severity: self.min_severity.unwrap_or(defaults.min_severity),
            selectors: Selectors {
                rules: self.rules.clone(),
                namespace: self.namespace.clone(),
                job: self.job.clone(),
                job_meta: self.job_meta.clone(),
                picking: self.picking,
            },
            group_wait: self.group_wait.map_or(defaults.group_wait, |it| it.0),
            repeat_interval: Some(repeat_interval).filter(|interval| !interval.is_zero()),
            rate_limit: Some(self.rate_limit.unwrap_or(defaults.rate_limit)).filter(|&it| it > 0),
            batch_size: defaults.batch_size,
            takes_changes: defaults.takes_changes,
            takes_attachments: self.attachments.unwrap_or(true),
        }
    }
}

impl ReceiverConfig {
    /// Reads its secrets. Further instances get the keys `name#2` and so on.
    pub fn instances(
        &self,
        cluster: &Name,
        variables: Variables,
    ) -> Result<Vec<(Route, Instance)>, Mistake> {
        let route = &self.route;
        let instances = (self.kind.instances)(&Context { cluster, route, variables })?;
        let routes = (1..).map(|number| match number {
            1 => route.clone(),
            _ => Route { key: format!("{}#{number}", route.name).into(), ..route.clone() },
        });
        Ok(routes
            .zip(instances)
            .map(|(route, it)| (Route { destination: it.destination(), ..route }, it))
            .collect())
    }
}
