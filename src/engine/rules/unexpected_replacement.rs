//! An allocation that was replaced or evicted though its group's spec did not change.

use super::advice::{allocation_page, look, look_at_node, node_command};
use super::{Draft, Judge, only_node, ways_out, wording};
use crate::engine::episodes::{Episode, JobEpisodes};
use crate::engine::findings::{Links, Tag};
use crate::engine::state::{Replacement, ReplacementCause, Trouble};
use crate::model::text::counted;
use crate::model::{JobKey, Rule, Step, Trigger};

const REPLACEMENTS_SHOWN: usize = 5;

pub fn judge(judge: &mut Judge<'_>, key: &JobKey, episodes: &JobEpisodes) {
    for (group, episode) in &episodes.replacements {
        judge.recheck_at(episode.oldest_noticed_at() + judge.thresholds.event_quiet);
        let is_on = |event: &&Replacement| {
            judge.is_on(Rule::UnexpectedReplacement, event.cause.kind().into(), &event.place.node)
        };
        let replacements: Vec<&Replacement> = episode.events().filter(is_on).collect();
        let Some(newest) = replacements.last() else { continue };
        let draft = explain(judge, key, episode, &replacements, newest);
        judge.fire(Rule::UnexpectedReplacement, &[group], draft);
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
    let mut summary = format!(
        "{}: an allocation {}",
        wording::group(key, &place.group),
        what_happened(judge, newest)
    );
    if episode.total > 1 {
        summary += &format!(
            " ({} in {})",
            counted(episode.total, "allocation"),
            judge.since(episode.started_at)
        );
    }
    let evidence = replacements.iter().rev().take(REPLACEMENTS_SHOWN).map(|replacement| {
        let Replacement { place, at, next, .. } = replacement;
        let child = if place.job == *key { String::new() } else { format!(" of {}", place.job.id) };
        let next = next
            .as_ref()
            .map(|next| format!("; {} took its place", next.short()))
            .unwrap_or_default();
        format!(
            "{at}: allocation {}{child} {}{next}",
            place.allocation.short(),
            what_happened(judge, replacement)
        )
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
        links: Links::of_event(episode.newest_noticed_at() + judge.thresholds.event_quiet),
        ..Draft::default()
    };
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
                "Nomad does this when the node no longer meets the group's constraints or has no room for it".into(),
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
