//! Draws a deployment as spans: one for itself, one per group and one per allocation.

use std::collections::BTreeMap;

use super::deployment::DeploymentTrace;
use super::event::TraceEvent;
use super::member::Member;
use crate::engine::detect::{job_page, wording};
use crate::engine::state::{Cluster, DeploymentPhase, DeploymentState};
use crate::model::{
    DeploymentFailure, FailureCause, GroupProgress, JobKey, Rollback, Span, SpanEvent, SpanId,
    Time, Trace,
};

pub fn draw(
    traced: &DeploymentTrace,
    key: &JobKey,
    cluster: &Cluster,
    ui_url: &str,
    now: Time,
) -> Trace {
    let identify = |span: Span| {
        span.text("nomad.namespace", key.namespace.clone())
            .text("nomad.job.id", key.id.clone())
            .number("nomad.job.version", traced.log.job_version)
            .text("nomad.deployment.id", traced.log.id.to_string())
    };
    let url = format!("{}/ui/{}", ui_url, job_page(key, "deployments"));
    let mut trace = vec![root(traced, key, now).text("nomad.ui.url", url)];
    for progress in &traced.groups {
        let mut members: Vec<&Member> =
            traced.members.iter().filter(|member| member.group == progress.name).collect();
        members.sort_by_key(|member| (member.placed_at, member.slot));
        let omitted = (progress.placed as usize).saturating_sub(members.len());
        let mut group = group(traced, progress, &trace[0])
            .number("nomad_watchdog.omitted_allocations", omitted);
        let mut spans: Vec<Span> =
            members.iter().map(|member| allocation(member, &group, cluster)).collect();

        for event in traced.log.events.iter().filter(|event| is_in(event, progress)) {
            let id = event.place.as_ref().map(|(_, id)| id);
            let own = members.iter().position(|member| Some(&member.id) == id);
            // A restart of an older allocation, or of one already judged, is the group's.
            let own = own.map(|position| &mut spans[position]).filter(|it| event.at <= it.end);
            own.unwrap_or(&mut group).events.push(event.to_span_event());
        }
        trace.push(group);
        trace.extend(spans);
    }
    trace.iter_mut().for_each(|span| span.events.sort_by_key(|event| event.at));
    trace.into_iter().map(identify).collect()
}

fn is_in(event: &TraceEvent, progress: &GroupProgress) -> bool {
    event.place.as_ref().is_some_and(|(group, _)| *group == progress.name)
}

fn root(traced: &DeploymentTrace, key: &JobKey, now: Time) -> Span {
    let DeploymentTrace { log, state, members, judged_at, ending, groups, .. } = traced;
    // Nomad dates allocations better than deployments, which before 1.9.2 it does not date at all.
    let start = members.iter().filter_map(|it| it.placed_at).fold(log.started_at, Time::min);
    let end = judged_at.values().copied().fold(ending.map_or(now, |it| it.at), Time::max);
    let (id, name) = (SpanId::of_deployment(&log.id), format!("deployment {}", wording::job(key)));
    let mut span = if ending.is_some() {
        let error = match state {
            Some(DeploymentState::Failed { failure, .. }) => Some(describe(*failure)),
            _ => None,
        };
        Span { error, ..Span::new(id, name, start, end) }
    } else {
        let own_id = SpanId::named(&format!("{} {}", log.id, now.unix_seconds()));
        let error = log.open_stall().and_then(TraceEvent::summary);
        Span { link: Some(id), error, ..Span::new(own_id, name + " (unfinished)", start, end) }
    };
    let is_own = |event: &&TraceEvent| !groups.iter().any(|progress| is_in(event, progress));
    span.events = log.events.iter().filter(is_own).map(TraceEvent::to_span_event).collect();
    span.dropped_events = log.dropped_events;
    let status = state.map_or("gone", |state| DeploymentPhase::from(state).into());
    span.text("nomad.deployment.status", status).flag("nomad.deployment.finished", ending.is_some())
}

fn describe(failure: DeploymentFailure) -> String {
    let cause = match failure.cause {
        FailureCause::ProgressDeadline => "it missed its progress deadline",
        FailureCause::UnhealthyAllocations => "allocations were unhealthy",
        FailureCause::Requested => "it was marked as failed",
        FailureCause::Other => "Nomad failed it",
    };
    match failure.rollback {
        Rollback::To(version) => format!("{cause}; rolled back to version {version}"),
        _ => format!("{cause}; not rolled back"),
    }
}

fn group(traced: &DeploymentTrace, progress: &GroupProgress, root: &Span) -> Span {
    let name = &progress.name;
    let promoted_at = traced.log.promotions.get(name).copied();
    let last_step = traced.judged_at.get(name).copied().max(promoted_at);
    let end = last_step.filter(|_| progress.is_done()).map_or(root.end, |at| at.min(root.end));
    let mut span = root.child(name, format!("group {name}"), root.start, end);
    span.events.extend(promoted_at.map(|at| plain_event(at, "promotion")));
    if root.error.is_some() && !progress.is_done() {
        span.error = Some(format!("{} of {} healthy", progress.healthy, progress.desired));
    }
    span.text("nomad.group.name", name.clone())
        .number("nomad.group.desired", progress.desired)
        .number("nomad.group.desired_canaries", progress.desired_canaries)
        .number("nomad.group.placed", progress.placed)
        .number("nomad.group.healthy", progress.healthy)
        .number("nomad.group.unhealthy", progress.unhealthy)
}

fn allocation(member: &Member, group: &Span, cluster: &Cluster) -> Span {
    let (id, outcome) = (member.id.to_string(), <&str>::from(member.outcome));
    let start = member.placed_at.unwrap_or(group.start).min(group.end);
    let end = member.ended_at.unwrap_or(group.end).min(group.end);
    let name = format!("allocation {}[{}]", member.group, member.slot);
    let mut span = group.child(&id, name, start, end);
    let started_at = member.task_started_at.filter(|at| (start..=end).contains(at));
    span.events.extend(started_at.map(|at| plain_event(at, "task_started")));
    span.error =
        member.has_gone_wrong().then(|| member.trouble.as_deref().unwrap_or(outcome).into());
    span.text("nomad.group.name", member.group.clone())
        .text("nomad.allocation.id", id)
        .text("nomad.allocation.outcome", outcome)
        .flag("nomad.allocation.canary", member.is_canary)
        .flag("nomad.allocation.in_place", member.placed_at.is_none())
        .text("nomad.node.id", member.node.to_string())
        .text_if_any("nomad.node.name", cluster.node(&member.node).map(|node| node.name.clone()))
        .text_if_any("nomad_watchdog.summary", member.trouble.as_deref())
}

fn plain_event(at: Time, name: &str) -> SpanEvent {
    SpanEvent { at, name: name.into(), attributes: BTreeMap::new() }
}
