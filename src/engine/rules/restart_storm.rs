//! Many jobs restarting together, and what they have in common.

use std::collections::BTreeMap;

use super::advice::{look, look_at_node, node_page};
use super::unexpected_restart::severity;
use super::{Draft, Judge, only_node, wording};
use crate::engine::findings::{Links, Tag};
use crate::engine::state::{CauseKind, Restart};
use crate::engine::tuning::Level;
use crate::engine::{Engine, Subject};
use crate::model::text::{counted, listed};
use crate::model::{Elapsed, JobKey, Rule, Severity, Time, Trigger};

const JOBS_SHOWN: usize = 5;

#[derive(Clone, Copy)]
struct Moment<'a> {
    at: Time,
    job: &'a JobKey,
    restart: &'a Restart,
    noticed_at: Time,
}

pub fn judge(judge: &mut Judge<'_>, engine: &Engine) {
    let mut by_cause: BTreeMap<CauseKind, Vec<Moment<'_>>> = BTreeMap::new();
    for moment in moments(engine) {
        by_cause.entry(moment.restart.cause.kind()).or_default().push(moment);
    }
    // One storm per cause, so that one of routine rotations never hides one of crashes.
    let mut rest = Vec::new();
    for (cause, moments) in by_cause {
        // A mixed storm goes on when one cause in it grows into a storm of its own.
        let is_mixed = judge.open(Rule::RestartStorm).any(|finding| &*finding.reason == "mixed");
        if !fire_if_storm(judge, cause.into(), moments.clone()) || is_mixed {
            rest.extend(
                moments.into_iter().filter(|moment| severity(moment.restart) > Severity::Info),
            );
        }
    }
    fire_if_storm(judge, "mixed", rest);
}

fn moments(engine: &Engine) -> Vec<Moment<'_>> {
    let mut moments = Vec::new();
    for (job, episodes) in engine.episodes.iter() {
        // Loops that began apart would otherwise make a storm of themselves for ever.
        let is_looping = engine
            .findings
            .of(&Subject::Job(job.clone()))
            .any(|finding| finding.rule == Rule::CrashLoop);
        for episode in episodes.restarts.values() {
            let noticed_at = episode.newest_noticed_at();
            let start = episode.events().next().map(|restart| (episode.started_at, restart));
            let later = episode
                .events()
                .skip(1)
                .filter(|_| !is_looping)
                .map(|restart| (restart.at, restart));
            moments.extend(start.into_iter().chain(later).map(|(at, restart)| Moment {
                at,
                job,
                restart,
                noticed_at,
            }));
        }
    }
    moments.retain(|Moment { job, restart, .. }| {
        let target = engine.cluster.target(Some(job), Some(&restart.place.node));
        engine.settings.tuning.level(target, Rule::RestartStorm, restart.cause.kind().into())
            != Level::Off
    });
    moments
}

/// The first moment of each job that restarted within one window of enough others.
fn members<'a>(judge: &Judge<'_>, mut moments: Vec<Moment<'a>>) -> Vec<Moment<'a>> {
    moments.sort_by_key(|moment| moment.at);
    let mut members = BTreeMap::new();
    let mut in_window = BTreeMap::<&JobKey, u32>::new();
    let (mut start, mut taken) = (0, 0);
    for (end, moment) in moments.iter().enumerate() {
        *in_window.entry(moment.job).or_default() += 1;
        while moments[start].at + judge.thresholds.restart_storm_window < moment.at {
            let job = moments[start].job;
            if let Some(count @ 2..) = in_window.remove(job) {
                in_window.insert(job, count - 1);
            }
            start += 1;
        }
        if in_window.len() >= judge.thresholds.restart_storm_jobs as usize {
            for member in &moments[start.max(taken)..=end] {
                members.entry(member.job).or_insert(*member);
            }
            taken = end + 1;
        }
    }
    let mut members: Vec<_> = members.into_values().collect();
    members.sort_by_key(|moment| moment.at);
    members
}

fn fire_if_storm(judge: &mut Judge<'_>, reason: &'static str, moments: Vec<Moment<'_>>) -> bool {
    let members = members(judge, moments);
    let (Some(first), Some(last)) = (members.first(), members.last()) else { return false };
    let node = only_node(members.iter().map(|member| &member.restart.place.node));
    let trigger_of =
        |member: &Moment<'_>| member.restart.trigger.as_ref().map(|trigger| trigger.kind);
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
    let shared =
        if shared.is_empty() { "no cause, node or trigger".into() } else { shared.join(" and ") };
    let evidence = members.iter().take(JOBS_SHOWN).map(|Moment { at, job, restart, .. }| {
        let (group, node) =
            (wording::group(job, &restart.place.group), judge.node_name(&restart.place.node));
        format!("{at}: {group} on {node} restarted {}", wording::cause(&restart.cause))
    });

    let last_noticed_at = members.iter().map(|member| member.noticed_at).fold(first.at, Time::max);
    let mut links = Links::of_event(last_noticed_at + judge.thresholds.event_quiet);
    links.seeks.extend(node.clone().map(Tag::Node));
    for Moment { job, restart, .. } in &members {
        links.offers.push(Tag::Storm((*job).clone(), restart.cause.kind().into()));
        links
            .offers
            .extend(restart.cause.is_failure().then(|| Tag::group(job, &restart.place.group)));
    }
    let severity = members.iter().map(|member| severity(member.restart)).max();
    if severity > Some(Severity::Info) {
        links.share(Tag::Storms);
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
        ),
        started_at: first.at,
        evidence: evidence.collect(),
        steps: node.iter().map(look_at_node).chain([look]).collect(),
        path: node.as_ref().map_or("jobs".into(), node_page),
        node,
        links,
        ..Draft::default()
    };
    judge.fire(Rule::RestartStorm, &[reason], draft);
    true
}
