//! Gives each input to the stage that it concerns.

use std::time::Duration;

use super::detect::Findings;
use super::detect::rules::restart_storm::is_more_than_routine;
use super::detect::rules::watchdog_blind::BLIND;
use super::detect::tuning::FLAP_QUIET;
use super::dispatch::Silences;
use super::remedy::Memory;
use super::saves::Urgency;
use super::trail::Trail;
use super::{
    Command, Effect, Engine, Event, Halt, Held, Input, Leadership, Rejection, RequestId, Response,
};
use crate::model::{
    Blindness, Cover, Impairment, ImpairmentKind, KillSwitchEntry, KillSwitchOutcome, Ledger,
    Sight, Source, Table, Unread,
};

/// From when a copy is cut off, beside the threshold, until its alert has arrived.
const SENDING_TAKES: Duration = Duration::from_mins(1);
const MOST_SILENCES: usize = 1000;

impl Engine {
    pub(super) fn take_in(&mut self, input: Input) {
        match input {
            Input::Observations(observations) => self.cluster.apply(self.now, observations),
            Input::Time => {}
            Input::Settings(settings) => {
                self.settings = *settings;
                self.configure();
            }
            Input::Leadership(leadership) => self.set_leadership(leadership),
            Input::Cover(cover) => self.set_cover(cover),
            Input::Leap(by) => {
                self.cluster.visibility.leap(by);
                self.detector.leap(by, self.now);
                self.impairments.values_mut().for_each(|it| it.since = it.since + by);
            }
            Input::CopyLost => {
                let blind = self.settings.tuning.thresholds.get(BLIND);
                self.foreign_alerts_due.insert(self.now + blind + SENDING_TAKES);
            }
            Input::Impairment(kind, detail) => self.set_impairment(kind, detail),
            Input::ServiceLedger(ledger) => self.adopt_guards(&ledger),
            Input::FixesLedger(ledger) => {
                let attempts = Memory::restore(&mut ledger.reader()).attempts;
                self.remedy(|remediation, situation| remediation.learn_of(attempts, situation))
            }
            Input::NodeNames(names) => self.detector.node_names = names,
            Input::Precedents(all) => {
                all.into_iter().for_each(|it| self.detector.precedents.add(it))
            }
            Input::Command(number, command) => match self.obey(command) {
                Ok(()) => self.hold(Held::Reply(number), self.saves.next()),
                rejected => self.effects.push_back(Effect::Reply(number, rejected)),
            },
            Input::Done(id, response) => self.conclude(id, response),
            Input::Stop => {
                self.is_stopping = true;
                self.records.iter_mut().for_each(|records| records.due_at = self.now);
                // A last save can undo a snapshot restore, and is refused if it comes too late.
                self.saves.ask(Urgency::Urgent);
            }
        }
    }

    pub(super) fn configure(&mut self) {
        let Self { settings, now, .. } = self;
        self.detector.settings = settings.for_detector();
        self.detector.judge_everything_again(&self.cluster);
        self.dispatcher.silences.configure(settings.maintenance.clone(), *now);
        self.dispatcher.configure(
            &settings.routes,
            settings.tuning.thresholds.get(FLAP_QUIET),
            *now,
        );
        (self.remediation.policy, self.remediation.due_at) =
            (settings.remediation.clone(), Some(*now));
        self.has_new_routes = true;
        self.logs.policy = self.settings.evidence.clone();
        if let Some(records) = &mut self.records {
            (records.cluster, records.shard) =
                (self.settings.cluster.clone(), self.settings.shard.clone());
        }
        self.poller.rate = self.settings.check_requests_per_second;
        if self.poller.rate == 0 || self.cluster.is_off(Source::NomadChecks) {
            let why = (self.poller.rate == 0).then_some(Unread::Off);
            self.cluster.set_unread(Source::NomadChecks, why, self.now);
        }
    }

    /// Takes what is dated later than now as having just happened. Else a finding would stay open,
    /// and a reminder unsent, for as long as the clock was ahead. Remediation keeps its dates, which
    /// can only make it wait longer.
    pub(super) fn turn_back(&mut self) {
        self.cluster.turn_back(self.now);
        self.detector.turn_back(&self.cluster, self.now);
        self.poller.turn_back(self.now);
        self.dispatcher.turn_back(self.now);
        self.dispatcher.silences.turn_back(self.now);
        self.remediation.due_at = Some(self.now);
    }

    fn set_impairment(&mut self, kind: ImpairmentKind, detail: Option<String>) {
        let since = self.impairments.remove(&kind).map_or(self.now, |it| it.since.min(self.now));
        self.impairments.extend(
            detail.map(|detail| (kind, Impairment { kind, receiver: None, since, detail })),
        );
    }

    fn set_leadership(&mut self, leadership: Leadership) {
        if self.leadership == leadership {
            return;
        }
        let doubt = match &leadership {
            Leadership::Leading => None,
            Leadership::InDoubt(why) => Some(why.clone()),
            Leadership::Lost => Some(Sight::Blind {
                reason: Blindness::Stale,
                detail: "it has lost its lock".into(),
            }),
        };
        self.dispatcher.speak_only_of_blindness(doubt.is_some());
        self.cluster.set_doubt(doubt, self.now);
        // The next leader ends an alert about being blind only if that is in the ledger.
        if leadership == Leadership::Lost && !self.saves.has_saved(self.blindness_saved_in) {
            self.cluster.disown_blindness();
        }
        // To be cut off says more than that a save failed.
        self.set_impairment(ImpairmentKind::LedgerUnsaved, None);
        self.leadership = leadership;
        self.set_cover(self.cover);
    }

    /// While it holds the lock, no other copy will see or speak for it.
    fn set_cover(&mut self, cover: Cover) {
        self.cover = cover;
        self.detector.set_cover(if self.leadership == Leadership::Leading {
            Cover::None
        } else {
            cover
        });
    }

    fn obey(&mut self, command: Command) -> Result<(), Rejection> {
        match command {
            // A halt or a silence must not seem to hold while another process may be acting.
            _ if self.leadership != Leadership::Leading => return Err(Rejection::NotLeading),
            Command::AddSilence(_) if self.dispatcher.silences.added() >= MOST_SILENCES => {
                return Err(Rejection::TooManySilences);
            }
            Command::AddSilence(silence) => {
                let is_added = self.dispatcher.silences.add(*silence, &self.detector, self.now);
                is_added.then_some(()).ok_or(Rejection::NoSuchIncident)?
            }
            Command::EndSilence(id) => {
                let is_ended = self.dispatcher.silences.end(&id, self.now);
                is_ended.then_some(()).ok_or(Rejection::NoSuchSilence)?
            }
            Command::Acknowledge(incidents, _) | Command::Withdraw { incidents, .. }
                if !incidents.iter().any(|id| self.detector.incidents.contains_key(id)) =>
            {
                return Err(Rejection::NoSuchIncident);
            }
            Command::Acknowledge(incidents, it) => self.detector.acknowledge(&incidents, &it),
            Command::Withdraw { incidents, by, comment } => {
                self.detector.withdraw(&incidents, by, comment)
            }
            Command::Halt(halt) => {
                let Halt { at, by, comment } = halt.clone();
                self.set_halt(
                    Some(halt),
                    KillSwitchEntry::new(KillSwitchOutcome::Halted, at, by, comment),
                );
            }
            Command::Resume { .. } if self.remediation.memory.halt.is_none() => {}
            Command::Resume { by, comment } => {
                self.set_halt(
                    None,
                    KillSwitchEntry::new(KillSwitchOutcome::Resumed, self.now, by, comment),
                );
            }
            Command::Fix(actions, earlier) => {
                self.remediation.memory.take_over_attempts(&mut earlier.reader());
                self.remediation.confirm_only(actions, self.now);
                self.trail = Trail::restore(&mut earlier.reader());
                self.saves.interval = Some(Duration::ZERO);
            }
        }
        Ok(())
    }

    fn set_halt(&mut self, halt: Option<Halt>, entry: KillSwitchEntry) {
        (self.remediation.memory.halt, self.remediation.memory.is_unsaved) = (halt, true);
        self.publish(Event::KillSwitch(entry));
    }

    fn adopt_guards(&mut self, service: &Ledger) {
        let service = &mut service.reader();
        self.dispatcher.silences = Silences::restore(service);
        self.dispatcher.silences.configure(self.settings.maintenance.clone(), self.now);
        self.detector.fold_again(|_| true);
        // One look cannot show a storm, so the service's word is taken for as long as it holds.
        let findings = Findings::restore(service);
        let storms = findings.iter().filter(|open| is_more_than_routine(&open.finding));
        self.remediation.storm_until =
            storms.filter_map(|open| open.ends_at()).max().unwrap_or_default();
        let Memory { halt, attempts, .. } = Memory::restore(service);
        // A guard that cannot be read may forbid anything.
        let is_unread = [Table::Silence, Table::Attempt].iter().any(|&it| service.has_skipped(it));
        self.remediation.memory.halt = halt.or(is_unread.then(Halt::default));
        self.remedy(|remediation, situation| remediation.learn_of(attempts, situation));
        self.remediation.due_at = Some(self.now);
    }

    fn conclude(&mut self, id: RequestId, response: Response) {
        let Some(receiver) = self.requests.remove(&id) else { return };
        match response {
            Response::Delivery(outcome) => {
                let receiver = receiver.unwrap_or_default();
                let Some(message) = self.dispatcher.conclude(&receiver, &outcome, self.now) else {
                    return;
                };
                // To lose its answer would only repeat a notification.
                if self.dispatcher.is_unsaved() {
                    self.saves.ask(Urgency::Prompt);
                }
                self.publish(Event::Notification { receiver, message, outcome });
            }
            Response::Look(seen) => {
                let seen = seen.map(|observations| self.cluster.apply(self.now, observations));
                self.remediation
                    .looks_at()
                    .into_iter()
                    .for_each(|job| self.detector.judge_at_once(job));
                self.judge();
                self.remedy(|remediation, situation| remediation.looked(seen, situation));
            }
            Response::Checks(target, answer) => {
                self.poller.conclude(&self.cluster, &target, &answer, self.now);
                if self.poller.rate > 0 {
                    self.cluster.apply(self.now, vec![*answer]);
                }
            }
            Response::Log(log, tail) => {
                let before =
                    std::mem::replace(&mut self.logs.refusal, tail.as_ref().err().cloned());
                if let Some(why) = self.logs.refusal.clone().filter(|_| before.is_none()) {
                    self.publish(Event::Warning(format!("no log can be attached: {why}")));
                }
                let read =
                    self.logs.conclude(&log, tail.unwrap_or_default(), &self.cluster, self.now);
                read.into_iter().for_each(|(id, log)| self.detector.attach(&id, log));
            }
            Response::Write(result) => {
                self.judge();
                self.remedy(|remediation, situation| remediation.written(result, situation));
            }
            Response::Save(result) => {
                self.saves.end(result.is_ok());
                let error = result.err().filter(|_| self.leadership == Leadership::Leading);
                self.set_impairment(ImpairmentKind::LedgerUnsaved, error);
            }
        }
    }
}
