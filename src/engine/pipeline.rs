//! Runs the stages in turn. Each takes values from those before it, and all that happens is
//! published as an event.

use std::collections::BTreeMap;
use std::time::Duration;

use super::detect::rules::watchdog_blind::{self, BLIND};
use super::detect::{IncidentChange, Judged, Rule, job_page, wording};
use super::dispatch::{Delivery, is_about_blindness};
use super::remedy::{Output, Remediation, Situation};
use super::saves::{CHECKPOINT, PAGE_WAIT, REPLY_WAIT, Urgency};
use super::state::{Change, DeploymentEvent, DeploymentEventKind, DeploymentState};
use super::{
    DeliveryOutcome, Effect, Engine, Event, Held, Leadership, Rejection, Request, RequestId,
    timeline,
};
use crate::model::{ChangeEvent, Changes, Decision, FindingId, Name, Outcome, Resolution};

impl Engine {
    pub(super) fn advance(&mut self) {
        self.judge();
        if !self.is_stopping {
            self.send();
            self.ask_about_checks();
        }
        self.release();
        self.save();
        if let Some(records) = &mut self.records {
            records.flush(self.now);
            let out = std::mem::take(&mut records.out);
            self.effects.extend((!out.is_empty()).then_some(Effect::Records(out)));
        }
    }

    /// From the cluster's changes to what each receiver is owed.
    pub(super) fn judge(&mut self) {
        let news = self.cluster.take_news(self.now);
        self.poller.follow(&self.cluster, &news, self.now);
        self.detector.polling_lag = self.poller.lag();
        self.detector.set_impairments(
            self.view().impairments().collect(),
            self.dispatcher.working().collect(),
        );
        let Judged { subjects, endings, near_misses, meta_mistakes } =
            self.detector.judge(&self.cluster, &news, self.now);
        for change in news.changes {
            if let Change::Deployment(step) = &change {
                self.announce_deployment(step);
            }
            self.publish(Event::Cluster(change));
        }
        let events = near_misses
            .into_iter()
            .map(Event::NearMiss)
            .chain(meta_mistakes.into_iter().map(Event::Warning));
        events.for_each(|event| self.publish(event));

        let incidents = self.fold();
        let mut has_news = false;
        for (subject, transitions) in subjects {
            self.tracer.note_change(&subject);
            for finding in transitions {
                has_news = true;
                if finding.rule == Rule::WatchdogBlind {
                    self.blindness_saved_in = self.saves.next();
                }
                // Only now is it known whether it is folded or silenced.
                let open = self.detector.findings.get(&finding.id).map(|open| open.finding.clone());
                self.publish(Event::Finding {
                    subject: subject.clone(),
                    finding: open.clone().unwrap_or(finding.clone()),
                });
                if open.is_none() {
                    for status in self.view().statuses(&finding) {
                        self.publish(Event::Closing { finding: finding.clone(), status });
                    }
                }
            }
        }
        for change in std::mem::take(&mut self.detector.acknowledgements.changes) {
            self.publish(Event::Acknowledgement(change));
        }
        self.dispatcher.silences.follow(&incidents, &self.detector.findings);
        // Nothing is sent until a silence that has grown has taken hold.
        self.is_stale |= self.dispatcher.silences.has_changed();
        self.follow(incidents, &endings);
        self.end_foreign_alerts();
        if !self.is_stopping {
            self.remedy(|remediation, situation| remediation.consider(situation, has_news));
        }
        if self.makes_traces && self.cluster.visibility.is_clear() {
            let traces = self.tracer.finish(
                &self.cluster,
                &self.detector.findings,
                &self.settings.ui_url,
                self.now,
            );
            self.effects.extend(traces.into_iter().map(Effect::Trace));
        }
    }

    fn fold(&mut self) -> Vec<IncidentChange> {
        let silences = &mut self.dispatcher.silences;
        silences.advance(self.now);
        if silences.has_changed() {
            self.detector.fold_again(silences.take_changes());
        }
        self.detector.fold(|finding| silences.matching(finding), self.now)
    }

    fn follow(
        &mut self,
        mut changes: Vec<IncidentChange>,
        endings: &BTreeMap<FindingId, Resolution>,
    ) {
        for change in changes.iter().filter(|change| change.is_news()) {
            self.publish(Event::Incident(change.clone()));
        }
        if let Some(records) = &mut self.records {
            records.add_incidents(&changes, endings, &self.detector.findings, self.now);
        }
        self.wait_for_logs(&mut changes);
        // What is about the cluster may have ended unseen, and a job is yet to be labelled.
        let is_clear = self.cluster.visibility.is_clear();
        if std::mem::take(&mut self.has_new_routes) || (is_clear && self.has_unoffered) {
            let ready = self.detector.incidents.values().filter(|incident| {
                let rule = &incident.lead().rule;
                is_clear || *rule == Rule::WatchdogBlind || *rule == Rule::WatchdogImpaired
            });
            changes.extend(ready.map(|it| IncidentChange { before: None, incident: it.clone() }));
            self.has_unoffered = !is_clear;
        }
        self.dispatcher.follow(
            &changes,
            endings,
            &self.detector.findings,
            &self.settings.ui_url,
            self.now,
        );
    }

    /// Holds new incidents back while their logs are read, and adds those whose wait is over.
    fn wait_for_logs(&mut self, changes: &mut Vec<IncidentChange>) {
        self.logs.follow(changes, &self.cluster, self.now);
        while !self.is_stopping
            && let Some(log) = self.logs.poll(&self.detector.findings, self.now)
        {
            self.request(Request::Log(log), None);
        }
        let released = self.logs.release(&self.detector.findings, self.now);
        let released = released.iter().filter_map(|id| self.detector.incidents.get(id));
        changes.extend(released.map(|it| IncidentChange { before: None, incident: it.clone() }));
    }

    fn end_foreign_alerts(&mut self) {
        if !self.cluster.visibility.is_clear()
            || self.foreign_alerts_due.extract_if(..=self.now, |_| true).count() == 0
        {
            return;
        }
        // The last leader's view is saved only now and then.
        let unseen = self.settings.tuning.thresholds.get(BLIND).max(CHECKPOINT) + CHECKPOINT;
        let is_likely = self.last_leader_saw.take().is_some_and(|at| at + unseen < self.now);
        let states = watchdog_blind::of_any_copy(&self.detector.settings, self.now);
        self.dispatcher.end_foreign(states, is_likely, self.now);
    }

    pub(super) fn remedy(&mut self, act: impl FnOnce(&mut Remediation, Situation<'_>)) {
        let Self { cluster, detector, dispatcher, remediation, now, .. } = self;
        act(
            remediation,
            Situation { cluster, detector, silences: &dispatcher.silences, now: *now },
        );
        for output in std::mem::take(&mut self.remediation.outputs) {
            self.is_stale = true;
            match output {
                Output::Decided(decision) => {
                    self.detector.note_decision(&decision);
                    if decision.outcome == Outcome::Attempted {
                        self.announce_action(&decision);
                    }
                    self.publish(Event::Decision(decision));
                }
                Output::Look(object) => self.request(Request::Look(object), None),
                Output::Save => self.hold(Held::Action, self.saves.next()),
                Output::Write(action) => self.request(Request::Write(action), None),
            }
        }
    }

    fn ask_about_checks(&mut self) {
        while self.cluster.visibility.is_clear()
            && let Some(target) = self.poller.poll(&self.cluster, self.now)
        {
            self.request(Request::Checks(target), None);
        }
    }

    fn send(&mut self) {
        // What is about to be said must first have its place in an incident.
        if self.is_stale {
            return;
        }
        while let Some(delivery) = self.dispatcher.poll(
            &|id: &FindingId| self.detector.findings.get(id).is_some(),
            &self.settings.ui_url,
            self.now,
        ) {
            // One that is not sure to lead saves nothing.
            let number =
                if self.leadership == Leadership::Leading { delivery.after_save } else { 0 };
            self.hold(Held::Delivery(delivery), number);
        }
    }

    /// Until the save of that number has ended, or has taken too long.
    pub(super) fn hold(&mut self, held: Held, number: u64) {
        let (urgency, wait) = match held {
            Held::Delivery(_) => (Urgency::Prompt, PAGE_WAIT),
            // What it was decided on would grow stale.
            Held::Action => (Urgency::Urgent, PAGE_WAIT),
            Held::Reply(_) => (Urgency::Urgent, REPLY_WAIT),
        };
        self.saves.hold(held, number, urgency, self.now..self.now + wait);
    }

    fn release(&mut self) {
        while let Some((held, is_saved)) = self.saves.release(self.now) {
            match held {
                Held::Delivery(Delivery { receiver, message, .. }) => {
                    if self.leadership == Leadership::Leading || is_about_blindness(&message) {
                        self.request(Request::Deliver(receiver.clone(), message), Some(receiver));
                    } else {
                        let (cause, retry_after) = ("it was not the leader".into(), Duration::ZERO);
                        self.dispatcher.conclude(
                            &receiver,
                            &DeliveryOutcome::Failed { cause, retry_after },
                            self.now,
                        );
                    }
                }
                Held::Reply(number) => {
                    let is_kept = is_saved || self.saves.interval.is_none();
                    self.effects.push_back(Effect::Reply(
                        number,
                        is_kept.then_some(()).ok_or(Rejection::Unsaved),
                    ));
                }
                Held::Action => {
                    self.remedy(|remediation, situation| remediation.saved(is_saved, situation))
                }
            }
        }
    }

    pub(super) fn may_save(&self) -> bool {
        self.leadership == Leadership::Leading || self.is_stopping
    }

    fn save(&mut self) {
        if self.saves.interval.is_none() {
            return self.collect_changes(None);
        }
        if self.cluster.is_unsaved()
            || self.detector.is_unsaved()
            || self.dispatcher.is_unsaved()
            || self.remediation.memory.is_unsaved
            || self.trail.is_unsaved
            || self.tracer.is_unsaved
        {
            self.saves.ask(if self.is_stopping { Urgency::Urgent } else { Urgency::Routine });
        }
        // Findings and the alerts about them are saved in step.
        if self.may_save()
            && !self.is_stale
            && let Some(urgency) = self.saves.begin(self.now)
        {
            let mut changes = Changes::default();
            self.collect_changes(Some(&mut changes));
            self.request(Request::Save { changes, is_urgent: urgency == Urgency::Urgent }, None);
        }
    }

    fn collect_changes(&mut self, mut changes: Option<&mut Changes>) {
        self.remediation.memory.save(changes.as_deref_mut());
        self.trail.save(changes.as_deref_mut());
        // The ledger of fixes holds nothing else.
        let mut changes = changes.filter(|_| !self.remediation.is_by_hand());
        self.cluster.save(changes.as_deref_mut());
        self.detector.save(changes.as_deref_mut());
        self.dispatcher.save(changes.as_deref_mut(), self.saves.next());
        self.tracer.save(changes);
    }

    fn request(&mut self, request: Request, receiver: Option<Name>) {
        self.last_request = RequestId(self.last_request.0 + 1);
        self.requests.insert(self.last_request, receiver);
        self.effects.push_back(Effect::Request(self.last_request, request));
    }

    pub(super) fn publish(&mut self, event: Event) {
        let entries = timeline::entries(&event, self.now);
        self.timelines.record(&event, &entries, &self.cluster);
        if let Some(records) = &mut self.records {
            records.add_event(&event, entries, &self.cluster, self.now);
        }
        self.trail.record(&event);
        if self.makes_traces {
            self.tracer.record(&event, &self.cluster, self.now);
        }
        self.effects.push_back(Effect::Event(event.into()));
    }

    fn announce_deployment(&mut self, step: &DeploymentEvent) {
        let what = match step.kind {
            _ if !step.is_witnessed => return,
            DeploymentEventKind::Began => "began",
            DeploymentEventKind::Became(DeploymentState::Successful) => "succeeded",
            DeploymentEventKind::Became(DeploymentState::Failed { .. }) => "failed",
            _ => return,
        };
        let DeploymentEvent { job, job_version, .. } = step;
        let change = ChangeEvent {
            at: self.now,
            namespace: Some(job.namespace.clone()),
            job: Some(job.id.clone()),
            summary: format!(
                "{}: the deployment of version {job_version} {what}",
                wording::job(job)
            ),
            url: format!("{}/ui/{}", self.settings.ui_url, job_page(job, "deployments")),
        };
        let labels = self.detector.settings.labels(&self.cluster, Some(job));
        self.dispatcher.announce(&change, &labels.unwrap_or_default());
    }

    fn announce_action(&mut self, decision: &Decision) {
        // The action may have ended its finding already.
        let key = decision.job_key();
        let page = key.as_ref().map_or("clients".into(), |job| job_page(job, ""));
        let labels = self.detector.settings.labels(&self.cluster, key.as_ref());
        let Decision { namespace, job, node, summary, .. } = decision.clone();
        let summary = format!(
            "{}: nomad-watchdog {summary}",
            job.as_deref().or(node.as_deref()).unwrap_or_default()
        );
        let url = format!("{}/ui/{page}", self.settings.ui_url);
        let change = ChangeEvent { at: self.now, namespace, job, summary, url };
        self.dispatcher.announce(&change, &labels.unwrap_or_default());
    }
}
