//! An allocation that was replaced or evicted though its group's spec did not change.

use super::batch_failed;
use crate::engine::detect::advice::{allocation_page, look, look_at_node, node_command};
use crate::engine::detect::episodes::{Episode, JobEpisodes};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::EVENT_QUIET;
use crate::engine::detect::{Definition, Draft, Judge, Judgement, only_node, ways_out, wording};
use crate::engine::state::{Replacement, ReplacementCause, Trouble};
use crate::model::{Evidence, JobKey, Step, Trigger, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: &["failed", "node_lost", "preempted", "no_spec_change"],
    durations: &[],
    counts: &[],
    judgement: Judgement::Episodes(judge),
};

const REPLACEMENTS_SHOWN: usize = 5;

fn judge(judge: &mut Judge<'_>, key: &JobKey, episodes: &JobEpisodes) {
    for (group, episode) in &episodes.replacements {
        judge.recheck_at(episode.oldest_noticed_at() + judge.thresholds.get(EVENT_QUIET));
        let are_retries = batch_failed::holds_back(judge, key);
        let is_on = |event: &&Replacement| {
            !are_retries && judge.is_on(event.cause.kind(), &event.place.node)
        };
        let replacements: Vec<&Replacement> = episode.events().filter(is_on).collect();
        let Some(newest) = replacements.last() else { continue };
        let draft = explain(judge, key, episode, &replacements, newest);
        judge.fire(&[group], draft);
    }
}

fn explain(
    judge: &Judge<'_>,
    key: &JobKey,
    episode: &Episode<Replacement>,
    replacements: &[&Replacement],
    newest: &Replacement,
) -> Draft {
    let place = &newest.place;
    let mut summary = sentence![
        wording::group(key, &place.group),
        ": an allocation ",
        what_happened(judge, newest)
    ];
    summary += episode.tally("allocation");
    let evidence = replacements.iter().rev().take(REPLACEMENTS_SHOWN).map(|replacement| {
        let Replacement { place, at, next, .. } = replacement;
        let child = if place.job == *key { String::new() } else { format!("of {} ", place.job.id) };
        let next = next
            .as_ref()
            .map(|next| format!("; {} took its place", next.short()))
            .unwrap_or_default();
        let what = format!("{child}{}{next}", what_happened(judge, replacement));
        Evidence::event(*at, &place.allocation, what)
    });

    let mut draft = Draft {
        reason: newest.cause.kind().into(),
        group: Some(place.group.clone()),
        node: only_node(replacements.iter().map(|replacement| &replacement.place.node)),
        summary,
        started_at: episode.started_at,
        evidence: evidence.collect(),
        steps: vec![look("alloc status", key, &[&place.allocation])],
        path: allocation_page(&place.allocation),
        links: Links::of_event(episode.newest_noticed_at() + judge.thresholds.get(EVENT_QUIET)),
        ..Draft::default()
    };
    draft
        .links
        .seeks
        .extend(batch_failed::is_batch(judge.cluster, key).then(|| Tag::Runs(key.clone())));
    match &newest.cause {
        ReplacementCause::Failed { trouble } => {
            draft.links.share(Tag::group(key, &place.group));
            if let Some(Trouble::Failed { task, cause }) = trouble {
                draft.task = Some(task.clone());
                draft.steps.extend(ways_out::logs(judge, place, task, cause));
            }
        }
        ReplacementCause::NodeLost { .. } => {
            draft.links.share(Tag::Node(place.node.clone()));
            draft.steps.insert(0, look_at_node(&place.node));
        }
        ReplacementCause::Preempted { by_job: Some(job), .. } => {
            draft.steps.push(look("job status", job, &[&job.id]));
        }
        ReplacementCause::NoSpecChange { change } => {
            let is_scale = change.as_ref().is_some_and(|change| change.is_scale_only());
            draft.links.share(Tag::Respec(key.clone()));
            draft.trigger = Some(if is_scale { Trigger::Scale } else { Trigger::JobUpdate });
            draft.evidence.push(
                Evidence::note("Nomad does this when the node no longer meets the group's constraints or has no room for it"),
            );
            draft.steps.push(Step::look(node_command("status -verbose", &place.node)));
            draft.steps.push(look("job history -p", key, &[&place.job.id]));
        }
        _ => {}
    }
    draft
}

fn what_happened(judge: &Judge<'_>, replacement: &Replacement) -> String {
    let node = judge.node_name(&replacement.place.node);
    match &replacement.cause {
        ReplacementCause::Failed { trouble: Some(trouble) } => {
            format!("on {node} was replaced: {}", wording::trouble(trouble))
        }
        ReplacementCause::Failed { trouble: None } => format!("on {node} failed and was replaced"),
        ReplacementCause::NodeLost { disconnected: false } => {
            format!("was lost when node {node} went down")
        }
        ReplacementCause::NodeLost { disconnected: true } => {
            format!("was replaced while node {node} was disconnected")
        }
        ReplacementCause::Preempted { by_job: Some(job), .. } => {
            format!("was evicted from {node} to make room for job {}", wording::job(job))
        }
        ReplacementCause::Preempted { .. } => {
            format!("was evicted from {node} to make room for a job of higher priority")
        }
        ReplacementCause::NoSpecChange { change: Some(change) } => {
            format!(
                "on {node} was replaced after {}, though its own spec did not change",
                wording::change(change)
            )
        }
        _ => format!("on {node} was replaced though its spec did not change"),
    }
}
