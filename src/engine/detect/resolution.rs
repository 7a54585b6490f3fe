//! Why a finding ended, or eased. It has recovered only if the work is seen to be well.

use super::rules::job_degraded::is_down;
use super::tuning::{EVENT_QUIET, Level, Target};
use super::{Detector, Open, Rule, Subject};
use crate::engine::state::{Cluster, DeploymentState, Health, Job};
use crate::model::{FindingData, ImpairmentKind, JobKey, JobKind, NodeStatus, Resolution, Time};

impl Detector {
    /// `next` is what the finding has become, if it is still open and less severe. `told` is what its
    /// rule says, if anything.
    pub(super) fn resolution(
        &self,
        open: &Open,
        next: Option<&FindingData>,
        told: Option<Resolution>,
        cluster: &Cluster,
        now: Time,
    ) -> Resolution {
        let Open { rule, subject, finding, .. } = open;
        let family = subject.job().map(JobKey::family);
        let target = Target::new(cluster, family.as_ref(), subject.node());
        let tuning = &self.settings.tuning;
        if family.as_ref().is_some_and(|job| !cluster.watches(&job.namespace)) {
            return Resolution::Unwatched;
        }
        let is_still_lost =
            finding.started_at < self.began_at || !cluster.lost_namespaces.is_empty();
        let seen = match subject {
            _ if let Some(told) = told => told,
            _ if *rule == Rule::HookFailed => Resolution::Expired,
            Subject::Watchdog
                if *finding.reason == *<&str>::from(ImpairmentKind::NamespaceLost)
                    && is_still_lost =>
            {
                Resolution::Unwatched
            }
            Subject::Watchdog => {
                match finding.labels.as_ref().and_then(|it| it.about_receiver.as_ref()) {
                    Some(it) if !self.working_receivers.contains(it) => Resolution::Expired,
                    _ => Resolution::Recovered,
                }
            }
            Subject::Servers | Subject::Storms => Resolution::Expired,
            Subject::Node(_) if !self.settings.owns_nodes => Resolution::Unwatched,
            Subject::Node(id) => match cluster.node(id).map(|node| node.status) {
                Some(NodeStatus::Ready) if &*finding.reason == "flapping" => Resolution::Expired,
                Some(NodeStatus::Ready) => Resolution::Recovered,
                _ => Resolution::Gone,
            },
            Subject::Job(key) | Subject::Allocations(key) => {
                let Some(job) = cluster.job(key).filter(|job| is_wanted(job, finding)) else {
                    return Resolution::Gone;
                };
                let recovery = |at| {
                    self.recoveries.of(
                        key,
                        finding.group.as_ref()?,
                        at - tuning.thresholds(target).get(EVENT_QUIET),
                    )
                };
                match open.ends_at() {
                    Some(at) if at > now => recovery(at).unwrap_or(Resolution::Expired),
                    Some(_) => Resolution::Expired,
                    None if works(*rule, job, finding, next)
                        && !fails_checks(cluster, job, finding, now) =>
                    {
                        Resolution::Recovered
                    }
                    // Its definition could not be fetched.
                    None if job.spec().is_none() && !key.is_child() => Resolution::Unwatched,
                    None => Resolution::Gone,
                }
            }
        };
        // A shortage that has ended can be seen to have, whatever else has changed.
        let is_certain =
            matches!(rule, Rule::JobDegraded | Rule::BatchFailed) && seen == Resolution::Recovered;
        let is_retuned = tuning.level(target, *rule, &finding.reason) == Level::Off
            || next.is_some_and(|next| next.reason == finding.reason && open.ends_at().is_none())
            || open.thresholds.is_some_and(|it| it != rule.fingerprint(&tuning.thresholds(target)));
        if is_retuned && !is_certain { Resolution::Unwatched } else { seen }
    }
}

/// Whether the finding's group runs, and all that is known of its checks is that they fail.
fn fails_checks(cluster: &Cluster, job: &Job, finding: &FindingData, now: Time) -> bool {
    let group = job.checked_groups().find(|(name, ..)| Some(*name) == finding.group.as_ref());
    group.is_some_and(|(_, spec, group)| {
        let mut all = group.running().map(|it| cluster.health(spec, it, now));
        all.clone().any(|it| matches!(it, Health::Failing(_)))
            && !all.any(|it| matches!(it, Health::Passing))
    })
}

fn is_wanted(job: &Job, finding: &FindingData) -> bool {
    job.definition.is_some()
        && finding.group.as_ref().map_or(!job.is_stopped(), |it| wants(job, it))
}

/// Whether the job still asks for the group.
pub fn wants(job: &Job, group: &str) -> bool {
    !job.is_stopped()
        && job.spec().is_none_or(|spec| spec.group(group).is_some_and(|it| it.count > 0))
}

/// Whether the group runs all that it asks for.
pub fn is_whole(job: &Job, group: &str) -> bool {
    let present = job.groups.get(group).map_or(0, |group| group.present());
    match job.kind() {
        Some(JobKind::Service) => {
            job.spec().and_then(|spec| spec.group(group)).is_some_and(|it| present >= it.count)
        }
        Some(JobKind::System) => present > 0,
        _ => true,
    }
}

fn works(rule: Rule, job: &Job, finding: &FindingData, next: Option<&FindingData>) -> bool {
    let group = finding.group.as_deref();
    match rule {
        Rule::DeploymentFailed | Rule::BatchFailed => false,
        Rule::DeploymentStalled => {
            let own = job.deployments.iter().find(|it| Some(&it.id) == finding.deployment.as_ref());
            let is_moving =
                |state| matches!(state, DeploymentState::Running { .. }) && next.is_none();
            own.is_some_and(|it| it.state == DeploymentState::Successful || is_moving(it.state))
        }
        _ if next.is_some() => {
            is_down(finding)
                && group.and_then(|it| job.groups.get(it)).is_some_and(|it| it.present() > 0)
        }
        _ => group.is_none_or(|group| is_whole(job, group)),
    }
}
