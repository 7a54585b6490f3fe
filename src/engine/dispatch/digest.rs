//! One notification for more incidents than a receiver should get in a minute.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alert::Alert;
use super::outbox::Outbox;
use super::report::{Extent, Report};
use crate::engine::detect::wording;
use crate::model::text::{counted, listed};
use crate::model::{
    Evidence, FindingData, FindingId, Name, Resolution, Severity, Step, Steps, Time, content_name,
    sentence,
};

/// What a digest has in place of a rule.
pub const DIGEST: &str = "digest";
/// A later burst gets a digest of its own, so that it is not lost in one that was acknowledged.
const TAKES_MORE_FOR: Duration = Duration::from_mins(5);
const INCIDENTS_SHOWN: usize = 10;
const NAMED_IN_TITLE: usize = 3;
/// Thousands of members can end one by one, and each would cost a look at all the others.
pub const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// Beyond this, new members that are no worse wait for the next refresh, or the next message.
const MOST_REFRESHED_AT_ONCE: usize = 100;

/// The incidents that ended before a digest could tell of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Missed {
    count: usize,
    severity: Option<Severity>,
    summaries: Vec<String>,
}

impl Missed {
    fn add(&mut self, finding: &FindingData, ended_at: Time) {
        (self.count, self.severity) = (self.count + 1, self.severity.max(Some(finding.severity)));
        if self.summaries.len() < INCIDENTS_SHOWN / 2 {
            self.summaries.push(finding.summary.at(ended_at));
        }
    }
}

impl Outbox {
    pub(super) fn put_in_digest(&mut self, keys: &[Name], ui_url: &str, now: Time) {
        let Some(first) = keys.first().and_then(|key| self.alerts.get(key)) else { return };
        let cluster = first.latest.finding.cluster.clone();
        let page = first.latest.finding.page_url.as_ref().and_then(|it| it.split_once('#'));
        let page_url = page.map(|(base, _)| format!("{base}#/"));
        let takes_more = |(_, it): &(&Name, &Alert)| {
            let is_young = it.ended_at.is_none() && it.opened_at + TAKES_MORE_FOR > now;
            it.is_unheard_of() || (is_young && it.acknowledgement.is_none())
        };
        let known = self.alerts.digests().find(takes_more).map(|(key, _)| key.clone());
        let digest = known.unwrap_or_else(|| {
            let id = FindingId::new(&cluster, DIGEST, [&*now.to_string(), &keys[0]]);
            let key = self.alerts.free_key(&id);
            let finding = FindingData {
                steps: Steps(vec![Step::look("nomad-watchdog check")]),
                url: format!("{ui_url}/ui/jobs"),
                page_url,
                ..FindingData::new(id, DIGEST, "rate_limit", cluster, now)
            };
            self.alerts.add(key.clone(), Alert::new(Report::alone(finding).into(), now));
            key
        });
        self.alerts.change(&digest, |alert| {
            alert.ended_at = None;
            std::sync::Arc::make_mut(&mut alert.latest).weight += keys.len();
        });
        let joining = keys.iter().filter_map(|key| self.alerts.get(key));
        let worst = joining.map(|it| it.latest.finding.severity).max();
        let is_more_of_the_same = self.alerts.get(&digest).is_some_and(|it| {
            it.latest.weight > MOST_REFRESHED_AT_ONCE
                && it.told.as_ref().is_some_and(|told| Some(told.worst.0) >= worst)
        });
        for key in keys {
            let Some(alert) = self.alerts.remove(key) else { continue };
            if alert.ended_at.is_some() {
                self.note_end(&digest, &alert, alert.resolution, now);
            } else {
                let digest = Some((digest.clone(), alert.latest.finding.severity));
                self.alerts.add(key.clone(), Alert { digest, is_queued: false, ..alert });
            }
        }
        self.alerts.stale_digests.insert(digest);
        self.has_unworded_members = true;
        if !is_more_of_the_same {
            self.refresh_digests(now);
        }
    }

    /// For a member that has ended.
    pub(super) fn note_end(
        &mut self,
        digest: &Name,
        member: &Alert,
        resolution: Resolution,
        now: Time,
    ) {
        self.alerts.change(digest, |digest| {
            digest.resolution = digest.resolution.max(resolution);
            if digest.told.as_ref().is_none_or(|told| told.report.weight < digest.latest.weight) {
                let ended_at = member.well_since().or(member.ended_at).unwrap_or(now);
                digest.missed.add(&member.latest.finding, ended_at);
            }
        });
    }

    /// For a member that goes on elsewhere, so that the digest's end is no recovery.
    pub(super) fn note_handover(&mut self, digest: Option<Name>) {
        let note = |digest: &mut Alert| digest.resolution = digest.resolution.max(Resolution::Gone);
        digest.iter().for_each(|digest| self.alerts.change(digest, note));
    }

    /// Brings their words up to date, lets go of members that the limit has room for, and ends those
    /// that have none left.
    pub(super) fn refresh_digests(&mut self, now: Time) {
        (self.digests_refreshed_at, self.has_unworded_members) = (now, false);
        let limit = self.route.rate_limit.map_or(usize::MAX, |limit| limit as usize);
        for key in self.alerts.stale_digests.clone() {
            let Some(digest) = self.alerts.get(&key).filter(|it| it.ended_at.is_none()) else {
                continue;
            };
            let mut members = Vec::from_iter(self.alerts.in_digest(&key));
            members.sort_by_cached_key(|(_, it)| {
                (it.latest.down().next().is_none(), it.latest.finding.urgency())
            });
            let report =
                describe(digest, &Vec::from_iter(members.iter().map(|(_, it)| &*it.latest)));
            let (count, is_empty) = (members.len(), members.is_empty());
            members.retain(|(_, it)| !it.is_silenced);
            // It is acknowledged once all that it speaks for are, under whichever it had first.
            let acknowledgement = match members.iter().all(|(_, it)| it.acknowledgement.is_some()) {
                true => digest.acknowledgement.as_ref().or_else(|| {
                    members
                        .iter()
                        .filter_map(|(_, it)| it.acknowledgement.as_ref())
                        .max_by_key(|it| it.at)
                }),
                false => None,
            };
            let acknowledgement = acknowledgement.cloned();
            let report = report.filter(|_| is_empty || !members.is_empty());
            if members.len() > limit {
                members.retain(|(_, it)| it.latest.finding.severity == Severity::Critical);
            }
            let fit = members.len() <= limit;
            // To send one by itself would page for what someone has in hand, unless it may have a
            // page of its own from before a restart, which goes on escalating.
            members.retain(|(_, it)| it.acknowledgement.is_none() || it.was_offered);
            let leaving = BTreeSet::from_iter(members.iter().filter(|_| fit).map(|(key, _)| *key));
            let turning = self
                .alerts
                .in_digest(&key)
                .filter(|(key, it)| it.leaves_digest != leaving.contains(key));
            let turning = Vec::from_iter(turning.map(|(key, _)| key.clone()));
            let has_changed = report.as_ref().is_some_and(|it| !it.is_like(&digest.latest));
            // Version 1 had other words for the same.
            let is_told = digest.latest.extent.is_none() && digest.latest.weight == count;
            if has_changed || is_empty || acknowledgement != digest.acknowledgement {
                self.alerts.change(&key, |digest| {
                    digest.acknowledgement = acknowledgement;
                    digest.latest = report.map_or(digest.latest.clone(), Into::into);
                    if let Some(told) =
                        digest.told.as_mut().filter(|it| is_told && it.report.weight == count)
                    {
                        told.report = digest.latest.clone();
                    }
                    digest.ended_at = is_empty.then_some(now);
                });
            }
            turning.iter().for_each(|key| self.alerts.touch(key, |it| it.leaves_digest ^= true));
            // Nothing was left for it to say.
            if self
                .alerts
                .get(&key)
                .is_some_and(|it| is_empty && it.is_unheard_of() && it.missed.count == 0)
            {
                self.alerts.remove(&key);
            }
        }
        self.alerts.stale_digests.clear();
    }
}

/// `members` come worst first. `None` if there is nothing to say.
fn describe(digest: &Alert, members: &[&Report]) -> Option<Report> {
    let findings = members.iter().map(|report| &report.finding);
    let Missed { count: missed, severity, summaries } = &digest.missed;
    let severity = findings.clone().map(|it| it.severity).max().or(*severity)?;
    let mut by_rule = BTreeMap::<&str, usize>::new();
    findings.clone().for_each(|it| *by_rule.entry(&it.rule).or_default() += 1);
    let by_rule = listed(by_rule.iter().map(|(rule, count)| format!("{count} {rule}")), usize::MAX);
    let worst = findings.clone().take(NAMED_IN_TITLE).map(|it| {
        let subject =
            it.job_key().map(|job| wording::job(&job)).or(it.node.as_deref().map(Into::into));
        subject.map_or(it.label(), |subject| format!("{subject} ({})", it.reason))
    });
    let title = match members.len() {
        0 => format!(
            "{} began and ended before anything could be sent",
            counted(*missed, "incident")
        ),
        count => format!(
            "{}, too many to send one by one: {by_rule}; the worst: {}",
            counted(count, "incident"),
            listed(worst, NAMED_IN_TITLE)
        ),
    };
    let line = |it: &FindingData| sentence![format!("{}: ", it.severity), it.summary.clone()];
    let mut evidence = Vec::from_iter(findings.take(INCIDENTS_SHOWN).map(line).map(Evidence::note));
    evidence
        .extend(summaries.iter().map(|summary| Evidence::note(format!("has ended: {summary}"))));
    if let more @ 1.. = members.len() + missed - evidence.len() {
        evidence.push(Evidence::note(format!("and {more} more")));
    }
    let extent = Some(Extent { hash: content_name(&title), ..Extent::default() });
    let finding =
        FindingData { severity, summary: title.into(), evidence, ..digest.latest.finding.clone() };
    Some(Report { finding, extent, ..Report::clone(&digest.latest) })
}
