//! One notification for more incidents than a receiver should get in a minute.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::outbox::Outbox;
use super::thread::{Account, Thread};
use crate::model::text::{counted, listed};
use crate::model::{Finding, FindingId, Name, Rule, Severity, Time};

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
        let recent = self.threads.iter().find(|(_, thread)| is_recent(thread));
        let (key, id, weight) = match recent {
            Some((key, digest)) => (key.clone(), digest.lead.clone(), digest.latest.weight),
            None => {
                let id = FindingId::new(&cluster, Rule::Digest, [&*now.to_string()]);
                (self.free_key(&id), id, 0)
            }
        };
        // One that has ended already is named in this digest, and needs nothing further.
        let mut findings = Vec::new();
        for member in keys {
            let Some(thread) = self.threads.get_mut(member) else { continue };
            thread.digest = Some((key.clone(), thread.latest.finding.severity));
            if thread.ended_at.is_some() {
                findings.extend(self.threads.remove(member).map(|thread| thread.latest.finding));
            }
        }
        let members = self
            .threads
            .values()
            .filter(|thread| thread.digest.as_ref().is_some_and(|(digest, _)| *digest == key));
        let ended = findings.len();
        findings.extend(members.map(|thread| thread.latest.finding.clone()));
        let ended_at = (findings.len() == ended).then_some(now);

        let account = Account {
            finding: Arc::new(summarise(id, cluster, findings, ui_url, now)),
            weight: weight + keys.len(),
        };
        let digest = self.threads.entry(key).or_insert_with(|| Thread::new(account.clone(), now));
        (digest.latest, digest.ended_at) = (account, ended_at);
    }
}

fn summarise(
    id: FindingId,
    cluster: Name,
    mut findings: Vec<Arc<Finding>>,
    ui_url: &str,
    now: Time,
) -> Finding {
    findings.sort_by_key(|finding| finding.urgency());
    let mut by_rule = BTreeMap::<Rule, usize>::new();
    for finding in &findings {
        *by_rule.entry(finding.rule).or_default() += 1;
    }
    let worst = findings
        .iter()
        .take(INCIDENTS_SHOWN)
        .map(|finding| format!("{}: {}", finding.severity, finding.summary));
    let more = (findings.len() > INCIDENTS_SHOWN)
        .then(|| format!("and {} more", findings.len() - INCIDENTS_SHOWN));
    let started_at = findings.iter().map(|finding| finding.started_at).min().unwrap_or(now);
    Finding {
        severity: findings.first().map_or(Severity::Info, |finding| finding.severity),
        summary: format!(
            "{}, too many to send one by one: {}",
            counted(findings.len(), "incident"),
            listed(by_rule.iter().map(|(rule, count)| format!("{count} {rule}")), usize::MAX),
        ),
        evidence: worst.chain(more).collect(),
        next_steps: vec!["nomad-watchdog check".into()],
        url: format!("{ui_url}/ui/jobs"),
        ..Finding::new(id, Rule::Digest, "rate_limit", cluster, started_at)
    }
}
