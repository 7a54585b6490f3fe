//! One deployment that is being followed, and when to tell of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::member::Member;
use super::moment::{Moment, MomentKind};
use crate::engine::state::{Allocation, Deployment, DeploymentState, Job};
use crate::model::{GroupProgress, Id, Name, Time};

const MEMBERS_KEPT: usize = 500;
const MOMENTS_KEPT: usize = 128;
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
    pub moments: Vec<Moment>,
    pub dropped_moments: u32,
}

pub struct Rollout {
    pub log: Log,
    /// `None` if Nomad no longer has the deployment.
    pub state: Option<DeploymentState>,
    pub groups: Vec<GroupProgress>,
    pub members: Vec<Member>,
    /// Each group's last verdict on an allocation, those not kept included.
    pub judged_at: BTreeMap<Name, Time>,
    pub ending: Option<Ending>,
    /// The ledger is behind.
    pub has_news: bool,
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
            moments: Vec::new(),
            dropped_moments: 0,
        }
    }

    /// A copy that takes its moments out of `room`.
    pub fn within(&self, room: &mut usize) -> Self {
        let mut log = self.clone();
        log.keep_at_most(*room);
        *room -= log.moments.len();
        log
    }

    /// Restarts go first, as a crash loop would push out all else.
    fn keep_at_most(&mut self, count: usize) {
        while self.moments.len() > count {
            let restart = self.moments.iter().position(|it| it.kind == MomentKind::Restart);
            self.moments.remove(restart.unwrap_or(0));
            self.dropped_moments = self.dropped_moments.saturating_add(1);
        }
    }

    pub fn has_finding_of(&self, moment: &Moment) -> bool {
        self.last_about(moment).is_some_and(|last| last.kind != MomentKind::FindingResolved)
    }

    /// When the moment's finding last opened, changed or resolved.
    fn last_about(&self, moment: &Moment) -> Option<&Moment> {
        let finding = moment.finding.as_ref()?;
        let mut moments = self.moments.iter().filter(|it| it.kind != MomentKind::Remediation);
        moments.rfind(|it| it.finding.as_ref() == Some(finding))
    }

    pub fn open_stall(&self) -> Option<&Moment> {
        self.moments.iter().rfind(|it| it.is_stall()).filter(|it| self.has_finding_of(it))
    }

    fn deployment<'a>(&self, job: Option<&'a Job>) -> Option<&'a Deployment> {
        job?.deployments.iter().rfind(|deployment| deployment.id == self.id)
    }
}

impl Rollout {
    pub fn new(log: Log) -> Self {
        Self {
            log,
            state: None,
            groups: Vec::new(),
            members: Vec::new(),
            judged_at: BTreeMap::new(),
            ending: None,
            has_news: false,
            has_untold_stall: false,
        }
    }

    pub fn add(&mut self, mut moment: Moment, now: Time) {
        // A finding that changes keeps its start.
        if matches!(moment.kind, MomentKind::Stall | MomentKind::Finding)
            && self.log.has_finding_of(&moment)
        {
            moment.at = now;
        }
        moment.at = moment.at.max(self.log.started_at);
        self.has_untold_stall |= moment.is_stall();
        self.has_news = true;
        self.log.moments.push(moment);
        self.log.keep_at_most(MOMENTS_KEPT);
    }

    /// Reads the deployment itself, which costs the same whatever its size.
    pub fn follow(&mut self, job: Option<&Job>, now: Time) {
        if self.ending.is_some() {
            return;
        }
        let deployment = self.log.deployment(job);
        self.state = deployment.map(|deployment| deployment.state);
        let Some(deployment) = deployment else {
            self.ending = Some(Ending { at: now, seen_at: now });
            return;
        };
        let (state, at) = (deployment.state, deployment.moved_at().max(self.log.started_at));
        if self.groups != deployment.groups {
            self.groups.clone_from(&deployment.groups);
        }
        for group in self.groups.iter().filter(|it| it.promoted && it.desired_canaries > 0) {
            self.log.promotions.entry(group.name.clone()).or_insert_with(|| {
                self.has_news = true;
                at
            });
        }
        let is_paused = state == DeploymentState::Paused;
        if state.is_active() && is_paused != std::mem::replace(&mut self.log.is_paused, is_paused) {
            let kind = if is_paused { MomentKind::Pause } else { MomentKind::Resume };
            self.add(Moment::new(at, kind), now);
        }
        let ended_at = match state {
            DeploymentState::Failed { at: failed_at, .. } => Some(failed_at.unwrap_or(at)),
            DeploymentState::Successful | DeploymentState::Cancelled => Some(at),
            _ => None,
        };
        self.ending = ended_at.map(|at| Ending { at, seen_at: now });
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
        let Log { started_at, told_at, moments, .. } = &self.log;
        match self.ending {
            Some(ending) if moments.iter().any(Moment::is_stall) => {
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
        (self.log.told_at, self.has_untold_stall, self.has_news) = (now, false, true);
    }
}
