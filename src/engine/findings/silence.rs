//! Keeping findings from notifying for a while. They still exist everywhere else.

use serde::{Deserialize, Serialize};

use super::OpenFindings;
use crate::engine::tuning::selector::{Patterns, allows};
use crate::model::{Finding, Name, Time};

/// Its JSON form is the API's and the ledger's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: Name,
    pub matchers: Matchers,
    pub comment: String,
    pub created_by: Option<String>,
    pub starts_at: Time,
    pub ends_at: Time,
}

macro_rules! matchers {
    ($($field:ident),*) => {
        /// A finding must match all that are given.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Matchers {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<Patterns>,)*
        }
    };
}

matchers!(id, rule, reason, severity, namespace, job, group, task, node);

impl Matchers {
    pub fn matches(&self, finding: &Finding) -> bool {
        allows(&self.id, Some(finding.id.as_str()))
            && allows(&self.rule, Some(finding.rule.into()))
            && allows(&self.reason, Some(&finding.reason))
            && allows(&self.severity, Some(finding.severity.into()))
            && allows(&self.namespace, finding.namespace.as_deref())
            && allows(&self.job, finding.job.as_deref())
            && allows(&self.group, finding.group.as_deref())
            && allows(&self.task, finding.task.as_deref())
            && allows(&self.node, finding.node.as_deref())
    }
}

impl OpenFindings {
    pub fn silences(&self) -> &[Silence] {
        &self.silences
    }

    pub fn add_silence(&mut self, silence: Silence) {
        self.silences.push(silence);
        self.needs_folding = true;
    }

    /// Returns the silences that it removed.
    pub fn end_silences(&mut self, is_over: impl Fn(&Silence) -> bool) -> Vec<Silence> {
        let ended: Vec<Silence> =
            self.silences.extract_if(.., |silence| is_over(silence)).collect();
        self.needs_folding |= !ended.is_empty();
        ended
    }
}
