//! A node that is out of service and that nothing will bring back or finish removing.

mod broken;

use std::time::Duration;

use crate::engine::detect::advice::{look, look_at_node, node_command, node_page};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{Definition, Draft, Judge, Judgement, Rule, reasons, wording};
use crate::engine::state::{Allocation, AllocationState, CLOCK_SKEW, Group, Job, Node};
use crate::model::text::{counted, listed};
use crate::model::{
    Drain, Drainer, Elapsed, Evidence, FindingData, Id, JobKey, JobKind, Name, NodeEvent,
    NodeReport, NodeStatus, Since, Step, Time, sentence,
};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[
        NODE_INELIGIBLE,
        NODE_DOWN,
        NODE_FLAP_WINDOW,
        NODE_LOSS_WINDOW,
        DRAIN_QUIET,
        NODE_DRIVER,
    ],
    counts: &[NODE_FLAP_COUNT, NODE_FAILING_JOBS],
    judgement: Judgement::Node(judge),
};
const NODE_INELIGIBLE: Threshold<Duration> = Threshold::minutes("node_ineligible", 30);
const NODE_DOWN: Threshold<Duration> = Threshold::minutes("node_down", 1);
const NODE_FLAP_WINDOW: Threshold<Duration> = Threshold::minutes("node_flap_window", 30);
pub const NODE_LOSS_WINDOW: Threshold<Duration> =
    Threshold::minutes("node_loss_window", 2).global();
const DRAIN_QUIET: Threshold<Duration> = Threshold::minutes("drain_quiet", 15);
const NODE_DRIVER: Threshold<Duration> = Threshold::minutes("node_driver", 1);
const NODE_FAILING_JOBS: Threshold<u32> = Threshold::count("node_failing_jobs", 3);
const NODE_FLAP_COUNT: Threshold<u32> = Threshold::count("node_flap_count", 3);

reasons!(
    LeftIneligible,
    DrainStalled,
    LostMidDrain,
    Down,
    Flapping,
    DriverUnhealthy,
    FailingStarts
);

const ALLOCATIONS_SHOWN: usize = 5;

fn judge(judge: &mut Judge<'_>, node: &Node) {
    broken::judge(judge, node);
    let report = &node.report;
    let draft = flapping(judge, node).or_else(|| match report.status {
        NodeStatus::Down | NodeStatus::Disconnected => out_of_touch(judge, node),
        _ if report.draining => drain_stalled(judge, report),
        NodeStatus::Ready if !report.eligible => left_ineligible(judge, report),
        _ => None,
    });
    if let Some(mut draft) = draft {
        draft.steps.insert(0, look_at_node(&report.id));
        judge.fire(
            &[],
            Draft { node: Some(report.id.clone()), path: node_page(&report.id), ..draft },
        );
    }
}

fn outage_links(node: &NodeReport, since: Time) -> Links {
    Links {
        offers: vec![Tag::Node(node.id.clone())],
        explains_from: Some(since),
        is_outage: true,
        ..Links::default()
    }
}

fn flapping(judge: &mut Judge<'_>, node: &Node) -> Option<Draft> {
    let window = judge.thresholds.get(NODE_FLAP_WINDOW);
    let recent: Vec<Time> =
        node.outages.iter().copied().filter(|&at| !judge.is_past(at + window)).collect();
    let is_flapping = recent.len() >= judge.thresholds.get(NODE_FLAP_COUNT) as usize;
    let has_spare = || {
        let mut nodes = judge.cluster.nodes().values().map(|other| &other.report);
        nodes.any(|it| it.id != node.report.id && it.pool == node.report.pool && it.takes_work())
    };
    (is_flapping && judge.allows(Reason::Flapping)).then(|| Draft {
        reason: Reason::Flapping.into(),
        summary: sentence![
            format!("node {} has dropped out {} times in ", node.report.name, recent.len()),
            Elapsed(recent[recent.len() - 1].since(recent[0])).to_string()
        ],
        started_at: recent[0],
        evidence: vec![Evidence::note(format!(
            "it missed its heartbeat at {}",
            listed(recent.iter().rev().map(Time::to_string), 5)
        ))],
        steps: Vec::from_iter((node.report.eligible && has_spare()).then(|| {
            let effect = "moves its work to other nodes, if they have room, and gives it no more";
            Step::mend(node_command("drain -enable -detach", &node.report.id), effect)
        })),
        links: outage_links(&node.report, recent[0]),
        ..Draft::default()
    })
}

fn out_of_touch(judge: &mut Judge<'_>, node: &Node) -> Option<Draft> {
    let Node { report, losses, .. } = node;
    let since = node.outages.last().copied()?;
    if losses.is_empty() && !report.eligible {
        // Emptied and then switched off: a scale-in. Or Nomad has collected what it lost.
        if judge.open_within(&[]).is_some_and(|it| it.started_at + CLOCK_SKEW >= since) {
            judge.keep(&[], None);
        }
        return None;
    }
    // What it lost is reported at once, so its node must be too, for both to make one incident.
    if losses.is_empty() && !judge.is_past(since + judge.thresholds.get(NODE_DOWN)) {
        return None;
    }
    let drain = node.interrupted_drain();
    let state = if report.status == NodeStatus::Down { "went down" } else { "was disconnected" };
    let mut summary = format!("node {} {state} at {since}", report.name);
    if let Some(drain) = drain {
        summary += &format!(
            ", {} into a drain by {},",
            Elapsed(since.since(drain.started_at)),
            drainer(drain)
        );
    }
    if !losses.is_empty() {
        let mut jobs: Vec<String> =
            losses.iter().map(|loss| wording::job(&loss.job.family())).collect();
        jobs.sort();
        jobs.dedup();
        summary += &format!(
            " and took {} with it ({})",
            counted(losses.len(), "allocation"),
            listed(jobs, 5)
        );
    }
    let lost = losses.iter().take(ALLOCATIONS_SHOWN).map(|loss| {
        let what = format!("of {} was lost", wording::group(&loss.job, &loss.group));
        Evidence::Allocation { id: loss.allocation.clone(), is_canary: false, at: None, what }
    });
    Some(Draft {
        reason: if drain.is_some() { Reason::LostMidDrain.into() } else { Reason::Down.into() },
        summary: summary.into(),
        started_at: since,
        evidence: [Evidence::note(sentence![
            "Nomad stopped waiting for its heartbeat ",
            Since(since),
            " ago"
        ])]
        .into_iter()
        .chain(lost)
        .collect(),
        steps: losses
            .iter()
            .take(1)
            .map(|loss| look("job status", &loss.job, &[&loss.job.id]))
            .collect(),
        links: outage_links(report, drain.map_or(since, |drain| drain.started_at)),
        ..Draft::default()
    })
}

fn drainer(drain: &Drain) -> String {
    match &drain.by {
        Drainer::Autoscaler => "the Nomad Autoscaler".into(),
        Drainer::Shutdown => "its own agent, shutting down".into(),
        Drainer::Operator { accessor, message } => {
            let who = accessor.as_ref().map_or("an operator".into(), |accessor| {
                format!("the token with accessor {accessor}")
            });
            who + &message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default()
        }
    }
}

fn left_ineligible(judge: &mut Judge<'_>, node: &NodeReport) -> Option<Draft> {
    use NodeEvent::{DrainStarted, MadeIneligible, PlansRejected};
    // `StatusUpdatedAt` will not do: an agent restart resets it.
    let cause = node
        .events()
        .iter()
        .rfind(|(_, event)| matches!(event, MadeIneligible | PlansRejected | DrainStarted));
    let dated = cause.map(|(at, _)| *at).or(node.last_drain.as_ref().map(|drain| drain.started_at));
    let observed = judge.held_since("ineligible".into(), || dated);
    // Without an event, the last drain may belong to an earlier spell that was seen to end.
    let since = cause.map_or(observed, |(at, _)| observed.min(*at));
    let drain = node.last_drain.as_ref().filter(|drain| drain.updated_at + CLOCK_SKEW >= since);
    let idle_since = drain.map_or(since, |drain| drain.updated_at.max(since));
    judge.is_past(idle_since + judge.thresholds.get(NODE_INELIGIBLE)).then_some(())?;

    let why = match (drain, cause) {
        (Some(drain), _) => {
            format!("{} drained it, and it was neither removed nor put back", drainer(drain))
        }
        (None, Some((_, PlansRejected))) => {
            "Nomad marked it ineligible after rejecting too many plans for it".into()
        }
        (None, _) => "someone marked it ineligible".into(),
    };
    let is_safe = !matches!(cause, Some((_, PlansRejected))) && may_put_back(judge);
    let drained = drain
        .map(|drain| format!("its drain ran from {} to {}", drain.started_at, drain.updated_at));
    Some(Draft {
        reason: Reason::LeftIneligible.into(),
        summary: sentence![
            format!("node {} is up but has taken no work for ", node.name),
            Since(since),
            format!(": {why}")
        ],
        started_at: since,
        evidence: [format!("ineligible since {since}")]
            .into_iter()
            .chain(drained)
            .map(Evidence::note)
            .collect(),
        steps: Vec::from_iter(is_safe.then(|| {
            Step::mend(node_command("eligibility -enable", &node.id), "lets it take work again")
        })),
        ..Draft::default()
    })
}

/// Making a node eligible evaluates every system job.
fn may_put_back(judge: &Judge<'_>) -> bool {
    !judge.cluster.jobs().any(|(_, job)| job.is_hurt_by_evaluation())
}

struct Holder<'a> {
    key: &'a JobKey,
    name: &'a Name,
    job: &'a Job,
    group: &'a Group,
    /// Not empty.
    remaining: Vec<(&'a Id, &'a Allocation)>,
}

/// The groups with service allocations still on the node. A drain rightly waits for batch work,
/// and stops system jobs last.
fn holders<'a>(judge: &Judge<'a>, node: &Id) -> Vec<Holder<'a>> {
    let mut holders = Vec::new();
    for (key, job) in judge.cluster.jobs().filter(|(_, job)| job.kind() == Some(JobKind::Service)) {
        for (name, group) in &job.groups {
            let remaining = group.remaining_on(node);
            if !remaining.is_empty() {
                holders.push(Holder { key, name, job, group, remaining });
            }
        }
    }
    holders
}

fn drain_stalled(judge: &mut Judge<'_>, node: &NodeReport) -> Option<Draft> {
    let drain = node.last_drain.as_ref()?;
    let quiet = judge.thresholds.get(DRAIN_QUIET);
    judge.is_past(drain.started_at + quiet).then_some(())?;

    let mut draft =
        Draft { reason: Reason::DrainStalled.into(), started_at: judge.now, ..Draft::default() };
    let mut groups = Vec::new();
    for Holder { key, name, job, group, remaining } in holders(judge, &node.id) {
        // A group that is moving off other nodes will get to this one.
        let placements =
            group.allocations().filter(|(_, it)| !it.rescheduled).map(|(_, it)| it.created_at);
        let moved_at = placements.fold(drain.started_at, Time::max);
        if !judge.is_past(moved_at + quiet) {
            continue;
        }
        let (id, first) = remaining[0];
        let why = match (job.placement_failure(name), first.state) {
            (Some(unplaced), _) => format!(
                "there is no room elsewhere: {}",
                wording::placement_failure(&unplaced.failure)
            ),
            (None, AllocationState::Stopping { .. }) => "it is not stopping".into(),
            (None, _) => "Nomad is waiting for the rest of the group to be healthy".into(),
        };
        if groups.len() < ALLOCATIONS_SHOWN {
            let ids = listed(remaining.iter().map(|(id, _)| id.short()), ALLOCATIONS_SHOWN);
            draft.evidence.push(Evidence::note(format!(
                "{} still has {ids} here; {why}",
                wording::group(key, name)
            )));
        }
        if groups.is_empty() {
            draft.steps =
                vec![look("job status", key, &[&key.id]), look("alloc status", key, &[id])];
            if job.placement_failure(name).is_some() && may_put_back(judge) {
                let effect = "ends the drain, and puts the node back in service";
                draft.steps.push(Step::mend(node_command("drain -disable", &node.id), effect));
            }
        }
        groups.push((wording::group(key, name), why));
        draft.started_at = draft.started_at.min(moved_at);
        draft.links.share(Tag::Drain(key.clone()));
    }
    let (_, why) = groups.first()?;
    let held_by = listed(groups.iter().map(|(group, _)| group), 3);
    draft.summary = sentence![
        format!("node {}: its drain has not moved for ", node.name),
        Since(draft.started_at),
        format!(", held by {held_by}; {why}")
    ];
    let deadline = node.detail.as_ref().and_then(|detail| detail.drain_deadline);
    let began = format!("{} began the drain at {}", drainer(drain), drain.started_at);
    let ends = deadline.map_or("it has no deadline".into(), |at| {
        format!("at {at} Nomad will stop whatever is left")
    });
    draft.evidence.extend([began, ends].map(Evidence::note));
    draft.links.explains_from = Some(drain.started_at);
    draft.links.offers.push(Tag::StuckOn(node.id.clone()));
    Some(draft)
}

pub fn is_of_driver(finding: &FindingData) -> bool {
    finding.rule == Rule::NodeStuck && finding.reason.parse() == Ok(Reason::DriverUnhealthy)
}
