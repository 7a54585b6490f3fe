//! One notification for more incidents than a receiver should get in a minute.

use std::sync::Arc;
use std::time::Duration;

use super::outbox::Outbox;
use super::thread::{Account, Thread};
use crate::model::text::{counted, listed};
use crate::model::{Finding, FindingId, Name, Rule, Severity, Step, Steps, Time};

/// A later burst gets a digest of its own, so that it is not lost in one that was acknowledged.
const TAKES_MORE_FOR: Duration = Duration::from_mins(5);
const INCIDENTS_SHOWN: usize = 10;

impl Outbox {
    pub(super) fn put_in_digest(&mut self, keys: &[Name], ui_url: &str, now: Time) {
        let Some(cluster) =
            keys.first().map(|key| self.threads[key].latest.finding.cluster.clone())
        else {
            return;
        };
        let is_recent = |thread: &Thread| {
            thread.is_digest()
                && thread.ended_at.is_none()
                && thread.opened_at + TAKES_MORE_FOR > now
        };
        let recent =
            self.threads.iter().find(|(_, thread)| is_recent(thread)).map(|(key, _)| key.clone());
        let id = FindingId::new(&cluster, Rule::Digest, [&*now.to_string(), &keys[0]]);
        let key = recent.unwrap_or_else(|| self.free_key(&id));

        let mut findings = Vec::new();
        for member in keys {
            let Some(thread) = self.threads.get_mut(member) else { continue };
            thread.digest = Some((key.clone(), thread.latest.finding.severity));
            findings.push(thread.latest.finding.clone());
            // One that has ended already is counted in the digest, and needs nothing further.
            if thread.ended_at.is_some() {
                self.threads.remove(member);
            }
        }
        let digest = self.threads.entry(key).or_insert_with(|| {
            let finding = Finding {
                severity: Severity::Info,
                steps: Steps(vec![Step::look("nomad-watchdog check")]),
                url: format!("{ui_url}/ui/jobs"),
                ..Finding::new(id, Rule::Digest, "rate_limit", cluster, now)
            };
            Thread::new(Account { finding: Arc::new(finding), weight: 0, nodes: 0 }, now)
        });
        digest.take_in(findings);
        self.end_empty_digests(now);
    }
}

impl Thread {
    /// The newcomers are listed first, worst first.
    fn take_in(&mut self, mut findings: Vec<Arc<Finding>>) {
        findings.sort_by_key(|finding| finding.urgency());
        let digest = Arc::make_mut(&mut self.latest.finding);
        for finding in &findings {
            *self.digested.entry(finding.rule).or_default() += 1;
            digest.severity = digest.severity.max(finding.severity);
        }
        let total = self.latest.weight + findings.len();
        self.latest.weight = total;
        let by_rule =
            listed(self.digested.iter().map(|(rule, count)| format!("{count} {rule}")), usize::MAX);
        digest.summary =
            format!("{}, too many to send one by one: {by_rule}", counted(total, "incident"));
        let lines =
            findings.iter().map(|finding| format!("{}: {}", finding.severity, finding.summary));
        digest.evidence =
            lines.chain(std::mem::take(&mut digest.evidence)).take(INCIDENTS_SHOWN).collect();
        digest.evidence.extend(
            (total > INCIDENTS_SHOWN).then(|| format!("and {} more", total - INCIDENTS_SHOWN)),
        );
    }
}
