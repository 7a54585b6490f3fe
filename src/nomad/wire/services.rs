//! The health checks that a group's and its tasks' services declare.

use std::time::Duration;

use super::json::{Optional, Text, wire_struct};
use crate::model::{ChecksSpec, check_name};

/// Nomad's default.
const HEALTHY_DEADLINE: Duration = Duration::from_mins(5);

wire_struct! {
    pub struct Service<'a> {
        "Name" => name: Optional<Text<'a>>,
        "Provider" => provider: Optional<Text<'a>>,
        "Checks" => checks: Vec<Check<'a>>,
    }
}

wire_struct! {
    struct Check<'a> {
        "Name" => name: Text<'a>,
        "OnUpdate" => on_update: Optional<Text<'a>>,
    }
}

wire_struct! {
    pub struct Update {
        "HealthyDeadline" => healthy_deadline: u64,
    }
}

pub fn checks<'a>(
    services: impl Iterator<Item = &'a Service<'a>>,
    update: &Update,
) -> Option<Box<ChecksSpec>> {
    let deadline = Some(Duration::from_nanos(update.healthy_deadline)).filter(|it| !it.is_zero());
    let mut spec = ChecksSpec {
        healthy_deadline: deadline.unwrap_or(HEALTHY_DEADLINE),
        ..ChecksSpec::default()
    };
    for service in services {
        for check in &service.checks {
            match (&*service.provider.0 == "nomad", &*check.on_update.0 == "ignore") {
                (true, is_ignored) => spec.in_nomad |= !is_ignored,
                (false, false) => spec.in_consul = true,
                (false, true) => {
                    spec.ignored.push((check_name(&service.name.0), check_name(&check.name)))
                }
            }
        }
    }
    (spec.in_nomad || spec.in_consul).then(|| spec.into())
}
