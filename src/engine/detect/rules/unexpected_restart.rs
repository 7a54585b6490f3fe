//! A task that restarted within its allocation though no operator asked.

use super::batch_failed;
use crate::engine::detect::advice::{allocation_page, look};
use crate::engine::detect::episodes::{Episode, JobEpisodes};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::EVENT_QUIET;
use crate::engine::detect::{Definition, Draft, Judge, Judgement, only_node, ways_out, wording};
use crate::engine::state::{Cause, Restart};
use crate::model::{Elapsed, Evidence, JobKey, Requester, Severity, Trigger, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: CAUSES.split_at(9).0,
    durations: &[],
    counts: &[],
    judgement: Judgement::Episodes(judge),
};

/// The first five are failures, and only a storm is mixed.
pub const CAUSES: [&str; 10] = [
    "crash",
    "oom",
    "health_check",
    "start_failure",
    "unknown",
    "template",
    "vault",
    "identity",
    "not_restored",
    "mixed",
];
const RESTARTS_SHOWN: usize = 5;

fn judge(judge: &mut Judge<'_>, key: &JobKey, episodes: &JobEpisodes) {
    for ((group, task), episode) in &episodes.restarts {
        judge.recheck_at(episode.oldest_noticed_at() + judge.thresholds.get(EVENT_QUIET));
        let are_retries = batch_failed::holds_back(judge, key);
        let is_on = |restart: &&Restart| {
            !(are_retries && restart.cause.is_failure())
                && judge.is_on(restart.cause.kind(), &restart.place.node)
        };
        let restarts: Vec<&Restart> = episode.events().filter(is_on).collect();
        // The newest of the worst speaks for all, so that routine does not talk over a crash.
        let weight = |restart: &&&Restart| (severity(restart), restart.cause != Cause::Unknown);
        let Some(lead) = restarts.iter().max_by_key(weight) else { continue };
        let draft = explain(judge, key, episode, &restarts, lead);
        judge.fire(&[group, task], draft);
    }
}

pub(super) fn severity(restart: &Restart) -> Severity {
    if is_rotation(restart) && restart.trigger.is_none() && restart.took_down.is_none() {
        Severity::Info
    } else {
        Severity::Warning
    }
}

/// A restart that the job itself asked for with `change_mode = "restart"`.
fn is_rotation(restart: &Restart) -> bool {
    matches!(
        restart.cause,
        Cause::Requested(Requester::Template | Requester::Vault | Requester::Identity(_))
    )
}

fn explain(
    judge: &Judge<'_>,
    key: &JobKey,
    episode: &Episode<Restart>,
    restarts: &[&Restart],
    lead: &Restart,
) -> Draft {
    let place = &lead.place;
    let mut summary = sentence![format!(
        "{}: task {} restarted {}{}",
        wording::group(key, &place.group),
        lead.task,
        wording::cause(&lead.cause),
        after_trigger(judge, lead),
    )];
    if lead.trigger.as_ref().is_some_and(|trigger| trigger.kind == Trigger::Scale) {
        summary += "; its own spec did not change";
    }
    if let Some(size) = lead.took_down.filter(|_| is_rotation(lead)) {
        summary += format!("; all {size} allocations were down at once");
    }
    summary += episode.tally("restart");

    let evidence = restarts.iter().rev().take(RESTARTS_SHOWN).map(|restart| {
        let Restart { place, at, count, .. } = restart;
        let child = if place.job == *key { String::new() } else { format!("of {} ", place.job.id) };
        let times = if *count > 1 { format!(" {count} times") } else { String::new() };
        let what = format!(
            "{child}on {} restarted{times} {}{}",
            judge.node_name(&place.node),
            wording::cause(&restart.cause),
            after_trigger(judge, restart),
        );
        Evidence::event(*at, &place.allocation, what)
    });

    let mut steps = vec![look("alloc status", key, &[&place.allocation])];
    if lead.trigger.as_ref().is_some_and(|trigger| trigger.kind != Trigger::AgentRestart) {
        steps.push(look("job history -p", key, &[&place.job.id]));
    }
    if !is_rotation(lead) {
        steps.extend(ways_out::logs(judge, place, &lead.task, &lead.cause));
    }
    let mut links =
        Links::of_event(episode.newest_noticed_at() + judge.thresholds.get(EVENT_QUIET));
    links.seeks.push(Tag::Storm(key.clone(), lead.cause.kind().into()));
    if lead.cause.is_failure() {
        links.share(Tag::group(key, &place.group));
    } else if lead.trigger.as_ref().is_some_and(|trigger| trigger.kind == Trigger::AgentRestart) {
        links.share(Tag::Node(place.node.clone()));
    }
    Draft {
        reason: lead.cause.kind().into(),
        trigger: lead.trigger.as_ref().map(|trigger| trigger.kind),
        severity: Some(severity(lead)),
        group: Some(place.group.clone()),
        task: Some(lead.task.clone()),
        node: only_node(restarts.iter().map(|restart| &restart.place.node)),
        summary,
        started_at: episode.started_at,
        evidence: evidence.collect(),
        steps,
        path: allocation_page(&place.allocation),
        links,
        ..Draft::default()
    }
}

fn after_trigger(judge: &Judge<'_>, restart: &Restart) -> String {
    let Some(trigger) = &restart.trigger else { return String::new() };
    // The cause of a failed restore already speaks of the agent.
    if restart.cause == Cause::NotRestored {
        return format!(" on {}", judge.node_name(&restart.place.node));
    }
    let event = match (trigger.kind, &trigger.change) {
        (Trigger::AgentRestart, _) => {
            format!("the agent on {} restarted", judge.node_name(&restart.place.node))
        }
        (Trigger::Scale, Some(change)) if change.is_scale_only() => wording::change(change),
        (Trigger::Scale, _) => "the job was scaled".into(),
        (Trigger::JobUpdate, Some(change)) => wording::change(change),
        (Trigger::JobUpdate, None) => "the job was updated in place".into(),
    };
    match trigger.delay.as_secs() {
        0 => format!(" right after {event}"),
        _ => format!(" {} after {event}", Elapsed(trigger.delay)),
    }
}
