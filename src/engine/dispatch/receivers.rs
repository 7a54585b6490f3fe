//! Carries alerts over when receivers are added, renamed, moved or removed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::alert::Alert;
use super::outbox::{END_KEPT, Outbox};
use super::pace::Pace;
use super::{Dispatcher, ReceiverClass, Route};
use crate::model::text::counted;
use crate::model::{Impairment, ImpairmentKind, Name, Resolution, Severity, Table, Time};

/// For each of `new`, the position of the one of `old` that it carries on from.
pub fn predecessors(old: &[&Route], new: &[Route]) -> Vec<Option<usize>> {
    let tests: [fn(&Route, &Route) -> bool; 3] = [
        |a, b| (&a.key, &a.destination) == (&b.key, &b.destination),
        |a, b| a.destination == b.destination && !a.destination.is_empty(),
        // Or it was removed, and has been put back.
        |a, b| {
            a.key == b.key
                || (a.destination.is_empty() && a.key.strip_suffix("#former") == Some(&b.key))
        },
    ];
    let mut found = vec![None; new.len()];
    for is_same in tests {
        for (position, route) in new.iter().enumerate() {
            let free =
                (0..old.len()).find(|it| !found.contains(&Some(*it)) && is_same(old[*it], route));
            found[position] = found[position].or(free);
        }
    }
    found
}

impl Dispatcher {
    /// A new receiver hears of an incident when that is next followed.
    pub fn configure(&mut self, routes: &[Route], flap_quiet: Duration, now: Time) {
        let old = std::mem::take(&mut self.outboxes);
        let predecessors = predecessors(&Vec::from_iter(old.iter().map(|it| &it.route)), routes);
        let mut old = Vec::from_iter(old.into_iter().map(Some));
        let mut moved = Vec::new();
        for (route, predecessor) in routes.iter().zip(predecessors) {
            let known = predecessor.and_then(|position| old[position].take());
            let mut outbox = known.unwrap_or_else(|| Outbox::new(route.clone(), Pace::default()));
            let was = &outbox.route;
            let has_moved = !was.destination.is_empty() && was.destination != route.destination;
            if has_moved && (was.class.keeps_alerts() || route.class.keeps_alerts()) {
                moved.extend(
                    Some(outbox.leave_behind()).filter(|it| it.route.class != ReceiverClass::Chat),
                );
            }
            outbox.is_former = false;
            self.adopt(outbox, route.clone(), flap_quiet, now);
        }
        for mut outbox in old.into_iter().flatten() {
            if !outbox.is_former {
                self.end_all(&mut outbox, now);
            }
            moved.push(outbox);
        }
        for mut outbox in moved {
            let route = Route {
                key: outbox.route.former_key(),
                repeat_interval: None,
                ..outbox.route.clone()
            };
            (outbox.is_former, outbox.changes) = (true, Default::default());
            outbox.released.extend(outbox.alerts.iter().map(|(_, alert)| alert.lead().clone()));
            self.adopt(outbox, route, flap_quiet, now);
        }
        self.has_unsaved_routes = true;
        self.drop_finished(now);
    }

    fn adopt(&mut self, mut outbox: Outbox, route: Route, flap_quiet: Duration, now: Time) {
        if outbox.route.key != route.key {
            self.drop_records(&outbox);
            outbox.drop_attempt(false);
            outbox.alerts.unsaved = outbox.alerts.iter().map(|(key, _)| key.clone()).collect();
            outbox.has_unsaved_changes = true;
        }
        let Route { class, group_wait, repeat_interval, .. } = route;
        let pace = Pace {
            class,
            group_wait,
            repeat_interval,
            flap_quiet,
            only_blindness: self.only_blindness,
        };
        outbox.reconfigure(route, pace, now);
        outbox.alerts.next_save = self.next_save.max(1);
        self.outboxes.push(outbox);
    }

    fn drop_records(&mut self, Outbox { route, alerts, .. }: &Outbox) {
        let keys = alerts.iter().map(|(key, _)| key).chain(&alerts.unsaved);
        self.dropped.extend(keys.map(|key| (Table::Alert, format!("{}/{key}", route.key))));
        self.dropped
            .extend([Table::Changes, Table::Receiver].map(|table| (table, route.key.to_string())));
    }

    /// For a receiver that has been removed.
    fn end_all(&self, outbox: &mut Outbox, now: Time) {
        let destination = Some(&outbox.route.destination).filter(|it| !it.is_empty());
        let twins = Vec::from_iter(
            self.outboxes.iter().filter(|it| Some(&it.route.destination) == destination),
        );
        for key in Vec::from_iter(outbox.alerts.iter().map(|(key, _)| key.clone())) {
            let is_open_there = outbox.alerts.get(&key).is_some_and(|alert| !alert.is_unheard_of())
                && twins.iter().all(|twin| twin.alerts.get(&key).is_none());
            if !is_open_there {
                outbox.alerts.remove(&key);
            }
            outbox.alerts.change(&key, |alert| {
                (alert.is_silenced, alert.is_flapping) = (true, false);
                if alert.ended_at.is_none() {
                    alert.end(Resolution::Unwatched, now);
                }
            });
        }
        outbox.drop_attempt(false);
    }

    /// Former receivers that have heard all, or never will.
    pub(super) fn drop_finished(&mut self, now: Time) {
        let is_finished = |outbox: &mut Outbox| {
            outbox.is_former
                && outbox
                    .alerts
                    .iter()
                    .all(|(_, it)| it.ended_at.is_some_and(|at| at + END_KEPT <= now))
        };
        for outbox in Vec::from_iter(self.outboxes.extract_if(.., is_finished)) {
            self.drop_records(&outbox);
        }
    }

    /// Those whose last message was delivered.
    pub fn working(&self) -> impl Iterator<Item = Name> {
        let works = |it: &&Outbox| it.status.delivered > 0 && !it.status.is_failing;
        self.outboxes.iter().filter(works).map(|outbox| outbox.route.key.clone())
    }

    /// Since when nobody could be told: every receiver fails, or one fails at a critical alert and
    /// the rest take neither that alert nor the news of the failure.
    pub fn unheard_since(&self) -> Option<Time> {
        let current = self.outboxes.iter().filter(|outbox| !outbox.is_former);
        let (failing, others): (Vec<_>, Vec<_>) =
            current.partition(|it| it.failing_since.is_some() && it.is_stuck());
        if others.is_empty() {
            return failing.iter().filter_map(|it| it.failing_since).max();
        }
        let carried = || {
            let alerts = others.iter().flat_map(|it| it.alerts.iter());
            alerts.filter(|(_, it)| it.is_live()).map(|(_, it)| &it.latest.finding)
        };
        let unheard = failing.iter().filter_map(|outbox| {
            let mut labels = carried().filter_map(|it| it.labels.as_ref());
            if labels.any(|it| it.about_receiver.as_ref() == Some(&outbox.route.key)) {
                return None;
            }
            let critical = carried().filter(|it| it.severity == Severity::Critical);
            let paged = BTreeSet::from_iter(critical.map(|it| &it.incident_id));
            let lost =
                outbox.owed_pages().filter(|it| !paged.contains(&it.latest.finding.incident_id));
            Some(lost.map(|it| it.changes.0).min()?.max(outbox.failing_since?))
        });
        unheard.min()
    }

    pub fn impairments(&self) -> impl Iterator<Item = Impairment> {
        self.outboxes.iter().filter(|outbox| outbox.has_work()).filter_map(|outbox| {
            let (since, mut detail) = (outbox.failing_since?, outbox.status.last_error.clone()?);
            if outbox.is_former {
                let alerts = counted(outbox.alerts.iter().count(), "alert");
                detail += &format!("; it was removed or changed with {alerts} open there, so put it back or resolve them by hand");
            }
            Some(Impairment { kind: ImpairmentKind::ReceiverFailing, receiver: Some(outbox.route.key.clone()), since, detail })
        })
    }
}

impl Outbox {
    /// The critical alerts that nobody has taken on, and that it has not been told are as bad.
    fn owed_pages(&self) -> impl Iterator<Item = &Alert> {
        self.alerts.iter().map(|(_, it)| it).filter(|alert| {
            let digest = alert.digest.as_ref().and_then(|(key, _)| self.alerts.get(key));
            alert.is_live()
                && alert.latest.finding.severity == Severity::Critical
                && alert.acknowledgement.is_none()
                && digest.is_none_or(|it| it.told.is_none())
                && alert.told.as_ref().is_none_or(|told| alert.latest.is_worse_than(&told.report))
        })
    }

    /// Its alerts are opened anew at its new address. Returns those at the old, to be ended there in
    /// their time: were both one service, to end them now could end the new ones.
    fn leave_behind(&mut self) -> Self {
        let mut former = Self::new(self.route.clone(), self.alerts.pace());
        let told = self.alerts.iter().filter(|(_, alert)| alert.told.is_some());
        for key in Vec::<Name>::from_iter(told.map(|(key, _)| key.clone())) {
            let Some(mut alert) = self.alerts.remove(&key) else { continue };
            if alert.ended_at.is_none() && alert.muted_by.is_none() {
                let anew = Alert {
                    opened_at: alert.opened_at,
                    ..Alert::new(alert.latest.clone(), alert.changes.1)
                };
                self.alerts.add(key.clone(), anew);
            }
            if alert.is_digest() && alert.ended_at.is_none() {
                alert.end(Resolution::Gone, alert.changes.1);
            }
            former.alerts.add(key, alert);
        }
        self.drop_attempt(true);
        former.route.key = former.route.former_key();
        former
    }
}
