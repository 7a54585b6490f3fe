//! What came before a finding: the job's last release, and the last time that it failed this way.

use std::collections::BTreeMap;
use std::time::Duration;

use super::wording;
use crate::engine::state::{CLOCK_SKEW, Job};
use crate::model::{
    Elapsed, Evidence, FindingData, JobKey, Name, Precedent, Resolution, RuleName, Since, Time,
    sentence,
};

const JUST_BEFORE: Duration = Duration::from_mins(30);
const IMAGES_SHOWN: usize = 3;
/// Past this, the older half is forgotten.
const PRECEDENTS_KEPT: usize = 10_000;

#[derive(Debug, Default)]
pub struct Precedents(BTreeMap<(JobKey, RuleName, Name), (Time, Time, Resolution)>);

impl Precedents {
    pub fn add(
        &mut self,
        Precedent { job, rule, reason, started_at, ended_at, resolution }: Precedent,
    ) {
        let known = self.0.entry((job, rule, reason)).or_insert((started_at, ended_at, resolution));
        if ended_at > known.1 {
            *known = (started_at, ended_at, resolution);
        }
        if self.0.len() > PRECEDENTS_KEPT {
            let mut ends = Vec::from_iter(self.0.values().map(|it| it.1));
            let (_, &mut middle, _) = ends.select_nth_unstable(PRECEDENTS_KEPT / 2);
            self.0.retain(|_, it| it.1 > middle);
        }
    }

    pub fn note_end(&mut self, finding: &FindingData) {
        let ending = finding.resolved_at.zip(finding.resolution);
        if let Some((job, (ended_at, resolution))) = finding.job_key().zip(ending) {
            let (rule, reason) = (finding.rule.clone(), finding.reason.clone());
            self.add(Precedent {
                job,
                rule,
                reason,
                started_at: finding.started_at,
                ended_at,
                resolution,
            });
        }
    }

    pub fn of(&self, finding: &FindingData) -> Option<Evidence> {
        let key = (finding.job_key()?, finding.rule.clone(), finding.reason.clone());
        let &(started_at, ended_at, resolution) =
            self.0.get(&key).filter(|it| it.0 < finding.started_at)?;
        let ending = match resolution {
            Resolution::Recovered => "recovered",
            Resolution::Expired => "went quiet",
            Resolution::Gone => "was stopped or replaced",
            Resolution::Unwatched => "was no longer watched",
        };
        let lasted = Elapsed(ended_at.since(started_at));
        Some(Evidence::note(sentence![
            "this also happened ",
            Since(started_at),
            format!(" ago, and {ending} after {lasted}")
        ]))
    }
}

pub fn release_before(job: &Job, finding: &FindingData) -> Option<Evidence> {
    let started_at = finding.started_at;
    // A rollback follows its cause at once, and must not be taken for it.
    let own = job.deployments.iter().find(|it| Some(&it.id) == finding.deployment.as_ref());
    let releases = job.definition.as_ref()?.releases.iter().filter(|(at, change)| {
        own.is_none_or(|it| it.job_version == change.version) && started_at <= *at + JUST_BEFORE
    });
    let before = |margin| releases.clone().find(|(at, _)| *at <= started_at + margin);
    let (at, change) = before(Duration::ZERO).or_else(|| before(CLOCK_SKEW))?;
    let mut note =
        format!("{} before it began, {}", Elapsed(started_at.since(*at)), wording::change(change));
    for [task, from, to] in change.images.iter().take(IMAGES_SHOWN) {
        note += &format!("; the image of task {task} went from {from} to {to}");
    }
    Some(Evidence::note(note))
}
