//! Keeps a receiver's threads in step with the incidents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::outbox::Outbox;
use super::thread::{Account, Thread};
use crate::engine::findings::{Incident, OpenFindings};
use crate::model::{Finding, FindingId, Name, Outcome, Time};

/// An incident that opens this often within three quiet periods is flapping.
const FLAPPING_OPENINGS: usize = 3;

impl Outbox {
    pub(super) fn follow(
        &mut self,
        open: &OpenFindings,
        takes: impl Fn(&Finding) -> bool,
        now: Time,
    ) {
        let incidents = open.incidents();
        let mut unclaimed: BTreeMap<FindingId, Name> = self
            .threads
            .iter()
            .filter(|(_, it)| !it.is_digest())
            .map(|(key, it)| (it.lead.clone(), key.clone()))
            .collect();
        let mut leaderless = Vec::new();
        for (lead, incident) in incidents {
            match unclaimed.remove(lead) {
                Some(key) => self.bring_up_to_date(&key, incident, open),
                None => leaderless.push((lead, incident)),
            }
        }

        // An incident whose lead has changed goes on in the thread that it already has here.
        let live = unclaimed.iter().filter(|(_, key)| self.threads[*key].ended_at.is_none());
        let heirs: BTreeMap<FindingId, FindingId> = live
            .flat_map(|(lead, key)| {
                self.threads[key].members.iter().chain([lead]).map(|id| (id.clone(), lead.clone()))
            })
            .collect();
        for (lead, incident) in leaderless {
            let candidates = incident.members.iter().filter_map(|id| heirs.get(id));
            let former_lead = candidates
                .filter_map(|lead| Some((&self.threads[unclaimed.get(lead)?], lead)))
                .min_by_key(|(thread, _)| (thread.is_unheard_of(), thread.opened_at));
            if let Some(key) = former_lead.and_then(|(_, lead)| unclaimed.remove(lead)) {
                self.bring_up_to_date(&key, incident, open);
            } else if incident.findings(open).any(&takes) {
                self.open_thread(lead, incident, open, now);
            }
        }

        for (lead, key) in unclaimed {
            self.set_aside(&key, open.get(&lead).is_some(), now);
        }
        let inherited = self.threads.iter().filter(|(key, it)| it.lead.as_str() != &***key);
        self.inherited_keys = inherited.map(|(key, it)| (it.lead.clone(), key.clone())).collect();
        self.end_empty_digests(now);
    }

    fn open_thread(
        &mut self,
        lead: &FindingId,
        incident: &Incident,
        open: &OpenFindings,
        now: Time,
    ) {
        let Some(account) = account_of(incident, open) else { return };
        let window = self.pace.flap_quiet * 3;
        self.openings.retain(|_, times| {
            times.retain(|&at| at + window > now);
            !times.is_empty()
        });
        let openings = self.openings.entry(lead.clone()).or_default();
        openings.push(now);
        let thread = Thread {
            members: incident.members.iter().skip(1).cloned().collect(),
            is_flapping: openings.len() >= FLAPPING_OPENINGS,
            ..Thread::new(account, now)
        };
        self.threads.insert(self.free_key(lead), thread);
    }

    /// The finding's ID, unless an incident that it once led goes on under that.
    pub(super) fn free_key(&self, lead: &FindingId) -> Name {
        let keys = (1..)
            .map(|number| if number == 1 { lead.to_string() } else { format!("{lead}-{number}") });
        keys.map(Name::from).find(|key| !self.threads.contains_key(key)).unwrap_or_default()
    }

    fn bring_up_to_date(&mut self, key: &Name, incident: &Incident, open: &OpenFindings) {
        let Some((thread, lead)) = self.threads.get_mut(key).zip(incident.findings(open).next())
        else {
            return;
        };
        let shown = &thread.latest.finding;
        let is_same = shown.remediation.as_ref() == incident.remediation(open)
            && (&shown.id, &shown.reason, shown.trigger) == (&lead.id, &lead.reason, lead.trigger)
            && (shown.severity, thread.latest.weight, thread.latest.nodes)
                == (
                    incident.severity(open),
                    incident.critical_kinds(open),
                    incident.nodes(open).count(),
                );
        if let Some(account) = (!is_same).then(|| account_of(incident, open)).flatten() {
            thread.latest = account;
        }
        thread.lead = lead.id.clone();
        thread.members = incident.members.iter().skip(1).cloned().collect();
        (thread.ended_at, thread.is_muted) = (None, false);
        let needs_a_person = thread
            .latest
            .finding
            .remediation
            .as_ref()
            .is_some_and(|it| it.outcome == Outcome::Failed);
        thread
            .digest
            .take_if(|(_, severity)| thread.latest.finding.severity > *severity || needs_a_person);
    }

    /// For a thread whose lead heads no incident any more.
    fn set_aside(&mut self, key: &Name, is_open: bool, now: Time) {
        let Some(thread) = self.threads.get_mut(key).filter(|thread| thread.ended_at.is_none())
        else {
            return;
        };
        // What ends while its receiver is down is still owed; what ends within the wait never was.
        // Whatever the watchdog did is owed regardless.
        let is_owed = !is_open
            && thread.digest.is_none()
            && (thread.has_acted() || now >= thread.opened_at + self.pace.group_wait);
        if thread.is_unheard_of() && !is_owed {
            self.threads.remove(key);
        } else if is_open {
            thread.is_muted = true;
            thread.members.clear();
        } else {
            thread.ended_at = Some(now);
        }
    }

    pub(super) fn end_empty_digests(&mut self, now: Time) {
        let in_use: BTreeSet<Name> = self
            .threads
            .values()
            .filter_map(|thread| Some(thread.digest.as_ref()?.0.clone()))
            .collect();
        for (_, digest) in self
            .threads
            .iter_mut()
            .filter(|(key, thread)| thread.is_digest() && !in_use.contains(*key))
        {
            digest.ended_at.get_or_insert(now);
        }
    }
}

pub(super) fn account_of(incident: &Incident, open: &OpenFindings) -> Option<Account> {
    Some(Account {
        finding: Arc::new(incident.describe(open)?),
        weight: incident.critical_kinds(open),
        nodes: incident.nodes(open).count(),
    })
}
