//! A change script, or a poststart or poststop task, that failed.

use super::batch_failed::is_batch;
use crate::engine::detect::advice::{allocation_page, look};
use crate::engine::detect::episodes::JobEpisodes;
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::EVENT_QUIET;
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, only_node, reasons, ways_out, wording,
};
use crate::engine::state::{Hook, HookFailure};
use crate::model::text::counted;
use crate::model::{Evidence, JobKey};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[],
    counts: &[],
    judgement: Judgement::Episodes(judge),
};

reasons!(ChangeScript, Poststart, Poststop);

fn reason(hook: &Hook) -> Reason {
    match hook {
        Hook::ChangeScript(_) => Reason::ChangeScript,
        Hook::Poststart(_) => Reason::Poststart,
        Hook::Poststop(_) => Reason::Poststop,
    }
}

fn judge(judge: &mut Judge<'_>, key: &JobKey, episodes: &JobEpisodes) {
    for ((group, task), failures) in &episodes.hooks {
        let Some(last) = failures.last() else { continue };
        // Its restarts, or the failure of its run, have said it already.
        let has_restarts =
            last.retried_at.is_some_and(|at| at + judge.thresholds.get(EVENT_QUIET) > last.at);
        let is_told = match last.hook {
            Hook::ChangeScript(_) => last.is_fatal && is_batch(judge.cluster, key),
            _ => has_restarts || is_batch(judge.cluster, key),
        };
        if !judge.is_past(last.at + judge.thresholds.get(EVENT_QUIET)) && !is_told {
            let draft = explain(judge, key, failures, last);
            judge.fire(&[group, task], draft);
        }
    }
}

fn what(HookFailure { task, hook, is_fatal, .. }: &HookFailure) -> String {
    match hook {
        Hook::ChangeScript(error) => {
            let then = if *is_fatal {
                "Nomad killed the task"
            } else {
                "the task may be running on its old configuration"
            };
            format!("a change script of task {task} failed ({error}), and {then}")
        }
        Hook::Poststart(cause) => format!("poststart task {task} failed {}", wording::cause(cause)),
        Hook::Poststop(cause) => format!("poststop task {task} failed {}", wording::cause(cause)),
    }
}

fn explain(judge: &Judge<'_>, key: &JobKey, failures: &[HookFailure], last: &HookFailure) -> Draft {
    let HookFailure { place, task, hook, at, is_fatal, .. } = last;
    let mut summary = format!("{}: {}", wording::group(key, &place.group), what(last));
    if failures.len() > 1 {
        summary += &format!(" (the last of {} or more)", counted(failures.len(), "failure"));
    }
    let evidence = failures.iter().rev().map(|it| {
        let what = format!("on {}: {}", judge.node_name(&it.place.node), what(it));
        Evidence::event(it.at, &it.place.allocation, what)
    });
    let mut steps = vec![look("alloc status", key, &[&place.allocation])];
    if let Hook::Poststart(cause) | Hook::Poststop(cause) = hook {
        steps.extend(ways_out::logs(judge, place, task, cause));
    }
    let mut links = Links::of_event(*at + judge.thresholds.get(EVENT_QUIET));
    if *is_fatal {
        links.share(Tag::group(key, &place.group));
    }
    Draft {
        reason: reason(hook).into(),
        group: Some(place.group.clone()),
        task: Some(task.clone()),
        node: only_node(failures.iter().map(|it| &it.place.node)),
        summary: summary.into(),
        started_at: failures.first().map_or(*at, |it| it.at),
        evidence: evidence.collect(),
        steps,
        path: allocation_page(&place.allocation),
        links,
        ..Draft::default()
    }
}
