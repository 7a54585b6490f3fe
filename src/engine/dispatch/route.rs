//! Which findings a receiver gets, and how often.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::detect::tuning::RulePattern;
use crate::engine::detect::tuning::selector::{Patterns, allows, allows_job, allows_meta};
use crate::model::{FindingData, Name, RoutingLabels, Severity};

#[derive(Clone, Debug)]
pub struct Route {
    /// The name by which a job's meta picks it.
    pub name: Name,
    /// Its name in the ledger and in metrics: one for each address of a receiver that has several.
    pub key: Name,
    pub class: ReceiverClass,
    /// A hash of where it sends, by which it is known under another name. Empty if unknown.
    pub destination: Name,
    pub min_severity: Severity,
    pub selectors: Selectors,
    pub group_wait: Duration,
    pub repeat_interval: Option<Duration>,
    /// Incidents per minute, beyond which new ones go into a digest.
    pub rate_limit: Option<u32>,
    /// Incidents per message.
    pub batch_size: usize,
    pub takes_changes: bool,
    pub takes_attachments: bool,
}

/// What a receiver does with what it is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReceiverClass {
    /// People read each message. It can drop no repeat, and keeps nothing open.
    Chat,
    /// It alerts people, and keeps an alert open under its key.
    Pager,
    /// It keeps an alert open for as long as that is refreshed.
    Expiring,
    /// A program of the operator's, which hears of every change.
    #[default]
    Program,
}

impl ReceiverClass {
    pub fn is_read_by_people(self) -> bool {
        matches!(self, Self::Chat | Self::Pager)
    }

    /// It is known to drop repeats, and the end of what it does not have.
    pub fn keeps_alerts(self) -> bool {
        matches!(self, Self::Pager | Self::Expiring)
    }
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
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
    Itself,
}

impl Route {
    /// It takes everything, at once, one incident to a message.
    pub fn new(key: Name) -> Self {
        Self {
            name: key.clone(),
            key,
            class: ReceiverClass::default(),
            destination: Name::default(),
            min_severity: Severity::Info,
            selectors: Selectors::default(),
            group_wait: Duration::ZERO,
            repeat_interval: None,
            rate_limit: None,
            batch_size: 1,
            takes_changes: false,
            takes_attachments: true,
        }
    }

    /// Its key once it is no longer configured, and only has alerts to end.
    pub fn former_key(&self) -> Name {
        match self.key.contains("#former") {
            true => self.key.clone(),
            false => format!(
                "{}#former{}",
                self.key,
                self.destination.chars().take(6).collect::<String>()
            )
            .into(),
        }
    }

    pub(super) fn objection(&self, finding: &FindingData) -> Option<Objection> {
        let is_slight = finding.severity < self.min_severity;
        is_slight.then_some(Objection::Severity).or_else(|| self.objection_to_subject(finding))
    }

    /// Without one, the receiver may see the finding as part of an incident that is severe enough.
    pub(super) fn objection_to_subject(&self, finding: &FindingData) -> Option<Objection> {
        let rules = &self.selectors.rules;
        if !rules.is_empty()
            && !rules.iter().any(|pattern| pattern.matches(&finding.rule, &finding.reason))
        {
            Some(Objection::Rule)
        } else {
            let Some(labels) = &finding.labels else { return Some(Objection::Unlabelled) };
            if labels.about_receiver.as_ref() == Some(&self.key) {
                return Some(Objection::Itself);
            }
            self.objection_to_job(finding.namespace.as_ref(), finding.job.as_ref(), labels)
        }
    }

    pub(super) fn objection_to_job(
        &self,
        namespace: Option<&Name>,
        id: Option<&Name>,
        RoutingLabels { receivers: picked, meta, .. }: &RoutingLabels,
    ) -> Option<Objection> {
        let Selectors { namespace: namespaces, job: jobs, job_meta, picking, .. } = &self.selectors;
        match picking {
            Picking::Optional | Picking::Required if !picked.is_empty() => {
                (!picked.contains(&self.name)).then_some(Objection::PickedOthers)
            }
            Picking::Required => Some(Objection::NotPicked),
            _ if !allows(namespaces, namespace.map(|name| &**name)) => Some(Objection::Namespace),
            _ if !allows_job(jobs, namespace.zip(id).map(|(it, id)| (&**it, &**id))) => {
                Some(Objection::Job)
            }
            _ => (!allows_meta(job_meta, Some(meta))).then_some(Objection::Meta),
        }
    }
}
