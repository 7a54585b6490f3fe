//! Which findings a receiver gets, and how often.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::detect::tuning::RulePattern;
use crate::engine::detect::tuning::selector::{Patterns, allows, allows_meta};
use crate::model::{FindingData, Name, RoutingLabels, Severity};

#[derive(Clone, Debug)]
pub struct Route {
    /// The name by which a job's meta picks it.
    pub name: Name,
    /// Its name in the ledger and in metrics: one for each address of a receiver that has several.
    pub key: Name,
    pub min_severity: Severity,
    pub selectors: Selectors,
    pub group_wait: Duration,
    pub repeat_interval: Option<Duration>,
    /// Incidents per minute, beyond which new ones go into a digest.
    pub rate_limit: Option<u32>,
    /// Incidents per message.
    pub batch_size: usize,
    pub takes_changes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Selectors {
    /// Empty for all.
    pub rules: Vec<RulePattern>,
    pub namespace: Option<Patterns>,
    pub job: Option<Patterns>,
    pub job_meta: BTreeMap<String, Patterns>,
    pub picking: Picking,
}

/// How a receiver treats jobs that pick their own receivers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Picking {
    /// It gets what its selectors match, unless the job picks others.
    #[default]
    Optional,
    /// It gets only the jobs that pick it.
    Required,
    /// It gets what its selectors match, whatever jobs pick.
    Ignored,
}

/// Why a receiver does not get a finding.
#[derive(Clone, Copy, Debug)]
pub enum Objection {
    Severity,
    Rule,
    PickedOthers,
    NotPicked,
    Namespace,
    Job,
    Meta,
    Unlabelled,
}

impl Route {
    pub(super) fn objection(&self, finding: &FindingData) -> Option<Objection> {
        let rules = &self.selectors.rules;
        if finding.severity < self.min_severity {
            Some(Objection::Severity)
        } else if !rules.is_empty()
            && !rules.iter().any(|pattern| pattern.matches(&finding.rule, &finding.reason))
        {
            Some(Objection::Rule)
        } else {
            let Some(labels) = &finding.labels else { return Some(Objection::Unlabelled) };
            self.objection_to_job(finding.namespace.as_ref(), finding.job.as_ref(), labels)
        }
    }

    pub(super) fn objection_to_job(
        &self,
        namespace: Option<&Name>,
        id: Option<&Name>,
        RoutingLabels { receivers: picked, meta }: &RoutingLabels,
    ) -> Option<Objection> {
        let Selectors { namespace: namespaces, job: jobs, job_meta, picking, .. } = &self.selectors;
        match picking {
            Picking::Optional | Picking::Required if !picked.is_empty() => {
                (!picked.contains(&self.name)).then_some(Objection::PickedOthers)
            }
            Picking::Required => Some(Objection::NotPicked),
            _ if !allows(namespaces, namespace.map(|name| &**name)) => Some(Objection::Namespace),
            _ if !allows(jobs, id.map(|id| &**id)) => Some(Objection::Job),
            _ => (!allows_meta(job_meta, Some(meta))).then_some(Objection::Meta),
        }
    }
}
