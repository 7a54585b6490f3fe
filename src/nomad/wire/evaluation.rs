//! An evaluation, which events and lists describe alike.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Reduced, Text, Wire, count};
use crate::model::text::truncate;
use crate::model::{EvaluationReport, EvaluationTrigger, JobKey, Object, PlacementFailure, Time};

const LONGEST_CAUSE: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation<'a> {
    #[serde(borrow, rename = "ID")]
    id: Text<'a>,
    namespace: Text<'a>,
    #[serde(rename = "JobID")]
    job_id: Text<'a>,
    #[serde(default)]
    status: Text<'a>,
    #[serde(default)]
    triggered_by: Text<'a>,
    #[serde(rename = "FailedTGAllocs")]
    failures: Option<BTreeMap<Text<'a>, Metrics>>,
    #[serde(default)]
    create_index: u64,
    #[serde(default)]
    modify_index: u64,
    #[serde(default)]
    create_time: i64,
    #[serde(default)]
    modify_time: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Metrics {
    nodes_evaluated: i64,
    constraint_filtered: Option<BTreeMap<String, i64>>,
    dimension_exhausted: Option<BTreeMap<String, i64>>,
    quota_exhausted: Option<Vec<String>>,
}

impl Wire for Evaluation<'_> {
    fn reduce(self) -> Reduced {
        let causes = |causes: Option<BTreeMap<String, i64>>| {
            let cause = |(cause, nodes): (String, i64)| {
                (truncate(&cause, LONGEST_CAUSE).into_owned(), count(nodes))
            };
            causes.into_iter().flatten().map(cause).collect()
        };
        let failure = |metrics: Metrics| PlacementFailure {
            nodes_evaluated: count(metrics.nodes_evaluated),
            constraints: causes(metrics.constraint_filtered),
            exhausted: causes(metrics.dimension_exhausted),
            quotas: metrics.quota_exhausted.unwrap_or_default(),
        };
        // A cancelled evaluation repeats a failure that a later one has overtaken.
        let failures = self.failures.filter(|_| &*self.status != "canceled").unwrap_or_default();
        let report = EvaluationReport {
            id: (*self.id).into(),
            job: JobKey::new(&self.namespace, &self.job_id),
            trigger: match &*self.triggered_by {
                "job-scaling" => EvaluationTrigger::Scaling,
                "alloc-stop" => EvaluationTrigger::AllocationStop,
                "job-deregister" => EvaluationTrigger::Deregistration,
                "node-drain" => EvaluationTrigger::NodeDrain,
                _ => EvaluationTrigger::Other,
            },
            failures: failures
                .into_iter()
                .map(|(group, metrics)| ((*group).into(), failure(metrics)))
                .collect(),
            create_index: self.create_index,
            created_at: Time::from_unix_nanos(self.create_time).unwrap_or_default(),
        };
        let modified_at = Time::from_unix_nanos(self.modify_time);
        Reduced { object: Object::Evaluation(report), modify_index: self.modify_index, modified_at }
    }
}
