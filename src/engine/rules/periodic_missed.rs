//! A periodic job whose launches pass with no child.

use super::advice::{job_page, look, mend};
use super::{Draft, Judge, wording};
use crate::engine::state::Job;
use crate::model::text::listed;
use crate::model::{JobKey, Rule, Time};

pub fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    let Some(spec) = job.spec().filter(|_| !job.is_stopped()) else { return };
    let Some(schedule) = &spec.schedule else { return };
    let cluster = judge.cluster;
    let last_launch = cluster.families().get(key).and_then(|family| family.last_launch);
    let is_unfinished =
        |(_, child): &(&JobKey, &Job)| child.definition.as_ref().is_some_and(|child| !child.dead);
    let blocker =
        cluster.periodic_children(key).find(is_unfinished).filter(|_| schedule.prohibits_overlap);
    let newest = cluster.periodic_children(key).next_back();

    // Nomad collects finished children, so their absence counts only while it is being watched.
    // A child that is still there proves that none came after it, unless it outlived them.
    let watched_since =
        judge.held_since("watched".into(), || None).max(last_launch.unwrap_or_default());
    // Conditions are in the ledger, so the next process knows of a launch whose child is gone.
    judge.verdicts.conditions.insert("watched".into(), watched_since);
    let is_proven = blocker.is_some() || newest.is_some_and(|child| !is_unfinished(&child));
    // The launches that an overlap prevented are no fault of the scheduler's.
    let unblocked_since = (schedule.prohibits_overlap && blocker.is_none())
        .then(|| judge.held_since("idle".into(), || None));
    let baseline =
        [last_launch, spec.submitted_at, unblocked_since, (!is_proven).then_some(watched_since)];
    let baseline = baseline.into_iter().flatten().max().unwrap_or(watched_since);

    let count = judge.thresholds.periodic_launches;
    let launches =
        std::iter::successors(schedule.next_after(baseline), |&launch| schedule.next_after(launch));
    let missed: Vec<Time> = launches.take(count.min(1000) as usize).collect();
    let (Some(&first), Some(&last)) = (missed.first(), missed.get(count as usize - 1)) else {
        return;
    };
    let fires_at = last + judge.thresholds.periodic_grace;
    if !judge.is_past(fires_at) {
        if first <= judge.now {
            let so_far = || {
                format!(
                    "the launch due at {first} has no child; the threshold periodic_launches is {count}"
                )
            };
            judge.hold_back(Rule::PeriodicMissed, Some(fires_at), so_far);
        }
        return;
    }

    let (reason, why, remedy) = match blocker {
        Some((child, _)) => (
            "overlap_blocked",
            format!("{} is still unfinished and prohibit_overlap is set", child.id),
            vec![
                look("job status", key, &[&child.id]),
                mend(
                    "job stop",
                    key,
                    &[&child.id],
                    "abandons that run, so that the next is launched",
                ),
            ],
        ),
        None => (
            "not_launched",
            "Nomad gives no reason".into(),
            vec![mend("job periodic force", key, &[&key.id], "launches one run now")],
        ),
    };
    let draft = Draft {
        reason,
        summary: format!(
            "{}: no launch for {}, though one was due; {why}",
            wording::job(key),
            judge.since(first)
        ),
        started_at: first,
        evidence: vec![
            last_launch.map_or("no earlier launch is known".into(), |at| {
                format!("the last launch was at {at}")
            }),
            format!("launches were due at {}", listed(missed.iter().map(Time::to_string), 3)),
        ],
        steps: [look("job status", key, &[&key.id])].into_iter().chain(remedy).collect(),
        path: job_page(key, ""),
        ..Draft::default()
    };
    judge.fire(Rule::PeriodicMissed, &[], draft);
}
