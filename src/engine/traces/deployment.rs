//! One deployment that is being followed, and when to tell of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::{TraceEvent, TraceEventKind};
use super::member::Member;
use crate::engine::state::{
    Allocation, Deployment, DeploymentEvent, DeploymentEventKind, DeploymentState, Job,
};
use crate::model::{GroupProgress, Id, Name, Time};

const MEMBERS_KEPT: usize = 500;
const EVENTS_KEPT: usize = 128;
/// An unfinished deployment is told whenever its age has doubled, within these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_mins(15);
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);
/// The stream can show a remedy's effect before Nomad has answered the request for it.
const WAIT_FOR_REMEDY: Duration = Duration::from_secs(2);

/// What a later process could not learn from Nomad. Stored in the ledger as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Log {
    pub id: Id,
    pub job_version: u64,
    pub started_at: Time,
    /// When it was last told unfinished, or else its start.
    told_at: Time,
    is_paused: bool,
    pub promotions: BTreeMap<Name, Time>,
    pub events: Vec<TraceEvent>,
    pub dropped_events: u32,
}

pub struct DeploymentTrace {
    pub log: Log,
    /// `None` if Nomad no longer has the deployment.
    pub state: Option<DeploymentState>,
    pub groups: Vec<GroupProgress>,
    pub members: Vec<Member>,
    /// Each group's last verdict on an allocation, those not kept included.
    pub judged_at: BTreeMap<Name, Time>,
    pub ending: Option<Ending>,
    has_untold_stall: bool,
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub at: Time,
    seen_at: Time,
}

impl Log {
    pub fn of(deployment: &Deployment) -> Self {
        Self {
            id: deployment.id.clone(),
            job_version: deployment.job_version,
            started_at: deployment.started_at(),
            told_at: deployment.started_at(),
            is_paused: false,
            promotions: BTreeMap::new(),
            events: Vec::new(),
            dropped_events: 0,
        }
    }

    /// A copy that takes its events out of `room`.
    pub fn within(&self, room: &mut usize) -> Self {
        let mut log = self.clone();
        log.keep_at_most(*room);
        *room -= log.events.len();
        log
    }

    /// Restarts go first, as a crash loop would push out all else.
    fn keep_at_most(&mut self, count: usize) {
        while self.events.len() > count {
            let restart = self.events.iter().position(|it| it.kind == TraceEventKind::Restart);
            self.events.remove(restart.unwrap_or(0));
            self.dropped_events = self.dropped_events.saturating_add(1);
        }
    }

    pub fn has_finding_of(&self, event: &TraceEvent) -> bool {
        self.last_about(event).is_some_and(|last| last.kind != TraceEventKind::FindingResolved)
    }

    /// When the event's finding last opened, changed or resolved.
    fn last_about(&self, event: &TraceEvent) -> Option<&TraceEvent> {
        let finding = event.finding.as_ref()?;
        let mut events = self.events.iter().filter(|it| it.kind != TraceEventKind::Remediation);
        events.rfind(|it| it.finding.as_ref() == Some(finding))
    }

    pub fn open_stall(&self) -> Option<&TraceEvent> {
        self.events.iter().rfind(|it| it.is_stall()).filter(|it| self.has_finding_of(it))
    }

    fn deployment<'a>(&self, job: Option<&'a Job>) -> Option<&'a Deployment> {
        job?.deployments.iter().rfind(|deployment| deployment.id == self.id)
    }
}

impl DeploymentTrace {
    pub fn new(log: Log) -> Self {
        Self {
            log,
            state: None,
            groups: Vec::new(),
            members: Vec::new(),
            judged_at: BTreeMap::new(),
            ending: None,
            has_untold_stall: false,
        }
    }

    pub fn add(&mut self, mut event: TraceEvent, now: Time) {
        // A finding that changes keeps its start.
        if matches!(event.kind, TraceEventKind::Stall | TraceEventKind::Finding)
            && self.log.has_finding_of(&event)
        {
            event.at = now;
        }
        event.at = event.at.max(self.log.started_at);
        self.has_untold_stall |= event.is_stall();
        self.log.events.push(event);
        self.log.keep_at_most(EVENTS_KEPT);
    }

    pub fn step(
        &mut self,
        DeploymentEvent { at, kind, .. }: &DeploymentEvent,
        job: Option<&Job>,
        now: Time,
    ) {
        let at = self.log.started_at.max(*at);
        match *kind {
            _ if self.ending.is_some() => {}
            // The process before this one may have seen it paused.
            DeploymentEventKind::Began => {
                let deployment = self.log.deployment(job);
                if let Some(it) =
                    deployment.filter(|it| matches!(it.state, DeploymentState::Running { .. }))
                {
                    self.set_paused(false, it.moved_at(), now);
                }
            }
            DeploymentEventKind::Promoted(ref groups) => {
                let has_canaries = |name: &&Name| {
                    self.log
                        .deployment(job)
                        .and_then(|it| it.group(name))
                        .is_some_and(|it| it.desired_canaries > 0)
                };
                for name in Vec::from_iter(groups.iter().filter(has_canaries)) {
                    self.log.promotions.entry(name.clone()).or_insert(at);
                }
            }
            DeploymentEventKind::Became(state) => match state {
                DeploymentState::Failed { at: failed_at, .. } => {
                    self.end(failed_at.unwrap_or(at), job, now)
                }
                DeploymentState::Successful | DeploymentState::Cancelled => self.end(at, job, now),
                DeploymentState::Unknown => {}
                state => self.set_paused(state == DeploymentState::Paused, at, now),
            },
        }
    }

    fn set_paused(&mut self, is_paused: bool, at: Time, now: Time) {
        if is_paused != std::mem::replace(&mut self.log.is_paused, is_paused) {
            let kind = if is_paused { TraceEventKind::Pause } else { TraceEventKind::Resume };
            self.add(TraceEvent::new(at, kind), now);
        }
    }

    fn end(&mut self, at: Time, job: Option<&Job>, now: Time) {
        self.read_deployment(job, now);
        self.ending = Some(Ending { at, seen_at: now });
    }

    /// It costs the same whatever the deployment's size.
    pub fn read_deployment(&mut self, job: Option<&Job>, now: Time) {
        if self.ending.is_some() {
            return;
        }
        let deployment = self.log.deployment(job);
        self.state = deployment.map(|deployment| deployment.state);
        if let Some(deployment) = deployment.filter(|it| self.groups != it.groups) {
            self.groups.clone_from(&deployment.groups);
        }
        // No event will tell of the end of one that is gone, or that ended unseen with no date.
        if deployment.is_none_or(|it| !it.is_dated() && !it.state.is_active()) {
            self.ending = Some(Ending { at: now, seen_at: now });
        }
    }

    pub fn read_allocations(&mut self, job: Option<&Job>, now: Time) {
        let (Some(job), Some(deployment)) = (job, self.log.deployment(job)) else { return };
        let (started_at, ending) = (self.log.started_at, self.ending);
        // Lists do not say which deployment an allocation belongs to, only which version.
        let belongs = |allocation: &Allocation| {
            let is_leftover = allocation.create_index < deployment.create_index
                && allocation.state.ended_at().is_some_and(|at| at < started_at);
            let came_later = allocation.healthy.is_none()
                && ending.is_some_and(|ending| allocation.created_at > ending.at);
            allocation.job_version == Some(deployment.job_version) && !is_leftover && !came_later
        };
        self.members.retain(|member| {
            let group = job.groups.get(&member.group);
            !group.and_then(|group| group.allocation(&member.id)).is_some_and(belongs)
        });
        for GroupProgress { name, canaries, .. } in &self.groups {
            let canaries: BTreeSet<&Id> = canaries.iter().collect();
            let allocations = job.groups.get(name).into_iter().flat_map(|it| it.allocations());
            for (id, allocation) in allocations.filter(|(_, allocation)| belongs(allocation)) {
                let mut member = Member::new(id, name, allocation, deployment.create_index);
                member.is_canary = canaries.contains(id);
                if let Some(at) = member.judged_at() {
                    let last = self.judged_at.entry(name.clone()).or_default();
                    *last = at.max(*last);
                }
                self.members.push(member);
            }
        }
        self.date_promotions();
        if self.members.len() > MEMBERS_KEPT {
            let rank = |member: &Member| Reverse(member.interest(started_at, now));
            self.members.select_nth_unstable_by_key(MEMBERS_KEPT, rank);
            self.members.truncate(MEMBERS_KEPT);
            self.members.shrink_to_fit();
        }
    }

    /// Nomad does not date a promotion, but what it places next follows at once.
    fn date_promotions(&mut self) {
        for (group, promoted_at) in &mut self.log.promotions {
            let members = self.members.iter().filter(|member| member.group == *group);
            let canaries = members.clone().filter(|member| member.is_canary);
            let Some(ready_at) = canaries.filter_map(Member::judged_at).max() else { continue };
            let placements = members.filter(|it| !it.is_canary).filter_map(|it| it.placed_at);
            *promoted_at = placements.filter(|&at| at >= ready_at).fold(*promoted_at, Time::min);
        }
    }

    /// When its next trace is to be made.
    pub fn due_at(&self) -> Time {
        let Log { started_at, told_at, events, .. } = &self.log;
        match self.ending {
            Some(ending) if events.iter().any(TraceEvent::is_stall) => {
                ending.seen_at + WAIT_FOR_REMEDY
            }
            Some(_) => Time::default(),
            None if self.has_untold_stall => Time::default(),
            None => {
                *told_at + told_at.since(*started_at).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
            }
        }
    }

    pub fn mark_told(&mut self, now: Time) {
        (self.log.told_at, self.has_untold_stall) = (now, false);
    }
}
