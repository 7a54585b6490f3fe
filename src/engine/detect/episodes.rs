//! Recent restarts and replacements, gathered into runs that each make one finding.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::rules::crash_loop::CRASH_LOOP_WINDOW;
use super::tuning::{EVENT_QUIET, Thresholds};
use crate::engine::state::{
    Cause, CauseKind, Cluster, Failure, Health, HookFailure, Job, Place, Replacement,
    ReplacementKind, Restart,
};
use crate::model::text::counted;
use crate::model::{Elapsed, Id, JobKey, JobKind, Name, Time};

const EVENTS_KEPT: usize = 32;
const CHILDREN_KEPT: usize = 256;
const HOOKS_KEPT: usize = 5;
const FAILURES_KEPT: usize = 100;

/// By job, with children under their parent.
#[derive(Debug, Default)]
pub struct Episodes(BTreeMap<JobKey, JobEpisodes>);

#[derive(Debug, Default)]
pub struct JobEpisodes {
    /// By group and task.
    pub restarts: BTreeMap<(Name, Name), Episode<Restart>>,
    /// By group.
    pub replacements: BTreeMap<Name, Episode<Replacement>>,
    /// By group and task, then by copy. Oldest first.
    pub failures: BTreeMap<(Name, Name), BTreeMap<Instance, Vec<Failure>>>,
    /// By group and task. Oldest first.
    pub hooks: BTreeMap<(Name, Name), Vec<HookFailure>>,
    /// The version of the job that these were last judged under, and until when that holds.
    judged: Option<(Option<u64>, Time)>,
}

impl JobEpisodes {
    pub fn groups(&self) -> impl Iterator<Item = &Name> {
        let tasks = self.restarts.keys().chain(self.failures.keys());
        tasks.map(|(group, _)| group).chain(self.replacements.keys())
    }

    /// Most of a job's events add nothing here, and wording its findings anew for each is costly.
    pub fn verdicts_hold_until(&self, version: Option<u64>, now: Time) -> Option<Time> {
        self.judged
            .filter(|&(under, until)| under == version && now < until)
            .map(|(_, until)| until)
    }
}

/// One copy of a task across reschedules: its job or child, its slot, and for a system job its node.
pub type Instance = (Name, u32, Option<Id>);

/// Events with no long quiet between them.
#[derive(Debug)]
pub struct Episode<T> {
    pub started_at: Time,
    last_at: Time,
    total: u64,
    /// Oldest first, each with the time at which it was noticed. Quiet counts from then, so
    /// that what happened while the watchdog was blind is still reported.
    recent: VecDeque<(Time, T)>,
}

impl<T> Episode<T> {
    fn new(started_at: Time) -> Self {
        Self { started_at, last_at: started_at, total: 0, recent: VecDeque::new() }
    }

    fn push(&mut self, event: T, at: Time, count: u32, now: Time) {
        self.last_at = self.last_at.max(at);
        self.total += u64::from(count);
        if self.recent.len() == EVENTS_KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back((now, event));
    }

    fn turn_back(&mut self, now: Time) {
        self.recent.iter_mut().for_each(|(noticed_at, _)| *noticed_at = now.min(*noticed_at));
    }

    fn keeps(&self, until: Time, stays: impl Fn(&T) -> bool) -> bool {
        self.newest_noticed_at() > until || self.events().any(stays)
    }

    /// Returns whether any event is left.
    fn expire(&mut self, now: Time, quiet: Duration) -> bool {
        self.recent.retain(|(noticed_at, _)| *noticed_at + quiet > now);
        !self.recent.is_empty()
    }

    /// ` (2 restarts in 6s)`, or nothing for a single one.
    pub fn tally(&self, noun: &str) -> String {
        let span = Elapsed(self.last_at.since(self.started_at));
        if self.total > 1 {
            format!(" ({} in {span})", counted(self.total, noun))
        } else {
            String::new()
        }
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.recent.iter().map(|(_, event)| event)
    }

    pub fn newest_noticed_at(&self) -> Time {
        self.recent.back().map_or(self.started_at, |(noticed_at, _)| *noticed_at)
    }

    pub fn oldest_noticed_at(&self) -> Time {
        self.recent.front().map_or(self.started_at, |(noticed_at, _)| *noticed_at)
    }
}

impl Episodes {
    /// Returns the job concerned, unless an operator asked for it.
    pub fn add_restart(&mut self, restart: &Restart, now: Time) -> Option<JobKey> {
        (restart.cause.kind() != CauseKind::Operator).then_some(())?;
        let task = (restart.place.group.clone(), restart.task.clone());
        let episode = self.of_mut(&restart.place).restarts.entry(task);
        episode.or_insert_with(|| Episode::new(restart.at)).push(
            restart.clone(),
            restart.at,
            restart.count,
            now,
        );
        Some(restart.place.job.family())
    }

    /// Returns the job concerned, unless someone asked for it.
    pub fn add_replacement(&mut self, replacement: &Replacement, now: Time) -> Option<JobKey> {
        use ReplacementKind::{Drain, JobUpdate, Operator};
        let Replacement { place, cause, at, .. } = replacement;
        (!matches!(cause.kind(), JobUpdate | Drain | Operator)).then_some(())?;
        let episode = self.of_mut(place).replacements.entry(place.group.clone());
        episode.or_insert_with(|| Episode::new(*at)).push(replacement.clone(), *at, 1, now);
        Some(place.job.family())
    }

    pub fn add_failure(&mut self, failure: &Failure, cluster: &Cluster, now: Time) {
        let Failure { place, slot, task, .. } = failure;
        let runs_per_node =
            cluster.job(&place.job).and_then(Job::kind).is_some_and(JobKind::runs_per_node);
        let instance = (place.job.id.clone(), *slot, runs_per_node.then(|| place.node.clone()));
        let instances = self.of_mut(place).failures.entry((place.group.clone(), task.clone()));
        let instances = instances.or_default();
        // Children sort by their launch.
        if place.job.is_child()
            && instances.len() >= CHILDREN_KEPT
            && !instances.contains_key(&instance)
        {
            instances.pop_first();
        }
        let failures = instances.entry(instance).or_default();
        // An allocation that was forgotten brings all its failures again with its next write.
        let is_same = |known: &Failure| {
            (&known.place.allocation, known.at, &known.cause)
                == (&place.allocation, failure.at, &failure.cause)
        };
        if failure.cause != Cause::Unknown && failures.iter().any(is_same) {
            return;
        }
        let [at, latest_at] = [failure.at, failure.latest_at].map(|at| at.min(now));
        let failure = Failure { at, latest_at, ..failure.clone() };
        failures.insert(failures.partition_point(|other| other.at <= failure.at), failure);
        failures.drain(..failures.len().saturating_sub(FAILURES_KEPT));
    }

    /// Returns the job concerned, if that is news.
    pub fn add_hook(&mut self, hook: &HookFailure, quiet: Duration, now: Time) -> Option<JobKey> {
        let (job, task) = (hook.place.job.family(), (hook.place.group.clone(), hook.task.clone()));
        let known =
            self.0.get(&job).and_then(|it| it.hooks.get(&task)).map_or(&[][..], Vec::as_slice);
        let is_same =
            |it: &HookFailure| (&it.place.allocation, it.at) == (&hook.place.allocation, hook.at);
        let is_known = known.iter().any(|it| is_same(it) && it.is_fatal == hook.is_fatal)
            || (known.len() == HOOKS_KEPT && hook.at < known[0].at);
        (hook.at + quiet > now && !is_known).then_some(())?;
        let hooks = self.of_mut(&hook.place).hooks.entry(task).or_default();
        hooks.retain(|it| !is_same(it));
        hooks.insert(hooks.partition_point(|it| it.at <= hook.at), hook.clone());
        hooks.drain(..hooks.len().saturating_sub(HOOKS_KEPT));
        Some(job)
    }

    /// Marks the restarts that have every allocation of a group failing its checks at once, though
    /// each runs again. Returns whether there were any.
    pub fn note_unready(&mut self, cluster: &Cluster, key: &JobKey, now: Time) -> bool {
        let Some((job, episodes)) = cluster.job(key).zip(self.0.get_mut(key)) else { return false };
        let mut is_news = false;
        for (name, spec, group) in job.checked_groups().filter(|(.., group)| group.live() > 1) {
            let is_unready = |it| matches!(cluster.health(spec, it, now), Health::Failing(_));
            let mut running = group.running().peekable();
            if running.peek().is_none()
                || !running.all(|it| !it.1.has_passed_since_start() && is_unready(it))
            {
                continue;
            }
            for (_, episode) in episodes.restarts.iter_mut().filter(|((it, _), _)| it == name) {
                let restarted =
                    BTreeSet::from_iter(episode.events().map(|it| &it.place.allocation)).len();
                let is_all = restarted >= EVENTS_KEPT.min(group.live() as usize);
                if let Some((_, last)) =
                    episode.recent.back_mut().filter(|(_, it)| is_all && it.took_down.is_none())
                {
                    (last.took_down, is_news) = (Some(group.live()), true);
                }
            }
        }
        episodes.judged.take_if(|_| is_news);
        is_news
    }

    fn of_mut(&mut self, place: &Place) -> &mut JobEpisodes {
        let episodes = self.0.entry(place.job.family()).or_default();
        episodes.judged = None;
        episodes
    }

    pub fn note_judged(&mut self, job: &JobKey, version: Option<u64>, until: Time) {
        if let Some(episodes) = self.0.get_mut(job) {
            episodes.judged = Some((version, until));
        }
    }

    pub fn forget_verdicts_of(&mut self, job: &JobKey) {
        self.0.get_mut(job).into_iter().for_each(|episodes| episodes.judged = None);
    }

    pub fn forget_verdicts(&mut self) {
        self.0.values_mut().for_each(|episodes| episodes.judged = None);
    }

    /// Returns whether an episode of restarts has changed by it.
    pub fn expire(
        &mut self,
        job: &JobKey,
        job_exists: bool,
        now: Time,
        thresholds: impl FnOnce() -> Thresholds,
    ) -> bool {
        let Some(episodes) = self.0.get_mut(job) else { return false };
        let thresholds = &thresholds();
        let restarts = |episodes: &JobEpisodes| {
            episodes.restarts.values().map(|it| it.recent.len()).sum::<usize>()
        };
        let before = restarts(episodes);
        episodes.restarts.retain(|_, episode| episode.expire(now, thresholds.get(EVENT_QUIET)));
        episodes.replacements.retain(|_, episode| episode.expire(now, thresholds.get(EVENT_QUIET)));
        let memory = failure_memory(thresholds);
        episodes.failures.retain(|_, instances| {
            instances
                .retain(|_, failures| failures.last().is_some_and(|last| last.at + memory > now));
            !instances.is_empty()
        });
        episodes.hooks.retain(|_, hooks| {
            hooks.last().is_some_and(|it| it.at + thresholds.get(EVENT_QUIET) > now)
        });
        let has_changed = !job_exists || restarts(episodes) != before;
        if !job_exists
            || (episodes.restarts.is_empty()
                && episodes.replacements.is_empty()
                && episodes.failures.is_empty()
                && episodes.hooks.is_empty())
        {
            self.0.remove(job);
        }
        has_changed
    }

    pub fn has_failed_since(&self, job: &JobKey, group: &Name, since: Time) -> bool {
        let tasks = self.0.get(job).into_iter().flat_map(|it| &it.failures);
        let copies = tasks.filter(|((name, _), _)| name == group).flat_map(|(_, it)| it.values());
        copies.flatten().any(|failure| failure.at > since)
    }

    /// Forgets the group's failures up to `until`, and with `is_gone` its other events too. Returns
    /// whether there were any.
    pub fn forget(&mut self, job: &JobKey, group: &Name, until: Time, is_gone: bool) -> bool {
        let Some(episodes) = self.0.get_mut(job) else { return false };
        let before = episodes.groups().count();
        episodes.restarts.retain(|(name, _), episode| {
            name != group || episode.keeps(until, |it| !is_gone && !it.cause.is_failure())
        });
        episodes.replacements.retain(|name, episode| {
            name != group
                || episode.keeps(until, |it| !is_gone && it.cause.kind() != ReplacementKind::Failed)
        });
        episodes.failures.retain(|(name, _), copies| {
            copies.retain(|_, failures| {
                failures.retain(|failure| name != group || failure.at > until);
                !failures.is_empty()
            });
            !copies.is_empty()
        });
        episodes.judged = None;
        episodes.groups().count() < before
    }

    pub fn turn_back(&mut self, now: Time) {
        for job in self.0.values_mut() {
            job.restarts.values_mut().for_each(|episode| episode.turn_back(now));
            job.replacements.values_mut().for_each(|episode| episode.turn_back(now));
            let failures = job.failures.values_mut().flat_map(BTreeMap::values_mut).flatten();
            failures.for_each(|it| (it.at, it.latest_at) = (it.at.min(now), it.latest_at.min(now)));
        }
    }

    pub fn of(&self, job: &JobKey) -> Option<&JobEpisodes> {
        self.0.get(job)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&JobKey, &JobEpisodes)> {
        self.0.iter()
    }
}

/// How long after its last failure a copy of a task can still matter to a crash loop.
pub fn failure_memory(thresholds: &Thresholds) -> Duration {
    thresholds.get(CRASH_LOOP_WINDOW).max(thresholds.get(EVENT_QUIET))
}
