//! A periodic job whose launches pass with no child.

use std::time::Duration;

use crate::engine::detect::advice::{job_page, look, mend};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{Definition, Draft, Judge, Judgement, reasons, ways_out, wording};
use crate::engine::state::{Job, Trouble, Wait};
use crate::model::text::listed;
use crate::model::{Evidence, JobKey, Resolution, Since, Step, Time, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[PERIODIC_GRACE],
    counts: &[PERIODIC_LAUNCHES],
    judgement: Judgement::Job(judge),
};
const PERIODIC_GRACE: Threshold<Duration> = Threshold::minutes("periodic_grace", 1);
const PERIODIC_LAUNCHES: Threshold<u32> = Threshold::count("periodic_launches", 2);

reasons!(OverlapBlocked, NotLaunched);

fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    let Some(spec) = job.spec().filter(|_| !job.is_stopped()) else { return };
    let Some(schedule) = &spec.schedule else { return };
    // To be rid of a run that blocked the rest is not yet to have the work done.
    let open = judge.open_within(&[]).filter(|it| it.reason.parse() == Ok(Reason::OverlapBlocked));
    if open.is_some_and(|it| judge.last_success(key) < Some(it.started_at)) {
        judge.ends_as(&[], Resolution::Gone);
    }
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

    let count = judge.thresholds.get(PERIODIC_LAUNCHES);
    let launches =
        std::iter::successors(schedule.next_after(baseline), |&launch| schedule.next_after(launch));
    let missed: Vec<Time> = launches.take(count.min(1000) as usize).collect();
    let (Some(&first), Some(&last)) = (missed.first(), missed.get(count as usize - 1)) else {
        return;
    };
    let fires_at = last + judge.thresholds.get(PERIODIC_GRACE);
    if !judge.is_past(fires_at) {
        if first <= judge.now {
            let so_far = || {
                format!(
                    "the launch due at {first} has not happened; the threshold periodic_launches is {count}"
                )
            };
            judge.hold_back(Some(fires_at), so_far);
        }
        return;
    }

    let mut links = Links::default();
    links.share(Tag::Runs(key.clone()));
    links.seeks.push(Tag::Hindered(key.clone()));
    let (reason, why, remedy) = match blocker {
        Some((child, job)) => {
            spec.groups.iter().for_each(|group| links.share(Tag::group(key, &group.name)));
            let (cause, steps) = held_up_by(judge, child, job);
            let why =
                format!("prohibit_overlap is set, and {} is still unfinished{cause}", child.id);
            (
                Reason::OverlapBlocked.into(),
                why,
                [look("job status", key, &[&child.id])].into_iter().chain(steps).collect(),
            )
        }
        None => (
            Reason::NotLaunched.into(),
            "Nomad gives no reason".into(),
            vec![mend("job periodic force", key, &[&key.id], "launches one run now")],
        ),
    };
    let draft = Draft {
        reason,
        summary: sentence![
            format!("{}: no launch for ", wording::job(key)),
            Since(first),
            format!(", though one was due; {why}")
        ],
        started_at: first,
        evidence: [
            last_launch.map_or("no earlier launch is known".into(), |at| {
                format!("the last launch was at {at}")
            }),
            format!("launches were due at {}", listed(missed.iter().map(Time::to_string), 3)),
        ]
        .map(Evidence::note)
        .into(),
        steps: [look("job status", key, &[&key.id])].into_iter().chain(remedy).collect(),
        path: job_page(key, ""),
        links,
        ..Draft::default()
    };
    judge.fire(&[], draft);
}

/// Why the child does not finish, and what to do. To stop it is no use if the next would wait too.
fn held_up_by(judge: &Judge<'_>, child: &JobKey, job: &Job) -> (String, Vec<Step>) {
    if let Some(unplaced) = job.groups.keys().find_map(|name| job.placement_failure(name)) {
        let why = format!(
            ": the scheduler cannot place it: {}",
            wording::placement_failure(&unplaced.failure)
        );
        return (why, vec![look("eval status", child, &[&unplaced.evaluation])]);
    }
    if let Some((why, steps)) = ways_out::await_scheduler(judge, child) {
        return (format!(": {why}"), steps);
    }
    let stop = |effect| mend("job stop", child, &[&child.id], effect);
    let all =
        job.groups.iter().flat_map(|(name, group)| group.allocations().map(move |it| (name, it)));
    let troubled = all.filter_map(|(name, it)| Some((name, it, it.1.trouble()?)));
    let Some((group, allocation, trouble)) = troubled.max_by_key(|(_, (_, it), _)| it.create_index)
    else {
        return (String::new(), vec![stop("abandons that run, so that the next is launched")]);
    };
    let mut steps = ways_out::inspect(judge, child, group, allocation);
    if matches!(
        trouble,
        Trouble::Failed { .. } | Trouble::Waiting { wait: Wait::RestartDelay { .. }, .. }
    ) {
        steps.push(stop(
            "abandons that run; fix the task first, or the next run will get stuck too",
        ));
    }
    (format!(": {}", wording::trouble(&trouble)), steps)
}
