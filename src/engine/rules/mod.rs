//! The rules. Each looks at one subject and says what is firing; the rest is clear, unless the
//! rule says that it cannot tell.

mod advice;
mod allocation_stuck;
mod crash_loop;
mod deployment_failed;
mod deployment_stalled;
mod interruption;
mod job_degraded;
mod judge;
mod node_stuck;
mod periodic_missed;
mod restart_storm;
mod shortage;
mod system_missing;
mod unexpected_replacement;
mod unexpected_restart;
mod watchdog_blind;
mod ways_out;
pub mod wording;

use std::time::Duration;

pub use self::advice::job_page;
pub use self::judge::{Conditions, Pending, REFRESH, Verdicts};
use self::judge::{Draft, Judge};
pub use self::shortage::{ended_shortages, ends_a_shortage};
pub use self::wording::describe_milestone;
use super::episodes::JobEpisodes;
use super::findings::Tag;
use super::state::{AllocationState, Job};
use super::{Engine, Subject};
use crate::model::{Id, JobKey, JobKind, Rule, Time};

pub fn judge(engine: &Engine, subject: &Subject) -> Verdicts {
    apply_all(engine, subject, Verdicts::default())
}

/// What the rules have noticed and do not report, as it has not reached a threshold.
pub fn pending(engine: &Engine, subject: &Subject) -> Vec<Pending> {
    let asking = Verdicts { pending: Some(Vec::new()), ..Verdicts::default() };
    apply_all(engine, subject, asking).pending.unwrap_or_default()
}

fn apply_all(engine: &Engine, subject: &Subject, verdicts: Verdicts) -> Verdicts {
    let family = subject.job().map(JobKey::family);
    let mut judge = Judge::new(engine, subject, family.as_ref(), verdicts);
    match subject {
        Subject::Watchdog => watchdog_blind::judge(&mut judge, &engine.sight, engine.blind_since),
        Subject::Job(key) => {
            let job = engine.cluster.job(key);
            if let Some(job) = job {
                deployment_stalled::judge(&mut judge, key, job);
                deployment_failed::judge(&mut judge, key, job);
                periodic_missed::judge(&mut judge, key, job);
            }
            if let Some(episodes) = engine.episodes.of(key) {
                judge_episodes(&mut judge, key, job.and_then(Job::version), episodes);
            }
        }
        Subject::Allocations(key) => {
            if let Some(job) = engine.cluster.job(key) {
                allocation_stuck::judge(&mut judge, key, job);
                match job.kind().filter(|_| !job.is_stopped() && engine.cluster.knows_all_of(job)) {
                    Some(JobKind::Service) => job_degraded::judge(&mut judge, key, job),
                    Some(JobKind::System) => system_missing::judge(&mut judge, key, job),
                    _ => {}
                }
            }
        }
        Subject::Node(id) => {
            if let Some(node) =
                engine.cluster.nodes().get(id).filter(|_| engine.settings.owns_nodes)
            {
                node_stuck::judge(&mut judge, node);
            }
        }
        Subject::Storms => restart_storm::judge(&mut judge, engine),
    }
    judge.verdicts
}

fn judge_episodes(
    judge: &mut Judge<'_>,
    key: &JobKey,
    version: Option<u64>,
    episodes: &JobEpisodes,
) {
    let standing = episodes.verdicts_hold_until(version, judge.now);
    if let Some(until) = standing.filter(|_| judge.verdicts.pending.is_none()) {
        let rules = [Rule::CrashLoop, Rule::UnexpectedRestart, Rule::UnexpectedReplacement];
        judge.verdicts.unknown.extend(rules);
        return judge.recheck_at(until);
    }
    crash_loop::judge(judge, key, episodes);
    unexpected_restart::judge(judge, key, episodes);
    unexpected_replacement::judge(judge, key, episodes);
    judge.verdicts.episodes_judged_under = Some(version);
}

/// The node, if all are the same one.
fn only_node<'a>(mut nodes: impl Iterator<Item = &'a Id>) -> Option<Id> {
    let first = nodes.next()?;
    nodes.all(|node| node == first).then(|| first.clone())
}

/// What could have left a group without room since `since`: a drain, or nodes that it lost.
fn capacity_tags(key: &JobKey, job: &Job, group: &str, since: Time) -> Vec<Tag> {
    const JUST_BEFORE: Duration = Duration::from_mins(1);
    let allocations = job.groups.get(group).into_iter().flat_map(|group| group.allocations());
    let lost = allocations.filter_map(|(_, allocation)| match allocation.state {
        AllocationState::Lost { at } if at + JUST_BEFORE >= since => {
            Some(Tag::Node(allocation.node.clone()))
        }
        AllocationState::Disconnected { .. } if !allocation.may_serve_unheard() => {
            Some(Tag::Node(allocation.node.clone()))
        }
        _ => None,
    });
    lost.chain([Tag::Drain(key.clone())]).collect()
}
