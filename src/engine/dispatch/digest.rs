//! One notification for more incidents than a receiver should get in a minute.

use std::sync::Arc;
use std::time::Duration;

use super::alert::Alert;
use super::outbox::Outbox;
use super::report::Report;
use crate::model::text::{counted, listed};
use crate::model::{Evidence, FindingData, FindingId, Name, Severity, Step, Steps, Time, sentence};

/// What a digest has in place of a rule.
pub const DIGEST: &str = "digest";
/// A later burst gets a digest of its own, so that it is not lost in one that was acknowledged.
const TAKES_MORE_FOR: Duration = Duration::from_mins(5);
const INCIDENTS_SHOWN: usize = 10;

impl Outbox {
    pub(super) fn put_in_digest(&mut self, keys: &[Name], ui_url: &str, now: Time) {
        let reports: Vec<_> =
            keys.iter().filter_map(|key| Some(self.alerts.get(key)?.latest.clone())).collect();
        let is_recent = |key: &&Name| {
            self.alerts.get(key).is_some_and(|it| it.opened_at + TAKES_MORE_FOR > now)
        };
        let digest = self.open_digests.iter().find(is_recent).cloned().unwrap_or_else(|| {
            let cluster = reports[0].finding.cluster.clone();
            let id = FindingId::new(&cluster, DIGEST, [&*now.to_string(), &keys[0]]);
            let key = self.alerts.free_key(&id);
            let finding = FindingData {
                severity: Severity::Info,
                steps: Steps(vec![Step::look("nomad-watchdog check")]),
                url: format!("{ui_url}/ui/jobs"),
                ..FindingData::new(id, DIGEST, "rate_limit", cluster, now)
            };
            let report = Report { finding, weight: 0, nodes: 0, members: Vec::new() };
            self.alerts.add(key.clone(), Alert::new(report.into(), now));
            key
        });
        for key in keys {
            // One that has ended already is counted in the digest, and needs nothing further.
            if let Some(alert) = self.alerts.remove(key).filter(|alert| alert.ended_at.is_none()) {
                let digest = Some((digest.clone(), alert.latest.finding.severity));
                self.alerts.add(key.clone(), Alert { digest, is_queued: false, ..alert });
            }
        }
        self.alerts.change(&digest, |alert| alert.take_in(reports));
        self.open_digests.insert(digest);
        self.end_empty_digests(now);
    }

    pub(super) fn end_empty_digests(&mut self, now: Time) {
        for key in
            Vec::from_iter(self.open_digests.extract_if(.., |key| !self.alerts.is_in_use(key)))
        {
            self.alerts.change(&key, |digest| digest.ended_at = Some(now));
        }
    }
}

impl Alert {
    /// The newcomers are listed first, worst first.
    fn take_in(&mut self, mut reports: Vec<Arc<Report>>) {
        reports.sort_by_cached_key(|report| report.finding.urgency());
        let findings = reports.iter().map(|report| &report.finding);
        let Report { finding: digest, weight: total, .. } = Arc::make_mut(&mut self.latest);
        for finding in findings.clone() {
            *self.digested.entry(finding.rule.clone()).or_default() += 1;
            digest.severity = digest.severity.max(finding.severity);
        }
        *total += reports.len();
        let by_rule = self.digested.iter().map(|(rule, count)| format!("{count} {}", &**rule));
        digest.summary = sentence![
            counted(*total, "incident"),
            ", too many to send one by one: ",
            listed(by_rule, usize::MAX)
        ];
        let lines = findings
            .map(|it| Evidence::note(sentence![format!("{}: ", it.severity), it.summary.clone()]));
        digest.evidence =
            lines.chain(std::mem::take(&mut digest.evidence)).take(INCIDENTS_SHOWN).collect();
        if let more @ 1.. = total.saturating_sub(INCIDENTS_SHOWN) {
            digest.evidence.push(Evidence::note(format!("and {more} more")));
        }
    }
}
