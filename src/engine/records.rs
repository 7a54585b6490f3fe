//! Turns events and incidents into the records of the history.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::detect::{Ending, Findings, Incident, IncidentChange};
use super::event::Event;
use super::state::{Change, Cluster, DeploymentEventKind, DeploymentPhase};
use crate::model::{
    FindingData, FindingId, JobKey, MEMBERS_KEPT, Message, Name, NotificationKind, PastEvent,
    PastFinding, PastIncident, Record, Resolution, Time, TimelineEntry, content_name,
};

/// An open incident is recorded no more often, since a large one changes all the time.
const GATHERING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Records {
    pub cluster: Name,
    pub shard: Option<Name>,
    changed: BTreeMap<Name, Arc<Incident>>,
    pub due_at: Time,
    /// That of the last entry which the engine's own clock dated.
    last_at: Time,
    pub out: Vec<Record>,
}

impl Records {
    pub fn add_event(
        &mut self,
        event: &Event,
        entries: Vec<(Option<JobKey>, TimelineEntry)>,
        cluster: &Cluster,
        now: Time,
    ) {
        for (position, (job, mut entry)) in entries.into_iter().enumerate() {
            // What happens in one step keeps its order.
            if entry.at == now {
                self.last_at = Some(self.last_at + Duration::from_nanos(1))
                    .filter(|at| *at > now && *at < now + GATHERING)
                    .unwrap_or(now);
                entry.at = self.last_at;
            }
            let family = job.as_ref().map(JobKey::family);
            let mut past = PastEvent {
                id: Name::default(),
                cluster: self.cluster.clone(),
                namespace: family.as_ref().map(|it| it.namespace.clone()),
                job: family.map(|it| it.id),
                node: None,
                entry,
                child: job.as_ref().filter(|it| it.is_child()).map(|it| it.id.clone()),
                duration_seconds: None,
                incident_id: None,
            };
            let identity = complete(&mut past, event, position, cluster).unwrap_or_else(|| {
                format!("{} {}", past.entry.at.unix_nanos(), past.entry.summary)
            });
            past.id = content_name(&(&past.cluster, &job, past.entry.kind, identity)).into();
            self.out.push(Record::Event(past.into()));
        }
    }

    /// For those that a new process carries on.
    pub fn begin<'a>(&mut self, open: impl Iterator<Item = &'a Arc<Incident>>, now: Time) {
        self.changed.extend(open.map(|it| (it.occurrence.id.clone(), it.clone())));
        self.out.push(Record::OnlyOpen { ids: self.changed.keys().cloned().collect(), at: now });
    }

    pub fn add_incidents(
        &mut self,
        changes: &[IncidentChange],
        endings: &BTreeMap<FindingId, Resolution>,
        findings: &Findings,
        now: Time,
    ) {
        for IncidentChange { before, incident } in changes {
            let id = &incident.occurrence.id;
            let has_new_log =
                |before: &Arc<Incident>| before.lead().attachments != incident.lead().attachments;
            let is_eased = |before: &Arc<Incident>| {
                incident.severity() < before.severity() || before.lead().id != incident.lead().id
            };
            let has_changed_hands = before
                .as_ref()
                .is_some_and(|it| it.lead().acknowledgement() != incident.lead().acknowledgement());
            // Its worst state must not be lost to the gathering.
            if incident.end.is_some() || before.as_ref().is_some_and(is_eased) {
                let unrecorded = self.changed.remove(id).map(|it| self.record(&it, now));
                self.out.extend(unrecorded.map(|it| Record::Incident(it.into())));
            }
            if incident.end.is_none()
                && !has_changed_hands
                && before.as_ref().is_some_and(|it| !has_new_log(it))
            {
                self.changed.insert(id.clone(), incident.clone());
                continue;
            }
            self.changed.remove(id);
            let mut record = self.record(incident, now);
            let ids = || incident.findings.iter().map(|it| &it.id);
            match incident.end.map(|(_, ending)| ending) {
                Some(Ending::Merged) => {
                    record.merged_into =
                        ids().find_map(|id| findings.get(id)?.finding.incident_id.clone());
                }
                Some(Ending::Resolved) => {
                    record.resolution = Some(
                        ids()
                            .filter_map(|id| endings.get(id))
                            .copied()
                            .max()
                            .unwrap_or(Resolution::Expired),
                    );
                }
                None => {}
            }
            self.out.push(Record::Incident(record.into()));
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        (!self.changed.is_empty()).then_some(self.due_at)
    }

    pub fn flush(&mut self, now: Time) {
        if self.next_deadline().is_some_and(|at| at <= now || at > now + GATHERING) {
            let changed = std::mem::take(&mut self.changed);
            let records = Vec::from_iter(
                changed.values().map(|it| Record::Incident(self.record(it, now).into())),
            );
            self.out.extend(records);
            self.due_at = now + GATHERING;
        }
    }

    fn record(&self, incident: &Incident, now: Time) -> PastIncident {
        let all = || incident.findings.iter().map(Arc::as_ref);
        let severity = incident.severity().max(incident.lead().severity);
        let mut members = Vec::from_iter(all());
        members[1..].sort_by_key(|it| std::cmp::Reverse(it.severity));
        let member = |it: &&FindingData| PastFinding {
            id: it.id.clone(),
            rule: it.rule.clone(),
            reason: it.reason.clone(),
            severity: it.severity,
            namespace: it.namespace.clone(),
            job: it.job.clone(),
            summary: it.summary_at(now),
            started_at: it.started_at,
        };
        let (mut jobs, mut nodes): (Vec<_>, Vec<_>) = (
            all().filter_map(FindingData::job_key).collect(),
            all().filter_map(|it| it.node.clone()).collect(),
        );
        jobs.sort();
        jobs.dedup();
        nodes.sort();
        nodes.dedup();
        PastIncident {
            id: incident.occurrence.id.clone(),
            cluster: self.cluster.clone(),
            shard: self.shard.clone(),
            started_at: incident.occurrence.started_at.min(now),
            ended_at: incident.end.map(|(at, _)| at),
            resolution: None,
            merged_into: None,
            severity,
            finding: FindingData { severity, ..incident.describe() }.at(now),
            members: members.iter().take(MEMBERS_KEPT).map(member).collect(),
            members_total: members.len(),
            jobs,
            nodes,
            acknowledgements: Vec::from_iter(incident.lead().acknowledgement()),
        }
    }
}

/// Fills in what the event says beside its entry. Returns what tells it from all others, where that
/// is the same for the next process that sees it.
fn complete(
    past: &mut PastEvent,
    event: &Event,
    position: usize,
    cluster: &Cluster,
) -> Option<String> {
    let seconds = |from: Time, to: Time| Some(to.since(from).as_millis() as f64 / 1e3);
    let (place, detail) = match event {
        Event::Cluster(Change::Restart(it)) => {
            (&it.place, format!("{} {}", it.task, it.at.unix_nanos()))
        }
        Event::Cluster(Change::Failure(it)) => (&it.place, it.task.to_string()),
        Event::Cluster(Change::Replacement(it)) => (&it.place, format!("{:?}", it.next)),
        Event::Cluster(Change::Run(it)) => {
            past.duration_seconds = seconds(it.began_at, it.at);
            (&it.place, String::new())
        }
        Event::Cluster(Change::Unplaced(it)) => {
            return Some(format!("{} {}", it.job.id, it.at.unix_nanos()));
        }
        Event::Cluster(Change::Deployment(it)) => {
            let can_recur = match it.kind {
                DeploymentEventKind::Began => false,
                DeploymentEventKind::Promoted(_) => true,
                DeploymentEventKind::Became(state) => state.is_active(),
            };
            if let DeploymentEventKind::Became(state) = it.kind
                && matches!(state.into(), DeploymentPhase::Successful | DeploymentPhase::Failed)
            {
                past.duration_seconds = seconds(it.started_at, it.at);
            }
            return (!can_recur).then(|| format!("{} {:?}", it.id, past.entry.cause));
        }
        Event::Cluster(Change::Version(it)) => {
            let born_in = cluster.job(&it.job)?.definition.as_ref()?.create_index;
            return Some(format!("{born_in} {} {}", it.version, it.is_stopped));
        }
        Event::Cluster(Change::Node(it)) => {
            past.node = Some(it.name.clone());
            return Some(format!(
                "{} {} {}",
                it.name,
                past.entry.at.unix_nanos(),
                past.entry.summary
            ));
        }
        Event::Finding { finding, .. } | Event::Closing { finding, .. } => {
            (past.node, past.incident_id) = (finding.node.clone(), finding.incident_id.clone());
            return None;
        }
        Event::Notification { message: Message::Incidents { notifications, .. }, .. } => {
            let mut news = notifications.iter().filter(|it| it.kind != NotificationKind::Reminder);
            let finding = &news.nth(position)?.finding;
            (past.node, past.incident_id) = (finding.node.clone(), finding.incident_id.clone());
            return None;
        }
        Event::Acknowledgement(it) => {
            past.node = it.incident.lead().node.clone().filter(|_| position == 0);
            past.incident_id = Some(it.incident.occurrence.id.clone());
            return None;
        }
        Event::Decision(it) => {
            past.node = it.node.clone();
            return None;
        }
        _ => return None,
    };
    past.node = cluster.node(&place.node).map(|it| it.name.clone());
    Some(format!("{} {detail}", place.allocation))
}
