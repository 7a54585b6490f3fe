//! Drives the engine under a clock that jumps from deadline to deadline and never runs backwards.
//! Every receiver accepts every message at once, and remediation is a dry run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::Duration;

use clap::ValueEnum;

use crate::cli::output::{self, Sent};
use crate::config::Config;
use crate::engine::{Engine, Event, Input, Mode, Policy, ReceiverClass, Start, View};
use crate::model::text::{counted, printable};
use crate::model::{FindingId, Message, Name, NotificationKind, Observation, Time};
use crate::nomad::Header;
use crate::runtime::{Executor, Observer};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Shown {
    Findings,
    Notifications,
    Remediation,
}

pub struct Player {
    executor: Executor<Printer>,
    now: Time,
    /// Empty for all.
    namespaces: Vec<Name>,
}

struct Printer {
    as_json: bool,
    shows_findings: bool,
    /// They are made in any case, since receivers hear of them.
    shows_decisions: bool,
    open: BTreeSet<FindingId>,
    opened: u64,
    receivers: BTreeMap<Name, Receiver>,
}

struct Receiver {
    /// Its reminders only keep alerts from expiring, and reach nobody.
    is_alertmanager: bool,
    sent: u64,
}

impl Player {
    /// A raw stream has no `header`.
    pub fn new(config: &Config, header: Option<&Header>, shown: &[Shown], as_json: bool) -> Self {
        let shows = |what| match shown {
            [] => !as_json || what == Shown::Findings,
            shown => shown.contains(&what),
        };
        let mut settings = header.map_or_else(|| config.engine(), |it| config.engine_for(it));
        let mut receivers = BTreeMap::new();
        for route in config.routes().into_iter().filter(|_| shows(Shown::Notifications)) {
            let is_alertmanager = route.class == ReceiverClass::Expiring;
            receivers.insert(route.key.clone(), Receiver { is_alertmanager, sent: 0 });
            settings.routes.push(route);
        }
        // The guards weigh the whole cluster, of which a raw stream shows only what changed.
        match settings.remediation.mode {
            Mode::DryRun | Mode::Enforce if header.is_some() => {
                settings.remediation.mode = Mode::DryRun;
            }
            _ => settings.remediation = Policy::default(),
        }

        let asks_in_vain = |what, is_absent: bool, why| {
            if shown.contains(&what) && is_absent {
                output::remark("note", why);
            }
        };
        asks_in_vain(Shown::Notifications, receivers.is_empty(), "no receiver is configured");
        asks_in_vain(
            Shown::Remediation,
            settings.remediation.mode == Mode::Off,
            "remediation is shown only for a capture from `record`, with a mode other than off",
        );
        header.inspect(|header| warn_of_missing_meta(config, header));

        let now = header.map(|header| header.started_at).unwrap_or_default();
        let start = Start { is_raw_stream: header.is_none(), is_replay: true, ..Start::default() };
        let printer = Printer {
            as_json,
            shows_findings: shows(Shown::Findings),
            shows_decisions: shows(Shown::Remediation),
            open: BTreeSet::new(),
            opened: 0,
            receivers,
        };
        let executor = Executor::new(Engine::new(settings, start, now), printer, None);
        Self {
            executor,
            now,
            namespaces: header.map(|_| config.feed().namespaces).unwrap_or_default(),
        }
    }

    pub fn view(&self) -> View<'_> {
        self.executor.view()
    }

    pub fn play(&mut self, at: Time, mut observations: Vec<Observation>) -> io::Result<()> {
        if !self.namespaces.is_empty() {
            observations
                .retain(|it| it.job().is_none_or(|job| self.namespaces.contains(&job.namespace)));
            for observation in &mut observations {
                if let Observation::Watching(watched) = observation {
                    watched.retain(|namespace| self.namespaces.contains(namespace));
                }
            }
        }
        self.advance_to(at)?;
        self.executor.handle(self.now, Input::Observations(observations))
    }

    pub fn advance_by(&mut self, duration: Duration) -> io::Result<()> {
        self.advance_to(self.now + duration)
    }

    fn advance_to(&mut self, time: Time) -> io::Result<()> {
        while let Some(deadline) =
            self.executor.next_deadline().filter(|&deadline| deadline <= time)
        {
            self.now = self.now.max(deadline);
            self.executor.handle(self.now, Input::Time)?;
        }
        self.now = self.now.max(time);
        Ok(())
    }

    pub fn print_totals(&self, frames: usize) -> io::Result<()> {
        let Printer { as_json: false, opened, open, receivers, .. } = &self.executor.observer
        else {
            return Ok(());
        };
        let (opened, frames) = (counted(*opened, "finding"), counted(frames, "frame"));
        let mut out = io::stdout().lock();
        writeln!(out, "{opened} in {frames}; {} still open.", open.len())?;
        receivers.iter().try_for_each(|(name, Receiver { sent, .. })| {
            let sent = counted(*sent, "notification");
            writeln!(out, "{} would have been sent {sent}.", printable(name))
        })
    }
}

impl Observer for Printer {
    fn observe(&mut self, event: &Event, now: Time) -> io::Result<()> {
        match event {
            Event::Warning(warning) => output::remark("warning", warning),
            Event::Finding { finding, .. } => {
                match finding.is_firing() {
                    true => self.opened += u64::from(self.open.insert(finding.id.clone())),
                    false => _ = self.open.remove(&finding.id),
                }
                if self.shows_findings {
                    output::print_finding(&finding.at(now), self.as_json)?;
                }
            }
            Event::Decision(decision) if self.shows_decisions => match self.as_json {
                true => output::print_json(decision)?,
                false => output::print_decision(decision, false)?,
            },
            Event::Notification { receiver, message, .. } => {
                self.print_message(receiver, message, now)?
            }
            _ => {}
        }
        Ok(())
    }
}

impl Printer {
    fn print_message(&mut self, receiver: &Name, message: &Message, now: Time) -> io::Result<()> {
        let Some(tally) = self.receivers.get_mut(receiver) else { return Ok(()) };
        let sent: Vec<Sent<'_>> = match message {
            Message::Change(change) => vec![Sent::Change(change)],
            Message::Incidents { notifications, .. } => notifications
                .iter()
                .filter(|it| !(tally.is_alertmanager && it.kind == NotificationKind::Reminder))
                .map(Sent::Incident)
                .collect(),
        };
        tally.sent += sent.len() as u64;
        sent.into_iter().try_for_each(|it| output::print_sent(now, receiver, it, self.as_json))
    }
}

fn warn_of_missing_meta(config: &Config, header: &Header) {
    let wanted: BTreeSet<Name> = config.meta_keys().collect();
    for key in wanted.difference(&header.meta_keys) {
        output::remark(
            "warning",
            format_args!(
                "the configuration selects by the meta key {key}, which the capture did not keep, \
                 so that selector may match nothing; record with --keep-meta {key}"
            ),
        );
    }
}
