//! Everything that can forbid an action that would do no harm in itself.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Attempt, Mode, Progress, Remediation, Situation};
use crate::engine::detect::rules::restart_storm::is_more_than_routine;
use crate::engine::detect::tuning::Target;
use crate::engine::state::Cluster;
use crate::model::{Action, ActionKind, ActionObject, FindingData, Time};

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
/// This many nodes lost within this long are a mass loss.
const MASS_LOSS: (usize, Duration) = (2, Duration::from_mins(30));

impl Remediation {
    /// Why the action may not be taken now. The text holds no running count or time, since a
    /// refusal is recorded again whenever it reads differently.
    pub(super) fn forbids(
        &self,
        action: &Action,
        finding: &FindingData,
        situation: Situation<'_>,
    ) -> Option<String> {
        self.is_not_allowed(action, situation.cluster).or_else(|| {
            self.is_no_time_to_act(finding, situation)
                .or_else(|| self.exceeds_limits(action, situation.now))
                .map(Into::into)
        })
    }

    fn is_not_allowed(&self, action: &Action, cluster: &Cluster) -> Option<String> {
        let policy = &self.policy;
        let (is_selected, why_not) = match &action.object {
            ActionObject::Job(key) => {
                let is_listed = policy.jobs.iter().any(|it| it.matches(key));
                match Target::new(cluster, Some(key), None).meta().and_then(|meta| meta.remediation)
                {
                    Some(false) => (false, "the job opts out"),
                    opt_in => (
                        is_listed || (policy.allow_opt_in && opt_in.is_some()),
                        "the job is not in remediation.jobs",
                    ),
                }
            }
            ActionObject::Node(id) => (
                cluster
                    .node(id)
                    .is_some_and(|node| policy.nodes.iter().any(|it| it.matches(&node.name))),
                "the node is not in remediation.nodes",
            ),
        };
        if policy.mode == Mode::Off {
            Some("remediation.mode is off".into())
        } else if !is_selected {
            Some(why_not.into())
        } else {
            (!policy.actions.contains(&action.kind))
                .then(|| format!("{} is not in remediation.actions", action.kind))
        }
    }

    fn is_no_time_to_act(
        &self,
        finding: &FindingData,
        situation: Situation<'_>,
    ) -> Option<&'static str> {
        let Situation { cluster, detector, silences, now } = situation;
        let is_storm = || {
            self.storm_until > now
                || detector.findings.iter().any(|it| is_more_than_routine(&it.finding))
        };
        let lost_nodes = cluster.nodes().values().filter(|node| {
            let was_in_service = node.report.eligible || !node.losses.is_empty();
            node.report.is_out_of_touch()
                && was_in_service
                && node.outages.last().is_some_and(|&at| at + MASS_LOSS.1 > now)
        });
        if self.memory.halt.is_some() {
            Some("remediation is halted")
        } else if !cluster.visibility.is_clear() {
            Some("the watchdog cannot see Nomad")
        } else if finding.silenced_by.is_some() || silences.matching(finding).is_some() {
            Some("the finding is silenced")
        } else if is_storm() {
            Some("a restart storm is under way")
        } else {
            (lost_nodes.count() >= MASS_LOSS.0).then_some("several nodes have just been lost")
        }
    }

    fn exceeds_limits(&self, action: &Action, now: Time) -> Option<&'static str> {
        let policy = &self.policy;
        let within =
            |period: Duration| self.attempts().filter(move |attempt| attempt.at + period > now);
        let is_same_object = |attempt: &&Attempt| attempt.action.object == action.object;
        let (same_case, other_cases): (Vec<_>, Vec<_>) = self
            .attempts()
            .filter(is_same_object)
            .partition(|attempt| attempt.action.case == action.case);
        // Only a canary that did not help has a next step. Any other failure needs a person.
        let has_given_up = same_case.iter().any(|attempt| match attempt.progress {
            Progress::Failed => attempt.action.kind != ActionKind::ReplaceCanary,
            progress => progress == Progress::Refused,
        });
        let cases_today: BTreeSet<&str> = other_cases
            .iter()
            .filter(|attempt| attempt.at + DAY > now)
            .map(|attempt| &*attempt.action.case)
            .collect();

        if has_given_up || same_case.iter().any(|attempt| attempt.action.kind == action.kind) {
            Some("it has been tried already, and a person has to take over")
        } else if other_cases.iter().any(|attempt| attempt.at + policy.cooldown.0 > now) {
            Some("the last attempt was less than remediation.cooldown ago")
        } else if cases_today.len() >= policy.attempts_per_day.get() as usize {
            Some("remediation.attempts_per_day has been reached")
        } else {
            (within(HOUR).count() >= policy.actions_per_hour.get() as usize)
                .then_some("remediation.actions_per_hour has been reached")
        }
    }
}
