//! An evaluation, which events and lists describe alike.

use std::collections::BTreeMap;

use super::json::{Optional, Text, wire_struct};
use super::names::{job_key, name};
use super::{Malformed, Reduced, Wire, count, required, time};
use crate::model::text::{redact, truncate};
use crate::model::{EvaluationReport, EvaluationTrigger, Object, PlacementFailure, Time};

const LONGEST_CAUSE: usize = 200;

wire_struct! {
    pub struct Evaluation<'a> {
        "ID" => id: Text<'a>,
        "Namespace" => namespace: Text<'a>,
        "JobID" => job_id: Text<'a>,
        "Status" => status: Text<'a>,
        "TriggeredBy" => triggered_by: Text<'a>,
        "Wait" => wait: Optional<i64>,
        "WaitUntil" => wait_until: Optional<Text<'a>>,
        "FailedTGAllocs" => failures: BTreeMap<Text<'a>, Optional<Metrics<'a>>>,
        "CreateIndex" => create_index: u64,
        "ModifyIndex" => modify_index: u64,
        "CreateTime" => create_time: i64,
        "ModifyTime" => modify_time: i64,
    }
}

wire_struct! {
    struct Metrics<'a> {
        "NodesEvaluated" => nodes_evaluated: i64,
        "ConstraintFiltered" => constraint_filtered: BTreeMap<Text<'a>, i64>,
        "DimensionExhausted" => dimension_exhausted: BTreeMap<Text<'a>, i64>,
        "QuotaExhausted" => quota_exhausted: Vec<Text<'a>>,
    }
}

impl<'a> Wire<'a> for Evaluation<'a> {
    fn reduce(&self) -> Result<Reduced, Malformed> {
        let causes = |causes: &BTreeMap<Text<'_>, i64>| {
            let cause = |(cause, &nodes): (&Text<'_>, &i64)| {
                (truncate(&redact(cause), LONGEST_CAUSE).into_owned(), count(nodes))
            };
            causes.iter().map(cause).collect()
        };
        let failure = |metrics: &Metrics<'_>| PlacementFailure {
            nodes_evaluated: count(metrics.nodes_evaluated),
            constraints: causes(&metrics.constraint_filtered),
            exhausted: causes(&metrics.dimension_exhausted),
            quotas: metrics.quota_exhausted.iter().map(|quota| quota.to_string()).collect(),
        };
        // A cancelled evaluation repeats a failure that a later one has overtaken.
        let failures = self.failures.iter().filter(|_| &*self.status != "canceled");
        let report = EvaluationReport {
            id: required("ID", &self.id)?.into(),
            job: job_key(required("Namespace", &self.namespace)?, required("JobID", &self.job_id)?),
            trigger: match &*self.triggered_by {
                "job-scaling" => EvaluationTrigger::Scaling,
                "alloc-stop" => EvaluationTrigger::AllocationStop,
                "job-deregister" => EvaluationTrigger::Deregistration,
                "node-drain" => EvaluationTrigger::NodeDrain,
                _ => EvaluationTrigger::Other,
            },
            is_complete: &*self.status == "complete",
            is_queued: &*self.status == "pending"
                && self.wait.0 == 0
                && time(&self.wait_until.0).is_none(),
            failures: failures.map(|(group, metrics)| (name(group), failure(&metrics.0))).collect(),
            create_index: self.create_index,
            created_at: Time::from_unix_nanos(self.create_time).unwrap_or_default(),
        };
        let modified_at = Time::from_unix_nanos(self.modify_time);
        Ok(Reduced {
            object: Object::Evaluation(report),
            modify_index: self.modify_index,
            modified_at,
        })
    }
}
