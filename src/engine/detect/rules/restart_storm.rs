//! Many jobs restarting together, and what they have in common.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::batch_failed::is_batch;
use super::unexpected_restart::{CAUSES, severity};
use crate::engine::detect::advice::{look, look_at_node, node_page};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Level;
use crate::engine::detect::tuning::{EVENT_QUIET, Threshold};
use crate::engine::detect::{Definition, Draft, Judge, Judgement, only_node, wording};
use crate::engine::detect::{Rule, Subject};
use crate::engine::state::{CauseKind, Node, Restart};
use crate::model::text::{counted, listed};
use crate::model::{Elapsed, Evidence, FindingData, JobKey, Severity, Time, Trigger};

pub const DEFINITION: Definition = Definition {
    reasons: &CAUSES,
    durations: &[RESTART_STORM_WINDOW],
    counts: &[RESTART_STORM_JOBS],
    judgement: Judgement::Storms(judge),
};
const RESTART_STORM_WINDOW: Threshold<Duration> =
    Threshold::minutes("restart_storm_window", 2).global();
const RESTART_STORM_JOBS: Threshold<u32> = Threshold::count("restart_storm_jobs", 5).global();

const JOBS_SHOWN: usize = 5;

#[derive(Clone, Copy)]
struct Occurrence<'a> {
    at: Time,
    job: &'a JobKey,
    restart: &'a Restart,
    noticed_at: Time,
}

fn judge(judge: &mut Judge<'_>) {
    let mut by_cause: BTreeMap<CauseKind, Vec<Occurrence<'_>>> = BTreeMap::new();
    for occurrence in occurrences(judge) {
        by_cause.entry(occurrence.restart.cause.kind()).or_default().push(occurrence);
    }
    // One storm per cause, so that one of routine rotations never hides one of crashes.
    let mut rest = Vec::new();
    for (cause, occurrences) in by_cause {
        // A mixed storm goes on when one cause in it grows into a storm of its own.
        let is_mixed = judge.open().any(|finding| &*finding.reason == "mixed");
        if !fire_if_storm(judge, cause.into(), occurrences.clone()) || is_mixed {
            rest.extend(
                occurrences
                    .into_iter()
                    .filter(|occurrence| severity(occurrence.restart) > Severity::Info),
            );
        }
    }
    fire_if_storm(judge, "mixed", rest);
}

pub fn is_more_than_routine(finding: &FindingData) -> bool {
    finding.rule == Rule::RestartStorm && finding.severity > Severity::Info
}

fn occurrences<'a>(judge: &Judge<'a>) -> Vec<Occurrence<'a>> {
    let mut occurrences = Vec::new();
    for (job, episodes) in judge.episodes.iter().filter(|(_, it)| !it.restarts.is_empty()) {
        // Loops that began apart would otherwise make a storm of themselves for ever.
        let is_looping =
            judge.findings_of(&Subject::Job(job.clone()), Rule::CrashLoop).next().is_some();
        for episode in episodes.restarts.values() {
            let noticed_at = episode.newest_noticed_at();
            let start = episode.events().next().map(|restart| (episode.started_at, restart));
            let later = episode
                .events()
                .skip(1)
                .filter(|_| !is_looping)
                .map(|restart| (restart.at, restart));
            occurrences.extend(start.into_iter().chain(later).map(|(at, restart)| Occurrence {
                at,
                job,
                restart,
                noticed_at,
            }));
        }
    }
    occurrences.retain(|Occurrence { job, restart, .. }| {
        !(restart.cause.is_failure() && is_batch(judge.cluster, job))
            && judge.level(Some(job), Some(&restart.place.node), restart.cause.kind().into())
                != Level::Off
    });
    occurrences
}

/// The first occurrence of each job that restarted within one window of enough others.
fn members<'a>(judge: &Judge<'_>, mut occurrences: Vec<Occurrence<'a>>) -> Vec<Occurrence<'a>> {
    occurrences.sort_by_key(|occurrence| occurrence.at);
    let mut members = BTreeMap::new();
    let mut in_window = BTreeMap::<&JobKey, u32>::new();
    let (mut start, mut taken) = (0, 0);
    for (end, occurrence) in occurrences.iter().enumerate() {
        *in_window.entry(occurrence.job).or_default() += 1;
        while occurrences[start].at + judge.thresholds.get(RESTART_STORM_WINDOW) < occurrence.at {
            let job = occurrences[start].job;
            if let Some(count @ 2..) = in_window.remove(job) {
                in_window.insert(job, count - 1);
            }
            start += 1;
        }
        if in_window.len() >= judge.thresholds.get(RESTART_STORM_JOBS) as usize {
            for member in &occurrences[start.max(taken)..=end] {
                members.entry(member.job).or_insert(*member);
            }
            taken = end + 1;
        }
    }
    let mut members: Vec<_> = members.into_values().collect();
    members.sort_by_key(|occurrence| occurrence.at);
    members
}

/// Those that have a cause in common with enough others. To restart together is not yet that.
fn related<'a>(judge: &Judge<'_>, members: &[Occurrence<'a>]) -> Vec<Occurrence<'a>> {
    let traits = |Occurrence { restart, .. }: &Occurrence<'_>| {
        let is_after_agent =
            restart.trigger.as_ref().is_some_and(|it| it.kind == Trigger::AgentRestart);
        let cause = match restart.cause.kind() {
            CauseKind::Unknown => None,
            _ if restart.cause.is_failure() => Some(wording::cause(&restart.cause)),
            kind => Some(<&str>::from(kind).into()),
        };
        // Where there is only one, to share it says nothing.
        let node = (judge.cluster.nodes().len() > 1).then(|| restart.place.node.to_string());
        [cause, node, is_after_agent.then(String::new)]
            .into_iter()
            .enumerate()
            .filter(|(_, it)| it.is_some())
    };
    let mut counts = BTreeMap::<_, u32>::new();
    members.iter().flat_map(traits).for_each(|it| *counts.entry(it).or_default() += 1);
    let enough = judge.thresholds.get(RESTART_STORM_JOBS);
    members
        .iter()
        .filter(|member| traits(member).any(|it| counts[&it] >= enough))
        .copied()
        .collect()
}

fn has_lost_its_driver(judge: &Judge<'_>, Restart { place, task, .. }: &Restart) -> bool {
    let spec = judge.cluster.spec_for(&place.job).and_then(|it| it.group(&place.group)?.task(task));
    let mut lost = judge.cluster.nodes().get(&place.node).into_iter().flat_map(Node::lost_drivers);
    spec.and_then(|it| it.driver.as_ref()).is_some_and(|own| lost.any(|it| it.name == *own))
}

fn fire_if_storm(
    judge: &mut Judge<'_>,
    reason: &'static str,
    occurrences: Vec<Occurrence<'_>>,
) -> bool {
    let members = members(judge, occurrences);
    let (Some(first), Some(last)) = (members.first(), members.last()) else { return false };
    let node = only_node(members.iter().map(|member| &member.restart.place.node));
    let trigger_of =
        |member: &Occurrence<'_>| member.restart.trigger.as_ref().map(|trigger| trigger.kind);
    let trigger = trigger_of(first)
        .filter(|&kind| members.iter().all(|member| trigger_of(member) == Some(kind)));

    let mut shared = Vec::new();
    shared.extend((reason != "mixed").then(|| format!("the cause ({reason})")));
    shared.extend(node.as_ref().map(|id| format!("the node ({})", judge.node_name(id))));
    shared.extend(trigger.map(|trigger| match trigger {
        Trigger::Scale => "a scale just before".into(),
        Trigger::JobUpdate => "a job update just before".into(),
        Trigger::AgentRestart => "an agent restart just before".into(),
    }));
    let related = related(judge, &members);
    let shared = match related.len() {
        0 => "no obvious cause".into(),
        _ if shared.is_empty() => "a cause only in part".into(),
        _ => shared.join(" and "),
    };
    let evidence =
        members.iter().take(JOBS_SHOWN).map(|Occurrence { at, job, restart, .. }| {
            let (group, node) =
                (wording::group(job, &restart.place.group), judge.node_name(&restart.place.node));
            let what = format!("of {group} on {node} restarted {}", wording::cause(&restart.cause));
            Evidence::event(*at, &restart.place.allocation, what)
        });

    let last_noticed_at = members.iter().map(|member| member.noticed_at).fold(first.at, Time::max);
    let mut links = Links::of_event(last_noticed_at + judge.thresholds.get(EVENT_QUIET));
    let nodes = BTreeSet::from_iter(members.iter().map(|member| &member.restart.place.node));
    if nodes.len() == 1 || members.iter().all(|it| has_lost_its_driver(judge, it.restart)) {
        links.seeks.extend(nodes.into_iter().cloned().map(Tag::Node));
    }
    // A new process has not seen the restarts with which an open storm began.
    let open = judge.open_within(&[reason]).map(|it| it.started_at);
    links.explains_from = Some(open.into_iter().fold(first.at, Time::min));
    for Occurrence { job, restart, .. } in &related {
        links.offers.push(Tag::Storm((*job).clone(), restart.cause.kind().into()));
        links
            .offers
            .extend(restart.cause.is_failure().then(|| Tag::group(job, &restart.place.group)));
    }
    let severity = members.iter().map(|member| severity(member.restart)).max();
    if severity > Some(Severity::Info) && related.len() == members.len() {
        // A mixed one counts the members of the others as its own.
        if reason == "mixed" { &mut links.offers } else { &mut links.seeks }.push(Tag::Storms);
    }
    let look = look("alloc status", first.job, &[&first.restart.place.allocation]);
    let draft = Draft {
        reason,
        trigger,
        severity,
        summary: format!(
            "{} restarted within {} ({}); they share {shared}",
            counted(members.len(), "job"),
            Elapsed(last.at.since(first.at).max(std::time::Duration::from_secs(1))),
            listed(members.iter().map(|member| wording::job(member.job)), JOBS_SHOWN),
        )
        .into(),
        started_at: first.at,
        evidence: evidence.collect(),
        steps: node.iter().map(look_at_node).chain([look]).collect(),
        path: node.as_ref().map_or("jobs".into(), node_page),
        node,
        links,
        ..Draft::default()
    };
    judge.fire(&[reason], draft);
    true
}
