//! What happened during a deployment, and Nomad will not remember.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::detect::{Rule, wording};
use crate::engine::state::Restart;
use crate::model::text::truncate;
use crate::model::{Decision, Finding, FindingId, Id, Name, SpanEvent, Time};

const LONGEST_TEXT: usize = 400;
const SUMMARY: &str = "nomad_watchdog.summary";

/// Stored in the ledger as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceEvent {
    pub at: Time,
    pub kind: TraceEventKind,
    pub finding: Option<FindingId>,
    /// Where it happened: a group, and one of its allocations.
    pub place: Option<(Name, Id)>,
    attributes: BTreeMap<Name, Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TraceEventKind {
    Restart,
    Pause,
    Resume,
    Stall,
    Finding,
    FindingResolved,
    Remediation,
}

impl TraceEvent {
    pub fn new(at: Time, kind: TraceEventKind) -> Self {
        Self { at, kind, finding: None, place: None, attributes: BTreeMap::new() }
    }

    pub fn restart(restart: &Restart) -> Self {
        let Restart { place, task, cause, count, at, .. } = restart;
        let place = Some((place.group.clone(), place.allocation.clone()));
        let times = if *count > 1 { format!(" {count} times") } else { String::new() };
        Self { place, ..Self::new(*at, TraceEventKind::Restart) }
            .with("nomad.task.name", task)
            .with("nomad_watchdog.cause", cause.kind().into())
            .with(SUMMARY, &format!("task {task} restarted{times} {}", wording::cause(cause)))
    }

    pub fn finding(finding: &Finding) -> Self {
        let kind = match (finding.is_firing(), finding.rule == Rule::DeploymentStalled) {
            (false, _) => TraceEventKind::FindingResolved,
            (true, true) => TraceEventKind::Stall,
            (true, false) => TraceEventKind::Finding,
        };
        let at = finding.resolved_at.unwrap_or(finding.started_at);
        Self { finding: Some(finding.id.clone()), ..Self::new(at, kind) }
            .with("nomad_watchdog.rule", &finding.rule)
            .with("nomad_watchdog.reason", &finding.reason)
            .with("nomad_watchdog.severity", finding.severity.into())
            .with(SUMMARY, &finding.summary)
    }

    pub fn decision(decision: &Decision) -> Self {
        let finding = Some(decision.finding.clone());
        Self { finding, ..Self::new(decision.at, TraceEventKind::Remediation) }
            .with("nomad_watchdog.action", decision.action.into())
            .with("nomad_watchdog.outcome", decision.outcome.into())
            .with(SUMMARY, &decision.summary)
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.attributes.insert(key.into(), truncate(value, LONGEST_TEXT).into());
        self
    }

    pub fn is_stall(&self) -> bool {
        self.kind == TraceEventKind::Stall
    }

    pub fn summary(&self) -> Option<String> {
        self.attributes.get(SUMMARY).map(ToString::to_string)
    }

    pub fn to_span_event(&self) -> SpanEvent {
        let finding = self.finding.iter().map(|id| ("nomad_watchdog.finding.id", id.to_string()));
        let allocation = self.place.iter().map(|(_, id)| ("nomad.allocation.id", id.to_string()));
        let mut attributes = self.attributes.clone();
        attributes.extend(finding.chain(allocation).map(|(key, id)| (key.into(), id.into())));
        SpanEvent { at: self.at, name: <&str>::from(self.kind).into(), attributes }
    }
}
