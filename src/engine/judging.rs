//! Marks the subjects that changes concern, and runs the rules on one.

use super::{Engine, Subject, rules, subject};
use crate::model::{Finding, JobKey, Time};

impl Engine {
    pub(super) fn judge_everything_again(&mut self) {
        let jobs =
            self.cluster.jobs().map(|(key, _)| key).chain(self.episodes.iter().map(|(key, _)| key));
        self.dirty.extend(
            jobs.flat_map(|key| [Subject::Job(key.clone()), Subject::Allocations(key.clone())]),
        );
        self.dirty.extend(self.cluster.nodes().keys().cloned().map(Subject::Node));
        self.dirty.extend(self.findings.with_subjects().map(|(subject, _)| subject.clone()));
        self.dirty.extend([Subject::Watchdog, Subject::Storms]);
        self.episodes.forget_verdicts();
        self.findings.fold_again();
    }

    pub(super) fn take_news(&mut self) {
        let mut news = self.cluster.take_news();
        self.tracer.note_restarts(&news.restarts);
        self.timelines.note_news(&news, &self.cluster);
        if !news.restarts.is_empty() {
            self.dirty.insert(Subject::Storms);
        }
        self.revision += u64::from(!news.restarts.is_empty() || !news.replacements.is_empty());
        news.replacements.retain(|replacement| !rules::ends_a_shortage(self, replacement));
        self.dirty.extend(
            self.episodes.record(&mut news, &self.cluster, self.now).into_iter().map(Subject::Job),
        );
        self.dirty.extend(news.nodes.into_iter().map(Subject::Node));
        for key in news.jobs {
            if key.is_child() && self.cluster.job(&key).is_none() && self.drop_subjects(&key) {
                continue;
            }
            match subject::scan_delay(&self.cluster, &key).filter(|_| !self.was_blind) {
                Some(delay) => self
                    .rechecks
                    .no_later_than(&Subject::Allocations(key.clone()), self.now + delay),
                None => _ = self.dirty.insert(Subject::Allocations(key.clone())),
            }
            self.dirty.insert(Subject::Job(key));
        }
        for key in news.new_meta {
            self.notice_meta_mistakes(&key);
        }
        for (key, milestone) in news.milestones {
            let change =
                rules::describe_milestone(&key, &milestone, &self.settings.ui_url, self.now);
            self.revision += u64::from(self.router.announce(&change, &self.cluster));
        }
    }

    /// Returns whether nothing about a child that is gone was left to judge. Else children would
    /// pile up for as long as the engine is blind.
    fn drop_subjects(&mut self, key: &JobKey) -> bool {
        let subjects = [Subject::Job(key.clone()), Subject::Allocations(key.clone())];
        let is_settled = subjects.iter().all(|subject| {
            self.findings.of(subject).next().is_none() && !self.conditions.contains_key(subject)
        });
        for subject in subjects.iter().filter(|_| is_settled) {
            self.dirty.remove(subject);
            self.rechecks.set(subject, None);
        }
        is_settled
    }

    fn notice_meta_mistakes(&mut self, key: &JobKey) {
        let Some(meta) = self.cluster.job(key).and_then(|job| job.meta()) else { return };
        let mistakes = meta.mistakes(&self.settings.routes);
        self.notices
            .extend(mistakes.map(|mistake| format!("job {}/{}: {mistake}", key.namespace, key.id)));
    }

    pub(super) fn judge(&mut self, subject: &Subject) -> Vec<Finding> {
        if let Subject::Job(key) = subject {
            self.cluster.settle(key, self.now);
            self.timelines.follow(key, &self.cluster, self.now);
            let thresholds = self.settings.tuning.thresholds(self.cluster.target(Some(key), None));
            if self.episodes.expire(
                key,
                self.cluster.families().contains_key(key),
                self.now,
                &thresholds,
            ) {
                self.dirty.insert(Subject::Storms);
            }
        }
        let verdicts = rules::judge(self, subject);
        self.note_near_misses(subject, &verdicts.conditions);
        if verdicts.conditions.is_empty() {
            self.conditions.remove(subject);
        } else {
            self.conditions.insert(subject.clone(), verdicts.conditions);
        }
        let stays =
            |it: &Finding| verdicts.unknown.contains(&it.rule) || verdicts.kept.contains(&it.id);
        let transitions = self.findings.update(subject, verdicts.firing, stays, self.now);
        self.tracer.note_judgement(subject, &transitions);
        let recheck_at =
            verdicts.recheck_at.into_iter().chain(self.findings.inherited_until(subject)).min();
        self.rechecks.set(subject, recheck_at);
        // Rules consult the open findings, so a transition can change the next verdict.
        if let Some((key, version)) = subject.job().zip(verdicts.episodes_judged_under)
            && transitions.is_empty()
        {
            let until = recheck_at.into_iter().fold(self.now + rules::REFRESH, Time::min);
            self.episodes.note_judged(key, version, until);
        }
        transitions
    }
}
