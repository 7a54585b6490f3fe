//! A node that Nomad calls ready, and on which work cannot run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{NODE_DRIVER, NODE_FAILING_JOBS, Reason};
use crate::engine::detect::advice::{look, look_at_node, node_command, node_page};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::EVENT_QUIET;
use crate::engine::detect::{Draft, Judge, wording};
use crate::engine::state::{Allocation, AllocationState, Cause, Failure, Node};
use crate::model::text::{counted, listed};
use crate::model::{
    Driver, Evidence, GroupSpec, Id, JobKey, Name, NodeStatus, Resolution, Since, Step, Time,
    sentence,
};

const STARTS: &str = "starts";
const DRIVER: &str = "driver";
const SHOWN: usize = 5;
/// Nomad looks at a driver every 30 s, so its tasks can die well before it is found out.
const UNNOTICED: Duration = Duration::from_mins(1);
/// A start elsewhere is no news of this node.
const WHILE_IN_DOUBT: Duration = Duration::from_secs(2);

pub(super) fn judge(judge: &mut Judge<'_>, node: &Node) {
    let report = &node.report;
    let has_none =
        |judge: &Judge<'_>, driver: &Driver| judge.open_within(&[DRIVER, &driver.name]).is_none();
    // A driver that the node no longer lists was turned off.
    for open in judge.open().filter(|it| it.reason.parse() == Ok(Reason::DriverUnhealthy)) {
        judge.verdicts.endings.push((open.id.clone(), Resolution::Gone));
    }
    let mut is_broken = false;
    for driver in &report.drivers {
        let within = [DRIVER, &driver.name];
        match (driver.fault.is_some(), report.status) {
            (false, NodeStatus::Ready) if !has_none(judge, driver) => {
                judge.ends_as(&within, Resolution::Recovered)
            }
            (true, NodeStatus::Ready | NodeStatus::Initializing)
                if !has_none(judge, driver)
                    || node.lost_drivers().any(|it| it.name == driver.name) =>
            {
                if let Some(draft) = lost_driver(judge, node, driver) {
                    is_broken = true;
                    fire(judge, &within, &report.id, draft);
                }
            }
            _ => {}
        }
    }
    if report.is_out_of_touch() {
        judge.ends_as(&[STARTS], Resolution::Gone);
    } else if let Some(draft) = (!is_broken).then(|| failing_starts(judge, node)).flatten() {
        fire(judge, &[STARTS], &report.id, draft);
    } else if judge.open_within(&[STARTS]).is_some() {
        judge.ends_as(&[STARTS], Resolution::Expired);
    }
}

fn fire(judge: &mut Judge<'_>, within: &[&str], node: &Id, mut draft: Draft) {
    draft.steps.insert(0, look_at_node(node));
    draft.links.offers.push(Tag::Node(node.clone()));
    judge.fire(within, Draft { node: Some(node.clone()), path: node_page(node), ..draft });
}

fn offer(links: &mut Links, job: JobKey, group: &Name) {
    links.offers.extend([Tag::group(&job, group), Tag::Hindered(job)]);
}

fn uses(spec: &GroupSpec, driver: &Driver) -> bool {
    spec.tasks.iter().any(|task| task.driver.as_ref() == Some(&driver.name))
}

fn lost_driver(judge: &mut Judge<'_>, node: &Node, driver: &Driver) -> Option<Draft> {
    let (cluster, report) = (judge.cluster, &node.report);
    let open = judge.open_within(&[DRIVER, &driver.name]);
    let since = judge.held_since(format!("lacks {}", driver.name), || driver.changed_at);
    let since = open.map_or(since, |it| it.started_at.min(since));
    let (mut is_wanted, mut has_work, mut casualties) = (false, false, Vec::new());
    for (key, job) in cluster.jobs().filter(|(_, job)| !job.is_stopped()) {
        let specs = cluster.spec_for(key).into_iter().flat_map(|spec| &spec.groups);
        for spec in specs.filter(|spec| uses(spec, driver)) {
            is_wanted = true;
            let all = job.groups.get(&spec.name).into_iter().flat_map(|group| group.allocations());
            for (id, allocation) in all.filter(|(_, it)| it.node == report.id) {
                has_work |= allocation.state.is_live();
                if is_casualty(allocation, since) {
                    casualties.push((key, &spec.name, id, allocation));
                }
            }
        }
    }
    // One that is emptied is being worked on, and a driver that nothing asks for was uninstalled.
    let has_stopped_work = !casualties.is_empty();
    (report.eligible || has_work || has_stopped_work || open.is_some()).then_some(())?;
    (driver.is_detected || is_wanted).then_some(())?;
    // What it has stopped is reported at once, so the node must be too, for both to make one incident.
    (has_stopped_work
        || open.is_some()
        || judge.is_past(since + judge.thresholds.get(NODE_DRIVER)))
    .then_some(())?;

    let mut links =
        Links { explains_from: Some(since - UNNOTICED), is_outage: true, ..Links::default() };
    casualties.iter().for_each(|(key, group, ..)| offer(&mut links, key.family(), group));
    links.offers.sort();
    links.offers.dedup();
    links.offers.push(Tag::StuckOn(report.id.clone()));
    let jobs = BTreeSet::from_iter(casualties.iter().map(|(key, ..)| wording::job(&key.family())));
    let fault =
        driver.fault.as_deref().filter(|it| !it.is_empty()).unwrap_or("Nomad gives no reason");
    let mut summary = format!(
        "node {} is ready, but its {} driver has not worked since {since} ({fault})",
        report.name, driver.name
    );
    if !jobs.is_empty() {
        summary += &format!(
            ", which has stopped tasks of {} ({})",
            counted(jobs.len(), "job"),
            listed(&jobs, SHOWN)
        );
    }
    Some(Draft {
        reason: Reason::DriverUnhealthy.into(),
        summary: summary.into(),
        started_at: since,
        evidence: [Evidence::note(sentence![
            "Nomad has not been able to use that driver there for ",
            Since(since)
        ])]
        .into_iter()
        .chain(casualties.iter().take(SHOWN).map(|(.., id, it)| wording::evidence(judge, id, it)))
        .collect(),
        steps: vec![Step::look(node_command("status -verbose", &report.id))],
        links,
        ..Draft::default()
    })
}

fn is_casualty(allocation: &Allocation, since: Time) -> bool {
    match allocation.state {
        AllocationState::Pending { since: at } | AllocationState::Failed { at, .. } => {
            at + UNNOTICED >= since
        }
        _ => false,
    }
}

fn failing_starts(judge: &mut Judge<'_>, node: &Node) -> Option<Draft> {
    let (cluster, here) = (judge.cluster, &node.report.id);
    let (quiet, enough) =
        (judge.thresholds.get(EVENT_QUIET), judge.thresholds.get(NODE_FAILING_JOBS) as usize);
    let is_open = judge.open_within(&[STARTS]).is_some();
    // What failed before a driver came back was that driver's doing, and is over.
    let mended = node.report.drivers.iter().filter(|it| it.fault.is_none());
    let mended_at = mended.filter_map(|it| it.changed_at).filter(|at| *at <= judge.now).max();
    let is_recent = |it: &Failure| it.at + quiet > judge.now && Some(it.at) >= mended_at;
    let recent = Vec::from_iter(node.failed_starts.iter().filter(|(_, it)| is_recent(it)));
    let fails_elsewhere = |job: &JobKey| {
        let tasks = judge.episodes.of(job).into_iter().flat_map(|it| it.failures.values());
        let mut failures = tasks.flat_map(|copies| copies.values().flatten());
        failures.any(|it| it.place.node != *here && matches!(it.cause, Cause::StartFailed(_)))
    };
    let only_here = Vec::from_iter(recent.into_iter().filter(|(job, _)| !fails_elsewhere(job)));
    (only_here.len() >= enough || is_open).then_some(())?;
    // The scheduler packs jobs together, so bad ones can meet on a good node.
    let starts_elsewhere = |Failure { place, .. }: &Failure| {
        let group = cluster.job(&place.job).and_then(|job| job.groups.get(&place.group));
        let version =
            group.and_then(|it| it.allocation(&place.allocation)).map(|it| it.job_version);
        let mut others = group.into_iter().flat_map(|it| it.allocations());
        others.any(|(_, it)| it.node != *here && it.has_served && Some(it.job_version) == version)
    };
    if !is_open && only_here.iter().filter(|(_, it)| starts_elsewhere(it)).count() < enough {
        judge.recheck_at(judge.now + WHILE_IN_DOUBT);
        return None;
    }
    let (_, last) = only_here.iter().max_by_key(|(_, it)| it.at)?;
    let first_at = only_here.iter().map(|(_, it)| it.at).fold(judge.now, Time::min);
    let first_at = judge.open_within(&[STARTS]).map_or(first_at, |it| it.started_at.min(first_at));
    judge.recheck_at(last.at + quiet);

    let mut links =
        Links { explains_from: Some(first_at - UNNOTICED), ..Links::of_event(last.at + quiet) };
    only_here.iter().for_each(|(job, it)| offer(&mut links, (*job).clone(), &it.place.group));
    let evidence = only_here.iter().take(SHOWN).map(|(job, Failure { place, cause, at, .. })| {
        let what =
            format!("of {} failed {}", wording::group(job, &place.group), wording::cause(cause));
        Evidence::event(*at, &place.allocation, what)
    });
    let mut steps = vec![look("alloc status", &last.place.job, &[&last.place.allocation])];
    let effect = "keeps new work off the node until it is fixed";
    steps.extend(
        node.report
            .eligible
            .then(|| Step::mend(node_command("eligibility -disable", here), effect)),
    );
    Some(Draft {
        reason: Reason::FailingStarts.into(),
        summary: format!(
            "node {} is ready, but {} ({}) failed to start there and nowhere else; the last failed {}",
            node.report.name,
            counted(only_here.len(), "job"),
            listed(only_here.iter().map(|(job, _)| wording::job(job)), SHOWN),
            wording::cause(&last.cause),
        )
        .into(),
        started_at: first_at,
        evidence: evidence.collect(),
        steps,
        links,
        ..Draft::default()
    })
}
